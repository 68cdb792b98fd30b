package transfer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/deployer"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/task"
	"github.com/mcpstate/mcpstate/transfer"
)

func TestATaskGoesOnInTheStoreThatItWasMovedTo(t *testing.T) {
	serve := func(st store.Store) (*mcpstate.Manager[json.RawMessage], *deployer.Server) {
		states, err := mcpstate.New[json.RawMessage](st, nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { states.Close() })
		return states, deployer.Start(t, states, "alice")
	}
	ctx, source, copied, imported := t.Context(), memstore.New(), memstore.New(), memstore.New()
	states, server := serve(source)
	id, approval := server.Deploy("web", "eu"), server.Delete("web")
	_, err := server.Mail("web", "k")
	server.Close()
	// It is due when it is moved, so that only its entry in the schedule can wake it.
	err = errors.Join(err, task.Decide(ctx, states, id, task.Decision{Name: "ship", Approve: true, By: "dana"}))
	err = errors.Join(err, task.Decide(ctx, states, approval, task.Decision{Name: "delete_session", Approve: true, By: "dana"}))

	var file bytes.Buffer
	_, copyErr := transfer.Copy(ctx, source, copied, "source", nil)
	_, exportErr := transfer.Export(ctx, source, &file, &transfer.Options{Owner: "alice"})
	_, importErr := transfer.Import(ctx, &file, imported, nil)
	if err := errors.Join(err, copyErr, exportErr, importErr); err != nil {
		t.Fatal(err)
	}
	for how, st := range map[string]store.Store{"copy": copied, "import": imported} {
		_, server := serve(st)
		mailed, err := server.Mail("web", "k")
		if end := server.End(id); end != "completed: shipped image-7" || mailed != "mailed ops" || server.Effects.Load() != 1 {
			t.Errorf("after the %s, the task is %q and the mail %q (%v), with %d effects; want only the notification", how, end, mailed, err, server.Effects.Load())
		}
		if server.Delete("web") == "" {
			t.Errorf("the %s has an approval that the source can use too", how)
		}
	}
}

// once takes a step that lasts for a time, and reports whether it ran.
func once(m *manager, name string, lasts time.Duration) (ran bool) {
	must(task.Once(context.Background(), m, "main", name, func(context.Context, string) (string, error) {
		ran = true
		<-time.After(lasts)
		return name, nil
	}, &task.OnceOptions{TTL: time.Hour}))
	return ran
}

func TestASessionWithThousandsOfStepsMoves(t *testing.T) {
	const steps = 2400 // the IDs of their heads are over the limit of a record's Meta
	source, copied, imported := memstore.New(), memstore.New(), memstore.New()
	m := manage(t, source, options{})
	for i := range steps {
		once(m, fmt.Sprint(i), 0)
	}
	must(importAll(export(source), imported))
	must(copyAll(source, copied))
	wantSame(t, imported, source)
	wantSame(t, copied, source)

	_, err := transfer.Export(t.Context(), source, io.Discard, &transfer.Options{FormatVersion: 1})
	wantError(t, err, transfer.ErrLeftOut, "2301 more tasks, steps and versions of artifacts than the first release imports")

	// Only the receipt shows that nobody has written to any of them since.
	must(m.Delete(t.Context(), "main", nil))
	wantReport(t, must(copyAll(source, copied)), transfer.Report{Removed: 1})
}

func TestASecondCopyFollowsTheStepsOfTheSourceAndKeepsThoseOfTheDestination(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, copied := memstore.New(), memstore.New()
		m := manage(t, source, options{})
		once(m, "daily", time.Minute) // its renewals make its log longer than the next one
		once(m, "single", 0)
		must(copyAll(source, copied))
		<-time.After(2 * time.Hour)
		must(m.Sweep(t.Context()))
		once(m, "daily", 0)
		must(copyAll(source, copied))
		wantSame(t, copied, source)

		must(m.Delete(t.Context(), "main", nil))
		once(m, "daily", 0)
		must(copyAll(source, copied))
		wantSame(t, copied, source)

		once(manage(t, copied, options{}), "own", 0)
		_, err := copyAll(source, copied)
		wantError(t, err, transfer.ErrOccupied, "has records that the source lacks")
	})
}
