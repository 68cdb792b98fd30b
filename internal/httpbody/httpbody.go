// Package httpbody reads the bodies of HTTP requests so that no caller can take a
// server's memory by sending many at once, or keep it by sending them slowly.
package httpbody

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/mcpstate/mcpstate/internal/room"
)

// Bodies of up to smallBytes are counted apart from the rest, so that uploads never
// hold up ordinary calls.
const (
	smallBytes      = 64 << 10
	smallOwnerBytes = 16 << 20
	smallTotalBytes = 64 << 20
)

// A Reader reads the bodies of one server's requests.
type Reader struct {
	small, large *room.Pool
	timeout      time.Duration
}

// NewReader returns a Reader that holds at most ownerBytes of each owner's large
// bodies, and totalBytes of everyone's. A request may wait for room for timeout, and
// then fall behind by as much.
func NewReader(ownerBytes, totalBytes int64, timeout time.Duration) *Reader {
	return &Reader{room.NewPool(smallOwnerBytes, smallTotalBytes), room.NewPool(ownerBytes, totalBytes), timeout}
}

// A Refusal is the reason that a body was not read, in words for its sender.
type Refusal struct {
	Status  int
	Message string
}

// Read returns a request's body, of at most limit bytes, which must be within the
// Reader's bounds. The body counts against owner until release is called. With a
// refusal, Read sets the headers that go with it, and the caller writes the reply.
func (b *Reader) Read(w http.ResponseWriter, r *http.Request, owner string, limit int64) (body []byte, release func(), refusal *Refusal) {
	source := &pacedReader{pace{control: http.NewResponseController(w), timeout: b.timeout}, r.Body}
	wait := b.timeout
	if r.ProtoMajor > 1 {
		wait = 0 // an unread body would hold up the others on its connection
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	body, held, err := b.read(ctx, source, r.ContentLength, owner, limit)
	if err != nil {
		held.Release()
		if errors.Is(err, room.ErrOwnerFull) || errors.Is(err, room.ErrServerFull) {
			w.Header().Set("Retry-After", "1")
		}
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // or the server would wait for the rest before it replies
		}
		return nil, nil, explain(err, limit)
	}
	_ = source.control.SetReadDeadline(time.Time{}) // when it passed, it would cancel the request
	held.Shrink(int64(len(body)))
	return body, held.Release, nil
}

// read takes room for a whole body before it reads it. If room were taken as the bytes
// came, several bodies could each hold a part, and none finish.
func (b *Reader) read(ctx context.Context, source *pacedReader, declared int64, owner string, limit int64) (body []byte, held *room.Share, err error) {
	if declared > limit {
		return nil, nil, ErrTooLarge
	}
	if declared < 0 {
		return b.readUndeclared(ctx, source, owner, limit)
	}
	if held, err = b.take(ctx, source, owner, declared); err != nil {
		return nil, nil, err
	}
	body = make([]byte, declared)
	_, err = io.ReadFull(source, body)
	return body, held, err
}

// readUndeclared expects a body to be small. One that is not needs room for the limit.
func (b *Reader) readUndeclared(ctx context.Context, source *pacedReader, owner string, limit int64) ([]byte, *room.Share, error) {
	small, err := b.take(ctx, source, owner, smallBytes)
	if err != nil {
		return nil, nil, err
	}
	start, err := ReadAll(source, -1, min(limit, smallBytes))
	if !errors.Is(err, ErrTooLarge) || limit <= smallBytes {
		return start, small, err
	}
	defer small.Release()
	large, err := b.take(ctx, source, owner, limit)
	if err != nil {
		return nil, nil, err
	}
	body, err := ReadAll(io.MultiReader(bytes.NewReader(start), source), -1, limit)
	return body, large, err
}

// take waits for room. The sender is not blamed for the time that it takes.
func (b *Reader) take(ctx context.Context, source *pacedReader, owner string, size int64) (*room.Share, error) {
	defer source.restart()
	if size <= smallBytes {
		return b.small.Take(ctx, owner, size)
	}
	return b.large.Take(ctx, owner, size)
}

func explain(err error, limit int64) *Refusal {
	switch {
	case errors.Is(err, ErrTooLarge):
		return &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is over the server's limit of %d bytes", limit)}
	case errors.Is(err, room.ErrOwnerFull):
		return &Refusal{http.StatusTooManyRequests, err.Error()}
	case errors.Is(err, room.ErrServerFull):
		return &Refusal{http.StatusServiceUnavailable, err.Error()}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &Refusal{http.StatusRequestTimeout, "the request stalled, or arrived at under 64 KiB a second"}
	}
	return &Refusal{http.StatusBadRequest, "the request did not arrive whole"}
}
