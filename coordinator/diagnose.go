package coordinator

import (
	"context"

	"longpole/internal/analysis"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/profile"
)

// diagnose adds to the summary all that takes a replay.
func (r *run) diagnose(ctx context.Context, _ *analysis.Shard, p *profile.Profile) error {
	scenarios := []replay.Scenario{{IdealNetwork: true}}
	if peaks := p.Peaks(metric.CriticalPath); len(peaks) > 0 {
		paths := []int{peaks[0].Path}
		scenarios = append(scenarios,
			replay.Scenario{Changes: []replay.Change{{Paths: paths}}, Strengths: []float64{0.1, 0.5, 1}, Traced: true},
			replay.Scenario{Changes: []replay.Change{{Kind: replay.Balance, Paths: paths}}})
	}
	outcomes, err := r.replay(ctx, p, replay.Experiment{Scenarios: scenarios})
	if err != nil {
		return err
	}
	ideal := p.Runtime() - outcomes[0].Gains[0]
	_, useful := p.Useful()
	r.summary.Totals[metric.SerialisationEfficiency] = min(1, profile.Ratio(useful, ideal))
	r.summary.Totals[metric.TransferEfficiency] = profile.Ratio(ideal, p.Runtime())
	return nil
}

func (r *run) predictFarm(context.Context, *analysis.Shard, *profile.Profile, replay.Experiment) error {
	return nil
}
