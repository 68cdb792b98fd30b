package journal

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// A Status is a stage in the life of a session's name.
type Status string

// The empty status is that of a name with no stream.
const (
	Live    Status = "live"
	Dormant Status = "dormant" // never written, but it has traces
	Pending Status = "pending" // a fork or a copy has not finished
	Deleted Status = "deleted" // a tombstone
)

// Meta is the metadata of a record of the state stream.
type Meta struct {
	Status     Status            `json:"status"`
	Time       time.Time         `json:"time"`
	Generation string            `json:"generation,omitzero"`
	Created    time.Time         `json:"created,omitzero"`
	TTL        int64             `json:"ttl,omitzero"` // nanoseconds
	Deadline   time.Time         `json:"deadline,omitzero"`
	Metadata   map[string]string `json:"metadata,omitempty"`

	// Last is the last revision number used. It continues past a tombstone.
	Last uint64 `json:"last,omitzero"`
	// Kept is zero until the generation's first revision.
	Kept Kept `json:"kept,omitzero"`
	// Made is set if this record makes revision Last.
	Made *Made `json:"made,omitzero"`
}

// Made describes a revision.
type Made struct {
	Size      int    `json:"size"` // of the state
	Reasoning string `json:"reasoning,omitzero"`
	Actor     string `json:"actor,omitzero"`
	Trace     string `json:"trace,omitzero"`
	Delta     *Delta `json:"delta,omitzero"` // nil if the record holds the state whole
}

// A Delta describes a record that holds only what a revision changed.
type Delta struct {
	Bytes int    `json:"bytes"`
	Sum   uint32 `json:"sum"` // the checksum of the state that it makes
}

// Stored returns the size of the record's Data.
func (m *Made) Stored() int64 {
	if m.Delta != nil {
		return int64(m.Delta.Bytes)
	}
	return int64(m.Size)
}

// Expired reports whether the session has been idle for too long.
func (m Meta) Expired(now time.Time) bool { return m.TTL > 0 && !now.Before(m.Deadline) }

// Open reports whether the generation's streams may be read and written.
func (m Meta) Open(now time.Time) bool {
	return (m.Status == Live || m.Status == Dormant) && !m.Expired(now)
}

// Exists reports whether the session has been written or created, and has not
// ended.
func (m Meta) Exists(now time.Time) bool { return m.Status == Live && !m.Expired(now) }

// Revision returns the number of the current revision.
func (m Meta) Revision(now time.Time) uint64 {
	if !m.Exists(now) || m.Kept.First == 0 {
		return 0
	}
	return m.Last
}

// NeedsExtending reports whether the deadline was set over a tenth of the TTL ago. Only then
// is it worth a write that does nothing but extend it.
func (m Meta) NeedsExtending(now time.Time) bool {
	ttl := time.Duration(m.TTL)
	return ttl > 0 && m.Deadline.Sub(now) < ttl-ttl/10
}

// State is what a reader or writer knows of a session at one record of its root.
type State struct {
	Meta
	Current *Revision // nil before the generation's first revision

	// positions locates the oldest kept revisions, in order from Kept.Oldest.
	positions []position
	// unconfirmed says that positions was taken over from an earlier head. The
	// store may have lost those records since, as in a failover.
	unconfirmed bool
}

// Head is the head of a state stream.
type Head = stream.Head[State]

// Options say how a journal writes.
type Options struct {
	// Revisions and Bytes bound the history of a stream. Zero or less means no bound.
	Revisions int
	Bytes     int64
	// WholeOnly stores no deltas, which keeps a stream at format version 1.
	WholeOnly bool
}

func (o Options) prunes() bool { return o.Revisions > 0 || o.Bytes > 0 }

// A Journal reads and writes the state streams of a store.
type Journal struct {
	*stream.Set[State]
	store   store.Store
	options Options
}

// New returns a journal that caches about cacheBytes of state.
func New(st store.Store, options Options, cacheBytes int) *Journal {
	j := &Journal{store: st, options: options}
	j.Set = stream.NewSet(st, stream.Kind[State]{Resolve: j.resolve, Partial: resolvePartial, Note: j.note, Size: size, Editable: true}, cacheBytes)
	return j
}

// note repeats the head's description of a live session, with its time. Any other
// head is left in place, because a fork, a copy or a sweep may rely on its ID.
func (j *Journal) note(key string, head *Head) (stream.Change[State], error) {
	d := j.Draft(key, head, head.State.Time)
	if d.Status == Live {
		d.Note()
	}
	return d.Change()
}

// Peek describes the session whose root is at key, without loading its state. It
// also returns the root's head. Both are zero if there is no root.
func Peek(ctx context.Context, st store.Store, key string) (Meta, stream.Record, error) {
	head, err := stream.Peek(ctx, st, key)
	if err != nil || head.ID == "" {
		return Meta{}, head, err
	}
	meta, err := metaOfHead(head)
	return meta, head, err
}

// Peek is [Peek] in the journal's store. Of the head, it returns only the ID.
func (j *Journal) Peek(ctx context.Context, key string) (meta Meta, id string, err error) {
	meta, head, err := Peek(ctx, j.store, key)
	return meta, head.ID, err
}

// metaOfHead describes a session by the head of its root. A root that is only
// partly copied counts as pending: readers do not see it, and a write replaces it.
func metaOfHead(head stream.Record) (Meta, error) {
	meta, err := stream.MetaOf[Meta](head)
	if _, at, partial := stream.Partial(head.ID); partial {
		meta = Meta{Status: Pending, Time: at, Created: at, Generation: meta.Generation, Last: meta.Last}
	}
	return meta, err
}

func resolvePartial(head stream.Record) (State, error) {
	meta, err := metaOfHead(head)
	return State{Meta: meta}, err
}

// resolve loads the state at a head, and reuses what it can of known, which is the
// state at an earlier head.
func (j *Journal) resolve(ctx context.Context, key string, head stream.Record, known State) (State, error) {
	meta, err := stream.MetaOf[Meta](head)
	if err != nil || meta.Kept.First == 0 {
		return State{Meta: meta}, err
	}
	state := State{Meta: meta}
	// Equal revision numbers do not prove that known is still true: after a
	// failover or a restored backup, the same numbers are used again.
	sameSession := known.Generation == meta.Generation && known.Current != nil
	dropped := meta.Kept.Oldest - known.Kept.Oldest // wraps around to a huge number if the store went back
	if sameSession && dropped < uint64(len(known.positions)) {
		state.positions, state.unconfirmed = known.positions[dropped:], true
	}
	var earlier *Revision
	if sameSession {
		earlier = known.Current
	}
	state.Current, err = j.current(ctx, key, meta, head, earlier)
	if errors.Is(err, stream.ErrGone) {
		// Only a later record can have pruned what this one needs.
		if now, peekErr := stream.Peek(ctx, j.store, key); peekErr != nil || now.ID != head.ID {
			return state, cmp.Or(peekErr, err)
		}
		err = stream.Damaged(key, head.Seq, "builds on a record that is missing")
	}
	if isCorrupt(err) {
		state.Current, err = &Revision{Number: meta.Last, Schema: meta.Kept.Schema, Damage: err}, nil
	}
	return state, err
}

// current returns the last revision at a head. earlier may be nil.
func (j *Journal) current(ctx context.Context, key string, meta Meta, head stream.Record, earlier *Revision) (*Revision, error) {
	if meta.Made != nil {
		return j.decode(ctx, key, meta, head, earlier)
	}
	// The head is a note, so the current revision is in an earlier record.
	if earlier != nil && earlier.Number == meta.Last {
		record, made, err := j.readMeta(ctx, key, meta, meta.Kept.LastAt, true)
		if err != nil || earlier.storedIn(made, record) {
			return earlier, err
		}
	}
	return j.read(ctx, key, meta, meta.Last, meta.Kept.LastAt, earlier)
}

// read returns revision number from the record at seq, or [stream.ErrGone] if that
// record is pruned or holds something else. earlier may be nil.
func (j *Journal) read(ctx context.Context, key string, head Meta, number, seq uint64, earlier *Revision) (*Revision, error) {
	record, meta, err := j.readMeta(ctx, key, head, seq, false)
	if err != nil {
		return nil, err
	}
	if meta.Made == nil || meta.Last != number {
		return nil, stream.Gone(key, seq)
	}
	if record.IsLost() {
		return nil, errkind.Errorf(store.ErrNotFound, "revision %d was lost to damage; choose another", number)
	}
	return j.decode(ctx, key, meta, record, earlier)
}

func (j *Journal) readMeta(ctx context.Context, key string, head Meta, seq uint64, metaOnly bool) (stream.Record, Meta, error) {
	record, err := stream.ReadOne(ctx, j.store, key, seq, metaOnly)
	if err != nil {
		return record, Meta{}, err
	}
	meta, err := stream.MetaOf[Meta](record)
	if err == nil && meta.Generation != head.Generation {
		err = stream.Gone(key, seq)
	}
	return record, meta, err
}

func size(s State) int {
	n := cap(s.positions) * 40
	if s.Current != nil {
		n += len(s.Current.Data) + len(s.Current.Reasoning)
	}
	return n
}
