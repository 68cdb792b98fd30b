package task

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

const (
	cacheBytes = 16 << 20
	// noteBytes is about what a record without Data takes.
	noteBytes = 512
)

// logs reads and writes the work logs that one manager reaches.
type logs struct {
	inner.Scope
	*shared
}

// shared is common to a manager and those derived from it.
type shared struct {
	set *stream.Set[kinds.Work]
	// due wakes this process's runners, by the space of their schedule.
	due    backend.Hub
	faults *inner.Faults
}

func logsOf[T any](states *mcpstate.Manager[T]) logs {
	scope := inner.Of(states)
	return logs{scope, inner.Attached(scope, func() *shared {
		s := &shared{set: stream.NewSet(scope.Store, kinds.WorkLogs(scope.Store), cacheBytes), faults: inner.FaultsOf(scope)}
		context.AfterFunc(scope.Running, s.set.Close)
		return s
	})}
}

func (l logs) load(ctx context.Context, k keys.Key) (kinds.Work, error) {
	head, err := l.set.Load(ctx, k.String())
	if err != nil {
		return kinds.Work{}, err
	}
	return head.State, nil
}

// A draft is a log with the changes that its next record will make.
type draft struct {
	kinds.Work
	now   time.Time
	added kinds.WorkData
	fresh bool // the record replaces all before it
}

// exists reports whether there is a log that has not expired.
func (d *draft) exists() bool { return d.Start != nil && d.now.Before(d.Expires) }

// begin starts the log afresh. The fencing number goes on.
func (d *draft) begin(start kinds.WorkStart, expires time.Time) {
	start.Secret = rand.Text()
	d.Work = kinds.Work{WorkMeta: kinds.WorkMeta{Status: kinds.Working, Created: d.now, Expires: expires, Fence: d.Fence}}
	d.Start, d.fresh = &start, true
}

// put records a step, or replaces the record of one.
func (d *draft) put(step *kinds.WorkStep) {
	d.Work, _ = d.With(kinds.WorkData{Steps: []*kinds.WorkStep{step}}) // a run numbers its steps in order
	d.added.Steps = append(d.added.Steps, step)
}

// end gives the work its final status.
func (d *draft) end(outcome *kinds.Outcome) {
	d.Outcome, d.added.Outcome = outcome, outcome
	d.Status, d.Message, d.Until, d.Entry = kinds.Completed, "", time.Time{}, ""
	if outcome.Error != "" {
		d.Status = kinds.Failed
	}
}

func failure(err error) *kinds.Outcome {
	if overQuota, ok := errors.AsType[*backend.QuotaError](err); ok {
		err = overQuota // the words around it may name the store
	}
	return &kinds.Outcome{Error: cmp.Or(truncate.Within(err.Error(), maxTextBytes), "failed")}
}

// fault is the outcome of work that was not ended by its own handler.
func fault(err error) *kinds.Outcome {
	outcome := failure(err)
	outcome.Fault = true
	return outcome
}

// update applies change to a log and returns the result. change may run more than
// once. If it leaves the draft as it was, nothing is written.
func (l logs) update(ctx context.Context, k keys.Key, change func(*draft) error) (kinds.Work, error) {
	outcome, err := l.set.Apply(ctx, k.String(), stream.Write[kinds.Work]{
		Step: func(head *stream.Head[kinds.Work]) (stream.Change[kinds.Work], error) {
			d := &draft{Work: head.State, now: l.Now()}
			if err := change(d); err != nil {
				return stream.Change[kinds.Work]{}, err
			}
			return d.change(head.State)
		},
	})
	if err != nil {
		return kinds.Work{}, err
	}
	return outcome.Head.State, nil
}

// change returns the record that turns a log into the draft.
func (d *draft) change(before kinds.Work) (change stream.Change[kinds.Work], err error) {
	hasData := d.added.Steps != nil || d.added.Outside != nil || d.added.Outcome != nil
	if !hasData && !d.fresh && d.WorkMeta == before.WorkMeta {
		return change, nil
	}
	d.Seq, d.Updated = before.Seq+1, d.now
	var data []byte
	switch {
	case d.fresh || d.Notes >= 64 && d.Notes*noteBytes >= d.Bytes:
		// Renewals and progress would grow the log for ever, so it is folded into one record.
		d.Base, d.Bytes, d.Notes, change.Prune.Before = d.Seq, 0, 0, d.Seq
		data, err = json.Marshal(d.WorkData)
	case hasData:
		data, err = json.Marshal(d.added)
	default:
		d.Notes++
	}
	if err != nil {
		return change, err
	}
	d.Bytes += len(data)
	record, err := stream.NewRecord(d.WorkMeta, data)
	change.Records, change.State = []stream.Record{record}, d.Work
	return change, err
}

// await reads a log until ready accepts it, or the time is up. A nil timeUp never is.
func (l logs) await(ctx context.Context, k keys.Key, timeUp <-chan time.Time, ready func(kinds.Work) bool) (kinds.Work, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := l.set.Changes(ctx, k.String())
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		w, err := l.load(ctx, k)
		if err != nil || ready(w) {
			return w, err
		}
		for waiting := time.After(pause); waiting != nil; {
			select {
			case <-changed:
				// This process made the change, so the cache shows whether it is worth a read.
				if head := l.set.Cached(k.String()); head == nil || ready(head.State) {
					waiting = nil
				}
			case <-waiting:
				waiting = nil
			case <-timeUp:
				return l.load(ctx, k)
			case <-ctx.Done():
				return w, ctx.Err()
			}
		}
	}
}

// sessionOf returns the root's description of the session that the log at k is in,
// and whether the log's generation is still that session's.
func (l logs) sessionOf(ctx context.Context, k keys.Key) (_ journal.Meta, alive bool, err error) {
	root, _, err := journal.Peek(ctx, l.Store, k.Root())
	return root, err == nil && root.Generation == k.Generation && root.Open(l.Now()), err
}
