package sqlitestore

import (
	"errors"
	"fmt"
	"os"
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
