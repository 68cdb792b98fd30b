// Package pgstore keeps streams in PostgreSQL, which any number of processes
// and machines may share. Import it for its effect:
//
//	import _ "github.com/mcpstate/mcpstate/store/pgstore"
//
// Its URL is postgres://USER:PASSWORD@HOST/DATABASE, or postgresql://, with the
// options of pgx and two more: schema and timeout, as in [Options]. [New] uses
// a pool that the application already has. A URL reaches a standby only if it
// sets target_session_attrs.
//
// Each call is one round trip, and one transaction that locks only the rows of
// its own key. Statements are named only on the store's own connections that
// prove to be direct, so a pooler in transaction mode needs no settings.
//
// The store is a [store.HeadBatcher] and a [store.Notifier]. Behind a pooler it
// signals only the writes made through the same handle.
//
// Erased and deleted data stay in the server's files until Postgres reuses
// the space, and in its write-ahead log and backups.
//
// # Errors
//
//   - A server that cannot be reached, or whose disk or memory is full, is
//     [store.ErrUnavailable]. A write that was never sent is also [store.ErrNotWritten];
//     one whose link broke or whose time ran out is not, since it may have committed.
//   - A write to a standby or a read-only server is both of those, and [store.ErrDenied].
//   - A wrong password or a missing right is [store.ErrDenied], a setting that the server
//     refuses [store.ErrInvalid], and a missing record or table [store.ErrDamaged].
//
// A server counts as hung if it has answered nothing for a second when a call gives up.
// Watchers then poll until their connection is replaced, within 30 seconds plus the
// timeout.
package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/store"
)

func init() {
	store.Register("postgres", open)
	store.Register("postgresql", open)
}

const defaultTimeout = 30 * time.Second

// Options configure [New]. Nil means the zero value.
type Options struct {
	// Schema holds the store's tables and functions, and is created if it is
	// missing. The default is "mcpstate". Each schema is a store of its own.
	Schema string
	// Timeout bounds each call, whatever its context allows. The default is 30
	// seconds.
	Timeout time.Duration
	// Logger receives warnings. Nil discards them.
	Logger *slog.Logger
	// MustExist refuses, with [store.ErrNotFound], to create the tables.
	MustExist bool

	_ incomparable.Mark
}

// A database is one handle on a schema.
type database struct {
	backend.Announcer
	pool     *pgxpool.Pool
	ownsPool bool
	slots    backend.Slots
	silence  backend.Silence
	hosts    *hostOrder // used only by a pool of the store's own
	schema   string
	timeout  time.Duration
	logger   *slog.Logger
	name     string // for errors
	sql      statements
	notices  notices
	gate     backend.Gate

	choosesIDs bool // for new streams, because the table still has its sequence
}

// New returns a store on the application's own pool. Closing the store leaves
// the pool open. The first watcher opens one more connection, outside the pool.
func New(ctx context.Context, pool *pgxpool.Pool, opts *Options) (store.Store, error) {
	if pool == nil {
		return nil, fmt.Errorf("%w: the pool is nil", store.ErrInvalid)
	}
	return start(ctx, pool, false, new(hostOrder), *cmp.Or(opts, &Options{}))
}

func open(ctx context.Context, url string, common store.OpenOptions) (store.Store, error) {
	config, opts, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	opts.Logger, opts.MustExist = common.Logger, common.MustExist
	return connect(ctx, config, opts)
}

// connect returns a store with a pool of its own.
func connect(ctx context.Context, config *pgxpool.Config, opts Options) (store.Store, error) {
	hosts := new(hostOrder)
	pool, err := newPool(ctx, config, cmp.Or(opts.Timeout, defaultTimeout), hosts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	s, err := start(ctx, pool, true, hosts, opts)
	if err != nil {
		pool.Close()
	}
	return s, err
}

func start(ctx context.Context, pool *pgxpool.Pool, ownsPool bool, hosts *hostOrder, opts Options) (store.Store, error) {
	// Postgres would cut a longer name short, and "$" could end a function's body.
	if len(opts.Schema) > 63 || strings.ContainsAny(opts.Schema, "$\x00") || strings.HasPrefix(opts.Schema, "pg_") {
		return nil, fmt.Errorf(`%w: a schema's name has at most 63 bytes, no "$" and no "pg_" at its start`, store.ErrInvalid)
	}
	if opts.Timeout < 0 {
		return nil, fmt.Errorf("%w: the timeout is %v, and cannot be negative", store.ErrInvalid, opts.Timeout)
	}
	db := &database{
		pool:     pool,
		ownsPool: ownsPool,
		slots:    make(backend.Slots, pool.Stat().MaxConns()),
		hosts:    hosts,
		schema:   cmp.Or(opts.Schema, "mcpstate"),
		timeout:  cmp.Or(opts.Timeout, defaultTimeout),
		logger:   cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}
	quoted := pgx.Identifier{db.schema}.Sanitize()
	db.name, db.sql = "postgres schema "+quoted, statementsIn(quoted)
	if err := db.setUp(ctx, opts.MustExist); err != nil {
		return nil, err
	}
	db.startNotices()
	return db, nil
}

// Close waits for the calls in progress, and refuses the rest.
func (db *database) Close() error {
	db.gate.Close(func() {
		db.stopNotices()
		if db.ownsPool {
			db.pool.Close()
		}
	})
	return nil
}
