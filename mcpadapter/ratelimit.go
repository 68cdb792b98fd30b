package mcpadapter

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpstate/mcpstate/internal/errkind"
)

// ErrRateLimited means that a caller has sent too many requests.
var ErrRateLimited = errors.New("too many requests")

// A RateLimit is a token bucket. It counts in one process.
type RateLimit struct {
	PerSecond float64 // math.Inf(1) for no limit
	Burst     int     // the default is one second's worth, and at least 1
}

func (r RateLimit) check(name string) error {
	if r != (RateLimit{}) && (math.IsNaN(r.PerSecond) || r.PerSecond <= 0 || r.Burst < 0) {
		return invalid("Options.%s is %v a second with a burst of %d; the rate must be above 0, and the burst not negative", name, r.PerSecond, r.Burst)
	}
	return nil
}

func (r RateLimit) unlimited() bool { return r.PerSecond == 0 || math.IsInf(r.PerSecond, 1) }

func (r RateLimit) bucket() *rate.Limiter {
	if r.unlimited() {
		return nil
	}
	return rate.NewLimiter(rate.Limit(r.PerSecond), cmp.Or(r.Burst, int(math.Ceil(min(r.PerSecond, math.MaxInt32)))))
}

// An owner's bucket is forgotten once at least this many others have called since.
const rememberedOwners = 10_000

type limiter struct {
	each      RateLimit
	anonymous *rate.Limiter // nil for no limit

	mu            sync.Mutex
	recent, older map[identity]*rate.Limiter
}

func newLimiter(each, anonymous RateLimit) *limiter {
	return &limiter{each: each, anonymous: anonymous.bucket(), recent: map[identity]*rate.Limiter{}}
}

func (l *limiter) take(id identity) error {
	bucket := l.bucket(id)
	if bucket == nil || bucket.Allow() {
		return nil
	}
	seconds := min((1-bucket.Tokens())/float64(bucket.Limit()), math.MaxInt32)
	wait := max(time.Duration(seconds*float64(time.Second)), 0).Truncate(time.Millisecond) + time.Millisecond
	return errkind.Errorf(ErrRateLimited, "too many requests, so nothing was done; try again in %v", wait)
}

func (l *limiter) bucket(id identity) *rate.Limiter {
	if id.anonymous() {
		return l.anonymous
	}
	if l.each.unlimited() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := l.recent[id]
	if bucket == nil {
		if bucket = l.older[id]; bucket == nil {
			bucket = l.each.bucket()
		}
		if len(l.recent) >= rememberedOwners {
			l.recent, l.older = map[identity]*rate.Limiter{}, l.recent
		}
		l.recent[id] = bucket
	}
	return bucket
}
