package diagnosis

import (
	"fmt"
	"maps"
	"slices"

	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
)

// unevenTasks looks for long tasks that leave the other workers with nothing to do.
func unevenTasks(s *study) []proposal {
	if s.Farm == nil {
		return nil
	}
	paths := filter(slices.Sorted(maps.Keys(s.Farm.TaskWork)), s.isWork)
	if len(paths) == 0 || s.slowWorkers() {
		return nil
	}
	s.explain(paths)
	all, mean := s.Farm.Total(), s.meanTask()
	longest := s.Defs.Seconds(all.Longest)
	if s.rescheduled.evenGain < s.least || longest < 1.25*mean {
		return nil
	}
	return settled(func() *finding {
		path := s.top(paths, metric.CriticalPathImbalance, metric.DelayShortTerm, metric.DelayLongTerm)
		found := s.found("uneven-tasks", structural, path, s.longWorkers(paths, (mean+longest)/2))
		found.Gain, found.Fix, found.firm = s.rescheduled.evenGain, "Making all tasks the same size", true
		found.Cost, found.excess = s.cost(paths, found.Gain), found.Gain
		found.Title = fmt.Sprintf("Long tasks in %s on %s leave the other workers idle", s.located(path), s.on(found.Ranks))
		found.Evidence = sentences(fmt.Sprintf("The longest of %s takes %s, %s the mean. Workers are idle for %s of the run, and the master is busy for %s.",
			text.Plural(all.Tasks, "task"), text.Seconds(longest), times(longest/mean), text.Percent(s.workerIdle()), text.Percent(s.summary.Structure.Farm.MasterUtilisation)),
			s.blame(found.Cost, nil))
		found.Advice = "Hand out the longest tasks first, so that short ones fill the end, or split them."
		if longest >= s.Defs.Seconds(all.Work)/float64(len(s.Farm.Workers)) {
			found.Advice = fmt.Sprintf("Split the long tasks: in any order, and with any number of workers, the run lasts at least %s. Until then, start them first.", text.Seconds(longest))
		}
		return found
	})
}

// slowWorkers reports whether the workers got equal numbers of tasks, and some took longer over
// them than a few long tasks explain. That is an imbalance between ranks, not between tasks.
func (s *study) slowWorkers() bool {
	all := s.Farm.Total()
	busiest := greatest(s.Farm.Workers, func(w farm.Worker) float64 { return float64(w.Work) })
	usual := s.meanTask() * float64(busiest.Tasks)
	excess := s.Defs.Seconds(busiest.Work) - usual
	return s.Farm.EvenCounts() && excess > 0.1*usual && excess > 2*s.rounds()*(s.Defs.Seconds(all.Longest)-s.meanTask())
}

// longWorkers lists the workers with a task of some length, or if any of those held up the run, only these.
func (s *study) longWorkers(paths []int, length float64) []int {
	var long []int
	for _, w := range s.Farm.Workers {
		if s.Defs.Seconds(w.Longest) >= length {
			long = append(long, int(w.Rank))
		}
	}
	critical := profile.Bearers(s.byRank(paths, metric.CriticalPath))
	if both := filter(long, func(rank int) bool { return has(critical, rank) }); len(both) > 0 {
		return both
	}
	return long
}
