package export

import (
	"regexp"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// activity is what a call path does, in the classes by which Scalasca divides time. Activities add up to sets.
type activity uint16

const (
	computing activity = 1 << iota
	flushing
	startUp
	barrier
	pointToPoint
	collective
	fileAccess
	oneSided
	management

	inMPI    = startUp | barrier | pointToPoint | collective | fileAccess | oneSided | management
	anywhere = computing | flushing | inMPI
)

// cubeMetric is a node of Cube's tree of metrics. Its stored values include those of its children.
type cubeMetric struct {
	name, title, description string
	// sum lists the metrics that it adds up, at the call paths of where.
	sum      []metric.ID
	where    activity
	children []cubeMetric
}

func (m *cubeMetric) unit() metric.Unit { return m.sum[0].Info().Unit }

// inclusive reports whether a call path's stored value includes its callees', as with time in Scalasca's own files.
func (m *cubeMetric) inclusive() bool { return m.name == "time" }

func whole(name, title string, id metric.ID, children ...cubeMetric) cubeMetric {
	return cubeMetric{name, title, id.Info().Title + ": " + id.Info().Phrase, []metric.ID{id}, anywhere, children}
}

// own is a metric that Scalasca lacks, or splits further, under longpole's name.
func own(title string, id metric.ID) cubeMetric { return whole(id.Name(), title, id) }

func part(name, title string, id metric.ID, where activity, children ...cubeMetric) cubeMetric {
	return cubeMetric{name, title, "the part of " + id.Name() + " at these call paths", []metric.ID{id}, where, children}
}

// group is the sum of its children, which share their call paths.
func group(name, title string, children ...cubeMetric) cubeMetric {
	m := cubeMetric{name: name, title: title, description: "the sum of the metrics below it", where: children[0].where, children: children}
	for _, child := range children {
		m.sum = append(m.sum, child.sum...)
	}
	return m
}

var cubeMetrics = []cubeMetric{
	{"time", "Time", "time of all threads", []metric.ID{metric.Time}, anywhere, []cubeMetric{
		part("execution", "Execution", metric.Time, computing|inMPI,
			part("comp", "Computation", metric.Time, computing),
			part("mpi", "MPI", metric.Time, inMPI,
				part("mpi_management", "Management", metric.Time, startUp|management,
					part("mpi_init_exit", "Init/Finalize", metric.Time, startUp,
						whole("mpi_init_completion", "Initialization Completion", metric.InitCompletion),
						whole("mpi_finalize_wait", "Wait at Finalize", metric.WaitFinalize))),
				part("mpi_synchronization", "Synchronization", metric.Time, barrier,
					part("mpi_sync_collective", "Collective", metric.Time, barrier,
						whole("mpi_barrier_wait", "Wait at Barrier", metric.WaitBarrier),
						whole("mpi_barrier_completion", "Barrier Completion", metric.BarrierCompletion))),
				part("mpi_communication", "Communication", metric.Time, pointToPoint|collective|oneSided,
					part("mpi_point2point", "Point-to-point", metric.Time, pointToPoint,
						whole("mpi_latesender", "Late Sender", metric.LateSender,
							whole("mpi_latesender_wo", "Messages in Wrong Order", metric.LateSenderWrongOrder)),
						whole("mpi_latereceiver", "Late Receiver", metric.LateReceiver),
						own("Wait in Probe", metric.WaitProbe),
						own("Wait for Non-blocking Collective", metric.WaitNonblockingCollective)),
					part("mpi_collective", "Collective", metric.Time, collective,
						whole("mpi_earlyreduce", "Early Reduce", metric.EarlyReduce),
						whole("mpi_earlyscan", "Early Scan", metric.EarlyScan),
						whole("mpi_latebroadcast", "Late Broadcast", metric.LateBroadcast),
						whole("mpi_wait_nxn", "Wait at N x N", metric.WaitNxN),
						whole("mpi_nxn_completion", "N x N Completion", metric.NxNCompletion),
						own("Wait at Alltoallv", metric.WaitAllToAllV))),
				part("mpi_io", "File I/O", metric.Time, fileAccess))),
		part("overhead", "Overhead", metric.Time, flushing),
	}},
	whole("visits", "Visits", metric.Visits),
	{"bytes", "Bytes transferred", "bytes sent and bytes received", []metric.ID{metric.BytesSent, metric.BytesReceived}, anywhere, []cubeMetric{
		group("bytes_p2p", "Point-to-point",
			part("bytes_sent", "Sent", metric.BytesSent, anywhere&^collective),
			part("bytes_rcvd", "Received", metric.BytesReceived, anywhere&^collective)),
		group("bytes_coll", "Collective",
			part("bytes_cout", "Outgoing", metric.BytesSent, collective),
			part("bytes_cin", "Incoming", metric.BytesReceived, collective)),
	}},
	group("delay", "Delay costs", group("delay_mpi", "MPI",
		own("Short-term", metric.DelayShortTerm), own("Long-term", metric.DelayLongTerm))),
	own("Unexplained waiting", metric.DelayUnexplained),
	group("waitstates_propagating_vs_terminal", "MPI point-to-point wait states (propagating vs. terminal)",
		whole("mpi_wait_propagating", "Propagating", metric.WaitPropagating), whole("mpi_wait_terminal", "Terminal", metric.WaitTerminal)),
	group("waitstates_direct_vs_indirect", "MPI point-to-point wait states (direct vs. indirect)",
		whole("mpi_wait_direct", "Direct", metric.WaitDirect), whole("mpi_wait_indirect", "Indirect", metric.WaitIndirect)),
	whole("critical_path", "Critical path", metric.CriticalPath, whole("critical_path_imbalance", "Imbalance", metric.CriticalPathImbalance)),
	own("Unmatched sends", metric.UnmatchedSends),
	own("Unmatched receives", metric.UnmatchedReceives),
	own("Incomplete collectives", metric.IncompleteCollectives),
	own("Clock violations", metric.ClockViolations),
}

// cubeThreadMetrics are not under time: a worker's time starts at its own outermost region, but these
// go on from the call path that forked its team.
var cubeThreadMetrics = []cubeMetric{
	group("omp_losses", "Time lost by OpenMP threads",
		whole("omp_ibarrier_wait", "Wait at Implicit Barrier", metric.WaitImplicitBarrier),
		whole("omp_ebarrier_wait", "Wait at Explicit Barrier", metric.WaitExplicitBarrier),
		whole("omp_lock_contention_critical", "Lock Contention (Critical)", metric.WaitCritical),
		whole("omp_lock_contention_api", "Lock Contention (API)", metric.WaitLock),
		own("Idle threads", metric.IdleThreads), own("Limited parallelism", metric.LimitedParallelism),
		own("Overhead", metric.ThreadOverhead)),
	own("Thread imbalance", metric.ThreadImbalance),
}

// waitActivities says what a call path must be doing if it has one of these metrics, whatever its name.
var waitActivities = [metric.Count]activity{
	metric.LateSender: pointToPoint, metric.LateReceiver: pointToPoint, metric.WaitProbe: pointToPoint,
	metric.WaitNonblockingCollective: pointToPoint, metric.WaitBarrier: barrier, metric.BarrierCompletion: barrier,
	metric.WaitNxN: collective, metric.WaitAllToAllV: collective, metric.LateBroadcast: collective,
	metric.EarlyReduce: collective, metric.EarlyScan: collective, metric.NxNCompletion: collective,
}

var (
	pointToPointCall = regexp.MustCompile(`^p?mpi_(?:i?[brs]?send|i?m?recv|i?m?probe|wait|test(?:all|any|some)?(?:\b|_+$)|start|cancel|request_)`)
	collectiveCall   = regexp.MustCompile(`^p?mpi_i?(?:neighbor_)?(?:all(?:gather|reduce|toall)|bcast|(?:ex)?scan|gather|scatter|reduce)`)
	barrierCall      = regexp.MustCompile(`^p?mpi_i?barrier`)
)

func activityOf(region trace.Region) activity {
	name := strings.ToLower(region.Name)
	switch {
	case region.Traits.Has(trace.Init | trace.Finalize):
		return startUp
	case region.Blind == trace.IO:
		return fileAccess
	case region.Blind == trace.OneSided:
		return oneSided
	case barrierCall.MatchString(name):
		return barrier
	case collectiveCall.MatchString(name):
		return collective
	case pointToPointCall.MatchString(name):
		return pointToPoint
	}
	return management
}

// activities classifies every call path. What an MPI call calls counts as that call.
func (p *profile) activities() ([]activity, error) {
	classes := make([]activity, len(p.tree))
	classes[0] = computing
	for path := 1; path < len(p.tree); path++ {
		switch node := p.tree[path]; {
		case node.Blind == trace.Flush:
			classes[path] = flushing
		case node.Traits.Has(trace.Communication):
			classes[path] = activityOf(node.Region)
		default:
			classes[path] = classes[node.Parent]
		}
	}
	for id := range metric.Count {
		if waitActivities[id] == 0 {
			continue
		}
		err := result.ReadRows(p.Tables, result.TotalTable(id.Name()), func(t result.Total) error {
			if p.hasPath(t.Path) && t.Sum > 0 {
				classes[t.Path] = waitActivities[id]
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return classes, nil
}
