//go:build mcpstate_norecall

package recall

// CanSearch is false, which leaves out the stemmers, the word splitter and the ranking.
const CanSearch = false
