package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// Update is a step that changes the session's state, as [mcpstate.Manager.Update] does.
// The change is applied once, whenever a run ends. An error of change, or of validation,
// is recorded as its text. All the revisions of one task have the same trace ID.
//
// If a run ended during the step, and history has dropped the revisions made since, the
// next run cannot tell whether it was applied, and gets [ErrInterrupted].
func (r *Run[T]) Update(ctx context.Context, name string, change func(*T) error) error {
	step, begun, err := r.run.enter(kinds.UpdateStep, name)
	if err != nil {
		return err
	}
	defer r.run.leave()
	if step.Outcome == nil {
		switch err := r.apply(ctx, &step, begun, change); {
		case err == nil:
			step.Outcome = &kinds.Outcome{}
		case r.run.stopped != nil || ofTheStore(err):
			return r.run.stop(cmp.Or(r.run.check(), err))
		case errors.Is(err, ErrInterrupted):
			return err
		default:
			step.Outcome = failure(err)
		}
		if err := r.run.finish(step); err != nil {
			return err
		}
	}
	if step.Outcome.Error != "" {
		return errors.New(step.Outcome.Error)
	}
	return nil
}

// apply makes the write of an update. An idempotency key would be forgotten after 100
// others, so the step records where history stood, and a later run searches from there.
func (r *Run[T]) apply(ctx context.Context, step *kinds.WorkStep, begun bool, change func(*T) error) error {
	if !begun {
		root, _, err := r.run.sessionOf(ctx, r.run.key)
		if err != nil {
			return r.run.stop(err)
		}
		step.Since = root.Last
		if err := r.run.record(*step); err != nil {
			return err
		}
	}
	opts := &mcpstate.WriteOptions{Reasoning: r.run.start.Name + ": " + step.Name}
	for searched := step.Since; ; {
		if begun {
			current, applied, err := r.search(ctx, searched, opts.Reasoning)
			if err != nil || applied {
				return err
			}
			// The last holder's write may still be on its way. With an expected revision, ours
			// fails if that one arrives first, and otherwise makes it fail.
			opts.ExpectedRevision, searched = &current, max(searched, current)
		}
		var refused error
		_, err := r.States.Update(r.run.WithTraceID(ctx, r.run.start.Trace), r.Session, func(state *T) error {
			if err := r.run.confirm(ctx); err != nil {
				return r.run.stop(err)
			}
			refused = change(state)
			return refused
		}, opts)
		if !begun || !errors.Is(err, mcpstate.ErrConflict) || errors.Is(err, refused) {
			return err
		}
	}
}

// confirm asks the store whether this run still holds its task. Inside an update's
// callback, that proves that the state does not yet hold the change of a later run.
func (r *run) confirm(ctx context.Context) error {
	w, err := r.load(ctx, r.key)
	switch {
	case err != nil:
		return err
	case w.Fence != r.fence:
		return errSuperseded
	case w.Ended():
		return errCancelled
	}
	if _, alive, err := r.sessionOf(ctx, r.key); !alive {
		return cmp.Or(err, errSuperseded) // a write would start the session again
	}
	return nil
}

// search looks among the revisions after since for one that an update made.
func (r *Run[T]) search(ctx context.Context, since uint64, reasoning string) (current uint64, applied bool, err error) {
	unknown, oldest := fmt.Errorf("the update %q: %w", reasoning, ErrInterrupted), since+1
	for revision, err := range r.States.History(ctx, r.Session, nil) {
		if err != nil && revision.Number == 0 {
			return 0, false, err
		}
		// History leaves out a revision that a repair gave up, and that may have been this update.
		skipped := current != 0 && oldest-1 > max(revision.Number, since)
		current, oldest = max(current, revision.Number), revision.Number
		switch {
		case skipped:
			return 0, false, unknown
		case revision.Number <= since:
			return current, false, nil
		case err != nil:
			return 0, false, unknown
		case revision.TraceID == r.run.start.Trace && revision.Reasoning == reasoning:
			return current, true, nil
		}
	}
	if oldest > since+1 {
		return 0, false, unknown
	}
	return current, false, nil
}
