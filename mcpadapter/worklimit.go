package mcpadapter

import (
	"cmp"
	"context"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/internal/room"
	"github.com/mcpstate/mcpstate/internal/unsent"
)

// A WorkLimit bounds the memory that our tools, resources and prompts use at once, in
// one process. Each call's need is estimated from its arguments and the size of its
// session, which costs a read of the store, and the call waits until there is room.
// One that needs more than OwnerBytes runs alone among its owner's, so bound a single
// call with [mcpstate.Limits]. Your own handlers are not counted.
type WorkLimit struct {
	OwnerBytes int64 // for the calls on one owner's sessions; 0 is no limit
	TotalBytes int64 // for all; the default is twice OwnerBytes

	_ incomparable.Mark
}

func (w WorkLimit) check() error {
	if w.OwnerBytes < 0 || w.TotalBytes != 0 && (w.OwnerBytes == 0 || w.TotalBytes < w.OwnerBytes) {
		return invalid("Options.WorkLimit is %d bytes for an owner and %d in all; the first must be above 0, and the second no less", w.OwnerBytes, w.TotalBytes)
	}
	return nil
}

func (w WorkLimit) pool() *room.Pool {
	return room.NewPool(w.OwnerBytes, cmp.Or(w.TotalBytes, 2*min(w.OwnerBytes, 1<<61)))
}

// maxCalls bounds one owner's calls, running or waiting, since a waiting one holds memory
// too. The local user has no other to hurt, and may pipe in any number.
const maxCalls = 1024

var errTooManyCalls = errkind.Errorf(ErrRateLimited, "too many of your requests are waiting, so nothing was done; try again when they are done")

// enter waits until there is room for a call. The share is nil if the call needs none.
func (a admitted) enter(ctx context.Context, op *operation, kind Kind) (*room.Share, error) {
	most := a.opts.WorkLimit.OwnerBytes
	if most == 0 || op.input == nil { // a handler of the author's may run for hours
		return nil, nil
	}
	scope := inner.Of(a.mine)
	share, calls := a.work.Join(scope.Key.Space)
	entered := false
	defer func() {
		if !entered {
			share.Release()
		}
	}()
	if calls > maxCalls && !a.id.local {
		a.reportRefusal(ctx, a.id, a.access, op.name, errTooManyCalls)
		return nil, errTooManyCalls
	}
	// The session is measured after each wait, since the calls ahead may have grown it.
	cost := costOf(op, kind, a.given, int64(a.mine.Limits().StateBytes))
	for need := cost.in(extent{}, most); need > share.Size(); {
		if share.Resize(ctx, need) != nil {
			return nil, ctx.Err()
		}
		if need == most || op.session == noSession || scope.Check(a.session, false) != nil {
			break
		}
		scope.Key.Session = a.session
		size, err := extentOf(ctx, scope.Store, scope.Key.Root())
		if err != nil {
			return nil, err
		}
		if need = cost.in(size, most); need > share.Size() {
			need = min(need+need/8, most) // or a growing state would keep it waiting
		}
	}
	entered = true
	return share, nil
}

// leave ends a call that entered. Large content keeps its share until it is sent, if the
// server can tell.
func (c *call) leave(ctx context.Context, share *room.Share) {
	if c.content != nil && len(c.content.Text)+len(c.content.Blob) > c.opts.ReplyBytes && share != nil {
		unsent.Then(ctx, len(c.content.Text)+len(c.content.Blob), share.Release)
	} else {
		share.Release()
	}
}
