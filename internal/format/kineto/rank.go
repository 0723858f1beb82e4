package kineto

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"longpole/internal/format/gpu"
	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// A converter takes a file's processes, one after another.
type converter struct {
	*file
	out *split.Writer
	// These are of the current process. threads has its lanes by their numbers.
	*process
	threads []*lane
	// lastID is the latest that was made up, for a launch or a request.
	lastID int64
	// unnamedWaits is set if a stream waits for an event that the trace does not name, and not for NCCL's sake.
	unnamedWaits bool

	gaps *table.Spill[gap]
	// glooSpans has the operators that may have queued a collective for gloo, and the workers' annotations, by their start.
	// ncclSpans has NCCL's kernels by correlation, each after what was around its launch.
	glooSpans, ncclSpans *table.Sorter[reference]
	// handovers go from the order of time to that of threads.
	handovers, handoversByThread *table.Sorter[handover]
}

// reference stands for a span in a sorter.
type reference struct{ key, span int64 }

func newConverter(f *file) *converter {
	return &converter{
		file: f, out: f.job.NewWriter(), gaps: table.NewSpill[gap](f.ws),
		glooSpans: table.NewSorter[reference](f.ws), ncclSpans: table.NewSorter[reference](f.ws),
		handovers: table.NewSorter[handover](f.ws), handoversByThread: table.NewSorter[handover](f.ws),
	}
}

func (c *converter) convert(p *process) {
	c.process, c.lastID, c.unnamedWaits = p, 1<<correlationBits, false
	c.gaps.Reset()
	described := c.numberLanes()
	for _, l := range c.threads {
		if !l.isStream {
			c.pairMessages(l)
			c.nest(l)
			c.walk(l, &survey{converter: c, lane: l, notesGaps: c.mayWait(l)})
		}
	}
	for _, l := range c.threads {
		if l.isQueue && !l.isStream && l.has[glooCollective] == 0 {
			c.findBursts(l)
		}
	}
	c.followGloo()
	c.followNCCL()
	described.Recorded = c.recorded()
	c.defs.Processes[p.rank] = described
	c.write()
	c.adviseOnWaits()
}

func (c *converter) newID() int64 {
	c.lastID++
	return c.lastID
}

// numberLanes puts the main thread first, and then other threads, host queues and streams.
func (c *converter) numberLanes() trace.Process {
	lanes := slices.DeleteFunc(slices.Clone(c.own), func(l *lane) bool { return l.records == 0 })
	main := mainThread(lanes)
	lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return l == main })
	for _, l := range lanes {
		l.isQueue = l.isStream || l.servesOthers()
	}
	slices.SortFunc(lanes, func(a, b *lane) int {
		return cmp.Or(before(!a.isQueue, !b.isQueue), before(!a.isStream, !b.isStream), cmp.Compare(a.pid, b.pid), cmp.Compare(a.tid, b.tid))
	})
	c.threads = append([]*lane{main}, lanes...)
	described := trace.Process{Threads: len(c.threads)}
	for thread, l := range c.threads {
		switch l.thread = thread; {
		case l.isStream:
			device := int(l.pid & math.MaxInt32)
			described.Queues = append(described.Queues, trace.Queue{Name: fmt.Sprintf("GPU %d stream %d", device, l.tid), Device: device})
		case l.isQueue && l.has[glooCollective] > 0:
			described.Queues = append(described.Queues, trace.Queue{Name: "gloo worker", Device: trace.OnHost})
		case l.isQueue:
			described.Queues = append(described.Queues, trace.Queue{Name: "backward pass", Device: trace.OnHost})
		}
	}
	return described
}

// before orders what has a property first.
func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (l *lane) servesOthers() bool { return l.has[backwardOperator]+l.has[glooCollective] > 0 }

// mainThread is the one with the steps, or else the process's first, or else the busiest. It is an empty lane if there are only streams.
func mainThread(lanes []*lane) *lane {
	return slices.MinFunc(append(slices.Clone(lanes), &lane{laneKey: laneKey{pid: -1}}), func(a, b *lane) int {
		return cmp.Or(before(!a.isStream, !b.isStream), before(a.records > 0, b.records > 0), cmp.Compare(b.has[step], a.has[step]),
			before(a.pid == a.tid, b.pid == b.tid), before(!a.servesOthers(), !b.servesOthers()), cmp.Compare(b.records, a.records))
	})
}

// mayWait reports whether a thread may hand work to a host queue.
func (c *converter) mayWait(l *lane) bool {
	return (l.thread == 0 || l.has[collectiveOperator] > 0) && slices.ContainsFunc(c.threads, func(l *lane) bool { return l.isQueue && !l.isStream })
}

// recorded leaves out Python frames if there is anything else, as those reach into the profiler's own start and stop.
func (c *converter) recorded() trace.Span {
	main := c.threads[0]
	if steps, ok := c.extent(main, func(r role) bool { return r == step }); ok {
		c.defs.StepRegion = stepRegion
		return steps
	}
	for _, counts := range []func(role) bool{func(r role) bool { return !r.isFrame() }, func(role) bool { return true }} {
		all, found := trace.Span{From: trace.MaxTicks}, false
		for _, l := range c.threads {
			if own, ok := c.extent(l, counts); ok {
				all, found = trace.Span{From: min(all.From, own.From), To: max(all.To, own.To)}, true
			}
		}
		if own, ok := c.extent(main, counts); ok {
			all.To = own.To
		}
		if found {
			return all
		}
	}
	return trace.Span{}
}

func (c *converter) extent(l *lane, counts func(role) bool) (extent trace.Span, found bool) {
	for i := l.first; i < l.end; i++ {
		if s := c.spans.At(i); s.flags&dropped == 0 && counts(c.roleOf(s)) {
			if !found {
				extent, found = s.Span, true
			}
			extent.To = max(extent.To, s.To)
		}
	}
	return extent, found
}

func (c *converter) adviseOnWaits() {
	streams := 0
	for _, l := range c.threads {
		if l.has[kernel] > 0 && l.has[ncclKernel] == 0 {
			streams++
		}
	}
	if streams > 1 && c.unnamedWaits && !c.namesWaits {
		c.caveat("The trace does not say which streams wait for which, so that is inferred where one stalled, and gains may come out too high. " +
			"To record it, give the profiler experimental_config=_ExperimentalConfig(enable_cuda_sync_events=True).")
	}
}

// A gap is a stretch of a thread in which no span starts or ends. It is a row of package table.
type gap struct {
	trace.Span
	// operator is the start of the innermost one around it, or noOperator.
	operator trace.Ticks
	// follows is the position of the span that has just ended, not counting Python frames, or -1 if one has just started.
	follows int64
}

const (
	noOperator = -trace.MaxTicks
	// shortGap is shorter than any handover between threads takes.
	shortGap = 50e3
)

// A survey is the first walk over a thread.
type survey struct {
	*converter
	lane      *lane
	notesGaps bool
	// next is the gap that is open, unless started is false.
	next           gap
	started        bool
	afterOperation bool
}

func (v *survey) enter(s *span, open []span) {
	m := &v.meanings[s.meaning]
	if v.pass(s.From, open); !m.role.isFrame() {
		v.next.follows, v.afterOperation = -1, false
	}
	switch {
	case m.role == glooCollective && v.lane.isQueue:
		*v.glooSpans.Add() = reference{int64(s.From), s.key}
	case m.role == ncclRange:
		for i := range open {
			open[i].flags |= launchesNCCL
		}
	case s.flags&launchesNCCL != 0:
		for i := range open {
			if r := v.roleOf(&open[i]); r == describingOperator || r == ncclRange {
				*v.ncclSpans.Add() = reference{2 * s.id, open[i].key}
			}
		}
	case m.call == gpu.WaitsForEvent && s.flags&named == 0 && !v.preparesNCCL(s, open):
		if v.unnamedWaits = true; v.usesNCCL {
			v.spans.Edit(s.key).flags |= joins
		}
	}
}

func (v *survey) leave(s *span, open []span) {
	r := v.roleOf(s)
	if v.pass(s.To, open[:len(open)+1]); !r.isFrame() {
		v.next.follows, v.afterOperation = s.key, r == collectiveOperator
	}
	if r == collectiveOperator && s.flags&launchesNCCL == 0 {
		// It sorts before an annotation with the same start, which the workers' lanes add later.
		*v.glooSpans.Add() = reference{int64(s.From), s.key}
	}
}

// pass ends the gap inside some open spans.
func (v *survey) pass(at trace.Ticks, open []span) {
	if !v.notesGaps {
		return
	}
	if !v.started {
		v.started, v.lane.firstGap, v.next.follows = true, v.gaps.Len(), -1
	} else if length := at - v.next.From; length >= shortGap || length > 0 && v.afterOperation {
		v.next.To, v.next.operator = at, noOperator
		for i := len(open) - 1; i >= 0; i-- {
			if r := v.roleOf(&open[i]); !r.isFrame() {
				if r.isOperator() {
					v.next.operator = open[i].From
				}
				break
			}
		}
		*v.gaps.Add() = v.next
	}
	v.next.From, v.lane.endGap = at, v.gaps.Len()
}

// preparesNCCL reports whether a stream wait is the one that holds a kernel of NCCL back until its input is there.
func (v *survey) preparesNCCL(wait *span, open []span) bool {
	for i := len(open) - 1; i >= 0; i-- {
		switch v.roleOf(&open[i]) {
		case describingOperator:
			if action := v.detailOf(&open[i]).action; action != unknownAction {
				return action != waits
			}
		case collectiveOperator, sendOperator, receiveOperator, ncclRange:
			return true
		}
	}
	// In the oldest files no operator encloses it, and the annotation comes next.
	const near = 8
	for i := wait.key + 1; i < min(wait.key+near, v.lane.end); i++ {
		if m := &v.meanings[v.spans.At(i).meaning]; m.role != runtimeCall || m.call == gpu.WaitsForEvent {
			return m.role == ncclRange
		}
	}
	return false
}
