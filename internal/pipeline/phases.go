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
	"longpole/internal/analysis/scan"
	"longpole/internal/result"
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

	shortestCall trace.Ticks
}

// ReadTrace runs the scan, and merges what the shards found. It starts the job afresh, with the settings as they stand.
func (j *Job) ReadTrace(ctx context.Context) error {
	j.Tree, j.paths = nil, nil
	if err := j.Publish(); err != nil {
		return err
	}
	shards, err := Scan.Run(ctx, j, None{})
	if err != nil {
		return err
	}
	j.Found = Found{RankInfos: make([]analysis.RankInfo, len(j.ShardOf)), Damage: slices.Clone(j.Defs.Damage), shortestCall: trace.MaxTicks}
	trees := make([]result.CallTree, len(shards))
	for i, s := range shards {
		for own, rank := range j.Layout.RanksOf[i] {
			j.RankInfos[rank] = s.RankInfos[own]
		}
		j.Events, j.Messages, j.Crossing = j.Events+s.Events, j.Messages+s.Messages, j.Crossing+s.Crossing
		trees[i], j.Damage, j.shortestCall = s.Tree, append(j.Damage, s.Damage...), min(j.shortestCall, s.ShortestCall)
	}
	if j.Tree, j.paths = scan.MergeTrees(trees); len(j.Tree) > analysis.MaxPaths {
		return scan.TooManyPaths(j.Defs)
	}
	for rank := range j.RankInfos {
		if call := j.RankInfos[rank].Unreturned; call != nil {
			call.Path = j.paths[j.ShardOf[rank]][call.Path]
		}
	}
	return j.Publish()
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

// WithProfile adds up the cells. The profile can read them until use returns.
func (j *Job) WithProfile(ctx context.Context, use func(*profile.Profile) error) error {
	if _, err := Tally.Run(ctx, j, None{}); err != nil {
		return err
	}
	return j.Central(ctx, &Summarise, func(s *analysis.Shard) error {
		var p *profile.Profile
		err := j.Timed(&Summarise, func() error {
			p = profile.New(j.Defs, j.Layout.Lanes, j.Tree, j.RankInfos, j.Scope, func(visit func(*analysis.Cell)) {
				for rank := range j.RankInfos {
					analysis.Cells.Each(s.In, int64(rank), visit)
				}
			})
			return nil
		})
		if err != nil {
			return err
		}
		return use(p)
	})
}
