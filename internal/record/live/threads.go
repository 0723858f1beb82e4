package live

import (
	"longpole/internal/record/journal"
	"longpole/internal/trace"
	"longpole/internal/trace/polling"
)

type rank struct {
	id      trace.Rank
	threads []*thread
	// pending holds the requests that have started, and collectives counts those that it has joined.
	pending     trace.Requests[*operation]
	collectives map[series]int64
}

// A thread turns events into steps and calls.
type thread struct {
	rank  *rank
	index int
	// queue holds the events beyond the window.
	queue []trace.Event
	// loops holds back the events of a loop of polls, and joined has those that it passed on last.
	loops  polling.Joiner
	joined []trace.Event
	// alive is set from the first event to the end of the rank.
	alive       bool
	finalized   bool
	finalizedAt trace.Ticks
	// stack has each open region's place. That of a call, and of all inside it, is its caller's.
	stack trace.Stack[*frame]
	// open is the call in progress, which lies at openDepth in the stack.
	open      *call
	openDepth int
	calls     int64
	// steps are those of the window, and earlier the calls before it that its analysis needs.
	steps   []step
	earlier []*call
	// probes await the thread's next receive, which says what they saw.
	probes []*call
	// unready holds, oldest first, the calls that were not ready when they returned.
	unready []*call
}

func newThread(r *rank) *thread {
	t := &thread{rank: r, index: len(r.threads)}
	t.stack.Reset(nil)
	return t
}

func (t *thread) place() *frame { return *t.stack.Top() }

// A frame is a region that a thread is in. nil is outside all.
type frame struct {
	outer  *frame
	region trace.RegionID
	depth  int
}

func (f *frame) level() int {
	if f == nil {
		return 0
	}
	return f.depth
}

// A step says where a thread is from a time on, and which call it makes there, if any.
type step struct {
	at    trace.Ticks
	place *frame
	call  *call
	// meeting is an event with other threads of the rank, or nil.
	meeting *trace.Event
}

// A call is a communication call.
type call struct {
	thread       *thread
	number       int64
	place        *frame
	region       trace.RegionID
	traits       trace.Traits
	window       trace.WindowCall
	enter, leave trace.Ticks
	// polled is set if it stands for a loop of polls. It then has the traits of its blocking twin.
	polled bool
	// needs holds the operations that it may have waited for. missing counts those
	// not yet settled, and the call's own return.
	needs   []*operation
	missing int
	// collective is the blocking one, which it joins when it returns, and begin is when that began.
	collective *operation
	begin      trace.Ticks

	// inWindow is set while the call is among its thread's steps or earlier calls.
	// It then has records, and waits if it is one of those that are ready.
	inWindow, waits bool
	records         []*record
}

// advance takes a rank's events before a time, in the order of their times.
func (w *watcher) advance(r *rank, to trace.Ticks, last bool, state *journal.Rank) {
	taken := make([]int, len(r.threads))
	for _, t := range r.threads {
		t.resume(w.from)
	}
	for {
		next, at := -1, to
		for i, t := range r.threads {
			if taken[i] < len(t.queue) && t.queue[taken[i]].Time < at {
				next, at = i, t.queue[taken[i]].Time
			}
		}
		if next < 0 {
			break
		}
		t := r.threads[next]
		w.metrics.hear(t, &t.queue[taken[next]])
		w.takeJoined(t, t.loops.Take(t.joined[:0], &t.queue[taken[next]]))
		taken[next]++
	}
	for i, t := range r.threads {
		t.queue = t.queue[:copy(t.queue, t.queue[taken[i]:])]
		if last || state.Ending != journal.Running && len(t.queue) == 0 {
			w.takeJoined(t, t.loops.End(t.joined[:0]))
		} else {
			w.takeJoined(t, t.loops.Pause(t.joined[:0], to))
		}
		end := to
		if state.Ending != journal.Running && len(t.queue) == 0 && t.alive {
			end = min(to, max(state.Complete, t.steps[len(t.steps)-1].at))
		}
		if t.open != nil && last {
			w.leave(t, end)
		}
		t.pause(end, end == to)
	}
}

// resume begins a window's steps.
func (t *thread) resume(at trace.Ticks) {
	if t.open != nil {
		t.open.inWindow = true
		t.steps = append(t.steps, step{at: t.open.enter, place: t.place(), call: t.open})
	} else if t.alive {
		t.steps = append(t.steps, step{at: at, place: t.place()})
	}
}

// pause ends them. An open call is cut off there.
func (t *thread) pause(at trace.Ticks, goesOn bool) {
	if t.open != nil {
		t.open.leave = at
	}
	if t.alive {
		t.steps, t.alive = append(t.steps, step{at: at}), goesOn
	}
}

func (w *watcher) takeJoined(t *thread, events []trace.Event) {
	t.joined = events
	for i := range events {
		w.take(t, &events[i])
	}
}

func (w *watcher) take(t *thread, e *trace.Event) {
	if !t.alive {
		t.alive, t.steps = true, append(t.steps, step{at: e.Time, place: t.place()})
	}
	switch {
	case e.Kind == trace.Leave:
		for range t.stack.Closes(e.Region) {
			if t.stack.Pop(); t.open == nil {
				t.steps = append(t.steps, step{at: e.Time, place: t.place()})
			} else if t.stack.Depth() < t.openDepth {
				w.leave(t, e.Time)
			}
		}
	case e.Kind == trace.Enter && t.open != nil:
		t.stack.Enter(e.Region, t.place())
	case e.Kind == trace.Enter:
		w.enter(t, e)
	case t.open != nil:
		w.pairing.note(t.open, e)
	case e.Kind.OfTeams():
		meeting := *e
		t.steps = append(t.steps, step{at: e.Time, place: t.place(), meeting: &meeting})
	}
}

func (w *watcher) enter(t *thread, e *trace.Event) {
	traits := w.source.Region(e.Region).Traits
	if !traits.Has(trace.Communication) {
		t.stack.Enter(e.Region, &frame{t.place(), e.Region, t.place().level() + 1})
		t.steps = append(t.steps, step{at: e.Time, place: t.place()})
		return
	}
	t.stack.Enter(e.Region, t.place())
	t.calls, t.openDepth = t.calls+1, t.stack.Depth()
	t.open = &call{thread: t, number: t.calls, place: t.place(), region: e.Region, traits: traits, enter: e.Time, begin: e.Time, missing: 1, inWindow: true}
	if traits.Has(trace.OnWindow) {
		t.open.window = w.source.Region(e.Region).Window
	}
	t.steps = append(t.steps, step{at: e.Time, place: t.place(), call: t.open})
	if traits.Has(trace.Finalize) && t.index == 0 {
		t.finalized, t.finalizedAt = true, e.Time
		w.finalizing, w.lastFinalize = w.finalizing+1, max(w.lastFinalize, e.Time)
	}
	w.pairing.enter(t.open)
}

func (w *watcher) leave(t *thread, at trace.Ticks) {
	c := t.open
	c.leave, t.open = at, nil
	w.started = min(w.started, at)
	if w.pairing.leave(c); c.missing > 0 && w.metrics != nil && t.index == 0 {
		t.unready = append(t.unready, c)
	}
}
