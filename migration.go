package mcpstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/stream"
)

// MigrateOptions qualify [Manager.MigrateAll]. Nil means the zero value.
type MigrateOptions struct {
	// DryRun migrates and validates every state, but stores none.
	DryRun bool
	// DownTo, if set, withdraws the schema versions above it: the states that have
	// one go down to this version, by the steps given to [migrate.Step.WithDown].
	// The others stay as they are. Stop this program's writers first, since they
	// would migrate a state up again. The results are not validated, because the
	// rules are those of the current version.
	DownTo int

	_ incomparable.Mark
}

// A MigrationReport tells where the sessions stand.
type MigrationReport struct {
	// Version is the current schema version, or [MigrateOptions.DownTo].
	Version int
	// Found counts the sessions by the schema version that they had.
	Found map[int]int
	// Migrated counts those brought to Version, or that a dry run would bring.
	Migrated int
	// Failed counts those left as they were, and Failures has the first 100.
	Failed   int
	Failures []MigrationFailure
}

// A MigrationFailure is a session that could not be read or migrated.
type MigrationFailure struct {
	Owner   string // empty if it has none
	Session string
	Err     error
}

// MigrationStatus counts the sessions at each schema version, without reading
// their states. It covers what [Manager.MigrateAll] does, and leaves Migrated 0.
func (m *Manager[T]) MigrationStatus(ctx context.Context) (_ MigrationReport, err error) {
	ctx, op := m.scope.begin(ctx, "MigrationStatus", "")
	defer op.end(&err)
	return m.scope.survey(ctx, 0, func(session) (bool, error) { return false, nil })
}

// MigrateAll stores every state at the current schema version, as a new
// revision, rather than waiting for its next write. It covers every owner, or
// one if the manager is confined, and is safe beside writers. It goes on past a
// session that fails; if any did, it returns an error as well as the report.
//
// Older revisions and checkpoints keep their versions, so keep the migrations.
func (m *Manager[T]) MigrateAll(ctx context.Context, opts *MigrateOptions) (_ MigrationReport, err error) {
	ctx, op := m.scope.begin(ctx, "MigrateAll", "")
	defer op.end(&err)
	o := orZero(opts)
	if current := m.scope.plan.Version(); o.DownTo < 0 || o.DownTo >= current {
		return MigrationReport{}, invalid("DownTo is %d, but must be a schema version below this program's, which is %d", o.DownTo, current)
	}
	return m.scope.survey(ctx, o.DownTo, func(s session) (bool, error) { return s.migrate(ctx, o) })
}

// needsMigration reports whether a state is above downTo or, if that is 0, below
// the current version.
func (s *schema) needsMigration(stored, downTo int) bool {
	if downTo > 0 {
		return stored > downTo
	}
	return stored < s.plan.Version()
}

// survey counts the sessions by schema version, and calls act for each that needs
// a migration.
func (sc scope) survey(ctx context.Context, downTo int, act func(session) (migrated bool, err error)) (MigrationReport, error) {
	report := MigrationReport{Version: cmp.Or(downTo, sc.plan.Version()), Found: map[int]int{}}
	if err := sc.checkOpen(); err != nil {
		return report, err
	}
	start := sc.now()
	covered := func(k keys.Key) bool { return k.IsRoot() && k.Name == sc.name }
	err := sc.walkAhead(ctx, covered, func(s session, ahead *stream.Lookahead) {
		if !covered(s.key) {
			return
		}
		meta, at, err := journal.PeekAhead(ctx, ahead, s.root, start, s.now)
		if err == nil && meta.Revision(at) > 0 {
			report.Found[meta.Kept.Schema]++
			if err = s.checkVersion(meta.Kept.Schema); err == nil && s.needsMigration(meta.Kept.Schema, downTo) {
				var migrated bool
				if migrated, err = act(s); migrated && err == nil {
					report.Migrated++
				}
			}
		}
		if err == nil {
			return
		}
		report.Failed++
		if report.Failed <= maxFailures {
			report.Failures = append(report.Failures, MigrationFailure{s.key.Owner(), s.key.Session, err})
		}
	})
	if report.Failed > 0 {
		first := report.Failures[0]
		err = errors.Join(err, fmt.Errorf("%d sessions failed, the first being %q: %w", report.Failed, first.Session, first.Err))
	}
	return report, err
}

func (s session) migrate(ctx context.Context, o MigrateOptions) (migrated bool, err error) {
	version := cmp.Or(o.DownTo, s.plan.Version())
	migrate := func(state journal.State) (data []byte, err error) {
		migrated = state.Revision(s.now()) > 0 && s.needsMigration(state.Kept.Schema, o.DownTo)
		switch {
		case !migrated:
			return nil, nil
		case o.DownTo > 0:
			return s.reverted(state.Current, o.DownTo)
		}
		return s.restorable(state.Current)
	}
	if o.DryRun {
		head, err := s.journal.Load(ctx, s.root)
		if err == nil {
			_, err = migrate(head.State)
		}
		return migrated, err
	}
	_, err = s.write(ctx, stream.RequestID{}, false, func(d *journal.Draft) (uint64, error) {
		data, err := migrate(d.State)
		if data == nil {
			return 0, err
		}
		// A migration is not a use of the session, so it does not extend the deadline.
		reasoning := fmt.Sprintf("migrated from schema version %d to %d", d.Kept.Schema, version)
		return 0, d.Revise(ctx, data, version, reasoning, "")
	})
	return migrated, err
}

// reverted returns a revision's JSON at an earlier schema version.
func (s session) reverted(r *journal.Revision, version int) ([]byte, error) {
	if r.Damage != nil {
		return nil, fmt.Errorf("revision %d: %w", r.Number, r.Damage)
	}
	data, err := s.plan.Revert(r.Data, r.Schema, version)
	if err != nil {
		return nil, fmt.Errorf("revision %d is left at schema version %d: %w", r.Number, r.Schema, s.conceal(err))
	}
	return data, checkSize("the state", len(data), s.limits.StateBytes)
}
