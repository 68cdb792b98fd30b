package mcpstate_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/migrate"
)

type (
	named struct {
		Name string `json:"name"`
	}
	titled struct {
		Title string `json:"title" validate:"required"`
	}
)

var errUnlucky = errors.New("unlucky")

func versions(w *world) (v1 *mcpstate.Manager[named], v2 *mcpstate.Manager[titled]) {
	step := migrate.Typed(2, func(old named) (titled, error) {
		if old.Name == "13" {
			return titled{}, errUnlucky
		}
		return titled{Title: old.Name}, nil
	})
	return openOn(w, w.store, mcpstate.Options[named]{TTL: time.Hour}),
		openOn(w, w.store, mcpstate.Options[titled]{TTL: time.Hour, Migrations: []migrate.Step{step}})
}

func TestStateMigratesOnReadAndIsStoredByTheNextWrite(t *testing.T) {
	everywhere(t, func(w *world) {
		v1, v2 := versions(w)
		ctx := w.Context()
		must(v1.Write(ctx, "s", named{"x"}, nil))(w)
		equal(w, must(v2.Read(ctx, "s"))(w).State, titled{"x"})
		equal(w, must(v1.Read(ctx, "s"))(w).State, named{"x"})

		must(v2.Update(ctx, "s", func(s *titled) error { s.Title += "y"; return nil }, nil))(w)
		refused(w, errOf(v1.Read(ctx, "s")), mcpstate.ErrNewerSchema, "version 2")
		refused(w, errOf(v1.Write(ctx, "s", named{"z"}, nil)), mcpstate.ErrNewerSchema)
		refused(w, errOf(v1.Rollback(ctx, "s", mcpstate.AtRevision(1), nil)), mcpstate.ErrNewerSchema)
		equal(w, must(v2.Read(ctx, "s"))(w).State, titled{"xy"})
	})
}

func TestOldRevisionsAndCheckpointsAreMigrated(t *testing.T) {
	everywhere(t, func(w *world) {
		v1, v2 := versions(w)
		ctx := w.Context()
		must(v1.Write(ctx, "s", named{"x"}, nil))(w)
		must(v1.CreateCheckpoint(ctx, "s", "old", nil))(w)
		for _, point := range []mcpstate.Point{mcpstate.AtCheckpoint("old"), mcpstate.AtRevision(1)} {
			must(v2.Write(ctx, "s", titled{"y"}, nil))(w)
			equal(w, string(must(v2.Diff(ctx, "s", point, mcpstate.Point{}))(w)), `[{"op":"replace","path":"/title","value":"y"}]`)
			must(v2.Rollback(ctx, "s", point, nil))(w)
			equal(w, string(must(v2.JSON().Read(ctx, "s"))(w).State), `{"title":"x"}`)
		}
	})
}

func TestMigrateAllReportsFailuresAndLeavesThemAsTheyWere(t *testing.T) {
	everywhere(t, func(w *world) {
		v1, v2 := versions(w)
		ctx, alice := w.Context(), must(v1.ForOwner("alice"))(w)
		must(v1.Write(ctx, "good", named{"a"}, nil))(w)
		must(alice.Write(ctx, "good", named{"b"}, nil))(w)
		must(alice.Write(ctx, "step fails", named{"13"}, nil))(w)
		must(v1.Write(ctx, "invalid", named{""}, nil))(w)
		must(v2.Write(ctx, "new", titled{"c"}, nil))(w)
		w.bump(w.open(options{Name: "another type"}), "s", 1)
		w.advance(time.Minute)

		for _, dryRun := range []bool{true, false} {
			equal(w, must(v2.MigrationStatus(ctx))(w), mcpstate.MigrationReport{Version: 2, Found: map[int]int{1: 4, 2: 1}})
			report, err := v2.MigrateAll(ctx, &mcpstate.MigrateOptions{DryRun: dryRun})
			refused(w, err, errUnlucky, "2 sessions failed")
			equal(w, [2]int{report.Migrated, report.Failed}, [2]int{2, 2})
			equal(w, [2]string{report.Failures[0].Owner, report.Failures[0].Session}, [2]string{"alice", "step fails"})
			refused(w, report.Failures[1].Err, mcpstate.ErrInvalid, "title")
		}
		equal(w, must(v2.MigrationStatus(ctx))(w).Found, map[int]int{1: 2, 2: 3})
		equal(w, must(alice.Read(ctx, "step fails"))(w).State, named{"13"})
		equal(w, must(v2.Read(ctx, "good"))(w).Revision, 2)

		w.advance(59 * time.Minute) // migrating did not count as activity
		equal(w, must(v2.Read(ctx, "good"))(w).Revision, 0)
	})
}

func TestAToolWithoutMigrationsKeepsEachSchemaVersion(t *testing.T) {
	w := inMemory(t)
	v1, v2 := versions(w)
	ctx := t.Context()
	must(v1.Write(ctx, "s", named{"x"}, nil))(t)
	must(v2.Write(ctx, "s", titled{"y"}, nil))(t)

	tool := openOn(w, w.store, mcpstate.Options[json.RawMessage]{AnyVersion: true})
	must(tool.Write(ctx, "s", json.RawMessage(`{"title":"z"}`), nil))(t)
	must(tool.Fork(ctx, "s", &mcpstate.ForkOptions{Name: "f"}))(t)
	equal(t, must(v2.Read(ctx, "f"))(t).State, titled{"z"})
	equal(t, string(must(tool.Rollback(ctx, "s", mcpstate.AtRevision(1), nil))(t).State), `{"name":"x"}`)
	equal(t, must(v2.Read(ctx, "s"))(t).State, titled{"x"})
	var stored []int
	for _, r := range collect(t, tool.History(ctx, "s", nil)) {
		stored = append(stored, r.SchemaVersion)
	}
	equal(t, stored, []int{1, 2, 2, 1})

	refused(t, errOf(tool.Rollback(ctx, "s", mcpstate.AtRevision(0), nil)), mcpstate.ErrInvalid, "revision 0")
	refused(t, errOf(mcpstate.New(w.store, &options{AnyVersion: true})), mcpstate.ErrInvalid, "AnyVersion")
}

func TestAWithdrawnSchemaGoesBackToTheOldProgram(t *testing.T) {
	rename := migrate.JSON(2, migrate.Rename("/name", "title"))
	steps := []migrate.Step{migrate.JSON(3).WithDown(migrate.JSON(2)), rename.WithDown(migrate.Typed(1, func(s titled) (named, error) {
		if s.Title == "13" {
			return named{}, errUnlucky
		}
		return named{s.Title}, nil
	}))}
	everywhere(t, func(w *world) {
		ctx := w.Context()
		v1, v2 := versions(w)
		v3 := openOn(w, w.store, mcpstate.Options[titled]{Migrations: steps})
		must(v1.Write(ctx, "one", named{"one"}, nil))(w)
		must(v2.Write(ctx, "two", titled{"two"}, nil))(w)
		refused(w, errOf(v2.MigrateAll(ctx, &mcpstate.MigrateOptions{DownTo: 2})), mcpstate.ErrInvalid, "below")
		if _, err := v2.MigrateAll(ctx, &mcpstate.MigrateOptions{DownTo: 1}); err == nil || !strings.Contains(err.Error(), "version 2 has no down step") {
			w.Fatalf("without a down step, got %v", err)
		}
		must(v3.Write(ctx, "three", titled{"three"}, nil))(w)
		must(v3.Write(ctx, "unlucky", titled{"13"}, nil))(w)

		for _, dryRun := range []bool{true, false} {
			refused(w, errOf(v1.Read(ctx, "three")), mcpstate.ErrNewerSchema)
			report, err := v3.MigrateAll(ctx, &mcpstate.MigrateOptions{DownTo: 1, DryRun: dryRun})
			refused(w, err, errUnlucky, `"unlucky"`)
			report.Failures = nil
			equal(w, report, mcpstate.MigrationReport{Version: 1, Found: map[int]int{1: 1, 2: 1, 3: 2}, Migrated: 2, Failed: 1})
		}
		for _, session := range []string{"one", "two", "three"} {
			equal(w, must(v1.Update(ctx, session, func(s *named) error { s.Name += "!"; return nil }, nil))(w).State, named{session + "!"})
		}
		equal(w, must(v3.Read(ctx, "unlucky"))(w).Revision, 1)
	})
}

func TestABadDownStepIsRefusedAtOpening(t *testing.T) {
	for _, down := range []migrate.Step{{}, migrate.JSON(2), migrate.JSON(1, migrate.Remove("no slash")), migrate.JSON(1).WithDown(migrate.JSON(0))} {
		_, err := mcpstate.Open(t.Context(), "memory:", &options{Migrations: []migrate.Step{migrate.JSON(2).WithDown(down)}})
		refused(t, err, mcpstate.ErrInvalid, "its down step")
	}
}
