package coordinator

import (
	"context"
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/steps"
	"longpole/internal/pipeline"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// mainLoop is what the stages of steps have found.
type mainLoop struct {
	*steps.Loop
	steps.Cuts
	steps.Summary
}

// findLoop returns nil if the run has no certain main loop.
func (r *run) findLoop(ctx context.Context) (*mainLoop, error) {
	const fewRanks, manyEvents = 128, 1 << 21
	witnesses := steps.Witnesses(r.RankInfos)
	// In a long run of few ranks the search is a notable part of the job. One witness will do if every rank bears it out.
	if len(witnesses) > 1 && len(r.RankInfos) < fewRanks && r.Events > manyEvents {
		if loop, err := r.askWitnesses(ctx, witnesses[:1]); err != nil || loop != nil && loop.Marked == loop.Ranks {
			return loop, err
		}
	}
	return r.askWitnesses(ctx, witnesses)
}

func (r *run) askWitnesses(ctx context.Context, witnesses []trace.Rank) (*mainLoop, error) {
	markers, err := pipeline.Loop.Run(ctx, r.Job, witnesses)
	if err != nil {
		return nil, err
	}
	loop := &mainLoop{Loop: steps.Agree(witnesses, slices.Concat(markers...))}
	if loop.Loop == nil {
		return nil, nil
	}
	loop.Cuts, err = r.cut(ctx, loop.Loop)
	if err == nil && loop.Marked < loop.Ranks && loop.Spares != nil {
		loop.Markers = slices.Concat(loop.Spares, loop.Markers)
		loop.Cuts, err = r.cut(ctx, loop.Loop)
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

func (r *run) cut(ctx context.Context, loop *steps.Loop) (all steps.Cuts, err error) {
	shards, err := pipeline.Cut.Run(ctx, r.Job, loop)
	for _, cuts := range shards {
		all.Merge(cuts)
	}
	return all, err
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
	p.OutsideSteps = r.loop.Outside
	// The steps' figures know no phase, and would pass for its own.
	if described := r.loop.Steps; described.Count > 0 && (r.request.Phase == "" || r.request.Steps != nil) {
		shards, err := pipeline.StepWaits.Run(ctx, r.Job, pipeline.None{})
		if err != nil {
			return err
		}
		var waiting trace.Ticks
		for _, ticks := range shards {
			waiting += ticks
		}
		from, to := p.Span()
		described.Marker, described.Waiting = r.Tree.Place(int(r.loop.Markers[0].Path)), r.Defs.Seconds(waiting)
		described.StartUp, described.ShutDown = r.Defs.Seconds(r.Scope.Overlap(from, r.loop.From)), r.Defs.Seconds(r.Scope.Overlap(r.loop.To, to))
		r.summary.Steps = &described
	}
	return nil
}
