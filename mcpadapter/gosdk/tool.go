package gosdk

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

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
// tool gives the name, the description and any annotations, but no schemas. The
// tool counts as destructive unless its annotations say otherwise. A name that the
// server had at [Register], or got from these tools, is [mcpstate.ErrExists].
func AddTool[T, In, Out any](tools *Tools[T], tool *mcp.Tool, handler func(context.Context, *T, In) (Out, error)) error {
	return addHandler(tools, tool, false, handler)
}

// AddReadTool is [AddTool] for a tool that only reads. The handler runs once, on a
// copy of the state, and session_id is the only argument that is added.
func AddReadTool[T, In, Out any](tools *Tools[T], tool *mcp.Tool, handler func(context.Context, *T, In) (Out, error)) error {
	return addHandler(tools, tool, true, handler)
}

func addHandler[T, In, Out any](tools *Tools[T], given *mcp.Tool, readOnly bool, handler func(context.Context, *T, In) (Out, error)) error {
	if tools == nil || given == nil {
		return fmt.Errorf("%w: the tools or the tool is nil", mcpstate.ErrInvalid)
	}
	if given.InputSchema != nil || given.OutputSchema != nil {
		return fmt.Errorf("%w: the tool %q has a schema, which would not be enforced; "+
			"remove InputSchema and OutputSchema, and make the arguments fields of the handler's struct", mcpstate.ErrInvalid, given.Name)
	}
	var hints mcp.ToolAnnotations
	if given.Annotations != nil {
		hints = *given.Annotations
	}
	if hints.ReadOnlyHint && !readOnly {
		return fmt.Errorf("%w: the tool %q is marked as read-only; add it with AddReadTool", mcpstate.ErrInvalid, given.Name)
	}
	tool, err := mcpadapter.NewTool(tools.adapter, mcpadapter.Tool{
		Name:        given.Name,
		ReadOnly:    readOnly,
		Destructive: hints.DestructiveHint == nil || *hints.DestructiveHint,
		Idempotent:  hints.IdempotentHint,
	}, handler)
	if err == nil {
		serveTool(tools.server, *given, hints, tool)
	}
	return err
}

func addTool(server *mcp.Server, tool mcpadapter.Tool) {
	serveTool(server, mcp.Tool{Name: tool.Name, Title: tool.Title, Description: tool.Description}, mcp.ToolAnnotations{Title: tool.Title}, tool)
}

// serveTool completes a listing with the schemas and hints of tool, and adds it.
func serveTool(server *mcp.Server, listed mcp.Tool, hints mcp.ToolAnnotations, tool mcpadapter.Tool) {
	hints.ReadOnlyHint, hints.DestructiveHint, hints.IdempotentHint = tool.ReadOnly, &tool.Destructive, tool.Idempotent
	if hints.OpenWorldHint == nil {
		hints.OpenWorldHint = &tool.OpenWorld
	}
	listed.Annotations, listed.InputSchema = &hints, tool.InputSchema
	if tool.OutputSchema != nil {
		listed.OutputSchema = tool.OutputSchema
	}
	server.AddTool(&listed, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		caller, err := callerOf(ctx, req)
		if err != nil {
			return errorResult(err), nil
		}
		e := exchangeOf(req)
		reply, content, err := tool.CallWithContent(host.WithExchange(ctx, e), caller, req.Params.Arguments)
		if err != nil {
			return interrupted(e, err)
		}
		if created, ok := ctx.Value(createdKey{}).(**host.Task); ok {
			*created = e.Task
		}
		return resultOf(reply, tool.OutputSchema != nil || e.Structured, content, req.ProtocolVersion()), nil
	})
}

func errorResult(err error) *mcp.CallToolResult {
	result := &mcp.CallToolResult{}
	result.SetError(err)
	return result
}

func resultOf(reply json.RawMessage, structured bool, content *mcpadapter.Content, protocolVersion string) *mcp.CallToolResult {
	result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(reply)}}}
	switch {
	case content == nil:
	case content.Blob != nil:
		result.Content = append(result.Content, &mcp.ImageContent{MIMEType: content.MIMEType, Data: content.Blob})
	case toolresult.TakesLinks(protocolVersion):
		result.Content = append(result.Content, linkTo(*content))
	}
	if structured {
		result.StructuredContent = reply
	}
	return result
}
