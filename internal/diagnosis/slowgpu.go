package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// slowGPUs levels the kernels of the ranks whose GPUs compute for longest.
func slowGPUs(s *study) []proposal {
	kernels := s.where(s.isKernel)
	took, hasGPU := s.byRank(kernels, metric.Time), func(rank int) bool { return s.RankInfos[rank].GPUs.Count > 0 }
	slow, others := s.standOut(took, hasGPU)
	if slow == nil {
		// A few ranks with another task, as the ends of a pipeline have, are no measure for the rest.
		slow, others = s.outnumber(took, hasGPU)
		if slow == nil || s.passesOn() || meanOver(took, others) < fairPart*meanOver(took, slow) {
			return nil
		}
	}
	c := s.contrastOf(slow, others)
	groups := s.byName(s.isKernel)
	slices.SortStableFunc(groups, func(a, b *named) int { return cmp.Compare(c.excess(b.paths), c.excess(a.paths)) })
	path := greatest(groups[0].paths, func(path int) float64 { return c.slow[path] - c.others[path] })
	if isThroughout(c, groups, kernels) && !s.passesOn() {
		return s.propose(func(gain float64) *finding { return s.slowGPU(c, kernels, groups[0], path, gain) }, c.levelled(kernels))
	}
	var changes []replay.Change
	var paths []int
	for i := 0; i < len(groups) && i < mostCandidates && c.excess(paths) < nearlyAll*c.excess(kernels); i++ {
		changes, paths = append(changes, c.levelled(groups[i].paths)), append(paths, groups[i].paths...)
	}
	if c.excess(paths) < fairPart*c.excess(kernels) {
		changes, paths = []replay.Change{c.levelled(kernels)}, kernels
	}
	return s.propose(func(gain float64) *finding { return s.unevenKernels(c, paths, path, gain) }, changes...)
}

// unprovenSlowGPUs names the GPUs that compute for plainly longer, if missing ranks keep a replay from showing what that costs.
func (s *study) unprovenSlowGPUs() string {
	if !s.hasGPUs() || s.Ranks == len(s.RankInfos) || s.Sum(metric.IncompleteCollectives) == 0 {
		return ""
	}
	kernels := s.where(s.isKernel)
	took := s.byRank(kernels, metric.Time)
	slow, others := s.standOut(took, func(rank int) bool { return s.RankInfos[rank].GPUs.Count > 0 })
	if slow == nil || meanOver(took, slow) < plainlySlower*meanOver(took, others) ||
		slices.ContainsFunc(s.summary.Faults(), func(f result.Finding) bool { return slices.Equal(f.Ranks, slow) }) {
		return ""
	}
	return s.sayf("Kernels take %s. The others may wait for that, but it takes the files of all ranks to tell.", s.compared(s.contrastOf(slow, others), kernels))
}

// standOut divides some ranks by a time into those well above the median, and the rest. Both are nil if none is.
func (s *study) standOut(times []float64, counts func(rank int) bool) (slow, others []int) {
	var ranks []int
	for rank := range times {
		if counts(rank) {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) < 2 {
		return nil, nil
	}
	sorted := slices.SortedFunc(slices.Values(ranks), func(a, b int) int { return cmp.Compare(times[a], times[b]) })
	usual, most := times[sorted[(len(sorted)-1)/2]], times[sorted[len(sorted)-1]]
	if most-usual < s.minGain {
		return nil, nil
	}
	isSlow := func(rank int) bool { return times[rank] > usual+slowFrom*(most-usual) }
	return filter(ranks, isSlow), filter(ranks, func(rank int) bool { return !isSlow(rank) })
}

// outnumber is standOut for where the median is slow itself. A quarter of the ranks must be plainly faster than all of the rest.
func (s *study) outnumber(times []float64, counts func(rank int) bool) (slow, others []int) {
	const fewest = 0.25
	most := slices.Max(times)
	for rank, time := range times {
		switch {
		case !counts(rank):
		case most-time < max(s.minGain, (1-1/plainlySlower)*most):
			slow = append(slow, rank)
		default:
			others = append(others, rank)
		}
	}
	if slow == nil || float64(len(others)) < fewest*float64(len(slow)+len(others)) || meanOver(times, slow) < plainlySlower*times[greatest(others, func(rank int) float64 { return times[rank] })] {
		return nil, nil
	}
	return slow, others
}

// isThroughout reports whether the kernels beside the one with the most excess are about as much slower as that.
func isThroughout(c *contrast, groups []*named, kernels []int) bool {
	slow, others := c.over(kernels)
	first, firstElsewhere := c.over(groups[0].paths)
	return others > firstElsewhere && firstElsewhere > 0 && (slow-first)/(others-firstElsewhere)-1 >= fairPart*(first/firstElsewhere-1)
}

// passesOn reports whether ranks form a pipeline, or their kernels wait for messages more than in collectives, as two stages do.
func (s *study) passesOn() bool {
	return s.pipeline != nil || !s.hostsCommunicate() && 2*(s.Sum(metric.LateSender)+s.Sum(metric.LateReceiver)) > s.waiting
}

func (s *study) slowGPU(c *contrast, kernels []int, first *named, path int, gain float64) *finding {
	f := s.newFinding("slow-gpu", unevenLoad, path, c.ranks)
	f.Gain, f.Cost, f.excess = gain, s.Over(kernels, profile.DelayCosts...), c.excess(kernels)
	f.Fix, f.Title = "Making it as fast as the others", s.sayf("The GPU of %s takes longer for its kernels than the others", s.ranks(c.ranks))
	f.Evidence = sentences(s.sayf("Kernels take %s.", s.compared(c, kernels)),
		s.sayf("That is spread over several, with %s of the difference in %s.", text.Percent(min(1, c.excess(first.paths)/f.excess)), s.name(path)), s.causedWaiting(f.Cost, nil))
	f.Advice = s.say("If that rank gets larger inputs, even them out. If not, check its GPU's clock, temperature and power limit, and whether another process uses it.")
	return f
}

func (s *study) unevenKernels(c *contrast, paths []int, path int, gain float64) *finding {
	f := s.newFinding("load-imbalance", unevenLoad, path, c.ranks)
	f.Title, f.Advice = s.sayf("The kernel %s takes longer on %s", s.launched(path), s.ranks(c.ranks)), s.say("Give all ranks the same share of this work, or move it to a time when the others are busy too.")
	if s.passesOn() {
		f.Kind, f.class, f.UpperBound = "pipeline-stage", slowStage, true
		f.Title = s.sayf("The pipeline's stage on %s is the slowest, by the kernel %s", s.ranks(c.ranks), s.launched(path))
		f.Advice = "Move layers from this stage to the others, or make the kernel faster."
	}
	f.Gain, f.Cost, f.excess, f.Fix = gain, s.Over(paths, profile.DelayCosts...), c.excess(paths), "Bringing it down to the others' time"
	f.Evidence = sentences(s.sayf("It takes %s.", s.compared(c, paths)), s.withOthers(paths, path), s.causedWaiting(f.Cost, nil))
	return f
}
