package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// An Effect describes a tool of [AddEffect]. The fields are as in [Tool] and [StepOptions].
type Effect struct {
	Name, Title, Description string
	Additive                 bool
	Timeout                  time.Duration
	Repeatable               bool

	_ incomparable.Mark
}

// AddEffect adds a tool that acts on the world, as by sending mail, and must not do so twice.
// It requires an idempotency_key. A repeat of the key, on any replica, waits for the first
// call and gets its result or its error. If that call was cut short, the repeat is told that
// the outcome is unknown, unless the tool is Repeatable.
//
// The handler goes on if its client goes away. It may take steps, but cannot wait. The rest
// is as for [AddTask].
func AddEffect[T, In, Out any](tasks *Tasks[T], effect Effect, handler func(context.Context, *Run[T], In) (Out, error)) error {
	tool := Tool{Name: effect.Name, Title: effect.Title, Description: effect.Description, Additive: effect.Additive, Timeout: effect.Timeout}
	h, err := newTyped(tasks, tool, handler)
	if err != nil {
		return err
	}
	listed := h.listing(func(ctx context.Context, c *host.Call[T]) ([]byte, error) {
		return h.callEffect(ctx, c, effect.Repeatable)
	})
	listed.OutputSchema, listed.NeedsKey, listed.Idempotent = h.result.Schema, true, true
	if err := tasks.link.Add(listed); err != nil {
		return err
	}
	tasks.keyed.Store(tool.Name, nil)
	return nil
}

func (h typedTool[T, In, Out]) callEffect(ctx context.Context, c *host.Call[T], repeatable bool) ([]byte, error) {
	// A client that loses its connection sends the call again, and should find a result.
	under, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), h.tool.Timeout, errTimedOut)
	defer cancel()
	r, l := h.runner, logsOf(c.States)
	done, open := r.admit()
	if !open {
		return nil, mcpstate.ErrClosed
	}
	defer done()
	defer context.AfterFunc(r.working, cancel)()
	// A repeat that only waits for another process need not hold up Close.
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	defer context.AfterFunc(r.closing, stopWaiting)()
	l.Logger = r.Logger
	outcome, err := l.once(waiting, single{
		start:  kinds.WorkStart{Name: h.tool.Name, Session: c.Session, Actor: c.Actor, Caller: jsontext.Value(c.Caller), Fingerprint: fingerprint(h.tool.Name, c)},
		stream: keyedName(h.tool.Name, c.Actor, c.Key),
		left:   func(k keys.Key, w kinds.Work) { r.expireLater(under, k, w) },
		lease:  r.opts.Lease, retention: r.opts.Retention, repeatable: repeatable, onlyRepeats: c.OnlyRepeats, under: under,
		run: func(current *run) (*kinds.Outcome, error) {
			outcome, stopped := current.call(func(ctx context.Context, current *run) (*kinds.Outcome, error) {
				return h.handle(ctx, current, c.States, c.Arguments)
			})
			if stopped != nil {
				r.Logger.Warn("mcpstate: a call was cut short", "tool", h.tool.Name, "error", stopped)
				return nil, fmt.Errorf("%s: %w; check whether it took effect", h.tool.Name, ErrInterrupted)
			}
			return outcome, nil
		},
	})
	if errors.Is(err, context.Canceled) && r.closing.Err() != nil {
		return nil, mcpstate.ErrClosed
	} else if err != nil {
		return nil, err
	}
	return send(ctx, c, outcome)
}
