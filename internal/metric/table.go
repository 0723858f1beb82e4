package metric

// The metrics that have cells. Jobs store these numbers, so a metric keeps its own for good.
const (
	Time                      ID = 0
	Visits                    ID = 1
	BytesSent                 ID = 2
	BytesReceived             ID = 3
	UnmatchedSends            ID = 4
	UnmatchedReceives         ID = 5
	IncompleteCollectives     ID = 6
	ClockViolations           ID = 7
	LateSender                ID = 8
	LateReceiver              ID = 9
	WaitProbe                 ID = 10
	WaitBarrier               ID = 11
	WaitNxN                   ID = 12
	WaitAllToAllV             ID = 13
	LateBroadcast             ID = 14
	EarlyReduce               ID = 15
	EarlyScan                 ID = 16
	WaitNonblockingCollective ID = 17
	WaitFinalize              ID = 18
	LateSenderWrongOrder      ID = 19
	BarrierCompletion         ID = 20
	NxNCompletion             ID = 21
	InitCompletion            ID = 22
	CriticalPath              ID = 23
	CriticalPathImbalance     ID = 24
	DelayShortTerm            ID = 25
	DelayLongTerm             ID = 26
	DelayUnexplained          ID = 27
	WaitDirect                ID = 28
	WaitIndirect              ID = 29
	WaitPropagating           ID = 30
	WaitTerminal              ID = 31
	WaitImplicitBarrier       ID = 32
	WaitExplicitBarrier       ID = 33
	WaitCritical              ID = 34
	WaitLock                  ID = 35
	IdleThreads               ID = 36
	LimitedParallelism        ID = 37
	ThreadOverhead            ID = 38
	ThreadImbalance           ID = 39
	WaitMutex                 ID = 40
	WaitThreadBarrier         ID = 41
	ThreadIdle                ID = 42
	WaitTasks                 ID = 43

	WaitFile       ID = 53
	IOTime         ID = 54
	IOBytesRead    ID = 55
	IOBytesWritten ID = 56
	IOOperations   ID = 57
	WaitFence      ID = 45
	LatePost       ID = 46
	EarlyWait      ID = 47
	WaitWindowLock ID = 48
	WaitProgress   ID = 49
)

// The waits in collectives beyond the classic ones.
const (
	WaitNeighbour ID = 65
	WaitHandle    ID = 66
	WaitTree      ID = 67
)

// The processor's counters.
const (
	Cycles       ID = 70
	Instructions ID = 71
)

// The time of GPUs, and the host's waiting for them.
const (
	GPUCompute              ID = 72
	GPUExposedCommunication ID = 73
	GPUExposedCopy          ID = 74
	GPUIdle                 ID = 75
	GPUSynchronisation      ID = 76
	GPUUnexplained          ID = 77
)

// Count exceeds every ID. It is for the sizes of arrays: loop over All or another iterator.
const Count = 80

// threadWait is the class of the waiting of threads for each other.
const threadWait = TeamsOnly | Loss | Wait

// table lists the metrics in the order in which they are shown. docs/metrics.md and docs/openmp.md define them.
var table = []Info{
	{ID: Time, Name: "time", Class: Measured, Parent: None, Unit: Seconds,
		Title: "time", Phrase: "spent in a call path itself, without its callees", Cube: Cube{"time", "Time"}},
	{ID: Visits, Name: "visits", Class: Measured, Parent: None, Unit: Occurrences,
		Title: "visits", Phrase: "times a call path was entered", Cube: Cube{"visits", "Visits"}},
	{ID: BytesSent, Name: "bytes_sent", Class: Measured, Parent: None, Unit: Bytes,
		Title: "bytes sent", Phrase: "in messages and collectives", Cube: Cube{"bytes_sent", "Sent"}},
	{ID: BytesReceived, Name: "bytes_received", Class: Measured, Parent: None, Unit: Bytes,
		Title: "bytes received", Phrase: "in messages and collectives", Cube: Cube{"bytes_rcvd", "Received"}},
	{ID: IOTime, Name: "io_time", Class: Optional | Detail, Parent: None, Unit: Seconds,
		Title: "I/O", Phrase: "in calls on files, with any waiting there", Cube: Cube{"io_time", "Time in I/O"}},
	{ID: IOBytesRead, Name: "io_bytes_read", Class: Optional | Detail, Parent: None, Unit: Bytes,
		Title: "bytes read", Phrase: "from files", Cube: Cube{"io_bytes_read", "Bytes read"}},
	{ID: IOBytesWritten, Name: "io_bytes_written", Class: Optional | Detail, Parent: None, Unit: Bytes,
		Title: "bytes written", Phrase: "to files", Cube: Cube{"io_bytes_written", "Bytes written"}},
	{ID: IOOperations, Name: "io_operations", Class: Optional | Detail, Parent: None, Unit: Occurrences,
		Title: "reads and writes", Phrase: "calls that moved data to or from a file", Cube: Cube{"io_operations", "Reads and writes"}},
	{ID: Cycles, Name: "cycles", Class: Optional | Detail, Parent: None, Unit: Occurrences,
		Title: "cycles", Phrase: "of the processor, in a call path itself", Cube: Cube{"PAPI_TOT_CYC", "Cycles"}},
	{ID: Instructions, Name: "instructions", Class: Optional | Detail, Parent: None, Unit: Occurrences,
		Title: "instructions", Phrase: "completed in a call path itself", Cube: Cube{"PAPI_TOT_INS", "Instructions"}},
	{ID: UnmatchedSends, Name: "unmatched_sends", Class: Fault, Parent: None, Unit: Occurrences,
		Title: "unmatched sends", Phrase: "sends with no receive in the trace", Cube: Cube{"unmatched_sends", "Unmatched sends"}},
	{ID: UnmatchedReceives, Name: "unmatched_receives", Class: Fault, Parent: None, Unit: Occurrences,
		Title: "unmatched receives", Phrase: "receives with no send in the trace", Cube: Cube{"unmatched_receives", "Unmatched receives"}},
	{ID: IncompleteCollectives, Name: "incomplete_collectives", Class: Fault, Parent: None, Unit: Occurrences,
		Title: "incomplete collectives", Phrase: "a member is missing or disagrees", Cube: Cube{"incomplete_collectives", "Incomplete collectives"}},
	{ID: ClockViolations, Name: "clock_violations", Class: Fault, Parent: None, Unit: Occurrences,
		Title: "clock violations", Phrase: "messages received before they were sent", Cube: Cube{"clock_violations", "Clock violations"}},
	{ID: LateSender, Name: "late_sender", Class: Wait | Pairwise | Split, Parent: Time, Unit: Seconds, Call: PointToPoint, Colour: "late-sender",
		Title: "late sender", Phrase: "a receive waited for a send to start", Cube: Cube{"mpi_latesender", "Late Sender"}},
	{ID: LateReceiver, Name: "late_receiver", Class: Wait | Pairwise | Split, Parent: Time, Unit: Seconds, Call: PointToPoint, Colour: "late-receiver",
		Title: "late receiver", Phrase: "a send blocked until its receive was posted", Cube: Cube{"mpi_latereceiver", "Late Receiver"}},
	{ID: WaitProbe, Name: "wait_probe", Class: Wait | Pairwise, Parent: Time, Unit: Seconds, Call: PointToPoint, Colour: "probe",
		Title: "probe", Phrase: "a probe waited for a send to start", Cube: Cube{"wait_probe", "Wait in Probe"}},
	{ID: WaitBarrier, Name: "wait_barrier", Class: Wait, Parent: Time, Unit: Seconds, Call: Barrier, Colour: "barrier",
		Title: "barrier", Phrase: "ranks waited for the last to arrive", Cube: Cube{"mpi_barrier_wait", "Wait at Barrier"}},
	{ID: WaitNxN, Name: "wait_nxn", Class: Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "all",
		Title: "all-to-all", Phrase: "an allreduce or the like waited for its last rank", Cube: Cube{"mpi_wait_nxn", "Wait at N x N"}},
	{ID: WaitAllToAllV, Name: "wait_alltoallv", Class: Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "all",
		Title: "all-to-all-v", Phrase: "an uneven exchange waited for its last rank", Cube: Cube{"wait_alltoallv", "Wait at Alltoallv"}},
	{ID: LateBroadcast, Name: "late_broadcast", Class: Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "rooted",
		Title: "late broadcast", Phrase: "ranks waited for the root to send", Cube: Cube{"mpi_latebroadcast", "Late Broadcast"}},
	{ID: EarlyReduce, Name: "early_reduce", Class: Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "rooted",
		Title: "early reduce", Phrase: "the root waited for the last contribution", Cube: Cube{"mpi_earlyreduce", "Early Reduce"}},
	{ID: EarlyScan, Name: "early_scan", Class: Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "rooted",
		Title: "early scan", Phrase: "a scan waited for a lower rank", Cube: Cube{"mpi_earlyscan", "Early Scan"}},
	{ID: WaitNonblockingCollective, Name: "wait_nonblocking_collective", Class: Wait, Parent: Time, Unit: Seconds, Call: PointToPoint, Colour: "all",
		Title: "non-blocking coll.", Phrase: "a wait for a collective that others had not begun", Cube: Cube{"wait_nonblocking_collective", "Wait for Non-blocking Collective"}},
	{ID: WaitFile, Name: "wait_file", Class: Optional | Wait, Parent: Time, Unit: Seconds, Call: FileAccess, Colour: "all",
		Title: "collective I/O", Phrase: "a collective call on a file waited for another rank", Cube: Cube{"mpi_io_wait", "Wait in Collective I/O"}},
	{ID: WaitNeighbour, Name: "wait_neighbour", Class: Optional | Wait | Pairwise, Parent: Time, Unit: Seconds, Call: Collective, Colour: "late-sender",
		Title: "neighbourhood", Phrase: "a neighbourhood collective waited for a neighbour", Cube: Cube{"wait_neighbour", "Wait for Neighbour"}},
	{ID: WaitHandle, Name: "wait_handle", Class: Optional | Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "barrier",
		Title: "create or free", Phrase: "ranks waited to make or free a communicator, window or file", Cube: Cube{"wait_handle", "Wait at Create or Free"}},
	{ID: WaitTree, Name: "wait_tree", Class: Optional | Wait, Parent: Time, Unit: Seconds, Call: Collective, Colour: "rooted",
		Title: "tree", Phrase: "a reduction or broadcast waited for a rank on its way", Cube: Cube{"wait_tree", "Wait in Tree"}},
	{ID: WaitFence, Name: "rma_wait_fence", Class: Optional | Wait, Parent: Time, Unit: Seconds, Call: OneSided, Colour: "barrier",
		Title: "fence", Phrase: "ranks waited for the last to reach a window's fence", Cube: Cube{"mpi_rma_wait_at_fence", "Wait at Fence"}},
	{ID: LatePost, Name: "rma_late_post", Class: Optional | Wait | Pairwise, Parent: Time, Unit: Seconds, Call: OneSided, Colour: "late-receiver",
		Title: "late post", Phrase: "an origin waited for its target to expose the window", Cube: Cube{"mpi_rma_late_post", "Late Post"}},
	{ID: EarlyWait, Name: "rma_early_wait", Class: Optional | Wait | Pairwise, Parent: Time, Unit: Seconds, Call: OneSided, Colour: "late-sender",
		Title: "early wait", Phrase: "a target waited for an origin to complete its access", Cube: Cube{"mpi_rma_early_wait", "Early Wait"}},
	{ID: WaitWindowLock, Name: "rma_wait_lock", Class: Optional | Wait | Pairwise, Parent: Time, Unit: Seconds, Call: OneSided, Colour: "lock",
		Title: "window lock", Phrase: "a rank waited for another to unlock a window", Cube: Cube{"mpi_rma_lock_contention", "Lock Contention"}},
	{ID: WaitProgress, Name: "rma_wait_progress", Class: Optional | Wait | Pairwise, Parent: Time, Unit: Seconds, Call: OneSided, Colour: "late-receiver",
		Title: "target not in MPI", Phrase: "a one-sided call waited for its target to call MPI", Cube: Cube{"mpi_rma_wait_for_progress", "Wait for Progress"}},
	{ID: WaitFinalize, Name: "wait_finalize", Class: Wait, Parent: Time, Unit: Seconds, Call: StartOrEnd, Colour: "finalize",
		Title: "finalize", Phrase: "ranks were done and waited for the last", Cube: Cube{"mpi_finalize_wait", "Wait at Finalize"}},
	{ID: LateSenderWrongOrder, Name: "late_sender_wrong_order", Class: Detail, Parent: LateSender, Unit: Seconds,
		Title: "wrong order", Phrase: "late sender while an earlier message lay unread", Cube: Cube{"mpi_latesender_wo", "Messages in Wrong Order"}},
	{ID: BarrierCompletion, Name: "barrier_completion", Class: Detail, Parent: Time, Unit: Seconds, Call: Barrier,
		Title: "barrier completion", Phrase: "in a barrier after its first rank had left", Cube: Cube{"mpi_barrier_completion", "Barrier Completion"}},
	{ID: NxNCompletion, Name: "nxn_completion", Class: Detail, Parent: Time, Unit: Seconds, Call: Collective,
		Title: "all-to-all completion", Phrase: "in an all-to-all after its first rank had left", Cube: Cube{"mpi_nxn_completion", "N x N Completion"}},
	{ID: InitCompletion, Name: "init_completion", Class: Detail, Parent: Time, Unit: Seconds, Call: StartOrEnd,
		Title: "init completion", Phrase: "in start-up after its first rank had left", Cube: Cube{"mpi_init_completion", "Initialization Completion"}},
	{ID: CriticalPath, Name: "critical_path", Class: OnPath, Parent: None, Unit: Seconds,
		Title: "critical path", Phrase: "on the chain of work that set the run time", Cube: Cube{"critical_path", "Critical path"}},
	{ID: CriticalPathImbalance, Name: "critical_path_imbalance", Class: OnPath, Parent: CriticalPath, Unit: Seconds,
		Title: "path imbalance", Phrase: "on the critical path beyond the mean rank's time", Cube: Cube{"critical_path_imbalance", "Imbalance"}},
	{ID: DelayShortTerm, Name: "delay_short_term", Class: Cost, Parent: None, Unit: Seconds,
		Title: "short-term cost", Phrase: "waiting that a call path caused directly", Cube: Cube{"delay_short_term", "Short-term"}},
	{ID: DelayLongTerm, Name: "delay_long_term", Class: Cost, Parent: None, Unit: Seconds,
		Title: "long-term cost", Phrase: "waiting that it caused through other waits", Cube: Cube{"delay_long_term", "Long-term"}},
	{ID: DelayUnexplained, Name: "delay_unexplained", Class: Cost, Parent: None, Unit: Seconds,
		Title: "unexplained", Phrase: "waiting with no cause found", Cube: Cube{"delay_unexplained", "Unexplained waiting"}},
	{ID: WaitDirect, Name: "wait_direct", Class: Detail, Parent: None, Unit: Seconds,
		Title: "direct", Phrase: "message waiting caused by the partner's work", Cube: Cube{"mpi_wait_direct", "Direct"}},
	{ID: WaitIndirect, Name: "wait_indirect", Class: Detail, Parent: None, Unit: Seconds,
		Title: "indirect", Phrase: "message waiting caused by the partner's waiting", Cube: Cube{"mpi_wait_indirect", "Indirect"}},
	{ID: WaitPropagating, Name: "wait_propagating", Class: Detail, Parent: None, Unit: Seconds,
		Title: "propagating", Phrase: "message waiting that made others wait", Cube: Cube{"mpi_wait_propagating", "Propagating"}},
	{ID: WaitTerminal, Name: "wait_terminal", Class: Detail, Parent: None, Unit: Seconds,
		Title: "terminal", Phrase: "message waiting that spread no further", Cube: Cube{"mpi_wait_terminal", "Terminal"}},
	{ID: WaitImplicitBarrier, Name: "omp_wait_implicit_barrier", Class: threadWait, Parent: None, Unit: Seconds, Colour: "thread-barrier",
		Title: "implicit barrier", Phrase: "threads waited for the last at the end of a construct", Cube: Cube{"omp_ibarrier_wait", "Wait at Implicit Barrier"}},
	{ID: WaitExplicitBarrier, Name: "omp_wait_explicit_barrier", Class: threadWait, Parent: None, Unit: Seconds, Colour: "thread-barrier",
		Title: "explicit barrier", Phrase: "threads waited for the last at a barrier directive", Cube: Cube{"omp_ebarrier_wait", "Wait at Explicit Barrier"}},
	{ID: WaitCritical, Name: "omp_wait_critical", Class: threadWait | Pairwise, Parent: None, Unit: Seconds, Colour: "lock",
		Title: "critical section", Phrase: "a thread waited for another to leave it", Cube: Cube{"omp_lock_contention_critical", "Lock Contention (Critical)"}},
	{ID: WaitLock, Name: "omp_wait_lock", Class: threadWait | Pairwise, Parent: None, Unit: Seconds, Colour: "lock",
		Title: "lock", Phrase: "a thread waited for another to release it", Cube: Cube{"omp_lock_contention_api", "Lock Contention (API)"}},
	{ID: IdleThreads, Name: "omp_idle_threads", Class: TeamsOnly | Loss, Parent: None, Unit: Seconds,
		Title: "idle threads", Phrase: "the master ran alone, outside parallel regions", Cube: Cube{"omp_idle_threads", "Idle threads"}},
	{ID: LimitedParallelism, Name: "omp_limited_parallelism", Class: TeamsOnly | Loss, Parent: None, Unit: Seconds,
		Title: "threads left out", Phrase: "a parallel region used only some of the threads", Cube: Cube{"omp_limited_parallelism", "Limited parallelism"}},
	{ID: ThreadOverhead, Name: "omp_overhead", Class: TeamsOnly | Loss, Parent: None, Unit: Seconds,
		Title: "OpenMP overhead", Phrase: "forking, joining and other time in the runtime", Cube: Cube{"omp_overhead", "Overhead"}},
	{ID: ThreadImbalance, Name: "omp_imbalance", Class: TeamsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "thread imbalance", Phrase: "by which equal work would bring a team to its barrier sooner", Cube: Cube{"omp_imbalance", "Thread imbalance"}},
	{ID: WaitTasks, Name: "omp_wait_tasks", Class: Optional | Loss | Wait | Pairwise, Parent: None, Unit: Seconds, Colour: "thread-barrier",
		Title: "tasks", Phrase: "a thread waited for another to make or finish a task", Cube: Cube{"omp_wait_tasks", "Wait for Tasks"}},
	{ID: WaitMutex, Name: "pthread_wait_mutex", Class: Optional | Loss | Wait | Pairwise, Parent: None, Unit: Seconds, Colour: "lock",
		Title: "mutex", Phrase: "a thread waited for another to unlock it", Cube: Cube{"pthread_lock_contention_mutex_lock", "Lock Contention (Mutex)"}},
	{ID: WaitThreadBarrier, Name: "pthread_wait_barrier", Class: Optional | Loss | Wait | Pairwise, Parent: None, Unit: Seconds, Colour: "thread-barrier",
		Title: "thread barrier", Phrase: "threads waited for the last in pthread_barrier_wait", Cube: Cube{"pthread_wait_barrier", "Wait at Thread Barrier"}},
	{ID: ThreadIdle, Name: "pthread_idle", Class: Optional | Detail, Parent: None, Unit: Seconds,
		Title: "idle in thread calls", Phrase: "on a condition or a semaphore, or in a join", Cube: Cube{"pthread_idle", "Idle in thread calls"}},
	{ID: GPUCompute, Name: "gpu_compute", Class: GPUsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "GPU computing", Phrase: "a kernel ran that does not communicate", Cube: Cube{"gpu_compute", "GPU computing"}},
	{ID: GPUExposedCommunication, Name: "gpu_exposed_communication", Class: GPUsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "exposed communication", Phrase: "a GPU only communicated, or waited to", Cube: Cube{"gpu_exposed_communication", "Exposed communication"}},
	{ID: GPUExposedCopy, Name: "gpu_exposed_copy", Class: GPUsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "exposed copies", Phrase: "a GPU only copied", Cube: Cube{"gpu_exposed_copy", "Exposed copies"}},
	{ID: GPUIdle, Name: "gpu_idle", Class: GPUsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "GPU idle", Phrase: "a GPU had nothing to run, before this work", Cube: Cube{"gpu_idle", "GPU idle"}},
	{ID: GPUSynchronisation, Name: "gpu_synchronisation", Class: GPUsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "waiting for the GPU", Phrase: "a call of the host's waited for a kernel or a copy", Cube: Cube{"gpu_synchronisation", "Waiting for the GPU"}},
	{ID: GPUUnexplained, Name: "gpu_unexplained", Class: GPUsOnly | Detail, Parent: None, Unit: Seconds,
		Title: "unexplained GPU delay", Phrase: "work started or a call returned late, for no known cause", Cube: Cube{"gpu_unexplained", "Unexplained GPU delay"}},
}
