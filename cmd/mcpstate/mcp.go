package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/cmd/mcpstate/internal/signin"
	"github.com/mcpstate/mcpstate/internal/inner"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/mcpadapter/gosdk"
	"github.com/mcpstate/mcpstate/store"
)

// defaultMessageBytes leaves room for the largest state, and for its quoting when
// a client sends it as a string.
const defaultMessageBytes = 160 << 20

const instructions = `This server keeps your work across restarts and lost context. Start with get_context.
Keep structured progress in the state with patch_state, giving your reasoning; keep facts with remember, and find them with recall.
Keep files and long texts out of the state, with save_artifact.
If a step went wrong, list_history shows what changed and rollback_state undoes it.`

type mcpFlags struct {
	webFlags
	schema string
	trace  string
	signIn signin.Config
	tools  mcpadapter.Options

	metrics string // an address
}

func (a *app) mcpCommand() *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Run an MCP server with state, history, sessions, turns, memory and artifacts",
		Long: `Run an MCP server with every tool group, on standard input and output or over HTTP.

The state is any JSON object, or one that passes --schema. Over HTTP the endpoint is /mcp, with
/healthz beside it. With --tokens, each token's owner has sessions of their own. With --issuer, users
sign in through your OAuth provider, and each is an owner. With neither, it serves one user and
listens on loopback only.`,
		Example: "  mcpstate mcp\n" +
			"  mcpstate mcp --store file:~/notes --schema notes.schema.json\n" +
			"  mcpstate mcp --http 8080 --embed-url http://localhost:11434/api/embed --embed-model nomic-embed-text \\\n" +
			"    --embed-query-prefix \"search_query: \" --embed-text-prefix \"search_document: \"\n" +
			"  mcpstate mcp --http 8080 --issuer https://login.example.com --public-url https://state.example.com/mcp",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmp.Or(f.check(cmd.Flags()), a.fitMemory(cmd.Flags()), a.checkLimits(&f.tools), f.bodies.complete()); err != nil {
				return err
			}
			return a.runMCP(cmd.Context(), &f)
		},
	}
	f.register(cmd, "", defaultMessageBytes)
	a.memoryFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.schema, "schema", "", "check the state against the JSON Schema in this `FILE`")
	flags.StringVar(&f.trace, "trace", "writes", "the `CALLS` to record: all, writes or none")
	flags.BoolVar(&f.tools.ReadOnly, "read-only", false, "leave out the tools that write")
	flags.StringVar(&f.signIn.Issuer, "issuer", "", "accept the access tokens of the OAuth provider at this `URL`")
	flags.StringVar(&f.signIn.PublicURL, "public-url", "", "the `URL` by which clients reach /mcp, through any proxy")
	flags.StringVar(&f.signIn.Audience, "audience", "", "the `AUDIENCE` that the issuer's tokens must have (default --public-url)")
	flags.StringVar(&f.signIn.ReadScope, "read-scope", "mcpstate:read", "the `SCOPE` that lets the issuer's tokens read")
	flags.StringVar(&f.signIn.WriteScope, "write-scope", "mcpstate:write", "the `SCOPE` that lets them write, and read too")
	flags.StringVar(&f.metrics, "metrics", "", "serve /metrics for Prometheus on this `ADDRESS`, to anyone who can reach it")
	cmd.MarkFlagsRequiredTogether("issuer", "public-url")
	flags.Var(sizeOf(&a.memory), "max-memory", "fit the server into this much memory, by choosing the limits that are not given")
	a.limitFlags(flags, &f.tools)
	return cmd
}

func (f *mcpFlags) check(flags *pflag.FlagSet) error {
	if _, known := traceModes[f.trace]; !known {
		return usagef("--trace is %q, not one of all, writes, none", f.trace)
	}
	for _, name := range []string{"tokens", "tls-cert", "issuer", "metrics", "max-owner-bodies", "max-total-bodies", "body-timeout"} {
		if flags.Changed(name) && f.address == "" {
			return usagef("--%s needs --http", name)
		}
	}
	if !flags.Changed("issuer") {
		if slices.ContainsFunc([]string{"audience", "read-scope", "write-scope"}, flags.Changed) {
			return usagef("--audience, --read-scope and --write-scope need --issuer")
		}
		return nil
	}
	if flags.Changed("audience") && f.signIn.Audience == "" {
		return usagef("--audience is empty")
	}
	if err := f.signIn.Check(); err != nil {
		return exitError{exitUsage, err}
	}
	return nil
}

// authenticates reports whether callers need a token, of either kind.
func (f *mcpFlags) authenticates() bool { return f.tokens != "" || f.signIn.Issuer != "" }

func (a *app) runMCP(ctx context.Context, f *mcpFlags) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	opts := a.options
	opts.Name, opts.SweepEvery = a.name, time.Hour
	inner.KeepVersion(&opts)
	if opts.Retention.Revisions == mcpstate.Unlimited {
		opts.Retention.Bytes = cmp.Or(opts.Retention.Bytes, mcpstate.Unlimited)
	}
	if opts.Schema, err = a.readSchema(f.schema); err != nil {
		return err
	}
	// All that can be wrong with the flags shows before the store is created.
	if trial, err := mcpstate.Open(ctx, "memory:", &opts); err != nil {
		if f.schema != "" && strings.Contains(err.Error(), "JSON Schema") {
			return fmt.Errorf("%s: %w", f.schema, err)
		}
		return err
	} else if err := trial.Close(); err != nil {
		return err
	}
	gate, err := a.newGate(ctx, f)
	if err != nil {
		return err
	}
	var listener net.Listener
	if f.address != "" {
		if listener, err = f.listen(a, f.authenticates()); err != nil {
			return err
		}
		defer listener.Close()
	}
	if f.metrics != "" {
		observe, stop, err := a.serveMetrics(ctx, f.metrics)
		if err != nil {
			return err
		}
		defer stop()
		opts.Observe = observe
	}
	return a.withQuota(ctx, f.quota, func(st store.Store) error {
		states, err := mcpstate.New(st, &opts)
		if err != nil {
			return err
		}
		defer states.Close()
		defer a.sweepNow(states)()
		server := mcp.NewServer(&mcp.Implementation{Name: "mcpstate", Version: version()},
			gosdk.WithSubscriptions(&mcp.ServerOptions{Instructions: instructions}))
		tools, err := gosdk.Register(server, states, f.toolOptions(a))
		if err != nil {
			return err
		}
		defer tools.Close()
		if listener != nil {
			return a.serveMCP(ctx, &f.webFlags, gate, listener, server, st, opts.Observe)
		}
		return a.serveStdio(ctx, server, int(f.bodies.each))
	})
}

// sweepNow starts a sweep, since a client may end the server long before the first
// hourly one. finish gives it a second more, and then cancels it.
func (a *app) sweepNow(states *mcpstate.Manager[json.RawMessage]) (finish func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sweeping sync.WaitGroup
	sweeping.Go(func() {
		if _, err := states.Sweep(ctx); err != nil && ctx.Err() == nil {
			a.logger.Warn("mcpstate: sweep failed", "error", err)
		}
	})
	return func() {
		defer cancel()
		defer time.AfterFunc(time.Second, cancel).Stop()
		sweeping.Wait()
	}
}

var traceModes = map[string]mcpadapter.TraceMode{"none": mcpadapter.TraceNone, "writes": mcpadapter.TraceWrites, "all": mcpadapter.TraceAll}

func (f *mcpFlags) toolOptions(a *app) *mcpadapter.Options {
	opts := f.tools
	opts.Groups, opts.Logger = mcpadapter.AllGroups(), a.logger
	if !opts.ReadOnly {
		opts.Trace = traceModes[f.trace]
	}
	if f.authenticates() {
		opts.Grant, opts.Authorize = grantByPass, authorizeByPass
	} else {
		opts.SingleUser = true
	}
	return &opts
}

// readSchema returns the schema in a file, or that of any object.
func (a *app) readSchema(path string) (json.RawMessage, error) {
	const object = `{"type":"object"}`
	if path == "" {
		return json.RawMessage(object), nil
	}
	schema, err := a.readJSON(path)
	if err != nil {
		return nil, err
	}
	if schema[0] != '{' {
		return nil, fmt.Errorf("%s: a schema must be a JSON object", path)
	}
	if _, err := jsondoc.Get(schema, "/type"); err != nil {
		if schema, err = jsondoc.Compact(schema); err != nil {
			return nil, err
		}
		return jsondoc.Merge(schema, []byte(object))
	}
	return schema, nil
}
