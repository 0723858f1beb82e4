package gpu

import (
	"cmp"
	"slices"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
	"longpole/internal/trace"
)

// The reference analysis follows the rules for GPUs in the plainest way, from a trace's events alone. It shares no code with the real one.

const longestLatency = 30 * sim.Microsecond

type refLane struct {
	rank, thread int
	queue        *trace.Queue
	// changes has the call path from each time on, and waits the times at which the lane stood still until another came.
	changes []refChange
	waits   []refWait
	works   []*refWork
}

func (l *refLane) isStream() bool { return l.queue != nil && l.queue.Device != trace.OnHost }

type refChange struct {
	time trace.Ticks
	path string
}

type refWait struct {
	from, to trace.Ticks
	cause    *refLane
}

// refSpan is a call with one of its records.
type refSpan struct {
	lane       *refLane
	path       string
	start, end trace.Ticks
	record     trace.Event
}

type refWork struct {
	refSpan
	region trace.Region
	launch *refSpan
	needs  []*refWork
}

func (w *refWork) communicates() bool { return w.region.Traits.Has(trace.Communication) }

type reference struct {
	*gpusim.Trace
	lanes [][]*refLane
	// meetings has the members of each collective and message.
	meetings map[[4]int][]*refSpan
	cells    map[metric.ID]simCells
	// start and end are the run's, and last is the lane on which it ends.
	start, end trace.Ticks
	last       *refLane
}

// referenceOf gives cells in ticks. Those of a GPU's own time have only a rank.
func referenceOf(t *gpusim.Trace) *reference {
	r := &reference{Trace: t, meetings: map[[4]int][]*refSpan{}, cells: map[metric.ID]simCells{}}
	for rank := range t.Events {
		k := &refRank{reference: r, launches: map[uint64]*refSpan{}, counts: map[[4]int]int{}}
		for thread, events := range t.Events[rank] {
			k.own = append(k.own, &refLane{rank: rank, thread: thread, queue: t.Defs.Processes[rank].Queue(thread)})
			k.read(k.own[thread], events)
		}
		k.play()
		k.startWorks()
		k.account()
		r.lanes, r.start = append(r.lanes, k.own), max(r.start, t.Defs.Processes[rank].Recorded.From)
	}
	for _, members := range r.meetings {
		r.meet(members)
	}
	r.walk()
	return r
}

func (r *reference) add(m metric.ID, at simCell, d trace.Ticks) {
	if r.cells[m] == nil {
		r.cells[m] = simCells{}
	}
	if d > 0 {
		r.cells[m][at] += float64(d)
	}
}

// refRank analyses what happens within a rank.
type refRank struct {
	*reference
	own      []*refLane
	calls    []*refSpan
	launches map[uint64]*refSpan
	counts   map[[4]int]int
	// submitted has the works that have been launched so far.
	submitted []*refWork
}

func (k *refRank) read(l *refLane, events []trace.Event) {
	type frame struct {
		enter trace.Event
		path  string
		spans []*refSpan
	}
	stack := []frame{{}}
	for _, e := range events {
		top := &stack[len(stack)-1]
		span := &refSpan{lane: l, path: top.path, start: top.enter.Time, record: e}
		switch e.Kind {
		case trace.WorkBegin:
			launch := k.launches[e.Request]
			l.works = append(l.works, &refWork{refSpan: refSpan{lane: l, start: e.Time}, launch: launch})
			stack = append(stack, frame{path: launch.path})
		case trace.Enter:
			region := k.Region(e.Region)
			if stack = append(stack, frame{enter: e, path: strings.TrimPrefix(top.path+"/"+region.Name, "/")}); l.isStream() {
				l.works[len(l.works)-1].region = region
			}
			if region.Traits.Has(trace.Finalize) {
				k.join(&refSpan{lane: l, path: region.Name, start: e.Time, record: e}, -1, 0, 0)
			}
		case trace.Leave, trace.WorkEnd:
			for _, s := range top.spans {
				s.end = e.Time
			}
			if stack = stack[:len(stack)-1]; e.Kind == trace.WorkEnd {
				l.works[len(l.works)-1].end = e.Time
			}
		case trace.Launch:
			if span.start, k.launches[e.Request] = e.Time, span; k.Region(top.enter.Region).Paradigm == trace.GPU {
				span.path = stack[len(stack)-2].path
			}
			k.calls = append(k.calls, span)
		case trace.RecordEvent, trace.StreamWait, trace.Synchronise:
			k.calls, top.spans = append(k.calls, span), append(top.spans, span)
		case trace.Send:
			k.join(span, int(e.Comm), l.rank, int(e.Peer))
		case trace.Receive:
			k.join(span, int(e.Comm), int(e.Peer), l.rank)
		case trace.CollectiveEnd:
			key := [4]int{int(e.Comm), 0, 0, int(e.Request)}
			k.meetings[key] = append(k.meetings[key], span)
		default:
		}
		l.changes = append(l.changes, refChange{e.Time, stack[len(stack)-1].path})
		if ends := k.Defs.Excerpt || e.Kind == trace.Enter && k.Region(e.Region).Traits.Has(trace.Finalize); ends && e.Time > k.end {
			k.end, k.last = e.Time, l
		}
	}
}

// join matches by order.
func (k *refRank) join(s *refSpan, comm, from, to int) {
	key := [4]int{comm, from, to}
	k.counts[key]++
	key[3] = k.counts[key]
	k.meetings[key] = append(k.meetings[key], s)
}

func (k *refRank) submittedWhere(chosen func(*refWork) bool) []*refWork {
	return slices.DeleteFunc(slices.Clone(k.submitted), func(w *refWork) bool { return !chosen(w) })
}

// play takes the host's calls in the order of time. A stream holds all that it was given, and all that it was told to wait for.
func (k *refRank) play() {
	slices.SortStableFunc(k.calls, func(a, b *refSpan) int { return cmp.Compare(a.record.Time, b.record.Time) })
	holds, marks := map[int][]*refWork{}, map[uint64][]*refWork{}
	for _, c := range k.calls {
		switch e := c.record; e.Kind {
		case trace.Launch:
			for _, l := range k.own {
				for _, w := range l.works {
					if w.launch == c {
						w.needs = slices.Concat(holds[l.thread], k.implied(w))
						holds[l.thread], k.submitted = append(holds[l.thread], w), append(k.submitted, w)
					}
				}
			}
		case trace.RecordEvent:
			marks[e.Request] = slices.Clone(holds[int(e.Peer)])
		case trace.StreamWait:
			held := holds[int(e.Peer)]
			holds[int(e.Peer)] = k.submittedWhere(func(w *refWork) bool { return slices.Contains(held, w) || slices.Contains(marks[e.Request], w) })
		default:
			k.synchronise(c, holds[int(e.Peer)], marks[e.Request])
		}
	}
}

func keepOrder(a, b *refLane) bool {
	return a.isStream() && b.isStream() && a.queue.Device == b.queue.Device && a.queue.Order != b.queue.Order &&
		a.queue.Order != trace.Independent && b.queue.Order != trace.Independent
}

// implied is what a work needs unasked: by the default stream's order, and as communication needs the stream that last computed.
func (k *refRank) implied(w *refWork) []*refWork {
	var computing *refLane
	for _, earlier := range k.submitted {
		if w.communicates() && earlier.lane.isStream() && earlier.lane.queue.Device == w.lane.queue.Device && !earlier.communicates() {
			computing = earlier.lane
		}
	}
	return k.submittedWhere(func(earlier *refWork) bool { return earlier.lane == computing || keepOrder(w.lane, earlier.lane) })
}

func (k *refRank) synchronise(c *refSpan, held, marked []*refWork) {
	e := c.record
	covered := k.submittedWhere(func(w *refWork) bool {
		switch e.Tag {
		case trace.CoversDevice:
			return w.lane.isStream()
		case trace.CoversStream:
			return slices.Contains(held, w) || k.own[e.Peer].queue.Order == trace.DefaultStream && keepOrder(k.own[e.Peer], w.lane)
		case trace.CoversEvent:
			return slices.Contains(marked, w)
		case trace.CoversLaunch:
			return w.launch.record.Request == e.Request
		}
		return w.lane.isStream() && w.end <= c.end
	})
	if last := lastToEnd(covered); last != nil && last.end > c.start {
		if c.lane.waits = append(c.lane.waits, refWait{c.start, last.end, last.lane}); last.lane.isStream() {
			k.add(metric.GPUSynchronisation, simCell{c.path, c.lane.rank, c.lane.thread}, last.end-c.start)
		}
	}
}

func lastToEnd(works []*refWork) (last *refWork) {
	for _, w := range works {
		if last == nil || w.end > last.end {
			last = w
		}
	}
	return last
}

// startWorks finds when each work was ready, and what made it so.
func (k *refRank) startWorks() {
	for _, l := range k.own {
		idle := k.own[0].changes[0].time
		for _, w := range l.works {
			ready, cause := w.launch.start, w.launch.lane
			if last := lastToEnd(w.needs); last != nil && last.end > ready {
				ready, cause = last.end, last.lane
			}
			if ready = max(ready, idle); l.isStream() && w.start-ready > longestLatency {
				last := lastToEnd(k.submittedWhere(func(other *refWork) bool { return other.lane.isStream() && other.end <= w.start }))
				if last != nil && w.start-last.end <= longestLatency {
					ready, cause = last.end, last.lane
				}
			}
			if ready > idle {
				l.waits = append(l.waits, refWait{idle, ready, cause})
			}
			idle = w.end
		}
	}
}

// account divides each GPU's time, from its first work to its last.
func (k *refRank) account() {
	byDevice := map[int][]*refWork{}
	for _, l := range k.own {
		if l.isStream() {
			byDevice[l.queue.Device] = append(byDevice[l.queue.Device], l.works...)
		}
	}
	for _, works := range byDevice {
		var times []trace.Ticks
		for _, w := range works {
			times = append(times, w.start, w.end)
		}
		slices.Sort(times)
		for i := 1; i < len(times); i++ {
			runs := func(paradigm trace.Paradigm, communicates bool) bool {
				return slices.ContainsFunc(works, func(w *refWork) bool {
					return w.start < times[i] && w.end >= times[i] && w.region.Paradigm == paradigm && w.communicates() == communicates
				})
			}
			m := metric.GPUIdle
			switch {
			case runs(trace.Kernel, false):
				m = metric.GPUCompute
			case runs(trace.Kernel, true):
				m = metric.GPUExposedCommunication
			case runs(trace.Copy, false):
				m = metric.GPUExposedCopy
			}
			k.add(m, simCell{rank: k.own[0].rank}, times[i]-times[i-1])
		}
	}
}

// meet makes the members of a collective or a message wait for the last to start.
func (r *reference) meet(members []*refSpan) {
	metrics := map[trace.Kind]metric.ID{
		trace.Send: metric.LateReceiver, trace.Receive: metric.LateSender, trace.CollectiveEnd: metric.WaitNxN, trace.Enter: metric.WaitFinalize,
	}
	last := slices.MaxFunc(members, func(a, b *refSpan) int { return cmp.Compare(a.start, b.start) })
	for _, m := range members {
		if m.start < last.start {
			m.lane.waits = append(m.lane.waits, refWait{m.start, last.start, last.lane})
			r.add(metrics[m.record.Kind], simCell{m.path, m.lane.rank, m.lane.thread}, last.start-m.start)
		}
	}
}

// walk follows the critical path back from the end of the run.
func (r *reference) walk() {
	for l, now := r.last, r.end; now > r.start; {
		wait := refWait{from: -1, to: r.start}
		for _, w := range l.waits {
			if w.from < now && w.from > wait.from {
				wait = w
			}
		}
		from := max(wait.to, r.start)
		for i := len(l.changes) - 1; now > from; i-- {
			change := refChange{time: from}
			if i >= 0 {
				change = l.changes[i]
			}
			if since := max(change.time, from); since < now {
				r.add(metric.CriticalPath, simCell{change.path, l.rank, l.thread}, now-since)
				now = since
			}
		}
		l = wait.cause
	}
}
