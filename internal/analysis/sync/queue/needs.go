package queue

import (
	"cmp"
	"container/list"
	"slices"
	"sort"

	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// queue is a lane, as far as the host's calls have been played.
type queue struct {
	// Queue is nil for a thread that is none.
	*trace.Queue
	// Its works are those from first up to end. submitted is the last that the host has launched, or none.
	first, end, submitted int64
	// awaited has the works that its next one needs.
	awaited frontier
	// joined is its communication that the next kernel of another stream is taken to need, or none. talks is set once it has had any.
	joined int64
	talks  bool
	// unheeded counts the collectives in a row, up to the last one, that nothing has been told to wait for.
	unheeded int
	// turn is that of its last submission, and recent its place in the list of that name.
	turn   int64
	recent *list.Element
	// ordered is the turn up to which a default stream has followed the blocking ones.
	ordered int64
}

func (q *queue) isStream() bool { return q.Queue != nil && q.Device != trace.OnHost }

// keepsOrder reports whether two streams follow each other unasked.
func (q *queue) keepsOrder(other *queue) bool {
	return q.Device == other.Device && q.Order != other.Order && q.Order != trace.Independent && other.Order != trace.Independent
}

// frontier has the last of some works on each of their streams, by thread.
type frontier []threadWork

type threadWork struct{ thread, work int64 }

// submissions is what playing the host's calls remembers beside the queues. No call looks at all streams, as there may be thousands.
type submissions struct {
	// events takes an event to its place in marks.
	events flatmap.Map
	// current takes a device to the thread of the stream that last got other work than communication, and latest is that of any device.
	current flatmap.Map
	latest  int64
	// unplaced has the works that the next one needs, on whichever stream.
	unplaced frontier
	// known takes two threads to the last work of the second that one of the first has needed.
	known flatmap.Map
	// turns counts the submissions to streams, and recent lists those streams, the latest first.
	turns  int64
	recent list.List
	// drained takes a thread and a call path to the turn up to which a call there has waited for all streams.
	drained flatmap.Map
	// defaults lists the default streams, and talkers those that have got communication.
	defaults, talkers []*queue
}

// edge says that a site cannot be passed before another.
type edge struct{ Reader, Cause int64 }

func (u *unit) play() {
	u.events.Clear()
	u.current.Clear()
	u.known.Clear()
	u.drained.Clear()
	u.recent.Init()
	u.latest, u.unplaced, u.defaults, u.talkers = none, u.unplaced[:0], u.defaults[:0], u.talkers[:0]
	u.sortEnds()
	for thread := range u.queues {
		// What was submitted before the recording began has no launch.
		q := &u.queues[thread]
		for i := q.first; i < q.end && u.works.At(i).Launch < 0; i++ {
			u.extend(q, i)
		}
		if q.isStream() && q.Order == trace.DefaultStream {
			u.defaults = append(u.defaults, q)
		}
	}
	u.byTime.Drain(func(next *timed) {
		switch c := *u.calls.At(next.Index); c.Kind {
		case trace.Launch:
			for w := c.First; w != none; w = u.works.At(w).Sibling {
				u.submit(w, &c)
			}
		case trace.RecordEvent:
			u.recordEvent(&c)
		case trace.StreamWait:
			u.streamWait(&c)
		case trace.JoinCommunication:
			u.joinCommunication()
		case trace.Synchronise:
			u.synchronise(&c)
		default:
			u.blockLong(&c)
		}
	})
}

// stream is nil unless a thread is one.
func (u *unit) stream(thread int64) *queue {
	if thread < 0 || thread >= int64(len(u.queues)) || !u.queues[thread].isStream() {
		return nil
	}
	return &u.queues[thread]
}

func (u *unit) submit(number int64, launch *call) {
	w := *u.works.At(number)
	q := &u.queues[w.Thread]
	// A graph's later works follow its first on their stream.
	if (number == q.first || u.works.At(number-1).Launch != w.Launch) && launch.Time <= w.Start+u.latency {
		u.need(w.Begin, launch.Site)
	}
	if u.extend(q, number); !q.isStream() {
		return
	}
	for _, awaited := range append(q.awaited, u.unplaced...) {
		u.follow(&w, u.endedBy(awaited.work, w.Start+u.latency))
	}
	q.awaited, u.unplaced = q.awaited[:0], u.unplaced[:0]
	u.keepOrder(q, &w)
	u.overlap(q, number, &w)
	for _, other := range u.talkers {
		if other == q || other.Device != q.Device {
			continue
		}
		if u.follow(&w, u.endedBy(other.joined, w.Start)); w.Activity == computing {
			other.joined = none
		}
	}
	if w.Activity != communicating {
		u.current.Put(int64(q.Device), w.Thread)
		u.latest = w.Thread
	} else if from := u.stream(u.current.Get(int64(q.Device))); from != nil {
		u.follow(&w, u.endedBy(from.submitted, w.Start))
	}
}

// extend notes that a queue has been given a work.
func (u *unit) extend(q *queue, number int64) {
	if q.submitted = max(q.submitted, number); !q.isStream() {
		return
	}
	if u.turns++; q.recent == nil {
		q.recent = u.recent.PushFront(q)
	}
	u.recent.MoveToFront(q.recent)
	if q.turn = u.turns; !q.talks && u.works.At(number).Activity == communicating {
		q.talks, u.talkers = true, append(u.talkers, q)
	}
}

// overlap finds whether the work before a new one is among analysis.Overlapped. That goes by the order of the
// host's calls and not by times, so that all members agree. Now and then one counts anyway, to keep intervals short.
func (u *unit) overlap(q *queue, number int64, w *work) {
	const longestRow = 256
	inRow := q.unheeded
	if q.unheeded = 0; w.Comm == none {
		return
	}
	if q.unheeded = 1; inRow == 0 || inRow == longestRow || number == q.first {
		return
	}
	if before := u.works.Edit(number - 1); before.Comm == w.Comm && u.sites.At(before.End).Readers == 0 {
		before.Overlapped, u.sites.Edit(w.Begin).Queued, q.unheeded = 1, 1, inRow+1
	}
}

// catchUp visits the streams that got work after a turn. It returns the turn to go on from, which is the same unless done held for all.
func (u *unit) catchUp(turn int64, done func(*queue) bool) int64 {
	next := u.turns
	for e := u.recent.Front(); e != nil && e.Value.(*queue).turn > turn; e = e.Next() {
		if !done(e.Value.(*queue)) {
			next = turn
		}
	}
	return next
}

// keepOrder makes a default stream's work follow the blocking streams, and theirs the default one.
func (u *unit) keepOrder(q *queue, w *work) {
	follow := func(other *queue) bool {
		if !q.keepsOrder(other) {
			return true
		}
		ended := u.endedBy(other.submitted, w.Start)
		u.follow(w, ended)
		return ended == other.submitted
	}
	if q.Order == trace.DefaultStream {
		q.ordered = u.catchUp(q.ordered, follow)
		return
	}
	for _, other := range u.defaults {
		follow(other)
	}
}

// endedBy is the last of a queue's works, up to a given one, that had ended at a time. It is none if there is no such.
func (u *unit) endedBy(last int64, at trace.Ticks) int64 {
	if last == none || u.works.At(last).Stop <= at {
		return last
	}
	first := u.queues[u.works.At(last).Thread].first
	ended := sort.Search(int(last-first), func(i int) bool { return u.works.At(first+int64(i)).Stop > at })
	if ended == 0 {
		return none
	}
	return first + int64(ended) - 1
}

// follow makes a work need one of another queue, unless an earlier work of its own has needed as much.
func (u *unit) follow(w *work, needed int64) {
	if needed == none {
		return
	}
	other := *u.works.At(needed)
	if pair := w.Thread<<32 | other.Thread; other.Thread != w.Thread && other.Start <= w.Start && u.known.Get(pair) < needed {
		u.known.Put(pair, needed)
		u.need(w.Begin, other.End)
	}
}

// need adds a dependency. A GPU's clock is a little off, so the cause may have to signal early.
func (u *unit) need(reader, cause int64) {
	*u.edges.Add() = edge{reader, cause}
	r := u.sites.Edit(reader)
	r.Needs++
	passed, before := r.Leave(), r.Cause
	c := u.sites.Edit(cause)
	c.Readers, c.Signal = c.Readers+1, min(c.Signal, passed)
	if at := c.Enter; before == none || at > u.sites.At(before).Enter {
		u.sites.Edit(reader).Cause = cause
	}
}

// recordEvent marks a stream's work, and what the stream has been told to wait for since.
func (u *unit) recordEvent(c *call) {
	q, event := u.stream(int64(c.Stream)), int64(c.Request<<1>>1)
	if q == nil {
		q = u.stream(u.latest)
	}
	if u.events.Take(event); q == nil {
		return
	}
	u.events.Put(event, u.marks.Len())
	for _, awaited := range q.awaited {
		*u.marks.Add() = awaited.work
	}
	if q.submitted != none {
		*u.marks.Add() = q.submitted
	}
	*u.marks.Add() = none
}

// eachMarked visits the works that a call's event marks, and reports whether the trace has that event's record.
func (u *unit) eachMarked(c *call, visit func(work int64)) bool {
	first := u.events.Get(int64(c.Request << 1 >> 1))
	for i := first; i >= 0 && *u.marks.At(i) != none; i++ {
		visit(*u.marks.At(i))
	}
	return first >= 0
}

func (u *unit) streamWait(c *call) {
	f := &u.unplaced
	if q := u.stream(int64(c.Stream)); q != nil {
		f = &q.awaited
	}
	u.eachMarked(c, func(work int64) {
		thread := u.works.At(work).Thread
		if i, found := slices.BinarySearchFunc(*f, thread, func(w threadWork, thread int64) int { return cmp.Compare(w.thread, thread) }); found {
			(*f)[i].work = max((*f)[i].work, work)
		} else {
			*f = slices.Insert(*f, i, threadWork{thread, work})
		}
	})
}

func (u *unit) joinCommunication() {
	for _, q := range u.talkers {
		if u.works.At(q.submitted).Activity == communicating {
			q.joined, q.unheeded = q.submitted, 0
		}
	}
}

func (u *unit) synchronise(c *call) {
	if c.Waits == none {
		return
	}
	switch q := u.stream(int64(c.Stream)); {
	case c.Cover == trace.CoversDevice:
		u.awaitStreams(c, nil)
	case c.Cover == trace.CoversStream && q != nil:
		u.awaitStream(c, q)
	case c.Cover == trace.CoversLaunch:
		u.awaitLaunch(c)
	case c.Cover != trace.CoversEvent || !u.eachMarked(c, func(work int64) { u.await(c, work) }):
		u.awaitUnnamed(c)
	}
}

// await makes a call need a work, or as much of its queue as had ended when the call returned. It reports whether that is all.
func (u *unit) await(c *call, number int64) bool {
	ended := number
	if number != none && (u.works.At(number).Stop > c.Returns+u.latency || u.works.At(number).Start > c.Returns) {
		ended = u.endedBy(number, c.Returns)
	}
	if ended != none && u.works.At(ended).Thread != u.sites.At(c.Waits).Thread {
		u.need(c.Waits, u.works.At(ended).End)
	}
	return ended == number
}

// awaitStreams makes a call need all streams, or those that keep order with one. It leaves out what an earlier call has
// waited for at the same call path. That of another path will not do, since a what-if may remove it alone.
func (u *unit) awaitStreams(c *call, orderedWith *queue) {
	s := u.sites.At(c.Waits)
	key := s.Thread<<32 | int64(s.Path)
	if orderedWith != nil {
		key |= int64(c.Stream) << 47
	}
	u.drained.Put(key, u.catchUp(max(0, u.drained.Get(key)), func(q *queue) bool {
		return orderedWith != nil && !orderedWith.keepsOrder(q) || u.await(c, q.submitted)
	}))
}

func (u *unit) awaitStream(c *call, q *queue) {
	u.await(c, q.submitted)
	for _, awaited := range q.awaited {
		u.await(c, awaited.work)
	}
	if q.Order == trace.DefaultStream {
		u.awaitStreams(c, q)
	}
	for _, other := range u.talkers {
		if other != q && q == u.stream(u.latest) {
			u.await(c, other.joined)
		}
	}
}

func (u *unit) awaitLaunch(c *call) {
	launch := u.launches.Get(int64(c.Request << 1 >> 1))
	if launch < 0 || u.calls.At(launch).Last == none {
		u.awaitUnnamed(c)
		return
	}
	// A copy from pageable memory returns once its last part is staged.
	last := u.calls.At(launch).Last
	if w := *u.works.At(last); w.Activity == copying && w.Stop > c.Returns && w.drains(c.Returns) {
		u.need(c.Waits, w.End)
	} else {
		u.await(c, last)
	}
}

// awaitUnnamed goes by the last work to end inside the call. Without any, the call would wait for the stream in use if that were slower.
func (u *unit) awaitUnnamed(c *call) {
	if last := u.lastInside(c); last != none {
		u.await(c, last)
	} else if q := u.stream(u.latest); q != nil && u.works.At(q.submitted).Stop <= c.Returns {
		u.await(c, q.submitted)
	}
}

// blockLong takes a long call for one that blocked if it returned just after some work, as a launch does while its queue is full.
func (u *unit) blockLong(c *call) {
	if last := u.lastInside(c); last != none && u.sites.At(c.Waits).Needs == 0 && c.Returns-u.works.At(last).Stop <= u.latency {
		u.await(c, last)
	}
}

// lastInside is the last to end inside a call of the works that were submitted before it, or none.
func (u *unit) lastInside(c *call) int64 {
	return u.lastToEnd(c.Time, c.Returns, func(number int64) bool { return u.launchedAt(number) < c.Time })
}

func (u *unit) sortEnds() {
	for number := range u.works.Len() {
		if w := u.works.At(number); u.queues[w.Thread].isStream() {
			*u.byEnd.Add() = timed{w.Stop, number}
		}
	}
	u.byEnd.Drain(func(end *timed) { *u.ends.Add() = *end })
}

// lastToEnd is the last of the chosen works on any stream that end after one time and by another, or none.
func (u *unit) lastToEnd(after, by trace.Ticks, chosen func(work int64) bool) int64 {
	i := int64(sort.Search(int(u.ends.Len()), func(i int) bool { return u.ends.At(int64(i)).Time > by }))
	for i--; i >= 0 && u.ends.At(i).Time > after; i-- {
		if number := u.ends.At(i).Index; chosen(number) {
			return number
		}
	}
	return none
}

func (u *unit) launchedAt(number int64) trace.Ticks {
	if launch := u.works.At(number).Launch; launch >= 0 {
		return u.calls.At(launch).Time
	}
	return -trace.MaxTicks
}
