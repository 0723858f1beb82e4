package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/result"
)

const (
	// Excess is scattered if fewestScattered causes on the same ranks share it, and the largest has under scatteredBelow of it.
	// Where the functions were timed exactly, that holds for the two largest together.
	fewestScattered, scatteredBelow = 3, 0.75
)

// gatherScattered makes one cause of many small ones on the same ranks. A rank that has a greater share
// of the problem is slower in every function that works on it, and none of those is to blame: their caller is.
func (s *study) gatherScattered(causes []*function) []*function {
	at := slices.IndexFunc(causes, func(f *function) bool { return f.slow != nil })
	if at < 0 {
		return causes
	}
	first := causes[at]
	alike := slices.DeleteFunc(slices.Clone(causes), func(f *function) bool { return !slices.Equal(f.slow, first.slow) })
	// Among sampled functions it is chance which have merged.
	if s.Tree[first.path].Sampled {
		alike = slices.DeleteFunc(slices.Clone(s.functions), func(f *function) bool { return s.claimed[f.path] || !slices.Equal(f.slow, first.slow) })
		slices.SortStableFunc(alike, func(a, b *function) int { return cmp.Compare(b.excess(), a.excess()) })
	}
	if len(alike) < fewestScattered {
		return causes
	}
	excess := s.excessUnder(first.slow)
	caller := first.path
	for outer := caller; outer > 0; {
		if outer = s.Tree[outer].Parent; nearlyAll*excess[outer] > excess[caller] {
			caller = outer
		}
	}
	// Going out has only found how much there is. The innermost call that has nearly all of it says the most.
	for inner := first.path; inner != caller; inner = s.Tree[inner].Parent {
		if excess[inner] >= nearlyAll*excess[caller] {
			caller = inner
			break
		}
	}
	inside := func(f *function) bool { return s.within(f.path, caller) }
	alike = slices.DeleteFunc(alike, func(f *function) bool { return !inside(f) })
	if len(alike) < fewestScattered {
		return causes
	}
	whole := &function{path: caller, merged: alike, withCallees: true}
	whole.paths = s.where(func(path int) bool { return s.within(path, caller) && s.isWork(path) && !s.claimed[path] })
	whole.time = s.longestOnRank([]profile.Selection{{Metrics: []metric.ID{metric.Time}, Paths: whole.paths, Busiest: true}})[0]
	whole.onPath = s.Over(whole.paths, metric.CriticalPath)
	if s.spread(whole); !slices.Equal(whole.slow, first.slow) || !s.isScattered(whole) {
		return causes
	}
	return append([]*function{whole}, slices.DeleteFunc(causes, func(f *function) bool {
		return inside(f) && (f.slow == nil || slices.Equal(f.slow, whole.slow) || f.excess() < fairPart*whole.excess())
	})...)
}

// orItsCore is advice for a rank that is a little slower in nearly all that it does, where no counter tells why.
func (s *study) orItsCore(f *function) string {
	const little = 1.3
	if !f.withCallees || f.ratio() > little || f.mean < mostOf*(s.runtime-s.lost) || s.Sum(metric.Instructions) > 0 {
		return ""
	}
	return "If it has no more of the problem than the others, its core was slower: record again, and see whether the same one is."
}

// isScattered reports whether a caller's excess is not that of its largest part.
func (s *study) isScattered(whole *function) bool {
	slow, others := whole.split()
	largest, largestElsewhere := whole.merged[0].split()
	if !s.Tree[whole.merged[0].path].Sampled {
		second, secondElsewhere := whole.merged[1].split()
		return largest+second-largestElsewhere-secondElsewhere < scatteredBelow*(slow-others)
	}
	// A kernel that has most of the time has most of the excess, but all the rest is then as much slower.
	rest := profile.Ratio(slow-largest, others-largestElsewhere)
	return largest-largestElsewhere < scatteredBelow*(slow-others) || rest-1 >= fairPart*(whole.merged[0].ratio()-1) && slow-largest >= notableLoss*slow
}

// excessUnder gives for each call path, with its callees, how much longer some ranks work there than the others do.
func (s *study) excessUnder(ranks []int) []float64 {
	excess := make([]float64, len(s.Tree))
	s.EachOf([]metric.ID{metric.Time}, func(_ metric.ID, cell result.Cell) {
		switch path := int(cell.Path); {
		case cell.Thread != 0 || !s.isWork(path) || s.claimed[path]:
		case has(ranks, int(cell.Rank)):
			excess[path] += cell.Value / float64(len(ranks))
		default:
			excess[path] -= cell.Value / float64(s.Ranks-len(ranks))
		}
	})
	for path := len(s.Tree) - 1; path > 0; path-- {
		excess[s.Tree[path].Parent] += excess[path]
	}
	return excess
}
