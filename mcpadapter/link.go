package mcpadapter

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/inner"
)

// This file serves package task, which a binding connects to it through package host.

type binding[T any] = host.Plug[host.Binding[T, Tool, Request]]

func (a *Adapter[T]) newBinding() *host.Binding[T, Tool, Request] {
	return &host.Binding[T, Tool, Request]{
		Link: host.Link[T]{
			States: a.states, Prefix: a.opts.Prefix, Logger: a.opts.Logger, Validator: a.opts.Validator,
			Add: a.addHosted, Guard: a.guard, Resume: a.resume, Fit: a.fit,
		},
		Check: a.checkPlain,
		Guards: func(tool string) bool {
			_, guarded := a.guards.Load(tool)
			_, checksItself := a.served.Load(tool)
			return guarded && !checksItself
		},
	}
}

// The arguments that we add to a tool of package task.
type (
	keyed struct {
		inSession
		once
	}
	alwaysKeyed struct {
		inSession
		IdempotencyKey string `json:"idempotency_key" doc:"Any unique string. Give the same one to repeat a call that got no reply."`
	}
)

func (a *Adapter[T]) addHosted(t host.Tool[T]) error {
	name, added := t.Name, reflect.TypeFor[keyed]()
	switch {
	case t.Locate != nil:
		name, added = a.opts.Prefix+t.Name, reflect.TypeFor[struct{}]()
	case t.NeedsKey:
		added = reflect.TypeFor[alwaysKeyed]()
	}
	input, err := newHandlerInput(a.service, t.Arguments, added)
	if !validToolName.MatchString(name) {
		err = errToolName
	}
	if err != nil {
		return invalid("the tool %q cannot be added: %v", name, err)
	}
	if err := a.claim(name); err != nil {
		return err
	}
	op := func(ctx context.Context) *operation {
		op := &operation{name: t.Name, host: t.Locate == nil, readOnly: t.ReadOnly, destructive: t.Destructive, bind: func(_ *service, given arguments) (arguments, work, error) {
			return a.bindHosted(ctx, t, input, given)
		}}
		if t.Reach != nil {
			op.reach = func(ctx context.Context, c *call) error {
				ctx, hosted, err := a.hostedCall(ctx, c)
				if err != nil {
					return err
				}
				hosted.Arguments = c.access.Arguments
				return t.Reach(ctx, hosted)
			}
		}
		return op
	}
	err = host.Of(a.binding).Serve(a.withCallsOf(op, Tool{
		Name: name, Title: t.Title, Description: t.Description, InputSchema: input.schema, OutputSchema: t.OutputSchema,
		ReadOnly: t.ReadOnly, Destructive: t.Destructive, Idempotent: t.Idempotent, OpenWorld: t.OpenWorld,
	}))
	if err != nil {
		a.served.Delete(name)
		a.schemas.Delete(name)
	}
	return err
}

func (a *Adapter[T]) bindHosted(ctx context.Context, t host.Tool[T], input *handlerInput, given arguments) (arguments, work, error) {
	if t.Locate != nil {
		given = given.without(a.opts.SessionArgument) // a model may pass it, as it does to other tools
	}
	given, parsed, err := input.parse(a.service, given)
	if err != nil {
		return nil, nil, err
	}
	if t.NeedsKey && parsed.ours.IdempotencyKey == "" {
		return nil, nil, badArguments("idempotency_key is empty; give any unique string")
	}
	if t.Locate != nil {
		session, err := t.Locate(ctx, json.RawMessage(parsed.theirs))
		if err != nil {
			return nil, nil, err
		}
		given = append(given, argument{a.opts.SessionArgument, quote(session)})
	}
	return given, func(ctx context.Context, c *call) ([]byte, error) {
		ctx, hosted, err := a.hostedCall(ctx, c)
		if err != nil {
			return nil, err
		}
		hosted.Arguments, hosted.Key = json.RawMessage(parsed.theirs), parsed.ours.IdempotencyKey
		return t.Run(ctx, hosted)
	}, nil
}

// A storedCaller is what a task keeps of its call, to go on with the same rights in another
// process. It leaves out the headers and the claims, which can hold credentials.
type storedCaller struct {
	ID            string   `json:"id,omitzero"`
	IsLocal       bool     `json:"is_local,omitzero"`
	Owner         string   `json:"owner,omitzero"`
	Actor         string   `json:"actor,omitzero"`
	Guest         bool     `json:"guest,omitzero"`
	Prefix        string   `json:"prefix,omitzero"`
	Tool          string   `json:"tool"`
	Session       string   `json:"session"`
	Destructive   bool     `json:"destructive,omitzero"`
	Local         bool     `json:"local,omitzero"`
	Authenticated bool     `json:"authenticated,omitzero"`
	UserID        string   `json:"user_id,omitzero"`
	Scopes        []string `json:"scopes,omitempty"`
}

func (a *Adapter[T]) hostedCall(ctx context.Context, c *call) (context.Context, *host.Call[T], error) {
	mine, err := a.managerFor(c.id, c.access)
	if err != nil {
		return nil, nil, err
	}
	access, caller := c.access, c.access.Caller
	stored, err := encode(storedCaller{
		c.id.owner, c.id.local, access.Grant.Owner, access.Actor, access.Guest, access.Grant.Prefix, access.Operation, access.Session,
		access.Destructive, caller.Local, caller.Authenticated, caller.UserID, caller.Scopes,
	})
	return context.WithValue(ctx, accessKey{}, access), &host.Call[T]{
		Exchange: host.ExchangeOf(ctx), States: mine, Session: access.Session, Actor: access.Actor, Caller: stored,
		MayWrite: func(ctx context.Context, tool string) error {
			writing := access
			writing.Operation, writing.ReadOnly = tool, false
			if err := inner.Of(mine).Check(access.Session, true); err != nil {
				return err
			}
			return a.authorize(ctx, writing)
		},
		Attach: func(artifact mcpstate.Artifact) {
			if linked, err := a.link(access.Session, artifact); err == nil {
				c.content = linked.content()
			}
		},
	}, err
}

func (a *Adapter[T]) resume(ctx context.Context, caller, arguments json.RawMessage) (context.Context, *mcpstate.Manager[T], error) {
	var s storedCaller
	if err := jsonv2.Unmarshal(caller, &s); err != nil {
		return nil, nil, fmt.Errorf("read the task's caller: %w", err)
	}
	id := identity{owner: s.ID, local: s.IsLocal}
	access := Access{
		Owner: s.ID, Actor: s.Actor, Guest: s.Guest, Anonymous: id.anonymous(), Grant: Grant{Owner: s.Owner, Actor: s.Actor, Prefix: s.Prefix},
		Caller: Caller{Local: s.Local, Authenticated: s.Authenticated, UserID: s.UserID, Scopes: s.Scopes},
		Kind:   KindTool, Operation: s.Tool, Session: s.Session, Arguments: arguments, Destructive: s.Destructive, Host: true,
	}
	mine, err := a.managerFor(id, access)
	return context.WithValue(ctx, accessKey{}, access), mine, err
}

// fit leaves room for what get_task says around a result.
func (a *Adapter[T]) fit(result []byte, keep func() (string, error)) ([]byte, error) {
	budget := min(a.opts.ReplyBytes, a.states.Limits().EntryBytes) - 2*hintBytes
	if len(result) <= budget {
		return result, nil
	}
	hint, err := keep()
	if err != nil {
		return nil, err
	}
	cut, err := cutResult(result, budget-hintBytes)
	return hinted(cut, err, hint)
}

// A guard runs between the gate and a tool.
type guard func(context.Context, *call) error

func (a *Adapter[T]) guard(tool string, check func(context.Context, *host.Call[T]) error) error {
	listed, err := host.Of(a.binding).Watch(tool)
	ours, served := a.schemas.Load(tool)
	switch ours, _ := ours.(json.RawMessage); {
	case err != nil && !served:
		return err
	case err == nil && served && !sameSchema(listed, ours):
		return invalid("the tool %q has been replaced on the server, so it cannot be guarded; leave ours out, or choose another name", tool)
	}
	_, had := a.guards.LoadOrStore(tool, guard(func(ctx context.Context, c *call) error {
		ctx, hosted, err := a.hostedCall(ctx, c)
		if err != nil {
			return err
		}
		// The order of members can matter to a plain handler, if it ignores their case.
		exact := jsontext.Value(c.access.Arguments).Clone()
		if err := exact.Format(jsontext.ReorderRawObjects(served)); err != nil {
			return badArguments(err.Error())
		}
		hosted.Arguments = json.RawMessage(exact)
		return check(ctx, hosted)
	}))
	if had {
		return errkind.Errorf(mcpstate.ErrExists, "the tool %q already needs approval", tool)
	}
	return nil
}

// sameSchema compares as a client would, which rounds large numbers.
func sameSchema(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func (s *service) guardOf(tool string) guard {
	found, _ := s.guards.Load(tool)
	check, _ := found.(guard)
	return check
}

// guarded returns the operation of a tool, with that tool's guard if it has one.
func (s *service) guarded(tool string, op *operation) *operation {
	check := s.guardOf(tool)
	if check == nil {
		return op
	}
	checked := *op
	checked.bind = func(s *service, given arguments) (arguments, work, error) {
		given, run, err := op.bind(s, given)
		return given, func(ctx context.Context, c *call) ([]byte, error) {
			if err := check(ctx, c); err != nil {
				return nil, err
			}
			return run(ctx, c)
		}, err
	}
	return &checked
}

// checkPlain runs the guard of a tool that the author added to the server directly.
func (a *Adapter[T]) checkPlain(ctx context.Context, req Request) (_ context.Context, err error) {
	defer a.contain(req.Name, &err)
	admitted := a.admitHost(ctx, req)
	if err = admitted.err; err != nil {
		a.reportRefusal(ctx, admitted.id, admitted.access, req.Name, err)
	} else {
		// The handler gets the arguments as they came, so those are what a person approves.
		access := admitted.access
		if len(req.Arguments) > 0 {
			access.Arguments = req.Arguments
		}
		c := &call{service: a.service, id: admitted.id, access: access}
		if err = a.guardOf(req.Name)(ctx, c); err != nil {
			c.reportDenial(ctx, req.Name, err)
		}
	}
	return context.WithValue(ctx, admissionKey{a.service}, admitted), a.Explain(err)
}
