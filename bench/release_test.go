package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/mcpstate/mcpstate/internal/testkit"
)

// releaseSDK is the release's version of go-sdk. Today's library also accepts
// older ones, which would make the sides differ in more than the library.
const releaseSDK = "github.com/modelcontextprotocol/go-sdk v1.9.0"

// libraries returns the folders of today's library and of the release.
func (t *trial) libraries() (today, release string) {
	today, err := filepath.Abs("..")
	t.check(err)
	return today, testkit.ReleaseSource(t, today)
}

// buildWith compiles a program of this module in a module of its own, as a user
// of the library in the given folder would.
func (t *trial) buildWith(library, program string, flags ...string) string {
	const module = "github.com/mcpstate/mcpstate"
	dir := t.TempDir()
	t.check(os.CopyFS(dir, os.DirFS(program)))
	mod := fmt.Sprintf("module user\ngo 1.26.0\nrequire %s v0.0.0\nrequire %s\nreplace %[1]s => %[3]q\n", module, releaseSDK, library)
	t.check(os.WriteFile(filepath.Join(dir, "go.mod"), []byte(mod), 0o644))
	var sums []byte
	today, release := t.libraries()
	for _, from := range []string{today, release} {
		sum, err := os.ReadFile(filepath.Join(from, "go.sum"))
		t.check(err)
		sums = append(sums, sum...)
	}
	t.check(os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644))
	return t.build(dir, ".", append(flags, "-mod=mod")...)
}

// twins returns ./twin as built with today's library and with the release.
func (t *trial) twins() [2]string {
	today, release := t.libraries()
	return [2]string{t.buildWith(today, "twin"), t.buildWith(release, "twin")}
}

// withinRelease is how much slower than the release any work on a 1 KiB state may be.
var withinRelease = atMost(1.15)

// A twinWork is a work of ./twin, and how many of it make one sample.
type twinWork struct {
	label, name string
	burst       int
}

var (
	twinUpdate = twinWork{"Update", "update", 8}
	twinWorks  = []twinWork{
		twinUpdate,
		{"Read", "read", 32},
		{"Open, read and close", "open", 1},
		{"List 40 revisions", "history", 4},
		{"List 40 sessions", "sessions", 4},
		{"1,024 updates by 64 goroutines, one session", "one-session", 1},
		{"1,024 updates by 64 goroutines, own sessions", "own-session", 1},
	}
)

// besideRelease gives each twin a store of its own. The twins time themselves,
// so that the pipe pads neither side.
func besideRelease(b backend, works ...twinWork) func(*trial) {
	return func(t *trial) {
		var twins [2]*process
		asking := func(twin *process, work string, burst int) side {
			return func() time.Duration {
				reply, err := twin.exchange(fmt.Append(nil, work, " ", burst))
				t.check(err)
				nanoseconds, err := strconv.Atoi(string(reply))
				t.check(err)
				return time.Duration(nanoseconds)
			}
		}
		for i, program := range t.twins() {
			twins[i] = t.start(exec.Command(program, b.url(t), string(payload(0))))
			// These make 64 sessions, and fill the history of the first.
			warm(1, asking(twins[i], "own-session", 1), asking(twins[i], "one-session", 1), asking(twins[i], "update", t.kept()*6/5))
		}
		var ratios []string
		for _, w := range works {
			times := t.race(asking(twins[0], w.name, w.burst), asking(twins[1], w.name, w.burst))
			t.report(w.label+", "+b.name, "the release", times[0], times[1], withinRelease)
			ratios = append(ratios, t.lastRatio())
		}
		warm(1, asking(twins[0], "verify", 1), asking(twins[1], "verify", 1))
		if t.summarize([]string{b.name}, ratios...); len(works) < len(twinWorks) {
			t.leaveOut(1)
		}
	}
}

// toolsBesideRelease calls each twin over stdio, on SQLite.
func toolsBesideRelease(t *trial) {
	var reading, patching, saving [2]side
	for i, program := range t.twins() {
		server, updates := t.connect(exec.Command(program, onSQLite.url(t))), 0
		writing := func(tool string, arguments func() object) side {
			return func() time.Duration {
				updates++
				_, elapsed := server.call(tool, arguments())
				return elapsed
			}
		}
		saving[i] = writing("save_state", func() object { return object{"state": json.RawMessage(payload(updates))} })
		patching[i] = writing("patch_state", func() object {
			return object{"operations": []object{{"op": "replace", "path": "/updates", "value": updates}}}
		})
		reading[i] = func() time.Duration {
			got, elapsed := server.call("get_state", object{})
			expect(t, "the reply", string(got), fmt.Sprintf(`{"session_id":%q,"revision":%d,"state":%s}`, session, updates, payload(updates)))
			return elapsed
		}
		warm(t.kept()*6/5, saving[i])
	}
	for _, c := range []struct {
		tool  string
		sides [2]side
	}{{"save_state", saving}, {"patch_state", patching}, {"get_state", reading}} {
		times := t.race(c.sides[:]...)
		t.report("`"+c.tool+"`, 1 KiB", "the release", times[0], times[1], withinRelease)
	}
}
