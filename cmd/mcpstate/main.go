// Command mcpstate is a ready MCP server with durable state, a server for
// sharing a store, and the tools to see, repair and move what agents stored.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"modernc.org/sqlite"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/stream"
	_ "github.com/mcpstate/mcpstate/store/all"
)

// Exit codes.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitDamaged = 3 // check ran, and found damage
)

// An exitError is a failure with an exit code other than exitFailed.
type exitError struct {
	code int
	error
}

func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	// As durable as fsync, and faster. It is a switch for the whole process, so
	// the library leaves it to programs. Where it is unavailable, fsync stays.
	_, _ = sqlite.Fdatasync(true)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// An app is one run of the program: its streams, and the flags that all
// commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	logger         *slog.Logger
	printed        func(any) // if set, sees each value that --json prints

	storeURL  string
	name      string
	owner     string
	anonymous bool
	json      bool
	yes       bool
	memory    int64 // --max-memory

	options mcpstate.Options[json.RawMessage] // what a command's own flags set
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, logger: slog.New(slog.NewTextHandler(stderr, nil))}
	return a.run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	a.options.Logger = a.logger
	root := a.command()
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	addBuiltins(root)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), checkFlags(cmd), a.chooseFormat(cmd))
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitFailed
	if exit, ok := errors.AsType[exitError](err); ok {
		code = exit.code
	} else if !started {
		code = exitUsage
	}
	fmt.Fprintln(a.stderr, "mcpstate:", printableLines(strings.ReplaceAll(hidePasswords(err.Error()), "\n\t", "\n  ")))
	if code == exitUsage {
		// The error about a wrong number of arguments does not say which they are.
		if !cmd.HasSubCommands() && cmd.ValidateArgs(cmd.Flags().Args()) != nil {
			fmt.Fprintln(a.stderr, "Usage:", cmd.UseLine())
		}
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

// checkFlags refuses impossible numbers and some empty values. An empty value
// usually comes from a script's unset variable, and falling back on the default
// would choose another store, other data or fewer checks.
func checkFlags(cmd *cobra.Command) error {
	flags := cmd.Flags()
	for _, name := range []string{"store", "name", "owner", "session", "at", "schema", "http", "tokens", "tls-cert", "tls-key", "from-keys", "to-keys", "source-id", "step", "by"} {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return usagef("--%s is empty", name)
		}
	}
	// The library would take 0 for its default: a day, or never.
	for _, name := range []string{"grace", "expires-in"} {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "0" {
			return usagef("--%s must be positive", name)
		}
	}
	if rate, err := flags.GetFloat64("rate"); err == nil && rate < 0 {
		return usagef("--rate is negative; 0 is no limit")
	}
	return nil
}

// chooseFormat settles the format version, from the flag or else the environment.
func (a *app) chooseFormat(cmd *cobra.Command) (err error) {
	source := "--format-version"
	if text := os.Getenv("MCPSTATE_FORMAT_VERSION"); text != "" && !cmd.Flags().Changed("format-version") {
		source = "$MCPSTATE_FORMAT_VERSION"
		if a.options.FormatVersion, err = strconv.Atoi(text); err != nil {
			return usagef("%s is %q, which is not a number", source, text)
		}
	}
	if err := stream.CheckVersion(a.options.FormatVersion); err != nil {
		return usagef("%s: %v", source, err)
	}
	return nil
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "mcpstate",
		Short: "Durable, rewindable state for MCP agents",
		Long: `mcpstate gives an agent durable state over MCP, and lets you see and undo what it stored.

The store is --store, or $MCPSTATE_STORE, or else SQLite in your data folder. Its URL is
one of memory:, file:PATH, sqlite:PATH, postgres://…, redis://…, s3://BUCKET/PREFIX and
https://…, with sealed: in front to encrypt it.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 check found damage.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own flag would also claim -v
	flags := root.PersistentFlags()
	flags.StringVar(&a.storeURL, "store", "", "the store's `URL`")
	flags.StringVar(&a.name, "name", "default", "the `NAME` of the state type, as in the program's Options.Name")
	flags.IntVar(&a.options.FormatVersion, "format-version", 0, "write format `VERSION` 1, which the first release reads (default $MCPSTATE_FORMAT_VERSION, or 2)")
	flags.BoolVar(&a.json, "json", false, "print JSON: one object, or one line for each entry of a list")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before changing or deleting anything")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	cobra.EnableCommandSorting = false
	group("Serve:", a.mcpCommand(), a.serveCommand(), a.tokenCommand(), a.keygenCommand())
	group("Look:", a.uiCommand(), a.sessionsCommand(), a.getCommand(), a.historyCommand(), a.diffCommand(), a.turnsCommand(), a.tracesCommand(), a.taskCommand(), a.watchCommand(), a.usageCommand())
	group("Repair:", a.setCommand(), a.checkpointCommand(), a.undoCommand(), a.rollbackCommand(), a.forkCommand(), a.deleteCommand(), a.deleteOwnerCommand(), a.sweepCommand(), a.checkCommand())
	group("Move:", a.copyCommand(), a.exportCommand(), a.importCommand())
	group("Remember:", a.recallCommand(), a.ingestCommand(), a.forgetCommand(), a.embedCommand())
	return root
}

// addBuiltins adds cobra's own commands, which by themselves answer an unknown
// argument with help and success.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				return cmp.Or(err, cobra.NoArgs(topic, rest))
			}
		case "completion":
			cmd.RunE = needSubcommand
		}
	}
}

func needSubcommand(cmd *cobra.Command, _ []string) error {
	return usagef("%s needs a subcommand", cmd.Name())
}

// parent returns a command that only holds others, and refuses an unknown one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: needSubcommand}
	cmd.AddCommand(children...)
	return cmd
}

// version is what the Go toolchain recorded: the module's version when it was
// installed, or the commit when it was built from a checkout.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
