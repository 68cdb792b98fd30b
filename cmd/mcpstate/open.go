package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/cmd/mcpstate/internal/operator"
	"github.com/mcpstate/mcpstate/store"
)

// url returns the URL of the store to use. It is never in the working
// directory by default, since MCP clients start servers anywhere.
func (a *app) url() (string, error) {
	if url := a.chosenURL(); url != "" {
		return url, nil
	}
	dir, err := dataDir()
	if err != nil {
		return "", fmt.Errorf("there is no default store, so give --store: %w", err)
	}
	return "sqlite:" + filepath.Join(dir, "mcpstate", "state.db"), nil
}

func (a *app) chosenURL() string { return cmp.Or(a.storeURL, os.Getenv("MCPSTATE_STORE")) }

func dataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}

// An access says whether a command may create the store.
type access bool

const existing, orNew access = false, true

func (a *app) withStore(ctx context.Context, how access, use func(store.Store) error) error {
	url, err := a.url()
	if err != nil {
		return err
	}
	st, err := store.Open(ctx, url, &store.OpenOptions{Logger: a.logger, MustExist: how == existing})
	if errors.Is(err, store.ErrNotFound) && a.chosenURL() == "" {
		return fmt.Errorf("there is no store at the default, %s; name your server's with --store or $MCPSTATE_STORE", url)
	} else if err != nil {
		return err
	}
	return errors.Join(use(st), st.Close())
}

func (a *app) scope() operator.Scope {
	return operator.Scope{Name: a.name, Owner: a.owner, Anonymous: a.anonymous}
}

// A target is what an operator's command works on.
type target struct {
	*operator.Manager // of the scope that the flags chose
	console           *operator.Console
	store             store.Store
	args              []string
}

// arg returns an optional argument, or "".
func (t target) arg(i int) string {
	if i < len(t.args) {
		return t.args[i]
	}
	return ""
}

// session returns the first argument. An empty one is kept, to be refused: it
// comes from a script's unset variable, and must not mean the default session.
func (t target) session() string {
	if len(t.args) == 0 {
		return "default"
	}
	return t.args[0]
}

func (a *app) ownerFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.owner, "owner", "", "work on the sessions of this `OWNER`, not the local user's")
	cmd.Flags().BoolVar(&a.anonymous, "anonymous", false, "work on the sessions of callers who were not authenticated")
	cmd.MarkFlagsMutuallyExclusive("owner", "anonymous")
}

// operate makes cmd run on the scope that its flags choose.
func (a *app) operate(cmd *cobra.Command, how access, do func(context.Context, target) error) *cobra.Command {
	a.ownerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withTarget(cmd.Context(), how, args, do)
	}
	if words := strings.Fields(cmd.Use); len(words) > 1 && strings.Contains(words[1], "SESSION") {
		cmd.ValidArgsFunction = a.completeSession
	}
	return cmd
}

func (a *app) withTarget(ctx context.Context, how access, args []string, do func(context.Context, target) error) error {
	return a.withStore(ctx, how, func(st store.Store) error {
		console := operator.New(st, a.options)
		defer console.Close()
		m, err := console.Manager(a.scope())
		if err != nil {
			return err
		}
		return do(ctx, target{m, console, st, args})
	})
}

// requireSession refuses a session that does not exist. A manager would return the
// initial state for it, which hides a mistyped name.
func (a *app) requireSession(ctx context.Context, t target) error {
	s, found, err := operator.First(t.console.Sessions(ctx, a.scope(), t.session(), ""))
	if err != nil || found && s.ID == t.session() {
		return err
	}
	return fmt.Errorf("there is no session %q; see 'mcpstate sessions --all' for its --owner and --name", t.session())
}

// operateOnSession is operate for a command whose session must exist.
func (a *app) operateOnSession(cmd *cobra.Command, do func(context.Context, target) error) *cobra.Command {
	return a.operate(cmd, existing, func(ctx context.Context, t target) error {
		if err := a.requireSession(ctx, t); err != nil {
			return err
		}
		return do(ctx, t)
	})
}

func (a *app) completeSession(cmd *cobra.Command, args []string, prefix string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// Completion has nowhere to report an error.
	_ = a.withTarget(cmd.Context(), existing, nil, func(ctx context.Context, t target) error {
		return each(t.console.Sessions(ctx, a.scope(), prefix, ""), 100, func(s operator.Session) error {
			if s.ID == printable(s.ID) {
				ids = append(ids, s.ID)
			}
			return nil
		})
	})
	return ids, cobra.ShellCompDirectiveNoFileComp
}

const pointHelp = `A POINT is a revision number, the name of a checkpoint (checkpoint:NAME if the name
is a number), or before:TRACE for the moment before a traced tool call.`

func parsePoint(text string) mcpstate.Point {
	if number, err := strconv.ParseUint(text, 10, 64); err == nil {
		return mcpstate.AtRevision(number)
	}
	if id, ok := strings.CutPrefix(text, "before:"); ok {
		return mcpstate.BeforeTrace(id)
	}
	if text == "" {
		return mcpstate.Point{}
	}
	return mcpstate.AtCheckpoint(strings.TrimPrefix(text, "checkpoint:"))
}
