package task

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// StepOptions qualify a [Step]. Nil means the zero value.
type StepOptions struct {
	// Repeatable says that it is safe to run the step again if it began and did not
	// finish: it only reads, or it passes its key to a service that honours that.
	Repeatable bool

	_ incomparable.Mark
}

// Step calls work and records its result as JSON, of at most 1 MiB. In a later run it
// returns that result and does not call work. An error is recorded too, as its text
// alone, so try again inside work, or in another step. Only a repeatable step that meets
// a failure of the manager's store is run again for that.
//
// The model reads an error that the handler returns. Keep secrets out of it, such as the
// URL of a webhook, which the errors of package http repeat.
//
// If a run ended during the step, the next gets [ErrInterrupted], unless the step is
// repeatable. key is the same each time, and differs from every other step's.
func Step[T, R any](ctx context.Context, run *Run[T], name string, work func(ctx context.Context, key string) (R, error), opts *StepOptions) (result R, err error) {
	r, repeatable := run.run, orZero(opts).Repeatable
	if err := checkResult[R](name); err != nil {
		return result, err
	}
	step, begun, err := r.enter(kinds.EffectStep, name)
	if err != nil {
		return result, err
	}
	defer r.leave()
	switch {
	case step.Outcome != nil:
		return replay[R](r, step)
	case begun && !repeatable:
		return result, fmt.Errorf("the step %q: %w", name, ErrInterrupted)
	case !repeatable:
		if err := r.record(step); err != nil {
			return result, err
		}
	case r.closing != nil:
		// A shutdown need not wait for a step that the next process can repeat.
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(r.closing, func() { cancel(errClosing) })()
	}
	value, err := work(ctx, r.keyOf(strconv.Itoa(step.Index)))
	// A step that failed because the run was ending has no outcome to record.
	switch {
	case err == nil:
		step.Outcome = outcomeOf(name, value)
	case r.check() != nil:
		return result, r.stop(r.check())
	case errors.Is(context.Cause(ctx), errClosing):
		return result, r.stop(errClosing)
	case repeatable && mayPass(err):
		return result, r.stop(err)
	default:
		step.Outcome = r.failure(err)
	}
	if err := r.finish(step); err != nil {
		return result, err
	}
	return replay[R](r, step)
}

// failure keeps a store's own words out of the record, since the handler may pass the
// text on to a model.
func (r *run) failure(err error) *kinds.Outcome {
	if errors.As(err, new(*errkind.FromStore)) && !errors.Is(err, backend.ErrOverQuota) {
		r.Logger.Error("mcpstate: the store failed in a step", "tool", r.start.Name, "error", err)
		err = errors.New("the store failed; the server's log has the cause")
	}
	return failure(err)
}

// replay returns a recorded outcome. The first run gets its result this way too, so
// that it cannot differ from a later one's.
func replay[R any](r *run, step kinds.WorkStep) (result R, err error) {
	if step.Outcome.Error != "" {
		return result, errors.New(step.Outcome.Error)
	}
	if result, err = decodeValue[R](step.Outcome.Result); err != nil {
		return result, r.changed("the recorded result of the step %q does not fit its type: %v", step.Name, err)
	}
	return result, nil
}
