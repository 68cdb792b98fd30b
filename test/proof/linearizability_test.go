package proof_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/store"
)

func TestConcurrentCallsAreLinearizable(t *testing.T) {
	testkit.Each(t, func(t *testing.T, b testkit.Backend) {
		url := b.URL(t)
		stores := []store.Store{openStore(t, url)}
		for range 2 {
			if b.Volatile {
				stores = append(stores, stores[0])
			} else {
				stores = append(stores, openStore(t, url))
			}
		}
		stores[2] = lossy(stores[2], newDice(t.Name()))
		histories, each := size(4, 100), 20
		if b.Slow {
			histories, each = size(2, 10), 8
		}
		calls, unknown, err := checkHistories(t, stores, histories, each)
		check(t, err)
		t.Logf("%d calls in %d histories, %d with an unknown outcome", calls, histories, unknown)
	})
}

func TestLinearizabilityCatchesPlantedFaults(t *testing.T) {
	for name, f := range map[string]fault{
		"a cache that is trusted": func(st store.Store) store.Store { return &trusting{Store: st} },
		"a conflict called a success": func(st store.Store) store.Store {
			return hookstore.Wrap(st, func(_ context.Context, op hookstore.Op, do func() error) error {
				if err := do(); !op.Writes() || !errors.Is(err, store.ErrConflict) {
					return err
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			st := openStore(t, "memory:")
			if _, _, err := checkHistories(t, []store.Store{st, st, f(st)}, 1000, 20); !errors.Is(err, errNotLinearizable) {
				t.Fatalf("got %v, want the fault to be caught", err)
			}
		})
	}
}

func TestAWriteThatWasCalledUnsentMustHaveNoEffect(t *testing.T) {
	refused := answer{refusal: errors.Join(store.ErrNotWritten, store.ErrUnavailable)}
	for read, want := range map[answer]bool{{}: true, {revision: 1, value: 7}: false} {
		history := []porcupine.Operation{
			{Input: call{verb: "write", value: 7}, Call: 1, Output: refused, Return: 2},
			{Input: call{verb: "read"}, Call: 3, Output: read, Return: 4},
		}
		if got := porcupine.CheckOperations(registerModel, history); got != want {
			t.Errorf("a read of %v: linearizable is %t", read, got)
		}
	}
}

// trusting answers every other Head as it did the one before.
type trusting struct {
	store.Store
	last sync.Map
}

func (s *trusting) Head(ctx context.Context, key, _ string) (store.Record, error) {
	if last, ok := s.last.LoadAndDelete(key); ok {
		return last.(store.Record), nil
	}
	head, err := s.Store.Head(ctx, key, "")
	if err == nil {
		s.last.Store(key, head)
	}
	return head, err
}

// lossy loses a tenth of the writes, and the replies to another tenth.
func lossy(st store.Store, d *dice) store.Store {
	return hookstore.Wrap(st, func(_ context.Context, op hookstore.Op, do func() error) error {
		if !op.Writes() {
			return do()
		}
		switch d.roll(10) {
		case 0:
			return store.ErrUnavailable
		case 1:
			_ = do() // its reply is lost
			return store.ErrUnavailable
		}
		return do()
	})
}

var errNotLinearizable = errors.New("no order of these calls explains their results")

// checkHistories has two clients of each store make calls on one session, and
// checks what they saw.
func checkHistories(t *testing.T, stores []store.Store, histories, each int) (calls, unknown int, err error) {
	ctx := bounded(t)
	var managers []*mcpstate.Manager[cell]
	for _, st := range stores {
		managers = append(managers, newManager[cell](t, st, nil))
	}
	unsent := 0
	for n := range histories {
		var clock atomic.Int64
		var clients sync.WaitGroup
		history := make([]porcupine.Operation, 2*len(managers)*each)
		for client := range 2 * len(managers) {
			clients.Go(func() {
				d, seen := newDice(t.Name(), n, client), uint64(0)
				for i := client * each; i < (client+1)*each; i++ {
					in := call{verb: verbs[d.roll(len(verbs))], value: uint32(i + 1), seen: seen, guarded: d.roll(3) == 0}
					began := clock.Add(1)
					out := in.run(ctx, managers[client/2], fmt.Sprint("s", n))
					history[i] = porcupine.Operation{ClientId: client, Input: in, Call: began, Output: out, Return: clock.Add(1)}
					if errors.Is(out.refusal, mcpstate.ErrOutcomeUnknown) {
						history[i].Return = math.MaxInt64 // it may take effect at any later time, or after all the rest
					}
					seen = max(seen, out.revision)
				}
			})
		}
		clients.Wait()
		if !porcupine.CheckOperations(registerModel, history) {
			return calls, unknown, fmt.Errorf("%w:\n%s", errNotLinearizable, describeHistory(history))
		}
		for _, op := range history {
			if calls++; op.Return == math.MaxInt64 {
				unknown++
			} else if op.Output.(answer).unsent() {
				unsent++
			}
		}
	}
	if unsent > calls/10 {
		return calls, unknown, fmt.Errorf("%d of %d calls were refused unsent, so the rest prove little", unsent, calls)
	}
	return calls, unknown, nil
}

func describeHistory(history []porcupine.Operation) string {
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	var text strings.Builder
	for _, op := range history {
		fmt.Fprintf(&text, "%d-%d client %d: %+v -> %v\n", op.Call, op.Return, op.ClientId, op.Input, op.Output)
	}
	return text.String()
}

type cell struct {
	Value uint32 `json:"value"`
}

var verbs = []string{"read", "read", "read", "write", "write", "update", "update", "update", "no-op", "rollback", "rollback", "delete"}

type call struct {
	verb    string
	value   uint32 // unique in its history
	seen    uint64 // the client's last revision, to expect or to go back from
	guarded bool
}

type answer struct {
	revision uint64
	value    uint32
	deleted  bool
	refusal  error
}

func (a answer) String() string {
	return fmt.Sprintf("revision %d, value %d, deleted %t, error %v", a.revision, a.value, a.deleted, a.refusal)
}

// unsent reports whether a write was refused because the one before it failed slowly, as
// when SeaweedFS stalls and the reply is then lost. Such a write must have no effect.
func (a answer) unsent() bool {
	return errors.Is(a.refusal, store.ErrNotWritten) && errors.Is(a.refusal, mcpstate.ErrUnavailable)
}

// mix depends on the order of its uses, so that no two orders give one value.
func (c call) mix(value uint32) uint32 { return value*1009 + c.value }

func (c call) target() uint64 { return c.seen - min(c.seen, uint64(c.value%3)) }

func (c call) run(ctx context.Context, m *mcpstate.Manager[cell], session string) (out answer) {
	var opts mcpstate.WriteOptions
	if c.guarded {
		opts.ExpectedRevision = &c.seen
	}
	var snap mcpstate.Snapshot[cell]
	var err error
	switch c.verb {
	case "read":
		snap, err = m.Read(ctx, session)
	case "write":
		snap, err = m.Write(ctx, session, cell{c.value}, &opts)
	case "update":
		snap, err = m.Update(ctx, session, func(s *cell) error { s.Value = c.mix(s.Value); return nil }, &opts)
	case "no-op":
		snap, err = m.Update(ctx, session, func(*cell) error { return nil }, &opts)
	case "rollback":
		snap, err = m.Rollback(ctx, session, mcpstate.AtRevision(c.target()), &opts)
	case "delete":
		out.deleted, err = m.Delete(ctx, session, &opts)
	}
	if conflict, ok := errors.AsType[*mcpstate.ConflictError](err); ok {
		return answer{revision: conflict.Current, refusal: mcpstate.ErrConflict}
	}
	if errors.Is(err, mcpstate.ErrNotFound) {
		err = mcpstate.ErrNotFound
	}
	out.revision, out.value, out.refusal = snap.Revision, snap.State.Value, err
	return out
}

// A register is a session as one caller at a time would find it.
type register struct {
	last   uint64   // the last revision number used
	values []uint32 // of the revisions since the last delete
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, in, out any) (bool, any) {
		got := out.(answer)
		if got.unsent() {
			return true, state
		}
		next, want := state.(register).apply(in.(call))
		return got == want || errors.Is(got.refusal, mcpstate.ErrOutcomeUnknown), next
	},
	Equal: func(a, b any) bool {
		x, y := a.(register), b.(register)
		return x.last == y.last && slices.Equal(x.values, y.values)
	},
}

func (r register) apply(c call) (register, answer) {
	var current answer
	if len(r.values) > 0 {
		current = answer{revision: r.last, value: r.values[len(r.values)-1]}
	}
	value := c.value
	switch {
	case c.verb == "read":
		return r, current
	case c.guarded && c.seen != current.revision:
		return r, answer{revision: current.revision, refusal: mcpstate.ErrConflict}
	case c.verb == "no-op":
		return r, current
	case c.verb == "delete":
		return register{last: r.last}, answer{deleted: current.revision > 0}
	case c.verb == "update":
		value = c.mix(current.value)
	case c.verb == "rollback" && c.target() == 0:
		value = 0
	case c.verb == "rollback":
		age := r.last - c.target()
		if age >= uint64(len(r.values)) {
			return r, answer{refusal: mcpstate.ErrNotFound}
		}
		value = r.values[len(r.values)-1-int(age)]
	}
	if current.revision > 0 && value == current.value {
		return r, current
	}
	return register{r.last + 1, append(slices.Clip(r.values), value)}, answer{revision: r.last + 1, value: value}
}
