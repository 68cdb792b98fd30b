package sealstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/memory"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/memstore"
	"github.com/mcpstate/mcpstate/store/sealstore"
	_ "github.com/mcpstate/mcpstate/store/sqlitestore"
	"github.com/mcpstate/mcpstate/store/storetest"
)

func TestConformance(t *testing.T) {
	for _, scheme := range []string{"sqlite", "file"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) func() store.Store {
				url, keys := "sealed:"+scheme+":"+filepath.Join(t.TempDir(), "state")+"?durability=relaxed", ring(t, keyA)
				return func() store.Store {
					st, err := sealstore.Open(t.Context(), url, keys, nil)
					must(t, err)
					return roomy{st, st.(store.Notifier)}
				}
			}, &storetest.Options{Slow: scheme == "file"})
		})
	}
}

// roomy lets the suite write its one Meta of store.MaxMetaBytes, by keeping the
// part beyond sealstore.MaxMetaBytes in tails.
type roomy struct {
	store.Store
	store.Notifier
}

var tails sync.Map // by record ID

func (s roomy) Append(ctx context.Context, key, prev string, records []store.Record, prune store.Prune) error {
	if len(records) == 1 && len(records[0].Meta) == store.MaxMetaBytes {
		r := records[0]
		tails.Store(key+r.ID+string(r.Meta[:16]), r.Meta[sealstore.MaxMetaBytes:])
		r.Meta = r.Meta[:sealstore.MaxMetaBytes]
		records = []store.Record{r}
	}
	return s.Store.Append(ctx, key, prev, records, prune)
}

func whole(key string, r store.Record) store.Record {
	if len(r.Meta) == sealstore.MaxMetaBytes {
		tail, _ := tails.Load(key + r.ID + string(r.Meta[:16]))
		r.Meta = append(r.Meta, tail.([]byte)...)
	}
	return r
}

func (s roomy) Head(ctx context.Context, key, known string) (store.Record, error) {
	head, err := s.Store.Head(ctx, key, known)
	return whole(key, head), err
}

func (s roomy) Read(ctx context.Context, key string, from uint64, opts store.ReadOptions) ([]store.Record, error) {
	page, err := s.Store.Read(ctx, key, from, opts)
	for i, r := range page {
		page[i] = whole(key, r)
	}
	return page, err
}

var keyA, keyB = sealstore.GenerateKey(), sealstore.GenerateKey()

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ring(t testing.TB, keys ...string) *sealstore.Ring {
	t.Helper()
	r, err := sealstore.ParseRing(strings.Join(keys, ","))
	must(t, err)
	return r
}

func seal(t testing.TB, inner store.Store, keys ...string) store.Store {
	t.Helper()
	st, err := sealstore.New(inner, ring(t, keys...))
	must(t, err)
	return st
}

// holding returns a store with one stream.
func holding(t testing.TB, key string, records ...store.Record) store.Store {
	t.Helper()
	st := memstore.New()
	must(t, st.Append(t.Context(), key, "", records, store.Prune{}))
	return st
}

func plain(seq uint64) store.Record {
	return store.Record{Seq: seq, ID: fmt.Sprint("id", seq), Meta: []byte("meta"), Data: []byte("data")}
}

// sealed returns a record as the backend sees it.
func sealed(t testing.TB, secret, key string, r store.Record) store.Record {
	t.Helper()
	inner := memstore.New()
	must(t, seal(t, inner, secret).Append(t.Context(), key, "", []store.Record{r}, store.Prune{}))
	raw, err := inner.Head(t.Context(), key, "")
	must(t, err)
	return raw
}

// wantOnly checks that err is want, and none of the package's other errors.
func wantOnly(t testing.TB, what string, err, want error) {
	t.Helper()
	for _, kind := range []error{want, sealstore.ErrNoKey, sealstore.ErrWrongKey, sealstore.ErrNotSealed, sealstore.ErrTampered, store.ErrDamaged} {
		if errors.Is(err, kind) != errors.Is(want, kind) {
			t.Errorf("%s: got %v, want %v", what, err, want)
			return
		}
	}
	if got := fmt.Sprint(err); strings.Contains(got, keyA[2:20]) || strings.Contains(got, keyB[2:20]) {
		t.Errorf("%s: a key is in %q", what, got)
	}
}

func TestAnyChangeOrMoveIsTampering(t *testing.T) {
	good := sealed(t, keyA, "k", plain(1))
	check := func(what, key string, change func(*store.Record)) {
		r := store.Record{Seq: good.Seq, ID: good.ID, Meta: bytes.Clone(good.Meta), Data: bytes.Clone(good.Data)}
		change(&r)
		st := seal(t, holding(t, key, r), keyB, keyA)
		_, err := st.Head(t.Context(), key, "")
		wantOnly(t, what, err, sealstore.ErrTampered)
		_, err = st.Read(t.Context(), key, 0, store.ReadOptions{})
		wantOnly(t, what, err, sealstore.ErrTampered)
	}
	for i := range good.Meta {
		check(fmt.Sprint("Meta byte ", i), "k", func(r *store.Record) { r.Meta[i] ^= 2 })
		if i >= len("\x00sealed") {
			check(fmt.Sprint("Meta cut to ", i), "k", func(r *store.Record) { r.Meta = r.Meta[:i] })
		}
	}
	for i := range good.Data {
		check(fmt.Sprint("Data byte ", i), "k", func(r *store.Record) { r.Data[i] ^= 2 })
		if i > 0 {
			check(fmt.Sprint("Data cut to ", i), "k", func(r *store.Record) { r.Data = r.Data[:i] })
		}
	}
	check("another stream", "l", func(*store.Record) {})
	check("another Seq", "k", func(r *store.Record) { r.Seq++ })
	check("another ID", "k", func(r *store.Record) { r.ID = "other" })
	check("a letter moved from the ID to the key", "ki", func(r *store.Record) { r.ID = r.ID[1:] })
	check("another record's Data", "k", func(r *store.Record) { r.Data = sealed(t, keyA, "k", plain(2)).Data })
	check("Meta as Data", "k", func(r *store.Record) { r.Data = r.Meta[16:] })
	check("Data as Meta", "k", func(r *store.Record) { r.Meta = slices.Concat(r.Meta[:16], r.Data) })
	check("Data in the clear", "k", func(r *store.Record) { r.Data = []byte("data") })
}

func TestEachMistakeHasItsOwnError(t *testing.T) {
	type project struct{ Name string }
	read := func(st store.Store) error {
		states, err := mcpstate.New[project](st, nil)
		must(t, err)
		defer states.Close()
		_, err = states.Update(t.Context(), "s", func(p *project) error { p.Name += "x"; return nil }, nil)
		return err
	}
	encrypted, open := memstore.New(), memstore.New()
	must(t, read(seal(t, encrypted, keyA)))
	must(t, read(open))
	for _, c := range []struct {
		st   store.Store
		want error
		text string
	}{
		{seal(t, encrypted, keyB), sealstore.ErrWrongKey, "sealed with key " + ring(t, keyA).String()},
		{encrypted, sealstore.ErrNoKey, "put sealed: before"},
		{seal(t, open, keyA), sealstore.ErrNotSealed, "without sealed:"},
	} {
		err := read(c.st)
		if wantOnly(t, c.text, err, c.want); !strings.Contains(fmt.Sprint(err), c.text) {
			t.Errorf("%v lacks %q", err, c.text)
		}
	}
	must(t, read(seal(t, encrypted, keyA))) // none of that did harm

	later := store.Record{Seq: 1, ID: "a", Meta: append([]byte("\x00sealed\x02"), make([]byte, 60)...)}
	_, err := seal(t, holding(t, "k", later), keyA).Head(t.Context(), "k", "")
	wantOnly(t, "a later version", err, store.ErrNewerFormat)
}

func TestAWrongKeyIsFoundAtOpening(t *testing.T) {
	for name, c := range map[string]struct {
		writers, ring []string // each writer makes one stream
		want          error
	}{
		"an empty store":         {nil, []string{keyB}, nil},
		"the right key":          {[]string{keyA}, []string{keyA}, nil},
		"a rotation":             {[]string{keyA}, []string{keyB, keyA}, nil},
		"a stream of a stranger": {[]string{keyB, keyA}, []string{keyA}, nil},
		"the wrong key":          {[]string{keyA, keyA}, []string{keyB}, sealstore.ErrWrongKey},
	} {
		url := "sealed:file:" + t.TempDir()
		for i, key := range c.writers {
			st, err := sealstore.Open(t.Context(), url, ring(t, key), nil)
			must(t, err)
			must(t, errors.Join(st.Append(t.Context(), fmt.Sprint("k", i), "", []store.Record{plain(1)}, store.Prune{}), st.Close()))
		}
		var log bytes.Buffer
		st, err := sealstore.Open(t.Context(), url, ring(t, c.ring...), &store.OpenOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		must(t, err)
		if err := sealstore.Verify(t.Context(), st); !errors.Is(err, c.want) || strings.Contains(log.String(), "wrong encryption key") != (c.want != nil) {
			t.Errorf("%s: Verify gave %v, and the log has %q", name, err, &log)
		}
		must(t, st.Close())
	}
}

func TestSweepWithoutTheKeyRemovesNothing(t *testing.T) {
	inner := memstore.New()
	manage := func(st store.Store) *mcpstate.Manager[map[string]int] {
		states, err := mcpstate.New[map[string]int](st, nil)
		must(t, err)
		t.Cleanup(func() { must(t, states.Close()) })
		return states
	}
	_, err := manage(seal(t, inner, keyA)).AddTurn(t.Context(), "s", mcpstate.Turn{Input: "hello"}, nil)
	must(t, err)
	for _, st := range []store.Store{inner, seal(t, inner, keyB)} {
		report, err := manage(st).Sweep(t.Context())
		if keys, _ := inner.Keys(t.Context(), "", "", 0); len(keys) != 2 {
			t.Errorf("a sweep (%+v, %v) left %q; want the session and its turns", report, err, keys)
		}
	}
}

func TestFirstKeyWritesAndAllRead(t *testing.T) {
	inner := holding(t, "k", sealed(t, keyA, "k", plain(1)))
	must(t, seal(t, inner, keyB, keyA).Append(t.Context(), "k", "id1", []store.Record{plain(2)}, store.Prune{}))
	for _, c := range []struct {
		keys []string
		from uint64
		want []store.Record
		err  error
	}{
		{[]string{keyA, keyB}, 1, []store.Record{plain(1), plain(2)}, nil},
		{[]string{keyB}, 2, []store.Record{plain(2)}, nil},
		{[]string{keyB}, 1, nil, sealstore.ErrWrongKey},
		{[]string{keyA}, 1, []store.Record{plain(1)}, nil}, // a page stops short of what it cannot open
		{[]string{keyA}, 2, nil, sealstore.ErrWrongKey},
	} {
		got, err := seal(t, inner, c.keys...).Read(t.Context(), "k", c.from, store.ReadOptions{})
		if !errors.Is(err, c.err) || !reflect.DeepEqual(got, c.want) {
			t.Errorf("ring %s from %d: got %v, %v", ring(t, c.keys...), c.from, got, err)
		}
	}
}

func TestOnlyAnIdenticalRecordSealsToTheSameBytes(t *testing.T) {
	a := sealed(t, keyA, "k", plain(1))
	if again := sealed(t, keyA, "k", plain(1)); !reflect.DeepEqual(a, again) {
		t.Error("a resent append differs")
	}
	edited := plain(1)
	edited.Data = []byte("date")
	for _, other := range []store.Record{sealed(t, keyA, "k", plain(2)), sealed(t, keyA, "l", plain(1)), sealed(t, keyB, "k", plain(1)), sealed(t, keyA, "k", edited)} {
		if bytes.Equal(a.Data[:24], other.Data[:24]) {
			t.Errorf("a nonce is repeated in %+v", other)
		}
	}
}

func TestMetaHasRoomForTheEnvelope(t *testing.T) {
	for size, want := range map[int]error{sealstore.MaxMetaBytes: nil, sealstore.MaxMetaBytes + 1: store.ErrInvalid} {
		err := seal(t, memstore.New(), keyA).Append(t.Context(), "k", "", []store.Record{{Seq: 1, ID: "a", Meta: make([]byte, size)}}, store.Prune{})
		if !errors.Is(err, want) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestNotifierPassesThroughAndEditableDoesNot(t *testing.T) {
	files, err := store.Open(t.Context(), "file:"+t.TempDir(), nil)
	must(t, err)
	st := seal(t, files, keyA)
	defer st.Close()
	_, editable := st.(store.Editable)
	editable = editable || store.OptionalOf(st).Editable != nil
	_, notifier := st.(store.Notifier)
	_, invented := seal(t, struct{ store.Store }{files}, keyA).(store.Notifier)
	if editable || !notifier || invented {
		t.Errorf("editable %t, notifier %t, notifier over a store without one %t", editable, notifier, invented)
	}
}

func TestSecretIsInNoFileAndNoLog(t *testing.T) {
	const marker = "xyzzy-marker"
	t.Setenv("MCPSTATE_KEYS", keyA)
	t.Setenv("MCPSTATE_KEYS_FILE", "")
	// Without encryption the same search must find it.
	for scheme, want := range map[string]bool{"sealed:file:": false, "sealed:sqlite:": false, "file:": true, "sqlite:": true} {
		ctx, dir := t.Context(), t.TempDir()
		log, err := os.Create(filepath.Join(dir, "log"))
		must(t, err)
		logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		states, err := mcpstate.Open(ctx, scheme+filepath.Join(dir, "state"), &mcpstate.Options[map[string]string]{Logger: logger})
		must(t, err)
		must(t, states.TraceCall(ctx, "s", mcpstate.Call{Tool: marker}, func(ctx context.Context) error {
			_, err := states.Write(ctx, "s", map[string]string{marker: marker}, &mcpstate.WriteOptions{Reasoning: marker, IdempotencyKey: marker})
			return err
		}))
		_, err = states.AddTurn(ctx, "s", mcpstate.Turn{Input: marker, Output: marker}, nil)
		must(t, err)
		_, err = states.CreateCheckpoint(ctx, "s", marker, nil)
		must(t, err)
		_, err = states.Remember(ctx, "s", memory.Memory{ID: marker, Text: marker, Tags: []string{marker}, Source: marker}, nil)
		must(t, err)
		_, err = states.Recall(ctx, "s", marker, nil) // which builds the index
		must(t, err)

		search := func(when string) {
			found := false
			must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				content, _ := os.ReadFile(path) // a temporary file may have gone
				found = found || bytes.Contains(content, []byte(marker)) || strings.Contains(path, marker)
				return nil
			}))
			if found != want {
				t.Errorf("%s %s: found is %t", scheme, when, found)
			}
		}
		search("while open")
		must(t, errors.Join(states.Close(), log.Close()))
		search("once closed")
	}
}

func FuzzOnlyWhatWasSealedOpens(f *testing.F) {
	good := sealed(f, goldenKey, "k", plain(1))
	f.Add(good.Meta, good.Data)
	f.Add([]byte("\x00sealed"), []byte{})
	f.Fuzz(func(t *testing.T, meta, data []byte) {
		r := plain(1)
		r.Meta, r.Data = meta[:min(len(meta), store.MaxMetaBytes)], data
		_, err := seal(t, holding(t, "k", r), goldenKey).Head(t.Context(), "k", "")
		genuine := bytes.Equal(meta, good.Meta) && (len(data) == 0 || bytes.Equal(data, good.Data))
		if (err == nil) != genuine {
			t.Errorf("%q, %q: %v", meta, data, err)
		}
		r.Meta = meta[:min(len(meta), sealstore.MaxMetaBytes)]
		back, err := seal(t, holding(t, "k", sealed(t, keyA, "k", r)), keyA).Head(t.Context(), "k", "")
		if err != nil || !bytes.Equal(back.Meta, r.Meta) || !bytes.Equal(back.Data, data) {
			t.Errorf("%+v came back as %+v, %v", r, back, err)
		}
	})
}

const goldenKey = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

// Stored records must open for good, so the format cannot drift. These bytes
// were computed by a separate program, from the format in doc.go.
func TestFormatIsStable(t *testing.T) {
	const (
		meta = "007365616c6564016c0bc74e7e2438b0ad653240f335acd39c0b8be9858b2f9f543e45f700ada6c498ecbb083c0c6c4687013f47380e3891a0192416"
		data = "fc0013da4c2e2fbb346085addda89dd0c16d17e938f53cfde058c94d07ab3289006e88cc2093ff27f911d48f"
	)
	if r := sealed(t, goldenKey, "k", plain(1)); fmt.Sprintf("%x", r.Meta) != meta || fmt.Sprintf("%x", r.Data) != data {
		t.Errorf("got %x and %x", r.Meta, r.Data)
	}
}

// BenchmarkRoundTrip writes and reads a record in memory, so that the
// difference is the cost of encryption.
func BenchmarkRoundTrip(b *testing.B) {
	for _, size := range []int{1 << 10, 1 << 20} {
		for i, st := range []store.Store{memstore.New(), seal(b, memstore.New(), keyA)} {
			b.Run(fmt.Sprintf("%dKiB/%s", size>>10, []string{"plain", "sealed"}[i]), func(b *testing.B) {
				records := []store.Record{{Seq: 1, ID: "a", Meta: make([]byte, 200), Data: make([]byte, size)}}
				for b.Loop() {
					appendErr := st.Append(b.Context(), "k", "", records, store.Prune{})
					_, headErr := st.Head(b.Context(), "k", "")
					if err := errors.Join(appendErr, headErr, st.Delete(b.Context(), "k", "a")); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
