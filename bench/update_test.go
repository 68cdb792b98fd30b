package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/store"
)

// besideFloors races our update with each floor. The warming lets every history
// fill, and every log reach the size at which it is reused.
func besideFloors(t *trial, work string, ours *subject, g goal, floors ...floor) {
	ours.fill(session)
	sides, written := []side{ours.updating()}, make([]int, len(floors))
	for i, f := range floors {
		sides = append(sides, func() time.Duration {
			written[i]++
			data := payload(written[i])
			return t.timed(func() error { return f.write(written[i], data) })()
		})
	}
	warm(t.kept()*6/5, sides...)
	times := t.race(sides...)
	ours.verify(session)
	for i, f := range floors {
		last, err := f.read()
		t.check(err)
		expect(t, f.name, string(last), string(payload(written[i])))
		t.report(work, f.name, times[0], times[i+1], g)
	}
}

// payload is the JSON of a project after n updates.
func payload(n int) []byte {
	p := smallProject
	p.Updates = n
	return p.encode()
}

var smallProject = newProject(kib)

func updateSQLite(t *trial) {
	besideFloors(t, "Update, SQLite", t.open(onSQLite.url(t), t.kept()), atMost(1.2), sqliteWithHistory(t), sqliteOverwrite(t))
}

func updateFile(t *trial) {
	besideFloors(t, "Update, file", t.open(onFile.url(t), t.kept()), atMost(1.3), fileReplace(t))
}

func updatePostgres(t *trial) {
	url := onPostgres.url(t)
	besideRemoteFloors(t, "Update, Postgres", url, atMost(1.5), postgresFloors(t, url)...)
	t.leaveOut(1)
}

func updateRedis(appendfsync string, g goal) func(*trial) {
	return func(t *trial) {
		server := testkit.PrivateRedis(t, "--appendfsync", appendfsync)
		besideRemoteFloors(t, "Update, Redis, `appendfsync "+appendfsync+"`", server.URL(), g, redisScript(t, server))
	}
}

// besideRemoteFloors also counts the calls that reach the store. The backends'
// own tests show that each is one round trip.
func besideRemoteFloors(t *trial, work, url string, g goal, floors ...floor) {
	st, err := store.Open(t.Context(), url, nil)
	t.check(err)
	t.Cleanup(func() { t.check(st.Close()) })
	counted := &countingStore{Store: st}
	m, err := mcpstate.New(counted, options(t.kept()))
	ours := t.adopt(m, err, t.kept())
	besideFloors(t, work, ours, g, floors...)
	if g.bound != 0 {
		counted.calls.Store(0)
		warm(t.kept(), ours.updating())
		each := float64(counted.calls.Load()) / float64(t.kept())
		t.note(work+": round trips", fmt.Sprintf("%.3f", each), "1", each == 1)
	}
}

type countingStore struct {
	store.Store
	calls atomic.Int64
}

func (s *countingStore) Head(ctx context.Context, key, known string) (store.Record, error) {
	s.calls.Add(1)
	return s.Store.Head(ctx, key, known)
}

func (s *countingStore) Read(ctx context.Context, key string, from uint64, opts store.ReadOptions) ([]store.Record, error) {
	s.calls.Add(1)
	return s.Store.Read(ctx, key, from, opts)
}

func (s *countingStore) Append(ctx context.Context, key, prev string, records []store.Record, prune store.Prune) error {
	s.calls.Add(1)
	return s.Store.Append(ctx, key, prev, records, prune)
}

// updateBesideADK lets the peer time itself, so that it does not pay for the pipe. It
// calls AppendEvent with only the changed field, on a session that it already holds,
// with our version of SQLite, WAL, FULL and prepared statements.
func updateBesideADK(t *trial) {
	peer := t.start(exec.Command(t.build("adk", "."), filepath.Join(t.TempDir(), "adk.db"), string(payload(0))))
	ask := func(request string) int {
		reply, err := peer.exchange([]byte(request))
		t.check(err)
		n, err := strconv.Atoi(string(reply))
		t.check(err)
		return n
	}
	ours, updates := t.open(onSQLite.url(t), t.kept()), 0
	theirs := func() time.Duration {
		updates++
		return time.Duration(ask("update"))
	}
	warm(t.kept()*6/5, ours.updating(), theirs)
	times := t.race(ours.updating(), theirs)
	ours.verify(session)
	expect(t, "ADK's stored count", ask("count"), updates)
	t.report("Update, SQLite", "ADK's session service", times[0], times[1], faster(2))
}

// crowd sets 64 writers, who share some sessions, beside a lone one. A sample is
// the time of a burst of updates, divided by their number.
func crowd(b backend, sessions int) func(*trial) {
	return func(t *trial) {
		names := make([]string, sessions)
		for i := range names {
			names[i] = sessionName(i)
		}
		burst := func(s *subject, goroutines, each int) side {
			ctx := t.Context()
			whole := t.timed(func() error {
				var group errgroup.Group
				for g := range goroutines {
					group.Go(func() (err error) {
						for n := 0; n < each && err == nil; n++ {
							err = s.update(ctx, names[g%sessions])
						}
						return err
					})
				}
				return group.Wait()
			})
			return func() time.Duration { return whole() / time.Duration(goroutines*each) }
		}
		many, lone := t.open(b.url(t), t.kept()), t.open(b.url(t), t.kept())
		many.fill(names...)
		lone.fill(names[0])
		sides := []side{burst(many, writers, t.size(16, 1)), burst(lone, 1, t.size(128, 1))}
		warm(t.size(8, 0), sides...)
		times := t.race(sides...)
		many.verify(names...)
		lone.verify(names[0])
		work := "64 goroutines, own sessions, "
		if sessions == 1 {
			work = "64 goroutines, one session, "
		}
		perSecond := func(seconds float64) string { return fmt.Sprintf("%.0f/s", 1/seconds) }
		t.reportIn(perSecond, work+b.name, "our lone writer", times[0], times[1], faster(3))
	}
}

func relaxed(b backend) func(*trial) {
	return func(t *trial) {
		lazy, full := t.open(b.relaxed().url(t), t.kept()), t.open(b.url(t), t.kept())
		warm(t.kept()*6/5, lazy.updating(), full.updating())
		times := t.race(lazy.updating(), full.updating())
		lazy.verify(session)
		full.verify(session)
		t.report("Update, "+b.relaxed().name, "full durability", times[0], times[1], goal{faster: true})
	}
}
