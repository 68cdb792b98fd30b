package mcpstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/incomparable"
	"github.com/mcpstate/mcpstate/internal/recall"
	"github.com/mcpstate/mcpstate/internal/recall/chunk"
	"github.com/mcpstate/mcpstate/internal/textfile"
	"github.com/mcpstate/mcpstate/memory"
)

const (
	documentEntries = 16     // a document may be this many times Limits.EntryBytes
	maxChunks       = 50_000 // in one document
)

// IngestOptions qualify [Manager.Ingest]. Nil means the zero value.
type IngestOptions struct {
	Scope          memory.Scope // as in MemoryOptions
	Tags           []string     // for every chunk
	IdempotencyKey string       // as in WriteOptions
}

// Ingested is what became of a document, which is now durable.
type Ingested struct {
	Chunks    int
	Unchanged bool // the scope had just these chunks already
	// Warning is as in Remembered, if any chunk has no vector yet. It also names
	// the tags of the front matter that were left out.
	Warning error
}

// Ingest cuts a file into chunks that recall finds and cites by name and heading.
// They replace, and erase, the chunks of an earlier document of that name.
//
// The name is only a label: nothing is opened. If it ends in .md, .markdown or
// .mdx the content is cut at its headings, and each chunk gains the tags of its
// front matter. Otherwise it is cut between paragraphs. The content is UTF-8, or
// UTF-16 with a byte-order mark, of up to 16 times [Limits.EntryBytes]. A change
// to fewer than 500 chunks is one atomic write; if a larger one fails, repeat it.
func (m *Manager[T]) Ingest(ctx context.Context, session, name string, content []byte, opts *IngestOptions) (_ Ingested, err error) {
	ctx, op := m.scope.begin(ctx, "Ingest", session)
	defer op.end(&err)
	o := orZero(opts)
	tags, err := m.scope.checkTags(o.Tags)
	limit := min(m.scope.limits.EntryBytes, 64<<20) * documentEntries
	if err := cmp.Or(err, checkDocumentName(name), checkSize("the document", len(content), limit)); err != nil {
		return Ingested{}, err
	}
	text, err := textfile.Decode(content)
	if err != nil {
		return Ingested{}, invalid("%s: %v", name, err)
	}
	cut := chunk.Text
	var leftOut error
	if slices.Contains([]string{".md", ".markdown", ".mdx"}, strings.ToLower(path.Ext(name))) {
		cut = chunk.Markdown
		tags, leftOut = m.scope.addOwnTags(tags, text)
	}
	var chunks []memory.Memory
	for _, c := range cut(text) {
		chunks = append(chunks, memory.Memory{Text: c.Text, Heading: c.Heading, Tags: tags})
	}
	if len(chunks) > maxChunks {
		return Ingested{}, errkind.Errorf(ErrTooLarge, "%s has %d sections, over the limit of %d; split the file", name, len(chunks), maxChunks)
	}
	place, err := m.scope.memories(ctx, session, o.Scope, len(chunks) > 0)
	if err != nil {
		return Ingested{}, err
	}
	changed, warning, err := m.scope.memoryStore.Ingest(ctx, place, name, chunks, m.scope.ownKey(o.IdempotencyKey))
	if err != nil {
		return Ingested{}, err
	}
	return Ingested{Chunks: len(chunks), Unchanged: !changed, Warning: errors.Join(warning, leftOut)}, nil
}

// addOwnTags adds those of a document's front matter to tags. A tag that does not fit
// is left out and named, since it is no reason to refuse the text.
func (e *engine) addOwnTags(tags []string, document []byte) (all []string, leftOut error) {
	own, unfit := chunk.Tags(document)
	for _, tag := range own {
		switch {
		case slices.Contains(tags, tag):
		case len(tags) == recall.MaxTags || e.checkName("a tag", tag) != nil:
			unfit = append(unfit, tag)
		default:
			tags = append(tags, tag)
		}
	}
	if unfit != nil {
		leftOut = fmt.Errorf("left out %d of the front matter's tags, the first being %.60q; a document has at most %d, each plain text of up to %d bytes",
			len(unfit), unfit[0], recall.MaxTags, e.limits.NameBytes)
	}
	slices.Sort(tags)
	return tags, leftOut
}

// DocumentOptions say what [Manager.Document] reads. Nil means the zero value.
type DocumentOptions struct {
	Scope memory.Scope // as in MemoryOptions
	// Heading, as a chunk has it, selects that section and those under it.
	Heading string

	_ incomparable.Mark
}

// Document returns the chunks of an ingested document in order, or [ErrNotFound].
// Their texts, joined with nothing between, are the document's text.
//
// The ingest command names a file by its absolute path. A relative name that no
// document has finds such a file too, if the path of just one ends in it.
func (m *Manager[T]) Document(ctx context.Context, session, name string, opts *DocumentOptions) (_ []memory.Memory, err error) {
	ctx, op := m.scope.begin(ctx, "Document", session)
	defer op.end(&err)
	o := orZero(opts)
	place, err := m.scope.memories(ctx, session, o.Scope, false)
	if err := cmp.Or(err, checkDocumentName(name)); err != nil {
		return nil, err
	}
	chunks, err := m.scope.memoryStore.Document(ctx, place, name)
	if err == nil && len(chunks) == 0 {
		chunks, err = m.scope.documentEndingIn(ctx, place, name)
	}
	if err != nil {
		return nil, err
	}
	if len(chunks) == 0 {
		return nil, errkind.Errorf(ErrNotFound, "there is no document %q in the %s scope", name, place.Scope)
	}
	chunks = slices.DeleteFunc(chunks, func(c memory.Memory) bool {
		return o.Heading != "" && !strings.HasPrefix(c.Heading+chunk.Separator, o.Heading+chunk.Separator)
	})
	if len(chunks) == 0 {
		return nil, errkind.Errorf(ErrNotFound, "document %q has no heading %q; read it whole to see its headings", name, o.Heading)
	}
	return chunks, nil
}

// documentEndingIn returns the chunks of the one document whose name is an absolute
// path that ends in tail, or none.
func (e *engine) documentEndingIn(ctx context.Context, place recall.Place, tail string) ([]memory.Memory, error) {
	var name string
	for c, err := range e.memoryStore.List(ctx, place, memory.Filter{Kinds: []memory.Kind{memory.KindDocument}}, 0) {
		switch {
		case err != nil:
			return nil, err
		case c.Source == name || !filepath.IsAbs(c.Source) || !strings.HasSuffix(c.Source, "/"+tail):
		case name != "":
			return nil, errkind.Errorf(ErrNotFound, "there is no document %q, and both %q and %q end in it; give the whole path", tail, name, c.Source)
		default:
			name = c.Source
		}
	}
	if name == "" {
		return nil, nil
	}
	return e.memoryStore.Document(ctx, place, name)
}

// ForgetDocument is [Manager.Forget] for all the chunks of a document.
func (m *Manager[T]) ForgetDocument(ctx context.Context, session, name string, opts *MemoryOptions) (forgotten bool, err error) {
	o := orZero(opts)
	ingested, err := m.Ingest(ctx, session, name, nil, &IngestOptions{Scope: o.Scope, IdempotencyKey: o.IdempotencyKey})
	return err == nil && !ingested.Unchanged, err
}

func checkDocumentName(name string) error {
	if name == "" {
		return invalid("the document's name is empty")
	}
	return checkText("the document's name", name, maxSourceBytes)
}
