package mcpadapter

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

const (
	callBytes = 1 << 20  // what any call is taken to need
	pageBytes = 16 << 20 // and one that reads pages of records, or an index
	// stateCopies is how many times its size a state takes while it is read, changed,
	// checked and stored.
	stateCopies = 12
	// growthCopies is higher, so that a call which can add much runs alone. Otherwise
	// others would meet a larger state than they were measured by.
	growthCopies = 64
)

// stateOnly lists the operations that hold little but states.
var stateOnly = []string{"get_state", "save_state", "patch_state", "diff_state", "rollback_state", "create_session", "add_turn"}

// A reach says which of a session's states a call may load.
type reach int

const (
	currentState  reach = iota
	repeatedState       // that of an earlier call with its idempotency key
	anyRevision
	anyState // a checkpoint, whose size only its own record shows
)

var reachOfArgument = map[string]reach{
	"idempotency_key": repeatedState,
	"revision":        anyRevision, "from": anyRevision, "to": anyRevision,
	"undo_revision": anyRevision, "undo_trace": anyRevision, "before_trace": anyRevision,
	"checkpoint": anyState, "from_checkpoint": anyState, "to_checkpoint": anyState,
}

// A change to the checkpoints may move an old one, and a fork copies every stream.
var reachOfOperation = map[string]reach{
	"review_changes": anyRevision, "create_checkpoint": anyState, "delete_checkpoint": anyState, "fork_session": anyState,
}

// A cost is what can be told of a call's need for memory from the call alone.
type cost struct {
	fixed      int64
	arguments  int64 // their bytes
	doublings  int   // of the state, by the copy operations of a patch
	compares   bool  // as a diff or an undo does
	reach      reach
	stateLimit int64
}

func costOf(op *operation, kind Kind, given arguments, stateLimit int64) cost {
	c := cost{fixed: pageBytes, reach: reachOfOperation[op.name], stateLimit: min(stateLimit, 1<<40)}
	if slices.Contains(stateOnly, op.name) {
		c.fixed = callBytes
	} else if kind == KindResource && op.name == getArtifactName {
		c.fixed = stateCopies * maxResourceBytes
	}
	c.compares = op.name == "diff_state" || op.name == "review_changes"
	for _, arg := range given {
		c.compares = c.compares || strings.HasPrefix(arg.name, "undo_")
		c.arguments += int64(len(arg.value))
		c.reach = max(c.reach, reachOfArgument[arg.name])
		if arg.name == "operations" {
			// Parsing would be exact, but is itself the work that must wait. An escape could spell the word.
			c.doublings = bytes.Count(arg.value, []byte("copy")) + bytes.Count(arg.value, []byte(`\u00`))
		}
	}
	return c
}

// in returns the need in a session of that extent, up to most.
func (c cost) in(session extent, most int64) int64 {
	state, past := session.current, min(session.past, c.stateLimit)
	switch c.reach {
	case currentState:
	case repeatedState:
		// Repeats are rare, and only read, so a few keyed calls may always run at once.
		state = max(state, min(past, most/8/stateCopies))
	case anyRevision:
		state += past
	case anyState:
		state += c.stateLimit
	}
	growth := c.arguments
	if c.doublings > 0 {
		growth += int64(min(math.Ldexp(float64(state+c.arguments), c.doublings), float64(c.stateLimit)))
	}
	if c.compares {
		// A diff has a path for each value, and half of a state can be one name. It gives up
		// at a bound, and is held in several copies.
		const diffCopies = 8
		paths := min(2*float64(state)*float64(state), diffCopies*float64(jsondoc.MaxDiffBytes(state)))
		growth += 2*state + int64(paths/growthCopies)
	}
	return min(c.fixed+stateCopies*state+growthCopies*growth, most)
}

// An extent is the size of a session's state, and a bound on that of any kept revision.
type extent struct{ current, past int64 }

// extentOf loads no state. It leaves a damaged session for the call itself to report.
func extentOf(ctx context.Context, st store.Store, root string) (e extent, err error) {
	meta, _, err := journal.Peek(ctx, st, root)
	switch e.past = meta.Kept.Bytes; {
	case meta.Kept.OldestBaseAt != 0: // the bytes leave out a whole state
		e.past = math.MaxInt64
	case meta.Kept.Deltas: // no state is over four times the base of its chain
		e.past *= 4
	}
	if err == nil && meta.Made == nil && meta.Kept.First != 0 {
		var last stream.Record
		if last, err = stream.ReadOne(ctx, st, root, meta.Kept.LastAt, true); err == nil {
			meta, err = stream.MetaOf[journal.Meta](last)
		}
	}
	if meta.Made != nil {
		e.current = int64(meta.Made.Size)
	}
	if errors.Is(err, store.ErrDamaged) {
		return e, nil
	}
	return e, err
}
