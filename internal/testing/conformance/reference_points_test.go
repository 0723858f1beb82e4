package conformance

import (
	"cmp"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// A wait is a wait state, or a candidate for one.
type wait struct {
	// kind is metric.None for an idle wait.
	kind metric.ID
	// at is the waiter's record, and cause the record on the other side.
	at, cause   *record
	start, stop trace.Ticks
	// own and causing are its synchronisation points.
	own, causing *point
}

func (w *wait) length() trace.Ticks { return w.stop - w.start }

// lost is what it adds to total waiting.
func (w *wait) lost() trace.Ticks {
	if w.kind == metric.None {
		return 0
	}
	return w.length()
}

// addWait makes a candidate a wait state if it has any length.
func (r *reference) addWait(w *wait) {
	if w.length() > 0 {
		r.waits, w.own.wait = append(r.waits, w), w
	}
}

// A partner is another rank as a whole, or a thread of one's own.
type partner struct{ rank, thread int }

const anyThread = -1

func (th *thread) partner(other *thread) partner {
	if other.rank != th.rank {
		return partner{other.rank, anyThread}
	}
	return partner{other.rank, other.number}
}

// A point is a synchronisation point.
type point struct {
	at       *record
	partners []partner
	role     role
	// Intervals end and begin at enter, where the thread is in path. One that begins here leaves out skip of that.
	enter, skip trace.Ticks
	path        *callPath
	wait        *wait
	// index is its place among the thread's points.
	index int
}

// A role marks the points through which threads inherit their meetings with other ranks.
type role int

const (
	plain role = iota
	forks
	isForked
	joins
	starts
)

// addPoint adds a point at a record, for something that the thread has been ready for since an earlier one.
func addPoint(at, since *record, as role, partners ...partner) *point {
	p := &point{at: at, partners: partners, role: as, enter: since.Time, path: since.after}
	at.thread.points = append(at.thread.points, p)
	return p
}

func pointInCall(at *record, skip trace.Ticks, partners ...partner) *point {
	p := addPoint(at, at.call.first, plain, partners...)
	p.skip = skip
	return p
}

// follows compares two points of a rank.
func (p *point) follows(other *point) bool {
	return cmp.Or(compareRecords(p.at, other.at), p.index-other.index) > 0
}

// later returns the later of two points, of which either may be nil.
func later(a, b *point) *point {
	if a == nil || b != nil && b.follows(a) {
		return b
	}
	return a
}

// settle charges the waits, and puts each thread's points and waits in order.
func (r *reference) settle() {
	for _, w := range r.waits {
		if w.kind != metric.None {
			r.values.add(w.kind.Name(), w.at.thread.cell(w.own.path), float64(w.length()))
		}
	}
	for _, p := range r.ranks {
		for _, th := range p.threads {
			th.points = slices.Concat(
				filter(th.points, func(pt *point) bool { return pt.wait == nil }),
				filter(th.points, func(pt *point) bool { return pt.wait != nil }))
			slices.SortStableFunc(th.points, func(a, b *point) int { return a.at.position - b.at.position })
			for i, pt := range th.points {
				if pt.index = i; pt.wait != nil {
					th.waits = append(th.waits, pt.wait)
				}
			}
		}
	}
}
