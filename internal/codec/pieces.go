//go:build !mcpstate_noschema

package codec

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/mcpstate/mcpstate/internal/delta"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// passesInPieces reports whether compact JSON surely passes the schema of c, which may
// be nil. The library needs a tree of any, many times the size of its JSON, so this
// gives it one item at a time. It skips what is also in valid, which has passed before.
func (c *checker) passesInPieces(data, valid []byte, minOpened int) bool {
	if c == nil || !c.divisible || len(data) < minOpened {
		return false
	}
	p := piecewise{minOpened: minOpened, dec: new(jsontext.Decoder)}
	return p.passes(c.schema, data, valid, 0)
}

// hasDynamicAnchor reports whether a reference in a schema may depend on the way
// by which it is reached.
func hasDynamicAnchor(doc any) (found bool) {
	visit(doc, nil, func(v any, _ path) {
		members, _ := v.(map[string]any)
		found = found || members["$dynamicAnchor"] != nil || members["$recursiveAnchor"] != nil
	})
	return found
}

type piecewise struct {
	minOpened int
	dec       *jsontext.Decoder
}

// anySchema stands in where there is none. Its values must still be read, for
// unwieldy numbers.
var anySchema = &jsonschema.Schema{DraftVersion: 2020}

func (p piecewise) passes(s *jsonschema.Schema, text, valid []byte, depth int) bool {
	if bytes.Equal(text, valid) || s == anySchema && !mayGainUnwieldy(text, valid) {
		return true
	}
	if len(text) < p.minOpened || depth >= maxOpened || text[0] != '[' && text[0] != '{' || !separable(s) {
		p.dec.Reset(bytes.NewBuffer(text))
		doc, err := readAny(p.dec)
		return err == nil && unwieldyNumbers(doc) == nil && s.Validate(doc) == nil
	}
	if len(valid) == 0 || valid[0] != text[0] {
		valid = nil
	}
	for _, also := range append(slices.Clip(s.AllOf), s.Ref) {
		if also != nil && !p.passes(also, text, valid, depth+1) {
			return false
		}
	}
	// own has the keywords that do not look into the children.
	own := *s
	own.Ref, own.AllOf, own.MinItems, own.MaxItems = nil, nil, nil, nil
	if text[0] == '[' {
		return own.Validate([]any{}) == nil && p.items(s, text, valid, depth+1)
	}
	if ignoresMembers(s) && !mayGainUnwieldy(text, valid) {
		return own.Validate(map[string]any{}) == nil
	}
	return p.members(s, &own, text, valid, depth+1)
}

// ignoresMembers reports whether a separable schema takes all objects or none.
func ignoresMembers(s *jsonschema.Schema) bool {
	return s.Properties == nil && s.AdditionalProperties == nil && s.PropertyNames == nil &&
		s.Required == nil && s.DependentRequired == nil && s.MinProperties == nil && s.MaxProperties == nil
}

// mayGainUnwieldy reports whether text may have an unwieldy number that valid lacks.
// It reads only where the two differ, so it cannot tell a number from the same
// text in a string.
func mayGainUnwieldy(text, valid []byte) bool {
	inNumber := func(c byte) bool {
		return '0' <= c && c <= '9' || c == '-' || c == '+' || c == '.' || c == 'e' || c == 'E'
	}
	from := delta.CommonPrefix(text, valid)
	to := max(from, len(text)-delta.CommonSuffix(text, valid))
	for from > 0 && inNumber(text[from-1]) {
		from--
	}
	for start := from; start <= to && start < len(text); {
		end := start
		for end < len(text) && inNumber(text[end]) {
			end++
		}
		startsValue := start == 0 || text[start-1] == ':' || text[start-1] == ',' || text[start-1] == '['
		if end-start > len("1e999") && startsValue && isUnwieldy(string(text[start:end])) {
			return true
		}
		start = end + 1
	}
	return false
}

// separable reports whether s judges each child of an array or object by itself.
func separable(s *jsonschema.Schema) bool {
	_, tuple := s.Items.([]*jsonschema.Schema)
	return s.Const == nil && s.Enum == nil && s.Not == nil && s.AnyOf == nil && s.OneOf == nil && s.If == nil &&
		s.DynamicRef == nil && s.DynamicAnchor == "" && s.RecursiveRef == nil && !s.RecursiveAnchor &&
		s.PatternProperties == nil && s.Dependencies == nil && s.DependentSchemas == nil && s.UnevaluatedProperties == nil &&
		!s.UniqueItems && s.Contains == nil && !tuple && s.PrefixItems == nil && s.AdditionalItems == nil && s.UnevaluatedItems == nil
}

func (p piecewise) items(s *jsonschema.Schema, text, valid []byte, depth int) bool {
	each, _ := s.Items.(*jsonschema.Schema)
	each = cmp.Or(s.Items2020, each, anySchema)
	from, to := delta.CommonPrefix(text, valid), len(text)-delta.CommonSuffix(text, valid)
	n, start := 0, 1
	for item := range children(text) {
		// An item is in valid too if the punctuation on both sides of it is.
		end := start + len(item)
		if end >= from && start <= to && !p.passes(each, item, nil, depth) {
			return false
		}
		n, start = n+1, end+1
	}
	return (s.MinItems == nil || n >= *s.MinItems) && (s.MaxItems == nil || n <= *s.MaxItems)
}

func (p piecewise) members(s, own *jsonschema.Schema, text, valid []byte, depth int) bool {
	before := map[string][]byte{}
	for member := range children(valid) {
		label, value := cutMember(member)
		before[nameIn(label)] = value
	}
	others, _ := s.AdditionalProperties.(*jsonschema.Schema)
	if others != nil {
		own.AdditionalProperties = nil
	}
	own.Properties = make(map[string]*jsonschema.Schema, len(s.Properties))
	for name := range s.Properties {
		own.Properties[name] = anySchema
	}
	names := map[string]any{}
	for member := range children(text) {
		label, value := cutMember(member)
		name := nameIn(label)
		if names[name] = nil; !p.passes(cmp.Or(s.Properties[name], others, anySchema), value, before[name], depth) {
			return false
		}
	}
	return own.Validate(names) == nil
}
