package coordinator

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/profile"
	"longpole/internal/stage"
)

// replay runs an experiment of up to replay.MaxScenarios, and returns an outcome for each. Two cannot run at once.
func (r *run) replay(ctx context.Context, p *profile.Profile, e replay.Experiment) ([]replay.Outcome, error) {
	defer r.discard(replay.Writes)
	e.Network = r.network
	if err := r.survey(ctx, p, &e); err != nil {
		return nil, err
	}
	if _, err := runStage(ctx, r, stage.Compile, &e); err != nil {
		return nil, err
	}
	finishes, err := runStage(ctx, r, stage.Replay, &e)
	if err != nil {
		return nil, err
	}
	_, measured := p.Span()
	outcomes := make([]replay.Outcome, len(e.Scenarios))
	for i, byStrength := range finishes[0] {
		for _, finish := range byStrength {
			gain := (float64(measured) - finish) / float64(r.defs.TicksPerSecond)
			outcomes[i].Gains = append(outcomes[i].Gains, min(gain, p.Runtime()))
		}
	}
	if !slices.ContainsFunc(e.Scenarios, func(s replay.Scenario) bool { return s.Traced }) {
		return outcomes, nil
	}
	stretches, err := runStage(ctx, r, stage.Retrace, &e)
	r.sumStretches(slices.Concat(stretches...), outcomes)
	return outcomes, err
}

// survey finds out how the work of each Balance change is spread.
func (r *run) survey(ctx context.Context, p *profile.Profile, e *replay.Experiment) error {
	var changes []replay.Change
	for _, scenario := range e.Scenarios {
		for i := range scenario.Changes {
			change := &scenario.Changes[i]
			if change.Kind != replay.Balance {
				continue
			}
			var visits float64
			for _, path := range change.Paths {
				if _, inside := slices.BinarySearch(change.Paths, p.Tree[path].Parent); !inside || path == 0 {
					visits += p.At(metric.Visits, path).Max
				}
			}
			change.Survey = &replay.Survey{Stride: 1 + int64(visits)/replay.MaxRounds}
			changes = append(changes, *change)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	shards, err := runStage(ctx, r, stage.Survey, changes)
	for _, surveys := range shards {
		for i := range surveys {
			changes[i].Survey.Merge(&surveys[i])
		}
	}
	return err
}

func (r *run) sumStretches(stretches []replay.Stretch, outcomes []replay.Outcome) {
	// Ordering by rank first makes the sums the same for any split.
	slices.SortStableFunc(stretches, func(a, b replay.Stretch) int { return cmp.Compare(a.Rank, b.Rank) })
	type place struct{ scenario, path int }
	byPlace := map[place][]replay.Stretch{}
	for _, s := range stretches {
		key := place{s.Scenario, int(s.Path)}
		byPlace[key] = append(byPlace[key], s)
	}
	for _, key := range slices.SortedFunc(maps.Keys(byPlace), func(a, b place) int { return a.path - b.path }) {
		share, seconds := replay.PathShare{Path: key.path}, make([]float64, len(byPlace[key]))
		for i, s := range byPlace[key] {
			seconds[i] = s.Ticks / float64(r.defs.TicksPerSecond)
			share.Seconds += seconds[i]
		}
		for _, i := range profile.Bearers(seconds) {
			share.Ranks = append(share.Ranks, int(byPlace[key][i].Rank))
		}
		share.Ranks = slices.Compact(share.Ranks)
		outcomes[key.scenario].Path = append(outcomes[key.scenario].Path, share)
	}
	for _, outcome := range outcomes {
		slices.SortStableFunc(outcome.Path, func(a, b replay.PathShare) int { return cmp.Compare(b.Seconds, a.Seconds) })
	}
}
