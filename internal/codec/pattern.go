//go:build !mcpstate_noschema

package codec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpstate/mcpstate/internal/truncate"
)

// patternTime bounds the backtracking in one validation, for each MiB of JSON or
// part of one. It also bounds each match, so the last may overrun by that much.
const patternTime = time.Second

// A matcher compiles the patterns of one compiled schema, and times them. If any
// of them backtracks, it serves one validation at a time.
type matcher struct {
	compiled   bool // the schema is complete
	backtracks bool
	left       time.Duration // in this validation
	gaveUp     *attempt      // the match that ran out of time
}

type attempt struct{ pattern, text string }

// compile gives a pattern to Go's regexp if it can, since that takes linear time.
// A value whose format is regex is never compiled for backtracking.
func (m *matcher) compile(source string) (jsonschema.Regexp, error) {
	if linear, err := regexp.Compile(source); err == nil || m.compiled {
		return linear, err
	}
	// JSON Schema asks for the flag u, but patterns in use have escapes that it forbids.
	re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil && !strings.Contains(strings.ToLower(source), `\p{`) {
		re, err = regexp2.Compile(source, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, err
	}
	re.MatchTimeout, m.backtracks = patternTime, true
	return &backtracking{m, re}, nil
}

type backtracking struct {
	matcher *matcher
	re      *regexp2.Regexp
}

func (b *backtracking) String() string { return b.re.String() }

// MatchString cannot return an error, and under "not" its false would be a pass.
// So it records that it gave up, and the matcher's refusal overrules the result.
func (b *backtracking) MatchString(text string) bool {
	m, start := b.matcher, time.Now()
	if m.gaveUp != nil {
		return false
	}
	matched, err := b.re.MatchString(text)
	if m.left -= time.Since(start); err != nil || m.left < 0 {
		m.gaveUp = &attempt{b.String(), text}
	}
	return matched
}

// refusal reports the attempt, at the first value or key of doc that has its text.
func (a *attempt) refusal(doc any) finding {
	f := finding{message: fmt.Sprintf("could not be checked against the pattern %s in time; "+
		"send less text, or have the schema's author simplify the pattern", truncate.Text(a.pattern, maxCauseBytes))}
	visit(doc, nil, func(v any, at path) {
		isKey := len(at) > 0 && at[len(at)-1] == step{a.text, -1}
		if text, ok := v.(string); (isKey || ok && text == a.text) && (f.path == nil || at.compare(f.path) < 0) {
			f.path = slices.Clone(at)
		}
	})
	return f
}

// The syntax that ECMA-262, Python and RE2 share. Clients and providers compile
// a tool's patterns with each of them, and refuse the request if one fails.
const (
	sharedEscape = `\\(?:[tnrfv^$\\.*+?()[\]{}|/]|x[[:xdigit:]]{2})`
	sharedMember = `(?:[^\\[\]-]|\\-|` + sharedEscape + `)`
	sharedClass  = `\[\^?-?(?:\\[dDsSwW]|` + sharedMember + `(?:-` + sharedMember + `)?)+-?\]`
	sharedAtom   = `(?:[^^$\\*+?([\]{}|]|\\[dDsSwW]|` + sharedEscape + `|` + sharedClass + `)`
	sharedCount  = `(?:[*+?]|\{\d+(?:,\d*)?\})\??`
)

var (
	sharedSyntax = regexp.MustCompile(`^(?:[$^|]|\\[bB]|\((?:\?:)?|` + sharedAtom + `(?:` + sharedCount + `)?)*$`)
	// RE2 reads [] and [^] as the start of a longer class.
	emptyClass = regexp.MustCompile(`\[\^?\]`)
)

// portablePattern reports whether a pattern can be advertised.
func portablePattern(re jsonschema.Regexp) bool {
	_, linear := re.(*regexp.Regexp)
	return linear && sharedSyntax.MatchString(re.String()) && !emptyClass.MatchString(re.String())
}
