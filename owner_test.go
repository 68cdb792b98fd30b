package mcpstate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate"
)

var awkwardNames = []string{
	"a", "A", "a/b", "a%2Fb", "a/default/sessions/a", ".", "..", "../a", `a\b`, "a ", "*", "%", "_", "CON", "state.json",
	"local", "anonymous", "@a", "a\x00", "{a}", "é", "e\u0301", strings.Repeat("%", 256),
}

func TestNamesNeverCollide(t *testing.T) {
	everywhere(t, func(w *world) {
		m := w.open(options{})
		for i, name := range awkwardNames {
			must(m.Write(w.Context(), name, project{N: i}, nil))(w)
			must(must(m.ForOwner(name))(w).Write(w.Context(), name, project{N: 100 + i}, nil))(w)
			must(w.open(options{Name: name}).Write(w.Context(), "a", project{N: 200 + i}, nil))(w)
		}
		m = w.open(options{})
		for i, name := range awkwardNames {
			owner := must(m.ForOwner(name))(w)
			w.want(m, name, 1, i)
			w.want(owner, name, 1, 100+i)
			w.want(w.open(options{Name: name}), "a", 1, 200+i)
			equal(w, w.sessions(owner), []string{name})
		}
		equal(w, slices.Sorted(slices.Values(w.sessions(m))), slices.Sorted(slices.Values(awkwardNames)))

		longest := awkwardNames[len(awkwardNames)-1]
		all := must(w.open(options{Name: longest}).ForOwner(longest))(w)
		must(all.CreateCheckpoint(w.Context(), longest, longest, nil))(w)
	})
}

func TestAConfinedManagerStaysConfined(t *testing.T) {
	w := inMemory(t)
	m := w.open(options{})
	alice := must(m.ForOwner("alice"))(t)
	must(alice.ForOwner("alice"))(t)
	for _, confined := range []*manager{alice, m.Anonymous()} {
		refused(t, errOf(confined.ForOwner("bob")), mcpstate.ErrDenied)
		refused(t, confined.DeleteOwner(t.Context(), "bob"), mcpstate.ErrDenied)
		check(t, confined.Close())
	}
	w.bump(alice, "s", 1) // closing a derived manager closed nothing
}

func TestAnonymousCallersGetOnlyHandles(t *testing.T) {
	everywhere(t, func(w *world) {
		m, ctx := w.open(options{}), w.Context()
		anonymous := m.Anonymous()
		refused(w, errOf(anonymous.Read(ctx, "default")), mcpstate.ErrDenied)
		refused(w, errOf(anonymous.CreateSession(ctx, &mcpstate.SessionOptions[project]{Name: "mine"})), mcpstate.ErrDenied)
		refused(w, firstError(anonymous.Sessions(ctx, nil)), mcpstate.ErrDenied)

		s := must(anonymous.CreateSession(ctx, &mcpstate.SessionOptions[project]{TTL: 1000 * time.Hour}))(w)
		equal(w, s.Expires, w.clock().Add(24*time.Hour))
		w.bump(anonymous, s.ID, 1)
		refused(w, errOf(anonymous.Fork(ctx, s.ID, &mcpstate.ForkOptions{Name: "mine"})), mcpstate.ErrDenied)
		for _, other := range []*manager{m, must(m.ForOwner("anonymous"))(w)} {
			refused(w, errOf(other.Read(ctx, s.ID)), mcpstate.ErrNotFound)
		}
	})
}

func TestDeleteOwnerTakesAllOfThatOwnerAndNothingElse(t *testing.T) {
	everywhere(t, func(w *world) {
		types := []*manager{w.open(options{}), w.open(options{Name: "other"})}
		for _, m := range types {
			for _, owner := range []string{"al", "alice"} {
				furnish(w, must(m.ForOwner(owner))(w), "s")
			}
		}
		others := slices.DeleteFunc(w.keys(), func(key string) bool { return strings.HasPrefix(key, "@al/") })
		check(w, types[0].DeleteOwner(w.Context(), "al"))
		for _, m := range types {
			w.want(must(m.ForOwner("al"))(w), "s", 0, 0)
			w.want(must(m.ForOwner("alice"))(w), "s", 1, 1)
		}
		equal(w, len(w.keys()), len(others)+2) // the two tombstones
		w.advance(24 * time.Hour)
		must(types[0].Sweep(w.Context()))(w)
		equal(w, w.keys(), others)
	})
}
