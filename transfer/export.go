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
// After [ErrLeftOut] there is a valid export of all the rest. After any
// other error the export has no trailer, and Import refuses it.
func Export(ctx context.Context, from store.Store, w io.Writer, opts *Options) (Report, error) {
	if from == nil || w == nil {
		return Report{}, fmt.Errorf("%w: an export needs a store and a writer", store.ErrInvalid)
	}
	if err := opts.check(); err != nil {
		return Report{}, err
	}
	e := &exporter{run: newRun(opts), out: bufio.NewWriterSize(w, 64<<10), tally: newTally()}
	return e.end(e.export(ctx, &retryingStore{from}))
}

type exporter struct {
	*run
	out      *bufio.Writer
	tally    *tally
	writeErr error // the first failure to produce output, which ends the whole export
}

func (e *exporter) export(ctx context.Context, from *retryingStore) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.write(line{Type: headerType, Format: formatName, Version: formatVersion})
	err := e.eachBundle(ctx, from, func(b *bundle) error {
		err := e.writeBundle(b)
		if e.writeErr != nil {
			cancel()
		}
		return err
	})
	if err == nil {
		e.write(line{Type: trailerType, Records: &e.tally.records, SHA256: e.tally.digest(), LeftOut: e.Failed + e.Damaged})
	}
	if e.writeErr == nil {
		e.writeErr = e.out.Flush()
	}
	if e.writeErr != nil {
		return fmt.Errorf("write the export: %w", e.writeErr)
	}
	return err
}

func (e *exporter) writeBundle(b *bundle) error {
	if over := len(b.streams) - maxSpools; over > 0 && e.formatVersion == 1 && b.main().key.IsRoot() {
		return fmt.Errorf("%w: it has %d more tasks, steps and versions of artifacts than the first release imports; copy the store instead", store.ErrInvalid, over)
	}
	if len(b.streams) > maxStreams {
		return fmt.Errorf("%w: it has %d streams, over an export's limit of %d; copy the store instead", store.ErrInvalid, len(b.streams), maxStreams)
	}
	for _, s := range b.streams {
		if s.largest > maxDataBytes {
			return fmt.Errorf("%w: %s has a record of %d bytes, over an export's limit of %d; copy the store instead",
				store.ErrInvalid, s.key, s.largest, maxDataBytes)
		}
	}
	for _, s := range b.inFileOrder() {
		for r, err := range s.records() {
			var l line
			if err == nil {
				l, err = recordLine(s, r)
			}
			if err != nil {
				e.writeErr = err
			}
			e.write(l)
			if e.writeErr != nil {
				return nil
			}
			e.tally.add(s.key, r)
		}
	}
	if b.exists() {
		e.Written++
	}
	return nil
}

func (e *exporter) write(l line) {
	if e.writeErr == nil {
		e.writeErr = json.MarshalWrite(e.out, &l, jsontext.PreserveRawStrings(true))
	}
	if e.writeErr == nil {
		e.writeErr = e.out.WriteByte('\n')
	}
}
