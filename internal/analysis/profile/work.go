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
	// These are sums over the ranks with GPUs, for the mean GPU of each: time outside communication, with work, and computing.
	offered, busy, computing float64
	hasGPUs                  bool
}

// Add includes a profile.
func (w *Work) Add(p *Profile) {
	var useful, threads, running, io, blocked float64
	for i := range p.RankInfos {
		if f := &p.RankInfos[i]; f.Present() {
			useful, threads = useful+p.Defs.Seconds(max(0, f.Useful)), threads+float64(f.Working)
			running += p.Defs.Seconds(f.Spent.Sum() - f.Spent[analysis.InThreads])
			io, blocked = io+p.Defs.Seconds(f.Spent[analysis.InIO]), blocked+p.Defs.Seconds(f.Spent[analysis.Blocked])
			w.addGPUs(p, f)
		}
	}
	w.useful += Ratio(useful, float64(p.Ranks))
	w.running += Ratio(running, threads)
	w.outsideIO += Ratio(max(0, running-io), threads)
	w.work += Ratio(max(0, running-io-blocked), threads)
}

func (w *Work) addGPUs(p *Profile, f *analysis.RankInfo) {
	if g := f.GPUs; g.Count > 0 {
		computing, copying := p.Defs.Seconds(g.Compute)/float64(g.Count), p.Defs.Seconds(g.Copy)/float64(g.Count)
		w.offered, w.busy, w.computing = w.offered+max(p.Defs.Seconds(f.Useful), computing+copying), w.busy+computing+copying, w.computing+computing
		w.hasGPUs = true
	}
}

// AddTo gives totals the headline efficiency, and the factors that lead to it from their parallel efficiency.
func (w *Work) AddTo(totals map[string]float64) {
	factor := func(left, of float64) float64 {
		if of == 0 {
			return 1
		}
		return left / of
	}
	if w.hasGPUs {
		totals[metric.ThreadsFactor], totals[metric.IOEfficiency], totals[metric.BlockingEfficiency] = 1, 1, 1
		totals[metric.GPUBusyEfficiency], totals[metric.GPUCopyEfficiency] = factor(w.busy, w.offered), factor(w.computing, w.busy)
		totals[metric.Efficiency] = totals[metric.ParallelEfficiency] * factor(w.computing, w.offered)
		return
	}
	totals[metric.ThreadsFactor] = factor(w.running, w.useful)
	totals[metric.IOEfficiency] = factor(w.outsideIO, w.running)
	totals[metric.BlockingEfficiency] = factor(w.work, w.outsideIO)
	totals[metric.Efficiency] = totals[metric.ParallelEfficiency] * factor(w.work, w.useful)
}
