package launches

import (
	"cmp"
	"math"
	"slices"

	"longpole/internal/trace"
)

// A pool holds the calls of one kind whose stream is unknown, in order.
type pool struct {
	calls []int32
	// done has the latest Done of the calls up to each.
	done []trace.Ticks
	// onward leads from a position towards the next call that is free.
	onward []int32
}

// free returns the first position from i on whose call is not taken, or the number of calls.
func (p *pool) free(i int) int {
	for i < len(p.calls) && int(p.onward[i]) != i {
		if next := p.onward[i]; int(next) < len(p.calls) {
			p.onward[i] = p.onward[next]
		}
		i = int(p.onward[i])
	}
	return i
}

// shareOut pairs work that has no call with calls that may be for any stream. Each piece takes the first call that its place
// on its stream allows, and the piece whose last chance comes first chooses first, which pairs the most.
// Where work was lost, that gives later work too early a call, so the calls that are left over are then offered again.
func (r *Rank) shareOut(kindOf func(*Work) kind) {
	pools, taken := map[kind]*pool{}, make([]bool, len(r.Calls))
	for _, w := range r.allWork {
		if w.Call != None {
			taken[w.Call] = true
		}
	}
	for i, c := range r.Calls {
		if c.Stream != None || taken[i] {
			continue
		}
		p, done := pools[c.kind()], c.Done
		if p == nil {
			p = &pool{}
			pools[c.kind()] = p
		} else {
			done = max(done, p.done[len(p.done)-1])
		}
		p.calls, p.done, p.onward = append(p.calls, int32(i)), append(p.done, done), append(p.onward, int32(len(p.calls)))
	}
	orphans := r.orphans(func(w *Work) bool { return pools[kindOf(w)] != nil })
	for i := range orphans {
		o := &orphans[i]
		o.before = min(o.before, r.begunBy(o.Start+r.skew(o.Work)))
	}
	slices.SortStableFunc(orphans, func(a, b orphan) int {
		return cmp.Or(cmp.Compare(a.before, b.before), cmp.Compare(a.after, b.after), cmp.Compare(a.Start, b.Start))
	})
	latest := slices.Repeat([]int32{None}, len(r.Streams))
	for _, o := range orphans {
		p := pools[kindOf(o.Work)]
		allowed, _ := slices.BinarySearch(p.calls, max(o.after, latest[o.stream])+1)
		alive, _ := slices.BinarySearch(p.done, o.End-r.skew(o.Work))
		i := p.free(max(allowed, alive))
		for tries := 0; tries < reach && i < len(p.calls) && p.calls[i] < o.before; tries, i = tries+1, p.free(i+1) {
			if call := p.calls[i]; r.fits(&r.Calls[call], o.Work) {
				o.Call, latest[o.stream], taken[call], p.onward[i] = call, call, true, int32(i+1)
				break
			}
		}
	}
	next := slices.Repeat([]int32{math.MaxInt32}, len(r.Streams))
	for _, o := range slices.Backward(orphans) {
		if o.Call != None {
			r.moveUp(o.Work, pools[kindOf(o.Work)], min(o.before, next[o.stream]), taken)
			next[o.stream] = o.Call
		}
	}
}

// moveUp gives work that did not follow its call promptly the latest free one that came before both its start and a given call.
func (r *Rank) moveUp(w *Work, p *pool, before int32, taken []bool) {
	if w.Start <= r.Calls[w.Call].End+r.ticks(promptly) {
		return
	}
	end, _ := slices.BinarySearch(p.calls, min(before, r.begunBy(w.Start)))
	for _, call := range slices.Backward(p.calls[max(0, end-reach):end]) {
		if call > w.Call && !taken[call] && r.fits(&r.Calls[call], w) {
			taken[w.Call], taken[call], w.Call = false, true, call
			return
		}
	}
}
