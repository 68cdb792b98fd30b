package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
)

// A tagAudit checks a type's validate tags when its codec is made. The validator
// itself would panic on a bad tag, and only once some value reached it.
type tagAudit struct {
	*tagRules
	seen   map[reflect.Type]bool
	tagged bool  // some field has a tag
	loop   error // names a field that could lead the validator round a cycle
}

// visit audits the tags within t.
func (a *tagAudit) visit(t reflect.Type) error {
	t = jsontype.Indirect(t)
	if a.seen[t] {
		return nil
	}
	a.seen[t] = true
	if isCollection(t) {
		return a.visit(t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		if !visibleToValidator(f) {
			continue
		}
		if tag := f.Tag.Get("validate"); tag != "" {
			a.tagged = true
			if err := a.tag(f.Type, tag); err != nil {
				return fmt.Errorf("%s.%s has the malformed tag validate:%q: %w", t, f.Name, tag, err)
			}
		}
		if a.validator == builtin() && lacksDive(f) {
			return fmt.Errorf(`the validate tags within %s.%s would never be checked; tag that field validate:"dive", with one dive for each level of slice or map, or validate:"-" to skip them`, t, f.Name)
		}
		// Encode rules out cycles, but only among the fields that it writes.
		if f.Tag.Get("json") == "-" && leadsTo(f.Type, t, map[reflect.Type]bool{}) {
			a.loop = fmt.Errorf(`%s.%s can point back to its own struct, and the validator would follow it for ever; tag it validate:"-"`, t, f.Name)
		}
		if err := a.visit(f.Type); err != nil {
			return err
		}
	}
	return nil
}

// lacksDive reports whether a stored field is a collection of tagged structs that
// the validator would silently pass over.
func lacksDive(f reflect.StructField) bool {
	t := afterDives(f)
	return isCollection(t) && f.Tag.Get("json") != "-" && hasTags(t, map[reflect.Type]bool{})
}

// afterDives returns the type that the validator reaches in f: each dive in the
// tag enters one level of slice or map.
func afterDives(f reflect.StructField) reflect.Type {
	t := jsontype.Indirect(f.Type)
	for _, r := range parseRules(f.Tag.Get("validate")) {
		if r == "dive" && isCollection(t) {
			t = jsontype.Indirect(t.Elem())
		}
	}
	return t
}

func hasTags(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t = jsontype.Indirect(t); seen[t] {
		return false
	}
	seen[t] = true
	if isCollection(t) {
		return hasTags(t.Elem(), seen)
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if visibleToValidator(f) && (f.Tag.Get("validate") != "" || hasTags(f.Type, seen)) {
				return true
			}
		}
	}
	return false
}

func visibleToValidator(f reflect.StructField) bool {
	return (f.IsExported() || f.Anonymous) && f.Tag.Get("validate") != "-"
}

func isCollection(t reflect.Type) bool {
	return t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map
}

// leadsTo reports whether validating a t can lead to validating a target.
func leadsTo(t, target reflect.Type, seen map[reflect.Type]bool) bool {
	t = jsontype.Indirect(t)
	if t == target || seen[t] || t.Kind() != reflect.Struct {
		return t == target
	}
	seen[t] = true
	for f := range t.Fields() {
		if visibleToValidator(f) && leadsTo(afterDives(f), target, seen) {
			return true
		}
	}
	return false
}

func (a *tagAudit) tag(t reflect.Type, tag string) error {
	if err := parses(a.validator, tag); err != nil {
		if name, ok := strings.CutPrefix(err.Error(), "Undefined validation function "); ok {
			name, _, _ = strings.Cut(name, " on field")
			return fmt.Errorf("there is no rule %s; correct it, or supply a validator that has it", name)
		}
		return err
	}
	return a.rules(t, parseRules(tag))
}

// rules tries each built-in rule on a value of type t.
func (a *tagAudit) rules(t reflect.Type, rs rules) error {
	if t = jsontype.Indirect(t); t.Kind() == reflect.Interface {
		return nil
	}
	own, keys, items, dives := rs.split()
	for _, group := range own {
		for _, r := range group.alternatives() {
			if err := a.rule(t, r); err != nil {
				return fmt.Errorf("%s does not suit a %s: %w", r, t, err)
			}
		}
	}
	switch {
	case !dives:
		return nil
	case !isCollection(t):
		if t.Kind() == reflect.Struct && a.validator != builtin() {
			return nil // the user's validator may convert it to a collection
		}
		return fmt.Errorf("dive needs a slice, array or map, not a %s", t)
	case keys != nil && t.Kind() != reflect.Map:
		return fmt.Errorf("keys needs a map, not a %s", t)
	case keys != nil:
		if err := a.rules(t.Key(), keys); err != nil {
			return err
		}
	}
	return a.rules(t.Elem(), items)
}

var takesPairs = []string{"required_if", "required_unless", "excluded_if", "excluded_unless", "skip_unless"}

func (a *tagAudit) rule(t reflect.Type, r rule) error {
	if slices.Contains(takesPairs, r.name()) && len(words(r.param()))%2 != 0 {
		return fmt.Errorf("%s takes pairs of a field and a value", r.name())
	}
	sample := reflect.New(t).Elem()
	if t.Kind() == reflect.Slice {
		sample = reflect.MakeSlice(t, 1, 1) // unique looks at the items
	}
	_, err := a.try(sample, r)
	return err
}
