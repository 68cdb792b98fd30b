package mcpadapter_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-playground/validator/v10"
	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/clientrules"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/mcpadapter/mcpgo"
	"github.com/mcpstate/mcpstate/statetest"
)

type card struct {
	ID    string `json:"id"`
	Title string `json:"title" validate:"max=20"`
}

type board struct {
	Cards []card `json:"cards" validate:"dive"`
}

type titled struct {
	Title string `json:"title" validate:"required" jsonschema:"what to do"`
}

func addCard(_ context.Context, b *board, in titled) (card, error) {
	added := card{rand.Text(), in.Title}
	b.Cards = append(b.Cards, added)
	switch in.Title {
	case "fail":
		return added, errors.New("the board is full")
	case "panic":
		panic("a bug")
	}
	return added, nil
}

func listTitles(_ context.Context, b *board, _ struct{}) (titles []string, _ error) {
	for _, c := range b.Cards {
		titles = append(titles, c.Title)
	}
	b.Cards = nil // of a copy
	return titles, nil
}

func boardSite(t *testing.T, h *host, states *mcpstate.Manager[board], opts mcpadapter.Options) *site[board] {
	if states == nil {
		states = openAs[board](t, "memory:", nil)
	}
	s := newSite(t, h, states, opts)
	add(s, "add_card", addCard)
	addRead(s, "list_titles", listTitles)
	return s
}

func (c *client) wantTitles(arguments string, titles ...string) {
	c.t.Helper()
	c.call("list_titles", "%s", arguments).want(c.t, "/result", jsonOf(append([]string{}, titles...)))
}

// arguments returns a tool's arguments, with a ! after each that is required.
func (c *client) arguments(tool string) string {
	schema := c.tools[tool].InputSchema.(map[string]any)
	required, _ := schema["required"].([]any)
	names := slices.Sorted(maps.Keys(schema["properties"].(map[string]any)))
	for i, name := range names {
		if slices.Contains(required, any(name)) {
			names[i] += "!"
		}
	}
	return strings.Join(names, " ")
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnAuthorsToolWorksInAForkAndCanBeUndone(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c := boardSite(t, newHost(), nil, mcpadapter.Options{Groups: mcpadapter.AllGroups(), Trace: mcpadapter.TraceWrites}).client()
		c.call("add_card", `{"title":"a","reasoning":"asked for","expected_revision":0}`).want(t, "/title", `"a"`)
		c.call("fork_session", `{"new_session_id":"fork"}`)
		c.call("add_card", `{"title":"b","session_id":"fork"}`)
		c.wantTitles(`{}`, "a")
		c.wantTitles(`{"session_id":"fork"}`, "a", "b")
		c.refuse("add_card", `{"title":"c","expected_revision":0}`, "the current revision is 1")

		c.call("list_history", `{}`).want(t, "/revisions/0/reasoning", `"add_card: asked for"`)
		traces := c.call("list_traces", `{"session_id":"fork"}`)
		traces.want(t, "/traces/0/tool", `"add_card"`, "/traces/0/arguments/title", `"b"`, "/traces/1/tool", `"fork_session"`, "/traces/2", "")
		c.call("rollback_state", `{"session_id":"fork","before_trace":%s}`, traces.at("/traces/0/id"))
		c.wantTitles(`{"session_id":"fork"}`, "a")
	})
}

func TestARepeatedKeyGetsTheFirstResultOnAnyReplica(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		url := "file:" + t.TempDir()
		replica := func() *client {
			return boardSite(t, newHost(), openAs[board](t, url, nil), mcpadapter.Options{}).client()
		}
		replicas, results := []*client{replica(), replica()}, make([]reply, 6)
		var calls sync.WaitGroup
		for i := range results {
			calls.Go(func() { results[i], _ = replicas[i%2].try("add_card", `{"title":"a","idempotency_key":"k"}`) })
		}
		calls.Wait()
		restarted := replica()
		results = append(results, restarted.call("add_card", `{"idempotency_key":"k","toolCallId":"2","title":"a","reasoning":"again"}`))
		stored := restarted.call("get_state", `{}`)
		for _, result := range results {
			stored.want(t, "/state/cards", "["+string(result)+"]")
		}
		restarted.refuse("add_card", `{"title":"b","idempotency_key":"k"}`, "has taken effect")
	})
}

func TestStoreFailuresAreMaskedInAnAuthorsTools(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		states := statetest.New[board](t, nil)
		s := boardSite(t, newHost(), states.Manager, mcpadapter.Options{})
		s.addPlain("clear", func(ctx context.Context, h plainHandler[board]) (string, error) {
			mine, session, err := h.session()
			if err == nil {
				_, err = mine.Write(ctx, session, board{Cards: []card{{ID: rand.Text()}}}, nil)
			}
			return "done", h.explain(h.explain(err))
		})
		c := s.client()
		for tool, arguments := range map[string]string{"add_card": `{"title":"a"}`, "clear": `{}`} {
			states.FailNextWrite(fmt.Errorf("dial db.internal: %w", mcpstate.ErrUnavailable))
			text, _ := c.try(tool, arguments)
			wantText(t, string(text), "the store cannot be reached, and nothing was changed. Try again shortly.")
		}
		for _, kind := range []error{mcpstate.ErrDenied, mcpstate.ErrDamaged, mcpstate.ErrInvalid, context.DeadlineExceeded, errors.New("disk")} {
			for tool, arguments := range map[string]string{"add_card": `{"title":"a"}`, "clear": `{}`, "save_state": `{"state":{}}`} {
				states.FailNextWrite(fmt.Errorf("db.internal: %w", kind))
				if text, failed := c.try(tool, arguments); !failed || strings.Contains(string(text), "db.internal") {
					t.Errorf("after %v, %s says %s", kind, tool, text)
				}
			}
		}
		states.FailNextWrite(mcpstate.ErrOutcomeUnknown)
		c.refuse("add_card", `{"title":"a"}`, "may or may not", "idempotency_key")
		states.FailNextWrite(mcpstate.ErrOutcomeUnknown)
		if text, _ := c.try("clear", `{}`); !strings.Contains(string(text), "may or may not") || strings.Contains(string(text), "idempotency_key") {
			t.Errorf("a tool without that argument says %s", text)
		}
		wantText(t, string(c.call("clear", `{}`)), "done")
	})
}

func TestAFailedCallOfAnAuthorsToolChangesNothing(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c := boardSite(t, newHost(), nil, mcpadapter.Options{}).client()
		for _, test := range [][]string{
			{`{"title":"fail","idempotency_key":"k"}`, "the board is full"},
			{`{"title":"panic"}`, "the server failed"},
			{`{"title":"more than twenty letters"}`, "cards[0].title", "Nothing was changed"},
			{`{}`, "title: is required"},
			{`{"title":""}`, "title: is required"},
			{`{"title":7}`, "title: must be a string"},
			{`{"title":"a","sesion_id":"b"}`, `"sesion_id"`, "title, session_id, reasoning, expected_revision, idempotency_key"},
			{`{"title":"a","expected_revision":"soon"}`, "whole number"},
		} {
			c.refuse("add_card", test[0], test[1:]...)
		}
		c.refuse("list_titles", `{"idempotency_key":"k"}`, "unknown argument")
		c.call("list_sessions", `{}`).want(t, "/sessions", "[]")
		c.call("add_card", `{"title":"a","idempotency_key":"k"}`) // a failure does not use the key up
	})
}

func TestARunThatLostARaceLeavesNoMarkOnTheNext(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		states := statetest.New[board](t, nil)
		s := boardSite(t, newHost(), states.Manager, mcpadapter.Options{})
		add(s, "add_all", func(_ context.Context, b *board, in board) (int, error) {
			in.Cards[0].Title += "!"
			b.Cards = append(b.Cards, in.Cards...)
			return len(b.Cards), nil
		})
		c := s.client()
		states.ConflictNextWrite("default", func(b *board) { b.Cards = []card{{"1", "rival"}} })
		c.call("add_all", `{"cards":[{"id":"2","title":"a"}]}`).want(t, "/result", "2")
		c.wantTitles(`{}`, "rival", "a!")
		c.refuse("add_all", `{"cards":[{"title":"a"}]}`, "cards[0].id: is required")
	})
}

func TestAnAuthorsArgumentsAreForgivenLikeOurs(t *testing.T) {
	type arguments struct {
		Count     int64     `json:"count"`
		Done      bool      `json:"done,omitempty"`
		Tags      []string  `json:"tags,omitempty"`
		Text      string    `json:"text,omitempty" validate:"omitempty,shouted"`
		Any       any       `json:"any,omitempty"`
		Due       time.Time `json:"due,omitzero"`
		Limit     *int      `json:"limit"`
		Revision  int       `json:"revision"`
		Session   string    `json:"session_id,omitempty"`
		Reasoning string    `json:"reasoning,omitempty"`
	}
	own := validator.New()
	must(0, own.RegisterValidation("shouted", func(f validator.FieldLevel) bool { return strings.HasSuffix(f.Field().String(), "!") }))(t)
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := boardSite(t, newHost(), nil, mcpadapter.Options{Validator: own})
		add(s, "echo", func(_ context.Context, _ *board, in arguments) (arguments, error) { return in, nil })
		c := s.client()
		wantText(t, c.arguments("echo"), "any count! done due expected_revision idempotency_key limit reasoning revision! session_id tags text")
		c.call("echo", `{"count":"9007199254740993","done":"true","tags":"a,b","any":"[1]","due":"2030-01-31","limit":"","revision":0,"session_id":""}`).want(t, "",
			`{"count":9007199254740993,"done":true,"tags":["a","b"],"any":"[1]","due":"2030-01-31T00:00:00Z","limit":null,"revision":0,"session_id":"default"}`)
		long := strings.Repeat("x", 9000)
		c.call("echo", `{"count":3.0,"revision":1,"text":"1!","session_id":"s","reasoning":%q}`, long).want(t, "/count", "3", "/session_id", `"s"`, "/reasoning", jsonOf(long))
		c.refuse("echo", `{"count":1.5,"revision":0,"text":"quiet"}`, "count: must be an integer", "text: must satisfy the rule shouted")
	})
}

func TestEveryKindOfResultIsSentAndBounded(t *testing.T) {
	type report struct {
		Rows  []string          `json:"rows" validate:"max=1"`
		Index map[string]string `json:"index"`
		Total int               `json:"total"`
	}
	type sized struct{ N int }
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := boardSite(t, newHost(), nil, mcpadapter.Options{ReplyBytes: 8 << 10})
		add(s, "text", func(_ context.Context, _ *board, in sized) (string, error) { return strings.Repeat("é\"", in.N), nil })
		addRead(s, "nothing", func(context.Context, *board, struct{}) (*card, error) { return nil, nil })
		add(s, "report", func(_ context.Context, b *board, in sized) (report, error) {
			b.Cards = append(b.Cards, card{Title: "reported"})
			return report{slices.Repeat([]string{"row"}, in.N), map[string]string{"all": strings.Repeat("row", in.N)}, in.N}, nil
		})
		c := s.client()
		c.budget = 8 << 10
		for range 2 {
			wantText(t, string(c.call("text", `{"N":2,"idempotency_key":"k"}`)), `é"é"`)
		}
		wantPhrases(t, string(c.call("text", `{"N":9000}`)), `é"é"`, "of 18000 characters")
		c.call("nothing", `{}`).want(t, "", "{}")

		cut := c.call("report", `{"N":9000}`)
		cut.want(t, "/total", "9000", "/index", "", "/_truncated/cut/0", `{"name":"index","kept":0}`,
			"/_truncated/cut/1", fmt.Sprintf(`{"name":"rows","kept":%d,"total":9000}`, len(cut.list("/rows"))), "/rows/500", `"row"`)
		c.wantTitles(`{}`, "reported")

		for _, tool := range []string{"add_card", "list_titles", "text", "nothing", "report"} {
			for _, schema := range []any{c.tools[tool].InputSchema, c.tools[tool].OutputSchema} {
				if faults := clientrules.Check([]byte(jsonOf(schema))); schema != nil && faults != nil {
					t.Errorf("%s: %q in %s", tool, faults, jsonOf(schema))
				}
			}
		}
	})
}

func TestAnAuthorsToolsAreAnnotatedAndAuthorized(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		var seen []string
		s := boardSite(t, newHost(), nil, mcpadapter.Options{Prefix: "b_", Trace: mcpadapter.TraceAll, Authorize: func(_ context.Context, a mcpadapter.Access) error {
			seen = append(seen, fmt.Sprintln(a.Owner, a.Operation, a.Session, a.ReadOnly, a.Destructive, a.Host, string(a.Arguments)))
			if !a.ReadOnly && a.Owner != "ann" {
				return errors.New("only ann may write")
			}
			return nil
		}})
		addRead(s, "whoami", func(ctx context.Context, _ *board, _ struct{}) (string, error) {
			access, _ := mcpadapter.AccessFromContext(ctx)
			return access.Owner + " in " + access.Session, nil
		})
		ann, bob := s.clientOf("ann"), s.clientOf("bob")
		ann.call("add_card", `{"title":"a"}`)
		bob.refuse("add_card", `{"title":"b"}`, "only ann may write")
		bob.wantTitles(`{}`)
		wantText(t, strings.Join(seen, ""), `ann add_card default false true true {"title":"a"}
bob add_card default false true true {"title":"b"}
bob list_titles default true false true {}
`)
		wantPhrases(t, string(bob.call("whoami", `{"session_id":"s"}`)), "bob in s\n[No state has been written")
		wantPhrases(t, bob.call("list_titles", `{"session_id":"s"}`).text("/_hint"), "No state has been written")
		s.clientOf("").refuse("list_titles", `{}`, "b_create_session", "SingleUser")

		writes, reads := ann.tools["add_card"].Annotations, ann.tools["list_titles"].Annotations
		wantText(t, fmt.Sprint(writes.ReadOnlyHint, *writes.DestructiveHint, writes.IdempotentHint, *writes.OpenWorldHint), "false true false false")
		wantText(t, fmt.Sprint(reads.ReadOnlyHint, *reads.DestructiveHint, reads.IdempotentHint), "true false true")
		wantText(t, ann.arguments("add_card"), "expected_revision idempotency_key reasoning session_id title!")
		wantText(t, ann.arguments("list_titles"), "session_id")
	})
}

func TestAnAuthorsListingIsKept(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := boardSite(t, newHost(), nil, mcpadapter.Options{})
		var added, ownSchema, mislabelled error
		if s.gosdk != nil {
			added = gosdk.AddTool(s.gosdk, &mcp.Tool{Name: "x", Description: "Adds.", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false)}}, addCard)
			ownSchema = gosdk.AddTool(s.gosdk, &mcp.Tool{Name: "y", InputSchema: map[string]any{"type": "object"}}, addCard)
			mislabelled = gosdk.AddTool(s.gosdk, &mcp.Tool{Name: "z", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, addCard)
		} else {
			added = mcpgo.AddTool(s.mcpgo, mcpgotypes.NewTool("x", mcpgotypes.WithDescription("Adds."), mcpgotypes.WithDestructiveHintAnnotation(false)), addCard)
			ownSchema = mcpgo.AddTool(s.mcpgo, mcpgotypes.NewTool("y", mcpgotypes.WithString("title")), addCard)
			mislabelled = mcpgo.AddTool(s.mcpgo, mcpgotypes.NewTool("z", mcpgotypes.WithReadOnlyHintAnnotation(true)), addCard)
		}
		must(0, added)(t)
		wantPhrases(t, fmt.Sprint(ownSchema, mislabelled), "would not be enforced", "fields of the handler's struct", "AddReadTool")
		listed := s.client().tools["x"]
		wantText(t, fmt.Sprint(listed.Description, *listed.Annotations.DestructiveHint), "Adds.false")
	})
}

func returning[Out any](context.Context, *board, struct{}) (out Out, _ error) { return out, nil }

func TestAToolThatCouldNotWorkIsNotAdded(t *testing.T) {
	type counter struct {
		IDs    []int
		nextID int
	}
	type clash struct {
		Key int `json:"idempotency_key"`
	}
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		s := boardSite(t, newHost(), nil, mcpadapter.Options{})
		forgetful := newSite(t, newHost(), openAs[counter](t, "memory:", nil), mcpadapter.Options{})
		for _, test := range []struct {
			err, kind error
			phrase    string
		}{
			{tryAdd(s, "add_card", addCard), mcpstate.ErrExists, "add_card"},
			{tryAdd(s, "get_state", addCard), mcpstate.ErrExists, "get_state"},
			{tryAdd(s, "add_item", addCard), mcpstate.ErrExists, "add_item"},
			{tryAdd(s, "add card", addCard), mcpstate.ErrInvalid, "letters"},
			{tryAdd[board, titled, card](s, "x", nil), mcpstate.ErrInvalid, "nil"},
			{tryAdd(s, "x", func(context.Context, *board, any) (card, error) { return card{}, nil }), mcpstate.ErrInvalid, "struct{}"},
			{tryAdd(s, "x", func(context.Context, *board, clash) (card, error) { return card{}, nil }), mcpstate.ErrInvalid, "idempotency_key must be a string"},
			{tryAdd(s, "x", func(context.Context, *board, titled) (chan int, error) { return nil, nil }), mcpstate.ErrInvalid, "chan int"},
			{tryAdd(s, "x", func(context.Context, *board, struct{ Größe int }) (card, error) { return card{}, nil }), mcpstate.ErrInvalid, `"Größe"`},
			{tryAdd(s, "x", returning[*mcp.CallToolResult]), mcpstate.ErrInvalid, "a value of your own"},
			{tryAdd(s, "x", returning[mcp.CallToolResult]), mcpstate.ErrInvalid, "a value of your own"},
			{tryAdd(s, "x", returning[*mcpgotypes.CallToolResult]), mcpstate.ErrInvalid, "a value of your own"},
			{tryAdd(forgetful, "x", func(_ context.Context, c *counter, _ titled) (int, error) { return c.nextID, nil }), mcpstate.ErrInvalid, "counter.nextID"},
		} {
			if !errors.Is(test.err, test.kind) {
				t.Errorf("got %v, want %v about %s", test.err, test.kind, test.phrase)
			}
			wantPhrases(t, fmt.Sprint(test.err), test.phrase)
		}
		add(s, "x", addCard) // a refusal leaves the name free
	})
}
