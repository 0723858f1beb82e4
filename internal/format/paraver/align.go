package paraver

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// visit is a thread's call of a collective.
type visit struct {
	begin, end trace.Ticks
	stream     split.Stream
	// eventType and call are those of its entry.
	eventType, call int64
	op, comm, bytes int64
	// root is the one that it names, by its rank in the run.
	root trace.Rank
}

func (v *visit) operation() trace.Collective { return trace.Collective(v.op) }

// aligner makes the k-th collective of each member of a communicator the same one, as the event model demands.
// A cut, a filter or a time with tracing off may leave one in some members' records and not in others'. So where
// counting cannot be trusted, it goes through the visits by time and compares the first that each member has left:
//
//  1. A member that was inside the collective when the cut began gets the entry that it lacks.
//  2. A visit that ends before another begins, although it needs that member, has lost its partners. It is skipped.
//  3. Of visits to different operations, the one that the others may have passed is skipped.
//  4. A member that has not come to the last collective when the cut ends gets a visit there, so that the others wait for it.
type aligner struct {
	*run
	items *split.Poster[item]

	comm *communicator
	// queues has the visits that are not decided yet, by member. scarce counts those with fewer than two, and queued all visits.
	queues         [][]visit
	position       map[trace.Rank]int
	scarce, queued int
	// skew is the most by which clocks were taken to disagree.
	skew trace.Ticks
	// matched counts the instances, and skipped the visits since the last of them. lost are those skipped between two.
	matched, skipped, lost int
}

// mostQueued bounds memory where a member has no visits for long.
const mostQueued = 1 << 15

func (r *run) align(defs *trace.Definitions) error {
	r.begunInCall = slices.ContainsFunc(r.tasks, func(t task) bool { return t.unentered.eventType != 0 })
	err := r.visits.Collect(func(ws *table.Workspace) split.Collector[visit] {
		return &aligner{run: r, items: r.items.NewPoster(ws), position: map[trace.Rank]int{}}
	})
	if r.lostVisits > 0 {
		defs.Damage = append(defs.Damage, trace.Damage{Kind: "missing-calls", Message: fmt.Sprintf(
			"%s has %s to collectives without those of the other members, as when a filter takes out short calls or communicators; waiting in them is not counted",
			r.job.Path, text.Plural(r.lostVisits, "call"))})
	}
	return err
}

func (a *aligner) Finish() { a.items.Finish() }

// countsCanBeTrusted reports whether all members have the communicator's collectives from the same one on. Times then
// play no part, so that clocks which disagree do no harm.
func (a *aligner) countsCanBeTrusted() bool {
	c, has := a.comm, a.seen.has
	even := c.callers == len(c.members) && c.fewest == c.most
	fromStart := has&hasCutterComment == 0 && !a.begunInCall || !slices.ContainsFunc(c.members, func(m trace.Rank) bool { return a.tasks[m].has&hasInit == 0 })
	// A filter may have taken out the events that name the communicators.
	unsure := c.id == wholeApplication && slices.ContainsFunc(a.comms, func(other communicator) bool {
		return other.app == c.app && len(other.members) > 1 && len(other.members) < len(c.members)
	})
	return fromStart && (even || a.truncated && has&hasCutterComment == 0) && has&(hasOffStates|hasOffEvents) == 0 && !unsure
}

func (a *aligner) Collect(stream split.Stream, turn int64, visits *table.Sorter[visit]) {
	a.items.Turn(alignTurn + turn)
	if a.comm = &a.comms[stream]; a.countsCanBeTrusted() {
		return
	}
	clear(a.position)
	for i, member := range a.comm.members {
		a.position[member] = i
	}
	a.queues, a.scarce = make([][]visit, len(a.comm.members)), len(a.comm.members)
	a.skew, a.matched, a.skipped, a.lost = 0, 0, 0, 0
	for v := visits.Peek(); v != nil; v = visits.Peek() {
		if i, member := a.position[v.stream.Rank()]; member {
			if a.queues[i], a.queued = append(a.queues[i], *v), a.queued+1; len(a.queues[i]) == 2 {
				a.scarce--
			}
		}
		for visits.Next(); a.scarce == 0 || a.queued > mostQueued+2*len(a.queues); {
			a.decide()
		}
	}
	for a.queued > 0 {
		a.decide()
	}
	if a.matched == 0 && a.skipped > 2*len(a.queues) {
		a.lost = a.skipped
	}
	// Tasks switch tracing at different times.
	if a.seen.has&(hasOffStates|hasOffEvents) == 0 {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		a.lostVisits += a.lost
	}
}

// decide takes at least one visit off the queues.
func (a *aligner) decide() {
	if a.matched == 0 && a.completeFirst() {
		return
	}
	var latest *visit
	for _, queue := range a.queues {
		if len(queue) == 0 {
			a.completeLast()
			return
		}
		if latest == nil || queue[0].begin > latest.begin {
			latest = &queue[0]
		}
	}
	if !a.skipStale(*latest) && !a.skipOdd() {
		a.match(func(int) bool { return true })
	}
}

func (a *aligner) pop(member int) {
	if a.queues[member], a.queued = a.queues[member][1:], a.queued-1; len(a.queues[member]) == 1 {
		a.scarce++
	}
}

// match makes an instance of the chosen members' first visits.
func (a *aligner) match(chosen func(member int) bool) {
	for i := range a.queues {
		if chosen(i) {
			a.pop(i)
		}
	}
	if a.matched > 0 {
		a.lost += a.skipped
	}
	a.matched, a.skipped = a.matched+1, 0
}

// skip takes the first visits that pass a test out of the analysis, and reports whether there were any.
func (a *aligner) skip(test func(queue []visit) bool) bool {
	before := a.skipped
	for i, queue := range a.queues {
		if len(queue) > 0 && test(queue) {
			a.items.Post(queue[0].stream, item{time: queue[0].begin, kind: skipItem, which: queue[0].op, value: queue[0].comm})
			a.pop(i)
			a.skipped++
		}
	}
	return a.skipped > before
}

func (a *aligner) isRoot(v *visit) bool { return v.root == a.tasks[v.stream.Rank()].rank }

// root finds the first visit that names itself, or nil.
func (a *aligner) root() *visit {
	for _, queue := range a.queues {
		if len(queue) > 0 && a.isRoot(&queue[0]) {
			return &queue[0]
		}
	}
	return nil
}

func (a *aligner) skipStale(latest visit) bool {
	root := a.root()
	if root != nil && gathers(root.operation()) && a.precedes(a.queues[a.position[root.stream.Rank()]], &latest) {
		// Those that came in time for the root go with it.
		return a.skip(func(queue []visit) bool { return queue[0].op == root.op && queue[0].begin <= root.end })
	}
	return a.skip(func(queue []visit) bool {
		if op := queue[0].operation(); scatters(op) {
			return root != nil && root.op == queue[0].op && a.precedes(queue, root)
		} else if synchronises(op) {
			return a.precedes(queue, &latest)
		}
		return false
	})
}

// precedes reports whether a member's first visit ends before another begins, by more than clocks may disagree.
// They may if the member's next visit is further from the other: twice as far where all
// must meet, and much more where a member can lag behind a root by any time.
func (a *aligner) precedes(queue []visit, other *visit) bool {
	gap, further := other.begin-queue[0].end, trace.Ticks(2)
	if !synchronises(queue[0].operation()) {
		further = 20
	}
	if gap > 0 && queue[0].op == other.op && len(queue) > 1 && gap < (queue[1].begin-other.end)/further {
		a.skew = max(a.skew, gap)
		return false
	}
	return gap > 2*a.skew || gap > 0 && len(queue) > 1 && synchronises(queue[0].operation())
}

// skipOdd skips the operation that ends first, unless it synchronises and another does not.
func (a *aligner) skipOdd() bool {
	odd, differ := &a.queues[0][0], false
	for _, queue := range a.queues {
		v := &queue[0]
		differ = differ || v.op != odd.op
		if held, oddHeld := synchronises(v.operation()), synchronises(odd.operation()); oddHeld && !held || oddHeld == held && v.end < odd.end {
			odd = v
		}
	}
	return differ && a.skip(func(queue []visit) bool { return queue[0].op == odd.op })
}

// firstModel finds a member whose first visit may be to the collective that others were inside when the trace
// began: the root that scatters, or else the last to come. It returns that member's visits, or nil.
func (a *aligner) firstModel() (model []visit) {
	lastExit := never
	for _, member := range a.comm.members {
		if call := a.tasks[member].unentered; call.eventType != 0 {
			lastExit = max(lastExit, call.exit)
		}
	}
	early := slices.DeleteFunc(slices.Clone(a.queues), func(queue []visit) bool { return len(queue) == 0 || queue[0].begin > lastExit })
	if len(early) == 0 {
		return nil
	}
	op := slices.MinFunc(early, func(a, b []visit) int { return cmp.Compare(a[0].end, b[0].end) })[0].operation()
	for _, queue := range early {
		switch v := &queue[0]; {
		case v.operation() != op:
		case scatters(op) && a.isRoot(v):
			return queue
		case model == nil || v.begin > model[0].begin:
			model = queue
		}
	}
	return model
}

// completeFirst deals with the collective that members were inside when the trace began, and reports whether it has taken any visit.
func (a *aligner) completeFirst() bool {
	visits := a.firstModel()
	if visits == nil {
		return false
	}
	model := &visits[0]
	if scatters(model.operation()) && a.isRoot(model) && a.skip(func(queue []visit) bool { return a.precedes(queue, model) }) {
		return true
	}
	// A member may have been in a later collective, or in one of another communicator.
	var lacking []int
	firstExit := trace.MaxTicks
	for i, queue := range a.queues {
		call := a.tasks[a.comm.members[i]].unentered
		if call.eventType == model.eventType && call.exit >= model.begin && (len(visits) == 1 || call.exit <= visits[1].begin) &&
			(len(queue) == 0 || distance(call.exit, model.end) < distance(queue[0].end, model.end)) {
			lacking, firstExit = append(lacking, i), min(firstExit, call.exit)
		}
	}
	if len(lacking) == 0 {
		return false
	}
	has := func(i int) bool {
		_, lacks := slices.BinarySearch(lacking, i)
		return !lacks
	}
	// Only those that a root scatters to may come after another has left.
	inTime := func(queue []visit) bool {
		return len(queue) > 0 && queue[0].op == model.op && (queue[0].begin <= firstExit || !synchronises(model.operation()) && !gathers(model.operation()))
	}
	whole := true
	for i, queue := range a.queues {
		// The cutter may have removed the first states.
		t := &a.tasks[a.comm.members[i]]
		whole = whole && (has(i) && inTime(queue) || !has(i) && t.first < t.unentered.exit && t.first <= model.end)
	}
	if !whole {
		return a.skip(func(queue []visit) bool { return has(a.position[queue[0].stream.Rank()]) && inTime(queue) })
	}
	for _, i := range lacking {
		a.enter(a.comm.members[i], a.tasks[a.comm.members[i]].first, model)
	}
	a.match(has)
	return true
}

// completeLast is for when some members have no visit left.
func (a *aligner) completeLast() {
	var model *visit
	end, whole := never, true
	for i, queue := range a.queues {
		if t := &a.tasks[a.comm.members[i]]; len(queue) == 0 {
			whole = whole && (end == never || end == t.end) && t.has&hasFinalize == 0 && (t.live == t.end || t.has&hasRunning == 0 && a.seen.has&hasCutterComment != 0)
			end = t.end
		} else {
			model = &queue[0]
		}
	}
	for _, queue := range a.queues {
		whole = whole && (len(queue) == 0 || len(queue) == 1 && queue[0].op == model.op && queue[0].begin <= end && end <= queue[0].end)
	}
	if !whole || !synchronises(model.operation()) {
		a.skip(func([]visit) bool { return true })
		return
	}
	for i, member := range a.comm.members {
		if len(a.queues[i]) == 0 {
			a.enter(member, end, model)
			a.items.Post(split.StreamOf(member, 0), item{time: end, kind: callItem, which: model.eventType})
		}
	}
	a.match(func(i int) bool { return len(a.queues[i]) > 0 })
}

// enter gives a task an entry like another's.
func (a *aligner) enter(of trace.Rank, at trace.Ticks, model *visit) {
	stream := split.StreamOf(of, 0)
	a.items.Post(stream, item{time: at, kind: callItem, which: model.eventType, value: model.call})
	for _, detail := range [][2]int64{{communicatorID, a.comm.id}, {sentSize, model.bytes}, {receivedSize, model.bytes}} {
		a.items.Post(stream, item{time: at, kind: detailItem, which: detail[0], value: detail[1]})
	}
}

func distance(a, b trace.Ticks) trace.Ticks { return max(a-b, b-a) }
