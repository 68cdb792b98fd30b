package task

import (
	"context"
	"maps"
	"time"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
)

const (
	// handlerGrace is how long a task that is due waits for a process with its handler,
	// as during a rolling upgrade, before one without it gives the task up.
	handlerGrace = 5 * time.Minute
	// entriesPerPage is small, because most passes end at the first entry.
	entriesPerPage = 100
)

// A poller visits the entries of the schedule as they fall due.
type poller struct {
	*runner
	seen    map[string]*sighting // by the entry's name
	offered map[string]time.Time // when each handler was last offered; see offer
}

// A sighting is what a poller remembers of an entry, to avoid reading it in each pass.
type sighting struct {
	log       keys.Key
	made      time.Time
	notBefore time.Time
	// queued, if set, names the offer of the handler for a task that only lacks a slot.
	// A free slot then makes it worth a visit sooner.
	queued string
}

func (r *runner) poll() {
	p := poller{r, map[string]*sighting{}, map[string]time.Time{}}
	changed := r.due.Subscribe(r.closing, r.Key.Space)
	tick := time.NewTicker(r.opts.Poll)
	defer tick.Stop()
	var lastWhole time.Time
	for whole := true; ; {
		// With no free slot, a pass can only do chores, and may have a long queue to list.
		if whole = whole && (!r.full() || time.Since(lastWhole) >= min(r.opts.Lease, handlerGrace/5)); whole {
			lastWhole = time.Now()
		}
		next, err := p.pass(r.closing, whole)
		if err != nil && r.closing.Err() == nil {
			r.Logger.Warn("mcpstate: could not look for tasks", "error", err)
		}
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(next.Sub(r.Now()))
		}
		select {
		case <-r.closing.Done():
			return
		case <-changed:
			whole = false
		case <-r.freed:
			whole = false
		case <-due:
			whole = false
		case <-tick.C:
			whole = true
		}
	}
}

// pass visits the entries that are due, and returns when the next will be, if it saw one.
// Unless it is whole, it ends once all slots are taken.
func (p poller) pass(ctx context.Context, whole bool) (next time.Time, err error) {
	if !whole && p.full() {
		return next, nil
	}
	now := p.Now()
	listed := map[string]bool{}
	for key, err := range stream.Keys(ctx, p.Store, p.Key.Shared(kinds.Due+"-"), "", entriesPerPage) {
		if err != nil || !whole && p.full() {
			return next, err
		}
		entry, _ := keys.Parse(key)
		if kinds.WorkKind(entry.Stream) != kinds.Due {
			continue
		}
		if due := kinds.EntryTime(entry.Stream); due.After(now) {
			next = due
			break
		}
		listed[entry.Stream] = true
		if err := p.consider(ctx, entry); transient(err) || ctx.Err() != nil {
			return next, err
		} else if err != nil {
			p.Logger.Error("mcpstate: a task cannot be used", "entry", key, "error", err)
		}
	}
	maps.DeleteFunc(p.seen, func(name string, _ *sighting) bool { return !listed[name] })
	return next, p.offer(ctx)
}

// offerName names the record which says that some process has the handler of a task.
func offerName(start *kinds.WorkStart) string {
	return kinds.WorkName(kinds.Lease, "handler", start.Name, start.Version)
}

// offer tells processes without a handler that this one has it, and only lacks a slot. They
// would otherwise give up the tasks that are queued for it.
func (p poller) offer(ctx context.Context) error {
	backlog := false
	defer func() { p.backlog.Store(backlog) }()
	for _, s := range p.seen {
		if s.queued == "" {
			continue
		}
		if backlog = true; p.Now().Sub(p.offered[s.queued]) < handlerGrace/3 {
			continue
		}
		_, err := p.update(ctx, keys.Key{Space: p.Key.Space, Name: p.Key.Name, Stream: s.queued}, func(d *draft) error {
			d.begin(kinds.WorkStart{Name: "handler"}, d.now.Add(leaseKept))
			d.take(handlerGrace)
			return nil
		})
		if err != nil {
			return err
		}
		p.offered[s.queued] = p.Now()
	}
	return nil
}

// consider visits an entry, unless what is known of it shows that this would be in vain.
func (p poller) consider(ctx context.Context, entry keys.Key) error {
	s := p.seen[entry.Stream]
	if s == nil {
		s = &sighting{}
		p.seen[entry.Stream] = s
	}
	if p.runs(s.log) || p.Now().Before(s.notBefore) && (s.queued == "" || p.full()) {
		return nil
	}
	// A visit that fails is not tried again at once, so that it cannot hold up the rest.
	overdue := p.Now().Sub(kinds.EntryTime(entry.Stream))
	s.notBefore, s.queued = p.Now().Add(max(p.opts.Lease, min(overdue/10, handlerGrace))), ""
	if s.made.IsZero() {
		e, err := kinds.ReadEntry(ctx, p.Store, entry)
		if err != nil || e.Log == "" {
			return err
		}
		s.log, _ = keys.Parse(e.Log)
		s.made = e.Made
	}
	if p.runs(s.log) {
		s.notBefore = time.Time{}
		return nil
	}
	return p.visit(ctx, entry, s)
}

// visit does what is due for the log of an entry.
func (p poller) visit(ctx context.Context, entry keys.Key, s *sighting) error {
	w, err := p.load(ctx, s.log)
	now := p.Now()
	switch age := now.Sub(s.made); {
	case err != nil:
		return err
	case w.Start == nil && age < kinds.EntryGrace:
		s.notBefore = now.Add(age)
		return nil
	case w.Start == nil:
		return kinds.RemoveEntry(ctx, p.Store, entry)
	case !now.Before(w.Expires):
		return p.expire(ctx, entry, s.log)
	case w.Pointer == "":
		return kinds.RemoveEntry(ctx, p.Store, entry) // the log was begun again, with another entry
	case entry.Stream == w.Pointer:
		return nil // the clock has gone back
	case entry.Stream != w.Entry:
	case held(w, now):
		s.notBefore = w.Until
		return nil
	default:
		if w, err = p.advance(ctx, s, w); err != nil || w.Start == nil {
			return err
		}
	}
	return p.reschedule(ctx, s.log, w, entry.Stream)
}

// advance runs, ends or puts off a task that nobody holds. It returns the task's log afterwards.
func (p poller) advance(ctx context.Context, s *sighting, w kinds.Work) (kinds.Work, error) {
	latest, alive, err := p.keepAlive(ctx, s.log)
	if err != nil {
		return w, err
	}
	ifUnchanged := func(change func(*draft)) (kinds.Work, error) {
		s.notBefore = time.Time{}
		return p.update(ctx, s.log, func(d *draft) error {
			if d.Start != nil && d.Seq == w.Seq {
				change(d)
			}
			return nil
		})
	}
	now := p.Now()
	_, missing := p.handlerOf(w.Start)
	switch {
	case !alive:
		w.Entry = "" // a sweep removes the log, or restores this entry after a repair
		return w, nil
	case !now.Before(w.Deadline):
		return ifUnchanged(func(d *draft) { d.giveUp(errTimedOut) })
	case now.Before(wakeTime(w)):
		return ifUnchanged(func(d *draft) { d.settle(latest) })
	case missing != nil && min(now.Sub(p.began), now.Sub(w.Updated), now.Sub(wakeTime(w))) >= handlerGrace:
		if offer, err := p.load(ctx, keys.Key{Space: p.Key.Space, Name: p.Key.Name, Stream: offerName(w.Start)}); err != nil || held(offer, now) {
			return w, err
		}
		return ifUnchanged(func(d *draft) { d.giveUp(missing) })
	case missing != nil:
		s.notBefore = time.Time{} // the handler may be about to be added
		return w, nil
	case !p.reserve(s.log):
		p.backlog.Store(true)
		if s.queued, s.notBefore = offerName(w.Start), w.Deadline; !latest.IsZero() {
			s.notBefore = earlier(s.notBefore, latest)
		}
		return w, nil
	}
	w, err = p.claim(ctx, s.log)
	if err == nil {
		s.notBefore = w.Until // whoever has it now
	}
	return w, err
}

// expire removes a log whose time is up, and all that belongs to it.
func (p poller) expire(ctx context.Context, entry, log keys.Key) error {
	if _, err := p.SweepWork(ctx, log); err != nil {
		return err
	}
	return kinds.RemoveEntry(ctx, p.Store, entry)
}
