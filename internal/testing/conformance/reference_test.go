package conformance

import (
	"cmp"
	"errors"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// reference holds a whole run in memory, and its metrics in ticks as they are found.
type reference struct {
	defs   *trace.Definitions
	ranks  []*process
	waits  []*wait
	values *outcome
	// window is the length of the critical path.
	window trace.Ticks
}

type process struct {
	threads []*thread
	// records holds those of all threads, by timestamp, thread and position.
	records []*record
	// points and linked are the synchronisation points and the linked wait states, in record order.
	points []*point
	linked []*wait
}

func (p *process) main() *thread { return p.threads[0] }

type thread struct {
	rank, number int
	records      []*record
	// calls holds the MPI regions in the order they were entered.
	calls []*call
}

type record struct {
	trace.Event
	thread   *thread
	position int
	call     *call
	// after is the call path from this record until the next.
	after *callPath
}

// A call is a visit to a region, or the nameless call of a record outside MPI.
type call struct {
	region       trace.RegionID
	traits       trace.Traits
	thread       *thread
	path         *callPath
	enter, leave trace.Ticks
	// first and last are its Enter and Leave.
	first, last *record
}

func (c *call) cell() cell { return cell{c.path.text, c.thread.rank, c.thread.number} }

type callPath struct {
	text    string
	inMPI   bool
	callees map[string]*callPath
}

func (p *callPath) callee(region trace.Region) *callPath {
	if p.callees[region.Name] == nil {
		p.callees[region.Name] = &callPath{
			text:    p.text + spell(region.Name),
			inMPI:   p.inMPI || region.Traits.Has(trace.Communication),
			callees: map[string]*callPath{},
		}
	}
	return p.callees[region.Name]
}

// analyse computes every metric of a trace, and the length of its critical path's window in seconds.
func analyse(source trace.Trace) (result *outcome, window float64, err error) {
	r := &reference{defs: source.Definitions(), values: newOutcome()}
	if err := r.load(source); err != nil {
		return nil, 0, err
	}
	r.profile()
	started := r.pairRequests()
	held := r.messageWaits(r.match(started))
	r.collectiveWaits(started.collectives, held)
	r.settle(held)
	r.criticalPath()
	r.delayCosts()
	r.efficiencies()

	for id := range metric.Common {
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
	r.values.add(id.Name(), to.cell(), value)
}

func (r *reference) load(source trace.Trace) (err error) {
	reader := source.NewReader()
	defer func() { err = errors.Join(err, reader.Close()) }()
	root := &callPath{callees: map[string]*callPath{}}
	r.values.ranks = len(r.defs.Processes)
	for rank, def := range r.defs.Processes {
		p := &process{}
		for number := range def.Threads + def.Auxiliary {
			events, err := readStream(reader, rank, number)
			if err != nil {
				return err
			}
			r.values.events += reader.Tally().Records
			if number < def.Threads {
				th := &thread{rank: rank, number: number}
				th.follow(events, source, root)
				p.threads = append(p.threads, th)
				p.records = append(p.records, th.records...)
			}
		}
		slices.SortStableFunc(p.records, func(a, b *record) int { return cmp.Compare(a.Time, b.Time) })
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

// follow turns events into records and calls. Each region that closes gets a Leave of its own.
func (th *thread) follow(events []trace.Event, source trace.Trace, root *callPath) {
	var open []*call
	current := func() *callPath {
		if len(open) == 0 {
			return root
		}
		return open[len(open)-1].path
	}
	note := func(e trace.Event, in *call) *record {
		rec := &record{Event: e, thread: th, position: len(th.records), call: in, after: current()}
		th.records = append(th.records, rec)
		return rec
	}
	closeDownTo := func(depth int, now trace.Ticks) {
		for len(open) > depth {
			c := open[len(open)-1]
			open = open[:len(open)-1]
			c.leave, c.last = now, note(trace.Event{Kind: trace.Leave, Time: now}, c)
		}
	}
	for _, e := range events {
		if e.Kind == trace.Enter {
			region := source.Region(e.Region)
			c := &call{region: e.Region, traits: region.Traits, thread: th, path: current().callee(region), enter: e.Time}
			open = append(open, c)
			c.first = note(e, c)
			if c.traits.Has(trace.Communication) {
				th.calls = append(th.calls, c)
			}
		} else if depth := innermost(open, func(c *call) bool { return e.Kind == trace.Leave && c.region == e.Region }); depth >= 0 {
			closeDownTo(depth, e.Time)
		} else if depth := innermost(open, func(c *call) bool { return c.traits.Has(trace.Communication) }); depth >= 0 {
			note(e, open[depth])
		} else {
			c := &call{thread: th, path: current(), enter: e.Time, leave: e.Time}
			c.first = note(e, c)
			c.last = c.first
		}
	}
	if len(events) > 0 {
		closeDownTo(0, events[len(events)-1].Time)
	}
}

func innermost(open []*call, wanted func(*call) bool) int {
	for depth, c := range slices.Backward(open) {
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

func (r *reference) profile() {
	for _, p := range r.ranks {
		for _, th := range p.threads {
			for path, spent := range th.exclusive(-trace.MaxTicks, trace.MaxTicks) {
				if path.text != "" || th.number == 0 {
					r.values.add(metric.Time.Name(), cell{path.text, th.rank, th.number}, float64(spent))
				}
			}
		}
		for _, rec := range p.records {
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
