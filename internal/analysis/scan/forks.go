package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// fork is one execution of a parallel region, as the first of its threads to be scanned saw it.
type fork struct {
	From, To trace.Ticks
	// Base is the whole call path that forked it, and Outer that of thread 0's fork around it, or noPath.
	Base, Outer analysis.LocalPath
	// Next is the number of the team's next fork.
	Next int64
}

const (
	noFork = -1
	noPath = -1
)

// forkChain links the forks of one team. next is the one that the thread at hand comes to next.
type forkChain struct{ first, last, next int64 }

// teamFrame is a team that the thread is in.
type teamFrame struct {
	fork        int64
	base, outer analysis.LocalPath
	// leads is set for the thread that describes the fork.
	leads bool
	size  int64
	// depth is the length of the thread's stack at begin.
	depth int
	begin trace.Ticks
	// ownTime is that in the parallel region itself.
	ownTime trace.Ticks
	// barriers counts those reached so far, and workBefore is the thread's work when it left the last.
	barriers   int64
	workBefore trace.Ticks
	// visit is the barrier at barrierDepth on the stack, unless that is 0.
	visit        arrival
	barrierDepth int
}

// waiting reports whether the thread is in a barrier, and has done nothing else there yet.
func (f *teamFrame) waiting() bool { return f.barrierDepth > 0 && f.visit.Interrupted == 0 }

func (s *teamScanner) follow(e *trace.Event) {
	switch e.Kind {
	case trace.Fork:
		s.managing, s.forkedAt, s.joining = true, s.now, noFork
	case trace.TeamBegin:
		s.beginTeam(e.Request, int64(e.Tag))
	case trace.TeamEnd:
		if len(s.frames) > 0 {
			s.endTeam()
		}
	case trace.Join:
		if s.joining != noFork {
			s.forks.Edit(s.joining).To = s.now
		}
		s.managing, s.joining = false, noFork
	case trace.Acquire:
		s.acquire(e)
	case trace.Release:
		s.holding = false
		s.syncs.addLockUse(e, lockUse{Thread: s.thread.thread, From: s.now, To: s.now, Metric: released})
	}
}

// fullPath is the thread's call path, continued from the one that forked its team.
func (s *teamScanner) fullPath() analysis.LocalPath {
	if s.thread.thread == 0 || len(s.frames) == 0 {
		return s.thread.path
	}
	team, stack := &s.frames[len(s.frames)-1], s.thread.stack
	path := team.base
	for _, open := range stack[min(team.depth, len(stack)):] {
		path = s.paths.child(path, open.region)
	}
	return path
}

func (s *teamScanner) beginTeam(id uint64, size int64) {
	team := teamFrame{size: size, depth: len(s.thread.stack), begin: s.now, workBefore: s.work}
	chain := s.chain(id)
	// Many threads may each form a team of one under the same id.
	if team.fork = chain.next; team.fork == noFork || size == 1 {
		team.fork, team.leads = s.describeFork(chain), true
	}
	row := s.forks.At(team.fork)
	chain.next, team.base, team.outer = row.Next, row.Base, row.Outer
	s.isWorker = s.isWorker || s.thread.thread > 0 && team.outer != noPath
	s.frames, s.managing, s.joining = append(s.frames, team), false, noFork
}

func (s *teamScanner) chain(id uint64) *forkChain {
	i := s.teams.Get(int64(id))
	if i < 0 {
		i = int64(len(s.chains))
		s.teams.Put(int64(id), i)
		s.chains = append(s.chains, forkChain{noFork, noFork, noFork})
	}
	return &s.chains[i]
}

func (s *teamScanner) describeFork(chain *forkChain) int64 {
	row := fork{From: s.now, To: s.now, Base: s.fullPath(), Outer: noPath, Next: noFork}
	if s.managing && s.joining == noFork {
		row.From = s.forkedAt
	}
	if len(s.frames) > 0 {
		row.Outer = s.frames[0].outer
	} else if s.thread.thread == 0 {
		row.Outer = row.Base
	}
	number := s.forks.Len()
	*s.forks.Add() = row
	if chain.last == noFork {
		chain.first = number
	} else {
		s.forks.Edit(chain.last).Next = number
	}
	chain.last = number
	return number
}

func (s *teamScanner) endTeam() {
	team := s.frames[len(s.frames)-1]
	s.frames = s.frames[:len(s.frames)-1]
	// A recorder that leaves out even the closing barrier hides all waiting in the region's own time.
	if team.barriers > 0 || team.size == 1 {
		s.facts.Explained += team.ownTime
	}
	if team.leads {
		row := s.forks.Edit(team.fork)
		// Only a thread that recorded its fork will record a join.
		row.To, s.managing, s.joining = s.now, row.From < team.begin, team.fork
	}
	row := *s.forks.At(team.fork)
	if len(s.frames) > 0 || s.thread.thread == 0 {
		return
	}
	s.overhead.add(row.Base, s.run.Overlap(row.From, team.begin)+s.run.Overlap(s.now, row.To))
	if row.Outer != noPath {
		s.present.add(row.Outer, s.run.Overlap(row.From, row.To))
	}
}

// trackBarrier is called whenever the call path has changed.
func (s *teamScanner) trackBarrier(entered bool) {
	if len(s.frames) == 0 {
		return
	}
	team, depth := &s.frames[len(s.frames)-1], len(s.thread.stack)
	construct := s.regionAt(s.thread.path).Construct
	switch {
	case depth < team.barrierDepth:
		if team.waiting() {
			team.visit.To = s.now
		}
		s.syncs.addArrival(&team.visit)
		team.barrierDepth, team.workBefore = 0, s.work
	case !entered:
	case team.waiting() && !construct.IsBarrier():
		team.visit.To, team.visit.Interrupted = s.now, 1
	case team.barrierDepth == 0 && construct.IsBarrier():
		team.visit = arrival{
			Fork: team.fork, Barrier: team.barriers, Size: team.size, From: s.now, Work: s.work - team.workBefore,
			Thread: s.thread.thread, Path: s.fullPath(), OwnPath: s.thread.path,
		}
		team.barrierDepth = depth
		team.barriers++
	}
}

func (s *teamScanner) acquire(e *trace.Event) {
	region := s.regionAt(s.thread.path)
	if len(s.frames) == 0 || s.managing || !region.Construct.TakesLock() || s.granted&s.depthBit() != 0 {
		return
	}
	s.granted, s.holding = s.granted|s.depthBit(), true
	s.facts.Explained += s.recorded(s.thread.path, s.moved, s.now)
	s.syncs.addLockUse(e, lockUse{Thread: s.thread.thread, From: s.moved, To: s.now, Path: s.fullPath(), Metric: waitMetrics[region.Construct]})
}
