package mcpadapter_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"

	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk/gosdktest"
	"github.com/mcpstate/mcpstate/mcpadapter/mcpgo/mcpgotest"
)

// An ownerClient is the test client of either SDK.
type ownerClient[Out any] struct {
	call         func(tool string, arguments any) (Out, error)
	read, prompt func(name string) string
}

func connectAs[Out any](t *testing.T, h *host, owner string) ownerClient[Out] {
	if h.gosdk != nil {
		c := gosdktest.Connect(t, h.gosdk, owner)
		shared := &client{ClientSession: c, t: t}
		return ownerClient[Out]{
			call:   func(tool string, arguments any) (Out, error) { return gosdktest.Call[Out](t, c, tool, arguments) },
			read:   func(uri string) string { return string(must(shared.read(uri))(t)) },
			prompt: func(name string) string { return must(shared.prompt(name, nil))(t) },
		}
	}
	c := mcpgotest.Connect(t, h.mcpgo, owner)
	return ownerClient[Out]{
		call: func(tool string, arguments any) (Out, error) { return mcpgotest.Call[Out](t, c, tool, arguments) },
		read: func(uri string) string {
			result := must(c.ReadResource(t.Context(), mcpgotypes.ReadResourceRequest{Params: mcpgotypes.ReadResourceParams{URI: uri}}))(t)
			return result.Contents[0].(mcpgotypes.TextResourceContents).Text
		},
		prompt: func(name string) string {
			result := must(c.GetPrompt(t.Context(), mcpgotypes.GetPromptRequest{Params: mcpgotypes.GetPromptParams{Name: name}}))(t)
			return mcpgotypes.GetTextFromContent(result.Messages[0].Content)
		},
	}
}

// eachSDKInBubble runs a test on fake time. The bubble also fails the test if it
// leaves a goroutine behind.
func eachSDKInBubble(t *testing.T, test func(t *testing.T, newHost func() *host)) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		synctest.Test(t, func(t *testing.T) { test(t, newHost) })
	})
}

func TestTestClientsReachTheirOwnersStateAlone(t *testing.T) {
	eachSDKInBubble(t, func(t *testing.T, newHost func() *host) {
		states := open(t, "memory:")
		h := start(t, newHost, states, mcpadapter.Options{})
		clients := map[string]ownerClient[string]{}
		for _, owner := range []string{"alice", "bob", ""} {
			clients[owner] = connectAs[string](t, h, owner)
		}
		for owner, c := range clients {
			must(c.call("add_item", map[string]string{"item": "of " + owner}))(t)
		}
		for owner, c := range clients {
			state := fmt.Sprintf(`"state":{"items":["of %s"]}`, owner)
			for _, text := range []string{must(c.call("get_state", nil))(t), c.read(stateURI), c.prompt("resume_session")} {
				wantPhrases(t, text, state)
			}
			for _, text := range []string{c.read("project://items"), c.prompt("plan")} {
				if text != "default:of "+owner {
					t.Errorf("the host's handler gave %q to %q", text, owner)
				}
			}
		}
		for want, mine := range map[string]*manager{"[of ]": states, "[of bob]": must(states.ForOwner("bob"))(t)} {
			if got := fmt.Sprint(must(mine.Read(t.Context(), "default"))(t).State.Items); got != want {
				t.Errorf("stored %s, want %s", got, want)
			}
		}
	})
}

func TestATestClientIsEitherAuthenticatedOrLocal(t *testing.T) {
	eachSDKInBubble(t, func(t *testing.T, newHost func() *host) {
		var got mcpadapter.Caller
		h := start(t, newHost, open(t, "memory:"), mcpadapter.Options{Owner: func(_ context.Context, caller mcpadapter.Caller) (string, error) {
			got = caller
			return caller.UserID, nil
		}})
		for _, owner := range []string{"alice", ""} {
			must(connectAs[string](t, h, owner).call("get_state", nil))(t)
			if got.UserID != owner || got.Authenticated != (owner != "") || got.Local != (owner == "") {
				t.Errorf("the caller %q is %+v", owner, got)
			}
		}
	})
}

// updatesAs subscribes to stateURI as an owner, inside a bubble.
func updatesAs(t *testing.T, h *host, owner string) <-chan string {
	defer synctest.Wait()
	if h.gosdk != nil {
		c := connect(t, gosdktest.Transport(t, h.gosdk, owner), modern)
		c.subscribe(stateURI)
		return c.updates
	}
	updates := make(chan string, 100)
	c := mcpgotest.Connect(t, h.mcpgo, owner)
	c.OnNotification(func(n mcpgotypes.JSONRPCNotification) {
		if n.Method == mcpgotypes.MethodNotificationResourceUpdated {
			updates <- fmt.Sprint(n.Params.AdditionalFields["uri"])
		}
	})
	must(c.ListenAsync(t.Context(), mcpgotypes.SubscriptionFilter{ResourceSubscriptions: []string{stateURI}}, nil))(t)
	return updates
}

func TestTestClientsSubscribeAsTheirOwner(t *testing.T) {
	eachSDKInBubble(t, func(t *testing.T, newHost func() *host) {
		h := start(t, newHost, open(t, "memory:"), mcpadapter.Options{})
		alice, bob, local := updatesAs(t, h, "alice"), updatesAs(t, h, "bob"), updatesAs(t, h, "")
		must(connectAs[string](t, h, "alice").call("add_item", map[string]string{"item": "x"}))(t)
		if synctest.Wait(); len(alice) != 1 || len(bob) != 0 || len(local) != 0 {
			t.Errorf("alice got %d updates, bob %d and the local user %d", len(alice), len(bob), len(local))
		}
	})
}

func TestCallDecodesAResultOrReturnsItsError(t *testing.T) {
	type result struct {
		State struct{ Extra struct{ N int64 } }
	}
	eachSDKInBubble(t, func(t *testing.T, newHost func() *host) {
		h := start(t, newHost, open(t, "memory:"), mcpadapter.Options{})
		// These two give their JSON in one form only.
		const answer = `{"State":{"Extra":{"N":7}}}`
		for name, parts := range map[string]struct {
			text       string
			structured any
		}{"text": {answer, nil}, "structured": {"3", json.RawMessage(answer)}} {
			if h.gosdk != nil {
				mcp.AddTool(h.gosdk, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: parts.text}}}, parts.structured, nil
				})
				continue
			}
			h.mcpgo.AddTool(mcpgotypes.NewTool(name), func(context.Context, mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
				return mcpgotypes.NewToolResultStructured(parts.structured, parts.text), nil
			})
		}
		c := connectAs[result](t, h, "alice")
		must(c.call("save_state", json.RawMessage(`{"state":{"extra":{"n":9007199254740993}}}`)))(t)
		for tool, want := range map[string]int64{"get_state": 9007199254740993, "text": 7, "structured": 7} {
			if got := must(c.call(tool, nil))(t).State.Extra.N; got != want {
				t.Errorf("%s gave %d, want %d", tool, got, want)
			}
		}
		for tool, want := range map[string]string{"add_item": "the item is empty", "no_such_tool": "no_such_tool"} {
			_, err := c.call(tool, nil)
			wantPhrases(t, fmt.Sprint(err), want)
		}
	})
}

func TestCallReturnsWhatAHandlerDidThoughItIsNoObject(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := boardSite(t, newHost(), nil, mcpadapter.Options{})
		add(s, "numbers", func(context.Context, *board, struct{}) ([]int64, error) { return []int64{1, 9007199254740993}, nil })
		wantText(t, fmt.Sprint(must(connectAs[[]int64](t, s.host, "").call("numbers", nil))(t)), "[1 9007199254740993]")
		wantText(t, fmt.Sprint(must(connectAs[struct{ Result []int64 }](t, s.host, "").call("numbers", nil))(t)), "{[1 9007199254740993]}")
	})
}
