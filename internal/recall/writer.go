package recall

import "github.com/mcpstate/mcpstate/memory"

// A Writer is who changes a [Place]. The zero Writer has no name, and may.
type Writer struct {
	Actor   string
	Refusal error // why the writer may change nothing, if so
}

// signed returns a memory as the writer stores it.
func (w Writer) signed(m memory.Memory) memory.Memory {
	m.Actor = w.Actor
	return m
}
