// Command stateful is the server of ../bare, with state in files and the default tools.
package main

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
)

type note struct {
	Text string `json:"text"`
}

func main() { log.Fatal(run(context.Background())) }

func run(ctx context.Context) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "stateful"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, note, error) {
		return nil, in, nil
	})
	states, err := mcpstate.Open[note](ctx, "file:state", nil)
	if err != nil {
		return err
	}
	defer states.Close()
	if _, err := gosdk.Register(server, states, nil); err != nil {
		return err
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}
