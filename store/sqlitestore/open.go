package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

// secure_delete zeroes whatever a write frees, and temp_store keeps copies of it
// out of temporary files. page_size affects only a file that is still empty.
const writerSettings = `
PRAGMA page_size = %d;
PRAGMA synchronous = %s;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -8192;
PRAGMA wal_autocheckpoint = 2000;
PRAGMA journal_size_limit = %d;`

// rebuildSQL writes the file anew, with the settings that only a new file can get:
// the page size, unless it has a log, and the ability to shrink in steps.
const rebuildSQL = `PRAGMA auto_vacuum = INCREMENTAL; VACUUM;`

var errNoStore = fmt.Errorf("%w: there is no store here; check the path", store.ErrNotFound)

// tolerance returns the setting without which SQLite reads nothing of a file that is
// shorter than its header says.
func (db *database) tolerance() string {
	if db.cutShort.Load() {
		return "PRAGMA writable_schema = ON;"
	}
	return ""
}

var errCutShort = fmt.Errorf("%w: the file is cut short, or its header is damaged; run 'mcpstate check repair'", store.ErrDamaged)

// openWriter connects to the file, and makes a store of it if it is empty.
func (db *database) openWriter(ctx context.Context, mustExist bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := ensureFile(db.Path, mustExist); err != nil {
		return err
	}
	synchronous := "FULL"
	if db.Relaxed {
		synchronous = "NORMAL"
	}
	return db.whileBusy(ctx, time.Now(), func() error {
		c, err := connect(db.Path, "mode=rw", db.tolerance()+fmt.Sprintf(writerSettings, newPageSize, synchronous, maxLogBytes))
		if err != nil {
			return err
		}
		if db.layout, err = setUp(c, db.Path, mustExist); err != nil {
			return errors.Join(err, c.close())
		}
		db.writer = c
		return nil
	})
}

func setUp(c *conn, path string, mustExist bool) (layout, error) {
	// Look before switching to WAL, which would change someone else's file.
	found, err := identify(c)
	if err != nil {
		return layout{}, err
	}
	switch {
	case found == emptyFile && mustExist:
		return layout{}, errNoStore
	case found == emptyFile:
		err = c.script("PRAGMA auto_vacuum = INCREMENTAL")
	case found == restoredDump:
		// Its rows were padded for our page size. It may not fit in memory.
		err = c.script("PRAGMA temp_store = FILE;" + rebuildSQL + "PRAGMA temp_store = MEMORY")
	}
	if err != nil {
		return layout{}, err
	}
	mode, err := c.first("PRAGMA journal_mode = WAL")
	if err != nil {
		return layout{}, err
	}
	if mode.text(0) != "wal" {
		return layout{}, fmt.Errorf("%w: SQLite cannot keep a write-ahead log here; use a local disk", store.ErrInvalid)
	}
	if found != ourStore {
		if err := claim(c); err != nil {
			return layout{}, err
		}
	}
	// The first read after the switch creates the log and its index.
	if _, err := c.first("PRAGMA schema_version"); err != nil {
		return layout{}, err
	}
	size, err := c.first("PRAGMA page_size")
	if err != nil {
		return layout{}, err
	}
	file, err := c.first("PRAGMA database_list") // the main database comes first
	if err != nil {
		return layout{}, err
	}
	l := layout{pageSize: int(size.int(0)), logPath: file.text(2) + "-wal", indexPath: file.text(2) + "-shm"}
	for _, path := range []string{path, l.indexPath} {
		info, err := os.Stat(path)
		if err != nil {
			return layout{}, err
		}
		l.files = append(l.files, openFile{path, info})
	}
	return l, nil
}

// checkFiles fails once a file has been removed or replaced. SQLite would commit
// to the old file, and the writes would vanish with the process. A new connection
// would pair the old log with whatever has the name now, and damage that.
func (db *database) checkFiles() error {
	if runtime.GOOS == "windows" {
		return nil // Windows lets nobody remove an open database
	}
	for _, f := range db.files {
		if info, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, f.info) {
			return errLost(f.path)
		}
	}
	// Not Stat: once a file's times have been read, Linux updates them on the next
	// write, and the sync must then wait for the file system's journal.
	if _, err := os.Readlink(db.logPath); errors.Is(err, fs.ErrNotExist) {
		return errLost(db.logPath)
	}
	return nil
}

func errLost(path string) error {
	return fmt.Errorf("%w: %s was removed or replaced while it was open; restart the program", store.ErrUnavailable, filepath.Base(path))
}

// A content is what a file that may be used as a store holds.
type content int

const (
	ourStore content = iota
	emptyFile
	restoredDump // our tables without our header, which SQLite's .dump leaves out
)

// identify returns an error unless the file is empty or is a store of ours.
func identify(c *conn) (content, error) {
	header, err := c.first(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version`)
	if err != nil {
		return 0, err
	}
	application, version, tables := header.int(0), header.int(1), header.int(2)
	if application == 0 && version == 0 {
		if tables == 0 {
			return emptyFile, nil
		}
		ours, err := c.first(`SELECT group_concat(sql, ';' || char(10) ORDER BY name DESC) FROM sqlite_schema WHERE name IN ('streams', 'records')`)
		if err != nil {
			return 0, err
		}
		if ours.text(0)+";" == strings.TrimSpace(schema) {
			return restoredDump, nil
		}
	}
	switch {
	case application != applicationID:
		return 0, fmt.Errorf("%w: this is another application's database; give the store a file of its own", store.ErrInvalid)
	case version > formatVersion:
		return 0, fmt.Errorf("%w (its format version is %d, and this release reads %d)", store.ErrNewerFormat, version, formatVersion)
	case version < 1:
		return 0, fmt.Errorf("%w: its format version is %d", store.ErrDamaged, version)
	}
	return ourStore, nil
}

// claim gives the file our header, and our tables if it is empty. It leaves its
// transaction open if it fails.
func claim(c *conn) error {
	if err := c.exec(beginSQL); err != nil {
		return err
	}
	found, err := identify(c) // another process may have been quicker
	if err == nil && found == emptyFile {
		err = c.script(schema)
	}
	if err == nil && found != ourStore {
		err = c.script(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, formatVersion))
	}
	if err != nil {
		return err
	}
	return c.exec(commitSQL)
}

// creating keeps this process from locking a new file before the descriptor
// that made it is closed, since closing it would drop the locks.
var creating sync.Mutex

// ensureFile creates a missing file before SQLite can, which would let others
// read it. SQLite gives the -wal and -shm files the same mode.
func ensureFile(path string, mustExist bool) error {
	creating.Lock()
	defer creating.Unlock()
	switch info, err := os.Stat(path); {
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%w: this is not a regular file; sqlite: takes the path of one, such as state.db", store.ErrInvalid)
	case err == nil && info.Size() == 1: // SQLite would take it for empty, and overwrite it
		return fmt.Errorf("%w: file is not a database", store.ErrDamaged)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case mustExist:
		return errNoStore
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close() // SQLite syncs the folder when it adds the log
}

// makeFolder is os.MkdirAll that also syncs each new folder into its parent.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	_ = backend.SyncFolder(parent) // some file systems cannot
	return nil
}
