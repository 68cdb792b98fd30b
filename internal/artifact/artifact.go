// Package artifact keeps named, versioned files in streams.
//
// A session or an owner has one index, and one stream of chunks for each version.
// A save lists its upload in the index, writes the chunks, and then replaces the
// upload with a version in one append. A delete drops versions from the index and
// then removes their chunks. So only the index decides what exists, and whatever a
// crash leaves is either a listed upload or content that the index proves dead.
// A sweep removes only those, so a lost index loses no bytes.
//
// The index is a log with one entry in each record, so a save writes the same however
// many there are. Once it is mostly dead records, each write repeats a few of the
// oldest entries, and prunes behind them.
package artifact

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// MaxVersions bounds the versions and uploads of one index, and so its names too.
const MaxVersions = 10_000

// ErrFull means that an index has [MaxVersions].
var ErrFull = errors.New("too many artifacts")

// A Version describes one version of an artifact. It is shared, and never changes.
type Version = kinds.ArtifactEntry

// A Store reads and writes the artifacts of a store. Its methods take the key of an index.
type Store struct {
	store   store.Store
	indexes *stream.Set[*index]
	logger  *slog.Logger
	now     func() time.Time
}

// New returns a store that caches indexes up to about cacheBytes.
func New(st store.Store, cacheBytes int, logger *slog.Logger, now func() time.Time) *Store {
	s := &Store{store: st, logger: logger, now: now}
	s.indexes = stream.NewSet(st, stream.Kind[*index]{Resolve: s.resolve, Size: sizeOf, MetaOnly: true}, cacheBytes)
	return s
}

// Close waits for the commits that are under way.
func (s *Store) Close() { s.indexes.Close() }

// Versions returns all the versions, by name and then newest first.
func (s *Store) Versions(ctx context.Context, at keys.Key) ([]*Version, error) {
	x, err := s.load(ctx, at)
	if err != nil {
		return nil, err
	}
	return x.Versions(), nil
}

// Find returns a version, or the newest if number is 0.
func (s *Store) Find(ctx context.Context, at keys.Key, name string, number uint64) (*Version, error) {
	x, err := s.load(ctx, at)
	if err != nil {
		return nil, err
	}
	found := find(x, name, number)
	if found != nil {
		return found, nil
	}
	if newest := find(x, name, 0); newest != nil {
		return nil, errkind.Errorf(store.ErrNotFound, "artifact %q has no version %d; its newest is %d", name, number, newest.Version)
	}
	return nil, NotFound(name)
}

// NotFound returns the error for a name that has no version.
func NotFound(name string) error {
	return errkind.Errorf(store.ErrNotFound, "there is no artifact %q; list the artifacts to see their names", name)
}

// Delete removes a version, or all the name's if number is 0, and reports whether
// there was one. Bytes that it fails to remove are left to a sweep.
func (s *Store) Delete(ctx context.Context, at keys.Key, name string, number uint64, requestID stream.RequestID) (deleted bool, err error) {
	var dropped []*Version
	outcome, err := s.write(ctx, at, requestID, func(d *draft) (uint64, error) {
		dropped = d.dropVersions(name, number)
		d.force = !requestID.IsZero()
		return uint64(len(dropped)), nil
	})
	if err != nil {
		return false, err
	}
	if outcome.Replayed || len(dropped) == 0 {
		_, err = s.removeDead(ctx, at, false) // an earlier attempt may have stopped halfway
	}
	for _, v := range dropped {
		if err == nil && !outcome.Replayed {
			_, err = stream.Remove(ctx, s.store, kinds.ContentKey(at, v.Content).String())
		}
	}
	if err != nil {
		s.logger.Warn("mcpstate: a sweep will remove the rest of a deleted artifact", "error", err)
	}
	return outcome.Result > 0, nil
}

// Sweep gives up on the uploads that began at least grace ago, removes the content
// that the index proves dead or that an abandoned copy left, and counts those streams.
func (s *Store) Sweep(ctx context.Context, at keys.Key, grace time.Duration) (removed int, err error) {
	if head, err := stream.Peek(ctx, s.store, at.String()); err != nil {
		return 0, err
	} else if _, _, partial := stream.Partial(head.ID); partial {
		return 0, nil // a fork or a copy is writing it, or was cut off
	}
	_, err = s.write(ctx, at, stream.RequestID{}, func(d *draft) (uint64, error) {
		now := s.now()
		d.drop(func(e *Version) bool { return e.IsUpload() && now.Sub(e.Time) >= grace })
		return 0, nil
	})
	if err != nil {
		return 0, err
	}
	unlisted, err := kinds.UnlistedReachability(ctx, s.store, at, s.now())
	if err != nil {
		return 0, err
	}
	abandonedCopy := unlisted == kinds.Dead
	if removed, err = s.removeDead(ctx, at, abandonedCopy); err == nil && abandonedCopy {
		_, err = stream.Remove(ctx, s.store, kinds.ReceiptKey(at, ""))
	}
	return removed, err
}

// removeDead removes the content that the index proves dead, or all that it does not list.
func (s *Store) removeDead(ctx context.Context, at keys.Key, allUnlisted bool) (count int, err error) {
	contents, err := kinds.Contents(ctx, s.store, at)
	if err != nil {
		return 0, err
	}
	x, err := s.load(ctx, at)
	if err != nil {
		return 0, err
	}
	judge := x.Judge()
	var failure error // the first; one damaged stream must not keep the others
	for _, k := range contents {
		if reach := judge(k.Stream); reach == kinds.InUse || reach != kinds.Dead && !allUnlisted {
			continue
		}
		removed, err := stream.Remove(ctx, s.store, k.String())
		if removed {
			count++
		}
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return count, err
		}
		failure = cmp.Or(failure, err)
	}
	return count, failure
}
