package httpstore_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/token"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/httpstore"
	"github.com/mcpstate/mcpstate/store/memstore"
)

// A failing store returns err from Head and Append.
type failing struct {
	store.Store
	err error
}

func (f *failing) Head(context.Context, string, string) (store.Record, error) {
	return store.Record{}, f.err
}

func (f *failing) Append(context.Context, string, string, []store.Record, store.Prune) error {
	return f.err
}

func TestErrorsKeepTheirMeaningAcrossTheWire(t *testing.T) {
	backend := &failing{Store: memstore.New()}
	s := newSite(t, backend, httpstore.HandlerOptions{})
	admin, alice := s.connect(t, s.admin), s.connect(t, s.mint(t, token.Grant{Owner: "alice", Write: true}))
	sentinels := []error{
		store.ErrNotFound, store.ErrConflict, store.ErrInvalid, store.ErrDamaged, store.ErrNewerFormat,
		store.ErrDenied, store.ErrUnavailable, store.ErrNotWritten,
	}
	unwritten := errors.Join(store.ErrUnavailable, store.ErrNotWritten)
	cases := map[error]error{
		unwritten:                unwritten,
		store.ErrClosed:          unwritten, // the server's handle, not the client's
		io.ErrShortWrite:         store.ErrUnavailable,
		context.DeadlineExceeded: store.ErrUnavailable,
		errors.Join(context.DeadlineExceeded, store.ErrNotWritten): unwritten,
	}
	for _, sentinel := range sentinels {
		cases[sentinel] = sentinel
	}
	for cause, want := range cases {
		backend.err = fmt.Errorf("/srv/private \xff: %w", cause)
		for _, client := range []store.Store{admin, alice} {
			got := create(t, client, "@alice/k")
			for _, sentinel := range append(sentinels, store.ErrClosed, context.DeadlineExceeded) {
				if errors.Is(got, sentinel) != errors.Is(want, sentinel) {
					t.Errorf("%q came back as %q, which differs in %q", cause, got, sentinel)
				}
			}
			if strings.Contains(got.Error(), "/srv/private") != (client == admin) {
				t.Errorf("the store's own words are for a token of all owners alone: %q", got)
			}
		}
	}
}

// behind returns a client whose requests, once it is open, go to front.
func behind(t *testing.T, s *site, options string, front http.HandlerFunc) store.Store {
	return open(t, "http://localhost"+options, &httpstore.Options{Token: s.admin, MaxReplyBytes: 1000, HTTPClient: direct(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/hello" {
			s.handler.ServeHTTP(w, r)
		} else {
			front(w, r)
		}
	})})
}

func TestReplyThatIsNotTheServersProvesNothing(t *testing.T) {
	s := newSite(t, nil, httpstore.HandlerOptions{})
	const ours, ourFault = "application/vnd.mcpstate", "application/vnd.mcpstate.error+json"
	type reply struct {
		status          int
		mediaType, body string
	}
	replies := []reply{
		{200, ours, "more than was asked for"},
		{200, ours, strings.Repeat("a", 1001)},
		{409, ours, ""},
		{409, ourFault, `{"codes":["conflict"`},
		{409, ourFault, `{"codes":["from_a_later_release"],"message":"` + s.admin + `"}`},
		{409, "application/json", `{"codes":["conflict"]}`},
	}
	for _, status := range []int{200, 204, 400, 401, 403, 404, 409, 413, 429, 500, 502, 503, 504} {
		replies = append(replies, reply{status, "text/html", "Bearer " + s.admin})
	}
	for _, c := range replies {
		requests := 0
		client := behind(t, s, "", func(w http.ResponseWriter, r *http.Request) {
			requests++
			w.Header().Set("Content-Type", c.mediaType)
			if strings.HasSuffix(r.URL.Path, "append") {
				w.Header().Set("Retry-After", "0")
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		err := create(t, client, "k")
		if wantError(t, err, store.ErrUnavailable, ""); store.Refused(err) || requests != 1 {
			t.Errorf("%d %s: %v is a refusal, or took %d requests", c.status, c.mediaType, err, requests)
		}
		if _, err := client.Head(t.Context(), "k", ""); err == nil || errors.Is(err, store.ErrNotFound) {
			t.Errorf("%d %s: Head returned %v", c.status, c.mediaType, err)
		}
	}
}

// dropping serves a request and then, if drop says so, cuts off its reply.
func dropping(h http.Handler, drop func(*http.Request) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if drop(r) {
			h.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		h.ServeHTTP(w, r)
	}
}

func TestWriteWhoseReplyIsLostIsNotReplayed(t *testing.T) {
	for name, start := range map[string]func(testing.TB, http.Handler) *httptest.Server{"HTTP1": listen, "HTTP2": listenTLS} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, nil, httpstore.HandlerOptions{})
			var armed atomic.Bool
			server := start(t, dropping(s.handler, func(*http.Request) bool { return armed.Swap(false) }))
			client := open(t, server.URL, &httpstore.Options{Token: s.admin, HTTPClient: server.Client()})
			for _, write := range []func() error{
				func() error { return create(t, client, "k") },
				func() error { return client.Delete(t.Context(), "k", "a") },
			} {
				before, err := client.Keys(t.Context(), "", "", 0) // only a used connection is retried
				must(t, err)
				armed.Store(true)
				err = write()
				if wantError(t, err, store.ErrUnavailable, ""); store.Refused(err) {
					t.Errorf("a write that took place was reported as refused: %v", err)
				}
				if after, err := client.Keys(t.Context(), "", "", 0); err != nil || len(after) == len(before) {
					t.Errorf("the write did not take place: %v", err)
				}
			}
		})
	}
}

func TestReadIsRepeatedOnAConnectionThatDied(t *testing.T) {
	s := newSite(t, nil, httpstore.HandlerOptions{})
	var armed atomic.Bool
	server := listen(t, dropping(s.handler, func(*http.Request) bool { return armed.Swap(false) }))
	client := open(t, server.URL, &httpstore.Options{Token: s.admin})
	// A connection is not always back in the pool by the next call.
	var err error
	for range 20 {
		armed.Store(true)
		if _, err = client.Keys(t.Context(), "", "", 0); err == nil {
			return
		}
		must(t, ignore(client.Keys(t.Context(), "", "", 0)))
	}
	t.Error(err)
}

func ignore[T any](_ T, err error) error { return err }

func TestManagerCountsEachUpdateOnceThoughRepliesAreLost(t *testing.T) {
	s := newSite(t, nil, httpstore.HandlerOptions{})
	var appends atomic.Int64
	server := listen(t, dropping(s.handler, func(r *http.Request) bool { return r.URL.Path == "/v1/append" && appends.Add(1)%3 == 0 }))
	type counter struct{ N int }
	states, err := mcpstate.Open[counter](t.Context(), withToken(server.URL, s.mint(t, token.Grant{Owner: "alice", Write: true})), nil)
	must(t, err)
	defer states.Close()
	mine, err := states.ForOwner("alice")
	must(t, err)
	for want := 1; want <= 30; want++ {
		snap, err := mine.Update(t.Context(), "s", func(c *counter) error { c.N++; return nil }, nil)
		if err != nil || snap.Revision != uint64(want) {
			t.Fatalf("update %d returned %+v, %v", want, snap, err)
		}
	}
	wantError(t, ignore(states.Read(t.Context(), "s")), store.ErrDenied, "act as that owner")
}

func TestClientRecoversWhenTheServerIsBack(t *testing.T) {
	s := newSite(t, nil, httpstore.HandlerOptions{})
	// Unlike a port, a socket file cannot be taken by another test meanwhile.
	t.Chdir(t.TempDir()) // its path must be short
	start := func() *httptest.Server {
		listener, err := net.Listen("unix", "socket")
		must(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s.handler}}
		server.Start()
		t.Cleanup(server.Close)
		return server
	}
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", "socket")
	}}
	opts := &httpstore.Options{Token: s.admin, HTTPClient: &http.Client{Transport: transport}}
	server := start()
	client := open(t, "http://localhost", opts)

	server.Close()
	wantError(t, ignore(client.Head(t.Context(), "k", "")), store.ErrUnavailable, "dial")
	wantError(t, ignore(httpstore.Open(t.Context(), "http://localhost", opts)), store.ErrUnavailable, "dial")
	err := create(t, client, "k")
	if wantError(t, err, store.ErrUnavailable, "dial"); !store.Refused(err) {
		t.Errorf("a failed dial is no refusal: %v", err)
	}
	signal, err := client.(store.Notifier).Notify(t.Context(), "k")
	must(t, err)

	start()
	must(t, create(t, client, "k"))
	<-signal
	must(t, client.Close()) // or the server would wait for the watch
}

func TestSilentServerTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := behind(t, newSite(t, nil, httpstore.HandlerOptions{}), "?timeout=3s", func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		})
		start := time.Now()
		err := create(t, client, "k")
		if wantError(t, err, store.ErrUnavailable, "no reply in time"); store.Refused(err) || time.Since(start) != 3*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err = client.Delete(ctx, "k", "a")
		if wantError(t, err, context.DeadlineExceeded, ""); store.Refused(err) {
			t.Errorf("a write that its context cut off was refused: %v", err)
		}

		time.AfterFunc(time.Second, func() { _ = client.Close() })
		err = client.Delete(t.Context(), "k", "a")
		if wantError(t, err, store.ErrUnavailable, "closed during"); store.Refused(err) {
			t.Errorf("a write that Close cut off was refused: %v", err)
		}
	})
}
