package mcpadapter_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/task"
)

// The kinds of caller. All of them name a session that alice has, and shares.
var callerKinds = []string{"alice", "colleague", "auditor", "writer", "reader", "agent", "visitor", "outsider", "banned", "anonymous", "local"}

// teamOptions make the colleague, the auditor and the agent act as the owner alice, the
// writer and the reader her guests, and the visitor a guest who has not signed in.
func teamOptions() mcpadapter.Options {
	return mcpadapter.Options{
		Trace: mcpadapter.TraceAll,
		Owner: func(_ context.Context, caller mcpadapter.Caller) (string, error) {
			if slices.Contains([]string{"colleague", "auditor", "agent"}, caller.UserID) {
				return "alice", nil
			}
			return caller.UserID, nil
		},
		Grant: func(_ context.Context, caller mcpadapter.Caller, session string) (mcpadapter.Grant, error) {
			user, shared := caller.UserID, strings.HasPrefix(session, "team-")
			switch {
			case user == "banned":
				return mcpadapter.Grant{}, errors.New("go away")
			case user == "colleague", user == "auditor":
				return mcpadapter.Grant{Actor: user, ReadOnly: user == "auditor"}, nil
			case user == "agent":
				return mcpadapter.Grant{Actor: user, Prefix: "team-"}, nil
			case shared && (user == "alice" || user == "writer" || user == "reader"):
				return mcpadapter.Grant{Owner: "alice", ReadOnly: user == "reader"}, nil
			case shared && caller.Header.Get("Visitor") != "":
				return mcpadapter.Grant{Owner: "alice", Actor: "visitor", ReadOnly: true}, nil
			}
			return mcpadapter.Grant{}, nil
		},
	}
}

// Verdicts have a character for each of callerKinds: + if the request is done in
// alice's data, - if it is refused, . if it is served apart from her data, and ? if what
// it names is not found there.
type verdicts string

const (
	//                         alice
	//                         |colleague
	//                         ||auditor
	//                         |||writer
	//                         ||||reader
	//                         |||||agent
	//                         ||||||visitor
	//                         |||||||outsider, banned, anonymous, local
	reads         verdicts = `+++++++.--.`
	writes        verdicts = `++-+-+-.--.`
	readsOwners   verdicts = `+++----.--.`
	writesOwners  verdicts = `++-----.--.`
	forksInTeam   verdicts = `++---+-.--.`
	lists         verdicts = `+++..+-.--.`
	mints         verdicts = `++-..-..-..`
	readsPrivate  verdicts = `+++..--.--.`
	writesPrivate verdicts = `++-..--.--.`
	readsByID     verdicts = `+++++++?--?`
	writesByID    verdicts = `++-+-+-?--?`
)

// requests has every tool, resource and prompt. A key is the name or the URI template,
// and then perhaps a remark. SESSION stands for the shared session, TASK for a task of alice's
// in it, and SECRET for one in her private session.
var requests = map[string]struct {
	want      verdicts
	arguments string // or the URI
}{
	"get_state":                     {reads, `"session_id":"SESSION"`},
	"get_state, of a private one":   {readsPrivate, `"session_id":"diary"`},
	"save_state":                    {writes, `"session_id":"SESSION","state":{"title":"new"}`},
	"save_state, of a private one":  {writesPrivate, `"session_id":"notes","state":{"title":"SESSION"}`},
	"patch_state":                   {writes, `"session_id":"SESSION","merge":{"title":"new"}`},
	"list_history":                  {reads, `"session_id":"SESSION"`},
	"diff_state":                    {reads, `"session_id":"SESSION","from":0`},
	"create_checkpoint":             {writes, `"session_id":"SESSION","name":"new"`},
	"delete_checkpoint":             {writes, `"session_id":"SESSION","name":"kept"`},
	"rollback_state":                {writes, `"session_id":"SESSION","revision":0`},
	"rollback_state, as an undo":    {writes, `"session_id":"SESSION","undo_revision":1`},
	"create_session":                {writes, `"session_id":"SESSION-new"`},
	"create_session, for a handle":  {mints, `"ttl_seconds":60`},
	"list_sessions":                 {lists, `"session_id":"SESSION"`},
	"fork_session":                  {forksInTeam, `"session_id":"SESSION","new_session_id":"SESSION-new"`},
	"fork_session, out of the team": {writesOwners, `"session_id":"SESSION","new_session_id":"my-SESSION"`},
	"fork_session, into the team":   {`++-----.--.`, `"session_id":"diary","new_session_id":"SESSION-new"`},
	"fork_session, to a handle":     {writesOwners, `"session_id":"SESSION"`},
	"delete_session":                {writes, `"session_id":"SESSION"`},
	"add_turn":                      {writes, `"session_id":"SESSION","input":"new"`},
	"list_turns":                    {reads, `"session_id":"SESSION"`},
	"get_context":                   {reads, `"session_id":"SESSION"`},
	"get_context, with a query":     {reads, `"session_id":"SESSION","query":"kept"`},
	"list_traces":                   {reads, `"session_id":"SESSION"`},
	"remember":                      {writes, `"session_id":"SESSION","text":"new"`},
	"remember, for the owner":       {writesOwners, `"session_id":"SESSION","text":"SESSION","scope":"owner"`},
	"recall":                        {reads, `"session_id":"SESSION","query":"kept"`},
	"forget":                        {writes, `"session_id":"SESSION","id":"kept"`},
	"forget, for the owner":         {writesOwners, `"session_id":"SESSION","id":"kept","scope":"owner"`},
	"save_artifact":                 {writes, `"session_id":"SESSION","name":"new","text":"new"`},
	"get_artifact":                  {reads, `"session_id":"SESSION","name":"kept"`},
	"list_artifacts":                {reads, `"session_id":"SESSION"`},
	"delete_artifact":               {writes, `"session_id":"SESSION","name":"kept"`},
	"get_task":                      {readsByID, `"task_id":"TASK","wait_seconds":0`},
	"get_task, of a private one":    {`+++??--?--?`, `"task_id":"SECRET","wait_seconds":0`},
	"answer_task":                   {writesByID, `"task_id":"TASK","question":"kept","answer":{}`},
	"cancel_task":                   {writesByID, `"task_id":"TASK"`},
	"cancel_task, of a private one": {`++-??--?--?`, `"task_id":"SECRET"`},

	"mcpstate://sessions/{session_id}/state":                            {reads, "mcpstate://sessions/SESSION/state"},
	"mcpstate://sessions/{session_id}/history":                          {reads, "mcpstate://sessions/SESSION/history"},
	"mcpstate://sessions/{session_id}/revisions/{revision}":             {reads, "mcpstate://sessions/SESSION/revisions/1"},
	"mcpstate://sessions/{session_id}/memories/{id}":                    {reads, "mcpstate://sessions/SESSION/memories/kept"},
	"mcpstate://sessions/{session_id}/owner_memories/{id}":              {readsOwners, "mcpstate://sessions/SESSION/owner_memories/kept"},
	"mcpstate://sessions/{session_id}/artifacts/{name}/{version}":       {reads, "mcpstate://sessions/SESSION/artifacts/kept/1"},
	"mcpstate://sessions/{session_id}/owner_artifacts/{name}/{version}": {readsOwners, "mcpstate://sessions/SESSION/owner_artifacts/kept/1"},

	"resume_session": {reads, `"session_id":"SESSION"`},
	"review_changes": {reads, `"session_id":"SESSION"`},

	// The host's own handlers.
	"add_item":                     {writes, `"session_id":"SESSION","item":"new"`},
	"project://items{?session_id}": {reads, "project://items?session_id=SESSION"},
	"plan":                         {reads, `"session_id":"SESSION"`},
	"job":                          {writes, `"session_id":"SESSION"`},
	"effect":                       {writes, `"session_id":"SESSION","idempotency_key":"k"`},
	"typed_write":                  {writes, `"session_id":"SESSION"`},
	"typed_read":                   {reads, `"session_id":"SESSION"`},
	"read_the_diary":               {readsOwners, `"session_id":"SESSION"`},
	"second_manager":               {writesPrivate, `"session_id":"diary"`},
}

// A teamSite is a host with teamOptions, and a record of what it asks of the store.
type teamSite struct {
	*site[project]
	alice   *manager // on the same store, but not recorded
	clients map[string]*client
	worker  *client // alice's, of another replica, which is not recorded and alone runs tasks

	mu    sync.Mutex
	calls []hookstore.Op
}

func newTeamSite(t *testing.T, newHost func() *host) *teamSite {
	st, s := memstore.New(), &teamSite{clients: map[string]*client{}}
	recorded := hookstore.Wrap(st, func(_ context.Context, op hookstore.Op, do func() error) error {
		s.mu.Lock()
		s.calls = append(s.calls, op)
		s.mu.Unlock()
		return do()
	})
	// Effects have a manager of their own, so that no task wakes their runner to read its log.
	states, effects := must(mcpstate.New[project](recorded, nil))(t), must(mcpstate.New[project](recorded, nil))(t)
	direct := must(mcpstate.New[project](st, nil))(t)
	t.Cleanup(func() { must(0, errors.Join(states.Close(), effects.Close(), direct.Close()))(t) })
	s.alice = must(direct.ForOwner("alice"))(t)

	opts := teamOptions()
	h := start(t, newHost, states, opts)
	opts.Groups, opts.Trace = []mcpadapter.Group{}, mcpadapter.TraceNone // the first registration traces every tool
	s.site = newSite(t, h, states, opts)
	add(s.site, "typed_write", func(_ context.Context, p *project, _ struct{}) (string, error) { p.Title = "new"; return "done", nil })
	addRead(s.site, "typed_read", func(_ context.Context, p *project, _ struct{}) (string, error) { return p.Title, nil })
	s.addPlain("read_the_diary", func(ctx context.Context, h plainHandler[project]) (string, error) {
		mine, _, err := h.session()
		return itemsOf(ctx)(mine, "diary", err)
	})
	s.addPlain("second_manager", func(ctx context.Context, h plainHandler[project]) (string, error) {
		owner, err := h.owner()
		if err != nil || owner == "" {
			return "nobody", err
		}
		theirs, err := states.ForOwner(owner)
		return itemsOf(ctx)(theirs, "diary", err)
	})

	must(0, addJob(s.site, -1).Close())(t)
	must(0, task.AddEffect(newSite(t, h, effects, opts).tasks(), task.Effect{Name: "effect"}, func(ctx context.Context, run *task.Run[project], _ struct{}) (string, error) {
		return "done", run.Update(ctx, "retitle", func(p *project) error { p.Title = "new"; return nil })
	}))(t)
	other := newSite(t, newHost(), direct, opts)
	addJob(other, time.Minute)
	s.worker = other.clientOf("alice")

	url := listen(t, h.handler("stateless"))
	for _, name := range callerKinds {
		switch name {
		case "local":
			s.clients[name] = s.client()
		case "anonymous":
			s.clients[name] = dial(t, url, "stateless", nil)
		case "visitor":
			s.clients[name] = dial(t, url, "stateless", map[string][]string{"Visitor": {"yes"}})
		default:
			s.clients[name] = dial(t, url, "stateless", bearer(name))
		}
	}
	must(s.alice.Write(t.Context(), "diary", project{Items: []string{"PRIVATE"}}, nil))(t)
	must(s.alice.SaveArtifact(t.Context(), "", "kept", strings.NewReader("PRIVATE"), &mcpstate.SaveArtifactOptions{Scope: memory.ScopeOwner}))(t)
	return s
}

// tasks joins package task to a site, with a runner that does not poll during a test.
func (s *site[T]) tasks() *task.Tasks[T] {
	var server task.Server[T] = s.gosdk
	if s.gosdk == nil {
		server = s.mcpgo
	}
	tasks := must(task.Register(server, &task.Options{Poll: time.Hour}))(s.t)
	s.t.Cleanup(func() { tasks.Close() })
	return tasks
}

// addJob adds a task that asks the question "kept".
func addJob(s *site[project], wait time.Duration) *task.Tasks[project] {
	tasks := s.tasks()
	must(0, task.AddTask(tasks, task.Tool{Name: "job", Wait: wait}, func(_ context.Context, run *task.Run[project], _ struct{}) (string, error) {
		_, err := task.Ask[struct{}](run, "kept", map[bool]string{false: "SHARED", true: "PRIVATE"}[run.Session == "diary"])
		return "done", err
	}))(s.t)
	return tasks
}

// fill replaces the words that stand for something in a request.
func (s *teamSite) fill(arguments, session string) string {
	for word, in := range map[string]string{"TASK": session, "SECRET": "diary"} {
		if before, after, found := strings.Cut(arguments, `"`+word+`"`); found {
			var started struct {
				ID json.RawMessage `json:"task_id"`
			}
			must(0, json.Unmarshal([]byte(s.worker.call("job", `{"session_id":%q}`, in)), &started))(s.t)
			return before + string(started.ID) + after
		}
	}
	return strings.ReplaceAll(arguments, "SESSION", session)
}

// furnish gives a new session of alice's one of everything, named "kept".
func (s *teamSite) furnish(session string) {
	ctx, m := s.t.Context(), s.alice
	must(m.Write(ctx, session, project{Title: "SHARED", Items: []string{"SHARED"}}, nil))(s.t)
	must(m.CreateCheckpoint(ctx, session, "kept", nil))(s.t)
	must(m.Remember(ctx, session, memory.Memory{ID: "kept", Text: "kept SHARED"}, nil))(s.t)
	must(m.Remember(ctx, "", memory.Memory{ID: "kept", Text: "kept PRIVATE"}, &mcpstate.MemoryOptions{Scope: memory.ScopeOwner}))(s.t)
	must(m.SaveArtifact(ctx, session, "kept", strings.NewReader("SHARED"), nil))(s.t)
}

// ask makes a request, and returns its reply or its error, with what it asked of alice's data.
func (s *teamSite) ask(caller, name, arguments string) (text string, failed bool, calls []hookstore.Op) {
	c := s.clients[caller]
	var err error
	if c.tools[name] != nil {
		var r reply
		r, failed = c.try(name, "{"+arguments+"}")
		text = string(r)
	} else if strings.Contains(name, "://") {
		var r reply
		r, err = c.read(arguments)
		text = string(r)
	} else {
		var named map[string]string
		must(0, json.Unmarshal([]byte("{"+arguments+"}"), &named))(s.t)
		text, err = c.prompt(name, named)
	}
	if err != nil {
		text, failed = err.Error(), true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	calls, s.calls = s.calls, nil
	return text, failed, slices.DeleteFunc(calls, func(op hookstore.Op) bool { return !strings.HasPrefix(op.Key, "@alice/") })
}

func TestEveryToolResourceAndPromptAgainstEveryKindOfCaller(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := newTeamSite(t, newHost)
		alice := s.clients["alice"]
		offered := slices.Collect(maps.Keys(alice.tools))
		for template, err := range alice.ResourceTemplates(t.Context(), nil) {
			offered = append(offered, must(template, err)(t).URITemplate)
		}
		for prompt, err := range alice.Prompts(t.Context(), nil) {
			offered = append(offered, must(prompt, err)(t).Name)
		}
		for _, name := range offered {
			if _, ok := requests[name]; !ok {
				t.Errorf("add %s to requests, so that it is tested against every kind of caller", name)
			}
		}

		for row, key := range slices.Sorted(maps.Keys(requests)) {
			name, _, _ := strings.Cut(key, ", ")
			for column, caller := range callerKinds {
				session := fmt.Sprintf("team-%02d-%02d", row, column)
				s.furnish(session)
				text, failed, calls := s.ask(caller, name, s.fill(requests[key].arguments, session))
				if problem := judge(caller, requests[key].want[column], session, text, failed, calls); problem != "" {
					t.Errorf("%s, by %s: %s\n%.300s\n%v", key, caller, problem, text, calls)
				}
			}
		}
	})
}

// judge says what is wrong with a request's reply, or with its calls on alice's data.
func judge(caller string, want byte, session, text string, failed bool, calls []hookstore.Op) (problem string) {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	made := func(match func(hookstore.Op) bool) bool { return slices.ContainsFunc(calls, match) }
	denied := failed && says("not allowed", "read-only", "access is limited", "authenticat", "another owner", "full access")
	reach := map[string]string{"writer": session, "reader": session, "visitor": session, "agent": "team-"}[caller]
	switch {
	case want == '+' && (failed || len(calls) == 0):
		return "it was not done"
	case want == '-' && !denied:
		return "it was not refused"
	case want == '.' && (denied || len(calls) > 0):
		return "it was not served apart"
	case want == '?' && (!failed || !says("there is no") || says(session, "diary") || len(calls) > 0):
		return "it was not passed over"
	case want != '+' && says("SHARED", "PRIVATE"), reach != "" && says("PRIVATE"):
		return "the reply shows too much"
	case want == '-' && made(func(op hookstore.Op) bool { return op.Writes() && !strings.HasSuffix(op.Key, "/traces") }):
		return "a refused request wrote more than its trace"
	case slices.Contains([]string{"auditor", "reader", "visitor"}, caller) && made(hookstore.Op.Writes):
		return "a reader wrote"
	case reach != "" && made(func(op hookstore.Op) bool { return !strings.Contains(op.Key, "/"+reach) }):
		return "a guest reached outside"
	}
	return ""
}

func TestRepliesNameTheActorWhomNoArgumentCanChoose(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := newTeamSite(t, newHost)
		const in = `"session_id":"team-a"`
		actors := []string{"alice", "colleague", "writer", "agent"}
		for range 2 { // the second round is a repeat
			for _, actor := range actors {
				c := s.clients[actor]
				c.call("patch_state", `{%s,"merge":{"title":%q},"idempotency_key":"k"}`, in, actor)
				c.call("add_turn", `{%s,"input":"hello","idempotency_key":"k"}`, in)
				c.call("remember", `{%s,"text":"a fact of %s","tags":[%[2]q],"idempotency_key":"k"}`, in, actor)
			}
		}
		reader := s.clients["reader"]
		history, turns, traces := reader.call("list_history", "{%s}", in), reader.call("list_turns", "{%s}", in), reader.call("list_traces", "{%s}", in)
		for i, actor := range actors {
			back, want := len(actors)-1-i, jsonOf(actor)
			history.want(t, fmt.Sprintf("/revisions/%d/actor", back), want, "/revisions/4", "")
			turns.want(t, fmt.Sprintf("/turns/%d/actor", back), want, "/turns/4", "")
			traces.want(t, fmt.Sprintf("/traces/%d/actor", 3*back), want, "/traces/0/owner", `"alice"`)
			reader.call("recall", `{%s,"query":"fact","tags":[%q]}`, in, actor).want(t, "/results/0/actor", want, "/results/1", "")
		}
		wantPhrases(t, must(reader.prompt("review_changes", map[string]string{"session_id": "team-a"}))(t), `"actor":"agent"`)

		writer := s.clients["writer"]
		writer.refuse("add_turn", `{`+in+`,"input":"x","actor":"alice"}`, "unknown argument")
		for tool, arguments := range map[string]string{"add_item": `,"item":"x","actor":"alice"`, "typed_write": ""} {
			writer.call(tool, "{%s%s}", in, arguments)
			reader.call("list_history", "{%s}", in).want(t, "/revisions/0/actor", `"writer"`)
		}
	})
}

func TestAuthorizeSeesTheGrantAndTheCallersOwnOwner(t *testing.T) {
	var seen mcpadapter.Access
	opts := teamOptions()
	opts.Authorize = func(_ context.Context, access mcpadapter.Access) error { seen = access; return nil }
	h := start(t, newGoSDKHost, open(t, "memory:"), opts)
	for caller, want := range map[string]string{
		"alice":     "alice alice false alice",
		"colleague": "alice colleague false alice",
		"writer":    "writer writer true alice",
		"agent":     "alice agent true alice",
	} {
		must(connectAs[string](t, h, caller).call("get_state", map[string]string{"session_id": "team-a"}))(t)
		wantText(t, fmt.Sprintf("%s %s %t %s", seen.Owner, seen.Actor, seen.Guest, seen.Grant.Owner), want)
	}
}

func TestAGrantBindsAStateThatAllOwnersShare(t *testing.T) {
	states := open(t, "memory:")
	h := start(t, newGoSDKHost, states, mcpadapter.Options{
		Shared: true, Session: "all", Groups: []mcpadapter.Group{mcpadapter.GroupState},
		Grant: func(_ context.Context, caller mcpadapter.Caller, _ string) (mcpadapter.Grant, error) {
			return mcpadapter.Grant{Owner: "alice", ReadOnly: caller.UserID == "carol"}, nil
		},
	})
	for _, caller := range []string{"alice", "bob", "carol"} {
		if _, err := connectAs[string](t, h, caller).call("add_item", map[string]string{"item": caller}); (err != nil) != (caller == "carol") {
			t.Errorf("%s got %v", caller, err)
		}
	}
	snap := must(states.Read(t.Context(), "all"))(t)
	wantText(t, fmt.Sprint(snap.State.Items, " ", snap.Actor), "[alice bob] bob")
}

func TestAGrantThatCannotBeHonouredRefusesTheRequest(t *testing.T) {
	for name, test := range map[string]struct {
		caller, tool string
		grant        func() mcpadapter.Grant
		want         string
	}{
		"a guest with no name":  {"", "get_state", func() mcpadapter.Grant { return mcpadapter.Grant{Owner: "alice"} }, "a guest needs a name"},
		"a guest who lists":     {"bob", "list_sessions", func() mcpadapter.Grant { return mcpadapter.Grant{Owner: "alice"} }, "cannot list or start others"},
		"a guest who mints":     {"bob", "create_session", func() mcpadapter.Grant { return mcpadapter.Grant{Owner: "alice"} }, "cannot list or start others"},
		"outside the prefix":    {"bob", "get_state", func() mcpadapter.Grant { return mcpadapter.Grant{Prefix: "team-"} }, `start with "team-"; pass such a name as session_id`},
		"an actor of 300 bytes": {"bob", "get_state", func() mcpadapter.Grant { return mcpadapter.Grant{Actor: strings.Repeat("x", 300)} }, "the actor is 300 bytes"},
		"a panic":               {"bob", "get_state", func() mcpadapter.Grant { panic("oops") }, "the server failed"},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, newGoSDKHost, open(t, "memory:"), mcpadapter.Options{
				Grant: func(context.Context, mcpadapter.Caller, string) (mcpadapter.Grant, error) { return test.grant(), nil },
			})
			_, err := connectAs[string](t, h, test.caller).call(test.tool, nil)
			wantPhrases(t, fmt.Sprint(err), test.want)
		})
	}
}

func TestAGuestsSubscriptionEndsWithTheirAccess(t *testing.T) {
	type answer func() (mcpadapter.Grant, error)
	var member answer = func() (mcpadapter.Grant, error) { return mcpadapter.Grant{Owner: "alice", ReadOnly: true}, nil }
	for name, withdrawn := range map[string]answer{
		"refused":          func() (mcpadapter.Grant, error) { return mcpadapter.Grant{}, errors.New("no") },
		"no longer shared": func() (mcpadapter.Grant, error) { return mcpadapter.Grant{}, nil },
		"a narrower grant": func() (mcpadapter.Grant, error) { return mcpadapter.Grant{Owner: "alice", Prefix: "x"}, nil },
		"not authorized":   func() (mcpadapter.Grant, error) { return mcpadapter.Grant{Owner: "alice", Actor: "suspended"}, nil },
		"a panic":          func() (mcpadapter.Grant, error) { panic("oops") },
	} {
		for _, idle := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, idle %t", name, idle), func(t *testing.T) {
				eachSDKInBubble(t, func(t *testing.T, newHost func() *host) {
					var bobs atomic.Pointer[answer]
					bobs.Store(&member)
					states := open(t, "memory:")
					h := start(t, newHost, states, mcpadapter.Options{
						Grant: func(ctx context.Context, caller mcpadapter.Caller, _ string) (mcpadapter.Grant, error) {
							if caller.UserID == "bob" && ctx.Err() == nil {
								return (*bobs.Load())()
							}
							return mcpadapter.Grant{}, ctx.Err()
						},
						Authorize: func(_ context.Context, access mcpadapter.Access) error {
							return map[string]error{"suspended": errors.New("no")}[access.Actor]
						},
					})
					alice, bob, outsider := updatesAs(t, h, "alice"), updatesAs(t, h, "bob"), updatesAs(t, h, "carol")
					write := func() {
						must(0, addItem(t.Context(), must(states.ForOwner("alice"))(t), "default", []byte(`{"item":"x"}`)))(t)
						synctest.Wait()
					}
					time.Sleep(time.Minute)
					write()
					if bobs.Store(&withdrawn); idle {
						time.Sleep(time.Minute)
					} else {
						write()
					}
					bobs.Store(&member) // too late: it has ended
					write()
					if len(bob) != 1 || len(outsider) != 0 || len(alice) < 2 {
						t.Errorf("the guest got %d updates, the outsider %d and the owner %d", len(bob), len(outsider), len(alice))
					}
				})
			})
		}
	}
}
