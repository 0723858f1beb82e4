package coordinator

import (
	"context"
	"fmt"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/steps"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/text"
)

// mainLoop is what the stages of steps have found.
type mainLoop struct {
	*steps.Loop
	steps.Cuts
	steps.Summary
}

// findLoop returns nil if the run has no certain main loop.
func (r *run) findLoop(ctx context.Context) (*mainLoop, error) {
	witnesses := steps.Witnesses(r.RankInfos)
	markers, err := pipeline.Loop.Run(ctx, r.Job, witnesses)
	if err != nil {
		return nil, err
	}
	loop := &mainLoop{Loop: steps.Agree(witnesses, slices.Concat(markers...))}
	if loop.Loop == nil {
		return nil, nil
	}
	shards, err := pipeline.Cut.Run(ctx, r.Job, loop.Loop)
	for _, cuts := range shards {
		loop.Merge(cuts)
	}
	if err != nil || !loop.Shared() {
		return nil, err
	}
	sums, err := pipeline.Steps.Run(ctx, r.Job, steps.Totals{Count: loop.Count(), Wanted: r.request.Steps, Ranks: loop.Ranks, MostWork: loop.MostWork, Work: loop.Work})
	if err != nil {
		return nil, err
	}
	loop.Summary = sums[0]
	return loop, nil
}

// keepToSteps narrows the scope to the steps that were asked for. As the scan charges only what is in scope, it reads the trace again.
func (r *run) keepToSteps(ctx context.Context) error {
	wanted := r.request.Steps
	if wanted == nil {
		return nil
	}
	loop, err := r.findLoop(ctx)
	switch {
	case err != nil:
		return err
	case loop == nil:
		return fmt.Errorf("no main loop was found in %s, so it has no steps to choose from: give the time with --window", r.Defs.Path)
	case max(wanted.First, wanted.Last) > loop.Count():
		return fmt.Errorf("there is no step %s: %s has steps 1 to %s", text.Count(max(wanted.First, wanted.Last)), r.Defs.Path, text.Count(loop.Count()))
	}
	r.Scope.From, r.Scope.To = loop.From, loop.To
	return r.match(ctx)
}

// describeSteps adds the steps to the summary, and tells the profile what lies outside them.
func (r *run) describeSteps(ctx context.Context, p *profile.Profile) (err error) {
	if r.loop, err = r.findLoop(ctx); r.loop == nil {
		return err
	}
	p.OutsideSteps = make([]float64, len(r.Tree))
	for path, time := range r.loop.Outside {
		p.OutsideSteps[path] = r.Defs.Seconds(time)
	}
	// The steps' figures know no phase, and would pass for its own.
	if described := r.loop.Steps; described.Count > 0 && (r.request.Phase == "" || r.request.Steps != nil) {
		from, to := p.Span()
		described.Marker = r.Tree.Place(int(r.loop.Markers[0].Path))
		described.StartUp, described.ShutDown = r.Defs.Seconds(r.Scope.Overlap(from, r.loop.From)), r.Defs.Seconds(r.Scope.Overlap(r.loop.To, to))
		r.summary.Steps = &described
	}
	return nil
}

// dropStepsOfTasks forgets a loop that is only each worker's own, over the tasks that it happens to get.
func (r *run) dropStepsOfTasks(p *profile.Profile, f *farm.Farm) {
	if f != nil && f.Rounds() == 0 && r.request.Steps == nil {
		r.loop, r.summary.Steps, p.OutsideSteps = nil, nil, nil
	}
}

func writeSteps(s *analysis.Shard, pages result.PageWriter) error {
	out := result.NewRowWriter[result.Step](pages, result.StepTable)
	steps.Rows.Each(s.In, 0, func(step *result.Step) { out.Add(*step) })
	return out.Close()
}
