package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk/gosdktest"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/task"
)

// A workshop is a server with tasks. The fixtures hold tasks that are under way, so its
// handlers must keep their steps.
type workshop struct {
	*world
	tasks  *task.Tasks[state]
	crew   *mcpstate.Manager[state]
	ann    *mcp.ClientSession // a guest of the crew
	local  *mcp.ClientSession
	inStep func(name string) // is called in each step that acts

	mu   sync.Mutex
	acts []string
}

// A job is the argument of each of its tools.
type job struct {
	Job string `json:"job"`
}

func (w *world) workshop(st store.Store) *workshop {
	states := w.manager(st, "tasks")
	s := &workshop{world: w, crew: must(states.ForOwner("crew"))(w), inStep: func(string) {}}
	server := mcp.NewServer(&mcp.Implementation{Name: "workshop"}, nil)
	tools := must(gosdk.Register(server, states, &mcpadapter.Options{
		Prefix: "w_", ReplyBytes: 8192, Trace: mcpadapter.TraceNone,
		Grant: func(_ context.Context, caller mcpadapter.Caller, _ string) (mcpadapter.Grant, error) {
			if caller.Local {
				return mcpadapter.Grant{}, nil
			}
			return mcpadapter.Grant{Owner: "crew", Prefix: "job"}, nil
		},
	}))(w)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if extra := request.GetExtra(); extra != nil && extra.TokenInfo != nil {
				extra.TokenInfo.Scopes = []string{"deploy"}
			}
			return next(ctx, method, request)
		}
	})
	s.tasks = must(task.Register(tools, &task.Options{Poll: 50 * time.Millisecond, Lease: 5 * time.Minute}))(w)
	w.Cleanup(func() { ok(w, s.tasks.Close()) })
	ok(w, errors.Join(
		task.AddTask(s.tasks, task.Tool{Name: "work", Version: "7", Wait: -1}, s.work),
		task.AddEffect(s.tasks, task.Effect{Name: "mail"}, func(_ context.Context, _ *task.Run[state], in job) (string, error) {
			s.act("mail " + in.Job)
			return "mailed " + in.Job, nil
		}),
		s.tasks.RequireApproval("mail", func(a mcpadapter.Access) bool { return a.Session == "jobs guarded" }, nil),
	))
	s.ann, s.local = gosdktest.Connect(w, server, "ann"), gosdktest.Connect(w, server, "")
	return s
}

func (s *workshop) act(name string) {
	s.mu.Lock()
	s.acts = append(s.acts, name)
	s.mu.Unlock()
	s.inStep(name)
}

func (s *workshop) acted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.acts))
}

// step acts, and returns the key of its run.
func (s *workshop) step(ctx context.Context, run *task.Run[state], name string) (string, error) {
	return task.Step(ctx, run, name, func(context.Context, string) (string, error) { s.act(name); return run.Key, nil }, nil)
}

func (s *workshop) work(ctx context.Context, run *task.Run[state], in job) (string, error) {
	switch in.Job {
	case "approve":
		key, err := s.step(ctx, run, "build")
		if err == nil {
			err = run.Update(ctx, "count", func(st *state) error { st.Big++; return nil })
		}
		if err == nil {
			err = run.Approve("ship", "Ship it?", &task.ApprovalOptions{OperatorOnly: true})
		}
		if err == nil {
			_, err = s.step(ctx, run, "notify")
		}
		a, _ := mcpadapter.AccessFromContext(ctx)
		return fmt.Sprint("same key ", key == run.Key, " ", []any{a.Owner, a.Actor, a.Guest, a.Caller.UserID, a.Caller.Scopes}), err
	case "ask":
		answer, err := task.Ask[struct {
			Address string `json:"address" validate:"email"`
		}](run, "address", "Where to?")
		return answer.Address, err
	case "sleep":
		err := run.Sleep(10 * time.Minute)
		a, _ := mcpadapter.AccessFromContext(ctx)
		return fmt.Sprint("woke, local ", a.Caller.Local), err
	case "await", "cancel":
		return task.Await[string](run)
	case "die":
		_, first := s.step(ctx, run, "send")
		_, second := s.step(ctx, run, "confirm")
		return fmt.Sprint("interrupted ", errors.Is(first, task.ErrInterrupted), errors.Is(second, task.ErrInterrupted)), nil
	case "decided":
		return "approved", run.Approve("go", "Go?", nil)
	case "overflow":
		return strings.Repeat("wordy ", 1500), nil
	case "panic":
		panic("a bug")
	}
	return "", errors.New("no such job")
}

// call calls a tool as ann, and returns its reply or its error.
func (s *workshop) call(tool, arguments string) string {
	reply, err := gosdktest.Call[string](s, s.ann, tool, json.RawMessage(arguments))
	if err != nil {
		return err.Error()
	}
	return reply
}

var approvalID = regexp.MustCompile(`approval_\w+`)

// start calls for a job, with its name as the idempotency key.
func (s *workshop) start(name string) string {
	return s.call("work", fmt.Sprintf(`{"session_id":"jobs","job":%q,"idempotency_key":%[1]q}`, name))
}

func (s *workshop) mail(session, to string) string {
	return s.call("mail", fmt.Sprintf(`{"session_id":%q,"job":%q,"idempotency_key":%[2]q}`, session, to))
}

func (s *workshop) answer(t task.Task, address string) {
	s.call("w_answer_task", fmt.Sprintf(`{"task_id":%q,"question":%q,"answer":{"address":%q}}`, t.ID, t.Steps[0].Name, address))
}

// jobs returns the tasks of every owner, by the name of their job.
func (w *world) jobs() map[string]task.Task {
	tasks := map[string]task.Task{}
	for _, t := range collect(w, task.List(w.ctx, w.manager(w.store, "tasks"), "")) {
		var in job
		if ok(w, json.Unmarshal(t.Arguments, &in)); t.Tool == "work" {
			tasks[in.Job] = t
		}
	}
	return tasks
}

// until returns a task once it is ready.
func (w *world) until(t task.Task, ready func(task.Task) bool) task.Task {
	w.Helper()
	giveUp := time.After(2 * time.Minute)
	for m := w.manager(w.store, "tasks"); !ready(t); t = must(task.Get(w.ctx, m, t.ID))(w) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-giveUp:
			w.Fatalf("the task is stuck: %+v", t)
		}
	}
	return t
}

func ended(t task.Task) bool  { return t.Status != task.Working && t.Status != task.InputRequired }
func asking(t task.Task) bool { return t.Status == task.InputRequired }
func paused(t task.Task) bool { return len(t.Steps) > 0 }

func (s *workshop) once() string {
	return must(task.Once(s.ctx, s.crew, "jobs", "charge", func(context.Context, string) (string, error) {
		s.act("charge")
		return "charged", nil
	}, nil))(s)
}

// fillTasks leaves a task in each status and at each kind of step, an effect, a step outside a
// task, a request for approval in each state, and a lease that is free and one that is held.
func (w *world) fillTasks() {
	ctx := w.ctx
	doomed, die := w.mortal()
	s := w.workshop(doomed)
	decide := func(id, name string) {
		ok(w, task.Decide(ctx, s.crew, id, task.Decision{Name: name, Approve: true, By: "dana"}))
	}
	begin := func(name string, ready func(task.Task) bool) task.Task {
		s.start(name)
		return w.until(w.jobs()[name], ready)
	}

	must(s.crew.Write(ctx, "jobs", state{Title: "before"}, nil))(w)
	begin("approve", asking)
	must(gosdktest.Call[string](w, s.local, "work", map[string]string{"session_id": "jobs", "job": "sleep"}))(w)
	w.until(w.jobs()["sleep"], paused)
	ask := begin("ask", asking)
	s.answer(ask, "nowhere")
	w.until(ask, func(t task.Task) bool { return asking(t) && strings.Contains(t.Steps[0].Message, "not valid") })
	ok(w, task.Cancel(ctx, s.crew, begin("cancel", paused).ID))
	decide(begin("decided", asking).ID, "go")
	for _, name := range []string{"decided", "overflow", "panic", "fail"} {
		begin(name, ended)
	}
	await := begin("await", paused).ID
	ok(w, task.Report(ctx, s.crew, await, "halfway"))

	s.mail("jobs", "ops")
	s.once()
	s.mail("jobs guarded", "pending")
	for _, to := range []string{"approved", "used"} {
		decide(approvalID.FindString(s.mail("jobs guarded", to)), "mail")
	}
	want(w, "mailed used", s.mail("jobs guarded", "used"))
	ok(w, task.WithLease(ctx, s.crew, "free", func(context.Context, uint64) error { return nil }, nil))

	// One run is cut short in its first step. The process dies in the second, holding a lease too.
	died := make(chan struct{})
	s.inStep = func(name string) {
		if name == "confirm" {
			die("")
			close(died)
		}
	}
	inner.FaultsOf(inner.Of(s.crew)).Plan(inner.Crash{Step: "send"})
	ok(w, task.WithLease(ctx, s.crew, "held", func(context.Context, uint64) error {
		s.start("die")
		<-died
		return nil
	}, &task.LeaseOptions{TTL: time.Hour}))
	ok(w, s.tasks.Close())
	ok(w, task.Finish(ctx, w.manager(w.store, "tasks"), await, "delivered", nil))
}

func describeJobs(jobs map[string]task.Task, describe func(task.Task) string) string {
	return each(slices.Sorted(maps.Keys(jobs)), func(name string) []any { return []any{name, jobs[name].Status, describe(jobs[name])} })
}

func (w *world) expectTasks() {
	ctx, jobs := w.ctx, w.jobs()
	want(w, "approve input_required [step build true] [update count true] [approval ship false]; ask input_required [question address#1.1 false]; "+
		"await working halfway [await await true]; cancel cancelled [await await false]; decided completed [approval go true] dana; "+
		"die working [step send false] [step confirm false]; fail failed; overflow completed; panic failed; sleep working [sleep sleep false]",
		describeJobs(jobs, func(t task.Task) string {
			words := []string{t.Message}
			for _, step := range t.Steps {
				words = append(words, fmt.Sprint([]any{step.Kind, step.Name, step.Done}), step.By)
			}
			return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
		}))

	// A new process takes each task to its end.
	s := w.workshop(w.store)
	ok(w, task.Decide(ctx, s.crew, jobs["approve"].ID, task.Decision{Name: "ship", Approve: true, By: "erin"}))
	s.answer(jobs["ask"], "ops@example.com")
	for name, t := range jobs {
		jobs[name] = w.until(t, ended)
	}
	want(w, `approve completed "same key true [ann ann true ann [deploy]]"; ask completed "ops@example.com"; await completed "delivered"; cancel cancelled; `+
		`decided completed "approved"; die completed "interrupted true true"; fail failed no such job; overflow completed; panic failed; sleep completed "woke, local true"`,
		describeJobs(jobs, func(t task.Task) string {
			if text := string(t.Result) + t.Error; len(text) < 60 {
				return text
			}
			return "" // it has the library's words
		}))
	want(w, "approved", s.start("decided"))
	want(w, "9000", each(collect(w, s.crew.Artifacts(ctx, "jobs", nil)), func(a mcpstate.Artifact) []any { return []any{a.Size} }))
	want(w, `2 {"title":"before","big":1}`, w.read(s.crew, "jobs"))
	want(w, "mailed ops charged mailed used [notify]", s.mail("jobs", "ops"), s.once(), s.mail("jobs guarded", "used"), s.acted())
	if !w.exported { // approvals and leases stay in their store
		s.expectApprovals()
		defer w.expectLeases()
	}
	ok(w, s.tasks.Close())
}

func (s *workshop) expectApprovals() {
	requests := collect(s.world, task.List(s.ctx, s.crew, "jobs guarded"))
	slices.SortFunc(requests, func(a, b task.Task) int { return strings.Compare(string(a.Arguments), string(b.Arguments)) })
	want(s, "completed ann dana; input_required ann; completed ann dana", each(requests, func(t task.Task) []any { return []any{t.Status, t.Actor, t.Steps[0].By} }))
	want(s, "mailed approved "+requests[1].ID, s.mail("jobs guarded", "approved"), approvalID.FindString(s.mail("jobs guarded", "pending")))
	ok(s, task.Decide(s.ctx, s.crew, requests[1].ID, task.Decision{Name: "mail", Approve: true, By: "erin"}))
	want(s, "mailed pending", s.mail("jobs guarded", "pending"))
}

func (w *world) expectLeases() {
	var fence uint64
	take := func(name string) error {
		return task.WithLease(w.ctx, w.crew("tasks"), name, func(_ context.Context, f uint64) error { fence = f; return nil }, &task.LeaseOptions{NoWait: true})
	}
	want(w, "held true", "held", errors.Is(take("held"), task.ErrLeaseHeld))
	// A fencing number follows the clock, so only with that set back does the stored one show.
	defer w.minute.Store(w.minute.Swap(0))
	ok(w, take("free"))
	want(w, "1577935800000001", fence)
}
