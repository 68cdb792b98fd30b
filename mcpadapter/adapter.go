// Package mcpadapter defines the tools, resources and prompts that serve a
// [mcpstate.Manager] to a model, with no import of an MCP SDK.
//
// To add them to a server, call Register in package gosdk or mcpgo, and give it
// this package's [Options]. The rest of this package is for binding a third SDK:
// add [Adapter.Tools], [Adapter.Resources] and [Adapter.Prompts] to its server,
// and describe each request's [Caller].
package mcpadapter

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpstate/mcpstate"
)

// An Adapter serves one manager. It is safe for concurrent use.
type Adapter[T any] struct {
	*service
	typed *mcpstate.Manager[T] // a copy, so that a handler cannot close the author's
}

// A service is the part of an adapter that does not depend on the state type.
type service struct {
	opts          Options
	states        *mcpstate.Manager[json.RawMessage]
	tools         map[string]*tool // by their names with the prefix
	names         *strings.Replacer
	limiter       *limiter
	subscriptions *subscriptions
}

// New returns an adapter of states, which the caller closes after the adapter.
func New[T any](states *mcpstate.Manager[T], opts *Options) (*Adapter[T], error) {
	if states == nil {
		return nil, invalid("the manager is nil")
	}
	o, err := opts.complete()
	if err != nil {
		return nil, err
	}
	s := &service{
		opts:          o,
		states:        states.JSON(),
		tools:         map[string]*tool{},
		limiter:       newLimiter(o.RateLimit, o.AnonymousRateLimit),
		subscriptions: newSubscriptions(),
	}
	var names []string
	for _, g := range groups {
		for _, t := range g.tools {
			names = append(names, "{"+t.name+"}", o.Prefix+t.name)
			if s.has(g.name) && (t.readOnly || !o.ReadOnly) {
				s.tools[o.Prefix+t.name] = t
			}
		}
	}
	s.names = strings.NewReplacer(names...)
	return &Adapter[T]{s, new(*states)}, nil
}

// Close ends all subscriptions and waits for their goroutines. It always
// returns nil. Tools keep working until the manager is closed.
func (a *Adapter[T]) Close() error {
	a.subscriptions.close()
	return nil
}

// Names are what a server already offers.
type Names struct {
	Tools, Prompts, URITemplates []string
}

// CheckNames returns an [mcpstate.ErrExists] that lists what the adapter would
// replace on a server. The SDKs replace silently.
func (a *Adapter[T]) CheckNames(taken Names) error {
	var clashes []string
	check := func(kind, name string, among []string) {
		if slices.Contains(among, name) {
			clashes = append(clashes, fmt.Sprintf("the %s %q", kind, name))
		}
	}
	for _, t := range a.Tools() {
		check("tool", t.Name, taken.Tools)
	}
	for _, p := range a.Prompts() {
		check("prompt", p.Name, taken.Prompts)
	}
	for _, r := range a.Resources() {
		check("resource template", r.URITemplate, taken.URITemplates)
	}
	if clashes == nil {
		return nil
	}
	return describe(mcpstate.ErrExists, "nothing was registered, because the server already has %s; set Options.Prefix, or leave a group out",
		strings.Join(clashes, ", "))
}

// A group is all that one [Group] adds to a server.
type group struct {
	name      Group
	tools     []*tool
	resources []*resource
	prompts   []*prompt
}

var groups = []*group{&stateGroup, &historyGroup, &sessionsGroup, &turnsGroup, &memoryGroup}

func (s *service) has(name Group) bool { return slices.Contains(s.opts.Groups, name) }

func (s *service) chosenGroups() []*group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !s.has(g.name) })
}

// offers reports whether a tool, named without the prefix, is on the server.
func (s *service) offers(name string) bool { return s.tools[s.opts.Prefix+name] != nil }

// expand turns each {tool} in one of our own texts into the tool's full name.
func (s *service) expand(text string) string { return s.names.Replace(text) }
