package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/cmd/mcpstate/internal/operator"
	"github.com/mcpstate/mcpstate/internal/inner"
)

// writeFlags returns the options of a write, once the flags have been parsed.
func writeFlags(cmd *cobra.Command, reasoning string) func() *mcpstate.WriteOptions {
	reason := cmd.Flags().String("reasoning", "", "keep this `TEXT` in history with the revision")
	expected := cmd.Flags().Uint64("expected-revision", 0, "refuse unless this is the current `REVISION`")
	return func() *mcpstate.WriteOptions {
		opts := &mcpstate.WriteOptions{Reasoning: cmp.Or(*reason, reasoning)}
		if cmd.Flags().Changed("expected-revision") {
			opts.ExpectedRevision = expected
		}
		return opts
	}
}

func (a *app) setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set SESSION FILE",
		Short: "Replace a session's state with the JSON in a file",
		Long: `Replace a session's state with the JSON in FILE, or on standard input if FILE is -.

The old state stays in history. The new one is not checked against the rules of the program that
owns it. Without --schema-version it keeps the session's version, which is 1 for a new session.`,
		Example: "  mcpstate get sprint > state.json && $EDITOR state.json\n  mcpstate set sprint state.json --reasoning 'fixed the due dates'",
		Args:    cobra.ExactArgs(2),
	}
	options := writeFlags(cmd, "set from the command line")
	version := cmd.Flags().Int("schema-version", 0, "store the state at this schema `VERSION`")
	var state []byte
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("schema-version") && *version < 1 {
			return usagef("--schema-version is %d; state starts at version 1", *version)
		}
		state, err = a.readJSON(args[1]) // before the store is created
		return err
	}
	return a.operate(cmd, orNew, func(ctx context.Context, t target) error {
		opts := options()
		inner.AtVersion(opts, *version)
		snap, err := t.Write(ctx, t.session(), state, opts)
		if err != nil {
			return err
		}
		a.warn("this command cannot run the application's validation; roll back if the application refuses the state")
		return a.report(revisionResult{t.session(), snap.Revision}, "Session %q is at revision %d.", t.session(), snap.Revision)
	})
}

func (a *app) rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback SESSION POINT",
		Short: "Restore a session's state from an earlier point",
		Long: `Store the state of an earlier point as a new revision, at the schema version that it had.
History is not rewritten, so a rollback can be rolled back.

` + pointHelp,
		Example: "  mcpstate rollback sprint 12\n  mcpstate rollback sprint before-refactor --yes",
		Args:    cobra.ExactArgs(2),
	}
	options := writeFlags(cmd, "")
	return a.operateOnSession(cmd, func(ctx context.Context, t target) error {
		to, opts := parsePoint(t.arg(1)), options()
		old, err := t.ReadAt(ctx, t.session(), to)
		if err != nil {
			return err
		}
		// Refuse if the session changes while the user is being asked. If the current
		// revision is damaged its number is unknown, and the rollback goes ahead.
		if current, err := t.Read(ctx, t.session()); err == nil && !a.yes {
			opts.ExpectedRevision = cmp.Or(opts.ExpectedRevision, &current.Revision)
		}
		if err := a.confirm(ctx, "Roll session %q back to revision %d, of %s?", t.session(), old.Revision, when(old.Time)); err != nil {
			return err
		}
		snap, err := t.Rollback(ctx, t.session(), to, opts)
		if err != nil {
			return err
		}
		return a.report(revisionResult{t.session(), snap.Revision}, "Session %q is at revision %d, with the state of revision %d.", t.session(), snap.Revision, old.Revision)
	})
}

func (a *app) forkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fork SESSION [NEW_SESSION]",
		Short:   "Start a new session from a point of another",
		Long:    "Start a new session from a point of another. Without a name, a handle is minted.\n\n" + pointHelp,
		Example: "  mcpstate fork sprint what-if --at 12",
		Args:    cobra.RangeArgs(1, 2),
	}
	at := cmd.Flags().String("at", "", "branch off at this `POINT`")
	return a.operateOnSession(cmd, func(ctx context.Context, t target) error {
		forked, err := t.Fork(ctx, t.session(), &mcpstate.ForkOptions{At: parsePoint(*at), Name: t.arg(1)})
		if err != nil {
			return err
		}
		return a.report(revisionResult{forked.ID, forked.Revision}, "Session %q is at revision %d.", forked.ID, forked.Revision)
	})
}

type deletedResult struct {
	Deleted bool `json:"deleted"`
}

func (a *app) checkpointCommand() *cobra.Command {
	type entry struct {
		Name     string    `json:"name"`
		Revision uint64    `json:"revision"`
		Time     time.Time `json:"time"`
	}
	create := &cobra.Command{
		Use:     "create SESSION NAME",
		Short:   "Name a revision, and keep it beyond retention",
		Long:    "Name a revision, and keep it beyond retention.\n\n" + pointHelp,
		Example: "  mcpstate checkpoint create sprint before-refactor --at 12",
		Args:    cobra.ExactArgs(2),
	}
	at := create.Flags().String("at", "", "name this `POINT`, not the current revision")
	a.operateOnSession(create, func(ctx context.Context, t target) error {
		c, err := t.CreateCheckpoint(ctx, t.session(), t.arg(1), &mcpstate.CheckpointOptions{At: parsePoint(*at)})
		if err != nil {
			return err
		}
		return a.report(entry(c), "Checkpoint %q stands for revision %d.", c.Name, c.Revision)
	})
	list := a.operateOnSession(&cobra.Command{
		Use:     "list [SESSION]",
		Short:   "List a session's checkpoints, newest first",
		Example: "  mcpstate checkpoint list sprint",
		Args:    cobra.MaximumNArgs(1),
	}, func(ctx context.Context, t target) error {
		checkpoints, err := t.Checkpoints(ctx, t.session())
		list := a.table("NAME", "REVISION", "MADE")
		for _, c := range checkpoints {
			err = cmp.Or(err, list.row(entry(c), c.Name, c.Revision, when(c.Time)))
		}
		return list.end(err, "No checkpoints.")
	})
	remove := a.operateOnSession(&cobra.Command{
		Use:     "delete SESSION NAME",
		Short:   "Delete a checkpoint",
		Example: "  mcpstate checkpoint delete sprint before-refactor",
		Args:    cobra.ExactArgs(2),
	}, func(ctx context.Context, t target) error {
		if err := a.confirm(ctx, "Delete checkpoint %q of session %q?", t.arg(1), t.session()); err != nil {
			return err
		}
		if deleted, err := t.DeleteCheckpoint(ctx, t.session(), t.arg(1), nil); err != nil || !deleted {
			return cmp.Or(err, fmt.Errorf("session %q has no checkpoint %q", t.session(), t.arg(1)))
		}
		return a.report(deletedResult{true}, "Deleted checkpoint %q.", t.arg(1))
	})
	return parent("checkpoint", "Create, list and delete checkpoints", create, list, remove)
}

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete SESSION",
		Short:   "Delete a session with all that belongs to it",
		Example: "  mcpstate delete what-if --owner alice",
		Args:    cobra.ExactArgs(1),
	}
	return a.operate(cmd, existing, func(ctx context.Context, t target) error {
		if err := a.requireSession(ctx, t); err != nil && !t.hasTraces(ctx) {
			return err
		}
		if err := a.confirm(ctx, "Delete session %q with its history, turns and memories? This cannot be undone.", t.session()); err != nil {
			return err
		}
		if _, err := t.Delete(ctx, t.session(), nil); err != nil {
			return err
		}
		return a.report(deletedResult{true}, "Deleted session %q.", t.session())
	})
}

// hasTraces reports whether the session has traces. It may have them without ever
// having been written, and is then not listed.
func (t target) hasTraces(ctx context.Context) bool {
	_, found, err := operator.First(t.Traces(ctx, t.session(), nil))
	return found && err == nil
}

func (a *app) deleteOwnerCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete-owner OWNER",
		Short:   "Delete all that an owner has, under every --name",
		Example: "  mcpstate delete-owner alice",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("name") {
				return usagef("delete-owner covers every name, so --name would not narrow it; leave that out, or delete sessions one by one")
			}
			return a.withTarget(cmd.Context(), existing, args, func(ctx context.Context, t target) error {
				if found, err := t.console.HasOwner(ctx, args[0]); err != nil || !found {
					return cmp.Or(err, fmt.Errorf("the store has nothing of owner %q; see 'mcpstate sessions --all'", args[0]))
				}
				if err := a.confirm(ctx, "Delete every session and memory of owner %q? This cannot be undone.", args[0]); err != nil {
					return err
				}
				if err := t.DeleteOwner(ctx, args[0]); err != nil {
					return err
				}
				return a.report(deletedResult{true}, "Deleted all of owner %q.", args[0])
			})
		},
	}
}

func (a *app) sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Free the storage of expired and deleted sessions",
		Long: `Free the storage of expired and deleted sessions, under every --name, and of every owner
unless one is given. It removes nothing that a server could still read, and is safe beside one.`,
		Example: "  mcpstate sweep --grace 1h",
		Args:    cobra.NoArgs,
	}
	a.options.Retention.Grace = 24 * time.Hour
	cmd.Flags().Var((*durationFlag)(&a.options.Retention.Grace), "grace", "spare the marker of a session that ended this recently; keep it far above a request's time")
	type result struct {
		Expired int `json:"expired"`
		Removed int `json:"removed"`
	}
	return a.operate(cmd, existing, func(ctx context.Context, t target) error {
		show, done := a.progress()
		show("Sweeping…")
		swept, err := t.Sweep(ctx)
		done()
		return cmp.Or(a.report(result(swept), "Ended %s, and removed %s.", count(swept.Expired, "expired session"), count(swept.Removed, "leftover")), err)
	})
}
