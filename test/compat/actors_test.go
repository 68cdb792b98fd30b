package compat

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/memory"
)

// crew returns a manager of the owner who has what came with format version 2.
func (w *world) crew(name string) *mcpstate.Manager[state] {
	return must(w.manager(w.store, name).ForOwner("crew"))(w)
}

// count makes a keyed update. Its reply is kept, so a repeat gets the first one.
func (w *world) count(m *mcpstate.Manager[state], reply string) string {
	kept, _, err := m.UpdateWithReply(w.ctx, "board", func(s *state) (json.RawMessage, error) {
		s.Big++
		return json.RawMessage(reply), nil
	}, &mcpstate.WriteOptions{IdempotencyKey: "count"})
	ok(w, err)
	return string(kept)
}

// fillActors leaves an actor in each kind of record that has one, a kept reply for each
// of two actors under the same key, and an undo.
func (w *world) fillActors() {
	ctx, owner := w.ctx, w.crew("actors")
	ann := owner.ForActor("ann")
	must(owner.Write(ctx, "board", state{Title: "draft"}, nil))(w)
	ok(w, ann.TraceCall(ctx, "board", mcpstate.Call{Tool: "retitle"}, func(ctx context.Context) error {
		_, err := ann.Write(ctx, "board", state{Title: "mistake"}, &mcpstate.WriteOptions{Reasoning: "in haste"})
		return err
	}))
	must(ann.CreateCheckpoint(ctx, "board", "hers", nil))(w)
	must(ann.AddTurn(ctx, "board", mcpstate.Turn{Input: "Hello."}, nil))(w)
	must(ann.Remember(ctx, "board", memory.Memory{Text: "Otters hold hands"}, nil))(w)
	w.count(ann, `"ann's"`)
	w.count(owner, `"the owner's"`)
	must(owner.UndoRevision(ctx, "board", 2, &mcpstate.UndoOptions{WriteOptions: mcpstate.WriteOptions{IdempotencyKey: "undo"}}))(w)
}

func (w *world) expectActors() {
	ctx, owner := w.ctx, w.crew("actors")
	want(w, "5  undid revision 2; 4; 3 ann; 2 ann in haste", each(collect(w, owner.History(ctx, "board", nil)), func(r mcpstate.Revision) []any {
		return []any{r.Number, r.Actor, r.Reasoning}
	}))
	want(w, "ann ann ann", collect(w, owner.Traces(ctx, "board", nil))[0].Actor,
		collect(w, owner.Turns(ctx, "board", nil))[0].Actor, collect(w, owner.Memories(ctx, "board", nil))[0].Actor)
	want(w, `2 {"title":"mistake"}`, w.at(owner, "board", mcpstate.AtCheckpoint("hers")))

	want(w, `"ann's" "the owner's"`, w.count(owner.ForActor("ann"), "0"), w.count(owner, "0"))
	again := must(owner.UndoRevision(ctx, "board", 2, &mcpstate.UndoOptions{WriteOptions: mcpstate.WriteOptions{IdempotencyKey: "undo"}}))(w)
	want(w, `true 5 {"title":"draft","big":2}`, again.Replayed, w.read(owner, "board"))
	must(owner.UndoRevision(ctx, "board", 5, nil))(w)
	want(w, `6 {"title":"mistake","big":2}`, w.read(owner, "board"))
}

func (w *world) adopt(session string) bool {
	path := filepath.Join(w.TempDir(), "state.json")
	ok(w, os.WriteFile(path, []byte(`{"name":"by hand"}`), 0o600))
	return must(w.crew("marks").Adopt(w.ctx, session, path, &mcpstate.AdoptOptions{SchemaVersion: 1}))(w)
}

// fillMarks leaves the mark of an adopted file whose session has no other stream left, a
// writer's lease as the head of a state stream, and a checkpoint whose copy was moved.
func (w *world) fillMarks() {
	ctx, m, rival := w.ctx, w.crew("marks"), w.crew("marks")
	want(w, "true", w.adopt("adopted"))
	must(m.Delete(ctx, "adopted", nil))(w)
	const tombstone = "@crew/marks/sessions/adopted"
	ok(w, w.store.Delete(ctx, tombstone, must(w.store.Head(ctx, tombstone, ""))(w).ID)) // as a sweep does

	// A slow update loses twice, takes a lease, and then changes nothing.
	increment := func(s *state) error { s.Big++; return nil }
	must(m.Update(ctx, "leased", func(s *state) error {
		if s.Big == 2 {
			return nil
		}
		time.Sleep(60 * time.Millisecond) // a lease is taken only after 100 ms
		must(rival.Update(ctx, "leased", increment, nil))(w)
		return increment(s)
	}, nil))(w)

	must(m.Write(ctx, "moved", state{Title: "kept"}, nil))(w)
	must(m.CreateCheckpoint(ctx, "moved", "oldest", nil))(w)
	for range 25 {
		must(m.CreateCheckpoint(ctx, "moved", "passing", nil))(w)
		must(m.DeleteCheckpoint(ctx, "moved", "passing", nil))(w)
	}
}

func (w *world) expectMarks() {
	m := w.crew("marks")
	want(w, "false true", w.adopt("adopted"), w.adopt("another"))
	head := must(w.store.Head(w.ctx, "@crew/marks/sessions/leased", ""))(w)
	want(w, `true 2 {"title":"","big":2}`, strings.HasPrefix(head.ID, "lease-"), w.read(m, "leased"))
	want(w, "3", must(m.Write(w.ctx, "leased", state{Title: "after"}, nil))(w).Revision)
	want(w, `1 {"title":"kept"}`, w.at(m, "moved", mcpstate.AtCheckpoint("oldest")))
}
