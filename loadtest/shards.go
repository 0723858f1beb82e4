package main

import (
	"fmt"

	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// allPairs is a run in which every rank sends a small message to every other, in each of some exchanges. It has no planted delay.
type allPairs struct{ ranks, exchanges int }

func (a allPairs) label() string { return "all-to-all by messages" }
func (a allPairs) name() string  { return fmt.Sprintf("all-pairs-%d-%d", a.ranks, a.exchanges) }

func (a allPairs) size() sim.Size {
	const eventsPerMessage = 6
	return sim.Size{Ranks: a.ranks, Events: int64(a.ranks) * int64(a.ranks-1) * int64(a.exchanges) * eventsPerMessage}
}

func (a allPairs) write(dir string) (sim.Truth, error) {
	work := sim.Function("work", "exchange.c", 12)
	return sim.Run(sim.Program{Ranks: a.ranks, Seed: 1, Main: func(r *sim.Rank) {
		for exchange := range a.exchanges {
			r.Work(work, r.Jitter(sim.Millisecond, 0.2, exchange))
			for distance := 1; distance < a.ranks; distance++ {
				r.Send(sim.Message{Peer: (r.ID() + distance) % a.ranks, Bytes: 64})
			}
			for distance := 1; distance < a.ranks; distance++ {
				r.Recv(sim.Message{Peer: (r.ID() + a.ranks - distance) % a.ranks})
			}
		}
	}}, dir)
}

// shards holds a job of many shards to the processor time of one of few.
func (b *bench) shards() error {
	const few, exchanges = 16, 16
	ranks, halo := max(2*few, b.scaled(1024)), b.largeRun("halo")
	for _, c := range []struct {
		settings
		many  int
		limit float64
	}{
		{settings{source: allPairs{ranks, exchanges}}, ranks, 3},
		{halo, max(2*few, b.scaled(256)), 1.3},
	} {
		var runs [2]*analysis
		for i, shards := range []int{few, c.many} {
			var err error
			c.shards = shards
			if runs[i], err = b.analyze(c.settings); err != nil {
				return err
			}
		}
		b.atMost(runs[0].label, fmt.Sprintf("CPU time with %s over that with %d", text.Plural(c.many, "shard"), few), runs[1].cpu/runs[0].cpu, c.limit)
	}
	return nil
}
