package bench

import (
	"flag"
	"os"
	"slices"
	"strings"
)

const manualPath = "../docs/performance.md"

var updateManual = flag.Bool("manual", false, "write the figures into "+manualPath)

// A row is a line in one of the manual's tables: the cells that name it, then its figures.
type row struct{ name, figures []string }

func line(cells ...string) string {
	return strings.ReplaceAll("| "+strings.Join(cells, " | ")+" |", "|  ", "| ")
}

// leaveOut keeps the last n rows out of the manual, which has room only for the main figures.
func (t *trial) leaveOut(n int) { t.rows = t.rows[:len(t.rows)-n] }

// summarize gives the manual one row in place of the trial's own.
func (t *trial) summarize(name []string, figures ...string) { t.rows = []row{{name, figures}} }

// lastRatio returns the ratio that was reported last.
func (t *trial) lastRatio() string { return t.rows[len(t.rows)-1].figures[1] }

// manualWithRows returns the manual with the trial's figures in place of its
// own. It fails if the manual has no line for one of them.
func (t *trial) manualWithRows() []byte {
	text, err := os.ReadFile(manualPath)
	t.check(err)
	lines := strings.Split(string(text), "\n")
	for _, r := range t.rows {
		name := line(r.name...)
		i := slices.IndexFunc(lines, func(l string) bool { return strings.HasPrefix(l, name) })
		if i < 0 {
			t.Fatalf("%s has no line that starts with %s", manualPath, name)
		}
		lines[i] = line(slices.Concat(r.name, r.figures)...)
	}
	return []byte(strings.Join(lines, "\n"))
}
