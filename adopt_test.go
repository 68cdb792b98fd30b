package mcpstate_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/internal/verify"
	"github.com/mcpstate/mcpstate/migrate"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/transfer"
)

func oldFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "state.json")
	check(t, os.WriteFile(path, []byte(content), 0o400))
	return path
}

func TestAnOldFileIsAdoptedMigratedAndLeftAlone(t *testing.T) {
	type counted struct{ Count int }
	byJSON := []migrate.Step{migrate.JSON(2, migrate.Rename("/Count", "n"))}
	byType := []migrate.Step{migrate.Typed(2, func(old counted) (project, error) { return project{N: old.Count}, nil })}
	byList := []migrate.Step{migrate.Typed(2, func(old []int) (project, error) { return project{N: len(old)}, nil })}
	for content, c := range map[string]struct {
		steps   []migrate.Step
		version int
	}{
		`{"n":3}`: {},
		"\ufeff// mine\r\n{\"n\": 3, \"tasks\": null,}": {},
		`{"version":1,"n":3}`:                           {},
		`{"Count":3}`:                                   {steps: byJSON},
		`{"version":"2.0.0","n":3}`:                     {steps: byJSON},
		`{"Version":1,"Count":3}`:                       {steps: byType},
		`[7,8,9]`:                                       {steps: byList},
		`{"n": 3}`:                                      {steps: byType, version: 2},
		`{"revision":9,"schema_version":1,"state":{"Count":3}}`: {steps: byType},
	} {
		w, path := inMemory(t), oldFile(t, content)
		m := w.open(options{Migrations: c.steps})
		if adopted, err := m.Adopt(t.Context(), "s", path, &mcpstate.AdoptOptions{SchemaVersion: c.version}); !adopted || err != nil {
			t.Fatalf("%s gave %t, %v", content, adopted, err)
		}
		w.want(m, "s", 1, 3)
		equal(t, collect(t, m.History(t.Context(), "s", nil))[0].SchemaVersion, len(c.steps)+1)
		w.bump(m, "s", 1)
		equal(t, string(must(os.ReadFile(path))(t)), content)
	}
}

func TestAnAdoptedStateKeepsItsVersionIfItsTypeHasOne(t *testing.T) {
	type versioned struct {
		Version int `json:"version"`
	}
	w := inMemory(t)
	m := openOn(w, w.store, mcpstate.Options[versioned]{})
	refused(t, errOf(m.Adopt(t.Context(), "s", oldFile(t, `{"version":"1"}`), nil)), mcpstate.ErrInvalid, "version")
	must(m.Adopt(t.Context(), "s", oldFile(t, `{"version":20240101}`), &mcpstate.AdoptOptions{SchemaVersion: 1}))(t)
	must(m.Adopt(t.Context(), "t", oldFile(t, `{"version":1}`), nil))(t)
	equal(t, []int{must(m.Read(t.Context(), "s"))(t).State.Version, must(m.Read(t.Context(), "t"))(t).State.Version}, []int{20240101, 1})

	tool := openOn(w, w.store, mcpstate.Options[json.RawMessage]{AnyVersion: true})
	must(tool.Adopt(t.Context(), "u", oldFile(t, `{"version":4}`), nil))(t)
	equal(t, collect(t, tool.History(t.Context(), "u", nil))[0].SchemaVersion, 4)
}

func TestABadOldFileIsNamedAndWritesNothing(t *testing.T) {
	w := inMemory(t)
	m := w.open(options{})
	for content, want := range map[string]struct {
		kind   error
		phrase string
	}{
		"":                           {mcpstate.ErrInvalid, "empty file"},
		"{\n\"n\": NaN}":             {mcpstate.ErrInvalid, "line 2, column 6: NaN"},
		`{"version":1,"tasks":[{}]}`: {mcpstate.ErrInvalid, "tasks[0].title"},
		`{"version":1,"lost":1}`:     {mcpstate.ErrInvalid, "lost: unknown field"},
		`{"lost":1}`:                 {mcpstate.ErrInvalid, "correct the file or the state's type"},
		`{"version":"1.2"}`:          {mcpstate.ErrInvalid, "AdoptOptions.SchemaVersion"},
		`{"version":2}`:              {mcpstate.ErrNewerSchema, "add migrations"},
	} {
		refused(t, errOf(m.Adopt(t.Context(), "s", oldFile(t, content), nil)), want.kind, "state.json", want.phrase)
	}
	small := w.open(options{Limits: mcpstate.Limits{StateBytes: 100}})
	refused(t, errOf(small.Adopt(t.Context(), "s", oldFile(t, strings.Repeat(" ", 9<<20)), nil)), mcpstate.ErrTooLarge)
	refused(t, errOf(m.Adopt(t.Context(), "s", "", nil)), mcpstate.ErrInvalid, "empty")
	equal(t, must(m.Adopt(t.Context(), "s", filepath.Join(t.TempDir(), "none.json"), nil))(t), false)
	equal(t, len(w.keys()), 0)
}

func TestReplicasThatStartTogetherAdoptOnce(t *testing.T) {
	everywhere(t, func(w *world) {
		path := oldFile(w, `{"n":10}`)
		var adoptions atomic.Int32
		replicas := []*manager{w.open(options{}), w.open(options{}), w.open(options{}), w.open(options{})}
		together(w, len(replicas), func(i int) error {
			adopted, err := replicas[i].Adopt(w.Context(), "s", path, nil)
			if adopted {
				adoptions.Add(1)
			}
			return errors.Join(err, errOf(replicas[i].Update(w.Context(), "s", increment, nil)))
		})
		equal(w, adoptions.Load(), 1)
		w.want(replicas[0], "s", 5, 14)
	})
}

func TestAnAdoptedFileNeverComesBack(t *testing.T) {
	ctx := t.Context()
	for name, later := range map[string]func(*world, *manager){
		"a restart":  func(*world, *manager) {},
		"a rollback": func(w *world, m *manager) { must(m.Rollback(ctx, "s", mcpstate.AtRevision(0), nil))(w) },
		"a delete":   func(w *world, m *manager) { must(m.Delete(ctx, "s", nil))(w) },
		"an expiry":  func(w *world, _ *manager) { w.advance(2 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			w, path := inMemory(t), oldFile(t, `{"n":10}`)
			m := w.open(options{TTL: time.Hour})
			must(m.Adopt(ctx, "s", path, nil))(t)
			later(w, m)
			unchanged := func(w *world) {
				m := w.open(options{})
				before := must(m.Read(ctx, "s"))(t)
				equal(t, must(m.Adopt(ctx, "s", path, nil))(t), false)
				equal(t, must(m.Adopt(ctx, "s", oldFile(t, "spoilt since"), nil))(t), false)
				equal(t, must(m.Read(ctx, "s"))(t), before)
			}
			unchanged(w)
			w.advance(100 * time.Hour)
			must(m.Sweep(ctx))(t)
			equal(t, len(w.keys()), 1) // only the mark is left
			unchanged(w)

			moved := inMemory(t)
			must(transfer.Copy(ctx, w.store, moved.store, "source", nil))(t)
			unchanged(moved)
			equal(t, must(verify.Store(ctx, w.store, verify.Options{}, func(f verify.Finding) { t.Errorf("check found %+v", f) }))(t).Streams, 1)
		})
	}
}

func TestAnAdoptionThatWasCutShortIsFinishedByTheNextStart(t *testing.T) {
	w, path := inMemory(t), oldFile(t, `{"n":10}`)
	dying := openOn(w, hookstore.Wrap(w.store, func(_ context.Context, op hookstore.Op, do func() error) error {
		if op.Writes() && strings.Contains(op.Key, "adopted-") {
			return store.ErrDenied
		}
		return do()
	}), options{})
	refused(t, errOf(dying.Adopt(t.Context(), "s", path, nil)), store.ErrDenied)
	m := w.open(options{})
	equal(t, must(m.Adopt(t.Context(), "s", path, nil))(t), false)
	w.want(m, "s", 1, 10)
	equal(t, len(w.keys()), 2)
}

func TestOnlyAStateOfItsOwnKeepsASessionFromAdopting(t *testing.T) {
	ctx, w, path := t.Context(), inMemory(t), oldFile(t, `{"n":10}`)
	m := w.open(options{})
	w.bump(m, "written", 1)
	must(m.AddTurn(ctx, "talked", mcpstate.Turn{Input: "hello"}, nil))(t)
	equal(t, must(m.Adopt(ctx, "written", path, nil))(t), false)
	equal(t, must(m.Adopt(ctx, "talked", path, nil))(t), true)
	equal(t, must(must(m.ForOwner("ann"))(t).Adopt(ctx, "written", path, nil))(t), true)
	w.want(m, "written", 1, 1)
	equal(t, len(collect(t, m.Turns(ctx, "talked", nil))), 1)
}
