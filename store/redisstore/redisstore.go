// Package redisstore keeps streams in Redis 7 or later, on one server or a
// cluster. Import it for its effect:
//
//	import _ "github.com/mcpstate/mcpstate/store/redisstore"
//
// Its URL is redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// for TLS. The host
// may be any node of a cluster. The options are:
//
//	prefix              starts the name of every key; the default is mcpstate
//	timeout             bounds each call; the default is 30s
//	pool_size           the most connections to one server
//	addr                another node of a cluster, as HOST:PORT; may be repeated
//	tls_ca              a PEM file of authorities, in place of the system's
//	tls_cert, tls_key   PEM files of a client certificate
//	reindex=true        rebuilds the list of keys on opening
//
// A write is as durable as the server makes it. That takes appendonly yes,
// appendfsync always and no eviction, which are not all Redis's defaults; the
// store warns on opening if it sees otherwise. A failover can lose writes
// whatever the settings. Erased and deleted data stay in the server's files
// until it rewrites them.
//
// The store is a [store.HeadBatcher], and a [store.Notifier] for the writes of
// every process.
//
// # Errors
//
//   - A server that cannot be reached, is loading or is a replica is
//     [store.ErrUnavailable], with [store.ErrNotWritten] for a write. A write to a
//     replica is [store.ErrDenied] too.
//   - When memory is full, a write that adds to a stream is unavailable and not written.
//   - A write whose link broke or whose time ran out is [store.ErrUnavailable] alone,
//     since it may have been applied.
//   - A wrong password or a missing right is [store.ErrDenied]. A stream that lacks a
//     record, or has another type, is [store.ErrDamaged].
package redisstore

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

func init() {
	store.Register("redis", open)
	store.Register("rediss", open)
}

// A keyspace is one handle on the keys under a prefix.
type keyspace struct {
	config
	layout
	client redis.UniversalClient
	pool   *pool // nil for a cluster
	logger *slog.Logger

	watchers      backend.Hub // by channel
	subscribeOnce sync.Once   // the watchers share one connection
	backend.Announcer

	running context.Context // its end closes every socket
	stop    context.CancelFunc
	workers sync.WaitGroup
	gate    backend.Gate
}

func open(ctx context.Context, url string, opts store.OpenOptions) (store.Store, error) {
	c, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	return start(ctx, c, opts)
}

func start(ctx context.Context, c config, opts store.OpenOptions) (store.Store, error) {
	ks := &keyspace{config: c, logger: opts.Logger}
	ks.watchers.KeysChanged = make(chan struct{}, 1)
	ks.running, ks.stop = context.WithCancel(context.Background())
	if err := ks.setUp(ctx, opts.MustExist); err != nil {
		_ = ks.Close() // never fails
		return nil, err
	}
	return ks, nil
}

func (ks *keyspace) setUp(ctx context.Context, mustExist bool) error {
	if err := ks.connect(ctx); err != nil {
		return err
	}
	if err := ks.loadLayout(ctx, mustExist); err != nil {
		return err
	}
	if err := ks.warnOfSettings(ctx); err != nil || !ks.reindex {
		return err
	}
	return ks.rebuildIndex(ctx)
}

// errorf returns an error that names the store.
func (ks *keyspace) errorf(format string, args ...any) error {
	return fmt.Errorf("redis %s, prefix %q: %w", ks.addrs[0], ks.prefix, fmt.Errorf(format, args...))
}

// Close waits for the calls in progress, and refuses the rest.
func (ks *keyspace) Close() error {
	ks.gate.Close(func() {
		ks.stop()
		ks.workers.Wait()
		if ks.pool != nil {
			ks.pool.closeIdle()
		}
		if ks.client != nil {
			_ = ks.client.Close() // it can only report that the sockets are closed
		}
	})
	return nil
}
