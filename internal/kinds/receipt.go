package kinds

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// A Receipt records, in the destination of a copy or an import, what was put
// there. It is the Meta of the only record of its stream. A session has a stream for
// each task, so the heads past [headsInMeta] are that record's Data, as a JSON array.
//
// A copy writes the receipt first and the session's root last. In between, the
// receipt keeps a sweep from removing the session's other streams. Afterwards it
// tells the next copy where they came from, and whether they were written to.
type Receipt struct {
	Source string    `json:"source,omitzero"` // a digest of the source's name; empty for an import
	Time   time.Time `json:"time"`
	Heads  []string  `json:"heads,omitempty"` // the IDs of the last records of the copied streams
	// Unfinished is set until a session's root, or an owner's index of artifacts, is written. Without it,
	// a sweep could not tell an abandoned copy from a finished one that has lost its root.
	Unfinished bool `json:"unfinished,omitzero"`
	// Incomplete has the heads of the streams that were copied without their damaged
	// records, each with the Seq at which the source's stream ended.
	Incomplete map[string]uint64 `json:"incomplete,omitempty"`
}

// headsInMeta keeps a receipt's Meta well within the store's limit.
const headsInMeta = 1000

// ReceiptLease is how long a receipt protects an unfinished copy from a sweep.
const ReceiptLease = 24 * time.Hour

// sharedReceiptPrefix comes before the name of a shared stream to name its receipt.
const sharedReceiptPrefix = Receipts + "-"

// ReceiptKey returns the key of the receipt of a shared stream, or of one
// generation of a session. The latter is deleted with the generation.
func ReceiptKey(of keys.Key, generation string) string {
	if of.Session == "" {
		return of.Shared(sharedReceiptPrefix + of.Stream)
	}
	return of.SideStream(generation, Receipts)
}

// ReceiptSubject reports whether k is the key of a receipt, and returns the root
// or the shared stream that the receipt is for.
func ReceiptSubject(k keys.Key) (keys.Key, bool) {
	subject := keys.Key{Space: k.Space, Name: k.Name, Session: k.Session}
	if k.Session != "" {
		return subject, k.Stream == Receipts
	}
	name, ok := strings.CutPrefix(k.Stream, sharedReceiptPrefix)
	subject.Stream = name
	return subject, ok && name != ""
}

// ReadReceipt returns the receipt at key, which is zero if there is none. It may lack some heads.
func ReadReceipt(ctx context.Context, st store.Store, key string) (Receipt, error) {
	head, err := stream.Peek(ctx, st, key)
	if err != nil || head.ID == "" {
		return Receipt{}, err
	}
	return stream.MetaOf[Receipt](head)
}

// ReadWholeReceipt is [ReadReceipt] with all the heads.
func ReadWholeReceipt(ctx context.Context, st store.Store, key string) (Receipt, error) {
	raw, err := st.Head(ctx, key, "")
	if errors.Is(err, store.ErrNotFound) {
		return Receipt{}, nil
	} else if err != nil {
		return Receipt{}, err
	}
	head, err := stream.Unwrap(key, raw)
	if err != nil {
		return Receipt{}, err
	}
	r, err := stream.MetaOf[Receipt](head)
	if err != nil || head.Data == nil {
		return r, err
	}
	more, err := stream.DataOf[[]string](head)
	r.Heads = append(r.Heads, more...)
	return r, err
}

// WriteReceipt replaces the receipt at key.
func WriteReceipt(ctx context.Context, st store.Store, key string, r Receipt) error {
	head, err := stream.Peek(ctx, st, key)
	if err != nil {
		return err
	}
	var more []byte
	if len(r.Heads) > headsInMeta {
		if more, err = json.Marshal(r.Heads[headsInMeta:]); err != nil {
			return err
		}
		r.Heads = r.Heads[:headsInMeta]
	}
	record, err := stream.NewRecord(r, more)
	if err != nil {
		return err
	}
	record.Seq, record.ID = head.Seq+1, rand.Text()
	return stream.AppendRaw(ctx, st, key, head.ID, []store.Record{stream.Wrap(record)}, store.Prune{Before: record.Seq}, nil)
}
