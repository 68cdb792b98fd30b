package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/internal/verify"
	"github.com/mcpstate/mcpstate/store"
)

// Test for these errors with [errors.Is].
var (
	// ErrOccupied means that the destination has other data under a session's
	// name, which is left as it is.
	ErrOccupied = errors.New("the destination has different data")

	// ErrSourceChanged means that the source was written to while it was read.
	ErrSourceChanged = errors.New("the source changed")

	// ErrLeftOut means that a transfer ran to its end without some sessions, or
	// without their damaged records. The error names them, and matches their causes too.
	ErrLeftOut = errors.New("some sessions, or parts of them, were left out")

	// ErrSameStore refuses a copy whose source and destination are one store.
	ErrSameStore = errors.New("the source and the destination are the same store")
)

// Options qualify a transfer. Nil means the zero value.
type Options struct {
	// Owner, if set, limits the transfer to one owner.
	Owner string
	// Name, if set, limits it to the state type with that mcpstate.Options.Name.
	Name string
	// FormatVersion 1 writes only what the first release can read. A session that has
	// revisions stored as changes gets them whole instead, as many as fit in 64 MiB,
	// which is what that release keeps by default. The default, 2, changes nothing.
	FormatVersion int
	// Progress, if set, is called after each session, on the caller's goroutine.
	// The total is 0 in an export, which does not count ahead.
	Progress func(done, total int)
}

// A Report counts the sessions of a transfer. It is valid beside an error too.
// Sessions that have ended are moved but not counted.
type Report struct {
	Written   int // stored and read back, or exported
	Unchanged int // the destination had them, with the same bytes
	Removed   int // from the destination of a copy, because the source deleted them
	Kept      int // only in the destination of a copy, and not from this source
	Failed    int // left out; the error names the first 100
	Damaged   int // among those written or unchanged: moved without their damaged records

	// Shortened counts the sessions whose oldest revisions did not fit, under
	// [Options.FormatVersion] 1.
	Shortened int

	Missing int // from the file of an import, because its export left them out, or parts of them
	Foreign int // keys of the source that are not mcpstate's, and were left out
	// Edits are the paths of the first 100 hand edits to a source's state.json
	// that no program has adopted yet. They are not moved.
	Edits []string
}

const maxListed = 100

// A run is what the three transfers have in common.
type run struct {
	Report
	selection     keys.Selection
	formatVersion int
	progress      func(done, total int)
	done, total   int
	failures      []error
}

func (o *Options) check() error {
	if err := stream.CheckVersion(cmp.Or(o, &Options{}).FormatVersion); err != nil {
		return fmt.Errorf("%w: Options.FormatVersion: %w", store.ErrInvalid, err)
	}
	return nil
}

func newRun(opts *Options) *run {
	o := cmp.Or(opts, &Options{})
	return &run{selection: keys.Selection{Owner: o.Owner, Name: o.Name}, formatVersion: o.FormatVersion, progress: o.Progress}
}

// sessionErrors concern one session, so the run goes on to the next.
var sessionErrors = []error{ErrOccupied, ErrSourceChanged, store.ErrDamaged, store.ErrNewerFormat, store.ErrDenied, store.ErrInvalid, store.ErrConflict}

// note records what went wrong with one session, if anything did. It returns the
// errors that should end the run.
func (r *run) note(k keys.Key, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", k.Describe(), err)
	if !slices.ContainsFunc(sessionErrors, func(cause error) bool { return errors.Is(err, cause) }) {
		return err
	}
	r.Failed++
	r.list(err)
	return nil
}

func (r *run) list(err error) {
	if len(r.failures) < maxListed {
		r.failures = append(r.failures, err)
	}
}

// step notes the outcome of one session, and reports the progress.
func (r *run) step(k keys.Key, err error) error {
	if err := r.note(k, err); err != nil {
		return err
	}
	r.done++
	if r.total > 0 {
		r.total = max(r.total, r.done)
	}
	if r.progress != nil {
		r.progress(r.done, r.total)
	}
	return nil
}

func (r *run) end(err error) (Report, error) {
	incomplete := r.Failed + r.Damaged
	if more := incomplete - len(r.failures); more > 0 {
		r.failures = append(r.failures, fmt.Errorf("and %d more", more))
	}
	if incomplete > 0 && (err == nil || errors.Is(err, ErrSourceChanged)) {
		r.failures = append(r.failures, fmt.Errorf("%w: %d in all", ErrLeftOut, incomplete))
	}
	return r.Report, errors.Join(append(r.failures, err)...)
}

// walk yields the selected keys of a store. A foreign key is the zero Key.
func (r *run) walk(ctx context.Context, st store.Store) iter.Seq2[keys.Key, error] {
	return func(yield func(keys.Key, error) bool) {
		for key, err := range stream.Keys(ctx, st, r.selection.Prefix(), "", store.MaxPage) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(keys.Key{}, err)
				return
			}
			k, ours := keys.Parse(key)
			if !ours {
				k = keys.Key{}
			}
			selected := r.selection.Has(k) || !ours && r.selection.Name == ""
			if selected && !yield(k, nil) {
				return
			}
		}
	}
}

// isMain reports whether k is the main stream of a bundle: a root or a shared stream.
func isMain(k keys.Key) bool {
	return k.Space != "" && k.Generation == "" && !kinds.Of(k).StaysInStore && !isContent(k)
}

// eachBundle reads the selected sessions of a store, one at a time.
func (r *run) eachBundle(ctx context.Context, from *retryingStore, use func(*bundle) error) error {
	var previous, lastMain keys.Key
	for k, err := range r.walk(ctx, from) {
		if err != nil {
			return err
		}
		if k.Space == "" {
			r.Foreign++
		}
		if k.Generation != "" && !kinds.Of(k).StaysInStore && k.SideStream(k.Generation, "") != previous.SideStream(previous.Generation, "") {
			previous = k
			if err := r.note(k, checkRooted(ctx, from, k)); err != nil {
				return err
			}
		}
		// Content leads to its index too, so that it is not passed over if that is missing.
		if index, isContent := kinds.IndexOf(k); isContent {
			k = index
		}
		if !isMain(k) || k == lastMain {
			continue
		}
		lastMain = k
		if err := r.step(k, r.useBundle(ctx, from, k, use)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) useBundle(ctx context.Context, from *retryingStore, k keys.Key, use func(*bundle) error) error {
	b, err := readBundle(ctx, from, k)
	if b == nil {
		return err
	}
	defer b.close()
	path, err := from.editedFile(ctx, k)
	if err != nil && !errors.Is(err, store.ErrDamaged) { // a damaged log cannot tell whether its file was edited
		return err
	}
	if path != "" && len(r.Edits) < maxListed {
		r.Edits = append(r.Edits, path)
	}
	if err := r.convert(b); err != nil {
		return err
	}
	return r.noteLosses(b, use(b))
}

// noteLosses reports what a bundle lacks, unless moving it failed with err, which it returns.
func (r *run) noteLosses(b *bundle, err error) error {
	if err == nil && len(b.losses) > 0 {
		r.Damaged++
		r.list(errkind.Errorf(store.ErrDamaged, "%s is damaged, and was moved without %s", b.main().key.Describe(), strings.Join(b.losses, "; ")))
	}
	return err
}

// checkRooted returns an error for a side stream whose root is lost, since no bundle
// will have it. An unreadable root is reported with its own bundle.
func checkRooted(ctx context.Context, from store.Store, k keys.Key) error {
	reach, err := kinds.ReachabilityOf(ctx, from, k, time.Now())
	if reach == kinds.Stranded {
		if _, err = from.Head(ctx, k.String(), store.AnyID); !errors.Is(err, store.ErrNotFound) {
			return errkind.Errorf(store.ErrDamaged, "its state stream is missing, so the rest of it was left out; run 'mcpstate check'")
		}
	}
	if verify.IsUnreadable(err) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
