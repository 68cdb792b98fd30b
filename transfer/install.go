package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// An installer puts bundles into a store.
type installer struct {
	*run
	to     *retryingStore
	source string // identifies the source in receipts; empty in an import
}

// An occupant is what the destination already has under a bundle's name.
type occupant struct {
	main  keys.Key
	meta  journal.Meta
	heads map[keys.Key]stream.Record // of the main stream and its side streams
	edit  string                     // the path of a hand edit
}

func (in *installer) occupant(ctx context.Context, main keys.Key) (o occupant, err error) {
	head, meta, err := peek(ctx, in.to, main)
	if err != nil {
		return o, fmt.Errorf("in the destination: %w", err)
	}
	o = occupant{main: main, meta: meta, heads: map[keys.Key]stream.Record{}}
	if o.edit, err = in.to.editedFile(ctx, main); err != nil || head.ID == "" {
		return o, err
	}
	o.heads[main] = head
	sideStreams, err := in.to.sideStreams(ctx, main, meta.Generation)
	// The content of an artifact never changes, so the head of its index stands for it.
	for _, k := range slices.DeleteFunc(sideStreams, isContent) {
		if head, err = stream.Peek(ctx, in.to, k.String()); err != nil {
			return o, fmt.Errorf("in the destination: %w", err)
		} else if head.ID != "" {
			o.heads[k] = head
		}
	}
	return o, err
}

// exists reports whether readers see the occupant. They do not see a session that
// has ended, or a copy that has not finished.
func (o occupant) exists() bool {
	if o.main.IsRoot() {
		return o.meta.Exists(time.Now())
	}
	id, _, partial := stream.Partial(o.heads[o.main].ID)
	return id != "" && !partial
}

// install writes a bundle, unless the destination has it or has other data there.
func (in *installer) install(ctx context.Context, b *bundle) (err error) {
	// Finish well before the receipt stops protecting the streams from a sweep.
	ctx, cancel := context.WithTimeout(ctx, kinds.ReceiptLease/2)
	defer cancel()
	for range 3 {
		if err = in.tryInstall(ctx, b); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return fmt.Errorf("something else keeps writing to it in the destination: %w", err)
}

func (in *installer) tryInstall(ctx context.Context, b *bundle) error {
	o, err := in.occupant(ctx, b.main().key)
	if err != nil {
		return err
	}
	if same, err := in.isIdentical(ctx, o, b); err != nil || same {
		if same && b.exists() {
			in.Unchanged++
		}
		return errors.Join(err, in.finish(ctx, b))
	}
	if replace, err := in.mayReplace(ctx, o, b); !replace {
		if errors.Is(err, ErrOccupied) && o.main.IsRoot() && o.meta.Generation != b.meta.Generation {
			// An earlier attempt may have written the side streams before a writer
			// took the name.
			err = errors.Join(err, in.to.discard(ctx, o.main, b.meta.Generation))
		}
		return err
	}
	if err := in.replace(ctx, o, b); err != nil {
		return err
	}
	if !b.exists() {
		if o.exists() {
			in.Removed++
		}
		return in.finishReceipt(ctx, b) // not read back: a sweep may remove an ended session at any time
	}
	for _, s := range b.streams {
		if same, err := s.matches(ctx, in.to); err != nil {
			return err
		} else if !same {
			return fmt.Errorf("%w: %s does not read back as it was written; stop what writes to the destination, and check it", ErrOccupied, s.key)
		}
	}
	in.Written++
	return in.finish(ctx, b)
}

// finish puts a bundle's tasks in the destination's schedule, so that they go on there.
func (in *installer) finish(ctx context.Context, b *bundle) error {
	for _, s := range b.streams {
		if err := kinds.Reschedule(ctx, in.to, s.key, time.Now().UTC()); err != nil {
			return err
		}
	}
	return in.finishReceipt(ctx, b)
}

// isIdentical reports whether the occupant is the bundle, byte for byte.
func (in *installer) isIdentical(ctx context.Context, o occupant, b *bundle) (bool, error) {
	differs := func(s *streamCopy) bool { return o.heads[s.key].ID != s.headID }
	if streams := b.withoutContent(); len(o.heads) != len(streams) || slices.ContainsFunc(streams, differs) {
		return false, nil
	}
	for _, s := range b.streams {
		if same, err := s.matches(ctx, in.to); !same {
			return false, err
		}
	}
	return true, nil
}

// mayReplace reports whether b can replace the occupant without destroying data that
// did not come from the source. A nil b means that the source has no such session.
// A refusal is an error if it keeps out a session that exists in the source.
func (in *installer) mayReplace(ctx context.Context, o occupant, b *bundle) (bool, error) {
	inSource := b != nil && b.exists()
	nothingToLose := len(o.heads) == 0 || o.meta.Status == journal.Deleted || inSource && !o.exists()
	if nothingToLose {
		return o.edit == "", o.checkEdit()
	}
	if in.source == "" {
		if !inSource {
			return false, nil
		}
		return false, fmt.Errorf("%w under this name; delete it there first, or import into another store", ErrOccupied)
	}
	r, err := kinds.ReadWholeReceipt(ctx, in.to, kinds.ReceiptKey(o.main, o.meta.Generation))
	if err != nil {
		return false, err
	}
	if r.Source != in.source {
		r = kinds.Receipt{}
	}
	if b != nil && len(b.losses) > 0 && r.Source != "" && len(r.Incomplete) == 0 {
		return false, errkind.Errorf(store.ErrDamaged, "the source lacks %s; the destination keeps its earlier copy, which may have that; delete the session there to take the source's", strings.Join(b.losses, "; "))
	}
	slices.Sort(r.Heads)
	for k, head := range o.heads {
		if hasExpired(k, head) {
			continue // the source may have swept it, and used its name again
		}
		var s *streamCopy
		if b != nil {
			s = b.find(k)
		}
		switch superseded, err := in.superseded(ctx, head, s, r); {
		case err != nil:
			return false, err
		case superseded:
		case r.Source != "" && o.exists():
			return false, fmt.Errorf("%w: %s has records that the source lacks; delete the session in the destination to take the source's", ErrOccupied, k)
		case inSource:
			return false, fmt.Errorf("%w under this name, not copied from this source; delete it there first, or copy to another store", ErrOccupied)
		default:
			if o.exists() {
				in.Kept++
			}
			return false, nil
		}
	}
	return o.edit == "", o.checkEdit()
}

func (o occupant) checkEdit() error {
	if o.edit != "" {
		return fmt.Errorf("%w: %s was edited by hand; move it away first", ErrOccupied, o.edit)
	}
	return nil
}

// superseded reports whether the destination's stream, which ends in head, is an
// earlier copy of the source's stream s. A nil s means that the source has none. The
// heads of r are sorted.
func (in *installer) superseded(ctx context.Context, head stream.Record, s *streamCopy, r kinds.Receipt) (bool, error) {
	_, _, partial := stream.Partial(head.ID)
	_, untouched := slices.BinarySearch(r.Heads, head.ID) // since a copy wrote it
	switch {
	case s == nil || partial:
		return untouched || partial && r.Source != "", nil
	case !untouched:
		return s.includes(head.Seq, head.ID)
	case min(head.Seq, cmp.Or(r.Incomplete[head.ID], head.Seq)) <= s.headSeq:
		return true, nil
	}
	// The source has fewer records. If its stream was deleted and begun again, it
	// wins. If it was restored from an older backup, the destination may have the
	// only copy of the later records, and must stay.
	if s.key.Session != "" {
		source, _ := s.verifier.Session()
		copied, err := stream.MetaOf[journal.Meta](head)
		return s.key.IsRoot() && err == nil && source.Generation != copied.Generation, nil
	}
	at, err := in.to.Read(ctx, s.key.String(), s.headSeq, store.ReadOptions{Limit: 1, MetaOnly: true})
	if err != nil || len(at) == 0 {
		return false, err
	}
	id, _, _ := stream.Partial(at[0].ID)
	return id != s.headID, nil
}

// replace deletes the occupant's main stream first and writes the bundle's last, so
// that readers see the old session, the new one or none, but never a mixture.
func (in *installer) replace(ctx context.Context, o occupant, b *bundle) error {
	main := b.main()
	if in.needsReceipt(b) {
		// The old heads are listed too, so that after a crash the next copy still
		// knows those streams as its own.
		r := kinds.Receipt{Source: in.source, Time: time.Now().UTC(), Unfinished: b.takesSteps(), Incomplete: b.incomplete}
		for _, head := range o.heads {
			r.Heads = append(r.Heads, head.ID)
		}
		for _, s := range b.withoutContent() {
			if s.headID != o.heads[s.key].ID {
				r.Heads = append(r.Heads, s.headID)
			}
		}
		if err := kinds.WriteReceipt(ctx, in.to, kinds.ReceiptKey(main.key, b.meta.Generation), r); err != nil {
			return err
		}
	}
	if head, ok := o.heads[main.key]; ok {
		if err := in.to.Delete(ctx, main.key.String(), head.ID); err != nil {
			return err
		}
	}
	if main.key.IsRoot() && o.meta.Generation != b.meta.Generation {
		// The new root cannot show a sweep that the old generation has ended.
		if err := in.to.discard(ctx, main.key, o.meta.Generation); err != nil {
			return err
		}
	}
	present, err := in.to.sideStreams(ctx, main.key, b.meta.Generation)
	if err != nil {
		return err
	}
	upToDate := map[keys.Key]bool{}
	judge := cmp.Or(main.verifier.Artifacts(), &kinds.ArtifactIndex{}).Judge()
	for _, k := range present {
		if s := b.find(k); s != nil {
			upToDate[k], err = s.matches(ctx, in.to)
		} else if isIndex(main.key) && len(o.heads) == 0 && judge(k.Stream) == kinds.Stranded {
			continue // nothing shows that it came from this source
		}
		if err == nil && !upToDate[k] {
			_, err = stream.Remove(ctx, in.to, k.String())
		}
		if err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(b.streams) {
		if upToDate[s.key] {
			continue
		}
		if err := in.write(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// takesSteps reports whether other streams may be written before the bundle's main one.
func (b *bundle) takesSteps() bool { return b.main().key.IsRoot() || isIndex(b.main().key) }

func (in *installer) needsReceipt(b *bundle) bool {
	if in.source == "" {
		return len(b.streams) > 1
	}
	return b.meta.Status != journal.Deleted
}

// finishReceipt records that the root has been written. An import removes its
// receipt, since only a copy needs one afterwards.
func (in *installer) finishReceipt(ctx context.Context, b *bundle) error {
	if !b.takesSteps() || !in.needsReceipt(b) {
		return nil
	}
	key := kinds.ReceiptKey(b.main().key, b.meta.Generation)
	switch r, err := kinds.ReadWholeReceipt(ctx, in.to, key); {
	case in.source != "" && errors.Is(err, store.ErrDamaged):
		return nil // a sweep takes it for finished
	case err != nil || r.Time.IsZero() || r.Source != in.source:
		return err
	case in.source == "":
		_, err = stream.Remove(ctx, in.to, key)
		return err
	case r.Unfinished:
		r.Unfinished = false
		return kinds.WriteReceipt(ctx, in.to, key, r)
	}
	return nil
}

// write stores a stream at its key, which must be free. Readers do not see a main
// stream until it is whole. Nor does a sweep see a part of an index of artifacts, by
// which it would remove the content of the rest.
func (in *installer) write(ctx context.Context, s *streamCopy) error {
	filler := stream.Filler{Store: in.to, Key: s.key.String(), Hide: isMain(s.key) || isIndex(s.key)}
	for r, err := range s.records() {
		if err == nil {
			err = filler.Add(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	_, current := s.verifier.Session()
	if in.to.Optional().Editable == nil {
		current = nil // there is no state.json to render
	}
	return filler.Flush(ctx, journal.RenderFile(current))
}
