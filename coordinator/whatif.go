package coordinator

import (
	"context"
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/analysis/replay"
	"longpole/internal/job"
	"longpole/internal/profile"
	"longpole/internal/result"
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
	if whatIf.Bandwidth > 0 {
		e.TicksPerByte = float64(r.defs.TicksPerSecond) / whatIf.Bandwidth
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
	change := func(kind replay.Kind, region string, keep float64, ranks []job.RankRange) error {
		paths, err := r.under(region)
		if err == nil {
			err = r.checkWork(region, paths)
		}
		if err == nil {
			ranks, err = r.tidyRanks(ranks)
		}
		scenario.Changes = append(scenario.Changes, replay.Change{Kind: kind, Paths: paths, Keep: keep, Ranks: ranks})
		return err
	}
	for _, speedup := range whatIf.Speedups {
		if err := change(replay.ScaleWork, speedup.Region, 1/speedup.Factor, speedup.Ranks); err != nil {
			return scenario, err
		}
	}
	for _, region := range whatIf.Balance {
		if err := change(replay.Balance, region, 1, nil); err != nil {
			return scenario, err
		}
	}
	return scenario, nil
}

// checkWork refuses a region that a change would leave as it is.
func (r *run) checkWork(region string, paths []int) error {
	communicates := analysis.InCommunication(r.plan.Tree)
	for _, path := range paths {
		if !communicates[path] {
			return nil
		}
	}
	return fmt.Errorf("%q is a communication call, and only the program's own work can be sped up or balanced: try --ideal-network, --latency or --bandwidth", region)
}

// tidyRanks checks ranges of ranks, and returns them ascending and apart.
func (r *run) tidyRanks(ranges []job.RankRange) ([]job.RankRange, error) {
	var ranks []int
	for _, span := range ranges {
		if last := len(r.facts) - 1; span.Last > last {
			return nil, fmt.Errorf("there is no rank %d: %s has ranks 0 to %d", span.Last, r.defs.Path, last)
		}
		for rank := span.First; rank <= span.Last; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return replay.Ranges(ranks), nil
}
