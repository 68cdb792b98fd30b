package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/mcpstate/mcpstate/store"
)

const (
	formatVersion = 1
	formatLine    = "mcpstate file store, format %d\n"
)

// prepare checks the store's folder, and creates it unless it must exist.
func (s *folder) prepare() error {
	if info, err := s.disk.Stat(s.root); err == nil && !info.IsDir() {
		return fmt.Errorf("%w: %s is a file, and a file: store is a folder; name a folder, or use sqlite: for a store in one file; "+
			"Manager.Adopt and 'mcpstate import' take over a state.json",
			store.ErrInvalid, s.root)
	}
	path := filepath.Join(s.root, formatName)
	text, err := readFile(s.disk, path, 256)
	if unlessMissing(err) != nil {
		return err
	}
	line := fmt.Appendf(nil, formatLine, formatVersion)
	// Only a part of the line, or none, means that a creation is under way or was cut off.
	written := bytes.TrimRight(text, "\x00")
	unfinished := len(written) < len(line) && bytes.HasPrefix(line, written)
	if !unfinished {
		return checkFormat(path, string(text))
	}
	if s.mustExist {
		return fmt.Errorf("%w: there is no file store at %s", store.ErrNotFound, s.root)
	}
	if err := s.disk.MkdirAll(s.root); err != nil {
		return fmt.Errorf("create the store's folder: %w", err)
	}
	// Another process may have created any of the parents and not synced it yet.
	for dir := s.root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		err := s.disk.SyncDir(filepath.Dir(dir))
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	// Racing processes write the same bytes, so this needs no lock.
	err = writeFile(s.disk, path, 0, func(f file) error {
		if _, err := f.WriteAt(line, 0); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	return s.disk.SyncDir(s.root)
}

func checkFormat(path, text string) error {
	var version int
	if _, err := fmt.Sscanf(text, formatLine, &version); err != nil || version < 1 {
		return fmt.Errorf("%w: %s does not name a format version", store.ErrDamaged, path)
	}
	return checkVersion(path, version)
}

func checkVersion(path string, version int) error {
	if version > formatVersion {
		return fmt.Errorf("%s has format %d and this program reads up to %d: %w", path, version, formatVersion, store.ErrNewerFormat)
	}
	return nil
}
