package mpi

import (
	"regexp"
	"slices"
	"strings"

	"longpole/internal/trace"
)

// handleCalls lacks MPI_Comm_free, in which no library waits for other ranks.
var handleCalls = strings.Fields(`
	comm_create comm_create_from_group comm_create_group comm_dup comm_dup_with_info comm_split comm_split_type comm_disconnect
	comm_accept comm_connect comm_spawn comm_spawn_multiple
	cart_create cart_sub graph_create dist_graph_create dist_graph_create_adjacent
	intercomm_create intercomm_create_from_groups intercomm_merge
	win_allocate win_allocate_shared win_create win_create_dynamic win_free file_open file_close`)

var sharedFileCall = regexp.MustCompile(
	`^file_((read|write)(_all|_at_all|_ordered)(_begin|_end)?|sync|preallocate|seek_shared|set_(view|size|info|atomicity))$`)

// collectiveTraits marks the collective calls that a trace may have no record of.
func collectiveTraits(call string) trace.Traits {
	switch call = strings.TrimPrefix(call, prefix); {
	case strings.HasPrefix(call, "neighbor_") && !strings.HasSuffix(call, "_init"):
		return trace.MeetsNeighbours | trace.AwaitsReceiver
	case slices.Contains(handleCalls, call):
		return trace.ManagesHandle
	case sharedFileCall.MatchString(call):
		return trace.SharesFile
	}
	return 0
}
