// Package gosdk adds the tools, resources and prompts of a [mcpstate.Manager] to
// a server of the official Go SDK, github.com/modelcontextprotocol/go-sdk.
//
// Call [Register], and then [AddTool] for each tool of your own:
//
//	tools, err := gosdk.Register(server, states, &mcpadapter.Options{Tools: mcpadapter.LookAndUndo()})
//	...
//	err = gosdk.AddTool(tools, &mcp.Tool{Name: "add_task", Description: "Add a task."}, addTask)
//
// Package [github.com/mcpstate/mcpstate/mcpadapter/gosdk/gosdktest] calls them from a test.
//
// A caller's owner is the UserID of the token that auth.RequireBearerToken
// verified. To let clients subscribe to resources, see [WithSubscriptions].
package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/mcpadapter"
)

// Tools is what [Register] added to a server.
type Tools[T any] struct {
	link[T]
	adapter *mcpadapter.Adapter[T]
	server  *mcp.Server
	traced  bool

	_ incomparable.Mark
}

// Register adds the tools, resources and prompts of states to a server, before
// it serves. If one of their names is taken, it adds nothing and returns an
// [mcpstate.ErrExists].
//
// To learn the names, Register connects to the server in memory and lists them,
// so call it before adding middleware that would refuse that. It also checks that
// it recognizes this connection as local. If a later SDK prevents that, Register
// returns an [errors.ErrUnsupported] rather than treat stdio users as anonymous.
func Register[T any](server *mcp.Server, states *mcpstate.Manager[T], opts *mcpadapter.Options) (*Tools[T], error) {
	if server == nil {
		return nil, fmt.Errorf("%w: the server is nil", mcpstate.ErrInvalid)
	}
	adapter, err := mcpadapter.New(states, opts)
	if err != nil {
		return nil, err
	}
	taken, err := probe(server)
	if err != nil {
		return nil, err
	}
	if err := adapter.CheckNames(taken); err != nil {
		return nil, err
	}
	t := &Tools[T]{adapter: adapter, server: server, traced: opts != nil && opts.Trace != mcpadapter.TraceNone}
	t.link = t.bind()
	server.AddSendingMiddleware(t.noteAcknowledgement)
	server.AddReceivingMiddleware(t.middleware)
	for _, tool := range adapter.Tools() {
		addTool(server, tool)
	}
	for _, resource := range adapter.Resources() {
		addResource(server, resource)
	}
	for _, prompt := range adapter.Prompts() {
		addPrompt(server, prompt)
	}
	return t, nil
}

// Session is for your own tool, resource and prompt handlers. It returns the
// manager that is confined to the request's caller, and the request's session:
// its session_id argument, or that query parameter of a resource's URI, or else
// "default". It applies the rate limit and Options.Authorize, and marks a
// resource's contents as private to caches.
//
// [mcpadapter.Adapter.Session] says what each kind of caller's manager can reach.
func (t *Tools[T]) Session(ctx context.Context, req mcp.Request) (*mcpstate.Manager[T], string, error) {
	request, err := describe(ctx, req)
	if err != nil {
		return nil, "", err
	}
	markPrivate(ctx)
	return t.adapter.Session(ctx, request)
}

// Owner returns the owner of a request, to give to ForOwner of another manager.
// It is empty for the local user. An anonymous caller is [mcpstate.ErrDenied].
func (t *Tools[T]) Owner(ctx context.Context, req mcp.Request) (string, error) {
	request, err := describe(ctx, req)
	if err != nil {
		return "", err
	}
	markPrivate(ctx)
	return t.adapter.Owner(ctx, request.Caller)
}

// SetRule sets a rule over the state before a change, the state after it, and the
// caller. It runs inside every write that a request makes: by the tools of
// mcpstate, by those of [AddTool], or through the manager of [Tools.Session]. An
// error refuses the write, and the model reads it. [mcpstate.Manager.WithRule] says
// what it sees of a fork or a delete.
func (t *Tools[T]) SetRule(rule func(ctx context.Context, access mcpadapter.Access, before, after T) error) {
	t.adapter.SetRule(rule)
}

// Link returns a resource link to an artifact, for the result of a handler that has
// called [Tools.Session]. The link grants nothing: a client reads it as its own caller,
// past Options.Authorize. The options must offer get_artifact.
func (t *Tools[T]) Link(session string, artifact mcpstate.Artifact) (*mcp.ResourceLink, error) {
	content, err := t.adapter.Link(session, artifact)
	if err != nil {
		return nil, err
	}
	return linkTo(content), nil
}

func linkTo(content mcpadapter.Content) *mcp.ResourceLink {
	return &mcp.ResourceLink{URI: content.URI, Name: content.Name, MIMEType: content.MIMEType, Size: &content.Size}
}

// Explain returns an error of the manager as a model should read it: with the next
// step, and without the store's own words, which can hold addresses. Use it on what
// a handler that calls [Tools.Session] returns. It is nil if err is.
func (t *Tools[T]) Explain(err error) error { return t.adapter.Explain(err) }

// Close ends the subscriptions to resources, as closing the manager also does,
// and waits for their goroutines. It always returns nil.
func (t *Tools[T]) Close() error { return t.adapter.Close() }

// describe turns a request into the form that the adapter takes.
func describe(ctx context.Context, req mcp.Request) (request mcpadapter.Request, err error) {
	switch req := req.(type) {
	case *mcp.CallToolRequest:
		if req != nil && req.Params != nil {
			request = mcpadapter.Request{Kind: mcpadapter.KindTool, Name: req.Params.Name, Arguments: req.Params.Arguments}
		}
	case *mcp.ReadResourceRequest:
		if req != nil && req.Params != nil {
			request = mcpadapter.Request{Kind: mcpadapter.KindResource, Name: req.Params.URI}
		}
	case *mcp.GetPromptRequest:
		if req != nil && req.Params != nil {
			request = mcpadapter.Request{Kind: mcpadapter.KindPrompt, Name: req.Params.Name}
			request.Arguments, _ = json.Marshal(req.Params.Arguments) // strings always encode
		}
	}
	if request.Kind == "" {
		return request, fmt.Errorf("%w: this needs the request that a tool, resource or prompt handler was given", mcpstate.ErrInvalid)
	}
	request.Caller, err = callerOf(ctx, req)
	return request, err
}

func addResource(server *mcp.Server, resource mcpadapter.Resource) {
	server.AddResourceTemplate(&mcp.ResourceTemplate{
		URITemplate: resource.URITemplate,
		Name:        resource.Name,
		Title:       resource.Title,
		Description: resource.Description,
		MIMEType:    resource.MIMEType,
	}, func(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		caller, err := callerOf(ctx, req)
		if err != nil {
			return nil, protocolError(err)
		}
		content, err := resource.ReadContent(ctx, caller, req.Params.URI)
		if err != nil {
			return nil, protocolError(err)
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{MIMEType: content.MIMEType, Text: content.Text, Blob: content.Blob}}}, nil
	})
}

func addPrompt(server *mcp.Server, prompt mcpadapter.Prompt) {
	listed := &mcp.Prompt{Name: prompt.Name, Title: prompt.Title, Description: prompt.Description}
	for _, a := range prompt.Arguments {
		listed.Arguments = append(listed.Arguments, &mcp.PromptArgument{Name: a.Name, Description: a.Description})
	}
	server.AddPrompt(listed, func(ctx context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		caller, err := callerOf(ctx, req)
		if err != nil {
			return nil, protocolError(err)
		}
		text, err := prompt.Get(ctx, caller, req.Params.Arguments)
		if err != nil {
			return nil, protocolError(err)
		}
		return &mcp.GetPromptResult{
			Description: prompt.Description,
			Messages:    []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}},
		}, nil
	})
}

// protocolError gives an error the JSON-RPC code that says whose fault it is.
func protocolError(err error) error {
	code := int64(jsonrpc.CodeInternalError)
	if errors.Is(err, mcpstate.ErrNotFound) || errors.Is(err, mcpstate.ErrInvalid) || errors.Is(err, mcpstate.ErrDenied) {
		code = jsonrpc.CodeInvalidParams
	}
	return &jsonrpc.Error{Code: code, Message: err.Error()}
}
