package coordinator

import (
	"context"
	"fmt"
	"math"

	"longpole/internal/analysis"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/partition"
)

const (
	// memoryPerShardByte sizes shards so that their largest tables stay within a task's memory.
	memoryPerShardByte = 4
	// scratchPerTraceByte bounds what docs/performance.md reports for the generated patterns.
	scratchPerTraceByte = 5.0
	// Asking for a byte of scratch that is not there would fail a job that could have run, so the check demands less.
	leastScratchPerTraceByte = 0.5
	sampledRanks             = 24
)

func (r *run) makePlan(ctx context.Context) error {
	tr, location, err := r.ingest(ctx)
	if err != nil {
		return err
	}
	if r.request.Waits == job.ClassicWaits {
		tr = trace.Classic(tr)
	}
	var input partition.Input
	err = r.Timed(&pipeline.Plan, func() error {
		r.Defs = tr.Definitions()
		if err := r.checkMetrics(); err != nil {
			return err
		}
		if err := checkLanes(r.Defs); err != nil {
			return err
		}
		if err := r.checkBudget(); err != nil {
			return err
		}
		if err := r.completePhase(); err != nil {
			return err
		}
		input = describe(r.Defs)
		var size int64
		for rank := range input.Weights {
			if err := ctx.Err(); err != nil {
				return err
			}
			input.Weights[rank] = tr.Size(trace.Rank(rank))
			size += input.Weights[rank]
		}
		if err := r.Pin("sizes", input.Weights); err != nil {
			return err
		}
		input.Shards = r.shardCount(size)
		r.Settings = pipeline.Settings{Trace: location, Shards: 1, ShardOf: make([]int32, len(input.Weights)), Scope: r.scope(), Classic: r.request.Waits == job.ClassicWaits}
		r.OnePart = pipeline.SuitsOnePart(r.Defs, size)
		return r.checkScratch(size)
	})
	if err != nil {
		return err
	}
	if choice := len(input.Groups)+len(input.Grids) > 0 || len(r.Defs.Nodes) > 1; choice && 1 < input.Shards && input.Shards < len(input.Weights) {
		if input.Traffic, err = r.sample(ctx); err != nil {
			return err
		}
	}
	return r.Timed(&pipeline.Plan, func() error {
		r.Shards, r.ShardOf = input.Shards, partition.Split(input)
		return nil
	})
}

func checkLanes(defs *trace.Definitions) error {
	for rank, process := range defs.Processes {
		if process.Threads > analysis.MaxThreads {
			return fmt.Errorf("%s: rank %d has %d threads, and the limit is %d", defs.Path, rank, process.Threads, analysis.MaxThreads)
		}
	}
	if lanes := defs.LaneCount(); lanes >= trace.MaxLanes {
		return fmt.Errorf("%s has %s threads in all, and the limit is %s", defs.Path, text.Count(lanes), text.Count(trace.MaxLanes-1))
	}
	return nil
}

func (r *run) shardCount(size int64) int {
	count := r.request.Shards
	if count <= 0 {
		rounds := math.Ceil(float64(size) * memoryPerShardByte / float64(r.Memory) / float64(r.config.Slots))
		count = r.config.Slots * int(min(max(1, rounds), job.MaxShards))
	}
	return min(count, job.MaxShards, len(r.Defs.Processes))
}

func (r *run) checkScratch(size int64) error {
	if r.Checkpoints != nil && r.Checkpoints.Resume {
		return nil // The job has some of its room already.
	}
	free, err := r.Scratch.Free()
	if err != nil {
		return err
	}
	if float64(free) < leastScratchPerTraceByte*float64(size) {
		return fmt.Errorf("analysing %s takes between %s and %s of scratch space, and only %s is free: name a larger disk with --scratch",
			r.Defs.Path, text.Bytes(leastScratchPerTraceByte*float64(size)), text.Bytes(scratchPerTraceByte*float64(size)), text.Bytes(free))
	}
	return nil
}

func (r *run) scope() analysis.Scope {
	scope := analysis.WholeRun
	scope.Phase = r.request.Phase
	// A window from 0 also takes in what clock corrections have moved before the start.
	if w := r.request.Window; w != nil && w.From > 0 {
		scope.From = r.ticks(w.From)
	}
	if w := r.request.Window; w != nil && w.To > 0 {
		scope.To = r.ticks(w.To)
	}
	return scope
}

func (r *run) ticks(seconds float64) trace.Ticks {
	limit := float64(trace.MaxTicks)
	return trace.Ticks(math.Round(min(max(seconds*float64(r.Defs.TicksPerSecond), -limit), limit)))
}

// describe tells the partition of the run's process groups.
func describe(defs *trace.Definitions) partition.Input {
	ranks := len(defs.Processes)
	input := partition.Input{Weights: make([]int64, ranks), Nodes: make([]int, ranks)}
	for rank, process := range defs.Processes {
		input.Nodes[rank] = process.Node
	}
	for _, group := range defs.Groups {
		if len(group.Members) < ranks {
			input.Groups = append(input.Groups, plainRanks(group.Members))
		}
	}
	for _, grid := range defs.Grids {
		input.Grids = append(input.Grids, partition.Grid{Sizes: grid.Sizes, Ranks: plainRanks(grid.Ranks)})
	}
	return input
}

func plainRanks(ranks []trace.Rank) []int {
	plain := make([]int, len(ranks))
	for i, rank := range ranks {
		plain[i] = int(rank)
	}
	return plain
}

// sample has a worker look at whom a few ranks talk to, since the definitions do not say which groups carry the traffic.
func (r *run) sample(ctx context.Context) ([]partition.Edge, error) {
	if err := r.Publish(); err != nil {
		return nil, err
	}
	// Steps of the golden ratio fall in with no regular layout.
	ranks := make([]trace.Rank, min(sampledRanks, (len(r.Defs.Processes)+3)/4))
	for i := range ranks {
		_, fraction := math.Modf(float64(i+1) * math.Phi)
		ranks[i] = trace.Rank(fraction * float64(len(r.Defs.Processes)))
	}
	samples, err := pipeline.Sample.Run(ctx, r.Job, ranks)
	if err != nil {
		return nil, err
	}
	traffic := make([]partition.Edge, len(samples[0]))
	for i, edge := range samples[0] {
		traffic[i] = partition.Edge{From: int(edge.From), To: int(edge.To), Messages: edge.Messages}
	}
	return traffic, nil
}
