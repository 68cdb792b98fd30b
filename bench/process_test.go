package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// run runs a set-up command that fetches or builds an outside program.
func (t *trial) run(dir, name string, args ...string) {
	if testing.Short() {
		t.Skip("-short leaves out the programs that must be fetched or built")
	}
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// build compiles a package of the module in dir, and returns the program's path.
func (t *trial) build(dir, pkg string, flags ...string) string {
	path := filepath.Join(t.TempDir(), "program.exe")
	t.run(dir, "go", slices.Concat([]string{"build", "-o", path}, flags, []string{pkg})...)
	return path
}

// A process answers each line of its input with a line of output.
type process struct {
	t     *trial
	pid   int
	in    io.Writer
	out   *bufio.Reader
	calls int
}

func (t *trial) start(cmd *exec.Cmd) *process {
	in, err := cmd.StdinPipe()
	t.check(err)
	out, err := cmd.StdoutPipe()
	t.check(err)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	t.check(cmd.Start())
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it may have ended already
		if t.Failed() {
			t.Logf("%s wrote:\n%s", cmd.Path, &stderr)
		}
	})
	return &process{t: t, pid: cmd.Process.Pid, in: in, out: bufio.NewReaderSize(out, 64*kib)}
}

func (p *process) exchange(line []byte) ([]byte, error) {
	if _, err := p.in.Write(append(line, '\n')); err != nil {
		return nil, err
	}
	reply, err := p.out.ReadBytes('\n')
	return bytes.TrimSpace(reply), err
}

// connect starts an MCP server. The client is this bare so that its own work
// pads neither side of a ratio.
func (t *trial) connect(cmd *exec.Cmd) *process {
	p := t.start(cmd)
	p.request("initialize", object{"protocolVersion": "2025-11-25", "capabilities": object{}, "clientInfo": object{"name": "bench", "version": "1"}})
	_, err := fmt.Fprintln(p.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	t.check(err)
	return p
}

type object = map[string]any

// request returns a JSON-RPC result, and the time from the request's first byte
// to the reply's last.
func (p *process) request(method string, params object) (json.RawMessage, time.Duration) {
	p.calls++
	line, err := json.Marshal(object{"jsonrpc": "2.0", "id": p.calls, "method": method, "params": params})
	p.t.check(err)
	elapsed := p.t.timed(func() error {
		line, err = p.exchange(line)
		return err
	})()
	var reply struct {
		ID     int
		Result json.RawMessage
	}
	if json.Unmarshal(line, &reply) != nil || reply.ID != p.calls || reply.Result == nil {
		p.t.Fatalf("%s: the reply is %.500s", method, line)
	}
	return reply.Result, elapsed
}

// call returns the structured content of a tool's result.
func (p *process) call(tool string, arguments object) (json.RawMessage, time.Duration) {
	result, elapsed := p.request("tools/call", object{"name": tool, "arguments": arguments})
	var content struct {
		IsError           bool
		StructuredContent json.RawMessage
	}
	if json.Unmarshal(result, &content) != nil || content.IsError {
		p.t.Fatalf("%s: the result is %.500s", tool, result)
	}
	return content.StructuredContent, elapsed
}
