package bench

import (
	"errors"
	"fmt"
	"iter"

	"github.com/mcpstate/mcpstate"
)

// A population is a store of some size, with the sessions that are worked on.
type population struct {
	*subject
	url     string
	working []string
	list    func() error // one page, from the middle
}

// sides returns a read, an update, an open with its first read, and a list. Nothing
// writes during the reads and lists, so SQLite confirms their heads from memory.
func (p population) sides() [4]side {
	t, ctx, opts, calls := p.t, p.t.Context(), options(p.kept), 0
	next := func() string {
		calls++
		return p.working[calls%len(p.working)]
	}
	read := func(m *mcpstate.Manager[project]) error {
		snap, err := m.Read(ctx, next())
		if err == nil && snap.State.Updates < p.kept {
			return fmt.Errorf("read a state of only %d updates", snap.State.Updates)
		}
		return err
	}
	return [4]side{
		t.timed(func() error { return read(p.Manager) }),
		t.timed(func() error { return p.update(ctx, next()) }),
		t.timed(func() error {
			m, err := mcpstate.Open(ctx, p.url, opts)
			if err != nil {
				return err
			}
			return errors.Join(read(m), m.Close())
		}),
		t.timed(p.list),
	}
}

// page takes the first n items of a list.
func page[V any](items iter.Seq2[V, error], n int) error {
	for _, err := range items {
		if n--; err != nil || n == 0 {
			return err
		}
	}
	return fmt.Errorf("the page is %d short", n)
}

func compareSizes(t *trial, among string, b backend, listGoal goal, populate func(n, pageSize int) population) {
	pageSize := t.size(40, 2)
	large, small := populate(t.size(100_000, 12), pageSize), populate(t.size(100, 6), pageSize)
	largeSides, smallSides := large.sides(), small.sides()
	warm(t.kept(), largeSides[1], smallSides[1])
	t.window /= 2 // there are many of these
	var ratios []string
	for i, work := range []string{"Read", "Update", "Open and read", "List a page"} {
		times := t.race(largeSides[i], smallSides[i])
		t.report(work+", 100,000 "+among+", "+b.name, "the same with 100", times[0], times[1], [4]goal{atMost(1.5), atMost(1.5), atMost(1.5), listGoal}[i])
		ratios = append(ratios, t.lastRatio())
	}
	t.summarize([]string{among, b.name}, ratios...)
	large.verify(large.working...)
	small.verify(small.working...)
}

// manyRevisions keeps them all: retention is set to their number.
func manyRevisions(b backend) func(*trial) {
	return func(t *trial) {
		compareSizes(t, "revisions", b, atMost(1.5), func(n, pageSize int) population {
			url := b.url(t)
			s := t.open(url, n)
			s.fill(session)
			return population{s, url, []string{session}, func() error {
				return page(s.History(t.Context(), session, &mcpstate.ListOptions{Before: uint64(int(s.updates.Load()) - n/2)}), pageSize)
			}}
		})
	}
}

// manySessions works on 100 of them, evenly spread, which keep 10 revisions each.
func manySessions(b backend) func(*trial) {
	listGoal := atMost(1.5)
	if b.name == onFile.name {
		listGoal = goal{} // a folder has no order, so it is read whole
	}
	return func(t *trial) {
		compareSizes(t, "sessions", b, listGoal, func(n, pageSize int) population {
			url, stride := b.url(t), n/t.size(100, 6)
			s := t.open(url, t.size(10, 2))
			var working []string
			for i := 0; i < n; i += stride {
				working = append(working, sessionName(i))
			}
			t.check(inParallel(n, func(i int) error {
				if i%stride == 0 {
					return nil
				}
				return count(t.Context(), s.Manager, sessionName(i))
			}))
			s.fill(working...)
			return population{s, url, working, func() error {
				return page(s.Sessions(t.Context(), &mcpstate.SessionsOptions{After: sessionName(n / 2)}), pageSize)
			}}
		})
	}
}
