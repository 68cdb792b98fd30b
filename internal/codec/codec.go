package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"reflect"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-playground/validator/v10"

	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
)

const (
	defaultMaxDepth = 200
	highestMaxDepth = 10_000 // the JSON package's own limit
)

// Config configures a Codec.
type Config struct {
	// MaxDepth limits the nesting of the JSON. Zero means 200.
	MaxDepth int
	// MaxBytes is the size of JSON past which no [Memo] is made. Zero means 2 GiB.
	MaxBytes int
	// Schema is an optional JSON Schema. It is checked in addition to the
	// type's own shape, and replaces the derived schema in [Codec.Schema].
	Schema []byte
	// Validator optionally checks the validate tags. It is never reconfigured.
	Validator *validator.Validate
}

// A Codec encodes, decodes and validates values of type T.
// It is safe for concurrent use.
type Codec[T any] struct {
	coder
	canClone   bool
	detach     detacher
	form       *form // nil unless canClone
	tags       *tagRules
	userSchema *checker // nil without Config.Schema
	schema     func() []byte
}

// A coder is the part of a Codec that can read and write any part of a T.
type coder struct {
	shape     *jsontype.Shape
	traits    jsontype.Traits
	maxDepth  int
	maxBytes  int
	minOpened int               // tests lower it
	options   jsonv2.Options    // forgiving, as encoding/json is
	exact     [2]jsonv2.Options // refuse unknown fields; the faster comes first
}

// New returns a Codec for T. It refuses a T that could never be stored, a
// malformed validate tag anywhere in T, and a bad schema.
func New[T any](cfg Config) (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	c := &Codec[T]{coder: coder{maxDepth: min(cfg.MaxDepth, highestMaxDepth), minOpened: minOpened}}
	c.maxBytes = min(cmp.Or(cfg.MaxBytes, math.MaxInt32), math.MaxInt32) // so that a part can hold its size
	if c.maxDepth <= 0 {
		c.maxDepth = defaultMaxDepth
	}
	var err error
	if c.shape, c.traits, err = jsontype.Of(t); err != nil {
		return nil, fmt.Errorf("the state type cannot be stored: %w", err)
	}
	c.options, c.exact = jsonOptions(c.traits)
	if c.canClone = cloneable(c.shape, map[*jsontype.Shape]bool{}); c.canClone {
		c.detach, c.form = detachers{}.of(t), formOf(c.shape)
	}
	if c.tags, err = newTagRules(t, cfg.Validator); err != nil {
		return nil, err
	}
	if len(cfg.Schema) == 0 {
		// Deriving it would be a third of the time that opening a store takes.
		c.schema = sync.OnceValue(func() []byte { return deriveSchema(c.shape, c.tags) })
		return c, nil
	}
	var portable []byte
	if c.userSchema, portable, err = compileSchema(cfg.Schema); err != nil {
		return nil, fmt.Errorf("the state's JSON Schema: %w", err)
	}
	c.schema = func() []byte { return portable }
	return c, nil
}

// Schema returns a JSON Schema of T to embed in a tool's input. It has at most
// 16 KiB, and only keywords that every client accepts. Where those cannot state
// a rule, it is looser than validation and gives the rule in a description.
func (c *Codec[T]) Schema() []byte { return bytes.Clone(c.schema()) }

// Validate checks v against its validate tags, its Validate method and
// Config.Schema. data is the result of Encode(v). It returns nil if v is valid.
func (c *Codec[T]) Validate(v *T, data []byte) Problems {
	return c.validate(v, data, nil, c.userSchema)
}

func (c *Codec[T]) validate(v *T, data []byte, changed changes, schema *checker) Problems {
	var r report
	value := reflect.ValueOf(v).Elem()
	for ; value.Kind() == reflect.Pointer; value = value.Elem() {
		if value.IsNil() {
			return Problems{{Message: "must not be null"}}
		}
	}
	r.addFindings(c.tags.recheck(value, changed))
	if own, ok := reflect.TypeAssert[interface{ Validate() error }](value.Addr()); ok {
		r.addError(own.Validate())
	}
	r.addFindings(checkSchema(schema, data))
	return r.problems()
}
