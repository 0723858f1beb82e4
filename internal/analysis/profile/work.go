package profile

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
)

// Work follows the time outside communication down to work, in seconds. That of several stretches of a run adds up.
type Work struct {
	// useful is the mean rank's time outside communication. The others are the mean working thread's:
	// what is left of that without the losses of threads, then without I/O, then without other blocking calls.
	useful, running, outsideIO, work float64
}

// Add includes a profile.
func (w *Work) Add(p *Profile) {
	var useful, threads, running, io, blocked float64
	for i := range p.RankInfos {
		if f := &p.RankInfos[i]; f.Present() {
			useful, threads = useful+p.Defs.Seconds(max(0, f.Useful)), threads+float64(f.Working)
			running += p.Defs.Seconds(f.Spent.Sum() - f.Spent[analysis.InThreads])
			io, blocked = io+p.Defs.Seconds(f.Spent[analysis.InIO]), blocked+p.Defs.Seconds(f.Spent[analysis.Blocked])
		}
	}
	w.useful += Ratio(useful, float64(p.Ranks))
	w.running += Ratio(running, threads)
	w.outsideIO += Ratio(max(0, running-io), threads)
	w.work += Ratio(max(0, running-io-blocked), threads)
}

// AddTo gives totals the headline efficiency, and the factors that lead to it from their parallel efficiency.
func (w *Work) AddTo(totals map[string]float64) {
	factor := func(left, of float64) float64 {
		if of == 0 {
			return 1
		}
		return left / of
	}
	totals[metric.ThreadsFactor] = factor(w.running, w.useful)
	totals[metric.IOEfficiency] = factor(w.outsideIO, w.running)
	totals[metric.BlockingEfficiency] = factor(w.work, w.outsideIO)
	totals[metric.Efficiency] = totals[metric.ParallelEfficiency] * factor(w.work, w.useful)
}
