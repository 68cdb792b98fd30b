package jsondoc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate/internal/truncate"
)

// ErrNotFound is wrapped by the error for a path that leads to no value.
var ErrNotFound = errors.New("no such path")

const (
	// maxDepth bounds how far an operation descends, since each level can
	// cost a scan of what is below it.
	maxDepth = 1000
	// maxListed is how many member names an error offers.
	maxListed = 20
)

// A pointer is the unescaped segments of an RFC 6901 JSON Pointer.
type pointer []string

func parsePointer(text string) (pointer, error) {
	shown := truncate.Text(text, maxQuoted)
	switch {
	case !utf8.ValidString(text):
		return nil, fmt.Errorf("path %q is not valid UTF-8", shown)
	case text != "" && text[0] != '/':
		return nil, fmt.Errorf(`path %q must start with "/", as in %q`, shown, suggestPointer(shown))
	case !jsontext.Pointer(text).IsValid():
		return nil, fmt.Errorf(`path %q has a bad escape: write "~" as "~0", and "/" within a name as "~1"`, shown)
	case strings.Count(text, "/") > maxDepth:
		return nil, fmt.Errorf("path %q has more than %d segments", shown, maxDepth)
	}
	return slices.Collect(jsontext.Pointer(text).Tokens()), nil
}

// suggestPointer guesses what was meant by a path such as tasks[0].name.
func suggestPointer(text string) string {
	segments := strings.FieldsFunc(strings.TrimLeft(text, "$#"), func(r rune) bool {
		return strings.ContainsRune("/.[]", r)
	})
	return "/" + strings.Join(segments, "/")
}

func (p pointer) String() string {
	var text strings.Builder
	for _, segment := range p {
		text.WriteString(string(jsontext.Pointer("").AppendToken(segment)))
	}
	return text.String()
}

// place describes p for an error message.
func (p pointer) place() string {
	if len(p) == 0 {
		return "the root"
	}
	return strconv.Quote(truncate.Text(p.String(), maxQuoted))
}

// arrayIndex returns the index that segment spells, or -1. RFC 6901 allows no
// sign and no leading zero.
func arrayIndex(segment string) int {
	i, err := strconv.Atoi(segment)
	if err != nil || i < 0 || strconv.Itoa(i) != segment {
		return -1
	}
	return i
}

// notFound explains that parent, the value at p[:depth], has no child p[depth].
func notFound(p pointer, depth int, parent value) error {
	there := parent.summary()
	if p[depth] == "" && len(p) == 1 {
		there += `; the path of the whole document is ""`
	} else if queryLike.MatchString(p[depth]) {
		there += "; " + queryAdvice
	}
	return fmt.Errorf("%w %s: %s is %s", ErrNotFound, p.place(), p[:depth].place(), there)
}

// summary tells someone who missed a child of v which ones there are.
func (v value) summary() string {
	var names []string
	count := 0
	for name := range v.children() {
		count++
		if name != nil && count <= maxListed {
			names = append(names, strconv.Quote(truncate.Text(string(name.unquoted()), 60)))
		}
	}
	switch {
	case !v.isContainer():
		return v.excerpt(60) + ", not an object or array"
	case count == 0:
		return "an empty " + v.typeName()
	case v.isArray():
		return fmt.Sprintf("an array with indexes 0 to %d", count-1)
	case count > maxListed:
		return fmt.Sprintf("an object with %s and %d more", strings.Join(names, ", "), count-maxListed)
	}
	return "an object with " + strings.Join(names, ", ")
}

// excerpt returns the start of v for an error message.
func (v value) excerpt(size int) string {
	return truncate.Text(string(v[:min(len(v), size+utf8.UTFMax)]), size)
}
