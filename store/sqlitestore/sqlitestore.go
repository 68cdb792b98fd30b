// Package sqlitestore keeps streams in one SQLite file, which several processes
// on one machine may share. Import it for its effect:
//
//	import _ "github.com/mcpstate/mcpstate/store/sqlitestore"
//
// Its URL is sqlite:PATH. A missing file is created, with its folders, for the
// user alone. The file is the store's own: any other database is refused and
// left as it is. It must be on a local disk, as SQLite's write-ahead log needs.
//
// A write is synced before it is acknowledged. With sqlite:PATH?durability=relaxed
// it is acknowledged first; see "Relaxed durability" in docs/backends.md.
//
// Erased Data, and the Meta and Data of a deleted stream or of one whose earlier
// records an append has all pruned, are gone from the store's files when the
// call returns. If another program holds a read transaction open for seconds,
// the call logs a warning instead and they go once that ends. Keys may linger.
//
// A large stream is removed in transactions of about 2 MiB, which let other writers
// in. Readers see it gone from the first. If the call is cancelled or the process dies
// meanwhile, the rest goes in the background, or after the next opening. A file that
// cannot shrink in steps, as one of the first release, is rewritten when a deletion
// leaves it at most half full and with at most 8 MiB in use.
//
// Reads get past a damaged index by scanning the tables. Writes that depend on it are
// refused, and so is every deletion while the index lacks a key. If table and index
// disagree on a key and nothing shows which is right, a repair keeps the stream under
// both.
//
// The store is a [store.Notifier] for the writes made through the same handle.
//
// A process that has the store open must not open the file by other means, as
// to copy it: on Unix, closing any descriptor drops SQLite's locks. To
// restore a backup, close every handle and remove the -wal and -shm files first,
// or SQLite applies the old log to it.
package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

func init() { store.Register("sqlite", open) }

// A database is one handle on a file.
type database struct {
	backend.Location
	layout
	logger *slog.Logger
	hub    backend.Hub

	snapshot *snapshot   // if not nil, there is no writer and no upkeep
	cutShort atomic.Bool // it can be read in part, and written only by Rebuild
	reserve  backend.Reserve
	borrowed bool // the -shm file has its room from the reserve

	heads   headCache
	readers readerPool
	queue   writeQueue

	keysChecked atomic.Pointer[time.Time] // when checkKeys last passed

	writeLock    chan struct{} // a lock that a select can wait for; it guards the next five
	writer       *conn
	erasedOnDisk bool // the files hold erased content until the next checkpoint
	droppedMuch  bool // the last stream to be removed had over stepBytes
	waiter       backend.LockWaiter
	sinceReserve int // bytes written since the reserve was filled

	written     chan struct{} // tells upkeep that there has been a commit
	unreclaimed atomic.Bool   // tells it to call reclaim
	upkeep      chan error    // what upkeep ended with

	closing   chan struct{}
	closeOnce sync.Once
}

func open(ctx context.Context, url string, opts store.OpenOptions) (store.Store, error) {
	loc, err := backend.ParseLocation(url)
	if err != nil {
		return nil, err
	}
	db := &database{
		Location:  loc,
		logger:    opts.Logger,
		reserve:   backend.Reserve(loc.Path + "-reserve"),
		readers:   readerPool{slots: make(chan struct{}, maxReaders)},
		writeLock: make(chan struct{}, 1),
		written:   make(chan struct{}, 1),
		upkeep:    make(chan error, 1),
		closing:   make(chan struct{}),
	}
	err = db.openWriter(ctx, opts.MustExist)
	if isFull(err) && db.reserve.Release(minReserve/2) {
		db.borrowed = true
		err = db.openWriter(ctx, opts.MustExist)
	}
	if resultCode(err) == sqlite3.SQLITE_CORRUPT {
		db.cutShort.Store(true)
		err = db.openWriter(ctx, opts.MustExist)
	}
	if readOnly(db.Path, err) {
		db.snapshot, err = openSnapshot(db.Path)
	}
	if err != nil {
		return nil, db.explain(err)
	}
	if db.snapshot != nil {
		return db, nil
	}
	if !opts.MustExist {
		_ = db.fillReserve() // a write tries again
	}
	if left, _ := db.writer.first(anyRemovedSQL); left != nil && !db.cutShort.Load() {
		db.reclaimLater()
	}
	// A process may have died between an erasure and its checkpoint. If the log
	// is in use, the last connection to close will empty it.
	_ = db.truncateLog()
	db.heads.index = openIndex(db.indexPath)
	go func() { db.upkeep <- db.runUpkeep() }()
	return db, nil
}

// usable returns the reason, if any, for which a call may not go on.
func (db *database) usable(ctx context.Context) error {
	select {
	case <-db.closing:
		return store.ErrClosed
	default:
		return ctx.Err()
	}
}

func (db *database) Notify(ctx context.Context, key string) (<-chan struct{}, error) {
	if err := errors.Join(store.CheckKey(key), db.usable(ctx)); err != nil {
		return nil, err
	}
	return db.hub.Subscribe(ctx, key), nil
}

// Close waits for the reads and the commit in progress, and refuses the rest.
func (db *database) Close() (err error) {
	db.closeOnce.Do(func() {
		close(db.closing)
		if db.snapshot != nil {
			err = db.readers.close()
			return
		}
		err = errors.Join(<-db.upkeep, db.readers.close())
		db.writeLock <- struct{}{} // never released
		if db.erasedOnDisk {
			if cause := db.truncateLog(); cause != nil {
				db.logger.Warn("erased content stays on disk until the store is next opened", "path", db.Path, "cause", cause)
			}
		}
		if err = errors.Join(err, db.syncLog(), db.writer.close()); err != nil {
			err = fmt.Errorf("close %s: %w", db.Path, err)
		}
		closeRemovedIndexes()
		if db.borrowed {
			db.reserve.Fill(db.reserve.Size() + minReserve/2)
		}
	})
	return err
}
