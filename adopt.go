package mcpstate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/handrolled"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/internal/kinds"
)

// AdoptOptions qualify [Manager.Adopt]. Nil means the zero value.
type AdoptOptions struct {
	// SchemaVersion is that of the state in the file. The default is the file's
	// top-level "version", or 1 if it has none.
	SchemaVersion int

	_ incomparable.Mark
}

// Adopt makes the JSON file that a program kept before it used this package the
// first revision of a session, migrated and validated. It only reads the file.
//
// Call it at every start, before the session is written to, and do not go on after
// an error. It reports true once, however many processes call it. It does nothing
// if there is no file or if the session has had a state, so the file does not come
// back after a rollback, a delete or an expiry. So give an absolute path: a client may
// start a server in any folder, and a file that is found after a write comes too late.
//
// The session is this manager's. To give the state to a user who signs in, call Adopt
// on the manager from [Manager.ForOwner].
func (m *Manager[T]) Adopt(ctx context.Context, session, path string, opts *AdoptOptions) (adopted bool, err error) {
	ctx, op := m.scope.begin(ctx, "Adopt", session)
	defer op.end(&err)
	s, err := m.scope.session(session)
	version := orZero(opts).SchemaVersion
	switch {
	case err != nil:
		return false, err
	case path == "":
		return false, invalid("the path of the file to adopt is empty")
	case version < 0:
		return false, invalid("there is no schema version %d; state starts at version 1", version)
	}
	if marked, err := kinds.Adopted(ctx, s.store, s.key); marked || err != nil {
		return false, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	meta, _, err := s.journal.Peek(ctx, s.root)
	if err != nil {
		return false, err
	}
	if meta.Last == 0 {
		if adopted, err = m.adopt(ctx, s, path, version); err != nil {
			return false, fmt.Errorf("%s: %w", path, err)
		}
	}
	// The mark comes second. After a crash in between, the revision stops the next
	// call, which then writes the mark.
	return adopted, kinds.MarkAdopted(ctx, s.store, s.key)
}

var errHadState = errors.New("the session has had a state")

// adopt writes the file's state, unless the session has had a revision.
func (m *Manager[T]) adopt(ctx context.Context, s session, path string, version int) (bool, error) {
	file, err := s.readOldFile(path, version)
	if err != nil {
		return false, err
	}
	data, err := s.upgrade(file)
	if file.Member != "" && lacksField(err, file.Member) {
		// The store keeps the version from now on, so the type need not.
		if file.State, err = jsondoc.Merge(file.State, fmt.Appendf(nil, `{%q:null}`, file.Member)); err == nil {
			data, err = s.upgrade(file)
		}
	}
	if _, unfit := errors.AsType[*ValidationError](err); unfit {
		return false, fmt.Errorf("%w; nothing was stored, so correct the file or the state's type, and start again", err)
	} else if err != nil {
		return false, err
	}
	_, err = m.revise(ctx, s, stateWrite{
		request: request{"adopt"},
		opts:    &WriteOptions{Reasoning: "adopted from a file"},
		source:  &journal.Revision{Schema: file.Version},
		next: func(d *journal.Draft, current *journal.Revision) ([]byte, error) {
			if d.Last > 0 {
				return nil, errHadState
			}
			return m.complete(data, current)
		},
	})
	if errors.Is(err, errHadState) || errors.Is(err, ErrNewerSchema) {
		return false, nil // another process was first
	}
	return err == nil, err
}

func (e *engine) readOldFile(path string, version int) (handrolled.File, error) {
	input, err := os.Open(path)
	if err != nil {
		return handrolled.File{}, errors.Unwrap(err) // the caller names the path
	}
	defer input.Close()
	// This leaves room for indentation, and for UTF-16.
	limit := 8 * int64(min(max(e.limits.StateBytes, 1<<20), 1<<30))
	content, err := io.ReadAll(io.LimitReader(input, limit+1))
	if err != nil {
		return handrolled.File{}, err
	}
	if int64(len(content)) > limit {
		return handrolled.File{}, errkind.Errorf(ErrTooLarge, "the file is over the limit of %d bytes", limit)
	}
	file, err := handrolled.Parse(content, version, "AdoptOptions.SchemaVersion")
	if err != nil {
		return file, invalid("%v", err)
	}
	file.Version = cmp.Or(file.Version, 1)
	if err := e.checkVersion(file.Version); err != nil {
		return file, errkind.Errorf(ErrNewerSchema, "the file has schema version %d, and this program knows up to %d; add migrations, or set AdoptOptions.SchemaVersion",
			file.Version, e.plan.Version())
	}
	return file, nil
}

// upgrade returns a file's state as it would be stored today.
func (s *schema) upgrade(file handrolled.File) (json.RawMessage, error) {
	data := file.State
	if file.Version < s.plan.Version() {
		var err error
		if data, err = s.plan.Apply(data, file.Version); err != nil {
			return nil, err
		}
	}
	return s.accept(data)
}

// lacksField reports whether err says that the state's type, or that of a migration,
// has no top-level field of that name.
func lacksField(err error, name string) bool {
	var step interface{ UnknownFields() []string }
	if errors.As(err, &step) {
		return slices.Contains(step.UnknownFields(), name)
	}
	refused, ok := errors.AsType[*ValidationError](err)
	return ok && slices.ContainsFunc(refused.Problems, func(p Problem) bool {
		return p.Path == name && strings.HasPrefix(p.Message, "unknown field")
	})
}
