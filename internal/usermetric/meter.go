package usermetric

import (
	"math"
	"math/bits"

	"longpole/internal/trace"
)

// A Meter measures one rank. Time, waits and steps by region are those of its main thread,
// stream 0. Calls, messages and probes count on any stream. A queue's work lies in the regions of its launch.
//
// Give it events and spans, call Settle now and then to bound its memory, and Finish at the end.
type Meter struct {
	*Binding
	rank    trace.Rank
	threads []thread
	// now is the time of the latest event, and charged how far the main thread's time is counted.
	now, charged     trace.Ticks
	started, running bool
	// marks counts the occurrences of each name.
	marks [maxNames]int64
	// launches has the regions of the latest ones, and then those of the ones before.
	launches [2]map[uint64]Regions
	loopSteps
	sums
}

type thread struct {
	trace.Stack[frame]
	// readings holds the latest value of each cumulative counter.
	readings map[trace.CounterID]float64
	// stays is to any other thread what history is to the main one.
	stays []stay
	// isQueue is set from its first work on.
	isQueue bool
}

type stay struct {
	since trace.Ticks
	open  Regions
}

type frame struct {
	enter trace.Ticks
	// open holds the names of this region and its callers, and marks those of which this is the outermost visit.
	open, marks Regions
	// shared is open as it was in the outermost parallel region, which the team's other threads continue.
	shared        Regions
	inMPI, inTeam bool
	traits        trace.Traits
}

// Meter starts on a rank.
func (b *Binding) Meter(rank trace.Rank) *Meter {
	m := &Meter{Binding: b, rank: rank, now: -trace.MaxTicks}
	m.history = []interval{{open: b.Outside(), shared: b.Outside()}}
	m.nextBound = math.MaxInt64
	m.thread(0)
	return m
}

func (m *Meter) thread(stream int) *thread {
	for stream >= len(m.threads) {
		m.threads = append(m.threads, thread{})
		m.threads[len(m.threads)-1].Reset(frame{open: m.Outside(), shared: m.Outside()})
	}
	return &m.threads[stream]
}

// Events takes the next events of a stream. Those of different streams should come in the order
// of their times: one that is late counts as happening with the latest so far.
func (m *Meter) Events(stream int, events []trace.Event) {
	t := m.thread(stream)
	for i := range events {
		e := &events[i]
		m.advance(e.Time)
		if stream == 0 && !m.running {
			m.begin()
		}
		switch e.Kind {
		case trace.Enter:
			m.enter(t, e.Region)
		case trace.Leave:
			for range t.Closes(e.Region) {
				m.pop(t)
			}
		case trace.Send, trace.SendStart:
			m.count(bytesSent, t, trace.Rank(e.Peer), float64(e.Bytes))
			m.count(messagesSent, t, trace.Rank(e.Peer), 1)
		case trace.Receive, trace.ReceiveDone:
			m.count(bytesReceived, t, trace.Rank(e.Peer), float64(e.Bytes))
			m.count(messagesReceived, t, trace.Rank(e.Peer), 1)
		case trace.CollectiveEnd, trace.CollectiveDone:
			m.count(bytesSent, t, trace.NoRank, float64(e.Bytes))
			m.count(bytesReceived, t, trace.NoRank, float64(e.Received))
		case trace.Sample:
			m.sample(t, e)
		case trace.Launch:
			m.launch(e.Request, t.Top().open)
		case trace.WorkBegin, trace.WorkEnd:
			m.changeWork(t, e)
		}
	}
}

// pendingLaunches is far more than a GPU's queues hold.
const pendingLaunches = 1 << 16

func (m *Meter) launch(id uint64, open Regions) {
	if open == m.Outside() {
		return
	}
	if m.launches[0] == nil || len(m.launches[0]) == pendingLaunches {
		m.launches = [2]map[uint64]Regions{{}, m.launches[0]}
	}
	m.launches[0][id] = open
}

func (m *Meter) changeWork(t *thread, e *trace.Event) {
	if m.isMain(t) {
		return
	}
	for t.isQueue = true; t.Depth() > 0; {
		m.pop(t)
	}
	if e.Kind == trace.WorkBegin {
		open := m.Outside() | m.launches[0][e.Request] | m.launches[1][e.Request]
		m.move(t, open)
		t.Enter(trace.NoRegion, frame{enter: m.now, open: open, shared: open})
	}
}

// advance moves the clock, and starts the slices of time that it passes.
func (m *Meter) advance(to trace.Ticks) {
	if !m.started {
		m.started, m.now = true, to
		m.openStep(0, 0)
	}
	for m.running && m.nextSlice <= to {
		m.cutLoop(m.nextSlice + 1)
		m.now = m.nextSlice
		m.cutSlices()
	}
	m.cutLoop(to)
	m.now = max(m.now, to)
}

// begin starts the main thread's time.
func (m *Meter) begin() {
	m.running, m.charged = true, m.now
	m.cutSlices()
	m.restartUntilMarks()
}

func (m *Meter) cutSlices() {
	m.nextSlice = math.MaxInt64
	for a, c := range m.cuts {
		if c.cut != byTime {
			continue
		}
		step := m.now / c.width
		if step*c.width > m.now {
			step--
		}
		if current := m.latest().steps[a]; current == nil || current.step != int64(step) {
			m.openStep(a, int64(step))
		}
		m.nextSlice = min(m.nextSlice, (step+1)*c.width)
	}
}

// restartUntilMarks keeps start-up out of the first step that ends at a mark.
func (m *Meter) restartUntilMarks() {
	for a, c := range m.cuts {
		if c.cut == untilMark {
			m.openStep(a, trace.NoStep)
		}
	}
}

func (m *Meter) isMain(t *thread) bool { return t == &m.threads[0] }

func (m *Meter) push(t *thread, region trace.RegionID, at trace.Ticks) *frame {
	info, outer := m.region(region), t.Top()
	f := frame{
		enter: at, open: outer.open | info.opens, marks: info.marks &^ outer.open, shared: outer.shared,
		inMPI: outer.inMPI || info.traits.Has(trace.Communication), inTeam: outer.inTeam || info.parallel, traits: info.traits,
	}
	if !outer.inTeam {
		f.shared = f.open
	}
	m.move(t, f.open)
	t.Enter(region, f)
	return t.Top()
}

// move notes that a thread other than the main one goes from its top frame to other regions.
func (m *Meter) move(t *thread, open Regions) {
	if open != t.Top().open && !m.isMain(t) {
		t.stays = append(t.stays, stay{m.now, open})
	}
}

func (m *Meter) enter(t *thread, region trace.RegionID) {
	info := m.region(region)
	if m.isMain(t) {
		m.cutLoop(m.now + 1)
	}
	if m.isMain(t) && (info.opens != 0 || info.traits != 0) {
		m.chargeTime()
	}
	f := m.push(t, region, m.now)
	if m.isMain(t) {
		m.setOpen(f)
		if f.traits.Has(trace.Finalize) {
			m.closeProbeSteps()
		}
		for marks := f.marks; marks != 0; marks &= marks - 1 {
			name := bits.TrailingZeros64(uint64(marks))
			m.marks[name]++
			m.cutAt(fromMark, 1<<name, m.marks[name])
			m.note(probeStart, t, 1<<name, m.marks[name], float64(m.now))
		}
	}
	if !info.sampled {
		m.count(visits, t, trace.NoRank, 1)
	}
	if info.marks != 0 {
		m.note(regionCalls, t, info.marks, 0, 1)
	}
}

func (m *Meter) pop(t *thread) {
	f, outer := t.Top(), t.At(t.Depth()-1)
	if m.isMain(t) && (f.open != outer.open || f.traits != 0) {
		m.chargeTime()
		for marks := f.marks; marks != 0; marks &= marks - 1 {
			name := bits.TrailingZeros64(uint64(marks))
			m.note(probeValue, t, 1<<name, m.marks[name], m.run.Definitions().Seconds(m.now-f.enter))
			m.note(probeEnd, t, 1<<name, m.marks[name], float64(m.now))
		}
		m.setOpen(outer)
		for marks := f.marks; marks != 0; marks &= marks - 1 {
			name := bits.TrailingZeros64(uint64(marks))
			m.cutAt(fromMark, 1<<name, trace.NoStep)
			m.cutAt(untilMark, 1<<name, m.marks[name])
		}
		if f.traits.Has(trace.Init) {
			m.restartUntilMarks()
		}
	}
	m.move(t, outer.open)
	t.Pop()
}

// cutAt acts on a mark. It starts the given step, or none, of an axis fromMark, and ends it on one untilMark.
func (m *Meter) cutAt(kind cut, mark Regions, step int64) {
	for a, c := range m.cuts {
		switch {
		case c.cut != kind || c.mark != mark || !m.running:
		case kind == untilMark:
			if current := m.latest().steps[a]; current != nil {
				current.step = step
			}
			m.openStep(a, trace.NoStep)
		case step == trace.NoStep:
			m.closeStep(a)
		default:
			m.openStep(a, step)
		}
	}
}

// closeProbeSteps keeps shut-down out of the last step that a probe began.
func (m *Meter) closeProbeSteps() {
	for a, c := range m.cuts {
		if c.cut == fromMark && m.threads[0].Top().open&c.mark == 0 {
			m.closeStep(a)
		}
	}
}

func (m *Meter) sample(t *thread, e *trace.Event) {
	mark := m.counter(e.Counter)
	if mark == 0 {
		return
	}
	name := bits.TrailingZeros64(uint64(mark))
	m.marks[name]++
	step, value := e.Step(), finite(e.Value())
	if step == trace.NoStep {
		step = m.marks[name]
	}
	gain := value
	if m.run.Definitions().Counters[e.Counter].Cumulative {
		gain = t.read(e.Counter, value)
	}
	m.cutAt(fromMark, mark, step)
	m.note(counterGain, t, mark, step, gain)
	m.note(regionCalls, t, mark, step, 1)
	m.note(probeValue, t, mark, step, value)
	m.note(probeStart, t, mark, step, float64(m.now))
	m.note(probeEnd, t, mark, step, float64(m.now))
	m.cutAt(untilMark, mark, step)
}

// read returns how far a cumulative counter has risen since it was last read.
func (t *thread) read(counter trace.CounterID, value float64) float64 {
	before, ok := t.readings[counter]
	if t.readings == nil {
		t.readings = map[trace.CounterID]float64{}
	}
	if t.readings[counter] = value; !ok {
		return 0
	}
	return value - before
}

// EndMain says that the main thread has no more events, although other streams may.
func (m *Meter) EndMain() {
	for main := &m.threads[0]; main.Depth() > 0; {
		m.pop(main)
	}
	m.chargeTime()
	m.outlasts = m.running && m.bounds != nil && len(m.run.Definitions().Processes[m.rank].Queues) > 0
	for a := 1; a < len(m.cuts); a++ {
		if !m.outlasts || m.cuts[a].cut != byLoop {
			m.closeStep(a)
		}
	}
	m.running = false
}

// Finish ends the rank, and emits all that is left.
func (m *Meter) Finish() {
	if m.EndMain(); m.outlasts {
		m.EndMain() // The main thread no longer runs, so this closes the step of the loop too.
	}
	m.closeStep(0)
	m.Settle(m.now)
}
