package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/mcpadapter"
)

// ApprovalOptions qualify an approval. Nil means the zero value.
type ApprovalOptions struct {
	// OperatorOnly keeps the question from the client, so that only [Decide], the command
	// or the page can answer it. Use it if the client itself is not trusted.
	OperatorOnly bool
	// TTL is how long the question stands. The call of [Tasks.RequireApproval] must be
	// repeated within it too. The default is an hour.
	TTL time.Duration

	_ incomparable.Mark
}

// approvalSchema has a field because a client may accept an empty form without showing it.
var approvalSchema = []byte(`{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve"}},"required":["approve"]}`)

func (o ApprovalOptions) ttl() time.Duration { return cmp.Or(o.TTL, time.Hour) }

func (o ApprovalOptions) check() error {
	if o.ttl() < time.Second {
		return invalid("ApprovalOptions.TTL is %v; it must be a second or more", o.TTL)
	}
	return checkSpan("ApprovalOptions.TTL", o.TTL)
}

// spelledOut escapes the characters that could hide or reorder what a person is shown.
func spelledOut(message string) string {
	var b strings.Builder
	for _, r := range message {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// asking returns a step as the request for an approval.
func (o ApprovalOptions) asking(step kinds.WorkStep, message string) kinds.WorkStep {
	step.Message, step.Schema, step.OperatorOnly, step.Until = message, approvalSchema, o.OperatorOnly, step.Time.Add(o.ttl())
	return step
}

// RequireApproval makes each call of a tool wait for a person's yes. The tool may be any
// that the server has, and is named as clients see it. when, unless it is nil, chooses the
// calls that need it.
//
// The person is shown the arguments, in a form if the client can show one and they fit in
// 4 KiB. Otherwise the call fails with the request's ID, and succeeds when it is repeated after [Decide]. A yes
// is good for one call, by the same caller and with exactly the same arguments.
//
// A resource or a prompt that reads what the tool does is not guarded. For a tool of the
// SDK's own kind, middleware that names the caller must be added after the SDK's Register.
func (t *Tasks[T]) RequireApproval(tool string, when func(mcpadapter.Access) bool, opts *ApprovalOptions) error {
	o := orZero(opts)
	if err := o.check(); err != nil {
		return err
	}
	if name, ours := strings.CutPrefix(tool, t.link.Prefix); ours && name == host.GetTask {
		return invalid("%s asks for approvals, and cannot need one", tool)
	}
	return t.link.Guard(tool, func(ctx context.Context, c *host.Call[T]) error {
		access, _ := mcpadapter.AccessFromContext(ctx)
		switch {
		case when != nil && !when(access):
			return nil
		case strings.HasPrefix(c.State, kinds.Task+"_") && t.isTask(tool):
			return nil // it answers a task that was approved when it began, and can start none
		case access.Anonymous && c.Actor == "" && !strings.HasPrefix(c.Session, keys.HandlePrefix):
			return errkind.Errorf(mcpstate.ErrDenied, "this call needs an approval, which needs authentication or the handle of a session")
		}
		if err := checkSize("the JSON of the arguments to approve", c.Arguments); err != nil {
			return err
		}
		if repeat, err := t.isRepeat(ctx, c, tool); repeat || err != nil {
			c.State, c.Answers, c.OnlyRepeats = "", nil, true
			return err
		}
		request := approval{
			runner: t.runner, Exchange: c.Exchange, opts: o, space: logsOf(c.States).Key,
			start: kinds.WorkStart{
				Name: tool, Session: c.Session, Actor: c.Actor, Arguments: jsontext.Value(c.Arguments),
				Fingerprint: fingerprint(tool, c),
			},
		}
		return request.obtain(ctx)
	})
}

// isRepeat reports whether a call has the idempotency key of an earlier task or effect. It
// can then only get that one's result, as a client whose reply was lost should.
func (t *Tasks[T]) isRepeat(ctx context.Context, c *host.Call[T], tool string) (bool, error) {
	var given struct {
		Key string `json:"idempotency_key"`
	}
	if _, keyed := t.keyed.Load(tool); !keyed || jsonv2.Unmarshal(c.Arguments, &given) != nil || given.Key == "" {
		return false, nil
	}
	k := logsOf(c.States).Key
	k.Session = c.Session
	root, _, err := t.runner.sessionOf(ctx, k)
	if err != nil || !root.Open(t.runner.Now()) {
		return false, err
	}
	k.Generation, k.Stream = root.Generation, keyedName(tool, c.Actor, given.Key)
	w, err := t.runner.load(ctx, k)
	return w.Start != nil && t.runner.Now().Before(w.Expires), err
}

// errNothingToRepeat ends a call whose key's record was there for isRepeat, and is gone
// when the tool looks. Running it would get past the approval.
var errNothingToRepeat = errkind.Errorf(mcpstate.ErrNotFound,
	"the earlier call with this idempotency_key has just expired, or its session has ended, so nothing was done; call again to do it anew")

// An approval is the request for a yes to one call. Its log is the owner's and not the
// session's, so that the record outlasts a call which deletes the session.
type approval struct {
	*runner
	*host.Exchange
	opts  ApprovalOptions
	space keys.Key
	start kinds.WorkStart
}

// obtain returns nil if the call may go ahead, and has then spent the yes.
func (a approval) obtain(ctx context.Context) error {
	find, returning := a.latest, a.State != ""
	if returning {
		find = a.answered
	}
	w, err := find(ctx)
	if err != nil {
		return err
	}
	answer := a.Answers[a.start.Name]
	switch {
	case w.Status == kinds.Completed && returning && answer.Action != "" && !saysYes(w, answer):
		return errkind.Errorf(errDeclined, "the user declined, so nothing was done") // though an operator had agreed
	case w.Status == kinds.Completed:
		a.Logger.Info("mcpstate: a call was approved", "tool", a.start.Name, "actor", a.start.Actor, "by", w.Outcome.By)
		a.State, a.Answers = "", nil // the tool has asked nothing yet
		return nil
	case w.Ended():
		return errkind.Errorf(errDeclined, "%s, so nothing was done; do not call it again unless the user asks", cmp.Or(orZero(w.Outcome).Error, "the request was withdrawn"))
	case a.CanAsk && forms(w, a.start.Actor) != nil && answer.Action != dismiss:
		return ask(a.Exchange, w, a.start.Actor, a.start.Fingerprint)
	}
	return errkind.Errorf(mcpstate.ErrDenied, "this call needs a person's approval, and nothing was done; tell the user that an operator must approve "+
		"the request %s by %s, and afterwards call again with exactly the same arguments", w.Start.ID, w.Deadline.Format(time.RFC3339))
}

var errDeclined = errors.Join(ErrDeclined, mcpstate.ErrDenied)

func saysYes(w kinds.Work, answer host.Answer) bool {
	outcome, err := verdict(w.Steps[0], answer, "")
	return answer.Action == accept && err == nil && outcome.Error == ""
}

// spent reports whether an approval can serve no more calls.
func (d *draft) spent() bool { return d.Used || !d.now.Before(d.Deadline) }

// answered returns the request that the call's state names, with the client's answer applied.
func (a approval) answered(ctx context.Context) (kinds.Work, error) {
	id, _, _ := strings.Cut(a.State, ".")
	k := a.space
	if k.Stream, _, _ = parseID(id); kinds.WorkKind(k.Stream) != kinds.Approval {
		return kinds.Work{}, host.ErrRequestState
	}
	return a.update(ctx, k, func(d *draft) error {
		if !d.exists() || d.spent() || d.Start.Fingerprint != a.start.Fingerprint || checkState(d.Work, a.start.Fingerprint, a.State) != nil {
			return host.ErrRequestState
		}
		// An answer that does not fit the form is no answer, and the form is sent again.
		if _, err := d.answer(a.Answers, client, nameOf(a.start.Actor)); err != nil && !errors.Is(err, mcpstate.ErrInvalid) {
			return err
		}
		d.Used = d.Ended()
		return nil
	})
}

// latest returns the open request for this call, and makes one if there is none. A second
// log, named for the call, holds its ID.
func (a approval) latest(ctx context.Context) (kinds.Work, error) {
	named, k := a.space, a.space
	named.Stream = kinds.WorkName(kinds.Approval, "latest", a.start.Fingerprint)
	for spent := ""; ; {
		var fresh bool
		current, err := a.update(ctx, named, func(d *draft) error {
			if fresh = !d.exists() || d.Start.ID == spent; fresh {
				until := d.now.Add(a.opts.ttl())
				d.begin(kinds.WorkStart{ID: newID(kinds.Approval, until.Add(a.runner.opts.Retention)), Name: a.start.Name}, until)
			}
			return nil
		})
		if err != nil {
			return current, err
		}
		if fresh {
			a.expireLater(ctx, named, current)
		}
		a.start.ID, k.Stream, spent = current.Start.ID, logName(current), ""
		if _, _, err := a.create(ctx, k, a.start, a.fill); err != nil {
			return kinds.Work{}, err
		}
		w, err := a.update(ctx, k, func(d *draft) error {
			if spent = ""; d.spent() {
				spent = a.start.ID
			} else {
				d.Used = d.Ended()
			}
			return nil
		})
		if err != nil || spent == "" {
			return w, err
		}
	}
}

func (a approval) fill(d *draft) {
	message := spelledOut(fmt.Sprintf("Allow %s with these arguments?\n%s", a.start.Name, a.start.Arguments))
	if len(message) > maxTextBytes {
		// A form would have to leave out a part, and an operator sees them all.
		message, a.opts.OperatorOnly = fmt.Sprintf("Allow %s with its %d bytes of arguments?", a.start.Name, len(a.start.Arguments)), true
	}
	step := a.opts.asking(kinds.WorkStep{Kind: kinds.ApprovalStep, Name: a.start.Name, Time: d.now}, message)
	d.put(&step)
	d.Status, d.Deadline = kinds.InputRequired, step.Until
}

// nameOf says who answered from a client.
func nameOf(actor string) string { return cmp.Or(actor, "the user") }

// errAsking ends a call whose reply is a form. Only a trace shows its text.
var errAsking = errors.New("input_required: the tool asked the client for input and did not finish")

// ask has the binding send the pending forms in place of a result.
func ask(e *host.Exchange, w kinds.Work, actor, call string) error {
	e.Questions, e.NextState = forms(w, actor), requestState(w, call)
	return errAsking
}
