package delay

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// history says what a lane did between an earlier point and the current one.
//
// Work is the difference of two running sums by call path: time, less waiting. A master's
// interval with one worker spans all its dealings with the others, so adding up each interval
// afresh would take quadratic time. Copying the sums at every point would take points times
// call paths in space. So a copy is made only when as many rows have passed as half its
// length, and a mark is the last copy plus the few rows after it.
type history struct {
	// timeline is lanes or chains.
	timeline, lanes, chains *table.Table[analysis.PathChange]
	waits                   *table.Spill[pastWait]
	copies                  *table.Spill[trace.Ticks]

	now      position
	current  analysis.PathChange
	sums     []trace.Ticks
	waited   trace.Ticks
	lastCopy snapshot
	marks    int64
	// ascending is set while each wait has stopped later than the one before.
	ascending bool

	// delta is all zero between calls. touched lists the paths at which it may not be, maybe twice.
	delta   []trace.Ticks
	touched []analysis.LocalPath
	work    []localWork
}

// position is a row of the timeline and a number of waits.
type position struct{ row, waits int64 }

func (p position) distance(q position) int64 {
	return max(p.row-q.row, q.row-p.row) + max(p.waits-q.waits, q.waits-p.waits)
}

// snapshot locates a copy of the sums. An offset of -1 stands for the zeros at the start.
type snapshot struct {
	position
	offset int64
}

// mark is a synchronisation point, at which later intervals start.
type mark struct {
	position
	// serial orders a lane's marks. It is 0 for its first record.
	serial       int64
	snapshot     snapshot
	waited, skip trace.Ticks
	path         analysis.LocalPath
}

var firstRecord = mark{snapshot: snapshot{offset: -1}}

type pastWait struct {
	stop, length trace.Ticks
	path         analysis.LocalPath
}

type localWork struct {
	path analysis.LocalPath
	time trace.Ticks
}

func newHistory(s *analysis.Shard) history {
	return history{
		lanes: analysis.Timelines.Table(s.In), chains: analysis.Chains.Table(s.In),
		waits: table.NewSpill[pastWait](s.WS), copies: table.NewSpill[trace.Ticks](s.WS),
	}
}

// start reports whether the lane has any records.
func (h *history) start(s *analysis.Shard, lane trace.Lane, paths int) bool {
	if s.OnChain(lane) {
		h.timeline = h.chains.Open(int64(s.Lanes.Rank(lane)))
	} else {
		h.timeline = h.lanes.Open(int64(lane))
	}
	if h.timeline.Len() == 0 {
		return false
	}
	h.waits.Reset()
	h.copies.Reset()
	h.sums, h.delta = append(h.sums[:0], make([]trace.Ticks, paths)...), append(h.delta[:0], make([]trace.Ticks, paths)...)
	h.now, h.current, h.waited, h.lastCopy, h.marks, h.ascending = position{}, *h.timeline.At(0), 0, firstRecord.snapshot, 0, true
	return true
}

// path is that of the current point's call.
func (h *history) path() analysis.LocalPath { return h.current.Path }

// seek moves to the Enter of a call. It goes back only if calls are nested.
func (h *history) seek(row int64) {
	if row != h.now.row {
		h.addTime(h.sums, h.now.row, row)
		h.now.row, h.current = row, *h.timeline.At(row)
	}
}

// seekTime moves to the row that holds an instant, and returns the part of it that lies before.
func (h *history) seekTime(at trace.Ticks) (skip trace.Ticks) {
	h.seek(max(0, h.timeline.Search(int64(at))-1))
	return max(0, at-h.current.Time)
}

// addTime adds to sums the time from one row to another, which is negative if they descend.
func (h *history) addTime(sums []trace.Ticks, from, to int64) {
	sign := trace.Ticks(1)
	if from > to {
		from, to, sign = to, from, -1
	}
	for previous := *h.timeline.At(from); from < to; {
		rows := h.timeline.From(from + 1)
		rows = rows[:min(int64(len(rows)), to-from)]
		for _, row := range rows {
			sums[previous.Path] += sign * (row.Time - previous.Time)
			previous = row
		}
		from += int64(len(rows))
	}
}

func (h *history) addWait(stop, length trace.Ticks, path analysis.LocalPath) {
	if h.now.waits > 0 && stop <= h.waits.At(h.now.waits-1).stop {
		h.ascending = false
	}
	*h.waits.Add() = pastWait{stop, length, path}
	h.sums[path] -= length
	h.waited += length
	h.now.waits++
}

func (h *history) mark(skip trace.Ticks) mark {
	if 2*h.now.distance(h.lastCopy.position) >= int64(len(h.sums)) {
		h.lastCopy = snapshot{h.now, h.copies.Len()}
		h.copies.Append(h.sums)
	}
	h.marks++
	return mark{position: h.now, serial: h.marks, snapshot: h.lastCopy, waited: h.waited, skip: skip, path: h.path()}
}

// workSince returns the work from a mark to the current point. It is valid until the next call.
func (h *history) workSince(m *mark) []localWork {
	h.work = h.work[:0]
	switch {
	case m.row > h.now.row:
		h.keep(m, m.path)
	case 2*h.now.distance(m.position) < int64(len(h.sums)):
		h.addShortInterval(m)
	default:
		copy(h.delta, h.sums)
		h.subtractFrom(m)
	}
	return h.work
}

func (h *history) addShortInterval(m *mark) {
	h.addTime(h.delta, m.row, h.now.row)
	h.touched = h.touched[:0]
	for row := m.row; row < h.now.row; row++ {
		h.touched = append(h.touched, h.timeline.At(row).Path)
	}
	for i := m.waits; i < h.now.waits; i++ {
		w := h.waits.At(i)
		h.delta[w.path] -= w.length
		h.touched = append(h.touched, w.path)
	}
	h.keep(m, m.path)
	for _, path := range h.touched {
		if h.delta[path] != 0 {
			h.keep(m, path)
		}
	}
}

// workBetween returns the work from one mark to a later one. It is valid until the next call.
func (h *history) workBetween(from, to *mark) []localWork {
	h.work = h.work[:0]
	if from.row <= to.row {
		h.addSums(to, 1)
		h.subtractFrom(from)
	}
	return h.work
}

// addSums adds to delta the sums as they were at a mark, times a sign.
func (h *history) addSums(m *mark, sign trace.Ticks) {
	for done := 0; m.snapshot.offset >= 0 && done < len(h.delta); {
		earlier := h.copies.From(m.snapshot.offset + int64(done))
		earlier = earlier[:min(len(earlier), len(h.delta)-done)]
		delta := h.delta[done:][:len(earlier)]
		for i, sum := range earlier {
			delta[i] += sign * sum
		}
		done += len(earlier)
	}
	if m.row != m.snapshot.row && sign > 0 {
		h.addTime(h.delta, m.snapshot.row, m.row)
	} else if m.row != m.snapshot.row {
		h.addTime(h.delta, m.row, m.snapshot.row)
	}
	for i := m.snapshot.waits; i < m.waits; i++ {
		w := h.waits.At(i)
		h.delta[w.path] -= sign * w.length
	}
}

// subtractFrom turns the sums in delta into the work since a mark.
func (h *history) subtractFrom(m *mark) {
	h.addSums(m, -1)
	h.work = slices.Grow(h.work, len(h.delta))
	h.delta[m.path] = max(0, h.delta[m.path]) - m.skip
	for path, time := range h.delta {
		if time > 0 {
			h.work = append(h.work, localWork{analysis.LocalPath(path), time})
		}
	}
	clear(h.delta)
}

// keep moves a path's entry from delta to work.
func (h *history) keep(m *mark, path analysis.LocalPath) {
	time := max(0, h.delta[path])
	if path == m.path {
		time -= m.skip
	}
	if h.delta[path] = 0; time > 0 {
		h.work = append(h.work, localWork{path, time})
	}
}

// describeInnerWaits fills in the waits from a mark up to a number, which together are so long, for a wait that they delayed until stop.
func (h *history) describeInnerWaits(m *mark, end int64, waited, stop trace.Ticks, r *reply) {
	r.First, r.Count, r.InnerTime, r.LateTime = m.waits, end-m.waits, waited-m.waited, 0
	for i := end - 1; i >= m.waits; i-- {
		switch w := h.waits.At(i); {
		case w.stop > stop:
			r.LateTime += w.length
		case w.stop == stop:
			r.Flags |= tied
		case h.ascending:
			return
		}
	}
}
