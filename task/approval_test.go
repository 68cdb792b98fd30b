package task_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk/gosdktest"
	"github.com/mcpstate/mcpstate/mcpadapter/mcpgo"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/task"
)

// A person answers the forms that a client shows.
type person struct {
	answer atomic.Pointer[mcp.ElicitResult]
	shown  outside
}

var (
	yes       = &mcp.ElicitResult{Action: "accept", Content: args{"approve": true}}
	unticked  = &mcp.ElicitResult{Action: "accept", Content: args{"approve": false}}
	no        = &mcp.ElicitResult{Action: "decline"}
	dismissed = &mcp.ElicitResult{Action: "cancel"}
)

func (p *person) options() *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		p.shown.do("form", req.Params.Message)
		return p.answer.Load(), nil
	}}
}

func connect(t *testing.T, transport mcp.Transport, opts *mcp.ClientOptions, legacy bool) client {
	c := mcp.NewClient(&mcp.Implementation{Name: "test"}, opts)
	c.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if legacy && method == "server/discover" {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound}
			}
			return next(ctx, method, req)
		}
	})
	session := must(c.Connect(t.Context(), transport, nil))
	t.Cleanup(func() { session.Close() })
	equal(t, "the client is of an older protocol", session.InitializeResult().ProtocolVersion < "2026-07-28", legacy)
	return client{t, session}
}

// onEachSDK runs a test on both SDKs, with a client of the newest protocol and of an older
// one. The server has a tool "plain" of the SDK's own kind, which counts its calls.
func onEachSDK(t *testing.T, test func(t *testing.T, r *replica, c client, p *person, o *outside)) {
	for _, sdk := range []string{"gosdk", "mcpgo"} {
		for _, legacy := range []bool{false, true} {
			t.Run(fmt.Sprint(sdk, " legacy=", legacy), func(t *testing.T) {
				w, o, p := &world{t: t, store: memstore.New()}, &outside{}, &person{}
				var r *replica
				var transport mcp.Transport
				if sdk == "gosdk" {
					r = w.replica()
					r.addPlain(o)
					// The first task must come before any request, and tests add theirs later.
					check(t, task.AddTask(r.Tasks, task.Tool{Name: "first"}, func(context.Context, *run, none) (string, error) { return "", nil }))
					transport = gosdktest.Transport(t, r.server, "")
				} else {
					r, transport = w.onMCPGo(o)
				}
				test(t, r, connect(t, transport, p.options(), legacy), p, o)
			})
		}
	}
}

func (r *replica) addPlain(o *outside) {
	r.server.AddTool(&mcp.Tool{Name: "plain", InputSchema: args{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		o.do("plain", req.Params.RequestState)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil
	})
}

func (w *world) onMCPGo(o *outside) (*replica, mcp.Transport) {
	s := server.NewMCPServer("test", "1", server.WithElicitation())
	s.AddTool(mcpgotypes.NewTool("plain"), func(_ context.Context, req mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
		o.do("plain", req.Params.RequestState)
		return mcpgotypes.NewToolResultText("done"), nil
	})
	r := &replica{t: w.t, states: must(mcpstate.New(w.store, &w.states))}
	r.Tasks = must(task.Register(must(mcpgo.Register(s, r.states, &w.adapter)), &w.tasks))
	near, far := net.Pipe()
	var listening sync.WaitGroup
	listening.Go(func() { _ = server.NewStdioServer(s).Listen(w.t.Context(), far, far) })
	w.t.Cleanup(func() {
		far.Close()
		listening.Wait()
		r.Close()
		r.states.Close()
	})
	return r, &mcp.IOTransport{Reader: near, Writer: near}
}

func TestAnyToolCanNeedAPersonsYes(t *testing.T) {
	onEachSDK(t, func(t *testing.T, r *replica, c client, p *person, o *outside) {
		check(t, task.AddEffect(r.Tasks, task.Effect{Name: "mail"}, func(context.Context, *run, mail) (string, error) { o.do("mail", ""); return "sent", nil }))
		check(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, func(ctx context.Context, r *run, _ none) (string, error) { return o.step(ctx, r, "job", nil) }))
		done := func(tool string) int {
			if tool == "save_state" {
				return r.count()
			}
			return o.times(tool)
		}
		for tool, arguments := range map[string]args{
			"save_state": {"state": app{Count: 1}}, "plain": {"n": 1}, "job": nil, "mail": {"to": "ops", "idempotency_key": "k"},
		} {
			check(t, r.RequireApproval(tool, nil, nil))
			for answer, want := range map[*mcp.ElicitResult]string{no: "declined", unticked: "declined", dismissed: "needs a person's approval"} {
				p.answer.Store(answer)
				_, err := c.call(tool, arguments)
				fails(t, err, want)
			}
			equal(t, tool+" without a yes", done(tool), 0)
			p.answer.Store(yes)
			must(c.call(tool, arguments))
			equal(t, tool+" with a yes", done(tool), 1)
			p.answer.Store(no)
			if tool == "mail" {
				arguments = args{"to": "ops", "idempotency_key": "another"}
			}
			_, err := c.call(tool, arguments)
			fails(t, err, "declined")
		}
		equal(t, "forms shown", p.shown.times("form"), 4*5)
		contains(t, fmt.Sprint(p.shown.keys), `{"idempotency_key":"k","to":"ops"}`)
		equal(t, "the state that a plain handler sees", o.keys["plain"][0], "")
	})
}

type choice struct {
	Region string `json:"region" validate:"oneof=eu us"`
}

func (o *outside) deploy(ctx context.Context, r *run, _ none) (string, error) {
	where, err := task.Ask[choice](r, "where", "Which region?")
	if err != nil {
		return "", err
	}
	if err := r.Approve("ship", "Ship to "+where.Region+"?", nil); err != nil {
		return "", err
	}
	return o.step(ctx, r, "shipped to "+where.Region, nil)
}

func TestATaskPutsItsQuestionsToTheUserOfAClientWithoutTheExtension(t *testing.T) {
	onEachSDK(t, func(t *testing.T, r *replica, c client, p *person, o *outside) {
		check(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, o.deploy))
		p.answer.Store(dismissed)
		waiting := c.show("job", nil)
		equal(t, "the status", waiting.Status, "input_required")
		id := args{"task_id": waiting.TaskID}

		p.answer.Store(&mcp.ElicitResult{Action: "accept", Content: args{"region": "eu"}})
		check(t, answer(c, waiting.TaskID, "where", args{"region": "eu"}))
		p.answer.Store(yes)
		equal(t, "the result", string(c.show("get_task", id).Result), `"shipped to eu"`)
		steps := r.get(waiting.TaskID).Steps
		equal(t, "who answered", steps[0].By+", "+steps[1].By, "the model of the user, the user")
	})
}

func answer(c client, id, question string, content args) error {
	_, err := c.call("answer_task", args{"task_id": id, "question": question, "answer": content})
	return err
}

func TestTheModelCanAnswerAQuestionButNeverApprove(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var o outside
		r := w.replica()
		check(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, o.deploy))
		c := r.client("")
		asked := c.show("job", nil)
		id := asked.TaskID
		equal(t, "the question", fmt.Sprint(asked.Questions), "[{where false}]")
		fails(t, answer(c, id, "where", args{"region": "mars"}), "region")
		fails(t, answer(c, id, "ship", args{"approve": true}), `no open question "ship"`)
		wantIs(t, task.Decide(t.Context(), r.states, id, task.Decision{Name: "where", Approve: true, By: "ops"}), mcpstate.ErrNotFound)
		check(t, answer(c, id, "where", args{"region": "us"}))

		equal(t, "the approval", fmt.Sprint(c.show("get_task", args{"task_id": id}).Questions), "[{ship true}]")
		fails(t, answer(c, id, "ship", args{"approve": true}), "needs a person's approval")
		equal(t, "shipments", o.times("shipped to us"), 0)
		check(t, task.Decide(t.Context(), r.states, id, task.Decision{Name: "ship", Approve: true, By: "ops"}))
		r.wantEnd(id, task.Completed, "shipped to us")
		equal(t, "who approved", r.get(id).Steps[1].By, "ops")

		late := c.show("job", nil).TaskID
		check(t, answer(c, late, "where", args{"region": "us"}))
		pass(61 * time.Minute)
		r.wantEnd(late, task.Failed, `nobody approved "ship" in time`)
		wantIs(t, task.Decide(t.Context(), r.states, late, task.Decision{Name: "ship", Approve: true, By: "ops"}), task.ErrEnded)
	})
}

func TestTheModelHearsAtOnceThatAnOperatorIsNeeded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.replica()
		check(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, func(_ context.Context, r *run, _ none) (string, error) {
			if err := r.Approve("build", "Build?", nil); err != nil {
				return "", err
			}
			return "shipped", r.Approve("ship", "Ship?", nil)
		}))
		c, began := r.client(""), time.Now()
		asked := c.show("job", nil)
		equal(t, "the first approval", fmt.Sprint(asked.Questions, time.Since(began)), "[{build true}] 0s")

		// A model that has been told can wait for the answer.
		poll := args{"task_id": asked.TaskID, "wait_seconds": 10}
		equal(t, "while nobody decides", fmt.Sprint(c.show("get_task", poll).Questions, time.Since(began)), "[{build true}] 10s")
		time.AfterFunc(2*time.Second, func() {
			check(t, task.Decide(t.Context(), r.states, asked.TaskID, task.Decision{Name: "build", Approve: true, By: "ops"}))
		})
		equal(t, "the next approval", fmt.Sprint(c.show("get_task", poll).Questions), "[{ship true}]")
		equal(t, "it came before the wait was over", time.Since(began) < 20*time.Second, true)
	})
}

// byHand returns a client that leaves it to the test to answer input requests.
func (r *replica) byHand(owner string) client {
	opts := new(person).options()
	opts.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
	return connect(r.t, gosdktest.Transport(r.t, r.server, owner), opts, false)
}

func (c client) round(tool string, arguments args, state string, answers mcp.InputResponseMap) (*mcp.CallToolResult, error) {
	return c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments, RequestState: state, InputResponses: answers})
}

func TestARequestStateWorksOnceAndOnlyForItsCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var o outside
		a, b := w.replica(), w.replica()
		for _, r := range []*replica{a, b} {
			r.addPlain(&o)
			check(t, errors.Join(r.RequireApproval("plain", nil, nil), r.RequireApproval("delete_session", nil, nil)))
		}
		alice, elsewhere := a.byHand("alice"), b.byHand("alice")
		small, agreed := args{"amount": 5}, mcp.InputResponseMap{"plain": yes, "delete_session": yes}
		equal(t, "a yes without a state is asked for again", must(alice.round("plain", small, "", agreed)).NeedsInput(), true)
		state := must(alice.round("plain", small, "", nil)).RequestState
		equal(t, "a state without an answer is asked for again", must(alice.round("plain", small, state, nil)).NeedsInput(), true)
		for name, call := range map[string]func() (*mcp.CallToolResult, error){
			"other arguments": func() (*mcp.CallToolResult, error) { return alice.round("plain", args{"amount": 500}, state, agreed) },
			"another tool": func() (*mcp.CallToolResult, error) {
				return alice.round("delete_session", args{"session_id": "s"}, state, agreed)
			},
			"another owner":   func() (*mcp.CallToolResult, error) { return a.byHand("bob").round("plain", small, state, agreed) },
			"a changed state": func() (*mcp.CallToolResult, error) { return alice.round("plain", small, state+"0", agreed) },
			"only its ID": func() (*mcp.CallToolResult, error) {
				return alice.round("plain", small, approvalID.FindString(state), agreed)
			},
			"a task's state": func() (*mcp.CallToolResult, error) { return alice.round("plain", small, "task_"+state, agreed) },
		} {
			_, err := call()
			fails(t, errors.Join(err, errors.New(name)), "requestState is not valid")
		}
		var racing sync.WaitGroup
		for _, c := range []client{alice, elsewhere, alice, elsewhere} {
			racing.Go(func() { _, _ = c.round("plain", small, state, agreed) })
		}
		racing.Wait()
		equal(t, "calls made with one yes", o.times("plain"), 1)
		equal(t, "who approved", a.only().Steps[0].By, "alice")

		state = must(alice.round("plain", small, "", nil)).RequestState
		pass(time.Hour)
		_, err := alice.round("plain", small, state, agreed)
		fails(t, err, "requestState is not valid")
	})
}

func TestATasksRequestStateIsSpentByItsAnswer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var o outside
		r := w.replica()
		check(t, task.AddTask(r.Tasks, task.Tool{Name: "job"}, o.deploy))
		c, region := r.byHand(""), mcp.InputResponseMap{"where": &mcp.ElicitResult{Action: "accept", Content: args{"region": "eu"}}, "ship": yes}
		first := must(c.round("job", nil, "", nil)).RequestState
		second := must(c.round("job", nil, first, region))
		equal(t, "an approval that was not yet asked for is asked for", second.InputRequests["ship"] != nil, true)
		for _, state := range []string{first, second.RequestState + "0"} {
			_, err := c.round("job", nil, state, region)
			fails(t, err, "requestState is not valid")
		}
		must(c.round("job", nil, second.RequestState, region))
		equal(t, "shipments", o.times("shipped to eu"), 1)
	})
}

var approvalID = regexp.MustCompile(`approval_\w+`)

func TestAnOperatorApprovesOneCallWithItsExactArguments(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a, b, p := w.replica(), w.replica(), &person{}
		p.answer.Store(yes)
		for _, r := range []*replica{a, b} {
			check(t, r.RequireApproval("delete_session", func(a mcpadapter.Access) bool { return a.Session != "scratch" }, &task.ApprovalOptions{OperatorOnly: true}))
		}
		mine := must(a.states.ForOwner("alice"))
		for _, session := range []string{"scratch", "books", "other"} {
			must(mine.Write(t.Context(), session, app{}, nil))
		}
		c, elsewhere := connect(t, gosdktest.Transport(t, a.server, "alice"), p.options(), false), b.client("alice")
		request := func(c client, session string) string {
			_, err := c.call("delete_session", args{"session_id": session})
			fails(t, err, "needs a person's approval")
			return approvalID.FindString(err.Error())
		}
		decide := func(id string, approve bool) error {
			return task.Decide(t.Context(), b.states, id, task.Decision{Name: "delete_session", Approve: approve, By: "ops"})
		}
		must(c.call("delete_session", args{"session_id": "scratch"}))
		id := request(c, "books")
		equal(t, "the request of a repeat", request(elsewhere, "books"), id)
		check(t, decide(id, true))
		wantIs(t, decide(id, false), task.ErrEnded)
		other := request(c, "other")
		request(a.client("bob"), "books")
		contains(t, must(elsewhere.call("delete_session", args{"session_id": "books"})), `"deleted":true`)
		equal(t, "a yes is used once", request(c, "books") != id, true)
		record := a.get(id)
		equal(t, "the record", fmt.Sprintln(record.Status, record.Owner, string(record.Arguments), record.Steps[0].By), "completed alice {\"session_id\":\"books\"} ops\n")

		check(t, decide(other, false))
		_, err := c.call("delete_session", args{"session_id": "other"})
		fails(t, err, "declined by ops")
		unused := request(c, "other")
		check(t, decide(unused, true))
		pass(time.Hour)
		equal(t, "a yes expires", request(c, "other") != unused, true)
		equal(t, "forms shown", p.shown.times("form"), 0)
	})
}

// A repeat needs no yes, because it only gets the first result. If the session ends just
// after that was decided, there is no first result, and the call must not run instead.
func TestARepeatThatNeededNoApprovalStartsNothing(t *testing.T) {
	for _, tool := range []string{"task", "effect"} {
		t.Run(tool, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r, other, o := w.replica(), w.replica(), &outside{}
				send := func(_ context.Context, _ *run, in mail) (string, error) { o.do(in.To, ""); return "sent", nil }
				check(t, task.AddTask(r.Tasks, task.Tool{Name: "task"}, send))
				check(t, task.AddEffect(r.Tasks, task.Effect{Name: "effect"}, send))
				check(t, r.RequireApproval(tool, func(a mcpadapter.Access) bool { return strings.Contains(string(a.Arguments), "everyone") }, nil))
				c := r.client("")
				must(c.call(tool, args{"to": "me", "idempotency_key": "k"}))
				synctest.Wait()

				end := sync.OnceFunc(func() { must(other.states.Delete(t.Context(), "default", nil)) })
				r.intercept(func(_ context.Context, op hookstore.Op, do func() error) error {
					if strings.Contains(op.Key, "/step-") {
						defer end()
					}
					return do()
				})
				_, err := c.call(tool, args{"to": "everyone", "idempotency_key": "k"})
				equal(t, "calls without a yes", o.times("everyone"), 0)
				fails(t, err, "call again")
				_, err = c.call(tool, args{"to": "everyone", "idempotency_key": "k"})
				fails(t, err, "needs a person's approval")
			})
		})
	}
}
