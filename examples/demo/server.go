package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
)

// Project is the state.
type Project struct {
	Tasks []Task `json:"tasks" validate:"dive"`
}

// Task is one thing to do.
type Task struct {
	Title    string `json:"title" validate:"required"`
	Priority string `json:"priority" validate:"oneof=high medium low"`
}

func addTask(_ context.Context, p *Project, task Task) (string, error) {
	p.Tasks = append(p.Tasks, task)
	return fmt.Sprintf("Added %q.", task.Title), nil
}

func clearTasks(_ context.Context, p *Project, _ struct{}) (string, error) {
	p.Tasks = nil
	return "The list is empty.", nil
}

func serve(ctx context.Context, storeURL string) error {
	states, err := mcpstate.Open[Project](ctx, storeURL, nil)
	if err != nil {
		return err
	}
	defer states.Close()

	server := mcp.NewServer(&mcp.Implementation{Name: "demo"}, nil)
	tools, err := gosdk.Register(server, states, &mcpadapter.Options{Tools: mcpadapter.LookAndUndo()})
	if err != nil {
		return err
	}
	err = errors.Join(
		gosdk.AddTool(tools, &mcp.Tool{Name: "add_task", Description: "Add a task."}, addTask),
		gosdk.AddTool(tools, &mcp.Tool{Name: "clear_tasks", Description: "Remove every task."}, clearTasks),
	)
	if err != nil {
		return err
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}
