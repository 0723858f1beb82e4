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
	ranks := max(2*few, b.scaled(1024))
	return b.shardsCost(allPairs{ranks, exchanges}, few, ranks, 3)
}

func (b *bench) shardsCost(s source, few, many int, limit float64) error {
	base, err := b.analyze(settings{source: s, shards: few})
	if err != nil {
		return err
	}
	a, err := b.analyze(settings{source: s, shards: many})
	if err == nil {
		b.atMost(a.label, fmt.Sprintf("CPU time with %s shards / that with %d", text.Count(many), few), a.cpu/base.cpu, limit)
	}
	return err
}
