package profile

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// runSums is what many callers ask of the ranks. A pass over a million takes too long to repeat for each.
type runSums struct {
	from, to, longest trace.Ticks
	// useful, greatest and lives are seconds.
	useful, greatest, lives float64
	// explained is the sum of the teams'.
	explained trace.Ticks
	gpus      int
	hasTeams  bool
}

func (p *Profile) sumUpRanks() {
	r := &p.run
	for rank := range p.RankInfos {
		f := &p.RankInfos[rank]
		useful := p.Defs.Seconds(max(0, f.Useful))
		r.useful, r.greatest, r.lives, r.longest = r.useful+useful, max(r.greatest, useful), r.lives+p.Defs.Seconds(f.Active), max(r.longest, f.Active)
		r.explained, r.gpus, r.hasTeams = r.explained+f.Teams.Explained, r.gpus+f.GPUs.Count, r.hasTeams || f.Teams.Workers > 0
		if !f.Present() {
			continue
		}
		if p.Ranks++; p.Ranks == 1 {
			r.from, r.to = f.Start, f.End
		}
		r.from, r.to = min(r.from, f.Start), max(r.to, f.End)
	}
}

// Span is the run: from the first rank's start to the last rank's end, whatever the scope.
func (p *Profile) Span() (from, to trace.Ticks) { return p.run.from, max(p.run.from, p.run.to) }

// Runtime is the run time in scope, in seconds. That of a phase is the longest time that any rank spent in it.
func (p *Profile) Runtime() float64 {
	if p.Scope.Phase == "" {
		return p.Defs.Seconds(p.Scope.Overlap(p.Span()))
	}
	return p.Defs.Seconds(p.run.longest)
}

// Useful is the mean and the greatest time that ranks spent outside communication, in seconds.
func (p *Profile) Useful() (mean, greatest float64) {
	if !p.Defs.ComeAndGo {
		return Ratio(p.run.useful, float64(p.Ranks)), p.run.greatest
	}
	// The mean is over the ranks that are alive on average, as one that is not is not idle.
	mean = Ratio(p.run.useful, max(1, Ratio(p.run.lives, p.Runtime())))
	return mean, max(mean, p.run.greatest)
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
