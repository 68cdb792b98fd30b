package mcpadapter_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	mcpgoclient "github.com/mark3labs/mcp-go/client"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
)

func eachHTTP(t *testing.T, test func(t *testing.T, newHost func() *host, transport string)) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		for _, transport := range httpTransports {
			t.Run(transport, func(t *testing.T) { test(t, newHost, transport) })
		}
	})
}

// seeded returns a manager whose local user has the item "local".
func seeded(t *testing.T) *manager {
	states := open(t, "memory:")
	must(states.Write(t.Context(), "default", project{Items: []string{"local"}}, nil))(t)
	return states
}

// wantItem checks every way to read the default session, ours and the host's.
func (c *client) wantItem(item string) {
	c.t.Helper()
	items := jsonOf([]string{item})
	c.call("get_state", `{}`).want(c.t, "/state/items", items)
	must(c.read("mcpstate://sessions/default/state"))(c.t).want(c.t, "/state/items", items)
	wantPhrases(c.t, must(c.prompt("resume_session", nil))(c.t), items)
	wantPhrases(c.t, string(must(c.read("project://items"))(c.t)), "default:"+item)
	wantPhrases(c.t, must(c.prompt("plan", nil))(c.t), "default:"+item)
}

// wantNothing checks that every way to the default session is refused.
func (c *client) wantNothing(phrase string) {
	c.t.Helper()
	c.refuse("get_state", `{}`, phrase)
	c.refuse("add_item", `{"item":"x"}`, phrase)
	for _, uri := range []string{"mcpstate://sessions/default/state", "mcpstate://sessions/default/history", "project://items"} {
		_, err := c.read(uri)
		wantPhrases(c.t, fmt.Sprint(err), phrase)
	}
	for _, name := range []string{"resume_session", "review_changes", "plan"} {
		_, err := c.prompt(name, nil)
		wantPhrases(c.t, fmt.Sprint(err), phrase)
	}
}

func TestTheThreeKindsOfCallerShareNothing(t *testing.T) {
	eachHTTP(t, func(t *testing.T, newHost func() *host, transport string) {
		h := start(t, newHost, seeded(t), mcpadapter.Options{Trace: mcpadapter.TraceAll})
		url := listen(t, h.handler(transport))
		local, anonymous := connect(t, h.local(t), legacy), dial(t, url, transport, nil)
		alice, bob := dial(t, url, transport, bearer("alice")), dial(t, url, transport, bearer("bob"))
		alice.call("add_item", `{"item":"alice"}`)
		bob.call("save_state", `{"state":{"items":["bob"]}}`)
		local.wantItem("local")
		alice.wantItem("alice")
		bob.wantItem("bob")

		anonymous.wantNothing("authenticat")
		anonymous.refuse("get_state", `{"session_id":"mine"}`, "call create_session")
		anonymous.refuse("create_session", `{"session_id":"mine"}`, "cannot choose")
		anonymous.refuse("list_sessions", `{}`, "cannot list")
		created := anonymous.call("create_session", `{}`)
		handle := created.at("/session_id")
		if created.at("/expires") == "" {
			t.Error("an anonymous session does not expire")
		}
		anonymous.call("add_item", `{"session_id":%s,"item":"anonymous"}`, handle)
		anonymous.call("get_state", `{"session_id":%s}`, handle).want(t, "/state/items", `["anonymous"]`)
		anonymous.refuse("fork_session", `{"session_id":`+handle+`,"new_session_id":"mine"}`, "cannot choose")

		owned := alice.call("create_session", `{}`).at("/session_id")
		for c, other := range map[*client]string{alice: handle, local: handle, bob: owned, anonymous: owned} {
			c.refuse("get_state", `{"session_id":`+other+`}`, "unknown")
		}
	})
}

func TestATokenWithoutAUserGetsNothing(t *testing.T) {
	eachHTTP(t, func(t *testing.T, newHost func() *host, transport string) {
		h := start(t, newHost, seeded(t), mcpadapter.Options{SingleUser: true})
		c := dial(t, listen(t, h.handler(transport)), transport, bearer(nameless))
		c.wantNothing("name no user")
		c.refuse("create_session", `{}`, "name no user")
	})
}

func TestSingleUserMakesHTTPLocal(t *testing.T) {
	eachHTTP(t, func(t *testing.T, newHost func() *host, transport string) {
		url := listen(t, start(t, newHost, seeded(t), mcpadapter.Options{SingleUser: true}).handler(transport))
		dial(t, url, transport, nil).wantItem("local")
		dial(t, url, transport, bearer("alice")).call("get_state", `{}`).want(t, "/revision", "0")
	})
}

// valueless is a request's context as a server other than net/http would make it.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

func TestHTTPIsNotLocalBehindAnotherServer(t *testing.T) {
	eachHTTP(t, func(t *testing.T, newHost func() *host, transport string) {
		handler := start(t, newHost, seeded(t), mcpadapter.Options{}).handler(transport)
		url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r.WithContext(valueless{r.Context()}))
		}))
		dial(t, url, transport, nil).wantNothing("authenticat")
	})
}

func TestMCPGoTellsItsOwnSessionsFromHTTP(t *testing.T) {
	h := start(t, newMCPGoHost, seeded(t), mcpadapter.Options{})
	inProcess := callWithMCPGo(t, must(mcpgoclient.NewInProcessClient(h.mcpgo))(t), "get_state", `{}`)
	reply(inProcess.RawStructuredContent).want(t, "/state/items", `["local"]`)

	connect(t, h.local(t), legacy) // so that the server has a session called stdio
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_state"}}`
	httpClient := &http.Client{Transport: withHeader{"Mcp-Session-Id": {"stdio"}}}
	response, err := httpClient.Post(listen(t, h.handler("stateless")), "application/json", strings.NewReader(call))
	must(0, err)(t)
	defer response.Body.Close()
	wantPhrases(t, string(must(io.ReadAll(response.Body))(t)), "without authentication")
	wantPhrases(t, jsonOf(h.mcpgo.HandleMessage(t.Context(), []byte(call))), "without authentication")
}

func TestGoSDKRefusesAnOwnerThatASessionWouldKeep(t *testing.T) {
	h := start(t, newGoSDKHost, seeded(t), mcpadapter.Options{})
	asAlice := func(transport string) *client {
		handler := h.handler(transport)
		return dial(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r.WithContext(mcpadapter.WithOwner(r.Context(), "alice")))
		})), transport, nil)
	}
	asAlice("stateless").call("add_item", `{"item":"alice"}`)
	asAlice("sse").wantItem("alice")
	asAlice("stateful").wantNothing("RequireBearerToken")
}

func TestTheOwnerHookNamesTheOwner(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		states := seeded(t)
		h := start(t, newHost, states, mcpadapter.Options{Owner: func(_ context.Context, c mcpadapter.Caller) (string, error) {
			if c.Header.Get("Team") == "banned" {
				return "", errors.New("this team is suspended")
			}
			return c.Header.Get("Team"), nil
		}})
		url := listen(t, h.handler("stateless"))
		dial(t, url, "stateless", http.Header{"Team": {"red"}}).call("add_item", `{"item":"red"}`)
		if snap := must(must(states.ForOwner("red"))(t).Read(t.Context(), "default"))(t); !slices.Equal(snap.State.Items, []string{"red"}) {
			t.Errorf("the owner has %v", snap.State)
		}
		dial(t, url, "stateless", http.Header{"Team": {"banned"}}).wantNothing("suspended")
		dial(t, url, "stateless", bearer("alice")).wantNothing("name no user")
		connect(t, h.local(t), modern).wantItem("local")
	})
}

func TestTheHostsHandlersFindTheNamedSession(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, _ := localClient(t, newHost, mcpadapter.Options{})
		c.call("add_item", `{"session_id":"a b","item":"x","unrelated":[1]}`)
		wantPhrases(t, string(must(c.read("project://items?session_id=a%20b"))(t)), "a b:x")
		wantPhrases(t, must(c.prompt("plan", map[string]string{"session_id": "a b"}))(t), "a b:x")
		wantPhrases(t, must(c.prompt("plan", map[string]string{"session_id": ""}))(t), "default:")
		c.refuse("add_item", "", "the item is empty")
		c.refuse("add_item", `{"session_id":1,"item":"x"}`, "session_id must be a string")
	})
}

func TestAuthorizeSeesEveryAccessOnce(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		var mu sync.Mutex
		var seen []string
		h := start(t, newHost, open(t, "memory:"), mcpadapter.Options{Prefix: "p_", Trace: mcpadapter.TraceAll, Authorize: func(_ context.Context, a mcpadapter.Access) error {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprintln(a.Owner, a.Kind, a.Operation, a.Session, a.ReadOnly, a.Destructive, a.Host, string(a.Arguments)))
			return nil
		}})
		c := dial(t, listen(t, h.handler("stateless")), "stateless", bearer("alice"))
		c.call("p_save_state", `{"state":"{}","reasoning":null}`)
		c.call("p_fork_session", `{"new_session_id":"b"}`)
		c.call("p_list_sessions", `{}`)
		c.call("add_item", `{"item":"x"}`)
		must(c.read("mcpstate://p_sessions/b/revisions/1"))(t)
		must(c.read("project://items"))(t)
		must(c.prompt("p_review_changes", nil))(t)
		const want = `alice tool save_state default false true false {"state":{}}
alice tool fork_session default false false false {"new_session_id":"b"}
alice tool fork_session b false false false {"new_session_id":"b"}
alice tool list_sessions  true false false {}
alice tool add_item default false false true {"item":"x"}
alice resource get_state b true false false {"revision":1,"session_id":"b"}
alice resource project://items default true false true {}
alice prompt review_changes default true false false {}
`
		mu.Lock()
		defer mu.Unlock()
		if got := strings.Join(seen, ""); got != want {
			t.Errorf("saw\n%swant\n%s", got, want)
		}
	})
}

func TestARefusedAccessLeavesNothingBehind(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, states := localClient(t, newHost, mcpadapter.Options{Trace: mcpadapter.TraceAll, Authorize: func(_ context.Context, a mcpadapter.Access) error {
			if a.Session == "default" {
				return errors.New("ask an administrator")
			}
			return nil
		}})
		c.wantNothing("not allowed: ask an administrator")
		c.call("save_state", `{"session_id":"a","state":{}}`)
		c.refuse("fork_session", `{"session_id":"a","new_session_id":"default"}`, "ask an administrator")
		for trace := range states.Traces(t.Context(), "default", nil) {
			t.Errorf("a refused call left the trace %+v", trace)
		}
	})
}

func TestAPanickingHookFailsOnlyItsRequest(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, _ := localClient(t, newHost, mcpadapter.Options{
			Trace: mcpadapter.TraceAll,
			Authorize: func(_ context.Context, a mcpadapter.Access) error {
				if a.Session == "default" {
					panic("a bug")
				}
				return nil
			},
		})
		c.wantNothing("the server failed")
		c.call("get_state", `{"session_id":"a"}`)
	})
}

func TestEachOwnerHasItsOwnRateLimit(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		limit := mcpadapter.RateLimit{PerSecond: 1e-6, Burst: 2}
		h := start(t, newHost, open(t, "memory:"), mcpadapter.Options{RateLimit: limit, AnonymousRateLimit: limit, Trace: mcpadapter.TraceAll})
		url := listen(t, h.handler("stateless"))
		for _, owner := range []string{"alice", "bob"} {
			c := dial(t, url, "stateless", bearer(owner))
			c.call("add_item", `{"item":"x"}`)
			c.call("get_state", `{}`)
			c.wantNothing("try again in")
		}
		dial(t, url, "stateless", nil).call("create_session", `{}`)
		dial(t, url, "stateless", nil).call("create_session", `{}`)
		dial(t, url, "stateless", nil).refuse("create_session", `{}`, "too many requests")
	})
}

func TestOnlyAnonymousCallersAreLimitedByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		adapter := must(mcpadapter.New(open(t, "memory:"), nil))(t)
		admitted := func(caller mcpadapter.Caller) (n int) {
			for ; n < 2000; n++ {
				if _, _, err := adapter.Session(t.Context(), mcpadapter.Request{Caller: caller}); errors.Is(err, mcpadapter.ErrRateLimited) {
					break
				}
			}
			return n
		}
		got := []int{admitted(mcpadapter.Caller{Local: true}), admitted(mcpadapter.Caller{UserID: "alice"}), admitted(mcpadapter.Caller{})}
		<-time.After(time.Second)
		if got = append(got, admitted(mcpadapter.Caller{})); !slices.Equal(got, []int{2000, 2000, 1000, 100}) {
			t.Errorf("admitted %v", got)
		}
	})
}

func TestTheRateLimitForgetsOnlyIdleOwners(t *testing.T) {
	adapter := must(mcpadapter.New(open(t, "memory:"), &mcpadapter.Options{RateLimit: mcpadapter.RateLimit{PerSecond: 1e-6}}))(t)
	limited := func(owner string) bool {
		_, _, err := adapter.Session(t.Context(), mcpadapter.Request{Caller: mcpadapter.Caller{UserID: owner}})
		return errors.Is(err, mcpadapter.ErrRateLimited)
	}
	limited("idle")
	limited("busy")
	for i := range 25_000 {
		if limited(fmt.Sprint(i)); i%1000 == 0 && !limited("busy") {
			t.Fatalf("a busy owner got a new bucket after %d others", i)
		}
	}
	if limited("idle") {
		t.Error("an idle owner is remembered for ever")
	}
}

func TestARefusalMatchesItsCauses(t *testing.T) {
	cause := errors.New("no")
	adapter := must(mcpadapter.New(open(t, "memory:"), &mcpadapter.Options{Authorize: func(context.Context, mcpadapter.Access) error { return cause }}))(t)
	if _, err := adapter.Tools()[0].Call(t.Context(), mcpadapter.Caller{Local: true}, nil); !errors.Is(err, cause) || !errors.Is(err, mcpstate.ErrDenied) {
		t.Errorf("got %v", err)
	}
}

func TestAHandlerCannotCloseTheAuthorsManager(t *testing.T) {
	states := open(t, "memory:")
	adapter, err := mcpadapter.New(states, nil)
	if err != nil {
		t.Fatal(err)
	}
	mine, _, err := adapter.Session(t.Context(), mcpadapter.Request{Caller: mcpadapter.Caller{Local: true}, Kind: mcpadapter.KindTool, Name: "own"})
	if err != nil || mine.Close() != nil {
		t.Fatal(err)
	}
	if _, err := states.Read(t.Context(), "default"); err != nil {
		t.Error(err)
	}
}
