package otf2

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/format/otf2/launches"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// A gpuPlan holds all that a rank's lanes yield about its GPUs.
type gpuPlan struct {
	rank trace.Rank
	// marks has those of each host thread, in order.
	marks   [][]mark
	streams []launches.Stream
	tallies []trace.Tally
}

// A mark is an event that follows a thread's Enter, by the number of that.
type mark struct {
	enter   int64
	request uint64
	peer    int32
	kind    trace.Kind
	cover   uint8
}

// launchID is the Request of a launches.Call, which is 0 for none.
func launchID(call int32) uint64 { return uint64(call + 1) }

// pair gives the work its calls, which are in order of time, and makes the marks.
func (p *gpuPlan) pair(calls []hostCall, a *archive) {
	if slices.ContainsFunc(p.streams, func(s launches.Stream) bool { return s.Device != p.streams[0].Device }) {
		// Such a call is about the thread's current device, which the trace does not give.
		for i := range calls {
			if calls[i].action == awaitsDevice {
				calls[i].action = awaitsSome
			}
		}
	}
	r := submissions(calls)
	r.TicksPerSecond, r.Streams = a.definitions.TicksPerSecond, p.streams
	r.Pair()
	workOf := make([]*launches.Work, len(r.Calls))
	for _, s := range p.streams {
		for i := range s.Work {
			if w := &s.Work[i]; w.Call != launches.None {
				workOf[w.Call] = w
			}
		}
	}
	submitted := int32(0)
	for i := range calls {
		if c := &calls[i]; c.action == submits {
			p.markLaunch(c, launchID(submitted), workOf[submitted])
			submitted++
		} else {
			p.markOther(c)
		}
	}
	if losses := describeLosses(r, workOf); losses != "" && a.gpu.hasLaunches && p.tallies[0].Damage == nil {
		p.tallies[0].Damage = &trace.Damage{Kind: unpairedWork, Message: fmt.Sprintf("on rank %d, %s", p.rank, losses)}
	}
}

// submissions sorts calls into those that submit work and those that show it to have ended.
func submissions(calls []hostCall) *launches.Rank {
	r, recorded := &launches.Rank{}, map[uint64]*hostCall{}
	for i := range calls {
		switch c := &calls[i]; c.action {
		case submits:
			call := launches.Call{Begin: c.begin, End: c.end, Done: launches.Never, Site: c.site, Stream: c.stream, Class: c.class}
			if c.blocks && c.class == launches.ToHost {
				call.Done = c.end
			}
			r.Calls = append(r.Calls, call)
		case recordsEvent:
			recorded[c.event] = c
		case awaitsEvent:
			if record := recorded[c.event]; c.event != 0 && record != nil && record.stream != launches.None {
				r.Fences = append(r.Fences, launches.Fence{Before: record.begin, Done: c.end, Stream: record.stream})
			}
		case awaitsStream:
			if c.stream != launches.None {
				r.Fences = append(r.Fences, launches.Fence{Before: c.begin, Done: c.end, Stream: c.stream})
			}
		case awaitsDevice:
			r.Fences = append(r.Fences, launches.Fence{Before: c.begin, Done: c.end, Stream: launches.None})
		}
	}
	return r
}

func (p *gpuPlan) add(c *hostCall, kind trace.Kind, cover trace.Cover, request uint64) {
	m := mark{enter: c.enter, request: request, peer: int32(trace.NoRank), kind: kind, cover: uint8(cover)}
	if c.stream != launches.None {
		m.peer = int32(len(p.marks)) + c.stream
	}
	p.marks[c.thread] = append(p.marks[c.thread], m)
}

// markLaunch takes the call's work, or nil. A small blocking copy to the device may return before it starts, once its data is staged.
func (p *gpuPlan) markLaunch(c *hostCall, id uint64, w *launches.Work) {
	class := c.class
	if w != nil {
		class = w.Class
		p.add(c, trace.Launch, 0, id)
	}
	switch {
	case !c.blocks || class == launches.WithinDevice:
	case w != nil && (class == launches.ToHost || w.Start < c.end):
		p.add(c, trace.Synchronise, trace.CoversLaunch, id)
	default:
		p.add(c, trace.Synchronise, trace.CoversUnnamed, 0)
	}
}

func (p *gpuPlan) markOther(c *hostCall) {
	switch {
	case c.action == recordsEvent && c.event != 0:
		p.add(c, trace.RecordEvent, 0, c.event)
	case c.action == makesStreamWait && c.event != 0:
		p.add(c, trace.StreamWait, 0, c.event)
	case c.action == awaitsEvent && c.event != 0:
		p.add(c, trace.Synchronise, trace.CoversEvent, c.event)
	case c.action == awaitsStream && c.stream != launches.None:
		p.add(c, trace.Synchronise, trace.CoversStream, 0)
	case c.action == awaitsDevice:
		p.add(c, trace.Synchronise, trace.CoversDevice, 0)
	case c.action.awaits():
		p.add(c, trace.Synchronise, trace.CoversUnnamed, 0)
	}
}

// describeLosses is empty if all is paired. Calls that copy do not count, as many copies are never recorded.
func describeLosses(r *launches.Rank, workOf []*launches.Work) string {
	var kernels, lost, pieces, orphans int
	for i, c := range r.Calls {
		if c.Class == launches.Kernel {
			if kernels++; workOf[i] == nil {
				lost++
			}
		}
	}
	for _, s := range r.Streams {
		for _, w := range s.Work {
			if pieces++; w.Call == launches.None {
				orphans++
			}
		}
	}
	var losses []string
	if lost > 0 {
		losses = append(losses, fmt.Sprintf("the trace lacks the kernels of %s of %s launches, so their time counts as idle", text.Count(lost), text.Count(kernels)))
	}
	if orphans > 0 {
		losses = append(losses, fmt.Sprintf("no call was found for %s of %s kernels and copies, so the critical path cannot lead from those to the host", text.Count(orphans), text.Count(pieces)))
	}
	return strings.Join(losses, ", and ")
}
