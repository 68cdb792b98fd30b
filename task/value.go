package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpstate/mcpstate"
	"github.com/mcpstate/mcpstate/internal/codec"
	"github.com/mcpstate/mcpstate/internal/codec/jsontype"
	"github.com/mcpstate/mcpstate/internal/errkind"
	"github.com/mcpstate/mcpstate/internal/kinds"
	"github.com/mcpstate/mcpstate/internal/truncate"
)

const (
	// maxValueBytes bounds the arguments of a task, the result of a step and an answer.
	maxValueBytes = 1 << 20
	// maxLogBytes bounds all that one task records, which must fit in one append.
	maxLogBytes  = 8 << 20
	maxTextBytes = 4 << 10
	maxNameBytes = 256
)

func checkName(what, name string) error {
	if name == "" || name != truncate.Within(name, maxNameBytes) {
		return invalid("%s must be 1 to %d bytes of UTF-8", what, maxNameBytes)
	}
	return nil
}

func checkSize(what string, value []byte) error {
	if len(value) > maxValueBytes {
		return errkind.Errorf(mcpstate.ErrTooLarge, "%s is %d bytes, over the limit of %d; keep large content in an artifact", what, len(value), maxValueBytes)
	}
	return nil
}

// encodeValue returns the JSON in which a result is recorded. Hidden fields are kept.
func encodeValue[R any](what string, value R) (jsontext.Value, error) {
	data, err := json.Marshal(value)
	if err == nil && !jsontext.Value(data).IsValid() {
		err = errors.New("it is not valid JSON")
	}
	if err != nil {
		return nil, invalid("%s cannot be recorded: %v", what, err)
	}
	return data, checkSize(what, data)
}

func decodeValue[R any](data jsontext.Value) (value R, err error) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	d.DisallowUnknownFields()
	if err = d.Decode(&value); err != nil {
		// The error can quote a field and its value, and may reach a model.
		if guard, badTag := codec.NewGuard(reflect.TypeFor[R]()); badTag != nil || guard.Hides() {
			err = fmt.Errorf("the cause is left out, because %s has hidden fields", reflect.TypeFor[R]())
		}
	}
	return value, err
}

// checkResult refuses a type of result that would lose fields when it is recorded.
func checkResult[R any](step string) error {
	if lost := jsontype.Unstored(reflect.TypeFor[R]()); lost != nil {
		return invalid(`the result of the step %q has unexported fields, which would not be recorded (%s); export them, or tag them json:"-"`,
			truncate.Text(step, 64), strings.Join(lost, ", "))
	}
	return nil
}

// outcomeOf returns the outcome of a step that has returned a value.
func outcomeOf[R any](name string, value R) *kinds.Outcome {
	what := fmt.Sprintf("the step %q ran, but its result", name)
	data, err := encodeValue(what, value)
	if err != nil {
		return failure(err)
	}
	if _, err := decodeValue[R](data); err != nil {
		return failure(fmt.Errorf("%s cannot be read back from JSON: %w", what, err))
	}
	return &kinds.Outcome{Result: data}
}

func orZero[O any](opts *O) (o O) {
	if opts != nil {
		o = *opts
	}
	return o
}
