package bench

import (
	"fmt"
	"os"
)

// sizes builds the servers in ./minimal with Go's default flags, and stripped.
func sizes(t *trial) {
	t.Setenv("GOFLAGS", "")
	t.Setenv("CGO_ENABLED", "0")
	today, release := t.libraries()
	for _, c := range []struct {
		name, library, program, tags string
	}{
		{"Without mcpstate", today, "minimal/bare", ""},
		{"With the release", release, "minimal/stateful", ""},
		{"With mcpstate", today, "minimal/stateful", ""},
		{"With the first tag", today, "minimal/stateful", "validator_novalidatefn"},
		{"With all three", today, "minimal/stateful", "validator_novalidatefn,mcpstate_noschema,mcpstate_norecall"},
	} {
		var figures []string
		for _, ldflags := range []string{"", "-s -w"} {
			program, err := os.Stat(t.buildWith(c.library, c.program, "-tags="+c.tags, "-ldflags="+ldflags))
			t.check(err)
			figures = append(figures, fmt.Sprintf("%.1f MB", float64(program.Size())/1e6))
		}
		t.lines = append(t.lines, line("Size: "+c.name, "the same, stripped", figures[0], figures[1], "", "", "", ""))
		t.rows = append(t.rows, row{[]string{c.name}, figures})
	}
}
