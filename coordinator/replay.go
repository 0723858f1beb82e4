package coordinator

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// replay returns an outcome for each of any number of scenarios. Two cannot run at once.
func (r *run) replay(ctx context.Context, p *profile.Profile, e replay.Experiment) ([]replay.Outcome, error) {
	asked := e.Scenarios
	distinct, places := mergeScenarios(asked)
	var replayed []replay.Outcome
	for e.Scenarios = range slices.Chunk(distinct, replay.MaxScenarios) {
		batch, err := r.replayBatch(ctx, p, e)
		if err != nil {
			return nil, err
		}
		replayed = append(replayed, batch...)
	}
	outcomes := make([]replay.Outcome, len(asked))
	for i, at := range places {
		outcomes[i].Path = replayed[at].Path
		for _, strength := range strengths(asked[i]) {
			outcomes[i].Gains = append(outcomes[i].Gains, replayed[at].Gains[slices.Index(distinct[at].Strengths, strength)])
		}
	}
	return outcomes, nil
}

// mergeScenarios makes one scenario of those that differ only in their lesser strengths, and says where each went.
func mergeScenarios(asked []replay.Scenario) (distinct []replay.Scenario, places []int) {
	for _, s := range asked {
		wanted := strengths(s)
		last := wanted[len(wanted)-1] // This is the one that is traced.
		at := slices.IndexFunc(distinct, func(d replay.Scenario) bool {
			return d.IdealNetwork == s.IdealNetwork && d.Strengths[len(d.Strengths)-1] == last && reflect.DeepEqual(d.Changes, s.Changes)
		})
		if at < 0 {
			s.Strengths = []float64{last}
			at, distinct = len(distinct), append(distinct, s)
		}
		d := &distinct[at]
		for _, strength := range wanted {
			if !slices.Contains(d.Strengths, strength) {
				d.Strengths = slices.Insert(d.Strengths, len(d.Strengths)-1, strength)
			}
		}
		d.Traced, places = d.Traced || s.Traced, append(places, at)
	}
	return distinct, places
}

func strengths(s replay.Scenario) []float64 {
	if len(s.Strengths) == 0 {
		return []float64{1}
	}
	return s.Strengths
}

// replayBatch runs an experiment of up to replay.MaxScenarios.
func (r *run) replayBatch(ctx context.Context, p *profile.Profile, e replay.Experiment) ([]replay.Outcome, error) {
	began, measured := p.Span()
	e.Network, e.Events, e.Length = r.Network, r.Events, measured-began
	if err := r.survey(ctx, p, &e); err != nil {
		return nil, err
	}
	if _, err := pipeline.Compile.Run(ctx, r.Job, &e); err != nil {
		return nil, err
	}
	finishes, err := pipeline.Replay.Run(ctx, r.Job, &e)
	if err != nil {
		return nil, err
	}
	outcomes := make([]replay.Outcome, len(e.Scenarios))
	for i, byStrength := range replay.Latest(finishes) {
		for _, finish := range byStrength {
			if finish > float64(trace.MaxTicks) {
				return nil, fmt.Errorf("the run would last longer than the %s that the timer of %s can count: ask for a smaller change",
					text.Seconds(r.Defs.Seconds(trace.MaxTicks)), r.Defs.Path)
			}
			gain := (float64(measured) - finish) / float64(r.Defs.TicksPerSecond)
			outcomes[i].Gains = append(outcomes[i].Gains, min(gain, p.Runtime()))
		}
	}
	if !slices.ContainsFunc(e.Scenarios, func(s replay.Scenario) bool { return s.Traced }) {
		return outcomes, nil
	}
	paths, err := r.PredictedPaths(ctx, &e)
	for i, path := range paths {
		outcomes[i].Path = path
	}
	return outcomes, err
}

// survey finds out how the work of each Balance change is spread. It leaves the caller's scenarios as they are.
func (r *run) survey(ctx context.Context, p *profile.Profile, e *replay.Experiment) error {
	var surveys []*replay.Survey
	var communicates []bool
	e.Scenarios = slices.Clone(e.Scenarios)
	for i := range e.Scenarios {
		changes := slices.Clone(e.Scenarios[i].Changes)
		for j := range changes {
			if changes[j].Kind == replay.Balance {
				changes[j].Survey = &replay.Survey{Division: replay.Division{Stride: 1}}
				surveys = append(surveys, changes[j].Survey)
				communicates = append(communicates, slices.ContainsFunc(changes[j].Paths, func(path int) bool {
					return r.Tree[path].Traits.Has(trace.Communication) && p.Over([]int{path}, slices.Collect(metric.Waits)...) > 0
				}))
			}
		}
		e.Scenarios[i].Changes = changes
	}
	for again := len(surveys) > 0; again; {
		shards, err := pipeline.Survey.Run(ctx, r.Job, e.Scenarios)
		if err != nil {
			return err
		}
		again = false
		for i, survey := range surveys {
			*survey = replay.Survey{Division: survey.Division}
			for _, shard := range shards {
				survey.Merge(&shard[i])
			}
			again = survey.Refine(communicates[i]) || again
		}
	}
	return nil
}
