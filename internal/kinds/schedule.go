package kinds

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// The schedule is a set of entries: streams of one record, whose names sort by the time
// at which a task needs a look. To find work is to list them up to the present. An entry
// is only a hint, and the task's log says what is true.

// An Entry is the Meta of an entry's record.
type Entry struct {
	Log  string    `json:"log"` // its key
	Made time.Time `json:"made"`
}

// EntryGrace is how long an entry waits for its log, which is written after it.
const EntryGrace = 10 * time.Minute

// EntryName names an entry that is due at a time. The digest makes it unique.
func EntryName(due time.Time, digest string) string {
	return fmt.Sprintf("%s-%015d-%s", Due, max(due.UnixMilli(), 0), digest)
}

// EntryTime returns when the entry of that name is due.
func EntryTime(name string) time.Time {
	millis, _ := strconv.ParseInt(name[len(Due)+1:][:15], 10, 64) // WorkKind has checked its form
	return time.UnixMilli(millis)
}

// EntryKey returns the key of an entry of the log at k. Whatever a log says, that is never
// in another owner's space.
func (m WorkMeta) EntryKey(k keys.Key, name string) keys.Key {
	if m.Schedule != k.Space {
		k.Space = keys.Local
	}
	return keys.Key{Space: k.Space, Name: k.Name, Stream: name}
}

// recordID is the digest in an entry's name, so that it can be removed without a read.
func recordID(entry keys.Key) string { return entry.Stream[strings.LastIndex(entry.Stream, "-")+1:] }

// PutEntry makes sure that an entry exists.
func PutEntry(ctx context.Context, st store.Store, entry, log keys.Key, now time.Time) error {
	r, err := stream.NewRecord(Entry{Log: log.String(), Made: now}, nil)
	if err != nil {
		return err
	}
	r.Seq, r.ID = 1, recordID(entry)
	return unlessConflict(st.Append(ctx, entry.String(), "", []store.Record{stream.Wrap(r)}, store.Prune{}))
}

// RemoveEntry makes sure that an entry is gone.
func RemoveEntry(ctx context.Context, st store.Store, entry keys.Key) error {
	return unlessConflict(st.Delete(ctx, entry.String(), recordID(entry)))
}

func unlessConflict(err error) error {
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// ReadEntry returns an entry, which is zero if there is none.
func ReadEntry(ctx context.Context, st store.Store, entry keys.Key) (Entry, error) {
	head, err := stream.Peek(ctx, st, entry.String())
	if err != nil || head.ID == "" {
		return Entry{}, err
	}
	return stream.MetaOf[Entry](head)
}

func peekWork(ctx context.Context, st store.Store, key string) (_ WorkMeta, headID string, err error) {
	head, err := stream.Peek(ctx, st, key)
	if err != nil || head.ID == "" {
		return WorkMeta{}, "", err
	}
	meta, err := stream.MetaOf[WorkMeta](head)
	return meta, head.ID, err
}

// Reschedule writes the entries of the task or the approval at k, which a copy does not
// carry. It does nothing for another kind of stream.
func Reschedule(ctx context.Context, st store.Store, k keys.Key, now time.Time) error {
	if kind := WorkKind(k.Stream); kind != Task && kind != Approval {
		return nil
	}
	meta, _, err := peekWork(ctx, st, k.String())
	if err != nil {
		return err
	}
	return meta.putEntries(ctx, st, k, now)
}

func (m WorkMeta) putEntries(ctx context.Context, st store.Store, k keys.Key, now time.Time) error {
	for _, name := range []string{m.Pointer, m.Entry} {
		if WorkKind(name) != Due {
			continue
		}
		entry := m.EntryKey(k, name)
		found, err := stream.Peek(ctx, st, entry.String())
		if err == nil && found.ID == "" {
			err = PutEntry(ctx, st, entry, k, now)
		}
		// A credential for one owner cannot reach the schedule of all.
		if err != nil && !errors.Is(err, store.ErrDenied) {
			return err
		}
	}
	return nil
}

// SweepWork removes the log at k if it has expired, and otherwise restores any entry
// that it has lost. If k is an entry, it removes that once its log is gone. It first calls
// deleteArtifact for one that holds the log's result.
func SweepWork(ctx context.Context, st store.Store, k keys.Key, now time.Time, deleteArtifact func(name string) error) (removed bool, err error) {
	if WorkKind(k.Stream) == Due {
		entry, err := ReadEntry(ctx, st, k)
		if err != nil || entry.Log == "" || now.Sub(entry.Made) < EntryGrace {
			return false, err
		}
		if _, id, err := peekWork(ctx, st, entry.Log); err != nil || id != "" {
			return false, err
		}
		return true, RemoveEntry(ctx, st, k)
	}
	meta, id, err := peekWork(ctx, st, k.String())
	switch {
	case err != nil || id == "":
		return false, err
	case now.Before(meta.Expires):
		return false, meta.putEntries(ctx, st, k, now)
	}
	if k.Session != "" && meta.Status == Completed {
		w, err := ReadWork(ctx, st, k.String())
		if w.Outcome != nil && w.Outcome.Overflow {
			err = deleteArtifact(w.Outcome.Artifact)
		}
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return false, err
		}
	}
	err = st.Delete(ctx, k.String(), id)
	return err == nil, unlessConflict(err)
}
