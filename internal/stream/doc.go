// Package stream writes to a store's streams safely. Whatever a stream holds,
// it gets checksums, a validated cache, a queue in which writers share commits,
// idempotency keys, and recovery from lost replies.
//
// # Callbacks
//
// A writer that has to wait reads its own stack, to learn whether it is inside a
// callback. It follows the chain of waiters, so callbacks that write to each other's
// sessions get [ErrReentrant] too, whichever managers of the process they use. It cannot
// see a callback that waits for another goroutine's write to its session. That wait
// lasts until a context ends.
//
// # Leases
//
// A write that has been set back twice, over 100 ms, takes a lease. The lease's ID says
// when the write began, and until when it asks others to wait: 250 ms plus twice its
// last attempt, and at most 5 seconds. Other writers poll while it is the head.
//
// The lease is in the stream itself because a writer with a cached head reads nothing
// else: its next append conflicts, and so it learns of the lease. A writer that dies, or
// decides to change nothing, delays the others until its lease ends. The first release
// sees an ordinary record, and does not wait.
//
// # Lost replies
//
// After an error that does not prove a refusal, the identical append is sent again.
// Running the callback again would apply some updates twice. So would reading back
// without resending, since the first request may still be on its way. If the store stays
// away for five seconds, or the record has been pruned, the error is [ErrOutcomeUnknown].
//
// If the append took a second or more to fail, the store may be hung. A resend then gets
// half as long, at most five seconds, plus a second for each MiB. If the store does not
// recover, the writes that were queued behind that call fail with it, unsent.
//
// A commit that is under way may outlive its context by a second, because cutting it off
// would turn most cancellations into unknown outcomes.
//
// # Idempotency keys
//
// A keyed record holds the hashes of the stream's last 100 keys, and later records point
// to it. A write that would prune it, a tombstone included, takes the keys over. Writes
// without a key pay nothing. Those 2.8 KB would outweigh a delta, so in a session with
// deltas a record holds only the last few keys, and a link to the rest.
package stream
