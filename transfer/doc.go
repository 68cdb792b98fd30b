// Package transfer moves stores: [Copy] from one to another, [Export] to a file
// of JSON Lines, and [Import] from one. All three keep every record as it is,
// whatever the state type, and need no more memory for a large store than for a
// small one.
//
// A session moves in one step, and so do the memories and the artifacts that an owner's
// sessions share, which each count as a session here. One that cannot be moved is
// reported, and the others go on. A damaged one moves as package repair would leave
// it, with all that is intact, and the error says what is missing.
//
// To add, change or remove encryption, wrap either store with package sealstore.
// An export is never encrypted. See docs/export.md.
//
// # Memory
//
// A transfer holds a page of records, and up to 2 MiB of each stream of one session.
// The rest of that session goes to a private temporary file, which is encrypted with a
// key that only the process has.
//
// # What a copy adds
//
// Beside each session, the destination gets a small stream called receipt, with a
// digest of the source's name and the IDs of the newest records copied. It keeps a
// sweep away from an unfinished session for 24 hours, and later shows whether anyone
// has written to the session. It ends with the session, and an import removes its own.
// Under a new name for the source, a copy still catches up a session whose newest
// copied records the source keeps, but removes nothing that came under the old name.
//
// A stream of over 1,000 records or 4 MiB takes several appends. The ID of the record
// that ends each but the last gets the prefix part-, which hides the session until the
// rest arrives. Until an owner's shared memories or artifacts are complete, writes to
// them fail with [store.ErrUnavailable]. Copies and exports leave out receipts,
// prefixes, and the leftovers of ended sessions.
//
// # The export format
//
// An export is JSON Lines in UTF-8: a header, a line for each record, and a trailer.
// The file testdata/version1.jsonl is an example. A higher version is refused.
//
//	{"type":"header","format":"mcpstate-export","version":1}
//
// A line of the type "record" has these fields:
//
//	owner        whose it is; or anonymous is true; with neither, the local user's
//	name         the state type's Options.Name
//	session      absent in what an owner's sessions share
//	generation   ties a session's other streams to its state
//	stream       "state", or the last segment of its key, as in docs/format.md
//	seq, id      the record's position in its stream, and its random ID
//	envelope     base64 of the format version, checksums and idempotency keys;
//	             with meta after it, it is the stored metadata
//	meta         the JSON of the metadata, as in docs/format.md
//	data         the state, turn, trace or memory; absent if there is none, if it
//	             was erased, or in a delta that is not the current revision
//	data_base64  in place of data, for what is not compact JSON, such as a vector
//	             or a delta; a current revision that is a delta has both
//
// The line of the type "trailer" has these:
//
//	records   the number of record lines
//	sha256    of each record in turn: seq, and then the store's key, id, stored
//	          metadata and data, each after its length; integers are 8 bytes,
//	          big-endian
//	left_out  the number of sessions that could not be exported whole, if any
//
// Sessions come in the order of their keys. Each has its state first, and then its
// other streams by name. A record's data is at most 256 MiB. An import also takes
// UTF-16 with a byte-order mark, CRLF, blank lines and a missing final newline, and
// reports the first 100 faults.
package transfer
