package queue

import (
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
	// awaited lists the works that its next one needs.
	awaited []int64
	// joined is its communication that the next kernel of another stream is taken to need, or none.
	joined int64
}

func (q *queue) isStream() bool { return q.Queue != nil && q.Device != trace.OnHost }

// submissions is what playing the host's calls remembers beside the queues.
type submissions struct {
	// events takes an event to the work that it marks.
	events flatmap.Map
	// current takes a device to the thread of the stream that last got other work than communication, and latest is that of any device.
	current flatmap.Map
	latest  int64
	// unplaced lists the works that the next one needs, on whichever stream.
	unplaced []int64
	// known takes two threads to the last work of the second that one of the first has needed.
	known flatmap.Map
}

// edge says that a site cannot be passed before another.
type edge struct{ Reader, Cause int64 }

func (u *unit) play() {
	u.events.Clear()
	u.current.Clear()
	u.known.Clear()
	u.latest, u.unplaced = none, u.unplaced[:0]
	for thread := range u.queues {
		// What was submitted before the recording began has no launch.
		q := &u.queues[thread]
		for i := q.first; i < q.end && u.works.At(i).Launch < 0; i++ {
			q.submitted = i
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
	if q.submitted = max(q.submitted, number); !q.isStream() {
		return
	}
	for _, awaited := range append(q.awaited, u.unplaced...) {
		u.follow(&w, u.endedBy(awaited, w.Start+u.latency))
	}
	q.awaited, u.unplaced = q.awaited[:0], u.unplaced[:0]
	for thread := range u.queues {
		other := &u.queues[thread]
		if other == q || !other.isStream() || other.Device != q.Device {
			continue
		}
		if q.Order != other.Order && q.Order != trace.Independent && other.Order != trace.Independent {
			u.follow(&w, u.endedBy(other.submitted, w.Start))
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

func (u *unit) recordEvent(c *call) {
	q, event := u.stream(int64(c.Stream)), int64(c.Request<<1>>1)
	if q == nil {
		q = u.stream(u.latest)
	}
	if u.events.Take(event); q != nil && q.submitted != none {
		u.events.Put(event, q.submitted)
	}
}

func (u *unit) marked(c *call) int64 { return max(none, u.events.Get(int64(c.Request<<1>>1))) }

func (u *unit) streamWait(c *call) {
	if q := u.stream(int64(c.Stream)); q != nil {
		q.awaited = append(q.awaited, u.marked(c))
	} else {
		u.unplaced = append(u.unplaced, u.marked(c))
	}
}

func (u *unit) joinCommunication() {
	for thread := range u.queues {
		if q := &u.queues[thread]; q.submitted != none && u.works.At(q.submitted).Activity == communicating {
			q.joined = q.submitted
		}
	}
}

func (u *unit) synchronise(c *call) {
	if c.Waits == none {
		return
	}
	switch q := u.stream(int64(c.Stream)); {
	case c.Cover == trace.CoversDevice:
		for thread := range u.queues {
			if q := u.stream(int64(thread)); q != nil {
				u.await(c, q.submitted)
			}
		}
	case c.Cover == trace.CoversStream && q != nil:
		u.awaitStream(c, q)
	case c.Cover == trace.CoversEvent && u.marked(c) != none:
		u.await(c, u.marked(c))
	case c.Cover == trace.CoversLaunch:
		u.awaitLaunch(c)
	default:
		u.awaitUnnamed(c)
	}
}

// await makes a call need a work, or as much of its queue as had ended when the call returned.
func (u *unit) await(c *call, number int64) {
	if number != none && (u.works.At(number).Stop > c.Returns+u.latency || u.works.At(number).Start > c.Returns) {
		number = u.endedBy(number, c.Returns)
	}
	if number != none && u.works.At(number).Thread != u.sites.At(c.Waits).Thread {
		u.need(c.Waits, u.works.At(number).End)
	}
}

func (u *unit) awaitStream(c *call, q *queue) {
	u.await(c, q.submitted)
	for _, awaited := range q.awaited {
		u.await(c, awaited)
	}
	for thread := range u.queues {
		if other := &u.queues[thread]; other != q && q == u.stream(u.latest) {
			u.await(c, other.joined)
		}
	}
}

func (u *unit) awaitLaunch(c *call) {
	if launch := u.launches.Get(int64(c.Request << 1 >> 1)); launch >= 0 && u.calls.At(launch).Last != none {
		u.await(c, u.calls.At(launch).Last)
	} else {
		u.awaitUnnamed(c)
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
	last, at := int64(none), c.Time
	for thread := range u.queues {
		q := u.stream(int64(thread))
		if q == nil || q.first == q.end {
			continue
		}
		ended := u.endedBy(q.end-1, c.Returns)
		if ended > q.submitted && u.works.At(ended).Launch >= 0 || ended != none && u.launchedAt(ended) >= c.Time {
			ended = u.endedBy(min(ended, u.before(q, c.Time)), c.Returns)
		}
		if ended != none && u.works.At(ended).Stop > at {
			last, at = ended, u.works.At(ended).Stop
		}
	}
	return last
}

// before is a queue's last submitted work, without those of a launch that is only now being made.
func (u *unit) before(q *queue, now trace.Ticks) int64 {
	number := q.submitted
	for number >= q.first && u.launchedAt(number) >= now {
		number--
	}
	if number < q.first {
		return none
	}
	return number
}

func (u *unit) launchedAt(number int64) trace.Ticks {
	if launch := u.works.At(number).Launch; launch >= 0 {
		return u.calls.At(launch).Time
	}
	return -trace.MaxTicks
}
