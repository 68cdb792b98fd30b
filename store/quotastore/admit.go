package quotastore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/store"
)

// spareBytes is how far approvals, and records without Data, may take an owner past the quota.
const spareBytes = 1 << 20

// A hold is the room that one write has been given.
type hold struct {
	amount
	excess int64 // the part that was given as upkeep
}

// Evidence is how much was looked up for one write.
type evidence int

const (
	nothing    evidence = iota
	ownStream           // its stream was measured
	freshCount          // so was the owner, by a count that began after the write did
)

// admit finds room for a write. Most need no call of the store. One is refused only on
// a fresh count, so room that any replica has freed can be used at once.
func (a *account) admit(ctx context.Context, w write) (hold, error) {
	if held, err := a.judge(w, nothing); err == nil {
		return held, nil
	}
	// A resend after a lost reply must get its conflict, and not a refusal.
	if headID, err := a.remeasure(ctx, w.key); err != nil {
		return hold{}, err
	} else if headID != w.prev {
		return hold{}, store.ErrConflict
	}
	held, err := a.judge(w, ownStream)
	if k, _ := keys.Parse(w.key); err == nil || k.Stream == kinds.Traces && a.full(w) {
		return held, err // a read or a delete must not wait for its trace to be refused
	}
	a.mu.Lock()
	c := a.recount()
	a.mu.Unlock()
	select {
	case <-c.done:
	case <-ctx.Done():
		return hold{}, ctx.Err()
	}
	if c.err != nil {
		return hold{}, fmt.Errorf("count the owner's use of the store: %w", c.err)
	}
	return a.judge(w, freshCount)
}

// full reports whether, as far as is known, the quota has no room for a write.
func (a *account) full(w write) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.streams[w.key]
	return a.used.bytes+t.after(w).amount(w.key).bytes-t.amount(w.key).bytes > a.parent.quota.bytes
}

// judge holds room for a write, or says why it cannot on this evidence.
func (a *account) judge(w write, seen evidence) (hold, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	quota, before := a.parent.quota, a.streams[w.key]
	after := before.after(w)
	need := after.amount(w.key).minus(before.amount(w.key))
	held := hold{amount: amount{max(need.sessions, 0), max(need.bytes, 0)}}
	if quota.sessions == 0 {
		held.sessions = 0
	}
	if quota.bytes == 0 {
		held.bytes = 0
	}
	total, grown := a.used.plus(a.held).plus(held.amount), a.grown.plus(held.amount)
	// Other replicas do not see this one's writes until they count, nor it theirs.
	trusted := seen == freshCount ||
		!a.counted.IsZero() && grown.sessions <= quota.sessions/slackParts && grown.bytes <= quota.bytes/slackParts

	if held.sessions > 0 && (!trusted || total.sessions > quota.sessions) && !a.repairs(w.key, seen) {
		return hold{}, &backend.QuotaError{Message: fmt.Sprintf(
			"the owner's quota of sessions, %d, is used up; use one that exists, delete one, or ask the operator for more", quota.sessions)}
	}
	if held.bytes > 0 && (!trusted || total.bytes > quota.bytes) {
		if !a.isUpkeep(w, before, after, held.bytes, seen) {
			return hold{}, &backend.QuotaError{Message: fmt.Sprintf(
				"the owner's quota of %s of stored data has no room for %s more; delete sessions, checkpoints, artifacts or memories, or ask the operator for more",
				humanize.IBytes(uint64(quota.bytes)), humanize.IBytes(uint64(held.bytes)))}
		}
		held.excess = held.bytes
	}
	a.held, a.grown, a.excess = a.held.plus(held.amount), grown, a.excess+held.excess

	// Counting early saves later writes the wait.
	due := grown.sessions > quota.sessions/slackParts/2 || grown.bytes > quota.bytes/slackParts/2 || time.Since(a.counted) > staleAfter
	if due && a.running == nil {
		a.recount()
	}
	return held, nil
}

// isUpkeep reports whether a write may pass the quota. Removing something takes a record
// of its own, and so can add bytes. Even these writes have a bound, since a client of a
// served store can give any record their shape.
func (a *account) isUpkeep(w write, before, after tally, bytes int64, seen evidence) bool {
	k, _ := keys.Parse(w.key)
	exists, work := w.prev != "", kinds.WorkKind(k.Stream)
	empty := !slices.ContainsFunc(w.records, func(r store.Record) bool { return len(r.Data) > 0 })
	switch {
	case exists && empty && len(w.records) == 1 && w.replacesAll():
		return true // a tombstone, which cannot add up
	case (empty || work == kinds.Approval) && a.excess+bytes <= spareBytes:
		return true // the delete that would make room may need an approval
	case a.excess+bytes > a.used.bytes-a.excess+spareBytes:
		return false // the owner would have twice what they had
	}
	removes := exists && before.places(w) && after.sum.data < before.sum.data
	sweeps := exists && empty && k.Stream == kinds.Artifacts
	continuesWork := exists && work != "" || empty && work == kinds.Due
	return removes || sweeps || continuesWork || a.repairs(w.key, seen)
}

// repairs reports whether key is a repair's copy of a stream, or the stream that such a
// copy is to replace.
func (a *account) repairs(key string, seen evidence) bool {
	k, _ := keys.Parse(key)
	if _, staged := kinds.StagedFor(k); staged || seen != freshCount {
		return staged
	}
	if !k.IsRoot() {
		return a.streams[kinds.StagedKey(k, "").String()].headID != ""
	}
	prefix := k.SideStreams()
	for other := range a.streams {
		if strings.HasPrefix(other, prefix) {
			side, _ := keys.Parse(other)
			if target, staged := kinds.StagedFor(side); staged && target == k {
				return true
			}
		}
	}
	return false
}
