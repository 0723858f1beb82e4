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
	// The value of these five is a call, or 0 at its end.
	firstCallType, lastCallType = 50000001, 50000005
	// These describe the collective that begins with them.
	sentSize, receivedSize, isRoot, communicator = 50100001, 50100002, 50100003, 50100004
	// These begin with any value but 0, and end with 0.
	parallelRegion, threadBarrier = 60000001, 60000005
	// The value of these is a function, or 0 at its end. The type lineOfFunction higher has its place.
	parallelFunction, userFunction, threadFunction, taskFunction = 60000018, 60000019, 60000020, 60000023
	lineOfFunction                                               = 100
	// The type n higher than these has a call's nth caller, and the place of the call in that.
	caller, callerLine = 70000000, 80000000
	maxCallers         = 100
)

func kindOfEvent(eventType int64) (kind itemKind, matters bool) {
	switch eventType {
	case parallelFunction, userFunction, threadFunction, taskFunction:
		return functionItem, true
	case parallelRegion:
		return teamItem, true
	case threadBarrier:
		return callItem, true
	case application, flushing, sentSize, receivedSize, isRoot, communicator,
		parallelFunction + lineOfFunction, userFunction + lineOfFunction, threadFunction + lineOfFunction, taskFunction + lineOfFunction:
		return detailItem, true
	}
	if firstCallType <= eventType && eventType <= lastCallType {
		return callItem, true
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

// ends is a set of the kinds of item that belong to messages.
type ends uint8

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
	switch eventType {
	case parallelRegion:
		return meaning{region: trace.Region{Name: "!$omp implicit barrier", Paradigm: trace.OpenMP, Construct: trace.ImplicitBarrier}}
	case threadBarrier:
		return meaning{region: trace.Region{Name: "!$omp barrier", Paradigm: trace.OpenMP, Construct: trace.ExplicitBarrier}}
	}
	name := l.label(eventType, value)
	if name == "" && 0 < value && value <= int64(len(callNames)) {
		name = "MPI_" + callNames[value-1]
	}
	name = cmp.Or(name, fmt.Sprintf("MPI call %d", value))
	short := strings.TrimPrefix(strings.ToLower(name), "mpi_")
	m := meaning{region: mpi.Region(name), collective: collectives[short], takes: endsOfCalls[short]}
	// As in Paraver's own efficiencies, the run is the whole trace.
	m.region.Traits &^= trace.Init | trace.Finalize
	if m.takes&sends != 0 && (short[0] == 'i' || strings.HasPrefix(short, "start")) {
		// The trace does not say where such a send completes, so nothing may wait for it.
		m.region.Traits = trace.Communication | trace.Buffered
	}
	return m
}

// The states that need a name here. The last two are not regions.
const idle, running, notCreated = 0, 1, 2

// states has Paraver's standard states. Any other is time that is not useful.
var states = map[int64]meaning{
	0:  {region: trace.Region{Name: "Idle", Traits: trace.Overhead}},
	3:  {region: trace.Region{Name: "Waiting a message", Traits: trace.Communication}, takes: posts | arrivals},
	4:  {region: trace.Region{Name: "Blocking Send", Traits: trace.Communication | trace.AwaitsReceiver}, takes: sends},
	5:  {region: trace.Region{Name: "Synchronization", Traits: trace.Overhead, Paradigm: trace.OpenMP}},
	6:  {region: trace.Region{Name: "Test/Probe", Traits: trace.Communication | trace.Polls}, takes: arrivals},
	7:  {region: trace.Region{Name: "Scheduling and Fork/Join", Traits: trace.Overhead, Paradigm: trace.OpenMP}},
	8:  {region: trace.Region{Name: "Wait/WaitAll", Traits: trace.Communication}, takes: arrivals},
	9:  {region: trace.Region{Name: "Blocked", Traits: trace.Communication}, takes: arrivals},
	10: {region: trace.Region{Name: "Immediate Send", Traits: trace.Communication | trace.Buffered}, takes: sends},
	11: {region: trace.Region{Name: "Immediate Receive", Traits: trace.Communication}, takes: posts},
	12: {region: trace.Region{Name: "I/O", Traits: trace.Overhead, Paradigm: trace.IO}},
	13: {region: trace.Region{Name: "Group Communication", Traits: trace.Communication}},
	14: {region: trace.Region{Name: "Tracing Disabled", Traits: trace.Overhead, Paradigm: trace.Unrecorded}},
	15: {region: trace.Region{Name: "Others", Traits: trace.Overhead}},
	16: {region: trace.Region{Name: "Send Receive", Traits: trace.Communication}, takes: anyEnd},
	17: {region: trace.Region{Name: "Memory transfer", Traits: trace.Overhead, Paradigm: trace.GPU}},
	20: {region: trace.Region{Name: "Remote memory access", Traits: trace.Communication, Paradigm: trace.OneSided}},
	25: {region: trace.Region{Name: "One-sided op", Traits: trace.Communication, Paradigm: trace.OneSided}},
}

var flush = meaning{region: trace.Region{Name: "TRACE BUFFER FLUSH", Traits: trace.Overhead, Paradigm: trace.Flush}}

func (l *labels) state(state int64) meaning {
	m, standard := states[state]
	if !standard {
		m.region = trace.Region{Name: fmt.Sprintf("state %d", state), Traits: trace.Overhead}
	}
	m.region.Name = cmp.Or(l.states[state], m.region.Name)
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
