// Package mcpgo adds the tools, resources and prompts of a [mcpstate.Manager] to
// a server of github.com/mark3labs/mcp-go.
//
// Call [Register], and then [AddTool] for each tool of your own:
//
//	tools, err := mcpgo.Register(s, states, &mcpadapter.Options{Tools: mcpadapter.LookAndUndo()})
//	...
//	err = mcpgo.AddTool(tools, mcp.NewTool("add_task", mcp.WithDescription("Add a task.")), addTask)
//
// Package [github.com/mcpstate/mcpstate/mcpadapter/mcpgo/mcpgotest] calls them from a test.
//
// The SDK does not handle tokens, so the HTTP middleware that authenticates a
// request names its owner with [mcpadapter.WithOwner]. To let clients subscribe
// to resources, make the server with server.WithResourceCapabilities(true, …).
package mcpgo

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
)

// Tools is what [Register] added to a server.
type Tools[T any] struct {
	link[T]
	adapter  *mcpadapter.Adapter[T]
	server   *server.MCPServer
	logger   *slog.Logger
	sessions sync.Map // the set of sessions that are registered with the server
}

// Register adds the tools, resources and prompts of states to a server, before
// it serves. If one of their names is taken, it adds nothing and returns an
// [mcpstate.ErrExists].
func Register[T any](s *server.MCPServer, states *mcpstate.Manager[T], opts *mcpadapter.Options) (*Tools[T], error) {
	if s == nil {
		return nil, fmt.Errorf("%w: the server is nil", mcpstate.ErrInvalid)
	}
	adapter, err := mcpadapter.New(states, opts)
	if err != nil {
		return nil, err
	}
	t := &Tools[T]{adapter: adapter, server: s, logger: slog.New(slog.DiscardHandler)}
	if opts != nil && opts.Logger != nil {
		t.logger = opts.Logger
	}
	if err := adapter.CheckNames(namesOf(s, t.logger)); err != nil {
		return nil, err
	}
	t.addHooks()
	t.link = t.bind()
	if opts != nil && opts.Trace != mcpadapter.TraceNone {
		s.Use(t.trace)
	}
	for _, tool := range adapter.Tools() {
		addTool(s, tool)
	}
	for _, resource := range adapter.Resources() {
		addResource(s, resource)
	}
	for _, prompt := range adapter.Prompts() {
		addPrompt(s, prompt)
	}
	return t, nil
}

// Session is for your own tool handlers. It returns the manager that is confined
// to the request's caller, and the request's session_id argument, or else
// "default". It applies the rate limit and Options.Authorize.
//
// [mcpadapter.Adapter.Session] says what each kind of caller's manager can reach.
func (t *Tools[T]) Session(ctx context.Context, req mcp.CallToolRequest) (*mcpstate.Manager[T], string, error) {
	return t.adapter.Session(ctx, describe(ctx, req))
}

// ResourceSession is [Tools.Session] for your own resource handlers. The session
// is the session_id in the query of the resource's URI, or else "default".
func (t *Tools[T]) ResourceSession(ctx context.Context, req mcp.ReadResourceRequest) (*mcpstate.Manager[T], string, error) {
	return t.adapter.Session(ctx, mcpadapter.Request{Caller: callerOf(ctx, req.Header), Kind: mcpadapter.KindResource, Name: req.Params.URI})
}

// PromptSession is [Tools.Session] for your own prompt handlers.
func (t *Tools[T]) PromptSession(ctx context.Context, req mcp.GetPromptRequest) (*mcpstate.Manager[T], string, error) {
	arguments, _ := json.Marshal(req.Params.Arguments) // strings always encode
	return t.adapter.Session(ctx, mcpadapter.Request{Caller: callerOf(ctx, req.Header), Kind: mcpadapter.KindPrompt, Name: req.Params.Name, Arguments: arguments})
}

// Owner returns the owner of a request, given its Header, to give to ForOwner of
// another manager. It is empty for the local user. An anonymous caller is
// [mcpstate.ErrDenied].
func (t *Tools[T]) Owner(ctx context.Context, header http.Header) (string, error) {
	return t.adapter.Owner(ctx, callerOf(ctx, header))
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
func (t *Tools[T]) Link(session string, artifact mcpstate.Artifact) (mcp.ResourceLink, error) {
	content, err := t.adapter.Link(session, artifact)
	if err != nil {
		return mcp.ResourceLink{}, err
	}
	return linkTo(content), nil
}

func linkTo(content mcpadapter.Content) mcp.ResourceLink {
	link := mcp.NewResourceLink(content.URI, content.Name, "", content.MIMEType)
	link.Size = &content.Size
	return link
}

// Explain returns an error of the manager as a model should read it: with the next
// step, and without the store's own words, which can hold addresses. Use it on what
// a handler that calls [Tools.Session] returns. It is nil if err is.
func (t *Tools[T]) Explain(err error) error { return t.adapter.Explain(err) }

// Close ends the subscriptions to resources, as closing the manager also does,
// and waits for their goroutines. It always returns nil.
func (t *Tools[T]) Close() error { return t.adapter.Close() }

// callerOf returns what the transport knows of a request's sender. Only the SDK's
// stdio and in-process sessions are local. The ID "stdio" alone does not prove
// that, because an HTTP client can choose the ID of its session.
func callerOf(ctx context.Context, header http.Header) mcpadapter.Caller {
	caller := mcpadapter.Caller{Header: header}
	switch session := server.ClientSessionFromContext(ctx).(type) {
	case nil, server.SessionWithStreamableHTTPConfig:
	case *server.InProcessSession:
		caller.Local = len(header) == 0
	default:
		caller.Local = len(header) == 0 && session.SessionID() == "stdio"
	}
	return caller
}

// describe turns a tool call into the form that the adapter takes.
func describe(ctx context.Context, req mcp.CallToolRequest) mcpadapter.Request {
	arguments := req.Params.RawArguments
	if len(arguments) == 0 && req.Params.Arguments != nil {
		// Go code built this request, so it has only decoded arguments.
		var err error
		if arguments, err = json.Marshal(req.Params.Arguments); err != nil {
			arguments = json.RawMessage("false") // the adapter refuses what is not an object
		}
	}
	return mcpadapter.Request{Caller: callerOf(ctx, req.Header), Kind: mcpadapter.KindTool, Name: req.Params.Name, Arguments: arguments}
}

func addResource(s *server.MCPServer, resource mcpadapter.Resource) {
	s.AddResourceTemplate(mcp.NewResourceTemplate(resource.URITemplate, resource.Name,
		mcp.WithTemplateTitle(resource.Title),
		mcp.WithTemplateDescription(resource.Description),
		mcp.WithTemplateMIMEType(resource.MIMEType),
	), func(ctx context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		content, err := resource.ReadContent(ctx, callerOf(ctx, req.Header), req.Params.URI)
		if err != nil {
			return nil, server.NewHandlerError(protocolError{err})
		}
		if content.Blob != nil {
			blob := base64.StdEncoding.EncodeToString(content.Blob)
			return []mcp.ResourceContents{mcp.BlobResourceContents{URI: content.URI, MIMEType: content.MIMEType, Blob: blob}}, nil
		}
		return []mcp.ResourceContents{mcp.TextResourceContents{URI: content.URI, MIMEType: content.MIMEType, Text: content.Text}}, nil
	})
}

func addPrompt(s *server.MCPServer, prompt mcpadapter.Prompt) {
	listed := mcp.Prompt{Name: prompt.Name, Title: prompt.Title, Description: prompt.Description}
	for _, a := range prompt.Arguments {
		listed.Arguments = append(listed.Arguments, mcp.PromptArgument{Name: a.Name, Description: a.Description})
	}
	s.AddPrompt(listed, func(ctx context.Context, req mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		text, err := prompt.Get(ctx, callerOf(ctx, req.Header), req.Params.Arguments)
		if err != nil {
			return nil, server.NewHandlerError(protocolError{err})
		}
		return mcp.NewGetPromptResult(prompt.Description, []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent(text))}), nil
	})
}

// A protocolError gives an error the JSON-RPC code that says whose fault it is.
type protocolError struct{ error }

func (e protocolError) Unwrap() error { return e.error }

func (e protocolError) JSONRPCError() mcp.JSONRPCError {
	code := mcp.INTERNAL_ERROR
	if errors.Is(e, mcpstate.ErrNotFound) || errors.Is(e, mcpstate.ErrInvalid) || errors.Is(e, mcpstate.ErrDenied) {
		code = mcp.INVALID_PARAMS
	}
	return mcp.JSONRPCError{Error: mcp.JSONRPCErrorDetails{Code: code, Message: e.Error()}}
}
