// Package s3store keeps streams in Amazon S3, or in a compatible server that
// honours conditional writes. Importing it registers URLs such as
//
//	s3://bucket/prefix
//	s3://bucket/prefix?region=eu-west-1
//	s3://bucket/prefix?endpoint=https://objects.example.com
//
// Credentials come from the AWS SDK's standard chain. [New] takes a client of
// your own instead.
//
// Each stream has one head object, and every write commits by replacing it on
// condition that it has not changed. The head holds the newest records and
// refers to parts: immutable objects that hold older records and large Data.
//
// # Objects
//
// These are under the prefix:
//
//	mcpstate.format  the format version; a newer one is refused
//	head.NAME        a stream's newest records and its references to parts, as JSON
//	                 with a checksum of the whole and of each item
//	part.NAME.ID     a run of about 64 KiB of older records, an index of 64 runs,
//	                 or one record's Data if that is over 8 KiB
//	mcpstate.sweep   the progress of the sweep
//	probe.ID         the scratch object on which opening tries each condition
//
// NAME is the key, escaped so that names sort as keys do. From 180 bytes it is cut
// and given a hash.
//
// The write that prunes, erases or deletes data also removes it from the bucket. A
// sweep removes what a crash or a failed request leaves. Processes that have had the
// store open for a minute share one sweep, about every six hours. It lists the prefix,
// and reads the head of each stream that has parts, and the runs that refer to other
// parts. A wrong clock cannot make it remove a live object.
//
// # Requests
//
//   - Opening takes 8, or 9 for a new store, and 1 more if a PUT names a version.
//   - Head is 1 GET, and 1 more for Data over 8 KiB that the caller lacks.
//   - Append is 1 PUT, after 1 GET if the process has not seen the current head. Each
//     new part takes 1 more PUT, and so does creating a stream with parts.
//   - Pruning or erasing within the head is free. Otherwise it takes 1 DELETE for each
//     part dropped, 1 GET for each run cut into, and 1 PUT for each run erased from.
//   - Read is 1 GET, and 1 for each part that the page needs, 8 at a time.
//   - Delete is 1 PUT, 1 LIST and 1 DELETE. With parts, it adds 1 GET, and 1 DELETE
//     for each.
//   - Keys is about 1 LIST for each page, and 1 GET for each cut name that the process
//     has not seen.
//
// # When a commit fails
//
//   - After 412, or 409 ConditionalRequestConflict, the store reads the head, and then
//     tries again or returns [store.ErrConflict].
//   - After 503 SlowDown or 429, it repeats the request up to 7 times with exponential
//     backoff, and at least 250 ms apart after a 429.
//   - After another 5xx or a broken connection, it reads the head to learn the outcome.
//     If that does not tell, the error is [store.ErrUnavailable].
//   - A time-out is that error too. It closes the idle connections; with [New], only
//     if the client uses an *http.Client.
//   - A refused connection is that error with [store.ErrNotWritten].
//   - 401, 403 and an expired token are [store.ErrDenied].
//
// What the store expects of S3 is from the API reference for PutObject, GetObject,
// DeleteObject and ListObjectsV2, and the user guide's pages on conditional writes
// and deletes. It is not tested against Amazon S3.
package s3store
