// Package journal gives meaning to a session's state stream: which record holds
// which revision, how long it is kept, and when the session begins and ends.
//
// The Meta of every record describes the whole session, so the head alone
// answers most questions. A record that makes a revision holds the state, or a
// delta from the revision before. The others, called notes, have no Data.
//
// A note points at the current revision instead of copying it, and retention counts
// revisions, not records. Since a stream is pruned from the front, a note goes only with
// the revision before it. Once the notes outweigh the history, a writer therefore appends
// the kept revisions again, and prunes all before them in the same step.
//
// # Chains
//
// A whole revision, the base, and the deltas after it are a chain. It ends before it would
// cost twice the state to read, counting 4 KiB for each record. It also ends at 1,000
// revisions or at the number that retention keeps, when a delta would exceed half the
// state, and when the state is over twice or under half its base.
//
// A reader gets the base, and then the rest in one range. It combines the deltas first,
// so the state is copied once. Each delta's record has the checksum of the state that it
// makes, which also catches a cached revision that the store lost in a failover.
//
// Revisions leave the history one by one, and the store a chain at a time.
//
// # Sessions that are not live
//
// A fork claims its name with a pending record, copies, and publishes last. A write to
// the name, or a sweep, overrules a pending fork by compare-and-swap.
//
// A trace of a call in a session that was never written makes it dormant: it has a
// generation, but is not listed. Without a TTL, a sweep ends it once it has been idle for
// the grace period.
//
// Writing to an expired name starts a new generation, in a record that also does a
// tombstone's work. Revision numbers continue past a tombstone, so a stale expected
// revision cannot match a session that was made again. A sweep removes the tombstone
// after the grace period.
package journal
