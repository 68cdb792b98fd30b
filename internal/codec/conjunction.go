//go:build !mcpstate_noschema

package codec

import (
	"maps"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxAlternatives bounds how far unions are multiplied out.
const maxAlternatives = 64

// A conjunction is the parts of a user's schema that one value must all pass.
type conjunction struct {
	schemas []*jsonschema.Schema
	unions  [][]*jsonschema.Schema // of each list, the value must pass one
}

// and adds schemas, with those that they refer to or combine.
func (c conjunction) and(schemas ...*jsonschema.Schema) conjunction {
	c = conjunction{slices.Clone(c.schemas), slices.Clone(c.unions)}
	for queue := slices.Clone(schemas); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if s == nil || slices.Contains(c.schemas, s) {
			continue
		}
		c.schemas = append(c.schemas, s)
		queue = append(append(queue, s.Ref), s.AllOf...)
		for _, options := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
			if len(options) > 0 {
				c.unions = append(c.unions, options)
			}
		}
	}
	return c
}

// alternatives multiplies out the unions. Those for which there is no room stay
// in the results, which then allow more than c does.
func (c conjunction) alternatives() []conjunction {
	all := []conjunction{c}
	for i := 0; i < len(all); {
		c := all[i]
		if len(c.unions) == 0 || len(all)+len(c.unions[0])-1 > maxAlternatives {
			i++
			continue
		}
		var branches []conjunction
		for _, option := range c.unions[0] {
			branches = append(branches, conjunction{c.schemas, c.unions[1:]}.and(option))
		}
		all = slices.Replace(all, i, i+1, branches...)
	}
	return all
}

func (c conjunction) some(test func(*jsonschema.Schema) bool) bool {
	return slices.ContainsFunc(c.schemas, test)
}

// allows reports whether c allows values of a JSON type.
func (c conjunction) allows(name string) bool {
	return !c.some(func(s *jsonschema.Schema) bool {
		if s.Types == nil {
			return isFalse(s)
		}
		types := s.Types.ToStrings()
		return !slices.Contains(types, name) && (name != "integer" || !slices.Contains(types, "number"))
	})
}

func isFalse(s *jsonschema.Schema) bool { return s != nil && s.Bool != nil && !*s.Bool }

// values returns the shortest of c's lists of allowed values, or nil if it has none.
func (c conjunction) values() []jsontext.Value {
	var shortest []any
	for _, s := range c.schemas {
		if s.Const != nil {
			shortest = []any{*s.Const}
		} else if s.Enum != nil && (shortest == nil || len(s.Enum.Values) < len(shortest)) {
			shortest = s.Enum.Values
		}
	}
	var values []jsontext.Value
	for _, v := range shortest {
		value, _ := jsonv2.Marshal(v, untypedOptions) // it was read from JSON
		values = append(values, value)
	}
	return values
}

// either stands for a choice between schemas. A nil schema allows anything.
func either(options ...*jsonschema.Schema) *jsonschema.Schema {
	switch {
	case slices.Contains(options, nil):
		return nil
	case len(options) == 1:
		return options[0]
	}
	return &jsonschema.Schema{AnyOf: options}
}

// subschema reads a keyword that the library keeps as nil, a bool or a schema.
func subschema(keyword any) *jsonschema.Schema {
	if allowed, ok := keyword.(bool); ok && !allowed {
		return &jsonschema.Schema{Bool: &allowed}
	}
	s, _ := keyword.(*jsonschema.Schema)
	return s
}

// itemsOf returns the schemas of an array's first items and of the rest, in any draft.
func itemsOf(s *jsonschema.Schema) (first []*jsonschema.Schema, rest *jsonschema.Schema) {
	if s.DraftVersion >= 2020 {
		return s.PrefixItems, s.Items2020
	}
	if first, ok := s.Items.([]*jsonschema.Schema); ok {
		return first, subschema(s.AdditionalItems)
	}
	return nil, subschema(s.Items)
}

// item is what every item of an array passes, wherever it stands.
func (c conjunction) item() (item conjunction) {
	for _, s := range c.schemas {
		options, rest := itemsOf(s)
		if len(options) == 0 || s.MaxItems == nil || *s.MaxItems > len(options) {
			options = append(slices.Clip(options), rest)
		}
		item = item.and(either(options...))
	}
	return item
}

// member is what an object's member of the given name passes.
func (c conjunction) member(name string) (member conjunction) {
	for _, s := range c.schemas {
		if own := s.Properties[name]; own != nil {
			member = member.and(own)
		} else {
			member = member.and(unlistedOf(s))
		}
	}
	return member
}

// unlisted is what the members pass that no schema of c lists.
func (c conjunction) unlisted() (member conjunction) {
	for _, s := range c.schemas {
		member = member.and(unlistedOf(s))
	}
	return member
}

func unlistedOf(s *jsonschema.Schema) *jsonschema.Schema {
	options := slices.SortedFunc(maps.Values(s.PatternProperties), func(a, b *jsonschema.Schema) int {
		return strings.Compare(a.Location, b.Location)
	})
	return either(append(options, subschema(s.AdditionalProperties))...)
}
