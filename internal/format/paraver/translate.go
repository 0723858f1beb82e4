package paraver

import (
	"slices"
	"sort"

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
	now    trace.Ticks
	// instant holds the items at now but for those of messages, which are in loose.
	instant, loose []item
	call           openCall
	team           team
	// stated is how far its states reach. Once one of them says that it runs, it is idle where it has none.
	stated trace.Ticks
	hasRun bool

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
	eventType int64
	until     trace.Ticks
	// result is the end of a collective.
	result trace.Event
}

// longestInstant bounds memory. An instant with more items is taken in pieces.
const longestInstant = 1 << 14

func newTranslator(r *run) *translator {
	out := r.job.NewWriter()
	return &translator{run: r, out: out, stack: newStack(r, out)}
}

func (t *translator) Finish() { t.out.Finish() }

func (t *translator) Collect(stream split.Stream, _ int64, items *table.Sorter[item]) {
	t.out.Start(stream)
	t.stream, t.now, t.nextRequest = stream, items.Peek().time, int64(stream.Thread())<<40
	// A worker is idle before its first state too.
	t.stated, t.hasRun, t.team = 0, stream.Thread() > 0 && items.Peek().kind == teamItem, team{}
	t.stack.start(t.now)
	for batch := items.Batch(); len(batch) > 0; batch = items.Batch() {
		for _, next := range batch {
			if next.time != t.now || len(t.instant)+len(t.loose) == longestInstant {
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
	// closes is set if the open call ends, and leavesOpen if a new one lasts beyond the instant.
	closes, leavesOpen bool
	// state is the last that begins, or nil.
	state *item
}

func (t *translator) outline() (o outline) {
	var open int64
	for i := range t.instant {
		switch it := &t.instant[i]; {
		case it.kind == stateItem:
			t.stated, t.hasRun = max(t.stated, trace.Ticks(it.value)), t.hasRun || it.which == running
			if trace.Ticks(it.value) > t.now {
				o.state = it
			}
		case it.kind == functionItem, it.kind == teamItem && t.endsOrBeginsTeam(it):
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
	o.closes = o.closes || t.call.eventType == 0 && (o.state != nil || t.call.until <= t.now)
	if o.leavesOpen = open != 0; o.state != nil && (o.state.which == running || o.leavesOpen || t.call.activity != nil && !o.closes) {
		o.state = nil
	}
	if o.state != nil {
		o.entries++
	}
	return o
}

// catchUp accounts for what has ended since the last instant.
func (t *translator) catchUp() {
	if t.call.activity != nil && t.call.eventType == 0 && t.call.until < t.now {
		t.leave(t.call.until)
	}
	if from := max(t.stated, t.stack.since); t.hasRun && t.call.activity == nil && from < t.now {
		gap := t.stack.state(idle, false)
		t.stack.enter(from, gap, nil)
		t.stack.leave(t.now, gap)
	}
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
	for i := range t.instant {
		if it := &t.instant[i]; it.kind == functionItem {
			t.function(it)
		} else if it.kind == teamItem {
			t.forkOrJoin(it)
		}
	}
	t.translateCalls(o)
	if len(t.loose) > 0 {
		t.stack.work(t.now)
		t.deliver(anyEnd, true)
	}
	if t.call.activity == nil {
		t.release()
	}
	t.instant = t.instant[:0]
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
			t.enterCall(it, t.detailsOf(i, !begun))
			begun, o.entries = true, o.entries-1
			t.deliver(t.call.takes, o.entries == 0)
		case begun && it.which == t.call.eventType:
			t.leave(t.now)
		}
	}
	if o.state != nil && t.call.activity == nil {
		flushes := slices.ContainsFunc(t.instant, func(it item) bool { return it.kind == detailItem && it.which == flushing && it.value != 0 })
		t.call = openCall{activity: t.stack.state(o.state.which, flushes), until: trace.Ticks(o.state.value)}
		t.stack.enter(t.now, t.call.activity, nil)
		t.deliver(anyEnd, true)
	}
}

// detailsOf returns the items that may describe the call which begins at an index: those
// up to the next call's, and for the first call of an instant also those before it.
func (t *translator) detailsOf(index int, first bool) []item {
	from, to := index, index+1
	if first {
		from = 0
	}
	for to < len(t.instant) && (t.instant[to].kind != callItem || t.instant[to].value == 0) {
		to++
	}
	return t.instant[from:to]
}

func (t *translator) enterCall(call *item, details []item) {
	t.call = openCall{activity: t.stack.call(call), eventType: call.which}
	t.stack.enter(t.now, t.call.activity, details)
	if t.call.collective == trace.OtherCollective {
		return
	}
	rank := t.stream.Rank()
	key := commKey{sort.Search(len(t.firstRank), func(i int) bool { return t.firstRank[i] > rank }) - 1, wholeApplication}
	result := trace.Event{Kind: trace.CollectiveEnd, Collective: t.call.collective, Peer: int32(trace.Unstated)}
	for _, it := range details {
		switch {
		case it.kind != detailItem:
		case it.which == sentSize:
			result.Bytes = size(it.value)
		case it.which == receivedSize:
			result.Received = size(it.value)
		case it.which == isRoot && it.value != 0:
			result.Peer = int32(rank)
		case it.which == communicator:
			key.id = it.value
		}
	}
	var known bool
	if result.Comm, known = t.comms[key]; !known {
		result.Comm = trace.NoComm
	}
	t.call.result = result
}

func (t *translator) leave(at trace.Ticks) {
	t.release()
	if t.call.result.Collective != trace.OtherCollective {
		t.call.result.Time = at
		t.out.Write(&t.call.result)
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
