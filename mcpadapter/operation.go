package mcpadapter

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"

	"github.com/mcpstate/mcpstate"
)

// An operation is what a tool, a resource or a prompt does.
type operation struct {
	name                  string
	readOnly, destructive bool
	host                  bool // it runs a handler of the author's; see NewTool
	session               sessionRule
	untraced              []string // arguments that stay out of traces

	input, output reflect.Type
	parameters    []field
	// bind decodes the arguments. It returns them as they were understood, and
	// the work to do with them.
	bind func(s *service, given arguments) (arguments, work, error)
	// reach, if set, can refuse an admitted call before it is traced.
	reach func(context.Context, *call) error
}

// A work is an operation with its arguments. It returns the reply.
type work func(context.Context, *call) ([]byte, error)

// A call is one admitted run of an operation.
type call struct {
	*service
	id      identity
	access  Access
	mine    *mcpstate.Manager[json.RawMessage] // confined to the caller, and to what a model may do
	session string
	budget  int      // bytes for the reply
	content *Content // an artifact to send with the reply, if the operation sets one
}

// within returns the same call with a smaller budget.
func (c *call) within(budget int) *call {
	smaller := *c
	smaller.budget = min(c.budget, budget)
	return &smaller
}

// implement completes an operation. Its arguments and its result, with their
// schemas, are the fields of In and Out.
func implement[In, Out any](op operation, run func(context.Context, *call, In) (Out, error)) operation {
	op.input, op.output = reflect.TypeFor[In](), reflect.TypeFor[Out]()
	op.parameters = fieldsOf(op.input)
	op.bind = func(s *service, given arguments) (arguments, work, error) {
		var in In
		parameters := s.parametersOf(op.parameters)
		given = given.without(s.ignoredArguments()...).withoutPlaceholders(parameters).withoutFilledRevisions()
		if err := given.decode(parameters, reflect.ValueOf(&in).Elem()); err != nil {
			return nil, nil, err
		}
		return given, func(ctx context.Context, c *call) ([]byte, error) {
			out, err := run(ctx, c, in)
			if err != nil {
				return nil, err
			}
			if text, ok := any(out).(string); ok {
				return []byte(text), nil // of a prompt
			}
			return encode(out)
		}, nil
	}
	return op
}

// ignoredArguments are those that any call may have, to no effect. With only one
// session, a model may still pass the one that it uses with other tools.
func (s *service) ignoredArguments() []string {
	if s.pinned() {
		return []string{callIDArgument, s.opts.SessionArgument}
	}
	return []string{callIDArgument}
}

// An admitted request is ready to run.
type admitted struct {
	*call
	given arguments
	run   work
}

// admit is the one gate before every operation: it identifies the caller, applies
// the rate limit, decodes the arguments, and asks Options.Grant and Options.Authorize.
func (s *service) admit(ctx context.Context, caller Caller, kind Kind, op *operation, raw json.RawMessage) (a admitted, err error) {
	a.call = &call{service: s, budget: s.opts.ReplyBytes}
	defer func() {
		if err != nil {
			a.access.Caller = caller
			s.reportRefusal(ctx, a.id, a.access, op.name, err)
		}
	}()
	if a.id, caller, err = s.identify(ctx, caller); err != nil {
		return a, because("authentication", err)
	}
	if err := s.limiter.take(a.id); err != nil {
		return a, err
	}
	if a.given, err = splitArguments(raw); err != nil {
		return a, err
	}
	if a.given, a.run, err = op.bind(s, a.given); err != nil {
		return a, err
	}
	if a.session, err = s.sessionOf(op, a.given); err != nil {
		return a, err
	}
	a.access, err = s.grant(ctx, a.id, Access{
		Caller: caller, Kind: kind, Operation: op.name, Session: a.session, Arguments: a.given.object(),
		ReadOnly: op.readOnly, Destructive: op.destructive, Host: op.host,
	})
	if err := cmp.Or(err, because("authentication", s.checkAnonymous(op, a.access))); err != nil {
		return a, err
	}
	if a.mine, err = s.forModel(a.id, a.access); err != nil {
		return a, err
	}
	if err := s.authorize(ctx, a.access); err != nil || op.host {
		return a, err
	}
	target, err := a.given.text(forkTargetArgument)
	if err != nil || target == "" {
		return a, err
	}
	return a, s.admitForkTarget(ctx, a.id, a.access, target)
}

// serve runs an operation for a caller. Its error is fit for a model to read.
func (s *service) serve(ctx context.Context, caller Caller, kind Kind, op *operation, raw json.RawMessage) ([]byte, error) {
	reply, _, err := s.serveWithContent(ctx, caller, kind, op, raw)
	return reply, err
}

func (s *service) serveWithContent(ctx context.Context, caller Caller, kind Kind, op *operation, raw json.RawMessage) (reply []byte, content *Content, err error) {
	defer s.contain(op.name, &err)
	a, err := s.admit(ctx, caller, kind, op, raw)
	if err == nil && op.reach != nil {
		if err = op.reach(ctx, a.call); err != nil {
			a.reportDenial(ctx, op.name, err)
		}
	}
	if err != nil {
		return nil, nil, s.explain(op.name, err)
	}
	share, err := a.enter(ctx, op, kind)
	if err != nil {
		return nil, nil, s.explain(op.name, err)
	}
	defer a.leave(ctx, share)
	run := func(ctx context.Context) (err error) {
		if reply, err = a.run(ctx, a.call); err != nil {
			a.reportDenial(ctx, op.name, err)
			return s.explain(op.name, err)
		}
		content = a.content
		return nil
	}
	if kind == KindTool && (s.opts.Trace == TraceAll || s.opts.Trace == TraceWrites && !op.readOnly) {
		traced := a.given.without(op.untraced...)
		name := op.name
		if !op.host {
			name = s.opts.Prefix + name
		}
		err = a.mine.TraceCall(ctx, a.session, s.tracedCall(name, traced), run)
	} else {
		err = run(ctx)
	}
	return reply, content, err
}
