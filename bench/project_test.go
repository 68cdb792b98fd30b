package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit"
)

// A project is the state of every row.
type project struct {
	Name    string `json:"name" validate:"required"`
	Updates int    `json:"updates" validate:"min=0"`
	Tasks   []task `json:"tasks" validate:"dive"`
}

type task struct {
	ID       int      `json:"id" validate:"min=1"`
	Title    string   `json:"title" validate:"required,max=200"`
	Priority string   `json:"priority" validate:"oneof=high medium low"`
	Done     bool     `json:"done"`
	Tags     []string `json:"tags"`
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

// newProject returns a project whose JSON has just over size bytes.
func newProject(size int) project {
	p := project{Name: "Spring release"}
	for size -= len(p.encode()); size > 0; {
		n := len(p.Tasks) + 1
		next := task{n, fmt.Sprint("Review chapter ", n, " of the guide"), []string{"high", "medium", "low"}[n%3], n%2 == 0, []string{"docs", "review"}}
		encoded, _ := json.Marshal(next) // it has only plain fields
		p.Tasks, size = append(p.Tasks, next), size-len(encoded)-len(",")
	}
	return p
}

func (p project) encode() []byte {
	encoded, _ := json.Marshal(p) // it has only plain fields
	return encoded
}

// A backend makes empty stores.
type backend struct {
	name string
	url  func(*trial) string
}

var (
	onSQLite   = backend{"SQLite", func(t *trial) string { return "sqlite:" + filepath.Join(t.TempDir(), "state.db") }}
	onFile     = backend{"file", func(t *trial) string { return "file:" + t.TempDir() }}
	onPostgres = backend{"Postgres", func(t *trial) string { return testkit.PrivatePostgres(t).URL() }}
	onRedis    = backend{"Redis", func(t *trial) string { return testkit.PrivateRedis(t).URL() }}

	onLazyRedis = backend{"Redis, `appendfsync everysec`", func(t *trial) string {
		return testkit.PrivateRedis(t, "--appendfsync", "everysec").URL()
	}}
)

func (b backend) relaxed() backend {
	return backend{b.name + ", `durability=relaxed`", func(t *trial) string { return b.url(t) + "?durability=relaxed" }}
}

const (
	session = "default"
	writers = 64
)

// kept is the length of a history, which outside the smoke test is the default.
func (t *trial) kept() int { return t.size(1000, 5) }

// A subject is our side: a manager, and a count of the updates that it acknowledged.
type subject struct {
	*mcpstate.Manager[project]
	t       *trial
	kept    int
	updates atomic.Int64
}

// options keep a number of revisions, whatever their size, of a 1 KiB project.
func options(kept int) *mcpstate.Options[project] {
	return &mcpstate.Options[project]{
		Initial:   newProject(kib),
		Retention: mcpstate.Retention{Revisions: kept, Bytes: mcpstate.Unlimited},
	}
}

func (t *trial) open(url string, kept int) *subject {
	m, err := mcpstate.Open(t.Context(), url, options(kept))
	return t.adopt(m, err, kept)
}

func (t *trial) adopt(m *mcpstate.Manager[project], err error, kept int) *subject {
	t.check(err)
	t.Cleanup(func() { t.check(m.Close()) })
	return &subject{Manager: m, t: t, kept: kept}
}

func count(ctx context.Context, m *mcpstate.Manager[project], session string) error {
	_, err := m.Update(ctx, session, func(p *project) error {
		p.Updates++
		return nil
	}, &mcpstate.WriteOptions{Reasoning: "count"})
	return err
}

func (s *subject) update(ctx context.Context, session string) error {
	s.updates.Add(1)
	return count(ctx, s.Manager, session)
}

// updating is the side that updates the default session. Like a tool call's, its
// context can be cancelled.
func (s *subject) updating() side {
	ctx := s.t.Context()
	return s.t.timed(func() error { return s.update(ctx, session) })
}

// fill gives sessions a full history, so that every further update prunes.
func (s *subject) fill(sessions ...string) {
	ctx := s.t.Context()
	s.t.check(inParallel(len(sessions)*s.kept, func(i int) error { return s.update(ctx, sessions[i/s.kept]) }))
}

// verify checks that each update is a revision of one of the sessions, and that
// their histories are full.
func (s *subject) verify(sessions ...string) {
	t, total := s.t, 0
	for _, session := range sessions {
		snap, err := s.Read(t.Context(), session)
		t.check(err)
		expect(t, "the revision", int(snap.Revision), snap.State.Updates)
		total += snap.State.Updates
		revisions := 0
		for _, err := range s.History(t.Context(), session, nil) {
			t.check(err)
			revisions++
		}
		expect(t, "the revisions in history", revisions, s.kept)
	}
	expect(t, "the updates stored", total, int(s.updates.Load()))
}

// inParallel shares n pieces of work among the writers.
func inParallel(n int, work func(i int) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range writers {
		group.Go(func() (err error) {
			for i := int(next.Add(1)); i <= n && err == nil; i = int(next.Add(1)) {
				err = work(i - 1)
			}
			return err
		})
	}
	return group.Wait()
}

func sessionName(i int) string { return fmt.Sprintf("s%06d", i) }
