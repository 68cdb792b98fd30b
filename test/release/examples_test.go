package release

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate/internal/testkit"
)

const module = "github.com/mcpstate/mcpstate"

// movedHelpers points the tests of the examples at the helpers' present packages.
var movedHelpers = strings.NewReplacer(
	`"`+module+`/internal/testenv"`, `testenv "`+module+`/internal/testkit"`,
	`"`+module+`/internal/mcptest"`, `"`+module+`/internal/testkit/mcptest"`,
)

func TestTheReleasesExamplesPassTheirTestsWithTodaysLibrary(t *testing.T) {
	examples, dir := os.DirFS(filepath.Join(testkit.ReleaseSource(t, root), "examples")), t.TempDir()
	t.Parallel()
	ok(t, dependOnSource())
	ok(t, os.CopyFS(dir, examples))
	tests, err := fs.Glob(examples, "*/*_test.go")
	ok(t, err)
	for _, name := range tests {
		text, err := fs.ReadFile(examples, name)
		ok(t, err)
		ok(t, os.WriteFile(filepath.Join(dir, name), []byte(movedHelpers.Replace(string(text))), 0o600))
	}

	library, err := filepath.Abs(root)
	ok(t, err)
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(slices.Clone(buildEnv), "GOWORK="+filepath.Join(dir, "go.work"))
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, output)
		}
		return string(output)
	}
	// The module's path is below ours, so that its tests may import the helpers.
	ok(t, os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "module %s/released\n\ngo 1.26.0\n", module), 0o600))
	run("work", "init", ".", library)
	// Compiling takes most of the time, so the examples are not optimized.
	output := run("test", "-short", "-vet=off", "-gcflags=-N -l -dwarf=false", "-ldflags=-s", "./...")
	if passed := strings.Count(output, "ok  \t"); passed != 4 {
		t.Errorf("%d of the 4 examples passed:\n%s", passed, output)
	}
}
