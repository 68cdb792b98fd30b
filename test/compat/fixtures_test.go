package compat

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate/internal/testkit/surface"
	"github.com/mcpstate/mcpstate/store"
)

// current is the folder of the format version that this release writes.
const current = "v2"

// A fixture is a zip archive, which keeps its files' names and line endings
// from git, from Windows and from the rules of a Go module.
type fixture struct {
	name string
	// write makes the files with today's code.
	write func(*testing.T) fs.FS
	// read checks files that any release made.
	read func(*testing.T, fs.FS)
	// server says that it starts one, and so is left out of a short run.
	server bool
}

var fixtures = []fixture{
	{"s3", writeS3, readStore(restoreS3), true},
	{"postgres", writePostgres, readStore(restorePostgres), true},
	{"redis", writeRedis(false), readStore(restoreRedis), true},
	{"redis-sharded", writeRedis(true), readStore(restoreRedis), true},
	{"file", writeFolder, readFolder, false},
	{"sqlite", writeSQLite, readStore(restoreSQLite), false},
	{"sealed", writeSealed, readStore(restoreSealed), false},
	{"export", writeExport, readExport, false},
	{"tokens", writeTokens, readTokens, false},
	{"http", writeExchanges, readExchanges, false},
}

func TestEveryFormatVersionOpensWhole(t *testing.T) {
	for _, f := range fixtures {
		t.Run(f.name, func(t *testing.T) {
			if f.server && testing.Short() {
				t.Skip("it starts a server")
			}
			t.Parallel()
			if *surface.Update {
				f.freeze(t, filepath.Join("testdata", current, f.name+".zip"), *surface.Overwrite)
			}
			for _, dir := range must(filepath.Glob("testdata/v[0-9]*"))(t) {
				t.Run(filepath.Base(dir), func(t *testing.T) {
					archive := must(zip.OpenReader(filepath.Join(dir, f.name+".zip")))(t)
					defer archive.Close()
					f.read(t, archive)
				})
			}
		})
	}
	if _, err := os.Stat(filepath.Join("testdata", current)); err != nil && !*surface.Update {
		t.Error(err)
	}
}

// freeze writes the fixture, but leaves one that exists unless told to replace it.
func (f fixture) freeze(t *testing.T, path string, replace bool) {
	if _, err := os.Stat(path); err == nil && !replace {
		t.Logf("%s is frozen; only -overwrite replaces it", path)
		return
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	ok(t, archive.AddFS(f.write(t)))
	ok(t, archive.Close())
	ok(t, os.MkdirAll(filepath.Dir(path), 0o755))
	ok(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

func TestAFixtureIsReplacedOnlyOnRequest(t *testing.T) {
	f, path := fixture{write: writeTokens}, filepath.Join(t.TempDir(), "tokens.zip")
	frozen := func(replace bool) []byte {
		f.freeze(t, path, replace)
		return must(os.ReadFile(path))(t)
	}
	first := frozen(false)
	want(t, "true false", bytes.Equal(frozen(false), first), bytes.Equal(frozen(true), first))
}

// fill writes the scenario to a store, and closes it.
func fill(t *testing.T, st store.Store) {
	w := newWorld(t, st)
	w.fill()
	ok(t, w.states.Close())
	ok(t, st.Close())
}

func open(t *testing.T, url string, opts *store.OpenOptions) store.Store {
	return closing(t, must(store.Open(t.Context(), url, opts))(t))
}

func closing(t *testing.T, st store.Store) store.Store {
	t.Cleanup(func() { ok(t, st.Close()) })
	return st
}

// existing keeps a botched restore from passing for a new store.
var existing = &store.OpenOptions{MustExist: true}

func readStore(restore func(*testing.T, fs.FS) store.Store) func(*testing.T, fs.FS) {
	return func(t *testing.T, files fs.FS) { newWorld(t, restore(t, files)).expect() }
}

// sinceVersion2 reports whether a test reads a fixture of that version or a later one.
func sinceVersion2(t *testing.T) bool { return !strings.HasSuffix(t.Name(), "/v1") }

// expect reads all of a restored store, and writes to it.
func (w *world) expect() {
	notes, receipts := "garbage expired; unfinished partial", "2"
	if w.exported { // an export has neither partial copies nor receipts
		notes, receipts = "garbage expired", "0"
	}
	w.minute.Store(45)
	if sinceVersion2(w.T) {
		w.expectRepairs() // first, since it finishes one
		if !w.exported {
			notes = "unfinished halfway; unfinished halfway; " + notes // a copy's turns and its receipt
		}
		notes = "unfinished files; " + notes // an upload
	}
	want(w, notes+"; unfinished pending", w.findings())
	if sinceVersion2(w.T) {
		w.expectDeltas()
		w.expectActors()
		w.expectMarks()
		w.expectArtifacts()
		w.expectTasks()
	}
	w.expectHistory()
	w.expectSessions()
	w.expectMemories()
	w.expectReplays()
	w.expectReceipts(receipts)
	w.expectWrites()
	want(w, notes, w.findings())
}
