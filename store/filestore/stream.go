package filestore

import (
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

// A stream is what one handle knows of one key.
type stream struct {
	*folder
	key, dir           string
	logPath, statePath string

	inUse chan struct{} // full while a goroutine uses the fields below
	// The log stays open between calls, so that no new file can get its inode.
	// One stat can then show that log is current.
	log          *logFile // nil if there is none or it is not loaded
	logInfo      fs.FileInfo
	hashed       version // the editable file as last read
	compactAt    int64   // after a failed compaction, the size at which to try again
	compactAfter uint64  // or, if a damaged record was the cause, its Seq
	lastSurvey   *survey
	called       time.Time // when the present call began to wait for its turn
	waiter       backend.LockWaiter
}

func (s *folder) newStream(key, dir string) *stream {
	st := &stream{folder: s, key: key, dir: dir, inUse: make(chan struct{}, 1)}
	st.logPath, st.statePath, st.hashed.stamp = st.path(logName), st.path(stateName), noFile
	return st
}

func (st *stream) path(name string) string { return filepath.Join(st.dir, name) }

// current reports whether the loaded log is the one on the disk, unchanged.
func (st *stream) current() bool {
	if st.log == nil {
		return false
	}
	info, err := st.disk.Stat(st.logPath)
	return err == nil && st.disk.SameFile(info, st.logInfo) && stampOf(info) == stampOf(st.logInfo)
}

// absent reports whether the key has no log, and no file that would show a
// creation or deletion under way or cut off.
func (st *stream) absent() bool {
	if _, err := st.disk.Stat(st.dir); missing(err) {
		return true
	}
	for _, name := range []string{logName, lockName, logTempName, stateTempName} {
		if _, err := st.disk.Stat(st.path(name)); !missing(err) {
			return false
		}
	}
	return true
}

func (st *stream) unload() {
	if st.log != nil {
		_ = st.log.file.Close() // its writes are synced, or the backlog will sync them by path
		st.log = nil
	}
}

// The methods below need the key's lock.

// refresh brings st.log up to date and clears up after a writer that died.
func (st *stream) refresh() error {
	if st.current() {
		return nil
	}
	for _, name := range []string{logTempName, stateTempName} {
		err := remove(st.disk, st.path(name))
		if err == nil {
			err = st.disk.SyncDir(st.dir) // it may hold Data that is erased later
		}
		if unlessMissing(err) != nil {
			return err
		}
	}
	return st.load()
}

// load opens the log, if there is one, and makes all that it shows durable.
func (st *stream) load() error {
	st.unload()
	f, err := st.disk.Open(st.logPath, os.O_RDWR)
	if err != nil {
		return unlessMissing(err)
	}
	l := &logFile{file: f, path: st.logPath, lastSurvey: &st.lastSurvey}
	if err := st.restore(l); err != nil {
		return errors.Join(err, f.Close())
	}
	st.log = l
	return nil
}

// restore reads a log that was just opened, and finishes whatever its last writer
// left undone: syncing its folders, and the appends past the synced offset.
func (st *stream) restore(l *logFile) error {
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	if err := l.readTip(st.key, info.Size()); err != nil {
		return err
	}
	if l.pendingSync != syncNothing {
		for dir := st.dir; ; dir = filepath.Dir(dir) {
			if err := st.disk.SyncDir(dir); err != nil {
				return err
			}
			if l.pendingSync == syncFolder || dir == st.root {
				break
			}
		}
		l.pendingSync = syncNothing
		if l.unmended {
			return l.file.Sync() // a damaged log stays as it is until a write
		}
		if err := l.markSynced(); err != nil {
			return err
		}
	}
	if err := l.replay(info.Size()); err != nil {
		return err
	}
	if l.end < info.Size() {
		st.logger.Warn("dropped an unfinished append", "path", l.path, "bytes", info.Size()-l.end)
	}
	return nil
}

func (st *stream) head() store.Record {
	if st.log == nil {
		return store.Record{}
	}
	return st.log.head
}

func (st *stream) lostHead() error {
	if st.log == nil {
		return nil
	}
	return st.log.lostHead
}

func (st *stream) versions() []version {
	if st.log == nil {
		return nil
	}
	return st.log.versions
}

// append is Store.Append after its checks. It also replaces the editable file,
// unless file is nil.
func (st *stream) append(records []store.Record, prune store.Prune, file *store.File) error {
	deferSync := st.relaxed && st.syncLater(st.key)
	var err error
	if file == nil {
		err = st.commit(records, prune, st.versions(), deferSync)
	} else {
		err = st.commitWithFile(records, prune, *file, deferSync)
	}
	if err == nil {
		st.compact()
	}
	return err
}

// needsNewLog reports whether an append keeps none of the present log.
func (st *stream) needsNewLog(records []store.Record, prune store.Prune) bool {
	return st.log == nil || prune.Before >= records[0].Seq
}

func (st *stream) commit(records []store.Record, prune store.Prune, versions []version, deferSync bool) error {
	if !st.needsNewLog(records, prune) {
		return st.log.append(records, prune, versions, deferSync)
	}
	kept := records[max(prune.Before, records[0].Seq)-records[0].Seq:]
	return st.rewrite(kept[0].Seq, versions, func(a *appender) error { return a.add(kept...) })
}

func (st *stream) commitWithFile(records []store.Record, prune store.Prune, file store.File, deferSync bool) error {
	purge := st.needsNewLog(records, prune) && prune.Before > 0
	staged, err := st.stage(file, deferSync)
	var fileErr error
	if err == nil {
		err = st.commit(records, prune, staged.versions, deferSync)
		fileErr = staged.waitForTemp()
	}
	if err == nil && fileErr == nil {
		fileErr = st.publish(staged.old, file.Data != nil, purge)
	}
	if err == nil && fileErr != nil {
		st.logger.Warn("the write is stored, but its editable file is out of date", "path", st.statePath, "error", fileErr)
	}
	if err != nil || fileErr != nil {
		_ = st.disk.Remove(st.path(stateTempName)) // or else the next load does
	}
	return err
}

// compact drops the pruned and erased bytes once they outweigh the rest.
func (st *stream) compact() {
	old := st.log
	if old == nil || !old.needsCompaction() || old.end < st.compactAt && old.first <= st.compactAfter {
		return
	}
	st.compactAt = 0
	if next, err := st.rewriteKept(); err != nil {
		st.compactAt, st.compactAfter = old.end+old.end/4, math.MaxUint64
		if isDamage(err) {
			st.compactAfter = next
		}
		st.logger.Warn("could not compact a log", "path", st.logPath, "error", err)
	}
}

// rewriteKept replaces the log with one of the records that it keeps. If it fails,
// next is the Seq of the first that it did not copy.
func (st *stream) rewriteKept() (next uint64, err error) {
	old := st.log
	if next = old.first; old.lostHead != nil {
		return next, old.lostHead
	}
	err = st.rewrite(old.first, old.versions, func(a *appender) error {
		return old.walk(old.first, func(f frame) (bool, error) {
			r, err := old.read(f, true)
			if err != nil {
				return false, err
			}
			next++
			return true, a.add(r)
		})
	})
	return next, err
}

// rewrite atomically replaces or creates the log, with the records from base on
// that fill adds.
func (st *stream) rewrite(base uint64, versions []version, fill func(*appender) error) error {
	h := header{version: formatVersion, key: st.key, salt: rand.Uint32(), base: base, pendingSync: syncFolder}
	if st.log == nil {
		h.pendingSync = syncParents
	}
	temp := st.path(logTempName)
	err := writeFile(st.disk, temp, os.O_TRUNC, func(f file) error {
		a := (&logFile{file: f, path: temp, header: h, tip: tip{end: h.start()}}).appender()
		if err := fill(a); err != nil {
			return err
		}
		t, err := a.finish(commit{first: base, firstAt: h.start(), versions: versions}, nil)
		if err != nil {
			return err
		}
		h.synced = t.at
		if _, err := f.WriteAt(h.encode(), 0); err != nil {
			return err
		}
		return f.Sync()
	})
	if err == nil {
		st.unload() // Windows cannot replace an open file
		st.lastSurvey = nil
		err = rename(st.disk, temp, st.logPath)
	}
	if err != nil {
		_ = st.disk.Remove(temp) // or else the next load does
		return err
	}
	return mayHaveWritten(st.load())
}

// delete removes the editable file before the log, since a file that a crash left
// without a log would count as an edit. unlockAndRemove makes the removal durable.
func (st *stream) delete() error {
	old, err := st.inspect()
	if err != nil {
		return err
	}
	old.setAside = old.setAside || old.edited
	if err = st.publish(old, false, true); err == nil {
		st.unload()
		err = remove(st.disk, st.logPath)
	}
	if err != nil && old.stamp != noFile {
		if now, _ := st.stampNow(); now == noFile {
			return mayHaveWritten(err) // the stream is still there, but its file is gone
		}
	}
	return err
}
