package mcpstate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/stream"
)

// A request is the name and the arguments of a write. Comparing them shows whether
// an idempotency key is being repeated, or reused for something else.
type request []string

// requestID also checks the reasoning. anyReasoning lets a repeat have another.
func (sc scope) requestID(r request, o WriteOptions, anyReasoning bool) (stream.RequestID, error) {
	if err := checkText("the reasoning", o.Reasoning, maxReasoningBytes); err != nil {
		return stream.RequestID{}, err
	}
	if anyReasoning {
		o.Reasoning = ""
	}
	expected := ""
	if o.ExpectedRevision != nil {
		expected = strconv.FormatUint(*o.ExpectedRevision, 10)
	}
	return stream.NewRequestID(sc.ownKey(o.IdempotencyKey), append(r, o.Reasoning, expected, o.Fingerprint)...), nil
}

// A stateWrite describes one attempt to change a session's state.
type stateWrite struct {
	request      request
	opts         *WriteOptions
	anyReasoning bool // a repeat may have another reasoning
	// next returns the valid JSON that should follow current.
	next func(d *journal.Draft, current *journal.Revision) ([]byte, error)

	callback bool              // next runs the caller's code
	source   *journal.Revision // what a rollback restores
	cached   *any              // where next may leave the decoded value of its JSON

	// One number is stored with an idempotency key, by default the revision. If
	// these are set, result chooses that number, and replayed maps it to a revision.
	result   func(d *journal.Draft, revision uint64) (uint64, error)
	replayed func(result uint64) (revision uint64, err error)
}

// update returns the write that applies a callback to the current state.
func (m *Manager[T]) update(opts *WriteOptions, change func(*T) error) stateWrite {
	cached := new(any)
	return stateWrite{
		request:  request{"update"},
		opts:     opts,
		callback: true,
		cached:   cached,
		next: func(_ *journal.Draft, current *journal.Revision) ([]byte, error) {
			state, err := m.values.decode(current, forUpdate)
			if err != nil {
				return nil, err
			}
			if err := change(&state); err != nil {
				return nil, err
			}
			*cached = nil // an earlier run may have set it
			data, err := m.values.encode(&state, current, cached)
			if err != nil {
				return nil, err
			}
			return m.complete(data, current)
		},
	}
}

// revise makes a write and returns its snapshot.
func (m *Manager[T]) revise(ctx context.Context, s session, w stateWrite) (Snapshot[T], error) {
	requestID, err := m.scope.requestID(w.request, orZero(w.opts), w.anyReasoning)
	if err != nil {
		return Snapshot[T]{}, err
	}
	var stored *journal.Revision
	var rejected error
	var revised bool
	outcome, err := s.write(ctx, requestID, w.callback || m.rule != nil, func(d *journal.Draft) (_ uint64, err error) {
		if stored, err = m.draft(ctx, s, d, w); err != nil {
			return 0, err
		}
		rejected, revised = d.Rejected, d.Made != nil
		if w.result != nil {
			return w.result(d, stored.Number)
		}
		return stored.Number, nil
	})
	if err == nil && outcome.Replayed && w.replayed != nil {
		outcome.Result, err = w.replayed(outcome.Result)
	}
	switch {
	case err != nil:
		return Snapshot[T]{}, err
	case outcome.Replayed:
		return m.replay(ctx, s, outcome.Result)
	case revised:
		noteRevision(ctx, s, outcome.Head.State.Meta)
	}
	// The caller's own value may hold more than was stored, so it is not returned.
	state, err := m.values.decode(stored, forUpdate)
	snap := snapshotOf(state, stored)
	snap.RejectedEdit = rejected
	return snap, err
}

// draft applies a write to the draft of the next record, and returns the revision
// that is then current. If the write changes nothing, that is the old one.
func (m *Manager[T]) draft(ctx context.Context, s session, d *journal.Draft, w stateWrite) (*journal.Revision, error) {
	o := orZero(w.opts)
	current, err := s.currentOf(d.State, d.Now)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(s.checkVersion(current.Schema), expect(o.ExpectedRevision, current.Number)); err != nil {
		return nil, err
	}
	data, err := w.next(d, current)
	if err != nil {
		return nil, err
	}
	version := cmp.Or(o.schemaVersion, s.versionAfter(cmp.Or(w.source, current)))
	unchanged := current.Schema == version && bytes.Equal(data, current.Data)
	// A first Write is stored even if it equals the initial value, because a later
	// version of the program may have another.
	if unchanged && (current.Number > 0 || w.callback) {
		if d.Exists(d.Now) && d.NeedsExtending(d.Now) {
			d.Extend()
		}
		w.cacheIn(current)
		return current, nil
	}
	if err := m.checkRule(ctx, current, data, version); err != nil {
		return nil, err
	}
	s.activate(d)
	if err := d.Revise(ctx, data, version, o.Reasoning, s.traceID(ctx)); err != nil {
		return nil, err
	}
	w.cacheIn(d.Current)
	return d.Current, nil
}

// cacheIn gives the revision that holds the write's JSON its decoded value, if
// the write has left one.
func (w stateWrite) cacheIn(r *journal.Revision) {
	if w.cached != nil && *w.cached != nil {
		r.Decoded.Store(*w.cached)
	}
}

// replay returns the snapshot of a write that an earlier request made.
func (m *Manager[T]) replay(ctx context.Context, s session, number uint64) (Snapshot[T], error) {
	found, err := s.find(ctx, AtRevision(number))
	if errors.Is(err, ErrNotFound) {
		found, err = s.find(ctx, Point{})
	}
	if err != nil {
		return Snapshot[T]{}, err
	}
	snap, err := m.snapshot(found.revision)
	if snap.Revision != number {
		snap = Snapshot[T]{State: snap.State, Revision: number}
	}
	snap.Replayed = true
	return snap, err
}

func (m *Manager[T]) snapshot(r *journal.Revision) (Snapshot[T], error) {
	state, err := m.values.decode(r, forReading)
	if err != nil {
		return Snapshot[T]{Revision: r.Number}, err
	}
	return snapshotOf(state, r), nil
}

func snapshotOf[T any](state T, r *journal.Revision) Snapshot[T] {
	return Snapshot[T]{State: state, Revision: r.Number, Time: r.Time, Reasoning: r.Reasoning, Actor: r.Actor}
}

func expect(expected *uint64, current uint64) error {
	if expected != nil && *expected != current {
		return &ConflictError{Expected: *expected, Current: current}
	}
	return nil
}

// A step returns errInterim to have its draft committed, and then to run again.
var errInterim = errors.New("interim record")

// write is the one way to append to a state stream. It lets step work on a draft
// of the next record. If a person has edited the state's file, that edit is
// committed first. callback says that step runs the caller's code.
func (s session) write(ctx context.Context, requestID stream.RequestID, callback bool, step func(*journal.Draft) (uint64, error)) (stream.Outcome[journal.State], error) {
	var rejected error
	var before *journal.State // that the last run of the step built on
	outcome, err := s.journal.Apply(ctx, s.root, stream.Write[journal.State]{
		RequestID: requestID,
		Callback:  callback,
		Step: func(head *journal.Head) (change stream.Change[journal.State], err error) {
			before = &head.State
			d := s.journal.Draft(s.root, head, s.now())
			var edited *journal.Revision
			var result uint64
			if edited, rejected = s.readEdit(head, d.Now); edited == nil {
				d.Rejected, d.Actor = rejected, s.actor
				result, err = step(d)
			} else {
				s.activate(d)
				err = cmp.Or(d.Revise(ctx, edited.Data, edited.Schema, editReasoning, ""), errInterim)
			}
			interim := errors.Is(err, errInterim)
			if err != nil && !interim {
				return change, err
			}
			if !requestID.IsZero() {
				d.Note() // the key needs a record, even if nothing else changed
			}
			change, err = d.Change()
			change.Result, change.Interim = result, interim
			if d.Rewrites() {
				change.File = func() []byte { return journal.RenderFile(d.Current) }
				change.SetAside = rejected != nil
			}
			return change, err
		},
	})
	if err == nil && rejected != nil && outcome.Head.Edit.ID == "" {
		s.logger.Warn("mcpstate: moved an edited file aside", "cause", rejected)
	}
	if err == nil && !outcome.Replayed {
		s.observePruning(ctx, before, &outcome.Head.State)
		if err := s.journal.Compact(ctx, s.root, outcome.Head); err != nil {
			s.logger.Warn("mcpstate: could not drop a session's old notes", "error", err)
		}
	}
	return outcome, err
}

// activate makes a draft's session live, and restarts its idle time.
func (s session) activate(d *journal.Draft) {
	if d.Open(d.Now) {
		d.Publish()
	} else {
		d.Begin(journal.Live, s.ttl, nil)
	}
}

// currentOf returns the current revision in a state of the stream.
func (s session) currentOf(state journal.State, now time.Time) (*journal.Revision, error) {
	if err := s.checkHandle(state.Meta, now); err != nil {
		return nil, err
	}
	if state.Revision(now) == 0 {
		return s.initial, nil
	}
	return state.Current, nil
}

// open makes sure that the session has a generation, which its side streams need,
// and returns its description. makeLive is for a turn, a memory or a checkpoint,
// which make the session live and restart its idle time. A trace does neither.
func (s session) open(ctx context.Context, makeLive bool) (journal.Meta, error) {
	if s.journal.InCallback(s.root) {
		return journal.Meta{}, ErrReentrant
	}
	ready := func(meta journal.Meta, now time.Time) bool {
		if makeLive {
			return meta.Exists(now) && !meta.NeedsExtending(now)
		}
		return meta.Open(now)
	}
	// Most calls need no record, and should not queue behind the writers.
	head, _, err := s.load(ctx)
	if err != nil {
		return journal.Meta{}, err
	}
	if ready(head.State.Meta, s.now()) {
		return head.State.Meta, nil
	}
	outcome, err := s.write(ctx, stream.RequestID{}, false, func(d *journal.Draft) (uint64, error) {
		switch err := s.checkHandle(d.Meta, d.Now); {
		case err != nil || ready(d.Meta, d.Now):
			return 0, err
		case makeLive:
			s.activate(d)
		case d.Status == journal.Pending:
			return 0, errkind.Errorf(ErrNotFound, "session %q is still being forked", s.key.Session)
		default:
			d.Begin(journal.Dormant, s.ttl, nil)
		}
		return 0, nil
	})
	if err != nil {
		return journal.Meta{}, stream.Preparatory(err)
	}
	return outcome.Head.State.Meta, nil
}
