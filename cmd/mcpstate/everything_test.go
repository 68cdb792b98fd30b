package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/testkit/deployer"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/task"
)

// secret is in every name and text that a sealed store promises to hide.
const secret = "zebrafish"

var (
	padding    = strings.Repeat(secret, 10_000) // enough for a state to be stored as deltas
	keyedWrite = &mcpstate.WriteOptions{IdempotencyKey: secret, Reasoning: secret}
)

type dossier struct {
	Padding string              `json:"padding"`
	Files   []mcpstate.Artifact `json:"files"`
	N       int                 `json:"n"`
}

func (s shell) manager() *mcpstate.Manager[dossier] {
	states, err := mcpstate.Open[dossier](s.Context(), s.url, nil)
	noError(s, err)
	s.Cleanup(func() { states.Close() })
	return states.ForActor(secret)
}

func countUp(d *dossier) (json.RawMessage, error) {
	d.N++
	return json.Marshal(fmt.Sprint(secret, d.N))
}

// fillWithEverything gives the session "s" a stream of every kind. It returns the ID of a task
// that waits for approval, and the file that the session adopted.
func (s shell) fillWithEverything() (waiting, adopted string) {
	ctx, states := s.Context(), s.manager()
	adopted = s.file(secret+".json", `{"padding":"`+padding+`"}`)
	_, err := states.Adopt(ctx, "s", adopted, nil)
	noError(s, err)
	for _, scope := range []memory.Scope{memory.ScopeSession, memory.ScopeOwner} {
		file, err := states.SaveArtifact(ctx, "s", secret, strings.NewReader(padding),
			&mcpstate.SaveArtifactOptions{Scope: scope, MIMEType: "text/" + secret, IdempotencyKey: secret})
		noError(s, err)
		_, err = states.Update(ctx, "s", func(d *dossier) error { d.Files = append(d.Files, file); return nil }, nil)
		noError(s, err)
		_, err = states.Ingest(ctx, "s", secret+".md", []byte("# Care\n\nFeed the "+secret), &mcpstate.IngestOptions{Scope: scope, Tags: []string{secret}})
		noError(s, err)
	}
	_, _, err = states.UpdateWithReply(ctx, "s", countUp, keyedWrite)
	noError(s, err)
	_, err = states.CreateCheckpoint(ctx, "s", secret, nil)
	noError(s, err)
	_, err = states.AddTurn(ctx, "s", mcpstate.Turn{Input: secret}, nil)
	noError(s, err)
	_, err = task.Once(ctx, states, "s", secret, func(context.Context, string) (string, error) { return padding, nil }, nil)
	noError(s, err)
	noError(s, task.WithLease(ctx, states, secret, func(context.Context, uint64) error { return nil }, nil))

	server := deployer.Start(s, states.JSON(), "")
	defer server.Close()
	_, err = server.Mail("s", secret)
	noError(s, err)
	server.Delete("s")
	waiting = server.Deploy("s", secret)
	_, err = states.Update(ctx, "s", func(d *dossier) error { d.N++; return nil }, nil)
	noError(s, err)
	return waiting, adopted
}

// hasItsFiles requires the artifacts that a session's state refers to, and its documents.
func (s shell) hasItsFiles(session string) {
	s.Helper()
	states := s.manager()
	snap, err := states.Read(s.Context(), session)
	noError(s, err)
	if snap.State.Padding != padding || len(snap.State.Files) != 2 {
		s.Fatalf("the state has %d bytes of padding and the files %v", len(snap.State.Padding), snap.State.Files)
	}
	for _, file := range snap.State.Files {
		_, reader, err := states.OpenArtifact(s.Context(), session, file.Name, &mcpstate.ArtifactOptions{Version: file.Version, Scope: file.Scope})
		noError(s, err)
		content, err := io.ReadAll(reader)
		noError(s, err)
		noError(s, reader.Close())
		if string(content) != padding {
			s.Errorf("the file of the %s has %d other bytes", file.Scope, len(content))
		}
		chunks, err := states.Document(s.Context(), session, secret+".md", &mcpstate.DocumentOptions{Scope: file.Scope})
		noError(s, err)
		contains(s, fmt.Sprint(chunks), "Feed the")
	}
}

// goesOn requires the waiting task to end once it is approved, and nothing else to happen twice.
func (s shell) goesOn(waiting, adopted string) {
	s.Helper()
	ctx, states := s.Context(), s.manager()
	if again, err := states.Adopt(ctx, "s", adopted, nil); again || err != nil {
		s.Errorf("the file was adopted again: %t, %v", again, err)
	}
	if reply, _, err := states.UpdateWithReply(ctx, "s", countUp, keyedWrite); err != nil || string(reply) != `"`+secret+`1"` {
		s.Errorf("the repeat of a write got %s, %v", reply, err)
	}
	result, err := task.Once(ctx, states, "s", secret, func(context.Context, string) (string, error) { return "again", nil }, nil)
	if err != nil || result != padding {
		s.Errorf("the repeat of a step got %.20q, %v", result, err)
	}
	server := deployer.Start(s, states.JSON(), "")
	defer server.Close()
	_, err = server.Mail("s", secret)
	noError(s, err)
	s.do("task", "approve", waiting, "--yes", "--by", secret)
	contains(s, server.End(waiting), "completed: shipped")
	if n := server.Effects.Load(); n != 1 {
		s.Errorf("there were %d effects, and only the last step was left", n)
	}
}

func TestEveryKindOfStreamSurvivesEveryMaintenance(t *testing.T) {
	dir := t.TempDir()
	source := shell{T: t, url: "sealed:file:" + dir}
	oldKeys, newKeys := source.do("keygen"), source.do("keygen")
	t.Setenv("MCPSTATE_KEYS", oldKeys)
	waiting, adopted := source.fillWithEverything()
	noError(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(secret)) || strings.Contains(path, secret) {
			t.Errorf("%s gives the secret away", path)
		}
		return err
	}))

	for name, journey := range map[string]func(to shell) shell{
		"new keys": func(to shell) shell {
			to.url = "sealed:" + to.url
			to.do("copy", source.url, to.url, "--to-keys", to.file("keys", newKeys))
			to.Setenv("MCPSTATE_KEYS", newKeys)
			return to
		},
		"export": func(to shell) shell {
			to.typing(source.do("export")).do("import", "-")
			return to
		},
		"export in format 1": func(to shell) shell {
			to.typing(source.do("export", "--format-version", "1")).do("import", "-")
			return to
		},
		"repair": func(to shell) shell {
			to.do("copy", source.url, to.url)
			to.damage("local/default/sessions/s", func(r *store.Record) { r.Meta[30]++ })
			contains(to, to.do("check", "repair", "--keep", to.TempDir(), "--yes"), "lost: revision 5")
			return to
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := journey(newShell(t))
			s.do("sweep", "--grace", "1ns")
			contains(t, s.do("check"), "0 problems")
			s.hasItsFiles("s")
			s.goesOn(waiting, adopted)
			s.do("fork", "s", "fork")
			s.do("delete", "s", "--yes")
			s.do("sweep", "--grace", "1ns")
			s.hasItsFiles("fork")
			contains(t, s.do("check"), "0 problems")
		})
	}
}
