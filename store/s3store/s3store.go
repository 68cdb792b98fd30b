package s3store

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/mcpstate/mcpstate/internal/backend"
)

type s3Store struct {
	bucket *bucket
	log    *slog.Logger
	heads  *headCache
	server atomic.Pointer[abilities] // nil until credentials allow the probe

	gate         backend.Gate
	sweeper      sync.WaitGroup
	stopSweeping context.CancelFunc
	disconnect   func()
}

// Close waits for the calls in progress, and refuses the rest.
func (s *s3Store) Close() error {
	s.gate.Close(func() {
		s.stopSweeping()
		s.sweeper.Wait()
		s.heads = nil // no call is left to use it
		s.disconnect()
	})
	return nil
}
