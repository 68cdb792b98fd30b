package compat

import (
	"archive/zip"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// A layout is the types of a record's Meta and Data. A part that is not our JSON has none.
type layout struct{ meta, data reflect.Type }

var (
	workLayout = layout{reflect.TypeFor[kinds.WorkMeta](), reflect.TypeFor[kinds.WorkData]()}
	layouts    = map[string]layout{
		kinds.State:           {meta: reflect.TypeFor[journal.Meta]()},
		kinds.Checkpoints:     {reflect.TypeFor[kinds.CheckpointMeta](), reflect.TypeFor[kinds.Directory]()},
		kinds.Turns:           {reflect.TypeFor[kinds.TurnMeta](), reflect.TypeFor[kinds.TurnData]()},
		kinds.TurnVectors:     {meta: reflect.TypeFor[kinds.MemoryMeta]()},
		kinds.Traces:          {reflect.TypeFor[kinds.TraceMeta](), reflect.TypeFor[kinds.TraceData]()},
		kinds.Replies:         {meta: reflect.TypeFor[kinds.ReplyMeta]()},
		kinds.Memories:        {reflect.TypeFor[kinds.MemoryMeta](), reflect.TypeFor[kinds.MemoryData]()},
		kinds.Artifacts:       {reflect.TypeFor[kinds.ArtifactMeta](), reflect.TypeFor[kinds.ArtifactEntry]()},
		kinds.ArtifactContent: {meta: reflect.TypeFor[kinds.ChunkMeta]()},
		kinds.Task:            workLayout,
		kinds.Step:            workLayout,
		kinds.Approval:        workLayout,
		kinds.Lease:           workLayout,
		kinds.Due:             {meta: reflect.TypeFor[kinds.Entry]()},
		kinds.Receipts:        {meta: reflect.TypeFor[kinds.Receipt]()},
	}
)

// One scenario fills the fixture of every backend, so one of them stands for all.
func TestTheNewestFixturesHoldEveryKindOfStreamAndEveryField(t *testing.T) {
	t.Parallel()
	if lacking := lackedBy(t, current); lacking != nil {
		t.Errorf("the fixtures of %s lack %q; add those to the scenario, and see docs/format.md", current, lacking)
	}
	// The first version's show that the test can fail.
	lacking := lackedBy(t, "v1")
	want(t, "true true false", slices.Contains(lacking, "the kind task"), slices.Contains(lacking, "Made.Actor"), slices.Contains(lacking, "Made.Size"))
}

// lackedBy returns the kinds that have no stream in a version's fixtures, and the fields
// that are set in no record.
func lackedBy(t *testing.T, version string) (lacking []string) {
	archive := must(zip.OpenReader(filepath.Join("testdata", version, "sqlite.zip")))(t)
	defer archive.Close()
	st, held := restoreSQLite(t, archive), census{}
	for _, kind := range kinds.All {
		if _, listed := layouts[kind.Name]; !listed {
			t.Errorf("the kind %s has no row in layouts", kind.Name)
		}
		held["the kind "+kind.Name] = false
	}
	for key, err := range stream.Keys(t.Context(), st, "", "", store.MaxPage) {
		ok(t, err)
		k, _ := keys.Parse(key)
		kind := kinds.Of(k).Name
		held["the kind "+kind] = true
		for r, err := range stream.Forward(t.Context(), st, key, 1, store.ReadOptions{}) {
			ok(t, err)
			held.addJSON(layouts[kind].meta, r.Meta)
			held.addJSON(layouts[kind].data, r.Data)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		if !held[name] {
			lacking = append(lacking, name)
		}
	}
	return lacking
}

// A census says of each kind and each field whether the fixtures hold it.
type census map[string]bool

// addJSON passes over text of another form, such as a vector among memories.
func (c census) addJSON(typ reflect.Type, text []byte) {
	if typ == nil {
		return
	}
	if value := reflect.New(typ); json.Unmarshal(text, value.Interface()) == nil {
		c.add(value)
	}
}

func (c census) add(v reflect.Value) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for _, element := range v.Seq2() {
			c.add(element)
		}
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for field, value := range v.Fields() {
			if field.IsExported() && !strings.HasPrefix(field.Tag.Get("json"), "-") {
				name := v.Type().Name() + "." + field.Name
				c[name] = c[name] || !value.IsZero()
				c.add(value)
			}
		}
	}
}
