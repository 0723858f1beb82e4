package team

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// rankLosses is what accounting for a rank's threads needs of all its lanes.
type rankLosses struct {
	infos analysis.TeamInfo
	// run is the job's window, cut to the main lane's run as far as that is known.
	run analysis.Scope
	// alone and forked are the main lane's time outside parallel regions, and inside by where it forked them.
	alone, forked byPath
}

// laneLosses accounts for the time of one lane.
type laneLosses struct {
	// now is how far that has come, and runStart the start of the run that the sums so far assume.
	now, runStart trace.Ticks
	// isWorker is set once the lane has been in a team that goes back to the main lane.
	isWorker bool
	// work is the time so far in code that the team's threads could share differently.
	work  trace.Ticks
	spent analysis.Spent
	// present is the time in parallel regions, by where the main lane forked them.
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

// noteRun forgets the time before the end of start-up, and stops counting at shutdown.
func (u *unit) noteRun() {
	if u.Info.Start != u.runStart {
		u.runStart, u.run.From, u.spent = u.Info.Start, u.run.Clip(u.Info.Start), analysis.Spent{}
		u.alone, u.forked, u.overhead = u.alone[:0], u.forked[:0], u.overhead[:0]
	}
	if u.Info.Finalizes {
		u.run.To = max(u.run.From, u.Shard.Scope.Clip(u.Info.End))
	}
}

// advance accounts for the time since the last event.
func (u *unit) advance(to trace.Ticks) {
	from, managing := u.now, u.forking || u.joining
	u.now = to
	inRun := u.run.Overlap(from, to)
	switch {
	case u.Thread > 0:
	case len(u.frames) > 0:
		u.forked.add(u.frames[0].base, inRun)
	case managing:
		u.forked.add(u.Path, inRun)
	default:
		u.alone.add(u.Path, inRun)
		if u.Paths.InPhase(u.Path) && !u.Paths.Communicates(u.Path) {
			u.spent[u.Paths.Use(u.Path)] += inRun
		}
	}
	if managing {
		u.overhead.add(u.Path, inRun)
	} else if len(u.frames) > 0 {
		u.advanceInRegion(from, inRun)
	}
}

// advanceInRegion leaves the time in a barrier, or before a lock is granted, until it is known what that was.
func (u *unit) advanceInRegion(from, inRun trace.Ticks) {
	region, spent := u.Paths.Region(u.Path), u.recorded(u.Path, from, u.now)
	granted := region.Construct.TakesLock() && u.granted&u.depthBit() != 0
	if granted {
		u.infos.Explained += spent
	} else if region.Construct == trace.Parallel {
		u.frames[len(u.frames)-1].ownTime += spent
	}
	switch {
	case region.Construct == trace.RuntimeCall, granted && (region.Construct == trace.LockCall || !u.holding):
		u.overhead.add(u.Path, inRun)
	case region.Paradigm == trace.OpenMP && region.Construct != trace.Parallel && !granted:
	case !u.Paths.Communicates(u.Path):
		if u.Paths.InPhase(u.Path) {
			u.spent[u.Paths.Use(u.Path)] += inRun
		}
		if region.Paradigm == trace.Ordinary || region.Paradigm == trace.OpenMP {
			u.work += u.now - from
		}
	}
}

// recorded is the part of a span that the profile holds at a call path.
func (u *unit) recorded(path analysis.LocalPath, from, to trace.Ticks) trace.Ticks {
	if !u.Paths.InPhase(path) {
		return 0
	}
	return u.Shard.Scope.Overlap(from, to)
}

// accountRegion follows the lane's end of a region.
func (u *unit) accountRegion(f *frame, region *parallelRegion) {
	// A recorder that leaves out even the closing barrier hides all waiting in the region's own time.
	if f.barriers > 0 || f.size == 1 {
		u.infos.Explained += f.ownTime
	}
	if len(u.frames) > 0 || u.Thread == 0 {
		return
	}
	u.overhead.add(region.Base, u.run.Overlap(region.From, f.begin)+u.run.Overlap(u.now, region.To))
	if region.Outer != noPath {
		u.present.add(region.Outer, u.run.Overlap(region.From, region.To))
	}
}

func (u *unit) accountLane() {
	if u.Thread == 0 {
		u.run.To = u.run.Clip(u.Info.End)
	}
	if u.Thread == 0 || u.isWorker {
		u.infos.Spent.Add(u.spent, 1)
	}
	u.chargeAll(metric.ThreadOverhead, u.overhead)
	if u.isWorker {
		u.infos.Workers++
		u.chargeAll(metric.IdleThreads, u.alone)
		for path := range u.present {
			u.present[path] = -u.present[path]
		}
		for path, time := range u.forked {
			u.present.add(analysis.LocalPath(path), time)
		}
		u.chargeAll(metric.LimitedParallelism, u.present)
	}
}

func (u *unit) chargeAll(m metric.ID, times byPath) {
	for path, time := range times {
		u.charge(u.Main+trace.Lane(u.Thread), analysis.LocalPath(path), m, max(0, time))
	}
}

func (u *unit) charge(lane trace.Lane, path analysis.LocalPath, m metric.ID, time trace.Ticks) {
	u.AddTicks(analysis.CellAt(lane, u.Paths.ID(path)), m, time)
}
