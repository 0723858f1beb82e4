package steps

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// lanesWork measures the steps of a rank whose work is not just its main thread's.
type lanesWork struct {
	// dependencies is nil until a rank has queues.
	dependencies *analysis.DependencyReader
	turns        *table.Sorter[turn]
	// hostEnds has when the main thread ended each step.
	hostEnds *table.Spill[trace.Ticks]
}

// turn changes a lane's count, which is above 0 while it works. Being blocked takes away what being in a region adds.
type turn struct {
	Time       trace.Ticks
	Thread, By int64
}

func (w *lanesWork) add(thread int64, from, to trace.Ticks, by int64) {
	if from < to {
		*w.turns.Add() = turn{from, thread, by}
		*w.turns.Add() = turn{to, thread, -by}
	}
}

// measureLanes gives the bounds their work: the time for which a stream computes or copies, or the host is neither communicating
// nor blocked. With lengthen, each step first grows to hold the work that it launched, and the host's only counts until it runs ahead.
func (c *cutter) measureLanes(rank trace.Rank, lengthen bool) {
	w, process := &c.lanes, &c.shard.Defs.Processes[rank]
	if w.turns == nil {
		w.turns, w.hostEnds = table.NewSorter[turn](c.shard.WS), table.NewSpill[trace.Ticks](c.shard.WS)
	}
	w.hostEnds.Reset()
	for i := int64(1); i < c.bounds.Len(); i++ {
		*w.hostEnds.Add() = c.bounds.At(i).Time
	}
	if len(process.Queues) > 0 {
		c.readDependencies(rank, lengthen)
	}
	first, end := c.bounds.At(0).Time, c.bounds.At(c.bounds.Len()-1).Time
	for thread := range process.Threads {
		if thread > 0 && process.Queue(thread) == nil {
			continue
		}
		var busy trace.Span
		c.timeline.Open(int64(c.shard.Lanes.Main(rank)) + int64(thread))
		analysis.EachSpan(c.timeline, first, end, func(path analysis.LocalPath, from, to trace.Ticks) {
			if c.communicates[path] || path == 0 && thread > 0 {
				return
			}
			if from != busy.To {
				w.add(int64(thread), busy.From, busy.To, 1)
				busy.From = from
			}
			busy.To = to
		})
		w.add(int64(thread), busy.From, busy.To, 1)
	}
	c.sumTurns(process)
}

func isStream(process *trace.Process, thread int64) bool {
	queue := process.Queue(int(thread))
	return queue != nil && queue.Device != trace.OnHost
}

// readDependencies notes when the host's lanes were blocked. A queue has done a step's work once all that is left was launched later.
func (c *cutter) readDependencies(rank trace.Rank, lengthen bool) {
	s, w := c.shard, &c.lanes
	if w.dependencies == nil {
		w.dependencies = analysis.NewDependencyReader(s)
	}
	process, main := &s.Defs.Processes[rank], s.Lanes.Main(rank)
	// done counts the steps that each queue has been followed through, and infos describes those with a launch.
	done, infos := make([]int64, process.Threads), map[int64]analysis.LaneInfo{}
	finish := func(thread int64, launched, idle trace.Ticks) {
		for ; done[thread] < w.hostEnds.Len() && *w.hostEnds.At(done[thread]) <= launched; done[thread]++ {
			if bound := c.bounds.Edit(done[thread] + 1); idle > infos[thread].First {
				bound.Time = max(bound.Time, min(idle, infos[thread].End))
			}
		}
	}
	w.dependencies.Each(rank, func(_ int64, op *analysis.Op, d *analysis.Dependency) {
		if d == nil || d.Role.Readers() == 0 || s.Lanes.Rank(d.Lane) != rank {
			return
		}
		if !isStream(process, op.Thread) {
			w.add(op.Thread, op.Enter, min(d.Ready, op.Leave()), -1)
		}
		// The call of an idle queue lasts from the end of one piece of work to the start of the next.
		if lengthen && op.Path == 0 && process.Queue(int(op.Thread)) != nil && !isStream(process, s.Lanes.Thread(d.Lane)) {
			if _, known := infos[op.Thread]; !known {
				infos[op.Thread] = s.Info(main + trace.Lane(op.Thread))
			}
			finish(op.Thread, d.Ready, op.Enter)
		}
	})
	for thread := range infos {
		if timeline := c.timeline.Open(int64(main) + thread); timeline.Len() > 0 {
			finish(thread, analysis.WholeRun.To, timeline.At(timeline.Len()-1).Time)
		}
	}
}

func (c *cutter) sumTurns(process *trace.Process) {
	counts := make([]int64, process.Threads)
	var streams, hosts int
	now, step := instant{Time: c.bounds.At(0).Time}, int64(0)
	*c.bounds.Edit(0) = now
	advance := func(to trace.Ticks) {
		for step < c.lanes.hostEnds.Len() && to > now.Time {
			end := max(now.Time, c.bounds.At(step+1).Time)
			until := min(to, end)
			if streams > 0 {
				now.Work += until - now.Time
			} else if hosts > 0 {
				now.Work += max(0, min(until, *c.lanes.hostEnds.At(step))-now.Time)
			}
			if now.Time = until; until == end {
				step++
				*c.bounds.Edit(step) = now
			}
		}
	}
	c.lanes.turns.Drain(func(t *turn) {
		advance(t.Time)
		working, before := &hosts, counts[t.Thread]
		if isStream(process, t.Thread) {
			working = &streams
		}
		if counts[t.Thread] += t.By; before == 0 && t.By > 0 {
			*working++
		} else if before == 1 && t.By < 0 {
			*working--
		}
	})
	advance(analysis.WholeRun.To)
}
