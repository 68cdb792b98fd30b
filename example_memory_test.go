package mcpstate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpstate/mcpstate"
)

// An agent records its turns, and later picks up where it left off.
func ExampleManager_Context() {
	type Project struct {
		Tasks []string `json:"tasks"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Project](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	if _, err := states.Write(ctx, "sprint", Project{Tasks: []string{"docs"}}, nil); err != nil {
		log.Fatal(err)
	}
	for _, turn := range []mcpstate.Turn{
		{Input: "What is left?", Output: "The docs."},
		{Input: "By when?", Output: "Friday."},
	} {
		if _, err := states.AddTurn(ctx, "sprint", turn, nil); err != nil {
			log.Fatal(err)
		}
	}

	resume, err := states.Context(ctx, "sprint", &mcpstate.ContextOptions{MaxTokens: 2000})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("tasks:", resume.State.Tasks)
	for _, turn := range resume.Turns {
		fmt.Println(turn.Number, turn.Input, turn.Output)
	}
	// Output:
	// tasks: [docs]
	// 1 What is left? The docs.
	// 2 By when? Friday.
}

// Recall finds the section of a document that answers a question, with no model.
func ExampleManager_Ingest() {
	ctx := context.Background()
	states, err := mcpstate.Open[struct{}](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	const handbook = `# Releases
We ship on Tuesdays.

# Expenses
Send receipts to Maria within a month.
`
	if _, err := states.Ingest(ctx, "default", "handbook.md", []byte(handbook), nil); err != nil {
		log.Fatal(err)
	}

	recalled, err := states.Recall(ctx, "default", "who gets my receipt?", nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range recalled.Results {
		fmt.Printf("from %s, under %s:\n%s", result.Source, result.Heading, result.Text)
	}
	// Output:
	// from handbook.md, under Expenses:
	// # Expenses
	// Send receipts to Maria within a month.
}
