package compat

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/mcpstate/mcpstate/internal/token"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/sealstore"
	"github.com/mcpstate/mcpstate/transfer"
)

// unpack copies files to a scratch folder, with new times and modes.
func unpack(t *testing.T, files fs.FS) string {
	dir := t.TempDir()
	ok(t, os.CopyFS(dir, files))
	return dir
}

func writeFolder(t *testing.T) fs.FS {
	dir := t.TempDir()
	fill(t, open(t, "file:"+dir, nil))
	return withoutReserve(t, dir)
}

// withoutReserve leaves out the random bytes that a store keeps for a full disk. It
// makes them again.
func withoutReserve(t *testing.T, dir string) fs.FS {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*reserve*")))(t) {
		ok(t, os.Remove(path))
	}
	return os.DirFS(dir)
}

func readFolder(t *testing.T, files fs.FS) {
	var dir string
	var st store.Store
	readStore(func(t *testing.T, files fs.FS) store.Store {
		dir = unpack(t, files)
		st = open(t, "file:"+dir, existing)
		return st
	})(t, files)

	path := filepath.Join(dir, "local", "settings", "sessions", "plan", "state.json")
	text := must(os.ReadFile(path))(t)
	want(t, `{ "revision": 1, "schema_version": 2, "state": { "title": "another type" } }`, strings.Join(strings.Fields(string(text)), " "))
	ok(t, os.WriteFile(path, bytes.Replace(text, []byte("another type"), []byte("edited"), 1), 0o600))
	w := newWorld(t, st)
	want(t, `2 {"title":"edited"}`, w.read(w.manager(st, "settings"), "plan"))
}

func writeSQLite(t *testing.T) fs.FS {
	dir := t.TempDir()
	fill(t, open(t, "sqlite:"+filepath.Join(dir, "state.db"), nil))
	return withoutReserve(t, dir)
}

func restoreSQLite(t *testing.T, files fs.FS) store.Store {
	return open(t, "sqlite:"+filepath.Join(unpack(t, files), "state.db"), existing)
}

func writeSealed(t *testing.T) fs.FS {
	dir := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(dir, "keys.txt"), []byte("# For this fixture only.\n"+sealstore.GenerateKey()+"\n"), 0o600))
	fill(t, openSealed(t, dir, nil))
	return withoutReserve(t, dir)
}

func restoreSealed(t *testing.T, files fs.FS) store.Store {
	return openSealed(t, unpack(t, files), existing)
}

func openSealed(t *testing.T, dir string, opts *store.OpenOptions) store.Store {
	ring := must(sealstore.ReadRing(filepath.Join(dir, "keys.txt")))(t)
	return closing(t, must(sealstore.Open(t.Context(), "sealed:sqlite:"+filepath.Join(dir, "state.db"), ring, opts))(t))
}

func writeExport(t *testing.T) fs.FS {
	st := open(t, "memory:", nil)
	newWorld(t, st).fill()
	var export bytes.Buffer
	must(transfer.Export(t.Context(), st, &export, nil))(t)
	return fstest.MapFS{"export.jsonl": {Data: export.Bytes(), Mode: 0o644}}
}

func readExport(t *testing.T, files fs.FS) {
	st := open(t, "memory:", nil)
	must(transfer.Import(t.Context(), bytes.NewReader(must(fs.ReadFile(files, "export.jsonl"))(t)), st, nil))(t)
	w := newWorld(t, st)
	w.exported = true
	w.expect()
}

func writeTokens(t *testing.T) fs.FS {
	dir := t.TempDir()
	var secrets []string
	for _, grant := range []token.Grant{
		{Owner: oddOwner, Write: true, Note: "a laptop"},
		{AllOwners: true, Expires: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
		{Owner: "crew", Write: true, Actor: "ann", SessionPrefix: "board"},
	} {
		secret, _, err := token.Mint(filepath.Join(dir, "tokens.json"), grant)
		ok(t, err)
		secrets = append(secrets, secret)
	}
	ok(t, os.WriteFile(filepath.Join(dir, "secrets.txt"), []byte(strings.Join(secrets, "\n")), 0o600))
	return os.DirFS(dir)
}

func readTokens(t *testing.T, files fs.FS) {
	path := filepath.Join(unpack(t, files), "tokens.json")
	ok(t, os.Chmod(path, 0o600))
	secrets := strings.Fields(string(must(fs.ReadFile(files, "secrets.txt"))(t)))
	verifier := must(token.NewVerifier(path))(t)
	grants := func(secrets ...string) string {
		return each(secrets, func(secret string) []any {
			g := must(verifier.Verify(secret))(t)
			return []any{g.AllOwners, g.Write, g.Expires.Year(), g.Owner, g.Note}
		})
	}
	want(t, "false true 1 team/α a laptop; true false 9999", grants(secrets[:2]...))
	if sinceVersion2(t) {
		g := must(verifier.Verify(secrets[2]))(t)
		want(t, "ann true false", g.Actor, g.Reaches("@crew/default/sessions/board 1"), g.Reaches("@crew/default/sessions/diary"))
	}

	minted, _, err := token.Mint(path, token.Grant{Owner: "guest"})
	ok(t, err)
	must(token.Revoke(path, secrets[0]))(t)
	_, err = verifier.Verify(secrets[0])
	want(t, "true true false 9999; false false 1 guest", errors.Is(err, store.ErrDenied), grants(secrets[1], minted))
}
