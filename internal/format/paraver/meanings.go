package paraver

import (
	"cmp"
	"fmt"
	"strings"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// The types of event that matter, as Extrae numbers them.
const (
	application = 40000001
	flushing    = 40000003
	// tracing has the value 0 when it is switched off.
	tracing = 40000012
	// The value of these five is a call, or 0 at its end.
	pointToPoint, collectiveCall, lastCallType = 50000001, 50000002, 50000005
	initCall, finalizeCall                     = 31, 32
	// These describe the collective that begins with them.
	sentSize, receivedSize, isRoot, communicatorID = 50100001, 50100002, 50100003, 50100004
	// The value of these is a function, or 0 at its end. See lineOf for its place.
	parallelFunction, userFunction, threadFunction, taskFunction = 60000018, 60000019, 60000020, 60000023
	newParallelFunction, newTaskFunction                         = 60012, 60018
	// The type n higher than these has a call's nth caller, and the place of the call in that.
	caller, callerLine = 70000000, 80000000
	maxCallers         = 100
)

// The types and values of Extrae's old OpenMP library. Each begins with any value but 0, and ends with 0.
const (
	parallelRegion, threadBarrier       = 60000001, 60000005
	loopEnd, loopEndWithoutBarrier      = 60000016, 2
	namedLock, unnamedLock, lockAddress = 60000006, 60000007, 60000032
	lockAsked, lockGivenBack, lockTaken = 3, 5, 6
)

// Those of its new library.
const (
	newCall, newSetLock                            = 60000, 79
	newParallelRegion                              = 60002
	newSync, newBarrier, newLoopBarrier, newAtomic = 60004, 26, 27, 29
	newLock, newLockAddress                        = 60005, 60006
	newLockAsked, newLockTaken, newLockGivenBack   = 38, 39, 40
)

// cutFunction is the value for a parallel function whose entry was cut off.
const cutFunction = -1

func isParallelFunction(eventType int64) bool {
	return eventType == parallelFunction || eventType == newParallelFunction
}

// lineOf is the type of the event that has a function's place in the source.
func lineOf(function int64) int64 {
	if function < parallelFunction {
		return function + 1
	}
	return function + 100
}

// kindOfEvent gives stepItem for the events that teamFinder makes steps of.
func kindOfEvent(eventType int64) (kind itemKind, matters bool) {
	switch eventType {
	case parallelFunction, userFunction, threadFunction, taskFunction, newParallelFunction, newTaskFunction:
		return functionItem, true
	case parallelRegion, threadBarrier, loopEnd, namedLock, unnamedLock, lockAddress, newCall, newParallelRegion, newSync, newLock, newLockAddress:
		return stepItem, true
	case application, flushing, tracing, sentSize, receivedSize, isRoot, communicatorID, fileCall, fileBytes, mpiFileBytes,
		parallelFunction + 100, userFunction + 100, threadFunction + 100, taskFunction + 100, newParallelFunction + 1, newTaskFunction + 1:
		return detailItem, true
	}
	if isThreadCall(eventType) {
		return functionItem, true
	}
	if pointToPoint <= eventType && eventType <= lastCallType {
		return callItem, true
	}
	if firstPollCounter <= eventType && eventType <= lastPollTime {
		return detailItem, true
	}
	return detailItem, caller < eventType && eventType <= caller+maxCallers || callerLine < eventType && eventType <= callerLine+maxCallers
}

// meaning is what a call, or a state that stands in for one, does.
type meaning struct {
	region trace.Region
	// collective is trace.OtherCollective for any call that is not analysed as one.
	collective trace.Collective
	takes      ends
}

// awaitsOthers reports whether the call lasts until a message or the other members have come.
func (m *meaning) awaitsOthers() bool {
	blocks := m.takes&^posts != 0 && !m.region.Traits.Has(trace.Polls|trace.Buffered)
	return blocks || m.collective != trace.OtherCollective && m.collective != trace.StartUp && m.collective != trace.ShutDown
}

// ends is a set of the kinds of item that belong to messages.
type ends uint16

const (
	sends    ends = 1 << sendItem
	posts    ends = 1 << postItem
	arrivals ends = 1 << arrivalItem
	anyEnd        = sends | posts | arrivals
)

var collectives = map[string]trace.Collective{
	"barrier": trace.Barrier, "bcast": trace.Broadcast, "reduce": trace.Reduce, "allreduce": trace.AllReduce,
	"scatter": trace.Scatter, "scatterv": trace.ScatterV, "gather": trace.Gather, "gatherv": trace.GatherV,
	"allgather": trace.AllGather, "allgatherv": trace.AllGatherV, "scan": trace.Scan, "exscan": trace.ExScan,
	"alltoall": trace.AllToAll, "alltoallv": trace.AllToAllV, "alltoallw": trace.AllToAllW,
	"reduce_scatter": trace.ReduceScatter, "reduce_scatter_block": trace.ReduceScatterBlock,
	"init": trace.StartUp, "init_thread": trace.StartUp, "finalize": trace.ShutDown,
}

var endsOfCalls = map[string]ends{
	"send": sends, "bsend": sends, "ssend": sends, "rsend": sends, "isend": sends, "ibsend": sends, "issend": sends, "irsend": sends,
	"recv": posts | arrivals, "mrecv": posts | arrivals, "irecv": posts, "imrecv": posts,
	"sendrecv": anyEnd, "sendrecv_replace": anyEnd, "start": sends | posts, "startall": sends | posts,
	"wait": arrivals, "waitall": arrivals, "waitany": arrivals, "waitsome": arrivals,
	"test": arrivals, "testall": arrivals, "testany": arrivals, "testsome": arrivals,
}

func (l *labels) call(eventType, value int64) meaning {
	name := l.label(eventType, value)
	if name == "" && 0 < value && value <= int64(len(callNames)) {
		name = "MPI_" + callNames[value-1]
	}
	name = cmp.Or(name, fmt.Sprintf("MPI call %d", value))
	short := strings.TrimPrefix(strings.ToLower(name), "mpi_")
	m := meaning{region: mpi.Region(name), collective: collectives[short], takes: endsOfCalls[short]}
	if eventType == pointToPoint {
		m.collective = trace.OtherCollective
	}
	// As in Paraver's own efficiencies, the run is the whole trace.
	m.region.Traits &^= trace.Init | trace.Finalize
	if m.takes&sends != 0 && (short[0] == 'i' || strings.HasPrefix(short, "start")) {
		// The trace does not say where such a send completes, so nothing may wait for it.
		m.region.Traits = trace.Communication | trace.Buffered
	}
	return m
}

// The states that need a name here.
const idle, running, notCreated, scheduling, groupCommunication, tracingOff, others = 0, 1, 2, 7, 13, 14, 15

// These are numbered as states, but are not in the file.
const flushState, omittedState, beforeInit, afterFinalize = -1, -2, -3, -4

// states has Paraver's standard states. Any other is time that is not useful.
var states = map[int64]meaning{
	flushState:    {region: trace.Region{Name: "TRACE BUFFER FLUSH", Traits: trace.Overhead, Paradigm: trace.Flush}},
	omittedState:  {region: trace.Region{Name: "Not in the trace", Traits: trace.Overhead, Paradigm: trace.Omitted}},
	beforeInit:    {region: trace.Region{Name: "work before MPI_Init", Traits: trace.SetUp}},
	afterFinalize: {region: trace.Region{Name: "work after MPI_Finalize", Traits: trace.SetUp}},
	running:       {region: trace.Region{Name: "Running"}},

	0:  {region: trace.Region{Name: "Idle", Traits: trace.Overhead}},
	3:  {region: trace.Region{Name: "Waiting a message", Traits: trace.Communication}, takes: posts | arrivals},
	4:  {region: trace.Region{Name: "Blocking Send", Traits: trace.Communication | trace.AwaitsReceiver}, takes: sends},
	5:  {region: trace.Region{Name: "Synchronization", Traits: trace.Overhead, Paradigm: trace.OpenMP}},
	6:  {region: trace.Region{Name: "Test/Probe", Traits: trace.Communication | trace.Polls | trace.Repeats}, takes: arrivals},
	7:  {region: trace.Region{Name: "Scheduling and Fork/Join", Traits: trace.Overhead, Paradigm: trace.OpenMP}},
	8:  {region: trace.Region{Name: "Wait/WaitAll", Traits: trace.Communication}, takes: arrivals},
	9:  {region: trace.Region{Name: "Blocked", Traits: trace.Communication}, takes: arrivals},
	10: {region: trace.Region{Name: "Immediate Send", Traits: trace.Communication | trace.Buffered}, takes: sends},
	11: {region: trace.Region{Name: "Immediate Receive", Traits: trace.Communication}, takes: posts},
	12: {region: trace.Region{Name: "I/O", Traits: trace.Overhead, Paradigm: trace.IO}},
	13: {region: trace.Region{Name: "Group Communication", Traits: trace.Communication, Paradigm: trace.Omitted}},
	14: {region: trace.Region{Name: "Tracing Disabled", Traits: trace.Overhead, Paradigm: trace.Unrecorded}},
	15: {region: trace.Region{Name: "Others", Traits: trace.Overhead}},
	16: {region: trace.Region{Name: "Send Receive", Traits: trace.Communication}, takes: anyEnd},
	17: {region: trace.Region{Name: "Memory transfer", Traits: trace.Overhead, Paradigm: trace.GPU}},
	20: {region: trace.Region{Name: "Remote memory access", Traits: trace.Communication, Paradigm: trace.OneSided}},
	25: {region: trace.Region{Name: "One-sided op", Traits: trace.Communication, Paradigm: trace.OneSided}},
}

// contentsOfState says what a state shows of its task.
func contentsOfState(state int64) contents {
	switch state {
	case running:
		return hasActivity | hasRunning
	case notCreated:
		return 0
	case tracingOff:
		return hasActivity | hasOffStates
	case groupCommunication:
		return hasActivity | hasCallStates | hasGroupStates
	case others:
		return hasActivity | hasCallStates
	case 3, 4, 8, 10, 11, 16:
		return hasActivity | hasCallStates | hasPointToPoint
	}
	return hasActivity
}

// contentsOfEvent does so for an event that matters and whose value is not 0.
func contentsOfEvent(it *item) contents {
	switch {
	case it.which == userFunction:
		return hasUserFunctions
	case it.kind != callItem && !isParallelFunction(it.which):
		return 0
	case it.which == pointToPoint:
		return hasActivity | hasPointToPoint
	case it.which == collectiveCall:
		return hasActivity | hasCollectives
	case it.kind == callItem && it.value == initCall:
		return hasActivity | hasInit
	case it.kind == callItem && it.value == finalizeCall:
		return hasActivity | hasFinalize
	}
	return hasActivity
}

func (l *labels) state(state int64) meaning {
	m, standard := states[state]
	if !standard {
		m.region = trace.Region{Name: fmt.Sprintf("state %d", state), Traits: trace.Overhead}
	}
	if state >= 0 && state != running {
		m.region.Name = cmp.Or(l.states[state], m.region.Name)
	}
	return m
}

// callNames has the calls by Extrae's values from 1, for a trace without its .pcf file.
var callNames = strings.Fields(`
	Send Recv Isend Irecv Wait Waitall Bcast Barrier Reduce Allreduce Alltoall Alltoallv Gather Gatherv Scatter Scatterv Allgather
	Allgatherv Comm_rank Comm_size Comm_create Comm_dup Comm_split Comm_group Comm_free Comm_remote_group Comm_remote_size
	Comm_test_inter Comm_compare Scan Init Finalize Bsend Ssend Rsend Ibsend Issend Irsend Test Cancel Sendrecv Sendrecv_replace
	Cart_create Cart_shift Cart_coords Cart_get Cart_map Cart_rank Cart_sub Cartdim_get Dims_create Graph_get Graph_map Graph_create
	Graph_neighbors Graphdims_get Graph_neighbors_count Topo_test Waitany Waitsome Probe Iprobe Win_create Win_free Put Get
	Accumulate Win_fence Win_start Win_complete Win_post Win_wait Win_test Win_lock Win_unlock Pack Unpack Op_create Op_free
	Reduce_scatter Attr_delete Attr_get Attr_put Group_difference Group_excl Group_free Group_incl Group_intersection Group_rank
	Group_range_excl Group_range_incl Group_size Group_translate_ranks Group_union Group_compare Intercomm_create Intercomm_merge
	Keyval_free Keyval_create Abort Error_class Errhandler_create Errhandler_free Errhandler_get Error_string Errhandler_set
	Get_processor_name Initialized Wtick Wtime Address Bsend_init Buffer_attach Buffer_detach Request_free Recv_init Send_init
	Get_count Get_elements Pack_size Rsend_init Ssend_init Start Startall Testall Testany Test_cancelled Testsome Type_commit
	Type_contiguous Type_extent Type_free Type_hindexed Type_hvector Type_indexed Type_lb Type_size Type_struct Type_ub Type_vector
	File_open File_close File_read File_read_all File_write File_write_all File_read_at File_read_at_all File_write_at
	File_write_at_all Comm_spawn Comm_spawn_multiple Request_get_status Ireduce Iallreduce Ibarrier Ibcast Ialltoall Ialltoallv
	Iallgather Iallgatherv Igather Igatherv Iscatter Iscatterv Ireduce_scatter Iscan Reduce_scatter_block Ireduce_scatter_block
	Alltoallw Ialltoallw Get_accumulate Dist_graph_create Neighbor_allgather Ineighbor_allgather Neighbor_allgatherv
	Ineighbor_allgatherv Neighbor_alltoall Ineighbor_alltoall Neighbor_alltoallv Ineighbor_alltoallv Neighbor_alltoallw
	Ineighbor_alltoallw Fetch_and_op Compare_and_swap Win_flush Win_flush_all Win_flush_local Win_flush_local_all Mprobe Improbe
	Mrecv Imrecv Comm_split_type File_write_all_begin File_write_all_end File_read_all_begin File_read_all_end
	File_write_at_all_begin File_write_at_all_end File_read_at_all_begin File_read_at_all_end File_read_ordered
	File_read_ordered_begin File_read_ordered_end File_read_shared File_write_ordered File_write_ordered_begin File_write_ordered_end
	File_write_shared Comm_dup_with_info Dist_graph_create_adjacent Comm_create_group Exscan Iexscan`)
