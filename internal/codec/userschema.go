//go:build !mcpstate_noschema

package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

const schemaURL = "mcpstate:///schema.json"

// untypedOptions write what readAny returns.
var untypedOptions, _ = jsonOptions(jsontype.Traits{Numbers: true})

// noLoader keeps a schema from reading files or the network.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("other documents are never loaded; copy the definition into $defs")
}

// A checker validates against the user's schema.
type checker struct {
	schema  *jsonschema.Schema
	matcher *matcher
	// copies holds more checkers, if patterns backtrack. The library passes a
	// pattern no context, so each validation needs its own to keep its time.
	copies *sync.Pool
	// divisible says that each subschema can be applied without those around it.
	divisible bool
}

// compileSchema returns the user's schema ready to validate with, and in the
// form for tool definitions.
func compileSchema(data []byte) (*checker, []byte, error) {
	w := walker{strict: true}
	if w.run(anything, data); w.count > 0 {
		return nil, nil, w.problems()
	}
	doc, err := readAny(jsontext.NewDecoder(bytes.NewBuffer(data)))
	if err != nil {
		return nil, nil, err
	}
	if found := unwieldyNumbers(doc); found != nil {
		w.addFindings(found)
		return nil, nil, w.problems()
	}
	c, err := newChecker(doc)
	if err != nil {
		return nil, nil, err
	}
	if c.matcher.backtracks {
		c.copies = &sync.Pool{New: func() any {
			again, _ := newChecker(doc) // it has compiled once
			return again
		}}
	}
	c.divisible = !c.matcher.backtracks && !hasDynamicAnchor(doc)
	return c, portableSchema(c.schema, doc), nil
}

func newChecker(doc any) (c *checker, err error) {
	c = &checker{matcher: &matcher{}}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(c.matcher.compile)
	compiler.AssertFormat()
	if err := compiler.AddResource(schemaURL, doc); err != nil {
		return nil, err
	}
	c.schema, err = compiler.Compile(schemaURL)
	c.matcher.compiled = true
	return c, err
}

// checkSchema lists where data breaks the schema of c, which may be nil.
func checkSchema(c *checker, data []byte) []finding {
	if c == nil {
		return nil
	}
	doc, err := readAny(jsontext.NewDecoder(bytes.NewBuffer(data)))
	if err != nil {
		return []finding{{message: "is not valid JSON: " + cause(err)}}
	}
	if found := unwieldyNumbers(doc); found != nil {
		return found
	}
	if copies := c.copies; copies != nil {
		c = copies.Get().(*checker)
		c.matcher.left = patternTime * time.Duration(1+len(data)>>20)
		defer func() {
			c.matcher.gaveUp = nil
			copies.Put(c)
		}()
	}
	err = c.schema.Validate(doc)
	if gaveUp := c.matcher.gaveUp; gaveUp != nil {
		return []finding{gaveUp.refusal(doc)}
	}
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return (&instance{doc: doc}).findings(failure)
	}
	return []finding{{message: cause(err)}}
}

// maxSchemaDigits bounds the numbers that a schema checks. They are compared
// as exact fractions, so 1e999999 would cost a million digits.
const maxSchemaDigits = 1000

func unwieldyNumbers(doc any) (found []finding) {
	visit(doc, make(path, 0, 16), func(v any, at path) {
		if number, _ := v.(json.Number); isUnwieldy(string(number)) {
			found = append(found, finding{path: slices.Clone(at), message: fmt.Sprintf(
				"%s cannot be checked against the schema; keep its length and its exponent within %d", describeAny(v), maxSchemaDigits)})
		}
	})
	return found
}

func isUnwieldy(number string) bool {
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // saturates
	}
	return len(number) > maxSchemaDigits || exponent > maxSchemaDigits || exponent < -maxSchemaDigits
}

// visit calls f for v and for every value within it.
func visit(v any, at path, f func(v any, at path)) {
	f(v, at)
	switch v := v.(type) {
	case []any:
		for i, item := range v {
			visit(item, at.index(i), f)
		}
	case map[string]any:
		for key, value := range v {
			visit(value, at.key(key), f)
		}
	}
}

// An instance is a document that failed a schema.
type instance struct {
	doc     any
	members map[member][]path // built when first needed
}

type member struct {
	depth int // of the object
	key   string
}

// badKey reports a key that failed propertyNames. Of such a failure's location
// only the length can be trusted, since the library overwrites the rest.
func (in *instance) badKey(m member) finding {
	if in.members == nil {
		in.members = map[member][]path{}
		visit(in.doc, nil, func(_ any, at path) {
			if last := len(at) - 1; last >= 0 && at[last].index < 0 {
				m := member{last, at[last].key}
				in.members[m] = append(in.members[m], slices.Clone(at))
			}
		})
	}
	if places := in.members[m]; len(places) == 1 {
		return finding{path: places[0], message: "the schema does not allow this key"}
	}
	return finding{message: fmt.Sprintf("the schema does not allow the key %s in an object at depth %d", quote(m.key), m.depth)}
}

// findings turns a tree of failures into one finding for each thing to fix.
func (in *instance) findings(failure *jsonschema.ValidationError) (found []finding) {
	at, value := resolveLocation(in.doc, failure.InstanceLocation)
	each := func(names []string, message string) []finding {
		for _, name := range names {
			found = append(found, finding{path: slices.Clone(at).key(name), message: message})
		}
		return found
	}
	switch k := failure.ErrorKind.(type) {
	case *kind.Required:
		for _, name := range k.Missing {
			each([]string{name}, "is required"+keyWithOtherAccents(value, name))
		}
	case *kind.DependentRequired:
		return each(k.Missing, "is required when "+k.Prop+" is set")
	case *kind.AdditionalProperties:
		return each(k.Properties, "unknown field; the schema does not allow it")
	case *kind.PropertyNames:
		return []finding{in.badKey(member{len(at), k.Property})}
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, inner := range failure.Causes {
			found = append(found, in.findings(inner)...)
		}
	case *kind.AnyOf, *kind.OneOf:
		var options []string
		for _, inner := range failure.Causes {
			var r report
			within := in.findings(inner)
			for i, f := range within {
				within[i].path = f.path[min(len(at), len(f.path)):]
			}
			r.addFindings(within)
			options = append(options, "("+truncate.Text(r.problems().Error(), maxCauseBytes)+")")
		}
		if options != nil {
			return []finding{{path: at, message: "fits none of the allowed forms: " + strings.Join(options, " or ")}}
		}
	}
	if found == nil {
		found = []finding{{path: at, message: explainKeyword(failure.ErrorKind, value)}}
	}
	return found
}

func resolveLocation(v any, location []string) (at path, value any) {
	for _, token := range location {
		if items, ok := v.([]any); ok {
			if i, err := strconv.Atoi(token); err == nil && i < len(items) {
				at, v = at.index(i), items[i]
				continue
			}
		}
		members, _ := v.(map[string]any)
		at, v = at.key(token), members[token]
	}
	return at, v
}

// explainKeyword words a failure as explain does for tags.
func explainKeyword(failure jsonschema.ErrorKind, value any) string {
	size := func(bound string, want int, noun string, got int) string {
		return fmt.Sprintf("must have %s %s, not %d", bounds[bound], counted(strconv.Itoa(want), noun), got)
	}
	number := func(relation string, want *big.Rat) string {
		return fmt.Sprintf("must be %s %s, not %s", relation, decimalText(want), describeAny(value))
	}
	switch k := failure.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), describeAny(value))
	case *kind.Enum:
		allowed := make([]string, len(k.Want))
		for i, want := range k.Want {
			allowed[i] = describeAny(want)
		}
		return describeAny(value) + " is not one of " + strings.Join(allowed, ", ") + otherAccents(value, k.Want...)
	case *kind.Const:
		want, _ := jsonv2.Marshal(k.Want, untypedOptions) // it was read from JSON
		return fmt.Sprintf("must be %s, not %s", truncate.Text(string(want), maxCauseBytes), describeAny(value)) + otherAccents(value, k.Want)
	case *kind.Format:
		return fmt.Sprintf("must have the format %s, not %s", k.Want, describeAny(value))
	case *kind.Pattern:
		return fmt.Sprintf("must match %s, not %s", k.Want, describeAny(value))
	case *kind.Minimum:
		return number(bounds["gte"], k.Want)
	case *kind.Maximum:
		return number(bounds["lte"], k.Want)
	case *kind.ExclusiveMinimum:
		return number(bounds["gt"], k.Want)
	case *kind.ExclusiveMaximum:
		return number(bounds["lt"], k.Want)
	case *kind.MultipleOf:
		return number("a multiple of", k.Want)
	case *kind.MinLength:
		return size("min", k.Want, "character", k.Got)
	case *kind.MaxLength:
		return size("max", k.Want, "character", k.Got)
	case *kind.MinItems:
		return size("min", k.Want, "item", k.Got)
	case *kind.MaxItems:
		return size("max", k.Want, "item", k.Got)
	case *kind.MinProperties:
		return size("min", k.Want, "key", k.Got)
	case *kind.MaxProperties:
		return size("max", k.Want, "key", k.Got)
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed by the schema"
	}
	return failure.LocalizedString(message.NewPrinter(language.English))
}

func describeAny(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		return quote(v)
	case []any:
		return "an array"
	case map[string]any:
		return "an object"
	}
	return truncate.Text(fmt.Sprint(v), maxValueBytes)
}
