package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/mcpstate/mcpstate/internal/delta"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
)

// A splice says that one JSON text is another, except for some neighbouring children
// of one array or object. If those are valid, so is the whole.
type splice struct {
	path       []level // from the root to that array or object
	start, end int     // of the new children in their text
	old, new   []byte  // the children, compact and in brackets
}

// A level is an array or object around an offset in a text.
type level struct {
	open  int // the offset of its bracket
	child int // the offset of its child that has the offset
	index int // that child's number
}

// narrow finds the splice from the JSON in base to next, and checks its new children.
// It reports false if next must be read whole, as it must to explain a fault.
func (c *Codec[T]) narrow(base *Memo[T], next []byte) (s splice, ok bool) {
	if base == nil || !base.written || len(base.data) < c.minOpened {
		return s, false
	}
	old := base.data
	from := delta.CommonPrefix(old, next)
	to := len(old) - delta.CommonSuffix(old[from:], next[from:])
	start := 0
	if n := len(base.edited); n > 0 && base.edited[n-1].child <= from {
		s.path, start = slices.Clone(base.edited), base.edited[n-1].child
	}
	for i := nextMark(old, start); i < from; i = nextMark(old, i+1) {
		switch last := len(s.path) - 1; old[i] {
		case '[', '{':
			s.path = append(s.path, level{open: i, child: i + 1})
		case ',':
			s.path[last].child = i + 1
			s.path[last].index++
		default:
			s.path = s.path[:last]
		}
	}
	// The innermost level may not hold all that differs, or not as whole children.
	for budget := len(next); len(s.path) > 0 && budget > 0; s.path = s.path[:len(s.path)-1] {
		at := &s.path[len(s.path)-1]
		first := childEnd(old, at.child)
		end := first
		for end < to && old[end] == ',' {
			end = childEnd(old, end+1)
		}
		if budget -= end - at.child; end < to {
			continue
		}
		s.start, s.end = at.child, end+len(next)-len(old)
		removed := old[at.child:end]
		// A child beside which others were only added may be large, so it is left out.
		if n, grown := len(removed), next[s.start:s.end]; end == first && n > 0 && len(grown) > n {
			if bytes.HasPrefix(grown, removed) && grown[n] == ',' {
				s.start, at.index, removed = s.start+n+1, at.index+1, nil
			} else if bytes.HasSuffix(grown, removed) && grown[len(grown)-n-1] == ',' {
				s.end, removed = s.end-n-1, nil
			}
		}
		if budget -= s.end - s.start; !balanced(next[s.start:s.end]) {
			continue
		}
		brackets := []byte{old[at.open], old[at.open] + 2} // ] and } are two past [ and {
		s.old, s.new = slices.Concat(brackets[:1], removed, brackets[1:]), slices.Concat(brackets[:1], next[s.start:s.end], brackets[1:])
		if new(depthMeter).feed(s.new, c.maxDepth-len(s.path)+1) >= 0 {
			return s, false
		}
		var err error
		if s.new, err = jsontext.AppendFormat(nil, s.new); err != nil {
			return s, false
		}
		// No children at all could leave a comma with nothing beside it.
		if len(s.new) > len("[]") {
			return s, brackets[0] == '[' || s.addsNoDuplicate(next[at.open:s.start], next[s.end:])
		}
	}
	return s, false
}

// balanced reports whether text closes just the brackets that it opens.
func balanced(text []byte) bool {
	depth := 0
	for i := nextMark(text, 0); i < len(text) && depth >= 0; i = nextMark(text, i+1) {
		switch text[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
	}
	return depth == 0
}

// addsNoDuplicate reports whether the names that a splice adds to an object are surely
// not in the text before and after it. Compact JSON spells a name in only one way.
func (s splice) addsNoDuplicate(before, after []byte) bool {
	const maxSearches = 8
	had, searches := map[string]bool{}, 0
	for member := range children(s.old) {
		label, _ := cutMember(member)
		had[string(label)] = true
	}
	for member := range children(s.new) {
		if label, _ := cutMember(member); !had[string(label)] {
			if searches++; searches > maxSearches || bytes.Contains(before, label) || bytes.Contains(after, label) {
				return false
			}
		}
	}
	return true
}

// recompact is compact for JSON that resembles that in base. It also returns the
// path to the first child that differs, if it has found that.
func (c *Codec[T]) recompact(base *Memo[T], next []byte) (_ []byte, edited []level, err error) {
	if base != nil && base.written && bytes.Equal(base.data, next) {
		return base.data, base.edited, nil
	}
	s, ok := c.narrow(base, next)
	if !ok {
		next, err = c.compact(next)
		return next, nil, err
	}
	s.path[len(s.path)-1].child = s.start
	// Join, unlike Concat, does not clear the memory first.
	return bytes.Join([][]byte{next[:s.start], s.new[1 : len(s.new)-1], next[s.end:]}, nil), s.path, nil
}

// ReviseJSON is Parse and then Revise, for JSON that resembles that in base.
func (c *Codec[T]) ReviseJSON(base *Memo[T], data []byte) (Draft[T], error) {
	if raw, ok := any(new(json.RawMessage(data))).(*T); ok {
		d, err := c.Revise(base, raw)
		if err == nil {
			d.value = d.memo.value // as Parse does, give the rules compact JSON
		}
		return d, err
	}
	// Parse may refuse what a marshal method wrote, although it has not changed.
	if c.canClone && !c.form.calls {
		if s, ok := c.narrow(base, data); ok {
			if v := c.Recall(base); c.graft(c.form, reflect.ValueOf(&v).Elem(), base.data, s) {
				return c.Revise(base, &v)
			}
		}
	}
	v, err := c.Parse(data)
	if err != nil {
		return Draft[T]{}, err
	}
	if c.canClone && (base == nil || !base.written) {
		base = c.Remember(data, &v) // so that what has just been read is not read again
	}
	return c.Revise(base, &v)
}

// graft applies a splice to v, which is decoded from old. It reports false if it
// cannot, or if Parse would refuse the result.
func (c *coder) graft(f *form, v reflect.Value, old []byte, s splice) bool {
	switch {
	case !f.opens:
		return false
	case f.Kind == jsontype.Pointer:
		return c.graft(f.elem, v.Elem(), old, s)
	case f.Kind == jsontype.Any:
		f = untypedForms[v.Elem().Type()]
		held := reflect.New(f.Type).Elem()
		held.Set(v.Elem())
		defer v.Set(held)
		return c.graft(f, held, old, s)
	case len(s.path) == 1:
		return c.replace(f, v, s)
	}
	at := s.path[0]
	if s.path = s.path[1:]; f.Kind == jsontype.Slice {
		return c.graft(f.elem, v.Index(at.index), old, s)
	}
	label, _ := cutMember(old[at.child:])
	if f.Kind == jsontype.Struct {
		field := f.fieldAt(label)
		return c.graft(field.form, v.FieldByIndex(field.Go.Index), old, s)
	}
	key, value := reflect.New(f.Key.Type).Elem(), reflect.New(f.elem.Type).Elem()
	setKey(key, nameIn(label))
	value.Set(v.MapIndex(key))
	defer v.SetMapIndex(key, value)
	return c.graft(f.elem, value, old, s)
}

// replace is graft for the array or object whose children the splice replaces.
func (c *coder) replace(f *form, v reflect.Value, s splice) bool {
	w, parsed := walker{options: c.options, strict: true}, reflect.New(f.Type).Elem()
	if fitting := w.run(f.Shape, s.new); w.count > 0 || c.unmarshalInto(parsed.Addr().Interface(), fitting, c.options) != nil {
		return false
	}
	switch removed := slices.Collect(children(s.old)); f.Kind {
	case jsontype.Slice:
		i := s.path[0].index
		spliced := reflect.MakeSlice(f.Type, 0, v.Len()-len(removed)+parsed.Len())
		for _, piece := range []reflect.Value{v.Slice(0, i), parsed, v.Slice(i+len(removed), v.Len())} {
			spliced = reflect.AppendSlice(spliced, piece)
		}
		v.Set(spliced)
	case jsontype.Struct:
		for _, member := range slices.AppendSeq(removed, children(s.new)) {
			label, _ := cutMember(member)
			index := f.fieldAt(label).Go.Index
			v.FieldByIndex(index).Set(parsed.FieldByIndex(index))
		}
	default:
		key, want := reflect.New(f.Key.Type).Elem(), v.Len()-len(removed)+parsed.Len()
		for _, member := range removed {
			label, _ := cutMember(member)
			setKey(key, nameIn(label))
			v.SetMapIndex(key, reflect.Value{})
		}
		for key, value := range parsed.Seq2() {
			v.SetMapIndex(key, value)
		}
		return v.Len() == want // "1" and "01" are one integer
	}
	return true
}

// fieldAt returns the field that has a label. There must be one.
func (f *form) fieldAt(label []byte) *field {
	return &f.fields[slices.IndexFunc(f.fields, func(f field) bool { return bytes.Equal(f.label, label) })]
}
