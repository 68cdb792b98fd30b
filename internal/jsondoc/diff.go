package jsondoc

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"strconv"
)

// Diff returns an RFC 6902 JSON Patch that turns from into a document [Equal] to
// to; it is [] if the two are Equal already. Array elements are matched by
// content, so an insertion or a removal is one operation wherever it is. The
// patch can have more operations than [Patch] takes at once.
//
// Each operation repeats its path, so many values under a long name could make a patch of
// any size. One that would dwarf the documents replaces the whole instead.
func Diff(from, to []byte) ([]byte, error) {
	patch, most := []byte("["), int(MaxDiffBytes(int64(len(from)+len(to))))
	d := differ{maxDepth: maxDepth, align: alignByContent, report: func(at []step, a, b value) {
		if len(patch) > most {
			return
		}
		op := "replace"
		if a == nil {
			op = "add"
		} else if b == nil {
			op = "remove"
		}
		_, path := pointers(at)
		patch = appendChild(patch, nil, value(`{"op":"`+op+`"`))
		patch = appendChild(patch, value(`"path"`), quote(path.String()))
		if b != nil {
			patch = appendChild(patch, value(`"value"`), b)
		}
		patch = append(patch, '}')
	}}
	if err := d.documents(from, to); err != nil {
		return nil, err
	}
	if len(patch) > most {
		whole, err := Compact(to)
		return fmt.Appendf(nil, `[{"op":"replace","path":"","value":%s}]`, whole), err
	}
	return append(patch, ']'), nil
}

// MaxDiffBytes returns the size at which [Diff] gives up, for documents of that size together.
func MaxDiffBytes(size int64) int64 { return 4<<20 + 16*size }

var hashSeed = maphash.MakeSeed()

func alignByContent(a, b []value) []run {
	return align(a, b, func(element value) uint64 {
		sum, _ := fingerprint(hashSeed, element)
		return sum
	})
}

// A differ reports each value that two documents disagree on, in their order. The
// value is nil in the document that lacks it.
type differ struct {
	maxDepth int // deeper values are compared whole, since each level scans all the text below it
	align    func(a, b []value) []run
	report   func(at []step, a, b value)
}

// A step leads to a member or an element.
type step struct {
	oldKey, newKey string // a member's name, or an element's index in each document
	inArray        bool
	element        value // as it is in the new document, if inArray
}

func pointers(at []step) (oldPath, newPath pointer) {
	for _, s := range at {
		oldPath, newPath = append(oldPath, s.oldKey), append(newPath, s.newKey)
	}
	return oldPath, newPath
}

func (d differ) documents(from, to []byte) error {
	a, err := Compact(from)
	if err != nil {
		return fmt.Errorf("old document: %w", err)
	}
	b, err := Compact(to)
	if err != nil {
		return fmt.Errorf("new document: %w", err)
	}
	d.values(nil, a, b)
	return nil
}

func (d differ) values(at []step, a, b value) {
	switch descend := len(at) < d.maxDepth; {
	case a == nil || b == nil:
		d.report(at, a, b)
	case bytes.Equal(a, b):
	case descend && a.isObject() && b.isObject():
		d.objects(at, a, b)
	case descend && a.isArray() && b.isArray():
		d.arrays(at, a.elements(), b.elements())
	case !equal(a, b):
		d.report(at, a, b)
	}
}

func (d differ) objects(at []step, a, b value) {
	unseen := b.members()
	for key, old := range Children(a) {
		d.values(append(at, step{oldKey: key, newKey: key}), old, unseen[key])
		delete(unseen, key)
	}
	for key, added := range Children(b) {
		if unseen[key] != nil {
			d.values(append(at, step{oldKey: key, newKey: key}), nil, added)
		}
	}
}

func (d differ) arrays(at []step, a, b []value) {
	i, j := 0, 0
	compare := func(was, is value) {
		if !bytes.Equal(was, is) {
			d.values(append(at, step{strconv.Itoa(i), strconv.Itoa(j), true, is}), was, is)
		}
	}
	// Between two runs, elements are compared in pairs, and the rest removed or added.
	// Those within a run are compared too, since equal hashes do not prove them equal.
	for _, next := range d.align(a, b) {
		for ; i < next.a && j < next.b; i, j = i+1, j+1 {
			compare(a[i], b[j])
		}
		for ; i < next.a; i++ {
			compare(a[i], nil)
		}
		for ; j < next.b; j++ {
			compare(nil, b[j])
		}
		for ; i < next.a+next.length; i, j = i+1, j+1 {
			compare(a[i], b[j])
		}
	}
}
