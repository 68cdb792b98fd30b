package httpbody

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate/internal/room"
)

const (
	mib     = 1 << 20
	limit   = 8 * mib
	timeout = 10 * time.Second
)

// A connection lets a Reader set deadlines on a pipe, in which time can be faked.
type connection struct {
	*httptest.ResponseRecorder
	pipe net.Conn
}

func (c connection) SetReadDeadline(deadline time.Time) error {
	return c.pipe.SetReadDeadline(deadline)
}

func (c connection) SetWriteDeadline(deadline time.Time) error {
	return c.pipe.SetWriteDeadline(deadline)
}

func (c connection) Write(p []byte) (int, error) { return c.pipe.Write(p) }

type outcome struct {
	status  int
	size    int
	took    time.Duration
	header  http.Header
	release func()
}

func read(b *Reader, w http.ResponseWriter, r *http.Request, owner string) outcome {
	start := time.Now()
	body, release, refusal := b.Read(w, r, owner, limit)
	if refusal != nil {
		return outcome{refusal.Status, 0, time.Since(start), w.Header(), func() {}}
	}
	return outcome{http.StatusOK, len(body), time.Since(start), w.Header(), release}
}

func request(size int, chunked bool) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(make([]byte, size)))
	if chunked {
		r.ContentLength = -1
	}
	return r
}

func post(b *Reader, owner string, size int) outcome {
	return read(b, httptest.NewRecorder(), request(size, false), owner)
}

func (o outcome) want(t *testing.T, status int, took time.Duration) outcome {
	t.Helper()
	if o.status != status || o.took.Round(time.Second) != took {
		t.Fatalf("got %d after %v, want %d after %v", o.status, o.took, status, took)
	}
	return o
}

func wantEmpty(t *testing.T, b *Reader) {
	t.Helper()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for pool, sizes := range map[*room.Pool]struct{ owner, total int64 }{b.small: {smallOwnerBytes, smallTotalBytes}, b.large: {limit, 2 * limit}} {
		for i := range sizes.total / sizes.owner {
			if _, err := pool.Take(ended, fmt.Sprint("newcomer ", i), sizes.owner); err != nil {
				t.Errorf("some room was not given back: %v", err)
			}
		}
	}
}

func TestABodyMustKeepUpThePace(t *testing.T) {
	for name, c := range map[string]struct {
		first, eachSecond int
		status            int
		took              time.Duration
	}{
		"nothing comes":            {0, 0, http.StatusRequestTimeout, timeout},
		"all but a byte comes":     {limit - 1, 0, http.StatusRequestTimeout, timeout},
		"a quick start, then drip": {limit / 2, 1, http.StatusRequestTimeout, timeout},
		"a quarter of the pace":    {0, slowest / 4, http.StatusRequestTimeout, 13 * time.Second},
		"slow but steady":          {0, slowest, http.StatusOK, limit / slowest * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, client := net.Pipe()
				go func() {
					_, err := client.Write(make([]byte, c.first))
					for err == nil {
						time.Sleep(time.Second)
						_, err = client.Write(make([]byte, c.eachSecond))
					}
				}()
				b, r := NewReader(limit, 2*limit, timeout), httptest.NewRequest(http.MethodPost, "/", server)
				r.ContentLength = limit
				read(b, connection{httptest.NewRecorder(), server}, r, "alice").want(t, c.status, c.took).release()
				wantEmpty(t, b)
				server.Close()
				time.Sleep(2 * time.Second) // for the sender to notice
			})
		})
	}
}

func TestAReplyMayPauseButItsReaderMayNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		go func() { _, _ = io.CopyN(io.Discard, client, 3*mib) }()
		PaceReplies(timeout, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range 2 {
				time.Sleep(time.Hour)
				if _, err := w.Write(make([]byte, mib)); err != nil {
					t.Fatal(err)
				}
			}
			start := time.Now()
			if n, err := w.Write(make([]byte, limit)); n != mib || err == nil || time.Since(start) != timeout {
				t.Errorf("wrote %d bytes in %v, with %v", n, time.Since(start), err)
			}
		})).ServeHTTP(connection{httptest.NewRecorder(), server}, nil)
	})
}

func TestBodiesAreBoundedForEachOwnerAndInAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewReader(limit, 2*limit, timeout)
		alice := post(b, "alice", limit).want(t, http.StatusOK, 0)
		if refused := post(b, "alice", mib).want(t, http.StatusTooManyRequests, timeout); refused.header.Get("Retry-After") == "" {
			t.Error("the refusal does not say when to try again")
		}
		overHTTP2 := request(mib, false)
		overHTTP2.ProtoMajor = 2
		read(b, httptest.NewRecorder(), overHTTP2, "alice").want(t, http.StatusTooManyRequests, 0)

		// A backlog of one owner's is not in another's way.
		for range 5 {
			go func() { post(b, "alice", limit).release() }()
		}
		synctest.Wait()
		bob := post(b, "bob", limit).want(t, http.StatusOK, 0)
		post(b, "carol", mib).want(t, http.StatusServiceUnavailable, timeout)
		for _, owner := range []string{"alice", "carol"} {
			post(b, owner, smallBytes).want(t, http.StatusOK, 0).release()
		}

		time.AfterFunc(3*time.Second, bob.release)
		post(b, "carol", mib).want(t, http.StatusOK, 3*time.Second).release()
		alice.release()
		synctest.Wait()
		wantEmpty(t, b)
	})
}

func TestSmallBodiesAreBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewReader(limit, 2*limit, timeout)
		for range smallOwnerBytes / smallBytes {
			post(b, "alice", smallBytes).want(t, http.StatusOK, 0)
		}
		post(b, "alice", 1).want(t, http.StatusTooManyRequests, timeout)
		post(b, "bob", 1).want(t, http.StatusOK, 0)
	})
}

func TestABodyIsWholeOrRefusedWhetherOrNotItsLengthIsDeclared(t *testing.T) {
	b := NewReader(limit, 2*limit, timeout)
	for _, chunked := range []bool{false, true} {
		for _, size := range []int{0, 1, smallBytes, smallBytes + 1, smallBytes + 2, limit, limit + 1} {
			got := read(b, httptest.NewRecorder(), request(size, chunked), "alice")
			if size > limit && got.status != http.StatusRequestEntityTooLarge || size <= limit && got.size != size {
				t.Errorf("%d bytes, chunked %t: got %d, and %d bytes", size, chunked, got.status, got.size)
			}
			got.release()
		}
	}
	cut := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(bytes.NewReader(make([]byte, mib))))
	cut.ContentLength = 2 * mib
	if got := read(b, httptest.NewRecorder(), cut, "alice"); got.status != http.StatusBadRequest {
		t.Errorf("half a body got %d", got.status)
	}
	wantEmpty(t, b)
}

func TestABodyOfUnknownLengthKeepsOnlyTheRoomThatItUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewReader(limit, 2*limit, timeout)
		read(b, httptest.NewRecorder(), request(mib, true), "alice").want(t, http.StatusOK, 0)
		post(b, "alice", limit-mib).want(t, http.StatusOK, 0)
		read(b, httptest.NewRecorder(), request(smallBytes, true), "alice").want(t, http.StatusOK, 0)
		read(b, httptest.NewRecorder(), request(mib, true), "alice").want(t, http.StatusTooManyRequests, timeout)
	})
}
