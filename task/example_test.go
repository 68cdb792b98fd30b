package task_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/task"
)

// A tool that waits for a person's yes, places an order once, and notes it in the state.
func ExampleAddTask() {
	type Shop struct {
		Orders []string `json:"orders"`
	}
	type Order struct {
		Item string `json:"item"`
	}
	order := func(ctx context.Context, run *task.Run[Shop], in Order) (string, error) {
		if err := run.Approve("buy", "Order "+in.Item+"?", nil); err != nil {
			return "", err
		}
		receipt, err := task.Step(ctx, run, "send", func(context.Context, string) (string, error) {
			return "Ordered " + in.Item + ".", nil // call the supplier here
		}, nil)
		if err != nil {
			return "", err
		}
		return receipt, run.Update(ctx, "note", func(s *Shop) error {
			s.Orders = append(s.Orders, in.Item)
			return nil
		})
	}

	ctx := context.Background()
	states, err := mcpstate.Open[Shop](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	tools, err := gosdk.Register(server, states, &mcpadapter.Options{Tools: mcpadapter.LookAndUndo()})
	if err != nil {
		log.Fatal(err)
	}
	tasks, err := task.Register(tools, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer tasks.Close()
	if err := task.AddTask(tasks, task.Tool{Name: "order", Description: "Order an item."}, order); err != nil {
		log.Fatal(err)
	}

	// This client shows forms. For one that cannot, an operator answers with task.Decide,
	// or with the command "mcpstate task approve".
	person := func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		fmt.Println(req.Params.Message)
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
	}
	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	client, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, &mcp.ClientOptions{ElicitationHandler: person}).Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	result, err := client.CallTool(ctx, &mcp.CallToolParams{Name: "order", Arguments: Order{"nails"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	// Output:
	// Order nails?
	// Ordered nails.
}
