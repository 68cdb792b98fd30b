package sqlitestore

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate/store"
)

func TestCommitsSyncUnlessRelaxed(t *testing.T) {
	const normal, full = 1, 2
	for option, want := range map[string]int64{"": full, "?durability=full": full, "?durability=relaxed": normal} {
		got, err := mustOpen(t, newPath(t)+option).writer.first("PRAGMA synchronous")
		must(t, err)
		if got.int(0) != want {
			t.Errorf("with %q, synchronous is %d, want %d", option, got.int(0), want)
		}
	}
}

// lines is a log that can be read while it is written.
type lines chan string

func (l lines) Write(line []byte) (int, error) { l <- string(line); return len(line), nil }

// A sync leaves no trace unless it fails, so the log's path is made wrong.
func TestRelaxedWritesAreSyncedSoonAndAtClose(t *testing.T) {
	for _, waits := range []int{0, 2} {
		synctest.Test(t, func(t *testing.T) {
			log := make(lines, 10)
			db, err := store.Open(t.Context(), "sqlite:"+newPath(t)+"?durability=relaxed",
				&store.OpenOptions{Logger: slog.New(slog.NewTextHandler(log, nil))})
			must(t, err)
			db.(*database).logPath += ".dangling"
			must(t, os.Symlink("missing", db.(*database).logPath))
			s := &tail{store: db, key: "k"}
			for i := range waits {
				must(t, s.append(t, nil, nil, store.Prune{}))
				time.Sleep(500 * time.Millisecond)
				if len(log) != i+1 {
					t.Errorf("%d syncs after %d writes", len(log), i+1)
				}
			}
			must(t, s.append(t, nil, nil, store.Prune{}))
			if err := db.Close(); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("Close returned %v, want the failure to sync", err)
			}
		})
	}
}

func TestOvergrownLogShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := mustOpen(t, newPath(t))
		must(t, (&tail{store: db, key: "k"}).append(t, nil, make([]byte, maxLogBytes), store.Prune{}))
		before := fileSize(t, db.logPath)
		time.Sleep(time.Second)
		if after := fileSize(t, db.logPath); before <= maxLogBytes || after != 0 {
			t.Errorf("the log went from %d to %d bytes, want it emptied", before, after)
		}
	})
}
