package task_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/task"
)

func sleeper(d time.Duration) func(context.Context, *run) (string, error) {
	return func(_ context.Context, r *run) (string, error) { return "rested", r.Sleep(d) }
}

func blocker(ctx context.Context, _ *run) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func (w *world) keys(part string) (found []string) {
	for _, key := range must(w.store.Keys(w.t.Context(), "", "", 0)) {
		if strings.Contains(key, part) {
			found = append(found, key)
		}
	}
	return found
}

func TestAPlainClientGetsAQuickResultAndOtherwiseAnID(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		type in struct {
			Seconds int `json:"seconds" validate:"min=0"`
		}
		type out struct {
			Count int    `json:"count"`
			Token string `json:"token" mcpstate:"hidden"`
		}
		r := w.replica()
		check(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, func(ctx context.Context, run *run, in in) (out, error) {
			run.Progress(ctx, "resting")
			return out{Count: in.Seconds, Token: "secret"}, run.Sleep(time.Duration(in.Seconds) * time.Second)
		}))
		c := r.client("")
		equal(t, "a quick result", must(c.call("job", args{"seconds": 3})), `{"count":3}`)
		_, err := c.call("job", args{"seconds": -1})
		fails(t, err, "seconds")

		slow := c.show("job", args{"seconds": 100})
		equal(t, "the status", slow.Status+" "+slow.Message, "working resting")
		began := time.Now()
		equal(t, "the status", c.show("get_task", args{"task_id": slow.TaskID, "wait_seconds": 3600}).Status, "working")
		equal(t, "the longest wait", time.Since(began), 45*time.Second)
		equal(t, "the result", string(c.show("get_task", args{"task_id": slow.TaskID, "wait_seconds": 45}).Result), `{"count":100}`)
	})
}

func TestARepeatedKeyGetsTheSameTask(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a, b := w.replica().addJob(countOnce), w.replica().addJob(countOnce)
		id := a.client("").start(args{"idempotency_key": "k"})
		again, err := b.client("").call("job", args{"idempotency_key": "k"})
		equal(t, "the repeat", fmt.Sprint(again, err), "done<nil>")
		equal(t, "another key's task is another", a.client("").start(args{"idempotency_key": "l"}) != id, true)
		equal(t, "the count", a.count(), 2)
	})
}

func TestFailuresReachTheModelAndPanicsDoNot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for want, handler := range map[string]func(context.Context, *run) (string, error){
			"no such branch":    func(context.Context, *run) (string, error) { return "", errors.New("no such branch") },
			"the server failed": func(context.Context, *run) (string, error) { panic("password") },
			"count": func(ctx context.Context, r *run) (string, error) {
				return "", r.Update(ctx, "spoil", func(a *app) error { a.Count = -1; return nil })
			},
			"ran, but its result is": func(ctx context.Context, r *run) (string, error) {
				return task.Step(ctx, r, "fetch", func(context.Context, string) (string, error) { return strings.Repeat("x", 2<<20), nil }, nil)
			},
			"was started during another": func(ctx context.Context, r *run) (string, error) {
				return task.Step(ctx, r, "outer", func(context.Context, string) (string, error) { return "", r.Sleep(0) }, nil)
			},
			"has reached the limit": func(ctx context.Context, r *run) (string, error) {
				for {
					if _, err := task.Step(ctx, r, "fetch", func(context.Context, string) (string, error) { return strings.Repeat("x", 1e6), nil }, repeatable); err != nil {
						return "", err
					}
				}
			},
		} {
			r := w.replica().addJob(handler)
			c := r.client("")
			got := c.show("get_task", args{"task_id": c.start(nil)})
			equal(t, "the status", got.Status, "failed")
			contains(t, got.Error, want)
			equal(t, "the panic is shown", strings.Contains(got.Error, "password"), false)
			r.Close()
		}
	})
}

func TestCancellingEndsTheHandlerOnAnyReplicaAndNoStepFollows(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var o outside
		handler := func(ctx context.Context, r *run) (string, error) {
			_, _ = task.Step(ctx, r, "send", func(ctx context.Context, _ string) (bool, error) { <-ctx.Done(); return true, nil }, nil)
			o.do("returned", "")
			return o.step(context.WithoutCancel(ctx), r, "next", repeatable)
		}
		a, b := w.replica().addJob(handler), w.replica().addJob(handler)
		for i, canceller := range []*replica{a, b} {
			id := a.client("").start(nil)
			equal(t, "the status", canceller.client("").show("cancel_task", args{"task_id": id}).Status, "cancelled")
			pass(time.Duration(i) * 6 * time.Second)
			equal(t, "handlers that returned", o.times("returned"), i+1)
			a.wantEnd(id, task.Cancelled, "")
			equal(t, "the step under way is recorded", a.get(id).Steps[0].Done, true)
			wantIs(t, task.Report(t.Context(), b.states, id, "late"), task.ErrEnded)
		}
		equal(t, "later steps", o.times("next"), 0)
	})
}

func TestATaskThatOutstaysItsTimeoutFails(t *testing.T) {
	for name, handler := range map[string]func(context.Context, *run) (string, error){"running": blocker, "sleeping": sleeper(48 * time.Hour)} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.tasks = task.Options{Poll: time.Hour, Lease: time.Minute}
				r := w.replica().addJob(handler)
				id := r.client("").start(nil)
				pass(23 * time.Hour)
				r.wantEnd(id, task.Working, "")
				records := must(w.store.Read(t.Context(), w.keys("/task-")[0], 0, store.ReadOptions{}))
				equal(t, "renewals are pruned", len(records) < 100, true)
				pass(time.Hour + time.Second)
				r.wantEnd(id, task.Failed, "did not end in time")
			})
		})
	}
}

func TestNoMoreTasksRunThanAllowedAndTheRestFollow(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.tasks.Running = 3
		var running atomic.Int32
		gate := make(chan none)
		r := w.replica().addJob(func(ctx context.Context, run *run) (string, error) {
			defer running.Add(-1)
			if running.Add(1) > 3 {
				t.Error("too many tasks are running")
			}
			<-gate
			return countOnce(ctx, run)
		})
		c := r.client("")
		for range 20 {
			c.start(nil)
		}
		pass(5 * time.Second)
		equal(t, "running", running.Load(), 3)
		close(gate)
		synctest.Wait()
		equal(t, "the count", r.count(), 20)
	})
}

func TestWaitingAndFinishedTasksCostNoGoroutineAndNoRead(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(func(_ context.Context, r *run) (string, error) {
			if r.Session == "quick" {
				return "", nil
			}
			return "", r.Sleep(time.Hour)
		})
		c := r.client("")
		c.start(nil)
		before := runtime.NumGoroutine()
		for range 150 {
			c.start(nil)
			c.start(args{"session_id": "quick"})
		}
		equal(t, "few more goroutines", runtime.NumGoroutine() < before+20, true)
		var calls atomic.Int32
		r.intercept(func(_ context.Context, _ hookstore.Op, do func() error) error { calls.Add(1); return do() })
		pass(10 * time.Second)
		equal(t, "calls of the store in ten polls", calls.Load(), 10)
	})
}

func TestNothingIsLeftAfterTheRetention(t *testing.T) {
	for _, by := range []string{"a runner", "a sweep"} {
		t.Run(by, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.tasks = task.Options{Retention: time.Hour, Poll: time.Minute}
				r := w.replica().addJob(countOnce)
				id := r.client("").start(nil)
				if by == "a sweep" {
					r.Close()
				}
				pass(24 * time.Hour)
				must(r.states.Sweep(t.Context()))
				r.wantEnd(id, task.Completed, "done")
				pass(2 * time.Hour)
				_, err := task.Get(t.Context(), r.states, id)
				wantIs(t, err, mcpstate.ErrNotFound)
				if by == "a sweep" {
					must(r.states.Sweep(t.Context()))
				}
				equal(t, "the keys", fmt.Sprint(w.keys("")), "[local/default/sessions/default]")
			})
		})
	}
}

func TestASweepRestoresALostSchedule(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(sleeper(time.Minute))
		id := r.client("").start(nil)
		for _, key := range w.keys("/due-") {
			check(t, w.store.Delete(t.Context(), key, must(w.store.Head(t.Context(), key, "")).ID))
		}
		pass(time.Hour)
		must(r.states.Sweep(t.Context()))
		pass(2 * time.Second)
		r.wantEnd(id, task.Completed, "rested")
	})
}

func TestATaskKeepsItsSessionAliveUntilItEnds(t *testing.T) {
	for name, handler := range map[string]func(context.Context, *run) (string, error){
		"sleeping": sleeper(time.Hour),
		"running":  func(context.Context, *run) (string, error) { <-time.After(time.Hour); return "rested", nil },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.states.TTL = 10 * time.Minute
				r := w.replica().addJob(handler)
				must(r.states.Write(t.Context(), "default", app{Count: 7}, nil))
				id := r.client("").start(nil)
				pass(time.Hour + time.Second)
				r.wantEnd(id, task.Completed, "rested")
				equal(t, "the state", r.count(), 7)
				pass(11 * time.Minute)
				equal(t, "the state afterwards", r.count(), 0)
			})
		})
	}
}

func TestDeletingASessionEndsItsTasksAndNoneBringsItBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		gate := make(chan none)
		r := w.replica().addJob(func(ctx context.Context, run *run) (string, error) {
			return "", run.Update(ctx, "count", func(a *app) error { return increment(a) })
		})
		r.intercept(func(_ context.Context, op hookstore.Op, do func() error) error {
			err := do()
			if op.Name == "Append" && strings.Contains(op.Key, "/task-") && must(w.store.Head(t.Context(), op.Key, "")).Seq == 2 {
				<-gate // the update has recorded that it begins
			}
			return err
		})
		id := r.client("").start(nil)
		must(w.replica().states.Delete(t.Context(), "default", nil))
		close(gate)
		pass(time.Minute)
		_, err := task.Get(t.Context(), r.states, id)
		wantIs(t, err, mcpstate.ErrNotFound)
		equal(t, "the revision", must(r.states.Read(t.Context(), "default")).Revision, 0)
		equal(t, "logs", len(w.keys("/task-")), 0)
	})
}

func TestWorkElsewhereReportsOnATaskAndFinishesIt(t *testing.T) {
	type report struct{ Pages int }
	for _, early := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			webhook := must(mcpstate.New[app](w.store, nil))
			defer webhook.Close()
			r := w.replica().addJob(func(ctx context.Context, run *run) (string, error) {
				_, err := task.Step(ctx, run, "submit", func(ctx context.Context, _ string) (bool, error) {
					if early {
						return true, task.Finish(ctx, webhook, run.ID, report{12}, nil)
					}
					return true, nil
				}, nil)
				got, awaitErr := task.Await[report](run)
				return fmt.Sprint(got.Pages, " pages"), errors.Join(err, awaitErr)
			})
			id := r.client("alice").start(nil)
			if !early {
				pass(time.Hour)
				check(t, task.Report(t.Context(), webhook, id, "page 3"))
				equal(t, "the report", r.get(id).Message, "page 3")
				check(t, task.Finish(t.Context(), webhook, id, report{12}, nil))
			}
			check(t, task.Finish(t.Context(), webhook, id, report{}, errors.New("sent twice")))
			pass(2 * time.Second)
			r.wantEnd(id, task.Completed, "12 pages")
		})
	}
}

func TestAResultThatWasStoredWakesItsTaskThoughItsSenderDied(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(func(_ context.Context, run *run) (string, error) { return task.Await[string](run) })
		id, webhook := r.client("").start(nil), w.replica()
		webhook.intercept(func(_ context.Context, op hookstore.Op, do func() error) error {
			if op.Name == "Append" && strings.Contains(op.Key, "/task-") {
				webhook.cutOff()
			}
			return do()
		})
		check(t, task.Finish(t.Context(), webhook.states, id, "delivered", nil))
		pass(time.Minute)
		r.wantEnd(id, task.Completed, "delivered")
	})
}

func TestALargeResultIsKeptWholeInAnArtifact(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.adapter.Groups, w.tasks.Poll = mcpadapter.AllGroups(), time.Hour
		text := strings.Repeat("a line\n", 500_000)
		r := w.replica().addJob(func(context.Context, *run) (string, error) { return text, nil })
		c := r.client("")
		result := must(c.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_task", Arguments: args{"task_id": c.start(nil)}}))
		reply, link := result.Content[0].(*mcp.TextContent).Text, result.Content[1].(*mcp.ResourceLink)
		equal(t, "the reply is within its bound", len(reply) <= 32<<10, true)
		contains(t, reply, link.Name)
		_, content, err := r.states.OpenArtifact(t.Context(), "default", link.Name, nil)
		check(t, err)
		equal(t, "the artifact is the result", string(must(io.ReadAll(content))) == text, true)
		content.Close()
		pass(9 * 24 * time.Hour)
		_, _, err = r.states.OpenArtifact(t.Context(), "default", link.Name, nil)
		wantIs(t, err, mcpstate.ErrNotFound)
	})
}

func TestEachRequestForATaskIsAuthorized(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var banned atomic.Bool
		w.adapter.Grant = func(_ context.Context, c mcpadapter.Caller, session string) (mcpadapter.Grant, error) {
			if session == "board" && c.UserID != "mallory" {
				return mcpadapter.Grant{Owner: "alice", ReadOnly: c.UserID == "reader"}, nil
			}
			return mcpadapter.Grant{}, nil
		}
		w.adapter.Authorize = func(_ context.Context, a mcpadapter.Access) error {
			if banned.Load() && a.Operation == "get_task" && a.Session == "board" {
				return errors.New("banned")
			}
			return nil
		}
		r := w.replica().addJob(func(ctx context.Context, run *run) (string, error) {
			if err := run.Sleep(time.Minute); err != nil {
				return "", err
			}
			access, _ := mcpadapter.AccessFromContext(ctx)
			_, err := run.States.Read(ctx, "private")
			return fmt.Sprint(access.Actor, " is confined: ", errors.Is(err, mcpstate.ErrDenied)), run.Update(ctx, "count", increment)
		})
		private, shared := r.client("alice").start(args{"session_id": "private"}), r.client("bob").start(args{"session_id": "board"})
		for _, c := range []struct{ who, id string }{{"bob", private}, {"", private}, {"mallory", shared}, {"alice", "task_1_" + strings.Repeat("a", 26)}, {"alice", "../x"}} {
			for tool, arguments := range map[string]args{"get_task": {}, "cancel_task": {}, "answer_task": {"question": "q"}} {
				arguments["task_id"] = c.id
				_, err := r.client(c.who).call(tool, arguments)
				fails(t, err, "there is no task")
			}
		}
		_, err := r.client("reader").call("cancel_task", args{"task_id": shared})
		fails(t, err, "read-only")
		pass(time.Minute)
		contains(t, string(r.client("reader").show("get_task", args{"task_id": shared}).Result), "bob is confined: true")
		alice := must(r.states.ForOwner("alice"))
		equal(t, "the actor", must(alice.Read(t.Context(), "board")).Actor, "bob")
		banned.Store(true)
		_, err = r.client("bob").call("get_task", args{"task_id": shared})
		fails(t, err, "banned")

		for _, stranger := range []*mcpstate.Manager[app]{must(r.states.ForOwner("bob")), alice.ForSession("board"), r.states.ForSession("private"), r.states.Anonymous()} {
			wantIs(t, task.Cancel(t.Context(), stranger, private), mcpstate.ErrNotFound)
		}
		wantIs(t, task.Cancel(t.Context(), alice.ReadOnly(), private), mcpstate.ErrDenied)
		for _, c := range []struct {
			states  *mcpstate.Manager[app]
			session string
			want    int
		}{{r.states, "", 2}, {alice, "", 2}, {alice, "board", 1}, {r.states, "board", 0}, {must(r.states.ForOwner("bob")), "", 0}} {
			n := 0
			for _, err := range task.List(t.Context(), c.states, c.session) {
				check(t, err)
				n++
			}
			equal(t, "tasks listed", n, c.want)
		}
		for _, key := range w.keys("") {
			equal(t, "a key shows an ID", strings.Contains(key, private[len(private)-26:]), false)
		}
	})
}

func TestMistakesInAToolAreRefusedWhenItIsAdded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(countOnce)
		handler := func(context.Context, *run, none) (string, error) { return "", nil }
		wantIs(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, handler), mcpstate.ErrExists)
		wantIs(t, task.AddEffect(r.Tasks, task.Effect{Name: "get_state"}, handler), mcpstate.ErrExists)
		fails(t, task.AddTask(r.Tasks, task.Tool{Name: "a b"}, handler), "a name is")
		fails(t, task.AddTask(r.Tasks, task.Tool{Name: "a", Timeout: -1}, handler), "Timeout")
		fails(t, task.AddEffect(r.Tasks, task.Effect{Name: "a"}, func(context.Context, *run, string) (string, error) { return "", nil }), "must be a struct")
		wantIs(t, r.RequireApproval("delete_sesion", nil, nil), mcpstate.ErrNotFound)
		_, err := task.Register(r.tools, &task.Options{Lease: time.Millisecond})
		fails(t, err, "Options.Lease")
	})
}

func TestAResultLinksToItsArtifactInEitherScope(t *testing.T) {
	for scope, path := range map[memory.Scope]string{memory.ScopeSession: "/artifacts/report/1", memory.ScopeOwner: "/owner_artifacts/report/1"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.adapter.Groups = mcpadapter.AllGroups()
			r := w.replica()
			saved := map[memory.Scope]mcpstate.Artifact{}
			for _, in := range []memory.Scope{memory.ScopeSession, memory.ScopeOwner} {
				saved[in] = must(r.states.SaveArtifact(t.Context(), "default", "report", strings.NewReader("x"), &mcpstate.SaveArtifactOptions{Scope: in}))
			}
			check(t, task.AddTask(r.Tasks, task.Tool{Name: "report"}, func(context.Context, *run, none) (mcpstate.Artifact, error) { return saved[scope], nil }))
			result := must(r.client("").CallTool(t.Context(), &mcp.CallToolParams{Name: "report"}))
			contains(t, string(must(json.Marshal(result.Content))), path)
		})
	}
}

func TestARecordedValueThatDoesNotFitIsNotQuotedIfItMayBeHidden(t *testing.T) {
	type login struct {
		PIN int8 `json:"pin" mcpstate:"hidden"`
	}
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica().addJob(func(_ context.Context, run *run) (string, error) {
			_, err := task.Await[login](run)
			return "", err
		})
		id := r.client("").start(nil)
		check(t, task.Finish(t.Context(), r.states, id, args{"pin": 4711}, nil))
		r.wantEnd(id, task.Failed, "does not fit")
		if text := r.get(id).Error; strings.Contains(text, "4711") || strings.Contains(text, "pin") {
			t.Errorf("the model reads %q", text)
		}
	})
}
