// Package quotastore limits how many sessions and how many bytes each owner keeps
// in any store:
//
//	limited, err := quotastore.New(st, quotastore.Quota{Sessions: 100, Bytes: 1 << 30})
//	...
//	states, err := mcpstate.New[Project](limited, nil)
//
// The local user is one owner, and so are all anonymous callers together. A write
// past the quota is [ErrOverQuota]. Reads and deletes go on, and so do running tasks.
//
// The package stores nothing. It counts what the store holds, so crashes, other
// replicas and programs without a quota cannot put it wrong for long. The price is
// that an owner's first write in each process waits while that owner's data is read.
// Later counts read only heads, and the streams that others changed.
//
// Each process can take an owner past a quota by a sixteenth of it, plus the writes
// that it has in flight. See docs/deployment.md.
package quotastore

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/store"
)

// ErrOverQuota means that a write was refused, and changed nothing, because its
// owner has no room for it. It is also [store.ErrDenied].
var ErrOverQuota = backend.ErrOverQuota

// A Quota is what each owner may keep. A zero field is no limit.
type Quota struct {
	// Sessions bounds those that exist, under every name of a state type.
	Sessions int
	// Bytes bounds the keys and records of every kind, with 64 more for each record.
	Bytes int64

	_ incomparable.Mark
}

// cacheBytes bounds what is remembered of owners who are not writing just now.
const cacheBytes = 64 << 20

// New returns a store that holds each owner in inner to the quota. Closing it
// closes inner. Put it around a sealed store, not inside one.
func New(inner store.Store, quota Quota) (store.Store, error) {
	switch {
	case inner == nil:
		return nil, fmt.Errorf("%w: the store is nil", store.ErrInvalid)
	case quota.Sessions < 0 || quota.Bytes < 0:
		return nil, fmt.Errorf("%w: the quota is %d sessions and %d bytes, and neither can be negative", store.ErrInvalid, quota.Sessions, quota.Bytes)
	case quota.Sessions == 0 && quota.Bytes == 0:
		return inner, nil
	}
	s := &limitedStore{Store: inner, Salvager: backend.SalvagerOf(inner), quota: amount{quota.Sessions, quota.Bytes}}
	s.running, s.stop = context.WithCancelCause(context.Background())
	s.accounts.Size = func(a *account) (int, bool) { return a.memory(), true }
	s.accounts.TooFull = func(count, bytes int) bool { return count > 1 && bytes > cacheBytes }
	return s, nil
}

// A limitedStore leaves reads and salvage to the inner store.
type limitedStore struct {
	store.Store
	backend.Salvager
	quota amount

	running  context.Context
	stop     context.CancelCauseFunc
	counting sync.WaitGroup

	mu       sync.Mutex // taken before an account's, never after
	accounts backend.Cache[*account]
}

// spaceOf returns the prefix of all the keys of a key's owner, or "" if it has none.
func spaceOf(key string) string {
	space := key[:strings.IndexByte(key, '/')+1]
	if space == keys.Local && isScheduleEntry(key) {
		return "" // a server keeps those of all owners' tasks there
	}
	if space == keys.Local || space == keys.Anonymous || strings.HasPrefix(space, "@") {
		return space
	}
	return ""
}

func isScheduleEntry(key string) bool {
	if !strings.Contains(key, "/"+kinds.Due+"-") { // most keys need no parsing
		return false
	}
	k, ok := keys.Parse(key)
	return ok && k.Session == "" && kinds.WorkKind(k.Stream) == kinds.Due
}

// accountOf returns the account that a key is charged to, or nil if there is none.
func (s *limitedStore) accountOf(key string) (a *account, release func()) {
	space := spaceOf(key)
	if space == "" || s.quota.bytes == 0 && !isRoot(key) {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a = s.accounts.Acquire(space, func() *account {
		return &account{parent: s, meter: meter{s.Store, s.quota.bytes > 0}, space: space, streams: map[string]tally{}}
	})
	return a, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.accounts.Release(space)
	}
}

func (s *limitedStore) Append(ctx context.Context, key, prev string, records []store.Record, prune store.Prune) error {
	return s.charge(ctx, write{key, prev, records, prune}, func() error { return s.Store.Append(ctx, key, prev, records, prune) })
}

// charge calls send if the write's owner has room for it. It holds no lock meanwhile.
func (s *limitedStore) charge(ctx context.Context, w write, send func() error) error {
	a, release := s.accountOf(w.key)
	if a == nil {
		return send()
	}
	defer release()
	if err := store.CheckAppend(w.key, w.records, w.prune); err != nil {
		return err
	}
	held, err := a.admit(ctx, w)
	if store.Refused(err) {
		return err
	} else if err != nil {
		return backend.NotWritten(err)
	}
	err = send()
	a.settle(w, held, err)
	return err
}

func (s *limitedStore) Delete(ctx context.Context, key, headID string) error {
	return s.removed(key, s.Store.Delete(ctx, key, headID))
}

func (s *limitedStore) SetAside(ctx context.Context, key, headID, dir string) error {
	return s.removed(key, s.Salvager.SetAside(ctx, key, headID, dir))
}

// removed gives back a stream's room, unless err says that its removal failed.
func (s *limitedStore) removed(key string, err error) error {
	if a, release := s.accountOf(key); a != nil {
		defer release()
		if err == nil {
			a.forget(key)
		}
	}
	return err
}

func (s *limitedStore) Close() error {
	s.stop(store.ErrClosed)
	err := s.Store.Close()
	s.mu.Lock()
	for a := range s.accounts.Values() {
		a.close()
	}
	s.mu.Unlock()
	s.counting.Wait()
	return err
}

// Optional names the interfaces that cannot write past the quota.
func (s *limitedStore) Optional() store.Optional {
	inner := store.OptionalOf(s.Store)
	safe := store.Optional{Notifier: inner.Notifier, HeadBatcher: inner.HeadBatcher}
	if inner.Editable != nil {
		safe.Editable = limitedEditable{inner.Editable, s}
	}
	return safe
}

type limitedEditable struct {
	store.Editable
	limited *limitedStore
}

func (e limitedEditable) AppendFile(ctx context.Context, key, prev string, records []store.Record, prune store.Prune, file store.File) error {
	return e.limited.charge(ctx, write{key, prev, records, prune}, func() error {
		return e.Editable.AppendFile(ctx, key, prev, records, prune, file)
	})
}
