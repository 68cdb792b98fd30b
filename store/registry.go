package store

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpstate/mcpstate/internal/incomparable"
)

// OpenOptions are the settings that every backend understands. A backend's own
// settings are in its URL.
type OpenOptions struct {
	// Logger receives warnings. Nil discards them.
	Logger *slog.Logger
	// MustExist refuses, with [ErrNotFound], to create a store that is not
	// there, so that a mistyped path leaves nothing behind.
	MustExist bool

	_ incomparable.Mark
}

// An Opener opens the store at a URL, which includes the scheme. The Logger of
// opts is never nil. Its errors must not repeat a password.
type Opener func(ctx context.Context, url string, opts OpenOptions) (Store, error)

var (
	openersMu sync.RWMutex
	openers   = map[string]Opener{}
)

// Register makes [Open] serve a URL scheme. Backends call it from init. It
// panics if the scheme is taken.
func Register(scheme string, open Opener) {
	openersMu.Lock()
	defer openersMu.Unlock()
	scheme = strings.ToLower(scheme)
	if _, taken := openers[scheme]; taken {
		panic("store: scheme " + scheme + " is registered twice")
	}
	openers[scheme] = open
}

// A scheme has two letters or more, so that C:\data is not taken for a URL.
var schemePattern = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+):`)

// Open opens the store at a URL such as memory:, file:PATH or sqlite:PATH. The
// package of its backend must be imported.
func Open(ctx context.Context, url string, opts *OpenOptions) (Store, error) {
	const examples = "use one such as memory:, file:PATH or sqlite:PATH"
	if url == "" {
		return nil, fmt.Errorf("%w: the store URL is empty; %s", ErrInvalid, examples)
	}
	// Errors never quote the URL, which may hold a password.
	match := schemePattern.FindStringSubmatch(url)
	if match == nil {
		return nil, fmt.Errorf("%w: the store URL has no scheme; %s", ErrInvalid, examples)
	}
	scheme := strings.ToLower(match[1])
	open, err := opener(scheme)
	if err != nil {
		return nil, err
	}
	var settings OpenOptions
	if opts != nil {
		settings = *opts
	}
	if settings.Logger == nil {
		settings.Logger = slog.New(slog.DiscardHandler)
	}
	return open(ctx, scheme+url[len(scheme):], settings)
}

// packages names the backend of each scheme that this module serves.
var packages = map[string]string{
	"http":       "httpstore",
	"https":      "httpstore",
	"sealed":     "sealstore",
	"memory":     "memstore",
	"file":       "filestore",
	"sqlite":     "sqlitestore",
	"postgres":   "pgstore",
	"postgresql": "pgstore",
	"redis":      "redisstore",
	"rediss":     "redisstore",
	"s3":         "s3store",
}

func opener(scheme string) (Opener, error) {
	openersMu.RLock()
	defer openersMu.RUnlock()
	if open, ok := openers[scheme]; ok {
		return open, nil
	}
	if name, ok := packages[scheme]; ok {
		return nil, fmt.Errorf(`%w: the backend for %s: URLs is not linked; add import _ "github.com/mcpstate/mcpstate/store/%s"`,
			ErrInvalid, scheme, name)
	}
	return nil, fmt.Errorf("%w: unknown store scheme %q; this program has %s",
		ErrInvalid, scheme, strings.Join(slices.Sorted(maps.Keys(openers)), ", "))
}
