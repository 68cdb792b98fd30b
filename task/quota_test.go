package task_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate/store/quotastore"
	"github.com/mcpstate/mcpstate/task"
)

// underQuota runs a test in a world where each owner may keep 32 KiB.
func underQuota(t *testing.T, test func(t *testing.T, w *world)) {
	inWorld(t, func(t *testing.T, w *world) {
		w.store = must(quotastore.New(w.store, quotastore.Quota{Bytes: 32 << 10}))
		t.Cleanup(func() { w.store.Close() })
		test(t, w)
	})
}

// useUpQuota writes to an owner's default session until that is refused.
func (r *replica) useUpQuota(owner string) {
	mine := must(r.states.ForOwner(owner))
	var err error
	for err == nil {
		_, err = mine.Update(r.t.Context(), "default", increment, nil)
	}
	wantIs(r.t, err, quotastore.ErrOverQuota)
}

func TestWorkThatMeetsTheQuotaSaysSoAndIsNotRunAgain(t *testing.T) {
	large := strings.Repeat("x", 64<<10)
	grow := func(a *app) error { a.Note = large; return nil }
	write := func(ctx context.Context, r *run) (string, error) {
		_, err := r.States.Update(ctx, r.Session, grow, nil)
		return "", err
	}
	inStep := func(opts *task.StepOptions) func(context.Context, *run) (string, error) {
		return func(ctx context.Context, r *run) (string, error) {
			return task.Step(ctx, r, "write", func(ctx context.Context, _ string) (string, error) { return write(ctx, r) }, opts)
		}
	}
	for name, handler := range map[string]func(context.Context, *run) (string, error){
		"in an update":         func(ctx context.Context, r *run) (string, error) { return "", r.Update(ctx, "grow", grow) },
		"in a step":            inStep(nil),
		"in a repeatable step": inStep(repeatable),
		"between steps":        write,
	} {
		t.Run(name, func(t *testing.T) {
			underQuota(t, func(t *testing.T, w *world) {
				r := w.replica().addJob(handler)
				check(t, task.AddEffect(r.Tasks, task.Effect{Name: "effect"}, func(ctx context.Context, r *run, _ none) (string, error) { return handler(ctx, r) }))
				c := r.client("alice")
				_, err := c.call("effect", args{"idempotency_key": "k"})
				fails(t, err, "quota of 32 KiB")
				id := c.start(nil)
				pass(5 * time.Second)
				r.wantEnd(id, task.Failed, "quota of 32 KiB")
			})
		})
	}
}

func TestATaskCompletesThoughTheQuotaHasNoRoomForItsWholeResult(t *testing.T) {
	underQuota(t, func(_ *testing.T, w *world) {
		r := w.replica().addJob(func(context.Context, *run) (string, error) { return strings.Repeat("x", 64<<10), nil })
		id := r.client("alice").start(nil)
		pass(5 * time.Second)
		r.wantEnd(id, task.Completed, "The rest could not be kept.")
	})
}

func TestADeleteThatNeedsApprovalCanFreeTheQuota(t *testing.T) {
	underQuota(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(blocker)
		check(t, r.RequireApproval("delete_session", nil, nil))
		r.useUpQuota("alice")
		c, _ := agreeing(t, r, "alice")
		contains(t, must(c.call("delete_session", args{"session_id": "default"})), `"deleted":true`)
	})
}

func TestRefusedTasksLeaveNothingInTheSchedule(t *testing.T) {
	underQuota(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(blocker)
		r.useUpQuota("alice")
		for _, arguments := range []args{nil, {"idempotency_key": "k"}} {
			_, err := r.client("alice").call("job", arguments)
			fails(t, err, "quota")
		}
		pass(time.Hour)
		equal(t, "the entries", len(w.keys("due-")), 0)
	})
}

func TestOwnersTasksDoNotUseTheLocalUsersQuota(t *testing.T) {
	underQuota(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(func(context.Context, *run) (string, error) { return "done", nil })
		c := r.client("alice")
		for range 150 { // the entry that leads to a task outlasts its session
			c.start(nil)
			must(c.call("delete_session", args{"session_id": "default"}))
		}
		_, err := r.states.Update(t.Context(), "default", increment, nil)
		check(t, err)
	})
}
