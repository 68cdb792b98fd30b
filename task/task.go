// Package task gives a server tools that survive a crash: long-running tasks, steps that
// are recorded and not repeated, a person's approval, and leases. It works on every backend
// and with both SDKs.
//
// [Register] joins it to a server. Then [AddTask] adds a tool that outlives its request,
// [AddEffect] one that must not happen twice, and [Tasks.RequireApproval] guards any tool.
// [Once] and [WithLease] need only a manager, and so do [Get], [Finish] and [Decide].
package task

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

const defaultRetention = 7 * 24 * time.Hour

// Options configure the tasks of one process. Nil means the zero value.
type Options struct {
	// Running bounds the tasks that run at once. Others wait in the store, for
	// this process or another. The default is 64.
	Running int
	// Attempts is how often in a row a task may be cut short, with no step finished
	// in between, before it fails. The default is 5.
	Attempts int
	// Lease is how long a task waits for a process that has died, and how long Close
	// waits for a step. The default is 15 seconds.
	Lease time.Duration
	// Poll is how often the store is asked for tasks that are due. The default is a second.
	Poll time.Duration
	// Retention is the least time for which the outcome of a task, an effect or an
	// approval is kept, unless its session ends first. The default is 7 days.
	Retention time.Duration

	_ incomparable.Mark
}

func (o Options) complete() (Options, error) {
	o.Running, o.Attempts = cmp.Or(o.Running, 64), cmp.Or(o.Attempts, 5)
	o.Lease, o.Poll, o.Retention = cmp.Or(o.Lease, defaultLease), cmp.Or(o.Poll, time.Second), cmp.Or(o.Retention, defaultRetention)
	if o.Running < 0 || o.Attempts < 0 || o.Poll < 0 || o.Retention < 0 {
		return o, invalid("Options.Running, Attempts, Poll and Retention cannot be negative")
	}
	return o, cmp.Or(checkLease("Options.Lease", o.Lease), checkSpan("Options.Retention", o.Retention))
}

// checkSpan keeps the sum of a few durations from overflowing.
func checkSpan(option string, d time.Duration) error {
	if d < 0 || d > 10*365*24*time.Hour {
		return invalid("%s is %v; it must be from 0 to ten years", option, d)
	}
	return nil
}

// A Server is what Register of package gosdk or mcpgo has returned.
type Server[T any] interface {
	host.Socket[host.Link[T]]
}

// Tasks is what [Register] joined to a server. It is safe for concurrent use.
type Tasks[T any] struct {
	runner *runner
	link   *host.Link[T]
	serve  func() error // adds the tools that serve tasks, once
	close  func()
	keyed  sync.Map // the names of its tasks and effects
}

// Register starts to run the server's tasks, those that another process has left included.
// It adds no tool by itself. Close it before the manager.
func Register[T any](server Server[T], opts *Options) (*Tasks[T], error) {
	if server == nil {
		return nil, invalid("the server is nil")
	}
	o, err := orZero(opts).complete()
	if err != nil {
		return nil, err
	}
	t := &Tasks[T]{link: host.Of(server)}
	r := &runner{
		logs: logsOf(t.link.States), opts: o,
		freed: make(chan struct{}, 1), tools: map[string]versioned{}, running: map[keys.Key]int{},
	}
	r.began, r.Logger = r.Now(), t.link.Logger
	var stopSteps context.CancelCauseFunc
	var stopTaking context.CancelFunc
	r.working, stopSteps = context.WithCancelCause(r.Running)
	r.closing, stopTaking = context.WithCancel(r.working)
	r.all.Go(r.poll)
	t.runner, t.serve = r, sync.OnceValue(t.addOwnTools)
	t.close = sync.OnceFunc(func() {
		r.mu.Lock() // so that no slot is taken from here on
		stopTaking()
		r.mu.Unlock()
		patience := time.AfterFunc(o.Lease, func() { stopSteps(errClosing) })
		r.all.Wait()
		patience.Stop()
		stopSteps(errClosing)
	})
	return t, nil
}

// Close hands this process's tasks back to the store, for another to resume. It lets a step
// that is not repeatable go on for [Options.Lease], then ends its context, and waits for the
// handlers to return. It always returns nil.
func (t *Tasks[T]) Close() error {
	t.close()
	return nil
}

func (t *Tasks[T]) isTask(tool string) bool {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	_, is := t.runner.tools[tool]
	return is
}

// resume returns the context and the manager of the call that began the log at k. Whoever can
// write to one owner's keys could put any caller there, so it must lead back to the same place.
func (t *Tasks[T]) resume(ctx context.Context, k keys.Key, start *kinds.WorkStart) (context.Context, *mcpstate.Manager[T], error) {
	ctx, states, err := t.link.Resume(ctx, json.RawMessage(start.Caller), json.RawMessage(start.Arguments))
	if err == nil && (inner.Of(states).Key.Space != k.Space || start.Session != k.Session) {
		err = errkind.Errorf(mcpstate.ErrDenied, "the task's record names another owner or session than it is stored under")
	}
	return ctx, states, err
}
