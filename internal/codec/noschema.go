//go:build mcpstate_noschema

package codec

import (
	"errors"
	"fmt"
)

// This file stands in for those that check a user's JSON Schema. The validator and its
// regular expressions fill tables at start-up, so importing them is enough to link them.

// A checker is always nil in this build.
type checker struct{}

func compileSchema([]byte) (*checker, []byte, error) {
	return nil, nil, fmt.Errorf("%w: this program was built with the tag mcpstate_noschema", errors.ErrUnsupported)
}

func checkSchema(*checker, []byte) []finding { return nil }

func (*checker) passesInPieces(_, _ []byte, _ int) bool { return true }
