package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
)

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get [SESSION]",
		Short: "Print a session's state",
		Long:  "Print a session's state, at the schema version at which it is stored.\n\n" + pointHelp,
		Example: "  mcpstate get\n  mcpstate get sprint --at 12 --path /tasks/0\n" +
			"  mcpstate get sprint --query '$.tasks[?@.done==false]' --fields id,title",
		Args: cobra.MaximumNArgs(1),
	}
	at := cmd.Flags().String("at", "", "print the state at this `POINT`")
	path := cmd.Flags().String("path", "", "print only the part at this JSON `POINTER`")
	query := cmd.Flags().String("query", "", "list the values that this `JSONPATH` selects")
	fields := cmd.Flags().StringSlice("fields", nil, "keep only the members with these `NAMES` of each match")
	limit := limitFlag(cmd, 0)
	return a.operateOnSession(cmd, func(ctx context.Context, t target) error {
		var parsed *jsondoc.Query
		var err error
		switch {
		case strings.HasPrefix(*path, "$"):
			return usagef("--path takes a JSON Pointer such as /tasks/0; give a JSONPath such as %q to --query", *path)
		case !cmd.Flags().Changed("query"):
			if len(*fields) > 0 || *limit > 0 {
				return usagef("--fields and --limit need --query")
			}
		case *path != "":
			return usagef("give --path or --query, not both")
		default:
			if parsed, err = jsondoc.ParseQuery(*query); err != nil {
				return usagef("%v", err)
			}
		}
		snap, err := t.ReadAt(ctx, t.session(), parsePoint(*at))
		if err != nil {
			return err
		}
		if snap.RejectedEdit != nil {
			a.warn("%v", snap.RejectedEdit)
		}
		of := revisionResult{t.session(), snap.Revision}
		if parsed != nil {
			selection, err := parsed.Select(snap.State, jsondoc.Window{Limit: int(*limit), Fields: *fields})
			if err != nil {
				return err
			}
			if len(selection.Absent) > 0 {
				a.warn("no match has the fields %q", selection.Absent)
			}
			return a.printMatches(of, selection)
		}
		part, err := jsondoc.Get(snap.State, *path)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(stateResult{of, part})
		}
		return a.printState(part)
	})
}

func (a *app) printMatches(of revisionResult, selection jsondoc.Selection) error {
	result := struct {
		revisionResult
		Matches []mcpstate.Match `json:"matches"`
		Total   int              `json:"total"`
	}{of, []mcpstate.Match{}, selection.Total}
	for _, m := range selection.Matches {
		result.Matches = append(result.Matches, mcpstate.Match{Path: m.Path, Value: m.Value})
	}
	if a.json {
		return a.printJSON(result)
	}
	list := a.table("PATH", "VALUE")
	for _, m := range result.Matches {
		if err := list.row(m, m.Path, string(m.Value)); err != nil {
			return err
		}
	}
	var more error
	if len(result.Matches) < result.Total {
		more = errMore
	}
	return list.end(more, printable(fmt.Sprintf("No match: %s.", selection.Miss)))
}
