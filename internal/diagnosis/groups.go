package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/result"
	"longpole/internal/text"
)

// unevenGroups divides the ranks anew among groups with different jobs. It takes a group's work to go down as its ranks go up.
func unevenGroups(s *study) []proposal {
	groups := s.Structure.Groups
	if len(groups) == 0 {
		return nil
	}
	busiest := greatest(groups, func(g result.Group) float64 { return g.Busy })
	own := slices.DeleteFunc(slices.Clone(s.functions), func(f *function) bool {
		return s.claimed[f.path] || slices.ContainsFunc(f.runners, func(rank int) bool { return !has(busiest.Ranks, rank) })
	})
	sizes, whole := bestSplit(groups)
	// Groups that take turns gain nothing from another split.
	if len(own) == 0 || busiest.Busy < nearlyAll*s.runtime || busiest.Busy < alikeWithin*slices.MinFunc(groups, compareBusy).Busy {
		return nil
	}
	// That a job runs on few ranks is no fault here.
	for _, f := range s.functions {
		if f.onFewRanks && !s.claimed[f.path] && s.ShareOutsideSteps(f.paths...) < nearlyAll {
			s.claim(f.paths)
		}
	}
	var changes []replay.Change
	for i, g := range groups {
		changes = append(changes, replay.Change{Kind: replay.ScaleWork, Paths: s.where(s.isScaled), Ranks: replay.Ranges(g.Ranks), Keep: float64(len(g.Ranks)) / sizes[i]})
	}
	return s.propose(func(gain float64) *finding {
		culprit := greatest(own, func(f *function) float64 { return f.onPath })
		found := s.newFinding("load-imbalance", unevenLoad, culprit.path, busiest.Ranks)
		found.Gain, found.excess, found.despiteStalls, found.UpperBound = gain, gain, true, true
		found.Cost = s.cost(s.where(func(path int) bool {
			return slices.ContainsFunc(own, func(f *function) bool { return has(f.paths, path) })
		}), gain)
		s.wordGroups(found, busiest, culprit, sizes, whole)
		return found
	}, changes...)
}

func compareBusy(a, b result.Group) int { return cmp.Compare(a.Busy, b.Busy) }

// isScaled reports whether a speed-up of the whole program takes a call path in.
func (s *study) isScaled(path int) bool { return !s.communicates[path] }

// bestSplit gives each group ranks in proportion to its work. They are whole ranks, unless that would win under half of what fractions do.
func bestSplit(groups []result.Group) (sizes []float64, whole bool) {
	var ranks, all float64
	work, indices := make([]float64, len(groups)), make([]int, len(groups))
	for i, g := range groups {
		work[i], indices[i] = g.Busy*float64(len(g.Ranks)), i
		ranks, all = ranks+float64(len(g.Ranks)), all+work[i]
	}
	sizes = slices.Repeat([]float64{1}, len(groups))
	slowest := func() int { return greatest(indices, func(i int) float64 { return work[i] / sizes[i] }) }
	for range int(ranks) - len(groups) {
		sizes[slowest()]++
	}
	if now := slices.MaxFunc(groups, compareBusy).Busy; now-work[slowest()]/sizes[slowest()] >= fairPart*(now-all/ranks) {
		return sizes, true
	}
	for i := range sizes {
		sizes[i] = ranks * work[i] / all
	}
	return sizes, false
}

func (s *study) wordGroups(found *finding, busiest result.Group, culprit *function, sizes []float64, whole bool) {
	var others []int
	var share float64
	var loads, split []string
	for i, g := range s.Structure.Groups {
		if g.Ranks[0] != busiest.Ranks[0] {
			others = append(others, g.Ranks...)
		} else {
			share = sizes[i] / float64(s.Ranks)
		}
		job := text.ShortName(g.Function)
		loads = append(loads, s.sayf("%s in %s for %s", s.ranks(g.Ranks), job, s.share(g.Busy)))
		split = append(split, s.sayf("%s %s instead of %s", job, text.Plural(int64(sizes[i]), s.say("rank")), text.Count(len(g.Ranks))))
	}
	slices.Sort(others)
	found.Title = s.sayf("%s on %s holds up the other job, on %s", s.opening(culprit.path), s.ranks(busiest.Ranks), s.ranks(others))
	found.Evidence = sentences(s.sayf("The groups are busy for unequal parts of the run: %s.", list(loads)),
		s.sayf("In all, %s takes %s%s.", s.name(culprit.path), text.Seconds(culprit.mean), s.eachRank(culprit)), s.causedWaiting(found.Cost, nil))
	found.Fix, found.Advice = s.say("Dividing the ranks by the work"), s.sayf("Change the split of the ranks: give %s.", list(split))
	if !whole {
		found.Fix = s.say("Sharing the jobs among all ranks")
		found.Advice = s.sayf("No split of %s fits the work. Let each rank do a part of every job, or run on more ranks and give %s %s of them.",
			text.Plural(s.Ranks, s.say("rank")), text.ShortName(busiest.Function), text.Percent(share))
	}
	found.Advice += s.say(" The gain takes each job to scale perfectly with its ranks.")
}
