// Package recall keeps memories in streams, and their indexes in memory.
//
// Only the streams are stored. An index is a cache of one: before each use it
// checks the stream's head, and reads the records that it has not seen yet.
package recall

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/recall/terms"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
)

// Config is a Store's options, checked and with their defaults.
type Config struct {
	memory.Options
	language *terms.Language
	model    string // what vectors are stored under; empty without an embedder
}

// Configure checks options. Its errors start with the name of a field.
func Configure(o memory.Options) (Config, error) {
	c := Config{Options: o}
	c.EmbedTimeout, c.IndexBytes = cmp.Or(o.EmbedTimeout, 10*time.Second), cmp.Or(o.IndexBytes, 256<<20)
	if CanSearch {
		var err error
		if c.language, err = terms.NewLanguage(cmp.Or(o.Language, "english")); err != nil {
			return c, fmt.Errorf("Language: %w", err) //nolint:staticcheck // the name of a field
		}
	}
	switch {
	case o.EmbedTimeout < 0:
		return c, fmt.Errorf("EmbedTimeout is %v, and cannot be negative", o.EmbedTimeout)
	case o.IndexBytes < 0:
		return c, fmt.Errorf("IndexBytes is %d, and cannot be negative", o.IndexBytes)
	case o.Embedder == nil:
		return c, nil
	case o.Embedder.Model() == "":
		return c, fmt.Errorf("Embedder has an empty model name, so its vectors could not be told from another's") //nolint:staticcheck // the name of a field
	}
	if c.model = o.Embedder.Model(); o.TextPrefix != "" {
		c.model += "\n" + o.TextPrefix
	}
	return c, nil
}

// A Place is where the texts of one index are stored.
type Place struct {
	Scope memory.Scope
	Key   string // empty if there is nothing, as in a session that does not exist
	// For turns: the stream of their vectors, and how to read a turn's record.
	// Memories have their vectors in their own stream, to be erased with them.
	Vectors  string
	ReadTurn func(stream.Record) (memory.Memory, error)
	Writer   Writer
}

// A Store serves the memories of one store.
type Store struct {
	config  Config
	store   store.Store
	streams *stream.Set[edits]
	logger  *slog.Logger
	now     func() time.Time

	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	mu           sync.Mutex
	collections  backend.Cache[*collection]
	fillers      int       // goroutines that are filling in vectors
	coolingUntil time.Time // calls skip the embedder until then
}

// placesPerRecall is the most indexes that one recall searches. So many are kept
// whatever their size, or every call would build them again.
const placesPerRecall = 3

// New returns a Store. It starts nothing and reads nothing.
func New(st store.Store, config Config, logger *slog.Logger, now func() time.Time) *Store {
	s := &Store{config: config, store: st, logger: logger, now: now}
	s.collections.Size = func(c *collection) (int, bool) { return 1024 + len(c.Key) + c.index.Bytes(), c.texts.id != "" }
	s.collections.TooFull = func(count, bytes int) bool { return bytes > config.IndexBytes && count > placesPerRecall }
	s.streams = stream.NewSet(st, stream.Kind[edits]{
		Resolve:  func(context.Context, string, stream.Record, edits) (edits, error) { return nil, nil },
		Size:     edits.size,
		MetaOnly: true,
	}, config.IndexBytes/16)
	s.running, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends the Store's goroutines and frees its indexes.
func (s *Store) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.background.Wait()
	s.streams.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collections.EvictUnused()
}

// acquire returns the collection of a place, and keeps it from eviction until release.
func (s *Store) acquire(p Place) *collection {
	p.Writer = Writer{} // the collection outlasts this caller
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.collections.Acquire(p.Key, func() *collection { return &collection{Place: p, parent: s, updating: make(chan struct{}, 1)} })
}

func (s *Store) release(c *collection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collections.Release(c.Key)
}
