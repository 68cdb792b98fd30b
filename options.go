package mcpstate

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/go-playground/validator/v10"

	"github.com/mcpstate/mcpstate/internal/recall"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/migrate"
)

// Options configure a [Manager]. Nil means the zero value, which is a good one.
type Options[T any] struct {
	// Name keeps this state type apart from others in the same store. The
	// default is "default".
	Name string

	// Initial is the state at revision 0. It need not be valid. For a map or
	// raw JSON the default is an empty object.
	Initial T

	// Validate is a rule that every write must pass, like T's validate tags and
	// its Validate() error method, if it has them. To name paths, return
	// [Problem] values, joined by [errors.Join] if there are several.
	Validate func(T) error
	// Validator checks the validate tags, if you have registered tags of your own.
	Validator *validator.Validate
	// Schema is a JSON Schema that every write must pass, for untyped state.
	Schema json.RawMessage

	// Migrations lead from schema version 1 to the version of T. State is
	// migrated when it is read, and stored that way by the next write.
	Migrations []migrate.Step
	// AnyVersion is for tools that look after other programs' state, with
	// T = [json.RawMessage]. State of any schema version is read as it is stored,
	// and a write, rollback or fork keeps the version of its source. Whatever
	// only the program knows is left to it: nothing is pruned, an edit by hand
	// is not adopted, and revision 0 cannot be restored.
	AnyVersion bool

	// TTL, if set, is the default for [SessionOptions.TTL], and that of the
	// sessions that a write brings into being.
	TTL time.Duration
	// SweepEvery, if set, runs [Manager.Sweep] in the background, first after
	// this long. A process that may end sooner should call Sweep itself.
	SweepEvery time.Duration

	Retention Retention
	Limits    Limits
	// FormatVersion 1 stores every revision whole, so that the first release can
	// share the store, as in a rolling upgrade. The default, 2, stores a state of
	// 64 KiB or more as changes, and that release then refuses its session.
	FormatVersion int

	// Memory configures recall: its language, its embedder and its indexes.
	Memory memory.Options

	// Logger receives warnings. Nil discards them.
	Logger *slog.Logger
	// Observe is told of operations, store calls, pruning, and a server's requests
	// and refusals, for metrics, tracing or an audit. Nil costs nothing.
	Observe Observer
	// Now is the clock for timestamps and expiry. The default is [time.Now].
	Now func() time.Time

	keepVersion bool // see inner.KeepVersion
}

// Unlimited keeps everything, as a count or a size of [Retention].
const Unlimited = -1

// Retention says how much of its past a session keeps. A zero field has its
// default.
type Retention struct {
	// Revisions and Bytes bound a session's history, though two revisions are
	// always kept. The defaults are 1,000 and 64 MiB. Bytes counts what is
	// stored, which for a large state is mostly changes, and leaves out the whole
	// copy that its current revision builds on.
	Revisions int
	Bytes     int64
	// Traces bounds a session's traces. The default is 1,000.
	Traces int
	// Grace is how long a sweep spares the marker of an ended session, which
	// keeps its revision numbers and idempotency keys from being used again,
	// and a fork that has not finished. Keep it far above the time that a call
	// can take: the marker also stops a delayed write. The default is 24 hours.
	Grace time.Duration
}

// Limits bound what a manager accepts and holds. A zero field has its default.
type Limits struct {
	StateBytes int // of a state as compact JSON; 64 MiB
	Depth      int // of nesting in a state; 200
	EntryBytes int // of a turn, a trace or a memory; 1 MiB
	NameBytes  int // of an owner, a session's, checkpoint's or artifact's name, a tag, a memory's ID; 256
	CacheBytes int // of the JSON of the states kept in memory; 128 MiB
	// AnonymousTTL caps, and is the default for, the TTL of the sessions of
	// [Manager.Anonymous]. It is 24 hours.
	AnonymousTTL time.Duration
	// ArtifactBytes bounds one version of an artifact. It is 1 GiB.
	ArtifactBytes int64
}

// Bounds that keep a record's metadata small.
const (
	maxReasoningBytes = 8 << 10
	maxMetadataBytes  = 4 << 10
	maxTraceIDBytes   = 256
)

// settings are the options that do not depend on the state type, with their
// defaults filled in.
type settings struct {
	name          string
	ttl           time.Duration
	sweepEvery    time.Duration
	retention     Retention
	limits        Limits
	formatVersion int
	recall        recall.Config
	logger        *slog.Logger
	observe       Observer // may be nil
	clock         func() time.Time
}

func (o *Options[T]) settings() (settings, error) {
	s := settings{
		name:          cmp.Or(o.Name, "default"),
		ttl:           o.TTL,
		sweepEvery:    o.SweepEvery,
		retention:     o.Retention,
		limits:        o.Limits,
		formatVersion: o.FormatVersion,
		logger:        cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		observe:       o.Observe,
		clock:         o.Now,
	}
	if o.AnyVersion {
		s.retention.Revisions, s.retention.Bytes, s.retention.Traces = Unlimited, Unlimited, Unlimited
	}
	if s.clock == nil {
		s.clock = time.Now
	}
	err := errors.Join(
		setDefault("TTL", &s.ttl, 0, 0),
		setDefault("SweepEvery", &s.sweepEvery, 0, 0),
		setDefault("Retention.Revisions", &s.retention.Revisions, 1000, Unlimited),
		setDefault("Retention.Bytes", &s.retention.Bytes, 64<<20, Unlimited),
		setDefault("Retention.Traces", &s.retention.Traces, 1000, Unlimited),
		setDefault("Retention.Grace", &s.retention.Grace, 24*time.Hour, 0),
		setDefault("Limits.StateBytes", &s.limits.StateBytes, 64<<20, 0),
		setDefault("Limits.Depth", &s.limits.Depth, 200, 0),
		setDefault("Limits.EntryBytes", &s.limits.EntryBytes, 1<<20, 0),
		setDefault("Limits.NameBytes", &s.limits.NameBytes, 256, 0),
		setDefault("Limits.CacheBytes", &s.limits.CacheBytes, 128<<20, 0),
		setDefault("Limits.AnonymousTTL", &s.limits.AnonymousTTL, 24*time.Hour, 0),
		setDefault("Limits.ArtifactBytes", &s.limits.ArtifactBytes, 1<<30, 0),
	)
	if err != nil {
		return s, err
	}
	if err := stream.CheckVersion(o.FormatVersion); err != nil {
		return s, invalid("Options.FormatVersion: %v", err)
	}
	if s.recall, err = recall.Configure(o.Memory); err != nil {
		return s, invalid("Options.Memory.%v", err)
	}
	return s, checkText("Options.Name", s.name, max(s.limits.NameBytes, len("default")))
}

func setDefault[N ~int | ~int64](name string, field *N, fallback, least N) error {
	if *field < least {
		return invalid("Options.%s is %v, and cannot be negative", name, *field)
	}
	*field = cmp.Or(*field, fallback)
	return nil
}

func orZero[O any](opts *O) (o O) {
	if opts != nil {
		return *opts
	}
	return o
}
