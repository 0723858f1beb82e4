package conformance

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// reference holds a whole run in memory, and its metrics in ticks as they are found.
type reference struct {
	defs    *trace.Definitions
	classic bool
	ranks   []*process
	waits   []*wait
	values  *outcome
	// window is the length of the critical path.
	window trace.Ticks
}

type process struct {
	threads []*thread
	// records holds those of all threads, by timestamp, thread and position.
	records []*record
	// regions holds the parallel regions of each team.
	regions map[uint64][]*parallelRegion
}

func (p *process) main() *thread { return p.threads[0] }

// A thread is a lane.
type thread struct {
	rank, number int
	// records starts, on a thread other than 0, with a Mark for the time at which its lane begins.
	records []*record
	// calls holds the MPI regions in the order they were entered.
	calls []*call
	// posix holds the calls of POSIX threads outside those.
	posix []*call
	// awaitsTasks holds the stretches in which it may have waited for a task, and givesTasks the records at which it made or ended one.
	awaitsTasks []*call
	givesTasks  []*record
	// points and waits are its synchronisation points and wait states, in record order.
	points []*point
	waits  []*wait
	// isWorker is set if it is ever a member, and not the leader, of a parallel region.
	isWorker bool
}

type record struct {
	trace.Event
	thread   *thread
	position int
	call     *call
	// after is the call path from this record until the next.
	after *callPath
}

// compareRecords is the order of a rank's records.
func compareRecords(a, b *record) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), a.thread.number-b.thread.number, a.position-b.position)
}

// A call is a visit to a region, the nameless call of a record outside MPI, or a member's frame in a parallel region.
type call struct {
	region       trace.RegionID
	traits       trace.Traits
	construct    trace.Construct
	window       trace.WindowCall
	thread       *thread
	path, outer  *callPath
	enter, leave trace.Ticks
	// first and last are its Enter and Leave.
	first, last *record
	// arrival is a barrier's Enter, or the Leave of the last task in it.
	arrival *record
	// locked is set once it has an Acquire.
	locked bool
	// object is the mutex, semaphore or thread of a call of POSIX threads, or 0.
	object uint64
}

func (th *thread) cell(path *callPath) cell { return cell{path.text, th.rank, th.number} }

type callPath struct {
	text  string
	inMPI bool
	// fileCalls counts the calls on files that it passes through.
	fileCalls int
	callees   map[string]*callPath
}

func (p *callPath) callee(region trace.Region) *callPath {
	if p.callees[region.Name] == nil {
		p.callees[region.Name] = &callPath{
			text:    p.text + spell(region.Name),
			inMPI:   p.inMPI || region.Traits.Has(trace.Communication),
			callees: map[string]*callPath{}, fileCalls: p.fileCalls,
		}
		if region.Paradigm == trace.IO {
			p.callees[region.Name].fileCalls++
		}
	}
	return p.callees[region.Name]
}

// analyse computes every metric of a trace, and the length of its critical path's window in seconds.
func analyse(source trace.Trace, waits string) (result *outcome, window float64, err error) {
	r := &reference{defs: source.Definitions(), values: newOutcome(), classic: waits == job.ClassicWaits}
	if err := r.load(source, waits); err != nil {
		return nil, 0, err
	}
	r.profile()
	started := r.pairRequests()
	held := r.messageWaits(r.match(started))
	r.collectiveWaits(started.collectives, held)
	r.windowWaits(held)
	r.addHeld(held)
	r.threadWaits()
	r.settle()
	r.criticalPath()
	r.delayCosts()
	r.efficiencies()

	for _, id := range allIDs {
		values := r.values.cells[id.Name()]
		if id.Info().Unit == metric.Seconds {
			for at := range values {
				values[at] /= float64(r.defs.TicksPerSecond)
			}
		}
		r.values.totals[id.Name()] = values.total()
	}
	return r.values, r.defs.Seconds(r.window), nil
}

func (r *reference) charge(id metric.ID, to *call, value float64) {
	r.values.add(id.Name(), to.thread.cell(to.path), value)
}

func (r *reference) load(source trace.Trace, waits string) (err error) {
	reader := source.NewReader()
	if waits == job.AllWaits && slices.ContainsFunc(r.defs.Regions, func(r trace.Region) bool { return r.Construct == trace.Parallel || r.Construct.IsPOSIX() }) {
		trace.WithTeams(reader)
	}
	if waits == job.AllWaits {
		trace.WithWindows(trace.WithFiles(reader))
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	root := &callPath{callees: map[string]*callPath{}}
	r.values.ranks = len(r.defs.Processes)
	for rank, def := range r.defs.Processes {
		p := &process{regions: map[uint64][]*parallelRegion{}}
		for number := range def.Threads + def.Auxiliary {
			events, err := readStream(reader, rank, number)
			if err != nil {
				return err
			}
			r.values.events += reader.Tally().Records
			if number < def.Threads {
				th := &thread{rank: rank, number: number}
				p.threads = append(p.threads, th)
				w := &walk{thread: th, process: p, source: source, root: root, posixState: posixState{counts: waits == job.AllWaits && hasPOSIXOrTasks(r.defs)}}
				if waits == job.AllWaits {
					w.endsLoop = joinLoops(events, source)
				}
				w.follow(events)
				p.records = append(p.records, th.records...)
			}
		}
		slices.SortFunc(p.records, compareRecords)
		r.ranks = append(r.ranks, p)
	}
	return nil
}

func readStream(reader trace.Reader, rank, stream int) ([]trace.Event, error) {
	if err := reader.Open(trace.Rank(rank), stream); err != nil {
		return nil, err
	}
	var events []trace.Event
	batch := make([]trace.Event, 256)
	for {
		n, err := reader.Read(batch)
		if n == 0 || err != nil {
			return events, err
		}
		events = append(events, batch[:n]...)
	}
}

// A walk turns a thread's events into records and calls.
type walk struct {
	*thread
	process *process
	source  trace.Trace
	root    *callPath
	open    []*call
	// changed is the record at which the call path last changed.
	changed *record
	// endsLoop has the places of the Enters of the calls that stand for loops of polls.
	endsLoop map[int]bool
	teamState
	posixState
}

func (w *walk) follow(events []trace.Event) {
	if len(events) == 0 {
		return
	}
	if main := w.process.main(); w.number > 0 {
		begin := events[0].Time
		if len(main.records) > 0 {
			begin = min(begin, main.start())
		}
		w.note(trace.Event{Kind: trace.Mark, Time: begin}, nil)
	}
	for i, e := range events {
		from, since := w.top(), w.changed
		if e.Kind == trace.Enter {
			if w.enter(e); w.endsLoop[i] {
				w.top().traits = blockingTwin(w.top().traits)
			}
			w.trackTasks(from, since, true)
		} else if e.Kind >= trace.ThreadCreate && e.Kind <= trace.Object {
			w.posixEvent(e)
		} else if e.Kind.OfTeams() {
			w.teamEvent(e)
		} else if depth := w.innermost(func(c *call) bool { return e.Kind == trace.Leave && c.region == e.Region }); depth >= 0 {
			innermost := w.top()
			w.closeDownTo(depth, e.Time)
			w.leaveBarrier(innermost)
			w.trackTasks(from, since, false)
		} else if depth := w.innermost(func(c *call) bool { return c.traits.Has(trace.Communication) }); depth >= 0 {
			w.note(e, w.open[depth])
		} else {
			c := &call{thread: w.thread, path: w.path(), enter: e.Time, leave: e.Time}
			c.first = w.note(e, c)
			c.last = c.first
		}
	}
	end := events[len(events)-1].Time
	w.closeDownTo(0, end)
	for len(w.shares) > 0 {
		w.endShare(trace.Event{Kind: trace.TeamEnd, Time: end})
	}
}

// top is the innermost open call, or one that stands for the outside.
func (w *walk) top() *call {
	if len(w.open) == 0 {
		return &call{path: w.root}
	}
	return w.open[len(w.open)-1]
}

func (w *walk) path() *callPath { return w.top().path }

func (w *walk) note(e trace.Event, in *call) *record {
	rec := &record{Event: e, thread: w.thread, position: len(w.records), call: in, after: w.path()}
	w.records = append(w.records, rec)
	return rec
}

func (w *walk) enter(e trace.Event) {
	region := w.source.Region(e.Region)
	c := &call{region: e.Region, traits: region.Traits, construct: region.Construct, window: region.Window, path: w.path().callee(region), outer: w.path()}
	w.push(c, e)
	w.enterBarrier(c)
	w.enterPOSIX(c)
	if c.traits.Has(trace.Communication) {
		w.calls = append(w.calls, c)
	}
}

func (w *walk) push(c *call, e trace.Event) {
	c.thread, c.enter, w.open = w.thread, e.Time, append(w.open, c)
	c.first = w.note(e, c)
	w.changed = c.first
}

// closeDownTo gives each call that it closes a Leave of its own.
func (w *walk) closeDownTo(depth int, now trace.Ticks) {
	for len(w.open) > depth {
		c := w.top()
		w.open = w.open[:len(w.open)-1]
		c.leave, c.last = now, w.note(trace.Event{Kind: trace.Leave, Time: now}, c)
		w.changed = c.last
		w.leavePOSIX(c)
	}
}

func (w *walk) innermost(wanted func(*call) bool) int {
	for depth, c := range slices.Backward(w.open) {
		if wanted(c) {
			return depth
		}
	}
	return -1
}

func (th *thread) start() trace.Ticks { return th.records[0].Time }
func (th *thread) end() trace.Ticks   { return th.records[len(th.records)-1].Time }

// firstCall finds the earliest call with a trait, or nil.
func (th *thread) firstCall(trait trace.Traits) *call {
	for _, c := range th.calls {
		if c.traits.Has(trait) {
			return c
		}
	}
	return nil
}

// exclusive is the time that each call path has between two instants.
func (th *thread) exclusive(from, to trace.Ticks) map[*callPath]trace.Ticks {
	spent := map[*callPath]trace.Ticks{}
	next, _ := slices.BinarySearchFunc(th.records, from, func(rec *record, t trace.Ticks) int { return cmp.Compare(rec.Time, t) })
	for next = max(next, 1); next < len(th.records) && th.records[next-1].Time < to; next++ {
		previous := th.records[next-1]
		if length := min(to, th.records[next].Time) - max(from, previous.Time); length > 0 {
			spent[previous.after] += length
		}
	}
	return spent
}

// isBusyIn is false outside every region on a thread other than 0.
func (th *thread) isBusyIn(path *callPath) bool { return path.text != "" || th.number == 0 }

// busy is exclusive, for the call paths in which the thread is busy.
func (th *thread) busy(from, to trace.Ticks) map[*callPath]trace.Ticks {
	spent := th.exclusive(from, to)
	maps.DeleteFunc(spent, func(path *callPath, _ trace.Ticks) bool { return !th.isBusyIn(path) })
	return spent
}

func (r *reference) profile() {
	for _, p := range r.ranks {
		for _, th := range p.threads {
			for path, spent := range th.busy(-trace.MaxTicks, trace.MaxTicks) {
				r.values.add(metric.Time.Name(), th.cell(path), float64(spent))
				if path.fileCalls > 0 && !r.classic {
					r.values.add(metric.IOTime.Name(), th.cell(path), float64(spent))
				}
			}
		}
		for _, rec := range p.records {
			if rec.UsesFile() {
				r.countFileBytes(rec)
				continue
			}
			switch rec.Kind {
			case trace.Enter:
				r.charge(metric.Visits, rec.call, 1)
			case trace.Send, trace.SendStart:
				r.charge(metric.BytesSent, rec.call, float64(rec.Bytes))
			case trace.Receive, trace.ReceiveDone:
				r.charge(metric.BytesReceived, rec.call, float64(rec.Bytes))
			case trace.CollectiveEnd, trace.CollectiveDone:
				r.charge(metric.BytesSent, rec.call, float64(rec.Bytes))
				r.charge(metric.BytesReceived, rec.call, float64(rec.Received))
			}
		}
	}
}

// best returns the least of items, or nil if there are none.
func best[T any](items []*T, compare func(a, b *T) int) *T {
	if len(items) == 0 {
		return nil
	}
	return slices.MinFunc(items, compare)
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
