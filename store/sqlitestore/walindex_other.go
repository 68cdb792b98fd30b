//go:build !linux

package sqlitestore

import "os"

// openIndex declines: SQLite writes the file through a mapping, and not every
// system shows that to a read at once.
func openIndex(string) *os.File { return nil }

func closeRemovedIndexes() {}
