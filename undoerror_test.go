package mcpstate_test

import (
	"fmt"
	"testing"

	"github.com/mcpstate/mcpstate"
)

func TestAnUndoErrorNamesEveryRevisionAndFewValues(t *testing.T) {
	var refused mcpstate.UndoError
	for i := range 99 {
		refused.Conflicts = append(refused.Conflicts, mcpstate.UndoConflict{Path: fmt.Sprint("/", i), Revision: 5, Cause: "changed it"})
	}
	refused.Conflicts = append(refused.Conflicts, mcpstate.UndoConflict{Path: "/note", Revision: 6, Cause: "removed it"})
	equal(t, refused.Error(), "nothing was undone, because later changes are in the way: /0: revision 5 changed it; /1: revision 5 changed it; "+
		"/2: revision 5 changed it; revision 5 touched more values; /note: revision 6 removed it")
}
