package diagnosis

import (
	"maps"
	"math"
	"slices"

	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/profile"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// A master binds its farm if it is busy for saturated of the farm's time, or else costs costlyMaster of the run.
const saturated, costlyMaster = 0.7, 0.05

// masterBottleneck speeds up what a master does for each task until it can feed all its workers.
func masterBottleneck(s *study) []proposal {
	if s.Farm == nil {
		return nil
	}
	busiest := s.Farm.Busiest()
	inLoop := s.repeated(float64(s.Farm.Handed[busiest.Rank].Tasks) / 4)
	all := slices.Sorted(maps.Keys(s.Farm.MasterWork))
	paths := filter(all, func(path int) bool { return inLoop[path] && s.isWork(path) })
	// A function that the workers run too is theirs to explain.
	s.claim(filter(paths, func(path int) bool { return s.Farm.TaskWork[path] == 0 }))
	var masters []int
	var busy, work, once trace.Ticks
	for _, m := range s.Farm.Masters {
		if busy += m.Busy; 10*m.Busy >= 8*busiest.Busy {
			masters = append(masters, int(m.Rank))
		}
	}
	for _, path := range all {
		if has(paths, path) {
			work += s.Farm.MasterWork[path]
		} else {
			once += s.Farm.MasterWork[path]
		}
	}
	// What a master does only now and then is a serial section, for another rule.
	gain := s.rescheduled.masterGain
	if 2*once > busy || gain < s.minGain || s.masterLoad() < saturated && gain < costlyMaster*s.runtime {
		return nil
	}
	return withoutReplay(func() *finding {
		byMessages := 2*work < busy-once
		path := s.busiestCaller(masters)
		if !byMessages {
			path = s.Owner(greatest(paths, func(path int) float64 { return float64(s.Farm.MasterWork[path]) }))
		}
		found := s.newFinding("master-bottleneck", slowMaster, path, masters)
		found.Gain, found.excess, found.despiteStalls = gain, s.Defs.Seconds(busiest.Busy), true
		found.paths, found.WhatIf = paths, (&job.WhatIf{FasterMaster: s.rescheduled.faster}).Arguments()
		if found.Cost = s.Over(paths, profile.DelayCosts...); byMessages {
			found.Cost = meanOver(s.byRank(s.where(func(int) bool { return true }), profile.DelayCosts...), masters) * float64(len(masters))
		}
		s.wordBottleneck(found, path, byMessages)
		return found
	})
}

// busiestCaller is the function that makes the communication call which the masters make most often.
func (s *study) busiestCaller(masters []int) int {
	return s.Tree[greatest(append([]int{0}, s.where(s.isExchange)...), func(path int) float64 {
		if visits := s.At(metric.Visits, path); has(masters, int(visits.MaxRank)) {
			return visits.Max
		}
		return 0
	})].Parent
}

// wordBottleneck advises fewer messages to a master that spends its time on those, and less work to another.
func (s *study) wordBottleneck(found *finding, path int, byMessages bool) {
	culprit, who := s.opening(path), "the master, "+s.ranks(found.Ranks)+","
	if len(found.Ranks) > 1 {
		who = "the masters, " + s.ranks(found.Ranks) + ","
	}
	moved := s.name(path)
	if s.isProgram(path) {
		moved = s.say("what the master does for each task")
	}
	found.Fix = "Making the master " + howOften(int64(s.rescheduled.faster)) + " as fast"
	found.Advice = s.sayf("Move %s to the workers, or share the workers among more masters.", moved)
	if byMessages {
		culprit = "Sending and receiving in " + s.located(path)
		found.Advice = s.sayf("Hand out %d or more tasks in each message, or share the workers among more masters.", s.rescheduled.faster)
	}
	pace := s.sayf("The master needs %s for each task and a worker %s", text.Seconds(s.masterPerTask()), text.Seconds(s.meanTask()))
	if s.masterLoad() < saturated {
		found.Title = s.sayf("%s on %s keeps workers waiting for their next task", culprit, who)
		found.Advice += s.say(" Or keep a second task queued at each worker.")
	} else {
		fed := max(1, math.Round(min(s.workersEach(), s.meanTask()/s.masterPerTask())))
		found.Title = s.sayf("%s on %s is too slow to keep the workers busy", culprit, who)
		found.Advice += " More workers will not help."
		pace += s.sayf(", so it can keep %s of its %s workers busy", text.Count(int64(fed)), text.Count(int64(s.workersEach())))
	}
	found.Evidence = sentences(s.sayf("%s. Workers are idle for %s of the run.", pace, text.Percent(s.workerIdle())), s.causedWaiting(found.Cost, nil))
}

// unevenTasks looks for long tasks that leave the other workers with nothing to do.
func unevenTasks(s *study) []proposal {
	if s.Farm == nil {
		return nil
	}
	paths := filter(slices.Sorted(maps.Keys(s.Farm.TaskWork)), s.isWork)
	if len(paths) == 0 || s.slowWorkers() {
		return nil
	}
	s.claim(paths)
	all, mean := s.Farm.Total(), s.meanTask()
	longest := s.Defs.Seconds(all.Longest)
	if s.rescheduled.evenGain < s.minGain || longest < alikeWithin*mean {
		return nil
	}
	return withoutReplay(func() *finding {
		path := s.topOwner(paths, metric.CriticalPathImbalance, metric.DelayShortTerm, metric.DelayLongTerm)
		found := s.newFinding("uneven-tasks", longTasks, path, s.longWorkers(paths, (mean+longest)/2))
		found.Gain, found.Fix, found.despiteStalls = s.rescheduled.evenGain, s.say("Making all tasks the same size"), true
		found.Cost, found.excess, found.WhatIf = s.cost(paths, found.Gain), found.Gain, (&job.WhatIf{EvenTasks: true}).Arguments()
		found.Title = s.sayf("Long tasks in %s on %s leave the other workers idle", s.located(path), s.on(found.Ranks))
		found.Evidence = sentences(s.sayf("The longest of %s takes %s, %s the mean. Workers are idle for %s of the run, and the master is busy for %s.",
			text.Plural(all.Tasks, s.say("task")), text.Seconds(longest), times(longest/mean), text.Percent(s.workerIdle()), text.Percent(s.summary.Structure.Farm.MasterUtilisation)),
			s.causedWaiting(found.Cost, nil))
		found.Advice = s.say("Hand out the longest tasks first, so that short ones fill the end, or split them.")
		if s.Farm.Rounds() > 0 {
			found.Advice = s.say("Each round lasts as long as its longest task. Make the tasks of a round the same size, or if they need not wait for the round before, give each worker its next as soon as it is free.")
		} else if longest >= s.Defs.Seconds(all.Work)/float64(len(s.Farm.Workers)) {
			found.Advice = s.sayf("Split the long tasks: in any order, and with any number of workers, the run lasts at least %s. Until then, start them first.", text.Seconds(longest))
		}
		return found
	})
}

// slowWorkers reports whether the workers got equal numbers of tasks, and some took longer over
// them than a few long tasks explain. That is an imbalance between ranks, not between tasks.
func (s *study) slowWorkers() bool {
	const slowerBy = 0.1
	all := s.Farm.Total()
	busiest := greatest(s.Farm.Workers, func(w farm.Worker) float64 { return float64(w.Work) })
	usual := s.meanTask() * float64(busiest.Tasks)
	excess := s.Defs.Seconds(busiest.Work) - usual
	tails := s.rounds() * (s.Defs.Seconds(all.Longest) - s.meanTask())
	// In rounds of one task each, a slow worker's tasks are all the long ones.
	return s.Farm.EvenCounts() && excess > slowerBy*usual && (fairPart*excess > tails || s.Farm.Rounds() > 0 && 2*excess > tails)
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

// rescheduled holds what scheduling a farm's tasks anew would gain. A replay cannot tell, as it keeps each task on its worker.
type rescheduled struct {
	// freeGain comes from giving each task to the first free worker. The others come on top of it.
	freeGain float64
	// evenGain comes from making the tasks equal, and masterGain from a master that is faster times as fast.
	evenGain, masterGain float64
	faster               int
}

// reschedule runs only if the master, the longest task or the order in which the master listens can matter.
func (s *study) reschedule() error {
	if s.Farm == nil || s.runtime == 0 {
		return nil
	}
	all, workers := s.Farm.Total(), len(s.Farm.Workers)
	tails := s.rounds() * (s.Defs.Seconds(all.Longest) - s.meanTask())
	if max(tails, s.Defs.Seconds(s.Farm.Busiest().Busy), s.Sum(metric.LateSenderWrongOrder)) < s.minGain {
		return nil
	}
	const mostFaster = 100
	faster := mostFaster
	if s.meanTask() > 0 {
		faster = int(min(mostFaster, max(2, math.Ceil(s.workersEach()*s.masterPerTask()/s.meanTask()))))
	}
	variants := []farm.Variant{{Workers: workers}, {Workers: workers, Even: true}, {Workers: workers, Faster: faster}}
	answer, err := s.stages.Schedule(&farm.Question{Pools: s.Farm.Pools(), Variants: variants})
	if err != nil {
		return err
	}
	took := min(s.farmTime(), s.runtime)
	gain := func(variant int) float64 {
		return min(took, s.Defs.Seconds(answer.Spans[0])) - s.Defs.Seconds(answer.Spans[variant])
	}
	s.rescheduled = rescheduled{freeGain: took - s.Defs.Seconds(answer.Spans[0]), evenGain: gain(1), masterGain: gain(2), faster: faster}
	return nil
}

// masterPerTask is the busiest master's time for each of its tasks.
func (s *study) masterPerTask() float64 {
	master := s.Farm.Busiest()
	return s.Defs.Seconds(master.Busy) / float64(s.Farm.Handed[master.Rank].Tasks)
}

func (s *study) workersEach() float64 {
	return float64(len(s.Farm.Workers)) / float64(len(s.Farm.Pools()))
}

// rounds is how often the farm runs dry, as all its workers meet in a collective, answer or end.
func (s *study) rounds() float64 {
	return max(float64(s.Farm.Rounds()), 1+float64(s.Farm.Total().Collectives)/float64(len(s.Farm.Workers)))
}
