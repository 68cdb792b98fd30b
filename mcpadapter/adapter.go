// Package mcpadapter defines the tools, resources and prompts that serve a
// [mcpstate.Manager] to a model, with no import of an MCP SDK.
//
// To add them to a server, call Register in package gosdk or mcpgo, and give it
// this package's [Options]. The rest of this package is for binding a third SDK:
// add [Adapter.Tools], [Adapter.Resources] and [Adapter.Prompts] to its server,
// and describe each request's [Caller].
package mcpadapter

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/host"
	search "github.com/mcpstate/mcpstate/internal/recall"
	"github.com/mcpstate/mcpstate/internal/room"
)

// An Adapter serves one manager. It is safe for concurrent use.
type Adapter[T any] struct {
	*service
	binding[T]
	states *mcpstate.Manager[T] // a copy, so that a handler cannot close the author's
	rule   atomic.Pointer[func(context.Context, Access, T, T) error]
}

// A service is the part of an adapter that does not depend on the state type.
type service struct {
	opts          Options
	tools         []*tool // those of ours that are offered
	names         *strings.Replacer
	limiter       *limiter
	work          *room.Pool // the memory of Options.WorkLimit
	subscriptions *subscriptions
	// forModel returns the manager through which our operations serve an access.
	forModel func(identity, Access) (*mcpstate.Manager[json.RawMessage], error)

	// served holds the name of each tool that the adapter serves, ours or made by
	// NewTool, and taken those that the server had before.
	served, taken sync.Map
	// guards and schemas hold the guard and the input schema of a tool, by its name.
	guards, schemas sync.Map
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
	if limit := states.Limits().NameBytes; len(o.Session) > limit {
		return nil, invalid("Options.Session is %d bytes, over the limit of %d", len(o.Session), limit)
	}
	names := []string{"{" + sessionArgument + "}", o.SessionArgument}
	for _, name := range toolNames() {
		names = append(names, "{"+name+"}", o.Prefix+name)
	}
	a := &Adapter[T]{states: new(*states), service: &service{
		opts:          o,
		tools:         o.chosenTools(),
		names:         strings.NewReplacer(names...),
		limiter:       newLimiter(o.RateLimit, o.AnonymousRateLimit),
		work:          o.WorkLimit.pool(),
		subscriptions: newSubscriptions(),
	}}
	a.forModel = func(id identity, access Access) (*mcpstate.Manager[json.RawMessage], error) {
		mine, err := a.managerFor(id, access)
		if err != nil {
			return nil, err
		}
		return mine.ForModel(), nil
	}
	for _, t := range a.tools {
		if !search.CanSearch && (t.name == "recall" || t.name == "get_context") {
			return nil, fmt.Errorf("the tool %s cannot be offered: %w", t.name, search.ErrNoSearch)
		}
		a.served.Store(o.Prefix+t.name, nil)
	}
	a.binding = host.NewPlug(a.newBinding())
	return a, nil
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
// replace on a server. The SDKs replace silently. [NewTool] will refuse the names
// of these tools too.
func (a *Adapter[T]) CheckNames(taken Names) error {
	var clashes []string
	check := func(kind, name string, among []string) {
		if slices.Contains(among, name) {
			clashes = append(clashes, fmt.Sprintf("the %s %q", kind, name))
		}
	}
	for _, t := range a.tools {
		check("tool", a.opts.Prefix+t.name, taken.Tools)
	}
	for _, name := range taken.Tools {
		a.taken.Store(name, nil)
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
	return errkind.Errorf(mcpstate.ErrExists, "nothing was registered, because the server already has %s; set Options.Prefix, or leave a group out",
		strings.Join(clashes, ", "))
}

// A group is all that one [Group] adds to a server.
type group struct {
	name      Group
	tools     []*tool
	resources []*resource
	prompts   []*prompt
}

var groups = []*group{&stateGroup, &historyGroup, &sessionsGroup, &turnsGroup, &memoryGroup, &artifactsGroup}

func toolNames() (names []string) {
	for _, g := range groups {
		for _, t := range g.tools {
			names = append(names, t.name)
		}
	}
	return names
}

func (s *service) has(name Group) bool { return slices.Contains(s.opts.Groups, name) }

func (s *service) chosenGroups() []*group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !s.has(g.name) })
}

// offers reports whether a tool, named without the prefix, is on the server.
func (s *service) offers(name string) bool {
	return slices.ContainsFunc(s.tools, func(t *tool) bool { return t.name == name })
}

// expand turns each {tool} in one of our own texts into the tool's full name,
// and {session_id} into the name of the session argument.
func (s *service) expand(text string) string { return s.names.Replace(text) }

// description completes the description of a tool, a resource or a prompt.
func (s *service) description(text string) string {
	text = s.expand(text)
	if about := strings.TrimRight(s.opts.Description, ". "); about != "" {
		text += " State: " + about + "."
	}
	return text
}
