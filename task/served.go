package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate/internal/codec"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

// These are the arguments of the tools that serve tasks. The tasks extension goes through
// them too, so that a request is authorized the same way however it comes.
type (
	byID struct {
		TaskID string `json:"task_id"`
	}
	getArguments struct {
		byID
		WaitSeconds *int `json:"wait_seconds" validate:"omitnil,min=0" jsonschema:"How long to wait for it to end. Default 15, at most 45."`
	}
	answerArguments struct {
		byID
		Question string                     `json:"question" jsonschema:"Its name."`
		Answer   map[string]json.RawMessage `json:"answer,omitempty" jsonschema:"As its schema says."`
		Decline  bool                       `json:"decline,omitempty"`
	}
)

// maxWait is within the minute after which clients give up on a call.
const maxWait = 45 * time.Second

func (t *Tasks[T]) addOwnTools() error {
	err := errors.Join(
		addOwn(t, host.Tool[T]{
			Name: host.GetTask, Title: "Get a task", ReadOnly: true, Idempotent: true,
			Description: "Wait for a long-running tool call, and get its status, its questions or its result.",
		}, t.getTask),
		addOwn(t, host.Tool[T]{
			Name: host.AnswerTask, Title: "Answer a task",
			Description: "Answer a question of a long-running tool call. It cannot give an approval.",
		}, t.answerTask),
		addOwn(t, host.Tool[T]{
			Name: host.CancelTask, Title: "Cancel a task", Destructive: true, Idempotent: true,
			Description: "Stop a long-running tool call. What it has done is not undone.",
		}, t.cancelTask),
	)
	if err != nil || t.link.ServeTasks == nil {
		return err
	}
	return t.link.ServeTasks()
}

func (b byID) id() string { return b.TaskID }

// addOwn adds a tool that acts on one task. The gate is asked about that task's session.
func addOwn[T any, In interface{ id() string }](t *Tasks[T], tool host.Tool[T], run func(context.Context, *host.Call[T], In, keys.Key, kinds.Work) ([]byte, error)) error {
	arguments, err := codec.NewArguments[In](nil)
	if err != nil {
		return err
	}
	tool.Arguments = host.ArgumentsOf(arguments)
	tool.Locate = func(ctx context.Context, given json.RawMessage) (string, error) {
		in, _ := arguments.Parse(given) // the gate has checked them
		k, err := t.runner.locate(ctx, in.id())
		if err == nil && k.Session == "" {
			err = invalid("%s is a request for approval; repeat the call that made it", in.id())
		}
		return k.Session, err
	}
	tool.Reach = func(ctx context.Context, c *host.Call[T]) error {
		var in byID
		_ = json.Unmarshal(c.Arguments, &in) // the gate has checked them
		k, err := t.runner.locate(ctx, in.TaskID)
		if err == nil && k.Space != logsOf(c.States).Key.Space {
			err = notFound(in.TaskID)
		}
		return err
	}
	tool.Run = func(ctx context.Context, c *host.Call[T]) ([]byte, error) {
		in, _ := arguments.Parse(c.Arguments)
		k, w, err := t.find(ctx, c, in.id())
		if err != nil {
			return nil, err
		}
		return run(ctx, c, in, k, w)
	}
	return t.link.Add(tool)
}

func (t *Tasks[T]) getTask(ctx context.Context, c *host.Call[T], in getArguments, k keys.Key, w kinds.Work) (_ []byte, err error) {
	if c.Direct {
		if c.Task = onWire(w, c.Actor); w.Status != kinds.Completed {
			return nil, nil
		}
		return send(ctx, c, w.Outcome)
	}
	// The tool only reads, so it passes the gate for a caller who may not answer.
	var refusal error
	if c.State != "" || c.CanAsk && !w.Ended() {
		refusal = c.MayWrite(ctx, host.AnswerTask)
	}
	c.CanAsk = c.CanAsk && refusal == nil
	call := kinds.Digest(host.GetTask, c.Actor, in.TaskID)
	if c.State != "" {
		if refusal != nil {
			return nil, refusal
		}
		if k, w, err = t.takeAnswers(ctx, c, call); err != nil {
			return nil, err
		}
	}
	wait := defaultWait
	if in.WaitSeconds != nil {
		wait = time.Duration(min(*in.WaitSeconds, int(maxWait.Seconds()))) * time.Second
	}
	if w, err = t.watch(ctx, c, k, w, wait); err != nil {
		return nil, err
	}
	if c.CanAsk && forms(w, c.Actor) != nil {
		return nil, ask(c.Exchange, w, c.Actor, call)
	}
	return t.show(ctx, c, w)
}

func (t *Tasks[T]) answerTask(ctx context.Context, c *host.Call[T], in answerArguments, k keys.Key, w kinds.Work) ([]byte, error) {
	w, err := t.runner.wake(ctx, k, w, func(d *draft) (bool, error) {
		ended := d.open()
		switch {
		case c.Direct && ended != nil:
			return false, nil // the protocol ignores an answer that comes too late
		case c.Direct:
			for name := range forms(d.Work, c.Actor) {
				if a, given := c.Answers[name]; given && a.Action != accept && a.Action != decline && a.Action != dismiss {
					return false, invalid("the answer to %q needs an action: accept, decline or cancel", name)
				}
			}
			return d.answer(closedAsDeclined(c.Answers, forms(d.Work, c.Actor)), clientOf(c.Actor, d.Work), nameOf(c.Actor))
		case ended != nil:
			return false, ended
		}
		var open []string
		for _, step := range pending(d.Work) {
			open = append(open, questionKey(d.Work, step))
		}
		if !slices.Contains(open, in.Question) {
			return false, invalid("the task has no open question %q; those that it has are %q", truncate.Text(in.Question, 64), open)
		}
		answer := host.Answer{Action: accept}
		if answer.Content, _ = json.Marshal(in.Answer); in.Decline { // it was just decoded
			answer.Action = decline
		}
		return d.answer(map[string]host.Answer{in.Question: answer}, model, "the model of "+nameOf(c.Actor))
	})
	if err != nil {
		return nil, err
	}
	return t.show(ctx, c, w)
}

// closedAsDeclined keeps the answers to the forms that a client was sent. A client of the
// extension shows each form once, so one that its user has closed will get no other answer.
func closedAsDeclined(given map[string]host.Answer, sent map[string]host.Question) map[string]host.Answer {
	answers := map[string]host.Answer{}
	for name := range sent {
		if answers[name] = given[name]; given[name].Action == dismiss {
			answers[name] = host.Answer{Action: decline}
		}
	}
	return answers
}

func (t *Tasks[T]) cancelTask(ctx context.Context, c *host.Call[T], _ byID, k keys.Key, _ kinds.Work) ([]byte, error) {
	w, err := t.runner.cancel(ctx, k)
	if err != nil {
		return nil, err
	}
	return t.show(ctx, c, asOf(w, t.runner.Now()))
}

// A shown task is one as a model reads it.
type shown struct {
	TaskID    string          `json:"task_id"`
	Status    string          `json:"status"`
	Message   string          `json:"message,omitzero"`
	Questions []shownQuestion `json:"questions,omitzero"`
	Result    jsontext.Value  `json:"result,omitzero"`
	Error     string          `json:"error,omitzero"`
	Hint      string          `json:"hint,omitzero"`
}

type shownQuestion struct {
	Name     string         `json:"name"`
	Message  string         `json:"message"`
	Schema   jsontext.Value `json:"schema,omitzero"`
	Approval bool           `json:"approval,omitzero"`
}

func (t *Tasks[T]) show(ctx context.Context, c *host.Call[T], w kinds.Work) ([]byte, error) {
	outcome := orZero(w.Outcome)
	s := shown{TaskID: w.Start.ID, Status: w.Status, Message: w.Message, Result: outcome.Result, Error: outcome.Error}
	if !w.Ended() {
		s.Hint = "It goes on without you. Call " + t.link.Prefix + host.GetTask + " to wait for it."
	}
	for _, step := range pending(w) {
		q := shownQuestion{Name: questionKey(w, step), Message: step.Message, Approval: step.Kind == kinds.ApprovalStep}
		if q.Approval {
			s.Hint = "It needs a person's approval, which you cannot give. Tell the user that an operator can approve this task_id, and call " + t.link.Prefix + host.GetTask + " to wait for it."
		} else {
			q.Schema = step.Schema
		}
		s.Questions = append(s.Questions, q)
	}
	if slices.ContainsFunc(pending(w), model.mayAnswer) {
		s.Hint = "Ask the user if you are not sure, and call " + t.link.Prefix + host.AnswerTask + "."
	}
	attach(ctx, c, w.Outcome)
	c.Structured = true
	reply, err := jsonv2.Marshal(s)
	if err != nil || w.Ended() { // a result was cut to fit when it was stored
		return reply, err
	}
	return t.link.Fit(reply, func() (string, error) { return "More questions follow these.", nil })
}

// onWire returns a task in the protocol's terms, in which an error of the tool completes it.
func onWire(w kinds.Work, actor string) *host.Task {
	outcome := orZero(w.Outcome)
	t := &host.Task{
		ID: w.Start.ID, Status: w.Status, Message: cmp.Or(outcome.Error, w.Message), Error: outcome.Error,
		Created: w.Created, Updated: w.Updated, Expires: w.Expires,
	}
	switch {
	case w.Status == kinds.Failed && !outcome.Fault:
		t.Status = kinds.Completed
	case w.Status == kinds.InputRequired:
		if t.Questions = forms(w, actor); t.Questions == nil {
			t.Status, t.Message = kinds.Working, "It is waiting for an operator's approval, or its own caller's."
		}
	}
	return t
}
