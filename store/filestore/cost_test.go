package filestore

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate/store"
)

func fill(t testing.TB, s *folder, count uint64) {
	t.Helper()
	for seq := uint64(1); seq <= count; {
		var batch []store.Record
		for ; seq <= count && len(batch) < store.MaxPage; seq++ {
			batch = append(batch, one(seq, "data")...)
		}
		must(t, s.Append(t.Context(), key, id(batch[0].Seq-1), batch, store.Prune{}))
	}
}

func TestLongStreamIsNeverScanned(t *testing.T) {
	const count = 100_000
	d := newSimDisk(time.Nanosecond)
	fill(t, mustSim(t, d, false), count)
	for from, most := range map[uint64]int{1: 40, 20: 70, count - 10: 50, count: 10, 65_537: 200, 1_001: 200} {
		d.reads = 0
		page, err := mustSim(t, d, false).Read(t.Context(), key, from, store.ReadOptions{Limit: 10})
		if must(t, err); page[0].ID != id(from) || d.reads > most {
			t.Errorf("a cold page from %d starts at %s and took %d reads, want at most %d", from, page[0].ID, d.reads, most)
		}
	}
	d.reads = 0
	page, err := mustSim(t, d, false).Read(t.Context(), key, 1, store.ReadOptions{})
	if must(t, err); len(page) != store.MaxPage || d.reads > 50 {
		t.Errorf("a page of %d small records took %d reads", len(page), d.reads)
	}
	d.bytesWritten = 0
	must(t, mustSim(t, d, false).Append(t.Context(), key, id(count), one(count+1, "x"), store.Prune{Erase: []uint64{50_000}}))
	if d.bytesWritten > 1000 {
		t.Errorf("erasing one record wrote %d bytes", d.bytesWritten)
	}
}

func TestUnchangedStateCostsTwoStatsAndNoPayload(t *testing.T) {
	if onWindows {
		t.Skip("logs are not kept open on Windows, so each call loads one")
	}
	d := newSimDisk(time.Nanosecond)
	large := strings.Repeat("x", 1<<20)
	must(t, mustSim(t, d, false).AppendFile(t.Context(), key, "", one(1, large), store.Prune{}, store.File{Data: []byte(large)}))
	s := mustSim(t, d, false)
	for _, tc := range []struct{ stats, bytes int }{{10, 4096}, {2, 0}} { // cold, then warm
		d.stats, d.bytesRead = 0, 0
		_, err := s.Head(t.Context(), key, "id1")
		must(t, err)
		if wantEdit(t, s, ""); d.stats > tc.stats || d.bytesRead > tc.bytes {
			t.Errorf("took %d stats and read %d bytes, want at most %v", d.stats, d.bytesRead, tc)
		}
	}
}

func TestFileIsSyncedBesideTheLogAndBeforeItsRename(t *testing.T) {
	d := newSimDisk(time.Nanosecond)
	s := mustSim(t, d, false)
	addFile(t, s, 1, store.File{Data: []byte("1")})
	var steps []string
	d.before = func(op, path string) error {
		if op == "sync" || op == "rename" {
			steps = append(steps, op+" "+filepath.Base(path))
		}
		return nil
	}
	addFile(t, s, 2, store.File{Data: []byte("2")})
	// A simDisk runs a started sync when it is waited for.
	if want := []string{"sync " + logName, "sync " + stateTempName, "rename " + stateName}; !slices.Equal(steps, want) {
		t.Errorf("the steps were %q, want %q", steps, want)
	}
}

func TestDiskUseLevelsOffAtConstantCost(t *testing.T) {
	const updates, kept = 10_000, 50
	d := newSimDisk(time.Nanosecond)
	s, data := mustSim(t, d, false), strings.Repeat("x", 1024)
	for seq := uint64(1); seq <= updates; seq++ {
		must(t, s.Append(t.Context(), key, id(seq-1), one(seq, data), store.Prune{Before: max(seq, kept) - kept + 1}))
		if size := len(d.files()[logName]); size > 3*kept*len(data) {
			t.Fatalf("the log has %d bytes after %d updates", size, seq)
		}
	}
	page, err := s.Read(t.Context(), key, 0, store.ReadOptions{})
	if must(t, err); len(page) != kept || d.bytesWritten > 3*updates*len(data) {
		t.Errorf("kept %d records and wrote %d bytes", len(page), d.bytesWritten)
	}
}

func TestDescriptorsAndCachesAreBounded(t *testing.T) {
	d := newSimDisk(time.Nanosecond)
	s := mustSim(t, d, false)
	for i := range scale(1000, 100_000) {
		add(t, s, fmt.Sprint("sessions/", i), 1, "a")
	}
	if d.open > maxIdle || len(slices.Collect(s.streams.Values())) > maxIdle {
		t.Errorf("%d files are open and %d keys cached", d.open, len(slices.Collect(s.streams.Values())))
	}
	if must(t, s.Close()); d.open != 0 {
		t.Errorf("%d files are open after Close", d.open)
	}
}

func TestRelaxedWritesSurviveAKillAndAreSyncedSoon(t *testing.T) {
	for name, wait := range map[string]func(*folder) error{
		"after 500 ms": func(*folder) error { time.Sleep(500 * time.Millisecond); synctest.Wait(); return nil },
		"at Close":     (*folder).Close,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, r := newSimDisk(time.Nanosecond), rand.New(rand.NewPCG(1, 0))
				s, data := mustSim(t, d, true), strings.Repeat("x", 700)
				add(t, s, key, 1, data)
				syncs := 0
				d.before = func(op, _ string) error { syncs += strings.Count(op, "sync"); return nil }
				prefixes := []world{{records: one(1, data)}}
				for seq := uint64(2); seq <= 20; seq++ {
					add(t, s, key, seq, data)
					prefixes = append(prefixes, prefixes[seq-2].appended(one(seq, data), store.Prune{}))
				}
				for range 50 {
					_, err := reopen(d.afterPowerLoss(r, 0.9), prefixes...)
					must(t, err)
				}
				all := prefixes[len(prefixes)-1]
				for seq := uint64(21); seq <= 40; seq++ {
					addFile(t, s, seq, store.File{Data: fmt.Append(nil, seq)})
					all = all.appended(one(seq, "data"), store.Prune{})
				}
				if syncs != 0 {
					t.Errorf("the appends waited for %d syncs", syncs)
				}
				_, err := reopen(d.afterKill(), all)
				must(t, err)
				_, _ = s.Head(t.Context(), key, store.AnyID) // orders this goroutine's use of d before the timer's
				must(t, wait(s))
				_, err = reopen(d.afterPowerLoss(r, 0), all)
				must(t, err)
			})
		})
	}
}

func TestFileThatAPowerLossOrphansIsKeptAndBlocksNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, r := newSimDisk(time.Nanosecond), rand.New(rand.NewPCG(1, 0))
		s := mustSim(t, d, true)
		for seq := uint64(1); seq <= 2*maxVersions; seq++ {
			addFile(t, s, seq, store.File{Data: fmt.Append(nil, "file ", seq)})
		}
		orphans := 0
		for range 200 {
			after := mustSim(t, d.afterPowerLoss(r, r.Float64()), false)
			head, err := after.Head(t.Context(), key, store.AnyID)
			must(t, err)
			edit, err := after.Edit(t.Context(), key)
			if err != nil {
				wantErr(t, err, store.ErrNotFound)
			}
			addFile(t, after, head.Seq+1, store.File{Data: []byte("next"), Replaces: edit.ID, SetAside: true})
			wantEdit(t, after, "")
			if edit.ID == "" {
				continue
			}
			orphans++
			files := slices.Collect(maps.Values(after.disk.(*simDisk).files()))
			if !slices.ContainsFunc(files, func(data []byte) bool { return bytes.Equal(data, edit.Data) }) {
				t.Fatalf("%q was destroyed", edit.Data)
			}
		}
		if orphans == 0 {
			t.Error("no power loss left a file that the log does not list")
		}
	})
}

func TestCloseReportsAFailedRelaxedSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newSimDisk(time.Nanosecond)
		s := mustSim(t, d, true)
		add(t, s, key, 1, "a")
		add(t, s, key, 2, "b")
		d.before = func(string, string) error { return syscall.EIO }
		wantErr(t, s.Close(), syscall.EIO)
	})
}

// replaceFile is the least that a durable, atomic write of one file takes.
func replaceFile(dir string, data []byte) error {
	d, temp := osDisk{}, filepath.Join(dir, "temp")
	err := writeFile(d, temp, os.O_TRUNC, func(f file) error {
		if _, err := f.WriteAt(data, 0); err != nil {
			return err
		}
		return f.Sync()
	})
	if err == nil {
		err = d.Rename(temp, filepath.Join(dir, "file"))
	}
	if err == nil {
		err = d.SyncDir(dir)
	}
	return err
}

// compare interleaves ours and raw, and reports their medians and means.
func compare(b *testing.B, ours, raw func()) {
	var times [2][]time.Duration
	var totals [2]time.Duration
	for b.Loop() {
		for i, run := range []func(){ours, raw} {
			start := time.Now()
			run()
			elapsed := time.Since(start)
			times[i], totals[i] = append(times[i], elapsed), totals[i]+elapsed
		}
	}
	median := func(times []time.Duration) float64 { slices.Sort(times); return float64(times[len(times)/2]) }
	b.ReportMetric(median(times[0]), "ns/op")
	b.ReportMetric(median(times[1]), "raw-ns/op")
	b.ReportMetric(median(times[0])/median(times[1]), "median-ratio")
	b.ReportMetric(float64(totals[0])/float64(totals[1]), "mean-ratio")
}

func BenchmarkAppendFileBesideAtomicReplace(b *testing.B) {
	for _, durability := range []string{"full", "relaxed"} {
		b.Run(durability, func(b *testing.B) {
			s, rawDir := openPath(b, b.TempDir()+"?durability="+durability), b.TempDir()
			data, seq := strings.Repeat("x", 1024), uint64(0)
			compare(b, func() {
				seq++
				prune := store.Prune{Before: max(seq, 1000) - 999}
				must(b, s.AppendFile(b.Context(), key, id(seq-1), one(seq, data), prune, store.File{Data: []byte(data)}))
			}, func() { must(b, replaceFile(rawDir, []byte(data))) })
		})
	}
}

func BenchmarkUnchangedBesideTwoStats(b *testing.B) {
	dir := b.TempDir()
	s, path := openPath(b, dir), filepath.Join(dir, key, stateName)
	addFile(b, s, 1, store.File{Data: []byte("{}")})
	compare(b, func() {
		_, _ = s.Head(b.Context(), key, "id1")
		_, _ = s.Edit(b.Context(), key)
	}, func() {
		_, _ = os.Stat(path)
		_, _ = os.Stat(path)
	})
}

func BenchmarkColdPagesOf100000Beside100(b *testing.B) {
	read := func(count uint64) func() {
		dir := b.TempDir()
		fill(b, openPath(b, dir), count)
		return func() {
			s := openPath(b, dir)
			for _, from := range []uint64{1, count - 19} {
				_, err := s.Read(b.Context(), key, from, store.ReadOptions{Limit: 20})
				must(b, err)
			}
			must(b, s.Close())
		}
	}
	compare(b, read(100_000), read(100))
}
