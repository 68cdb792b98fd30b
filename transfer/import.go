package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mcpstate/mcpstate/internal/keys"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/textfile"
	"github.com/mcpstate/mcpstate/store"
)

// Import stores the sessions of an export, and reads each back. It checks all of
// the input before it writes anything, by way of a temporary file if r cannot
// seek. Bad input is [store.ErrInvalid], with the line and cause of each fault,
// and the file if r has a Name method, as an [os.File] does.
//
// A session that the store already has is left as it is, and is [ErrOccupied]
// if it differs. So an import can be repeated, to no effect or to finish it.
func Import(ctx context.Context, r io.Reader, to store.Store, opts *Options) (Report, error) {
	if r == nil || to == nil {
		return Report{}, fmt.Errorf("%w: an import needs a reader and a store", store.ErrInvalid)
	}
	if err := opts.check(); err != nil {
		return Report{}, err
	}
	in := &installer{run: newRun(opts), to: &retryingStore{to}}
	var file string
	if named, ok := r.(interface{ Name() string }); ok {
		file = named.Name()
	}
	var copied spool
	defer copied.Close()
	first, again := readTwice(r, &copied)

	checking := &parser{faults: textfile.Faults{File: file}, use: func(b *bundle) error {
		if in.selection.Has(b.main().key) {
			in.total++
		}
		return nil
	}}
	if err := checking.parse(ctx, first); err != nil {
		return Report{}, err
	}
	in.Missing = checking.leftOut + checking.unlisted
	second, err := again()
	if err != nil {
		return Report{}, err
	}
	storing := &parser{faults: textfile.Faults{File: file}, keep: true, use: func(b *bundle) error {
		if !in.selection.Has(b.main().key) {
			return nil
		}
		err := in.convert(b)
		if err == nil {
			err = in.install(ctx, b)
		}
		return in.step(b.main().key, in.noteLosses(b, err))
	}}
	return in.end(storing.parse(ctx, second))
}

// readTwice returns r, and a way to get its content again once it has been read.
func readTwice(r io.Reader, copied *spool) (io.Reader, func() (io.Reader, error)) {
	if seeker, ok := r.(io.Seeker); ok {
		// A pipe has the method too, and fails here.
		if start, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			return r, func() (io.Reader, error) {
				_, err := seeker.Seek(start, io.SeekStart)
				return r, err
			}
		}
	}
	return io.TeeReader(r, copied), func() (io.Reader, error) { return copied.Reader(), nil }
}

// A parser turns an export's lines into bundles. After a fault it reads on to
// report further faults, but uses no more bundles.
type parser struct {
	use  func(*bundle) error
	keep bool // keep the records in the bundles, rather than only verify them

	faults   textfile.Faults
	tally    *tally
	number   int // of the last line
	ended    bool
	leftOut  int // as the trailer says
	unlisted int // owners whose artifacts have content but no index

	bundle     *bundle
	spools     int         // how many of the bundle's streams have one of their own
	current    *streamCopy // the stream of the latest record
	lastKey    string      // of the latest stream that is not a side stream
	lastRecord int         // the number of the line with the latest record
}

func (p *parser) parse(ctx context.Context, r io.Reader) error {
	p.tally, p.bundle = newTally(), &bundle{}
	defer func() { p.bundle.close() }()
	for text, err := range textfile.Lines(r, maxLineBytes) {
		if _, ofLine := errors.AsType[*textfile.Error](err); err != nil && !ofLine || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		first := p.number == 0
		p.number = text.Number
		switch {
		case p.ended:
			p.fault(errors.New("there is more after the trailer; import one export at a time"))
			return p.faults.Err()
		case first:
			p.fault(cmp.Or(err, checkHeader(text)))
			if p.faults.Count > 0 {
				return p.faults.Err()
			}
		case err != nil:
			p.fault(err)
		default:
			if err := p.take(text); err != nil {
				return err
			}
		}
	}
	switch {
	case p.number == 0:
		p.faults.Add(1, errors.New("the file is empty; an export has at least a header and a trailer"))
	case !p.ended:
		p.fault(errors.New("the export ends here, without its trailer; it was cut short, so export or fetch it again"))
	}
	return p.faults.Err()
}

func (p *parser) fault(err error) {
	if err != nil {
		p.faults.Add(p.number, err)
	}
}

// mismatch records that lines do not fit together. It does nothing after another
// fault, which is the likely cause.
func (p *parser) mismatch(line int, err error) {
	if err != nil && p.faults.Count == 0 {
		p.faults.Add(line, err)
	}
}

func checkHeader(text textfile.Line) error {
	var header struct {
		Type    string `json:"type"`
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	switch err := json.Unmarshal(text.JSON, &header); {
	case err != nil || header.Type != headerType || header.Format != formatName || header.Version < 1:
		return fmt.Errorf(`this is not the header of an export, which is {"type":%q,"format":%q,"version":%d}`, headerType, formatName, formatVersion)
	case header.Version > formatVersion:
		return fmt.Errorf("the export has version %d: %w", header.Version, store.ErrNewerFormat)
	}
	return nil
}

// take handles a line after the header. It records bad input as a fault, and
// returns only other errors.
func (p *parser) take(text textfile.Line) error {
	l, err := textfile.DecodeLine[line](text, json.RejectUnknownMembers(true))
	switch {
	case err != nil:
		p.fault(err)
	case l.Type == recordType:
		return p.takeRecord(&l)
	case l.Type == trailerType:
		p.ended, p.leftOut = true, l.LeftOut
		p.endStream()
		p.mismatch(p.number, p.checkTrailer(&l))
		return p.endBundle()
	default:
		p.fault(fmt.Errorf(`the line's "type" is %.40q, and should be %q or %q`, l.Type, recordType, trailerType))
	}
	return nil
}

func (p *parser) checkTrailer(l *line) error {
	switch {
	case l.Records == nil:
		return errors.New(`the trailer lacks "records"`)
	case *l.Records != p.tally.records:
		return fmt.Errorf("the trailer counts %d records, but there are %d; lines were removed or added", *l.Records, p.tally.records)
	case l.SHA256 != p.tally.digest():
		return errors.New("the records do not match the trailer's digest; the file was changed")
	}
	return nil
}

func (p *parser) takeRecord(l *line) error {
	k, keyErr := l.key()
	r, recordErr := l.record()
	if err := cmp.Or(keyErr, recordErr); err != nil {
		p.fault(err)
		return nil
	}
	p.tally.add(k, r)
	if kinds.Of(k).StaysInStore {
		return nil // the first release exports approvals, leases and the schedule, which it does not know
	}
	if p.current == nil || p.current.key != k {
		if err := p.beginStream(k); err != nil {
			return err
		}
	}
	s := p.current
	p.lastRecord = p.number
	add := s.check
	if p.keep {
		add = s.add
	}
	follows := s.headSeq == 0 || r.Seq == s.headSeq+1
	switch err := add(r); {
	case err != nil && !store.Refused(err):
		return err
	case follows && err != nil:
		cause := strings.TrimPrefix(err.Error(), store.ErrDamaged.Error()+": ")
		p.fault(fmt.Errorf("%s; an export cannot be edited or reformatted, so use the original", cause))
	case follows:
		p.fault(l.checkState(s))
	default:
		p.mismatch(p.number, fmt.Errorf("record %d of %s is out of sequence; lines were removed, repeated or moved", r.Seq, k))
	}
	return nil
}

// beginStream starts the next stream. It requires the order in which Export writes,
// which catches a repeated session without keeping a list of all the sessions.
func (p *parser) beginStream(k keys.Key) error {
	p.endStream()
	var misplaced bool
	if k.Generation == "" {
		misplaced, p.lastKey = k.String() <= p.lastKey, k.String()
		if !p.bundle.awaits(k) {
			if err := p.endBundle(); err != nil {
				return err
			}
		}
	} else if !p.expects(k) {
		misplaced = true
		p.bundle.close()
		p.bundle.streams = nil
	}
	if misplaced {
		p.mismatch(p.number, fmt.Errorf("%s is out of place; lines were removed, repeated or moved", k))
	}
	b := p.bundle
	if p.current = b.newStreamCopy(k); !p.current.sharesSpool {
		p.spools++
	}
	if isMain(k) {
		b.streams = slices.Insert(b.streams, 0, p.current)
	} else {
		b.streams = append(b.streams, p.current)
	}
	return nil
}

// expects reports whether k can be the bundle's next side stream.
func (p *parser) expects(k keys.Key) bool {
	b, n := p.bundle, len(p.bundle.streams)
	return n > 0 && n < maxStreams && (isNumerous(k) || p.spools < maxSpools) && k.Root() == b.main().key.String() &&
		k.Generation == b.meta.Generation && k.Stream > b.streams[n-1].key.Stream
}

// These bound the memory of one bundle. The first release gives every stream its own spool.
const (
	maxSpools  = 100
	maxStreams = 1_000_000
)

// awaits reports whether the bundle has only content of an owner's artifacts so far, and k is
// more of that or its index.
func (b *bundle) awaits(k keys.Key) bool {
	if len(b.streams) == 0 || len(b.streams) >= maxStreams {
		return false
	}
	index, onlyContent := kinds.IndexOf(b.main().key)
	next, isContent := kinds.IndexOf(k)
	return onlyContent && next == index && (isContent || k == index)
}

func (p *parser) endStream() {
	if p.current == nil {
		return
	}
	p.mismatch(p.lastRecord, p.current.verifier.End())
	p.current.seal()
	p.bundle.meta, _ = p.bundle.main().verifier.Session()
}

func (p *parser) endBundle() error {
	b := p.bundle
	defer b.close()
	p.bundle, p.spools = &bundle{}, 0
	if len(b.streams) == 0 || p.faults.Count > 0 {
		return nil
	}
	if !isMain(b.main().key) {
		p.unlisted++ // the first release exports content whose index is missing
		return nil
	}
	b.noteMissingContent()
	return p.use(b)
}
