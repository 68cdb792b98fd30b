// Package httpstore shares a store over HTTP. [NewHandler] serves any store,
// and importing the package makes http: and https: URLs open a client of one:
//
//	import _ "github.com/mcpstate/mcpstate/store/httpstore"
//
// The URL is https://:TOKEN@HOST/BASE?ca=FILE&timeout=30s, where all but the
// host is optional. Without a token in the URL, $MCPSTATE_TOKEN is used.
//
// Each call is one request. A write is never repeated unless the server has
// said that it did not take place, and a redirect is never followed. The client
// is a [store.Notifier], whatever store is behind the server.
//
// The tokens file, and what a proxy must do, are described in docs/http.md.
//
// # Protocol, version 1
//
// Each operation is one POST to BASE/v1/OPERATION, with "Authorization: Bearer TOKEN"
// and "Content-Type: application/vnd.mcpstate". Success is a 200 with the same type.
// A change to any layout will get a new version in the path.
//
// A body is its fields in order, with nothing between or after them. Integers are
// unsigned and big-endian.
//
//	number  8 bytes
//	bytes   a 4-byte length, then the bytes; keys and IDs are bytes
//	list    a 4-byte count, then the items
//	record  seq number, id bytes, meta bytes, data bytes
//
// The operations mean what the methods of [store.Store] do:
//
//	OPERATION  REQUEST                                   REPLY
//	hello      empty                                     empty; the token is valid
//	head       key, known ID                             a record
//	read       key, and the numbers from, limit,         a list of records
//	           max bytes and meta only (0 or 1)
//	append     key, previous ID, prune-before number,    empty
//	           list of numbers to erase, list of records
//	delete     key, head ID                              empty
//	keys       prefix, after, limit number               a list of keys
//	watch      key, known ID, number of milliseconds     the head's ID, or an empty
//	           to wait                                   one if there is no stream
//
// A limit or max bytes of 0 means the default. A list holds at most 1,000 records or
// keys, or 1,048,576 numbers. Any request but an append has at most 64 KiB, and a page
// of records at most 64 MiB, unless its first is larger.
//
// A watch replies once the head's ID differs from the known one, or after the wait,
// which is capped at 20 seconds. It wakes at once for a write through the same server
// or one that the store announces, and looks once a second for any other.
//
// A failure has the type application/vnd.mcpstate.error+json:
//
//	{"codes": ["unavailable", "not_written"], "message": "store is unavailable: ..."}
//
// These are the codes:
//
//	CODE                     USUAL STATUS             PROVES THAT NOTHING WAS WRITTEN
//	denied                   401, 403                 yes
//	invalid                  400, 404, 405, 413, 415  yes
//	conflict                 409                      yes
//	not_found                404                      no
//	damaged, newer_format    500                      yes
//	unavailable              408, 429, 503            no
//	not_written              comes with any other     yes
//	full, locked, read_only  come with unavailable    no
//	                         or denied
//	quota                    comes with denied        yes
//
// Go by the codes, not the status, and ignore those that you do not know. A reply with
// neither media type is not the server's, and proves nothing. The store's own error
// text goes only to tokens for all owners.
package httpstore
