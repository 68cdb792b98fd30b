package mcpadapter_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/mcpadapter"
	"github.com/mcpstate/mcpstate/store"
)

// A stalledServer holds each write in the store, so that a test can count those in progress.
type stalledServer struct {
	*testing.T
	states  *manager
	tools   []mcpadapter.Tool
	stall   atomic.Bool
	writing atomic.Int32
	resume  chan struct{}
	calls   sync.WaitGroup
	seen    audit
}

func newStalledServer(t *testing.T, ownerBytes int64) *stalledServer {
	s := &stalledServer{T: t, resume: make(chan struct{})}
	st := must(store.Open(t.Context(), "memory:", nil))(t)
	s.states = must(mcpstate.New[project](hookstore.Wrap(st, func(_ context.Context, op hookstore.Op, do func() error) error {
		if op.Writes() && s.stall.Load() {
			s.writing.Add(1)
			<-s.resume
			s.writing.Add(-1)
		}
		return do()
	}), &mcpstate.Options[project]{Observe: s.seen.observe}))(t)
	t.Cleanup(func() { s.states.Close() })
	s.tools = must(mcpadapter.New(s.states, &mcpadapter.Options{WorkLimit: mcpadapter.WorkLimit{OwnerBytes: ownerBytes}}))(t).Tools()
	return s
}

func (s *stalledServer) call(ctx context.Context, owner, tool, arguments string) error {
	i := slices.IndexFunc(s.tools, func(t mcpadapter.Tool) bool { return t.Name == tool })
	_, err := s.tools[i].Call(ctx, mcpadapter.Caller{Authenticated: true, UserID: owner}, json.RawMessage(arguments))
	return err
}

// start patches count sessions of an owner, and returns how many writes are then in progress.
func (s *stalledServer) start(owner string, count int, patch string) int32 {
	for i := range count {
		s.calls.Go(func() {
			if err := s.call(s.Context(), owner, "patch_state", fmt.Sprintf(`{"session_id":"%d",%s}`, i, patch)); err != nil {
				s.Error(err)
			}
		})
	}
	synctest.Wait()
	return s.writing.Load()
}

func (s *stalledServer) finish() {
	close(s.resume)
	s.calls.Wait()
}

const smallPatch = `"merge":{"priority":"low"}`

func copying(word string) string {
	return `"operations":[{"op":"add","path":"/priority","value":"low"}` + strings.Repeat(`,{"op":"`+word+`","from":"/priority","path":"/title"}`, 20) + `]`
}

func TestCallsRunAtOnceAsFarAsTheirMemoryAllows(t *testing.T) {
	for name, c := range map[string]struct {
		stateBytes int
		patch      string
		want       int32
	}{
		"small":                  {1, smallPatch, 8},
		"of large states":        {1 << 20, smallPatch, 2},
		"with large arguments":   {1, `"merge":{"title":"` + strings.Repeat("y", 1<<20) + `"}`, 1},
		"that copy":              {1, copying("copy"), 1},
		"that copy, in disguise": {1, copying(`c\u006fpy`), 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStalledServer(t, 32<<20)
				defer s.finish()
				alice := must(s.states.ForOwner("alice"))(t)
				for i := range 8 {
					for key := range 2 { // the second write leaves a head that does not give the state's size
						must(alice.Write(t.Context(), fmt.Sprint(i), project{Title: strings.Repeat("x", c.stateBytes)}, &mcpstate.WriteOptions{IdempotencyKey: fmt.Sprint(key)}))(t)
					}
				}
				s.stall.Store(true)
				if got := s.start("alice", 8, c.patch); got != c.want {
					t.Errorf("%d of Alice's calls run at once, want %d", got, c.want)
				}
				if got := s.start("bob", 8, smallPatch); got != c.want+8 {
					t.Errorf("%d of Bob's calls run beside them, want all", got-c.want)
				}
			})
		})
	}
}

func TestOwnersTogetherAreBoundedAndSoIsTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalledServer(t, 32<<20)
		s.stall.Store(true)
		s.start("alice", 1024, copying("copy"))
		s.start("bob", 1, copying("copy"))
		if got := s.start("carol", 1, copying("copy")); got != 2 {
			t.Errorf("%d owners' calls run at once, want 2", got)
		}
		if err := s.call(t.Context(), "alice", "get_state", `{}`); !errors.Is(err, mcpadapter.ErrRateLimited) {
			t.Errorf("one call too many: %v", err)
		}
		wantText(t, s.seen.take(), "rate_limit: alice as alice, get_state in default")
		ctx, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		if err := s.call(ctx, "dave", "get_state", `{}`); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call that gave up waiting: %v", err)
		}
		s.finish()
		for _, owner := range []string{"alice", "dave"} { // each needs all of its owner's room
			if err := s.call(t.Context(), owner, "patch_state", `{`+copying("copy")+`}`); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestADiffOfASmallStateDoesNotWaitToRunAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalledServer(t, 256<<20)
		defer s.finish()
		must(must(s.states.ForOwner("alice"))(t).Write(t.Context(), "default", project{Title: strings.Repeat("x", 50<<10)}, nil))(t)
		s.stall.Store(true)
		s.start("alice", 1, smallPatch)
		ctx, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		if err := s.call(ctx, "alice", "diff_state", `{"from":0}`); err != nil {
			t.Error(err)
		}
	})
}

func TestAWrongWorkLimitIsRefused(t *testing.T) {
	s := newStalledServer(t, 32<<20)
	for _, limit := range []mcpadapter.WorkLimit{{OwnerBytes: -1}, {TotalBytes: 1}, {OwnerBytes: 2, TotalBytes: 1}} {
		if _, err := mcpadapter.New(s.states, &mcpadapter.Options{WorkLimit: limit}); !errors.Is(err, mcpstate.ErrInvalid) {
			t.Errorf("%+v: %v", limit, err)
		}
	}
}
