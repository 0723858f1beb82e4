package diagnosis

import (
	"fmt"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

var barrierMetrics = []metric.ID{metric.WaitBarrier, metric.BarrierCompletion}

// needlessBarrier removes barriers. Messages carry their own order, so a barrier is needed only for what
// they do not show, such as one-sided access. One in front of another collective gains nothing, and is not reported.
func needlessBarrier(s *study) []proposal {
	oneSided := s.sum(s.where(func(path int) bool { return s.Tree[path].Paradigm == trace.OneSided }), metric.Time, metric.Visits) > 0
	paths := s.where(func(path int) bool {
		return s.sum([]int{path}, barrierMetrics...) > 0 && s.At(metric.Time, path).Max >= slight*s.runtime
	})
	var most float64
	for _, path := range paths {
		most += s.At(metric.Time, path).Max
	}
	if oneSided || len(paths) == 0 || most < s.least || s.idle < s.least {
		return nil
	}
	// Barriers cover for each other, so the worst is tried both alone and with the rest.
	worst := s.top(paths, metric.Time)
	scenarios := []replay.Scenario{withoutBarriers([]int{worst})}
	// One that follows another closely takes no time, until the other is gone.
	paths = s.where(func(path int) bool {
		return has(paths, path) || s.Tree[path].Name == s.Tree[worst].Name && 2*s.visits(path) >= s.visits(worst)
	})
	if len(paths) > 1 {
		scenarios = append(scenarios, withoutBarriers(paths))
	}
	return []proposal{{scenarios, func(outcomes []replay.Outcome) *finding {
		removed, gain := []int{worst}, outcomes[0].Gains[0]
		if all := outcomes[len(outcomes)-1].Gains[0]; gain < 0.8*all {
			removed, gain = paths, all
		}
		if gain < s.least {
			return nil
		}
		return s.barrierFinding(worst, removed, gain)
	}}}
}

func withoutBarriers(paths []int) replay.Scenario {
	return replay.Scenario{Changes: []replay.Change{{Kind: replay.CutCollectives, Paths: paths}, {Kind: replay.ScaleCommunication, Paths: paths}}}
}

func (s *study) barrierFinding(worst int, removed []int, gain float64) *finding {
	found := s.found("needless-barrier", barrier, worst, profile.Bearers(s.byRank(removed, metric.Time)))
	found.Gain, found.Cost, found.Fix = gain, s.sum(removed, metric.WaitBarrier), "Removing it"
	if len(removed) > 1 {
		found.Fix = "Removing it and " + text.Plural(len(removed)-1, "other barrier")
	}
	found.Title = s.call(worst) + " holds back ranks that could go on"
	found.Evidence = fmt.Sprintf("A rank passes it %s, and spends %s there on average%s. The messages and the other collectives keep their order without it.",
		howOften(s.visits(worst)), text.Seconds(s.sum(removed, metric.Time)/float64(s.Ranks)), elsewhere(removed))
	found.Advice = "Remove it, unless it guards something that the trace does not show, such as a shared file, a timer or a receive from any source."
	return found
}
