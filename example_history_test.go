package mcpstate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpstate/mcpstate"
)

// An undo takes back one revision, and keeps those that came after it.
func ExampleManager_UndoRevision() {
	type Project struct {
		Tasks []string `json:"tasks"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Project](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	for _, tasks := range [][]string{
		{"design", "build"},
		{"build"}, // revision 2 is the mistake
		{"build", "ship"},
	} {
		if _, err := states.Write(ctx, "sprint", Project{tasks}, nil); err != nil {
			log.Fatal(err)
		}
	}

	snap, err := states.UndoRevision(ctx, "sprint", 2, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(snap.Revision, snap.State.Tasks)
	// Output: 4 [design build ship]
}

// Each revision, with its reason and the change that it made.
func ExampleManager_History() {
	type Project struct {
		Tasks []string `json:"tasks"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Project](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	for _, task := range []string{"build", "ship"} {
		_, err := states.Update(ctx, "sprint", func(p *Project) error {
			p.Tasks = append(p.Tasks, task)
			return nil
		}, &mcpstate.WriteOptions{Reasoning: "we need to " + task})
		if err != nil {
			log.Fatal(err)
		}
	}

	for revision, err := range states.History(ctx, "sprint", nil) {
		if err != nil {
			log.Fatal(err)
		}
		n := revision.Number
		patch, err := states.Diff(ctx, "sprint", mcpstate.AtRevision(n-1), mcpstate.AtRevision(n))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d: %s %s\n", n, revision.Reasoning, patch)
	}
	// Output:
	// 2: we need to ship [{"op":"add","path":"/tasks/1","value":"ship"}]
	// 1: we need to build [{"op":"add","path":"/tasks/0","value":"build"}]
}

func ExampleManager_CreateCheckpoint() {
	type Draft struct {
		Title string `json:"title"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Draft](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	if _, err := states.Write(ctx, "post", Draft{Title: "A good title"}, nil); err != nil {
		log.Fatal(err)
	}
	if _, err := states.CreateCheckpoint(ctx, "post", "approved", nil); err != nil {
		log.Fatal(err)
	}
	if _, err := states.Write(ctx, "post", Draft{Title: "A worse title"}, nil); err != nil {
		log.Fatal(err)
	}

	snap, err := states.Rollback(ctx, "post", mcpstate.AtCheckpoint("approved"), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("revision %d: %s\n", snap.Revision, snap.State.Title)
	// Output: revision 3: A good title
}

// A traced call can be undone as a whole, however many writes it made.
func ExampleManager_TraceCall() {
	type Account struct {
		Balance int `json:"balance"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Account](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()
	if _, err := states.Write(ctx, "savings", Account{Balance: 100}, nil); err != nil {
		log.Fatal(err)
	}

	err = states.TraceCall(ctx, "savings", mcpstate.Call{Tool: "pay_bills"}, func(ctx context.Context) error {
		for _, bill := range []int{30, 60} {
			// This ctx, not the outer one, ties the write to the trace.
			_, err := states.Update(ctx, "savings", func(a *Account) error { a.Balance -= bill; return nil }, nil)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}

	for trace, err := range states.Traces(ctx, "savings", nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s went from revision %d to %d\n", trace.Tool, trace.RevisionBefore, trace.RevisionAfter)
		snap, err := states.Rollback(ctx, "savings", mcpstate.BeforeTrace(trace.ID), nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("balance after the undo:", snap.State.Balance)
	}
	// Output:
	// pay_bills went from revision 1 to 3
	// balance after the undo: 100
}

func ExampleManager_Watch() {
	type Draft struct {
		Title string `json:"title"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Draft](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	// The watch starts at this call, so the loop below misses nothing.
	changes := states.Watch(ctx, "post", nil)
	for _, title := range []string{"Hello", "Hello, world"} {
		if _, err := states.Write(ctx, "post", Draft{Title: title}, nil); err != nil {
			log.Fatal(err)
		}
	}

	for change, err := range changes {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("revision %d: %s\n", change.Revision, change.State.Title)
		if change.Revision == 2 {
			break // or it would wait for the next change, until ctx ends
		}
	}
	// Output:
	// revision 1: Hello
	// revision 2: Hello, world
}
