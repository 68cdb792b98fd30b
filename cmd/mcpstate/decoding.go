package main

import (
	"math"
	"net/http"

	"github.com/mcpstate/mcpstate/internal/room"
	"github.com/mcpstate/mcpstate/internal/token"
	"github.com/mcpstate/mcpstate/internal/unsent"
)

// limitSmallBodies lets each token have only so many bytes of small requests unanswered.
// Those have ample room as bodies, but the SDK decodes a _meta to fifty times its size
// before any tool can refuse it. Larger requests are bounded by --max-owner-bodies.
func limitSmallBodies(bytes int64, next http.Handler) http.Handler {
	const smallBytes = 64 << 10
	pool := room.NewPool(bytes, math.MaxInt64)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size := r.ContentLength
		if size < 0 {
			size = smallBytes
		}
		if size > 0 && size <= smallBytes {
			share, err := pool.Take(r.Context(), token.Bearer(r), size)
			if err != nil {
				return // the client has gone
			}
			unsent.Then(r.Context(), 0, share.Release) // a subscription outlasts its first answer
		}
		next.ServeHTTP(w, r)
	})
}
