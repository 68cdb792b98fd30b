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
	}
}

// readUncopyable reads types with parts that unmarshal themselves into an
// unexported slice, which no cache may hand out.
func readUncopyable(t *trial) {
	type budgeted struct {
		Project project
		Budget  *big.Int
	}
	type priced struct {
		task
		Cost *big.Int `json:"cost"`
	}
	p := newProject(t.size(mib, kib))
	readValue(t, onSQLite, "1 MiB with one `*big.Int`", budgeted{p, big.NewInt(1)}, atMost(0.25))
	each := make([]priced, len(p.Tasks)*9/10) // the cost adds a tenth
	for i := range each {
		each[i] = priced{p.Tasks[i], big.NewInt(int64(i + 1))}
	}
	readValue(t, onSQLite, "1 MiB with a `*big.Int` in every task", each, atMost(0.25))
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
	t.report("Read "+what+", "+b.name, "`encoding/json` decoding it", times[0], times[1], g)
}
