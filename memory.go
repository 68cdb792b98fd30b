package mcpstate

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/recall"
	"github.com/mcpstate/mcpstate/memory"
)

const (
	maxMemories    = 10_000 // in one call
	maxSourceBytes = 4 << 10
)

// MemoryOptions qualify a call on memories. Nil means the zero value.
type MemoryOptions struct {
	// Scope is [memory.ScopeSession] by default. With [memory.ScopeOwner] the session is
	// ignored and need not exist. A manager that is not confined to an owner has
	// an owner scope of its own. An anonymous one, or a guest's, gets [ErrDenied].
	Scope memory.Scope
	// IdempotencyKey is as in [WriteOptions]. Reads ignore it.
	IdempotencyKey string

	_ incomparable.Mark
}

// Remembered is what became of a memory, which is now durable.
type Remembered struct {
	ID string
	// Unchanged says that nothing was written: the scope had it already.
	Unchanged bool
	// Warning says why it has no vector yet, if there is an embedder. Recall
	// finds it by keywords meanwhile.
	Warning error
}

// Remember stores a memory. With an ID, it replaces any memory of that ID and
// erases the old text. Without one, a text that the scope already has is not
// stored again: that memory gains the new tags, and its ID is returned.
func (m *Manager[T]) Remember(ctx context.Context, session string, mem memory.Memory, opts *MemoryOptions) (Remembered, error) {
	all, err := m.RememberAll(ctx, session, []memory.Memory{mem}, opts)
	if err != nil {
		return Remembered{}, err
	}
	return all[0], nil
}

// RememberAll is [Manager.Remember] for up to 10,000 memories, in order. If any
// is invalid, none is stored. Up to 500 of them, or 8 MiB, are one atomic write.
// If a later write fails, the results of the earlier ones come with the error,
// and the whole call is safe to repeat.
func (m *Manager[T]) RememberAll(ctx context.Context, session string, memories []memory.Memory, opts *MemoryOptions) (_ []Remembered, err error) {
	ctx, op := m.scope.begin(ctx, "RememberAll", session)
	defer op.end(&err)
	o := orZero(opts)
	if len(memories) > maxMemories {
		return nil, errkind.Errorf(ErrTooLarge, "%d memories are over the limit of %d in one call; send them in parts", len(memories), maxMemories)
	}
	checked := make([]memory.Memory, len(memories))
	for i, mem := range memories {
		var err error
		if checked[i], err = m.scope.checkMemory(mem); err != nil && len(memories) > 1 {
			return nil, fmt.Errorf("memories[%d]: %w", i, err)
		} else if err != nil {
			return nil, err
		}
	}
	place, err := m.scope.memories(ctx, session, o.Scope, len(memories) > 0)
	if err != nil || len(memories) == 0 {
		return nil, err
	}
	receipts, err := m.scope.memoryStore.Remember(ctx, place, checked, m.scope.ownKey(o.IdempotencyKey))
	results := make([]Remembered, len(receipts))
	for i, r := range receipts {
		results[i] = Remembered(r)
	}
	return results, err
}

// Memory returns the memory or the chunk with an ID, or [ErrNotFound].
func (m *Manager[T]) Memory(ctx context.Context, session, id string, opts *MemoryOptions) (_ memory.Memory, err error) {
	ctx, op := m.scope.begin(ctx, "Memory", session)
	defer op.end(&err)
	place, err := m.scope.memories(ctx, session, orZero(opts).Scope, false)
	if err := cmp.Or(err, m.scope.checkID(id)); err != nil {
		return memory.Memory{}, err
	}
	mem, found, err := m.scope.memoryStore.Get(ctx, place, id)
	if err == nil && !found {
		err = errkind.Errorf(ErrNotFound, "there is no memory %q in the %s scope", id, place.Scope)
	}
	return mem, err
}

// MemoriesOptions say what [Manager.Memories] lists. Nil means the zero value.
type MemoriesOptions struct {
	Scope  memory.Scope // as in MemoryOptions
	Filter memory.Filter
	Before uint64 // if not 0, start below the memory with this Number
}

// Memories yields the memories and chunks of one scope, the last written first.
// If some are damaged, it yields the rest and then the error.
func (m *Manager[T]) Memories(ctx context.Context, session string, opts *MemoriesOptions) iter.Seq2[memory.Memory, error] {
	o := orZero(opts)
	return func(yield func(memory.Memory, error) bool) {
		place, err := m.scope.memories(ctx, session, o.Scope, false)
		if err := cmp.Or(err, checkFilter(o.Filter)); err != nil {
			yield(memory.Memory{}, err)
			return
		}
		m.scope.memoryStore.List(ctx, place, o.Filter, o.Before)(yield)
	}
}

// Forget erases a memory or a chunk, and its vector, from the store, and reports
// whether there was one. It cannot reach copies: in forks, turns, traces or
// backups, or at the embedder's service.
func (m *Manager[T]) Forget(ctx context.Context, session, id string, opts *MemoryOptions) (forgotten bool, err error) {
	ctx, op := m.scope.begin(ctx, "Forget", session)
	defer op.end(&err)
	o := orZero(opts)
	place, err := m.scope.memories(ctx, session, o.Scope, false)
	if err := cmp.Or(err, m.scope.checkID(id)); err != nil {
		return false, err
	}
	return m.scope.memoryStore.Forget(ctx, place, id, m.scope.ownKey(o.IdempotencyKey))
}

// memories returns where a scope's memories are stored. If the session does not
// exist, a write creates it, and a read gets a place with an empty Key.
func (sc scope) memories(ctx context.Context, session string, which memory.Scope, write bool) (recall.Place, error) {
	place := recall.Place{Scope: cmp.Or(which, memory.ScopeSession)}
	// A call that only erases gets its place as a read does, so the place must refuse it.
	place.Writer = recall.Writer{Actor: sc.actor, Refusal: sc.checkWritable()}
	switch place.Scope {
	case memory.ScopeOwner:
		owner, err := sc.ownerWide("memories", intent(write))
		place.Key = owner.Shared(kinds.Memories)
		return place, err
	case memory.ScopeSession:
		s, err := sc.sessionFor(session, intent(write))
		if err != nil {
			return place, err
		}
		if !write {
			place.Key, err = s.sideStream(ctx, kinds.Memories)
			return place, err
		}
		meta, err := s.open(ctx, true)
		place.Key = s.key.SideStream(meta.Generation, kinds.Memories)
		return place, err
	}
	return place, invalid("the scope %q is not one of %s, %s", which, memory.ScopeSession, memory.ScopeOwner)
}

// checkMemory validates a memory, and returns it with only the fields that a caller sets.
func (e *engine) checkMemory(m memory.Memory) (memory.Memory, error) {
	tags, err := e.checkTags(m.Tags)
	err = cmp.Or(err,
		checkText("the memory's text", m.Text, e.limits.EntryBytes),
		checkText("the memory's ID", m.ID, e.limits.NameBytes),
		checkText("the memory's source", m.Source, maxSourceBytes),
	)
	switch year := m.Time.UTC().Year(); {
	case err != nil:
	case strings.TrimSpace(m.Text) == "":
		err = invalid("the memory has no text")
	case strings.HasPrefix(m.ID, recall.ChunkPrefix):
		err = invalid("IDs that start with %q are reserved for the chunks of documents; choose another, or ingest the document again", recall.ChunkPrefix)
	case year < 0 || year > 9999:
		err = invalid("the memory's time is in the year %d, outside 0 to 9999", year)
	}
	return memory.Memory{ID: m.ID, Text: m.Text, Tags: tags, Source: m.Source, Time: m.Time.UTC().Round(0)}, err
}

// checkID checks an ID that a caller looks up. It allows the length of a generated
// ID, even if Limits.NameBytes is lower.
func (e *engine) checkID(id string) error {
	if id == "" {
		return invalid("the memory's ID is empty")
	}
	return checkText("the memory's ID", id, max(e.limits.NameBytes, 64))
}

// checkTags returns tags sorted and without repeats.
func (e *engine) checkTags(tags []string) ([]string, error) {
	if len(tags) > recall.MaxTags {
		return nil, errkind.Errorf(ErrTooLarge, "%d tags are over the limit of %d", len(tags), recall.MaxTags)
	}
	for _, tag := range tags {
		if err := e.checkName("a tag", tag); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tags))), nil
}

func checkFilter(f memory.Filter) error {
	for _, kind := range f.Kinds {
		if kind != memory.KindMemory && kind != memory.KindDocument && kind != memory.KindTurn {
			return invalid("the kind %q is not one of %s, %s, %s", kind, memory.KindMemory, memory.KindDocument, memory.KindTurn)
		}
	}
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return invalid("the filter ends at %v, before it starts at %v", f.Until, f.Since)
	}
	if len(f.Tags) > recall.MaxTags {
		return errkind.Errorf(ErrTooLarge, "the filter's %d tags are over the limit of %d", len(f.Tags), recall.MaxTags)
	}
	return nil
}
