package filestore

import (
	"slices"

	"github.com/mcpstate/mcpstate/store"
)

// readTip reads the header and the tip of a log that was just opened. If either is
// damaged it works them out from a survey, and writes nothing.
func (l *logFile) readTip(key string, size int64) error {
	damage := l.readSynced(size)
	if !isDamage(damage) {
		return damage
	}
	b := make([]byte, min(size, headerSize+store.MaxKeyBytes))
	if err := l.readAt(b, 0); err != nil {
		return err
	}
	var hasHeader bool
	if l.header, hasHeader = mendHeader(b); !hasHeader {
		l.header = header{version: formatVersion, key: key, salt: l.salt}
	} else if err := checkVersion(l.path, int(l.version)); err != nil {
		return err
	}
	l.synced, l.pendingSync = 0, syncParents
	if intact := func() bool { return intactSyncedOffset(b) }; len(b) >= headerSize && (intact() || mendBit(b[syncedOffsetAt:headerSize], intact)) {
		l.synced = int64(le.Uint64(b[syncedOffsetAt:]))
	}
	s, err := l.surveyed(size, hasHeader)
	if err != nil {
		return err
	}
	l.salt, l.unmended, l.tip = s.salt, true, tip{}
	if err := l.inferTip(s, size); isDamage(err) {
		l.lostHead = damage
	} else if err != nil {
		return err
	}
	l.synced = l.at
	l.use(s)
	return nil
}

// mendHeader is decodeHeader that gets past one flipped bit.
func mendHeader(b []byte) (h header, ok bool) {
	intact := func() bool { _, ok := decodeHeader(b); return ok }
	if !intact() {
		mendBit(b, intact)
	}
	return decodeHeader(b)
}

// inferTip sets the tip from a survey. l.synced is 0 if it is not known. If the head
// cannot be established, the tip still bounds the records that are known to have existed.
func (l *logFile) inferTip(s *survey, size int64) error {
	frames, end, err := l.committed(s.frames, size)
	if err != nil {
		return err
	}
	l.end = end
	if l.base == 0 && len(frames) > 0 {
		l.base = frames[0].seq
		if frames[0].at > l.start() && frames[0].kind != kindCommit {
			l.base-- // at least one came before it
		}
	}
	l.base = max(l.base, 1)
	l.commit, l.last.seq = commit{first: l.base, firstAt: l.start()}, l.base
	for _, f := range frames {
		if c, ok := s.commits[f.at]; ok {
			l.commit, l.base = c, min(l.base, c.first)
		}
		if f.at > l.synced {
			l.unfinished = append(l.unfinished, s.erases[f.at]...)
		}
	}
	if len(frames) == 0 {
		return l.damaged(l.start())
	}
	last := frames[len(frames)-1]
	l.last.seq = last.seq
	switch {
	case last.kind == kindCommit && last.end()-size > last.at+store.MaxMetaBytes:
		// A commit only lists records before it, so this length is false, and
		// mending would extend the file to it.
		return l.damaged(last.at)
	case last.kind == kindCommit && (l.synced > 0 && last.at >= l.synced || l.synced == 0 && last.end() >= size):
		l.at, l.end = last.at, last.end()
	case last.kind != kindCommit && last.end() == l.synced:
		l.at, l.end = l.synced, max(l.end, l.synced+frameSize) // only the commit is lost
	default:
		if l.synced > 0 || last.kind == kindCommit {
			l.last.seq++
		}
		return l.damaged(last.end())
	}
	if _, ok := s.commits[l.at]; !ok {
		if err := l.addLostVersions(min(size, l.end)); err != nil {
			return err
		}
	}
	l.survey = s
	if l.last, err = l.lookUp(last.seq); err == nil {
		l.head, err = l.body(l.last, false)
	}
	return err
}

// committed returns the frames up to the synced offset and those of the whole appends
// past it, and the offset at which an unfinished append starts, or else size.
func (l *logFile) committed(frames []frame, size int64) (_ []frame, end int64, _ error) {
	whole := slices.IndexFunc(frames, func(f frame) bool { return f.at > l.synced })
	if l.synced == 0 || whole < 0 {
		return frames, size, nil
	}
	for i := whole; i < len(frames); i++ {
		if f := frames[i]; f.end() > size || i > 0 && frames[i-1].at >= l.synced && frames[i-1].end() != f.at {
			break
		} else if _, err := l.body(f, true); isDamage(err) {
			break
		} else if err != nil {
			return nil, 0, err
		} else if f.kind == kindCommit {
			whole = i + 1
		}
	}
	if whole < len(frames) {
		size = frames[whole].at
	}
	return frames[:whole], size, nil
}

// addLostVersions adds the versions in what is left of the last commit, so that the
// store's own file is not taken for an edit. They need no checksum, since a version
// counts only if a file matches it.
func (l *logFile) addLostVersions(end int64) error {
	at := l.at + frameSize
	b := make([]byte, max(0, min(end-at, commitSize+2*maxVersions*versionSize)))
	if err := l.readAt(b, at); err != nil && len(b) > 0 {
		return err
	}
	if b = append(b, written); len(b) > commitSize { // the last version's origin is always this
		c, _ := decodeCommit(b[:len(b)-(len(b)-commitSize)%versionSize])
		garbled := func(v version) bool { return v.origin != written && v.origin != adopted && v.origin != rejected }
		l.versions = slices.Concat(l.versions, slices.DeleteFunc(c.versions, garbled))
	}
	return nil
}

// mend does, before the first append to a log whose tip was inferred, what loading
// does for an intact one. It also writes the header anew.
func (l *logFile) mend() error {
	if !l.unmended {
		return nil
	}
	if err := l.erase(l.unfinished); err != nil {
		return err
	}
	if err := l.truncate(); err != nil {
		return err
	}
	h := l.header
	if _, err := l.file.WriteAt(h.encode(), 0); err != nil {
		return err
	}
	l.unmended = false
	return l.file.Sync()
}
