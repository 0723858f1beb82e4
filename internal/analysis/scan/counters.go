package scan

import (
	"math/bits"
	"strings"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// counters shares what a lane's counters rose by among its call paths, as docs/metrics.md defines it.
//
// As a reader it takes the samples out of the events, so that no unit sees one and none is a lane's first or last
// record. They wait in a queue until the timeline has passed them: a loop of polls is held back, and then moved.
type counters struct {
	trace.Reader
	lane *Lane
	// memory is the counter of a process's peak, whose unit is memoryUnit bytes.
	memory     trace.CounterID
	memoryUnit float64
	peak       int64
	meters     [len(analysis.Counters)]meter

	// readings has those from next on that the timeline has not passed. now is how far that has come.
	readings *table.Spill[reading]
	next     int64
	spare    []reading
	now      trace.Ticks
	// start is that of the run, as far as it was known.
	start trace.Ticks
	// ofWorkers is the rank's other lanes' part, which counts only if they form teams.
	ofWorkers [len(analysis.Counters)]analysis.Counted
}

type reading struct {
	Time         trace.Ticks
	Meter, Value int64
}

// meter follows one counter on the lane at hand.
type meter struct {
	id trace.CounterID
	// last is the latest reading, if there has been one.
	last reading
	read bool
	// paths is indexed by analysis.LocalPath. visited lists those with time since the last reading, and useful is its useful part.
	paths   []pathCount
	visited []analysis.LocalPath
	useful  trace.Ticks
	analysis.Counted
}

type pathCount struct {
	unsettled trace.Ticks
	count     int64
}

// newCounters is nil for a trace without any, whose reader is then spared the samples.
func newCounters(s *analysis.Shard, lane *Lane, from trace.Reader) *counters {
	c := &counters{Reader: from, lane: lane, memory: s.Defs.FindCounter(trace.PeakMemoryCounter), memoryUnit: 1 << 10}
	found := c.memory != trace.NoCounter
	if found && strings.HasPrefix(strings.ToLower(s.Defs.Counters[c.memory].Unit), "b") {
		c.memoryUnit = 1
	}
	for i, counter := range analysis.Counters {
		c.meters[i].id = s.Defs.FindCounter(counter.Name)
		found = found || c.meters[i].id != trace.NoCounter
	}
	if !found {
		return nil
	}
	trace.WithSamples(from)
	c.readings = table.NewSpill[reading](s.WS)
	return c
}

func (c *counters) Open(rank trace.Rank, stream int) error {
	c.readings.Reset()
	c.next, c.now = 0, -trace.MaxTicks
	for i := range c.meters {
		m := &c.meters[i]
		*m = meter{id: m.id, paths: m.paths[:0], visited: m.visited[:0]}
	}
	return c.Reader.Open(rank, stream)
}

func (c *counters) Read(batch []trace.Event) (int, error) {
	c.compact()
	for {
		n, err := c.Reader.Read(batch)
		kept := 0
		for i := range batch[:n] {
			if batch[i].Kind == trace.Sample {
				c.note(&batch[i])
			} else {
				batch[kept] = batch[i]
				kept++
			}
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}

// compact drops the readings that have been passed, so that the queue stays in memory.
func (c *counters) compact() {
	const many = 1 << 12
	if c.next < many || c.readings.Len()-c.next > many {
		return
	}
	for c.spare = c.spare[:0]; c.next < c.readings.Len(); c.next++ {
		c.spare = append(c.spare, *c.readings.At(c.next))
	}
	c.readings.Reset()
	c.readings.Append(c.spare)
	c.next = 0
}

func (c *counters) note(e *trace.Event) {
	const mostCount, mostMemory = 1 << 62, 1 << 50
	value := e.Value()
	if !(value >= 0 && value < mostCount) {
		return
	}
	if bytes := value * c.memoryUnit; e.Counter == c.memory && bytes < mostMemory {
		c.peak = max(c.peak, int64(bytes))
	}
	for i := range c.meters {
		if e.Counter == c.meters[i].id {
			*c.readings.Add() = reading{e.Time, int64(i), int64(value)}
		}
	}
}

// advance follows the lane to a change of its call path. Readings at that very time may not have been read yet, and wait for the next.
func (c *counters) advance(to trace.Ticks) {
	if l := c.lane; l.rows == 0 {
		c.now, c.start = to, l.Info.Start
	} else if l.Thread == 0 && c.start != l.Info.Start {
		c.start = l.Info.Start
		for i := range c.meters {
			c.meters[i].useful, c.meters[i].Counted = 0, analysis.Counted{}
		}
	}
	for ; c.next < c.readings.Len() && c.readings.At(c.next).Time < to; c.next++ {
		r := *c.readings.At(c.next)
		c.spend(r.Time)
		c.meters[r.Meter].settle(r)
	}
	c.spend(to)
}

// spend notes that the lane stays in its call path until a time.
func (c *counters) spend(until trace.Ticks) {
	l, from := c.lane, c.now
	c.now = max(from, until)
	time := l.scope.Overlap(from, until)
	if time == 0 || l.Thread > 0 && l.Path == 0 {
		return
	}
	useful := c.useful(from, until)
	for i := range c.meters {
		m := &c.meters[i]
		if int(l.Path) >= len(m.paths) {
			m.paths = append(m.paths, make([]pathCount, int(l.Path)+1-len(m.paths))...)
		}
		if m.paths[l.Path].unsettled == 0 {
			m.visited = append(m.visited, l.Path)
		}
		m.paths[l.Path].unsettled += time
		m.useful, m.Useful = m.useful+useful, m.Useful+useful
	}
}

// useful is the part of a span in the lane's call path that is useful time of the run.
func (c *counters) useful(from, to trace.Ticks) trace.Ticks {
	l := c.lane
	switch {
	case !l.Paths.InPhase(l.Path) || l.Paths.Communicates(l.Path) || l.Paths.Use(l.Path) == analysis.InThreads:
		return 0
	case l.Info.Finalizes || l.Thread > 0 && l.Info.Recorded:
		return l.scope.Overlap(max(from, l.Info.Start), min(to, l.Info.End))
	}
	return l.scope.Overlap(from, to)
}

// settle shares the rise since the last reading.
func (m *meter) settle(r reading) {
	rise, span := r.Value-m.last.Value, r.Time-m.last.Time
	counts := m.read && rise >= 0
	if counts && span == 0 {
		return
	}
	// Rounding the running sum loses no count.
	var time trace.Ticks
	var given int64
	for _, path := range m.visited {
		p := &m.paths[path]
		if time, p.unsettled = time+p.unsettled, 0; counts {
			due := portion(rise, time, span)
			p.count, given = p.count+due-given, due
		}
	}
	if counts {
		m.Count, m.Covered = m.Count+portion(rise, m.useful, span), m.Covered+m.useful
	}
	m.last, m.read, m.visited, m.useful = r, true, m.visited[:0], 0
}

// portion is count × part / whole, and at most count.
func portion(count int64, part, whole trace.Ticks) int64 {
	if part >= whole {
		return count
	}
	high, low := bits.Mul64(uint64(count), uint64(part))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return int64(quotient)
}

// endLane takes the readings that follow the lane's last event, and charges its cells.
func (c *counters) endLane(sc *scanner) {
	for ; c.next < c.readings.Len(); c.next++ {
		r := *c.readings.At(c.next)
		c.meters[r.Meter].settle(r)
	}
	for i := range c.meters {
		m := &c.meters[i]
		for path, p := range m.paths {
			sc.Add(analysis.CellAt(sc.Main+trace.Lane(sc.Thread), sc.Paths.ID(analysis.LocalPath(path))), analysis.Counters[i].Metric, p.count)
		}
		if sc.Thread == 0 {
			sc.Info.Counted[i] = m.Counted
		} else {
			c.ofWorkers[i].Add(m.Counted)
		}
	}
}

func (c *counters) endRank() {
	info := c.lane.Info
	if info.Teams.Workers > 0 || info.WorkersOnly {
		for i := range info.Counted {
			info.Counted[i].Add(c.ofWorkers[i])
		}
	}
	info.PeakMemory, c.peak = c.peak, 0
	clear(c.ofWorkers[:])
}
