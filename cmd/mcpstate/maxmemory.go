package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/pflag"
)

// partsOfMemory gives each limit as a part of --max-memory. Most are small parts, because
// a message or a state takes many times its size while it is worked on.
var partsOfMemory = map[string]int64{
	"max-owner-work": 8, "max-cache": 16, "max-index": 16, "max-state": 64, "max-body": 256, "max-artifact": 256,
}

// leastMemory leaves room for the runtime, the store and the bodies of small requests.
const leastMemory = 1 << 30

// fitMemory sets the limits that were not given, and has the collector work harder as
// the heap nears the memory that the server has.
func (a *app) fitMemory(flags *pflag.FlagSet) error {
	memory := a.memory
	if memory == 0 {
		return nil
	}
	if memory < leastMemory {
		return usagef("--max-memory must be at least 1 GiB; on a smaller machine, lower the limits one by one")
	}
	for name, parts := range partsOfMemory {
		if f := flags.Lookup(name); !f.Changed {
			if err := f.Value.Set(strconv.FormatInt(memory/parts, 10)); err != nil {
				return usagef("--max-memory is too large: --%s: %v", name, err)
			}
		}
	}
	a.options.Validate = func(state json.RawMessage) error { return checkComparable(state, memory/4) }
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), memory/2))
	return nil
}

// What a diff or an undo can take for each value of a state, and for each byte of its path.
const valueBytes, pathCopies = 400, 16

// checkComparable refuses a state that could take more than most bytes to compare with
// another. Its size does not show that: an undo keeps a record of each element of an array,
// and a diff repeats a long name for each value, up to a bound that is many times the state.
func checkComparable(state []byte, most int64) error {
	const indexBytes = len("/1234")
	d := jsontext.NewDecoder(bytes.NewBuffer(state))
	var paths []int // the length of the path to each object or array that is open
	for path, need := 0, int64(0); need <= most; {
		if depth := len(paths); depth > 0 {
			path = paths[depth-1] + indexBytes
			if kind, _ := d.StackIndex(depth); kind == '{' && d.PeekKind() == '"' {
				name, _ := d.ReadValue() // an error comes again below
				path = paths[depth-1] + len(name)
			}
		}
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		switch token.Kind() {
		case '}', ']':
			paths = paths[:len(paths)-1]
		case '{', '[':
			paths = append(paths, path)
			fallthrough
		default:
			need += int64(valueBytes + pathCopies*path)
		}
		if len(paths) == 0 {
			return nil
		}
	}
	return fmt.Errorf("the state has too many values for the server's memory: it takes at most %d, and fewer under long names; keep bulky data in an artifact", most/valueBytes)
}
