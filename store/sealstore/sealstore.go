package sealstore

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

// MaxMetaBytes is the most Meta that a record of a sealed store may have.
const MaxMetaBytes = store.MaxMetaBytes - headerBytes - boxBytes

// Test for these errors with [errors.Is].
var (
	// ErrNoKey means that no key ring is configured, or that encrypted records
	// were read without sealed: in the URL. It is also [store.ErrDenied].
	ErrNoKey = backend.ErrNoKey

	// ErrWrongKey means that a record was sealed with a key that is not in the
	// ring. It is also [store.ErrDenied].
	ErrWrongKey = fmt.Errorf("%w: wrong encryption key", store.ErrDenied)

	// ErrNotSealed means that a record is not encrypted. Anyone could have
	// written it, so it is never returned. It is also [store.ErrDenied].
	ErrNotSealed = fmt.Errorf("%w: the data is not encrypted", store.ErrDenied)

	// ErrTampered means that a record is not what was sealed, or not where it
	// was put. It is also [store.ErrDamaged].
	ErrTampered = fmt.Errorf("%w: it fails authentication", store.ErrDamaged)
)

func init() {
	store.Register("sealed", func(ctx context.Context, url string, opts store.OpenOptions) (store.Store, error) {
		return Open(ctx, url, nil, &opts)
	})
}

func cutScheme(url string) (inner string, sealed bool) {
	scheme, inner, found := strings.Cut(url, ":")
	return inner, found && strings.EqualFold(scheme, "sealed")
}

// Open is [store.Open] with a ring that takes the place of the environment's,
// so that one program can open stores with different keys. With a nil ring it
// opens any URL as store.Open does. With a ring, the URL must start with
// sealed:, so that a slip cannot leave data in the clear.
//
// If [Verify] finds the keys wrong, Open logs a warning and still succeeds.
func Open(ctx context.Context, url string, ring *Ring, opts *store.OpenOptions) (store.Store, error) {
	innerURL, sealed := cutScheme(url)
	switch _, twice := cutScheme(innerURL); {
	case !sealed && ring == nil:
		return store.Open(ctx, url, opts)
	case !sealed:
		return nil, fmt.Errorf("%w: the store URL does not start with sealed:, yet encryption keys were given", store.ErrInvalid)
	case twice || innerURL == "" || strings.HasPrefix(innerURL, "/"):
		return nil, fmt.Errorf("%w: sealed: must be followed by the URL of a backend, as in sealed:sqlite:PATH", store.ErrInvalid)
	}
	// The keys come first, so that a mistake in them creates no store.
	var err error
	if ring == nil {
		ring, err = ringFromEnvironment()
	} else {
		err = checkRing(ring)
	}
	if err != nil {
		return nil, err
	}
	inner, err := store.Open(ctx, innerURL, opts)
	if err != nil {
		return nil, err
	}
	st, err := New(inner, ring)
	if err == nil && opts != nil && opts.Logger != nil && opts.Logger.Enabled(ctx, slog.LevelWarn) {
		// Any other error will show, with its own cause, when the store is used.
		if err := Verify(ctx, st); wrongRing(err) {
			opts.Logger.Warn("sealstore: the keys do not open this store", "error", err)
		}
	}
	return st, err
}

// New returns a store that keeps its records in inner, encrypted. Closing it
// closes inner.
func New(inner store.Store, ring *Ring) (store.Store, error) {
	if inner == nil {
		return nil, fmt.Errorf("%w: the store is nil", store.ErrInvalid)
	}
	if err := checkRing(ring); err != nil {
		return nil, err
	}
	s := &sealedStore{Store: inner, ring: ring}
	if notifier := store.OptionalOf(inner).Notifier; notifier != nil {
		return &notifyingStore{s, notifier}, nil
	}
	return s, nil
}

func checkRing(ring *Ring) error {
	if ring == nil || len(ring.keys) == 0 {
		return fmt.Errorf("%w: the key ring is empty; make one with ParseRing or ReadRing", ErrNoKey)
	}
	return nil
}

// A sealedStore leaves Delete, Keys and Close, which carry no content, to the
// inner store.
type sealedStore struct {
	store.Store
	ring *Ring
}

// Optional names the interfaces that are safe to pass on. Any other, such as
// Editable, could hand plain text to the inner store.
func (s *sealedStore) Optional() store.Optional {
	inner := store.OptionalOf(s.Store)
	safe := store.Optional{Notifier: inner.Notifier}
	if inner.HeadBatcher != nil {
		safe.HeadBatcher = sealedHeads{inner.HeadBatcher, s.ring}
	}
	return safe
}

// sealedHeads opens each head of a batch.
type sealedHeads struct {
	inner store.HeadBatcher
	ring  *Ring
}

func (s sealedHeads) Heads(ctx context.Context, keys []string) ([]store.HeadResult, error) {
	results, err := s.inner.Heads(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, sealed := range results {
		if sealed.Err == nil {
			results[i].Record, results[i].Err = s.ring.open(keys[i], sealed.Record)
		}
	}
	return results, nil
}

// A notifyingStore is for programs that find the Notifier by a type assertion.
type notifyingStore struct {
	*sealedStore
	store.Notifier
}

func (s *sealedStore) Head(ctx context.Context, key, known string) (store.Record, error) {
	head, err := s.Store.Head(ctx, key, known)
	if err != nil {
		return store.Record{}, err
	}
	return s.ring.open(key, head)
}

// Read stops short of a record that does not open, and fails only if that is
// the first, so that the records before it stay within reach.
func (s *sealedStore) Read(ctx context.Context, key string, from uint64, opts store.ReadOptions) ([]store.Record, error) {
	// MaxBytes counts plain bytes, so ask the inner store for the overhead as well.
	padded, envelopes := opts, store.PageSize(opts.Limit)*(headerBytes+2*boxBytes)
	if opts.MaxBytes <= 0 {
		padded.MaxBytes = 4 << 20
	}
	padded.MaxBytes += min(envelopes, math.MaxInt-padded.MaxBytes)
	page, err := s.Store.Read(ctx, key, from, padded)
	if err != nil {
		return nil, err
	}
	size := 0
	for i, sealed := range page {
		plain, err := s.ring.open(key, sealed)
		if err != nil && i == 0 {
			return nil, err
		}
		if size += len(plain.Meta) + len(plain.Data); err != nil || !opts.Fits(i+1, size) {
			clear(page[i:])
			return page[:i], nil
		}
		page[i] = plain
	}
	return page, nil
}

func (s *sealedStore) Append(ctx context.Context, key, prev string, records []store.Record, prune store.Prune) error {
	if err := store.CheckAppend(key, records, prune); err != nil {
		return err
	}
	sealed := make([]store.Record, len(records))
	for i, r := range records {
		if len(r.Meta) > MaxMetaBytes {
			return fmt.Errorf("%w: record %d has %d bytes of Meta, over a sealed store's limit of %d", store.ErrInvalid, i, len(r.Meta), MaxMetaBytes)
		}
		sealed[i] = s.ring.seal(key, r)
	}
	return s.Store.Append(ctx, key, prev, sealed, prune)
}
