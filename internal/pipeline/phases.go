package pipeline

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/analysis/network"
	"longpole/internal/analysis/overview"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/analysis/scan"
	"longpole/internal/trace"
)

// This file is the order of the stages, for a job on a cluster and for a window of a running program alike.

// Found is what the phases so far have told the coordinator.
type Found struct {
	// RankInfos is indexed by rank.
	RankInfos                  []analysis.RankInfo
	Events, Messages, Crossing int64
	Damage                     []trace.Damage
	Network                    *network.Model
	// Violations describes the messages in scope that were received before they were sent.
	Violations clocks.Violations
	Faults     clocks.Faults
	// Comms ascends, and lists the communicators that the stored pages name.
	Comms []trace.CommID

	shortestCall trace.Ticks
}

// ReadTrace runs the scan, and merges what the shards found. It starts the job afresh, with the settings as they stand.
func (j *Job) ReadTrace(ctx context.Context) error {
	j.Tree, j.PackedTree, j.paths, j.RankInfos = nil, analysis.PackedTree{}, nil, nil
	if err := j.Publish(); err != nil {
		return err
	}
	shards, err := Scan.Run(ctx, j, j.PathLimit)
	if err != nil {
		return err
	}
	j.Found = Found{Damage: slices.Clone(j.Defs.Damage), shortestCall: trace.MaxTicks}
	trees := make([]analysis.PackedTree, len(shards))
	for i, s := range shards {
		if err := s.Tree.Check(j.Defs); err != nil {
			return err
		}
		j.Events, j.Messages, j.Crossing = j.Events+s.Events, j.Messages+s.Messages, j.Crossing+s.Crossing
		trees[i], j.Damage, j.shortestCall = s.Tree, append(j.Damage, s.Damage...), min(j.shortestCall, s.ShortestCall)
	}
	j.PackedTree, j.paths = scan.MergeTrees(j.Defs, trees)
	if err := j.PathLimit.Check(j.Defs, len(j.PackedTree.Paths)); err != nil {
		return err
	}
	j.Tree = j.PackedTree.Unpack(j.Defs)
	if err := j.publishPaths(); err != nil {
		return err
	}
	if err := j.Timed(&Gather, func() error { return j.Central(ctx, &Gather, j.gatherRanks) }); err != nil {
		return err
	}
	return j.Publish()
}

func (j *Job) gatherRanks(s *analysis.Shard) error {
	j.RankInfos = make([]analysis.RankInfo, len(j.ShardOf))
	for shard, ranks := range s.RanksOf {
		analysis.RankInfos.Each(s.In, int64(shard), func(info *analysis.RankInfo) {
			info.Unreturned.Path = j.paths[shard][info.Unreturned.Path]
			j.RankInfos[ranks[0]], ranks = *info, ranks[1:]
		})
	}
	return nil
}

// FindDependencies runs the stages of the kinds that cross shards.
func (j *Job) FindDependencies(ctx context.Context) error {
	collectives, err := Combine.Run(ctx, j, None{})
	if err != nil {
		return err
	}
	for _, stage := range []*Stage[None, None]{&Epochs, &Stalls} {
		if j.Defs.HasWindows && !j.Classic {
			if _, err := stage.Run(ctx, j, None{}); err != nil {
				return err
			}
		}
	}
	overhead := j.shortestCall % trace.MaxTicks // A run without calls has none.
	shards, err := Resolve.Run(ctx, j, overhead)
	var evidence network.Evidence
	for i := range shards {
		evidence.Merge(&shards[i].Network)
		j.Violations.Merge(shards[i].Violations)
		j.Faults.Merge(shards[i].Faults)
		j.Faults.Merge(collectives[i])
	}
	j.Network = evidence.Fit(overhead)
	return err
}

// Explain finds the critical path from the end that infos give, and beside it the delay costs and the timeline's overview.
func (j *Job) Explain(ctx context.Context, infos []analysis.RankInfo) error {
	pages, err := Link.Run(ctx, j, None{})
	if err != nil {
		return err
	}
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return j.stitch(both, infos, pages) })
	group.Go(j.Metered(func() error {
		disordered, err := Weigh.Run(both, j, None{})
		if err != nil {
			return err
		}
		draw := func() error {
			_, err := Overview.Run(both, j, overview.Plan(j.RankInfos, j.ShardOf).Grid)
			return err
		}
		// A sweep of one task leaves the other slots free to draw.
		if j.mostTogether() == 1 {
			group.Go(j.Metered(draw))
		} else if err := draw(); err != nil {
			return err
		}
		_, err = Sweep.Run(both, j, slices.Concat(disordered...))
		return err
	}))
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = Attribute.Run(ctx, j, None{})
	return err
}

// WithProfile adds up the cells, and has the pages built if the job Stores them. The profile can read them until use returns.
func (j *Job) WithProfile(ctx context.Context, use func(*profile.Profile) error) error {
	if _, err := Tally.Run(ctx, j, None{}); err != nil {
		return err
	}
	comms, err := Pack.Run(ctx, j, j.Stores)
	if err != nil {
		return err
	}
	j.Comms = slices.Compact(slices.Sorted(slices.Values(slices.Concat(comms...))))
	return j.Central(ctx, &Summarise, func(s *analysis.Shard) error {
		var p *profile.Profile
		err := j.Timed(&Summarise, func() error {
			p = profile.New(s, j.RankInfos)
			return nil
		})
		if err != nil {
			return err
		}
		return use(p)
	})
}

// PredictedPaths returns what the critical path runs through in each scenario of the experiment that was replayed last.
func (j *Job) PredictedPaths(ctx context.Context, e *replay.Experiment) (paths [][]replay.PathShare, err error) {
	if _, err := Retrace.Run(ctx, j, e); err != nil {
		return nil, err
	}
	err = j.Timed(&Shares, func() error {
		return j.Central(ctx, &Shares, func(s *analysis.Shard) error {
			paths = replay.SumPaths(s, len(e.Scenarios))
			return nil
		})
	})
	return paths, err
}
