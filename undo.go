package mcpstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/merge"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

// UndoOptions qualify an undo. Nil means the zero value.
type UndoOptions struct {
	WriteOptions
	// DryRun writes nothing. The snapshot has the state that the undo would store,
	// and the current revision, which you can then pass as the expected one.
	DryRun bool
}

// UndoRevision takes back what one revision changed, and keeps every later change.
// The result is a new revision, and must be valid today.
// If a later change touched the same value, the error is an [UndoError].
//
// An element of an array is known by its field tagged mcpstate:"id", or the one that
// validate:"unique=…" names; else by a member such as id, then name or title; else by
// its content. An element that was removed returns to its place.
func (m *Manager[T]) UndoRevision(ctx context.Context, session string, revision uint64, opts *UndoOptions) (_ Snapshot[T], err error) {
	ctx, op := m.scope.begin(ctx, "UndoRevision", session)
	defer op.end(&err)
	if revision == 0 {
		return Snapshot[T]{}, invalid("revision 0 is the initial state, so there is nothing to undo")
	}
	return m.undo(ctx, session, fmt.Sprint("revision ", revision), opts, func(_ undoing, meta journal.Meta) ([]revisionRange, error) {
		return []revisionRange{{predecessor(meta, revision), revision}}, nil
	})
}

// UndoTrace is [Manager.UndoRevision] for all the revisions that one traced call made
// in the session. It keeps those that other calls made in between.
func (m *Manager[T]) UndoTrace(ctx context.Context, session, traceID string, opts *UndoOptions) (_ Snapshot[T], err error) {
	ctx, op := m.scope.begin(ctx, "UndoTrace", session)
	defer op.end(&err)
	if err := checkText("the trace's ID", traceID, maxTraceIDBytes); err != nil {
		return Snapshot[T]{}, err
	}
	return m.undo(ctx, session, "call "+traceID, opts, func(s undoing, meta journal.Meta) ([]revisionRange, error) {
		return s.rangesOf(ctx, meta, traceID)
	})
}

// A revisionRange is the revisions after one, up to another.
type revisionRange struct{ before, after uint64 }

// An undoing is an undo in one session.
type undoing struct {
	session
	forModel bool // protected fields stay as they are

	generation string
	changes    []undoneChange // newest first
}

type undoneChange struct{ before, after *journal.Revision }

func (m *Manager[T]) undo(ctx context.Context, session, what string, opts *UndoOptions, ranges func(undoing, journal.Meta) ([]revisionRange, error)) (Snapshot[T], error) {
	s, err := m.scope.session(session)
	if err != nil {
		return Snapshot[T]{}, err
	}
	o, u := orZero(opts), &undoing{session: s, forModel: m.guarded()}
	o.Reasoning = cmp.Or(o.Reasoning, "undid "+what)
	var current *journal.Revision
	// An error about the change is kept for the write to return, so that a repeat with
	// the same idempotency key succeeds even if the change is gone.
	missing := s.view(ctx, func(head *journal.Head, _ error) (err error) {
		if current, err = s.currentOf(head.State, s.now()); err != nil {
			return err
		}
		found, err := ranges(*u, head.State.Meta)
		if err != nil {
			return err
		}
		return u.load(ctx, head.State, found)
	})
	var snap Snapshot[T]
	if o.DryRun {
		if err = missing; err == nil {
			snap, err = m.previewUndo(ctx, u, current, o.ExpectedRevision)
		}
	} else {
		snap, err = m.revise(ctx, s, stateWrite{
			request: request{"undo", what},
			opts:    &o.WriteOptions,
			next: func(d *journal.Draft, current *journal.Revision) ([]byte, error) {
				if missing == nil && (current.Number == 0 || d.Generation != u.generation) {
					return nil, s.ended()
				} else if missing != nil {
					return nil, missing
				}
				return u.apply(current)
			},
		})
	}
	// Reading history for the message would hold up other writers, so it comes last.
	if refused, ok := errors.AsType[*undoRefusal](err); ok {
		err = u.explain(ctx, refused)
	}
	return snap, err
}

func (m *Manager[T]) previewUndo(ctx context.Context, u *undoing, current *journal.Revision, expected *uint64) (Snapshot[T], error) {
	if err := cmp.Or(u.checkVersion(current.Schema), expect(expected, current.Number)); err != nil {
		return Snapshot[T]{}, err
	}
	data, err := u.apply(current)
	if err != nil {
		return Snapshot[T]{}, err
	}
	version := u.versionAfter(current)
	if err := m.checkRule(ctx, current, data, version); err != nil {
		return Snapshot[T]{}, err
	}
	return m.snapshot(&journal.Revision{Number: current.Number, Time: current.Time, Reasoning: current.Reasoning, Actor: current.Actor, Schema: version, Data: data})
}

// rangesOf returns the revisions that a traced call made, newest first.
func (u undoing) rangesOf(ctx context.Context, meta journal.Meta, id string) (ranges []revisionRange, err error) {
	start, err := u.revisionBefore(ctx, meta, id)
	if err != nil {
		return nil, err
	}
	if oldest := predecessor(meta, meta.Kept.Oldest); start < oldest {
		return nil, errkind.Errorf(ErrNotFound, "the call began before revision %d, the oldest that is kept", meta.Kept.Oldest)
	}
	readable := meta.Last + 1 // the oldest revision so far that is
	for r, err := range u.journal.Backward(ctx, u.root, meta, meta.Last) {
		switch {
		case err != nil:
			return nil, err
		case r.Number <= start:
			return ranges, checkCall(id, ranges, readable, r.Number)
		case r.Damage != nil:
			continue
		case r.Trace != id && ranges == nil:
		case readable > r.Number+1:
			return nil, checkCall(id, ranges, readable, r.Number)
		case r.Trace != id:
		case ranges != nil && ranges[len(ranges)-1].before == r.Number:
			ranges[len(ranges)-1].before = predecessor(meta, r.Number)
		default:
			ranges = append(ranges, revisionRange{predecessor(meta, r.Number), r.Number})
		}
		readable = r.Number
	}
	return ranges, checkCall(id, ranges, readable, max(meta.Kept.Oldest, 1)-1)
}

// checkCall refuses to undo a call that made no revision, or that may have made one
// between the readable revisions newer and older.
func checkCall(id string, ranges []revisionRange, newer, older uint64) error {
	switch {
	case newer > older+1:
		return errkind.Errorf(ErrDamaged, "revision %d is damaged or lost, and may be the call's; undo the call's revisions one by one", older+1)
	case ranges == nil:
		return invalid("call %s did not change this session's state, so there is nothing to undo", strconv.Quote(truncate.Within(id, 64)))
	}
	return nil
}

// undoBytes bounds the states that the undo of a call holds at once. Retention does not,
// since it counts a large state's revisions as the changes that are stored.
const undoBytes = 256 << 20

// load reads the states around each change.
func (u *undoing) load(ctx context.Context, state journal.State, ranges []revisionRange) error {
	u.generation, u.changes = state.Generation, nil
	held := 0
	for _, r := range ranges {
		if held > undoBytes {
			return errkind.Errorf(ErrTooLarge, "the call wrote at %d places in the history, whose states are over %d MiB together; undo its revisions one by one, newest first",
				len(ranges), undoBytes>>20)
		}
		after, err := u.findIn(ctx, state, AtRevision(r.after))
		if err != nil {
			return err
		}
		before, err := u.findIn(ctx, state, AtRevision(r.before))
		if err != nil {
			return fmt.Errorf("undoing revision %d needs the state before it, but %w", r.after, err)
		}
		if err := u.checkKnown(before); err != nil {
			return err
		}
		u.changes = append(u.changes, undoneChange{before, after})
		held += len(before.Data) + len(after.Data)
	}
	return nil
}

// side returns a revision as the merge sees it. A model's undo must not depend on a
// hidden value, or its refusal would reveal something of it.
func (u *undoing) side(r *journal.Revision) ([]byte, error) {
	if u.forModel {
		return u.decodeVisible(r, forReading)
	}
	return u.current(r)
}

// apply returns the JSON to store for the undo.
func (u *undoing) apply(current *journal.Revision) ([]byte, error) {
	now, err := u.side(current)
	if err != nil {
		return nil, err
	}
	for i, c := range u.changes {
		if u.keepVersion && (c.before != u.initial && c.before.Schema != current.Schema || c.after.Schema != current.Schema) {
			return nil, invalid("the schema version has changed since revision %d, so only the program that owns this state can undo that", c.before.Number)
		}
		before, beforeErr := u.side(c.before)
		after, afterErr := u.side(c.after)
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return nil, err
		}
		var conflicts []merge.Conflict
		if now, conflicts = merge.Undo(before, after, now, merge.Options{Layout: u.layout(), KeepReadOnly: u.forModel}); conflicts != nil {
			return nil, &undoRefusal{&UndoError{}, conflicts, c.after, current, i > 0}
		}
	}
	if u.forModel {
		now, err = u.protect(u.guard.Restore, now, current)
	} else {
		now, err = u.accept(now)
	}
	if err != nil {
		return nil, fmt.Errorf("the state after the undo cannot be stored: %w", err)
	}
	return now, nil
}
