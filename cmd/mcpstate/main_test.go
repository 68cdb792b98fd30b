package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mcpstate/mcpstate/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainOr(m, main) }

// A shell runs commands in this process, on one store.
type shell struct {
	*testing.T
	url   string
	stdin string
}

func newShell(t *testing.T) shell {
	return shell{T: t, url: "sqlite:" + filepath.Join(t.TempDir(), "state.db")}
}

func (s shell) typing(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) exits(want int, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, diagnostics strings.Builder
	if code := run(s.Context(), append([]string{"--store", s.url}, args...), strings.NewReader(s.stdin), &out, &diagnostics); code != want {
		s.Fatalf("mcpstate %s: exit code %d, want %d\n%s%s", strings.Join(args, " "), code, want, &out, &diagnostics)
	}
	return out.String(), diagnostics.String()
}

func (s shell) do(args ...string) string {
	s.Helper()
	stdout, _ := s.exits(0, args...)
	return stdout
}

func (s shell) prints(want string, args ...string) {
	s.Helper()
	if got := s.do(args...); got != want+"\n" {
		s.Fatalf("mcpstate %s printed\n%s\nwant\n%s", strings.Join(args, " "), got, want)
	}
}

func (s shell) fails(code int, phrase string, args ...string) {
	s.Helper()
	_, stderr := s.exits(code, args...)
	contains(s, stderr, phrase)
}

func (s shell) set(session, state string, flags ...string) {
	s.Helper()
	s.typing(state).do(append([]string{"set", session, "-"}, flags...)...)
}

func (s shell) file(name, content string) string {
	path := filepath.Join(s.TempDir(), name)
	noError(s, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}

func TestWrongUsageHasItsOwnExitCode(t *testing.T) {
	s := newShell(t)
	for _, args := range [][]string{
		{"nonsense"}, {"get", "--nonsense"}, {"get", "a", "b"}, {"delete"}, {"checkpoint"}, {"checkpoint", "nonsense"},
		{"get", "--owner", ""}, {"get", "--owner", "a", "--anonymous"}, {"recall", "x", "--scope", "world"},
		{"token", "list"}, {"mcp", "--trace", "some"}, {"mcp", "--tokens", "file"}, {"mcp", "--embed-url", "x"}, {"mcp", "--http", "a:b:c"},
		{"mcp", "--http", "0.0.0.0:0"}, {"serve", "--http", "0.0.0.0:0"},
		{"sessions", "--store", ""}, {"export", "--name", ""}, {"get", "--at", ""}, {"mcp", "--schema", ""}, {"mcp", "--http", ""},
		{"mcp", "--http", "0", "--tokens", ""}, {"mcp", "--ttl", "-1h"}, {"mcp", "--keep-revisions", "-2"}, {"sweep", "--grace", "0"},
		{"import", "-", "--kind", "csv"}, {"recall", "x", "--limit", "0"}, {"mcp", "--rate", "-1"}, {"serve", "--http", "0", "--rate", "-1"},
		{"token", "create", "--tokens", filepath.Join(t.TempDir(), "tokens"), "--all-owners", "--expires-in", "0d"},
	} {
		s.fails(exitUsage, "--help", args...)
	}
}

func TestAMissingArgumentIsNamed(t *testing.T) {
	newShell(t).fails(exitUsage, "Usage: mcpstate undo SESSION REVISION", "undo", "8")
}

func TestAForgottenStoreFlagIsNamed(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("MCPSTATE_STORE", "")
	var output strings.Builder
	code := run(t.Context(), []string{"history"}, nil, &output, &output)
	contains(t, fmt.Sprint(code, " ", &output), "1 mcpstate: there is no store at the default", "with --store")
}

func TestASuggestionIsIndentedWithSpaces(t *testing.T) {
	newShell(t).fails(exitUsage, "\n  sessions\n", "sesions")
}

func TestNoStoreIsLeftAtAMistypedPath(t *testing.T) {
	dir := t.TempDir()
	for _, scheme := range []string{"file:", "sqlite:"} {
		s := shell{T: t, url: scheme + filepath.Join(dir, "typo", "state")}
		for _, args := range [][]string{
			{"sessions"}, {"get"}, {"history"}, {"diff"}, {"turns"}, {"traces"}, {"watch"}, {"recall", "x"}, {"ui"}, {"sweep"},
			{"rollback", "s", "1"}, {"delete", "s"}, {"checkpoint", "list"},
		} {
			s.fails(exitFailed, "typo", args...)
		}
		s.typing(`{"a":}`).fails(exitFailed, "line 1, column 6", "set", "s", "-")
		s.fails(exitFailed, "line 2", "ingest", s.file("good.md", "text"), s.file("bad.md", "text\n\xff"))
		s.fails(exitFailed, "chema", "mcp", "--schema", s.file("schema.json", `{"type":7}`))
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Fatalf("%s was created", left[0].Name())
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	eachCommand(new(app).command(), func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() {
			contains(t, cmd.Example, cmd.CommandPath())
		}
	})
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		eachCommand(child, visit)
	}
}

func TestTheShellCompletesSessions(t *testing.T) {
	s := newShell(t)
	for _, session := range []string{"sprint-1", "sprint-2", "other"} {
		s.set(session, `{}`)
	}
	var out strings.Builder
	run(t.Context(), []string{"__complete", "history", "--store", s.url, "sp"}, nil, &out, &strings.Builder{})
	if got := strings.Fields(out.String()); !slices.Equal(got, []string{"sprint-1", "sprint-2", ":4"}) {
		t.Fatalf("completed to %q", got)
	}
}

func TestHelpOnAnUnknownCommandIsWrongUsage(t *testing.T) {
	s := newShell(t)
	for _, args := range [][]string{{"help", "bogus"}, {"help", "checkpoint", "bogus"}, {"completion", "bogus"}} {
		s.fails(exitUsage, "bogus", args...)
	}
	contains(t, s.do("help"), "Repair:")
	contains(t, s.do("help", "checkpoint", "create"), "beyond retention")
	contains(t, s.do("completion", "bash"), "__complete")
}

func TestAMisplacedURLDoesNotShowItsPassword(t *testing.T) {
	s := newShell(t)
	s.set("s", `{}`)
	for _, url := range []string{"postgres://app:hunter2@localhost/app", "redis://:hunter2@localhost", "postgres://localhost/app?password=hunter2&schema=s"} {
		for _, command := range []string{"check", "sessions", "get", "import", "export", "help"} {
			var out strings.Builder
			if run(t.Context(), []string{"--store", s.url, command, url}, nil, &out, &out) == 0 || strings.Contains(out.String(), "hunter2") {
				t.Errorf("%s printed %s", command, &out)
			}
		}
	}
}
