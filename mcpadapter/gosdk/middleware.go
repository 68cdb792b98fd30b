package gosdk

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpstate/mcpstate/mcpadapter"
)

// WithSubscriptions returns a copy of opts, which may be nil, with which a server
// accepts subscriptions to resources. The SDK settles that in [mcp.NewServer],
// so [Register] cannot. Handlers that opts has already are kept.
func WithSubscriptions(opts *mcp.ServerOptions) *mcp.ServerOptions {
	var o mcp.ServerOptions
	if opts != nil {
		o = *opts
	}
	if o.SubscribeHandler == nil {
		o.SubscribeHandler = func(context.Context, *mcp.SubscribeRequest) error { return nil }
	}
	if o.UnsubscribeHandler == nil {
		o.UnsubscribeHandler = func(context.Context, *mcp.UnsubscribeRequest) error { return nil }
	}
	return &o
}

func (t *Tools[T]) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		run := func(ctx context.Context) (mcp.Result, error) { return next(ctx, method, req) }
		switch req := req.(type) {
		case *mcp.CallToolRequest:
			if t.traced {
				return t.trace(ctx, req, run)
			}
		case *mcp.ReadResourceRequest:
			return t.keepPrivate(ctx, req, run)
		case *mcp.SubscribeRequest:
			return t.subscribe(ctx, req, run)
		case *mcp.UnsubscribeRequest:
			if t.adapter.Serves(req.Params.URI) {
				t.adapter.Unsubscribe(req.Session, req.Params.URI)
			}
		case *mcp.SubscriptionsListenRequest:
			return t.listen(ctx, req, run)
		}
		return run(ctx)
	}
}

// A step is the rest of a request's handling.
type step func(context.Context) (mcp.Result, error)

func (t *Tools[T]) trace(ctx context.Context, req *mcp.CallToolRequest, run step) (result mcp.Result, err error) {
	request, err := describe(ctx, req)
	if err != nil {
		return run(ctx)
	}
	t.adapter.TraceCall(ctx, request, func(ctx context.Context) error {
		result, err = run(ctx)
		if called, ok := result.(*mcp.CallToolResult); err == nil && ok && called != nil && called.IsError {
			return failureOf(called)
		}
		return err
	})
	return result, err
}

func failureOf(result *mcp.CallToolResult) error {
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			return errors.New(text.Text)
		}
	}
	return errors.New("the tool reported an error")
}

// privateKey holds a flag that says that a resource depends on its reader.
type privateKey struct{}

// keepPrivate has the last word, after the server's own SetCacheable.
func (t *Tools[T]) keepPrivate(ctx context.Context, req *mcp.ReadResourceRequest, run step) (mcp.Result, error) {
	// Several registrations on one server share the flag.
	private, ok := ctx.Value(privateKey{}).(*atomic.Bool)
	if !ok {
		private = new(atomic.Bool)
		ctx = context.WithValue(ctx, privateKey{}, private)
	}
	result, err := run(ctx)
	if read, ok := result.(*mcp.ReadResourceResult); ok && read != nil {
		if t.adapter.Serves(req.Params.URI) {
			read.CacheScope, read.TTLMs = "private", 0
		} else if private.Load() {
			read.CacheScope = "private"
		}
	}
	return result, err
}

// subscribe serves the protocol versions that have transport sessions.
func (t *Tools[T]) subscribe(ctx context.Context, req *mcp.SubscribeRequest, run step) (mcp.Result, error) {
	uri := req.Params.URI
	if !t.adapter.Serves(uri) {
		return run(ctx)
	}
	err := t.watch(ctx, req, uri, mcpadapter.Subscriber{
		Key: req.Session,
		// Server.ResourceUpdated would tell every owner who subscribed to this URI.
		Notify: func(ctx context.Context) error {
			_, err := t.send(ctx, "notifications/resources/updated", &mcp.ServerRequest[*mcp.ResourceUpdatedNotificationParams]{
				Session: req.Session,
				Params:  &mcp.ResourceUpdatedNotificationParams{URI: uri},
			})
			return err
		},
		Connected: func() bool { return slices.Contains(slices.Collect(t.server.Sessions()), req.Session) },
	})
	if err != nil {
		return nil, err
	}
	result, err := run(ctx)
	if err != nil {
		t.adapter.Unsubscribe(req.Session, uri)
	}
	return result, err
}

// listen serves the protocol versions in which a subscription is one long request.
func (t *Tools[T]) listen(ctx context.Context, req *mcp.SubscriptionsListenRequest, run step) (mcp.Result, error) {
	if req.Params.Notifications == nil {
		return run(ctx)
	}
	defer t.adapter.Unsubscribe(req, "")
	for _, uri := range req.Params.Notifications.ResourceSubscriptions {
		if !t.adapter.Serves(uri) {
			continue
		}
		err := t.watch(ctx, req, uri, mcpadapter.Subscriber{Key: req, Notify: func(ctx context.Context) error {
			return req.Session.NotifyResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: uri})
		}})
		if err != nil {
			return nil, err
		}
	}
	return run(ctx)
}

func (t *Tools[T]) watch(ctx context.Context, req mcp.Request, uri string, to mcpadapter.Subscriber) error {
	caller, err := callerOf(ctx, req)
	if err == nil {
		err = t.adapter.Subscribe(ctx, caller, uri, to)
	}
	if err != nil {
		return protocolError(err)
	}
	return nil
}
