package mcpstate

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/keys"
)

// ForActor returns the same manager, acting for one person or agent. The
// revisions, turns, traces and memories that it makes record the actor, who must
// come from your authentication, never from a tool's argument. Each actor has
// idempotency keys of their own, and an actor named as the owner has the owner's.
//
// An actor grants nothing and restricts nothing. It cannot be changed: every call
// on a manager that was given a second one is [ErrDenied].
func (m *Manager[T]) ForActor(actor string) *Manager[T] {
	p := m.scope.permit
	p.refusal = cmp.Or(p.refusal, m.scope.checkName("the actor", actor))
	if p.actor != "" && p.actor != actor {
		p.refusal = cmp.Or(p.refusal, errkind.Errorf(ErrDenied, "this manager has an actor, and cannot act for another"))
	}
	p.actor = actor
	return m.holding(p)
}

// ReadOnly returns the same manager, unable to change anything. Its writes, deletes
// and maintenance are [ErrDenied], dry runs too, and its [Manager.TraceCall] records nothing.
func (m *Manager[T]) ReadOnly() *Manager[T] {
	p := m.scope.permit
	p.readOnly = true
	return m.holding(p)
}

// ForSession returns the same manager, confined to one session, as for a guest.
// All else is [ErrDenied]: other sessions, listing, forking, maintenance, and the
// memories and artifacts of the owner, which a recall leaves out.
//
// No manager that is derived from it reaches further, so call [Manager.ForOwner] first.
func (m *Manager[T]) ForSession(session string) *Manager[T] {
	p := m.scope.permit
	p.refusal = cmp.Or(p.refusal, m.scope.checkSessionName(session), p.checkReach(session))
	p.session, p.prefix = session, ""
	return m.holding(p)
}

// ForPrefix is [Manager.ForSession] for all the sessions whose names start with
// prefix. The manager can list those, and fork one to another. It reaches no handle.
func (m *Manager[T]) ForPrefix(prefix string) *Manager[T] {
	p := m.scope.permit
	p.refusal = cmp.Or(p.refusal, m.scope.checkName("the prefix", prefix))
	if p.session != "" || !strings.HasPrefix(prefix, p.prefix) {
		p.refusal = cmp.Or(p.refusal, p.outOfReach())
	}
	p.prefix = prefix
	return m.holding(p)
}

func (m *Manager[T]) holding(p permit) *Manager[T] {
	return m.within(scope{&engine{m.scope.core, p}, m.scope.space})
}

// A permit says who uses a manager, and what they may do in its space. The zero
// permit names nobody and allows everything.
type permit struct {
	actor    string
	readOnly bool
	// At most one of these is set. It confines the manager.
	session, prefix string
	// refusal is the answer to every call, if the permit was asked for wrongly.
	refusal error
}

// An intent says whether a call may change anything.
type intent bool

const (
	toRead  intent = false
	toWrite intent = true
)

// wholeSpace stands in place of a session's name for all that is in no one session.
const wholeSpace = ""

// check is the one place that holds a manager to its permit. Every way from a scope
// to a key of the store passes it.
func (p permit) check(session string, to intent) error {
	if err := cmp.Or(p.refusal, p.checkReach(session)); err != nil {
		return err
	}
	if to == toWrite {
		return p.checkWritable()
	}
	return nil
}

func (p permit) checkWritable() error {
	if p.readOnly {
		return errkind.Errorf(ErrDenied, "access is read-only, so nothing was changed")
	}
	return nil
}

// checkListing lets a manager with a prefix list, since it can check each session that it finds.
func (p permit) checkListing() error {
	if p.prefix != "" {
		return p.refusal
	}
	return p.check(wholeSpace, toRead)
}

func (p permit) confined() bool { return p.session != "" || p.prefix != "" }

func (p permit) checkReach(session string) error {
	if p.session != "" && session != p.session || p.prefix != "" && !namedWith(session, p.prefix) {
		return p.outOfReach()
	}
	return nil
}

func (p permit) outOfReach() error {
	if p.session != "" {
		return errkind.Errorf(ErrDenied, "access is limited to session %q, and to what is in it", p.session)
	}
	return errkind.Errorf(ErrDenied, "access is limited to the sessions whose names start with %q, and to what is in them", p.prefix)
}

// ownKey returns the idempotency key to store for one that the manager's actor gave.
// Otherwise one actor could be given another's reply, or block another's write.
//
// The owner's keys stay as they are, so that those which older versions stored still match.
// Others start with a byte that is not UTF-8, as no key that came as JSON does.
func (sc scope) ownKey(key string) string {
	if key == "" || sc.actor == "" || sc.actor == (keys.Key{Space: sc.space}).Owner() {
		return key
	}
	return fmt.Sprintf("\xff%q%s", sc.actor, key)
}

// namedWith reports whether a session has a name with the prefix. A handle is no
// name: a prefix such as "m" must not reach all the handles of an owner.
func namedWith(session, prefix string) bool {
	return strings.HasPrefix(session, prefix) && !strings.HasPrefix(session, keys.HandlePrefix)
}
