package filestore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpstate/mcpstate/internal/backend"
)

const onWindows = runtime.GOOS == "windows"

// A disk is every file operation of the store, so that tests can simulate
// failures and power loss.
type disk interface {
	Open(path string, flag int) (file, error)
	Stat(path string) (fs.FileInfo, error)
	SameFile(a, b fs.FileInfo) bool
	ReadDir(path string) ([]fs.DirEntry, error)
	MkdirAll(path string) error
	Rename(from, to string) error
	Remove(path string) error
	RemoveDir(path string) error
	SetTime(path string, modified time.Time) error
	SyncFile(path string) error
	SyncDir(path string) error
	// StartSync syncs and closes f while the caller goes on. The caller must call wait.
	StartSync(f file) (wait func() error)
	// TryLock creates and locks a file. It returns nil if another holds it.
	TryLock(path string) (io.Closer, error)
}

type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
	Stat() (fs.FileInfo, error)
}

type osDisk struct{}

func (osDisk) Open(path string, flag int) (file, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (osDisk) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (osDisk) SameFile(a, b fs.FileInfo) bool             { return os.SameFile(a, b) }
func (osDisk) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (osDisk) MkdirAll(path string) error                 { return os.MkdirAll(path, 0o700) }
func (osDisk) Rename(from, to string) error               { return os.Rename(from, to) }
func (osDisk) Remove(path string) error                   { return os.Remove(path) }
func (osDisk) RemoveDir(path string) error                { return syscall.Rmdir(path) }

func (osDisk) SetTime(path string, modified time.Time) error {
	return os.Chtimes(path, time.Time{}, modified)
}

func (osDisk) SyncFile(path string) error { return backend.SyncFile(path) }

func (osDisk) SyncDir(path string) error {
	err := backend.SyncFolder(path)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some network and FUSE file systems cannot sync a folder
	}
	return err
}

func (osDisk) StartSync(f file) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- errors.Join(f.Sync(), f.Close()) }()
	return func() error { return <-done }
}

func (osDisk) TryLock(path string) (io.Closer, error) {
	lock := flock.New(path)
	if ok, err := lock.TryLock(); !ok {
		return nil, err
	}
	// A lock on a file that Delete has just removed excludes nobody.
	held, err := lock.Stat()
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if named, err := os.Stat(path); err != nil || !os.SameFile(held, named) {
		return nil, errors.Join(unlessMissing(err), lock.Close())
	}
	return lock, nil
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func unlessMissing(err error) error {
	if missing(err) {
		return nil
	}
	return err
}

// whileBusy repeats op for up to two seconds while another program, such as an
// editor or a virus scanner, holds its file.
func whileBusy(op func() error) error {
	const accessDenied, sharingViolation = syscall.Errno(5), syscall.Errno(32)
	pauses, deadline := backend.Backoff{First: 2 * time.Millisecond, Max: 500 * time.Millisecond}, time.Now().Add(2*time.Second)
	for retry := 0; ; retry++ {
		err := op()
		busy := errors.Is(err, syscall.EBUSY) ||
			onWindows && (errors.Is(err, accessDenied) || errors.Is(err, sharingViolation))
		if !busy || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pauses.Pause(retry))
	}
}

func rename(d disk, from, to string) error {
	return whileBusy(func() error { return d.Rename(from, to) })
}

func remove(d disk, path string) error {
	return whileBusy(func() error { return d.Remove(path) })
}

// readFile returns up to limit bytes from the start of a file.
func readFile(d disk, path string, limit int64) ([]byte, error) {
	f, err := d.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, limit)
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// writeFile opens or creates a file, lets fill write it, and closes it.
func writeFile(d disk, path string, flag int, fill func(file) error) error {
	f, err := d.Open(path, os.O_RDWR|os.O_CREATE|flag)
	if err != nil {
		return err
	}
	return errors.Join(fill(f), f.Close())
}
