package profile

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Span is the run: from the first rank's start to the last rank's end, whatever the scope.
func (p *Profile) Span() (from, to trace.Ticks) {
	found := false
	for _, f := range p.RankInfos {
		switch {
		case !f.Present():
		case !found:
			from, to, found = f.Start, f.End, true
		default:
			from, to = min(from, f.Start), max(to, f.End)
		}
	}
	return from, max(from, to)
}

// Runtime is the run time in scope, in seconds. That of a phase is the longest time that any rank spent in it.
func (p *Profile) Runtime() float64 {
	if p.Scope.Phase == "" {
		return p.Defs.Seconds(p.Scope.Overlap(p.Span()))
	}
	var longest trace.Ticks
	for _, f := range p.RankInfos {
		longest = max(longest, f.Active)
	}
	return p.Defs.Seconds(longest)
}

// Useful is the mean and the greatest time that ranks spent outside communication, in seconds.
func (p *Profile) Useful() (mean, greatest float64) {
	for _, f := range p.RankInfos {
		useful := p.Defs.Seconds(max(0, f.Useful))
		mean, greatest = mean+useful, max(greatest, useful)
	}
	if !p.Defs.ComeAndGo {
		return Ratio(mean, float64(p.Ranks)), greatest
	}
	// The mean is over the ranks that are alive on average, as one that is not is not idle.
	var lives float64
	for _, f := range p.RankInfos {
		lives += p.Defs.Seconds(f.Active)
	}
	mean = Ratio(mean, max(1, Ratio(lives, p.Runtime())))
	return mean, max(mean, greatest)
}

// Totals has the total of every metric, and the efficiencies that need no replay.
func (p *Profile) Totals() map[string]float64 {
	mean, greatest := p.Useful()
	totals := Efficiencies(mean, greatest, p.Runtime())
	var work Work
	work.Add(p)
	work.AddTo(totals)
	for m := range metric.Common {
		totals[m.Name()] = p.Sum(m)
	}
	totals[metric.Visits.Name()] = p.calls()
	for m := range metric.Of(metric.Optional) {
		if sum := p.Sum(m); sum > 0 {
			totals[m.Name()] = sum
		}
	}
	for m := range metric.Of(metric.GPUsOnly) {
		if p.HasGPUs() {
			totals[m.Name()] = p.Sum(m)
		}
	}
	if p.HasTeams() {
		p.addThreadTotals(totals)
	}
	return totals
}

// Efficiencies has those that follow from the mean and the greatest useful time of the ranks.
func Efficiencies(mean, greatest, runtime float64) map[string]float64 {
	return map[string]float64{
		metric.LoadBalance:             Ratio(mean, greatest),
		metric.CommunicationEfficiency: Ratio(greatest, runtime),
		metric.ParallelEfficiency:      Ratio(mean, runtime),
	}
}

// Ratio is 0 if the divisor is.
func Ratio(dividend, divisor float64) float64 {
	if divisor == 0 {
		return 0
	}
	return dividend / divisor
}
