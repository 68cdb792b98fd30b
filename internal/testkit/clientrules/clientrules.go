package clientrules

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

type object = map[string]any

// Check lists what a client would refuse, drop or silently narrow in the input
// or output schema of a tool. Each entry has a JSON Pointer, a client and a rule.
func Check(schema []byte) []string {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return []string{"not JSON: " + err.Error()}
	}
	var c checker
	for client, meta := range metaschemas() {
		if err := meta.Validate(doc); err != nil {
			c.add("", client, "not a valid schema: %v", err)
		}
	}
	c.root(doc)
	c.schema(doc, "", 1)
	if c.enumValues > 1000 || c.properties > 5000 {
		c.add("", "OpenAI", "more than 1000 enum values or 5000 properties")
	}
	slices.Sort(c.faults)
	return c.faults
}

// CheckPart is [Check] for the schema of one argument.
func CheckPart(schema []byte) []string {
	return Check(slices.Concat([]byte(`{"type":"object","properties":{"part":`), schema, []byte(`}}`)))
}

var metaschemas = sync.OnceValue(func() map[string]*jsonschema.Schema {
	return map[string]*jsonschema.Schema{
		"VS Code": jsonschema.NewCompiler().MustCompile(jsonschema.Draft7.String()),
		"Claude":  jsonschema.NewCompiler().MustCompile(jsonschema.Draft2020.String()),
	}
})

type checker struct {
	faults                 []string
	enumValues, properties int
}

func (c *checker) add(at, client, format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf("#%s: %s: %s", at, client, fmt.Sprintf(format, args...)))
}

var argumentName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

func (c *checker) root(doc any) {
	root, _ := doc.(object)
	properties, listed := root["properties"].(object)
	if root["type"] != "object" || !listed {
		c.add("", "VS Code", "the root must be an object with properties")
	}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf", "not", "if", "enum"} {
		if root[keyword] != nil {
			c.add("", "Claude", "%s at the root", keyword)
		}
	}
	for name := range properties {
		if !argumentName.MatchString(name) {
			c.add("", "Claude", "the argument name %q", name)
		}
	}
}

// keywords lists what Gemini's Schema message has, by the type that may use it,
// and additionalProperties, without which no object could stay open.
var keywords = map[string][]string{
	"object":  {"properties", "required", "minProperties", "maxProperties", "additionalProperties"},
	"array":   {"items", "minItems", "maxItems"},
	"string":  {"enum", "format", "pattern", "minLength", "maxLength"},
	"integer": {"minimum", "maximum"},
	"number":  {"minimum", "maximum"},
}

// schema checks v, which stands at the given level of objects and arrays.
func (c *checker) schema(v any, at string, level int) {
	s, ok := v.(object)
	if !ok {
		c.add(at, "Inspector", "%v in place of a schema", v)
		return
	}
	if forms, isUnion := s["anyOf"].([]any); isUnion {
		if len(s) > 1 {
			c.add(at, "Vertex AI", "keywords beside anyOf")
		}
		for i, form := range forms {
			c.schema(form, fmt.Sprint(at, "/anyOf/", i), level)
		}
		return
	}
	// No finite schema can type the items of arrays at every depth.
	if strings.HasSuffix(at, "/items") && len(s) == 1 && fmt.Sprint(s["minItems"]) == "0" {
		return
	}
	typ, typed := s["type"].(string)
	if !typed {
		c.add(at, "Gemini", "no single type")
	}
	for keyword := range s {
		if keyword != "type" && keyword != "description" && keyword != "title" && !slices.Contains(keywords[typ], keyword) {
			c.add(at, "Gemini", "the keyword %s", keyword)
		}
	}
	switch typ {
	case "object":
		c.object(s, at, level)
	case "array":
		if s["items"] == nil {
			c.add(at, "VS Code", "an array without items")
		} else {
			c.schema(s["items"], at+"/items", level+1)
		}
	case "string":
		c.text(s, at)
	}
}

func (c *checker) object(s object, at string, level int) {
	properties, listed := s["properties"].(object)
	if c.properties += len(properties); listed && level > 10 {
		c.add(at, "OpenAI", "more than 10 levels")
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		c.schema(properties[name], at+"/properties/"+name, level+1)
	}
	required, _ := s["required"].([]any)
	for _, name := range required {
		if properties[fmt.Sprint(name)] == nil {
			c.add(at, "Gemini", "%q is required but not among the properties", name)
		}
	}
	switch others := s["additionalProperties"].(type) {
	case nil:
		if !listed {
			c.add(at, "OpenAI", "a free-form object that strict mode would close")
		}
	case bool:
	default:
		c.schema(others, at+"/additionalProperties", level+1)
	}
}

func (c *checker) text(s object, at string) {
	values, _ := s["enum"].([]any)
	c.enumValues += len(values)
	for _, value := range values {
		if text, _ := value.(string); text == "" {
			c.add(at, "Gemini", "the enum value %#v", value)
		}
	}
	if format, found := s["format"]; found && format != "date-time" {
		c.add(at, "Gemini", "the format %v", format)
	}
	if pattern, found := s["pattern"].(string); found {
		c.pattern(pattern, at)
	}
}

// notPython finds what RE2 and ECMA-262 may both take, and Python's re does not.
var notPython = regexp.MustCompile(`\\[pPz]|\(\?[^:]|\[\[:`)

func (c *checker) pattern(pattern, at string) {
	if _, err := regexp.Compile(pattern); err != nil {
		c.add(at, "OpenAI", "a pattern that needs backtracking or ECMA-262: %v", err)
	}
	if _, err := regexp2.Compile(pattern, regexp2.ECMAScript|regexp2.Unicode); err != nil {
		c.add(at, "Ajv", "a pattern that is not ECMA-262: %v", err)
	}
	if found := notPython.FindString(strings.NewReplacer(`\\`, "_", `\(`, "_", `\[`, "_").Replace(pattern)); found != "" {
		c.add(at, "OpenAI", "a pattern with %s", found)
	}
}
