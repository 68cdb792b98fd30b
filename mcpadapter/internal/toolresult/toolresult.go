// Package toolresult holds what the packages of both SDKs share about the result
// of a tool call: how a trace words it, and how a test client decodes it.
package toolresult

import (
	"encoding/json"
	"errors"
	"reflect"
)

// The errors that a trace records for a result that is not a success.
var (
	// ErrInputRequired stands for a result that asks the client for input. It
	// starts with the protocol's name for such a result, which programs can test for.
	ErrInputRequired = errors.New("input_required: the tool asked the client for input and did not finish; " +
		"if the client answers, the call is made and traced again")
	// ErrNoText stands for an error result without text.
	ErrNoText = errors.New("the tool reported an error")
)

// Decode returns a result's text if Out is string. Otherwise it decodes the
// structured content, or the text if there is no structured content. An Out that
// is no object is taken from the member "result", where a typed tool puts it.
func Decode[Out any](text string, structured any) (out Out, err error) {
	if s, ok := any(&out).(*string); ok {
		*s = text
		return out, nil
	}
	data := []byte(text)
	if structured != nil && !sameJSON(data, structured) {
		if data, err = json.Marshal(structured); err != nil {
			return out, err
		}
	}
	err = json.Unmarshal(data, &out)
	var members map[string]json.RawMessage
	if err != nil && json.Unmarshal(data, &members) == nil && len(members) == 1 && members["result"] != nil {
		out = *new(Out)
		err = json.Unmarshal(members["result"], &out)
	}
	return out, err
}

// sameJSON reports whether text repeats the structured content. The text is then
// the better source, because the SDKs round large integers in the other.
func sameJSON(text []byte, structured any) bool {
	var decoded any
	return json.Unmarshal(text, &decoded) == nil && reflect.DeepEqual(decoded, structured)
}

// TakesLinks reports whether a client of a protocol version, which may be unknown, accepts
// a resource link. An older one refuses the whole result.
func TakesLinks(version string) bool { return version == "" || version >= "2025-06-18" }
