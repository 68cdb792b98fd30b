package mcpgo

import (
	"context"
	"encoding/base64"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/internal/toolresult"
)

// AddTool adds a tool of your own that changes the state. The handler gets the
// state of the caller's session, and what it leaves there is validated and stored.
// If it returns an error, nothing is stored and the model reads the error. Like
// the callback of [mcpstate.Manager.Update], it runs again if another process
// wrote first, so it should do nothing but change the state and compute Out.
// For a tool that sends mail, takes minutes or needs approval, see package
// [github.com/mcpstate/mcpstate/task]. For one that saves an artifact or builds
// the SDK's own result, write an ordinary handler that calls [Tools.Session].
//
// The tool's arguments are the fields of the struct In, which are required unless
// they are pointers or are tagged omitempty or omitzero. Their validate tags are
// checked, and their jsonschema tags describe them. The tool also takes
// session_id, reasoning, expected_revision and idempotency_key, and a repeated
// key gets the first Out again. A string Out is sent as text. Any other is sent as
// JSON without its hidden fields, under "result" if it is not an object. An
// [mcpstate.Artifact], such as one that the state holds, is also sent as a resource link,
// for which the options must offer get_artifact.
//
// The options that bind the tools of mcpstate bind this one too, but for Prefix
// and ReadOnly. To learn who is calling, see [mcpadapter.AccessFromContext].
//
// tool gives the name, the description and any annotations, but no arguments or
// schemas. The tool counts as destructive unless its annotations say otherwise. A
// name that the server already has is [mcpstate.ErrExists].
func AddTool[T, In, Out any](tools *Tools[T], tool mcp.Tool, handler func(context.Context, *T, In) (Out, error)) error {
	if hint := tool.Annotations.ReadOnlyHint; hint != nil && *hint {
		return fmt.Errorf("%w: the tool %q is marked as read-only; add it with AddReadTool", mcpstate.ErrInvalid, tool.Name)
	}
	// mcp.NewTool sets this for every tool, but such a handler only changes the state.
	tool.Annotations.OpenWorldHint = new(false)
	return addHandler(tools, tool, false, handler)
}

// AddReadTool is [AddTool] for a tool that only reads. The handler runs once, on a
// copy of the state, and session_id is the only argument that is added. It may call
// an outside service, so the tool keeps its open-world hint, which mcp.NewTool sets.
func AddReadTool[T, In, Out any](tools *Tools[T], tool mcp.Tool, handler func(context.Context, *T, In) (Out, error)) error {
	return addHandler(tools, tool, true, handler)
}

func addHandler[T, In, Out any](tools *Tools[T], given mcp.Tool, readOnly bool, handler func(context.Context, *T, In) (Out, error)) error {
	switch {
	case tools == nil:
		return fmt.Errorf("%w: the tools are nil", mcpstate.ErrInvalid)
	case len(given.InputSchema.Properties) > 0 || given.RawInputSchema != nil || given.OutputSchema.Type != "" || given.RawOutputSchema != nil:
		return fmt.Errorf("%w: the tool %q has a schema, which would not be enforced; "+
			"remove the options such as WithString, and make the arguments fields of the handler's struct", mcpstate.ErrInvalid, given.Name)
	case tools.server.GetTool(given.Name) != nil:
		return fmt.Errorf("%w: the server has a tool %q; choose another name", mcpstate.ErrExists, given.Name)
	}
	hints := given.Annotations
	tool, err := mcpadapter.NewTool(tools.adapter, mcpadapter.Tool{
		Name:        given.Name,
		ReadOnly:    readOnly,
		Destructive: hints.DestructiveHint == nil || *hints.DestructiveHint,
		Idempotent:  hints.IdempotentHint != nil && *hints.IdempotentHint,
	}, handler)
	if err == nil {
		serveTool(tools.server, given, tool)
	}
	return err
}

func addTool(s *server.MCPServer, tool mcpadapter.Tool) {
	serveTool(s, mcp.Tool{Name: tool.Name, Title: tool.Title, Description: tool.Description, Annotations: mcp.ToolAnnotation{Title: tool.Title}}, tool)
}

// serveTool completes a listing with the schemas and hints of tool, and adds it.
func serveTool(s *server.MCPServer, listed mcp.Tool, tool mcpadapter.Tool) {
	hints := &listed.Annotations
	hints.ReadOnlyHint, hints.DestructiveHint, hints.IdempotentHint = &tool.ReadOnly, &tool.Destructive, &tool.Idempotent
	if hints.OpenWorldHint == nil {
		hints.OpenWorldHint = &tool.OpenWorld
	}
	listed.InputSchema, listed.RawInputSchema, listed.RawOutputSchema = mcp.ToolInputSchema{}, tool.InputSchema, tool.OutputSchema
	s.AddTool(listed, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		request, e := describe(ctx, req), exchangeOf(ctx, req)
		reply, content, err := tool.CallWithContent(host.WithExchange(ctx, e), request.Caller, request.Arguments)
		if err != nil {
			return interrupted(e, err)
		}
		result := mcp.NewToolResultText(string(reply))
		if tool.OutputSchema != nil || e.Structured {
			result = mcp.NewToolResultStructured(reply, string(reply))
		}
		switch {
		case content == nil:
		case content.Blob != nil:
			result.Content = append(result.Content, mcp.NewImageContent(base64.StdEncoding.EncodeToString(content.Blob), content.MIMEType))
		case toolresult.TakesLinks(server.RequestProtocolVersion(ctx)):
			result.Content = append(result.Content, linkTo(*content))
		}
		return result, nil
	})
}
