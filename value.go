package mcpstate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/mcpstate/mcpstate/internal/codec"
	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/migrate"
)

// JSON returns the same manager with the state as raw JSON. Its writes are held
// to T just as strictly: an unknown field, a wrong type or a broken rule is
// refused with its path. It can also read, and so repair, stored state that no
// longer fits T.
func (m *Manager[T]) JSON() *Manager[json.RawMessage] {
	raw := &Manager[json.RawMessage]{scope: m.scope, forModel: m.forModel, rule: m.rule}
	raw.values = values[json.RawMessage]{m.scope.decodeJSON, m.scope.encodeJSON}
	if m.guarded() {
		raw.values = values[json.RawMessage]{m.scope.decodeVisible, m.scope.encodeProposed}
	}
	return raw
}

// Schema returns the JSON Schema of the state: [Options.Schema], or else what
// T's shape and validate tags imply. It is meant for a model: it has no hidden
// fields, at most 16 KiB, and only forms that MCP clients accept. So it may allow
// more than validation does.
func (m *Manager[T]) Schema() json.RawMessage { return bytes.Clone(m.scope.jsonSchema()) }

// Limits returns the limits in force, with their defaults filled in.
func (m *Manager[T]) Limits() Limits { return m.scope.limits }

// values converts between a manager's T and stored revisions.
type values[T any] struct {
	// decode returns a value that shares no memory with the revision.
	decode func(r *journal.Revision, use purpose) (T, error)
	// encode returns the JSON to store, if the value is valid. from, if not nil, is a
	// revision that the value may resemble, which saves work. If cached is not nil,
	// encode may put the decoded value there, which saves a later read the work.
	encode func(state *T, from *journal.Revision, cached *any) ([]byte, error)
}

// A purpose says what a revision is decoded for. A value for an update must have
// all the stored fields.
type purpose bool

const forReading, forUpdate purpose = false, true

// A schema is what the engine knows of the state type.
type schema struct {
	plan        *migrate.Plan
	anyVersion  bool // the state is another program's
	keepVersion bool // a state stays at its version; anyVersion implies it
	initial     *journal.Revision
	jsonSchema  func() []byte
	guard       *codec.Guard // nil unless the type has hidden or read-only fields
	warn        func(message string, args ...any)
	// encodeJSON is values.encode for a state that is given as JSON.
	encodeJSON func(state *json.RawMessage, from *journal.Revision, cached *any) ([]byte, error)
}

// current returns a revision's JSON at the current schema version. The result
// is shared.
func (s *schema) current(r *journal.Revision) ([]byte, error) {
	if r.Damage != nil {
		return nil, fmt.Errorf("revision %d: %w", r.Number, r.Damage)
	}
	if r.Schema == s.versionAfter(r) {
		return r.Data, nil
	}
	if err := s.checkVersion(r.Schema); err != nil {
		return nil, err
	}
	if migrated := r.Migrated.Load(); migrated != nil {
		return *migrated, nil
	}
	migrated, err := s.plan.Apply(r.Data, r.Schema)
	if err != nil {
		return nil, fmt.Errorf("revision %d is left at schema version %d: %w", r.Number, r.Schema, s.conceal(err))
	}
	r.Migrated.Store((*[]byte)(&migrated))
	return migrated, nil
}

// restorable returns an old revision as it would be stored today.
func (s *schema) restorable(r *journal.Revision) ([]byte, error) {
	data, err := s.current(r)
	if err := cmp.Or(err, s.checkKnown(r)); err != nil {
		return nil, err
	}
	if data, err = s.accept(data); err != nil {
		return nil, fmt.Errorf("revision %d cannot be stored under today's rules: %w", r.Number, err)
	}
	return data, nil
}

// versionAfter returns the schema version of state that is derived from r.
func (s *schema) versionAfter(r *journal.Revision) int {
	if s.keepVersion {
		return r.Schema
	}
	return s.plan.Version()
}

// checkKnown refuses to copy revision 0 under Options.AnyVersion: the initial
// value is not stored, so only the program that owns the state knows it.
func (s *schema) checkKnown(r *journal.Revision) error {
	if s.anyVersion && r == s.initial {
		return invalid("only the program that owns this state knows its value at revision 0; choose a later revision, or delete the session")
	}
	return nil
}

func (s *schema) checkVersion(stored int) error {
	if stored > s.plan.Version() && !s.keepVersion {
		return fmt.Errorf("%w: it has schema version %d, and this program knows up to %d", ErrNewerSchema, stored, s.plan.Version())
	}
	return nil
}

type typed[T any] struct {
	*schema
	codec    *codec.Codec[T]
	rule     func(T) error
	maxBytes int
}

// newTyped also sets the engine's schema.
func newTyped[T any](e *engine, o Options[T]) (*typed[T], error) {
	plan, err := migrate.NewPlan(o.Migrations...)
	if err != nil {
		return nil, fmt.Errorf("%w: Options.Migrations: %w", ErrInvalid, err)
	}
	keepVersion := o.AnyVersion || o.keepVersion
	if keepVersion && (reflect.TypeFor[T]() != reflect.TypeFor[json.RawMessage]() || len(o.Migrations) > 0) {
		return nil, invalid("Options.AnyVersion needs a state of type json.RawMessage, and no migrations")
	}
	c, err := codec.New[T](codec.Config{MaxDepth: e.limits.Depth, MaxBytes: e.limits.StateBytes, Schema: o.Schema, Validator: o.Validator})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	guard, err := codec.NewGuard(reflect.TypeFor[T]())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if guard.Hides() && len(o.Schema) > 0 {
		return nil, invalid("Options.Schema would show a model the hidden fields of %s; use validate tags or Options.Validate instead", reflect.TypeFor[T]())
	}
	if unstored := jsontype.Unstored(reflect.TypeFor[T]()); unstored != nil {
		e.logger.Warn(`mcpstate: unexported fields are not stored; export them, or tag them json:"-"`, "fields", unstored)
	}
	initial, err := c.Encode(&o.Initial)
	if reflect.ValueOf(&o.Initial).Elem().IsZero() && (err != nil || string(initial) == "null") {
		// A callback should get something that it can assign to.
		var empty T
		if empty, _, err = c.Decode([]byte("{}")); err == nil {
			initial, err = c.Encode(&empty)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("Options.Initial: %w", refusal(err))
	}
	t := &typed[T]{schema: &e.schema, codec: c, rule: o.Validate, maxBytes: e.limits.StateBytes}
	e.schema = schema{
		plan:        plan,
		anyVersion:  o.AnyVersion,
		keepVersion: keepVersion,
		initial:     &journal.Revision{Schema: plan.Version(), Data: initial},
		jsonSchema:  c.Schema,
		guard:       guard,
		warn:        e.logger.Warn,
		encodeJSON:  t.parse,
	}
	return t, nil
}

// decoded is what a revision caches of its value.
type decoded[T any] struct {
	memo    *codec.Memo[T]
	unknown []string
}

// memoOf returns what a revision, which may be nil, has cached, or nil.
func memoOf[T any](r *journal.Revision) *codec.Memo[T] {
	if r != nil {
		if cached, ok := r.Decoded.Load().(*decoded[T]); ok {
			return cached.memo
		}
	}
	return nil
}

func (t *typed[T]) decode(r *journal.Revision, use purpose) (state T, err error) {
	var unknown []string
	if cached, ok := r.Decoded.Load().(*decoded[T]); ok {
		state, unknown = t.codec.Recall(cached.memo), cached.unknown
	} else {
		data, err := t.current(r)
		if err != nil {
			return state, err
		}
		if state, unknown, err = t.codec.Decode(data); err != nil {
			return state, fmt.Errorf("revision %d does not fit the Go type; add a migration, or replace the state: %w", r.Number, t.conceal(refusal(err)))
		}
		if t.codec.CanClone() {
			r.Decoded.CompareAndSwap(nil, &decoded[T]{t.codec.Remember(data, &state), unknown})
		}
	}
	if use == forUpdate && len(unknown) > 0 {
		return state, fmt.Errorf("%w, which an update would lose: %w; add them to the type, or remove them in a migration",
			ErrUnknownField, t.conceal(errors.New(strings.Join(unknown, ", "))))
	}
	return state, nil
}

func (t *typed[T]) encode(state *T, from *journal.Revision, cached *any) ([]byte, error) {
	if raw, ok := any(state).(*json.RawMessage); ok {
		if err := checkInput(*raw, t.maxBytes); err != nil {
			return nil, err
		}
	}
	draft, err := t.codec.Revise(memoOf[T](from), state)
	if err != nil {
		return nil, t.refusal(err)
	}
	return t.validate(draft, cached)
}

// parse is encode for a state that is given as JSON.
func (t *typed[T]) parse(state *json.RawMessage, from *journal.Revision, cached *any) ([]byte, error) {
	if err := checkInput(*state, t.maxBytes); err != nil {
		return nil, err
	}
	draft, err := t.codec.ReviseJSON(memoOf[T](from), *state)
	if err != nil {
		return nil, t.refusal(err)
	}
	return t.validate(draft, cached)
}

// validate returns a draft's JSON, if it passes every rule.
func (t *typed[T]) validate(draft codec.Draft[T], cached *any) ([]byte, error) {
	if err := checkSize("the state", len(draft.Data), t.maxBytes); err != nil {
		return nil, err
	}
	memo, problems := draft.Validate()
	var broken error
	if t.rule != nil {
		broken = t.rule(draft.Value())
	}
	if problems == nil && broken == nil {
		if cached != nil && memo != nil {
			*cached = &decoded[T]{memo: memo}
		}
		return draft.Data, nil
	}
	all := broken
	if problems != nil {
		all = errors.Join(problems, broken)
	}
	refused := t.refusal(all)
	refused.rule = broken
	return nil, refused
}

// checkInput refuses JSON that is far over the limit before it is decoded. The
// limit is on compact JSON, so this allows four times as much for white space.
func checkInput(data []byte, maxBytes int) error {
	if len(data)/4 > max(maxBytes, 1<<10) {
		return checkSize("the state", len(data), maxBytes)
	}
	return nil
}

func (s *schema) decodeJSON(r *journal.Revision, _ purpose) (json.RawMessage, error) {
	data, err := s.current(r)
	return bytes.Clone(data), err
}

// accept checks JSON from outside, and returns it as it would be stored.
func (s *schema) accept(data json.RawMessage) ([]byte, error) { return s.encodeJSON(&data, nil, nil) }
