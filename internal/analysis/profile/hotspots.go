package profile

import (
	"cmp"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// listLength is how many hotspots of each kind a summary keeps.
const listLength = 10

// DelayCosts are the metrics that add up to the waiting that a call path caused.
var DelayCosts = []metric.ID{metric.DelayShortTerm, metric.DelayLongTerm}

// Peak is a call path with its sum of some metrics.
type Peak struct {
	Metrics []metric.ID
	Path    int
	Sum     float64
}

// Peaks lists the call paths at which the metrics have any value, largest first.
func (p *Profile) Peaks(metrics ...metric.ID) []Peak {
	var peaks []Peak
	for path := range p.Tree {
		if sum := p.Over([]int{path}, metrics...); sum > 0 {
			peaks = append(peaks, Peak{metrics, path, sum})
		}
	}
	return largestFirst(peaks)
}

func largestFirst(peaks []Peak) []Peak {
	slices.SortStableFunc(peaks, func(a, b Peak) int { return cmp.Compare(b.Sum, a.Sum) })
	return peaks
}

// Hotspots lists where the most time was waited, what caused the most waiting, and what the critical path runs through.
func (p *Profile) Hotspots() (waits, causes, criticalPath []result.Hotspot) {
	var waiting []Peak
	for m := range metric.Waits {
		waiting = append(waiting, p.OwnedPeaks(m)...)
	}
	lists := [][]Peak{largestFirst(waiting), p.OwnedPeaks(DelayCosts...), p.OwnedPeaks(metric.CriticalPath)}
	spots := [3][]result.Hotspot{}
	for i, list := range lists {
		list = list[:min(len(list), listLength)]
		selections := make([]Selection, len(list))
		for j, peak := range list {
			selections[j] = Selection{Metrics: peak.Metrics, Paths: p.Owned(peak.Path)}
		}
		spots[i] = make([]result.Hotspot, len(list))
		for j, byRank := range p.ByRank(selections...) {
			peak, spot := list[j], &spots[i][j]
			*spot = result.Hotspot{Place: p.OwnedPlace(peak.Path, peak.Metrics...), Seconds: peak.Sum, Ranks: Bearers(byRank)}
			if m := peak.Metrics[0]; m.IsWait() {
				spot.Metric = m.Name()
			} else if m == metric.CriticalPath {
				spot.Imbalance = p.Over(p.Owned(peak.Path), metric.CriticalPathImbalance)
			}
		}
	}
	return spots[0], spots[1], spots[2]
}

// Paradigms gives each call path its paradigm. A path inside a
// communication call shares the call's, but user code that a runtime calls back does not.
func (p *Profile) Paradigms() []trace.Paradigm {
	paradigms := make([]trace.Paradigm, len(p.Tree))
	for path := 1; path < len(p.Tree); path++ {
		node := &p.Tree[path]
		if paradigms[path] = node.Paradigm; node.Paradigm == trace.Ordinary && p.Tree[node.Parent].Traits.Has(trace.Communication) {
			paradigms[path] = paradigms[node.Parent]
		}
	}
	return paradigms
}

// NotAnalysed sums up the time that may hide waiting, longest first.
func (p *Profile) NotAnalysed() []result.UnanalysedTime {
	var seconds [trace.Paradigms]float64
	for path, kind := range p.Paradigms() {
		seconds[kind] += p.At(metric.Time, path).Sum
		if kind == trace.OneSided {
			seconds[kind] -= p.waitingAt(path)
		}
	}
	seconds[trace.OpenMP] = p.unexplainedThreading()
	if p.HasGPUs() {
		seconds[trace.GPU] = p.Sum(metric.GPUUnexplained)
	}
	if p.Sum(metric.IOTime) > 0 {
		seconds[trace.IO] = 0 // Only the classic waits leave it out.
	}
	times := []result.UnanalysedTime{}
	for kind := range trace.Paradigm(trace.Paradigms) {
		if !kind.Analysed() && seconds[kind] > 0 {
			times = append(times, result.UnanalysedTime{Kind: kind.String(), Seconds: seconds[kind], Share: seconds[kind] / p.Sum(metric.Time)})
		}
	}
	slices.SortStableFunc(times, func(a, b result.UnanalysedTime) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return times
}
