package transfer

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate/store"
)

// Export writes the sessions of a store to w, as JSON Lines that [Import] reads.
// Equal stores give equal bytes. It is safe beside writers: each stream is as it
// was at some moment during the call.
//
// After [ErrLeftOut] there is a valid export of the other sessions. After any
// other error the export has no trailer, and Import refuses it.
func Export(ctx context.Context, from store.Store, w io.Writer, opts *Options) (Report, error) {
	if from == nil || w == nil {
		return Report{}, fmt.Errorf("%w: an export needs a store and a writer", store.ErrInvalid)
	}
	e := &exporter{run: newRun(opts), out: bufio.NewWriterSize(w, 64<<10), tally: newTally()}
	return e.end(e.export(ctx, &endpoint{from}))
}

type exporter struct {
	*run
	out    *bufio.Writer
	tally  *tally
	broken error // it must end the run, whatever it wraps
}

func (e *exporter) export(ctx context.Context, from *endpoint) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.write(line{Type: headerType, Format: formatName, Version: formatVersion})
	err := e.eachBundle(ctx, from, func(b *bundle) error {
		err := e.writeBundle(b)
		if e.broken != nil {
			cancel()
		}
		return err
	})
	if err == nil {
		e.write(line{Type: trailerType, Records: &e.tally.records, SHA256: e.tally.digest(), LeftOut: e.Failed})
	}
	if e.broken == nil {
		e.broken = e.out.Flush()
	}
	if e.broken != nil {
		return fmt.Errorf("write the export: %w", e.broken)
	}
	return err
}

func (e *exporter) writeBundle(b *bundle) error {
	for _, t := range b.tapes {
		if t.largest > maxDataBytes {
			return fmt.Errorf("%w: %s has a record of %d bytes, over an export's limit of %d; copy the store instead",
				store.ErrInvalid, t.key, t.largest, maxDataBytes)
		}
	}
	for _, t := range b.tapes {
		for r, err := range t.records() {
			var l line
			if err == nil {
				l, err = recordLine(t.key, r)
			}
			if err != nil {
				e.broken = err
			}
			if e.write(l); e.broken != nil {
				return nil
			}
			e.tally.add(t.key, r)
		}
	}
	if b.exists() {
		e.Written++
	}
	return nil
}

func (e *exporter) write(l line) {
	if e.broken == nil {
		e.broken = json.MarshalWrite(e.out, &l, jsontext.PreserveRawStrings(true))
	}
	if e.broken == nil {
		e.broken = e.out.WriteByte('\n')
	}
}
