// Package room shares a server's memory among its owners, so that none can take it all.
package room

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"
)

// These say what a request was waiting for when its context ended, in words for its sender.
var (
	ErrOwnerFull  = errors.New("your other requests hold all the memory that the server gives you; try again when they are done")
	ErrServerFull = errors.New("other requests hold all the memory that the server has for them; try again soon")
)

// A Pool is a number of bytes, of which each owner may hold a part.
type Pool struct {
	ownerBytes int64
	total      *semaphore.Weighted

	mu       sync.Mutex
	accounts map[string]*account // of the owners who have a share
}

type account struct {
	bytes  *semaphore.Weighted
	shares int // guarded by the pool's lock
}

// NewPool returns a pool of totalBytes, of which one owner may hold ownerBytes.
func NewPool(ownerBytes, totalBytes int64) *Pool {
	return &Pool{ownerBytes: ownerBytes, total: semaphore.NewWeighted(totalBytes), accounts: map[string]*account{}}
}

// A Share is the bytes that one request holds.
type Share struct {
	pool    *Pool
	owner   string
	account *account
	size    int64
}

// Join returns an empty share, which the caller must release, and how many its owner now has.
func (p *Pool) Join(owner string) (_ *Share, shares int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.accounts[owner]
	if a == nil {
		a = &account{bytes: semaphore.NewWeighted(p.ownerBytes)}
		p.accounts[owner] = a
	}
	a.shares++
	return &Share{pool: p, owner: owner, account: a}, a.shares
}

// Take waits for a share of a size.
func (p *Pool) Take(ctx context.Context, owner string, size int64) (*Share, error) {
	s, _ := p.Join(owner)
	if err := s.Resize(ctx, size); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// Size returns the bytes that the share holds.
func (s *Share) Size() int64 { return s.size }

// Resize gives back what the share has before it waits, or two could each wait for the
// other's. It queues within the owner's part first, so that an owner's backlog is never
// in the queue that all owners share. After an error the share is empty.
func (s *Share) Resize(ctx context.Context, size int64) error {
	s.Shrink(0)
	if !acquire(ctx, s.account.bytes, size) {
		return ErrOwnerFull
	}
	if !acquire(ctx, s.pool.total, size) {
		s.account.bytes.Release(size)
		return ErrServerFull
	}
	s.size = size
	return nil
}

// acquire takes what is free even if ctx has ended.
func acquire(ctx context.Context, bytes *semaphore.Weighted, size int64) bool {
	return bytes.TryAcquire(size) || bytes.Acquire(ctx, size) == nil
}

// Shrink gives back all but size bytes.
func (s *Share) Shrink(size int64) {
	s.pool.total.Release(s.size - size)
	s.account.bytes.Release(s.size - size)
	s.size = size
}

// Release ends a share, which may be nil.
func (s *Share) Release() {
	if s == nil {
		return
	}
	s.Shrink(0)
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.account.shares--; s.account.shares == 0 {
		delete(s.pool.accounts, s.owner)
	}
}
