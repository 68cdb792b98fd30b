package mcpadapter

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

var stateGroup = group{
	name:  GroupState,
	tools: []*tool{getStateTool, saveStateTool, patchStateTool},
	resources: []*resource{
		{name: "state", title: "Session state", description: "A session's current state and revision.", reads: getStateTool},
	},
	prompts: []*prompt{resumePrompt},
}

var getStateTool = &tool{
	title: "Get state",
	description: "Read the session's state and revision: all, a path, or a query's matches. " +
		"A large value comes as an outline or in pages.",
	operation: implement(operation{name: "get_state", readOnly: true}, getState),
}

type getStateArguments struct {
	inSession
	Path       string   `json:"path,omitzero" doc:"A JSON Pointer such as /tasks/0."`
	Query      string   `json:"query,omitzero" doc:"Or a JSONPath: $.tasks[?@.done==false && @.n>2]"`
	Fields     []string `json:"fields,omitzero" doc:"Members to keep per match."`
	Revision   *uint64  `json:"revision,omitzero" doc:"Default: the current one."`
	Checkpoint string   `json:"checkpoint,omitzero" doc:"A checkpoint, instead of a revision."`
	paged
}

type stateReply struct {
	SessionID  string          `json:"session_id"`
	Revision   uint64          `json:"revision"`
	State      jsontext.Value  `json:"state,omitzero" doc:"The whole value at the path. Absent if truncated."`
	Matches    []matchItem     `json:"matches,omitzero"`
	Truncated  bool            `json:"truncated,omitzero"`
	Outline    []jsondoc.Entry `json:"outline,omitzero"`
	Page       jsontext.Value  `json:"page,omitzero" doc:"A part of a long array or string, from offset."`
	Offset     *int            `json:"offset,omitzero"`
	Total      *int            `json:"total,omitzero" doc:"Matches, elements or characters in all."`
	NextCursor string          `json:"next_cursor,omitzero"`
	Hint       string          `json:"hint,omitzero"`
	Warning    string          `json:"warning,omitzero"`
}

func getState(ctx context.Context, c *call, in getStateArguments) (stateReply, error) {
	query, err := in.parseQuery()
	if err != nil {
		return stateReply{}, err
	}
	reading := []any{"state", in.Path}
	if query != nil {
		reading = []any{"query", in.Query, in.Fields}
	}
	at, err := c.openCursor(in.Cursor, reading...)
	if err != nil {
		return stateReply{}, err
	}
	point, err := onePoint(in.Revision, in.Checkpoint)
	if err != nil {
		return stateReply{}, err
	}
	snap, err := c.mine.ReadAt(ctx, c.session, point)
	if err != nil {
		return stateReply{}, err
	}
	if err := at.checkState(snap); err != nil {
		return stateReply{}, err
	}
	reply := stateReply{SessionID: c.session, Revision: snap.Revision, Hint: c.hintAt(ctx, snap.Revision), Warning: warning(snap)}
	if query != nil {
		at.Offset, err = c.selectPage(&reply, query, snap.State, jsondoc.Window{Offset: at.Offset, Limit: in.limit(), Fields: in.Fields})
	} else {
		at.Offset, err = c.readPath(&reply, snap.State, in.Path, at.Offset)
	}
	if at.Offset > 0 {
		reply.NextCursor = at.into(snap).String()
	}
	return reply, err
}

// readPath puts the value at a path in a reply, or as much of it as fits, and
// returns where the next part starts, or 0.
func (c *call) readPath(reply *stateReply, value []byte, path string, from int) (next int, err error) {
	if path != "" {
		if value, err = jsondoc.Get(value, path); err != nil {
			return 0, withHint(err, reply.Hint)
		}
	}
	// The least budget holds the rest of a reply, so most need no measuring.
	if from == 0 && (len(value) <= c.budget-minReplyBytes || len(value)+len(`,"state":`) <= c.budget-sizeOf(reply)) {
		reply.State = value
		return 0, nil
	}
	reply.Truncated = true
	return c.excerpt(reply, value, path, from)
}

// excerpt puts an outline or a page of an oversized value in a reply, and
// returns where the next one starts, or 0.
func (c *call) excerpt(reply *stateReply, value jsontext.Value, path string, from int) (next int, err error) {
	hint := strings.TrimLeft(reply.Hint+" Too large for one reply. Never save a part as the whole state. ", " ")
	kind := "string"
	switch value.Kind() {
	case '{':
		reply.Hint = hint + "Read the members that you need by path, or select with a query."
		reply.Outline, next, err = jsondoc.Outline(value, path, from, c.room(reply))
		return next, err
	case '[':
		kind = "array"
	case '0':
		return 0, errkind.Errorf(mcpstate.ErrTooLarge, "the number there has %d characters, more than a reply holds", len(value))
	}
	reply.Hint = hint + "Go on with next_cursor, read one element by path, or select with a query."
	reply.Offset = &from
	reply.Outline = []jsondoc.Entry{{Path: truncate.Text(path, c.budget/32), Type: kind, Bytes: len(value)}}
	reply.Total = new(int)
	if reply.Page, next, *reply.Total, err = jsondoc.Page(value, from, c.room(reply)); err != nil || reply.Page != nil {
		reply.Outline[0].Length = *reply.Total
		return next, err
	}
	reply.Hint, reply.Outline = hint+"The element at offset is too large by itself: read it by the path in the outline.", nil
	entries, _, err := jsondoc.Outline(value, path, from, c.room(reply))
	reply.Outline = entries[:min(len(entries), 1)]
	return next, err
}

func pointAt(revision *uint64) mcpstate.Point {
	if revision == nil {
		return mcpstate.Point{}
	}
	return mcpstate.AtRevision(*revision)
}

// onePoint returns the point that a revision or a checkpoint names, or the present.
func onePoint(revision *uint64, checkpoint string) (mcpstate.Point, error) {
	switch {
	case checkpoint == "":
		return pointAt(revision), nil
	case revision != nil:
		return mcpstate.Point{}, invalid("give a revision or a checkpoint, not both")
	}
	return mcpstate.AtCheckpoint(checkpoint), nil
}

// hintAt explains a reply about revision 0, and is empty for any other. A model
// would take the initial state for its own lost work, where a client has only
// filled in a 0 or the session's name has a typo.
func (c *call) hintAt(ctx context.Context, revision uint64) string {
	if revision > 0 {
		return ""
	}
	switch current, err := c.currentRevision(ctx); {
	case err != nil:
		return "Revision 0 is the initial state."
	case current > 0:
		return fmt.Sprintf("Revision 0 is the initial state, from before any write. The current revision is %d.", current)
	}
	return c.unwrittenHint()
}

func (c *call) unwrittenHint() string {
	hint := "No state has been written in this session, so it has the initial one."
	if c.offers("list_sessions") {
		hint += c.expand(" If you expected more, check its name with {list_sessions}.")
	}
	return hint
}

func withHint(err error, hint string) error {
	if hint == "" {
		return err
	}
	return fmt.Errorf("%w. %s", err, hint)
}

func warning(snap mcpstate.Snapshot[json.RawMessage]) string {
	if snap.RejectedEdit == nil {
		return ""
	}
	return "Tell the user that an edit by hand to the state file is not used: " + truncate.Text(snap.RejectedEdit.Error(), 400)
}

// revising is the arguments of the tools that make a revision.
type revising struct {
	Reasoning        string  `json:"reasoning,omitzero" doc:"Why, in a sentence, for the history."`
	ExpectedRevision *uint64 `json:"expected_revision,omitzero" doc:"The revision you last saw. Fails unless it is current."`
	once
}

func (r revising) options() *mcpstate.WriteOptions {
	return &mcpstate.WriteOptions{Reasoning: r.Reasoning, ExpectedRevision: r.ExpectedRevision, IdempotencyKey: r.IdempotencyKey}
}

type revisionReply struct {
	SessionID string `json:"session_id"`
	Revision  uint64 `json:"revision"`
	Replayed  bool   `json:"replayed,omitzero" doc:"The idempotency_key had been used, so nothing was written."`
	Warning   string `json:"warning,omitzero"`
}

func (c *call) revised(snap mcpstate.Snapshot[json.RawMessage], err error) (revisionReply, error) {
	return revisionReply{c.session, snap.Revision, snap.Replayed, warning(snap)}, err
}

var saveStateTool = &tool{
	title:       "Save state",
	description: "Replace the session's whole state: whatever you leave out is removed. To change a part, use {patch_state}.",
	idempotent:  true,
	operation:   implement(operation{name: "save_state", destructive: true}, saveState),
}

type saveStateArguments struct {
	inSession
	State jsontext.Value `json:"state" is:"state" doc:"The complete new state."`
	revising
}

func saveState(ctx context.Context, c *call, in saveStateArguments) (revisionReply, error) {
	return c.revised(c.mine.Write(ctx, c.session, json.RawMessage(in.State), in.options()))
}

var patchStateTool = &tool{
	title: "Patch state",
	description: "Change part of the session's state, wholly or not at all. " +
		"Give either merge, to set or remove fields, or operations, to edit arrays too.",
	operation: implement(operation{name: "patch_state", destructive: true}, patchState),
}

type patchStateArguments struct {
	inSession
	Merge      jsontext.Value `json:"merge,omitzero" is:"object" doc:"A JSON Merge Patch: objects merge, null removes a field, and an array replaces the whole array."`
	Operations jsontext.Value `json:"operations,omitzero" is:"operations" doc:"A JSON Patch. To append: [{\"op\":\"add\",\"path\":\"/items/-\",\"value\":\"x\"}]. Or name one value by a query: $.items[?@.id==7].done"`
	revising
}

func patchState(ctx context.Context, c *call, in patchStateArguments) (revisionReply, error) {
	// Some models fill in every argument, the unused one with an empty value.
	if hasContent(in.Merge) && !hasContent(in.Operations) {
		in.Operations = nil
	} else if hasContent(in.Operations) && !hasContent(in.Merge) {
		in.Merge = nil
	}
	if (in.Merge == nil) == (in.Operations == nil) {
		return revisionReply{}, invalid("give exactly one of merge and operations")
	}
	var misread string
	name, patch, apply := "merge", in.Merge, jsondoc.Merge
	if patch == nil {
		name, patch = "operations", in.Operations
		apply = func(state, patch []byte) ([]byte, error) {
			misread = jsondoc.Misread(state, patch)
			return jsondoc.Patch(state, patch, c.mine.Limits().StateBytes)
		}
	}
	patch, err := jsondoc.Compact(patch)
	if err != nil {
		return revisionReply{}, invalid("%s: %v", name, err)
	}
	opts := in.options()
	if opts.IdempotencyKey != "" {
		// A repeat is the same request in whatever order its members come.
		sorted := patch.Clone()
		if err := sorted.Format(jsontext.ReorderRawObjects(true)); err != nil {
			return revisionReply{}, invalid("%s: %v", name, err)
		}
		opts.Fingerprint = string(sorted)
	}
	reply, err := c.revised(c.mine.Update(ctx, c.session, func(state *json.RawMessage) (err error) {
		if *state, err = apply(*state, patch); err != nil {
			return fmt.Errorf("nothing was changed; check the patch against the current state: %w", err)
		}
		return nil
	}, opts))
	reply.Warning = strings.TrimSpace(misread + " " + reply.Warning)
	return reply, err
}

// hasContent reports whether an object or array is given, and is not empty.
func hasContent(container jsontext.Value) bool {
	return len(container) >= 2 && len(bytes.TrimSpace(container[1:len(container)-1])) > 0
}
