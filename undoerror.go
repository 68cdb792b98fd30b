package mcpstate

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/merge"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

// An UndoError refuses an undo because later changes touched the same values, or
// because it is not clear which element of an array is which. It lists up to 100.
//
// A counter, such as the next ID, is in the way once a later call has changed it. Tag
// it mcpstate:"readonly", and an undo by a model leaves it as it is.
type UndoError struct {
	Conflicts []UndoConflict
}

// An UndoConflict is one value that keeps a change from being undone.
type UndoConflict struct {
	// Path is a JSON Pointer into the current state or, for an element that is gone,
	// into the state just after the change.
	Path     string
	Revision uint64 // a later one that changed the value; 0 if that could not be found
	Cause    string // what that revision did, as in "removed it"
}

// shownConflicts is how many conflicts with one revision the message spells out.
const shownConflicts = 3

func (e *UndoError) Error() string {
	var lines []string
	counts := map[uint64]int{}
	for _, c := range e.Conflicts {
		who := "a later revision"
		if c.Revision > 0 {
			who = fmt.Sprint("revision ", c.Revision)
		}
		counts[c.Revision]++
		if n := counts[c.Revision]; n <= shownConflicts {
			lines = append(lines, fmt.Sprintf("%s: %s %s", cmp.Or(truncate.Text(c.Path, 200), "the whole state"), who, c.Cause))
		} else if n == shownConflicts+1 {
			lines = append(lines, who+" touched more values")
		}
	}
	return "nothing was undone, because later changes are in the way: " + strings.Join(lines, "; ")
}

// An undoRefusal is an [UndoError] that does not name its revisions yet.
type undoRefusal struct {
	error
	conflicts      []merge.Conflict
	after, current *journal.Revision
	// partly says that later revisions of the same call were taken back before the conflict.
	partly bool
}

// explainBytes bounds the history that is read to name the revisions in an [UndoError].
const explainBytes = 256 << 20

// explain finds, for each conflict, a revision that changed its value. It bisects the
// history for all of them at once, so it reads few revisions.
func (u *undoing) explain(ctx context.Context, refused *undoRefusal) *UndoError {
	now, _ := u.side(refused.current) // the merge has read both
	after, _ := u.side(refused.after)
	current := merge.NewFinder(now)
	// Look for the last change. But that may be the call's own, and then look for the first.
	reference := current
	if refused.partly {
		reference = merge.NewFinder(after)
	}
	explained := &UndoError{}
	var all []int
	var sums []uint64
	for i, c := range refused.conflicts {
		explained.Conflicts = append(explained.Conflicts, UndoConflict{Path: current.Path(c), Cause: c.Cause})
		all, sums = append(all, i), append(sums, reference.Sum(c.Place))
	}
	budget := explainBytes
	// The change that is sought comes after low, and no later than high.
	var bisect func(which []int, low, high uint64)
	bisect = func(which []int, low, high uint64) {
		if len(which) == 0 || high <= low+1 {
			for _, i := range which {
				explained.Conflicts[i].Revision = high
			}
			return
		}
		middle := low + (high-low)/2
		if budget -= len(now); budget < 0 {
			return
		}
		found, err := u.find(ctx, AtRevision(middle))
		if err != nil || found.meta.Generation != u.generation {
			return
		}
		data, err := u.side(found.revision)
		if err != nil {
			return
		}
		var earlier, later []int
		finder := merge.NewFinder(data)
		for _, i := range which {
			if asReference := finder.Sum(refused.conflicts[i].Place) == sums[i]; asReference != refused.partly {
				earlier = append(earlier, i)
			} else {
				later = append(later, i)
			}
		}
		bisect(earlier, low, middle)
		bisect(later, middle, high)
	}
	bisect(all, refused.after.Number, refused.current.Number)
	return explained
}
