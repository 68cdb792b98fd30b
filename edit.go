package mcpstate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpstate/mcpstate/internal/backend"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/stream"
)

const editReasoning = "edited by hand"

// load returns the session's head, having adopted a person's edit if it can.
// If it cannot, rejected says why.
func (s session) load(ctx context.Context) (head *journal.Head, rejected, err error) {
	if head, err = s.journal.Load(ctx, s.root); err != nil {
		return nil, nil, err
	}
	edited, rejected := s.readEdit(head, s.now())
	if edited == nil {
		return head, rejected, nil
	}
	outcome, err := s.write(ctx, stream.RequestID{}, false, func(*journal.Draft) (uint64, error) { return 0, nil })
	switch {
	case errors.Is(err, ErrReentrant):
		return head, nil, nil // the update that is running will adopt it
	case errors.Is(err, backend.ErrOverQuota):
		return head, fmt.Errorf("%s: %w", head.Edit.Path, err), nil // it is adopted once there is room
	}
	return outcome.Head, nil, err
}

// readEdit returns the valid, new state that a person has saved in the
// session's file, or why the file cannot be used, or neither.
func (s session) readEdit(head *journal.Head, now time.Time) (edited *journal.Revision, rejected error) {
	if head.Edit.ID == "" {
		return nil, nil
	}
	if s.anyVersion || s.key.Name != s.name {
		return nil, fmt.Errorf("%s has an edit that only the program which owns the state can check", head.Edit.Path)
	}
	current, err := s.currentOf(head.State, now)
	if err == nil {
		edited, err = s.parseFile(head.Edit.Data, current)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", head.Edit.Path, err)
	}
	if current.Schema == edited.Schema && bytes.Equal(edited.Data, current.Data) {
		return nil, nil
	}
	return edited, nil
}

func (s session) parseFile(content []byte, current *journal.Revision) (*journal.Revision, error) {
	if err := s.checkVersion(current.Schema); err != nil {
		return nil, err
	}
	file, err := journal.ParseFile(content, current.Schema)
	if err != nil {
		return nil, s.conceal(err)
	}
	if file.Number != current.Number {
		return nil, errkind.Errorf(ErrConflict, `the edit is based on revision %d, but the current revision is %d; make it again, and leave "revision" as it is`,
			file.Number, current.Number)
	}
	if file.Schema < 1 {
		return nil, invalid("there is no schema version %d; state starts at version 1", file.Schema)
	}
	data, err := s.current(file)
	if err != nil {
		return nil, err
	}
	if data, err = s.accept(data); err != nil {
		return nil, err
	}
	return &journal.Revision{Schema: s.versionAfter(file), Data: data}, nil
}
