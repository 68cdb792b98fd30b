package recall

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpstate/mcpstate/internal/recall/index"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
)

// ChunkPrefix starts the ID of every chunk, and of nothing else.
const ChunkPrefix = "mcpd_"

// MaxTags is the most tags that a memory has.
const MaxTags = 64

// A Remembered is what became of one memory that was to be remembered.
type Remembered struct {
	ID        string
	Unchanged bool
	Warning   error
}

// Remember stores memories, whose tags must be sorted. It commits them in
// pieces, and after an error returns the receipts of those that it did commit.
func (s *Store) Remember(ctx context.Context, p Place, memories []memory.Memory, key string) ([]Remembered, error) {
	if p.Writer.Refusal != nil {
		return nil, p.Writer.Refusal
	}
	c := s.acquire(p)
	defer s.release(c)
	receipts, items := make([]Remembered, len(memories)), make([]index.Item, len(memories))
	seed := cmp.Or(key, rand.Text())
	newIDOf := func(i int) string { return digest(seed, strconv.Itoa(i), memories[i].Text) }
	for start, end := 0, 0; start < len(memories); start = end {
		for size := 0; end < len(memories) && end-start < draftRecords && size < draftBytes; end++ {
			size += len(memories[end].Text)
		}
		pieceKey := key
		if key != "" && start > 0 {
			pieceKey += "\x00" + strconv.Itoa(start)
		}
		outcome, err := c.write(ctx, requestIDOf(pieceKey, "remember "+strconv.Itoa(len(memories)), memories[start:end]), func(d *draft) (err error) {
			for i := start; i < end && err == nil; i++ {
				before := d.seq
				items[i], err = d.remember(p.Writer.signed(memories[i]), newIDOf(i))
				receipts[i] = Remembered{ID: items[i].ID(), Unchanged: d.seq == before}
			}
			return err
		})
		if err == nil && outcome.Replayed {
			err = s.read(ctx, p, func(c *collection) {
				for i := start; i < end; i++ {
					same, _ := c.index.ByText(memories[i].Text, func(index.Item) bool { return true })
					receipts[i] = Remembered{ID: cmp.Or(memories[i].ID, same.ID(), newIDOf(i)), Unchanged: true}
					items[i], _ = c.index.ByID(receipts[i].ID)
				}
			})
		}
		if err != nil {
			return receipts[:start], err
		}
	}
	failures := c.embedNew(ctx, items)
	for i, it := range items {
		receipts[i].Warning = failures[it.Seq]
	}
	return receipts, nil
}

// remember adds m, unless an equal memory is there. Without an ID, m merges into
// the memory that has its text, or else gets newID.
func (d *draft) remember(m memory.Memory, newID string) (index.Item, error) {
	find, key := d.byID, m.ID
	if m.ID == "" {
		find, key = d.byText, m.Text
	}
	old, exists := find(key)
	was := old.Memory()
	if exists && m.ID == "" {
		m.ID, m.Source, m.Time = was.ID, cmp.Or(was.Source, m.Source), was.Time
		m.Tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(was.Tags, m.Tags))))
		if len(m.Tags) > MaxTags {
			return old, fmt.Errorf("%w: memory %q has this text, and would have %d tags, over the limit of %d; give its ID to replace them", store.ErrInvalid, m.ID, len(m.Tags), MaxTags)
		}
	}
	sameContent := m.Text == was.Text && m.Source == was.Source && m.Heading == was.Heading && slices.Equal(m.Tags, was.Tags)
	sameTime := m.Time.IsZero() || m.Time.Equal(was.Time)
	if exists && sameContent && sameTime {
		return old, nil
	}
	// newID can be taken if it derives from an idempotency key that was used long ago.
	for ; m.ID == ""; newID = digest(newID) {
		if _, taken := d.byID(newID); !taken {
			m.ID = newID
		}
	}
	if m.Time.IsZero() {
		m.Time = d.collection.parent.now()
	}
	return d.put(m, old)
}

// Forget erases a memory or a chunk, and reports whether there was one.
func (s *Store) Forget(ctx context.Context, p Place, id, key string) (bool, error) {
	if p.Key == "" || p.Writer.Refusal != nil {
		return false, p.Writer.Refusal
	}
	c := s.acquire(p)
	defer s.release(c)
	outcome, err := c.write(ctx, requestIDOf(key, "forget", []memory.Memory{{ID: id}}), func(d *draft) error {
		it, ok := d.byID(id)
		if !ok {
			return c.checkUndamaged(noSuchID, id)
		}
		d.drop(it)
		d.result = 1
		return nil
	})
	return outcome.Result == 1, err
}

const noSuchID = "no readable memory has the ID %q"

// checkUndamaged returns an error if a record is damaged, since what the caller
// did not find may be in it.
func (c *collection) checkUndamaged(format string, args ...any) error {
	if err := c.damage(); err != nil {
		return fmt.Errorf("%s, but: %w", fmt.Sprintf(format, args...), err)
	}
	return nil
}

// errMore means that a change does not fit in one draft.
var errMore = errors.New("there is more to write")

// Ingest makes chunks, of which there may be none, the only chunks of a document.
// It reports whether that changed anything, and why any of them has no vector.
func (s *Store) Ingest(ctx context.Context, p Place, name string, chunks []memory.Memory, key string) (changed bool, warning, err error) {
	if p.Key == "" || p.Writer.Refusal != nil {
		return false, nil, p.Writer.Refusal
	}
	c := s.acquire(p)
	defer s.release(c)
	prefix := ChunkPrefix + digest(name) + "_"
	for i := range chunks {
		chunks[i].ID, chunks[i].Source, chunks[i].Part = prefix+strconv.Itoa(i+1), name, i+1
	}
	items := make([]index.Item, len(chunks))
	done, reached := 0, 0 // the chunks that are committed, and that the last plan got to
	plan := func(d *draft) (err error) {
		for reached = 0; reached < len(chunks) && !d.full(); reached++ {
			if items[reached], err = d.remember(p.Writer.signed(chunks[reached]), ""); err != nil {
				return err
			}
			// A chunk that was committed has changed. Writing it again could undo the
			// other writer's work, and the two might never finish.
			if reached < done && len(d.entries) > 0 {
				return fmt.Errorf("%w: another writer changed %q while it was being stored; try again", store.ErrUnavailable, name)
			}
		}
		for it := range d.items {
			if !d.full() && strings.HasPrefix(it.ID(), prefix) && it.Memory().Part > len(chunks) {
				d.drop(it)
			}
		}
		if changed || len(d.entries) > 0 {
			d.result = 1
		}
		return nil
	}
	// Only the last piece commits the idempotency key.
	last := func(d *draft) error {
		if err := plan(d); err != nil || !d.full() {
			return err
		}
		return errMore
	}
	requestID := requestIDOf(key, "ingest "+name, chunks)
	outcome, err := c.write(ctx, requestID, last)
	for errors.Is(err, errMore) {
		if _, err = c.write(ctx, stream.RequestID{}, plan); err == nil {
			done, changed = reached, true
			outcome, err = c.write(ctx, requestID, last)
		}
	}
	if err == nil && len(chunks) == 0 {
		c.mu.RLock()
		err = c.checkUndamaged("the readable chunks of %q are erased", name)
		c.mu.RUnlock()
	}
	if err != nil {
		return false, nil, err
	}
	if !outcome.Replayed {
		failures := c.embedNew(ctx, items)
		for _, it := range items {
			warning = cmp.Or(warning, failures[it.Seq])
		}
	}
	return outcome.Result == 1, warning, nil
}

// requestIDOf identifies a request. The digest of its texts stays after they are
// erased, so it is salted with the key, of which the store holds only a hash.
func requestIDOf(key, operation string, memories []memory.Memory) stream.RequestID {
	if key == "" {
		return stream.RequestID{}
	}
	arguments := []string{key, operation}
	for _, m := range memories {
		arguments = append(arguments, m.ID, m.Text, m.Source, m.Heading, m.Time.String(), strconv.Itoa(len(m.Tags)))
		arguments = append(arguments, m.Tags...)
	}
	return stream.NewRequestID(key, arguments...)
}

// digest returns 70 bits of the hash of parts, in 14 characters.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10])[:14])
}
