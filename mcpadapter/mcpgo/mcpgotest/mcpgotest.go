// Package mcpgotest calls a server of github.com/mark3labs/mcp-go from a test, as
// a given owner. It opens no socket, so it works inside [testing/synctest].
package mcpgotest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/internal/toolresult"
)

// Connect returns an initialized client of s, and closes it when the test ends.
// Each of its requests arrives as if HTTP middleware had passed owner to
// [mcpadapter.WithOwner]. If owner is empty, the client is the local user, as on
// stdio. The options are the SDK's, such as client.WithElicitationHandler.
func Connect(t testing.TB, s *server.MCPServer, owner string, opts ...client.ClientOption) *client.Client {
	t.Helper()
	if s == nil {
		t.Fatal("mcpgotest: the server is nil")
	}
	// Only this constructor passes the handlers in opts on to the transport.
	c, err := client.NewInProcessClientWithOptions(s, opts...)
	if err != nil {
		t.Fatalf("mcpgotest: make the client: %v", err)
	}
	if owner != "" {
		c = client.NewClient(ownerTransport{c.GetTransport(), owner}, opts...)
	}
	t.Cleanup(func() { c.Close() })
	if err := c.Start(t.Context()); err != nil {
		t.Fatalf("mcpgotest: start the client: %v", err)
	}
	hello := mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "mcpgotest", Version: "1"}}}
	if _, err := c.Initialize(t.Context(), hello); err != nil {
		t.Fatalf("mcpgotest: initialize the client: %v", err)
	}
	return c
}

// Call calls a tool with arguments, which may be nil, a struct, a map or a
// json.RawMessage. If the tool fails, the error has the text that a model would
// read. Otherwise Call decodes the JSON of the result, and ends the test if it
// does not fit Out. If Out is string, it returns the result's text as it is.
// For a tool of AddTool or AddReadTool, give the Out of its handler.
func Call[Out any](t testing.TB, c *client.Client, tool string, arguments any) (out Out, err error) {
	t.Helper()
	result, err := c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: arguments}})
	if err != nil {
		return out, err
	}
	var texts []string
	for _, content := range result.Content {
		if text, ok := mcp.AsTextContent(content); ok {
			texts = append(texts, text.Text)
		}
	}
	text := strings.Join(texts, "\n")
	if result.IsError {
		return out, errors.New(text)
	}
	if out, err = toolresult.Decode[Out](text, result.StructuredContent); err != nil {
		t.Fatalf("mcpgotest: decode the result of %s: %v; its text is %q", tool, err, text)
	}
	return out, nil
}

// An ownerTransport names the owner in the context of each message. The
// in-process transport hands that context to the server.
type ownerTransport struct {
	transport.Interface
	owner string
}

func (t ownerTransport) context(ctx context.Context) context.Context {
	// net/http sets this key, and a request that has it is never Caller.Local.
	ctx = context.WithValue(ctx, http.ServerContextKey, new(http.Server))
	return mcpadapter.WithOwner(ctx, t.owner)
}

func (t ownerTransport) Start(ctx context.Context) error {
	return t.Interface.Start(t.context(ctx))
}

func (t ownerTransport) SendRequest(ctx context.Context, request transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	return t.Interface.SendRequest(t.context(ctx), request)
}

func (t ownerTransport) SendNotification(ctx context.Context, notification mcp.JSONRPCNotification) error {
	return t.Interface.SendNotification(t.context(ctx), notification)
}
