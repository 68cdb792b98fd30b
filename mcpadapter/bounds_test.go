package mcpadapter_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/mcpadapter"
)

const smallBudget = 8 << 10

// smallClient fails the test on any reply over the smallest budget.
func smallClient(t *testing.T, newHost func() *host) (*client, *manager) {
	c, states := localClient(t, newHost, mcpadapter.Options{ReplyBytes: smallBudget, Trace: mcpadapter.TraceAll})
	c.budget = smallBudget
	return c, states
}

// awkward returns text that JSON makes much longer.
func awkward(n int) string { return strings.Repeat("\x01é😀\"", n) }

func hugeProject() project {
	p := project{Title: awkward(3000), Extra: map[string]any{awkward(2000): 1}}
	for i := range 600 {
		p.Items = append(p.Items, fmt.Sprintf("item %40d", i))
		p.Extra[fmt.Sprintf("key %20d", i)] = i
	}
	p.Items[300] = awkward(2000)
	return p
}

func TestALargeStateIsReadInPartsThatSaySo(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, states := smallClient(t, newHost)
		p := hugeProject()
		must(states.Write(t.Context(), "default", p, nil))(t)
		c.call("get_state", `{}`).want(t, "/state", "", "/truncated", "true", "/outline/1/path", `"/items"`, "/outline/1/length", "600")

		title := ""
		for _, page := range c.pages("get_state", `"path":"/title"`) {
			page.want(t, "/state", "", "/truncated", "true", "/total", "12000")
			title += page.text("/page")
		}
		if title != p.Title {
			t.Error("the pages of a string do not add up to it")
		}

		var items []string
		for _, page := range c.pages("get_state", `"path":"/items"`) {
			page.want(t, "/offset", fmt.Sprint(len(items)))
			for _, item := range page.list("/page") {
				items = append(items, item.text(""))
			}
			if page.at("/page") == "" {
				page.want(t, "/outline/0/path", `"/items/300"`, "/outline/1", "")
				items = append(items, p.Items[300])
			}
		}
		if jsonOf(items) != jsonOf(p.Items) {
			t.Error("the pages of an array do not add up to it")
		}
		if members := gather(c.pages("get_state", `"path":"/extra"`), "/outline"); len(members) != len(p.Extra) {
			t.Errorf("the outline has %d members, want %d", len(members), len(p.Extra))
		}
	})
}

func TestAStateThatJustFitsIsGivenWhole(t *testing.T) {
	c, states := smallClient(t, newGoSDKHost)
	fits := smallBudget - len(`{"session_id":"default","revision":1,"state":{"title":""}}`)
	for size, truncated := range map[int]string{fits: "", fits + 1: "true"} {
		must(states.Write(t.Context(), "default", project{Title: strings.Repeat("x", size)}, nil))(t)
		c.call("get_state", `{}`).want(t, "/truncated", truncated)
	}
}

func TestACursorNoticesAChange(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, states := smallClient(t, newHost)
		must(states.Write(t.Context(), "default", hugeProject(), nil))(t)
		page := c.call("get_state", `{"path":"/items"}`).at("/next_cursor")
		diff := c.call("diff_state", `{"from":0,"limit":1}`).at("/next_cursor")
		c.call("add_item", `{"item":"more"}`)

		c.refuse("get_state", `{"path":"/items","cursor":`+page+`}`, "revision=1")
		c.call("get_state", `{"path":"/items","revision":1,"cursor":%s}`, page).want(t, "/total", "600")
		c.refuse("diff_state", `{"from":0,"cursor":`+diff+`}`, "to=1")
		c.call("diff_state", `{"from":0,"to":1,"cursor":%s}`, diff).want(t, "/operations/0/path", `"/items"`)
		c.refuse("get_state", `{"path":"/title","revision":1,"cursor":`+page+`}`, "does not belong")
		c.refuse("list_turns", `{"cursor":`+page+`}`, "does not belong")
	})
}

func TestALargeDiffComesInPages(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, states := smallClient(t, newHost)
		before, after := project{Extra: map[string]any{"kept": nil}}, project{Extra: map[string]any{"kept": nil}}
		for i := range 500 {
			after.Extra[fmt.Sprint("key ", i)] = []any{nil, i}[i%2]
		}
		for _, p := range []project{before, after, hugeProject()} {
			must(states.Write(t.Context(), "default", p, nil))(t)
		}
		pages := c.pages("diff_state", `"from":1,"to":2`)
		state := []byte(jsonOf(before))
		for _, page := range pages {
			page.want(t, "/truncated", "true")
			state = must(jsondoc.Patch(state, []byte(page.at("/operations")), 1<<20))(t)
		}
		if len(pages) < 2 || !jsondoc.Equal(state, []byte(jsonOf(after))) {
			t.Errorf("%d pages do not make the later state", len(pages))
		}
		operations := gather(c.pages("diff_state", `"from":0`), "/operations")
		operations[0].want(t, "", `{"op":"add","path":"/title","truncated":true}`)
		c.pages("diff_state", `"from":2`) // has a path that is too long
	})
}

func TestLongListsAreCutAndLoseNothing(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, states := smallClient(t, newHost)
		ctx, session := t.Context(), strings.Repeat("\x01", 256)
		in := `"limit":1000,"session_id":` + jsonOf(session)
		for i := range 30 {
			text := awkward(i * i)
			must(states.Write(ctx, session, project{Title: fmt.Sprint(i)}, &mcpstate.WriteOptions{Reasoning: text}))(t)
			must(states.AddTurn(ctx, session, mcpstate.Turn{Input: "q" + text, Output: text, Reasoning: text}, nil))(t)
			must(states.CreateCheckpoint(ctx, session, fmt.Sprint(i, session[:250]), nil))(t)
			must(states.CreateSession(ctx, &mcpstate.SessionOptions[project]{
				Name: fmt.Sprint(session[:250], i), Metadata: map[string]string{"k": strings.Repeat("m", 130*i)},
			}))(t)
			c.try("add_item", fmt.Sprintf(`{"session_id":"traced","note":%s}`, jsonOf([]string{text, text, text})))
		}
		history := c.pages("list_history", in)
		for name, items := range map[string][]reply{
			"revisions":   gather(history, "/revisions"),
			"checkpoints": gather(history, "/checkpoints"),
			"turns":       gather(c.pages("list_turns", in), "/turns"),
			"sessions":    gather(c.pages("list_sessions", `"limit":1000`), "/sessions")[1:],
			"traces":      gather(c.pages("list_traces", `"session_id":"traced"`), "/traces"),
		} {
			if len(items) != 30 {
				t.Errorf("%d %s, want 30", len(items), name)
			}
		}
		history[0].want(t, "/revisions/0/truncated", "true")
		c.call("list_turns", "{%s}", in).want(t, "/turns/0/truncated", "true")

		must(states.Write(ctx, session, hugeProject(), nil))(t)
		for _, name := range []string{"resume_session", "review_changes"} {
			if text := must(c.prompt(name, map[string]string{"session_id": session}))(t); len(text) > smallBudget {
				t.Errorf("the prompt %s has %d bytes", name, len(text))
			}
		}
	})
}

func TestAThousandCheckpointsAreAllListed(t *testing.T) {
	c, states := localClient(t, newGoSDKHost, mcpadapter.Options{})
	for i := range 1000 {
		must(states.CreateCheckpoint(t.Context(), "default", fmt.Sprint(i), nil))(t)
	}
	listed := gather(c.pages("list_history", ""), "/checkpoints")
	for i, checkpoint := range listed {
		checkpoint.want(t, "/name", fmt.Sprintf(`"%d"`, 999-i))
	}
	if len(listed) != 1000 {
		t.Errorf("%d checkpoints", len(listed))
	}
}

func TestContextKeepsToItsBudget(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, states := smallClient(t, newHost)
		must(states.Write(t.Context(), "default", hugeProject(), nil))(t)
		for range 40 {
			must(states.AddTurn(t.Context(), "default", mcpstate.Turn{Input: awkward(40)}, nil))(t)
		}
		for _, tokens := range []int{200, 500, 1000, 1 << 40} {
			got := c.call("get_context", `{"max_tokens":%d}`, tokens)
			got.want(t, "/state", "", "/outline/0/path", `"/title"`, "/truncated", "true")
			turns := got.list("/turns")
			if len(got) > 4*tokens || len(turns) == 0 || turns[len(turns)-1].at("/turn") != "40" {
				t.Errorf("%d tokens gave %d bytes and %d turns", tokens, len(got), len(turns))
			}
		}
	})
}

func TestErrorsAreBoundedToo(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, _ := smallClient(t, newHost)
		long, wide := strings.Repeat("x", 50_000), map[string]int{}
		for i := range 500 {
			wide[fmt.Sprint(i, long[:200])] = i
		}
		c.refuse("save_state", `{"state":`+jsonOf(wide)+`}`, "call again")
		c.refuse("save_state", jsonOf(wide), "the arguments are")
		c.refuse("get_state", `{"path":"/`+long+`"}`)
		c.refuse("get_state", `{"session_id":"`+long+`"}`, "limit")
		c.refuse("rollback_state", `{"checkpoint":"`+long+`"}`)
	})
}

// FuzzArguments holds every tool to its contract, whatever it is sent.
func FuzzArguments(f *testing.F) {
	for i, seed := range []string{
		`{"path":"/items","cursor":"eyJjIjoxLCJvIjo1fQ"}`, `{"state":"{\"title\":\"a\"}","expected_revision":"1"}`,
		`{"operations":[{"op":"move","from":"/items/0","path":"/title"}]}`, `{"limit":1}`, `{"from":0,"to":1.0}`,
		`{"name":"a"}`, `"{\"name\":\"a\"}"`, `{"before_trace":"x"}`, `{"metadata":{"password":"x"},"ttl_seconds":1}`,
		`null`, `{"new_session_id":"\u0000"}`, `{"session_id":"a"} x`, "{\"input\":\"\xff\"}", `[`, `{"max_tokens":70}`, ``,
	} {
		f.Add(uint8(i), []byte(seed))
	}
	options := &mcpadapter.Options{Groups: mcpadapter.AllGroups(), ReplyBytes: smallBudget, Trace: mcpadapter.TraceAll}
	f.Fuzz(func(t *testing.T, which uint8, arguments []byte) {
		states := open(t, "memory:")
		must(states.Write(t.Context(), "default", project{Items: []string{"a", awkward(1000)}}, nil))(t)
		tools := must(mcpadapter.New(states, options))(t).Tools()
		tool := tools[int(which)%len(tools)]
		result, err := tool.Call(t.Context(), mcpadapter.Caller{Local: true}, arguments)
		if err != nil {
			if text := err.Error(); len(text) > smallBudget || strings.Contains(text, "the server failed") {
				t.Fatalf("%s: %.300s", tool.Name, text)
			}
			if snap := must(states.Read(t.Context(), "default"))(t); snap.Revision != 1 {
				t.Fatalf("%s failed, but made revision %d", tool.Name, snap.Revision)
			}
			return
		}
		var decoded any
		decoder := json.NewDecoder(strings.NewReader(string(result)))
		decoder.UseNumber()
		must(0, decoder.Decode(&decoded))(t)
		if err := compile(t, tool.OutputSchema).Validate(decoded); err != nil || len(result) > smallBudget {
			t.Fatalf("%s gave %d bytes: %v", tool.Name, len(result), err)
		}
	})
}
