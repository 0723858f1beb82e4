package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// countWorking adds up the time of a rank's threads that share its work. Those of a team are known. Otherwise a thread counts
// unless it does next to nothing, as one that only joins the others or serves a library would halve the efficiency.
func (sc *scanner) countWorking() {
	const nextToNothing = 20
	f := sc.Info
	if f.Teams.Workers > 0 {
		f.Working, f.Spent = 1+f.Teams.Workers, f.Teams.Spent
		return
	}
	var most trace.Ticks
	for _, spent := range sc.byLane {
		most = max(most, spent[analysis.Work])
	}
	for i, spent := range sc.byLane {
		busy, isMain := spent[analysis.Work], i == 0 && f.Recorded
		if isMain {
			busy = spent.Sum() - spent[analysis.InThreads]
		}
		if busy >= most/nextToNothing && (busy > 0 || i == 0) {
			f.Working++
			f.Spent.Add(spent, 1)
		}
	}
}

// spentInRun is that of the lane which has just ended. Another than the main one may have begun
// before the run or ended after it, and is taken to have spent that part like the rest.
func (l *Lane) spentInRun() analysis.Spent {
	if l.Thread == 0 {
		return l.spent
	}
	_, spent := l.Paths.elapsed()
	life := l.scope.Overlap(l.own.First, l.own.Last)
	if inRun := l.scope.Overlap(max(l.own.First, l.Info.Start), min(l.own.Last, l.Info.End)); l.Info.Recorded && inRun < life {
		for use := range spent {
			spent[use] = trace.Ticks(float64(spent[use]) * float64(inRun) / float64(life))
		}
	}
	return spent
}
