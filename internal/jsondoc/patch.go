package jsondoc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/mcpstate/mcpstate/internal/truncate"
)

// ErrTooLarge is wrapped by the error for a patch that exceeds a limit.
var ErrTooLarge = errors.New("patch too large")

const (
	maxOperations = 1000
	// maxNesting is the depth that a JSON decoder accepts.
	maxNesting = 10_000
	// patchQueries is how many times the work of one query a patch may take in all.
	patchQueries = 8
)

// Patch applies an RFC 6902 JSON Patch, wholly or not at all. An operation's
// error gives its index, counted from 0, its path and the cause. A path that
// starts with $ is a query for one place: see [target].
//
// The error wraps [ErrTooLarge] if there are more than 1,000 operations, or if
// the result or the sum of all copied values is larger than maxBytes.
func Patch(compact, operations []byte, maxBytes int) ([]byte, error) {
	ops, err := parseOperations(operations)
	if err != nil {
		return nil, err
	}
	p := patcher{root: &node{text: compact}, maxBytes: maxBytes, work: patchQueries * workFor(len(compact)+len(operations))}
	for i, op := range ops {
		if err := p.apply(op); err != nil {
			return nil, op.failed(i, err)
		}
	}
	size := p.root.size()
	if size > maxBytes {
		return nil, fmt.Errorf("%w: the result has %d bytes, and the limit is %d", ErrTooLarge, size, maxBytes)
	}
	result := value(p.root.appendTo(make([]byte, 0, size)))
	if p.mayBeDeep && result.depth() > maxNesting {
		return nil, fmt.Errorf("%w: the result is nested too deeply", ErrTooLarge)
	}
	return result, nil
}

type operation struct {
	name       string
	path, from target
	value      value
}

// adds reports whether the operation's path is a place for a value, which need not have one yet.
func (op operation) adds() bool { return op.name == "add" || op.name == "move" || op.name == "copy" }

func (op operation) failed(index int, err error) error {
	if op.name == "" {
		return fmt.Errorf("operation %d: %w", index, err)
	}
	return fmt.Errorf("operation %d (%s at %s): %w", index, op.name, op.path.place(), err)
}

func parseOperations(operations []byte) ([]operation, error) {
	text, err := Compact(operations)
	if err != nil {
		return nil, fmt.Errorf("operations: %w", err)
	}
	if !value(text).isArray() {
		return nil, errors.New(`operations must be an array, such as [{"op":"add","path":"/title","value":"x"}]`)
	}
	var ops []operation
	for _, element := range value(text).children() {
		if len(ops) == maxOperations {
			return nil, fmt.Errorf("%w: more than %d operations; send them in several patches", ErrTooLarge, maxOperations)
		}
		var op operation
		if err := op.parse(element); err != nil {
			return nil, op.failed(len(ops), err)
		}
		ops = append(ops, op)
	}
	return ops, nil
}

func (op *operation) parse(text value) error {
	if !text.isObject() {
		return errors.New(`must be an object with "op" and "path"`)
	}
	members := text.members()
	name, err := stringMember(members, "op")
	if err != nil {
		return err
	}
	if op.path, err = targetMember(members, "path"); err != nil {
		return err
	}
	op.name = truncate.Text(name, 20)
	switch name {
	case "add", "replace", "test":
		if op.value = members["value"]; op.value == nil {
			err = errors.New(`"value" is missing`)
		}
	case "move", "copy":
		op.from, err = targetMember(members, "from")
	case "remove":
	default:
		err = errors.New(`"op" must be one of add, remove, replace, move, copy, test`)
	}
	return err
}

func stringMember(members map[string]value, name string) (string, error) {
	switch v := members[name]; {
	case v == nil:
		return "", fmt.Errorf("%q is missing", name)
	case !v.isString():
		return "", fmt.Errorf("%q must be a string", name)
	default:
		return string(v.unquoted()), nil
	}
}

func targetMember(members map[string]value, name string) (target, error) {
	text, err := stringMember(members, name)
	if err != nil {
		return target{}, err
	}
	return parseTarget(text)
}

type patcher struct {
	root     *node
	maxBytes int
	// copied counts the bytes of all copy operations. They are limited because
	// only a copy can add more to the document than the patch itself holds.
	copied int
	work   int64 // what is left for queries
	// mayBeDeep says that an operation may have nested the document past maxNesting.
	mayBeDeep bool
}

func (p *patcher) apply(op operation) error {
	from, err := p.locate(op.from)
	if err != nil {
		return fmt.Errorf(`"from": %w`, err)
	}
	var path pointer
	var selected int
	if op.adds() {
		path, selected, err = p.locateNew(op.path)
	} else {
		path, err = p.locate(op.path)
	}
	if err != nil {
		return err
	}
	if op.value != nil && len(path)+len(op.value)/len("[]") > maxNesting {
		p.mayBeDeep = true
	}
	switch op.name {
	case "add":
		return p.add(path, &node{text: op.value})
	case "remove":
		_, err := p.remove(path)
		return err
	case "replace":
		return p.replace(path, op.value)
	case "test":
		return p.test(path, op.value)
	}
	p.mayBeDeep = p.mayBeDeep || len(path) > len(from)
	if op.name == "move" {
		return p.move(from, path, selected)
	}
	return p.copy(from, path)
}

// find follows the first depth segments of path.
func (p *patcher) find(path pointer, depth int) (*node, error) {
	n := p.root
	for d, segment := range path[:depth] {
		i := n.index(segment)
		if i < 0 {
			return nil, notFound(path, d, n.value())
		}
		n = n.parts[i]
	}
	return n, nil
}

func (p *patcher) add(path pointer, n *node) error {
	n.name = nil
	if len(path) == 0 {
		p.root = n
		return nil
	}
	last := len(path) - 1
	parent, err := p.find(path, last)
	if err != nil {
		return err
	}
	switch segment := path[last]; {
	case parent.text.isObject():
		if i := parent.index(segment); i >= 0 {
			n.name, parent.parts[i] = parent.parts[i].name, n
		} else {
			n.name, parent.parts = quote(segment), append(parent.parts, n)
		}
	case parent.text.isArray():
		i, length := arrayIndex(segment), parent.length()
		if segment == "-" {
			i = length
		}
		if i < 0 || i > length {
			return fmt.Errorf(`%w: %s is an array; use an index from 0 to %d, or "-" to append`, ErrNotFound, path[:last].place(), length)
		}
		at := len(parent.parts)
		if i < length {
			at = parent.index(segment)
		}
		parent.parts = slices.Insert(parent.parts, at, n)
	default:
		return notFound(path, last, parent.text)
	}
	return nil
}

func (p *patcher) remove(path pointer) (*node, error) {
	if len(path) == 0 {
		return nil, errors.New("the whole document cannot be removed; replace it instead")
	}
	last := len(path) - 1
	parent, err := p.find(path, last)
	if err != nil {
		return nil, err
	}
	i := parent.index(path[last])
	if i < 0 {
		return nil, notFound(path, last, parent.value())
	}
	n := parent.parts[i]
	parent.parts = slices.Delete(parent.parts, i, i+1)
	return n, nil
}

func (p *patcher) replace(path pointer, v value) error {
	n, err := p.find(path, len(path))
	if err != nil {
		return err
	}
	n.text, n.parts = v, nil
	return nil
}

// move takes a value out and adds it elsewhere. A query chose the first selected
// segments of to, while the value was still in its old place.
func (p *patcher) move(from, to pointer, selected int) error {
	if slices.Equal(from, to) {
		_, err := p.find(from, len(from))
		return err
	}
	if len(from) < len(to) && slices.Equal(from, to[:len(from)]) {
		return fmt.Errorf("%s cannot be moved into itself", from.place())
	}
	n, err := p.remove(from)
	if err != nil {
		return err
	}
	if last := len(from) - 1; last < selected && slices.Equal(from[:last], to[:last]) {
		// Later elements of the same array have moved up by one.
		parent, _ := p.find(from, last) // remove has found it
		if i := arrayIndex(to[last]); parent.text.isArray() && i > arrayIndex(from[last]) {
			to[last] = strconv.Itoa(i - 1)
		}
	}
	return p.add(to, n)
}

func (p *patcher) copy(from, to pointer) error {
	n, err := p.find(from, len(from))
	if err != nil {
		return err
	}
	if p.copied += n.size(); p.copied > p.maxBytes {
		return fmt.Errorf("%w: it copies more than %d bytes", ErrTooLarge, p.maxBytes)
	}
	return p.add(to, &node{text: n.value()})
}

func (p *patcher) test(path pointer, want value) error {
	n, err := p.find(path, len(path))
	if err != nil {
		return err
	}
	if got := n.value(); !equal(got, want) {
		return fmt.Errorf("the value is %s, not %s", got.excerpt(maxQuoted), want.excerpt(maxQuoted))
	}
	return nil
}
