package apicheck

import (
	"bytes"
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var (
	update    = flag.Bool("update", false, "record compatible changes")
	overwrite = flag.Bool("overwrite", false, "with -update, record incompatible ones too")
)

const (
	root       = "../.."
	recordPath = root + "/test/compat/testdata/api.txt"
)

// load returns the public packages, from what the compiler has cached.
func load(t *testing.T) ([]*types.Package, types.Importer) {
	t.Helper()
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Name}}\t{{.DepOnly}}", "./...")
	list.Dir, list.Stderr = root, os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(output)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		path, export, name, dependency := fields[0], fields[1], fields[2], fields[3] == "true"
		exports[path] = export
		if !dependency && name != "main" && export != "" && !isInternal(path) {
			public = append(public, path)
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var packages []*types.Package
	for _, path := range slices.Sorted(slices.Values(public)) {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages, compiled
}

func TestTheAPIIsAsRecorded(t *testing.T) {
	packages, compiled := load(t)
	today, err := record(packages)
	if err != nil {
		t.Fatal(err)
	}
	if breaks, additions := compare(today, packages, compiled); breaks != nil || additions != nil {
		t.Fatalf("a record cannot express this API; teach stub.go:\n%s", strings.Join(append(breaks, additions...), "\n"))
	}
	recorded, err := os.ReadFile(recordPath)
	if err != nil && !*overwrite {
		t.Fatal(err)
	}
	recorded = bytes.ReplaceAll(recorded, []byte("\r\n"), []byte("\n"))
	switch breaks, additions := compare(recorded, packages, compiled); {
	case breaks != nil && (!*update || !*overwrite):
		t.Fatalf("incompatible changes to the Go API:\n%s", strings.Join(breaks, "\n"))
	case *update:
		if err := os.WriteFile(recordPath, today, 0o644); err != nil {
			t.Fatal(err)
		}
	case !bytes.Equal(recorded, today):
		t.Fatalf("the Go API changed compatibly; run .ci/freeze to record it:\n%s", strings.Join(additions, "\n"))
	}
}

func TestOptionsCanGainAnyField(t *testing.T) {
	packages, _ := load(t)
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			// ReadOptions is part of the store contract, which cannot grow.
			if o := pkg.Scope().Lookup(name); o.Exported() && strings.HasSuffix(name, "Options") && name != "ReadOptions" && types.Comparable(o.Type()) {
				t.Errorf("%s.%s needs an incomparable.Mark", pkg.Name(), name)
			}
		}
	}
}

func TestBreaksAreToldFromAdditions(t *testing.T) {
	const before = `package p
const Limit = 10
type Options struct { Name string; secret int }
type Store interface { Close() error }
type core struct{}
func (*core) Close() error
type Manager[T any] struct { *core }
func (m *Manager[T]) Read(session string) (T, error)
func Open[T any](url string) (*Manager[T], error)
func Version() string
`
	parse := func(source string) []*types.Package {
		pkg, err := typeCheck("example.com/p", []byte(source), nil)
		if err != nil {
			t.Fatal(err)
		}
		return []*types.Package{pkg}
	}
	recorded, err := record(parse(before))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, from, to, broken, added string }{
		{"a renamed private field", "secret int", "hidden bool", "", ""},
		{"a removed function", "func Version() string", "", "Version: removed", ""},
		{"a changed signature", "url string", "url string, n int", "Open: changed from", ""},
		{"a changed generic method", "(T, error)", "(*T, error)", "Read: changed from", ""},
		{"a lost promoted method", "{ *core }", "{ c *core }", "Close", ""},
		{"a retyped field", "Name string", "Name int", "Options.Name: changed from", ""},
		{"a struct that can no longer be compared", "secret int", "secret []int", "comparable", ""},
		{"a method added to an interface", "{ Close() error }", "{ Close() error; Sync() }", "Store.Sync: added", ""},
		{"a changed constant", "= 10", "= 11", "Limit: value changed", ""},
		{"a new function", "func Version", "func New()\nfunc Version", "", "New: added"},
		{"a new field", "Name string", "Name, Owner string", "", "Options.Owner: added"},
	} {
		breaks, additions := compare(recorded, parse(strings.Replace(before, c.from, c.to, 1)), nil)
		if !mentions(breaks, c.broken) || !mentions(additions, c.added) {
			t.Errorf("%s gives the breaks %q and the additions %q", c.name, breaks, additions)
		}
	}
	if breaks, _ := compare(recorded, nil, nil); !mentions(breaks, "example.com/p: removed") {
		t.Errorf("a removed package gives the breaks %q", breaks)
	}
}

// mentions reports whether a message has the phrase or, if that is empty,
// whether there is no message.
func mentions(messages []string, phrase string) bool {
	if phrase == "" {
		return messages == nil
	}
	return strings.Contains(strings.Join(messages, "\n"), phrase)
}
