//go:build !mcpstate_norecall

package recall

// CanSearch is a constant, so that the linker drops the code that it guards.
const CanSearch = true
