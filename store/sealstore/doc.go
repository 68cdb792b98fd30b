// Package sealstore encrypts and authenticates every record of any store.
// Import it for its effect, and put sealed: before the store's URL:
//
//	import _ "github.com/mcpstate/mcpstate/store/sealstore"
//
//	states, err := mcpstate.Open[Project](ctx, "sealed:sqlite:state.db", nil)
//
// The keys come from $MCPSTATE_KEYS, or from the file that $MCPSTATE_KEYS_FILE
// names, as [ParseRing] reads them. [Open] and [New] take them from the program.
//
// Each record is bound to its stream and its position. The names of streams,
// and the number and sizes of records, stay visible, and whoever can write to
// the backend can remove records or put back an older copy unnoticed. See
// docs/encryption.md.
//
// A sealed store has the [store.Notifier] and [store.HeadBatcher] of its backend.
// It is never [store.Editable], since a file for people to edit would be in the clear.
//
// # Format
//
// HKDF-SHA-256, with no salt and the info "mcpstate sealstore 1", expands a key into
// a 32-byte cipher key, a 32-byte nonce key and an 8-byte ID, in that order. Integers
// are big-endian.
//
//	header           the byte 0, "sealed", the version byte 1, the key's ID
//	box              a 24-byte nonce, the XChaCha20-Poly1305 ciphertext, a 16-byte tag
//	stored Meta      header, box
//	stored Data      box, or nothing if the Data is empty or erased
//	associated data  header, "M" or "D", the 8-byte Seq, and then the stream's key
//	                 and the record's ID, each after its 4-byte length
//
// The nonce is the first 24 bytes of HMAC-SHA-256, under the nonce key, of the
// associated data and the plaintext. A resent append is therefore the same bytes,
// while equal values in different records look unrelated. After 2^64 boxes under one
// key, the chance of any repeated nonce is about 2^-65.
//
// Meta grows by 56 bytes and Data by 40, so [MaxMetaBytes] is 56 less than other
// stores allow. Damage to both a record's header and its box reads as [ErrWrongKey]
// or [ErrNotSealed].
package sealstore
