package bench

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"time"

	"github.com/mcpstate/mcpstate/internal/testkit"
)

// serving starts `mcpstate mcp`, whose state is untyped.
func (t *trial) serving(program, url string) *process {
	return t.connect(exec.Command(program, "mcp", "--store", url))
}

func nthTask(n int) task {
	return task{n, fmt.Sprint("Review chapter ", n, " of the guide"), "high", false, []string{"docs", "review"}}
}

// patchBesideRelease makes one small change to a long list, on each side through
// its own build of the command.
func patchBesideRelease(label string, items int) func(*trial) {
	return func(t *trial) {
		items := t.size(items, 10)
		var state project
		for n := range items {
			state.Tasks = append(state.Tasks, nthTask(n+1))
		}
		// A change returns the operation that writes the nth task's title, and where that lands.
		type change func(n int) (operation object, at string)
		patching := func(program string, next change) side {
			server, n := t.serving(program, onSQLite.url(t)), items
			server.call("save_state", object{"state": json.RawMessage(state.encode())})
			var at string
			t.Cleanup(func() {
				got, _ := server.call("get_state", object{"path": at})
				expect(t, "the last change", string(got), fmt.Sprintf(`{"session_id":"default","revision":%d,"state":%q}`, n-items+1, nthTask(n).Title))
			})
			return func() time.Duration {
				var operation object
				n++
				operation, at = next(n)
				_, elapsed := server.call("patch_state", object{"operations": []object{operation}})
				return elapsed
			}
		}
		appending := func(n int) (object, string) {
			return object{"op": "add", "path": "/tasks/-", "value": nthTask(n)}, fmt.Sprintf("/tasks/%d/title", n-1)
		}
		byID := func(n int) (object, string) {
			path := fmt.Sprintf("$.tasks[?@.id==%d].title", items/2)
			return object{"op": "replace", "path": path, "value": nthTask(n).Title}, fmt.Sprintf("/tasks/%d/title", items/2-1)
		}
		today, release := t.build("..", "./cmd/mcpstate"), t.build(testkit.ReleaseSource(t, ".."), "./cmd/mcpstate")
		times := t.race(patching(today, appending), patching(today, byID), patching(release, appending))
		t.report("`patch_state` appends to "+label+" items", "the release", times[0], times[2], faster(8))
		t.report("`patch_state` edits one of "+label+" by a query", "the release's append", times[1], times[2], goal{faster: true})
		if label != "10,000" {
			t.leaveOut(1)
		}
	}
}
