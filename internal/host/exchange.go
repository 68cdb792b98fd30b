package host

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/store"
)

// An Exchange is the part of a tool call that a model cannot write or read. The binding
// fills in the first half, and acts on the second.
type Exchange struct {
	CanAsk   bool // the client can put a form to a person
	HasTasks bool // it has declared the tasks extension
	Direct   bool // the request is a method of that extension, not a call of a tool
	State    string
	Answers  map[string]Answer

	// Questions, if set, are sent with NextState in place of the result.
	Questions map[string]Question
	NextState string
	// Task, if set, is sent in place of the result, or for a direct request around it.
	Task *Task
	// Structured says that the reply is an object, though its tool has no output schema.
	Structured bool

	// OnlyRepeats says that the call needed no approval because it repeats an idempotency
	// key. It may get the first call's result, and must not start anything.
	OnlyRepeats bool
}

// A Question is a form for a person.
type Question struct {
	Message string
	Schema  json.RawMessage
}

// An Answer is the result of an elicitation.
type Answer struct {
	Action  string          `json:"action"` // accept, decline or cancel
	Content json.RawMessage `json:"content"`
}

// A Task is a task as the extension shows it.
type Task struct {
	ID, Status, Message       string
	Created, Updated, Expires time.Time
	Questions                 map[string]Question
	Error                     string // a protocol error if the status is failed, and otherwise the tool's
}

// The errors that a binding sends as protocol errors, if its SDK can.
var (
	ErrRequestState = errkind.Errorf(store.ErrInvalid, "the requestState is not valid for this call, or was already used; call again without it")
	ErrNeedsTasks   = errkind.Errorf(store.ErrInvalid, "this tool needs a client with the extension io.modelcontextprotocol/tasks")
)

type exchangeKey struct{}

// WithExchange returns a context that carries e.
func WithExchange(ctx context.Context, e *Exchange) context.Context {
	return context.WithValue(ctx, exchangeKey{}, e)
}

// ExchangeOf returns the exchange of a call, or that of a client which can do nothing.
func ExchangeOf(ctx context.Context) *Exchange {
	if e, ok := ctx.Value(exchangeKey{}).(*Exchange); ok {
		return e
	}
	return &Exchange{}
}
