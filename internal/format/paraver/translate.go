package paraver

import (
	"cmp"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// translator turns a thread's items into events, an instant at a time. The file does not order the
// records of one instant, so each end of a message goes to the first call there that can have it.
type translator struct {
	*run
	out   *split.Writer
	stack stack

	stream split.Stream
	task   *task
	now    trace.Ticks
	// instant holds the items at now but for those of messages, which are in loose.
	instant, loose []item
	call           openCall
	// state is the latest that has begun, and stated how far its states reach.
	state  item
	stated trace.Ticks
	missed missed
	totals [len(counters)]float64

	// held is a posting that is not written yet, as it and its arrival may turn out to be one blocking receive.
	held    item
	holding bool
	// requests takes the id of a posted message to its request.
	requests    flatmap.Map
	nextRequest int64
}

// openCall is an MPI call, or a state outside one. It is absent while activity is nil.
type openCall struct {
	*activity
	// eventType ends a call with its value 0. It is 0 for a state, which lasts until a time.
	eventType    int64
	since, until trace.Ticks
	// linked is set once the trace has shown whom the call may wait for.
	linked bool
	// result is the end of a collective.
	result trace.Event
}

// longestInstant bounds memory. An instant with more items is taken in pieces.
const longestInstant = 1 << 14

// callTime is the time in a region, and its part in calls that are not linked.
type callTime struct{ all, unlinked trace.Ticks }

// translate writes the events. A region is not analysed if its time matters, and most of that is in calls
// whose messages or other members the trace lacks. It would otherwise pass for that of a slow network.
func (r *run) translate(defs *trace.Definitions) error {
	err := r.items.Collect(func(*table.Workspace) split.Collector[item] {
		out := r.job.NewWriter()
		out.Retime = r.retime
		return &translator{run: r, out: out, stack: newStack(r, out)}
	})
	first := r.last
	for i := range r.tasks {
		first = min(first, r.tasks[i].first, r.tasks[i].firstCall)
	}
	whole := float64(r.retimed(r.last)-r.retimed(first)) * float64(len(defs.Processes))
	for region, time := range r.callTimes {
		if time.unlinked > time.all/2 && float64(time.unlinked) > whole/100 {
			region.Paradigm = trace.Omitted
			r.job.Region(region)
		}
	}
	return err
}

func (r *run) retimed(at trace.Ticks) trace.Ticks {
	if r.retime == nil {
		return at
	}
	return r.retime(at)
}

func (t *translator) Finish() {
	t.out.Finish()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, a := range t.stack.activities {
		if a.awaitsOthers() {
			sum := t.callTimes[a.region]
			t.callTimes[a.region] = callTime{sum.all + a.time.all, sum.unlinked + a.time.unlinked}
		}
	}
}

func (t *translator) Collect(stream split.Stream, _ int64, items *table.Sorter[item]) {
	if t.task = &t.tasks[stream.Rank()]; !t.task.recorded {
		return
	}
	t.out.Start(split.StreamOf(t.task.rank, stream.Thread()))
	for clear(t.totals[:]); items.Peek().kind == counterItem; {
		t.count(items.Peek())
		if items.Next(); items.Peek() == nil {
			return
		}
	}
	t.stream, t.now, t.nextRequest = stream, min(items.Peek().time, t.task.end), int64(stream.Thread())<<40
	t.state, t.stated, t.missed = item{}, 0, missed{}
	t.stack.start(t.now, stream.Thread() == 0 && t.task.has&hasInit != 0)
	for batch := items.Batch(); len(batch) > 0; batch = items.Batch() {
		for _, next := range batch {
			if next.kind == counterItem {
				t.count(&next)
				continue
			}
			if next.time = min(next.time, t.task.end); next.time != t.now || len(t.instant)+len(t.loose) == longestInstant {
				t.translateInstant()
				t.now = next.time
			}
			if next.kind >= sendItem {
				t.loose = append(t.loose, next)
			} else {
				t.instant = append(t.instant, next)
			}
		}
	}
	t.translateInstant()
	end := min(max(t.now, t.stated), t.horizon)
	if t.call.activity != nil && t.call.eventType == 0 {
		t.leave(min(t.call.until, end))
	} else if t.call.activity != nil {
		t.call.result.Collective = trace.OtherCollective // It never ended.
		t.leave(end)
	}
	t.stack.finish(end)
}

// outline is what an instant does to the call that is open.
type outline struct {
	// entries counts the calls that begin.
	entries int
	// closes is set if the open call ends.
	closes bool
	// inState is set if a state stands in for a call from now on, and computes if the state Running says that no call is open.
	inState, computes bool
}

func (t *translator) outline() (o outline) {
	var open int64
	for i := range t.instant {
		switch it := &t.instant[i]; {
		case it.kind == stateItem:
			if t.stated = max(t.stated, trace.Ticks(it.value)); trace.Ticks(it.value) > t.now {
				t.state = *it
				o.computes = it.which == running && t.task.has&hasCallStates != 0
				o.closes = o.closes || t.call.eventType == 0
			}
		case t.ignores(it):
		case it.kind == functionItem, it.kind == stepItem:
			o.closes = true
		case it.kind != callItem:
		case it.value != 0:
			o.entries, o.closes, open = o.entries+1, true, it.which
		case it.which == open:
			open = 0
		case it.which == t.call.eventType:
			o.closes = true
		}
	}
	o.closes = o.closes || o.computes || t.call.eventType == 0 && t.call.until <= t.now
	o.inState = trace.Ticks(t.state.value) > t.now && t.state.which != running && open == 0 && (t.call.activity == nil || o.closes)
	if o.inState {
		o.entries++
	}
	return o
}

// catchUp accounts for what has ended since the last instant. Where a task has the state Running, a gap between states is not useful.
func (t *translator) catchUp() {
	if t.call.activity != nil && t.call.eventType == 0 && t.call.until < t.now {
		t.leave(t.call.until)
	}
	from, worker := max(t.stated, t.stack.since), t.stream.Thread() > 0
	if from >= t.now || t.call.activity != nil || t.stack.inConstruct() || t.task.has&hasRunning == 0 && (!worker || t.stack.frames.Depth() > 0) {
		return
	}
	gap := t.stack.state(idle)
	if t.sparse && (!worker || t.stack.frames.Depth() > 0) {
		gap = t.stack.state(omittedState)
	}
	t.stack.enter(from, gap, nil)
	t.stack.leave(t.now, gap)
}

func (t *translator) translateInstant() {
	t.catchUp()
	o := t.outline()
	if t.call.activity != nil {
		// A call that ends now has had its sends, and its postings too unless posting is all that it does.
		takes := t.call.takes &^ sends
		if takes&arrivals != 0 {
			takes = arrivals
		}
		if t.deliver(takes, o.entries == 0); o.closes {
			t.leave(t.now)
		}
	}
	t.translateFrames()
	t.translateCalls(o)
	t.noteMisses()
	if len(t.loose) > 0 {
		t.stack.work(t.now)
		t.deliver(anyEnd, true)
	}
	if t.call.activity == nil {
		t.release()
	}
	t.instant = t.instant[:0]
}

// translateFrames takes the functions and the steps in teams, with no call open.
func (t *translator) translateFrames() {
	if t.threaded {
		slices.SortStableFunc(t.instant, func(a, b item) int { return cmp.Compare(a.more, b.more) })
	}
	for i := range t.instant {
		it := &t.instant[i]
		if it.kind != functionItem && it.kind != stepItem || t.ignores(it) {
			continue
		}
		t.stack.work(t.now)
		t.stack.guess(t.now, nil)
		switch {
		case it.kind == stepItem:
			t.step(it)
		case isThreadCall(it.which):
			t.stack.threadCall(t.now, it)
		default:
			t.stack.function(t.now, it, t.instant)
		}
	}
}

func (t *translator) translateCalls(o outline) {
	begun := false
	for i := range t.instant {
		switch it := &t.instant[i]; {
		case it.kind != callItem:
		case it.value != 0:
			if t.call.activity != nil {
				t.leave(t.now)
			}
			t.enterCall(it, detailsOf(t.instant, i, !begun))
			begun, o.entries = true, o.entries-1
			t.deliver(t.call.takes, o.entries == 0)
		case begun && it.which == t.call.eventType:
			t.leave(t.now)
		}
	}
	if o.computes && t.call.activity != nil {
		t.leave(t.now)
	}
	if o.inState && t.call.activity == nil && !t.stack.inConstruct() {
		state := t.state.which
		if slices.ContainsFunc(t.instant, func(it item) bool { return it.kind == detailItem && it.which == flushing && it.value != 0 }) {
			state = flushState
		}
		t.call = openCall{activity: t.stack.state(state), since: t.now, until: trace.Ticks(t.state.value)}
		t.stack.enter(t.now, t.call.activity, nil)
		t.countFileBytes(t.instant)
		t.deliver(anyEnd, true)
	}
}

// detailsOf returns the items that may describe the call which begins at an index: those
// up to the next call's, and for the first call of an instant also those before it.
func detailsOf(instant []item, index int, first bool) []item {
	from, to := index, index+1
	if first {
		from = 0
	}
	for to < len(instant) && (instant[to].kind != callItem || instant[to].value == 0) {
		to++
	}
	return instant[from:to]
}

func (t *translator) enterCall(call *item, details []item) {
	t.call = openCall{activity: t.stack.call(call), eventType: call.which, since: t.now}
	if t.call.region.Traits.Has(trace.Repeats) {
		t.stack.polled = t.polling()
	}
	t.stack.enter(t.now, t.call.activity, details)
	t.countFileBytes(details)
	if t.call.collective == trace.OtherCollective {
		return
	}
	result := t.describeCollective(t.stream.Rank(), t.call.collective, details)
	for i := range t.instant {
		if it := &t.instant[i]; it.kind == skipItem && it.which == int64(result.Collective) && it.value == int64(result.Comm) {
			it.which, result.Comm = -1, trace.NoComm
			break
		}
	}
	t.call.result, t.call.linked = result, result.Comm != trace.NoComm && !t.comms[result.Comm].partial
}

func (t *translator) leave(at trace.Ticks) {
	t.release()
	if t.call.result.Collective != trace.OtherCollective {
		t.call.result.Time = at
		t.out.Write(&t.call.result)
	}
	length := t.retimed(at) - t.retimed(t.call.since)
	if t.call.time.all += length; !t.call.linked {
		t.call.time.unlinked += length
	}
	t.stack.leave(at, t.call.activity)
	t.call = openCall{}
}

// deliver writes the loose ends of some kinds, or all if there is no later call to take them.
func (t *translator) deliver(kinds ends, last bool) {
	if last {
		kinds = anyEnd
	}
	left := t.loose[:0]
	for _, it := range t.loose {
		if kinds&(1<<it.kind) == 0 || !t.write(&it) {
			left = append(left, it)
		} else if t.call.activity != nil {
			t.call.linked = true
		}
	}
	t.loose = left
}

// write reports false for an arrival whose posting is still loose.
func (t *translator) write(it *item) bool {
	switch {
	case it.kind == sendItem:
		send := it.event(trace.Send)
		t.out.Write(&send)
	case it.kind == postItem:
		t.release()
		t.held, t.holding = *it, true
	case t.holding && t.held.more == it.more:
		receive := it.event(trace.Receive)
		t.out.Write(&receive)
		t.holding = false
	default:
		request := t.requests.Take(it.more)
		if request < 0 {
			return false
		}
		t.release()
		done := it.event(trace.ReceiveDone)
		done.Request = uint64(request)
		t.out.Write(&done)
	}
	return true
}

// release writes the posting that is held, if any.
func (t *translator) release() {
	if t.holding {
		t.holding, t.nextRequest = false, t.nextRequest+1
		t.requests.Put(t.held.more, t.nextRequest)
		t.out.Write(&trace.Event{Time: t.held.time, Kind: trace.ReceivePost, Request: uint64(t.nextRequest)})
	}
}
