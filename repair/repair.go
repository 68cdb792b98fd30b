// Package repair mends a damaged store. It leaves every session working, with all
// its intact revisions, checkpoints, turns, traces and memories under the numbers
// that they had, and keeps the damaged bytes in a folder.
//
//	steps, err := repair.Plan(ctx, st, nil) // changes nothing
//	steps, err = repair.Run(ctx, st, "damaged", nil)
//
// Stop the programs that use the store first: a stream is absent while it is being
// replaced. If one writes all the same, or the repair is cut off, nothing intact is
// lost, and the next run finishes the work. See docs/damage.md.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/verify"
	"github.com/mcpstate/mcpstate/store"
)

// Options qualify a repair. Nil means the zero value.
type Options struct {
	// Owner, if set, limits the repair to one owner.
	Owner string
	// Name, if set, limits it to the state type with that mcpstate.Options.Name.
	Name string

	_ incomparable.Mark
}

// A Step is one thing that a repair does. Its texts may hold stored names, so escape
// them for a terminal.
type Step struct {
	Key    string   `json:"key"` // of the stream; empty for the store's own structure
	Action string   `json:"action"`
	Lost   []string `json:"lost,omitempty"` // what cannot be recovered
	Kept   string   `json:"kept,omitzero"`  // the folder that has the damaged bytes, after Run
}

// Plan returns the steps that [Run] would take, and writes nothing. If the store's own
// structure is damaged, Run may find more once it has mended that.
//
// The error names the streams that cannot be mended, such as those of a newer format
// or under another encryption key. The steps are valid beside it.
func Plan(ctx context.Context, st store.Store, opts *Options) ([]Step, error) {
	return (&repairer{store: st, options: *cmp.Or(opts, &Options{}), dry: true}).repair(ctx)
}

// Run repairs a store, and returns the steps that it took. It keeps the damaged
// bytes below the folder dir, which it makes if it needs it. They are as they were
// stored, so those of an encrypted store stay encrypted. Errors are as for [Plan].
//
// A store of your own that wraps another hides the means to remove a stream whose
// head is damaged, so pass the one that [store.Open] returned.
func Run(ctx context.Context, st store.Store, dir string, opts *Options) ([]Step, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: a repair needs a folder for the damaged bytes", store.ErrInvalid)
	}
	return (&repairer{store: st, options: *cmp.Or(opts, &Options{}), dir: dir}).repair(ctx)
}

type repairer struct {
	store   store.Store
	options Options
	dir     string
	dry     bool

	problems []verify.Finding  // as of the last check
	tried    map[keys.Key]bool // the side streams that it has mended, or failed to
	steps    []Step
	failures []error
}

func (r *repairer) repair(ctx context.Context) ([]Step, error) {
	if r.store == nil {
		return nil, fmt.Errorf("%w: the store is nil", store.ErrInvalid)
	}
	r.tried = map[keys.Key]bool{}
	err := r.takeSteps(ctx)
	for _, f := range r.problems {
		if cause := unmendable[f.Kind]; cause != nil {
			r.failures = append(r.failures, errkind.Errorf(cause, "%s was left as it is: %s; %s", f.Key, f.What, f.Recovery))
		}
	}
	return r.steps, errors.Join(append(r.failures, err)...)
}

func (r *repairer) takeSteps(ctx context.Context) error {
	if err := r.mendStructure(ctx); err != nil {
		return err
	}
	if err := r.check(ctx); err != nil {
		return err
	}
	// Each phase can bring work for the next to light: side streams can be judged
	// only once their root is readable, and the content of artifacts once their index is.
	for _, phase := range []func(context.Context, verify.Finding, keys.Key) error{r.resume, r.mendRoot, r.mendSideStream, r.adopt, r.mendSideStream} {
		before := len(r.steps)
		for _, f := range r.problems {
			if k, ours := keys.Parse(f.Key); ours {
				if err := r.note(k, phase(ctx, f, k)); err != nil {
					return err
				}
			}
		}
		if len(r.steps) > before && !r.dry {
			if err := r.check(ctx); err != nil {
				return err
			}
		}
	}
	return r.restoreSchedule(ctx)
}

// restoreSchedule writes the entries of the tasks again. A repair removes damaged ones,
// and a runner removes those of a session that has lost its root.
func (r *repairer) restoreSchedule(ctx context.Context) error {
	if r.dry || len(r.steps) == 0 {
		return nil
	}
	selection := keys.Selection{Owner: r.options.Owner, Name: r.options.Name}
	for k, err := range kinds.WorkKeys(ctx, r.store, selection.Prefix()) {
		if err == nil && selection.Has(k) {
			err = kinds.Reschedule(ctx, r.store, k, time.Now().UTC())
		}
		// A log that cannot be read has been reported with the other problems.
		if err != nil && !verify.IsUnreadable(err) {
			return err
		}
	}
	return nil
}

// unmendable are the problems of data that is probably intact.
var unmendable = map[verify.Kind]error{verify.NewerFormat: store.ErrNewerFormat, verify.Unreadable: store.ErrDenied}

// check finds the store's problems.
func (r *repairer) check(ctx context.Context) error {
	r.problems = nil
	_, err := verify.Store(ctx, r.store, verify.Options{Owner: r.options.Owner, Name: r.options.Name}, func(f verify.Finding) {
		if f.Kind.IsProblem() {
			r.problems = append(r.problems, f)
		}
	})
	if r.dry && r.hasStep("") && errors.Is(err, store.ErrDamaged) {
		return nil // the rest can be planned only once the structure is mended
	}
	return err
}

func (r *repairer) hasStep(key string) bool {
	return slices.ContainsFunc(r.steps, func(s Step) bool { return s.Key == key })
}

// note records what went wrong with one stream, and returns an error that should
// end the repair.
func (r *repairer) note(k keys.Key, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("repair %s: %w", k, err)
	if !verify.IsUnreadable(err) && !errors.Is(err, store.ErrConflict) {
		return err
	}
	r.failures = append(r.failures, err)
	return nil
}

func (r *repairer) mendStructure(ctx context.Context) error {
	salvager := backend.SalvagerOf(r.store)
	faults, err := salvager.CheckStructure(ctx)
	if err != nil || len(faults) == 0 {
		return err
	}
	step := Step{Action: "rebuild the store's own structure"}
	if !r.dry {
		if step.Kept, err = r.newFolder("structure"); err != nil {
			return err
		}
		if step.Lost, err = salvager.Rebuild(ctx, step.Kept); err != nil {
			return fmt.Errorf("rebuild the store's structure: %w", err)
		}
	}
	r.steps = append(r.steps, step)
	return nil
}

// newFolder makes a durable, private folder for some damaged bytes.
func (r *repairer) newFolder(what string) (string, error) {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(r.dir, what+"-")
	if err != nil {
		return "", err
	}
	return dir, errors.Join(backend.SyncFolder(r.dir), backend.SyncFolder(filepath.Dir(filepath.Clean(r.dir))))
}

// setAside moves a stream out of the store, and returns the folder that has it.
func (r *repairer) setAside(ctx context.Context, k keys.Key, headID string) (dir string, err error) {
	name := "stream" // a name from the store may not suit a folder
	if kind := kinds.Of(k); slices.ContainsFunc(kinds.All, func(known kinds.Kind) bool { return known.Name == kind.Name }) {
		name = kind.Name
	}
	if dir, err = r.newFolder(name); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(dir, "key.txt"), []byte(k.String()+"\n"), 0o600); err != nil {
		return "", err
	}
	return dir, backend.SalvagerOf(r.store).SetAside(ctx, k.String(), headID, dir)
}
