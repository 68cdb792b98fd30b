package transfer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/mend"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/internal/verify"
	"github.com/mcpstate/mcpstate/store"
)

// A bundle is what a transfer moves as one: a session's root with its side
// streams, or one shared stream, with their content if it is an index of artifacts.
// All of it is read and verified before any of it is written.
type bundle struct {
	streams    []*streamCopy // the main stream, and then the others in the order of their keys
	shared     spool         // for the streams of which there may be thousands
	meta       journal.Meta  // of the session; zero for a shared stream
	mended     bool          // a stream was damaged, and the bundle has what is intact of it
	losses     []string
	incomplete map[string]uint64 // as in a receipt
}

// main returns the root or the shared stream, whose presence makes the bundle
// visible to readers.
func (b *bundle) main() *streamCopy { return b.streams[0] }

func (b *bundle) exists() bool { return !b.main().key.IsRoot() || b.meta.Exists(time.Now()) }

func (b *bundle) find(k keys.Key) *streamCopy {
	i, _ := slices.BinarySearchFunc(b.streams[1:], k.Stream, func(s *streamCopy, name string) int { return strings.Compare(s.key.Stream, name) })
	for _, s := range []*streamCopy{b.main(), b.streams[min(i+1, len(b.streams)-1)]} {
		if s.key == k {
			return s
		}
	}
	return nil
}

func (b *bundle) close() {
	for _, s := range b.streams {
		s.close()
	}
	b.shared.Close()
}

// A streamCopy is a verified copy of one stream, in memory or in a temporary file.
type streamCopy struct {
	key         keys.Key
	verifier    *verify.Stream
	spool       *spool
	start       int64 // of its records in spool
	sharesSpool bool
	encoder     *gob.Encoder // writes to spool
	from        uint64       // records with a lower Seq were pruned during the read, and are left out
	headSeq     uint64
	headID      string
	largest     int // the size of the largest Data or state
}

func newStreamCopy(k keys.Key) *streamCopy { return newStreamCopyIn(k, &spool{}, false) }

func newStreamCopyIn(k keys.Key, sp *spool, shared bool) *streamCopy {
	return &streamCopy{key: k, verifier: verify.NewStream(k), spool: sp, start: sp.Len(), sharesSpool: shared, encoder: gob.NewEncoder(sp)}
}

// isNumerous reports whether a bundle may have thousands of streams like the one at k.
func isNumerous(k keys.Key) bool { return isContent(k) || isLog(k) }

// newStreamCopy starts a stream of the bundle. The numerous ones share one spool, and
// must be filled one after the other.
func (b *bundle) newStreamCopy(k keys.Key) *streamCopy {
	if !isNumerous(k) {
		return newStreamCopy(k)
	}
	return newStreamCopyIn(k, &b.shared, true)
}

// seal frees the memory that a numerous stream needs only until it has all its records.
func (s *streamCopy) seal() {
	if s != nil && s.sharesSpool {
		s.encoder, s.verifier = nil, verify.NewStream(s.key)
	}
}

func (s *streamCopy) close() {
	if !s.sharesSpool {
		s.spool.Close()
	}
}

// add verifies a record and keeps it.
func (s *streamCopy) add(r store.Record) error {
	if err := s.check(r); err != nil {
		return err
	}
	return s.encoder.Encode(r)
}

// check verifies a record without keeping it.
func (s *streamCopy) check(r store.Record) error {
	s.headSeq, s.headID, s.largest = r.Seq, r.ID, max(s.largest, len(r.Data))
	if _, _, marked := stream.Partial(r.ID); marked || len(r.ID) > stream.MaxIDBytes {
		s.verifier.Skip(r.Seq)
		return fmt.Errorf("%w: record %d of %s has an ID that mcpstate does not mint", store.ErrInvalid, r.Seq, s.key)
	}
	err := s.verifier.Add(r)
	if _, state := s.verifier.Session(); state != nil {
		s.largest = max(s.largest, len(state.Data))
	}
	return err
}

// records yields the records in order. It ends after an error.
func (s *streamCopy) records() iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		decoder := gob.NewDecoder(s.spool.ReaderFrom(s.start))
		for seq := uint64(0); seq < s.headSeq; {
			var r store.Record
			if err := decoder.Decode(&r); err != nil {
				yield(r, fmt.Errorf("read a temporary file: %w", err))
				return
			}
			seq = r.Seq
			if seq >= s.from && !yield(r, nil) {
				return
			}
		}
	}
}

// matches reports whether a store has exactly these records.
func (s *streamCopy) matches(ctx context.Context, st store.Store) (bool, error) {
	next, stop := iter.Pull2(s.records())
	defer stop()
	for got, err := range stream.Raw(ctx, st, s.key.String(), 0, store.ReadOptions{}) {
		if errors.Is(err, store.ErrDamaged) {
			return false, nil
		}
		want, spoolErr, more := next()
		if err := cmp.Or(err, spoolErr); err != nil {
			return false, err
		}
		id, _, _ := stream.Partial(got.ID)
		if !more || got.Seq != want.Seq || id != want.ID || !bytes.Equal(got.Meta, want.Meta) || !bytes.Equal(got.Data, want.Data) {
			return false, nil
		}
	}
	_, err, more := next()
	return !more, err
}

// includes reports whether the record at seq has this ID.
func (s *streamCopy) includes(seq uint64, id string) (bool, error) {
	for r, err := range s.records() {
		if err != nil || r.Seq >= seq {
			return r.Seq == seq && r.ID == id, err
		}
	}
	return false, nil
}

// readAttempts limits how often a read starts again because of a writer.
const readAttempts = 10

var errTooBusy = fmt.Errorf("%w each time that this was read; try again, or stop its writers", ErrSourceChanged)

// readBundle returns nil if there is nothing at k, or only a partial copy.
func readBundle(ctx context.Context, from *retryingStore, k keys.Key) (*bundle, error) {
	for range readAttempts {
		b := &bundle{incomplete: map[string]uint64{}}
		err := b.read(ctx, from, k)
		if err == nil && len(b.streams) > 0 {
			return b, nil
		}
		b.close()
		if !errors.Is(err, errSessionChanged) && !errors.Is(err, mend.ErrChanged) {
			return nil, err
		}
	}
	return nil, errTooBusy
}

var errSessionChanged = errors.New("the session must be read again")

// read reads the side streams and then the root. In that order, the root has every
// revision that they mention, and shows whether the session ended in between.
func (b *bundle) read(ctx context.Context, from *retryingStore, k keys.Key) error {
	head, meta, err := peek(ctx, from, k)
	if errors.Is(err, store.ErrDamaged) {
		var mended mend.Result
		mended, err = mend.Stream(ctx, from.Store, k, mend.Discard)
		head, meta = stream.Record{}, mended.Session
	}
	if _, _, partial := stream.Partial(head.ID); err != nil || partial {
		return err
	}
	sideStreams, err := from.sideStreams(ctx, k, meta.Generation)
	if err != nil {
		return err
	}
	if isIndex(k) {
		index, contents, err := b.readArtifacts(ctx, from, k)
		if index != nil {
			b.streams = []*streamCopy{index}
			b.addStreams(contents...)
		}
		return err
	}
	for _, side := range slices.DeleteFunc(slices.Clone(sideStreams), func(k keys.Key) bool { return isIndex(k) || isContent(k) }) {
		s, err := b.readOrMend(ctx, from, side)
		if err != nil {
			return err
		}
		if s != nil {
			s.seal()
			b.streams = append(b.streams, s)
		}
	}
	main, err := b.readOrMend(ctx, from, k)
	if main == nil {
		if err == nil && head.ID != "" {
			err = errSessionChanged
		}
		if b.mended {
			err = errkind.Errorf(store.ErrDamaged, "nothing of it is intact")
		}
		return err
	}
	b.streams = append([]*streamCopy{main}, b.streams...)
	b.meta, _ = main.verifier.Session()
	// A fork that was pending at the start has added to its side streams since.
	published := meta.Status == journal.Pending && b.meta.Status != journal.Pending
	if published || b.meta.Generation != meta.Generation && (head.ID != "" || len(sideStreams) > 0 || !b.mended) {
		return errSessionChanged
	}
	if b.meta.Last != meta.Last {
		if err := b.catchUpLogs(ctx, from); err != nil {
			return err
		}
	}
	return b.readSessionArtifacts(ctx, from)
}

// peek is [journal.Peek] for any main stream. A shared stream has no meta.
func peek(ctx context.Context, st store.Store, k keys.Key) (head stream.Record, meta journal.Meta, err error) {
	if k.IsRoot() {
		meta, head, err = journal.Peek(ctx, st, k.Root())
	} else {
		head, err = stream.Peek(ctx, st, k.String())
	}
	return head, meta, err
}

// readOrMend is readStream that makes do with what is intact of a damaged stream.
func (b *bundle) readOrMend(ctx context.Context, from *retryingStore, k keys.Key) (*streamCopy, error) {
	s, err := b.readStream(ctx, from, k)
	if !errors.Is(err, store.ErrDamaged) {
		return s, err
	}
	return b.mend(ctx, from, k)
}

func (b *bundle) mend(ctx context.Context, from *retryingStore, k keys.Key) (*streamCopy, error) {
	s := b.newStreamCopy(k)
	mended, err := mend.Stream(ctx, from.Store, k, s.add)
	b.mended = b.mended || err == nil
	if len(mended.Losses) > 0 {
		id := mended.Head.ID
		if isNumerous(k) {
			id = kinds.Of(k).Name // one mark for them all, since a receipt is small
		}
		b.incomplete[id] = mended.ReadSeq
		b.losses = append(b.losses, fmt.Sprintf("%s (in %s)", strings.Join(mended.Losses, ", "), k))
	}
	if err != nil || mended.Head.ID == "" {
		s.close()
		return nil, err
	}
	return s, nil
}

// readStream returns a stream as it was at some moment, or nil if there is none.
func (b *bundle) readStream(ctx context.Context, from *retryingStore, k keys.Key) (*streamCopy, error) {
	for range readAttempts {
		before, err := stream.Peek(ctx, from, k.String())
		if _, _, partial := stream.Partial(before.ID); err != nil || before.ID == "" || partial {
			return nil, err
		}
		s := b.newStreamCopy(k)
		whole, err := s.fill(ctx, from, before)
		if err == nil && whole {
			return s, nil
		}
		s.close()
		if err != nil {
			return nil, err
		}
	}
	return nil, errTooBusy
}

// fill reads a stream at least as far as head. It reports false if it must be read
// again, because a writer may have pruned or erased records during the read.
func (s *streamCopy) fill(ctx context.Context, from *retryingStore, head stream.Record) (whole bool, err error) {
	key, root := s.key.String(), s.key.IsRoot()
	var first uint64
	reached := false
	for r, readErr := range stream.Raw(ctx, from, key, 0, store.ReadOptions{}) {
		r.ID, _, _ = stream.Partial(r.ID)
		err = readErr
		if err == nil {
			err = s.add(r)
		}
		if err != nil {
			break
		}
		first = cmp.Or(first, r.Seq)
		if r.ID == head.ID || root && r.Seq > head.Seq {
			reached = true
		}
		// Writers may have pruned the oldest revisions that head lists. If so, go
		// on to a later record, whose history lies within what was read.
		meta, _ := s.verifier.Session()
		s.from = meta.Kept.FirstAt()
		hasHistory := meta.Kept.First == 0 || s.from >= first
		if reached && hasHistory {
			break
		}
	}
	if err == nil && !reached {
		err = stream.Gone(key, head.Seq)
	}
	err = cmp.Or(err, s.verifier.End())
	if err != nil && !errors.Is(err, stream.ErrGone) {
		return false, err
	}
	if err == nil && !kinds.Of(s.key).Erases {
		return true, nil
	}
	// A missing or erased record is a writer's doing only if the head has moved.
	after, peekErr := stream.Peek(ctx, from, key)
	if peekErr != nil || after.ID != head.ID {
		return false, peekErr
	}
	return true, err
}
