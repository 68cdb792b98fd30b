package mcpadapter_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/store"
)

// An unreliable store fails to read the keys that contain broken, once it is set.
type unreliable struct {
	store.Store
	broken atomic.Pointer[string]
}

func (u *unreliable) Head(ctx context.Context, key, known string) (store.Record, error) {
	if broken := u.broken.Load(); broken != nil && strings.Contains(key, *broken) {
		return store.Record{}, fmt.Errorf("dial db.internal: %w", store.ErrUnavailable)
	}
	return u.Store.Head(ctx, key, known)
}

func TestStoreFailuresAreExplainedAndContained(t *testing.T) {
	eachSDK(t, func(t *testing.T, newHost func() *host) {
		st := &unreliable{Store: must(store.Open(t.Context(), "memory:", nil))(t)}
		defer st.Close()
		states := must(mcpstate.New(st, &mcpstate.Options[project]{Validate: func(p project) error {
			if p.Title == "bug" {
				panic("a bug in a rule")
			}
			return nil
		}}))(t)
		defer states.Close()
		c := connect(t, start(t, newHost, states, mcpadapter.Options{Trace: mcpadapter.TraceAll}).local(t), modern)

		c.refuse("save_state", `{"state":{"title":"bug"}}`, "the server failed")
		c.refuse("patch_state", `{"merge":{"title":"bug"}}`, "the server failed")
		c.call("patch_state", `{"merge":{"title":"fine"}}`).want(t, "/revision", "1")

		// A trace that cannot be written fails no call.
		st.broken.Store(new("traces"))
		c.call("add_item", `{"session_id":"untraced","item":"x"}`)

		st.broken.Store(new("sessions"))
		if text, _ := c.try("get_state", `{}`); text != "the store cannot be reached, and nothing was changed. Try again shortly." {
			t.Errorf("the model reads %s", text)
		}
	})
}
