package main

import (
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainOr(m, main) }

func TestTheDemoShowsTheMainJobAndEnds(t *testing.T) {
	output, err := testkit.Self(t).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	const earlier, later = `{"title":"write the docs","priority":"high"}`, `{"title":"ship it","priority":"low"}`
	rest := string(output)
	for _, want := range []string{
		`priority: "maybe" is not one of high, medium, low`,
		"The server is killed.",
		`"revision":3,"state":{"tasks":[` + later + `]}`,
		`"op":"remove"`,
		`"revision":4,"state":{"tasks":[` + earlier + "," + later + `]}`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%s does not follow in:\n%s", want, output)
		}
	}
}
