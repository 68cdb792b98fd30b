package sqlitestore

import (
	"context"
	"math"
	"strings"

	"github.com/mcpstate/mcpstate/store"
)

// Queries have no LIMIT ?, since binding one makes SQLite plan them again.
// Their callers stop stepping instead.
const (
	recordColumns = `r.seq, r.id, r.meta, r.meta_sum, r.data_sum, `

	// The join is outer so that a stream which has lost its records shows up.
	fromHead = ` FROM streams s LEFT JOIN records r ON r.stream = s.id WHERE s.key = ?1 ORDER BY r.seq DESC`

	headSQL = `SELECT ` + recordColumns + `iif(?2 IN (r.id, '` + store.AnyID + `'), NULL, r.data)` + fromHead

	// Large Data is left for dataSQL, as it may turn out not to fit the page.
	readSQL = `SELECT ` + recordColumns + `iif(?3 AND length(r.data) <= 16384, r.data, NULL), length(r.data), r.rowid
		FROM streams s JOIN records r ON r.stream = s.id WHERE s.key = ?1 AND r.seq >= ?2 ORDER BY r.seq`
	dataSQL = `SELECT data FROM records WHERE rowid = ?`

	keysSQL = `SELECT key FROM streams WHERE key >= ? ORDER BY key`
)

// decode checks and returns the record in a row of recordColumns and data.
func decode(key string, r row, withData bool) (store.Record, error) {
	record := store.Record{Seq: uint64(r.int(0)), ID: r.text(1), Meta: r.blob(2), Data: r.blob(5)}
	switch {
	case record.Seq == 0:
		return store.Record{}, damaged(key, "its records are missing")
	case metaSum(record) != r.int(3), withData && dataSum(record.Data) != r.int(4):
		return store.Record{}, damaged(key, "record %d fails its checksum", record.Seq)
	}
	return record, nil
}

func (db *database) Head(ctx context.Context, key, known string) (store.Record, error) {
	if err := store.CheckKey(key); err != nil {
		return store.Record{}, err
	}
	if err := db.usable(ctx); err != nil {
		return store.Record{}, db.explain(err)
	}
	head, cached, version := db.heads.get(key)
	if !cached || head.Seq != 0 && wantsData(head.ID, known) {
		var err error
		if head, err = db.queryHead(ctx, key, known); err != nil {
			return store.Record{}, err
		}
		db.heads.put(key, head, version)
	}
	if head.Seq == 0 {
		return head, store.ErrNotFound
	}
	return head, nil
}

func wantsData(id, known string) bool { return known != id && known != store.AnyID }

// queryHead returns the zero Record if there is no stream.
func (db *database) queryHead(ctx context.Context, key, known string) (head store.Record, err error) {
	err = db.view(ctx, func(c *conn) error {
		r, err := c.first(headSQL, key, known)
		if err == nil && r != nil {
			head, err = decode(key, r, wantsData(r.text(1), known))
		}
		return err
	})
	return head, err
}

func (db *database) Read(ctx context.Context, key string, from uint64, opts store.ReadOptions) ([]store.Record, error) {
	if err := store.CheckKey(key); err != nil {
		return nil, err
	}
	var page []store.Record
	err := db.view(ctx, func(c *conn) (err error) {
		if from <= math.MaxInt64 {
			page, err = readPage(c, key, int64(from), opts)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return page, nil
}

func readPage(c *conn, key string, from int64, opts store.ReadOptions) (page []store.Record, err error) {
	size := 0
	err = c.each(readSQL, func(r row) (bool, error) {
		dataBytes, rowid := int(r.int(6)), r.int(7)
		if opts.MetaOnly {
			dataBytes = 0
		}
		if size += len(r.blob(2)) + dataBytes; !opts.Fits(len(page)+1, size) {
			return false, nil
		}
		if len(r.blob(5)) < dataBytes {
			large, err := c.first(dataSQL, rowid)
			if err != nil {
				return false, err
			}
			copy(r[5:], large)
		}
		record, err := decode(key, r, !opts.MetaOnly)
		if err != nil {
			return false, err
		}
		if n := len(page); n > 0 && record.Seq != page[n-1].Seq+1 {
			return false, damaged(key, "record %d is missing", page[n-1].Seq+1)
		}
		page = append(page, record)
		return len(page) < store.PageSize(opts.Limit), nil
	}, key, from, !opts.MetaOnly)
	return page, err
}

func (db *database) Keys(ctx context.Context, prefix, after string, limit int) ([]string, error) {
	var keys []string
	err := db.view(ctx, func(c *conn) error {
		keys = nil
		return c.each(keysSQL, func(r row) (bool, error) {
			if !strings.HasPrefix(r.text(0), prefix) {
				return false, nil
			}
			keys = append(keys, r.text(0))
			return len(keys) < store.PageSize(limit), nil
		}, max(prefix, after+"\x00"))
	})
	if err != nil {
		return nil, err
	}
	return keys, nil
}
