package mcpstate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// maxFailures limits how many errors a sweep or a migration reports.
const maxFailures = 100

// A SweepReport counts what a sweep did.
type SweepReport struct {
	Expired int // sessions that it ended, and forks that it gave up on
	Removed int // markers of ended sessions, expired tasks and steps, and streams that crashes left behind
}

// Sweep frees the storage of sessions that have expired or were deleted. It
// covers every owner and every [Options.Name], or one owner if the manager is
// confined. It is safe beside writers and other sweeps. It goes on past a
// session that it fails on, and returns the first 100 such errors joined.
//
// It removes only what it can prove has ended, so it leaves the turns, memories and
// checkpoints of a session whose state was lost. A session that was never written
// and has no TTL ends [Retention.Grace] after its last trace or kept reply. An
// upload of an artifact is given up that long after it began.
//
// An expired session is invisible whether or not a sweep has run.
func (m *Manager[T]) Sweep(ctx context.Context) (SweepReport, error) {
	if err := m.scope.checkOpen(); err != nil {
		return SweepReport{}, err
	}
	return m.scope.sweep(ctx)
}

func (sc scope) sweep(ctx context.Context) (report SweepReport, err error) {
	ctx, op := sc.begin(ctx, "Sweep", "")
	defer op.end(&err)
	var failures []error
	err = sc.walkAhead(ctx, judgedByRoot, func(s session, ahead *stream.Lookahead) {
		needed, err := s.mayNeedSweeping(ctx, ahead)
		if needed && err == nil {
			err = s.sweepKey(ctx, &report)
		}
		if err != nil && len(failures) < maxFailures {
			failures = append(failures, err)
		}
	})
	if op != nil {
		op.Expired, op.Removed = report.Expired, report.Removed
	}
	return report, errors.Join(append(failures, err)...)
}

// judgedByRoot reports whether the head of a session's root can show that the stream
// at k needs no sweeping. An index of artifacts may need it in a live session too,
// and so may the record of a task or a step.
func judgedByRoot(k keys.Key) bool {
	return k.Session != "" && k.Stream != kinds.Artifacts && kinds.WorkKind(k.Stream) == ""
}

// mayNeedSweeping lets a sweep pass over most keys without a round trip for each.
// The head that it sees may be old, so it never decides that anything is removed.
func (s session) mayNeedSweeping(ctx context.Context, ahead *stream.Lookahead) (bool, error) {
	if !ahead.Batches() || !judgedByRoot(s.key) {
		return true, nil
	}
	if !s.key.IsRoot() {
		reach, err := kinds.ReachabilityByRoot(ctx, ahead, s.key)
		return reach != kinds.InUse, err
	}
	meta, _, err := journal.Peek(ctx, ahead, s.root)
	if meta.Status == journal.Deleted || meta.Status == journal.Dormant && meta.TTL == 0 {
		return s.now().Sub(meta.Time) >= s.retention.Grace, err
	}
	return meta.Status == journal.Pending || meta.Expired(s.now()), err
}

// sweepKey sweeps the stream at s.key, judging from fresh reads.
func (s session) sweepKey(ctx context.Context, report *SweepReport) (err error) {
	reach := kinds.InUse
	if s.key.IsRoot() {
		err = s.sweepRoot(ctx, report)
	} else if s.key.Session != "" {
		reach, err = s.sweepGeneration(ctx, s.key, report)
	}
	switch {
	case err != nil || reach != kinds.InUse:
		return err
	case kinds.WorkKind(s.key.Stream) == "":
		return s.sweepArtifacts(ctx, report)
	}
	removed, err := s.sweepWork(ctx, s.key)
	if removed {
		report.Removed++
	}
	return err
}

// sweepWork is [kinds.SweepWork] in this engine's store.
func (e *engine) sweepWork(ctx context.Context, k keys.Key) (removed bool, err error) {
	return kinds.SweepWork(ctx, e.store, k, e.now(), func(name string) error {
		index := k
		index.Stream = kinds.Artifacts
		_, err := e.artifactStore.Delete(ctx, index, name, 0, stream.RequestID{})
		return err
	})
}

// sweepArtifacts sweeps the artifacts whose index is at s.key. An abandoned copy of an
// owner's may have left no index, so its receipt leads there too.
func (s session) sweepArtifacts(ctx context.Context, report *SweepReport) error {
	index := s.key
	if subject, isReceipt := kinds.ReceiptSubject(index); isReceipt {
		index = subject
	}
	if index.Stream != kinds.Artifacts {
		return nil
	}
	removed, err := s.artifactStore.Sweep(ctx, index, s.retention.Grace)
	report.Removed += removed
	return err
}

// sweepRoot ends the session if it is overdue, and removes its tombstone once the
// grace period is over.
func (s session) sweepRoot(ctx context.Context, report *SweepReport) error {
	meta, id, err := s.journal.Peek(ctx, s.root)
	if err != nil {
		return err
	}
	overdue, err := s.overdue(ctx, meta)
	if overdue {
		// Ending it would take the streams of a session that lost its root before
		// this one began.
		if left, err := s.sweepGenerations(ctx, report); err != nil || slices.Contains(left, kinds.Stranded) {
			return err
		}
		var expired bool
		_, err = s.end(ctx, stream.RequestID{}, func(d *journal.Draft) (_ bool, err error) {
			expired, err = s.overdue(ctx, d.Meta)
			return expired, err
		})
		if err != nil {
			return err
		}
		if expired {
			report.Expired++
		}
		meta, id, err = s.journal.Peek(ctx, s.root)
	}
	if err != nil || meta.Status != journal.Deleted || s.now().Sub(meta.Time) < s.retention.Grace {
		return err
	}
	// The tombstone is the proof that the side streams have ended, so it goes last.
	if left, err := s.sweepGenerations(ctx, report); err != nil || slices.Contains(left, kinds.BeingCopied) {
		return err
	}
	if err = s.store.Delete(ctx, s.root, id); err == nil {
		report.Removed++
	} else if errors.Is(err, store.ErrConflict) {
		return nil // the name is in use again, or another sweep was first
	}
	return err
}

// overdue reports whether a session has expired, is an abandoned fork, or was never
// written and has been idle for the grace period.
func (s session) overdue(ctx context.Context, meta journal.Meta) (bool, error) {
	switch {
	case meta.Status == journal.Pending:
		return s.now().Sub(meta.Created) >= s.retention.Grace, nil
	case meta.Status == journal.Dormant && meta.TTL == 0:
		return s.idle(ctx)
	}
	return meta.Expired(s.now()), nil
}

// idle reports whether a dormant session has gone unused for the grace period. A
// kept reply leaves a record in the root, but a trace does not.
func (s session) idle(ctx context.Context) (bool, error) {
	since := s.now().Add(-s.retention.Grace)
	meta, _, err := s.journal.Peek(ctx, s.root)
	if err != nil || meta.Time.After(since) {
		return false, err
	}
	head, err := stream.Peek(ctx, s.store, s.key.SideStream(meta.Generation, kinds.Traces))
	if err != nil || head.ID == "" {
		return err == nil, err
	}
	trace, err := stream.MetaOf[kinds.TraceMeta](head)
	return err == nil && !trace.Time.After(since), err
}

// sweepGenerations sweeps all the name's generations, and returns how it judged them.
func (s session) sweepGenerations(ctx context.Context, report *SweepReport) (judged []kinds.Reachability, err error) {
	generations, err := kinds.Generations(ctx, s.store, s.key)
	for _, k := range generations {
		reach, err := s.sweepGeneration(ctx, k, report)
		if err != nil {
			return nil, err
		}
		judged = append(judged, reach)
	}
	return judged, err
}

// sweepGeneration removes the generation of the side stream at k, if it is dead.
func (s session) sweepGeneration(ctx context.Context, k keys.Key, report *SweepReport) (kinds.Reachability, error) {
	reach, err := kinds.ReachabilityOf(ctx, s.store, k, s.now())
	if reach != kinds.Dead {
		return reach, err
	}
	removed, err := s.removeGeneration(ctx, k.Generation)
	report.Removed += removed
	return reach, err
}

// removeUnlessInUse removes the side stream at s.key for an owner who is being
// deleted. Unlike a sweep, it spares neither a stranded one nor an unfinished copy.
func (s session) removeUnlessInUse(ctx context.Context) error {
	reach, err := kinds.ReachabilityByRoot(ctx, s.store, s.key)
	if reach != kinds.InUse {
		_, err = stream.Remove(ctx, s.store, s.key.String())
	}
	return err
}

func (e *engine) sweepInBackground() {
	ticker := time.NewTicker(e.sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-e.running.Done():
			return
		case <-ticker.C:
			if _, err := (scope{e, keys.Local}).sweep(e.running); err != nil && e.running.Err() == nil {
				e.logger.Warn("mcpstate: sweep failed", "error", err)
			}
		}
	}
}
