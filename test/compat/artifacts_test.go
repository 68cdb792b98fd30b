package compat

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
)

func (w *world) save(m *mcpstate.Manager[state], session, name, content string, opts *mcpstate.SaveArtifactOptions) uint64 {
	w.Helper()
	return must(m.SaveArtifact(w.ctx, session, name, strings.NewReader(content), opts))(w).Version
}

// content returns an artifact's bytes, which must match its digest.
func (w *world) content(m *mcpstate.Manager[state], session, name string, opts *mcpstate.ArtifactOptions) string {
	w.Helper()
	artifact, reader, err := m.OpenArtifact(w.ctx, session, name, opts)
	ok(w, err)
	defer reader.Close()
	content := must(io.ReadAll(reader))(w)
	want(w, artifact.SHA256, fmt.Sprintf("%x", sha256.Sum256(content)))
	return string(content)
}

// twoChunks is the content of an artifact that needs a second record. The encrypted
// fixture goes without, since there it would not compress.
func (w *world) twoChunks() string {
	if strings.Contains(w.Name(), "/sealed") {
		return "end"
	}
	return strings.Repeat("z", 1<<20) + "end"
}

var keyedSave = &mcpstate.SaveArtifactOptions{MIMEType: "text/markdown", IdempotencyKey: "save"}

// fillArtifacts leaves each kind of entry in a session's index, a fork of that, and an
// owner's index.
func (w *world) fillArtifacts() {
	ctx, m := w.ctx, w.crew("artifacts")
	w.save(m, "files", "notes", "# First", keyedSave)
	w.save(m, "files", "notes", "\xff\x00", nil)
	w.save(m, "files", "empty", "", nil)
	w.save(m, "files", "dropped", "soon gone", nil)
	must(m.DeleteArtifact(ctx, "files", "dropped", nil))(w)
	must(m.Fork(ctx, "files", &mcpstate.ForkOptions{Name: "forked"}))(w)
	w.save(m, "files", "large", w.twoChunks(), nil)

	// The store goes away during an upload, which stays in the index.
	doomed, die := w.mortal()
	die("/artifact-")
	if _, err := must(w.manager(doomed, "artifacts").ForOwner("crew"))(w).SaveArtifact(ctx, "files", "abandoned", strings.NewReader("half"), nil); err == nil {
		w.Fatal("the upload was meant to fail")
	}

	// An index gets a floor only after 1,000 names are deleted, so that record is made directly.
	w.save(m, "", "logo", "shared", &mcpstate.SaveArtifactOptions{Scope: memory.ScopeOwner})
	const index = "@crew/artifacts/artifacts"
	head := must(stream.Peek(ctx, w.store, index))(w)
	meta := must(stream.MetaOf[kinds.ArtifactMeta](head))(w)
	meta.Tag, meta.Floor, meta.Drops = kinds.RandomName(), 40, nil
	floor := must(kinds.ArtifactRecords(meta, head.Seq, nil))(w)[0].Renamed("")
	ok(w, w.store.Append(ctx, index, head.ID, []store.Record{stream.Wrap(floor)}, store.Prune{}))
}

func (w *world) expectArtifacts() {
	ctx, m := w.ctx, w.crew("artifacts")
	want(w, "empty 1 0 true 03:30; notes 2 2 false 03:30; notes 1 7 true 03:30",
		each(collect(w, m.Artifacts(ctx, "forked", &mcpstate.ArtifactsOptions{AllVersions: true})), func(a mcpstate.Artifact) []any {
			return []any{a.Name, a.Version, a.Size, a.Text, stamp(a.Time)}
		}))
	for _, session := range []string{"files", "forked"} {
		want(w, `["# First" "\xff\x00" ""]`, fmt.Sprintf("%q", []string{
			w.content(m, session, "notes", &mcpstate.ArtifactOptions{Version: 1}), w.content(m, session, "notes", nil), w.content(m, session, "empty", nil),
		}))
	}
	want(w, "large true", "large", w.content(m, "files", "large", nil) == w.twoChunks())
	for _, name := range []string{"dropped", "abandoned"} {
		_, _, err := m.OpenArtifact(ctx, "files", name, nil)
		want(w, name+" true", name, errors.Is(err, mcpstate.ErrNotFound))
	}
	repeated := must(m.SaveArtifact(ctx, "files", "notes", strings.NewReader("# First"), keyedSave))(w)
	want(w, "1 text/markdown 2", repeated.Version, repeated.MIMEType, w.save(m, "files", "dropped", "back", nil))
	want(w, "shared 41", w.content(m, "", "logo", &mcpstate.ArtifactOptions{Scope: memory.ScopeOwner}),
		w.save(m, "", "icon", "new", &mcpstate.SaveArtifactOptions{Scope: memory.ScopeOwner}))
}
