package gosdk_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
)

func ExampleRegister() {
	type Counter struct {
		Count int `json:"count"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Counter](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	server := mcp.NewServer(&mcp.Implementation{Name: "counter"}, gosdk.WithSubscriptions(nil))
	tools, err := gosdk.Register(server, states, nil)
	if err != nil {
		log.Fatal(err)
	}
	err = gosdk.AddTool(tools, &mcp.Tool{Name: "count"}, func(_ context.Context, c *Counter, _ struct{}) (*Counter, error) {
		c.Count++
		return c, nil
	})
	if err != nil {
		log.Fatal(err)
	}

	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	client, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for _, name := range []string{"count", "get_state"} {
		result, err := client.CallTool(ctx, &mcp.CallToolParams{Name: name})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	}
	// Output:
	// {"count":1}
	// {"session_id":"default","revision":1,"state":{"count":1}}
}

// A tool that saves an artifact is an ordinary handler of the SDK, because a handler of
// AddTool may run more than once.
func ExampleTools_Link() {
	type Project struct {
		Tasks []string `json:"tasks"`
	}
	ctx := context.Background()
	states, err := mcpstate.Open[Project](ctx, "memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer states.Close()

	server := mcp.NewServer(&mcp.Implementation{Name: "reports"}, nil)
	tools, err := gosdk.Register(server, states, &mcpadapter.Options{Tools: append(mcpadapter.LookAndUndo(), "get_artifact")})
	if err != nil {
		log.Fatal(err)
	}
	mcp.AddTool(server, &mcp.Tool{Name: "report"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		mine, session, err := tools.Session(ctx, req)
		if err != nil {
			return nil, nil, err
		}
		saved, err := mine.SaveArtifact(ctx, session, "report.txt", strings.NewReader("All is well."), nil)
		if err != nil {
			return nil, nil, tools.Explain(err)
		}
		link, err := tools.Link(session, saved)
		if err != nil {
			return nil, nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{link}}, nil, nil
	})

	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	client, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	result, err := client.CallTool(ctx, &mcp.CallToolParams{Name: "report"})
	if err != nil {
		log.Fatal(err)
	}
	uri := result.Content[0].(*mcp.ResourceLink).URI
	read, err := client.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(uri, read.Contents[0].Text)
	// Output: mcpstate://sessions/default/artifacts/report.txt/1 All is well.
}
