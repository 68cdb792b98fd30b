package task

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/codec"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

const (
	defaultTimeout = 24 * time.Hour
	// defaultWait is well within the minute after which clients give up on a call.
	defaultWait = 15 * time.Second
)

// A Tool describes a tool of [AddTask].
type Tool struct {
	Name, Title, Description string
	// Additive says that the tool overwrites and removes nothing. Otherwise it is marked
	// as destructive.
	Additive bool
	// Timeout bounds a call from its start, waits included. The default is 24 hours.
	Timeout time.Duration
	// Version names what its handler does. Change it when the tasks under way
	// must not go on with the new code. They then fail, unless a process still has the old.
	Version string
	// Wait is how long a call waits for its task to end or to ask a question, before it
	// returns the task's ID. The default is 15 seconds, and for a client with the tasks
	// extension no time. A negative Wait is no time for any.
	Wait time.Duration
	// RequireExtension refuses a client without the tasks extension.
	RequireExtension bool

	_ incomparable.Mark
}

// AddTask adds a tool whose calls are stored before they are answered, and are finished by
// some process even if this one dies. The handler is made of steps: see [Run].
//
// In and Out are as for AddTool in package gosdk, and so is the gate that a call passes. The
// tool also takes session_id and idempotency_key, and a repeated key gets the same task. A
// result that is too large for a reply is cut, and kept whole in an artifact.
//
// A client with the tasks extension gets a task of the protocol. Others get the result if
// it comes soon, and otherwise an ID for the tools get_task, answer_task and cancel_task,
// which the first AddTask adds. Make that call before the server runs: go-sdk cannot safely
// take the extension's methods while it serves.
func AddTask[T, In, Out any](tasks *Tasks[T], tool Tool, handler func(context.Context, *Run[T], In) (Out, error)) error {
	h, err := newTyped(tasks, tool, handler)
	if err == nil && tool.RequireExtension && tasks.link.ServeTasks == nil {
		err = invalid("the tool %q cannot be added: it has RequireExtension, and this SDK cannot serve the tasks extension", tool.Name)
	}
	if err != nil {
		return err
	}
	if err := tasks.serve(); err != nil {
		return err
	}
	r := tasks.runner
	r.mu.Lock() // a call may come as soon as the tool is there
	defer r.mu.Unlock()
	listed := h.listing(func(ctx context.Context, c *host.Call[T]) ([]byte, error) { return tasks.callTask(ctx, c, h.tool) })
	if err := tasks.link.Add(listed); err != nil {
		return err
	}
	r.tools[tool.Name] = versioned{tool.Version, func(ctx context.Context, r *run) (*kinds.Outcome, error) {
		ctx, states, err := tasks.resume(ctx, r.key, r.start)
		if err != nil {
			return nil, err
		}
		return h.handle(ctx, r, states, r.start.Arguments)
	}}
	tasks.keyed.Store(tool.Name, nil)
	r.due.Wake(r.Key.Space)
	return nil
}

// keyedName names the log that an idempotency key of a task or an effect leads to.
func keyedName(tool, actor, key string) string {
	return kinds.WorkName(kinds.Step, "key", tool, actor, key)
}

// A typedTool is an author's handler, with what reads its arguments and writes its result.
type typedTool[T, In, Out any] struct {
	*Tasks[T]
	tool      Tool
	handler   func(context.Context, *Run[T], In) (Out, error)
	arguments *codec.Arguments[In]
	result    host.Result[Out]
}

func newTyped[T, In, Out any](tasks *Tasks[T], tool Tool, handler func(context.Context, *Run[T], In) (Out, error)) (h typedTool[T, In, Out], err error) {
	if tasks == nil || handler == nil {
		return h, invalid("the tool %q cannot be added: the tasks or its handler is nil", tool.Name)
	}
	tool.Timeout = cmp.Or(tool.Timeout, defaultTimeout)
	h = typedTool[T, In, Out]{Tasks: tasks, tool: tool, handler: handler}
	var errs [2]error
	h.arguments, errs[0] = codec.NewArguments[In](tasks.link.Validator)
	h.result, errs[1] = host.NewResult[Out]()
	if err := cmp.Or(errs[0], errs[1], checkSpan("its Timeout", tool.Timeout)); err != nil {
		return h, invalid("the tool %q cannot be added: %v", tool.Name, err)
	}
	return h, nil
}

func (h typedTool[T, In, Out]) listing(run func(context.Context, *host.Call[T]) ([]byte, error)) host.Tool[T] {
	return host.Tool[T]{
		Name: h.tool.Name, Title: h.tool.Title, Description: h.tool.Description, Destructive: !h.tool.Additive, OpenWorld: true,
		Arguments: host.ArgumentsOf(h.arguments), Run: run,
	}
}

// handle calls the handler, and makes an outcome of its result.
func (h typedTool[T, In, Out]) handle(ctx context.Context, r *run, states *mcpstate.Manager[T], arguments []byte) (*kinds.Outcome, error) {
	in, err := h.arguments.Parse(arguments)
	if err != nil {
		return nil, r.changed("its arguments no longer fit: %v", err)
	}
	out, err := h.handler(ctx, typed(r, states), in)
	if err != nil || r.isStopped() {
		return nil, err
	}
	whole, err := h.result.Encode(out)
	if err != nil {
		return nil, fmt.Errorf("the work was done, but the server could not encode its result: %w", err)
	}
	outcome := &kinds.Outcome{}
	if a, is := any(out).(mcpstate.Artifact); is {
		outcome.Artifact, outcome.Version = a.Name, a.Version
	}
	outcome.Result, err = h.link.Fit(whole, func() (string, error) { return keepWhole(ctx, r, states, whole, outcome) })
	return outcome, err
}

// keepWhole saves a result that is too large for a reply, and returns a sentence about that.
func keepWhole[T any](ctx context.Context, r *run, states *mcpstate.Manager[T], whole jsontext.Value, outcome *kinds.Outcome) (string, error) {
	name, opts := "result-"+r.keyOf("result")[:12]+".json", &mcpstate.SaveArtifactOptions{MIMEType: "application/json"}
	if whole.Kind() == '"' {
		whole, _ = jsontext.AppendUnquote(nil, whole) // it was just encoded
		name, opts.MIMEType = strings.TrimSuffix(name, "json")+"txt", "text/plain"
	}
	if err := r.confirm(ctx); err != nil {
		return "", r.stop(err) // saving would start a session that has ended
	}
	saved, err := states.SaveArtifact(ctx, r.start.Session, name, bytes.NewReader(whole), opts)
	if ofTheStore(err) && r.closing != nil {
		return "", r.stop(err) // the next run has the same result
	} else if err != nil {
		r.Logger.Error("mcpstate: could not keep a large result", "tool", r.start.Name, "error", err)
		return "The rest could not be kept.", nil
	}
	outcome.Artifact, outcome.Version, outcome.Overflow = saved.Name, saved.Version, true
	return fmt.Sprintf("The server has kept the whole result in the artifact %q.", name), nil
}

func fingerprint[T any](tool string, c *host.Call[T]) string {
	return kinds.Digest(tool, c.Actor, c.Session, string(c.Arguments))
}

// send returns an outcome as the reply of its tool.
func send[T any](ctx context.Context, c *host.Call[T], outcome *kinds.Outcome) ([]byte, error) {
	if outcome.Error != "" {
		return nil, errors.New(outcome.Error)
	}
	attach(ctx, c, outcome)
	if c.Structured = outcome.Result.Kind() == '{'; c.Structured {
		return outcome.Result, nil
	}
	return jsontext.AppendUnquote(nil, outcome.Result)
}

// attach links to the artifact of an outcome, if it is still there.
func attach[T any](ctx context.Context, c *host.Call[T], outcome *kinds.Outcome) {
	if outcome == nil || outcome.Artifact == "" {
		return
	}
	var returned mcpstate.Artifact
	if !outcome.Overflow {
		_ = json.Unmarshal(outcome.Result, &returned) // the handler returned an artifact
	}
	opts := &mcpstate.ArtifactOptions{Version: outcome.Version, Scope: returned.Scope}
	if a, content, err := c.States.OpenArtifact(ctx, c.Session, outcome.Artifact, opts); err == nil {
		_ = content.Close() // nothing was read
		c.Attach(a)
	}
}
