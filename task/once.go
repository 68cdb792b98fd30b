package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// OnceOptions qualify [Once]. Nil means the zero value.
type OnceOptions struct {
	// Repeatable is as in [StepOptions]. An error of a repeatable step is not
	// recorded, so a repeat tries again.
	Repeatable bool
	// TTL is how long the outcome is kept, unless the session ends first. The
	// default is 7 days.
	TTL time.Duration

	_ incomparable.Mark
}

// Once is a [Step] outside a task, known by its name in a session. A repeat, in any
// process, waits while the first call is running, and returns its result without
// calling work. No rollback or undo takes the record back.
func Once[T, R any](ctx context.Context, states *mcpstate.Manager[T], session, name string, work func(ctx context.Context, key string) (R, error), opts *OnceOptions) (result R, err error) {
	o := orZero(opts)
	if err := cmp.Or(checkName("a step's name", name), checkSpan("OnceOptions.TTL", o.TTL), checkResult[R](name)); err != nil {
		return result, err
	}
	var own error // only the call that ran the step has its error whole
	outcome, err := logsOf(states).once(ctx, single{
		start:      kinds.WorkStart{Name: name, Session: session},
		stream:     kinds.WorkName(kinds.Step, "step", name),
		lease:      defaultLease,
		retention:  cmp.Or(o.TTL, defaultRetention),
		repeatable: o.Repeatable,
		under:      ctx,
		run: func(r *run) (*kinds.Outcome, error) {
			var value R
			switch value, own = work(r.ctx, r.keyOf("run")); {
			case own == nil:
				return outcomeOf(name, value), nil
			case o.Repeatable || r.check() != nil:
				return nil, own
			}
			return r.failure(own), nil
		},
	})
	if err := cmp.Or(err, own); err != nil {
		return result, err
	}
	if outcome.Error != "" {
		return result, errors.New(outcome.Error)
	}
	if result, err = decodeValue[R](outcome.Result); err != nil {
		return result, invalid("the recorded result of the step %q does not fit its type: %v", name, err)
	}
	return result, nil
}

// A single describes a call of Once or of an effect. It runs on its caller's goroutine,
// and has a log so that a repeat can find its outcome.
type single struct {
	start            kinds.WorkStart
	stream           string // the name of its log
	lease, retention time.Duration
	repeatable       bool
	onlyRepeats      bool            // as in host.Exchange
	under            context.Context // the parent of the run's context
	// run returns the outcome to record, or else why there is none.
	run func(*run) (*kinds.Outcome, error)
	// left, if set, is given the log after a run.
	left func(keys.Key, kinds.Work)
}

// once returns the outcome of a single, and runs it if no call has.
func (l logs) once(ctx context.Context, s single) (*kinds.Outcome, error) {
	k, err := l.Open(ctx, s.start.Session)
	if err != nil {
		return nil, err
	}
	k.Stream = s.stream
	s.start.Trace = cmp.Or(l.TraceID(ctx), newTraceID())
	for {
		asked, taken := time.Now(), false
		w, err := l.update(ctx, k, func(d *draft) error {
			switch taken = false; {
			case !d.exists() && s.onlyRepeats:
				return errNothingToRepeat
			case !d.exists():
				d.begin(s.start, d.now.Add(max(s.retention, 2*s.lease)))
				d.Effects = true
			case d.Start.Fingerprint != s.start.Fingerprint:
				return mcpstate.ErrIdempotencyKeyReused
			case d.Ended() || held(d.Work, d.now):
				return nil
			case !s.repeatable:
				d.giveUp(ErrInterrupted)
				return nil
			}
			d.take(s.lease)
			taken = true
			return nil
		})
		switch {
		case err != nil:
			return nil, err
		case taken:
			return s.hold(l.keep(s.under, k, w.Fence, s.lease, asked), w)
		case w.Ended() && w.Outcome.Fault:
			return nil, fmt.Errorf("an earlier call of %s: %w; check whether it took effect", s.start.Name, ErrInterrupted)
		case w.Ended():
			return w.Outcome, nil
		}
		if err := l.awaitFree(ctx, k); err != nil {
			return nil, err
		}
	}
}

// hold runs a single that this process has taken, and records how that went.
func (s single) hold(h *hold, w kinds.Work) (outcome *kinds.Outcome, err error) {
	// This is deferred so that a panic lets go too.
	defer func() {
		h.stop()
		w, recordErr := h.insist(func(d *draft) error {
			if d.Until = (time.Time{}); outcome != nil {
				d.end(outcome)
				d.Expires = d.now.Add(s.retention)
			}
			return nil
		})
		if recordErr != nil && outcome != nil {
			h.Logger.Error("mcpstate: could not record the outcome of a step", "name", s.start.Name, "error", recordErr)
			outcome, err = nil, fmt.Errorf("%s ran, but could not be recorded: %w", s.start.Name, ErrInterrupted)
		}
		if recordErr == nil && s.left != nil {
			s.left(h.key, w)
		}
		if outcome != nil && h.faults.Take(inner.Crash{Step: s.start.Name, Recorded: true}) {
			outcome, err = nil, errCrashed
		}
	}()
	outcome, err = s.run(h.newRun(w))
	if outcome != nil && h.faults.Take(inner.Crash{Step: s.start.Name}) {
		return nil, errCrashed
	}
	return outcome, err
}
