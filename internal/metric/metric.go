// Package metric is the catalogue of what an analysis measures.
package metric

// ID names a metric. Stored waits hold it, so a new metric takes the next number.
type ID int64

// The metrics that have cells in every run. docs/metrics.md defines them.
const (
	Time ID = iota
	Visits
	BytesSent
	BytesReceived
	UnmatchedSends
	UnmatchedReceives
	IncompleteCollectives
	ClockViolations
	LateSender
	LateReceiver
	WaitProbe
	WaitBarrier
	WaitNxN
	WaitAllToAllV
	LateBroadcast
	EarlyReduce
	EarlyScan
	WaitNonblockingCollective
	WaitFinalize
	LateSenderWrongOrder
	BarrierCompletion
	NxNCompletion
	InitCompletion
	CriticalPath
	CriticalPathImbalance
	DelayShortTerm
	DelayLongTerm
	DelayUnexplained
	WaitDirect
	WaitIndirect
	WaitPropagating
	WaitTerminal
	// Count is the number of metrics above.
	Count
	// None stands for no metric.
	None ID = -1
)

// The efficiencies, which have a total and no cells.
const (
	LoadBalance             = "load_balance"
	CommunicationEfficiency = "communication_efficiency"
	ParallelEfficiency      = "parallel_efficiency"
	SerialisationEfficiency = "serialisation_efficiency"
	TransferEfficiency      = "transfer_efficiency"
)

// Unit is what a metric counts.
type Unit uint8

// The units.
const (
	Seconds Unit = iota
	Occurrences
	Bytes
)

// Info describes a metric.
type Info struct {
	// Name is the key in JSON and in the store.
	Name string
	// Title and Phrase explain the metric to a newcomer.
	Title, Phrase string
	Unit          Unit
}

var catalogue = [CountWithThreads]Info{
	Time:                      {"time", "time", "spent in a call path itself, without its callees", Seconds},
	Visits:                    {"visits", "visits", "times a call path was entered", Occurrences},
	BytesSent:                 {"bytes_sent", "bytes sent", "in messages and collectives", Bytes},
	BytesReceived:             {"bytes_received", "bytes received", "in messages and collectives", Bytes},
	UnmatchedSends:            {"unmatched_sends", "unmatched sends", "sends with no receive in the trace", Occurrences},
	UnmatchedReceives:         {"unmatched_receives", "unmatched receives", "receives with no send in the trace", Occurrences},
	IncompleteCollectives:     {"incomplete_collectives", "incomplete collectives", "a member is missing or disagrees", Occurrences},
	ClockViolations:           {"clock_violations", "clock violations", "messages received before they were sent", Occurrences},
	LateSender:                {"late_sender", "late sender", "a receive waited for a send to start", Seconds},
	LateReceiver:              {"late_receiver", "late receiver", "a send blocked until its receive was posted", Seconds},
	WaitProbe:                 {"wait_probe", "probe", "a probe waited for a send to start", Seconds},
	WaitBarrier:               {"wait_barrier", "barrier", "ranks waited for the last to arrive", Seconds},
	WaitNxN:                   {"wait_nxn", "all-to-all", "an allreduce or the like waited for its last rank", Seconds},
	WaitAllToAllV:             {"wait_alltoallv", "all-to-all-v", "an uneven exchange waited for its last rank", Seconds},
	LateBroadcast:             {"late_broadcast", "late broadcast", "ranks waited for the root to send", Seconds},
	EarlyReduce:               {"early_reduce", "early reduce", "the root waited for the last contribution", Seconds},
	EarlyScan:                 {"early_scan", "early scan", "a scan waited for a lower rank", Seconds},
	WaitNonblockingCollective: {"wait_nonblocking_collective", "non-blocking coll.", "a wait for a collective that others had not begun", Seconds},
	WaitFinalize:              {"wait_finalize", "finalize", "ranks were done and waited for the last", Seconds},
	LateSenderWrongOrder:      {"late_sender_wrong_order", "wrong order", "late sender while an earlier message lay unread", Seconds},
	BarrierCompletion:         {"barrier_completion", "barrier completion", "in a barrier after its first rank had left", Seconds},
	NxNCompletion:             {"nxn_completion", "all-to-all completion", "in an all-to-all after its first rank had left", Seconds},
	InitCompletion:            {"init_completion", "init completion", "in start-up after its first rank had left", Seconds},
	CriticalPath:              {"critical_path", "critical path", "on the chain of work that set the run time", Seconds},
	CriticalPathImbalance:     {"critical_path_imbalance", "path imbalance", "on the critical path beyond the mean rank's time", Seconds},
	DelayShortTerm:            {"delay_short_term", "short-term cost", "waiting that a call path caused directly", Seconds},
	DelayLongTerm:             {"delay_long_term", "long-term cost", "waiting that it caused through other waits", Seconds},
	DelayUnexplained:          {"delay_unexplained", "unexplained", "waiting with no cause found", Seconds},
	WaitDirect:                {"wait_direct", "direct", "message waiting caused by the partner's work", Seconds},
	WaitIndirect:              {"wait_indirect", "indirect", "message waiting caused by the partner's waiting", Seconds},
	WaitPropagating:           {"wait_propagating", "propagating", "message waiting that made others wait", Seconds},
	WaitTerminal:              {"wait_terminal", "terminal", "message waiting that spread no further", Seconds},

	WaitImplicitBarrier: {"omp_wait_implicit_barrier", "implicit barrier", "threads waited for the last at the end of a construct", Seconds},
	WaitExplicitBarrier: {"omp_wait_explicit_barrier", "explicit barrier", "threads waited for the last at a barrier directive", Seconds},
	WaitCritical:        {"omp_wait_critical", "critical section", "a thread waited for another to leave it", Seconds},
	WaitLock:            {"omp_wait_lock", "lock", "a thread waited for another to release it", Seconds},
	IdleThreads:         {"omp_idle_threads", "idle threads", "the master ran alone, outside parallel regions", Seconds},
	LimitedParallelism:  {"omp_limited_parallelism", "threads left out", "a parallel region used only some of the threads", Seconds},
	ThreadOverhead:      {"omp_overhead", "OpenMP overhead", "forking, joining and other time in the runtime", Seconds},
	ThreadImbalance:     {"omp_imbalance", "thread imbalance", "by which equal work would bring a team to its barrier sooner", Seconds},
}

// Info describes the metric.
func (id ID) Info() Info { return catalogue[id] }

// Name is the metric's key in JSON and in the store.
func (id ID) Name() string { return catalogue[id].Name }

// IsWait reports whether the metric is one of those that add up to total waiting.
func (id ID) IsWait() bool { return id >= LateSender && id <= WaitFinalize }

// ByName finds a metric that has cells.
func ByName(name string) (ID, bool) {
	for id := range CountWithThreads {
		if id.Name() == name {
			return id, true
		}
	}
	return None, false
}

// Waiting adds up the wait metrics among totals, which is keyed by name.
func Waiting(totals map[string]float64) float64 {
	var sum float64
	for id := range Count {
		if id.IsWait() {
			sum += totals[id.Name()]
		}
	}
	return sum
}
