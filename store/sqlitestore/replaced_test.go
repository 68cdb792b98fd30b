//go:build unix

package sqlitestore

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpstate/mcpstate/store"
)

// seeded returns the path of a closed store whose key k has the given Meta.
func seeded(t *testing.T, meta string) string {
	s := &tail{store: mustOpen(t, newPath(t)), key: "k"}
	must(t, s.append(t, []byte(meta), nil, store.Prune{}))
	must(t, s.store.Close())
	return s.store.(*database).Path
}

func TestReadNeverReachesTheFileThatALinkNowNames(t *testing.T) {
	link := filepath.Join(t.TempDir(), "current.db")
	must(t, os.Symlink(seeded(t, "ours"), link))
	db := mustOpen(t, link)
	must(t, os.Remove(link))
	must(t, os.Symlink(seeded(t, "theirs"), link))
	if head, err := db.Head(t.Context(), "k", ""); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("got %q and %v, want ErrUnavailable", head.Meta, err)
	}
}

func TestReadLeavesARestoredBackupAlone(t *testing.T) {
	backup, db := seeded(t, "backup"), mustOpen(t, seeded(t, "old"))
	want, err := os.ReadFile(backup)
	must(t, err)
	must(t, (&tail{store: db, key: "later"}).append(t, nil, nil, store.Prune{}))
	must(t, os.Rename(backup, db.Path))
	if head, err := db.Head(t.Context(), "k", ""); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("got %q and %v, want ErrUnavailable", head.Meta, err)
	}
	must(t, db.Close())
	got, err := os.ReadFile(db.Path)
	if must(t, err); string(got) != string(want) {
		t.Error("the old file's log was written into the backup")
	}
}

func TestWriteIsRefusedOnceTheLogOrItsIndexIsRemoved(t *testing.T) {
	for _, suffix := range []string{"-wal", "-shm"} {
		db := mustOpen(t, newPath(t))
		must(t, os.Remove(db.Path+suffix))
		if err := (&tail{store: db, key: "k"}).append(t, nil, nil, store.Prune{}); !store.Refused(err) {
			t.Errorf("without %s: got %v, want a refusal", suffix, err)
		}
	}
}

// VACUUM INTO, the usual way to back up, writes a file that keeps no log.
func TestBackupWithoutALogOpens(t *testing.T) {
	backup := newPath(t)
	outsider(t, seeded(t, "meta"), "VACUUM INTO '"+backup+"'")
	db := mustOpen(t, backup)
	head, err := db.Head(t.Context(), "k", "")
	must(t, err)
	must(t, (&tail{store: db, key: "k", head: head}).append(t, nil, nil, store.Prune{}))
}
