package mcpstate_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/mcpstate/mcpstate"
)

// A server calls Adopt at every start, and only the first call takes the file.
func ExampleManager_Adopt() {
	type Project struct {
		Tasks []string `json:"tasks"`
	}
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	old := filepath.Join(dir, "state.json")
	if err := os.WriteFile(old, []byte(`{"tasks":["ship"]}`), 0o600); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	states, err := mcpstate.Open[Project](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()
	for range 2 {
		adopted, err := states.Adopt(ctx, "default", old, nil)
		if err != nil {
			log.Fatal(err)
		}
		snap, err := states.Read(ctx, "default")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(adopted, snap.Revision, snap.State.Tasks)
	}
	// Output:
	// true 1 [ship]
	// false 1 [ship]
}
