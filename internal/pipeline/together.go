package pipeline

import (
	"context"
	"slices"
	"time"

	"longpole/internal/analysis"
	"longpole/internal/analysis/exchange"
	"longpole/internal/cluster/machine"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// This file has what is particular to the stages whose tasks run Together.

const (
	// With fewer lanes, a step of all of them takes less time than the round trips between tasks.
	fewestLanesToShare, fewestLanesPerTask = 1024, 64
	// exchangePerEvent is roughly what a replay takes.
	exchangePerEvent = 80 * time.Nanosecond
)

func (j *Job) together(in inputs) fan {
	return fan{
		tasks: j.mostTogether(), alike: true,
		orders: func(int) (told orders) {
			for shard := range j.Shards {
				told.PartsByShard = append(told.PartsByShard, in.partsFor(shard))
			}
			return told
		},
		run: func(ctx context.Context, tasks []Assignment, done func(Outcome) error) error {
			return j.Workers.RunTogether(ctx, tasks, j.terms(), done)
		},
	}
}

// SuitsOnePart reports whether a trace of so many bytes is too narrow for several tasks, and long enough for the mail between parts to be felt.
func SuitsOnePart(defs *trace.Definitions, size int64) bool {
	const long = 1 << 20
	return size >= long && defs.LaneCount() < fewestLanesToShare
}

// mostTogether is how many tasks are worth asking for.
func (j *Job) mostTogether() int {
	if j.Layout.Lanes.Count() < fewestLanesToShare {
		return 1
	}
	return min(j.Shards, j.Layout.Lanes.Count()/fewestLanesPerTask)
}

func (j *Job) terms() exchange.Terms {
	return exchange.Terms{Work: time.Duration(j.Events) * exchangePerEvent, Fewest: j.FewestTogether}
}

// exchangeCost is what a task has measured of its exchange.
type exchangeCost struct {
	exchange.Chain
	// Inside is the task's own CPU time in the exchange, for which the chain stands. Common is that for its
	// orders and the plan, which any task takes. The rest went into opening and closing the tables of its Parts.
	Inside, Common time.Duration
	Parts          int
}

// longest is a task's CPU time if each shard had had a core in its exchange.
func (c exchangeCost) longest(cpu time.Duration) time.Duration {
	if c.Parts == 0 {
		return cpu
	}
	return c.Common + max(0, cpu-c.Inside-c.Common)/time.Duration(c.Parts) + c.CPU
}

// ownParts picks the input of the shards that fall to a task, which is known only once it runs.
func ownParts(link exchange.Link, byShard [][]table.Part) []table.Part {
	first, end := exchange.Share(link, len(byShard))
	return slices.Concat(byShard[first:end]...)
}

// exchanging fits an analysis to a stage whose tasks run together.
func exchanging[P, S any](run func(*analysis.Shard, *exchange.Exchange, P) S) func(*task, P) S {
	return func(t *task, parameters P) S {
		x := exchange.New(t.WS, t.link, t.Parts(), machine.ThreadCPU)
		summary := run(t.Shard, x, parameters)
		t.exchanged.Chain, t.exchanged.Inside, t.exchanged.Parts = x.Chain, x.CPU, x.End-x.First
		return summary
	}
}
