package transfer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/internal/testkit"
	"github.com/mcpstate/mcpstate/internal/testkit/hookstore"
	"github.com/mcpstate/mcpstate/internal/verify"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/transfer"
)

var bothScopes = []memory.Scope{memory.ScopeSession, memory.ScopeOwner}

func noise(seed byte, size int) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{seed}), int64(size))
}

func saveArtifact(m *manager, scope memory.Scope, name string, content io.Reader) mcpstate.Artifact {
	return must(m.SaveArtifact(context.Background(), "s", name, content, &mcpstate.SaveArtifactOptions{Scope: scope}))
}

func deleteArtifact(m *manager, scope memory.Scope, name string) {
	must(m.DeleteArtifact(context.Background(), "s", name, &mcpstate.ArtifactOptions{Scope: scope}))
}

// artifactsIn reads every version that a store lists, and returns them by name and version.
func artifactsIn(t *testing.T, st store.Store, scope memory.Scope) map[string]string {
	m, found := manage(t, st, options{}), map[string]string{}
	for _, a := range all(m.Artifacts(t.Context(), "s", &mcpstate.ArtifactsOptions{Scope: scope, AllVersions: true})) {
		_, content, err := m.OpenArtifact(t.Context(), "s", a.Name, &mcpstate.ArtifactOptions{Scope: scope, Version: a.Version})
		found[fmt.Sprint(a.Name, a.Version)] = string(must(io.ReadAll(must(content, err))))
	}
	return found
}

func wantNoProblems(t *testing.T, st store.Store) {
	t.Helper()
	must(verify.Store(t.Context(), st, verify.Options{}, func(f verify.Finding) {
		if f.Kind.IsProblem() {
			t.Errorf("check finds %+v", f)
		}
	}))
}

func TestArtifactsMoveBetweenBackends(t *testing.T) {
	testkit.Each(t, func(t *testing.T, b testkit.Backend) {
		from, between, imported := memstore.New(), open(t, b.URL(t)), memstore.New()
		m := manage(t, from, options{})
		for _, scope := range bothScopes {
			for i, size := range []int{0, 7, 2*kinds.ChunkBytes + 1, 9} {
				saveArtifact(m, scope, "a", noise(byte(i), size))
			}
			saveArtifact(m, scope, "doomed", strings.NewReader(forgotten))
		}
		must(m.Remember(t.Context(), "", memory.Memory{Text: "follows the artifacts in a file"}, ownerScope))
		wantReport(t, must(copyAll(from, between)), transfer.Report{Written: 3})
		wantReport(t, must(copyAll(from, between)), transfer.Report{Unchanged: 3})
		for _, scope := range bothScopes {
			deleteArtifact(m, scope, "doomed")
			saveArtifact(m, scope, "b", strings.NewReader(`{"json":true}`))
		}
		wantReport(t, must(copyAll(from, between)), transfer.Report{Written: 2, Unchanged: 1})
		file := export(between)
		wantReport(t, must(importAll(file, imported)), transfer.Report{Written: 3})
		wantReport(t, must(importAll(file, imported)), transfer.Report{Unchanged: 3})
		wantSame(t, between, from)
		wantSame(t, imported, from)
		wantNoProblems(t, between)
	})
}

// More streams than a receipt can list, or than a process may have files open for.
func TestASessionWithManyArtifactsMoves(t *testing.T) {
	from, copied, imported := memstore.New(), memstore.New(), memstore.New()
	m := manage(t, from, options{})
	for i := range 2500 {
		saveArtifact(m, "", "a", noise(byte(i), 1000+i%17))
	}
	must(copyAll(from, copied))
	must(importAll(export(copied), imported))
	wantSame(t, imported, from)
	_, err := transfer.Export(t.Context(), from, io.Discard, &transfer.Options{FormatVersion: 1})
	wantError(t, err, transfer.ErrLeftOut, "2402 more tasks, steps and versions of artifacts than the first release imports")
}

// A sweep finds the session live, and comes to its index between the two appends in
// which a second copy writes that again. A fork's index lists old content in its last records.
func TestASweepBesideACopyTakesNoneOfItsArtifacts(t *testing.T) {
	ctx, from, to := t.Context(), memstore.New(), memstore.New()
	m := manage(t, from, options{})
	for range store.MaxPage {
		must(m.SaveArtifact(ctx, "source", "a", strings.NewReader(""), nil))
	}
	must(m.SaveArtifact(ctx, "source", "last", strings.NewReader("content"), nil))
	must(m.Fork(ctx, "source", &mcpstate.ForkOptions{Name: "s"}))
	must(m.Delete(ctx, "source", nil))
	must(copyAll(from, to))
	saveArtifact(m, "", "new", strings.NewReader(""))

	onIndex := func(op hookstore.Op) bool { return strings.HasSuffix(op.Key, "/"+kinds.Artifacts) }
	copied, looks, appends := make(chan error, 1), 0, 0
	halfway, swept := make(chan struct{}), make(chan struct{})
	copier := hookstore.Wrap(to, func(_ context.Context, op hookstore.Op, do func() error) error {
		if op.Name == "Append" && onIndex(op) {
			if appends++; appends == 2 {
				close(halfway)
				<-swept
			}
		}
		return do()
	})
	must(manage(t, hookstore.Wrap(to, func(_ context.Context, op hookstore.Op, do func() error) error {
		if onIndex(op) {
			if looks++; looks == 1 {
				go func() { _, err := copyAll(from, copier); copied <- err }()
				<-halfway
			}
		}
		return do()
	}), options{}).Sweep(ctx))
	close(swept)
	wantError(t, <-copied, nil)
	wantSame(t, to, from)
}

func TestACopyFollowsTheDeletionOfAnOwnersArtifactsButNotTheirLoss(t *testing.T) {
	from, to := memstore.New(), memstore.New()
	m := manage(t, from, options{})
	saveArtifact(must(m.ForOwner("ann")), memory.ScopeOwner, "a", strings.NewReader("ann's"))
	for _, scope := range bothScopes {
		saveArtifact(m, scope, "a", strings.NewReader("local"))
	}
	must(copyAll(from, to))
	must(0, m.DeleteOwner(t.Context(), "ann"))
	intact := dumpOf(from)
	for key := range intact {
		if strings.HasSuffix(key, "/artifacts") {
			must(stream.Remove(t.Context(), from, key))
		}
	}
	_, err := copyAll(from, to)
	wantError(t, err, store.ErrDamaged, "keeps its earlier copy")
	wantSame(t, to, intact.store())
}

func TestAnotherOwnersIndexIsNotReplaced(t *testing.T) {
	from, to := memstore.New(), memstore.New()
	saveArtifact(manage(t, from, options{}), memory.ScopeOwner, "a", strings.NewReader("theirs"))
	saveArtifact(manage(t, to, options{}), memory.ScopeOwner, "a", strings.NewReader("ours"))
	before := dumpOf(to)
	_, err := copyAll(from, to)
	wantError(t, err, transfer.ErrOccupied)
	_, err = importAll(export(from), to)
	wantError(t, err, transfer.ErrOccupied)
	wantSame(t, to, before.store())
}

func TestACrashLeavesArtifactsWholeAndASweepTakesTheRest(t *testing.T) {
	from := memstore.New()
	m := manage(t, from, options{})
	for _, scope := range bothScopes {
		saveArtifact(m, scope, "kept", strings.NewReader("kept"))
		saveArtifact(m, scope, "doomed", strings.NewReader("doomed"))
	}
	old := dumpOf(from)
	for _, scope := range bothScopes {
		deleteArtifact(m, scope, "doomed")
		saveArtifact(m, scope, "new", strings.NewReader("new"))
	}
	allowed := []map[string]string{{}, {"kept1": "kept", "doomed1": "doomed"}, {"kept1": "kept", "new1": "new"}}
	for name, mv := range movesOf("", from, old) {
		for limit, crashed := 0, true; crashed; limit++ {
			for _, abandoned := range []bool{false, true} {
				to, writes := mv.start(), 0
				crashed = mv.run(t.Context(), hookstore.Wrap(to, func(_ context.Context, op hookstore.Op, do func() error) error {
					if op.Writes() {
						writes++
					}
					if writes > limit {
						return store.ErrClosed
					}
					return do()
				})) != nil
				wantNoProblems(t, to)
				now := time.Now()
				if abandoned {
					now = now.Add(kinds.ReceiptLease)
				}
				before := dumpOf(to)
				must(manage(t, to, options{Now: func() time.Time { return now }}).Sweep(t.Context()))
				listed := 0
				for _, scope := range bothScopes {
					got := artifactsIn(t, to, scope)
					if listed += len(got); !slices.ContainsFunc(allowed, func(want map[string]string) bool { return maps.Equal(got, want) }) {
						t.Fatalf("%s, after %d writes: the %s has %v", name, limit, scope, got)
					}
				}
				after := slices.Collect(maps.Keys(dumpOf(to)))
				if stored := strings.Count(strings.Join(after, " "), "/"+kinds.ContentPrefix); abandoned && stored != listed || !abandoned && len(after) != len(before) {
					t.Fatalf("%s, after %d writes: a sweep left %q for %d versions", name, limit, after, listed)
				}
				wantError(t, mv.run(t.Context(), to), nil)
				wantSame(t, to, from)
			}
		}
	}
}

// At each read of an export in turn, a writer replaces one artifact with another and
// refers to that from the state.
func TestArtifactsAreConsistentBesideAWriter(t *testing.T) {
	for _, scope := range bothScopes {
		for at, reached := 1, true; reached; at++ {
			from, to := memstore.New(), memstore.New()
			m := manage(t, from, options{})
			saveArtifact(m, scope, "kept", strings.NewReader("kept"))
			saveArtifact(m, scope, "old", strings.NewReader("old"))
			write(m, "s", `"kept1"`)
			calls := 0
			busy := hookstore.Wrap(from, func(_ context.Context, _ hookstore.Op, do func() error) error {
				if calls++; calls == at {
					saveArtifact(m, scope, "new", strings.NewReader("new"))
					deleteArtifact(m, scope, "old")
					write(m, "s", `"new1"`)
				}
				return do()
			})
			must(importAll(export(busy), to))
			reached = calls >= at
			got := artifactsIn(t, to, scope)
			var wanted string
			must(0, json.Unmarshal(must(manage(t, to, options{}).Read(t.Context(), "s")).State, &wanted))
			if len(got) != 2 || got[wanted] == "" && scope == memory.ScopeSession {
				t.Fatalf("with a write at call %d, the %s has %v, and the state refers to %s", at, scope, got, wanted)
			}
			calls = 0
			deleteArtifact(m, scope, "new")
			saveArtifact(m, scope, "old", strings.NewReader("old"))
			wantNoProblems(t, busy)
		}
	}
}

// With MCPSTATE_LONG it moves 1 GiB.
func TestArtifactsMoveInBoundedMemory(t *testing.T) {
	const versions = 16
	size := kinds.ChunkBytes
	if testkit.Long() {
		size = 1 << 30
	}
	ctx, dir := t.Context(), t.TempDir()
	from, copied, imported := open(t, "file:"+dir+"/from"), open(t, "sqlite:"+dir+"/copied"), open(t, "file:"+dir+"/imported")
	m := manage(t, from, options{})
	saved := saveArtifact(m, "", "large", noise(0, size))
	for i := range versions {
		saveArtifact(m, "", "a", noise(byte(i), kinds.ChunkBytes))
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	base, most := live(), int64(0)
	watch := func(st store.Store) store.Store {
		return hookstore.Wrap(st, func(_ context.Context, op hookstore.Op, do func() error) error {
			if op.Name == "Append" || op.Name == "Read" && st == copied {
				most = max(most, live()-base)
			}
			return do()
		})
	}
	must(copyAll(from, watch(copied)))
	file := must(os.Create(filepath.Join(dir, "export")))
	defer file.Close()
	must(transfer.Export(ctx, watch(copied), file, nil))
	must(file.Seek(0, io.SeekStart))
	must(transfer.Import(ctx, file, watch(imported), nil))
	got, content, err := manage(t, imported, options{}).OpenArtifact(ctx, "s", "large", nil)
	must(must(content, err).Seek(-10, io.SeekEnd))
	want := noise(0, size)
	must(io.CopyN(io.Discard, want, int64(size-10)))
	if t.Logf("it held at most %d MiB of heap", most>>20); most > 14<<20 || got != saved || !bytes.Equal(must(io.ReadAll(content)), must(io.ReadAll(want))) {
		t.Fatalf("%+v arrived as %+v", saved, got)
	}
}
