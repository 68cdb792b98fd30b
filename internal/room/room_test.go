package room

import (
	"context"
	"errors"
	"testing"
)

func TestAPoolBoundsEachOwnerAndAllAndForgetsThoseWhoLeave(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context()) // so that nothing waits
	cancel()
	p := NewPool(10, 15)
	var shares []*Share
	take := func(owner string, size int64, want error) {
		t.Helper()
		s, err := p.Take(ended, owner, size)
		if !errors.Is(err, want) {
			t.Fatalf("%d bytes for %s: got %v, want %v", size, owner, err, want)
		}
		shares = append(shares, s)
	}
	take("ann", 10, nil)
	take("ann", 1, ErrOwnerFull)
	take("bob", 10, ErrServerFull)
	shares[0].Shrink(5)
	take("bob", 10, nil)
	for _, s := range shares {
		s.Release()
	}
	if len(p.accounts) > 0 || !p.total.TryAcquire(15) {
		t.Error("some room was not given back")
	}
}
