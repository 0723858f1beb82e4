package profile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/format/gpu"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/lanes"
	"longpole/internal/view/report"
)

// Accounts say what every second of a job's lanes went to, summed over them. docs/ui.md defines the parts.
type Accounts struct {
	// Threads is of the hosts, and Streams of the GPUs.
	Threads, Streams Account
	// Work is each call path's time in the class of that name.
	Work []float64
}

// Account divides the time of some lanes into classes, which add up to Recorded + Between.
type Account struct {
	// Recorded is their part of the metric time. Between lies outside their regions: a worker's time between teams, or a stream's stall.
	Recorded, Between float64
	// Classes leaves out those without time.
	Classes []Class
}

// Class is work, waiting or the like. Its parts come largest first.
type Class struct {
	Title   string
	Seconds float64
	Parts   []report.Part
}

// The classes.
const (
	work        = "work"
	waiting     = "waiting"
	transfer    = "transfer"
	inFiles     = "I/O"
	overhead    = "overhead"
	idle        = "idle"
	unexplained = "unexplained"
)

var classes = []string{work, waiting, transfer, inFiles, overhead, idle, unexplained}

// use is a part of a class.
type use struct{ class, title, colour string }

var (
	computing     = use{work, "computing", "other"}
	notRecorded   = use{work, "with recording off", "other"}
	communicating = use{transfer, "communicating", "mpi"}
	copying       = use{transfer, "copying", "io"}
	onFiles       = use{inFiles, inFiles, "io"}
	starting      = use{overhead, "starting and ending MPI", "ends"}
	threadCalls   = use{overhead, "other calls on threads", "overhead"}
	runtimeCalls  = use{overhead, "calls of a GPU's or another runtime", "overhead"}
	flushing      = use{overhead, "the recorder writing its buffers", "overhead"}
	otherStates   = use{overhead, "other states of the recorder", "overhead"}
	handedOver    = use{idle, "waiting for PyTorch's other threads", "idle"}
	idleState     = use{idle, idle, "idle"}
	noCause       = use{unexplained, unexplained, "unexplained"}
)

// useOf is what a region's time goes to, beyond what a metric measures there.
func useOf(r *trace.Region, caller use) use {
	switch kind := analysis.UseOf(r, analysis.Work); {
	case kind == analysis.InIO || caller == onFiles:
		return onFiles
	case r.Traits.Has(trace.Init|trace.Finalize) || caller == starting:
		return starting
	case r.Name == gpu.WaitingForBackward || r.Name == gpu.WaitingForGloo:
		return handedOver
	case r.Paradigm == trace.Flush:
		return flushing
	case r.Traits.Has(trace.Communication) || caller == communicating:
		return communicating
	case r.Paradigm == trace.Copy:
		return copying
	case kind == analysis.InThreads:
		return threadCalls
	case kind == analysis.Blocked:
		return runtimeCalls
	case r.Traits.Has(trace.Overhead) && r.Name == "Idle": // Paraver's state 0
		return idleState
	case r.Traits.Has(trace.Overhead) || caller == otherStates:
		return otherStates
	case r.Paradigm == trace.Unrecorded:
		return notRecorded
	}
	return computing
}

// The sorts of lane. A worker's overhead can exceed its time at a call path, and must not be taken from its master's work there.
const (
	mainLanes = iota
	otherThreads
	streams
	sortsOfLane
)

// ledger starts from each call path's time, and moves what the other metrics explain to their uses.
type ledger struct {
	summary *result.Summary
	tables  result.PageReader
	tree    result.CallTree
	queues  lanes.Queues
	// uses says where the time that is left at a call path goes in the end.
	uses  []use
	sorts [sortsOfLane]struct {
		// short is what a call path lacked for the time that was moved from it.
		left, short       []float64
		spent             map[use]float64
		recorded, between float64
	}
	err error
}

// NewAccounts reads the tables of an analysis.
func NewAccounts(s *result.Summary, tables result.PageReader, tree result.CallTree, queues lanes.Queues) (*Accounts, error) {
	l := &ledger{summary: s, tables: tables, tree: tree, queues: queues, uses: slices.Repeat([]use{computing}, len(tree))}
	for path := 1; path < len(tree); path++ {
		l.uses[path] = useOf(&tree[path].Region, l.uses[tree[path].Parent])
	}
	for i := range l.sorts {
		l.sorts[i].left, l.sorts[i].short, l.sorts[i].spent = make([]float64, len(tree)), make([]float64, len(tree)), map[use]float64{}
	}
	l.each(metric.Time, func(sort, path int, seconds float64) {
		l.sorts[sort].left[path] += seconds
		l.sorts[sort].recorded += seconds
	})
	for m := range metric.Waits {
		l.charge(m, waiting, cmp.Or(m.Info().Colour, "waiting"), l.move)
	}
	l.charge(metric.ThreadOverhead, overhead, "overhead", l.move)
	l.charge(metric.ThreadIdle, idle, "idle", l.move)
	l.charge(metric.GPUSynchronisation, idle, "idle", l.move)
	l.charge(metric.IdleThreads, idle, "idle", l.add)
	l.charge(metric.LimitedParallelism, idle, "idle", l.add)
	l.chargeUnexplained()
	l.settleNestedCalls()

	a := &Accounts{Work: make([]float64, len(tree))}
	for i := range l.sorts {
		for path, seconds := range l.sorts[i].left {
			if l.sorts[i].spent[l.uses[path]] += seconds; l.uses[path].class == work {
				a.Work[path] += seconds
			}
		}
	}
	a.Threads, a.Streams = l.account(mainLanes, otherThreads), l.account(streams)
	return a, l.err
}

// each visits a metric's values. Its cells are read only if the ranks have several lanes.
func (l *ledger) each(m metric.ID, visit func(sort, path int, seconds float64)) {
	if l.err != nil || l.summary.Totals[m.Name()] == 0 {
		return
	}
	cell := func(c result.Cell) error {
		if uint64(c.Path) >= uint64(len(l.tree)) || !isAmount(c.Value) {
			return fmt.Errorf("job %s is damaged: its %s includes the impossible %+v", l.summary.Job, m.Name(), c)
		}
		sort := mainLanes
		if l.queues.IsStream(trace.Rank(c.Rank), c.Thread) {
			sort = streams
		} else if c.Thread > 0 {
			sort = otherThreads
		}
		visit(sort, int(c.Path), c.Value)
		return nil
	}
	if l.summary.Threads > l.summary.Ranks {
		l.err = result.ReadRows(l.tables, result.CellTable(m.Name()), cell)
	} else {
		l.err = result.ReadRows(l.tables, result.TotalTable(m.Name()), func(t result.Total) error { return cell(result.Cell{Path: t.Path, Value: t.Sum}) })
	}
}

func (l *ledger) charge(m metric.ID, class, colour string, book func(to use, sort, path int, seconds float64)) {
	to := use{class, m.Info().Title, colour}
	l.each(m, func(sort, path int, seconds float64) { book(to, sort, path, seconds) })
}

// move takes time from a call path. What that does not have lies between the regions.
func (l *ledger) move(to use, sort, path int, seconds float64) {
	of := &l.sorts[sort]
	inside := min(seconds, of.left[path])
	of.left[path] -= inside
	of.spent[to] += seconds
	of.short[path] += seconds - inside
	of.between += seconds - inside
}

// settleNestedCalls takes what a call of a GPU's runtime lacked from the driver's calls inside it, where it really blocked.
func (l *ledger) settleNestedCalls() {
	for i := range l.sorts {
		of := &l.sorts[i]
		for path := 1; path < len(l.tree); path++ {
			if caller := l.tree[path].Parent; l.uses[path] == runtimeCalls && l.uses[caller] == runtimeCalls {
				inside := min(of.short[caller], of.left[path])
				of.short[caller], of.left[path], of.between = of.short[caller]-inside, of.left[path]-inside, of.between-inside
			}
		}
	}
}

// add books time that lies between the regions.
func (l *ledger) add(to use, sort, _ int, seconds float64) {
	l.sorts[sort].spent[to] += seconds
	l.sorts[sort].between += seconds
}

// chargeUnexplained books the summary's sum. A job stores the call paths only of GPUs' delays and of the
// longest calls, so the rest is taken from the calls of the kinds that can hold it.
func (l *ledger) chargeUnexplained() {
	u := l.summary.Unexplained
	if u == nil {
		return
	}
	communicates, delayed := l.tree.InCommunication(), map[int]bool{}
	// owed is indexed by whether the time is in communication.
	owed := map[bool]float64{true: u.InCommunication, false: u.Seconds - u.InCommunication}
	l.each(metric.GPUUnexplained, func(sort, path int, seconds float64) {
		if sort == streams {
			l.add(noCause, sort, path, seconds)
		} else {
			l.move(noCause, sort, path, seconds)
		}
		owed[communicates[path]] -= seconds
		delayed[path] = true
	})
	for _, call := range u.Calls {
		if path, found := l.tree.Find(call.Place); found && !delayed[path] {
			owed[communicates[path]] -= l.takeUnexplained(call.Seconds, []int{path})
		}
	}
	var inCalls, inRuntimes, inConstructs []int
	for path, node := range l.tree {
		switch to := l.uses[path]; {
		case to == starting || to == onFiles || to == flushing:
		case communicates[path]:
			inCalls = append(inCalls, path)
		case node.Paradigm.Analysed() || node.Paradigm == trace.Unrecorded || node.Paradigm == trace.GPU && l.summary.GPUs != nil:
		case to.class == work:
			inConstructs = append(inConstructs, path)
		default:
			inRuntimes = append(inRuntimes, path)
		}
	}
	l.takeUnexplained(owed[true], inCalls)
	l.takeUnexplained(owed[false]-l.takeUnexplained(owed[false], inRuntimes), inConstructs)
}

// takeUnexplained moves time from some call paths, in proportion to what they have left, and returns how much it found.
func (l *ledger) takeUnexplained(seconds float64, paths []int) float64 {
	var left float64
	for i := range l.sorts {
		for _, path := range paths {
			left += l.sorts[i].left[path]
		}
	}
	if seconds = min(seconds, left); seconds <= 0 {
		return 0
	}
	for i := range l.sorts {
		for _, path := range paths {
			l.move(noCause, i, path, l.sorts[i].left[path]*(seconds/left))
		}
	}
	return seconds
}

func (l *ledger) account(sorts ...int) (a Account) {
	const rounding = 1e-12
	spent := map[use]float64{}
	for _, i := range sorts {
		a.Recorded, a.Between = a.Recorded+l.sorts[i].recorded, a.Between+l.sorts[i].between
		for to, seconds := range l.sorts[i].spent {
			spent[to] += seconds
		}
	}
	largestFirst := slices.SortedFunc(maps.Keys(spent), func(x, y use) int { return cmp.Or(cmp.Compare(spent[y], spent[x]), cmp.Compare(x.title, y.title)) })
	for _, title := range classes {
		class := Class{Title: title}
		for _, to := range largestFirst {
			if to.class == title && spent[to] > rounding*a.Recorded {
				class.Seconds, class.Parts = class.Seconds+spent[to], append(class.Parts, report.Part{Title: l.summary.Say(to.title), Colour: to.colour, Seconds: spent[to]})
			}
		}
		if class.Parts != nil {
			a.Classes = append(a.Classes, class)
		}
	}
	return a
}
