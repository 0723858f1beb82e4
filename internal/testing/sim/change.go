package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/job"
	"longpole/internal/trace"
)

// changed applies the changes that concern the machine.
func changed(p Program, changes job.WhatIf) (Program, error) {
	network := *cmp.Or(p.Network, &DefaultNetwork)
	if changes.IdealNetwork {
		network.Overhead, network.Latency, network.Bandwidth = 0, 0, 0
	}
	network.Latency = max(0, network.Latency+round(changes.Latency*float64(Second)))
	network.Bandwidth = cmp.Or(changes.Bandwidth, network.Bandwidth)
	p.Network = &network
	if changes.Workers > 0 {
		if p.Masters == 0 {
			return p, errors.New("only a program with masters can change its number of workers")
		}
		p.Ranks = p.Masters + changes.Workers
	}
	if p.Ranks < 1 || p.Ranks > trace.MaxRanks {
		return p, fmt.Errorf("a program has 1 to %d ranks, not %d", trace.MaxRanks, p.Ranks)
	}
	return p, nil
}

// round is for durations, and for the small negative ones that a change may hold.
func round(ticks float64) trace.Ticks {
	if ticks < 0 {
		return trace.Ticks(ticks - 0.5)
	}
	return trace.Ticks(ticks + 0.5)
}

// function is a Func within one simulation.
type function struct {
	region   trace.RegionID
	speedups []job.Speedup
	balance  *balance
}

// scale is the factor on the work inside the function on a rank.
func (f *function) scale(rank int) float64 {
	scale := 1.0
	for _, s := range f.speedups {
		holds := func(r job.RankRange) bool { return r.First <= rank && rank <= r.Last }
		if len(s.Ranks) == 0 || slices.ContainsFunc(s.Ranks, holds) {
			scale /= s.Factor
		}
	}
	return scale
}

// balance evens out a function's work, which a first simulation measures.
type balance struct {
	// work is indexed by rank and visit.
	work [][]visitWork
	// mean is indexed by visit, and nil during the first simulation.
	mean []float64
	// visits counts each thread's.
	visits map[*Rank]int
}

// visitWork is the work of each thread that takes part in a rank's k-th visit.
type visitWork map[int]trace.Ticks

func (w visitWork) mean() float64 {
	var sum trace.Ticks
	for _, work := range w {
		sum += work
	}
	return float64(sum) / float64(len(w))
}

func (b *balance) average() {
	var visitors []int
	for _, visits := range b.work {
		for k, work := range visits {
			if k == len(b.mean) {
				b.mean, visitors = append(b.mean, 0), append(visitors, 0)
			}
			b.mean[k] += work.mean()
			visitors[k]++
		}
	}
	for k := range b.mean {
		b.mean[k] /= float64(visitors[k])
	}
}

// enter starts a thread's next visit: in the first simulation to measure it, and in the second to even it out.
func (b *balance) enter(r *Rank) {
	k, measured := b.visits[r], b.work[r.id]
	b.visits[r]++
	switch {
	case b.mean == nil:
		if k == len(measured) {
			b.work[r.id] = append(measured, visitWork{})
		}
		b.work[r.id][k][r.thread] += 0
		r.measuring = append(slices.Clip(r.measuring), b.work[r.id][k])
	case k >= len(measured):
	case measured[k].mean() == 0:
		r.pass(r.now + round(b.mean[k]))
	default:
		r.scale *= b.mean[k] / measured[k].mean()
	}
}
