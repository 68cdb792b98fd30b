package filestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/store"
)

var (
	simRoot  = filepath.FromSlash("/data/store")
	simState = filepath.Join(simRoot, key, stateName)
)

func openSim(d *simDisk, relaxed bool) (*folder, error) {
	return open(d, backend.Location{Path: simRoot, Relaxed: relaxed}, store.OpenOptions{Logger: slog.New(slog.DiscardHandler)})
}

// A world is what a store should show.
type world struct {
	records []store.Record
	edit    string   // the edit that is waiting, if any
	gone    []string // markers that no file may hold
	kept    []string // edits that were set aside
}

func (w world) head() store.Record {
	if len(w.records) == 0 {
		return store.Record{}
	}
	return w.records[len(w.records)-1]
}

func (w world) without(records ...store.Record) world {
	for _, r := range records {
		if marker, _, ok := bytes.Cut(r.Data, []byte(">")); ok {
			w.gone = append(slices.Clip(w.gone), string(marker)+">")
		}
	}
	return w
}

func (w world) appended(records []store.Record, prune store.Prune) world {
	if prune.Before >= records[0].Seq {
		w = w.without(w.records...)
	}
	all := slices.Concat(w.records, records)
	for i, r := range all {
		if slices.Contains(prune.Erase, r.Seq) {
			w, all[i].Data = w.without(r), nil
		}
	}
	w.records = slices.DeleteFunc(all, func(r store.Record) bool { return r.Seq < prune.Before })
	return w
}

func (w world) resolved(setAside bool) world {
	if setAside && w.edit != "" {
		w.kept = append(slices.Clip(w.kept), w.edit)
	}
	w.edit = ""
	return w
}

// observe returns the allowed world that a store shows, or what is wrong.
func observe(s *folder, allowed ...world) (world, error) {
	ctx := context.Background()
	records, err := s.Read(ctx, key, 0, store.ReadOptions{})
	if err != nil {
		return world{}, err
	}
	edit, err := s.Edit(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return world{}, err
	}
	if err == nil && len(edit.Data) == 0 {
		return world{}, errors.New("an empty file passes for an edit")
	}
	i := slices.IndexFunc(allowed, func(w world) bool {
		return w.edit == string(edit.Data) && reflect.DeepEqual(w.records, records)
	})
	if i < 0 {
		return world{}, fmt.Errorf("found %d records up to %d and the edit %q, which no allowed outcome has",
			len(records), world{records: records}.head().Seq, edit.Data)
	}
	w, files := allowed[i], s.disk.(*simDisk).files()
	for name, data := range files {
		if strings.HasSuffix(name, ".tmp") {
			return w, fmt.Errorf("%s is left behind", name)
		}
		for _, marker := range w.gone[max(0, len(w.gone)-20):] {
			if bytes.Contains(data, []byte(marker)) {
				return w, fmt.Errorf("%s still holds %s", name, marker)
			}
		}
	}
	for _, edit := range w.kept {
		if !slices.ContainsFunc(slices.Collect(maps.Values(files)), func(data []byte) bool { return string(data) == edit }) {
			return w, fmt.Errorf("the edit %q was destroyed", edit)
		}
	}
	return w, nil
}

func reopen(d *simDisk, allowed ...world) (world, error) {
	s, err := openSim(d, false)
	if err != nil {
		return world{}, err
	}
	defer s.Close()
	return observe(s, allowed...)
}

// An operation is a call and its outcomes: the first is failure, the last success.
type operation struct {
	name     string
	run      func(*folder) error
	outcomes []world
}

// A simulation runs random operations on one key, and breaks each at every step.
type simulation struct {
	r      *rand.Rand
	disk   *simDisk
	world  world
	serial int
	tally  map[string]int
}

func (m *simulation) next() operation {
	ctx, w, head := context.Background(), m.world, m.world.head()
	if head.ID != "" && m.r.IntN(25) == 0 {
		deleted := w.resolved(true).without(w.records...)
		deleted.records = nil
		run := func(s *folder) error { return s.Delete(ctx, key, head.ID) }
		return operation{"delete", run, []world{w, w.resolved(true), deleted}}
	}
	records := make([]store.Record, 1+m.r.IntN(2))
	for i := range records {
		m.serial++
		data := fmt.Appendf(nil, "<%d>%s", m.serial, strings.Repeat("x", m.r.IntN([]int{100, 1500, 16000}[m.r.IntN(3)])))
		records[i] = store.Record{Seq: head.Seq + uint64(i) + 1, ID: fmt.Sprint("id", m.serial), Meta: []byte("meta"), Data: data}
	}
	name, prune := "append", store.Prune{}
	switch n := m.r.IntN(20); {
	case head.ID == "":
		name = "create"
	case n == 0:
		name, prune.Before = "prune all", records[len(records)-1].Seq
	case n < 5:
		name, prune.Erase = "erase", []uint64{head.Seq, 1 + m.r.Uint64N(head.Seq)}
	case n < 12:
		name, prune.Before = "prune", head.Seq-m.r.Uint64N(min(head.Seq, 3))
	}
	after := w.appended(records, prune)
	if m.r.IntN(4) == 0 {
		return operation{name, func(s *folder) error { return s.Append(ctx, key, head.ID, records, prune) }, []world{w, after}}
	}
	file := store.File{Data: fmt.Appendf(nil, "file %06d", m.serial), SetAside: m.r.IntN(2) == 0}
	if w.edit != "" {
		file.Replaces = digestOf([]byte(w.edit)).String()
	}
	if m.r.IntN(10) == 0 {
		file.Data = nil
	}
	run := func(s *folder) error { return s.AppendFile(ctx, key, head.ID, records, prune, file) }
	return operation{name, run, []world{w, after.resolved(file.SetAside)}}
}

// editByHand saves, in place, a file of the size that the store's files have.
func (m *simulation) editByHand(s *folder) error {
	if m.world.head().ID == "" {
		return nil
	}
	// An edit that a crash kept from being set aside is the person's to overwrite.
	m.world.kept = slices.DeleteFunc(slices.Clone(m.world.kept), func(edit string) bool {
		return edit == string(m.disk.files()[stateName])
	})
	m.serial++
	m.world.edit = fmt.Sprintf("edit %06d", m.serial)
	m.tally["edit"]++
	ignores := m.disk.ignores
	m.disk.ignores = nil
	err := errors.Join(writeFile(m.disk, simState, os.O_TRUNC, func(f file) error {
		_, err := f.WriteAt([]byte(m.world.edit), 0)
		return errors.Join(err, f.Sync())
	}), m.disk.SyncDir(filepath.Dir(simState)))
	m.disk.ignores = ignores
	if err == nil {
		_, err = observe(s, m.world)
	}
	return err
}

// crash checks what a power loss or a kill would leave of a disk now.
func (m *simulation) crash(d *simDisk, allowed ...world) error {
	m.tally["crash"]++
	for _, probability := range []float64{0, m.r.Float64()} {
		if _, err := reopen(d.afterPowerLoss(m.r, probability), allowed...); err != nil {
			return fmt.Errorf("power loss: %w", err)
		}
	}
	killed := d.afterKill()
	seen, err := reopen(killed, allowed...)
	if err != nil {
		return fmt.Errorf("kill: %w", err)
	}
	// A reader's records stay. Whether Delete has yet set an edit aside may not.
	allowed = slices.DeleteFunc(slices.Clone(allowed), func(w world) bool { return w.head().ID != seen.head().ID })
	if _, err := reopen(killed.afterPowerLoss(m.r, m.r.Float64()), allowed...); err != nil {
		return fmt.Errorf("kill, read, power loss: %w", err)
	}
	return nil
}

// crashEverywhere runs do, checks a crash before each of its steps, and returns
// the disk as one of those crashes would leave it.
func (m *simulation) crashEverywhere(allowed []world, do func() error) (wreck *simDisk, err error) {
	steps := 0
	m.disk.before = func(op, path string) error {
		if err == nil {
			if err = m.crash(m.disk, allowed...); err != nil {
				err = fmt.Errorf("before %s %s: %w", op, path, err)
			}
		}
		if op == "rename" && filepath.Base(path) == logName {
			m.tally["rewrite"]++
		}
		if steps++; m.r.IntN(steps) == 0 {
			if wreck = m.disk.afterKill(); m.r.IntN(2) == 0 {
				wreck = wreck.afterPowerLoss(m.r, m.r.Float64())
			}
		}
		return nil
	}
	doErr := do()
	m.disk.before = nil
	return wreck, errors.Join(err, doErr)
}

// failEverywhere runs op on copies of the disk, failing another step each time.
func (m *simulation) failEverywhere(op operation) error {
	for failing := 1; ; failing++ {
		d := m.disk.afterKill()
		s, err := openSim(d, false)
		if err == nil {
			_, err = observe(s, m.world)
		}
		if err != nil {
			return err
		}
		steps, failed := 0, ""
		d.before = func(op, path string) error {
			if steps++; steps != failing {
				return nil
			}
			if failed = op + " " + path; strings.HasPrefix(op, "sync") {
				return syscall.EIO
			}
			return syscall.ENOSPC
		}
		result := op.run(s)
		if d.before = nil; failed == "" {
			return errors.Join(result, s.Close())
		}
		m.tally["failure"]++
		allowed := op.outcomes
		if result == nil {
			allowed = allowed[len(allowed)-1:]
		} else if store.Refused(result) {
			m.tally["refusal"]++
			allowed = allowed[:1]
		}
		err = m.crash(d, allowed...)
		if err == nil {
			_, err = observe(s, allowed...)
		}
		if err = errors.Join(err, s.Close()); err != nil {
			return fmt.Errorf("%s failed, and the call returned %q: %w", failed, fmt.Sprint(result), err)
		}
	}
}

func (m *simulation) run(operations int) error {
	var s *folder
	// start opens the store and recovers, with crashes during that too.
	start := func(allowed ...world) error {
		_, err := m.crashEverywhere(allowed, func() (err error) {
			if s, err = openSim(m.disk, false); err == nil {
				m.world, err = observe(s, allowed...)
			}
			return err
		})
		return err
	}
	if err := start(m.world); err != nil {
		return err
	}
	for i := range operations {
		time.Sleep(time.Duration(m.r.IntN(2)*m.r.IntN(2000)) * time.Millisecond) // on synctest's clock
		if m.r.IntN(8) == 0 {
			if err := m.editByHand(s); err != nil {
				return fmt.Errorf("edit before operation %d: %w", i, err)
			}
		}
		op, rewrites := m.next(), m.tally["rewrite"]
		m.tally[op.name]++
		err := m.failEverywhere(op)
		var wreck *simDisk
		if err == nil {
			wreck, err = m.crashEverywhere(op.outcomes, func() error { return op.run(s) })
		}
		if m.tally["rewrite"] > rewrites && op.name != "create" && op.name != "prune all" {
			m.tally["compaction"]++
		}
		if m.world = op.outcomes[len(op.outcomes)-1]; err == nil {
			err = m.crash(m.disk, m.world)
		}
		if err == nil && m.r.IntN(5) == 0 {
			m.disk = wreck
			if err = start(op.outcomes...); err == nil && op.name == "delete" {
				_ = m.disk.SyncDir(filepath.Dir(simState)) // settle whether the edit is aside
			}
		}
		if err != nil {
			return fmt.Errorf("operation %d, %s: %w", i, op.name, err)
		}
	}
	return nil
}

// simulate returns the first broken promise of any seed.
func simulate(seeds int, tally map[string]int, ignores func(op, path string) bool) error {
	for seed := range seeds {
		m := &simulation{r: rand.New(rand.NewPCG(uint64(seed), 0)), tally: tally}
		m.disk = newSimDisk([]time.Duration{time.Nanosecond, 2 * time.Second}[seed%2])
		m.disk.ignores = ignores
		if err := m.run(60); err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
	}
	return nil
}

func TestCrashOrFailureAtAnyStepLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tally := map[string]int{}
		if err := simulate(scale(2, 40), tally, nil); err != nil {
			t.Fatal(err)
		}
		t.Log(tally)
		for _, kind := range []string{"create", "append", "prune", "prune all", "erase", "compaction", "delete", "edit", "refusal"} {
			if tally[kind] == 0 {
				t.Errorf("the simulation never reached: %s", kind)
			}
		}
	})
}

func TestSimulationCatchesSyncsThatDoNothing(t *testing.T) {
	dir := filepath.Dir(simState)
	for name, ignored := range map[string]string{
		"log":            filepath.Join(dir, logName),
		"new log":        filepath.Join(dir, logTempName),
		"editable file":  filepath.Join(dir, stateTempName),
		"key's folder":   dir,
		"its parent":     filepath.Dir(dir),
		"store's parent": filepath.Dir(simRoot),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := simulate(2, map[string]int{}, func(_, path string) bool { return path == ignored })
				if err == nil {
					t.Fatal("the planted fault went unnoticed")
				}
				t.Log(err)
			})
		})
	}
}
