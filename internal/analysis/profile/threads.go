package profile

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// HasTeams reports whether any rank shares its work among a team of threads.
func (p *Profile) HasTeams() bool { return p.run.hasTeams }

// addThreadTotals adds the metrics and the efficiencies of a run with teams to those of any run.
func (p *Profile) addThreadTotals(totals map[string]float64) {
	for m := range metric.Of(metric.TeamsOnly) {
		totals[m.Name()] = p.Sum(m)
	}
	// offered is the time of all threads while their rank is outside communication.
	var threads, useful, offered float64
	for rank := range p.RankInfos {
		f := &p.RankInfos[rank]
		if !f.Present() {
			continue
		}
		own := f.Useful
		if f.Teams.Workers > 0 {
			own = f.Teams.Spent.Sum()
		}
		n := float64(1 + f.Teams.Workers)
		threads, useful, offered = threads+n, useful+p.Defs.Seconds(max(0, own)), offered+n*p.Defs.Seconds(max(0, f.Useful))
	}
	idle := p.Sum(metric.LimitedParallelism)
	for path, communicates := range analysis.InCommunication(p.Tree) {
		if !communicates {
			idle += p.At(metric.IdleThreads, path).Sum
		}
	}
	hybrid := Ratio(useful, threads*p.Runtime())
	team := Ratio(hybrid, totals[metric.ParallelEfficiency])
	serial, overhead := Ratio(max(0, offered-idle), offered), Ratio(useful, useful+p.Sum(metric.ThreadOverhead))
	totals[metric.HybridEfficiency], totals[metric.ThreadEfficiency] = hybrid, team
	totals[metric.ThreadSerialEfficiency], totals[metric.ThreadOverheadEfficiency] = serial, overhead
	totals[metric.ThreadLoadBalance] = Ratio(team, serial*overhead)
}

// Teams describes the run's teams of threads, or is nil without any.
func (p *Profile) Teams() *result.Teams {
	if !p.HasTeams() {
		return nil
	}
	teams := &result.Teams{Losses: []result.Hotspot{}}
	for rank := range p.RankInfos {
		if f := &p.RankInfos[rank]; f.Present() {
			teams.Threads += 1 + f.Teams.Workers
		}
	}
	var peaks []Peak
	for m := range metric.Of(metric.Loss) {
		peaks = append(peaks, p.Peaks(m)...)
	}
	peaks = largestFirst(peaks)[:min(len(peaks), listLength)]
	selections := make([]Selection, len(peaks))
	for i, peak := range peaks {
		selections[i] = Selection{Metrics: peak.Metrics, Paths: []int{peak.Path}}
	}
	for i, byRank := range p.ByRank(selections...) {
		teams.Losses = append(teams.Losses, result.Hotspot{
			Place: p.Tree.Place(peaks[i].Path), Metric: peaks[i].Metrics[0].Name(), Seconds: peaks[i].Sum, Ranks: Bearers(byRank),
		})
	}
	return teams
}

// unexplainedThreading is the time in the threading runtime's regions that may still hide waiting.
func (p *Profile) unexplainedThreading() float64 {
	threaded := p.Lanes.Count() > len(p.RankInfos)
	var left trace.Ticks
	for path, kind := range p.Paradigms() {
		// A thread on its own waits in no barrier, and for no lock.
		construct := p.Tree[path].Construct
		inTeam := construct == trace.Parallel || construct.IsBarrier() || construct.TakesLock()
		if time := p.totals.at(metric.Time, path); kind == trace.OpenMP && time != nil && !construct.NeverBlocks() && (threaded || !inTeam) {
			left += trace.Ticks(time.Sum.Whole)
		}
	}
	return p.Defs.Seconds(max(0, left-p.run.explained))
}
