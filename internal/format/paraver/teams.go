package paraver

import (
	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// Extrae records a parallel region on the thread that forks it, and on each thread only the function that it runs. So
// all of a task's threads are told of the fork and the join, and one that has ended its function is in the implicit barrier.

// team is a thread's part in its task's parallel region.
type team struct {
	// depth counts the open regions, of which the outermost is followed, and number those so far.
	depth, number int
	// member is set from the start of the thread's function, which has so many others around it.
	member    bool
	functions int
}

func (p *parser) postToTeam(from split.Stream, it item) {
	if threads := p.processes[from.Rank()].Threads; from.Thread() == 0 && threads > 1 {
		for thread := range threads {
			p.items.Post(split.StreamOf(from.Rank(), thread), it)
		}
	}
}

// endsOrBeginsTeam reports whether an item is the fork or the join of an outermost region.
func (t *translator) endsOrBeginsTeam(it *item) bool {
	return it.value != 0 && t.team.depth == 0 || it.value == 0 && t.team.depth == 1
}

func (t *translator) forkOrJoin(it *item) {
	outermost, kind := t.endsOrBeginsTeam(it), trace.Fork
	if it.value != 0 {
		t.team.depth++
	} else {
		t.team.depth, kind = max(0, t.team.depth-1), trace.Join
	}
	if !outermost {
		return
	}
	t.settle()
	if kind == trace.Fork {
		t.team.number++
	} else if t.team.member {
		t.stack.leaveFunctions(t.now, min(t.team.functions, len(t.stack.functions)))
		t.out.Write(&trace.Event{Time: t.now, Kind: trace.TeamEnd})
		t.team.member = false
	}
	if t.stream.Thread() == 0 {
		t.out.Write(&trace.Event{Time: t.now, Kind: kind})
	}
}

// settle leaves open only the thread's functions.
func (t *translator) settle() {
	if t.call.activity != nil {
		t.leave(t.now)
	}
	t.stack.work(t.now)
	t.stack.guess(t.now, nil)
}

func (t *translator) function(it *item) {
	t.settle()
	switch {
	case it.which != parallelFunction || t.team.depth == 0:
	case it.value != 0 && !t.team.member:
		t.team.member, t.team.functions = true, len(t.stack.functions)
		// Each region is a team of its own, as not every thread need be in each.
		threads := t.processes[t.stream.Rank()].Threads
		t.out.Write(&trace.Event{Time: t.now, Kind: trace.TeamBegin, Request: uint64(t.team.number), Tag: uint32(threads)})
	case it.value == 0 && t.team.member && len(t.stack.functions) == t.team.functions+1:
		t.call = openCall{activity: t.stack.call(&item{which: parallelRegion}), eventType: parallelRegion}
		t.stack.enter(t.now, t.call.activity, nil)
		return
	}
	t.stack.function(t.now, it, t.instant)
}
