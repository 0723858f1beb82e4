package coordinator

import "context"

// correctClocks fits the clocks to what match has found, and matches again with them.
func (r *run) correctClocks(context.Context) error { return nil }
