// Package mcpstate gives an MCP server durable, typed, rewindable state.
//
// A [Manager] keeps one value of your type for each session. Every write is
// validated, becomes a numbered revision, and is durable before it returns:
//
//	states, err := mcpstate.Open[Project](ctx, "file:state", nil)
//	...
//	snap, err := states.Update(ctx, "default", func(p *Project) error {
//		p.Tasks = append(p.Tasks, task)
//		return nil
//	}, nil)
//
// Four words explain the rest:
//
//   - An owner is an authenticated user; see [Manager.ForOwner].
//   - A session is one line of an owner's work: a state, its history, turns and
//     traces. It has nothing to do with a transport connection.
//   - A revision is one saved value of the state, numbered from 1. Revision 0 is
//     the initial value.
//   - A checkpoint is a named copy of a revision, which retention never removes.
//
// T is stored as JSON, and its validate tags are those of go-playground/validator.
// The tags mcpstate:"hidden" and mcpstate:"readonly" keep a field from a model; see
// [Manager.ForModel]. [Manager.Adopt] takes over a program's old state.json.
// [Manager.UndoRevision] takes back one change and keeps the later ones.
//
// The memory: and file: backends are always linked. Import the others from
// under [github.com/mcpstate/mcpstate/store] for their side effect.
// Package [github.com/mcpstate/mcpstate/mcpadapter] serves a manager as
// MCP tools, and its bindings gosdk and mcpgo make tools of your own handlers.
// Package [github.com/mcpstate/mcpstate/task] adds tools that outlive a request
// or need approval, and [github.com/mcpstate/mcpstate/statetest] is for unit tests.
package mcpstate
