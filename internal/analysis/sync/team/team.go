// Package team is the unit of teams of threads, as docs/openmp.md defines them: forks, joins,
// barriers and locks, and the time that threads lose in between.
//
// The lanes come one after another, the main one first. The first to reach a parallel region leads it,
// and describes it for the rest. Once all are read, their operations are brought together in groups.
package team

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Kind is what the scan does with teams. A trace that defines no parallel region is spared the cost.
var Kind = scan.Kind{
	Writes: table.Topics{analysis.TeamMembers},
	New: func(e *scan.Env) scan.Unit {
		if !slices.ContainsFunc(e.Shard.Defs.Regions, func(r trace.Region) bool { return r.Construct == trace.Parallel }) {
			return nil
		}
		trace.WithTeams(e.Reader)
		s := e.Shard
		return &unit{
			Env: e, regions: table.NewSpill[parallelRegion](s.WS), arrivals: table.NewSorter[arrival](s.WS), locks: table.NewSorter[arrival](s.WS),
			members: table.NewSorter[int64](s.WS), out: analysis.TeamMembers.Writer(s.Out, s.ToSelf()),
		}
	},
}

type unit struct {
	*scan.Env
	// regions holds the rank's parallel regions. index takes a team's id to its place in teams.
	regions *table.Spill[parallelRegion]
	index   flatmap.Map
	teams   []team
	// arrivals holds the rank's operations at forks, joins and barriers, and locks those at locks.
	arrivals, locks *table.Sorter[arrival]
	group           []arrival
	members         *table.Sorter[int64]
	out             *table.Writer[int64]

	rankLosses
	laneState
}

// parallelRegion is one execution of a parallel construct, as its leader saw it.
type parallelRegion struct {
	// From is the fork, and To the join if Joined is 1, or else the leader's end.
	From, To trace.Ticks
	Joined   int64
	// Base is the call path that forked it, and Outer that of the main lane's fork around it, or noPath.
	Base, Outer analysis.LocalPath
	// Next is the number of the team's next region.
	Next int64
}

const (
	noRegion = -1
	noPath   = -1
)

// team links the regions with one id. next is the one that the lane at hand comes to next.
type team struct {
	first, last, next int64
	// listed is one more than the last thread that is known as a member.
	listed int64
}

// laneState is the part of a unit that starts afresh with each lane.
type laneState struct {
	laneLosses
	// moved is the call, of no length, at which the call path last changed. from is the path before the event at hand.
	moved  analysis.Call
	from   analysis.LocalPath
	frames []frame
	// forking is set from a Fork until the next event of teams. joining is set from the leader's end of ended until its Join.
	forking, joining bool
	fork             analysis.Call
	// ended is the region that the lane left last, at end, with its endedWith-th event.
	ended     frame
	end       analysis.Call
	endPath   analysis.LocalPath
	endedWith int64
	// granted has the depthBit of each open construct that has got its lock. holding lasts from then to a release.
	granted uint64
	holding bool
	// isMember is set once another lane has forked this one.
	isMember bool
}

// frame is a parallel region that the lane is in.
type frame struct {
	region, team int64
	base, outer  analysis.LocalPath
	// forked is set for a leader that recorded its fork.
	leads, forked bool
	size          int64
	// depth is that of the lane's stack before begin.
	depth int
	begin trace.Ticks
	// ownTime is that in the parallel construct itself.
	ownTime trace.Ticks
	// barriers counts those reached so far, and workBefore is the lane's work when it left the last.
	barriers   int64
	workBefore trace.Ticks
	// The lane is in the barrier at barrierDepth on the stack, unless that is 0. It has been waiting there since arrived.
	barrierDepth int
	barrier      analysis.LocalPath
	arrived      analysis.Call
}

// The groups of a parallel region are numbered: its fork, its join, and then its barriers.
const (
	forkGroup = iota
	joinGroup
	firstBarrier
)

// arrive adds the lane's operation in one of a region's groups, with a call that lasts until now. A barrier's has the kind Leave.
func (u *unit) arrive(kind trace.Kind, at trace.Ticks, f *frame, group int64, call analysis.Call, path analysis.LocalPath) {
	if f.size != 1 {
		call.Length = u.now - call.Enter
		r := u.AddOperation(kind, at, call, path)
		r.Request, r.Peer, r.Bytes, r.Received = uint64(f.region<<32|group), int32(f.team), f.size, int64(u.work-f.workBefore)
	}
}

func (u *unit) Before(e *trace.Event) {
	if u.Taken == 0 {
		u.startLane(e.Time)
	}
	u.advance(e.Time)
	switch e.Kind {
	case trace.Fork:
		u.forking, u.joining, u.fork = true, false, u.Mark(u.now)
	case trace.TeamBegin:
		u.beginRegion(e.Request, int64(e.Tag))
	case trace.TeamEnd:
		if len(u.frames) > 0 {
			u.endRegion()
		}
	case trace.Join:
		u.join()
	case trace.Acquire:
		u.acquire(e)
	case trace.Release:
		u.holding = false
		u.AddOperation(trace.Release, u.now, u.Mark(u.now), u.Path).Request = lockKey(e)
	default:
	}
	u.from = u.Path
}

func (u *unit) After(e *trace.Event) {
	if u.Thread == 0 {
		u.noteRun()
	}
	if u.Path != u.from {
		if u.moved = (analysis.Call{Enter: u.now, Row: u.Row()}); e.Kind == trace.Enter {
			u.granted &^= u.depthBit()
		}
		u.trackBarrier(e.Kind == trace.Enter)
	}
}

func (u *unit) startLane(first trace.Ticks) {
	u.laneState = laneState{frames: u.frames[:0], moved: analysis.Call{Enter: u.Began}, endedWith: -2}
	if u.now = first; u.run == (analysis.Scope{}) {
		u.run = u.Shard.Scope
	}
	for i := range u.teams {
		u.teams[i].next = u.teams[i].first
	}
}

func (u *unit) depthBit() uint64 { return 1 << (u.Depth() % 64) }

func (u *unit) beginRegion(id uint64, size int64) {
	f := frame{team: u.index.Get(int64(id)), size: size, depth: u.Depth(), begin: u.now, workBefore: u.work}
	if f.team < 0 {
		f.team = int64(len(u.teams))
		u.index.Put(int64(id), f.team)
		u.teams = append(u.teams, team{first: noRegion, last: noRegion, next: noRegion})
	}
	t := &u.teams[f.team]
	// Many threads may each form a team of one under the same id.
	if f.region, f.leads = t.next, t.next == noRegion || size == 1; f.leads {
		if f.forked = u.forking; !f.forked {
			u.fork = u.Mark(u.now)
		}
		f.region = u.describeRegion(t)
		u.arrive(trace.Fork, u.fork.Enter, &f, forkGroup, u.fork, u.Path)
	}
	region := *u.regions.At(f.region)
	if t.next, f.base, f.outer = region.Next, region.Base, region.Outer; !f.leads {
		u.takePart(&f, &region)
	}
	if size != 1 && t.listed <= u.Thread {
		t.listed, *u.members.Add() = u.Thread+1, partyOf(f.team).MemberKey(u.Thread)
	}
	u.isWorker = u.isWorker || u.Thread > 0 && f.outer != noPath
	u.frames, u.forking, u.joining = append(u.frames, f), false, false
}

func partyOf(team int64) analysis.Party { return analysis.TeamParty(1 + team) }

func (u *unit) describeRegion(t *team) int64 {
	region := parallelRegion{From: u.fork.Enter, To: u.now, Base: u.Path, Outer: noPath, Next: noRegion}
	if len(u.frames) > 0 {
		region.Outer = u.frames[0].outer
	} else if u.Thread == 0 {
		region.Outer = region.Base
	}
	number := u.regions.Len()
	*u.regions.Add() = region
	if t.last == noRegion {
		t.first = number
	} else {
		u.regions.Edit(t.last).Next = number
	}
	t.last = number
	return number
}

// takePart has the lane idle until the fork, and then go on from the leader's call path.
func (u *unit) takePart(f *frame, region *parallelRegion) {
	idle := u.Mark(u.Latest())
	if u.endedWith == u.Taken-1 {
		// Some runtimes tell of a member's end only when they wake it again.
		if last := u.regions.At(u.ended.region); last.Joined != 0 {
			idle.Enter = min(idle.Enter, last.To)
		}
	}
	u.arrive(trace.TeamBegin, u.now, f, forkGroup, idle, u.Path)
	from := min(max(region.From, u.Latest()), u.now)
	u.Continue(from, f.base)
	if u.moved = (analysis.Call{Enter: from, Row: u.Row()}); !u.isMember {
		u.isMember, *u.members.Add() = true, analysis.Workers.MemberKey(u.Thread)
	}
}

func (u *unit) endRegion() {
	f := u.frames[len(u.frames)-1]
	u.frames = u.frames[:len(u.frames)-1]
	if !f.leads && u.Continues(f.depth) {
		u.CloseTo(f.depth, u.now)
		u.moved = analysis.Call{Enter: u.now, Row: u.Row()}
	}
	u.ended, u.end, u.endPath, u.endedWith, u.forking = f, u.Mark(u.now), u.Path, u.Taken, false
	region := u.regions.Edit(f.region)
	// Only a lane that recorded its fork will record a join.
	if u.joining = f.leads && f.forked; f.leads {
		region.To = u.now
	} else if region.Joined != 0 && u.now <= region.To {
		u.arrive(trace.TeamEnd, u.now, &f, joinGroup, u.end, u.Path)
	}
	u.accountRegion(&f, u.regions.At(f.region))
}

func (u *unit) join() {
	if u.joining {
		region := u.regions.Edit(u.ended.region)
		region.To, region.Joined = u.now, 1
		u.arrive(trace.Join, u.now, &u.ended, joinGroup, u.end, u.endPath)
	}
	u.forking, u.joining = false, false
}

// trackBarrier is called whenever an Enter or a Leave has changed the call path.
func (u *unit) trackBarrier(entered bool) {
	if len(u.frames) == 0 {
		return
	}
	f, inBarrier := &u.frames[len(u.frames)-1], u.Paths.Region(u.Path).Construct.IsBarrier()
	switch {
	case u.Depth() < f.barrierDepth:
		u.arrive(trace.Leave, u.now, f, firstBarrier+f.barriers-1, f.arrived, f.barrier)
		f.barrierDepth, f.workBefore = 0, u.work
	case !inBarrier:
	case f.barrierDepth == 0 && entered:
		f.barrierDepth, f.barrier, f.arrived = u.Depth(), u.Path, u.moved
		f.barriers++
	case f.barrierDepth > 0 && !entered && !u.Paths.Region(u.from).Construct.IsBarrier():
		// The lane ran a task in the barrier, and waits only from its end.
		f.arrived = u.moved
	}
}

func lockKey(e *trace.Event) uint64 { return e.Request<<32 | uint64(e.Tag) }

func (u *unit) acquire(e *trace.Event) {
	if len(u.frames) == 0 || u.forking || u.joining || !u.Paths.Region(u.Path).Construct.TakesLock() || u.granted&u.depthBit() != 0 {
		return
	}
	u.granted, u.holding = u.granted|u.depthBit(), true
	u.infos.Explained += u.recorded(u.Path, u.moved.Enter, u.now)
	call := analysis.Call{Enter: u.moved.Enter, Length: u.now - u.moved.Enter, Row: u.moved.Row}
	u.AddOperation(trace.Acquire, u.now, call, u.Path).Request = lockKey(e)
}

func (u *unit) EndLane() {
	for len(u.frames) > 0 {
		u.endRegion()
	}
	u.accountLane()
}

func (u *unit) EndRank() {
	if u.regions.Len() > 0 {
		u.settle()
		u.Info.Teams = u.infos
		u.out.Start(int64(u.Rank))
		u.members.Drain(func(key *int64) { *u.out.Add() = *key })
	}
	u.locks.Drain(func(*arrival) {})
	u.regions.Reset()
	u.index.Clear()
	u.teams, u.rankLosses = u.teams[:0], rankLosses{}
}
