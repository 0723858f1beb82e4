package profile

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// UsefulCounts is nil unless the trace has both cycles and instructions.
func (p *Profile) UsefulCounts() *result.UsefulCounts {
	var counted [metric.Count]result.Counted
	for i, counter := range analysis.Counters {
		var count, useful, covered float64
		for rank := range p.RankInfos {
			c := &p.RankInfos[rank].Counted[i]
			count, useful, covered = count+float64(c.Count), useful+float64(c.Useful), covered+float64(c.Covered)
		}
		if count <= 0 {
			return nil
		}
		counted[counter.Metric] = result.Counted{Count: count, Coverage: Ratio(covered, useful)}
	}
	return &result.UsefulCounts{Cycles: counted[metric.Cycles], Instructions: counted[metric.Instructions]}
}

// PeakMemory lists the ranks that were measured, by the recorder or by a counter. A peak is that of the whole process, whatever the scope.
func (p *Profile) PeakMemory() (ranks []result.RankMemory) {
	for rank := range p.RankInfos {
		peak := p.RankInfos[rank].PeakMemory
		if p.Defs.Usage != nil {
			peak = max(peak, p.Defs.Usage[rank].PeakMemory)
		}
		if peak > 0 {
			ranks = append(ranks, result.RankMemory{Rank: trace.Rank(rank), Peak: peak})
		}
	}
	return ranks
}

// Shown reports whether a metric at a call path is for users to see. The visits of a region that is known only from stacks
// count the stretches in which samples found it, and would pass for calls.
func (p *Profile) Shown(m metric.ID, path int) bool { return isShown(m, &p.Tree[path]) }

func isShown(m metric.ID, path *result.CallPath) bool { return m != metric.Visits || !path.Sampled }

// calls is the total of the visits that are Shown.
func (p *Profile) calls() (sum float64) {
	for path := range p.Tree {
		if p.Shown(metric.Visits, path) {
			sum += p.At(metric.Visits, path).Sum
		}
	}
	return sum
}
