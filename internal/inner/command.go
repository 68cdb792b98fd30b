package inner

// These set two options that only the mcpstate command needs, since it looks after
// state that has no Go type. Package mcpstate sets them, and imports this one, so its
// types cannot be named here.
var (
	// KeepVersion makes a *mcpstate.Options[json.RawMessage] read and keep schema versions
	// as AnyVersion does. But the state is the manager's own: it prunes, and adopts edits.
	KeepVersion func(options any)
	// AtVersion makes a *mcpstate.WriteOptions store the state at a schema version,
	// unless that is 0, whatever the version of the state that it replaces.
	AtVersion func(options any, version int)
)
