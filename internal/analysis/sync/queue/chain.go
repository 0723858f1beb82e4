package queue

import (
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// chain finds a rank's analysis.Chains. It walks back from the start of each communication
// call to that of the one before, and passes from a lane that stood still to the one that it needed.
type chain struct {
	// rows and waits hold each lane's in order, one lane after another.
	rows     *table.Spill[analysis.PathChange]
	waits    *table.Spill[handover]
	lanes    []chainLane
	restarts *table.Sorter[timed]
	links    *table.Spill[link]
	// spent has, by call path, the thread that has given the chain most of it lately.
	spent               []vote
	out                 *table.Writer[analysis.PathChange]
	threads, overlapped *table.Writer[int64]
}

type chainLane struct{ firstRow, rows, firstWait, waits int64 }

type handover struct {
	Start, Stop trace.Ticks
	Cause       int64
}

// link is a stretch of the chain on one thread.
type link struct {
	Thread   int64
	From, To trace.Ticks
}

// vote finds the thread with most of a time, if one has more than half.
type vote struct {
	thread int64
	lead   trace.Ticks
}

func (v *vote) add(thread int64, time trace.Ticks) {
	switch {
	case thread == v.thread:
		v.lead += time
	case time > v.lead:
		v.thread, v.lead = thread, time-v.lead
	default:
		v.lead -= time
	}
}

func newChain(s *analysis.Shard) chain {
	return chain{
		rows: table.NewSpill[analysis.PathChange](s.WS), waits: table.NewSpill[handover](s.WS), restarts: table.NewSorter[timed](s.WS),
		links: table.NewSpill[link](s.WS), out: analysis.Chains.Writer(s.Out, s.ToSelf()), threads: analysis.ChainThreads.Writer(s.Out, s.ToSelf()),
		overlapped: analysis.Overlapped.Writer(s.Out, s.ToSelf()),
	}
}

func (c *chain) startLane(thread int64, at trace.Ticks) {
	for int64(len(c.lanes)) <= thread {
		c.lanes = append(c.lanes, chainLane{})
	}
	c.lanes[thread].firstRow = c.rows.Len()
	c.follow(at, 0)
}

func (c *chain) follow(at trace.Ticks, path analysis.LocalPath) {
	*c.rows.Add() = analysis.PathChange{Time: at, Path: path}
	for int(path) >= len(c.spent) {
		c.spent = append(c.spent, vote{})
	}
}

func (c *chain) endLane(thread int64) { c.lanes[thread].rows = c.rows.Len() - c.lanes[thread].firstRow }

// restart takes the start of a communication call. The thread is none for an overlapped one, which the chain passes by.
func (c *chain) restart(at trace.Ticks, thread int64) { *c.restarts.Add() = timed{-at, thread} }

// wait takes the lanes' waits, lane by lane and in order.
func (c *chain) wait(thread int64, start, stop trace.Ticks, cause int64) {
	lane := &c.lanes[thread]
	if lane.waits++; lane.waits == 1 {
		lane.firstWait = c.waits.Len()
	}
	*c.waits.Add() = handover{start, stop, cause}
}

// follows is wait for a collective whose data was ready while it was queued behind an overlapped one. The chain
// keeps to the work that made the data, or else a rank that waits would seem to have done none of that.
func (c *chain) follows(thread int64, ready trace.Ticks, cause int64) {
	if c.lanes[thread].waits == 0 || ready > c.waits.At(c.waits.Len()-1).Stop {
		c.wait(thread, ready-1, ready, cause)
	}
}

// write ends the rank, whose run lies between two times.
func (c *chain) write(rank trace.Rank, from, to trace.Ticks) {
	if c.rows.Len() > 0 {
		to = max(to, c.rows.At(c.rows.Len()-1).Time)
	}
	thread, now := int64(0), to
	c.overlapped.Start(int64(rank))
	c.restarts.Drain(func(r *timed) {
		if r.Index == none {
			*c.overlapped.Add() = int64(r.Time)
			return
		}
		c.walk(thread, min(now, max(from, -r.Time)), now)
		thread, now = r.Index, min(now, max(from, -r.Time))
	})
	c.walk(thread, from, now)
	c.out.Start(int64(rank))
	for ; c.links.Len() > 0; c.links.Pop() {
		c.copyLink(*c.links.At(c.links.Len() - 1))
	}
	*c.out.Add() = analysis.PathChange{Time: to}
	c.threads.Start(int64(rank))
	for _, v := range c.spent {
		*c.threads.Add() = v.thread
	}
	c.rows.Reset()
	c.waits.Reset()
	c.lanes, c.spent = c.lanes[:0], c.spent[:0]
}

func (c *chain) walk(thread int64, floor, now trace.Ticks) {
	// Clocks that are a little off could make lanes wait for each other at one instant.
	for jumps := 0; now > floor; {
		from, next := floor, thread
		if w, found := c.waitBefore(thread, now); found && w.Stop > floor && jumps <= len(c.lanes) {
			from, next = min(w.Stop, now), w.Cause
		}
		if jumps++; from < now {
			*c.links.Add(), jumps = link{thread, from, now}, 0
		}
		thread, now = next, from
	}
}

func (c *chain) waitBefore(thread int64, at trace.Ticks) (handover, bool) {
	if thread >= int64(len(c.lanes)) {
		return handover{}, false
	}
	lane := &c.lanes[thread]
	count := sort.Search(int(lane.waits), func(i int) bool { return c.waits.At(lane.firstWait+int64(i)).Start >= at })
	if count == 0 {
		return handover{}, false
	}
	return *c.waits.At(lane.firstWait + int64(count) - 1), true
}

func (c *chain) copyLink(l link) {
	if l.Thread >= int64(len(c.lanes)) || c.lanes[l.Thread].rows == 0 {
		*c.out.Add() = analysis.PathChange{Time: l.From}
		return
	}
	lane := &c.lanes[l.Thread]
	begun := sort.Search(int(lane.rows), func(i int) bool { return c.rows.At(lane.firstRow+int64(i)).Time > l.From })
	for i, at := max(0, int64(begun)-1), l.From; at < l.To; i++ {
		path, until := c.rows.At(lane.firstRow+i).Path, l.To
		if i+1 < lane.rows {
			until = min(until, c.rows.At(lane.firstRow+i+1).Time)
		}
		if until > at {
			*c.out.Add() = analysis.PathChange{Time: at, Path: path}
			c.spent[path].add(l.Thread, until-at)
			at = until
		}
	}
}
