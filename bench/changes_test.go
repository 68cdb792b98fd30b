package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

const sessionKeys = "local/default/sessions/"

// changeLongList makes 1,000 small changes to a list, each with an idempotency key and
// with the default options, and measures what that costs to store and to read.
// Disk counts the file store's state.json, and SQLite's log and reserve. The bytes
// written leave out state.json, which each write replaces.
func changeLongList(on backend, thousands int) func(*trial) {
	return func(t *trial) {
		ctx, url, changes := t.Context(), on.url(t), t.size(1000, 20)
		st, err := store.Open(ctx, url, nil)
		t.check(err)
		t.Cleanup(func() { t.check(st.Close()) })
		m, err := mcpstate.New[project](st, nil)
		items := t.size(thousands*1000, 800)
		ours, want := t.adopt(m, err, 0), newProject(items*120)
		want.Tasks = want.Tasks[:items]
		change := func(n int) {
			_, err := ours.Update(ctx, session, func(p *project) error { workOn(p); return nil },
				&mcpstate.WriteOptions{Reasoning: "work on the list", IdempotencyKey: fmt.Sprint(n)})
			t.check(err)
		}
		_, err = ours.Write(ctx, session, want, nil)
		t.check(err)

		dir := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(url, "sqlite:"), "file:"), "state.db")
		written := -bytesWritten()
		for n := range changes {
			change(n)
			workOn(&want)
			if file, err := os.Stat(filepath.Join(dir, sessionKeys, session, "state.json")); err == nil {
				written -= file.Size()
			}
		}
		written += bytesWritten()
		work, state := fmt.Sprintf("%d,000 items, %s: ", thousands, on.name), want.encode()
		expect(t, "the stored list is right", string(t.readCold(st, session)) == string(state), true)

		kept := 0
		for _, err := range ours.History(ctx, session, nil) {
			t.check(err)
			kept++
		}
		revisions := t.note(work+"revisions kept", fmt.Sprint(kept), "all", kept >= changes)
		var onDisk, perChange string
		if dir != url {
			disk, reserve := t.diskUse(dir)
			note := func(what string, bytes int64) string {
				return t.note(work+what, fmt.Sprintf("%.1f MB", float64(bytes)/1e6), "≤ 4× the state + 8 MB", bytes <= 4*int64(len(state))+8e6)
			}
			if onDisk = note("disk", disk); reserve > 0 {
				note("disk, less the reserve", disk-reserve)
			}
		}
		if dir != url && bytesWritten() > 0 {
			each := written / int64(changes)
			perChange = t.note(work+"written a change", fmt.Sprintf("%.0f KB", float64(each)/1e3), "≤ 100 KB", each <= 100e3)
		}

		metered := &meteredStore{Store: st}
		replica, err := mcpstate.New[json.RawMessage](metered, nil)
		t.check(err)
		defer replica.Close()
		var caughtUp samples
		for n := range 10 {
			metered.bytes = 0
			snap, err := replica.Read(ctx, session)
			t.check(err)
			expect(t, "the replica's revision", int(snap.Revision), 1+changes+n)
			caughtUp = append(caughtUp, float64(metered.bytes))
			change(changes + n)
		}
		behind := t.note(work+"read by a replica, a change behind", fmt.Sprintf("%.1f KB", caughtUp.median()/1e3), "the change", caughtUp.median() < 4e3)

		t.copyLongestChain(st, "chain")
		_, err = ours.JSON().Write(ctx, "whole", t.readCold(st, "chain"), nil)
		t.check(err)
		times := t.race(
			t.timed(func() error { t.readCold(st, "chain"); return nil }),
			t.timed(func() error { t.readCold(st, "whole"); return nil }))
		t.report(work+"cold read of the longest chain", "the same state stored whole", times[0], times[1], atMost(2))
		t.summarize([]string{fmt.Sprintf("%d,000", thousands), on.name}, revisions, onDisk, perChange, behind, t.lastRatio())
	}
}

// workOn counts an update, and in turn appends a task or ticks one anywhere in the list.
func workOn(p *project) {
	if p.Updates++; p.Updates%2 == 0 {
		p.Tasks = append(p.Tasks, task{len(p.Tasks) + 1, "Answer the review of the guide", "high", false, []string{"docs"}})
	} else {
		at := p.Updates * 7919 % len(p.Tasks)
		p.Tasks[at].Done = !p.Tasks[at].Done
	}
}

// readCold reads JSON, which leaves out the decoding that would pad both sides.
func (t *trial) readCold(st store.Store, session string) json.RawMessage {
	m, err := mcpstate.New[json.RawMessage](st, nil)
	t.check(err)
	defer m.Close()
	snap, err := m.Read(t.Context(), session)
	t.check(err)
	return snap.State
}

// copyLongestChain makes a session whose current revision is the dearest to read.
func (t *trial) copyLongestChain(st store.Store, to string) {
	var longest, last []store.Record
	for raw, err := range stream.Raw(t.Context(), st, sessionKeys+session, 0, store.ReadOptions{}) {
		t.check(err)
		r, err := stream.Unwrap(session, raw)
		t.check(err)
		meta, err := stream.MetaOf[journal.Meta](r)
		t.check(err)
		if meta.Made.Delta == nil {
			last = nil
		}
		if last = append(last, raw); len(last) > len(longest) {
			longest = last
		}
	}
	expect(t, "there are deltas", len(longest) > 1, true)
	prev := ""
	for _, r := range longest { // one at a time, as they were written
		t.check(st.Append(t.Context(), sessionKeys+to, prev, []store.Record{r}, store.Prune{}))
		prev = r.ID
	}
}

// bytesWritten returns what this process has passed to write calls, or 0 off Linux.
func bytesWritten() (n int64) {
	text, _ := os.ReadFile("/proc/self/io")
	_, _ = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", new(int64), &n)
	return n
}

// diskUse also returns how much of that is the room which SQLite keeps for a full disk.
func (t *trial) diskUse(dir string) (bytes, reserve int64) {
	t.check(filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += info.Size()
			if info.Name() == "state.db-reserve" {
				reserve = info.Size()
			}
		}
		return err
	}))
	return bytes, reserve
}

// A meteredStore counts the bytes of the records that it returns.
type meteredStore struct {
	store.Store
	bytes int
}

func (s *meteredStore) Head(ctx context.Context, key, known string) (store.Record, error) {
	r, err := s.Store.Head(ctx, key, known)
	s.bytes += len(r.Meta) + len(r.Data)
	return r, err
}

func (s *meteredStore) Read(ctx context.Context, key string, from uint64, opts store.ReadOptions) ([]store.Record, error) {
	page, err := s.Store.Read(ctx, key, from, opts)
	for _, r := range page {
		s.bytes += len(r.Meta) + len(r.Data)
	}
	return page, err
}
