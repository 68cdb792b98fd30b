package bench

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mcpstate/mcpstate"
)

// listOf returns a project with n tasks, of about 100 bytes each.
func listOf(n int) project {
	p := newProject(n * 120)
	p.Tasks = p.Tasks[:n]
	return p
}

// smallChange appends, edits, inserts or removes a task, in turn and all over the list.
func smallChange(p *project) {
	p.Updates++
	at, added := p.Updates*7919%len(p.Tasks), task{1e6 + p.Updates, "Answer the review", "high", false, []string{"docs"}}
	switch p.Updates % 5 {
	case 0:
		p.Tasks = append(p.Tasks, added)
	case 1:
		p.Tasks[at].Done = !p.Tasks[at].Done
	case 2:
		p.Tasks = slices.Insert(p.Tasks, at, added)
	default:
		p.Tasks = slices.Delete(p.Tasks, at, at+1)
	}
}

// updateLongList sets an update beside what a server does without mcpstate: it keeps
// the value in memory, and saves all of it after each change.
func updateLongList(thousands int) func(*trial) {
	return func(t *trial) {
		ctx, theirs, file := t.Context(), listOf(t.size(thousands*1000, 20)), fileReplace(t)
		m, err := mcpstate.Open[project](ctx, onSQLite.url(t), nil)
		ours := t.adopt(m, err, 0)
		_, err = ours.Write(ctx, session, theirs, nil)
		t.check(err)
		changes := 0
		sides := []side{
			t.timed(func() error {
				changes++
				_, err := ours.Update(ctx, session, func(p *project) error { smallChange(p); return nil }, nil)
				return err
			}),
			t.timed(func() error {
				smallChange(&theirs)
				data, err := json.MarshalIndent(theirs, "", "  ")
				if err != nil {
					return err
				}
				return file.write(0, data)
			}),
		}
		warm(5, sides...)
		times := t.race(sides...)

		want := listOf(t.size(thousands*1000, 20))
		for range changes {
			smallChange(&want)
		}
		stored, err := ours.JSON().Read(ctx, session)
		t.check(err)
		expect(t, "the stored list is right", string(stored.State) == string(want.encode()), true)
		var saved project
		data, err := file.read()
		t.check(err)
		t.check(json.Unmarshal(data, &saved))
		expect(t, "the changes in the file", saved.Updates, theirs.Updates)
		t.report(fmt.Sprintf("Update one of %d,000 items, SQLite", thousands), "a hand-rolled `state.json`", times[0], times[1], faster(3))
	}
}
