// Package launches finds the call that submitted each piece of a GPU's work, in a trace that has no ids for that.
//
// Counting is not enough, as the recorder loses work, and nor is the nearest time, as queues can be long and a GPU's
// clock drifts. So Pair takes these steps:
//
//  1. A call that names no stream gets one if only that has work of its class and site.
//  2. Each stream's work is aligned with the calls for it: see align.
//  3. The other calls are shared out among the work that is left: see shareOut.
//  4. If work then starts before its call, the GPU's clock is corrected and the pairing is done again.
package launches

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"longpole/internal/trace"
)

// Class is a sort of work.
type Class uint8

// The classes. The last two are only for calls.
const (
	Kernel Class = iota
	ToDevice
	ToHost
	WithinDevice
	// AnyCopy submits a copy of any direction, and Graph any amount of work.
	AnyCopy
	Graph
)

// None stands for a stream or a call that is not known.
const None = -1

// Never is later than any time of a trace.
const Never = 2 * trace.MaxTicks

// A Call submits work.
type Call struct {
	Begin, End trace.Ticks
	// Done is a time by which its work must have ended, or Never.
	Done trace.Ticks
	// Site is the recorder's number for its place in the code, or 0.
	Site   uint32
	Stream int32
	Class  Class
}

// Work is a kernel or a copy.
type Work struct {
	Start, End trace.Ticks
	Region     trace.RegionID
	Site       uint32
	// Call is an index, or None.
	Call  int32
	Class Class
}

// A Stream has its work in order, without overlaps.
type Stream struct {
	Device int
	Work   []Work
}

// A Fence says that what was submitted to a stream before one time had ended by another. With the stream None it is about all.
type Fence struct {
	Before, Done trace.Ticks
	Stream       int32
}

// Rank is all that one process submitted and its GPUs did.
type Rank struct {
	TicksPerSecond int64
	// Calls are in order of Begin.
	Calls   []Call
	Fences  []Fence
	Streams []Stream
	// trust weighs times that only the error of a GPU's clock explains.
	trust float64
}

const (
	// A launch on an idle stream takes effect within promptly after its call, and queued work follows within seamlessly. Both are in seconds.
	promptly, seamlessly = 10e-6, 3e-6
	// A GPU's clock may be off by leastSkew seconds at first, and drift by maxDrift up to mostSkew.
	leastSkew, mostSkew, maxDrift = 100e-6, 2e-3, 1e-4
	// reach is how many calls are looked at in search of one.
	reach = 64
)

// Pair sets the Call of all work, such that a stream's calls ascend. It may move work to a later time, but keeps its order and length.
func (r *Rank) Pair() {
	r.dropOneSidedSites()
	r.inferStreams()
	r.applyFences()
	if r.pair(inRecordedClock); r.correctClocks() {
		r.pair(inCorrectedClock)
	}
}

func (r *Rank) pair(trust float64) {
	r.trust = trust
	for _, w := range r.allWork {
		w.Call = None
	}
	byStream := make([][]int32, len(r.Streams))
	for i, c := range r.Calls {
		if c.Stream != None && c.Class != Graph {
			byStream[c.Stream] = append(byStream[c.Stream], int32(i))
		}
	}
	for stream, calls := range byStream {
		r.align(r.Streams[stream].Work, calls)
	}
	r.shareOut((*Work).kind)
	r.shareOut((*Work).looseKind)
	r.giveToGraphs()
}

func (r *Rank) allWork(yield func(stream int32, w *Work) bool) {
	for stream, s := range r.Streams {
		for i := range s.Work {
			if !yield(int32(stream), &s.Work[i]) {
				return
			}
		}
	}
}

// A kind is what work must have in common with its call.
type kind struct {
	class Class
	site  uint32
}

func (c *Call) kind() kind { return kind{c.Class, c.Site} }
func (w *Work) kind() kind { return kind{w.Class, w.Site} }

// looseKind is that of a call which does not say in which direction it copies.
func (w *Work) looseKind() kind {
	if w.Class == Kernel {
		return w.kind()
	}
	return kind{AnyCopy, w.Site}
}

func (r *Rank) ticks(seconds float64) trace.Ticks {
	return trace.Ticks(seconds * float64(r.TicksPerSecond))
}

// skew is how far the clock of some work may be off. There must be a call.
func (r *Rank) skew(w *Work) trace.Ticks {
	return min(r.ticks(leastSkew)+trace.Ticks(maxDrift*float64(max(0, w.Start-r.Calls[0].Begin))), r.ticks(mostSkew))
}

// fits reports whether a call can have submitted the work.
func (r *Rank) fits(c *Call, w *Work) bool {
	if k := c.kind(); k != w.kind() && k != w.looseKind() {
		return false
	}
	return max(c.Begin-w.Start, w.End-c.Done) <= r.skew(w)
}

// begunBy counts the calls that have begun by a time.
func (r *Rank) begunBy(t trace.Ticks) int32 {
	return int32(sort.Search(len(r.Calls), func(i int) bool { return r.Calls[i].Begin > t }))
}

// dropOneSidedSites forgets the sites if only calls or only work has any.
func (r *Rank) dropOneSidedSites() {
	onCalls, onWork := slices.ContainsFunc(r.Calls, func(c Call) bool { return c.Site != 0 }), false
	for _, w := range r.allWork {
		if onWork = onWork || w.Site != 0; !onCalls {
			w.Site = 0
		}
	}
	for i := 0; i < len(r.Calls) && !onWork; i++ {
		r.Calls[i].Site = 0
	}
}

func (r *Rank) inferStreams() {
	only := map[kind]int32{}
	for stream, w := range r.allWork {
		for _, k := range [...]kind{w.kind(), w.looseKind()} {
			if other, seen := only[k]; !seen {
				only[k] = stream
			} else if other != stream {
				only[k] = None
			}
		}
	}
	for i := range r.Calls {
		if stream, seen := only[r.Calls[i].kind()]; seen && r.Calls[i].Stream == None {
			r.Calls[i].Stream = stream
		}
	}
}

// applyFences lowers each call's Done to that of the fences after it.
func (r *Rank) applyFences() {
	slices.SortFunc(r.Fences, func(a, b Fence) int { return cmp.Compare(a.Before, b.Before) })
	done, fences := slices.Repeat([]trace.Ticks{Never}, 1+len(r.Streams)), r.Fences
	for i := range slices.Backward(r.Calls) {
		c := &r.Calls[i]
		for ; len(fences) > 0 && fences[len(fences)-1].Before > c.Begin; fences = fences[:len(fences)-1] {
			// One that began during the call, on another thread, may or may not cover it.
			f := fences[len(fences)-1]
			if f.Before < c.End {
				break
			}
			done[1+f.Stream] = min(done[1+f.Stream], f.Done)
		}
		c.Done = min(c.Done, done[1+None], done[1+c.Stream])
	}
}

// giveToGraphs gives work that has no call to the latest launch of a graph that its place on the stream allows.
func (r *Rank) giveToGraphs() {
	var graphs []int32
	for i, c := range r.Calls {
		if c.Class == Graph {
			graphs = append(graphs, int32(i))
		}
	}
	if len(graphs) == 0 {
		return
	}
	for _, o := range r.orphans(func(*Work) bool { return true }) {
		if n, _ := slices.BinarySearch(graphs, min(o.before, r.begunBy(o.Start))); n > 0 && graphs[n-1] > o.after && o.End-r.Calls[graphs[n-1]].Done <= r.skew(o.Work) {
			o.Call = graphs[n-1]
		}
	}
}

// An orphan is work without a call. Its stream's order puts that between the calls after and before.
type orphan struct {
	*Work
	stream, after, before int32
}

func (r *Rank) orphans(wanted func(*Work) bool) (list []orphan) {
	for stream, s := range r.Streams {
		after, open := int32(None), len(list)
		for i := range s.Work {
			switch w := &s.Work[i]; {
			case w.Call != None:
				for after = w.Call; open < len(list); open++ {
					list[open].before = w.Call
				}
			case wanted(w):
				list = append(list, orphan{w, int32(stream), after, math.MaxInt32})
			}
		}
	}
	return list
}
