package diagnosis

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// saturated is the share of a farm's time from which a busy master is what binds it.
const saturated = 0.7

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
	s.explain(filter(paths, func(path int) bool { return s.Farm.TaskWork[path] == 0 }))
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
	if 2*once > busy || gain < s.least || s.masterLoad() < saturated && gain < 0.05*s.runtime {
		return nil
	}
	return settled(func() *finding {
		inCalls := 2*work < busy-once
		path := s.busiestCaller(masters)
		if !inCalls {
			path = greatest(paths, func(path int) float64 { return float64(s.Farm.MasterWork[path]) })
		}
		found := s.found("master-bottleneck", structural, path, masters)
		found.Gain, found.excess, found.firm = gain, s.Defs.Seconds(busiest.Busy), true
		if found.Cost = s.sum(paths, profile.DelayCosts...); inCalls {
			found.Cost = meanOver(s.byRank(s.where(func(int) bool { return true }), profile.DelayCosts...), masters) * float64(len(masters))
		}
		s.wordBottleneck(found, path, inCalls)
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
func (s *study) wordBottleneck(found *finding, path int, inCalls bool) {
	culprit, who := s.opening(path), "the master, "+text.NamedRanks(found.Ranks)+","
	if len(found.Ranks) > 1 {
		who = "the masters, " + text.NamedRanks(found.Ranks) + ","
	}
	moved := s.name(path)
	if s.isProgram(path) {
		moved = "what the master does for each task"
	}
	found.Fix = "Making the master " + howOften(int64(s.rescheduled.faster)) + " as fast"
	found.Advice = fmt.Sprintf("Move %s to the workers, or share the workers among more masters.", moved)
	if inCalls {
		culprit = "Sending and receiving in " + s.located(path)
		found.Advice = fmt.Sprintf("Hand out %d or more tasks in each message, or share the workers among more masters.", s.rescheduled.faster)
	}
	pace := fmt.Sprintf("The master needs %s for each task and a worker %s", text.Seconds(s.masterPerTask()), text.Seconds(s.meanTask()))
	if s.masterLoad() < saturated {
		found.Title = fmt.Sprintf("%s on %s keeps workers waiting for their next task", culprit, who)
		found.Advice += " Or keep a second task queued at each worker."
	} else {
		fed := max(1, math.Round(min(s.workersEach(), s.meanTask()/s.masterPerTask())))
		found.Title = fmt.Sprintf("%s on %s is too slow to keep the workers busy", culprit, who)
		found.Advice += " More workers will not help."
		pace += fmt.Sprintf(", so it can keep %s of its %s workers busy", text.Count(int64(fed)), text.Count(int64(s.workersEach())))
	}
	found.Evidence = sentences(fmt.Sprintf("%s. Workers are idle for %s of the run.", pace, text.Percent(s.workerIdle())), s.blame(found.Cost, nil))
}
