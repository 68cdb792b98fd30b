package mcpstate

import (
	"cmp"
	"context"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/stream"
)

func init() {
	inner.Of = func(manager any) inner.Scope {
		m, _ := manager.(interface{ inner() inner.Scope })
		return m.inner()
	}
}

func (m *Manager[T]) inner() inner.Scope { return m.scope.inner() }

func (sc scope) inner() inner.Scope {
	return inner.Scope{
		Store:   sc.store,
		Key:     keys.Key{Space: sc.space, Name: sc.name},
		Now:     sc.now,
		Logger:  sc.logger,
		Running: sc.running,
		Check: func(session string, write bool) error {
			_, err := sc.sessionFor(session, intent(write))
			return err
		},
		CheckOwner: func(what string, write bool) error {
			if sc.space == keys.Anonymous {
				return errkind.Errorf(ErrDenied, "a caller who is not authenticated has no %s", what)
			}
			return cmp.Or(sc.check(wholeSpace, intent(write)), sc.checkOpen())
		},
		CheckAll: func(write bool) error {
			if sc.space != keys.Local {
				return errkind.Errorf(ErrDenied, "this manager is confined to one owner")
			}
			return sc.check(wholeSpace, intent(write))
		},
		Open:      sc.openGeneration,
		Extend:    sc.extend,
		SweepWork: sc.sweepWork,
		TraceID:   sc.traceID,
		WithTraceID: func(ctx context.Context, id string) context.Context {
			if sc.traceID(ctx) == id {
				return ctx
			}
			return context.WithValue(ctx, recordingKey{sc.core}, &recording{id: id})
		},
	}
}

func (sc scope) openGeneration(ctx context.Context, name string) (keys.Key, error) {
	s, err := sc.session(name)
	if err != nil {
		return keys.Key{}, err
	}
	meta, err := s.open(ctx, true)
	s.key.Generation = meta.Generation
	return s.key, err
}

func (e *engine) extend(ctx context.Context, k keys.Key) error {
	s := session{engine: e, key: keys.Key{Space: k.Space, Name: k.Name, Session: k.Session}, root: k.Root()}
	_, err := s.write(ctx, stream.RequestID{}, false, func(d *journal.Draft) (uint64, error) {
		if d.Generation == k.Generation && d.Exists(d.Now) && d.NeedsExtending(d.Now) {
			d.Extend()
		}
		return 0, nil
	})
	return err
}
