package mcpadapter_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
)

func TestAModelReadsAndChangesOnlyWhatItAsksFor(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		c, _ := localClient(t, newHost, mcpadapter.Options{})
		c.call("save_state", `{"state":{"extra":{"tasks":[{"id":9007199254740992,"n":1}, {"id":9007199254740993,"n":2}]}}}`)
		const second = `$.extra.tasks[?@.id==9007199254740993]`
		c.call("get_state", `{"query":%q,"fields":["n"]}`, second).
			want(t, "", `{"session_id":"default","revision":1,"matches":[{"path":"/extra/tasks/1","value":{"n":2}}],"total":1}`)

		c.call("patch_state", `{"operations":[{"op":"remove","path":"/extra/tasks/0"},{"op":"add","path":%q,"value":null}]}`, second+".note")
		c.call("get_state", `{"path":"$..note"}`).want(t, "/matches", `[{"path":"/extra/tasks/0/note","value":null}]`)
		c.call("get_state", `{"query":"$..tasks[*]","revision":1,"fields":"n, note"}`).want(t, "/matches/1/value", `{"n":2}`)
		c.call("get_state", `{"path":"/extra/tasks/0/n","query":"","fields":[],"limit":0}`).want(t, "/state", "2", "/matches", "", "/total", "")

		none := c.call("get_state", `{"query":"$.extra.todo[*]"}`)
		none.want(t, "/matches", "[]", "/total", "0")
		wantPhrases(t, none.text("/hint"), `.todo in "/extra"`, `"tasks"`)

		c.call("get_state", `{"query":"$..tasks","fields":["n","note"]}`).want(t, "/hint", "")
		wantPhrases(t, c.call("get_state", `{"query":"$..tasks","fields":["n","ID","note.text"]}`).text("/hint"), `["ID" "note.text"]`)

		c.refuse("get_state", `{"query":"$.extra.tasks[?@.n=2]"}`, "compare with ==")
		c.refuse("get_state", `{"query":"$.*","path":"/extra"}`, "not both")
		c.refuse("get_state", `{"fields":["n"]}`, "needs a query")
		c.refuse("patch_state", `{"operations":[{"op":"remove","path":"$..tasks[0].*"}]}`, "nothing was changed", "selects 3 values")
		c.call("patch_state", `{"merge":{"extra":{"deep":%s}}}`, strings.Repeat("[", 190)+strings.Repeat("]", 190))
		c.refuse("get_state", `{"query":"$..*..*..*..*"}`, "too much work")
	})
}

func TestThePagesOfAQueryHaveEachMatchOnce(t *testing.T) {
	c, states := smallClient(t, newGoSDKHost)
	p := hugeProject()
	must(states.Write(t.Context(), "default", p, nil))(t)
	for _, limit := range []int{0, 1000} {
		pages := c.pages("get_state", fmt.Sprintf(`"query":"$.items[*]","limit":%d`, limit))
		matches := gather(pages, "/matches")
		if len(matches) != len(p.Items) {
			t.Fatalf("got %d matches, want %d", len(matches), len(p.Items))
		}
		for i, match := range matches {
			value := jsonOf(p.Items[i])
			if i == 300 { // it is too large
				value = ""
			}
			match.want(t, "/path", fmt.Sprintf(`"/items/%d"`, i), "/value", value)
		}
		for _, page := range pages {
			page.want(t, "/total", "600")
			if cut := page.at("/matches/0/value") == ""; cut != (page.at("/truncated") == "true") || cut != (page.at("/hint") != "") {
				t.Errorf("only a page that lacks a value should say so: %.300s", page)
			}
		}
	}
	if matches := gather(c.pages("get_state", `"query":"$.extra.*"`), "/matches"); len(matches) != len(p.Extra) { // one path is too long
		t.Errorf("got %d members, want %d", len(matches), len(p.Extra))
	}
	c.call("get_state", `{"query":"$.extra.nothing"}`) // its hint lists awkward names
}

func TestACursorOfAQueryNeverMovesToAnotherState(t *testing.T) {
	c, states := smallClient(t, newGoSDKHost)
	must(states.Write(t.Context(), "default", project{Items: []string{"a", "b", "c"}}, nil))(t)
	next := `"query":"$.items[*]","cursor":` + c.call("get_state", `{"query":"$.items[*]","limit":1}`).at("/next_cursor")
	c.call("patch_state", `{"operations":[{"op":"remove","path":"/items/0"}]}`)

	c.refuse("get_state", `{`+next+`}`, "revision=1")
	c.call("get_state", `{%s,"revision":1}`, next).want(t, "/matches/0/value", `"b"`, "/next_cursor", "")
	c.refuse("get_state", `{`+next+`,"revision":1,"fields":["a"]}`, "does not belong")
	c.refuse("get_state", `{`+strings.Replace(next, "*", "1:", 1)+`,"revision":1}`, "does not belong")

	// As when the session was deleted, swept and written again.
	other, states := smallClient(t, newGoSDKHost)
	must(states.Write(t.Context(), "default", project{Items: []string{"x", "y"}}, nil))(t)
	other.refuse("get_state", `{`+next+`}`, "has been replaced")
}

func TestAQueryCannotProbeAHiddenField(t *testing.T) {
	// Two vaults differ only in what is hidden, so every answer must be the same.
	answers := func(secret string) (all []string) {
		states := must(mcpstate.Open(t.Context(), "memory:", &mcpstate.Options[vault]{Initial: newVault(secret, 1)}))(t)
		defer states.Close()
		tools := map[string]mcpadapter.Tool{}
		for _, tool := range must(mcpadapter.New(states, nil))(t).Tools() {
			tools[tool.Name] = tool
		}
		for _, query := range []string{
			`$..*`, `$..classified_pin`, `$.drawers[?search(@.classified_pin,'^MARKER')].label`,
			`$[?$.classified_key<'N']`, `$.drawers[?length(@.classified_pin)>6]`,
		} {
			for _, call := range [][2]string{
				{"get_state", `{"query":%q,"limit":3}`},
				{"get_state", `{"query":%q,"fields":["classified_pin"]}`},
				{"patch_state", `{"operations":[{"op":"test","path":%q,"value":"l"}]}`},
			} {
				reply, err := tools[call[0]].Call(t.Context(), mcpadapter.Caller{Local: true}, json.RawMessage(fmt.Sprintf(call[1], query)))
				all = append(all, fmt.Sprint(string(reply), err))
			}
			all = append(all, jsonOf(must(states.ForModel().Query(t.Context(), "default", query, nil))(t)))
		}
		return all
	}
	first, second := answers("MARKER"), answers("x")
	wantPhrases(t, first[0], `"matches":[{"path":"/title"`)
	for i := range first {
		if first[i] != second[i] {
			t.Errorf("a hidden value changes an answer:\n%s\n%s", first[i], second[i])
		}
	}
}

// RFC 6901 allows any name, so such a path must keep working.
func TestAPointerThatReadsLikeAQueryIsPointedOut(t *testing.T) {
	c, _ := localClient(t, newGoSDKHost, mcpadapter.Options{})
	c.call("save_state", `{"state":{"extra":{"tasks":[{"id":1}],"a[0]":1}}}`)
	const add = `{"operations":[{"op":"add","path":%q,"value":"b[1]"}]}`
	c.refuse("patch_state", fmt.Sprintf(add, "/extra/tasks[?@.id==1]/done"), "a query starts with $")
	c.refuse("get_state", `{"path":"/extra/tasks[0]"}`, "a query starts with $")
	for _, name := range []string{"tasks[?@.id==1].done", "tasks[0].done", "tasks[-]"} {
		wantPhrases(t, c.call("patch_state", add, "/extra/"+name).text("/warning"), name, "a query starts with $")
		c.call("get_state", `{"path":%q}`, "/extra/"+name).want(t, "/state", `"b[1]"`)
	}
	for _, path := range []string{"/extra/a[0]", "/extra/notes [old]", "$.extra['c[0]']", "$.extra.tasks[0].done"} {
		c.call("patch_state", add, path).want(t, "/warning", "")
	}
}
