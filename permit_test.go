package mcpstate_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
)

// A use is one call of a manager, with all that it could need.
type use struct {
	ctx     context.Context
	m       *manager
	session string
	scope   memory.Scope
	key     string // an idempotency key
	text    string // makes two calls with one key differ
	trace   string // of a call that wrote to the session
}

func (u use) write() *mcpstate.WriteOptions {
	return &mcpstate.WriteOptions{IdempotencyKey: u.key, Fingerprint: u.text}
}

func (u use) memories() *mcpstate.MemoryOptions {
	return &mcpstate.MemoryOptions{Scope: u.scope, IdempotencyKey: u.key}
}

// A needs says what a method asks of a manager's permit.
type needs int

const (
	writing   needs = 1 << iota
	scoped          // it takes a memory.Scope
	listing         // it lists sessions
	another         // it makes a second session, whose name starts with the first's
	allOfThem       // it covers all of an owner's sessions
	withKey         // it takes an idempotency key
)

// methods has every method of a manager that reaches the store.
var methods = map[string]struct {
	needs needs
	call  func(use) error
}{
	"Read":        {0, func(u use) error { return errOf(u.m.Read(u.ctx, u.session)) }},
	"ReadAt":      {0, func(u use) error { return errOf(u.m.ReadAt(u.ctx, u.session, mcpstate.AtCheckpoint("kept"))) }},
	"Query":       {0, func(u use) error { return errOf(u.m.Query(u.ctx, u.session, "$.n", nil)) }},
	"Diff":        {0, func(u use) error { return errOf(u.m.Diff(u.ctx, u.session, mcpstate.AtRevision(1), mcpstate.Point{})) }},
	"History":     {0, func(u use) error { return firstError(u.m.History(u.ctx, u.session, nil)) }},
	"Checkpoints": {0, func(u use) error { return errOf(u.m.Checkpoints(u.ctx, u.session)) }},
	"Turns":       {0, func(u use) error { return firstError(u.m.Turns(u.ctx, u.session, nil)) }},
	"Traces":      {0, func(u use) error { return firstError(u.m.Traces(u.ctx, u.session, nil)) }},
	"Context":     {0, func(u use) error { return errOf(u.m.Context(u.ctx, u.session, nil)) }},
	"Watch": {0, func(u use) error {
		for _, err := range u.m.Watch(u.ctx, u.session, &mcpstate.WatchOptions{After: new(uint64(0))}) {
			return err
		}
		return errors.New("there was no change")
	}},
	"Sessions": {listing, func(u use) error { return firstError(u.m.Sessions(u.ctx, nil)) }},

	"Write":  {writing | withKey, func(u use) error { return errOf(u.m.Write(u.ctx, u.session, project{Note: u.text}, u.write())) }},
	"Update": {writing | withKey, func(u use) error { return errOf(u.m.Update(u.ctx, u.session, increment, u.write())) }},
	"UpdateWithReply": {writing | withKey, func(u use) error {
		_, _, err := u.m.UpdateWithReply(u.ctx, u.session, func(p *project) (json.RawMessage, error) { return []byte("1"), increment(p) }, u.write())
		return err
	}},
	"Delete":   {writing | withKey, func(u use) error { return errOf(u.m.Delete(u.ctx, u.session, u.write())) }},
	"Rollback": {writing | withKey, func(u use) error { return errOf(u.m.Rollback(u.ctx, u.session, mcpstate.AtRevision(1), u.write())) }},
	"UndoRevision": {writing | withKey, func(u use) error {
		return errOf(u.m.UndoRevision(u.ctx, u.session, 2, &mcpstate.UndoOptions{WriteOptions: *u.write()}))
	}},
	"UndoTrace": {writing | withKey, func(u use) error {
		return errOf(u.m.UndoTrace(u.ctx, u.session, u.trace, &mcpstate.UndoOptions{WriteOptions: *u.write()}))
	}},
	"CreateCheckpoint": {writing | withKey, func(u use) error {
		return errOf(u.m.CreateCheckpoint(u.ctx, u.session, u.text, &mcpstate.CheckpointOptions{IdempotencyKey: u.key}))
	}},
	"DeleteCheckpoint": {writing | withKey, func(u use) error {
		return errOf(u.m.DeleteCheckpoint(u.ctx, u.session, u.text, &mcpstate.DeleteCheckpointOptions{IdempotencyKey: u.key}))
	}},
	"AddTurn": {writing | withKey, func(u use) error {
		return errOf(u.m.AddTurn(u.ctx, u.session, mcpstate.Turn{Input: u.text}, &mcpstate.TurnOptions{IdempotencyKey: u.key}))
	}},
	"Adopt": {writing, func(u use) error { return errOf(u.m.Adopt(u.ctx, u.session, "go.mod", nil)) }}, // any file will do: the session has a state
	"CreateSession": {writing | another | withKey, func(u use) error {
		return errOf(u.m.CreateSession(u.ctx, &mcpstate.SessionOptions[project]{Name: u.session + "2", State: &project{Note: u.text}, IdempotencyKey: u.key}))
	}},
	"Fork": {writing | another | withKey, func(u use) error {
		return errOf(u.m.Fork(u.ctx, u.session, &mcpstate.ForkOptions{Name: u.session + "2", BeforeTurn: uint64(len(u.text)), IdempotencyKey: u.key}))
	}},

	"Memory": {scoped, func(u use) error { return errOf(u.m.Memory(u.ctx, u.session, "kept", u.memories())) }},
	"Memories": {scoped, func(u use) error {
		return firstError(u.m.Memories(u.ctx, u.session, &mcpstate.MemoriesOptions{Scope: u.scope}))
	}},
	"Recall": {scoped, func(u use) error {
		return errOf(u.m.Recall(u.ctx, u.session, "kept", &mcpstate.RecallOptions{Scope: u.scope}))
	}},
	"Document": {scoped, func(u use) error {
		return errOf(u.m.Document(u.ctx, u.session, "kept", &mcpstate.DocumentOptions{Scope: u.scope}))
	}},
	"Remember": {writing | scoped | withKey, func(u use) error {
		return errOf(u.m.Remember(u.ctx, u.session, memory.Memory{Text: "about " + u.text}, u.memories()))
	}},
	"RememberAll": {writing | scoped | withKey, func(u use) error {
		return errOf(u.m.RememberAll(u.ctx, u.session, []memory.Memory{{Text: "about " + u.text}}, u.memories()))
	}},
	"Forget": {writing | scoped | withKey, func(u use) error { return errOf(u.m.Forget(u.ctx, u.session, u.text, u.memories())) }},
	"Ingest": {writing | scoped | withKey, func(u use) error {
		return errOf(u.m.Ingest(u.ctx, u.session, "new", []byte(u.text), &mcpstate.IngestOptions{Scope: u.scope, IdempotencyKey: u.key}))
	}},
	"ForgetDocument": {writing | scoped | withKey, func(u use) error { return errOf(u.m.ForgetDocument(u.ctx, u.session, u.text, u.memories())) }},

	"OpenArtifact": {scoped, func(u use) error {
		_, content, err := u.m.OpenArtifact(u.ctx, u.session, "kept", &mcpstate.ArtifactOptions{Scope: u.scope})
		if err != nil {
			return err
		}
		defer content.Close()
		return errOf(io.ReadAll(content))
	}},
	"Artifacts": {scoped, func(u use) error {
		return firstError(u.m.Artifacts(u.ctx, u.session, &mcpstate.ArtifactsOptions{Scope: u.scope}))
	}},
	"SaveArtifact": {writing | scoped | withKey, func(u use) error {
		return errOf(u.m.SaveArtifact(u.ctx, u.session, u.text, strings.NewReader("x"), &mcpstate.SaveArtifactOptions{Scope: u.scope, IdempotencyKey: u.key}))
	}},
	"DeleteArtifact": {writing | scoped | withKey, func(u use) error {
		return errOf(u.m.DeleteArtifact(u.ctx, u.session, u.text, &mcpstate.ArtifactOptions{Scope: u.scope, IdempotencyKey: u.key}))
	}},

	"MigrationStatus": {writing | allOfThem, func(u use) error { return errOf(u.m.MigrationStatus(u.ctx)) }},
	"MigrateAll":      {writing | allOfThem, func(u use) error { return errOf(u.m.MigrateAll(u.ctx, nil)) }},
	"Sweep":           {writing | allOfThem, func(u use) error { return errOf(u.m.Sweep(u.ctx)) }},
	"DeleteOwner":     {writing | allOfThem, func(u use) error { return u.m.DeleteOwner(u.ctx, "alice") }},
}

func TestEveryMethodOfAManagerHasARow(t *testing.T) {
	noStore := []string{"Anonymous", "Close", "ForActor", "ForModel", "ForOwner", "ForPrefix", "ForSession", "JSON", "Limits", "ReadOnly", "Schema", "WithRule"}
	ownTest := []string{"Embed", "TraceCall"}
	for method := range reflect.TypeFor[*manager]().Methods() {
		if _, ok := methods[method.Name]; !ok && !slices.Contains(noStore, method.Name) && !slices.Contains(ownTest, method.Name) {
			t.Errorf("add %s to methods, so that it is tested under every permit", method.Name)
		}
	}
}

// A watchedOwner is alice's manager, with the calls that it has made of its store.
type watchedOwner struct {
	*manager
	mu    sync.Mutex
	calls []hookstore.Op
}

// newWatchedOwner gives alice one of everything, named "kept", in a session and across sessions.
func newWatchedOwner(w *world, session string, o options) (*watchedOwner, use) {
	ctx, alice := w.Context(), &watchedOwner{}
	setUp := must(w.open(options{}).ForOwner("alice"))(w)
	for _, name := range []string{session, "other"} {
		w.bump(setUp, name, 1)
		check(w, setUp.TraceCall(ctx, name, mcpstate.Call{Tool: "t"}, func(ctx context.Context) error { return errOf(setUp.Update(ctx, name, increment, nil)) }))
	}
	must(setUp.CreateCheckpoint(ctx, session, "kept", nil))(w)
	must(setUp.AddTurn(ctx, session, mcpstate.Turn{Input: "kept"}, nil))(w)
	for _, scope := range []memory.Scope{memory.ScopeSession, memory.ScopeOwner} {
		must(setUp.Remember(ctx, session, memory.Memory{ID: "kept", Text: "kept"}, &mcpstate.MemoryOptions{Scope: scope}))(w)
		must(setUp.Ingest(ctx, session, "kept", []byte("kept"), &mcpstate.IngestOptions{Scope: scope}))(w)
		must(setUp.SaveArtifact(ctx, session, "kept", strings.NewReader("kept"), &mcpstate.SaveArtifactOptions{Scope: scope}))(w)
	}
	watched := hookstore.Wrap(w.store, func(_ context.Context, op hookstore.Op, do func() error) error {
		alice.mu.Lock()
		alice.calls = append(alice.calls, op)
		alice.mu.Unlock()
		return do()
	})
	alice.manager = must(openOn(w, watched, o).ForOwner("alice"))(w)
	return alice, use{ctx: ctx, m: alice.manager, session: session, text: "kept", trace: collect(w, setUp.Traces(ctx, session, nil))[0].ID}
}

func TestAManagerIsHeldToItsPermitInEveryMethod(t *testing.T) {
	const anything = writing | scoped | listing | another | allOfThem
	for _, p := range []struct {
		name    string
		derive  func(*manager) *manager
		allows  needs // scoped stands for the owner's scope
		reaches string
	}{
		{"an actor", func(m *manager) *manager { return m.ForActor("bob") }, anything, ""},
		{"read-only", (*manager).ReadOnly, anything &^ writing, ""},
		{"a writer", func(m *manager) *manager { return m.ForSession("team-a") }, writing, "team-a"},
		{"a reader", func(m *manager) *manager { return m.ForSession("team-a").ReadOnly() }, 0, "team-a"},
		{"a prefix", func(m *manager) *manager { return m.ForPrefix("team-") }, writing | listing | another, "team-"},
	} {
		for name, method := range methods {
			t.Run(p.name+"/"+name, func(t *testing.T) {
				try := func(session string, scope memory.Scope, allowed bool) {
					t.Helper()
					alice, u := newWatchedOwner(inMemory(t), session, options{})
					u.m, u.scope = p.derive(alice.manager), scope
					if err := method.call(u); allowed {
						check(t, err)
					} else if refused(t, err, mcpstate.ErrDenied); slices.ContainsFunc(alice.calls, hookstore.Op.Writes) {
						t.Fatalf("a refused call wrote: %v", alice.calls)
					}
					for _, op := range alice.calls {
						k, isKey := keys.Parse(op.Key)
						outside := p.reaches != "" && !strings.Contains(op.Key, "/"+p.reaches) || isKey && !strings.HasPrefix(k.Session, p.reaches)
						mark := strings.HasPrefix(k.Stream, "adopted-") // of the session, though kept beside it
						if outside && !mark || op.Writes() && p.allows&writing == 0 {
							t.Fatalf("in session %s and scope %q, the manager called %v", session, scope, op)
						}
					}
				}
				lacks := method.needs & anything &^ p.allows
				try("team-a", "", lacks&^scoped == 0)
				if method.needs&scoped != 0 {
					try("team-a", memory.ScopeOwner, lacks == 0)
				}
				if method.needs&(listing|allOfThem) == 0 {
					try("diary", "", p.reaches == "" && lacks&^scoped == 0)
				}
			})
		}
	}
}

func TestAReadOnlyManagerNeitherEmbedsNorTracesNorWritesAtAVersion(t *testing.T) {
	w := inMemory(t)
	alice, u := newWatchedOwner(w, "s", options{Memory: memory.Options{Embedder: constantEmbedder{}}})
	reader := alice.ReadOnly()
	refused(t, errOf(reader.Embed(u.ctx, "s", nil)), mcpstate.ErrDenied, "read-only")
	failure := errors.New("it ran")
	equal(t, reader.TraceCall(u.ctx, "s", mcpstate.Call{Tool: "t"}, func(context.Context) error { return failure }), failure)
	equal(t, alice.ForSession("s").TraceCall(u.ctx, "other", mcpstate.Call{Tool: "t"}, func(context.Context) error { return failure }), failure)
	equal(t, alice.calls, nil)
}

type constantEmbedder struct{}

func (constantEmbedder) Model() string { return "constant" }

func (constantEmbedder) Embed(_ context.Context, texts []string) ([][]float32, error) {
	return slices.Repeat([][]float32{{1}}, len(texts)), nil
}

func TestNoActorMeetsAnothersIdempotencyKey(t *testing.T) {
	for name, method := range methods {
		if method.needs&withKey == 0 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			alice, u := newWatchedOwner(inMemory(t), "s", options{})
			u.key = "k"
			check(t, method.call(u))
			u.text = "other text"
			u.m = alice.ForActor("alice")
			refused(t, method.call(u), mcpstate.ErrIdempotencyKeyReused)
			// The second undo or creation of one thing fails, but not for its key.
			u.m = alice.ForActor("bob")
			if err := method.call(u); errors.Is(err, mcpstate.ErrIdempotencyKeyReused) {
				t.Fatal(err)
			}
		})
	}
}

func TestEachActorGetsTheirOwnReplyAgain(t *testing.T) {
	w := inMemory(t)
	m := w.open(options{})
	for range 2 {
		for _, actor := range []string{"ann", "bob"} {
			reply, snap, err := m.ForActor(actor).UpdateWithReply(t.Context(), "s", func(p *project) (json.RawMessage, error) {
				return []byte(`"` + actor + `"`), increment(p)
			}, &mcpstate.WriteOptions{IdempotencyKey: "k"})
			check(t, err)
			equal(t, []string{string(reply), snap.Actor}, []string{`"` + actor + `"`, actor})
		}
	}
	w.want(m, "s", 2, 2)
}

func TestNoDerivedManagerReachesFurther(t *testing.T) {
	w := inMemory(t)
	m := w.open(options{})
	guest, team := m.ForActor("bob").ForSession("team-a"), m.ForPrefix("team-")
	for name, derived := range map[string]*manager{
		"another session":     guest.ForSession("diary"),
		"a prefix":            guest.ForPrefix("d"),
		"a shorter prefix":    team.ForPrefix("te"),
		"outside the prefix":  team.ForSession("diary"),
		"back from a refusal": guest.ForSession("diary").ForSession("diary"),
		"another actor":       m.ForActor("bob").ForActor("alice"),
		"with a rule":         guest.WithRule(func(context.Context, project, project) error { return nil }),
	} {
		t.Run(name, func(t *testing.T) {
			refused(t, errOf(derived.Read(t.Context(), "diary")), mcpstate.ErrDenied)
			refused(t, firstError(derived.Sessions(t.Context(), nil)), mcpstate.ErrDenied)
		})
	}
	refused(t, errOf(guest.ForModel().Read(t.Context(), "diary")), mcpstate.ErrDenied, `limited to session "team-a"`)
	refused(t, errOf(guest.Anonymous().CreateSession(t.Context(), nil)), mcpstate.ErrDenied)
	refused(t, errOf(guest.ForOwner("alice")), mcpstate.ErrDenied)
	refused(t, errOf(must(m.ReadOnly().ForOwner("alice"))(t).JSON().Delete(t.Context(), "s", nil)), mcpstate.ErrDenied, "read-only")
	w.bump(team.ForPrefix("team-a").ForSession("team-a").ForSession("team-a"), "team-a", 1)

	for cause, derived := range map[string]*manager{
		"the actor is empty":          m.ForActor(""),
		"the actor is not valid":      m.ForActor("\xff"),
		"the session's name is empty": m.ForSession(""),
		"the prefix is empty":         m.ForPrefix(""),
	} {
		refused(t, errOf(derived.Read(t.Context(), "team-a")), mcpstate.ErrInvalid, cause)
		refused(t, firstError(derived.Sessions(t.Context(), nil)), mcpstate.ErrInvalid, cause)
	}
	refused(t, errOf(m.ForActor(strings.Repeat("x", 257)).Read(t.Context(), "s")), mcpstate.ErrTooLarge, "the actor")
}

func TestAPrefixListsItsOwnNamesAndNoHandle(t *testing.T) {
	everywhere(t, func(w *world) {
		m := w.open(options{})
		for _, name := range []string{"l", "m", "m/a", "m/b", "mz", "n"} {
			w.bump(m, name, 1)
		}
		handle := must(m.CreateSession(w.Context(), nil))(w).ID
		equal(w, slices.Sorted(slices.Values(w.sessions(m.ForPrefix("m")))), []string{"m", "m/a", "m/b", "mz"})
		refused(w, errOf(m.ForPrefix("m").Read(w.Context(), handle)), mcpstate.ErrDenied, `start with "m"`)
		w.bump(m.ForSession(handle), handle, 1)
		for opts, want := range map[[2]string]int{{"m", ""}: 2, {"m/a", ""}: 1, {"n", ""}: 0, {"", "l"}: 2, {"", "m/a"}: 1} {
			equal(w, len(collect(w, m.ForPrefix("m/").Sessions(w.Context(), &mcpstate.SessionsOptions{Prefix: opts[0], After: opts[1]}))), want)
		}
	})
}

func actorsOf(w *world, m *manager, session string) (actors []string) {
	for _, r := range collect(w, m.History(w.Context(), session, nil)) {
		actors = append(actors, r.Actor)
	}
	return actors
}

func TestWhatAManagerMakesNamesItsActor(t *testing.T) {
	everywhere(t, func(w *world) {
		m, ctx := w.open(options{}), w.Context()
		ann, bob := m.ForActor("ann"), m.ForActor("bob")
		large := strings.Repeat("x", 70_000) // so that later revisions are deltas
		must(ann.CreateSession(ctx, &mcpstate.SessionOptions[project]{Name: "s", State: &project{Note: large}}))(w)
		check(w, bob.TraceCall(ctx, "s", mcpstate.Call{Tool: "t"}, func(ctx context.Context) error {
			return errOf(bob.JSON().Update(ctx, "s", func(*json.RawMessage) error { return nil }, nil))
		}))
		w.bump(bob, "s", 1)
		must(ann.CreateCheckpoint(ctx, "s", "c", nil))(w)
		equal(w, must(bob.AddTurn(ctx, "s", mcpstate.Turn{Input: "hello", Actor: "ann"}, nil))(w).Actor, "bob")
		w.bump(m, "s", 1)
		equal(w, must(ann.UndoRevision(ctx, "s", 3, nil))(w).Actor, "ann")
		must(bob.Rollback(ctx, "s", mcpstate.AtRevision(1), nil))(w)
		must(ann.Fork(ctx, "s", &mcpstate.ForkOptions{Name: "copy"}))(w)

		m = w.open(options{})
		equal(w, actorsOf(w, m, "s"), []string{"bob", "ann", "", "bob", "ann"})
		equal(w, actorsOf(w, m, "copy"), []string{"ann"})
		equal(w, must(m.ReadAt(ctx, "s", mcpstate.AtCheckpoint("c")))(w).Actor, "bob")
		equal(w, collect(w, m.Traces(ctx, "s", nil))[0].Actor, "bob")
		equal(w, collect(w, m.Turns(ctx, "copy", nil))[0].Actor, "bob")
	})
}

func TestAMemoryNamesWhoLastChangedIt(t *testing.T) {
	everywhere(t, func(w *world) {
		m, ctx := w.open(options{}), w.Context()
		ann, bob := m.ForActor("ann"), m.ForActor("bob")
		must(ann.RememberAll(ctx, "s", []memory.Memory{{ID: "same", Text: "otter"}, {ID: "edited", Text: "otter one", Actor: "eve"}}, nil))(w)
		must(bob.RememberAll(ctx, "s", []memory.Memory{{ID: "same", Text: "otter"}, {ID: "edited", Text: "otter two", Tags: []string{"t"}}}, nil))(w)
		must(bob.Ingest(ctx, "s", "notes", []byte("otter three"), nil))(w)
		must(m.Remember(ctx, "s", memory.Memory{Text: "otter four", Actor: "eve"}, nil))(w)
		must(ann.AddTurn(ctx, "s", mcpstate.Turn{Input: "otter five"}, nil))(w)
		must(m.Fork(ctx, "s", &mcpstate.ForkOptions{Name: "copy"}))(w)
		for session, reader := range map[string]*manager{"s": m, "copy": w.open(options{})} {
			actors := map[string]string{}
			for _, r := range must(reader.Recall(ctx, session, "otter", nil))(w).Results {
				actors[r.Text] = r.Actor
			}
			equal(w, actors, map[string]string{"otter": "ann", "otter two": "bob", "otter three": "bob", "otter four": "", "otter five": "ann"})
			equal(w, collect(w, reader.Memories(ctx, session, &mcpstate.MemoriesOptions{Filter: memory.Filter{Tags: []string{"bob"}}})), nil)
		}
	})
}

func TestATraceHasOneRecordThoughManagersWithOtherPermitsWrite(t *testing.T) {
	w := inMemory(t)
	m := w.open(options{})
	check(t, m.ForActor("ann").TraceCall(t.Context(), "s", mcpstate.Call{Tool: "t"}, func(ctx context.Context) error {
		return errors.Join(errOf(m.ForActor("ann").ForSession("s").Update(ctx, "s", increment, nil)), errOf(m.Update(ctx, "s", increment, nil)))
	}))
	traces := collect(t, m.Traces(t.Context(), "s", nil))
	if len(traces) != 1 || traces[0].Actor != "ann" || traces[0].RevisionAfter != 2 {
		t.Fatalf("the traces are %+v", traces)
	}
}

func TestActorsOutlastTheCompactionOfNotes(t *testing.T) {
	w := inMemory(t)
	m := w.open(options{Retention: mcpstate.Retention{Revisions: 3}})
	large := strings.Repeat("x", 70_000)
	for n, actor := range []string{"a", "b", "c", "d"} {
		must(m.ForActor(actor).Write(t.Context(), "s", project{N: n, Note: large}, nil))(t)
	}
	for i := range 110 {
		must(m.Update(t.Context(), "s", func(*project) error { return nil }, &mcpstate.WriteOptions{IdempotencyKey: strings.Repeat("k", i+1)}))(t)
	}
	if records := must(w.store.Read(t.Context(), "local/default/sessions/s", 0, store.ReadOptions{MetaOnly: true}))(t); len(records) > 100 {
		t.Fatalf("%d records are left, so nothing was compacted", len(records))
	}
	equal(t, actorsOf(w, w.open(options{}), "s"), []string{"d", "c", "b"})
}

func TestAnEditByHandIsNotTheActorsWhoFindsIt(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, testkit.Backend{}, "file:"+dir)
	m := w.open(options{})
	w.bump(m.ForActor("ann"), "s", 1)
	file := filepath.Join(dir, "local", "default", "sessions", "s", "state.json")
	check(t, os.WriteFile(file, []byte(`{"revision":1,"state":{"n":10}}`), 0o600))
	w.want(m.ForActor("carol").ReadOnly(), "s", 2, 10)
	check(t, os.WriteFile(file, []byte(`{"revision":2,"state":{"n":200}}`), 0o600))
	w.bump(m.ForActor("bob"), "s", 1)
	equal(t, actorsOf(w, m, "s"), []string{"bob", "", "", "ann"})
}
