// Command demo shows mcpstate's main job, and ends by itself. A real MCP client
// calls a real server's own tools, and one call is a mistake. The server is killed,
// a new one has the state, and the mistake is undone while the later work stays.
//
//	go run ./examples/demo
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	run := demonstrate
	if len(os.Args) == 2 { // the client starts this program again, as its server
		run = func(ctx context.Context) error { return serve(ctx, os.Args[1]) }
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type call struct {
	why, tool, arguments string
	refused              bool
}

func demonstrate(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "mcpstate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = converse(ctx, "file:"+dir,
		call{why: "A model adds a task.", tool: "add_task", arguments: `{"title":"write the docs","priority":"high"}`},
		call{why: "An invalid one is refused.", tool: "add_task", arguments: `{"title":"rest","priority":"maybe"}`, refused: true},
		call{why: "It clears the list by mistake.", tool: "clear_tasks", arguments: `{"reasoning":"tidying up"}`},
		call{why: "It goes on working.", tool: "add_task", arguments: `{"title":"ship it","priority":"low"}`},
	)
	if err != nil {
		return err
	}
	return converse(ctx, "file:"+dir,
		call{why: "The state is as it was left.", tool: "get_state", arguments: `{}`},
		call{why: "Revision 2 was the mistake.", tool: "diff_state", arguments: `{"from":1,"to":2}`},
		call{why: "That one call is undone.", tool: "rollback_state", arguments: `{"undo_revision":2}`},
		call{why: "The lost task is back, and the later one is kept.", tool: "get_state", arguments: `{}`},
	)
}

// converse starts a server, makes the calls, and kills it.
func converse(ctx context.Context, storeURL string, calls ...call) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := exec.CommandContext(ctx, self, storeURL)
	server.Stderr = os.Stderr
	session, err := mcp.NewClient(&mcp.Implementation{Name: "demo"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	fmt.Println("The server starts.")
	for _, c := range calls {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.arguments)})
		if err != nil {
			return err
		}
		fmt.Printf("  %s\n    > %s %s\n    < %s\n", c.why, c.tool, c.arguments, result.Content[0].(*mcp.TextContent).Text)
		if result.IsError != c.refused {
			return errors.New("that was not supposed to happen")
		}
	}
	fmt.Println("The server is killed.")
	return server.Process.Kill()
}
