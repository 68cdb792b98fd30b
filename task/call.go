package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// callTask serves a call of a tool of AddTask.
func (t *Tasks[T]) callTask(ctx context.Context, c *host.Call[T], tool Tool) ([]byte, error) {
	if tool.RequireExtension && !c.HasTasks {
		return nil, host.ErrNeedsTasks
	}
	var k keys.Key
	var w kinds.Work
	var err error
	call, wait := fingerprint(tool.Name, c), tool.Wait
	if c.State == "" {
		k, w, err = t.start(ctx, c, tool)
	} else {
		k, w, err = t.takeAnswers(ctx, c, call)
	}
	switch {
	case err != nil:
		return nil, err
	case !c.HasTasks:
		wait = cmp.Or(wait, defaultWait)
	case c.State != "" && forms(w, c.Actor) == nil:
		wait = 0 // the questions before the work are answered
	}
	if wait > 0 {
		if w, err = t.watch(ctx, c, k, w, wait); err != nil {
			return nil, errkind.Errorf(ErrInterrupted, "the task %s is stored, but could not be followed; ask %s about it", w.Start.ID, t.link.Prefix+host.GetTask)
		}
		if c.State == "" && len(c.Answers) > 0 && forms(w, c.Actor) != nil {
			w, err = t.takeEarlyAnswers(ctx, c, k, w, wait)
			if err != nil {
				return nil, err
			}
		}
		if c.CanAsk && forms(w, c.Actor) != nil {
			return nil, ask(c.Exchange, w, c.Actor, call)
		}
	}
	if c.HasTasks {
		c.Task = onWire(w, c.Actor)
	} else if w.Outcome != nil {
		return send(ctx, c, w.Outcome)
	}
	return t.show(ctx, c, w)
}

// start stores the task that a call asks for, or finds the one that its key was used for.
func (t *Tasks[T]) start(ctx context.Context, c *host.Call[T], tool Tool) (k keys.Key, w kinds.Work, err error) {
	r := t.runner
	if err := checkSize("the JSON of the arguments", c.Arguments); err != nil {
		return k, w, err
	}
	if k, err = logsOf(c.States).Open(ctx, c.Session); err != nil {
		return k, w, err
	}
	expires := r.Now().Add(tool.Timeout + r.opts.Retention)
	start := kinds.WorkStart{ID: newID(kinds.Task, expires), Name: tool.Name, Fingerprint: fingerprint(tool.Name, c)}
	if c.Key != "" {
		k.Stream = keyedName(tool.Name, c.Actor, c.Key)
		first, err := r.update(ctx, k, func(d *draft) error {
			switch {
			case !d.exists() && c.OnlyRepeats:
				return errNothingToRepeat
			case !d.exists():
				d.begin(start, expires)
				d.end(&kinds.Outcome{})
			case d.Start.Fingerprint != start.Fingerprint:
				return mcpstate.ErrIdempotencyKeyReused
			}
			return nil
		})
		if err != nil {
			return k, w, err
		}
		if first.Start.ID == start.ID {
			r.expireLater(ctx, k, first)
		}
		start.ID = first.Start.ID
	}
	start.Version, start.Session, start.Actor, start.Trace = tool.Version, c.Session, c.Actor, newTraceID()
	start.Prefix = t.link.Prefix
	start.Caller, start.Arguments = jsontext.Value(c.Caller), jsontext.Value(c.Arguments)
	var pointer string
	k.Stream, pointer, _ = parseID(start.ID)
	w, err = r.launch(ctx, k, start, tool.Timeout)
	// The pointer would stay for days, outside the owner's quota. With a key it must, since a
	// repeat of the call may be storing the same task.
	if errors.Is(err, backend.ErrOverQuota) && c.Key == "" {
		_ = kinds.RemoveEntry(ctx, r.Store, keys.Key{Space: r.Key.Space, Name: k.Name, Stream: pointer})
	}
	return k, asOf(w, r.Now()), err
}

// takeAnswers applies the answers with which a client has repeated a call, if its state is
// the one that this call was given for the questions that are still pending.
func (t *Tasks[T]) takeAnswers(ctx context.Context, c *host.Call[T], call string) (keys.Key, kinds.Work, error) {
	id, _, _ := strings.Cut(c.State, ".")
	k, w, err := t.find(ctx, c, id)
	if errors.Is(err, mcpstate.ErrNotFound) {
		err = host.ErrRequestState
	}
	if err != nil {
		return k, w, err
	}
	w, err = t.runner.wake(ctx, k, w, func(d *draft) (changed bool, err error) {
		if err := checkState(asOf(d.Work, d.now), call, c.State); err != nil {
			return false, err
		}
		for name, answer := range c.Answers {
			// An answer that does not fit its form is no answer, and the form is sent again.
			taken, _ := d.answer(map[string]host.Answer{name: answer}, clientOf(c.Actor, d.Work), nameOf(c.Actor))
			changed = changed || taken
			c.CanAsk = c.CanAsk && answer.Action != dismiss
		}
		return changed, nil
	})
	return k, w, err
}

// takeEarlyAnswers applies answers that came with a first call. No state binds them to a
// form that was shown, so they count as the model's, and cannot approve.
func (t *Tasks[T]) takeEarlyAnswers(ctx context.Context, c *host.Call[T], k keys.Key, w kinds.Work, wait time.Duration) (kinds.Work, error) {
	w, err := t.runner.wake(ctx, k, w, func(d *draft) (changed bool, err error) {
		for name, answer := range c.Answers {
			taken, _ := d.answer(map[string]host.Answer{name: answer}, model, nameOf(c.Actor))
			changed = changed || taken
		}
		return changed, nil
	})
	if err != nil {
		return w, err
	}
	return t.watch(ctx, c, k, w, wait)
}

// find returns a task of the session for which a call was admitted.
func (t *Tasks[T]) find(ctx context.Context, c *host.Call[T], id string) (keys.Key, kinds.Work, error) {
	k, err := t.runner.locate(ctx, id)
	if err != nil {
		return k, kinds.Work{}, err
	}
	if k.Space != logsOf(c.States).Key.Space || k.Session != c.Session {
		return k, kinds.Work{}, notFound(id)
	}
	w, found, err := t.runner.view(ctx, k)
	if err == nil && (!found || w.Start.Prefix != t.link.Prefix) {
		err = notFound(id)
	}
	return k, w, err
}

// watch waits for a task to end, or to ask what this caller can answer. Any new question ends
// the wait too, since an operator may learn of an approval only when the model tells them.
func (t *Tasks[T]) watch(ctx context.Context, c *host.Call[T], k keys.Key, w kinds.Work, wait time.Duration) (kinds.Work, error) {
	from := model
	if c.CanAsk {
		from = clientOf(c.Actor, w)
	}
	known := map[string]bool{}
	for _, step := range pending(w) {
		known[step.Name] = true
	}
	worthTelling := func(step *kinds.WorkStep) bool { return from.mayAnswer(step) || !known[step.Name] }
	ready := func(w kinds.Work) bool {
		return w.Start == nil || w.Ended() || slices.ContainsFunc(pending(w), worthTelling)
	}
	if ready(w) {
		return w, nil
	}
	until := time.Now().Add(wait)
	if ended, ok := t.runner.awaitOwn(ctx, k, wait); ok {
		return ended, nil
	}
	later, err := t.runner.await(ctx, k, time.After(time.Until(until)), ready)
	if err == nil && later.Start == nil {
		err = notFound(w.Start.ID)
	}
	if err != nil {
		return w, err
	}
	return asOf(later, t.runner.Now()), nil
}
