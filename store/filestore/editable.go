package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/mcpstate/mcpstate/store"
)

const (
	// backdating is how far back a written file is dated, so that a later save has
	// another time. It exceeds the coarsest step of file times, FAT's two seconds.
	backdating = 3 * time.Second
	// maxVersions is how many renames share one sync of the folder.
	maxVersions = 8
)

// The origins of a version.
const (
	written  = 'W'
	adopted  = 'A'
	rejected = 'R' // to be set aside when it is replaced
)

// A stamp is a file's size and modification time.
type stamp struct{ size, modified int64 }

var noFile = stamp{size: -1}

func stampOf(info fs.FileInfo) stamp { return stamp{info.Size(), info.ModTime().UnixNano()} }

// A version is one content of the editable file that the log accounts for.
type version struct {
	stamp
	digest digest
	origin byte
}

// A fileState is the editable file as it was found on disk.
type fileState struct {
	version
	listed   bool   // it is one of the log's versions
	edited   bool   // a person has changed it
	setAside bool   // it must be kept under another name when it is replaced
	data     []byte // of an edit
}

func (st *stream) stampNow() (stamp, error) {
	info, err := st.disk.Stat(st.statePath)
	if err != nil {
		return noFile, unlessMissing(err)
	}
	if !info.Mode().IsRegular() {
		return noFile, fmt.Errorf("%s is not a regular file; move it away", st.statePath)
	}
	return stampOf(info), nil
}

// checkStamp reports whether the file's stamp alone shows that it is no edit.
func (st *stream) checkStamp() (found fileState, ok bool, err error) {
	if found.stamp, err = st.stampNow(); err != nil || found.stamp == noFile {
		return found, err == nil, err
	}
	for _, v := range st.versions() {
		if v.stamp == found.stamp && v.origin == written {
			return fileState{version: v, listed: true}, true, nil
		}
	}
	if st.hashed.stamp == found.stamp {
		found = st.classify(st.hashed)
		return found, !found.edited, nil
	}
	return found, false, nil
}

// inspect returns the state of the file, and reads it only if its stamp is not enough.
func (st *stream) inspect() (fileState, error) {
	started := time.Now()
	found, ok, err := st.checkStamp()
	if ok || err != nil {
		return found, err
	}
	data, err := readFile(st.disk, st.statePath, found.size)
	if err != nil {
		return fileState{version: version{stamp: noFile}}, unlessMissing(err)
	}
	found = st.classify(version{stamp: found.stamp, digest: digestOf(data)})
	found.data = data
	// Remember the digest only for an old file: a recent one could be saved again
	// with the same stamp.
	if found.modified <= started.Add(-backdating).UnixNano() {
		st.hashed = found.version
	}
	return found, nil
}

// classify compares a file that was read with the versions that the log lists.
func (st *stream) classify(found version) fileState {
	versions := st.versions()
	for _, v := range slices.Backward(versions) {
		if v.stamp == found.stamp && v.digest == found.digest {
			return fileState{version: v, listed: true, setAside: v.origin == rejected}
		}
	}
	// Copying the store, or saving without a change, alters only the time.
	unchanged := len(versions) > 0 && versions[len(versions)-1].digest == found.digest
	return fileState{version: found, edited: !unchanged}
}

// A staging is the next editable file, ready for the commit of an AppendFile.
type staging struct {
	old      fileState // the file to be replaced
	versions []version // those that a crash could leave in its place
	// waitForTemp ends the sync of the next file. Only the rename needs that, so it
	// runs beside the log's sync, and a write waits for the disk once, not twice.
	waitForTemp func() error
}

// stage does all that comes before the commit. Unless it fails, the caller must call waitForTemp.
func (st *stream) stage(next store.File, deferSync bool) (s staging, err error) {
	if s.old, err = st.inspect(); err != nil {
		return s, err
	}
	if s.old.edited && s.old.digest.String() != next.Replaces {
		return s, st.editConflict()
	}
	s.versions = slices.Clone(st.versions())
	unlisted := !s.old.listed && s.old.stamp != noFile
	if unlisted {
		if s.old, err = st.adopt(s.old, next.SetAside); err != nil {
			return s, err
		}
		s.versions = append(s.versions, s.old.version)
	}
	if unlisted || len(s.versions) >= maxVersions {
		if !deferSync {
			if err := st.disk.SyncDir(st.dir); err != nil {
				return s, err
			}
		}
		// The folder is synced, so a power loss can bring back no other version.
		s.versions = slices.DeleteFunc(s.versions, func(v version) bool { return v.stamp != s.old.stamp })
		s.versions = s.versions[max(0, len(s.versions)-maxVersions):] // a coarse clock repeats stamps
	}
	staged := version{stamp: noFile, origin: written}
	s.waitForTemp = func() error { return nil }
	if next.Data != nil {
		staged.digest = digestOf(next.Data)
		staged.stamp, s.waitForTemp, err = st.writeTemp(next.Data, deferSync)
	}
	s.versions = append(s.versions, staged)
	return s, err
}

func (st *stream) editConflict() error {
	return fmt.Errorf("%w: %s was edited", store.ErrConflict, st.statePath)
}

// adopt makes a version of a file that the store did not write. It syncs the file,
// so that it is recognised after a crash, and back-dates it, so that saving the
// same text again counts as a new edit.
func (st *stream) adopt(old fileState, setAside bool) (fileState, error) {
	// Its time must differ from that of every version, and of the next one.
	oldest := time.Now().Add(-backdating).UnixNano()
	for _, v := range st.versions() {
		if v.stamp != noFile {
			oldest = min(oldest, v.modified)
		}
	}
	_ = st.disk.SetTime(st.statePath, time.Unix(0, oldest).Add(-backdating)) // only its owner may
	st.hashed.stamp = noFile
	if err := st.disk.SyncFile(st.statePath); unlessMissing(err) != nil {
		return old, err
	}
	again, err := st.inspect()
	if err != nil {
		return old, err
	}
	if again.digest != old.digest {
		return old, st.editConflict()
	}
	again.origin = adopted
	again.setAside = setAside && old.edited
	if again.setAside {
		again.origin = rejected
	}
	return again, nil
}

// writeTemp writes the next file and starts its sync. wait returns once it is closed.
func (st *stream) writeTemp(data []byte, deferSync bool) (s stamp, wait func() error, err error) {
	temp := st.path(stateTempName)
	f, err := st.disk.Open(temp, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return s, nil, err
	}
	var info fs.FileInfo
	if _, err = f.WriteAt(data, 0); err == nil {
		err = st.disk.SetTime(temp, time.Now().Add(-backdating))
	}
	if err == nil {
		info, err = f.Stat() // the file system may have rounded the time
	}
	switch {
	case err != nil:
		return s, nil, errors.Join(err, f.Close())
	case deferSync:
		return stampOf(info), f.Close, nil
	}
	return stampOf(info), st.disk.StartSync(f), nil
}

// publish replaces old with the staged file, or removes it if none is staged.
// With purge, it syncs the folder so that no power loss brings the old content back.
func (st *stream) publish(old fileState, staged, purge bool) error {
	now, err := st.stampNow()
	switch {
	case err != nil:
		return err
	case now == noFile:
	case now != old.stamp:
		// Editors take no lock. This save stays, and is the next call's edit.
		return st.editConflict()
	case old.setAside:
		err = st.moveAside()
	case !staged:
		err = remove(st.disk, st.statePath)
	}
	if err == nil && staged {
		err = rename(st.disk, st.path(stateTempName), st.statePath)
	}
	if err == nil && (purge || !staged) {
		err = st.disk.SyncDir(st.dir)
	}
	return err
}

func (st *stream) moveAside() error {
	now := time.Now()
	for at := now.UTC(); ; at = at.Add(time.Millisecond) {
		path := st.path("state.rejected-" + at.Format("20060102-150405.000") + ".json")
		if _, err := st.disk.Stat(path); err == nil {
			continue
		} else if !missing(err) {
			return err
		}
		if err := rename(st.disk, st.statePath, path); err != nil {
			return err
		}
		if err := st.disk.SyncDir(st.dir); err != nil {
			return err
		}
		_ = st.disk.SetTime(path, now) // so that it counts as an edit if it is moved back
		st.logger.Warn("set an edit aside", "path", path)
		return st.disk.SyncFile(path)
	}
}
