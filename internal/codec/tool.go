package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/go-playground/validator/v10"

	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
)

// Arguments reads what a model gives to a tool as a T.
type Arguments[T any] struct {
	codec *Codec[T]
	guard *Guard
}

// NewArguments refuses a T that is no struct. As in both Go SDKs, a field is
// required unless it is tagged omitempty or omitzero. A pointer is optional too,
// since a null stands for an argument that is left out.
func NewArguments[T any](v *validator.Validate) (*Arguments[T], error) {
	t := reflect.TypeFor[T]()
	shape, _, err := jsontype.Of(t)
	if err != nil {
		return nil, err
	}
	if shape.Kind != jsontype.Struct {
		return nil, fmt.Errorf("its arguments must be a struct with a field for each, not %s; for none, use struct{}", t)
	}
	a := &Arguments[T]{}
	if a.codec, err = New[T](Config{Validator: v}); err != nil {
		return nil, err
	}
	for _, s := range shapesWithin(nil, a.codec.shape) {
		for i, m := range s.Members {
			s.Members[i].Required = !m.OmitEmpty && !m.OmitZero && !isProtected(m) && m.Shape.Kind != jsontype.Pointer
		}
	}
	a.guard, err = NewGuard(t)
	return a, err
}

// Members returns the arguments that a model may give.
func (a *Arguments[T]) Members() []jsontype.Member {
	return slices.DeleteFunc(slices.Clone(a.codec.shape.Members), func(m jsontype.Member) bool { return m.Hidden })
}

// Schema returns the JSON Schema of the arguments.
func (a *Arguments[T]) Schema() []byte { return a.codec.Schema() }

// Parse decodes and validates an object of arguments. It refuses a value for a
// protected field, so that a type of the state can serve as an argument too.
func (a *Arguments[T]) Parse(data []byte) (v T, err error) {
	if a.guard != nil {
		checked, err := a.guard.Check(data, a.codec.maxDepth)
		if err == nil {
			_, err = (&protector{Guard: a.guard, arguments: true}).run(nil, checked)
		}
		if err != nil {
			return v, err
		}
	}
	if v, err = a.codec.Parse(data); err != nil {
		return v, err
	}
	if problems := a.codec.Validate(&v, data); problems != nil {
		return v, problems
	}
	return v, nil
}

// A Result writes a T as the result of a tool, without its hidden fields. Unlike
// state, a result is never validated or read back.
type Result[T any] struct {
	codec *Codec[T]
	guard *Guard
}

// NewResult refuses a T that JSON cannot hold.
func NewResult[T any]() (*Result[T], error) {
	t := reflect.TypeFor[T]()
	c := &Codec[T]{coder: coder{maxDepth: defaultMaxDepth}}
	var err error
	if c.shape, c.traits, err = jsontype.Of(t); err != nil {
		return nil, err
	}
	c.options, _ = jsonOptions(c.traits)
	if c.traits.Numbers { // there may be an interface
		others, _ := jsonv2.GetOption(c.options, jsonv2.WithMarshalers)
		c.options = jsonv2.JoinOptions(c.options, jsonv2.WithMarshalers(jsonv2.JoinMarshalers(others, jsonv2.MarshalToFunc(hideInInterface))))
	}
	guard, err := NewGuard(t)
	return &Result[T]{c, guard}, err
}

// IsObject reports whether a T is always written as a JSON object.
func (r *Result[T]) IsObject() bool {
	s := pointee(r.codec.shape)
	return (s.Kind == jsontype.Struct || s.Kind == jsontype.Map) && !jsontype.Marshals(s.Type)
}

// Schema is [Codec.OutputSchema].
func (r *Result[T]) Schema() []byte { return r.codec.OutputSchema() }

// Encode returns compact JSON. A nil pointer to an object is an empty object.
func (r *Result[T]) Encode(v T) ([]byte, error) {
	data, err := r.codec.marshal(&v, defaultMaxDepth)
	switch {
	case err != nil:
		// The error may quote a value, and an interface may hold a hidden one.
		if problems := r.codec.inspect(&v); problems != nil {
			return nil, fmt.Errorf("JSON cannot hold %q", problems[0].Path)
		}
		return nil, errors.New("JSON cannot hold it")
	case string(data) == "null" && r.IsObject():
		return []byte("{}"), nil
	}
	return r.guard.Visible(data)
}

var interfaceGuards sync.Map // reflect.Type to func() (*Guard, error)

// hideInInterface leaves out the hidden fields of what an interface holds, as in
// map[string]any{"task": task}. It is offered a pointer to every value.
func hideInInterface(enc *jsontext.Encoder, p any) error {
	held := reflect.ValueOf(p).Elem()
	if held.Kind() != reflect.Interface || held.IsNil() {
		return errors.ErrUnsupported
	}
	t := held.Elem().Type()
	cached, ok := interfaceGuards.Load(t)
	if !ok {
		cached, _ = interfaceGuards.LoadOrStore(t, sync.OnceValues(func() (*Guard, error) { return NewGuard(t) }))
	}
	guard, err := cached.(func() (*Guard, error))()
	if err != nil {
		return err
	} else if !guard.Hides() {
		return errors.ErrUnsupported
	}
	data, err := jsonv2.Marshal(held.Interface(), enc.Options())
	if err == nil {
		data, err = guard.Visible(data)
	}
	if err != nil {
		return err
	}
	return enc.WriteValue(data)
}
