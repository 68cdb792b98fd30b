package compat

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpstate/mcpstate/internal/testkit/surface"
	"github.com/mcpstate/mcpstate/store"
	"github.com/mcpstate/mcpstate/store/sealstore"
)

// A scheme is a kind of store URL.
type scheme struct {
	example string     // a valid URL without options
	source  string     // a pattern for the files that read its options
	needs   url.Values // options that each trial gives too
}

// driverOptions are those of pgx that the manual names.
const driverOptions = `"connect_timeout" "sslmode=disable" "sslmode=verify-full" "sslrootcert" "target_session_attrs=any"`

// The record says which kinds of value store.Open accepts for each option. The names to
// try come from the string literals of each backend, so a new option is found too.
func TestTheURLOptionsAreAsRecorded(t *testing.T) {
	t.Setenv("MCPSTATE_KEYS", sealstore.GenerateKey())
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	host, path, pemFile := server.Listener.Addr().String(), filepath.Join(t.TempDir(), "store"), writePEM(t, server)
	values := map[string]string{
		"empty": "", "word": "localhost", "number": "4", "boolean": "true", "duration": "30s",
		"address": host, "url": server.URL, "pem-file": pemFile,
	}
	const onDisk = "internal/backend/location.go"
	schemes := map[string]scheme{
		"memory":     {example: "memory:", source: "store/memstore/*.go"},
		"file":       {example: "file:" + path, source: onDisk},
		"sqlite":     {example: "sqlite:" + path, source: onDisk},
		"sealed":     {example: "sealed:file:" + path, source: onDisk},
		"postgres":   {example: "postgres://app@" + host + "/app", source: "store/pgstore/*.go"},
		"postgresql": {example: "postgresql://app@" + host + "/app", source: "store/pgstore/*.go"},
		"redis":      {example: "redis://" + host, source: "store/redisstore/*.go"},
		"rediss":     {"rediss://" + host, "store/redisstore/*.go", url.Values{"tls_cert": {pemFile}, "tls_key": {pemFile}}},
		"s3":         {"s3://bucket/prefix", "store/s3store/url.go", url.Values{"endpoint": {server.URL}}},
		"http":       {example: "http://" + host, source: "store/httpstore/*.go"},
		"https":      {example: "https://" + host, source: "store/httpstore/*.go"},
	}

	r := surface.Record{}
	for _, name := range registeredSchemes(t) {
		s, listed := schemes[name]
		if !listed || !s.accepts(t, nil) {
			t.Fatalf("the scheme %s has no example that store.Open accepts", name)
		}
		r.Add(name)
		// Postgres passes unknown options to its server, so one counts only if it fares otherwise.
		unknown := s.accepted(t, "made_up", values)
		for option, words := range s.candidates(t) {
			trials := maps.Clone(values)
			maps.Copy(trials, words)
			kinds := s.accepted(t, option, trials)
			switch subject := name + " option " + option; {
			case len(kinds) == 0, len(unknown) > 0 && len(kinds) == len(trials):
			case slices.Contains(kinds, "word"): // it then takes other values only by their spelling
				r.Add(subject, "word")
			default:
				r.Add(subject, kinds...)
			}
		}
	}
	r.Check(t, "testdata/urls.txt")
}

func registeredSchemes(t *testing.T) []string {
	_, err := store.Open(t.Context(), "unheard-of:", nil)
	_, list, _ := strings.Cut(err.Error(), "this program has ")
	return strings.Split(list, ", ")
}

var optionLiteral = regexp.MustCompile(`"([a-z][a-z_]+)(?:=([a-z-]*))?"`)

// candidates returns the names that may be options, each with the values that a literal gives it.
func (s scheme) candidates(t *testing.T) map[string]map[string]string {
	text := driverOptions
	for _, file := range must(filepath.Glob(filepath.Join(root, s.source)))(t) {
		if !strings.HasSuffix(file, "_test.go") {
			text += string(must(os.ReadFile(file))(t))
		}
	}
	found := map[string]map[string]string{}
	for _, match := range optionLiteral.FindAllStringSubmatch(text, -1) {
		name, value := match[1], match[2]
		if found[name] == nil {
			found[name] = map[string]string{}
		}
		if value != "" {
			found[name]["="+value] = value
		}
	}
	return found
}

// accepted returns the names of the values that an option takes.
func (s scheme) accepted(t *testing.T, option string, values map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(kind string) bool {
		return !s.accepts(t, url.Values{option: {values[kind]}})
	})
}

// accepts opens a URL with a context that has ended, so that it is read but nothing is dialled.
func (s scheme) accepts(t *testing.T, options url.Values) bool {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	query := url.Values{}
	maps.Copy(query, s.needs)
	maps.Copy(query, options)
	st, err := store.Open(ctx, strings.TrimSuffix(s.example+"?"+query.Encode(), "?"), nil)
	if err == nil {
		ok(t, st.Close())
	}
	return !errors.Is(err, store.ErrInvalid)
}

// writePEM returns a file with the certificate of a server and its key.
func writePEM(t *testing.T, server *httptest.Server) string {
	key := must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))(t)
	path := filepath.Join(t.TempDir(), "both.pem")
	ok(t, os.WriteFile(path, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), 0o600))
	return path
}
