package host

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate/internal/codec"
)

// A Result writes what a handler returns as JSON without hidden fields: a string if Out
// is one, and otherwise an object.
type Result[Out any] struct {
	Schema json.RawMessage // nil for a string, which is sent as text
	Encode func(Out) ([]byte, error)
}

// wrapped makes an object of a result that is none, since clients drop a tool
// whose output schema is of another type.
type wrapped[Out any] struct {
	Result Out `json:"result"`
}

// NewResult refuses an Out that JSON cannot hold, or that is an SDK's own result.
func NewResult[Out any]() (Result[Out], error) {
	if t := reflect.TypeFor[Out](); isSDKResult(t) {
		return Result[Out]{}, fmt.Errorf("its result is a %s, which would be sent as data, and as a success even if it is marked as an error; "+
			"return a string or a value of your own, and an error for a failure", t)
	}
	if reflect.TypeFor[Out]() == reflect.TypeFor[string]() {
		return Result[Out]{Encode: func(out Out) ([]byte, error) {
			return jsonv2.Marshal(fmt.Sprint(out), jsontext.AllowInvalidUTF8(true))
		}}, nil
	}
	result, err := codec.NewResult[Out]()
	if err != nil {
		return Result[Out]{}, err
	}
	if result.IsObject() {
		return Result[Out]{result.Schema(), result.Encode}, nil
	}
	wrapper, err := codec.NewResult[wrapped[Out]]()
	if err != nil {
		return Result[Out]{}, err
	}
	return Result[Out]{wrapper.Schema(), func(out Out) ([]byte, error) { return wrapper.Encode(wrapped[Out]{out}) }}, nil
}

// isSDKResult goes by the type's name, because this package may import neither SDK.
func isSDKResult(t reflect.Type) bool {
	return strings.TrimPrefix(t.String(), "*") == "mcp.CallToolResult"
}
