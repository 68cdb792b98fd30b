package bench

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"
)

// A trial is one run of a row.
type trial struct {
	testing.TB
	window time.Duration
	tiny   bool     // for the smoke test
	lines  []string // to print
	rows   []row    // for the manual
}

// size returns full, or small in the smoke test.
func (t *trial) size(full, small int) int {
	if t.tiny {
		return small
	}
	return full
}

func (t *trial) check(err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func expect[V comparable](t *trial, what string, got, want V) {
	if got != want {
		t.Helper()
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A side does its work once, and returns the time that counts.
type side func() time.Duration

func (t *trial) timed(work func() error) side {
	return func() time.Duration {
		start := time.Now()
		err := work()
		elapsed := time.Since(start)
		t.check(err)
		return elapsed
	}
}

// warm runs each side n times.
func warm(n int, sides ...side) {
	for _, run := range sides {
		for range n {
			run()
		}
	}
}

// race lets the sides take short turns, so that all meet the same noise, and
// returns the timings of each. The first round is not counted.
func (t *trial) race(sides ...side) []samples {
	const turn = 10 * time.Millisecond
	runtime.GC() // of what the set-up left
	warm(1, sides...)
	all := make([]samples, len(sides))
	for round, start := 0, time.Now(); round < t.size(9, 1) || time.Since(start) < t.window; round++ {
		for i := range sides {
			i = (i + round) % len(sides)
			for began, more := time.Now(), true; more; more = !t.tiny && time.Since(began) < turn {
				all[i] = append(all[i], sides[i]().Seconds())
			}
		}
	}
	return all
}

type samples []float64

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s samples) mean() (mean float64) {
	for _, sample := range s {
		mean += sample / float64(len(s))
	}
	return mean
}

// A goal bounds a ratio. The zero goal only reports it.
type goal struct {
	bound  float64
	faster bool // the ratio is theirs over ours, and the bound is its least
}

func atMost(times float64) goal { return goal{bound: times} }
func faster(times float64) goal { return goal{bound: times, faster: true} }

// Means count what medians hide: checkpoints, compactions and collections.
const tableHeader = "| Work | Beside | Ours | Theirs | Ratio of medians | Of means | Goal | |\n|---|---|--:|--:|--:|--:|---|---|"

// report adds a comparison of times to the table.
func (t *trial) report(work, beside string, ours, theirs samples, g goal) {
	t.reportIn(duration, work, beside, ours, theirs, g)
}

func (t *trial) reportIn(unit func(float64) string, work, beside string, ours, theirs samples, g goal) {
	ratio, ofMeans := ours.median()/theirs.median(), ours.mean()/theirs.mean()
	met, sign, suffix := ratio <= g.bound, "≤", ""
	if g.faster {
		ratio, ofMeans = 1/ratio, 1/ofMeans
		met, sign, suffix = ratio >= g.bound, "≥", " faster"
		if ratio < 1 {
			suffix = " as fast"
		}
	}
	var bound, judged string
	if g.bound != 0 {
		bound, judged = fmt.Sprintf("%s %g×", sign, g.bound), verdict(met)
	}
	figure, times := unit(ours.median()), fmt.Sprintf("%.2f×%s", ratio, suffix)
	t.lines = append(t.lines, line(work, beside, figure, unit(theirs.median()), times, fmt.Sprintf("%.2f×", ofMeans), bound, judged))
	t.rows = append(t.rows, row{[]string{work, beside}, []string{figure, times}})
}

// note adds a figure that is no ratio to the table, but not to the manual, and returns it.
func (t *trial) note(work, figure, goal string, met bool) string {
	t.lines = append(t.lines, line(work, "", figure, "", "", "", goal, verdict(met)))
	return figure
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func duration(seconds float64) string {
	switch {
	case seconds < 100e-6:
		return fmt.Sprintf("%.1f µs", seconds*1e6)
	case seconds < 10e-3:
		return fmt.Sprintf("%.0f µs", seconds*1e6)
	}
	return fmt.Sprintf("%.1f ms", seconds*1e3)
}
