package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/host"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

// The functions in this file work in any process that has the store. A manager that is not
// confined to an owner reaches the tasks of all.

// Get returns a task, or a request of [Tasks.RequireApproval]. One that the manager cannot
// reach is [mcpstate.ErrNotFound], like one that has expired.
func Get[T any](ctx context.Context, states *mcpstate.Manager[T], id string) (Task, error) {
	l := logsOf(states)
	k, w, err := l.find(ctx, id, false)
	if err != nil {
		return Task{}, err
	}
	return describe(k, w), nil
}

// List yields the tasks and the requests for approval of a session, in no useful order. If
// session is empty it yields all that the manager reaches, for which it lists every key.
// It goes on past one that is damaged.
func List[T any](ctx context.Context, states *mcpstate.Manager[T], session string) iter.Seq2[Task, error] {
	l := logsOf(states)
	return func(yield func(Task, error) bool) {
		prefixes, err := l.prefixesOf(session)
		if err != nil {
			yield(Task{}, err)
			return
		}
		for _, prefix := range prefixes {
			for k, err := range kinds.WorkKeys(ctx, l.Store, prefix) {
				if err != nil {
					yield(Task{}, err)
					return
				}
				if kind := kinds.WorkKind(k.Stream); k.Name != l.Key.Name || kind != kinds.Task && kind != kinds.Approval {
					continue
				}
				w, found, err := l.view(ctx, k)
				if err != nil {
					if !yield(Task{Owner: k.Owner(), Session: k.Session}, err) || !errors.Is(err, mcpstate.ErrDamaged) {
						return
					}
				} else if found && (session == "" || w.Start.Session == session) && !yield(describe(k, w), nil) {
					return
				}
			}
		}
	}
}

// prefixesOf returns where the logs of a session are, or those of all sessions.
func (l logs) prefixesOf(session string) ([]string, error) {
	k := l.Key
	switch k.Session = session; {
	case session != "":
		return []string{k.SideStreams(), k.Shared(kinds.Approval + "-")}, l.Check(session, false)
	case k.Space == keys.Local:
		return []string{""}, l.CheckOwner("tasks", false)
	}
	return []string{k.Shared("")}, l.CheckOwner("tasks", false)
}

// Cancel ends a task, and the context of its handler. A step that is under way may still
// take effect, and another process may begin repeatable ones for a third of a lease. It does nothing to a task that has ended.
func Cancel[T any](ctx context.Context, states *mcpstate.Manager[T], id string) error {
	l := logsOf(states)
	k, _, err := l.find(ctx, id, true)
	if err == nil {
		_, err = l.cancel(ctx, k)
	}
	return err
}

func (l logs) cancel(ctx context.Context, k keys.Key) (kinds.Work, error) {
	var old string
	w, err := l.update(ctx, k, func(d *draft) error {
		if old = d.Entry; d.Start == nil {
			return errkind.Errorf(mcpstate.ErrNotFound, "the task's session has ended")
		}
		if d.open() == nil {
			d.Status, d.Message, d.Until, d.Entry = kinds.Cancelled, "", time.Time{}, ""
		}
		return nil
	})
	if err == nil {
		_ = l.reschedule(ctx, k, w, old) // an entry that is left goes when it is due
	}
	return w, err
}

// open returns an [ErrEnded] unless a task can still be changed.
func (d *draft) open() error {
	if w := asOf(d.Work, d.now); w.Start == nil || w.Ended() {
		return errkind.Errorf(ErrEnded, "the task has already ended, as %s", cmp.Or(w.Status, "its session did"))
	}
	return nil
}

// Report is [Run.Progress] for work that runs elsewhere. [ErrEnded] tells it to stop.
func Report[T any](ctx context.Context, states *mcpstate.Manager[T], id, message string) error {
	l := logsOf(states)
	k, _, err := l.find(ctx, id, true)
	if err == nil {
		_, err = l.update(ctx, k, func(d *draft) error {
			d.Message = truncate.Within(message, maxTextBytes)
			return d.open()
		})
	}
	return err
}

// Finish gives a task what its [Await] returns: result, or failed if that is not nil. The
// first call counts and a repeat does nothing, so it is safe in a webhook that is sent twice.
func Finish[T, R any](ctx context.Context, states *mcpstate.Manager[T], id string, result R, failed error) (err error) {
	outcome := &kinds.Outcome{}
	if failed != nil {
		outcome = failure(failed)
	} else if outcome.Result, err = encodeValue("the result", result); err != nil {
		return err
	}
	l := logsOf(states)
	k, w, err := l.find(ctx, id, true)
	if err != nil {
		return err
	}
	_, err = l.wake(ctx, k, w, func(d *draft) (bool, error) {
		if d.Outside != nil {
			return false, nil
		}
		d.Outside, d.added.Outside = outcome, outcome
		return true, d.open()
	})
	return err
}

// A Decision is an operator's answer to an approval.
type Decision struct {
	// Name is the [Record.Name] of the approval that the operator was shown. It keeps the
	// answer from going to a later one of the same task.
	Name    string
	Approve bool
	By      string // who decided, for the record; required
}

// Decide answers an approval, of a task or of [Tasks.RequireApproval]. Never offer it to a model.
func Decide[T any](ctx context.Context, states *mcpstate.Manager[T], id string, decision Decision) error {
	if decision.By == "" || decision.Name == "" {
		return invalid("a Decision needs By, who decided, and the Name of the approval, which is among the task's Steps")
	}
	if err := checkName("Decision.By", decision.By); err != nil {
		return err
	}
	l := logsOf(states)
	k, w, err := l.find(ctx, id, true)
	if err != nil {
		return err
	}
	answer := host.Answer{Action: accept, Content: fmt.Appendf(nil, `{"approve":%t}`, decision.Approve)}
	_, err = l.wake(ctx, k, w, func(d *draft) (bool, error) {
		if err := d.open(); err != nil {
			return false, err
		}
		if !slices.ContainsFunc(pending(d.Work), func(s *kinds.WorkStep) bool {
			return s.Kind == kinds.ApprovalStep && questionKey(d.Work, s) == decision.Name && d.now.Before(s.Until)
		}) {
			return false, errkind.Errorf(mcpstate.ErrNotFound, "the task is not waiting for an approval %q: it was decided, or its time is up", truncate.Text(decision.Name, 64))
		}
		return d.answer(map[string]host.Answer{decision.Name: answer}, operator, decision.By)
	})
	return err
}

// find returns the task or the approval with an ID, if the manager may read it, or change it.
func (l logs) find(ctx context.Context, id string, write bool) (keys.Key, kinds.Work, error) {
	k, err := l.locate(ctx, id)
	if err != nil {
		return k, kinds.Work{}, err
	}
	if k.Space != l.Key.Space && l.CheckAll(false) != nil {
		return k, kinds.Work{}, notFound(id)
	}
	w, found, err := l.view(ctx, k)
	check := func(write bool) error {
		if k.Space != l.Key.Space {
			return l.CheckAll(write)
		} else if k.Session == "" {
			return l.CheckOwner("approvals", write)
		}
		return l.Check(k.Session, write)
	}
	if err == nil && (!found || errors.Is(check(false), mcpstate.ErrDenied)) {
		err = notFound(id)
	}
	return k, w, cmp.Or(err, check(write))
}

// view returns the task or the approval at k as its readers see it.
func (l logs) view(ctx context.Context, k keys.Key) (w kinds.Work, found bool, err error) {
	if w, err = l.load(ctx, k); err != nil || w.Pointer == "" || !l.Now().Before(w.Expires) {
		return w, false, err
	}
	if found = k.Session == ""; !found {
		_, found, err = l.sessionOf(ctx, k)
	}
	return asOf(w, l.Now()), found, err
}

// asOf shows work that is past its deadline as failed, whether or not a runner has said so.
func asOf(w kinds.Work, now time.Time) kinds.Work {
	if w.Start == nil || w.Ended() || now.Before(w.Deadline) {
		return w
	}
	d := &draft{Work: w, now: now}
	if d.expireApprovals(); isApproval(w) {
		d.end(d.Steps[0].Outcome)
	} else {
		d.giveUp(errTimedOut)
	}
	return d.Work
}
