package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate/internal/testkit"
	_ "github.com/mcpstate/mcpstate/store/pgstore"
	_ "github.com/mcpstate/mcpstate/store/redisstore"
	_ "github.com/mcpstate/mcpstate/store/sqlitestore"
)

var window = flag.Duration("window", 3*time.Second, "how long to measure each comparison")

var comparisons = []struct {
	name string
	run  func(*trial)
}{
	{"update/sqlite", updateSQLite},
	{"update/adk", updateBesideADK},
	{"update/file", updateFile},
	{"list/10000", updateLongList(10)},
	{"list/100000", updateLongList(100)},
	{"update/postgres", updatePostgres},
	{"update/redis-always", updateRedis("always", atMost(1.5))},
	{"update/redis-everysec", updateRedis("everysec", goal{})},
	{"release/sqlite", besideRelease(onSQLite, twinWorks...)},
	{"release/file", besideRelease(onFile, twinWorks...)},
	{"release/postgres", besideRelease(onPostgres, twinWorks...)},
	{"release/redis", besideRelease(onRedis, twinWorks...)},
	{"release/relaxed-sqlite", besideRelease(onSQLite.relaxed(), twinUpdate)},
	{"release/relaxed-file", besideRelease(onFile.relaxed(), twinUpdate)},
	{"release/everysec", besideRelease(onLazyRedis, twinUpdate)},
	{"release/tools", toolsBesideRelease},
	{"crowd/own-sqlite", crowd(onSQLite, writers)},
	{"crowd/one-sqlite", crowd(onSQLite, 1)},
	{"crowd/one-file", crowd(onFile, 1)},
	{"read/sqlite", read(onSQLite)},
	{"read/file", read(onFile)},
	{"read/uncopyable", readUncopyable},
	{"stdio/get_state", getState},
	{"stdio/patch-10k", patchBesideRelease("10,000", 10_000)},
	{"stdio/patch-100k", patchBesideRelease("100,000", 100_000)},
	{"stdio/memories", memories},
	{"vectors", vectors},
	{"tasks/1", stepsBesideDBOS(1)},
	{"tasks/32", stepsBesideDBOS(32)},
	{"revisions/sqlite", manyRevisions(onSQLite)},
	{"revisions/file", manyRevisions(onFile)},
	{"revisions/postgres", manyRevisions(onPostgres)},
	{"revisions/redis", manyRevisions(onRedis)},
	{"sessions/sqlite", manySessions(onSQLite)},
	{"sessions/file", manySessions(onFile)},
	{"sessions/postgres", manySessions(onPostgres)},
	{"sessions/redis", manySessions(onRedis)},
	{"changes/sqlite-10k", changeLongList(onSQLite, 10)},
	{"changes/sqlite-100k", changeLongList(onSQLite, 100)},
	{"changes/file-10k", changeLongList(onFile, 10)},
	{"changes/file-100k", changeLongList(onFile, 100)},
	{"changes/postgres-10k", changeLongList(onPostgres, 10)},
	{"changes/redis-10k", changeLongList(onRedis, 10)},
	{"relaxed/sqlite", relaxed(onSQLite)},
	{"relaxed/file", relaxed(onFile)},
	{"peak/sqlite", peak(onSQLite)},
	{"peak/file", peak(onFile)},
	{"peak/tools", peakOfTools},
	{"size", sizes},
}

// BenchmarkTable fails only if a side did not do its work, not if a goal is missed.
func BenchmarkTable(b *testing.B) {
	var table []string
	for _, c := range comparisons {
		b.Run(c.name, func(b *testing.B) {
			t := &trial{TB: b, window: *window}
			for b.Loop() {
				t.lines, t.rows = nil, nil
				c.run(t)
			}
			if *updateManual {
				t.check(os.WriteFile(manualPath, t.manualWithRows(), 0o644))
			}
			table = append(table, t.lines...)
			if load, err := os.ReadFile("/proc/loadavg"); err == nil {
				var lastMinute float64
				_, _ = fmt.Sscan(string(load), &lastMinute)
				b.ReportMetric(lastMinute, "load")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
	fmt.Printf("\n%s, %d cores\n\n%s\n%s\n\n", runtime.Version(), runtime.NumCPU(), tableHeader, strings.Join(table, "\n"))
}

func TestEverySideDoesItsWork(t *testing.T) {
	for _, c := range comparisons {
		t.Run(c.name, func(t *testing.T) {
			smoke := &trial{TB: t, tiny: true}
			if c.run(smoke); len(smoke.lines) == 0 {
				t.Error("the row reported nothing")
			}
			smoke.manualWithRows()
		})
	}
}

// roles are the programs that the test binary can stand in for.
var roles = map[string]func(arg string) error{
	"serve-state":    serveState,
	"serve-constant": serveConstant,
	"update-once":    updateOnce,
}

func TestMain(m *testing.M) {
	testkit.MainOr(m, func() {
		if err := roles[os.Args[1]](os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	})
}
