package transfer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// isLog reports whether k is the log of a task or of a step.
func isLog(k keys.Key) bool {
	kind := kinds.WorkKind(k.Stream)
	return kind == kinds.Task || kind == kinds.Step
}

// hasExpired reports whether head ends a log that only waits for a sweep.
func hasExpired(k keys.Key, head stream.Record) bool {
	meta, err := stream.MetaOf[kinds.WorkMeta](head)
	return isLog(k) && err == nil && !time.Now().Before(meta.Expires)
}

// catchUpLogs is for a session whose state changed while it was read. The logs were read
// before the root, so the root may have an update that its task's log lacks, and the task
// would make it again. Such a log is read again, up to where that update began. From there
// a task searches the history, as it does after a crash.
func (b *bundle) catchUpLogs(ctx context.Context, from *retryingStore) error {
	listed, err := from.sideStreams(ctx, b.main().key, b.meta.Generation)
	if err != nil {
		return err
	}
	var added []*streamCopy
	for _, k := range listed {
		if !isLog(k) {
			continue
		}
		earlier := b.find(k)
		switch later, err := b.caughtUp(ctx, from, k, earlier); {
		case err != nil:
			return err
		case later != nil && earlier != nil:
			*earlier = *later
		case later != nil:
			added = append(added, later)
		}
	}
	b.addStreams(added...)
	return nil
}

// caughtUp returns the log at k, or nil if the earlier copy of it, which may be nil, will do.
func (b *bundle) caughtUp(ctx context.Context, from *retryingStore, k keys.Key, earlier *streamCopy) (*streamCopy, error) {
	head, err := stream.Peek(ctx, from, k.String())
	if earlier != nil && head.ID == earlier.headID {
		return nil, nil
	}
	var later *streamCopy
	if err == nil {
		later, err = b.readStream(ctx, from, k)
	}
	if errors.Is(err, store.ErrDamaged) {
		return nil, nil // the earlier copy has what is intact of it
	} else if later == nil {
		return nil, err
	}
	later.seal()
	had, hadErr := lastUpdate(earlier, b.meta.Last)
	has, err := lastUpdate(later, b.meta.Last)
	switch err := cmp.Or(hadErr, err); {
	case err != nil || has.steps <= had.steps:
		return nil, err
	case has.finished:
		return nil, errSessionChanged // the log was folded, and no longer has that point
	}
	later.headSeq, later.headID = has.seq, has.id
	return later, nil
}

// An update is the first record of a log that has one update step.
type update struct {
	steps    int // the log has so many with this one
	seq      uint64
	id       string
	finished bool
}

// lastUpdate returns the last update in a log that began before a revision was made. It is
// zero if there is none, or no log.
func lastUpdate(log *streamCopy, revision uint64) (last update, _ error) {
	if log == nil {
		return last, nil
	}
	for raw, err := range log.records() {
		if err != nil {
			return last, err
		}
		// The log has been verified, so this fails only for a record without Data.
		r, _ := stream.Unwrap(log.key.String(), raw)
		data, _ := stream.DataOf[kinds.WorkData](r)
		for _, step := range data.Steps {
			if step.Kind == kinds.UpdateStep && step.Since < revision && step.Index >= last.steps {
				last = update{step.Index + 1, r.Seq, r.ID, step.Outcome != nil}
			}
		}
	}
	return last, nil
}
