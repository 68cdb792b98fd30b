package mcpadapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/go-playground/validator/v10"

	"github.com/mcpstate/mcpstate/internal/keys"
)

// Options configure what is added to a server. Nil means the zero value.
type Options struct {
	// Prefix starts the name of every tool, resource and prompt, as in "todo_":
	// a letter, then at most 19 letters, digits, underscores or hyphens.
	Prefix string
	// Groups chooses what to add; see also [AllGroups]. An empty list adds
	// nothing. Nil means state, history and sessions, unless Tools is set.
	Groups []Group
	// Tools adds single tools, named as under [Group] and without the prefix; see also [LookAndUndo].
	Tools []string
	// Description says what the state is, as in "the project's task list". It is
	// added to the description of each of our tools, resources and prompts.
	Description string
	// ReadOnly leaves out the tools that write. It does not bind your own.
	ReadOnly bool

	// SessionArgument is the name of the argument that names a session, in our
	// tools and prompts and in yours. The default is "session_id".
	SessionArgument string
	// Session, if set, is the one session that every request uses, so that each
	// owner has one state. No tool then takes a session, and none manages them.
	Session string
	// Shared gives all owners the same sessions, those of the local user. With
	// Session, that is one state for the whole application. Anonymous callers
	// are refused, unless SingleUser is set.
	Shared bool

	// SingleUser takes HTTP callers without authentication for the local user,
	// as on stdio. Whoever can reach the server then sees that user's sessions.
	SingleUser bool
	// Owner names the owner of a request, or returns "" if it has none. An error
	// refuses the request. The default is [Caller.UserID].
	Owner func(ctx context.Context, caller Caller) (string, error)
	// Grant shares sessions. From the caller and the session that a request names,
	// it says whose session that is and what the caller may do there. An error
	// refuses the request, and the model reads it. The session is empty if the
	// request names none, as when it lists sessions or mints a handle.
	//
	// It is asked for every request, and again while a subscription lasts, so access
	// ends when its answer changes. Without it, callers have only their own sessions.
	Grant func(ctx context.Context, caller Caller, session string) (Grant, error)
	// Authorize is asked, after Grant, before every use of the state through a tool,
	// resource or prompt. An error refuses it, and the model reads that error.
	Authorize func(ctx context.Context, access Access) error

	// RateLimit bounds the requests of each owner, and those of the local user.
	// The default is no limit.
	RateLimit RateLimit
	// AnonymousRateLimit is shared by all HTTP callers without an owner. The
	// default is 100 a second, with a burst of 1,000.
	AnonymousRateLimit RateLimit
	// WorkLimit bounds the memory of the calls in progress. The default is no limit.
	WorkLimit WorkLimit

	// Trace says which tool calls are recorded in their sessions. The default
	// is none.
	Trace TraceMode
	// Redact returns the arguments to keep in a trace, or nil for none. What it
	// returns is still masked and bounded.
	Redact func(tool string, arguments json.RawMessage) json.RawMessage

	// ReplyBytes bounds the JSON of a reply. The default is 32 KiB, and the
	// least 8 KiB.
	ReplyBytes int
	// Validator checks the validate tags of your tools' arguments, if you have
	// registered tags of your own.
	Validator *validator.Validate
	// Logger receives panics, store failures and refusals. Nil discards them.
	Logger *slog.Logger
}

// A TraceMode says which tool calls are recorded.
type TraceMode int

// The modes. Each trace costs a write.
const (
	TraceNone   TraceMode = iota
	TraceWrites           // calls of all tools but those that are known only to read
	TraceAll
)

// A Group is a set of tools, with the resources and prompts that go with them.
type Group string

// The groups, each with the names of its tools.
const (
	GroupState     Group = "state"     // get_state, save_state, patch_state
	GroupHistory   Group = "history"   // list_history, diff_state, create_checkpoint, delete_checkpoint, rollback_state
	GroupSessions  Group = "sessions"  // create_session, list_sessions, fork_session, delete_session
	GroupTurns     Group = "turns"     // add_turn, list_turns, get_context, list_traces
	GroupMemory    Group = "memory"    // remember, recall, forget
	GroupArtifacts Group = "artifacts" // save_artifact, get_artifact, list_artifacts, delete_artifact
)

// AllGroups returns every group. Later versions may have more.
func AllGroups() []Group {
	all := make([]Group, len(groups))
	for i, g := range groups {
		all[i] = g.name
	}
	return all
}

// LookAndUndo returns the [Options.Tools] for a server whose own tools do the
// writing. With them a model can read the state and its history, and go back.
func LookAndUndo() []string {
	return []string{"get_state", "list_history", "diff_state", "create_checkpoint", "rollback_state"}
}

const (
	defaultReplyBytes = 32 << 10
	minReplyBytes     = 8 << 10 // holds the longest session name, a cursor and a warning
)

// Some clients refuse dots, and allow 60 characters with the server's name.
var validPrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9_-]{0,19})?$`)

// complete returns a checked copy of the options, with their defaults.
func (opts *Options) complete() (o Options, err error) {
	if opts != nil {
		o = *opts
	}
	o.Groups, o.Tools = slices.Clone(o.Groups), slices.Clone(o.Tools)
	if o.Groups == nil && o.Tools == nil {
		o.Groups = []Group{GroupState, GroupHistory}
		if o.Session == "" {
			o.Groups = append(o.Groups, GroupSessions)
		}
	}
	o.SessionArgument = cmp.Or(o.SessionArgument, sessionArgument)
	o.AnonymousRateLimit = cmp.Or(o.AnonymousRateLimit, RateLimit{PerSecond: 100, Burst: 1000})
	o.ReplyBytes = cmp.Or(o.ReplyBytes, defaultReplyBytes)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))

	problems := []error{o.RateLimit.check("RateLimit"), o.AnonymousRateLimit.check("AnonymousRateLimit"), o.WorkLimit.check()}
	if !validPrefix.MatchString(o.Prefix) {
		problems = append(problems, invalid("Options.Prefix is %q; it must be a letter, then at most 19 letters, digits, _ or -", o.Prefix))
	}
	problems = append(problems, o.checkChoice(), o.checkSession())
	if o.ReplyBytes < minReplyBytes {
		problems = append(problems, invalid("Options.ReplyBytes is %d; it must be at least %d", o.ReplyBytes, minReplyBytes))
	}
	if o.Trace < TraceNone || o.Trace > TraceAll {
		problems = append(problems, invalid("Options.Trace is %d; it must be TraceNone, TraceWrites or TraceAll", o.Trace))
	}
	if o.Redact != nil && o.Trace == TraceNone {
		problems = append(problems, invalid("Options.Redact has no effect without Options.Trace"))
	}
	return o, errors.Join(problems...)
}

// chosenTools returns the tools that the options add, in the order of their groups.
func (opts *Options) chosenTools() (chosen []*tool) {
	for _, g := range groups {
		for _, t := range g.tools {
			wanted := slices.Contains(opts.Groups, g.name) || slices.Contains(opts.Tools, t.name)
			if wanted && (t.readOnly || !opts.ReadOnly) {
				chosen = append(chosen, t)
			}
		}
	}
	return chosen
}

func (opts *Options) checkChoice() error {
	for _, g := range opts.Groups {
		if !slices.Contains(AllGroups(), g) {
			return invalid("Options.Groups has %q; the groups are %q", g, AllGroups())
		}
	}
	for _, name := range opts.Tools {
		if !slices.Contains(toolNames(), name) {
			return invalid("Options.Tools has %q; the tools, without a prefix, are %q", name, toolNames())
		}
	}
	return nil
}

var validArgument = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

func (opts *Options) checkSession() error {
	if !validArgument.MatchString(opts.SessionArgument) {
		return invalid("Options.SessionArgument is %q; it must be a letter, then at most 63 letters, digits, _ or -", opts.SessionArgument)
	}
	if strings.HasPrefix(opts.Session, keys.HandlePrefix) {
		return invalid("Options.Session is %q, but names that start with %q are reserved for handles", opts.Session, keys.HandlePrefix)
	}
	others := slices.Concat(writeParameters, reviewPrompt.parameters)
	for _, t := range opts.chosenTools() {
		if opts.Session != "" && slices.Contains(sessionsGroup.tools, t) {
			return invalid("Options.Session allows only one session, so %s cannot be offered; leave it and its group out", t.name)
		}
		others = append(others, t.parameters...)
	}
	if opts.SessionArgument != sessionArgument && hasParameter(others, opts.SessionArgument) {
		return invalid("Options.SessionArgument is %q, which is the name of another argument", opts.SessionArgument)
	}
	return nil
}
