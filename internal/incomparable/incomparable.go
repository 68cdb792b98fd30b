// Package incomparable keeps structs of options free to grow.
package incomparable

// A Mark is a blank field that forbids == and literals without field names. Programs
// that used either would break when the struct gained a slice or a func.
type Mark [0]func()
