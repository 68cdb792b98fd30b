// Package gosdktest calls a server of the official Go SDK from a test, as a
// given owner. It opens no socket, so it works inside [testing/synctest].
package gosdktest

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate/mcpadapter/internal/toolresult"
)

// Connect returns a client of server, and closes it when the test ends. Each of
// its requests carries a verified token whose UserID is owner. If owner is empty,
// the client is the local user, as on stdio.
func Connect(t testing.TB, server *mcp.Server, owner string) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "gosdktest", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), Transport(t, server, owner), nil)
	if err != nil {
		t.Fatalf("gosdktest: connect the client: %v", err)
	}
	t.Cleanup(func() { session.Close() })
	return session
}

// Transport is [Connect] for a client that you make yourself, such as one with
// handlers for resource updates or elicitation. It serves one connection, which
// ends with the test.
func Transport(t testing.TB, server *mcp.Server, owner string) mcp.Transport {
	t.Helper()
	if server == nil {
		t.Fatal("gosdktest: the server is nil")
	}
	clientEnd, serverEnd := net.Pipe()
	var transport mcp.Transport = &mcp.IOTransport{Reader: serverEnd, Writer: serverEnd}
	if owner != "" {
		transport = ownerTransport{transport, owner}
	}
	session, err := server.Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatalf("gosdktest: connect the server: %v", err)
	}
	t.Cleanup(func() {
		clientEnd.Close()
		_ = session.Wait() // its error is only that the client has gone
	})
	return &mcp.IOTransport{Reader: clientEnd, Writer: clientEnd}
}

// Call calls a tool with arguments, which may be nil, a struct, a map or a
// json.RawMessage. If the tool fails, the error has the text that a model would
// read. Otherwise Call decodes the JSON of the result, and ends the test if it
// does not fit Out. If Out is string, it returns the result's text as it is.
// For a tool of AddTool or AddReadTool, give the Out of its handler.
func Call[Out any](t testing.TB, client *mcp.ClientSession, tool string, arguments any) (out Out, err error) {
	t.Helper()
	result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return out, err
	}
	var texts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	text := strings.Join(texts, "\n")
	if result.IsError {
		return out, errors.New(text)
	}
	if out, err = toolresult.Decode[Out](text, result.StructuredContent); err != nil {
		t.Fatalf("gosdktest: decode the result of %s: %v; its text is %q", tool, err, text)
	}
	return out, nil
}

// An ownerTransport gives each request a token, as the SDK's HTTP transport does
// behind auth.RequireBearerToken.
type ownerTransport struct {
	mcp.Transport
	owner string
}

func (t ownerTransport) Connect(ctx context.Context) (mcp.Connection, error) {
	conn, err := t.Transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return ownerConn{conn, t.owner}, nil
}

type ownerConn struct {
	mcp.Connection
	owner string
}

func (c ownerConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok {
		request.Extra = &mcp.RequestExtra{TokenInfo: &auth.TokenInfo{UserID: c.owner}}
	}
	return message, err
}
