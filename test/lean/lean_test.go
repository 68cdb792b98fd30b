//go:build mcpstate_noschema && mcpstate_norecall && validator_novalidatefn

// Package lean_test checks a build with the tags that docs/performance.md gives for a
// smaller server. .ci/run passes them.
package lean_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk/gosdktest"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/statetest"
)

type project struct {
	Tasks []string `json:"tasks" validate:"dive,max=10"`
}

type newTask struct {
	Title string `json:"title"`
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer() *mcp.Server { return mcp.NewServer(&mcp.Implementation{Name: "lean"}, nil) }

func TestToolsStillValidateAndUndo(t *testing.T) {
	server := newServer()
	tools, err := gosdk.Register(server, statetest.New[project](t, nil).Manager, nil)
	check(t, err)
	check(t, gosdk.AddTool(tools, &mcp.Tool{Name: "add"}, func(_ context.Context, p *project, in newTask) (string, error) {
		p.Tasks = append(p.Tasks, in.Title)
		return "Added.", nil
	}))
	client := gosdktest.Connect(t, server, "")
	for _, title := range []string{"plan", "wrong", "ship"} {
		_, err := gosdktest.Call[string](t, client, "add", newTask{title})
		check(t, err)
	}
	if _, err := gosdktest.Call[string](t, client, "add", newTask{"a title that is too long"}); err == nil {
		t.Error("a tag's rule was not checked")
	}
	_, err = gosdktest.Call[string](t, client, "rollback_state", map[string]int{"undo_revision": 2})
	check(t, err)
	got, err := gosdktest.Call[struct{ State project }](t, client, "get_state", nil)
	if tasks := strings.Join(got.State.Tasks, " "); err != nil || tasks != "plan ship" {
		t.Fatalf("got %q, %v", tasks, err)
	}
}

func TestMemoriesAreStillStoredAndForked(t *testing.T) {
	ctx, states := t.Context(), statetest.New[project](t, nil)
	states.Seed("default", project{})
	kept, err := states.Remember(ctx, "default", memory.Memory{Text: "ships on Fridays"}, nil)
	check(t, err)
	fork, err := states.Fork(ctx, "default", nil)
	check(t, err)
	if m, err := states.Memory(ctx, fork.ID, kept.ID, nil); err != nil || m.Text != "ships on Fridays" {
		t.Fatalf("got %+v, %v", m, err)
	}
}

func TestWhatWasLeftOutIsRefusedByItsTag(t *testing.T) {
	refused := func(err error, tag string) {
		t.Helper()
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), tag) {
			t.Errorf("got %v, want an error that names %s", err, tag)
		}
	}
	_, err := mcpstate.Open(t.Context(), "memory:", &mcpstate.Options[project]{Schema: []byte(`{"type":"object"}`)})
	refused(err, "mcpstate_noschema")

	states := statetest.New[project](t, nil)
	_, err = states.Recall(t.Context(), "default", "ships", nil)
	refused(err, "mcpstate_norecall")
	for _, group := range []mcpadapter.Group{mcpadapter.GroupMemory, mcpadapter.GroupTurns} {
		_, err = gosdk.Register(newServer(), states.Manager, &mcpadapter.Options{Groups: []mcpadapter.Group{group}})
		refused(err, "mcpstate_norecall")
	}
}

func TestWhatWasLeftOutIsNotLinked(t *testing.T) {
	path, err := os.Executable()
	check(t, err)
	program, err := os.ReadFile(path)
	check(t, err)
	// The names are in two parts, so that the search does not find this table.
	for name, want := range map[[2]string]bool{
		{"validator/v10", "New"}:                true,
		{"jsonschema/v6", "(*Schema).validate"}: false,
		{"regexp2/v2", "Compile"}:               false,
		{"snowballstem/english", "Stem"}:        false,
		{"goldmark/parser", "(*parser).Parse"}:  false,
	} {
		if linked := bytes.Contains(program, []byte(name[0]+"."+name[1])); linked != want {
			t.Errorf("%v: linked is %v", name, linked)
		}
	}
}
