package recall

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/mcpstate/mcpstate/internal/recall/index"
	"github.com/mcpstate/mcpstate/memory"
)

// Get returns the memory or chunk with an ID.
func (s *Store) Get(ctx context.Context, p Place, id string) (m memory.Memory, found bool, err error) {
	var damage error
	err = s.read(ctx, p, func(c *collection) {
		if it, ok := c.index.ByID(id); ok {
			m, found = c.unpack(it), true
		} else {
			damage = c.checkUndamaged(noSuchID, id)
		}
	})
	return m, found, errors.Join(err, damage)
}

// List yields the texts that pass a filter, newest first, from below the Seq
// before if that is not 0. If any record is damaged, its error comes last.
func (s *Store) List(ctx context.Context, p Place, filter memory.Filter, before uint64) iter.Seq2[memory.Memory, error] {
	return func(yield func(memory.Memory, error) bool) {
		// By pages, so that no lock is held while the caller runs.
		for below, size := before, 64; ; size = min(4*size, 4096) {
			var page []memory.Memory
			var damage error
			err := s.read(ctx, p, func(c *collection) {
				for it := range c.index.Newest(below) {
					if it.Passes(&filter) {
						page, below = append(page, c.unpack(it)), it.Seq
						if len(page) == size {
							return
						}
					}
				}
				damage = c.damage()
			})
			for _, m := range page {
				if !yield(m, nil) {
					return
				}
			}
			if err = errors.Join(err, damage); err != nil {
				yield(memory.Memory{}, err)
				return
			}
			if len(page) < size {
				return
			}
		}
	}
}

// Document returns a document's chunks in order, as they were at one moment.
func (s *Store) Document(ctx context.Context, p Place, name string) (chunks []memory.Memory, err error) {
	filter := memory.Filter{Source: name, Kinds: []memory.Kind{memory.KindDocument}}
	var damage error
	err = s.read(ctx, p, func(c *collection) {
		for it := range c.index.Oldest() {
			if it.Passes(&filter) {
				chunks = append(chunks, c.unpack(it))
			}
		}
		damage = c.damage()
	})
	slices.SortFunc(chunks, func(x, y memory.Memory) int { return x.Part - y.Part })
	return chunks, errors.Join(err, damage)
}

// Recalled is the outcome of a search.
type Recalled struct {
	Results  []memory.Result
	Semantic bool
	Warning  error
}

// ErrNoSearch is the error of every search unless [CanSearch].
var ErrNoSearch = fmt.Errorf("%w: this program was built with the tag mcpstate_norecall", errors.ErrUnsupported)

// Recall searches places. It locks them all, so to avoid deadlock every caller
// must give them in the same order.
func (s *Store) Recall(ctx context.Context, places []Place, text string, filter memory.Filter, limit int) (Recalled, error) {
	if !CanSearch {
		return Recalled{}, ErrNoSearch
	}
	collections, release, err := s.acquireFresh(ctx, places)
	defer release()
	if err != nil {
		return Recalled{}, err
	}
	query := &index.Query{Text: text, Language: s.config.language, Now: s.now(), Filter: filter, Limit: limit}
	var recalled Recalled
	if s.CanEmbed() {
		query.Vector, recalled.Warning = s.embedForRecall(ctx, collections, text)
		if err := ctx.Err(); err != nil {
			return Recalled{}, err
		}
	}

	var indexes []*index.Index
	var texts, missing, unusable int
	for _, c := range collections {
		c.lockPrepared()
		defer c.mu.RUnlock()
		indexes = append(indexes, &c.index)
		m, f := c.index.Coverage(query.Vector.Dimensions())
		texts, missing, unusable = texts+c.index.Len(), missing+m, unusable+f
		recalled.Warning = errors.Join(recalled.Warning, c.damageWarning())
	}
	if query.Vector.Dimensions() > 0 {
		recalled.Semantic = texts > missing+unusable
		if missing > 0 {
			recalled.Warning = errors.Join(recalled.Warning, fmt.Errorf("%d of %d texts have no vector yet, and were ranked by keywords alone", missing, texts))
		}
		if unusable > 0 {
			recalled.Warning = errors.Join(recalled.Warning, fmt.Errorf("%d of %d texts have a vector of another model or length, and were ranked by keywords alone; embed them again", unusable, texts))
		}
	}
	if !recalled.Semantic {
		query.Vector = index.Vector{}
	}
	recalled.Results = resultsOf(collections, index.Search(indexes, query))
	return recalled, nil
}

// Latest returns the texts of places that pass a filter, by their time, newest first.
// With no filter, chunks follow the memories, so that one document cannot crowd them out.
// The places must be in the same order as for Recall.
func (s *Store) Latest(ctx context.Context, places []Place, filter memory.Filter, limit int) (Recalled, error) {
	collections, release, err := s.acquireFresh(ctx, places)
	defer release()
	if err != nil {
		return Recalled{}, err
	}
	var recalled Recalled
	var indexes []*index.Index
	for _, c := range collections {
		c.mu.RLock()
		defer c.mu.RUnlock()
		indexes, recalled.Warning = append(indexes, &c.index), errors.Join(recalled.Warning, c.damageWarning())
	}
	filters := []memory.Filter{filter}
	if len(filter.Tags)+len(filter.Kinds) == 0 && filter.Source == "" && filter.Since.IsZero() && filter.Until.IsZero() {
		filters = []memory.Filter{{Kinds: []memory.Kind{memory.KindMemory}}, {Kinds: []memory.Kind{memory.KindDocument}}}
	}
	for _, f := range filters {
		if room := limit - len(recalled.Results); room > 0 {
			recalled.Results = append(recalled.Results, resultsOf(collections, index.Latest(indexes, f, room))...)
		}
	}
	return recalled, nil
}

// acquireFresh returns the refreshed collections of the places that have a key. The
// caller must call release, even after an error.
func (s *Store) acquireFresh(ctx context.Context, places []Place) (_ []*collection, release func(), err error) {
	var collections []*collection
	for _, p := range places {
		if p.Key != "" && err == nil {
			c := s.acquire(p)
			collections, err = append(collections, c), c.refresh(ctx)
		}
	}
	return collections, func() {
		for _, c := range slices.Backward(collections) {
			s.release(c)
		}
	}, err
}

func resultsOf(collections []*collection, hits []index.Hit) (results []memory.Result) {
	for _, hit := range hits {
		results = append(results, memory.Result{Memory: collections[hit.Index].unpack(hit.Item), Score: hit.Score})
	}
	return results
}

func (c *collection) damageWarning() error {
	if err := c.damage(); err != nil {
		return fmt.Errorf("not everything could be searched: %w", err)
	}
	return nil
}

// lockPrepared takes the read lock at a moment when the index can be searched.
func (c *collection) lockPrepared() {
	for c.mu.RLock(); !c.index.Prepared(); c.mu.RLock() {
		c.mu.RUnlock()
		c.mu.Lock()
		c.index.Prepare(c.parent.config.language)
		c.mu.Unlock()
	}
}
