package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
)

func getState(t *trial) {
	url := onSQLite.url(t)
	t.open(url, t.kept()).fill(session)
	want := fmt.Sprintf(`{"session_id":%q,"revision":%d,"state":%s}`, session, t.kept(), payload(t.kept()))
	asking := func(server *process) side {
		return func() time.Duration {
			got, elapsed := server.call("get_state", object{})
			expect(t, "the reply", string(got), want)
			return elapsed
		}
	}
	times := t.race(asking(t.connect(testkit.Self(t, "serve-state", url))), asking(t.connect(testkit.Self(t, "serve-constant", want))))
	t.report("`get_state`", "a tool that returns a constant", times[0], times[1], atMost(1.3))
}

func newServer() *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
}

func serveState(url string) error {
	ctx, server := context.Background(), newServer()
	states, err := mcpstate.Open[project](ctx, url, nil)
	if err != nil {
		return err
	}
	defer states.Close()
	if _, err := gosdk.Register(server, states, nil); err != nil {
		return err
	}
	return server.Run(ctx, &mcp.StdioTransport{})
}

// serveConstant uses a raw handler, for which the SDK validates nothing.
func serveConstant(reply string) error {
	server, structured := newServer(), json.RawMessage(reply)
	server.AddTool(&mcp.Tool{Name: "get_state", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: reply}}, StructuredContent: structured}, nil
		})
	return server.Run(context.Background(), &mcp.StdioTransport{})
}
