package transfer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate/internal/journal"
	"github.com/mcpstate/mcpstate/internal/jsondoc"
	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/stream"
	"github.com/mcpstate/mcpstate/store"
)

// The package's comment describes the format.
const (
	formatName    = "mcpstate-export"
	formatVersion = 1

	headerType  = "header"
	recordType  = "record"
	trailerType = "trailer"

	maxDataBytes = 256 << 20
	maxLineBytes = maxDataBytes/3*4 + 1<<20 // that much data in base64, and room for the other fields
)

// A line has the fields of every type of line, so that one pass decodes any.
type line struct {
	Type string `json:"type"`

	Format  string `json:"format,omitzero"`
	Version int    `json:"version,omitzero"`

	Owner      string         `json:"owner,omitzero"`
	Anonymous  bool           `json:"anonymous,omitzero"`
	Name       string         `json:"name,omitzero"`
	Session    string         `json:"session,omitzero"`
	Generation string         `json:"generation,omitzero"`
	Stream     string         `json:"stream,omitzero"`
	Seq        uint64         `json:"seq,omitzero"`
	ID         string         `json:"id,omitzero"`
	Envelope   []byte         `json:"envelope,omitzero"`
	Meta       jsontext.Value `json:"meta,omitzero"`
	Data       jsontext.Value `json:"data,omitzero"`
	DataBase64 []byte         `json:"data_base64,omitzero"`

	Records *int64 `json:"records,omitzero"`
	SHA256  string `json:"sha256,omitzero"`
	LeftOut int    `json:"left_out,omitzero"`
}

// recordLine returns the line of a record of s. A delta is never "data", which is always
// the state. If it is the current revision, the line has both.
func recordLine(s *streamCopy, raw store.Record) (line, error) {
	k := s.key
	r, err := stream.Unwrap(k.String(), raw)
	l := line{
		Type: recordType, Owner: k.Owner(), Anonymous: k.Space == keys.Anonymous, Name: k.Name,
		Session: k.Session, Generation: k.Generation, Stream: k.Stream,
		Seq: raw.Seq, ID: raw.ID, Envelope: raw.Meta,
	}
	if k.IsRoot() {
		l.Stream = kinds.State
	}
	if embeds(r.Meta) {
		l.Envelope, l.Meta = raw.Meta[:len(raw.Meta)-len(r.Meta)], r.Meta
	}
	session, current := s.verifier.Session()
	var meta journal.Meta
	if err == nil && session.Kept.Deltas {
		meta, err = stream.MetaOf[journal.Meta](r)
	}
	switch isDelta := meta.Made != nil && meta.Made.Delta != nil; {
	case isDelta && r.Seq == session.Kept.LastAt && embeds(current.Data):
		l.Data, l.DataBase64 = current.Data, raw.Data
	case !isDelta && embeds(raw.Data):
		l.Data = raw.Data
	default:
		l.DataBase64 = raw.Data
	}
	return l, err
}

// embeds reports whether text is JSON that can be put in a line as it is, and be
// read back byte for byte.
func embeds(text []byte) bool {
	nested := slices.Concat([]byte(`{"":`), text, []byte("}"))
	compact, err := jsondoc.Compact(nested)
	return err == nil && bytes.Equal(compact, nested) && jsontext.Value(text).IsValid()
}

// key returns the key of the stream that a line's record belongs to.
func (l *line) key() (keys.Key, error) {
	k := keys.Key{Space: keys.Local, Name: l.Name, Session: l.Session, Generation: l.Generation, Stream: l.Stream}
	if l.Anonymous {
		k.Space = keys.Anonymous
	} else if l.Owner != "" {
		k.Space = store.OwnerPrefix(l.Owner)
	}
	if k.IsRoot() && k.Stream == kinds.State {
		k.Stream = ""
	}
	parsed, ours := keys.Parse(k.String())
	wellFormed := ours && parsed == k && l.Stream != "" && store.CheckKey(k.String()) == nil
	if !wellFormed || kinds.Of(k).StaysInStore && kinds.WorkKind(k.Stream) == "" || l.Anonymous && l.Owner != "" {
		return k, errors.New("the owner, name, session, generation and stream do not name a stream together")
	}
	return k, nil
}

func (l *line) record() (store.Record, error) {
	r := store.Record{Seq: l.Seq, ID: l.ID, Meta: slices.Concat(l.Envelope, []byte(l.Meta)), Data: l.Data}
	if len(l.DataBase64) > 0 {
		r.Data = l.DataBase64
	}
	if store.CheckAppend("key", []store.Record{r}, store.Prune{}) != nil {
		return r, errors.New(`the line's "seq" or "id" is missing or malformed, or its "meta" is too long`)
	}
	return r, nil
}

// checkState refuses a line with both kinds of data, unless "data" is the state that the
// delta in it has just made of s.
func (l *line) checkState(s *streamCopy) error {
	if l.Data == nil || l.DataBase64 == nil {
		return nil
	}
	meta, made := s.verifier.Session()
	if meta.Made == nil || meta.Made.Delta == nil || made == nil || !bytes.Equal(made.Data, l.Data) {
		return errors.New(`the line has both "data" and "data_base64", and they disagree; an export cannot be edited, so use the original`)
	}
	return nil
}

// A tally counts and hashes the records of an export, for its trailer.
type tally struct {
	records int64
	hash    hash.Hash
}

func newTally() *tally { return &tally{hash: sha256.New()} }

func (t *tally) add(k keys.Key, r store.Record) {
	t.records++
	t.hash.Write(binary.BigEndian.AppendUint64(nil, r.Seq))
	for _, part := range [][]byte{[]byte(k.String()), []byte(r.ID), r.Meta, r.Data} {
		t.hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		t.hash.Write(part)
	}
}

func (t *tally) digest() string { return hex.EncodeToString(t.hash.Sum(nil)) }
