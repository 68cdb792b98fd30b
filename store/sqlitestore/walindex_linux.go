package sqlitestore

import (
	"os"
	"slices"
	"sync"
	"syscall"
)

// indexes are the process's descriptors of wal-indexes. Closing one would drop
// the locks of every connection in the process, so each stays open, and is
// shared, until SQLite has removed its file.
var indexes struct {
	sync.Mutex
	open []*os.File
}

// openIndex returns nil if it cannot. The caller has a connection to the
// database, which keeps SQLite from replacing the file.
func openIndex(path string) *os.File {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	indexes.Lock()
	defer indexes.Unlock()
	for _, f := range indexes.open {
		if opened, err := f.Stat(); err == nil && os.SameFile(opened, info) {
			return f
		}
	}
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	indexes.open = append(indexes.open, f)
	return f
}

func closeRemovedIndexes() {
	indexes.Lock()
	defer indexes.Unlock()
	indexes.open = slices.DeleteFunc(indexes.open, func(f *os.File) bool {
		info, err := f.Stat()
		removed := err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0
		if removed {
			_ = f.Close() // it was only read
		}
		return removed
	})
}
