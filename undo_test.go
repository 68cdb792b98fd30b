package mcpstate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/migrate"
)

func titles(p project) (list []string) {
	for _, t := range p.Tasks {
		list = append(list, t.Title)
	}
	return list
}

func (w *world) list(ctx context.Context, m *manager, all ...string) {
	w.Helper()
	must(m.Update(ctx, "s", func(p *project) error {
		p.Tasks = nil
		for _, title := range all {
			p.Tasks = append(p.Tasks, task{Title: title})
		}
		return nil
	}, nil))(w)
}

func TestAnUndoKeepsTheLaterChanges(t *testing.T) {
	everywhere(t, func(w *world) {
		ctx, m := w.Context(), w.open(options{})
		for _, list := range [][]string{{"A", "B"}, {"A", "B", "BAD"}, {"B", "BAD"}, {"B", "BAD", "GOOD"}} {
			w.list(ctx, m, list...)
		}
		preview := must(m.UndoRevision(ctx, "s", 2, &mcpstate.UndoOptions{DryRun: true}))(w)
		equal(w, titles(preview.State), []string{"B", "GOOD"})
		equal(w, preview.Revision, 4)
		equal(w, titles(must(m.Read(ctx, "s"))(w).State), []string{"B", "BAD", "GOOD"})

		opts := &mcpstate.UndoOptions{WriteOptions: mcpstate.WriteOptions{ExpectedRevision: new(uint64(3)), IdempotencyKey: "k"}}
		refused(w, errOf(m.UndoRevision(ctx, "s", 2, opts)), mcpstate.ErrConflict)
		opts.ExpectedRevision = &preview.Revision
		snap := must(m.UndoRevision(ctx, "s", 2, opts))(w)
		equal(w, []any{snap.Revision, snap.Reasoning, snap.State}, []any{uint64(5), "undid revision 2", preview.State})
		equal(w, must(m.UndoRevision(ctx, "s", 2, opts))(w).Replayed, true)
		refused(w, errOf(m.UndoRevision(ctx, "s", 3, opts)), mcpstate.ErrIdempotencyKeyReused)
		equal(w, titles(must(m.UndoRevision(ctx, "s", 3, nil))(w).State), []string{"A", "B", "GOOD"})
	})
}

func TestAnUndoNamesEachValueInItsWayAndWhoChangedIt(t *testing.T) {
	w := inMemory(t)
	ctx, m := w.Context(), w.open(options{})
	change := func(do func(*project)) {
		must(m.Update(ctx, "s", func(p *project) error { do(p); return nil }, nil))(w)
	}
	w.list(ctx, m, "a", "b")
	change(func(p *project) { p.Note, p.Tasks[1].Priority = "bad", "low" })
	w.bump(m, "s", 7)
	change(func(p *project) { p.Tasks[1].Priority = "high" })
	change(func(p *project) { p.Tasks = p.Tasks[1:] })
	w.bump(m, "s", 20)
	w.bump(m, "s", 4)
	for _, dryRun := range []bool{true, false} {
		_, err := m.UndoRevision(ctx, "s", 2, &mcpstate.UndoOptions{DryRun: dryRun})
		equal(w, err, error(&mcpstate.UndoError{Conflicts: []mcpstate.UndoConflict{{Path: "/tasks/0/priority", Revision: 10, Cause: "changed it"}}}))
		equal(w, err.Error(), "nothing was undone, because later changes are in the way: /tasks/0/priority: revision 10 changed it")
	}
	change(func(p *project) { p.Note = "good" })
	_, err := m.UndoRevision(ctx, "s", 2, nil)
	equal(w, err.Error(), "nothing was undone, because later changes are in the way: /note: revision 36 changed it; /tasks/0/priority: revision 10 changed it")
	w.want(m, "s", 36, 31)
}

func TestAnUndoNeedsAKeptChangeAndAValidResult(t *testing.T) {
	w := inMemory(t)
	ctx := w.Context()
	m := w.open(options{Retention: mcpstate.Retention{Revisions: 4}, Validate: func(p project) error {
		if p.Note != "" && p.Tasks == nil {
			return errors.New("a note needs a task")
		}
		return nil
	}})
	refused(w, errOf(m.UndoRevision(ctx, "s", 1, nil)), mcpstate.ErrNotFound, "no revision 1")
	refused(w, errOf(m.UndoRevision(ctx, "s", 0, nil)), mcpstate.ErrInvalid, "initial")
	refused(w, errOf(m.UndoTrace(ctx, "s", "none", nil)), mcpstate.ErrNotFound, "no trace")
	w.bump(m, "s", 3)
	w.list(ctx, m, "a")
	must(m.Update(ctx, "s", func(p *project) error { p.Note = "on a"; return nil }, nil))(w)
	for _, opts := range []*mcpstate.UndoOptions{nil, {DryRun: true}} {
		refused(w, errOf(m.UndoRevision(ctx, "s", 2, opts)), mcpstate.ErrNotFound, "needs the state before it", "oldest revision kept is 2")
		refused(w, errOf(m.UndoRevision(ctx, "s", 4, opts)), mcpstate.ErrInvalid, "a note needs a task")
		errNo := errors.New("no")
		ruled := m.WithRule(func(context.Context, project, project) error { return errNo })
		refused(w, errOf(ruled.UndoRevision(ctx, "s", 5, opts)), errNo)
	}
	// The first revision of a session that was made again follows the initial state.
	must(m.Delete(ctx, "s", nil))(w)
	w.list(ctx, m, "b")
	w.bump(m, "s", 1)
	equal(w, must(m.UndoRevision(ctx, "s", 6, nil))(w).State, project{N: 1})
}

func TestAnUndoMigratesAllThreeSides(t *testing.T) {
	w := inMemory(t)
	ctx, old := w.Context(), openOn(w, w.store, mcpstate.Options[json.RawMessage]{})
	for _, state := range []string{`{"count":1}`, `{"count":2}`, `{"count":2,"note":"kept"}`} {
		must(old.Write(ctx, "s", json.RawMessage(state), nil))(w)
	}
	m := w.open(options{Migrations: []migrate.Step{migrate.JSON(2, migrate.Rename("/count", "n"))}})
	equal(w, must(m.UndoRevision(ctx, "s", 2, nil))(w).State, project{N: 1, Note: "kept"})
	operator := openOn(w, w.store, mcpstate.Options[json.RawMessage]{AnyVersion: true})
	refused(w, errOf(operator.UndoRevision(ctx, "s", 3, nil)), mcpstate.ErrInvalid, "schema version")
}

func TestAnUndoOfACallKeepsWhatOthersWroteMeanwhile(t *testing.T) {
	w := inMemory(t)
	ctx, m := w.Context(), w.open(options{})
	trace := func(run func(context.Context)) string {
		check(w, m.TraceCall(ctx, "s", mcpstate.Call{Tool: "t"}, func(ctx context.Context) error { run(ctx); return nil }))
		return collect(w, m.Traces(ctx, "s", nil))[0].ID
	}
	bad := trace(func(call context.Context) {
		w.list(call, m, "bad 1")
		w.list(call, m, "bad 1", "bad 2")
		w.list(ctx, m, "bad 1", "bad 2", "other")
		w.list(call, m, "bad 1", "other", "bad 3")
	})
	w.list(ctx, m, "bad 1", "other", "bad 3", "later")
	refused(w, errOf(m.UndoTrace(ctx, "s", trace(func(context.Context) {}), nil)), mcpstate.ErrInvalid, "did not change")
	snap := must(m.UndoTrace(ctx, "s", bad, nil))(w)
	equal(w, titles(snap.State), []string{"other", "later"})
	equal(w, []any{snap.Revision, snap.Reasoning}, []any{uint64(6), "undid call " + bad})

	// Half of a call is never undone.
	short := w.open(options{Retention: mcpstate.Retention{Revisions: 5}})
	w.bump(short, "s", 1)
	refused(w, errOf(m.UndoTrace(ctx, "s", bad, nil)), mcpstate.ErrNotFound, "oldest")
}

func TestAnUndoOfACallLosesNoLaterWriteAndBlamesOthers(t *testing.T) {
	for name, c := range map[string]struct{ writes, want string }{ // a write of the call's starts with *
		"set again":           {`*{"b":1} {"b":1,"x":1} *{"b":0,"x":1} {"b":1,"x":1}`, "/b: revision 5 changed it back"},
		"set between":         {`*{"b":1} {"b":2} *{"b":3} {"b":3,"x":1}`, "/b: revision 3 changed it"},
		"shifted by the call": {`*{"b":0,"l":[{"id":1}]} {"b":0,"l":[{"id":1,"d":1}]} *{"b":0,"l":[{"id":0},{"id":1,"d":1}]}`, "/l/1: revision 3 changed it"},
		"reordered twice":     {`{"l":[4,1,2,3]} *{"l":[1,2,3,4]} {"l":[1,4,2,3]} {"l":[1,4,2,3,5]} {"l":[1,4,2,3,5,6]}`, "/l: revision 4 reordered it"},
	} {
		w := inMemory(t)
		ctx, m := w.Context(), openOn(w, w.store, mcpstate.Options[json.RawMessage]{})
		check(w, m.TraceCall(ctx, "s", mcpstate.Call{Tool: "t"}, func(call context.Context) error {
			for write := range strings.FieldsSeq(`{"b":0} ` + c.writes) {
				state, ofCall := strings.CutPrefix(write, "*")
				must(m.Write(map[bool]context.Context{true: call, false: ctx}[ofCall], "s", json.RawMessage(state), nil))(w)
			}
			return nil
		}))
		if _, err := m.UndoTrace(ctx, "s", collect(w, m.Traces(ctx, "s", nil))[0].ID, nil); err == nil || !strings.HasSuffix(err.Error(), "way: "+c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func TestACallIsNotUndonePastDamage(t *testing.T) {
	w := inMemory(t)
	ctx, m := w.Context(), w.open(options{})
	w.bump(m, "s", 1)
	check(w, m.TraceCall(ctx, "s", mcpstate.Call{Tool: "t"}, func(call context.Context) error {
		w.list(call, m, "a")
		w.list(call, m, "a", "b")
		w.list(call, m, "a", "b", "c")
		return nil
	}))
	w.bump(m, "s", 3)
	id := collect(w, m.Traces(ctx, "s", nil))[0].ID
	for seq, inTheWay := range map[uint64]bool{2: true, 3: true, 4: true, 6: false} {
		damaged := openOn(w, failingStore{Store: w.store, key: "local/default/sessions/s", seqs: []uint64{seq}}, options{})
		if _, err := damaged.UndoTrace(ctx, "s", id, &mcpstate.UndoOptions{DryRun: true}); errors.Is(err, mcpstate.ErrDamaged) != inTheWay {
			t.Errorf("with revision %d damaged, got %v", seq, err)
		}
	}
}

func TestAModelsUndoKeepsProtectedFieldsAndRevealsNone(t *testing.T) {
	type account struct {
		Plan    string `json:"plan"`
		Credits int    `json:"credits" mcpstate:"readonly"`
		Key     string `json:"key" mcpstate:"hidden"`
	}
	w := inMemory(t)
	ctx, m := w.Context(), openOn(w, w.store, mcpstate.Options[account]{})
	for _, state := range []account{{"free", 9, "k1"}, {"paid", 5, "k2"}, {"paid", 4, "k3"}} {
		must(m.Write(ctx, "s", state, nil))(w)
	}
	if _, err := m.UndoRevision(ctx, "s", 2, nil); !errors.As(err, new(*mcpstate.UndoError)) {
		t.Errorf("the server's own undo gave %v", err)
	}
	for _, dryRun := range []bool{true, false} {
		equal(w, string(must(m.ForModel().UndoRevision(ctx, "s", 2, &mcpstate.UndoOptions{DryRun: dryRun}))(w).State), `{"plan":"free","credits":4}`)
	}
	equal(w, must(m.Read(ctx, "s"))(w).State, account{"free", 4, "k3"})
}

type card struct {
	ID   int      `json:"id"`
	Done bool     `json:"done,omitempty"`
	Text string   `json:"text,omitempty"`
	Tags []string `json:"tags,omitempty"`
}

type cardBoard struct {
	Cards []card         `json:"cards,omitempty"`
	Log   []string       `json:"log,omitempty"`
	Marks map[string]int `json:"marks,omitempty"`
}

// independentChanges draws changes of which each does the same whether or not any other
// is made. Cards 0 to 3 are edited, 4 to 7 may be removed, and none is known by its index.
func independentChanges(t *rapid.T) (changes []func(*cardBoard)) {
	at := func(b *cardBoard, id int) int {
		return slices.IndexFunc(b.Cards, func(c card) bool { return c.ID == id })
	}
	var all []func(*cardBoard)
	for n := range 4 {
		all = append(all,
			func(b *cardBoard) { b.Cards[at(b, n)].Done = true },
			func(b *cardBoard) { b.Cards[at(b, n)].Text = "edited" },
			func(b *cardBoard) { c := &b.Cards[at(b, n%2)]; c.Tags = append(c.Tags, fmt.Sprint("tag", n)) },
			func(b *cardBoard) { b.Cards = slices.Delete(b.Cards, at(b, n+4), at(b, n+4)+1) },
			func(b *cardBoard) { b.Cards = append(b.Cards, card{ID: 10 + n}) },
			func(b *cardBoard) { b.Cards = slices.Insert(b.Cards, 0, card{ID: 20 + n}) },
			func(b *cardBoard) { b.Log = append(b.Log, fmt.Sprint("line", n)) },
			func(b *cardBoard) {
				if b.Marks == nil {
					b.Marks = map[string]int{}
				}
				b.Marks[fmt.Sprint("mark", n)] = n
			})
	}
	return rapid.Permutation(all).Draw(t, "order")[:rapid.IntRange(1, 12).Draw(t, "count")]
}

func TestUndoingOneOfIndependentChangesIsNeverHavingMadeIt(t *testing.T) {
	w := inMemory(t)
	ctx, m, sessions := w.Context(), openOn(w, w.store, mcpstate.Options[cardBoard]{}), 0
	run := func(changes []func(*cardBoard)) (session string, last mcpstate.Snapshot[cardBoard]) {
		sessions++
		session = fmt.Sprint(sessions)
		last = must(m.Write(ctx, session, cardBoard{Cards: []card{{ID: 0}, {ID: 4}, {ID: 1}, {ID: 5}, {ID: 2}, {ID: 6}, {ID: 3}, {ID: 7}}}, nil))(w)
		for _, change := range changes {
			last = must(m.Update(ctx, session, func(b *cardBoard) error { change(b); return nil }, nil))(w)
		}
		return session, last
	}
	rapid.Check(t, func(t *rapid.T) {
		changes := independentChanges(t)
		i := rapid.IntRange(0, len(changes)-1).Draw(t, "undone")
		session, all := run(changes)
		_, never := run(slices.Delete(slices.Clone(changes), i, i+1))
		undone, err := m.UndoRevision(ctx, session, uint64(i+2), nil)
		if err != nil || !reflect.DeepEqual(undone.State, never.State) {
			t.Fatalf("got %+v and %v, want %+v", undone.State, err, never.State)
		}
		// The undo is undone in turn, past a further change.
		later := func(b *cardBoard) error { b.Cards = append(b.Cards, card{ID: 99}); return nil }
		must(m.Update(ctx, session, later, nil))(w)
		_ = later(&all.State)
		if again, err := m.UndoRevision(ctx, session, undone.Revision, nil); err != nil || !reflect.DeepEqual(again.State, all.State) {
			t.Fatalf("undoing the undo gave %+v and %v, want %+v", again.State, err, all.State)
		}
	})
}

func TestUndoingTheNewestRevisionIsARollback(t *testing.T) {
	w := inMemory(t)
	ctx, m := w.Context(), openOn(w, w.store, mcpstate.Options[json.RawMessage]{})
	item := rapid.SampledFrom([]any{nil, 1, "a", []int{1, 1}, map[string]int{"id": 1}, map[string]int{"id": 1, "x": 2}, map[string]any{"name": nil}})
	state := rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.OneOf(item, rapid.SliceOfN(item, 0, 5).AsAny()), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		var last mcpstate.Snapshot[json.RawMessage]
		for range 2 {
			last = must(m.Write(ctx, "s", must(json.Marshal(state.Draw(t, "state")))(w), nil))(w)
		}
		undone := must(m.UndoRevision(ctx, "s", last.Revision, nil))(w)
		if rolledBack := must(m.Rollback(ctx, "s", mcpstate.AtRevision(last.Revision-1), nil))(w); rolledBack.Revision != undone.Revision {
			t.Fatalf("the undo gave %s, and a rollback %s", undone.State, rolledBack.State)
		}
	})
}

// Stored as changes, the revisions of a call can be far larger than their history.
func TestACallIsNotUndoneAtOnceIfItsStatesWouldFillTheMemory(t *testing.T) {
	w := inMemory(t)
	ctx, m := w.Context(), openOn(w, w.store, mcpstate.Options[json.RawMessage]{})
	filler, n := strings.Repeat("x", 4<<20), 0
	write := func(ctx context.Context) {
		n++
		must(m.Write(ctx, "s", fmt.Appendf(nil, `{"filler":"%s","n":%d}`, filler, n), nil))(w)
	}
	check(w, m.TraceCall(ctx, "s", mcpstate.Call{Tool: "long"}, func(traced context.Context) error {
		for range 34 {
			write(ctx)
			write(traced)
		}
		return nil
	}))
	refused(w, errOf(m.UndoTrace(ctx, "s", collect(w, m.Traces(ctx, "s", nil))[0].ID, nil)), mcpstate.ErrTooLarge, "one by one")
	equal(w, must(m.UndoRevision(ctx, "s", 68, nil))(w).Revision, 69)
}
