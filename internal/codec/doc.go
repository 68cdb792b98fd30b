// Package codec turns a state type into JSON and back, and says what is wrong
// with a value.
//
// Tags and marshal methods mean what they do in encoding/json, with these
// differences: names match case-sensitively, nil slices and maps are written
// as [] and {}, a number in an interface is read as a json.Number, and a
// method with a pointer receiver is called on map values too.
//
// Each operation first assumes that all is well. Only when that fails does it
// walk the value or the JSON again, to list every problem by its path.
//
// # Only what changed
//
// A write compares its value with a [Memo], down through structs, lists and maps. An
// unchanged item keeps its text, its decoded value and its verdict. The rest is encoded,
// decoded for the next memo, and validated. JSON from a patch is read only between its
// first and last difference from the memo.
//
// These still run on the whole state for each write:
//
//   - Copying and comparing, since callers share no memory with the cache.
//   - Tags outside the items, such as unique and max, and Validate methods and functions,
//     since they span items.
//   - The application's own validator, and tags that read the clock, the disk or the
//     enclosing struct, since an unchanged item can become invalid.
//   - Encoding items that have marshal methods, since the same value may be written otherwise.
//   - A schema's uniqueItems, anyOf and the like, on the value that has them. Other keywords
//     are applied one item at a time, with no tree of the state.
//   - Everything, on the first write after a load, since stored state may be invalid today.
//
// A property test holds this path and the simple one to the same bytes and errors.
//
// A value with a part that unmarshals itself into pointers, slices or maps, like a
// *big.Int, is decoded for each caller, since a copy might miss or share what that part holds.
package codec
