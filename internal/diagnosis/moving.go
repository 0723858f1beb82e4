package diagnosis

import (
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
)

func (s *study) movingImbalance(f *function, gain float64) *finding {
	ranks := profile.Bearers(s.byRank(f.paths, profile.DelayCosts...))
	if len(ranks) == 0 {
		ranks = f.runners
	}
	found := s.found("moving-imbalance", movingLoad, f.path, ranks)
	found.Gain, found.Cost, found.Fix, found.excess = gain, s.cost(f.paths, 0), "Balancing each step", f.excess()
	found.Title = s.opening(f.path) + " is slow on a different rank from step to step"
	profileShows := fmt.Sprintf("The busiest rank spends %s in it and the mean rank %s", text.Seconds(f.most), text.Seconds(f.mean))
	if f.most < 1.05*f.mean {
		profileShows = fmt.Sprintf("Each rank spends about %s in it, so a profile looks balanced", text.Seconds(f.mean))
	}
	found.Evidence = sentences(
		fmt.Sprintf("%s, but the run waits for the slowest of each step, which adds up to %s.", profileShows, text.Seconds(f.onPath)),
		s.alike(f), s.blame(found.Cost, nil))
	found.Advice = "No fixed partition helps: rebalance as the load moves, or synchronise less often, so that slow and fast steps even out."
	if f.onPath < 1.2*f.mean {
		found.Advice = "Differences this small are often noise: pin ranks to cores and keep other work off the nodes, or synchronise less often."
	}
	found.Advice = sentences(found.Advice, s.finer(f.path))
	return found
}

// isNoise reports whether the slowest rank of each step is too little behind, and costs too little, to blame the program.
func (s *study) isNoise(f *function, gain float64) bool {
	return f.onPath < 1.1*f.mean && gain < 0.05*s.runtime
}

func (s *study) noteNoise(f *function, gain float64) {
	if s.noise == "" {
		s.noise = fmt.Sprintf("The time in %s varies a little from step to step, as with system noise. Waiting for the slowest rank costs %s of the run.",
			s.located(f.path), s.share(gain))
	}
}

// wanders tells extra work that falls to other ranks in each step from work that all ranks do in turn.
// It comes at most once in a step of the common work, and the others wait for it in the calls of every step.
func (s *study) wanders(f *function) bool {
	inSequence := s.sum(f.paths, metric.Visits) * f.onPath / s.sum(f.paths, metric.Time)
	return slices.ContainsFunc(s.functions, func(common *function) bool {
		steps := s.visits(common.path)
		if 10*len(common.runners) < 9*len(common.time) || 2*steps < 3*s.visits(f.path) || inSequence > 1.2*float64(steps) {
			return false
		}
		everyStep := s.where(func(path int) bool { return s.visits(path) >= steps })
		return s.sum(everyStep, waitMetrics...) >= 0.8*s.cost(f.paths, 0)
	})
}

func (s *study) wanderingWork(f *function, gain float64) *finding {
	found := s.movingImbalance(f, gain)
	found.Title, found.Fix = s.opening(f.path)+" falls to a different rank from step to step, and the others wait", "Sharing it out in each step"
	return found
}

// wholeSteps widens call paths to the calls that run them in a loop without communicating. A rank
// that has more to do may call a function more often, and then only the loop can be compared across ranks.
func (s *study) wholeSteps(paths []int) []int {
	talks := slices.Clone(s.communicates)
	for path := len(s.Tree) - 1; path > 0; path-- {
		talks[s.Tree[path].Parent] = talks[s.Tree[path].Parent] || talks[path]
	}
	whole := make([]bool, len(s.Tree))
	for _, path := range paths {
		for outer := s.Tree[path].Parent; outer > 0 && !talks[outer]; outer = s.Tree[outer].Parent {
			if s.visits(outer) < s.visits(path) && s.visits(outer) > 1 {
				path = outer
				whole[path] = true
			}
		}
	}
	for path := 1; path < len(s.Tree); path++ {
		whole[path] = whole[path] || whole[s.Tree[path].Parent]
	}
	return s.where(func(path int) bool { return whole[path] || has(paths, path) })
}
