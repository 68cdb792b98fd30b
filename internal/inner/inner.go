// Package inner lets the packages beside the root, such as task, reach what a
// manager does not export.
package inner

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/store"
)

// Of returns the scope of a *mcpstate.Manager of any state type. Package mcpstate sets it.
var Of func(manager any) Scope

// A Scope is the part of a store that one manager reaches.
type Scope struct {
	Store   store.Store
	Key     keys.Key // only its Space and Name are set
	Now     func() time.Time
	Logger  *slog.Logger
	Running context.Context // ends when the manager is closed

	// Check returns the error that the manager would give for reading a session, or
	// for writing to it. CheckOwner does so for what all its owner's sessions share,
	// which what names, and CheckAll for what other owners have.
	Check      func(session string, write bool) error
	CheckOwner func(what string, write bool) error
	CheckAll   func(write bool) error
	// Open makes a session live, and returns its key with its generation.
	Open func(ctx context.Context, session string) (keys.Key, error)
	// Extend restarts the idle time of the session of k, in any space, unless k's
	// generation has ended.
	Extend func(ctx context.Context, k keys.Key) error
	// SweepWork does what a sweep would to the log at k, in any space.
	SweepWork func(ctx context.Context, k keys.Key) (removed bool, err error)
	// TraceID returns the ID that a write with this context would record, if any.
	TraceID func(context.Context) string
	// WithTraceID returns a context whose writes record an ID.
	WithTraceID func(ctx context.Context, id string) context.Context
}

type attachment struct {
	running context.Context
	typ     reflect.Type
}

var attached sync.Map

// Attached returns the one V that a manager shares with those derived from it, and
// creates it on first use.
func Attached[V any](s Scope, create func() *V) *V {
	key := attachment{s.Running, reflect.TypeFor[V]()}
	v, found := attached.Load(key)
	if !found {
		if v, found = attached.LoadOrStore(key, create()); !found {
			context.AfterFunc(s.Running, func() { attached.Delete(key) })
		}
	}
	typed, _ := v.(*V)
	return typed
}
