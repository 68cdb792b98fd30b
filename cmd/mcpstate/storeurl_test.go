package main

import (
	"strings"
	"testing"
)

func TestASourceIsKnownAgainAndNeverTakenForAnother(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		first, second, secondMachine string
		same                         bool
	}{
		{"sqlite:state.db", "Sealed:SQLite:./state.db?durability=relaxed", "a", true},
		{"postgres://app:secret@db.example/x", "postgresql://app@db.example/x", "b", true},
		{"postgres://db.example/x?password=secret&schema=s", "postgres://db.example/x?schema=s", "b", true},
		{"postgres://app:secret@a.example:1,b.example/x", "postgres://app:other@a.example:1,b.example/x", "b", true},
		{"https://:secret@state.example", "https://state.example", "b", true},
		{"s3://bucket/prefix", "s3://bucket/prefix", "b", true},

		{"sqlite:state.db", "sqlite:state.db", "b", false},
		{"redis://127.0.0.1:6379", "redis://127.0.0.1:6379", "b", false},
		{"redis://:secret.1@redis", "redis://:secret.1@redis", "b", false},
		{"redis://db.example:1?prefix=a@x", "redis://db.example:1?prefix=b@x", "a", false},
		{"postgres:///app", "postgres:///app", "b", false},
		{"postgres://ann@db.example", "postgres://bob@db.example", "a", false}, // the user names the database
	} {
		first, second := identify(c.first, "a"), identify(c.second, c.secondMachine)
		if (first == second) != c.same || strings.Contains(first, "secret") {
			t.Errorf("%s is known as %q, and %s as %q", c.first, first, c.second, second)
		}
	}
	before := identify("postgres://db.example", "a")
	t.Setenv("PGDATABASE", "another")
	if identify("postgres://db.example", "a") == before {
		t.Error("a database that the environment names makes no difference")
	}
}

func TestASourceThatMovedIsFollowedByItsID(t *testing.T) {
	first, moved, to := newShell(t), newShell(t), newShell(t)
	first.set("kept", `{}`)
	first.set("deleted", `{}`)
	to.do("copy", first.url, to.url, "--source-id", "main")
	to.do("copy", first.url, moved.url)
	moved.do("delete", "deleted", "--yes")
	_, warning := to.exits(0, "copy", moved.url, to.url)
	contains(t, warning, "keeps 1 session")
	contains(t, to.do("copy", moved.url, to.url, "--source-id", "main"), "1 removed")
}
