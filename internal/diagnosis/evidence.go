package diagnosis

import (
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

func (s *study) explain(paths []int) {
	for _, path := range paths {
		s.explained[path] = true
	}
}

// sum adds up metrics over call paths.
func (s *study) sum(paths []int, metrics ...metric.ID) (sum float64) {
	for _, path := range paths {
		for _, m := range metrics {
			sum += s.At(m, path).Sum
		}
	}
	return sum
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
	return greatest(paths, func(path int) float64 { return s.sum([]int{path}, metrics...) })
}

// byRank takes a pass over the cells.
func (s *study) byRank(paths []int, metrics ...metric.ID) []float64 {
	return s.ByRank(profile.Selection{Metrics: metrics, Paths: paths})[0]
}

// isWork reports whether a call path is the program's own, and neither communication, set-up nor the recorder's.
func (s *study) isWork(path int) bool {
	paradigm := s.Tree[path].Paradigm
	return !s.communicates[path] && !s.Tree[path].Traits.Has(trace.SetUp) && paradigm != trace.Flush && paradigm != trace.Unrecorded && paradigm != trace.Omitted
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
	best, most := items[0], value(items[0])
	for _, item := range items[1:] {
		if v := value(item); v > most {
			best, most = item, v
		}
	}
	return best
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
