package filestore

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/mcpstate/mcpstate/store"
)

// A survey is what one pass over a log found. It takes the place of the skip list
// once a call has met damage.
type survey struct {
	of      fingerprint
	salt    uint32
	frames  []frame // all that can be decoded, in order
	records []frame // those of them that are records
	commits map[int64]commit
	erases  map[int64][]byte // the intact Data of commits, by their offsets
	end     int64            // the size that was surveyed
	faults  bool             // a frame or a commit is not as it was written
}

// A fingerprint tells whether a log has changed since its survey.
type fingerprint struct {
	stamp
	header [headerSize]byte
}

func isDamage(err error) bool { return errors.Is(err, store.ErrDamaged) }

// mendBit looks for the one bit of b whose flipping makes intact true. It leaves b
// as it was if there is none. The checksums tell any two such bits apart.
func mendBit(b []byte, intact func() bool) bool {
	for i := range b {
		for bit := byte(1); bit != 0; bit <<= 1 {
			if b[i] ^= bit; intact() {
				return true
			}
			b[i] ^= bit
		}
	}
	return false
}

// A window buffers the reads of a pass over a log. It keeps its first error.
type window struct {
	log      *logFile
	size, at int64
	buffer   []byte
	err      error
}

// bytes returns n bytes from an offset, or those that the log has. They are valid
// until the next call.
func (w *window) bytes(at, n int64) []byte {
	if n = min(n, w.size-at); n <= 0 || w.err != nil {
		return nil
	}
	if at < w.at || at+n > w.at+int64(len(w.buffer)) {
		size := int(min(max(n, 32<<10), w.size-at))
		w.at, w.buffer = at, slices.Grow(w.buffer[:0], size)[:size]
		if w.err = w.log.readAt(w.buffer, at); w.err != nil {
			return nil
		}
	}
	return w.buffer[at-w.at:][:n]
}

// frameAt decodes what may be a frame, whatever its kind byte, and returns the salt
// with which it would pass its check.
func frameAt(b []byte, at int64) (f frame, salt uint32, ok bool) {
	if len(b) < frameSize || le.Uint32(b[26:]) > store.MaxMetaBytes || le.Uint64(b[1:]) == 0 || le.Uint64(b[9:]) >= uint64(at) {
		return frame{}, 0, false
	}
	f, _ = decodeFrame(b, 0, at)
	return f, le.Uint32(b[46:]) ^ frameSum(b, 0, at), f.dataLen >= 0 && f.dataLen < 1<<48 && f.seq < 1<<63
}

// findSalt recovers the salt of a log whose header is lost, from two witnesses that
// agree. A copy of a log inside a payload is no witness, because its frames name
// offsets at which they are not.
func (w *window) findSalt() (salt uint32, found bool) {
	salts := map[int64]uint32{}
	for at := w.log.start(); at+frameSize <= w.size && w.err == nil; at++ {
		f, implied, ok := frameAt(w.bytes(at, frameSize), at)
		if !ok || f.dataAt() == at+frameSize || checksum(w.bytes(at+frameSize, f.dataAt()-at-frameSize)) != f.metaSum {
			continue
		}
		// Neither the header nor the first frame can be part of a payload.
		if first, ok := salts[w.log.start()]; implied == w.log.salt || ok && implied == first {
			return implied, true
		}
		if previous, ok := salts[f.prev]; ok && implied == previous {
			salt, found = implied, true // the last counts, since a commit follows every payload
		}
		salts[at] = implied
	}
	return salt, found
}

// surveyed returns the survey of a log's first size bytes, from the stream's cache if
// the file is unchanged. Unless hasSalt, it first recovers the salt.
func (l *logFile) surveyed(size int64, hasSalt bool) (*survey, error) {
	info, err := l.file.Stat()
	if err != nil {
		return nil, err
	}
	w := &window{log: l, size: min(size, info.Size())}
	s := &survey{of: fingerprint{stamp: stampOf(info)}, salt: l.salt, end: size, commits: map[int64]commit{}, erases: map[int64][]byte{}}
	if err := l.readAt(s.of.header[:min(w.size, headerSize)], 0); err != nil {
		return nil, err
	}
	if cached := *l.lastSurvey; cached != nil && cached.of == s.of && cached.end == size {
		return cached, nil
	}
	if !hasSalt {
		s.salt, hasSalt = w.findSalt()
	}
	if hasSalt {
		s.findFrames(w)
	}
	if w.err != nil {
		return nil, w.err
	}
	*l.lastSurvey = s
	return s, nil
}

// findFrames goes from frame to frame, and byte by byte over what is not one.
func (s *survey) findFrames(w *window) {
	for at, expected := w.log.start(), w.log.start(); at+frameSize <= w.size && w.err == nil; {
		var f frame
		b := w.bytes(at, frameSize)
		intact := func() bool {
			found, salt, ok := frameAt(b, at)
			f = found
			return ok && salt == s.salt
		}
		if !intact() {
			s.faults = true
			if at == expected {
				b = bytes.Clone(b)
			}
			if at != expected || !mendBit(b, intact) {
				at++
				continue
			}
		}
		kind := f.kind
		at, expected = f.end(), f.end()
		switch n := len(s.records); {
		case f.idLen == 0:
			f.kind = kindCommit
			if !s.addCommit(w, f) {
				at = f.at + frameSize // it may have been cut off, and an append have followed
			}
		case n > 0 && f.seq <= s.records[n-1].seq:
			s.faults = true
			continue
		default:
			if kind != kindErased || !allZero(w.bytes(f.dataAt(), min(f.dataLen, erasedSample))) {
				f.kind = kindRecord
			}
			s.records = append(s.records, f)
		}
		s.faults = s.faults || f.kind != kind
		s.frames = append(s.frames, f)
	}
}

// addCommit notes what a commit says, and reports whether its Meta could be read.
func (s *survey) addCommit(w *window, f frame) bool {
	if erase := w.bytes(f.dataAt(), f.dataLen); int64(len(erase)) == f.dataLen && checksum(erase) == f.dataSum {
		s.erases[f.at] = bytes.Clone(erase)
	} else {
		s.faults = true
	}
	meta := bytes.Clone(w.bytes(f.at+frameSize, int64(f.metaLen)))
	intact := func() bool { return checksum(meta) == f.metaSum }
	if !intact() {
		s.faults = true
		if !mendBit(meta, intact) {
			return false
		}
	}
	c, ok := decodeCommit(meta)
	if ok = ok && c.first <= f.seq; ok {
		s.commits[f.at] = c
	}
	return ok
}

// use makes calls find the records up to the tip through s.
func (l *logFile) use(s *survey) {
	l.survey, l.surveyedTo = s, l.last.seq
	for at, erase := range s.erases {
		if at < l.end {
			l.noteErased(erase)
		}
	}
}

// resurvey makes sure that the survey reaches the head.
func (l *logFile) resurvey() error {
	if l.covers(l.last.seq) {
		return nil
	}
	s, err := l.surveyed(l.end, true)
	if err == nil {
		l.use(s)
	}
	return err
}

func (l *logFile) covers(seq uint64) bool { return l.survey != nil && seq <= l.surveyedTo }

// lookUp returns the frame of a record from the survey. If the frame is lost it
// returns, with the error, one that has the Seq and the lowest offset possible.
func (l *logFile) lookUp(seq uint64) (frame, error) {
	records := l.survey.records
	i, found := slices.BinarySearchFunc(records, seq, func(f frame, seq uint64) int { return cmp.Compare(f.seq, seq) })
	if !found {
		lost := frame{seq: seq, at: l.start()}
		if i > 0 {
			lost.at = records[i-1].end()
		}
		return lost, l.damaged(lost.at)
	}
	f := records[i]
	if l.knownErased[f.at] {
		f.kind = kindErased
	}
	return f, nil
}

// recordAt returns the frame of the record at an offset that a commit names.
func (l *logFile) recordAt(at int64) (frame, error) {
	f, err := l.frame(at, l.end)
	if !isDamage(err) {
		return f, err
	}
	if err := l.resurvey(); err != nil {
		return frame{}, err
	}
	// A survey keeps a frame that runs past the log, but nothing may be written there.
	i, found := slices.BinarySearchFunc(l.survey.records, at, func(f frame, at int64) int { return cmp.Compare(f.at, at) })
	if found && l.survey.records[i].end() <= l.end {
		return l.survey.records[i], nil
	}
	return frame{}, err
}
