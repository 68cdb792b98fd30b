package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// A runner runs the tasks of one process.
type runner struct {
	logs
	opts  Options
	began time.Time

	closing context.Context // ends when no more steps should begin
	working context.Context // ends when those under way must give up
	freed   chan struct{}   // is signalled when there may be work for a free slot

	// backlog says that tasks are waiting for a slot, so that a new one must queue too.
	backlog atomic.Bool

	mu      sync.Mutex
	tools   map[string]versioned
	running map[keys.Key]int // how many slots each task has
	slots   int              // how many are taken
	all     sync.WaitGroup
}

type versioned struct {
	version string
	handle  handler
}

func (r *runner) handlerOf(start *kinds.WorkStart) (handler, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tool, ok := r.tools[start.Name]
	if !ok {
		return nil, fmt.Errorf("the server no longer has the tool %s", start.Name)
	} else if tool.version != start.Version {
		return nil, fmt.Errorf("%w: it was version %q, and is now %q", errChanged, start.Version, tool.version)
	}
	return tool.handle, nil
}

// reserve takes a slot, if one is free and the runner is open. The caller must execute
// the task in it, or release it.
func (r *runner) reserve(k keys.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil || r.slots == r.opts.Running {
		return false
	}
	r.slots++
	r.running[k]++
	r.all.Add(1)
	return true
}

// admit makes Close wait for a call that needs no slot, unless the runner is closing.
func (r *runner) admit() (done func(), open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil {
		return nil, false
	}
	r.all.Add(1)
	return r.all.Done, true
}

func (r *runner) release(k keys.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots == r.opts.Running {
		backend.Signal(r.freed)
	}
	r.slots--
	if r.running[k]--; r.running[k] == 0 {
		delete(r.running, k)
	}
	r.all.Done()
}

func (r *runner) full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.slots == r.opts.Running
}

func (r *runner) runs(k keys.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running[k] > 0
}

// awaitOwn follows a task in the cache for as long as this process holds it, and returns it
// if it ends so. Asking the store meanwhile would only race with the run's own writes.
func (r *runner) awaitOwn(ctx context.Context, k keys.Key, wait time.Duration) (_ kinds.Work, ended bool) {
	ctx, stop := context.WithTimeout(ctx, wait)
	defer stop()
	for changed := r.set.Changes(ctx, k.String()); ctx.Err() == nil; {
		head := r.set.Cached(k.String())
		if head != nil && head.State.Ended() {
			return head.State, true
		} else if head == nil || !r.runs(k) || !held(head.State, r.Now()) {
			break
		}
		select {
		case <-changed:
		case <-time.After(500 * time.Millisecond): // a run that is superseded writes nothing
		case <-ctx.Done():
		}
	}
	return kinds.Work{}, false
}

// launch stores a new task at k, and runs it at once if a slot is free.
func (r *runner) launch(ctx context.Context, k keys.Key, start kinds.WorkStart, timeout time.Duration) (kinds.Work, error) {
	reserved, asked := !r.backlog.Load() && r.reserve(k), time.Now()
	w, created, err := r.create(ctx, k, start, func(d *draft) {
		d.Deadline = earlier(d.now.Add(timeout), d.Expires)
		if reserved {
			d.take(r.opts.Lease)
		}
	})
	switch {
	case reserved && created:
		go r.execute(k, w, asked)
	case reserved:
		r.release(k)
	case created:
		r.backlog.Store(true)
		r.due.Wake(r.Key.Space) // a slot may have come free meanwhile
	}
	return w, err
}

// claim takes a task that is due and runs it, or ends it if it has had all its attempts.
// The caller has reserved a slot.
func (r *runner) claim(ctx context.Context, k keys.Key) (kinds.Work, error) {
	asked, taken := time.Now(), false
	w, err := r.update(ctx, k, func(d *draft) error {
		if taken = false; !d.exists() || d.Ended() || held(d.Work, d.now) || d.now.Before(wakeTime(d.Work)) {
			return nil
		}
		if !d.Until.IsZero() {
			d.Crashes++
		}
		if d.Crashes >= r.opts.Attempts {
			d.giveUp(fmt.Errorf("it was cut short %d times in a row, and has been given up", d.Crashes))
			return nil
		}
		d.expireApprovals()
		d.take(r.opts.Lease)
		d.Status, taken = kinds.Working, true
		return nil
	})
	if err == nil && taken {
		go r.execute(k, w, asked)
	} else {
		r.release(k)
	}
	return w, err
}

// giveUp fails the work, and fences off any holder that it had.
func (d *draft) giveUp(reason error) {
	for _, step := range d.Steps {
		if step.Outcome == nil && (step.Kind == kinds.EffectStep || step.Kind == kinds.UpdateStep) {
			reason = fmt.Errorf("%w; the step %q: %w", reason, step.Name, ErrInterrupted)
		}
	}
	d.take(0)
	d.end(fault(reason))
}

// execute runs a task that this process holds, until it ends, waits or is lost.
func (r *runner) execute(k keys.Key, w kinds.Work, asked time.Time) {
	ctx, cancel := context.WithTimeoutCause(r.working, w.Deadline.Sub(r.Now()), errTimedOut)
	defer cancel()
	h := r.keep(ctx, k, w.Fence, r.opts.Lease, asked)
	h.renewer.Go(func() { r.keepSessionAlive(h) })
	current := h.newRun(w)
	current.closing = r.closing
	handle, _ := r.handlerOf(w.Start) // the caller has checked, and none is ever removed
	outcome, stopped := current.call(handle)
	h.stop()
	left, err := r.leave(current, outcome, stopped)
	if err != nil && !errors.Is(err, errSuperseded) {
		r.Logger.Error("mcpstate: could not record how a task's run ended", "tool", w.Start.Name, "error", err)
	}
	r.release(k)
	if left.Entry != "" {
		r.due.Wake(r.Key.Space) // the poller passes over a task for as long as it has a slot
	}
}

// leave records how a run ended, and lets go of its task.
func (r *runner) leave(current *run, outcome *kinds.Outcome, stopped error) (kinds.Work, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.working), 2*max(r.opts.Lease, defaultLease))
	defer cancel()
	var latest time.Time
	if outcome == nil {
		var err error
		if latest, _, err = r.keepAlive(ctx, current.key); err != nil {
			latest = r.Now() // so that a visit tries again
		}
	}
	w, err := current.insist(func(d *draft) error {
		switch {
		case d.Ended() || d.Until.IsZero():
			// It was cancelled, or this repeats a write whose reply was lost.
		case errors.Is(stopped, errTimedOut) || !d.now.Before(d.Deadline): // readers have been told so
			d.giveUp(errTimedOut)
		case outcome != nil:
			d.end(outcome)
		case errors.Is(stopped, errWaiting):
			for _, step := range current.waiting {
				// One that is stored may have been answered meanwhile, and a failover may have lost those before.
				if step.Index == len(d.Steps) || step.Index < len(d.Steps) && step.Refused > d.Steps[step.Index].Refused {
					d.put(step)
				}
			}
			d.Until, d.Crashes = time.Time{}, 0
			d.settle(latest)
		case errors.Is(stopped, errClosing):
			d.Until = time.Time{}
			d.settle(latest)
		case errors.Is(stopped, errCrashed), errors.Is(stopped, ErrLeaseLost):
			d.Until = d.now // the next holder counts this as a crash
			d.settle(latest)
		default:
			// The lease is left to run out, which gives the store time to recover.
			r.Logger.Warn("mcpstate: a task's run was cut short", "tool", d.Start.Name, "error", stopped)
		}
		return nil
	})
	if err != nil {
		return w, err
	}
	return w, r.reschedule(ctx, current.key, w, current.log.Entry)
}

// keepAlive restarts the idle time of a task's session. It returns when that is next needed,
// which is zero if the session has no TTL.
func (r *runner) keepAlive(ctx context.Context, k keys.Key) (next time.Time, alive bool, err error) {
	root, alive, err := r.sessionOf(ctx, k)
	if !alive || root.TTL == 0 {
		return next, alive, err
	}
	if root.NeedsExtending(r.Now()) {
		err = r.Extend(ctx, k)
	}
	return r.Now().Add(time.Duration(root.TTL) / 4), true, err
}

// keepSessionAlive calls keepAlive for as long as a hold lasts. It waits a second first, so
// that a short run costs no read.
func (r *runner) keepSessionAlive(h *hold) {
	for pause := min(h.ttl, time.Second); ; {
		select {
		case <-h.ctx.Done():
			return
		case <-time.After(pause):
		}
		switch next, alive, err := r.keepAlive(h.ctx, h.key); {
		case err != nil:
			pause = min(pause, time.Second)
		case !alive:
			h.lose(errSuperseded)
		case next.IsZero():
			return
		default:
			pause = max(next.Sub(r.Now()), 10*time.Millisecond)
		}
	}
}
