package statetest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/migrate"
	"github.com/mcpstate/mcpstate/statetest"
)

type counter struct {
	N int `json:"n" validate:"min=0"`
}

var _ mcpstate.StateManager[counter] = (*statetest.Manager[counter])(nil)

func increment(c *counter) error { c.N++; return nil }

func wantN(t *testing.T, m mcpstate.StateManager[counter], want int) {
	t.Helper()
	if snap, err := m.Read(t.Context(), "s"); err != nil || snap.State.N != want {
		t.Fatalf("Read = %+v, %v; want n = %d", snap, err, want)
	}
}

func TestSeededStateIsSeenAlsoAfterUse(t *testing.T) {
	m := statetest.New[counter](t, nil)
	m.Seed("s", counter{N: 4})
	wantN(t, m, 4)
	m.Seed("s", counter{N: 7})
	if snap, err := m.Update(t.Context(), "s", increment, nil); err != nil || snap.State.N != 8 {
		t.Fatalf("Update = %+v, %v; want n = 8", snap, err)
	}
}

func TestOldVersionsAreMigrated(t *testing.T) {
	m := statetest.New(t, &mcpstate.Options[counter]{Migrations: []migrate.Step{
		migrate.JSON(2, migrate.Rename("/a", "b")),
		migrate.JSON(3, migrate.Rename("/b", "n")),
	}})
	m.SeedVersion("s", 1, `{"a":1}`)
	wantN(t, m, 1)
	m.SeedVersion("s", 2, `{"b":2}`)
	wantN(t, m, 2)
}

func TestInjectedFailuresHappenOnceAndChangeNothing(t *testing.T) {
	boom := errors.New("boom")
	m := statetest.New[counter](t, nil)
	m.FailNextWrite(boom)
	m.Seed("s", counter{N: 1})
	if _, err := m.Update(t.Context(), "s", increment, nil); !errors.Is(err, boom) || errors.Is(err, mcpstate.ErrOutcomeUnknown) {
		t.Fatalf("Update: %v, want a definite boom", err)
	}
	m.FailNextRead(boom)
	if _, err := m.Read(t.Context(), "s"); !errors.Is(err, boom) {
		t.Fatalf("Read: %v, want boom", err)
	}
	wantN(t, m, 1)
}

func TestALostReplyLeavesTheWriteStored(t *testing.T) {
	m, once := statetest.New[counter](t, nil), &mcpstate.WriteOptions{IdempotencyKey: "k"}
	m.FailNextWrite(mcpstate.ErrOutcomeUnknown)
	if _, err := m.Update(t.Context(), "s", increment, once); !errors.Is(err, mcpstate.ErrOutcomeUnknown) {
		t.Fatalf("Update: %v, want an unknown outcome", err)
	}
	if snap, err := m.Update(t.Context(), "s", increment, once); err != nil || !snap.Replayed {
		t.Fatalf("the retry gave %+v, %v", snap, err)
	}
	wantN(t, m, 1)
}

func TestInjectedConflictIsARealWrite(t *testing.T) {
	m := statetest.New[counter](t, nil)
	alice, err := m.ForOwner("alice")
	if err != nil {
		t.Fatal(err)
	}
	for _, who := range []mcpstate.StateManager[counter]{m, alice} {
		m.ConflictNextWrite("s", func(c *counter) { c.N += 10 })
		if _, err := who.Update(t.Context(), "s", increment, nil); err != nil {
			t.Fatal(err)
		}
		wantN(t, who, 11)

		m.ConflictNextWrite("s", func(c *counter) { c.N += 10 })
		_, err := who.Write(t.Context(), "s", counter{}, &mcpstate.WriteOptions{ExpectedRevision: new(uint64(2))})
		if !errors.Is(err, mcpstate.ErrConflict) {
			t.Fatalf("Write: %v, want a conflict", err)
		}
		wantN(t, who, 21)
	}
}

type recorder struct {
	testing.TB
	errors []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func TestAFaultThatNeverHappensFailsTheTest(t *testing.T) {
	r := &recorder{}
	t.Run("unused", func(t *testing.T) {
		r.TB = t
		statetest.New[counter](r, nil).FailNextWrite(errors.New("boom"))
	})
	if len(r.errors) != 1 || !strings.Contains(r.errors[0], "FailNextWrite") {
		t.Fatalf("reported %q, want the unused fault", r.errors)
	}
}

func TestExpiryRunsOnFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := statetest.New(t, &mcpstate.Options[counter]{TTL: time.Hour, SweepEvery: time.Minute})
		m.Seed("s", counter{N: 1})
		time.Sleep(59 * time.Minute)
		wantN(t, m, 1)
		time.Sleep(time.Minute)
		wantN(t, m, 0)
	})
}
