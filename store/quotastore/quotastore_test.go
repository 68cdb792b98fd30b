package quotastore_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/repair"
	"github.com/mcpstate/mcpstate/store"
	_ "github.com/mcpstate/mcpstate/store/all"
	"github.com/mcpstate/mcpstate/store/quotastore"
	"github.com/mcpstate/mcpstate/store/storetest"
	"github.com/mcpstate/mcpstate/task"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type (
	note    struct{ Text string }
	manager = mcpstate.Manager[note]
)

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[V any](_ V, err error) error { return err }

func open(t *testing.T, url string) store.Store {
	st := must(store.Open(t.Context(), url, nil))
	t.Cleanup(func() { st.Close() })
	return st
}

// unclosed lets several replicas share one store.
type unclosed struct{ store.Store }

func (unclosed) Close() error               { return nil }
func (u unclosed) Optional() store.Optional { return store.OptionalOf(u.Store) }

func limited(t *testing.T, st store.Store, quota quotastore.Quota) store.Store {
	st = must(quotastore.New(unclosed{st}, quota))
	t.Cleanup(func() { st.Close() })
	return st
}

// replica returns Alice's manager in a process of its own. A zero quota is a program that has none.
func replica(t *testing.T, st store.Store, quota quotastore.Quota) *manager {
	m := must(mcpstate.New(limited(t, st, quota), &mcpstate.Options[note]{Retention: mcpstate.Retention{Revisions: 3}}))
	t.Cleanup(func() { m.Close() })
	return must(m.ForOwner("alice"))
}

func used(t *testing.T, st store.Store) quotastore.Usage {
	return must(quotastore.Measure(t.Context(), st, "alice"))[0]
}

func text(i, size int) string { return fmt.Sprint(i, strings.Repeat("x", size)) }

func refused(t *testing.T, err error, phrase string) {
	t.Helper()
	if !errors.Is(err, quotastore.ErrOverQuota) || !store.Refused(err) || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v; want a refusal that says %q", err, phrase)
	}
}

// fill calls add until it fails, which must be for the quota of bytes.
func fill(t *testing.T, add func(i int) error) {
	t.Helper()
	var err error
	for i := 0; i < 1000 && err == nil; i++ {
		err = add(i)
	}
	refused(t, err, "of stored data")
}

func TestTheStoreKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		inner := open(t, "memory:")
		st := must(quotastore.New(inner, quotastore.Quota{Sessions: 1000, Bytes: 1 << 30}))
		return func() store.Store { return st }
	}, &storetest.Options{Volatile: true})
}

func TestEveryKindCounts(t *testing.T) {
	const quota, size = 200 << 10, 10 << 10
	ctx := t.Context()
	for kind, add := range map[string]func(m *manager, i int) error{
		"state": func(m *manager, i int) error { return errOf(m.Write(ctx, fmt.Sprint(i), note{text(i, size)}, nil)) },
		"checkpoints": func(m *manager, i int) error {
			return errors.Join(errOf(m.Write(ctx, "s", note{text(0, size)}, nil)), errOf(m.CreateCheckpoint(ctx, "s", fmt.Sprint(i), nil)))
		},
		"turns": func(m *manager, i int) error {
			return errOf(m.AddTurn(ctx, "s", mcpstate.Turn{Input: text(i, size)}, nil))
		},
		"memories": func(m *manager, i int) error {
			return errOf(m.Remember(ctx, "s", memory.Memory{Text: text(i, size)}, &mcpstate.MemoryOptions{Scope: memory.ScopeOwner}))
		},
		"artifacts": func(m *manager, i int) error {
			return errOf(m.SaveArtifact(ctx, "s", "a", strings.NewReader(text(i, size)), nil))
		},
		"replies": func(m *manager, i int) error {
			reply := func(*note) (json.RawMessage, error) { return json.Marshal(text(i, size)) }
			_, _, err := m.UpdateWithReply(ctx, "s", reply, &mcpstate.WriteOptions{IdempotencyKey: fmt.Sprint(i)})
			return err
		},
		"step": func(m *manager, i int) error {
			return errOf(task.Once(ctx, m, "s", fmt.Sprint(i), func(context.Context, string) (string, error) { return text(i, size), nil }, nil))
		},
		"traces": func(m *manager, i int) error {
			// A trace that is refused fails no call, so a write has to show that the room is gone.
			call := mcpstate.Call{Tool: "t", Arguments: must(json.Marshal(text(i, size)))}
			return m.TraceCall(ctx, "s", call, func(ctx context.Context) error { return errOf(m.AddTurn(ctx, "s", mcpstate.Turn{Input: "x"}, nil)) })
		},
	} {
		t.Run(kind, func(t *testing.T) {
			st := open(t, "memory:")
			m := replica(t, st, quotastore.Quota{Bytes: quota})
			fill(t, func(i int) error { return add(m, i) })
			most := int64(quota + 1<<10)
			if kind == "step" {
				most += size // work that has begun may finish
			}
			if u := used(t, st); u.Bytes > most || u.Bytes < quota-2*size || u.Kinds[kind] < quota*3/4 {
				t.Errorf("refused at %+v", u)
			}
		})
	}
}

func TestEachOwnerHasAQuotaAndAnonymousCallersShareOne(t *testing.T) {
	ctx, st := t.Context(), open(t, "memory:")
	root := must(mcpstate.New[note](limited(t, st, quotastore.Quota{Sessions: 2}), nil))
	defer root.Close()
	for _, m := range []*manager{root, must(root.ForOwner("al")), must(root.ForOwner("al/ice")), root.Anonymous()} {
		first := must(m.CreateSession(ctx, nil))
		must(m.CreateSession(ctx, nil))
		refused(t, errOf(m.CreateSession(ctx, nil)), "quota of sessions, 2")
		refused(t, errOf(m.Fork(ctx, first.ID, nil)), "delete one")
		must(m.Write(ctx, first.ID, note{"those that exist go on"}, nil))
		must(m.Delete(ctx, first.ID, nil))
		must(m.CreateSession(ctx, nil))
	}
	var got []string
	for _, u := range must(quotastore.Measure(ctx, st, "")) {
		got = append(got, fmt.Sprintf("%s %v %d", u.Owner, u.Anonymous, u.Sessions))
	}
	if want := "[al/ice false 2 al false 2  true 2  false 2]"; fmt.Sprint(got) != want {
		t.Errorf("the use is %v, want %v", got, want)
	}
}

func TestAnExpiredSessionGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := replica(t, open(t, "memory:"), quotastore.Quota{Sessions: 1})
		must(m.CreateSession(t.Context(), &mcpstate.SessionOptions[note]{TTL: time.Hour}))
		refused(t, errOf(m.CreateSession(t.Context(), nil)), "sessions")
		time.Sleep(time.Hour)
		must(m.CreateSession(t.Context(), nil))
	})
}

func TestAnOwnerFarOverTheQuotaCanReadAndFreeEverything(t *testing.T) {
	testkit.Each(t, func(t *testing.T, b testkit.Backend) {
		ctx, st := t.Context(), open(t, b.URL(t))
		before := replica(t, st, quotastore.Quota{})
		must(before.Write(ctx, "big", note{text(0, 100<<10)}, nil))
		must(before.Write(ctx, "s", note{"x"}, nil))
		must(before.CreateCheckpoint(ctx, "s", "c", nil))
		must(before.CreateCheckpoint(ctx, "s", "d", nil))
		must(before.SaveArtifact(ctx, "s", "a", strings.NewReader("x"), nil))
		must(before.Remember(ctx, "s", memory.Memory{ID: "first", Text: "y"}, nil))
		must(before.Remember(ctx, "s", memory.Memory{ID: "m", Text: "x"}, nil))

		m := replica(t, st, quotastore.Quota{Sessions: 1, Bytes: 20 << 10})
		refused(t, errOf(m.Write(ctx, "s", note{"y"}, nil)), "20 KiB")
		must(m.Read(ctx, "big"))
		for i, done := range []bool{
			must(m.Forget(ctx, "s", "m", &mcpstate.MemoryOptions{IdempotencyKey: "k"})),
			must(m.DeleteCheckpoint(ctx, "s", "d", &mcpstate.DeleteCheckpointOptions{IdempotencyKey: "k"})),
			must(m.DeleteArtifact(ctx, "s", "a", &mcpstate.ArtifactOptions{IdempotencyKey: "k"})),
			must(m.Delete(ctx, "big", &mcpstate.WriteOptions{IdempotencyKey: "k"})),
		} {
			if !done {
				t.Errorf("removal %d did nothing", i)
			}
		}
		must(m.Write(ctx, "s", note{"y"}, nil))
	})
}

func TestWritesThatFreeNothingCannotGoOnForEver(t *testing.T) {
	ctx, st := t.Context(), open(t, "memory:")
	m := replica(t, st, quotastore.Quota{Bytes: 4 << 10})
	must(m.Remember(ctx, "s", memory.Memory{ID: "first", Text: "y"}, nil))
	must(m.Remember(ctx, "s", memory.Memory{ID: "m", Text: "x"}, nil))
	fill(t, func(i int) error {
		return errOf(m.Forget(ctx, "s", "none", &mcpstate.MemoryOptions{IdempotencyKey: fmt.Sprint(i)}))
	})
	if u := used(t, st); u.Bytes > 1<<20+4<<10 {
		t.Errorf("refused at %+v", u)
	}
	if !must(m.Forget(ctx, "s", "m", &mcpstate.MemoryOptions{IdempotencyKey: "k"})) || !must(m.Delete(ctx, "s", nil)) {
		t.Error("a removal did nothing")
	}
}

func TestALeaseAndASweepOutlastTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, st := t.Context(), open(t, "memory:")
		m := replica(t, st, quotastore.Quota{Bytes: 10 << 10})
		if err := task.WithLease(ctx, m, "l", func(ctx context.Context, _ uint64) error {
			must(replica(t, st, quotastore.Quota{}).CreateSession(ctx, &mcpstate.SessionOptions[note]{State: &note{text(0, 50<<10)}, TTL: 6 * time.Hour}))
			time.Sleep(6 * time.Hour) // the renewals add up to more than the spare room
			refused(t, errOf(m.Write(ctx, "s", note{"x"}, nil)), "stored data")
			return context.Cause(ctx)
		}, nil); err != nil {
			t.Fatal(err)
		}
		if report := must(m.Sweep(ctx)); report.Expired != 1 {
			t.Errorf("the sweep did %+v", report)
		}
	})
}

func TestARepairOutlastsTheQuota(t *testing.T) {
	ctx, st := t.Context(), open(t, "memory:")
	before := replica(t, st, quotastore.Quota{})
	for i := range 3 {
		must(before.Write(ctx, "other", note{text(i, 1)}, nil))
		must(before.Write(ctx, "s", note{text(i, 10<<10)}, nil))
		must(before.AddTurn(ctx, "s", mcpstate.Turn{Input: text(i, 10<<10)}, nil))
	}
	for _, key := range append(must(st.Keys(ctx, "@alice/default/data/s/", "", 0)), "@alice/default/sessions/s") {
		records := must(st.Read(ctx, key, 0, store.ReadOptions{}))
		records[1].Data[5]++
		if err := errors.Join(st.Delete(ctx, key, records[2].ID), st.Append(ctx, key, "", records, store.Prune{})); err != nil {
			t.Fatal(err)
		}
	}
	if steps := must(repair.Run(ctx, limited(t, st, quotastore.Quota{Sessions: 1, Bytes: 1 << 10}), t.TempDir(), nil)); len(steps) != 2 {
		t.Errorf("the repair did %+v", steps)
	}
	if left := must(repair.Plan(ctx, st, nil)); len(left) > 0 || must(before.Read(ctx, "s")).State.Text != text(2, 10<<10) {
		t.Errorf("the repair left %+v", left)
	}
}

func TestReplicasOvershootByNoMoreThanIsStated(t *testing.T) {
	const replicas, quota, size, sessions = 3, 320 << 10, 8 << 10, 16
	testkit.Each(t, func(t *testing.T, b testkit.Backend) {
		ctx, st := t.Context(), open(t, b.URL(t))
		var all []*manager
		for i := range replicas {
			// Each counts while the store is nearly empty, and so starts from too little.
			all = append(all, replica(t, st, quotastore.Quota{Sessions: sessions, Bytes: quota}))
			must(all[i].AddTurn(ctx, "t", mcpstate.Turn{Input: "x"}, nil))
		}
		must(all[0].CreateSession(ctx, &mcpstate.SessionOptions[note]{Name: "s"}))
		race := func(add func(m *manager) error) {
			var writers sync.WaitGroup
			for _, m := range all {
				writers.Go(func() {
					var err error
					for i := 0; i < 100 && err == nil; i++ {
						err = add(m)
					}
					if !errors.Is(err, quotastore.ErrOverQuota) {
						t.Errorf("the writes ended with %v", err)
					}
				})
			}
			writers.Wait()
		}
		race(func(m *manager) error { return errOf(m.CreateSession(ctx, nil)) })
		race(func(m *manager) error { return errOf(m.AddTurn(ctx, "s", mcpstate.Turn{Input: text(0, size)}, nil)) })
		if u := used(t, st); u.Sessions < sessions || u.Sessions > sessions+replicas*(sessions/16+1) || u.Bytes < quota-3*size || u.Bytes > quota+replicas*(quota/16+size+512) {
			t.Errorf("refused at %+v", u)
		}
		must(all[0].Delete(ctx, "s", nil))
		must(all[1].Write(ctx, "t", note{text(0, quota/2)}, nil)) // the room is free at once on another replica
	})
}

func TestWhatAnotherProgramPrunedOrErasedIsFree(t *testing.T) {
	ctx, st := t.Context(), open(t, "memory:")
	m, other := replica(t, st, quotastore.Quota{Bytes: 100 << 10}), replica(t, st, quotastore.Quota{})
	must(m.Remember(ctx, "s", memory.Memory{ID: "first", Text: "x"}, nil))
	must(m.Remember(ctx, "s", memory.Memory{ID: "m", Text: text(0, 40<<10)}, nil))
	must(m.Write(ctx, "s", note{text(0, 40<<10)}, nil))
	must(m.Write(ctx, "s", note{"small"}, nil))
	large := note{text(0, 90<<10)}
	refused(t, errOf(m.Write(ctx, "t", large, nil)), "no room for 90 KiB")
	must(other.Write(ctx, "s", note{"1"}, nil))
	must(other.Write(ctx, "s", note{"2"}, nil))
	refused(t, errOf(m.Write(ctx, "t", large, nil)), "no room")
	must(other.Forget(ctx, "s", "m", nil))
	must(m.Write(ctx, "t", large, nil))
}

func TestALostReplyAtTheQuotaIsNoRefusal(t *testing.T) {
	var lose atomic.Bool
	st := open(t, "memory:")
	m := replica(t, hookstore.Wrap(st, func(_ context.Context, op hookstore.Op, call func() error) error {
		if err := call(); err != nil || op.Name != "Append" || !lose.Swap(false) {
			return err
		}
		return store.ErrUnavailable
	}), quotastore.Quota{Sessions: 1, Bytes: 16 << 10})
	lose.Store(true)
	if snap := must(m.Write(t.Context(), "s", note{text(0, 10<<10)}, nil)); snap.Revision != 1 {
		t.Errorf("the write made revision %d", snap.Revision)
	}
	must(m.Write(t.Context(), "s", note{text(0, 4<<10)}, nil))
}

func TestSessionsWriteAtOnceAndAtNoExtraCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int32
		m := replica(t, hookstore.Wrap(open(t, "memory:"), func(_ context.Context, op hookstore.Op, call func() error) error {
			if op.Name == "Append" {
				time.Sleep(time.Second)
			} else {
				lookups.Add(1)
			}
			return call()
		}), quotastore.Quota{Sessions: 1000, Bytes: 1 << 30})
		for round := range 3 {
			lookups.Store(0)
			start := time.Now()
			var writers sync.WaitGroup
			for i := range 10 {
				writers.Go(func() { must(m.Write(t.Context(), fmt.Sprint(i), note{text(round, 1)}, nil)) })
			}
			writers.Wait()
			if took := time.Since(start); took != time.Second || round > 0 && lookups.Load() > 0 {
				t.Errorf("round %d took %v on the test's clock, with %d reads", round, took, lookups.Load())
			}
		}
	})
}

func TestAWrongQuotaIsRefused(t *testing.T) {
	for _, quota := range []quotastore.Quota{{Sessions: -1}, {Bytes: -1}} {
		if _, err := quotastore.New(open(t, "memory:"), quota); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("%+v: %v", quota, err)
		}
	}
}

func TestAnEditByHandThatHasNoRoomDoesNotStopReads(t *testing.T) {
	dir := t.TempDir()
	m := replica(t, open(t, "file:"+dir), quotastore.Quota{Bytes: 8 << 10})
	must(m.Write(t.Context(), "s", note{"old"}, nil))
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "state.json" {
			err = os.WriteFile(path, bytes.Replace(must(os.ReadFile(path)), []byte("old"), []byte(text(0, 16<<10)), 1), 0o600)
		}
		return err
	})
	snap, readErr := m.Read(t.Context(), "s")
	if err := errors.Join(err, readErr); err != nil || snap.State.Text != "old" {
		t.Fatalf("got %.20q, %v", snap.State.Text, err)
	}
	refused(t, snap.RejectedEdit, "of stored data")
}
