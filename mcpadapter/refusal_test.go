package mcpadapter_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/store/quotastore"
)

func openObserved(t *testing.T, observe mcpstate.Observer) *manager {
	limited := must(quotastore.New(memstore.New(), quotastore.Quota{Bytes: 1 << 20}))(t)
	states := must(mcpstate.New(limited, &mcpstate.Options[project]{Observe: observe}))(t)
	t.Cleanup(func() { must(0, errors.Join(states.Close(), limited.Close()))(t) })
	return states
}

// An audit collects the refusals that an observer is told of.
type audit struct {
	mu       sync.Mutex
	refusals []string
}

func (a *audit) observe(ctx context.Context, e mcpstate.Event) (context.Context, func(mcpstate.Event)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.Kind == mcpstate.EventRefusal && e.Err != nil {
		a.refusals = append(a.refusals, fmt.Sprintf("%s: %s as %s, %s in %s", e.Name, e.Owner, e.Actor, e.Target, e.Session))
	}
	return ctx, nil
}

// take returns the refusals since it was last called, one on each line.
func (a *audit) take() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	lines := strings.Join(a.refusals, "\n")
	a.refusals = nil
	return lines
}

func TestEachRefusalIsReportedOnceWithWhoAndWhy(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		var seen audit
		url := listen(t, start(t, newHost, openObserved(t, seen.observe), mcpadapter.Options{
			Trace:     mcpadapter.TraceAll,
			RateLimit: mcpadapter.RateLimit{PerSecond: 1e-9, Burst: 3},
			Grant: func(_ context.Context, _ mcpadapter.Caller, session string) (mcpadapter.Grant, error) {
				switch session {
				case "secret":
					return mcpadapter.Grant{}, mcpadapter.ErrRateLimited // the reason is the hook, whatever it returns
				case "board":
					return mcpadapter.Grant{Owner: "team", Actor: "guest"}, nil
				case "notice":
					return mcpadapter.Grant{ReadOnly: true}, nil
				}
				return mcpadapter.Grant{}, nil
			},
			Authorize: func(_ context.Context, access mcpadapter.Access) error {
				if access.Session == "locked" {
					return errors.New("it is locked")
				}
				return nil
			},
		}).handler("stateless"))
		for _, c := range []struct{ token, tool, arguments, want string }{
			{nameless, "get_state", `{}`, "authentication:  as , get_state in "},
			{nameless, "add_item", `{}`, "authentication:  as , add_item in "},
			{"", "get_state", `{}`, "authentication:  as , get_state in default"},
			{"ann", "get_state", `{"session_id":7}`, "arguments: ann as ann, get_state in "},
			{"ann", "get_state", `{"session_id":"secret"}`, "grant: ann as ann, get_state in secret"},
			{"ann", "save_state", `{"session_id":"notice","state":{}}`, "grant: ann as ann, save_state in notice"},
			{"ann", "get_state", `{}`, "rate_limit: ann as ann, get_state in "},
			{"bob", "get_state", `{"session_id":"locked"}`, "authorize: bob as bob, get_state in locked"},
			{"bob", "add_item", `{"session_id":"locked"}`, "authorize: bob as bob, add_item in locked"},
			{"bob", "remember", `{"session_id":"board","text":"x","scope":"owner"}`, "denied: bob as guest, remember in board"},
			{"di", "save_state", `{"state":{"title":"` + strings.Repeat("x", 1<<20) + `"}}`, "quota: di as di, save_state in default"},
			{"cy", "get_state", `{}`, ""},
			{"cy", "save_state", `{"state":{"priority":"maybe"}}`, ""}, // it fails, but was not turned away
		} {
			must(dial(t, url, "stateless", bearer(c.token)).CallTool(t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.arguments)}))(t)
			if got := seen.take(); got != c.want {
				t.Errorf("%s %.80s by %q: got %q, want %q", c.tool, c.arguments, c.token, got, c.want)
			}
		}
	})
}

func TestRefusalsOfTheHostsOwnToolsAreReportedLikeOurs(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		var seen audit
		s := newSite(t, newHost(), openObserved(t, seen.observe), teamOptions())
		s.addPlain("plain", func(context.Context, plainHandler[project]) (string, error) { return "done", nil })
		s.addPlain("owner", func(_ context.Context, h plainHandler[project]) (string, error) { return h.owner() })
		tasks := s.tasks()
		for _, tool := range []string{"plain", "get_state"} {
			must(0, tasks.RequireApproval(tool, nil, nil))(t)
			s.clientOf("alice").refuse(tool, `{}`, "approval")
			wantText(t, seen.take(), "denied: alice as alice, "+tool+" in default")
			s.clientOf("banned").refuse(tool, `{}`, "go away")
			wantText(t, seen.take(), "grant: banned as banned, "+tool+" in default")
		}
		s.clientOf("agent").refuse("owner", `{}`, "full access")
		wantText(t, seen.take(), "grant: alice as agent, Owner in ")
		s.clientOf("").refuse("owner", `{}`, "authentication")
		wantText(t, seen.take(), "authentication:  as , Owner in ")
	})
}

func TestASubscriptionThatLosesItsAccessIsReportedOnce(t *testing.T) {
	eachSDKInBubble(t, func(t *testing.T, newHost func() *host) {
		var seen audit
		var withdrawn atomic.Bool
		updatesAs(t, start(t, newHost, openObserved(t, seen.observe), mcpadapter.Options{
			Grant: func(context.Context, mcpadapter.Caller, string) (mcpadapter.Grant, error) {
				if withdrawn.Load() {
					return mcpadapter.Grant{}, nil
				}
				return mcpadapter.Grant{Owner: "alice"}, nil
			},
		}), "bob")
		synctest.Wait()
		withdrawn.Store(true)
		time.Sleep(2 * time.Minute)
		wantText(t, seen.take(), "grant: bob as bob, get_state in default")
	})
}
