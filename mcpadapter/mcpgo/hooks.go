package mcpgo

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpstate/mcpstate/mcpadapter"
)

func (t *Tools[T]) trace(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (result *mcp.CallToolResult, err error) {
		t.adapter.TraceCall(ctx, describe(ctx, req), func(ctx context.Context) error {
			if result, err = next(ctx, req); err == nil && result != nil && result.IsError {
				return failureOf(result)
			}
			return err
		})
		return result, err
	}
}

func failureOf(result *mcp.CallToolResult) error {
	for _, content := range result.Content {
		if text, ok := mcp.AsTextContent(content); ok {
			return errors.New(text.Text)
		}
	}
	return errors.New("the tool reported an error")
}

func (t *Tools[T]) addHooks() {
	if t.server.GetHooks() == nil {
		server.WithHooks(&server.Hooks{})(t.server)
	}
	hooks := t.server.GetHooks()
	hooks.AddAfterReadResource(func(ctx context.Context, _ any, req *mcp.ReadResourceRequest, result *mcp.ReadResourceResult) {
		// The default is private, but the host may have chosen another.
		if t.serves(ctx, req.Params.URI) && mcp.IsModernProtocol(server.RequestProtocolVersion(ctx)) {
			result.SetCacheHints(0, mcp.CacheScopePrivate)
		}
	})
	hooks.AddOnRegisterSession(func(_ context.Context, session server.ClientSession) {
		if keyable(session) {
			t.sessions.Store(session, nil)
		}
	})
	hooks.AddOnUnregisterSession(func(_ context.Context, session server.ClientSession) {
		if keyable(session) {
			t.sessions.Delete(session)
			t.adapter.Unsubscribe(session, "")
		}
	})
	hooks.AddAfterSubscribe(t.subscribe)
	hooks.AddAfterUnsubscribe(func(ctx context.Context, _ any, req *mcp.UnsubscribeRequest, _ *mcp.EmptyResult) {
		if session := server.ClientSessionFromContext(ctx); keyable(session) && t.serves(ctx, req.Params.URI) {
			t.adapter.Unsubscribe(session, req.Params.URI)
		}
	})
	hooks.AddBeforeSubscriptionsListen(t.listen)
}

// keyable reports whether a session can be a map's key, as all the SDK's can.
func keyable(session server.ClientSession) bool {
	return session != nil && reflect.TypeOf(session).Comparable()
}

// serves allows for hooks that several servers share.
func (t *Tools[T]) serves(ctx context.Context, uri string) bool {
	return server.ServerFromContext(ctx) == t.server && t.adapter.Serves(uri)
}

// subscribe serves the protocol versions that have transport sessions.
func (t *Tools[T]) subscribe(ctx context.Context, _ any, req *mcp.SubscribeRequest, _ *mcp.EmptyResult) {
	session, uri := server.ClientSessionFromContext(ctx), req.Params.URI
	// Without an ID, all the clients of a stateless server would be one.
	if !keyable(session) || session.SessionID() == "" || !t.serves(ctx, uri) {
		return
	}
	connected := func() bool {
		_, ok := t.sessions.Load(session)
		return ok
	}
	if !connected() {
		return // the session ends with this request
	}
	t.watch(ctx, req.Header, uri, mcpadapter.Subscriber{Key: session, Notify: func(ctx context.Context) error {
		return notify(ctx, session, uri, nil)
	}})
	if !connected() {
		t.adapter.Unsubscribe(session, "")
	}
}

// listen serves the protocol versions in which a subscription is one long request.
func (t *Tools[T]) listen(ctx context.Context, id any, req *mcp.SubscriptionsListenRequest) {
	session := server.ClientSessionFromContext(ctx)
	if session == nil {
		return
	}
	for _, uri := range req.Params.Notifications.ResourceSubscriptions {
		if !t.serves(ctx, uri) {
			continue
		}
		t.watch(ctx, req.Header, uri, mcpadapter.Subscriber{Key: req, Notify: func(ctx context.Context) error {
			if filtered, ok := session.(server.SessionWithSubscriptionFilter); ok {
				if granted, _ := filtered.SubscriptionFilter(); !slices.Contains(granted.ResourceSubscriptions, uri) {
					return nil // not yet, or not at all
				}
			}
			return notify(ctx, session, uri, map[string]any{mcp.MetaKeySubscriptionID: id})
		}})
	}
	context.AfterFunc(ctx, func() { t.adapter.Unsubscribe(req, "") })
}

// watch can only log a refusal: these hooks cannot fail a request.
func (t *Tools[T]) watch(ctx context.Context, header http.Header, uri string, to mcpadapter.Subscriber) {
	if err := t.adapter.Subscribe(ctx, callerOf(ctx, header), uri, to); err != nil {
		t.logger.Warn("mcpstate: a subscription will get no updates", "error", err)
	}
}

// notify writes to the session itself. The server would look it up by its ID,
// which a listening request lacks and another client can claim.
func notify(ctx context.Context, session server.ClientSession, uri string, meta map[string]any) error {
	update := mcp.JSONRPCNotification{JSONRPC: mcp.JSONRPC_VERSION}
	update.Method = mcp.MethodNotificationResourceUpdated
	update.Params = mcp.NotificationParams{Meta: meta, AdditionalFields: map[string]any{"uri": uri}}
	select {
	case session.NotificationChannel() <- update:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
