package compat

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/migrate"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/transfer"
)

// The state type, at its two schema versions.
type (
	oldState struct {
		Name string `json:"name"`
	}
	state struct {
		Title string `json:"title"`
		Big   uint64 `json:"big,omitzero"`
	}
)

// Names that each backend has to escape, cut or hash.
var (
	awkwardNames = []string{"Case", "case", "con", "..", "a/b\\c", "100% {x}*?:", "tab\tnul\x00", "日本語 é", strings.Repeat("L", 256)}
	longOwner    = strings.Repeat("o", 125)
	longName     = strings.Repeat("n", 125)
	longSession  = strings.Repeat("s", 125)
)

const (
	oddOwner   = "team/α"
	copySource = "sqlite:/srv/source.db"
	guide      = "# Guide\n\n## Install\n\nUnpack the crate.\n\n## Use\n\nTurn the handle.\n"
)

// A world is a store with managers whose clock stands in 2020, so that nothing
// in a fixture ever expires.
type world struct {
	*testing.T
	ctx      context.Context
	store    store.Store
	minute   atomic.Int64
	embedded atomic.Int64 // texts and queries
	states   *mcpstate.Manager[state]
	exported bool // the store was imported from an export
}

func newWorld(t *testing.T, st store.Store) *world {
	w := &world{T: t, ctx: t.Context(), store: st}
	w.states = w.manager(st, "")
	return w
}

func (w *world) now() time.Time {
	return time.Date(2020, 1, 2, 3, int(w.minute.Load()), 0, 0, time.UTC)
}

func (w *world) manager(st store.Store, name string) *mcpstate.Manager[state] {
	m := must(mcpstate.New(st, &mcpstate.Options[state]{
		Name:       name,
		Migrations: []migrate.Step{migrate.JSON(2, migrate.Rename("/name", "title"))},
		Retention:  mcpstate.Retention{Revisions: 4},
		Memory:     memory.Options{Embedder: w, EmbedTimeout: time.Minute},
		Now:        w.now,
	}))(w)
	w.Cleanup(func() { ok(w, m.Close()) })
	return m
}

func (w *world) Model() string { return "fixture-model" }

// Embed gives each pair of synonyms an axis, so that only a stored vector can
// lead from one word to the other.
func (w *world) Embed(_ context.Context, texts []string) (vectors [][]float32, _ error) {
	for _, text := range texts {
		w.embedded.Add(1)
		switch {
		case strings.Contains(text, "truck"), text == "lorry":
			vectors = append(vectors, []float32{1, 0, 0, -0.1})
		case strings.Contains(text, "harbour"), text == "seaport":
			vectors = append(vectors, []float32{0, -1, 0, -0.1})
		default:
			vectors = append(vectors, []float32{0, 0, 1, 0.1})
		}
	}
	return vectors, nil
}

// keyedCalls are writes with idempotency keys, one of each kind, and so can be
// made again. Each returns its result. Call n happens in minute 10+n.
func (w *world) keyedCalls() []func(key string) any {
	ctx, m := w.ctx, w.states
	write := func(key string) *mcpstate.WriteOptions {
		return &mcpstate.WriteOptions{IdempotencyKey: key, Reasoning: "by " + key, Fingerprint: "arguments"}
	}
	four := state{Title: "four \x00 😀", Big: math.MaxUint64}
	return []func(string) any{
		func(key string) any { return must(m.Write(ctx, "plan", four, write(key)))(w).Revision },
		func(key string) (revision any) {
			ok(w, m.TraceCall(ctx, "plan", mcpstate.Call{Tool: "retitle", Arguments: []byte(`{"to":"five"}`)}, func(ctx context.Context) error {
				snap, err := m.Update(ctx, "plan", func(s *state) error { *s = state{Title: "five"}; return nil }, write(key))
				revision = snap.Revision
				return err
			}))
			return revision
		},
		func(key string) any {
			return must(m.Rollback(ctx, "plan", mcpstate.AtRevision(4), write(key)))(w).Revision
		},
		func(key string) any { return must(m.Write(ctx, "plan", four, write(key)))(w).Revision }, // a note
		func(key string) any {
			return must(m.CreateCheckpoint(ctx, "plan", "late", &mcpstate.CheckpointOptions{IdempotencyKey: key}))(w).Revision
		},
		func(key string) any {
			return must(m.DeleteCheckpoint(ctx, "plan", "dropped", &mcpstate.DeleteCheckpointOptions{IdempotencyKey: key}))(w)
		},
		func(key string) any {
			turn := mcpstate.Turn{Input: "Where to?", Output: "The harbour.", Reasoning: "by the map"}
			return must(m.AddTurn(ctx, "plan", turn, &mcpstate.TurnOptions{IdempotencyKey: key}))(w).Number
		},
		func(key string) any {
			truck := memory.Memory{ID: "vehicle", Text: "The truck is red", Tags: []string{"cars", "red"}, Source: "chat"}
			return must(m.Remember(ctx, "plan", truck, &mcpstate.MemoryOptions{IdempotencyKey: key}))(w).ID
		},
		func(key string) any {
			return must(m.Forget(ctx, "plan", "secret", &mcpstate.MemoryOptions{IdempotencyKey: key}))(w)
		},
		func(key string) any {
			return must(m.Ingest(ctx, "plan", "guide.md", []byte(guide), &mcpstate.IngestOptions{Tags: []string{"docs"}, IdempotencyKey: key}))(w).Chunks
		},
		func(key string) any {
			opts := &mcpstate.ForkOptions{At: mcpstate.AtCheckpoint("early"), Name: "branch", IdempotencyKey: key}
			return must(m.Fork(ctx, "plan", opts))(w).Revision
		},
		func(key string) any {
			return must(m.CreateSession(ctx, &mcpstate.SessionOptions[state]{
				Name: "expiring", State: &state{Title: "soon"}, TTL: 2 * time.Hour, Metadata: map[string]string{"client": "editor"}, IdempotencyKey: key,
			}))(w).Revision
		},
		func(key string) any { return must(m.Delete(ctx, "gone", write(key)))(w) },
	}
}

// fill writes every kind of record. What it wrote for a released format version
// must stay as the expect methods have it, whatever becomes of this function.
func (w *world) fill() {
	ctx, m := w.ctx, w.states
	old := must(mcpstate.New(w.store, &mcpstate.Options[oldState]{Now: w.now}))(w)
	defer old.Close()
	for _, name := range []string{"one", "two", "three"} {
		w.minute.Add(1)
		must(old.Write(ctx, "plan", oldState{name}, &mcpstate.WriteOptions{Reasoning: "to " + name}))(w)
		if name == "two" {
			must(old.CreateCheckpoint(ctx, "plan", "early", nil))(w)
			must(m.AddTurn(ctx, "plan", mcpstate.Turn{Input: "Begin."}, nil))(w)
		}
	}
	must(old.Write(ctx, "old", oldState{"unmigrated"}, nil))(w)
	must(m.CreateCheckpoint(ctx, "plan", "dropped", nil))(w)
	must(m.RememberAll(ctx, "plan", []memory.Memory{{ID: "vehicle", Text: "To be replaced"}, {ID: "secret", Text: "To be forgotten"}}, nil))(w)
	must(m.Write(ctx, "gone", state{Title: "doomed"}, nil))(w)
	for n, call := range w.keyedCalls() {
		w.minute.Store(int64(10 + n))
		call(fmt.Sprint("key-", n))
	}

	w.minute.Store(30)
	must(m.Remember(ctx, "", memory.Memory{ID: "drink", Text: "Prefers tea"}, &mcpstate.MemoryOptions{Scope: memory.ScopeOwner}))(w)
	_ = m.TraceCall(ctx, "dormant", mcpstate.Call{Tool: "peek"}, func(context.Context) error { return errors.New("no luck") })
	must(m.CreateSession(ctx, &mcpstate.SessionOptions[state]{Name: "expired", State: &state{Title: "past"}, TTL: time.Minute}))(w)
	must(m.Anonymous().CreateSession(ctx, &mcpstate.SessionOptions[state]{State: &state{Title: "nobody's"}}))(w)
	must(w.manager(w.store, "settings").Write(ctx, "plan", state{Title: "another type"}, nil))(w)

	// On S3, a record with a part of its own, and a run of records in another.
	must(m.Write(ctx, "large", state{Title: strings.Repeat("x", 9000)}, nil))(w)
	for range 11 {
		must(m.AddTurn(ctx, "large", mcpstate.Turn{Input: strings.Repeat("long ", 1400)}, nil))(w)
	}

	odd := must(m.ForOwner(oddOwner))(w)
	for i, name := range awkwardNames {
		must(odd.Write(ctx, name, state{Big: uint64(i + 1)}, nil))(w)
	}
	deep := must(w.manager(w.store, longName).ForOwner(longOwner))(w)
	must(deep.AddTurn(ctx, longSession, mcpstate.Turn{Input: "Deep."}, nil))(w)

	for _, session := range []string{"plan", "branch", "large"} {
		must(m.Embed(ctx, session, nil))(w)
	}
	w.fillDeltas()
	w.fillActors()
	w.fillMarks()
	w.fillArtifacts()
	w.fillTasks()
	w.fillRepairs()
	w.fillByCopy()
	w.fillUnfinished()
}

// grow is the keyed write that makes a revision of a large state, or from 8 on a note.
func (w *world) grow(m *mcpstate.Manager[state], call uint64) mcpstate.Snapshot[state] {
	n := min(call, 7)
	text := fmt.Sprint(strings.Repeat("ab", 20_000), n, strings.Repeat("c", 40_000))
	return must(m.Write(w.ctx, "long", state{Title: text, Big: n}, &mcpstate.WriteOptions{IdempotencyKey: fmt.Sprint(call)}))(w)
}

// fillDeltas leaves what is new in format version 2: two chains, the first with pruned
// revisions at its start, linked idempotency keys, and a note.
func (w *world) fillDeltas() {
	m := w.manager(w.store, "deltas")
	for call := range uint64(8) {
		w.grow(m, call+1)
	}
	head := must(w.store.Head(w.ctx, "local/deltas/sessions/long", ""))(w)
	if version := fmt.Sprint("v", head.Meta[0]); version != current {
		w.Fatalf("this release writes format %s, but its fixtures would go to %s", version, current)
	}
}

// fillByCopy leaves receipts, of a session and of an owner's memories.
func (w *world) fillByCopy() {
	source := must(store.Open(w.ctx, "memory:", nil))(w)
	defer source.Close()
	m := must(w.manager(source, "").ForOwner("guest"))(w)
	must(m.Write(w.ctx, "copied", state{Title: "from afar"}, nil))(w)
	must(m.Remember(w.ctx, "", memory.Memory{ID: "home", Text: "Lives afar"}, &mcpstate.MemoryOptions{Scope: memory.ScopeOwner}))(w)
	must(transfer.Copy(w.ctx, source, w.store, copySource, &transfer.Options{Owner: "guest"}))(w)
}

// fillUnfinished leaves what a crash does of a fork and of a copy.
func (w *world) fillUnfinished() {
	var writes atomic.Int64
	crashing := hookstore.Wrap(w.store, func(_ context.Context, op hookstore.Op, do func() error) error {
		if op.Writes() && writes.Add(1) > 1 {
			return store.ErrDenied
		}
		return do()
	})
	if _, err := w.manager(crashing, "").Fork(w.ctx, "plan", &mcpstate.ForkOptions{Name: "pending"}); err == nil {
		w.Fatal("the fork was meant to fail")
	}

	head := must(w.store.Head(w.ctx, "local/default/sessions/old", ""))(w)
	head.ID = stream.MarkPartial(head.ID, w.now())
	ok(w, w.store.Append(w.ctx, "local/default/sessions/partial", "", []store.Record{head}, store.Prune{}))
}
