package diagnosis

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"longpole/internal/analysis/replay"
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
	master := s.Farm.Busiest()
	load, busy := s.Farm.Handed[master.Rank], s.Defs.Seconds(master.Busy)
	inLoop := s.repeated(float64(load.Tasks) / 4)
	paths := filter(slices.Sorted(maps.Keys(s.Farm.MasterWork)), func(path int) bool { return inLoop[path] && s.isWork(path) })
	var work trace.Ticks
	for _, path := range paths {
		work += s.Farm.MasterWork[path]
	}
	// A function that the workers run too is theirs to explain.
	s.explain(filter(paths, func(path int) bool { return s.Farm.TaskWork[path] == 0 }))
	if busy < s.least || len(paths) == 0 {
		return nil
	}
	var masters []int
	var allBusy trace.Ticks
	for _, m := range s.Farm.Masters {
		if allBusy += m.Busy; 10*m.Busy >= 8*master.Busy {
			masters = append(masters, int(m.Rank))
		}
	}
	// A master that spends its time on the messages themselves needs fewer of them, not faster code.
	calls := s.where(func(path int) bool { return s.isExchange(path) && inLoop[path] })
	b := bottleneck{
		path: greatest(paths, func(path int) float64 { return float64(s.Farm.MasterWork[path]) }), masters: masters,
		perTask: busy / float64(load.Tasks), inCalls: 2*work < allBusy, workers: float64(len(s.Farm.Workers)) / float64(len(s.Farm.Handed)),
	}
	b.factor = min(100, max(2, math.Ceil(b.workers*b.perTask/s.meanTask())))
	changes := []replay.Change{{Kind: replay.ScaleWork, Paths: paths, Ranks: replay.Ranges(masters), Keep: 1 / b.factor}}
	if b.inCalls {
		changes = append(changes, replay.Change{Kind: replay.ScaleCommunication, Paths: calls, Ranks: changes[0].Ranks, Keep: 1 / b.factor})
	}
	return s.propose(func(gain float64) *finding {
		if s.masterLoad() < saturated && gain < 0.05*s.runtime {
			return nil
		}
		found := s.found("master-bottleneck", structural, b.path, masters)
		found.Gain, found.Cost, found.excess, found.firm = gain, s.sum(paths, metric.DelayShortTerm, metric.DelayLongTerm), busy, true
		s.wordBottleneck(found, &b)
		return found
	}, changes...)
}

type bottleneck struct {
	path    int
	masters []int
	// perTask is the master's time for one task, workers how many it has, and factor the speed-up that is replayed.
	perTask, workers, factor float64
	inCalls                  bool
}

func (s *study) wordBottleneck(found *finding, b *bottleneck) {
	culprit, who := s.opening(b.path), "the master, "+text.NamedRanks(b.masters)+","
	if len(b.masters) > 1 {
		who = "the masters, " + text.NamedRanks(b.masters) + ","
	}
	found.Fix = fmt.Sprintf("Making the master %.0f times as fast", b.factor)
	found.Advice = fmt.Sprintf("Move %s to the workers, or share the workers among several masters.", s.name(b.path))
	if b.inCalls {
		culprit = "Sending and receiving in " + s.located(b.path)
		found.Advice = fmt.Sprintf("Hand out %.0f or more tasks in each message, or share the workers among several masters.", b.factor)
	}
	pace := fmt.Sprintf("The master needs %s for each task and a worker %s", text.Seconds(b.perTask), text.Seconds(s.meanTask()))
	if s.masterLoad() < saturated {
		found.Title = fmt.Sprintf("%s on %s keeps workers waiting for their next task", culprit, who)
		found.Advice += " Or keep a second task queued at each worker."
	} else {
		found.Title = fmt.Sprintf("%s on %s is too slow to keep the workers busy", culprit, who)
		found.Advice += " More workers will not help."
		pace += fmt.Sprintf(", so it can keep %s of its %.0f workers busy", text.Count(int64(max(1, min(b.workers, math.Round(s.meanTask()/b.perTask))))), b.workers)
	}
	found.Evidence = sentences(fmt.Sprintf("%s. They are idle for %s of the run.", pace, text.Percent(s.workerIdle())), s.blame(found.Cost, nil))
}
