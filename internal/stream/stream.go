package stream

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

// A Kind describes the streams of a [Set]. S is what a reader or a writer needs
// to know of one; its zero value stands for a stream that does not exist.
type Kind[S any] struct {
	// Resolve derives S from a head record, whose Data it must [Record.Verify]
	// before use. It may reuse parts of known, the S of an earlier head.
	Resolve func(ctx context.Context, key string, head Record, known S) (S, error)
	// Partial derives S from the head of a partial copy. Nil makes that an error.
	Partial func(head Record) (S, error)
	// Note returns a change of one record that leaves a stream's meaning as it is, or
	// an empty change if it cannot. Nil means that writers take no leases.
	Note func(key string, head *Head[S]) (Change[S], error)
	// Size estimates the memory that an S holds. Nil means next to none.
	Size func(S) int
	// MetaOnly says that Resolve needs no Data.
	MetaOnly bool
	// Editable keeps a file beside each stream, in stores that can.
	Editable bool
}

// A Head is a stream at one moment. It is shared, and never changes.
type Head[S any] struct {
	ID    string // empty if there is no stream
	Seq   uint64
	State S
	Edit  store.Edit // a person's change to the stream's file; zero if none

	requests requestLog
}

// A Set reads and writes the streams of one kind.
type Set[S any] struct {
	store    store.Store
	editable store.Editable // nil unless both the kind and the store are
	kind     Kind[S]
	hub      backend.Hub

	mu      sync.Mutex
	closed  bool
	entries backend.Cache[*entry[S]]
}

// NewSet returns a set that caches heads up to about cacheBytes.
func NewSet[S any](st store.Store, kind Kind[S], cacheBytes int) *Set[S] {
	s := &Set[S]{store: st, kind: kind}
	s.entries.Size = s.sizeOf
	s.entries.TooFull = func(count, bytes int) bool { return count > maxUnusedEntries || bytes > cacheBytes }
	if kind.Editable {
		s.editable = store.OptionalOf(st).Editable
	}
	return s
}

// Load returns the head of a stream, as of some moment during the call.
func (s *Set[S]) Load(ctx context.Context, key string) (*Head[S], error) {
	e, err := s.acquire(key)
	if err != nil {
		return nil, err
	}
	defer s.release(e)
	head, _, err := s.refresh(ctx, e)
	return head, err
}

// Cached returns the last head of a stream that this set saw, or nil. It may be
// out of date.
func (s *Set[S]) Cached(key string) *Head[S] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries.Peek(key); e != nil {
		return e.known
	}
	return nil
}

// View calls read with a stream's head, and again with a later head if read
// finds that a record has since been pruned.
func (s *Set[S]) View(ctx context.Context, key string, read func(*Head[S]) error) error {
	return View(func() (*Head[S], error) { return s.Load(ctx, key) }, read)
}

// View is [Set.View] for a caller with its own way to load the head.
func View[S any](load func() (*Head[S], error), read func(*Head[S]) error) error {
	var tried *Head[S]
	for {
		head, err := load()
		if err != nil {
			return err
		}
		unchanged := tried != nil && tried.ID == head.ID // then a missing record is damage
		if err := read(head); !errors.Is(err, ErrGone) || unchanged {
			return err
		}
		tried = head
	}
}

// Changes returns a channel that is signalled when this set writes to a stream,
// until ctx ends.
func (s *Set[S]) Changes(ctx context.Context, key string) <-chan struct{} {
	return s.hub.Subscribe(ctx, key)
}

// refresh checks an entry's cached head against the store, and reports whether
// it was out of date.
func (s *Set[S]) refresh(ctx context.Context, e *entry[S]) (head *Head[S], outdated bool, err error) {
	s.mu.Lock()
	known := e.known
	s.mu.Unlock()
	head, err = s.fetch(ctx, e.key, known)
	if err != nil || head == known {
		return head, false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.known == known {
		e.known = head
	}
	return head, known != nil, nil
}

// fetch reads a stream's head, with any edit of its file. It returns known itself
// if nothing has changed.
func (s *Set[S]) fetch(ctx context.Context, key string, known *Head[S]) (*Head[S], error) {
	if known == nil {
		known = &Head[S]{}
	}
	head, err := s.fetchRecord(ctx, key, known)
	if err != nil || s.editable == nil {
		return head, err
	}
	edit, err := s.editable.Edit(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if edit.ID == head.Edit.ID {
		return head, nil
	}
	edited := *head
	edited.Edit = edit
	return &edited, nil
}

// fetchRecord is fetch without the edit. If a record that the head points to has
// been pruned meanwhile, it reads the newer head.
func (s *Set[S]) fetchRecord(ctx context.Context, key string, known *Head[S]) (*Head[S], error) {
	skipData := known.ID
	if s.kind.MetaOnly {
		skipData = store.AnyID
	}
	tried := ""
	for {
		raw, err := s.store.Head(ctx, key, skipData)
		switch {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return nil, err
		case raw.ID == known.ID:
			return known, nil
		case raw.ID == "":
			return &Head[S]{}, nil
		}
		head, err := s.resolve(ctx, key, raw, known, raw.ID == tried)
		if !errors.Is(err, ErrGone) || raw.ID == tried {
			return head, err
		}
		tried = raw.ID
	}
}

// resolve derives a head from its record. settled says that the record was already
// the head before a record was found missing, so that this is damage.
func (s *Set[S]) resolve(ctx context.Context, key string, raw store.Record, known *Head[S], settled bool) (*Head[S], error) {
	record, err := Unwrap(key, raw)
	if err != nil {
		return nil, err
	}
	if _, _, partial := Partial(raw.ID); partial {
		return s.resolvePartial(record)
	}
	head := &Head[S]{ID: raw.ID, Seq: raw.Seq}
	if head.requests, err = loadRequestLog(ctx, s.store, record, known.requests, settled); err != nil {
		return nil, err
	}
	if head.State, err = s.kind.Resolve(ctx, key, record, known.State); err != nil {
		return nil, err
	}
	return head, nil
}
