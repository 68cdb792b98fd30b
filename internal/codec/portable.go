//go:build !mcpstate_noschema

package codec

import (
	"cmp"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

const maxDescriptionBytes = 2000

// portableSchema restates a user's schema, compiled from doc, so that any client
// can read it. The result accepts all that the schema does.
func portableSchema(root *jsonschema.Schema, doc any) []byte {
	p := porter{doc: doc, location: root.Location}
	return advertise(p.value(conjunction{}.and(root), nil))
}

// A porter restates the parts of one schema. In its methods, outer holds the
// schemas of the values that contain the one being described.
type porter struct {
	doc      any
	location string // of doc
}

func (p porter) value(c conjunction, outer []*jsonschema.Schema) *node {
	var options []*node
	for _, alternative := range c.alternatives() {
		if forms := p.forms(alternative, outer); forms != nil {
			n := union(forms...).introduce(p.remarks(alternative.schemas[len(c.schemas):]))
			if len(alternative.unions) > 0 {
				n.note("Must also take one of more forms than can be listed here.")
			}
			options = append(options, n)
		}
	}
	return union(options...).introduce(p.remarks(c.schemas))
}

// valueTypes gives the JSON type of a value by its first byte.
var valueTypes = map[jsontext.Kind]string{
	'{': "object", '[': "array", '"': "string", '0': "number", 't': "boolean", 'f': "boolean", 'n': "null",
}

// forms describes each type of value that c allows.
func (p porter) forms(c conjunction, outer []*jsonschema.Schema) (forms []*node) {
	listed := c.values()
	for _, name := range jsonTypes {
		values := slices.DeleteFunc(slices.Clone(listed), func(v jsontext.Value) bool { return valueTypes[v.Kind()] != name })
		if name == "number" && (!c.allows(name) || listed != nil && !slices.ContainsFunc(values, isFraction)) {
			name, values = "integer", slices.DeleteFunc(values, isFraction)
		}
		if !c.allows(name) || listed != nil && len(values) == 0 {
			continue
		}
		n := anyOfType(name)
		for _, s := range c.schemas {
			copyBounds(n, s)
		}
		if name == "object" || name == "array" {
			p.parts(n, c, outer)
		}
		if listed != nil {
			n = n.only(values)
		}
		forms = append(forms, n)
	}
	return forms
}

func isFraction(number jsontext.Value) bool { return jsondoc.ParseDecimal(string(number)).Exponent < 0 }

// copyBounds gives n the keywords of s that bound a value of its type.
func copyBounds(n *node, s *jsonschema.Schema) {
	counts := func(noun string, least, most *int) {
		if least != nil {
			n.limitCount("min"+noun, int64(*least))
		}
		if most != nil {
			n.limitCount("max"+noun, int64(*most))
		}
	}
	numbers := func(keyword string, inclusive, exclusive *big.Rat) {
		if inclusive != nil {
			n.limit(keyword, inclusive)
		}
		if exclusive != nil {
			n.limitStrictly(keyword, exclusive)
		}
	}
	switch n.Type {
	case "object":
		counts("Properties", s.MinProperties, s.MaxProperties)
	case "array":
		counts("Items", s.MinItems, s.MaxItems)
		if first, rest := itemsOf(s); isFalse(rest) {
			n.limitCount("maxItems", int64(len(first)))
		}
	case "integer", "number":
		numbers("minimum", s.Minimum, s.ExclusiveMinimum)
		numbers("maximum", s.Maximum, s.ExclusiveMaximum)
	case "string":
		counts("Length", s.MinLength, s.MaxLength)
		if s.Format != nil && s.Format.Name == "date-time" {
			n.Format = s.Format.Name
		}
		if s.Pattern != nil && n.Pattern == "" && portablePattern(s.Pattern) {
			n.Pattern = s.Pattern.String()
		} else if s.Pattern != nil {
			n.note("Must match the pattern " + truncate.Text(s.Pattern.String(), maxCauseBytes) + " .")
		}
	}
}

// parts tells an object or array how to describe its contents.
func (p porter) parts(n *node, c conjunction, outer []*jsonschema.Schema) {
	own := slices.DeleteFunc(slices.Clone(c.schemas), func(s *jsonschema.Schema) bool {
		first, rest := itemsOf(s)
		return len(s.Properties)+len(s.PatternProperties)+len(first) == 0 && rest == nil && subschema(s.AdditionalProperties) == nil
	})
	if len(own) > 0 && !slices.ContainsFunc(own, func(s *jsonschema.Schema) bool { return !slices.Contains(outer, s) }) {
		n.note(recursionNote)
		return
	}
	inner := slices.Concat(outer, own)
	if n.Type == "array" {
		if item := c.item(); item.schemas != nil {
			n.element = func() *node { return p.value(item, inner) }
		}
		return
	}

	switch others := c.unlisted(); {
	case others.some(isFalse):
		n.unlisted = false
	case others.schemas != nil:
		n.element = func() *node { return p.value(others, inner) }
	case len(c.unions) > 0, c.some(invitesOthers), !c.some(func(s *jsonschema.Schema) bool { return len(s.Properties) > 0 }):
		n.unlisted = true
	}
	names, required := namesOf(c)
	if len(names) == 0 && n.unlisted != false {
		return
	}
	n.members = func(yield func(property) bool) {
		for _, name := range names {
			if !yield(property{name, p.value(c.member(name), inner), required[name]}) {
				return
			}
		}
	}
}

// invitesOthers reports whether s expects members beyond its properties, which a
// strict client would forbid unless the object says that it is open.
func invitesOthers(s *jsonschema.Schema) bool {
	return s.AdditionalProperties != nil || s.PatternProperties != nil || s.PropertyNames != nil ||
		s.UnevaluatedProperties != nil && !isFalse(s.UnevaluatedProperties) ||
		s.If != nil || s.Dependencies != nil || s.DependentSchemas != nil || s.DependentRequired != nil ||
		s.MinProperties != nil || s.DynamicRef != nil || s.RecursiveRef != nil
}

// namesOf lists the members that c names, the required ones first.
func namesOf(c conjunction) (names []string, required map[string]bool) {
	required = map[string]bool{}
	for _, s := range c.schemas {
		for _, name := range s.Required {
			if !required[name] {
				names, required[name] = append(names, name), true
			}
		}
	}
	var optional []string
	for _, s := range c.schemas {
		optional = slices.AppendSeq(optional, maps.Keys(s.Properties))
	}
	slices.Sort(optional)
	return append(names, slices.DeleteFunc(slices.Compact(optional), func(name string) bool { return required[name] })...), required
}

// quotedKeywords are those that a node lacks, but that a model should know of.
var quotedKeywords = []string{
	"format", "contentEncoding", "contentMediaType", "multipleOf",
	"prefixItems", "items", "uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems",
	"propertyNames", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties",
	"not", "if", "then", "else", "$dynamicRef", "$recursiveRef",
	"default", "examples", "deprecated", "readOnly", "writeOnly",
}

// remarks returns the descriptions of the schemas, and quotes the keywords that
// cannot be advertised.
func (p porter) remarks(schemas []*jsonschema.Schema) (text string) {
	var quoted []string
	for _, s := range schemas {
		source := p.source(s)
		description, _ := source["description"].(string)
		title, _ := source["title"].(string)
		text = joinSentences(text, cmp.Or(description, title))
		// Until 2019 the siblings of a reference had no effect.
		if s.Ref != nil && s.DraftVersion < 2019 {
			continue
		}
		for _, keyword := range quotedKeywords {
			value, found := source[keyword]
			_, isList := value.([]any)
			if !found || keyword == "items" && !isList || keyword == "format" && value == "date-time" {
				continue
			}
			data, _ := jsonv2.Marshal(value, untypedOptions) // it was read from JSON
			quoted = append(quoted, keyword+": "+truncate.Text(string(data), maxCauseBytes))
		}
	}
	text = truncate.Text(text, maxDescriptionBytes)
	if quoted == nil {
		return text
	}
	return joinSentences(text, "("+truncate.Text(strings.Join(quoted, "; "), maxDescriptionBytes)+")")
}

// source returns the keywords of s as the user wrote them.
func (p porter) source(s *jsonschema.Schema) map[string]any {
	fragment, own := strings.CutPrefix(s.Location, p.location)
	pointer, err := url.PathUnescape(fragment)
	if !own || err != nil {
		return nil
	}
	_, value := resolveLocation(p.doc, slices.Collect(jsontext.Pointer(pointer).Tokens()))
	keywords, _ := value.(map[string]any)
	return keywords
}
