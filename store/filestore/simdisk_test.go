package filestore

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A simDisk is a file system in memory that promises no more than POSIX does:
// a power loss keeps any subset of the sectors and the folder entries that were
// not synced. It serves one goroutine at a time, and its locks exclude nobody.
type simDisk struct {
	root *node
	tick time.Duration // of file times
	// before runs ahead of each change or sync, and may fail it.
	before func(op, path string) error
	// ignores says which syncs do nothing, to plant a fault.
	ignores func(op, path string) bool

	reads, bytesRead, bytesWritten, stats, open int
}

// An image is the content of a file or a folder.
type image struct {
	data     []byte
	modified time.Time
	entries  map[string]*node // nil in a file
}

type node struct {
	image
	durable image
	pending []change
}

// A change reaches the medium whole or not at all.
type change struct {
	apply        func(*image) // to a file
	link, unlink string       // in a folder
	target       *node
}

func (c change) to(im *image) {
	if c.apply != nil {
		c.apply(im)
		return
	}
	delete(im.entries, c.unlink)
	if c.target != nil {
		im.entries[c.link] = c.target
	}
}

func (n *node) change(c change) {
	c.to(&n.image)
	n.pending = append(n.pending, c)
}

func newDir() *node {
	return &node{image: image{entries: map[string]*node{}}, durable: image{entries: map[string]*node{}}}
}

func newSimDisk(tick time.Duration) *simDisk { return &simDisk{root: newDir(), tick: tick} }

// afterKill returns a copy of the disk as a killed process leaves it.
func (d *simDisk) afterKill() *simDisk {
	copies := map[*node]*node{nil: nil}
	var copyNode func(*node) *node
	copyImage := func(im image) image {
		im.data, im.entries = bytes.Clone(im.data), maps.Clone(im.entries)
		for name, n := range im.entries {
			im.entries[name] = copyNode(n)
		}
		return im
	}
	copyNode = func(n *node) *node {
		if _, ok := copies[n]; !ok {
			c := &node{image: copyImage(n.image), durable: copyImage(n.durable), pending: slices.Clone(n.pending)}
			for i := range c.pending {
				c.pending[i].target = copyNode(c.pending[i].target)
			}
			copies[n] = c
		}
		return copies[n]
	}
	return &simDisk{root: copyNode(d.root), tick: d.tick, ignores: d.ignores}
}

// afterPowerLoss returns a copy that has each unsynced change with a probability.
func (d *simDisk) afterPowerLoss(r *rand.Rand, probability float64) *simDisk {
	var lose func(*node)
	lose = func(n *node) {
		for _, c := range n.pending {
			if r.Float64() < probability {
				c.to(&n.durable)
			}
		}
		n.pending = nil
		n.image = image{bytes.Clone(n.durable.data), n.durable.modified, maps.Clone(n.durable.entries)}
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			lose(n.entries[name])
		}
	}
	d = d.afterKill()
	lose(d.root)
	return d
}

// files returns the content of every file, by its name.
func (d *simDisk) files() map[string][]byte {
	files := map[string][]byte{}
	var visit func(*node)
	visit = func(dir *node) {
		for name, n := range dir.entries {
			if visit(n); n.entries == nil {
				files[name] = n.data
			}
		}
	}
	visit(d.root)
	return files
}

func (d *simDisk) step(op, path string) error {
	if d.before == nil {
		return nil
	}
	return d.before(op, path)
}

func segments(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == filepath.Separator })
}

func (d *simDisk) find(path string) (*node, error) {
	n := d.root
	for _, name := range segments(path) {
		if n = n.entries[name]; n == nil {
			return nil, &fs.PathError{Op: "find", Path: path, Err: fs.ErrNotExist}
		}
	}
	return n, nil
}

// modify applies a change to the folder that holds path.
func (d *simDisk) modify(op, path string, c change) error {
	dir, err := d.find(filepath.Dir(path))
	if err == nil {
		err = d.step(op, path)
	}
	if err == nil {
		dir.change(c)
	}
	return err
}

func (d *simDisk) Open(path string, flag int) (file, error) {
	n, err := d.find(path)
	if err != nil && flag&os.O_CREATE != 0 {
		n = &node{}
		err = d.modify("create", path, change{link: filepath.Base(path), target: n})
	}
	if err != nil {
		return nil, err
	}
	f := &simFile{d, n, path, sync.OnceFunc(func() { d.open-- })}
	if flag&os.O_TRUNC != 0 && len(n.data) > 0 {
		if err := f.Truncate(0); err != nil {
			return nil, err
		}
	}
	d.open++
	return f, nil
}

func (d *simDisk) TryLock(path string) (io.Closer, error) { return d.Open(path, os.O_CREATE) }
func (d *simDisk) SameFile(a, b fs.FileInfo) bool         { return a.Sys() == b.Sys() }

func (d *simDisk) Stat(path string) (fs.FileInfo, error) {
	d.stats++
	n, err := d.find(path)
	if err != nil {
		return nil, err
	}
	return simInfo{filepath.Base(path), n, n.image}, nil
}

func (d *simDisk) ReadDir(path string) (entries []fs.DirEntry, err error) {
	dir, err := d.find(path)
	if err != nil {
		return nil, err
	}
	for name, n := range dir.entries {
		entries = append(entries, fs.FileInfoToDirEntry(simInfo{name, n, n.image}))
	}
	return entries, nil
}

func (d *simDisk) MkdirAll(path string) error {
	if _, err := d.find(path); err == nil {
		return nil
	}
	if err := d.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return d.modify("mkdir", path, change{link: filepath.Base(path), target: newDir()})
}

func (d *simDisk) Rename(from, to string) error {
	n, err := d.find(from)
	if err != nil {
		return err
	}
	return d.modify("rename", to, change{unlink: filepath.Base(from), link: filepath.Base(to), target: n})
}

func (d *simDisk) RemoveDir(path string) error { return d.Remove(path) }

func (d *simDisk) Remove(path string) error {
	n, err := d.find(path)
	if err != nil {
		return err
	}
	if len(n.entries) > 0 {
		return syscall.ENOTEMPTY
	}
	return d.modify("remove", path, change{unlink: filepath.Base(path)})
}

func (d *simDisk) SetTime(path string, modified time.Time) error {
	n, err := d.find(path)
	if err == nil {
		err = d.step("settime", path)
	}
	if err == nil {
		n.change(change{apply: func(im *image) { im.modified = modified.Truncate(d.tick) }})
	}
	return err
}

func (d *simDisk) SyncFile(path string) error { return d.syncPath("sync", path) }
func (d *simDisk) SyncDir(path string) error  { return d.syncPath("syncdir", path) }

// StartSync syncs as late as it may, so that a power loss can come before it.
func (d *simDisk) StartSync(f file) (wait func() error) {
	return func() error { return errors.Join(f.Sync(), f.Close()) }
}

func (d *simDisk) syncPath(op, path string) error {
	n, err := d.find(path)
	if err != nil {
		return err
	}
	return d.sync(op, path, n)
}

func (d *simDisk) sync(op, path string, n *node) error {
	if err := d.step(op, path); err != nil {
		if n.entries == nil {
			n.pending = nil // as Linux does: the next sync succeeds without writing them
		}
		return err
	}
	if d.ignores == nil || !d.ignores(op, path) {
		for _, c := range n.pending {
			c.to(&n.durable)
		}
		n.pending = nil
	}
	return nil
}

type simFile struct {
	disk  *simDisk
	node  *node
	path  string
	close func()
}

func (f *simFile) Close() error               { f.close(); return nil }
func (f *simFile) Sync() error                { return f.disk.sync("sync", f.path, f.node) }
func (f *simFile) Stat() (fs.FileInfo, error) { return simInfo{"", f.node, f.node.image}, nil }

func (f *simFile) ReadAt(b []byte, at int64) (int, error) {
	n := copy(b, f.node.data[min(at, int64(len(f.node.data))):])
	f.disk.reads++
	f.disk.bytesRead += n
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (f *simFile) WriteAt(b []byte, at int64) (int, error) {
	const sector = 512
	err := f.disk.step("write", f.path)
	if err != nil && len(b) > sector {
		b = b[:len(b)/2] // a full disk takes a part
	} else if err != nil {
		return 0, err
	}
	f.disk.bytesWritten += len(b)
	for rest, next := bytes.Clone(b), int(at); len(rest) > 0; {
		part, at := rest[:min(len(rest), sector-next%sector)], next
		f.modify(func(im *image) {
			im.resize(max(len(im.data), at+len(part)))
			copy(im.data[at:], part)
		})
		rest, next = rest[len(part):], next+len(part)
	}
	return len(b), err
}

func (f *simFile) Truncate(size int64) error {
	err := f.disk.step("truncate", f.path)
	if err == nil {
		f.modify(func(im *image) { im.resize(int(size)) })
	}
	return err
}

func (f *simFile) modify(apply func(*image)) {
	now := time.Now().Truncate(f.disk.tick)
	f.node.change(change{apply: func(im *image) { apply(im); im.modified = now }})
}

func (im *image) resize(size int) {
	im.data = append(im.data, make([]byte, max(0, size-len(im.data)))...)[:size]
}

type simInfo struct {
	name string
	node *node
	image
}

func (i simInfo) Name() string       { return i.name }
func (i simInfo) Size() int64        { return int64(len(i.data)) }
func (i simInfo) ModTime() time.Time { return i.modified }
func (i simInfo) IsDir() bool        { return i.entries != nil }
func (i simInfo) Sys() any           { return i.node }

func (i simInfo) Mode() fs.FileMode {
	if i.IsDir() {
		return fs.ModeDir
	}
	return 0
}
