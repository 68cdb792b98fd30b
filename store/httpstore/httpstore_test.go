package httpstore_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpstate/mcpstate/internal/token"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/httpstore"
	"github.com/mcpstate/mcpstate/store/memstore"
	_ "github.com/mcpstate/mcpstate/store/sqlitestore"
	"github.com/mcpstate/mcpstate/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Run("SQLite over HTTP1", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) func() store.Store {
			st, err := store.Open(t.Context(), "sqlite:"+filepath.Join(t.TempDir(), "state.db")+"?durability=relaxed", nil)
			must(t, err)
			s := newSite(t, st, httpstore.HandlerOptions{RequestsPerSecond: -1})
			url := listen(t, s.handler).URL
			return func() store.Store { return open(t, url, &httpstore.Options{Token: s.admin}) }
		}, nil)
	})
	t.Run("no notifier, over HTTP2 under a base path", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) func() store.Store {
			s := newSite(t, silent{memstore.New()}, httpstore.HandlerOptions{RequestsPerSecond: -1})
			server := listenTLS(t, http.StripPrefix("/a b/state/", s.handler))
			return func() store.Store {
				return open(t, server.URL+"/a%20b/state/", &httpstore.Options{Token: s.admin, HTTPClient: server.Client()})
			}
		}, &storetest.Options{Slow: true})
	})
}

func TestLargestStateTakesOneRequestAndNoPadding(t *testing.T) {
	s := newSite(t, nil, httpstore.HandlerOptions{})
	var requests, sent atomic.Int64
	client := open(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		sent.Add(r.ContentLength)
		s.handler.ServeHTTP(w, r)
	})).URL, &httpstore.Options{Token: s.admin})
	requests.Store(0)

	records := first("a")
	records[0].Data = bytes.Repeat([]byte(rand.Text()[:14]+"\x00\xff"), 4<<20)
	must(t, client.Append(t.Context(), "k", "", records, store.Prune{}))
	head, err := client.Head(t.Context(), "k", "")
	must(t, err)
	if !bytes.Equal(head.Data, records[0].Data) {
		t.Error("the data came back changed")
	}
	if extra := sent.Load() - 64<<20; requests.Load() != 2 || extra > 100 {
		t.Errorf("two calls took %d requests and %d bytes beyond the data", requests.Load(), extra)
	}
}

// silent hides a store's Notify.
type silent struct{ store.Store }

// A site is a handler with a tokens file.
type site struct {
	store   store.Store
	handler *httpstore.Handler
	tokens  string
	admin   string // a token that may do everything
	log     *logBuffer
}

func newSite(t testing.TB, st store.Store, opts httpstore.HandlerOptions) *site {
	t.Helper()
	s := &site{store: cmp.Or(st, memstore.New()), tokens: filepath.Join(t.TempDir(), "tokens.json"), log: &logBuffer{}}
	s.admin = s.mint(t, token.Grant{AllOwners: true, Write: true})
	opts.TokensFile, opts.Logger = s.tokens, s.log.logger()
	var err error
	s.handler, err = httpstore.NewHandler(s.store, &opts)
	must(t, err)
	t.Cleanup(func() {
		must(t, s.store.Close())
		if strings.Contains(s.log.String(), "mcpt_") {
			t.Errorf("a token is in the server's log:\n%s", s.log)
		}
	})
	return s
}

func (s *site) mint(t testing.TB, grant token.Grant) string {
	t.Helper()
	secret, _, err := token.Mint(s.tokens, grant)
	must(t, err)
	return secret
}

// connect returns a client that reaches the handler without a network, and so
// works under testing/synctest.
func (s *site) connect(t testing.TB, secret string) store.Store {
	t.Helper()
	return open(t, "http://localhost", &httpstore.Options{Token: secret, HTTPClient: direct(s.handler.ServeHTTP)})
}

type handlerTransport http.HandlerFunc

func direct(serve http.HandlerFunc) *http.Client {
	return &http.Client{Transport: handlerTransport(serve)}
}

func (serve handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	serve(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func listen(t testing.TB, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func listenTLS(t testing.TB, h http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(h)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func open(t testing.TB, url string, opts *httpstore.Options) store.Store {
	t.Helper()
	st, err := httpstore.Open(t.Context(), url, opts)
	must(t, err)
	t.Cleanup(func() { must(t, st.Close()) })
	return st
}

func first(id string) []store.Record {
	return []store.Record{{Seq: 1, ID: id, Meta: []byte("meta"), Data: []byte("data")}}
}

func create(t testing.TB, st store.Store, key string) error {
	return st.Append(t.Context(), key, "", first("a"), store.Prune{})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError also checks that the error holds no token.
func wantError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if message := fmt.Sprint(err); !errors.Is(err, kind) || !strings.Contains(message, text) || strings.Contains(message, "mcpt_") {
		t.Errorf("got %v; want %q with %q, and no token", err, kind, text)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
