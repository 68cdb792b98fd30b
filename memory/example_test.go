package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/memory"
)

func Example() {
	ctx := context.Background()
	states, err := mcpstate.Open[struct{}](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	_, err = states.RememberAll(ctx, "monday", []memory.Memory{
		{Text: "Maria bought a red pickup truck"},
		{Text: "Deploys wait for the integration tests"},
	}, &mcpstate.MemoryOptions{Scope: memory.ScopeOwner})
	if err != nil {
		log.Fatal(err)
	}

	recalled, err := states.Recall(ctx, "tuesday", "what did Maria buy?", nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range recalled.Results {
		fmt.Println(r.Text)
	}
	// Output: Maria bought a red pickup truck
}
