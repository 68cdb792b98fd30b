package filestore

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate/store"
)

func FuzzNamesAreSafeDistinctAndListed(f *testing.F) {
	long := strings.Repeat("É", 400)
	for _, pair := range [][2]string{
		{"a", "A"}, {"^a", "A"}, {"é", "e\u0301"}, {"../..", "."}, {"con", "nul.txt"}, {"a/state.json", "a"},
		{"%41", `a\b:*?`}, {"a.", "a "}, {long, long + "/x"}, {long + "/" + long + "/a", long + "/" + long + "/b"},
		{strings.Repeat("a/", 1199) + "b", strings.Repeat("a/", 1199) + "c"},
	} {
		f.Add(pair[0], pair[1])
	}
	portable := regexp.MustCompile(`^[a-z0-9_@%^=-]{1,128}$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if segment, ok := segmentOf(a); ok && nameOf(segment) != a {
			t.Errorf("%q passes for the name of %q", a, segment)
		}
		if store.CheckKey(a) != nil || store.CheckKey(b) != nil || a == b {
			return
		}
		s := mustSim(t, newSimDisk(time.Nanosecond), false)
		for _, key := range []string{a, b} {
			dir := folderOf(key)
			for _, name := range segments(dir) {
				if !portable.MatchString(name) || devicePattern.MatchString(name) || len(dir) > maxPath+1+maxName {
					t.Fatalf("%q has the unsafe folder %q", key, dir)
				}
			}
			add(t, s, key, 1, "x")
			keys, err := s.Keys(t.Context(), key, "", 1)
			if must(t, err); len(keys) != 1 || keys[0] != key {
				t.Fatalf("Keys(%q) = %q", key, keys)
			}
		}
		keys, err := s.Keys(t.Context(), "", "", 0)
		if must(t, err); len(keys) != 2 || keys[0] != min(a, b) || keys[1] != max(a, b) {
			t.Errorf("Keys = %q", keys)
		}
	})
}

// FuzzLogReader overwrites a part of a log, and may then repair the checksums of
// its frames, so as to reach the checks behind them.
func FuzzLogReader(f *testing.F) {
	good := newSimDisk(time.Nanosecond)
	s := mustSim(f, good, false)
	for seq := uint64(1); seq <= 5; seq++ {
		addFile(f, s, seq, store.File{Data: []byte("file")})
	}
	must(f, s.Append(f.Context(), key, "id5", one(6, "data"), store.Prune{Before: 2, Erase: []uint64{3}}))
	l := s.streams.Peek(key).log
	var frames []frame
	for at := l.start(); at < l.end; at = frames[len(frames)-1].end() {
		next, err := l.frame(at, l.end)
		must(f, err)
		frames = append(frames, next)
		for _, field := range []int64{0, 1, 9, 17, 26, 30, frameSize, frameSize + 8} {
			f.Add(uint16(at+field), []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f}, true, at%2 == 0)
		}
	}
	f.Add(uint16(l.end), []byte("a torn tail"), false, false)
	f.Add(uint16(frames[1].at+35), []byte{0x27}, true, true)        // a commit that claims 40 TB
	f.Add(uint16(frames[0].at+32), []byte{0x30, 0xff}, true, false) // a record of 4 GB, which is then erased

	f.Fuzz(func(t *testing.T, at uint16, patch []byte, reseal, unmark bool) {
		d := good.afterKill()
		n, _ := d.find(filepath.Join(simRoot, key, logName))
		if unmark {
			copy(n.data[syncedOffsetAt:], encodeSyncedOffset(frames[1].at, syncNothing))
		}
		start := int(at) % (len(n.data) + 1)
		n.resize(max(len(n.data), start+len(patch)))
		copy(n.data[start:], patch)
		for _, f := range frames {
			if b := n.data[f.at:]; reseal {
				le.PutUint32(b[38:], checksum(n.data[f.at+frameSize:f.dataAt()]))
				le.PutUint32(b[46:], frameSum(b, l.salt, f.at))
			}
		}
		s := mustSim(t, d, false)
		page, readErr := s.Read(t.Context(), key, 0, store.ReadOptions{})
		for i, r := range page {
			intact := r.ID == id(r.Seq) && string(r.Meta) == "meta" && (r.Data == nil || bytes.Equal(r.Data, []byte("data")))
			if r.Seq != page[0].Seq+uint64(i) || !reseal && !intact {
				t.Errorf("record %d is %+v", i, r)
			}
		}
		head, err := s.Head(t.Context(), key, "")
		if err == nil {
			err = s.Append(t.Context(), key, head.ID, one(head.Seq+1, "x"), store.Prune{Before: head.Seq, Erase: []uint64{1, head.Seq}})
		}
		for _, err := range []error{readErr, err} {
			if err != nil && !errors.Is(err, store.ErrDamaged) && !reseal {
				t.Errorf("got %v, want damage reported", err)
			}
		}
		if len(n.data) > start+len(patch)+1<<20 {
			t.Errorf("the log has grown to %d bytes", len(n.data))
		}
	})
}
