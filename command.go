package mcpstate

import (
	"encoding/json"

	"github.com/mcpstate/mcpstate/internal/inner"
)

func init() {
	inner.KeepVersion = func(options any) {
		o, _ := options.(*Options[json.RawMessage])
		o.keepVersion = true
	}
	inner.AtVersion = func(options any, version int) {
		o, _ := options.(*WriteOptions)
		o.schemaVersion = version
	}
}
