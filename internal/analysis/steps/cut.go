package steps

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Cuts is what Cut tells the coordinator of a shard, or once merged, of the run.
type Cuts struct {
	// Ranks counts those with records on their main lane, and Marked those that have the loop's marks. The others follow a witness's times.
	Ranks, Marked int
	// MostWork is the greatest that a rank did in the steps in scope, and Work that of all.
	MostWork, Work trace.Ticks
}

// Merge adds another shard. The order has no effect.
func (c *Cuts) Merge(other Cuts) {
	c.Ranks, c.Marked, c.MostWork, c.Work = c.Ranks+other.Ranks, c.Marked+other.Marked, max(c.MostWork, other.MostWork), c.Work+other.Work
}

// pathTime is some of a call path's own time.
type pathTime struct {
	Path analysis.PathID
	Time trace.Ticks
}

// Shared reports whether enough ranks have the loop for it to be the run's.
func (c *Cuts) Shared() bool { return c.Marked > 0 && 4*c.Marked >= c.Ranks }

// partial is a step on some ranks. From and To are the latest among those with marks.
type partial struct {
	From, To       trace.Ticks
	Work, MostWork trace.Ticks
	Slowest        trace.Rank
}

var noRanks = partial{From: -2 * trace.MaxTicks, To: -2 * trace.MaxTicks, MostWork: -1}

func (p *partial) merge(other *partial) {
	p.From, p.To, p.Work = max(p.From, other.From), max(p.To, other.To), p.Work+other.Work
	if other.MostWork > p.MostWork || other.MostWork == p.MostWork && other.Slowest < p.Slowest {
		p.MostWork, p.Slowest = other.MostWork, other.Slowest
	}
}

// instant is a time on a lane, with its work until then.
type instant struct{ Time, Work trace.Ticks }

// visit is one of the marker. Free is when the lane last left a communication call, or the marker.
type visit struct{ Enter, Free instant }

// life runs from a call path's first use to the end of its last. time is its own.
type life struct{ from, to, time trace.Ticks }

type cutter struct {
	*localPaths
	shard    *analysis.Shard
	cuts     Cuts
	timeline *table.Table[analysis.PathChange]
	marks    table.Cursor[mark]
	out      *table.Writer[trace.Ticks]
	steps    *table.Spill[partial]
	// outside is indexed by analysis.PathID.
	outside []trace.Ticks

	// The rest is of the rank at hand. lives is indexed by local path.
	run    analysis.LaneInfo
	lives  []life
	visits *table.Spill[visit]
	bounds *table.Spill[instant]
	lanes  lanesWork
}

// Cut divides the time of the shard's ranks into the loop's steps.
func Cut(s *analysis.Shard, loop *Loop) Cuts {
	c := &cutter{
		localPaths: newLocalPaths(s), shard: s, outside: make([]trace.Ticks, len(s.Tree)),
		timeline: analysis.Timelines.Table(s.In), marks: marks.Cursor(s.In, 0),
		out: Bounds.Writer(s.Out, s.ToSelf()), steps: table.NewSpill[partial](s.WS), visits: table.NewSpill[visit](s.WS), bounds: table.NewSpill[instant](s.WS),
	}
	for range loop.Count() {
		*c.steps.Add() = noRanks
	}
	for _, rank := range s.Ranks {
		s.WS.Poll()
		c.cutRank(rank, loop)
	}
	out := partials.StreamWriter(s.Out, s.ToCentral(), streamBytes(s))
	for i := range c.steps.Len() {
		*out.Add() = *c.steps.At(i)
	}
	times := outside.Writer(s.Out, s.ToCentral())
	for path, time := range c.outside {
		if time > 0 {
			*times.Add() = pathTime{analysis.PathID(path), time}
		}
	}
	return c.cuts
}

func streamBytes(s *analysis.Shard) int64 { return s.WS.Memory() / 4 / int64(s.Count) }

func (c *cutter) cutRank(rank trace.Rank, loop *Loop) {
	main := c.shard.Lanes.Main(rank)
	if c.timeline.Open(int64(main)).Len() == 0 {
		return
	}
	c.run = c.shard.Info(main)
	c.open(c.shard, rank)
	c.bounds.Reset()
	named, marked := loop.Markers[0].Named, false
	if named {
		marked = c.followNamed(rank, &loop.Markers[0])
	}
	for i := 0; i < len(loop.Markers) && !marked && !named; i++ {
		marked = c.followMarks(&loop.Markers[i])
	}
	if c.cuts.Ranks++; marked {
		c.cuts.Marked++
	} else if !named {
		c.followTimes(&loop.Markers[0])
	}
	if named || c.shard.Lanes.HasQueues(main) {
		c.measureLanes(rank, named && marked)
	}
	c.addSteps(rank, marked)
	first, end := c.bounds.At(0).Time, c.bounds.At(c.bounds.Len()-1).Time
	for thread := range c.shard.Lanes.Threads(rank) {
		charge := func(path analysis.LocalPath, from, to trace.Ticks) {
			// Outside every region, another thread is idle.
			if time := c.shard.InScope(c.ids[path], from, to); time > 0 && (path > 0 || thread == 0) {
				c.outside[c.ids[path]] += time
			}
		}
		c.timeline.Open(int64(main) + int64(thread))
		analysis.EachSpan(c.timeline, analysis.WholeRun.From, first, charge)
		analysis.EachSpan(c.timeline, end, analysis.WholeRun.To, charge)
	}
}

// followMarks finds the bounds, if the rank visits the marker as the witness does. With more or fewer partners, it may do so in proportion.
func (c *cutter) followMarks(m *Marker) bool {
	path, has := c.find(m.Path)
	if !has {
		return false
	}
	c.readVisits(path)
	visits := c.visits.Len()
	common := gcd(visits, m.Visits)
	// own gives the rank's visit for the next mark, or -1.
	own := func() int64 {
		visit := c.marks.Take(1)[0].Visit
		switch {
		case visits == m.Visits:
			return visit
		case visits < m.Steps || visit%(m.Visits/common) != 0:
			return -1
		}
		return visit / (m.Visits / common) * (visits / common)
	}
	var e edges
	c.marks.Open(m.Table)
	for range m.Steps {
		i := own()
		if i < 0 {
			return false
		}
		e.add(c.visits.At(i))
	}
	first, end, workComesFirst := c.ends(&e, path, m.Collective)
	c.marks.Open(m.Table)
	for range m.Steps {
		if v := c.visits.At(own()); workComesFirst {
			*c.bounds.Add() = v.Free
		} else {
			*c.bounds.Add() = v.Enter
		}
	}
	*c.bounds.Edit(0), *c.bounds.Add() = first, end
	return true
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (c *cutter) readVisits(marker analysis.LocalPath) {
	c.visits.Reset()
	c.lives = c.lives[:0]
	for range c.ids {
		c.lives = append(c.lives, life{from: analysis.WholeRun.To, to: analysis.WholeRun.From})
	}
	previous, lives, communicates := *c.timeline.At(0), c.lives, c.communicates
	var work trace.Ticks
	free := instant{Time: previous.Time}
	for block := range c.timeline.Blocks() {
		for _, now := range c.timeline.Block(block) {
			l := &lives[previous.Path]
			if l.from, l.to, l.time = min(l.from, previous.Time), now.Time, l.time+now.Time-previous.Time; communicates[previous.Path] {
				free = instant{now.Time, work}
			} else if work += now.Time - previous.Time; previous.Path == marker && now.Path < marker {
				free = instant{now.Time, work}
			}
			if now.Path == marker && c.enters(previous.Path, marker) {
				*c.visits.Add() = visit{instant{now.Time, work}, free}
			}
			previous = now
		}
	}
}

// edges is what the marks say about the two ends of the loop. A gap is the work just before a mark, other than the first.
type edges struct {
	first, last                   visit
	count                         int64
	longestStep, longestGap, gaps trace.Ticks
}

func (e *edges) add(v *visit) {
	if e.count++; e.count == 1 {
		e.first = *v
	} else {
		gap := v.Enter.Time - v.Free.Time
		e.longestStep, e.longestGap, e.gaps = max(e.longestStep, v.Enter.Time-e.last.Enter.Time), max(e.longestGap, gap), e.gaps+gap
	}
	e.last = *v
}

// ends finds where the first step begins and the last ends, and whether a step works before its mark or after.
//
// The gap between two steps' calls belongs to one or the other. At the loop's ends it shows which: a gap's worth of the
// loop's code comes before the first mark, or after the last call. Call paths that the loop never uses bound both.
func (c *cutter) ends(e *edges, marker analysis.LocalPath, collective bool) (first, end instant, workComesFirst bool) {
	first, end = e.first.Enter, e.last.Enter
	gap, step := e.gaps/trace.Ticks(e.count-1), (end.Time-first.Time)/trace.Ticks(e.count-1)
	from, to := max(e.first.Free.Time, c.run.Start), min(end.Time+e.longestStep+step/2, c.run.End)
	for path, l := range c.lives {
		switch {
		case l.from > l.to:
		case !c.communicates[path] && 2*l.time < e.longestStep:
			// A sample may catch any short function for the first or the last time.
		case !c.communicates[marker] && c.isUnder(analysis.LocalPath(path), marker):
		case l.to <= first.Time:
			from = max(from, l.to)
		case l.from > end.Time:
			to = min(to, l.from)
		}
	}
	free := end.Time
	analysis.EachSpan(c.timeline, end.Time, to, func(path analysis.LocalPath, _, until trace.Ticks) {
		if c.communicates[path] || path == marker {
			free = until
		}
	})
	before, after := min(max(0, first.Time-from), e.longestGap), min(max(0, to-free), e.longestGap)
	// The last step may make further calls, which split its gap.
	trailing := c.moved(end, free+after).Work - end.Work - (end.Work-first.Work-e.gaps)/trace.Ticks(e.count-1)
	leads, trails := min(before, gap), min(max(after, trailing), gap)
	// If either could be the whole gap, the other is start-up or shut-down. A collective mostly ends a step, and an exchange begins one.
	if workComesFirst = c.communicates[marker] && (leads > 2*trails || collective && 2*leads >= trails); workComesFirst {
		after = min(after, max(0, gap-before))
	} else {
		before = min(before, max(0, gap-after))
	}
	return instant{first.Time - before, first.Work - before}, c.moved(end, free+after), workComesFirst
}

func (c *cutter) isUnder(path, outer analysis.LocalPath) bool {
	for path > outer {
		path = c.parent[path]
	}
	return path == outer
}

// moved is a later instant.
func (c *cutter) moved(at instant, to trace.Ticks) instant {
	analysis.EachSpan(c.timeline, at.Time, to, func(path analysis.LocalPath, from, until trace.Ticks) {
		if !c.communicates[path] {
			at.Work += until - from
		}
	})
	return instant{to, at.Work}
}

// followTimes cuts a rank when the witness came to its marks.
func (c *cutter) followTimes(m *Marker) {
	c.marks.Open(m.Table)
	at := instant{Time: c.marks.Peek().Time}
	first := at.Time
	for range m.Steps {
		at = c.moved(at, c.marks.Take(1)[0].Time)
		*c.bounds.Add() = at
	}
	*c.bounds.Add() = c.moved(at, max(at.Time, min(at.Time+(at.Time-first)/trace.Ticks(m.Steps-1), c.run.End)))
}

func (c *cutter) addSteps(rank trace.Rank, marked bool) {
	c.out.Start(int64(rank))
	from := *c.bounds.At(0)
	*c.out.Add() = from.Time
	var inScope trace.Ticks
	for i := range c.steps.Len() {
		to, step := *c.bounds.At(i + 1), noRanks
		if step.Work, step.MostWork, step.Slowest = to.Work-from.Work, to.Work-from.Work, rank; marked {
			step.From, step.To = from.Time, to.Time
		}
		if c.steps.Edit(i).merge(&step); c.shard.Scope.Holds((from.Time + to.Time) / 2) {
			inScope += step.Work
		}
		*c.out.Add(), from = to.Time, to
	}
	c.cuts.Work, c.cuts.MostWork = c.cuts.Work+inScope, max(c.cuts.MostWork, inScope)
}
