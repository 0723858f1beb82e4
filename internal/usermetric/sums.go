package usermetric

import (
	"math"
	"slices"
	"sort"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// sums holds what a Meter has measured until it is emitted.
type sums struct {
	// history says where the main thread has been since the last Settle, as spans come after events. It is never empty.
	history []interval
	spans   []Span
	// closed holds the ended steps that a span may still reach, oldest first.
	closed    []*stepValues
	nextSlice trace.Ticks
}

// An interval is a time in which the open regions and the steps stay the same. It lasts until the next.
type interval struct {
	since trace.Ticks
	// shared is the part of open that other threads are in too.
	open, shared Regions
	steps        [maxAxes]*stepValues
}

// stepValues holds the values of one step.
type stepValues struct {
	axis int
	// step is trace.NoStep until the mark that ends it, if that is what numbers it.
	step     int64
	from, to trace.Ticks
	inPhase  bool
	values   []float64
}

// Span is a wait of the main thread or of a queue, or a time for which the critical path runs on any.
type Span struct {
	From, To trace.Ticks
	// Metric is a kind of wait, or metric.CriticalPath.
	Metric metric.ID
	// Partner is the rank that was waited for, or trace.NoRank.
	Partner trace.Rank
	Thread  int64
}

// IsSpan reports whether a wait is one to give as a Span. Those of teams are totals over all threads, and no part of waiting.
func IsSpan(thread int64, wait metric.ID) bool {
	return thread == 0 && wait != metric.None && !wait.Is(metric.TeamsOnly)
}

func (b *sums) latest() *interval { return &b.history[len(b.history)-1] }

// change returns the interval that begins now.
func (m *Meter) change() *interval {
	if m.chargeTime(); m.latest().since != m.now {
		m.history = append(m.history, *m.latest())
		m.latest().since = m.now
	}
	return m.latest()
}

// setOpen moves the main thread to a frame.
func (m *Meter) setOpen(f *frame) {
	if f.open == m.latest().open && f.shared == m.latest().shared {
		return
	}
	s := m.change()
	s.open, s.shared = f.open, f.shared
	for _, t := range s.steps {
		if t != nil && f.open&inPhase != 0 {
			t.inPhase = true
		}
	}
}

func (m *Meter) openStep(axis int, step int64) {
	m.closeStep(axis)
	s := m.change()
	s.steps[axis] = &stepValues{axis: axis, step: step, from: m.now, inPhase: s.open&inPhase != 0, values: slices.Repeat([]float64{missing}, len(m.byAxis[axis]))}
}

func (m *Meter) closeStep(axis int) {
	if t := m.latest().steps[axis]; t != nil {
		m.change().steps[axis] = nil
		t.to, m.closed = m.now, append(m.closed, t)
	}
}

func (s *interval) add(to *boundSource, value float64) {
	if t := s.steps[to.axis]; t != nil {
		t.values[to.slot] = to.quantity.merge(t.values[to.slot], value)
	}
}

func (m *Meter) admits(s *boundSource, open Regions, partner trace.Rank) bool {
	return open&s.needs == s.needs && (s.partners == nil || partner != trace.NoRank && isTrue(m.plainValue(s.partners, m.rank, partner)))
}

// openOn gives the regions that a thread is in. Any but a queue is inside those of the main one.
func (m *Meter) openOn(t *thread) Regions {
	if t.isQueue {
		return t.Top().open
	}
	return t.Top().open | m.latest().open
}

// count adds something that a thread does now.
func (m *Meter) count(q quantity, t *thread, partner trace.Rank, value float64) {
	for i := range m.bound[q] {
		if s := &m.bound[q][i]; s.window.Holds(m.now) && m.admits(s, m.openOn(t), partner) {
			m.latest().add(s, value)
		}
	}
}

// note is count for a named region or probe, which has a step number of its own.
func (m *Meter) note(q quantity, t *thread, marks Regions, step int64, value float64) {
	for i := range m.bound[q] {
		switch s := &m.bound[q][i]; {
		case s.mark&marks == 0 || math.IsNaN(value) || !s.window.Holds(m.now) || !m.admits(s, m.openOn(t), trace.NoRank):
		case m.cuts[s.axis].cut == probeNumbers:
			m.emit(Cell{step, m.rank, int64(s.number), value})
		default:
			m.latest().add(s, value)
		}
	}
}

// chargeTime adds the main thread's time up to now. It comes before any change of its place.
func (m *Meter) chargeTime() {
	if !m.running || m.charged == m.now {
		return
	}
	span, kind := Span{From: m.charged, To: m.now, Partner: trace.NoRank}, computeTime
	if m.threads[0].Top().inMPI {
		kind = mpiTime
	}
	m.charged = m.now
	m.addSpan(allTime, m.latest(), &span)
	m.addSpan(kind, m.latest(), &span)
}

func (m *Meter) addSpan(q quantity, where *interval, span *Span) {
	for i := range m.bound[q] {
		if s := &m.bound[q][i]; s.metric == span.Metric || q != spanTime {
			if length := s.window.Overlap(span.From, span.To); length > 0 && m.admits(s, where.open, span.Partner) {
				where.add(s, float64(length))
			}
		}
	}
}

// addWorkersSpan puts a span in the steps of the main thread, and in the regions of its own.
func (m *Meter) addWorkersSpan(where interval, span Span) {
	t := m.thread(int(span.Thread))
	for i := t.stayAt(span.From); span.From < span.To; i++ {
		piece := span
		if where.open = where.shared; t.isQueue {
			where.open = m.Outside()
		}
		if i >= 0 {
			where.open |= t.stays[i].open
		}
		if i+1 < len(t.stays) {
			piece.To = min(piece.To, t.stays[i+1].since)
		}
		if m.addSpan(spanTime, &where, &piece); span.Metric.IsWait() {
			m.addSpan(waitTime, &where, &piece)
		}
		span.From = piece.To
	}
}

// stayAt finds the stay that holds a time, or is -1.
func (t *thread) stayAt(at trace.Ticks) int {
	return sort.Search(len(t.stays), func(i int) bool { return t.stays[i].since > at }) - 1
}

// Span takes a span, before or after the events of its time. Any part of it that is
// already settled counts for the steps and regions at the time of the last Settle.
func (m *Meter) Span(span Span) {
	if len(m.bound[waitTime])+len(m.bound[spanTime]) > 0 {
		m.spans = append(m.spans, span)
	}
}

// Total adds to a metric that is only known for a whole call path, in the unit of its cells. It comes
// after the first event and before Finish. See Binding.Opens.
func (m *Meter) Total(id metric.ID, path Regions, value float64) {
	for i := range m.bound[runTotal] {
		if s := &m.bound[runTotal][i]; s.metric == id && m.admits(s, path, trace.NoRank) {
			m.latest().add(s, value)
		}
	}
}

// intervalAt finds the interval that holds a time, or else the first.
func (b *sums) intervalAt(t trace.Ticks) int {
	return sort.Search(len(b.history)-1, func(i int) bool { return b.history[i+1].since > t })
}

// Settle says that all spans which begin before a time have been given, and emits the steps
// that had ended by then. It goes no further than the latest event.
func (m *Meter) Settle(until trace.Ticks) {
	until = min(until, m.now)
	unfinished := m.spans[:0]
	for _, span := range m.spans {
		for i := m.intervalAt(span.From); span.From < min(span.To, until); i++ {
			piece := span
			if piece.To = min(span.To, until); i+1 < len(m.history) {
				piece.To = min(piece.To, m.history[i+1].since)
			}
			if span.Thread > 0 {
				m.addWorkersSpan(m.history[i], piece)
			} else if m.addSpan(spanTime, &m.history[i], &piece); span.Metric.IsWait() {
				m.addSpan(waitTime, &m.history[i], &piece)
			}
			span.From = piece.To
		}
		if span.From < span.To {
			unfinished = append(unfinished, span)
		}
	}
	m.spans, m.history = unfinished, slices.Delete(m.history, 0, m.intervalAt(until))
	for i := range m.threads {
		t := &m.threads[i]
		t.stays = slices.Delete(t.stays, 0, max(0, t.stayAt(until)))
	}
	ended := 0
	for ; ended < len(m.closed) && m.closed[ended].to <= until; ended++ {
		m.emitStep(m.closed[ended])
	}
	m.closed = slices.Delete(m.closed, 0, ended)
}

// emitStep empties a step. A sum that found nothing is 0 if the step was in its scope, and is otherwise left out.
func (m *Meter) emitStep(t *stepValues) {
	if t.step == trace.NoStep {
		return
	}
	for slot, value := range t.values {
		s := &m.byAxis[t.axis][slot]
		if math.IsNaN(value) && s.quantity.isSum() && t.inPhase && (s.window.Holds(t.from) || s.window.Overlap(t.from, t.to) > 0) {
			value = 0
		}
		if t.values[slot] = missing; !math.IsNaN(value) {
			m.emit(Cell{t.step, m.rank, int64(s.number), value})
		}
	}
}
