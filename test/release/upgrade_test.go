package release

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/mcptest"
)

// The numbers are those of the steps in docs/format.md.
func TestTheStepsOfARollingUpgradeAndOfGoingBack(t *testing.T) {
	if testkit.Long() {
		eachBackend(t, upgradeAndGoBack)
		return
	}
	release, today := versions(t)
	t.Parallel()
	upgradeAndGoBack(t, pair{release, today, newSQLite})
}

func upgradeAndGoBack(t *testing.T, v pair) {
	url, tokens := v.newStore(t), filepath.Join(t.TempDir(), "tokens.json")
	old, current := v.release.on(t, url), v.today.on(t, url)
	mint := func(p *program, flags ...string) string {
		var minted []struct{ Token string }
		ok(t, json.Unmarshal([]byte(p.run(append([]string{"token", "create", "--tokens", tokens, "--owner", "alice"}, flags...)...).text), &minted))
		return minted[0].Token
	}
	token := mint(old)
	replica := func(p *program, env ...string) (_ *mcptest.Client, stop func()) {
		cmd := p.command("mcp", "--http", "127.0.0.1:0", "--tokens", tokens)
		cmd.Env = append(cmd.Environ(), env...)
		return mcptest.HTTP(t, testkit.Listening(t, cmd), token), func() { ok(t, cmd.Process.Kill()) }
	}
	revision := 1
	// Each replica reads what the last one wrote, and changes it.
	work := func(replicas ...*mcptest.Client) {
		t.Helper()
		for _, c := range replicas {
			c.Call("get_state", `{"path":"/n"}`).Want("/state", fmt.Sprint(revision))
			revision++
			c.Call("patch_state", fmt.Sprintf(`{"merge":{"n":%d}}`, revision)).Want("/revision", fmt.Sprint(revision))
		}
	}
	first, stopFirst := replica(old)
	second, stopSecond := replica(old)
	first.Call("save_state", `{"state":{"n":1,"text":"`+largeText+`"}}`)

	old.run("export", filepath.Join(t.TempDir(), "backup.jsonl")) // 1
	const held = "MCPSTATE_FORMAT_VERSION=1"                      // 2
	stopFirst()
	first, stopFirst = replica(current, held) // 3
	work(first, second, first, second)
	stopSecond()
	second, stopSecond = replica(current, held)
	work(second, first)

	// So far, to go back is only to start the release.
	early, stopEarly := replica(old)
	work(early, first)
	stopEarly()

	stopFirst()
	first, stopFirst = replica(current) // 4
	work(first, second, first)
	stopSecond()
	first.Call("save_artifact", `{"name":"notes","text":"kept"}`)
	narrow := mint(current, "--actor", "ann")
	old.refuses("newer", "", "get", "default", "--owner", "alice")

	stopFirst()                                                // back, 1
	current.run("token", "revoke", narrow, "--tokens", tokens) // 2
	back := v.release.on(t, v.newStore(t))
	current.run("copy", url, back.url, "--format-version", "1") // 3
	back.checksClean()                                          // 4
	first, _ = replica(back)
	work(first)
	first.Call("get_state", `{"revision":2,"path":"/n"}`).Want("/state", "2")

	again, _ := replica(v.today.on(t, back.url))
	work(again)
	again.Call("get_artifact", `{"name":"notes"}`).Want("/text", `"kept"`)
}
