package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit"
)

// peak measures an update in a new process, which must first load the state.
func peak(b backend) func(*trial) {
	return func(t *trial) {
		if runtime.GOOS != "linux" {
			t.Skip("peak memory is read from /proc")
		}
		measure := func(size int) (peaks samples) {
			url := b.url(t)
			s := t.open(url, peakKept)
			_, err := s.Write(t.Context(), session, newProject(size), nil)
			t.check(err)
			t.check(s.update(t.Context(), session))
			t.check(s.Close())
			for range t.size(5, 1) {
				output, err := testkit.Self(t, "update-once", url).CombinedOutput()
				grown, notNumber := strconv.ParseFloat(string(output), 64)
				if err != nil || notNumber != nil {
					t.Fatalf("the update ended with %v: %s", err, output)
				}
				peaks = append(peaks, grown)
			}
			s = t.open(url, peakKept)
			snap, err := s.Read(t.Context(), session)
			t.check(err)
			expect(t, "the updates stored", snap.State.Updates, 1+len(peaks))
			t.check(s.Close())
			return peaks
		}
		// Ten times is in proportion. The rest is room for the collector's timing.
		t.reportIn(mebibytes, "Update of 50 MiB, "+b.name, "5 MiB",
			measure(t.size(50*mib, 10*kib)), measure(t.size(5*mib, kib)), atMost(12))
	}
}

func mebibytes(bytes float64) string { return fmt.Sprintf("%.0f MiB", bytes/mib) }

// peakOfTools measures one call over stdio in a new server, so the figure includes
// the SDK's copies of the request, and loading the state.
func peakOfTools(t *trial) {
	if runtime.GOOS != "linux" {
		t.Skip("peak memory is read from /proc")
	}
	program := t.build("..", "./cmd/mcpstate")
	untyped := func(url string) *process { return t.serving(program, url) }
	typed := func(url string) *process { return t.connect(testkit.Self(t, "serve-state", url)) }

	size := t.size(8*mib, kib)
	small := json.RawMessage(`{"tasks":[` + strings.Repeat(`{"a":1},`, size/8) + `{}]}`)
	tasks := json.RawMessage(newProject(size).encode())
	appending := object{"operations": []object{{"op": "add", "path": "/tasks/-", "value": nthTask(1)}}}
	var doublings []object
	for range t.size(19, 3) {
		doublings = append(doublings, object{"op": "copy", "from": "/tasks", "path": "/tasks/-"})
	}
	for _, c := range []struct {
		work      string
		start     func(url string) *process
		stored    json.RawMessage
		tool      string
		arguments object
	}{
		{"`save_state`, small objects", untyped, nil, "save_state", object{"state": small}},
		{"`save_state`, typed", typed, nil, "save_state", object{"state": tasks}},
		{"`patch_state`, small objects", untyped, small, "patch_state", appending},
		{"`patch_state`, typed", typed, tasks, "patch_state", appending},
		{"`patch_state`, 19 doubling copies", untyped, json.RawMessage(`{"tasks":[{"a":1},{"a":1},{"a":1},{"a":1},{"a":1}]}`), "patch_state", object{"operations": doublings}},
	} {
		var peaks, sizes samples
		for range t.size(3, 1) {
			url, revision := onSQLite.url(t), uint64(1)
			if c.stored != nil {
				c.start(url).call("save_state", object{"state": c.stored})
				revision++
			}
			peak := c.start(url).peakOf(c.tool, c.arguments)

			m, err := mcpstate.Open[json.RawMessage](t.Context(), url, nil)
			t.check(err)
			snap, err := m.Read(t.Context(), session)
			t.check(errors.Join(err, m.Close()))
			expect(t, "the revision", snap.Revision, revision)
			peaks, sizes = append(peaks, peak), append(sizes, float64(len(snap.State)))
		}
		t.reportIn(mebibytes, c.work, "the state", peaks, sizes, atMost(12))
	}
	// This tool ignores its request.
	idle := t.connect(testkit.Self(t, "serve-constant", "{}"))
	t.reportIn(mebibytes, "go-sdk alone", "the request",
		samples{idle.peakOf("get_state", object{"state": small})}, samples{float64(len(small))}, goal{})
}

// peakOf returns by how many bytes a call raises the server's peak resident size.
func (p *process) peakOf(tool string, arguments object) float64 {
	before, err := peakResident(p.pid)
	p.t.check(err)
	p.call(tool, arguments)
	after, err := peakResident(p.pid)
	p.t.check(err)
	return float64(after - before)
}

const peakKept = 2

// updateOnce prints by how many bytes an update raises the peak resident size.
func updateOnce(url string) error {
	ctx := context.Background()
	m, err := mcpstate.Open(ctx, url, options(peakKept))
	if err != nil {
		return err
	}
	defer m.Close()
	before, err := peakResident(os.Getpid())
	if err != nil {
		return err
	}
	if err := count(ctx, m, session); err != nil {
		return err
	}
	after, err := peakResident(os.Getpid())
	fmt.Print(after - before)
	return err
}

// peakResident avoids getrusage, whose figure starts at the parent's.
func peakResident(pid int) (bytes int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(field, &bytes)
	return bytes * kib, err
}
