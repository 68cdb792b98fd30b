package main

import (
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryDurationFlagTakesDays(t *testing.T) {
	flags := 0
	eachCommand(new(app).command(), func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Value.Type() != "duration" {
				return
			}
			flags++
			for text, want := range map[string]time.Duration{"7d": 168 * time.Hour, "1.5d": 36 * time.Hour, "1d1h30m": 1530 * time.Minute, "90s": 90 * time.Second} {
				if err := f.Value.Set(text); err != nil || f.Value.String() != want.String() {
					t.Errorf("--%s %s is %v, %v", f.Name, text, f.Value, err)
				}
			}
			for _, text := range []string{"", "7", "d", "-1d", "-1h", "1d-1h", "1d5", "1d1d", "1h1d", "106752d", "106751d24h"} {
				if f.Value.Set(text) == nil {
					t.Errorf("--%s %q is %v", f.Name, text, f.Value)
				}
			}
		})
	})
	if flags == 0 {
		t.Fatal("no flag is a duration")
	}
}
