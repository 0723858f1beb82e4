package export

import (
	"iter"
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

// whole is a metric with those that it includes.
func whole(id metric.ID) cubeMetric {
	info := id.Info()
	parts := wholes(metric.All, func(part metric.Info) bool { return part.Parent == id })
	return cubeMetric{info.Cube.Name, info.Cube.Title, info.Title + ": " + info.Phrase, []metric.ID{id}, anywhere, parts}
}

func wholes(among iter.Seq[metric.ID], keep func(metric.Info) bool) (metrics []cubeMetric) {
	for id := range among {
		if keep(id.Info()) {
			metrics = append(metrics, whole(id))
		}
	}
	return metrics
}

// spentIn lists the parts of the time in a kind of call.
func spentIn(call metric.Call) []cubeMetric {
	return wholes(metric.All, func(m metric.Info) bool { return m.Call == call })
}

// roots lists the metrics of a class that are part of no other.
func roots(class metric.Class) []cubeMetric {
	return wholes(metric.Of(class), func(m metric.Info) bool { return m.Parent == metric.None })
}

func part(name, title string, id metric.ID, where activity, children ...cubeMetric) cubeMetric {
	return cubeMetric{name, title, "the part of " + id.Name() + " at these call paths", []metric.ID{id}, where, children}
}

func inMessages(id metric.ID) cubeMetric {
	return part(id.Info().Cube.Name, id.Info().Cube.Title, id, anywhere&^collective)
}

// group is the sum of its children, which share their call paths.
func group(name, title string, children ...cubeMetric) cubeMetric {
	m := cubeMetric{name: name, title: title, description: "the sum of the metrics below it", where: children[0].where, children: children}
	for _, child := range children {
		m.sum = append(m.sum, child.sum...)
	}
	return m
}

var cubeMetrics = append([]cubeMetric{
	{"time", "Time", "time of all threads", []metric.ID{metric.Time}, anywhere, []cubeMetric{
		part("execution", "Execution", metric.Time, computing|inMPI,
			part("comp", "Computation", metric.Time, computing),
			part("mpi", "MPI", metric.Time, inMPI,
				part("mpi_management", "Management", metric.Time, startUp|management,
					part("mpi_init_exit", "Init/Finalize", metric.Time, startUp, spentIn(metric.StartOrEnd)...)),
				part("mpi_synchronization", "Synchronization", metric.Time, barrier,
					part("mpi_sync_collective", "Collective", metric.Time, barrier, spentIn(metric.Barrier)...)),
				part("mpi_communication", "Communication", metric.Time, pointToPoint|collective|oneSided,
					part("mpi_point2point", "Point-to-point", metric.Time, pointToPoint, spentIn(metric.PointToPoint)...),
					part("mpi_collective", "Collective", metric.Time, collective, spentIn(metric.Collective)...),
					part("mpi_rma", "One-sided", metric.Time, oneSided, spentIn(metric.OneSided)...)),
				part("mpi_io", "File I/O", metric.Time, fileAccess, spentIn(metric.FileAccess)...))),
		part("overhead", "Overhead", metric.Time, flushing),
	}},
	whole(metric.Visits),
	{"bytes", "Bytes transferred", "bytes sent and bytes received", []metric.ID{metric.BytesSent, metric.BytesReceived}, anywhere, []cubeMetric{
		group("bytes_p2p", "Point-to-point",
			inMessages(metric.BytesSent),
			inMessages(metric.BytesReceived)),
		group("bytes_coll", "Collective",
			part("bytes_cout", "Outgoing", metric.BytesSent, collective),
			part("bytes_cin", "Incoming", metric.BytesReceived, collective)),
	}},
	group("delay", "Delay costs", group("delay_mpi", "MPI",
		whole(metric.DelayShortTerm), whole(metric.DelayLongTerm))),
	whole(metric.DelayUnexplained),
	group("waitstates_propagating_vs_terminal", "MPI point-to-point wait states (propagating vs. terminal)",
		whole(metric.WaitPropagating), whole(metric.WaitTerminal)),
	group("waitstates_direct_vs_indirect", "MPI point-to-point wait states (direct vs. indirect)",
		whole(metric.WaitDirect), whole(metric.WaitIndirect)),
	whole(metric.CriticalPath),
}, roots(metric.Fault)...)

// cubeThreadMetrics are not under time, which does not include a worker's idleness.
var cubeThreadMetrics = append([]cubeMetric{group("omp_losses", "Time lost by OpenMP threads", roots(metric.TeamsOnly|metric.Loss)...)},
	roots(metric.TeamsOnly|metric.Detail)...)

// optionalRoots lists the optional metrics that a run has, and that are part of no other.
func optionalRoots(totals map[string]float64) []cubeMetric {
	return wholes(metric.In(totals), func(m metric.Info) bool { return m.ID.Is(metric.Optional) && m.Parent == metric.None })
}

// callActivities says what a call path must be doing if it has a metric of a kind of call, whatever its name.
var callActivities = map[metric.Call]activity{
	metric.PointToPoint: pointToPoint, metric.Barrier: barrier, metric.Collective: collective, metric.StartOrEnd: startUp,
	metric.FileAccess: fileAccess,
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
	case region.Paradigm == trace.IO:
		return fileAccess
	case region.Paradigm == trace.OneSided:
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
		case node.Paradigm == trace.Flush:
			classes[path] = flushing
		case node.Traits.Has(trace.Communication):
			classes[path] = activityOf(*node.Region)
		default:
			classes[path] = classes[node.Parent]
		}
	}
	for id := range metric.All {
		doing := callActivities[id.Info().Call]
		if doing == 0 {
			continue
		}
		err := result.ReadRows(p.Tables, result.TotalTable(id.Name()), func(t result.Total) error {
			if p.hasPath(t.Path) && t.Sum > 0 {
				classes[t.Path] = doing
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return classes, nil
}
