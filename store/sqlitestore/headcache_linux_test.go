package sqlitestore

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpstate/mcpstate/store"
)

func TestUnchangedHeadNeedsNoQuery(t *testing.T) {
	db := mustOpen(t, newPath(t))
	s := &tail{store: db, key: "k"}
	must(t, s.append(t, []byte("meta"), []byte("data"), store.Prune{}))
	look := func() {
		head, err := db.Head(t.Context(), "k", s.head.ID)
		if must(t, err); string(head.Meta) != "meta" || head.Data != nil {
			t.Fatalf("the head is %+v", head)
		}
		clear(head.Meta)
		if _, err := db.Head(t.Context(), "none", ""); !errors.Is(err, store.ErrNotFound) {
			t.Fatal(err)
		}
	}
	look()
	must(t, db.readers.idle[0].close())
	db.readers.idle = nil
	look()
	look()
	if len(db.readers.idle) > 0 {
		t.Error("a connection was opened")
	}
	if head, err := db.Head(t.Context(), "k", "other"); err != nil || string(head.Data) != "data" {
		t.Errorf("the head with its data is %+v, %v", head, err)
	}
}

func TestCachedHeadShowsWhatAnotherProcessAcknowledged(t *testing.T) {
	for _, durability := range []string{"full", "relaxed"} {
		path := newPath(t) + "?durability=" + durability
		db, c := mustOpen(t, path), newChild(t, path)
		seq := func() uint64 {
			head, err := db.Head(t.Context(), "count", store.AnyID)
			if !errors.Is(err, store.ErrNotFound) {
				must(t, err)
			}
			return head.Seq
		}
		seq()
		must(t, c.start.Close())
		for c.lines.Scan() {
			acknowledged, err := strconv.ParseUint(c.lines.Text(), 10, 64)
			if must(t, err); seq() < acknowledged {
				t.Fatalf("%s: write %d was acknowledged, but not seen", durability, acknowledged)
			}
		}
		must(t, c.Wait())
	}
}

func TestClosingKeepsTheLocksOfOtherConnections(t *testing.T) {
	db := mustOpen(t, newPath(t))
	other := outsider(t, db.Path, "SELECT count(*) FROM streams")
	info, err := os.Stat(db.indexPath)
	must(t, err)
	must(t, db.Close())
	locks, err := os.ReadFile("/proc/locks")
	if err != nil {
		t.Skip(err)
	}
	if !strings.Contains(string(locks), fmt.Sprintf(":%d ", info.Sys().(*syscall.Stat_t).Ino)) {
		t.Errorf("no lock on the wal-index is left among:\n%s", locks)
	}

	must(t, other.Close())
	must(t, mustOpen(t, newPath(t)).Close())
	if _, err := db.heads.index.Stat(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("the descriptor outlives its file: %v", err)
	}
}

func TestCommitOutdatesEveryCachedHead(t *testing.T) {
	db := mustOpen(t, newPath(t))
	other := mustOpen(t, db.Path)
	tails := []*tail{{store: db, key: "a"}, {store: other, key: "b"}}
	for range 3 {
		for _, s := range tails {
			must(t, s.append(t, nil, nil, store.Prune{}))
		}
		for _, s := range tails {
			if head, err := db.Head(t.Context(), s.key, store.AnyID); err != nil || head.ID != s.head.ID {
				t.Fatalf("the head of %s is %d, %v; want %d", s.key, head.Seq, err, s.head.Seq)
			}
		}
	}
}

func TestOnlyAWholeSaltedHeaderIsAVersion(t *testing.T) {
	salted, next, unsalted := version{8: 1, 32: 1}, version{8: 2, 32: 1}, version{8: 1}
	for name, tc := range map[string]struct {
		file []byte
		want version
	}{
		"whole":                     {slices.Concat(salted[:], salted[:]), salted},
		"killed between the copies": {slices.Concat(salted[:], next[:]), version{}},
		"recovered from no log":     {slices.Concat(unsalted[:], unsalted[:]), version{}},
		"truncated":                 {salted[:3], version{}},
	} {
		path := newPath(t)
		must(t, os.WriteFile(path, tc.file, 0o600))
		index, err := os.Open(path)
		must(t, err)
		if got := readVersion(index); got != tc.want {
			t.Errorf("%s: got %x, want %x", name, got, tc.want)
		}
		must(t, index.Close())
	}
}
