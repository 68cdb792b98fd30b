package task_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/repair"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/task"
	"github.com/mcpstate/mcpstate/transfer"
)

const rootKey = "local/default/sessions/default"

// takeOut removes a stream from a store, and returns its records.
func takeOut(t *testing.T, st store.Store, key string) []store.Record {
	t.Helper()
	records := must(st.Read(t.Context(), key, 0, store.ReadOptions{}))
	check(t, st.Delete(t.Context(), key, records[len(records)-1].ID))
	return records
}

func TestTheArtifactOfALargeResultExpiresWithItsTask(t *testing.T) {
	for name, expire := range map[string]func(*replica){
		"by a runner": func(*replica) { pass(3 * time.Hour) },
		"by a sweep": func(r *replica) {
			r.Close()
			pass(3 * time.Hour)
			must(r.states.Sweep(r.t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.tasks.Retention, w.tasks.Poll = time.Hour, time.Minute
				r := w.replica()
				check(t, task.AddTask(r.Tasks, task.Tool{Name: "job", Wait: -1, Timeout: time.Hour}, func(context.Context, *run, none) (string, error) {
					return strings.Repeat("long ", 100_000), nil
				}))
				artifacts := func() (count int) {
					for a, err := range r.states.Artifacts(t.Context(), "default", nil) {
						must(a, err)
						count++
					}
					return count
				}
				r.client("").start(nil)
				equal(t, "the artifacts at first", artifacts(), 1)
				expire(r)
				equal(t, "the artifacts in the end", artifacts(), 0)
			})
		})
	}
}

// The task makes its updates at each point of the export in turn.
func TestAnExportBesideATaskHasEachOfItsUpdatesOnce(t *testing.T) {
	for _, progress := range []int{0, 100} { // that many make the task fold its log
		for at, reached := 0, true; reached; at++ {
			inWorld(t, func(t *testing.T, w *world) {
				proceed := make(chan struct{})
				job := func(ctx context.Context, r *run) (string, error) {
					<-proceed
					for range 3 {
						if err := r.Update(ctx, "count", increment); err != nil {
							return "", err
						}
						for i := range progress {
							r.Progress(ctx, strings.Repeat(".", i))
						}
					}
					return "done", nil
				}
				source := w.replica().addJob(job)
				id, calls := source.client("").start(nil), 0
				var file bytes.Buffer
				must(transfer.Export(t.Context(), hookstore.Wrap(w.store, func(_ context.Context, _ hookstore.Op, do func() error) error {
					if calls++; calls-1 == at {
						close(proceed)
						synctest.Wait()
					}
					return do()
				}), &file, nil))
				if reached = calls > at; !reached {
					close(proceed)
				}

				w.store = memstore.New()
				must(transfer.Import(t.Context(), &file, w.store, nil))
				restored := w.replica().addJob(job)
				pass(time.Minute)
				restored.wantEnd(id, task.Completed, "done")
				equal(t, "the count", restored.count(), 3)
			})
		}
	}
}

func TestAnUpdateWhoseRevisionARepairGaveUpIsNotAppliedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		first := w.replica().addJob(countOnce)
		must(first.states.Write(t.Context(), "default", app{}, nil))
		first.intercept(func(_ context.Context, op hookstore.Op, do func() error) error {
			if isStateWrite(op) {
				first.cutOff()
			}
			return do()
		})
		id := first.client("").start(nil)
		must(must(mcpstate.New[app](w.store, nil)).Update(t.Context(), "default", increment, nil))
		records := takeOut(t, w.store, rootKey)
		records[len(records)-2].Data[0] ^= 1
		check(t, w.store.Append(t.Context(), rootKey, "", records, store.Prune{}))
		must(repair.Run(t.Context(), w.store, t.TempDir(), nil))

		second := w.replica().addJob(countOnce)
		pass(time.Minute)
		second.wantEnd(id, task.Failed, "its outcome is unknown")
		equal(t, "the count", second.count(), 2)
	})
}

func TestATaskGoesOnOnceARepairHasMadeItsSessionAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(func(_ context.Context, r *run) (string, error) { return "done", r.Sleep(time.Minute) })
		id := r.client("").start(nil)
		takeOut(t, w.store, rootKey)
		pass(2 * time.Minute) // the runner finds no session, and takes the task out of the schedule
		_, err := repair.Run(t.Context(), w.store, t.TempDir(), nil)
		check(t, err)
		pass(time.Minute)
		r.wantEnd(id, task.Completed, "done")
	})
}
