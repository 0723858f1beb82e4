package scan

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// teamScanner follows the teams of a rank with several threads, as docs/openmp.md defines them.
// It feeds the threadScanner one event at a time, and looks at where that has got to.
//
// The threads come one after another, thread 0 first. The first to reach a parallel region
// describes it for the rest, and arrivals at barriers and locks are compared once all are read.
type teamScanner struct {
	thread *threadScanner
	paths  *pathIndex
	ledger *analysis.Ledger
	syncs  *syncLog

	// forks holds the rank's parallel regions. teams takes a team's id to its index in chains.
	forks  *table.Spill[fork]
	teams  flatmap.Map
	chains []forkChain

	rank  trace.Rank
	facts analysis.TeamFacts
	// run is the job's window, cut to thread 0's run as far as that is known.
	run analysis.Scope
	// alone and forked are thread 0's time outside parallel regions, and inside by where it forked them.
	alone, forked byPath

	teamThread
}

// teamThread is the part of a teamScanner that starts afresh with each thread.
type teamThread struct {
	// now is how far time has been accounted for, and moved when the call path last changed.
	now, moved trace.Ticks
	started    bool
	// runStart is the start of the run that the sums so far assume.
	runStart trace.Ticks
	frames   []teamFrame
	// managing is set from a Fork to its TeamBegin, and from the TeamEnd to the Join, which ends the fork with the number joining.
	managing bool
	forkedAt trace.Ticks
	joining  int64
	// granted has the depthBit of each open construct that has got its lock. holding lasts from then to a release.
	granted uint64
	holding bool
	// isWorker is set once the thread has been in a team that goes back to thread 0.
	isWorker bool
	// work is the time so far in code that the team's threads could share differently.
	useful, work trace.Ticks
	// present is the time in parallel regions, by where thread 0 forked them.
	overhead, present byPath
}

// byPath is indexed by analysis.LocalPath, and grows as needed.
type byPath []trace.Ticks

func (b *byPath) add(path analysis.LocalPath, time trace.Ticks) {
	for int(path) >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[path] += time
}

func newTeamScanner(ws *table.Workspace, thread *threadScanner, ledger *analysis.Ledger) *teamScanner {
	s := &teamScanner{thread: thread, paths: thread.paths, ledger: ledger, forks: table.NewSpill[fork](ws)}
	s.syncs = newSyncLog(ws, s)
	return s
}

// watchTeams does nothing for a trace that defines no parallel region, and so spares it the cost.
func (sc *scanner) watchTeams() {
	if slices.ContainsFunc(sc.shard.Defs.Regions, func(r trace.Region) bool { return r.Construct == trace.Parallel }) {
		trace.WithTeams(sc.reader)
		sc.teams = newTeamScanner(sc.shard.WS, &sc.thread, sc.ledger)
	}
}

func (sc *scanner) startTeams(rank trace.Rank, threads int) {
	if sc.threaded = sc.teams != nil && threads > 1; sc.threaded {
		sc.teams.startRank(rank)
	}
}

func (sc *scanner) consume(events []trace.Event) {
	if sc.threaded {
		sc.teams.consume(events)
	} else {
		sc.thread.consume(events)
	}
}

func (s *teamScanner) startRank(rank trace.Rank) {
	s.forks.Reset()
	s.teams.Clear()
	s.rank, s.facts, s.run = rank, analysis.TeamFacts{}, s.thread.scope
	s.chains, s.alone, s.forked = s.chains[:0], s.alone[:0], s.forked[:0]
	s.startThread()
}

func (s *teamScanner) startThread() {
	s.teamThread = teamThread{frames: s.frames[:0], overhead: s.overhead[:0], present: s.present[:0], joining: noFork}
	for i := range s.chains {
		s.chains[i].next = s.chains[i].first
	}
}

func (s *teamScanner) consume(events []trace.Event) {
	if !s.started {
		s.started, s.now, s.moved = true, events[0].Time, events[0].Time
	}
	for i := range events {
		e := &events[i]
		s.advance(e.Time)
		if e.Kind.OfTeams() {
			s.follow(e)
			continue
		}
		path := s.thread.path
		s.thread.consume(events[i : i+1])
		if s.thread.thread == 0 {
			s.noteRun()
		}
		if s.thread.path != path {
			if s.moved = s.now; e.Kind == trace.Enter {
				s.granted &^= s.depthBit()
			}
			s.trackBarrier(e.Kind == trace.Enter)
		}
	}
}

// noteRun forgets the time before the end of start-up, and stops counting at shutdown.
func (s *teamScanner) noteRun() {
	facts, scope := &s.thread.facts, &s.thread.scope
	if facts.Start != s.runStart {
		s.runStart, s.run.From, s.useful = facts.Start, s.run.Clip(facts.Start), 0
		s.alone, s.forked, s.overhead = s.alone[:0], s.forked[:0], s.overhead[:0]
	}
	if facts.Finalizes {
		s.run.To = max(s.run.From, scope.Clip(facts.End))
	}
}

func (s *teamScanner) regionAt(path analysis.LocalPath) *trace.Region {
	return &s.paths.tree[s.paths.nodes[path].shardPath].Region
}

func (s *teamScanner) inPhase(path analysis.LocalPath) bool {
	return s.paths.inPhase[s.paths.nodes[path].shardPath]
}

// advance accounts for the time since the last event.
func (s *teamScanner) advance(to trace.Ticks) {
	from, path := s.now, s.thread.path
	s.now = to
	inRun := s.run.Overlap(from, to)
	switch {
	case s.thread.thread > 0:
	case len(s.frames) > 0:
		s.forked.add(s.frames[0].base, inRun)
	case s.managing:
		s.forked.add(path, inRun)
	default:
		s.alone.add(path, inRun)
		if s.inPhase(path) && !s.paths.nodes[path].communicates {
			s.useful += inRun
		}
	}
	if s.managing {
		s.overhead.add(s.fullPath(), inRun)
	} else if len(s.frames) > 0 {
		s.advanceInTeam(from, inRun)
	}
}

// advanceInTeam leaves the time in a barrier, or before a lock is granted, until it is known what that was.
func (s *teamScanner) advanceInTeam(from, inRun trace.Ticks) {
	path, team := s.thread.path, &s.frames[len(s.frames)-1]
	region, spent := s.regionAt(path), s.recorded(path, from, s.now)
	granted := region.Construct.TakesLock() && s.granted&s.depthBit() != 0
	if granted {
		s.facts.Explained += spent
	} else if region.Construct == trace.Parallel {
		team.ownTime += spent
	}
	switch {
	case region.Construct == trace.RuntimeCall, granted && (region.Construct == trace.LockCall || !s.holding):
		s.overhead.add(s.fullPath(), inRun)
	case region.Paradigm == trace.OpenMP && region.Construct != trace.Parallel && !granted:
	case !s.paths.nodes[path].communicates:
		if s.inPhase(path) || s.inPhase(team.base) {
			s.useful += inRun
		}
		if region.Paradigm == trace.Ordinary || region.Paradigm == trace.OpenMP {
			s.work += s.now - from
		}
	}
}

// recorded is the part of a span that the profile holds at one of the thread's own call paths.
func (s *teamScanner) recorded(path analysis.LocalPath, from, to trace.Ticks) trace.Ticks {
	if !s.inPhase(path) {
		return 0
	}
	return s.thread.scope.Overlap(from, to)
}

func (s *teamScanner) depthBit() uint64 { return 1 << (len(s.thread.stack) % 64) }

func (s *teamScanner) finishThread() {
	for len(s.frames) > 0 {
		s.endTeam()
	}
	if s.thread.thread == 0 {
		s.run.To = s.run.Clip(s.thread.facts.End)
	}
	if s.thread.thread == 0 || s.isWorker {
		s.facts.Useful += s.useful
	}
	s.chargeAll(metric.ThreadOverhead, s.overhead)
	if s.isWorker {
		s.facts.Workers++
		s.chargeAll(metric.IdleThreads, s.alone)
		for path := range s.present {
			s.present[path] = -s.present[path]
		}
		for path, time := range s.forked {
			s.present.add(analysis.LocalPath(path), time)
		}
		s.chargeAll(metric.LimitedParallelism, s.present)
	}
	s.startThread()
}

func (s *teamScanner) chargeAll(m metric.ID, times byPath) {
	for path, time := range times {
		s.charge(s.thread.thread, analysis.LocalPath(path), m, max(0, time))
	}
}

func (s *teamScanner) charge(thread int64, path analysis.LocalPath, m metric.ID, time trace.Ticks) {
	s.ledger.AddTicks(analysis.CellAt(s.rank, thread, s.paths.nodes[path].shardPath), m, time)
}

func (s *teamScanner) finishRank() analysis.TeamFacts {
	s.syncs.settle()
	if s.forks.Len() == 0 {
		return analysis.TeamFacts{}
	}
	return s.facts
}
