package redisstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/remotetest"
	"github.com/mcpstate/mcpstate/store"
)

// A link counts the scripts that a store sends, and can lose the next one's reply.
type link struct {
	dials, requests, scripts atomic.Int64
	loseReply                atomic.Bool

	// A round trip starts when a connection writes after it has read. A pipeline may take many writes.
	trips atomic.Int64
}

type linkConn struct {
	*net.TCPConn
	*link
	doomed, asked bool
}

func (c *linkConn) Write(p []byte) (int, error) {
	c.requests.Add(1)
	if !c.asked {
		c.asked = true
		c.trips.Add(1)
	}
	if bytes.Contains(p, []byte("\r\neval")) {
		c.scripts.Add(1)
		c.doomed = c.loseReply.Swap(false)
	}
	return c.TCPConn.Write(p)
}

func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	c.asked = false
	if c.doomed {
		return 0, io.EOF
	}
	return n, err
}

func openOverLink(t *testing.T, url string) (store.Store, *link) {
	c, err := parseURL(url)
	must(t, err)
	l, dial := new(link), c.dialTCP
	c.dialTCP = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		l.dials.Add(1)
		return &linkConn{TCPConn: conn.(*net.TCPConn), link: l}, nil
	}
	s, err := start(t.Context(), c, store.OpenOptions{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, l
}

func lostReplyIsNoRefusal(t *testing.T, url string) {
	s, link := openOverLink(t, url)
	head := extend(t, s, "k", extend(t, s, "k", none, 1), 1) // which loads the script
	link.scripts.Store(0)
	link.loseReply.Store(true)
	err := s.Append(t.Context(), "k", head.ID, after(head, 1), store.Prune{})
	if wantError(t, err, store.ErrUnavailable); store.Refused(err) || link.scripts.Load() != 1 {
		t.Fatalf("a write that took effect was sent %d times, and reported as: %v", link.scripts.Load(), err)
	}
	wantSeqs(t, s, "k", 1, 3)
}

func TestLostReplyIsNoRefusal(t *testing.T) { lostReplyIsNoRefusal(t, testkit.Redis(t).URL()) }

// subscribed returns once the server has confirmed a watch, which signals it.
func subscribed(ctx context.Context, t *testing.T, ks *keyspace, key string) <-chan struct{} {
	t.Helper()
	signal, err := ks.Notify(ctx, key)
	must(t, err)
	remotetest.Await(t, signal)
	return signal
}

func recoversAfterCrash(t *testing.T, servers ...*testkit.Daemon) {
	url := servers[0].URL()
	ks := mustOpen(t, url)
	head := extend(t, ks, "k", none, 1)
	signal := subscribed(t.Context(), t, mustOpen(t, url), "k")

	for _, server := range servers {
		server.Kill()
	}
	writeErr := ks.Append(t.Context(), "k", head.ID, after(head, 1), store.Prune{})
	wantError(t, writeErr, store.ErrUnavailable, store.ErrNotWritten)
	_, keysErr := ks.Keys(t.Context(), "", "", 0)
	wantError(t, keysErr, store.ErrUnavailable)
	_, openErr := store.Open(t.Context(), url, nil)
	wantError(t, openErr, store.ErrUnavailable)
	if text := fmt.Sprint(writeErr, keysErr, openErr); strings.Contains(text, servers[0].Password) {
		t.Errorf("the password is in: %s", text)
	}
	for range 100 { // more failures than the pool has connections
		_, err := ks.Head(t.Context(), "k", "")
		wantError(t, err, store.ErrUnavailable)
	}

	for _, server := range servers {
		server.Restart(t)
	}
	remotetest.Await(t, signal) // for whatever it missed
	extend(t, ks, "k", head, 1)
	remotetest.Await(t, signal)
	wantSeqs(t, ks, "k", 1, 2)
	wantKeys(t, ks, "k")
}

func TestStoreRecoversWhenItsServerReturns(t *testing.T) {
	t.Run("plain", func(t *testing.T) { recoversAfterCrash(t, testkit.PrivateRedis(t)) })
	t.Run("TLS", func(t *testing.T) { recoversAfterCrash(t, testkit.RedisTLS(t)) })
}

func TestHungServerHangsNoCaller(t *testing.T) {
	url := testkit.PrivateRedis(t).URL()
	patient, hasty := mustOpen(t, url+"&timeout=1h"), mustOpen(t, url)
	hasty.timeout = 200 * time.Millisecond
	subscribed(t.Context(), t, patient, "k")
	must(t, patient.client.ClientPause(t.Context(), time.Hour).Err())

	err := hasty.Append(t.Context(), "k", "", after(none, 1), store.Prune{})
	if wantError(t, err, store.ErrUnavailable); errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the caller's context got the blame: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(50*time.Millisecond, cancel).Stop()
	_, err = patient.Head(ctx, "k", "")
	wantError(t, err, context.Canceled)
	_, err = store.Open(t.Context(), url+"&timeout=50ms", nil)
	wantError(t, err, store.ErrUnavailable)

	must(t, errors.Join(patient.Close(), hasty.Close()))
	remotetest.WantNoGoroutines(t, "go-redis", "(*keyspace)")
}

func TestFullServerRefusesGrowthButNotDeletion(t *testing.T) {
	ks := mustOpen(t, testkit.PrivateRedis(t).URL())
	head := extend(t, ks, "k", none, 3)
	must(t, ks.client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	wantError(t, ks.Append(t.Context(), "k", head.ID, after(head, 1), store.Prune{Before: 3}), backend.ErrFull, store.ErrUnavailable, store.ErrNotWritten)
	wantError(t, ks.Append(t.Context(), "new", "", after(none, 1), store.Prune{}), store.ErrUnavailable, store.ErrNotWritten)
	wantSeqs(t, ks, "k", 1, 3)

	tombstone := after(head, 1)
	must(t, ks.Append(t.Context(), "k", head.ID, tombstone, store.Prune{Before: 4}))
	must(t, ks.Delete(t.Context(), "k", tombstone[0].ID))
	wantKeys(t, ks)
}

func TestAlteredStreamLosesOnlyWhatWasAlteredAndCanBeSetAside(t *testing.T) {
	ks := mustOpen(t, testkit.Redis(t).URL())
	for i, c := range []struct {
		change   []any
		readable []uint64
	}{
		{[]any{"hdel", "head"}, []uint64{1, 2, 3}},
		{[]any{"hset", "head", "other"}, []uint64{1, 2, 3}},
		{[]any{"hset", "last", "2"}, []uint64{1, 2, 3}},
		{[]any{"hdel", "first", "m:" + seqText(2)}, []uint64{1, 3}},
		{[]any{"hdel", "m:" + seqText(3)}, []uint64{1, 2}},
		{[]any{"hset", "m:" + seqText(1), "x", "m:" + seqText(3), "x"}, []uint64{2}},
		{[]any{"set", "x"}, nil},
	} {
		key, dir := fmt.Sprint(i), t.TempDir()
		head := extend(t, ks, key, none, 3)
		wantError(t, ks.SetAside(t.Context(), key, "", dir), store.ErrConflict)
		must(t, ks.client.Do(t.Context(), append([]any{c.change[0], ks.streamName(key)}, c.change[1:]...)...).Err())
		_, err := ks.Head(t.Context(), key, head.ID)
		wantError(t, err, store.ErrDamaged)
		var readable []uint64
		for seq := uint64(1); seq <= 4; seq++ {
			page, err := ks.Read(t.Context(), key, seq, store.ReadOptions{Limit: 1})
			if len(page) > 0 {
				readable = append(readable, page[0].Seq)
			} else if seq == 4 || c.readable == nil && seq > 1 {
				must(t, err)
			} else {
				wantError(t, err, store.ErrDamaged)
			}
		}
		if !slices.Equal(readable, c.readable) {
			t.Errorf("after %v, the records %v can be read", c.change, readable)
		}
		if err := ks.Append(t.Context(), key, "", after(none, 1), store.Prune{}); !store.Refused(err) {
			t.Errorf("after %v, starting again gives %v", c.change, err)
		}
		must(t, ks.SetAside(t.Context(), key, "", dir))
		if kept, err := os.ReadFile(filepath.Join(dir, "records.jsonl")); err != nil || strings.Count(string(kept), `"d:`) < len(c.readable) || len(kept) == 0 {
			t.Errorf("after %v, got %q and %v", c.change, kept, err)
		}
		wantKeys(t, ks)
	}
}

func TestWriteToAReplicaIsNamedReadOnly(t *testing.T) {
	ks := mustOpen(t, testkit.PrivateRedis(t).URL())
	head := extend(t, ks, "k", none, 1)
	primary := testkit.PrivateRedis(t)
	host, port, _ := net.SplitHostPort(primary.Addr)
	primary.Kill() // so that the replica keeps its data
	must(t, ks.client.Do(t.Context(), "replicaof", host, port).Err())
	wantError(t, ks.Append(t.Context(), "k", head.ID, after(head, 1), store.Prune{}), backend.ErrReadOnly, store.ErrUnavailable, store.ErrNotWritten)
	if _, err := ks.Head(t.Context(), "k", ""); !errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrDenied) {
		t.Errorf("a read got %v, want only ErrUnavailable", err)
	}
}

func TestCallsQueueWhenTheServerHasNoMoreConnections(t *testing.T) {
	url := testkit.PrivateRedis(t).URL()
	ks, starved := mustOpen(t, url), mustOpen(t, url+"&timeout=2s")
	extend(t, ks, "first", none, 1)
	starved.pool.closeIdle()
	must(t, ks.client.ConfigSet(t.Context(), "maxclients", "1").Err())
	errs := make([]error, 32)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() {
			for j := range 5 {
				errs[i] = errors.Join(errs[i], ks.Append(t.Context(), fmt.Sprint(i, "-", j), "", after(none, 1), store.Prune{}))
			}
		})
	}
	// With no connection at all, a call waits for its timeout and names the cause.
	err := starved.Append(t.Context(), "k", "", after(none, 1), store.Prune{})
	writers.Wait()
	must(t, errors.Join(errs...))
	if wantError(t, err, store.ErrUnavailable, store.ErrNotWritten); !strings.Contains(err.Error(), "maxclients") {
		t.Errorf("the error does not name the cause: %v", err)
	}
}

func reindexRepairsTheListing(t *testing.T, url string) {
	ks := mustOpen(t, url)
	keys := []string{"a", "b}:stream:c", "evicted", "{d}"}
	for _, key := range keys {
		extend(t, ks, key, none, 1)
	}
	must(t, ks.client.Del(t.Context(), ks.streamName("evicted")).Err())
	for _, key := range []string{keys[1], keys[3]} {
		must(t, ks.client.ZRem(t.Context(), ks.indexName(ks.shardOf(key)), key).Err())
	}
	wantKeys(t, ks, "a", "evicted")
	wantKeys(t, mustOpen(t, url+"&reindex=true"), "a", "b}:stream:c", "{d}")
}

func TestReindexRepairsTheListing(t *testing.T) { reindexRepairsTheListing(t, testkit.Redis(t).URL()) }

func TestEndedWatchUnsubscribes(t *testing.T) {
	ks := mustOpen(t, testkit.Redis(t).URL())
	ctx, end := context.WithCancel(t.Context())
	subscribed(ctx, t, ks, "k")
	end()
	channel := ks.channelName("k")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		counts, err := ks.client.PubSubNumSub(t.Context(), channel).Result()
		if must(t, err); counts[channel] == 0 {
			return
		}
	}
	t.Error("the store is still subscribed")
}

func TestCancelledCallGivesUpItsConnectionAndItsReply(t *testing.T) {
	ks := mustOpen(t, testkit.PrivateRedis(t).URL()+"&pool_size=1")
	extend(t, ks, "a", none, 1)
	extend(t, ks, "b", none, 2)
	wantSeqs(t, ks, "a", 1, 1)
	must(t, ks.client.Do(t.Context(), "client", "pause", 3_600_000, "write").Err()) // which holds scripts

	ctx, cancel := context.WithCancel(t.Context())
	held := make(chan error)
	go func() {
		_, err := ks.Read(ctx, "a", 0, store.ReadOptions{})
		held <- err
	}()
	for !strings.Contains(ks.client.Info(t.Context(), "clients").Val(), "blocked_clients:1") {
		must(t, ctx.Err())
	}
	brief, end := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer end()
	wantError(t, ks.Append(brief, "c", "", after(none, 1), store.Prune{}), context.DeadlineExceeded, store.ErrNotWritten) // it had no connection
	cancel()
	wantError(t, <-held, context.Canceled)

	must(t, ks.client.ClientUnpause(t.Context()).Err())
	wantSeqs(t, ks, "b", 1, 2)
	wantKeys(t, ks, "a", "b")
}

// After a failover the old primary keeps its connections, and its name leads to the new one.
func TestDemotedServerIsLeftAndNotRead(t *testing.T) {
	old, unreachable := testkit.PrivateRedis(t), testkit.PrivateRedis(t)
	unreachable.Kill()
	host, port, _ := net.SplitHostPort(unreachable.Addr)
	s, link := openOverLink(t, old.URL())
	extend(t, s, "k", none, 1)
	must(t, s.(*keyspace).client.Do(t.Context(), "replicaof", host, port).Err())

	link.dials.Store(0)
	_, headErr := s.Head(t.Context(), "k", "")
	_, keysErr := s.Keys(t.Context(), "", "", 0)
	_, readErr := s.Read(t.Context(), "k", 0, store.ReadOptions{})
	for _, err := range []error{headErr, keysErr, readErr} {
		wantError(t, err, store.ErrUnavailable)
	}
	if dials := link.dials.Load(); dials != 2 {
		t.Errorf("the second and third calls made %d connections", dials)
	}
	must(t, s.(*keyspace).client.Do(t.Context(), "replicaof", "no", "one").Err())
	wantSeqs(t, s, "k", 1, 1)
}

func TestServerThatRefusesWritesIsStillRead(t *testing.T) {
	ks := mustOpen(t, testkit.PrivateRedis(t).URL())
	head := extend(t, ks, "k", none, 1)
	must(t, ks.client.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	wantError(t, ks.Append(t.Context(), "k", head.ID, after(head, 1), store.Prune{}), store.ErrUnavailable, store.ErrNotWritten)
	wantSeqs(t, ks, "k", 1, 1)
	wantKeys(t, ks, "k")
}

func TestHungServerCostsOneTimeOut(t *testing.T) {
	t.Parallel()
	server := testkit.Redis(t)
	remotetest.WantOneTimeOut(t, server.Addr, func(addr string) store.Store {
		return mustOpen(t, strings.Replace(server.URL(), server.Addr, addr, 1))
	})
}
