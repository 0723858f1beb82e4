package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/replay"
	"longpole/internal/job"
	"longpole/internal/profile"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// predictedPlaces is how many call paths of a predicted critical path a summary keeps.
const predictedPlaces = 10

// predict answers a what-if job.
func (r *run) predict(ctx context.Context, s *analysis.Shard, p *profile.Profile) error {
	whatIf := r.request.WhatIf
	scenario, err := r.scenario(whatIf)
	if err != nil {
		return err
	}
	e := replay.Experiment{Scenarios: []replay.Scenario{scenario}, Latency: r.ticks(whatIf.Latency)}
	if whatIf.Bandwidth < 0 {
		return fmt.Errorf("a bandwidth cannot be %g bytes a second", whatIf.Bandwidth)
	}
	if whatIf.Bandwidth > 0 {
		e.TicksPerByte = min(float64(r.defs.TicksPerSecond)/whatIf.Bandwidth, float64(trace.MaxTicks))
		if r.network.TicksPerByte == 0 && !whatIf.IdealNetwork {
			r.summary.Caveats = append(r.summary.Caveats,
				"The messages that were waited for do not tell latency from bandwidth, so transfers are only slowed to the new bandwidth, and none is sped up.")
		}
	}
	if whatIf.Workers > 0 {
		return r.predictFarm(ctx, s, p, e)
	}
	outcomes, err := r.replay(ctx, p, e)
	if err != nil {
		return err
	}
	prediction := &result.Prediction{Predicted: p.Runtime() - outcomes[0].Gains[0], PredictedPath: []result.Hotspot{}}
	communication := prediction.Predicted
	for i, share := range outcomes[0].Path {
		if communication -= share.Seconds; i < predictedPlaces {
			prediction.PredictedPath = append(prediction.PredictedPath, result.Hotspot{Place: p.Tree.Place(share.Path), Seconds: share.Seconds, Ranks: share.Ranks})
		}
	}
	prediction.PredictedCommunication, r.summary.Prediction = max(0, communication), prediction
	return nil
}

// scenario finds the regions and ranks that a what-if names.
func (r *run) scenario(whatIf *job.WhatIf) (replay.Scenario, error) {
	scenario := replay.Scenario{IdealNetwork: whatIf.IdealNetwork, Traced: true}
	for _, speedup := range whatIf.Speedups {
		if speedup.Factor <= 0 {
			return scenario, fmt.Errorf("%q cannot run %g times as fast: the factor must be above 0", speedup.Region, speedup.Factor)
		}
		paths, err := r.work(speedup.Region)
		if err != nil {
			return scenario, err
		}
		ranks, err := r.tidyRanks(speedup.Ranks)
		if err != nil {
			return scenario, err
		}
		scenario.Changes = append(scenario.Changes, replay.Change{Kind: replay.ScaleWork, Paths: paths, Keep: 1 / speedup.Factor, Ranks: ranks})
	}
	balances, err := r.balances(whatIf.Balance)
	scenario.Changes = append(scenario.Changes, balances...)
	return scenario, err
}

// balances gives each call path to the outermost of the regions on it, as work can be evened out only once.
func (r *run) balances(regions []string) ([]replay.Change, error) {
	changes := make([]replay.Change, len(regions))
	for i, region := range regions {
		if _, err := r.work(region); err != nil {
			return nil, err
		}
		changes[i].Kind = replay.Balance
	}
	// owners holds an index into regions, plus one.
	owners := make([]int, len(r.plan.Tree))
	for path := 1; path < len(owners); path++ {
		node := &r.plan.Tree[path]
		if owners[path] = owners[node.Parent]; owners[path] == 0 {
			owners[path] = 1 + slices.IndexFunc(regions, func(region string) bool { return analysis.Names(region, node.Name) })
		}
		if owner := owners[path] - 1; owner >= 0 {
			changes[owner].Paths = append(changes[owner].Paths, path)
		}
	}
	return slices.DeleteFunc(changes, func(c replay.Change) bool { return len(c.Paths) == 0 }), nil
}

// work lists the call paths under a region, and refuses one that a change would leave as it is.
func (r *run) work(region string) ([]int, error) {
	if region == "" {
		return nil, errors.New("a change needs the name of a region")
	}
	paths, err := r.under(region)
	if err != nil {
		return nil, err
	}
	communicates := analysis.InCommunication(r.plan.Tree)
	if !slices.ContainsFunc(paths, func(path int) bool { return !communicates[path] }) {
		return nil, fmt.Errorf("%q is a communication call, and only the program's own work can be sped up or balanced: try --ideal-network, --latency or --bandwidth", region)
	}
	return paths, nil
}

// tidyRanks checks ranges of ranks, and returns them ascending and apart.
func (r *run) tidyRanks(ranges []job.RankRange) ([]job.RankRange, error) {
	var ranks []int
	for _, span := range ranges {
		if span.First < 0 || span.First > span.Last {
			return nil, fmt.Errorf("%d to %d is not a range of ranks", span.First, span.Last)
		}
		if last := len(r.facts) - 1; span.Last > last {
			return nil, fmt.Errorf("there is no rank %d: %s has ranks 0 to %d", span.Last, r.defs.Path, last)
		}
		for rank := span.First; rank <= span.Last; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return replay.Ranges(ranks), nil
}
