package compat

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/verify"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/transfer"
)

// The literals of every expect method, here and in the other files, are what released
// fixtures hold. Never change one to make a test pass.

func collect[V any](w *world, values iter.Seq2[V, error]) (all []V) {
	w.Helper()
	for value, err := range values {
		ok(w, err)
		all = append(all, value)
	}
	return all
}

// each describes values, with a semicolon between them.
func each[V any](values []V, describe func(V) []any) string {
	var parts []string
	for _, value := range values {
		parts = append(parts, strings.TrimSpace(fmt.Sprintln(describe(value)...)))
	}
	return strings.Join(parts, "; ")
}

func stamp(t time.Time) string {
	return strings.TrimSuffix(strings.TrimPrefix(t.UTC().Format(time.RFC3339Nano), "2020-01-02T"), ":00Z")
}

func (w *world) at(m *mcpstate.Manager[state], session string, point mcpstate.Point) string {
	w.Helper()
	snap := must(m.JSON().ReadAt(w.ctx, session, point))(w)
	ok(w, snap.RejectedEdit)
	return fmt.Sprint(snap.Revision, " ", string(snap.State))
}

func (w *world) read(m *mcpstate.Manager[state], session string) string {
	w.Helper()
	return w.at(m, session, mcpstate.Point{})
}

func (w *world) turns(m *mcpstate.Manager[state], session string) string {
	return each(collect(w, m.Turns(w.ctx, session, nil)), func(t mcpstate.Turn) []any {
		return []any{t.Number, t.Revision, stamp(t.Time), t.Input, t.Output, t.Reasoning}
	})
}

func (w *world) memories(m *mcpstate.Manager[state], session string, scope memory.Scope) string {
	return each(collect(w, m.Memories(w.ctx, session, &mcpstate.MemoriesOptions{Scope: scope})), func(m memory.Memory) []any {
		if m.Kind == memory.KindDocument {
			return []any{m.Source, m.Part, m.Heading, m.Tags}
		}
		return []any{m.ID, stamp(m.Time), m.Text, m.Tags, m.Source}
	})
}

func (w *world) findings() string {
	var findings []verify.Finding
	must(verify.Store(w.ctx, w.store, verify.Options{Now: w.now}, func(f verify.Finding) { findings = append(findings, f) }))(w)
	return each(findings, func(f verify.Finding) []any { return []any{f.Kind, f.Session} })
}

const (
	sixth    = `6 {"title":"four \u0000 😀","big":18446744073709551615}`
	memories = "guide.md 2 Guide > Use [docs]; guide.md 1 Guide > Install [docs]; vehicle 03:17 The truck is red [cars red] chat"
)

func (w *world) expectHistory() {
	ctx, m := w.ctx, w.states
	want(w, sixth, w.read(m, "plan"))
	history := collect(w, m.History(ctx, "plan", nil))
	want(w, "6 v 2 03:12 by key-2; 5 v 2 03:11 by key-1; 4 v 2 03:10 by key-0; 3 v 1 03:03 to three", each(history, func(r mcpstate.Revision) []any {
		return []any{r.Number, "v", r.SchemaVersion, stamp(r.Time), r.Reasoning}
	}))
	want(w, `5 {"title":"five"} 3 {"title":"three"}`, w.at(m, "plan", mcpstate.AtRevision(5)), w.at(m, "plan", mcpstate.AtRevision(3)))
	_, err := m.ReadAt(ctx, "plan", mcpstate.AtRevision(1))
	want(w, "pruned true", "pruned", errors.Is(err, mcpstate.ErrNotFound))

	want(w, "late 6 03:14; early 2 03:02", each(must(m.Checkpoints(ctx, "plan"))(w), func(c mcpstate.Checkpoint) []any {
		return []any{c.Name, c.Revision, stamp(c.Time)}
	}))
	want(w, `2 {"title":"two"}`, w.at(m, "plan", mcpstate.AtCheckpoint("early")))
	want(w, sixth, w.at(m, "plan", mcpstate.AtCheckpoint("late")))
	want(w, "2 6 03:16 Where to? The harbour. by the map; 1 2 03:02 Begin.", w.turns(m, "plan"))

	traces := append(collect(w, m.Traces(ctx, "plan", nil)), collect(w, m.Traces(ctx, "dormant", nil))...)
	want(w, `1 03:11 retitle {"to":"five"} 4 5 true; 1 03:30 peek  0 0 true no luck`, each(traces, func(t mcpstate.Trace) []any {
		return []any{t.Number, stamp(t.Time), t.Tool, string(t.Arguments), t.RevisionBefore, t.RevisionAfter, t.Duration > 0, t.Error}
	}))
	want(w, "4", must(m.ReadAt(ctx, "plan", mcpstate.BeforeTrace(history[1].TraceID)))(w).Revision)
}

// expectDeltas is for format version 2 and later.
func (w *world) expectDeltas() {
	m := w.manager(w.store, "deltas")
	revisions := func() string {
		return each(collect(w, m.History(w.ctx, "long", nil)), func(r mcpstate.Revision) []any {
			s := must(m.ReadAt(w.ctx, "long", mcpstate.AtRevision(r.Number)))(w).State
			return []any{r.Number, s.Big, len(s.Title), strings.Trim(s.Title, "abc")}
		})
	}
	want(w, "7 7 80001 7; 6 6 80001 6; 5 5 80001 5; 4 4 80001 4", revisions())
	want(w, "true 1; true 6; true 7", each([]uint64{1, 6, 8}, func(call uint64) []any {
		snap := w.grow(m, call)
		return []any{snap.Replayed, snap.Revision}
	}))
	must(m.Rollback(w.ctx, "long", mcpstate.AtRevision(4), nil))(w)
	m = w.manager(w.store, "deltas")
	want(w, "8 4 80001 4; 7 7 80001 7; 6 6 80001 6; 5 5 80001 5", revisions())
}

func (w *world) expectSessions() {
	ctx, m := w.ctx, w.states
	want(w, "branch 1 03:20 03:20; expiring 1 03:21 03:21 05:21 map[client:editor]; large 1 03:30 03:30; old 1 03:03 03:03; plan 6 03:01 03:13",
		each(collect(w, m.Sessions(ctx, nil)), func(s mcpstate.Session) []any {
			fields := []any{s.ID, s.Revision, stamp(s.Created), stamp(s.Updated)}
			if s.Expires.IsZero() && len(s.Metadata) == 0 {
				return fields
			}
			return append(fields, stamp(s.Expires), s.Metadata)
		}))
	want(w, `1 {"title":"two"} 1 0 03:02 Begin.`, w.read(m, "branch"), w.turns(m, "branch"))
	want(w, `1 {"title":"soon"} 1 {"title":"unmigrated"}`, w.read(m, "expiring"), w.read(m, "old"))
	for _, session := range []string{"gone", "dormant", "expired", "pending", "partial"} {
		want(w, session+` 0 {"title":""}`, session, w.read(m, session))
	}
	want(w, `1 {"title":"`+strings.Repeat("x", 9000)+`"}`, w.read(m, "large"))
	want(w, "11", strings.Count(w.turns(m, "large"), strings.Repeat(" long", 1400)))

	want(w, `1 {"title":"another type"}`, w.read(w.manager(w.store, "settings"), "plan"))
	want(w, `1 {"title":"from afar"}`, w.read(must(m.ForOwner("guest"))(w), "copied"))
	want(w, "1 0 03:30 Deep.", w.turns(must(w.manager(w.store, longName).ForOwner(longOwner))(w), longSession))
	odd := must(m.ForOwner(oddOwner))(w)
	want(w, `4 ".."; 6 "100% {x}*?:"; 1 "Case"; 9 "`+strings.Repeat("L", 256)+`"; 5 "a/b\\c"; 2 "case"; 3 "con"; 7 "tab\tnul\x00"; 8 "日本語 é"`,
		each(collect(w, odd.Sessions(ctx, nil)), func(s mcpstate.Session) []any {
			return []any{must(odd.Read(ctx, s.ID))(w).State.Big, fmt.Sprintf("%q", s.ID)}
		}))
	const anonymous = "anonymous/default/sessions/"
	want(w, `1 {"title":"nobody's"}`, each(must(w.store.Keys(ctx, anonymous, "", 0))(w), func(key string) []any {
		return []any{w.read(m.Anonymous(), strings.TrimPrefix(key, anonymous))}
	}))
}

func (w *world) expectMemories() {
	ctx, m := w.ctx, w.states
	want(w, memories, w.memories(m, "plan", memory.ScopeSession))
	want(w, memories, w.memories(m, "branch", memory.ScopeSession))
	want(w, "drink 03:30 Prefers tea []", w.memories(m, "", memory.ScopeOwner))
	want(w, "home 03:30 Lives afar []", w.memories(must(m.ForOwner("guest"))(w), "", memory.ScopeOwner))
	var document strings.Builder
	for _, chunk := range must(m.Document(ctx, "plan", "guide.md", nil))(w) {
		document.WriteString(chunk.Text)
	}
	want(w, guide, &document)

	best := func(query string) string {
		recalled := must(m.Recall(ctx, "plan", query, &mcpstate.RecallOptions{Limit: 1}))(w)
		ok(w, recalled.Warning)
		return each(recalled.Results, func(r memory.Result) []any { return []any{r.Kind, r.Time.Minute()} })
	}
	want(w, "memory 17 turn 16 document 19", best("lorry"), best("seaport"), best("crate"))
	want(w, "3 queries embedded, and no text", w.embedded.Load(), "queries embedded, and no text")
	want(w, "0", must(m.Embed(ctx, "plan", nil))(w))
}

// expectReplays repeats each keyed write, which must change nothing but traces.
func (w *world) expectReplays() {
	heads := func() (ids []string) {
		for _, key := range must(w.store.Keys(w.ctx, "local/", "", 0))(w) {
			if !strings.HasSuffix(key, "/traces") {
				ids = append(ids, must(w.store.Head(w.ctx, key, store.AnyID))(w).ID)
			}
		}
		return ids
	}
	before := heads()
	var results []any
	for n, call := range w.keyedCalls() {
		results = append(results, call(fmt.Sprint("key-", n)))
	}
	want(w, "4 5 6 6 6 true 2 vehicle true 2 1 1 true", results...)
	want(w, "unchanged true", "unchanged", slices.Equal(before, heads()))
	_, err := w.states.Write(w.ctx, "plan", state{Title: "other"}, &mcpstate.WriteOptions{IdempotencyKey: "key-0"})
	want(w, "reused true", "reused", errors.Is(err, mcpstate.ErrIdempotencyKeyReused))
}

// expectReceipts copies again from the same source, which has lost everything.
// Only receipts let a copy remove what an earlier one put there.
func (w *world) expectReceipts(removed string) {
	empty := must(store.Open(w.ctx, "memory:", nil))(w)
	defer empty.Close()
	want(w, removed, must(transfer.Copy(w.ctx, empty, w.store, copySource, &transfer.Options{Owner: "guest"}))(w).Removed)
}

// expectWrites appends to every kind of stream, and reads with another manager.
func (w *world) expectWrites() {
	ctx, m := w.ctx, w.states
	must(m.Rollback(ctx, "plan", mcpstate.AtCheckpoint("early"), nil))(w)
	must(m.CreateCheckpoint(ctx, "plan", "today", nil))(w)
	must(m.AddTurn(ctx, "large", mcpstate.Turn{Input: "Still there?"}, nil))(w)
	must(m.Remember(ctx, "plan", memory.Memory{ID: "vehicle", Text: "The truck is blue"}, nil))(w)
	must(m.ForgetDocument(ctx, "plan", "guide.md", nil))(w)
	must(m.Forget(ctx, "", "drink", &mcpstate.MemoryOptions{Scope: memory.ScopeOwner}))(w)
	for _, session := range []string{"old", "gone", "dormant", "pending"} {
		must(m.Update(ctx, session, func(s *state) error { s.Title += "!"; return nil }, nil))(w)
	}
	must(m.Delete(ctx, "branch", nil))(w)

	m = w.manager(w.store, "")
	want(w, `7 {"title":"two"} 7 {"title":"two"}`, w.read(m, "plan"), w.at(m, "plan", mcpstate.AtCheckpoint("today")))
	want(w, "7; 6; 5; 4", each(collect(w, m.History(ctx, "plan", nil)), func(r mcpstate.Revision) []any { return []any{r.Number} }))
	want(w, `2 {"title":"unmigrated!"} 2 {"title":"!"} 1 {"title":"!"} 1 {"title":"!"} 0 {"title":""}`,
		w.read(m, "old"), w.read(m, "gone"), w.read(m, "dormant"), w.read(m, "pending"), w.read(m, "branch"))
	want(w, "12", len(collect(w, m.Turns(ctx, "large", nil))))
	want(w, "vehicle 03:45 The truck is blue [] ", w.memories(m, "plan", memory.ScopeSession), w.memories(m, "", memory.ScopeOwner))
}
