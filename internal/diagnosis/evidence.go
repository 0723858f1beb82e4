package diagnosis

import (
	"cmp"
	"hash/maphash"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// mostOnARank bounds what any one rank has of a metric in some call paths, without a pass over the cells.
func (s *study) mostOnARank(paths []int, m metric.ID) (most float64) {
	for _, path := range paths {
		most += s.At(m, path).Max
	}
	return most
}

// where lists the call paths that pass a test.
func (s *study) where(test func(path int) bool) (paths []int) {
	for path := range s.Tree {
		if test(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// top is the first of the call paths with the most of some metrics.
func (s *study) top(paths []int, metrics ...metric.ID) int {
	return greatest(paths, func(path int) float64 { return s.Over([]int{path}, metrics...) })
}

// topOwner is top with library code counted in its owner.
func (s *study) topOwner(paths []int, metrics ...metric.ID) int {
	return s.Owner(greatest(paths, func(path int) float64 { return s.Over(s.Owned(s.Owner(path)), metrics...) }))
}

// byRank takes a pass over the cells.
func (s *study) byRank(paths []int, metrics ...metric.ID) []float64 {
	return s.ByRank(profile.Selection{Metrics: metrics, Paths: paths})[0]
}

// isWork reports whether a call path is the program's own, and neither communication, a meeting of threads, set-up nor the recorder's.
func (s *study) isWork(path int) bool {
	paradigm := s.Tree[path].Paradigm
	return !s.communicates[path] && !s.Tree[path].Traits.Has(trace.SetUp) && !s.Tree[path].Construct.IsPOSIX() && !s.teamMeets(path) &&
		paradigm != trace.Flush && paradigm != trace.Unrecorded && paradigm != trace.Omitted
}

// teamMeets reports whether a call path is a barrier or a wait for tasks. The tasks that run meanwhile are its callees.
func (s *study) teamMeets(path int) bool {
	c := s.Tree[path].Construct
	return c.IsBarrier() || c == trace.TaskWait
}

func (s *study) communicatesInRun(path int) bool {
	return s.communicates[path] && !s.Tree[path].Traits.Has(trace.Init|trace.Finalize)
}

// isExchange reports whether a call path is an analysed communication call between start-up and shutdown.
func (s *study) isExchange(path int) bool {
	node := &s.Tree[path]
	return node.Traits.Has(trace.Communication) && !node.Traits.Has(trace.Init|trace.Finalize) && node.Paradigm.Analysed() &&
		!s.communicates[node.Parent]
}

// repeated marks the call paths that a rank enters at least so often, and their callers.
func (s *study) repeated(times float64) []bool {
	marked := make([]bool, len(s.Tree))
	for path := range s.Tree {
		if s.At(metric.Visits, path).Max >= times {
			marked[path], marked[s.Tree[path].Parent] = true, true
		}
	}
	return marked
}

var waitMetrics = slices.Collect(metric.Waits)

// greatest is the first of the items with the greatest value. There must be one.
func greatest[T any](items []T, value func(T) float64) T {
	return slices.MaxFunc(items, func(a, b T) int { return cmp.Compare(value(a), value(b)) })
}

// meanOver is 0 for no ranks.
func meanOver(byRank []float64, ranks []int) float64 {
	var sum float64
	for _, rank := range ranks {
		sum += byRank[rank]
	}
	return profile.Ratio(sum, float64(len(ranks)))
}

// has looks in an ascending list.
func has(sorted []int, n int) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}

// filter returns a new list of the numbers that pass a test.
func filter(numbers []int, test func(int) bool) []int {
	return slices.DeleteFunc(slices.Clone(numbers), func(n int) bool { return !test(n) })
}

// function is the program's own time in one region with the library code under it, however that was reached, or in several that behave alike.
type function struct {
	// paths ascends, and path is the one that matters most.
	paths []int
	path  int
	// merged are the other functions that were merged into this one.
	merged []*function
	// withCallees marks one that takes in all that it calls. merged then has the largest parts.
	withCallees bool
	// time is indexed by rank, and onPath is its part on the critical path.
	time   []float64
	onPath float64
	// runners are the ranks with any real time, and mean and most are among those.
	runners    []int
	mean, most float64
	// share is the runners' share of the ranks.
	share float64
	// slow are the runners that stand out, if they explain a fair part of onPath. They are all runners of a function on few ranks.
	slow []int
	// onFewRanks marks a function that at most half of the ranks run, for about equally long.
	onFewRanks bool
}

const (
	// The survey holds a number for each function and rank, so it takes fewer functions of a large run.
	fewestSurveyed, mostSurveyed, surveyedCells = 24, 128, 1 << 21
	// slight is the share of the run time below which a function is ignored, even as part of a larger cause.
	slight = 0.003
	// A rank runs a function if it has runnerShare of the most time in it, or a traceOfWork that is ownShare of its own work.
	runnerShare, traceOfWork, ownShare = 0.02, 0.0005, 0.005
	// alikeWithin is the factor within which two times, or two ratios of times, count as the same.
	alikeWithin = 1.25
	// inTurnFactor times the busiest rank's time on the critical path means that ranks run a function one after another.
	inTurnFactor = 1.5
	// Slow ranks lie slowFrom of the way from the mean to the busiest, and must explain slowExplain of the critical path's excess.
	slowFrom, slowExplain = 0.4, 0.25
	// commonShare of the ranks run the work that they have in common.
	commonShare = 0.9
)

// surveyFunctions finds how the functions with the most time on a rank, or on the critical path, are spread over the ranks.
func (s *study) surveyFunctions() []*function {
	functions := s.notableFunctions()
	weight := func(f *function) float64 { return max(f.most, f.onPath) }
	slices.SortStableFunc(functions, func(a, b *function) int { return cmp.Compare(weight(b), weight(a)) })
	functions = functions[:min(len(functions), mostSurveyed, max(fewestSurveyed, surveyedCells/len(s.RankInfos)))]
	selections := make([]profile.Selection, len(functions))
	for i, f := range functions {
		selections[i] = profile.Selection{Metrics: []metric.ID{metric.Time}, Paths: f.paths, Busiest: true}
	}
	for i, time := range s.longestOnRank(selections) {
		f := functions[i]
		f.time, f.path = time, s.topOwner(f.paths, metric.CriticalPath, metric.DelayShortTerm, metric.DelayLongTerm)
		if f.onPath == 0 {
			f.path = s.topOwner(f.paths, metric.Time)
		}
		s.spread(f)
	}
	return functions
}

// notableFunctions groups the work by name, and leaves out what is slight. A program may have a million names, so until then each has only its sums.
func (s *study) notableFunctions() (functions []*function) {
	// Where only a few ranks call a common kernel, that is a matter of its own.
	type key struct {
		name string
		few  bool
	}
	type group struct {
		most, onPath float64
		owner        int32
		few          bool
	}
	var index flatmap.Index
	var groups []group
	// groupOf counts from 1.
	groupOf, seed := make([]int32, len(s.Tree)), maphash.MakeSeed()
	for path := range s.Tree {
		// Kernels and copies have rules of their own, and a call that waits for them is not to blame.
		if paradigm := s.Tree[path].Paradigm; !s.isWork(path) || paradigm == trace.Kernel || paradigm == trace.Copy || s.awaitsQueue(path) {
			continue
		}
		owner := s.Owner(path)
		name := key{s.Tree[owner].Name, s.isOnFewRanks(owner)}
		hash := maphash.Comparable(seed, name)
		i := index.Find(hash, func(i int) bool { return name == key{s.Tree[groups[i].owner].Name, groups[i].few} })
		if i < 0 {
			i, groups = index.Add(hash), append(groups, group{owner: int32(owner), few: name.few})
		}
		g := &groups[i]
		groupOf[path], g.most, g.onPath = int32(i+1), g.most+s.At(metric.Time, path).Max, g.onPath+s.At(metric.CriticalPath, path).Sum
	}
	notable := map[int32]*function{}
	for path, number := range groupOf {
		if number == 0 {
			continue
		}
		if g := &groups[number-1]; max(g.most, g.onPath) >= slight*s.runtime {
			if notable[number] == nil {
				notable[number] = &function{most: g.most, onPath: g.onPath}
				functions = append(functions, notable[number])
			}
			notable[number].paths = append(notable[number].paths, path)
		}
	}
	return functions
}

// isOnFewRanks reports whether at most half of the ranks visit a call path. Samples give no count, so there it goes by time.
func (s *study) isOnFewRanks(path int) bool {
	if !s.Tree[path].Sampled {
		visits := s.At(metric.Visits, path)
		return 2*visits.Sum <= visits.Max*float64(s.Ranks)
	}
	return 2*s.Over(s.Owned(path), metric.Time) <= alikeWithin*s.mostOnARank(s.Owned(path), metric.Time)*float64(s.Ranks) && s.Ranks > 2
}

// longestOnRank takes a rank's part of the critical path where that exceeds its busiest thread's time, as when work moves from thread to thread.
func (s *study) longestOnRank(selections []profile.Selection) [][]float64 {
	times := s.ByRank(selections...)
	if !s.hasThreads() {
		return times
	}
	for i := range selections {
		selections[i].Metrics, selections[i].Busiest = []metric.ID{metric.CriticalPath}, false
	}
	for i, onPath := range s.ByRank(selections...) {
		for rank, time := range onPath {
			times[i][rank] = max(times[i][rank], time)
		}
	}
	return times
}

// spread finds a function's runners, and the slow ones among them.
func (s *study) spread(f *function) {
	f.most, f.runners = slices.Max(f.time), make([]int, 0, len(f.time))
	for rank, time := range f.time {
		// A rank that enters a function only to find that it has nothing to do there does not run it.
		if time > runnerShare*f.most || time > traceOfWork*f.most && time > ownShare*s.Defs.Seconds(s.RankInfos[rank].Useful) {
			f.runners = append(f.runners, rank)
		}
	}
	// Most functions have the same runners, and a list of a million takes room.
	if at := slices.IndexFunc(s.runnerLists, func(ranks []int) bool { return slices.Equal(ranks, f.runners) }); at >= 0 {
		f.runners = s.runnerLists[at]
	} else {
		f.runners = slices.Clip(append([]int(nil), f.runners...))
		s.runnerLists = append(s.runnerLists, f.runners)
	}
	f.mean, f.share = meanOver(f.time, f.runners), float64(len(f.runners))/float64(s.Ranks)
	if f.onFewRanks = 2*len(f.runners) <= s.Ranks && f.most < alikeWithin*f.mean && f.onPath < inTurnFactor*f.most; f.onFewRanks {
		f.slow = f.runners
		return
	}
	f.slow = slices.Clone(filter(f.runners, func(rank int) bool { return f.time[rank] > f.mean+slowFrom*(f.most-f.mean) }))
	if slow, others := f.split(); slow-others < slowExplain*(f.onPath-others) {
		f.slow = nil
	}
}

// split is the mean time on the slow ranks and on the other runners.
func (f *function) split() (slow, others float64) {
	return meanOver(f.time, f.slow), meanOver(f.time, f.others())
}

// others are the runners that are not slow.
func (f *function) others() []int {
	others, slow := make([]int, 0, len(f.runners)), f.slow
	for _, rank := range f.runners {
		for len(slow) > 0 && slow[0] < rank {
			slow = slow[1:]
		}
		if len(slow) == 0 || slow[0] != rank {
			others = append(others, rank)
		}
	}
	return others
}

// excess is the time that the busiest rank would shed if the function were spread evenly.
func (f *function) excess() float64 {
	if f.onFewRanks {
		return f.most - f.mean*f.share
	}
	return f.most - f.mean
}

// bound is the most that spreading the function evenly can gain.
func (f *function) bound() float64 {
	if f.onFewRanks {
		return f.onPath
	}
	return max(f.onPath-f.mean, min(f.onPath, f.excess()))
}

// ratio is how much longer the function takes where it is slow.
func (f *function) ratio() float64 {
	if f.slow == nil {
		return profile.Ratio(f.onPath, f.mean)
	}
	return profile.Ratio(f.split())
}

// candidates merges the functions that no other rule has claimed into causes, those with the greatest bound first.
func (s *study) candidates() []*function {
	functions := slices.DeleteFunc(slices.Clone(s.functions), func(f *function) bool {
		return s.claimed[f.path] || max(f.bound(), f.excess()) < slight*s.runtime
	})
	byBound := func(a, b *function) int { return cmp.Compare(b.bound(), a.bound()) }
	slices.SortStableFunc(functions, byBound)
	var groups [][]*function
	for _, f := range functions {
		if i := slices.IndexFunc(groups, func(group []*function) bool { return s.related(group[0], f) }); i >= 0 {
			groups[i] = append(groups[i], f)
		} else {
			groups = append(groups, []*function{f})
		}
	}
	candidates := make([]*function, len(groups))
	for i, group := range groups {
		candidates[i] = merge(group)
	}
	slices.SortStableFunc(candidates, byBound)
	return s.gatherScattered(candidates)
}

// related reports whether two functions are slow for one reason: on the same ranks,
// and either one within the other, or by the same factor, as when those ranks hold more data.
func (s *study) related(a, b *function) bool {
	if !slices.Equal(a.slow, b.slow) || a.onFewRanks != b.onFewRanks || !a.onFewRanks && len(a.runners) != len(b.runners) {
		return false
	}
	parentA, parentB := s.Tree[a.path].Parent, s.Tree[b.path].Parent
	switch {
	case min(a.path, b.path) == 0 && s.Tree[max(a.path, b.path)].Sampled:
		return false // A stack that has no function is no caller of the others.
	case s.within(a.path, b.path) || s.within(b.path, a.path):
		return true
	case a.onFewRanks:
		return parentA == parentB && (s.Tree[a.path].Sampled || s.visits(a.path) == s.visits(b.path))
	}
	return max(a.ratio(), b.ratio()) <= alikeWithin*min(a.ratio(), b.ratio())
}

func (s *study) within(path, ancestor int) bool {
	for path > ancestor {
		path = s.Tree[path].Parent
	}
	return path == ancestor
}

// merge adds up functions under the name of the first.
func merge(group []*function) *function {
	if len(group) == 1 {
		return group[0]
	}
	sum := *group[0]
	sum.paths, sum.time, sum.merged = slices.Clone(sum.paths), slices.Clone(sum.time), group[1:]
	for _, f := range sum.merged {
		sum.paths, sum.onPath = append(sum.paths, f.paths...), sum.onPath+f.onPath
		for rank, time := range f.time {
			sum.time[rank] += time
		}
	}
	slices.Sort(sum.paths)
	sum.mean, sum.most = meanOver(sum.time, sum.runners), slices.Max(sum.time)
	return &sum
}

// cost is the waiting that some work caused. Waiting at the very end of the run has no recorded
// cause, so it is counted as far as the excess of the slow ranks could have kept the others waiting.
func (s *study) cost(paths []int, excess float64) float64 {
	delay := s.Over(paths, profile.DelayCosts...)
	return delay + min(s.Sum(metric.WaitFinalize), max(0, excess*float64(s.Ranks)-delay), max(0, s.waiting-delay))
}
