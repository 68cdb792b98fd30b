package mcpstate

import (
	"context"
	"errors"
	"time"

	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/store"
	_ "github.com/mcpstate/mcpstate/store/filestore" // always linked: they need no driver
	_ "github.com/mcpstate/mcpstate/store/memstore"
)

// StateManager is the part of [Manager] that most code needs. It will never
// gain a method, so it is safe to implement.
type StateManager[T any] interface {
	Read(ctx context.Context, session string) (Snapshot[T], error)
	Write(ctx context.Context, session string, state T, opts *WriteOptions) (Snapshot[T], error)
	Update(ctx context.Context, session string, change func(*T) error, opts *WriteOptions) (Snapshot[T], error)
	Delete(ctx context.Context, session string, opts *WriteOptions) (deleted bool, err error)
}

// A Manager keeps a state of type T for each session. T is a struct, a map or a
// [encoding/json.RawMessage], and is stored as JSON; numbers in an any are read
// as [encoding/json.Number], so that none is rounded.
//
// A Manager is safe for concurrent use, also with managers in other processes
// that share its store.
type Manager[T any] struct {
	scope    scope
	values   values[T]
	forModel bool // see ForModel
	rule     rule // nil if it has none; see WithRule
	// self points to the manager that Open or New returned. Only that one, and
	// no copy of it, closes the engine.
	self *Manager[T]
}

// A Snapshot is a session's state at one revision, as it is stored. It belongs
// to the caller: changing it changes nothing else.
type Snapshot[T any] struct {
	State     T
	Revision  uint64 // 0 for the initial value
	Time      time.Time
	Reasoning string
	Actor     string // as in Revision

	// Replayed says that the write's idempotency key had been used, so nothing
	// was written. The snapshot is of the first use, except that State is the
	// current one if history no longer has that revision.
	Replayed bool
	// RejectedEdit says why a person's change to the file store's state.json is
	// not used. The next write moves that file aside, and reports it a last time.
	RejectedEdit error
}

// WriteOptions qualify a write. Nil means the zero value.
type WriteOptions struct {
	// Reasoning is kept in history with the revision. At most 8 KiB.
	Reasoning string
	// ExpectedRevision, if set, refuses the write with a [ConflictError] unless
	// it is the current revision. A session that was never written is at 0.
	ExpectedRevision *uint64
	// IdempotencyKey makes a repeat of the write return the first one's result
	// and do nothing. A session honours its last 100 keys, of all actors together.
	// The same key with other arguments is [ErrIdempotencyKeyReused].
	IdempotencyKey string
	// Fingerprint stands for what an Update's callback does, which the manager
	// cannot see, when it compares two uses of an idempotency key.
	Fingerprint string

	_             incomparable.Mark
	schemaVersion int // see inner.AtVersion
}

// Open returns a manager of the store at url, such as "memory:", "file:PATH"
// or "sqlite:PATH". Closing the manager closes the store.
func Open[T any](ctx context.Context, url string, opts *Options[T]) (*Manager[T], error) {
	// Check the options first, so that a mistake in them creates no store.
	m, err := configure(opts)
	if err != nil {
		return nil, err
	}
	st, err := store.Open(ctx, url, &store.OpenOptions{Logger: m.scope.logger})
	if err != nil {
		return nil, err
	}
	m.scope.start(st, true)
	return m, nil
}

// New returns a manager of a store that the caller closes, after the manager.
func New[T any](st store.Store, opts *Options[T]) (*Manager[T], error) {
	if st == nil {
		return nil, invalid("the store is nil")
	}
	m, err := configure(opts)
	if err != nil {
		return nil, err
	}
	m.scope.start(st, false)
	return m, nil
}

// Close waits for the writes that are being committed and ends the manager's
// goroutines. Later calls, on it and on the managers derived from it, return
// [ErrClosed]. Closing a derived manager does nothing.
func (m *Manager[T]) Close() error {
	if m.self != m {
		return nil
	}
	return m.scope.close()
}

// Read returns a session's current state, which includes every write that was
// acknowledged before the call. A name that was never written, or whose session
// has ended, reads as revision 0; such a handle is [ErrNotFound].
func (m *Manager[T]) Read(ctx context.Context, session string) (Snapshot[T], error) {
	return m.ReadAt(ctx, session, Point{})
}

// Write replaces a session's state. Invalid state is refused with a
// [ValidationError]. Writing the stored value again makes no revision.
func (m *Manager[T]) Write(ctx context.Context, session string, state T, opts *WriteOptions) (_ Snapshot[T], err error) {
	ctx, op := m.scope.begin(ctx, "Write", session)
	defer op.end(&err)
	s, err := m.scope.session(session)
	if err != nil {
		return Snapshot[T]{}, err
	}
	w := stateWrite{request: request{"write"}, opts: opts, cached: new(any)}
	var similar *journal.Revision
	if head := s.journal.Cached(s.root); head != nil {
		similar = head.State.Current
	}
	data, err := m.values.encode(&state, similar, w.cached)
	if err != nil {
		return Snapshot[T]{}, err
	}
	if opts != nil && opts.IdempotencyKey != "" {
		w.request = append(w.request, string(data))
	}
	w.next = func(_ *journal.Draft, current *journal.Revision) ([]byte, error) { return m.complete(data, current) }
	return m.revise(ctx, s, w)
}

// Update calls change with the current state and stores the result, losing no
// concurrent write. If change returns an error, Update stores nothing and
// returns that error. If it changes nothing, there is no new revision.
//
// The callback runs on the caller's goroutine, and runs again if another process
// wrote first, so it should do nothing but change the state. A write to the same
// session from inside it is [ErrReentrant].
func (m *Manager[T]) Update(ctx context.Context, session string, change func(*T) error, opts *WriteOptions) (_ Snapshot[T], err error) {
	ctx, op := m.scope.begin(ctx, "Update", session)
	defer op.end(&err)
	s, err := m.scope.session(session)
	if err != nil {
		return Snapshot[T]{}, err
	}
	if change == nil {
		return Snapshot[T]{}, invalid("the callback of Update is nil")
	}
	return m.revise(ctx, s, m.update(opts, change))
}

// Delete removes a session with all that belongs to it, and reports whether
// there was one. The name then reads as revision 0 and can be written again.
// Its revision numbers go on, so that a stale expected revision cannot match.
func (m *Manager[T]) Delete(ctx context.Context, session string, opts *WriteOptions) (deleted bool, err error) {
	ctx, op := m.scope.begin(ctx, "Delete", session)
	defer op.end(&err)
	s, err := m.scope.session(session)
	if err != nil {
		return false, err
	}
	o := orZero(opts)
	requestID, err := m.scope.requestID(request{"delete"}, o, false)
	if err != nil {
		return false, err
	}
	deleted, err = s.end(ctx, requestID, func(d *journal.Draft) (bool, error) {
		if err := expect(o.ExpectedRevision, d.Revision(d.Now)); err != nil {
			return false, err
		}
		return true, m.checkDelete(ctx, s, d)
	})
	if errors.Is(err, errLeftovers) {
		m.scope.logger.Warn("mcpstate: a sweep will remove the rest of a deleted session", "error", err)
		return deleted, nil
	}
	return deleted, err
}
