package sqlitestore

import "os"

// A version is the header of SQLite's wal-index, the -shm file, which every
// commit of any process rewrites before it returns. SQLite compares the same
// bytes to validate its own page cache. The zero version is unknown.
type version [48]byte

// readVersion takes one system call, where a query takes several and two locks.
func readVersion(index *os.File) version {
	// The file starts with two copies, which differ while they are being written.
	var copies [2 * len(version{})]byte
	if _, err := index.ReadAt(copies[:], 0); err != nil {
		return version{}
	}
	v := version(copies[:])
	// The log's random salt is what keeps a header from ever coming back.
	if salt := [8]byte(v[32:]); v != version(copies[len(v):]) || salt == [8]byte{} {
		return version{}
	}
	return v
}
