package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/mcpstate/mcpstate/store"
)

// Forward yields a stream's records in order, starting at from. It ends after
// an error.
func Forward(ctx context.Context, st store.Store, key string, from uint64, opts store.ReadOptions) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for raw, err := range Raw(ctx, st, key, from, opts) {
			var r Record
			if err == nil {
				r, err = Unwrap(key, raw)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// Backward is [PastDamage] in reverse, from Seq last down to first or the oldest that
// is kept. It reads a few records at a time, so the newest cost the same in any stream.
func Backward(ctx context.Context, st store.Store, key string, first, last uint64, metaOnly bool) iter.Seq2[Record, error] {
	const window = 32
	type result struct {
		Record
		err error
	}
	return func(yield func(Record, error) bool) {
		page := make([]result, 0, min(last, window))
		for high, oldest := last, first; high >= max(oldest, 1); high -= min(high, window) {
			page = page[:0]
			for r, err := range PastDamage(ctx, st, key, max(oldest, high-min(high, window)+1), high, metaOnly) {
				// If the oldest record is damaged, a read from any pruned Seq fails too.
				if oldest == 0 && errors.Is(err, store.ErrDamaged) {
					start, failure := remains(ctx, st, key, 0, last)
					oldest, err = max(start.Seq, 1), cmp.Or(failure, err)
				}
				if err != nil && !errors.Is(err, store.ErrDamaged) {
					yield(Record{}, err)
					return
				}
				page = append(page, result{r, err})
			}
			if len(page) == 0 {
				return
			}
			for _, r := range slices.Backward(page) {
				if r.Seq < oldest || !yield(r.Record, r.err) {
					return
				}
			}
		}
	}
}

// Keys yields the keys that start with prefix and sort after after, reading
// pageSize at a time. It ends after an error.
func Keys(ctx context.Context, st store.Store, prefix, after string, pageSize int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for cursor := after; ; {
			page, err := st.Keys(ctx, prefix, cursor, pageSize)
			if err != nil {
				yield("", err)
				return
			}
			for _, cursor = range page {
				if !yield(cursor, nil) {
					return
				}
			}
			if len(page) < store.PageSize(pageSize) {
				return
			}
		}
	}
}

// Remove deletes a stream whatever it holds, and reports whether it was there.
func Remove(ctx context.Context, st store.Store, key string) (bool, error) {
	for attempt := 0; ; attempt++ {
		head, err := st.Head(ctx, key, store.AnyID)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if err := st.Delete(ctx, key, head.ID); !errors.Is(err, store.ErrConflict) {
			return err == nil, err
		}
		if err := backOff(ctx, attempt); err != nil {
			return false, err
		}
	}
}

// Copy writes a stream's records, with the same Seqs, to a key that has none.
// Idempotency keys are not copied. edit is told of damage, may change or replace
// each record, and ends the copy by returning false.
func Copy(ctx context.Context, st store.Store, from, to string, edit func(r *Record, damage error) (bool, error)) error {
	last, err := LastSeq(ctx, st, from)
	if err != nil || last == 0 {
		return err
	}
	filler := Filler{Store: st, Key: to}
	for r, err := range PastDamage(ctx, st, from, 0, last, false) {
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return err
		}
		more, err := edit(&r, err)
		if err != nil {
			return err
		}
		if !more {
			break
		}
		if err := filler.Add(ctx, Wrap(r)); err != nil {
			return err
		}
	}
	return filler.Flush(ctx, nil)
}
