package compat

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/repair"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/transfer"
)

// mortal returns the store as a process sees it that can die. Once die is called, the
// first append to a key that contains its argument is refused, and so is every later write.
func (w *world) mortal() (_ store.Store, die func(at string)) {
	var fatal atomic.Pointer[string]
	var dead atomic.Bool
	return hookstore.Wrap(w.store, func(_ context.Context, op hookstore.Op, do func() error) error {
		if at := fatal.Load(); at != nil && op.Name == "Append" && strings.Contains(op.Key, *at) {
			dead.Store(true)
		}
		if op.Writes() && dead.Load() {
			return store.ErrDenied
		}
		return do()
	}), func(at string) { fatal.Store(&at) }
}

// wreck writes three revisions and three turns, and damages the second record of each
// stream whose key ends in one of the suffixes.
func (w *world) wreck(st store.Store, owner, session string, suffixes ...string) {
	ctx, m := w.ctx, must(w.manager(st, "repairs").ForOwner(owner))(w)
	for _, text := range []string{"one", "two", "three"} {
		must(m.Write(ctx, session, state{Title: text}, nil))(w)
		must(m.AddTurn(ctx, session, mcpstate.Turn{Input: text}, nil))(w)
	}
	for _, key := range must(st.Keys(ctx, store.OwnerPrefix(owner)+"repairs/", "", 0))(w) {
		if strings.Contains(key, "/"+session) && slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(key, s) }) {
			records := must(st.Read(ctx, key, 1, store.ReadOptions{}))(w)
			records[1].Data = []byte("noise")
			ok(w, st.Delete(ctx, key, records[2].ID))
			ok(w, st.Append(ctx, key, "", records, store.Prune{}))
		}
	}
}

var onlyRepairs = &repair.Options{Owner: "crew", Name: "repairs"}

// fillRepairs leaves the lost records of a finished repair, and the staged stream of one
// that was cut off. It leaves the receipts of three copies too: of a damaged session, of an
// owner's artifacts, and one that was cut off.
func (w *world) fillRepairs() {
	ctx := w.ctx
	w.wreck(w.store, "crew", "mended", "/mended", "/turns")
	must(repair.Run(ctx, w.store, w.TempDir(), onlyRepairs))(w)

	w.wreck(w.store, "crew", "mending", "/turns")
	doomed, die := w.mortal()
	die("/turns")
	if _, err := repair.Run(ctx, doomed, w.TempDir(), onlyRepairs); err == nil {
		w.Fatal("the repair was meant to fail")
	}

	source := open(w.T, "memory:", nil)
	w.wreck(source, "movers", "salvaged", "/turns")
	movers := must(w.manager(source, "repairs").ForOwner("movers"))(w)
	w.save(movers, "", "logo", "from afar", &mcpstate.SaveArtifactOptions{Scope: memory.ScopeOwner})
	if _, err := transfer.Copy(ctx, source, w.store, copySource, &transfer.Options{Owner: "movers"}); !errors.Is(err, transfer.ErrLeftOut) {
		w.Fatalf("the copy was meant to meet damage: %v", err)
	}
	w.wreck(source, "latecomers", "halfway")
	doomed, die = w.mortal()
	die("/sessions/halfway")
	if _, err := transfer.Copy(ctx, source, doomed, copySource, &transfer.Options{Owner: "latecomers"}); err == nil {
		w.Fatal("the copy was meant to fail")
	}
}

func (w *world) expectRepairs() {
	ctx, m := w.ctx, w.crew("repairs")
	const intactTurns = "3 3 03:30 three; 1 1 03:30 one"
	want(w, "3; 1", each(collect(w, m.History(ctx, "mended", nil)), func(r mcpstate.Revision) []any { return []any{r.Number} }))
	want(w, `1 {"title":"one"} 3 {"title":"three"}`, w.at(m, "mended", mcpstate.AtRevision(1)), w.read(m, "mended"))
	want(w, intactTurns, w.turns(m, "mended"))

	movers := must(w.manager(w.store, "repairs").ForOwner("movers"))(w)
	want(w, intactTurns, w.turns(movers, "salvaged"))
	want(w, "from afar", w.content(movers, "", "logo", &mcpstate.ArtifactOptions{Scope: memory.ScopeOwner}))
	if w.exported {
		return // an export has neither receipts nor staged streams
	}
	must(repair.Run(ctx, w.store, w.TempDir(), onlyRepairs))(w)
	want(w, intactTurns, w.turns(m, "mending"))
	empty := open(w.T, "memory:", nil)
	want(w, "removed 2", "removed", must(transfer.Copy(ctx, empty, w.store, copySource, &transfer.Options{Owner: "movers"}))(w).Removed)
}
