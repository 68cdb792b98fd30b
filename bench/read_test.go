package bench

import (
	"encoding/json"
	"math/big"
	"reflect"

	"github.com/mcpstate/mcpstate"
)

func read(b backend) func(*trial) {
	return func(t *trial) {
		readValue(t, b, "1 KiB", newProject(kib), atMost(1))
		readValue(t, b, "1 MiB", newProject(t.size(mib, kib)), atMost(0.25))
		readValue(t, b, "50 MiB", newProject(t.size(50*mib, kib)), atMost(0.25))
		t.leaveOut(1)
		if b.name == onFile.name {
			t.leaveOut(1) // at 1 MiB the store no longer matters
		}
	}
}

// readUncopyable reads a type with a part that unmarshals itself into an
// unexported slice. A cached value cannot be copied, so each read decodes it.
func readUncopyable(t *trial) {
	type budgeted struct {
		Project project
		Budget  *big.Int
	}
	readValue(t, onSQLite, "1 MiB with one `*big.Int`", budgeted{newProject(t.size(mib, kib)), big.NewInt(1)}, goal{})
}

func readValue[T any](t *trial, b backend, what string, want T, g goal) {
	ctx := t.Context()
	ours, err := mcpstate.Open[T](ctx, b.url(t), nil)
	t.check(err)
	defer ours.Close()
	_, err = ours.Write(ctx, session, want, nil)
	t.check(err)
	data, err := json.Marshal(want)
	t.check(err)
	var got [2]T
	times := t.race(t.timed(func() error {
		snap, err := ours.Read(ctx, session)
		got[0] = snap.State
		return err
	}), t.timed(func() error {
		got[1] = *new(T)
		return json.Unmarshal(data, &got[1])
	}))
	expect(t, "both sides read the state", reflect.DeepEqual(got, [2]T{want, want}), true)
	t.report("Read "+what+", "+b.name, "`json.Unmarshal`", times[0], times[1], g)
}
