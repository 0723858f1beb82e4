package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Lane follows one lane after another through its events. Units may read its exported fields.
type Lane struct {
	Paths *Paths
	// Rank has the lanes from Main on, and Info is that of its main lane so far.
	Rank trace.Rank
	Main trace.Lane
	Info *analysis.RankInfo

	scope    analysis.Scope
	queue    *recordQueue
	timeline *table.Writer[analysis.PathChange]
	unitOf   [256]uint8
	shortest trace.Ticks
	classic  bool
	// calls has an entry for each communication call on the stack.
	stack   trace.Stack[frame]
	calls   []openCall
	windows windowState
	sizes   *histograms
	// counters is nil for a trace without any.
	counters *counters
	// ends has the rank's threads that the run has to finish, each with its end.
	ends map[int64]trace.Ticks
	laneState
}

// laneState is the part of a Lane that starts afresh with each.
type laneState struct {
	Thread int64
	Path   analysis.LocalPath
	// Began is when the timeline does, which for a lane other than the main one may be before its first record.
	Began trace.Ticks
	// Taken counts the events so far, on a rank with several lanes. Continued is set if the first was the start of another lane's work.
	Taken     int64
	Continued bool

	// own is Info for the main lane.
	own *analysis.RankInfo
	// charged is how far the profile has come, and rows the length of the timeline.
	charged trace.Ticks
	rows    int64
	// queued is the length that the queue had at the start.
	queued int64
	// activeBefore and spentBefore are the time elapsed when the run began, and spent that of the run once it has ended.
	activeBefore       trace.Ticks
	spentBefore, spent analysis.Spent
	// lastEnter, lastLeave and lastPath are those of the communication call that returned last.
	lastEnter, lastLeave trace.Ticks
	lastPath             analysis.LocalPath
	// damaged is set if the lane's records break off before the recorder's did.
	damaged bool
	// ended is set once the lane has passed its bounds.
	bounds bounds
	ended  bool
}

type frame struct {
	path int32
	// continues marks a frame that Continue has opened.
	isCall, continues bool
}

type openCall struct {
	enter, collectiveBegin trace.Ticks
	row                    int64
	path                   analysis.LocalPath
	flags                  analysis.OpFlags
	// first and last are the call's records in the queue. first is -1 until it has one.
	first, last int64
	// role is Probes, ManagesHandle or MeetsNeighbours, or Init or Finalize for the main lane's first such call.
	role trace.Traits
}

func newLane(s *analysis.Shard, tr trace.Trace) *Lane {
	return &Lane{
		Paths: newPaths(tr, s.Scope.Phase), scope: s.Scope, queue: newRecordQueue(s), sizes: newHistograms(s),
		timeline: analysis.Timelines.Writer(s.Out, s.ToSelf()), shortest: trace.MaxTicks, classic: s.Classic, windows: windowState{longGap: trace.MaxTicks},
		ends: map[int64]trace.Ticks{},
	}
}

func (l *Lane) startRank(rank trace.Rank, main trace.Lane, threads int) {
	l.Rank, l.Main, l.Info = rank, main, &analysis.RankInfo{}
	l.Paths.startRank()
	clear(l.ends)
	l.queue.startRank(rank, main, threads)
}

func (l *Lane) start(thread int64) {
	l.laneState = laneState{Thread: thread, own: l.Info, queued: l.queue.records.Len()}
	if thread > 0 {
		l.own = &analysis.RankInfo{}
	}
	l.stack.Reset(frame{})
}

// begin starts the timeline at the time of the first record.
func (l *Lane) begin(first trace.Ticks) {
	if l.bounds.starts {
		first = min(first, l.bounds.From) // Another of the rank's lanes was being recorded already.
	}
	if l.Began = first; l.Info.Recorded {
		l.Began = min(first, l.Info.First)
	}
	*l.own = analysis.RankInfo{Recorded: true, First: first, InitEnter: first, Start: first, Last: l.Began}
	l.charged = l.scope.Clip(l.Began)
	l.timeline.Start(int64(l.Main) + l.Thread)
	l.change(l.Began, 0)
}

func (l *Lane) consume(events []trace.Event) {
	for i := range events {
		switch e := &events[i]; e.Kind {
		case trace.Enter:
			l.enter(e.Time, e.Region)
		case trace.Leave:
			for range l.stack.Closes(e.Region) {
				l.pop(e.Time)
			}
		default:
			if e.UsesFile() {
				l.useFile(e)
			} else {
				l.communicate(e)
			}
		}
	}
	l.own.Last = events[len(events)-1].Time
}

// finish closes what is still open at the last record.
func (l *Lane) finish() {
	last := l.own.Last
	l.own.Unreturned = l.unreturned()
	l.CloseTo(0, last)
	l.change(last, 0)
	if l.bounds.starts && !l.own.Finalizes {
		l.missRun()
	} else if !l.own.Finalizes && !l.ended {
		if l.endRun(last); l.lastLeave == last && !l.bounds.ends {
			l.own.Stuck = l.scope.Overlap(l.lastEnter, l.lastLeave)
		}
	}
}

// unreturned finds the call that the records end in. A recorder either leaves it open, or closes it together with all its callers.
func (l *Lane) unreturned() *analysis.UnreturnedCall {
	switch path := l.Paths.ID(l.lastPath); {
	case l.damaged || !l.own.Initialises:
	case len(l.calls) > 0:
		return &analysis.UnreturnedCall{Enter: l.calls[0].enter, Path: l.Paths.ID(l.calls[0].path)}
	case l.lastLeave == l.own.Last && l.stack.Depth() == 0 && l.Paths.tree[path].Parent > 0:
		return &analysis.UnreturnedCall{Enter: l.lastEnter, Path: path}
	}
	return nil
}

// First is the time of the lane's first record.
func (l *Lane) First() trace.Ticks { return l.own.First }

// Latest is the time of the last event that the lane has taken, or else Began.
func (l *Lane) Latest() trace.Ticks { return l.own.Last }

// Depth is the number of open regions.
func (l *Lane) Depth() int { return l.stack.Depth() }

// Operations counts the lane's so far, on a rank with several lanes.
func (l *Lane) Operations() int64 { return l.queue.records.Len() - l.queued }

// Row is the timeline's latest.
func (l *Lane) Row() int64 { return l.rows - 1 }

// Mark returns a call of no length at a time, which is not before Latest.
func (l *Lane) Mark(at trace.Ticks) analysis.Call {
	l.change(at, l.Path)
	return analysis.Call{Enter: at, Row: l.Row()}
}

// Continue opens a frame in which call paths go on from one of another lane. Only CloseTo, or a Leave of an outer region, closes it.
func (l *Lane) Continue(at trace.Ticks, from analysis.LocalPath) {
	l.Continued = l.Continued || l.Taken == 0
	l.change(at, from)
	l.stack.Enter(trace.NoRegion, frame{path: int32(from), continues: true})
}

// Continues reports whether the frame just beyond a depth is one that Continue has opened.
func (l *Lane) Continues(depth int) bool { return depth < l.Depth() && l.stack.At(depth+1).continues }

// CloseTo closes the regions beyond a depth.
func (l *Lane) CloseTo(depth int, at trace.Ticks) {
	for l.stack.Depth() > depth {
		l.pop(at)
	}
}

func (l *Lane) change(at trace.Ticks, path analysis.LocalPath) {
	if l.counters != nil {
		l.counters.advance(at)
	}
	clipped := l.scope.Clip(at)
	l.Paths.nodes[l.Path].time += clipped - l.charged
	l.charged, l.Path = clipped, path
	l.rows++
	*l.timeline.Add() = analysis.PathChange{Time: at, Path: path}
}

func (l *Lane) enter(at trace.Ticks, region trace.RegionID) {
	path := l.Paths.child(l.Path, region)
	l.change(at, path)
	node := &l.Paths.nodes[path]
	if l.scope.Holds(at) {
		node.visits++
	}
	isCall := node.traits.Has(trace.Communication)
	l.stack.Enter(region, frame{path: int32(path), isCall: isCall})
	if isCall {
		l.openCall(at, node.traits)
	}
}

func (l *Lane) pop(at trace.Ticks) {
	isCall := l.stack.Top().isCall
	l.stack.Pop()
	l.change(at, analysis.LocalPath(l.stack.Top().path))
	if isCall {
		l.closeCall(at)
	}
}

func (l *Lane) endRun(at trace.Ticks) {
	active, spent := l.Paths.elapsed()
	spent.Add(l.spentBefore, -1)
	l.own.End, l.own.Active, l.own.Useful, l.spent = at, active-l.activeBefore, spent.Sum(), spent
}
