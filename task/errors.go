package task

import (
	"context"
	"errors"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/errkind"
)

var (
	// ErrInterrupted means that a step began and did not finish, and is not declared
	// repeatable. It may or may not have had its effect.
	ErrInterrupted = errors.New("it began and did not finish, so its outcome is unknown")

	// ErrDeclined means that a question or an approval was declined, or that nobody
	// approved in time.
	ErrDeclined = errors.New("declined")

	// ErrEnded means that a task has ended, and takes no more reports or answers.
	ErrEnded = errors.New("the task has ended")

	// ErrLeaseLost means that a lease ran out, or passed to another process.
	ErrLeaseLost = errors.New("the lease was lost")

	// ErrLeaseHeld means that a lease has another holder, and the caller chose not to wait.
	ErrLeaseHeld = errors.New("the lease is held")
)

// The reasons for which a run stops before its handler is done.
var (
	errWaiting   = errors.New("the task is waiting, and its handler will be called again; return this error")
	errCancelled = errors.New("the task was cancelled")
	errClosing   = errors.New("the server is shutting down")
	errCrashed   = errors.New("statetest has crashed the run")
	errChanged   = errors.New("the handler has changed since the task began")
	errTimedOut  = errors.New("it did not end in time")
)

func invalid(format string, args ...any) error {
	return errkind.Errorf(mcpstate.ErrInvalid, format, args...)
}

// transient reports whether a write that failed is worth sending again.
func transient(err error) bool {
	return errors.Is(err, mcpstate.ErrUnavailable) || errors.Is(err, mcpstate.ErrOutcomeUnknown) || errors.Is(err, backend.ErrLocked)
}

// mayPass reports whether an error is about the store or this process, so that another
// run may not meet it. A quota passes only if somebody is told of it, and makes room.
func mayPass(err error) bool {
	if errors.Is(err, backend.ErrOverQuota) {
		return transient(err)
	}
	return transient(err) || errors.As(err, new(*errkind.FromStore)) || errors.Is(err, mcpstate.ErrClosed) || errors.Is(err, mcpstate.ErrNewerSchema)
}

// ofTheStore is mayPass for a call of the manager, whose context may also have ended.
func ofTheStore(err error) bool {
	return mayPass(err) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
