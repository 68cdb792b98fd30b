package jsondoc

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpstate/mcpstate/internal/truncate"
)

// A target is the path or the from of an operation: a JSON Pointer, or a query
// that must select exactly one value of the document as the operation finds it.
//
// Where an operation adds a value, there is none yet to select. So a last name or
// index says where to add in the one value that the rest selects, as it does in
// a pointer, and a last [-] appends to it.
type target struct {
	pointer pointer
	query   *Query // nil for a pointer
	text    string // of the query
	appends bool
}

func parseTarget(text string) (t target, err error) {
	if !strings.HasPrefix(text, "$") {
		t.pointer, err = parsePointer(text)
		return t, err
	}
	t.text = text
	// None of these can end a valid query, and models write them all.
	for _, suffix := range []string{"[-]", "/-", ".-"} {
		if text, t.appends = strings.CutSuffix(text, suffix); t.appends {
			break
		}
	}
	t.query, err = ParseQuery(text)
	return t, err
}

func (t target) place() string {
	if t.query == nil {
		return t.pointer.place()
	}
	return strconv.Quote(truncate.Text(t.text, maxQuoted))
}

// queryLike finds a filter, an index or an append in a name. A pointer may have any name,
// but a model that writes /tasks[0].done means a query.
var queryLike = regexp.MustCompile(`\[(\?|(-?\d+|[-*])\])`)

const queryAdvice = "a query starts with $, as in $.tasks[?@.id==1].done, and a pointer has no brackets, as in /tasks/0/done"

// Misread returns a warning if a patch would give a document a new member
// whose name reads like a query, and otherwise "".
func Misread(compact, operations []byte) string {
	if !queryLike.Match(operations) {
		return ""
	}
	ops, _ := parseOperations(operations) // Patch reports an error
	first := slices.IndexFunc(ops, func(op operation) bool {
		path := op.path.pointer
		return op.adds() && len(path) > 0 && queryLike.MatchString(path[len(path)-1])
	})
	if first < 0 {
		return ""
	}
	path := ops[first].path.pointer
	if _, err := Get(compact, path.String()); err == nil {
		return "" // the document uses such names
	}
	return fmt.Sprintf("This made a member with the name %q. If you meant a value inside an array, remove that member and patch again: %s.",
		truncate.Text(path[len(path)-1], 100), queryAdvice)
}

// locate returns the pointer to a value that should exist.
func (p *patcher) locate(t target) (pointer, error) {
	switch {
	case t.query == nil:
		return t.pointer, nil
	case t.appends:
		return nil, errors.New("[-] is the place after the last element, where there is no value; the last element is [-1]")
	}
	path, _, err := p.selectOne(t.query.segments)
	return path, err
}

// locateNew returns the pointer at which to add a value, and how many of its
// segments a query has selected.
func (p *patcher) locateNew(t target) (path pointer, selected int, err error) {
	if t.query == nil {
		return t.pointer, 0, nil
	}
	segments := t.query.segments
	var last selector
	if n := len(segments); !t.appends && n > 0 && segments[n-1].singular() {
		segments, last = segments[:n-1], segments[n-1].selectors[0]
	}
	path, parent, err := p.selectOne(segments)
	if err != nil || last == nil && !t.appends {
		return path, len(path), err
	}
	key, fits := "-", parent.isArray()
	switch last := last.(type) {
	case nameSelector:
		key, fits = string(last), parent.isObject() || parent.isArray() && last == "-"
	case indexSelector:
		if last < 0 {
			return nil, 0, errors.New("a negative index could mean before or after that element; to append, end the path with [-]")
		}
		key = strconv.FormatInt(int64(last), 10)
	}
	if !fits {
		return nil, 0, fmt.Errorf("%w: %s is %s; end the path with a name for an object, or with [-] for an array", ErrNotFound, path.place(), parent.summary())
	}
	return append(path, key), len(path), nil
}

// selectOne returns the only value that segments select.
func (p *patcher) selectOne(segments []segment) (path pointer, v value, err error) {
	e := newEvaluation(p.root.value())
	allowed := e.work
	e.spend(len(e.root)) // for joining the parts
	var places []string
	count := 0
	e.selectFromRoot(segments, func(match value) bool {
		if count++; count <= 3 {
			path, v = e.pointer(), match
			places = append(places, path.place())
		}
		return true
	})
	switch p.work -= allowed - e.work; {
	case e.err != nil:
		return nil, nil, e.err
	case p.work < 0:
		return nil, nil, fmt.Errorf("%w: its queries take too much work together; send the operations from this one on in another patch", ErrTooLarge)
	case count == 0:
		return nil, nil, fmt.Errorf("%w: %s", ErrNotFound, e.miss(segments))
	case count > 1:
		return nil, nil, fmt.Errorf("the query selects %d values, starting with %s, and must select exactly one; narrow it, as by an id, and give each value an operation of its own",
			count, strings.Join(places, ", "))
	case len(path) >= maxDepth:
		return nil, nil, fmt.Errorf("%w: the query selects a value %d levels deep", ErrTooLarge, len(path))
	}
	return path, v, nil
}
