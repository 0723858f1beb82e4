package coordinator

import (
	"context"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/replay"
	"longpole/internal/analysis/structure"
	"longpole/internal/diagnosis"
	"longpole/internal/pipeline"
	"longpole/internal/trace"
)

// diagnose adds the structure, the steps, the findings and all else that takes a replay to the summary.
func (r *run) diagnose(ctx context.Context, p *profile.Profile) error {
	l := &stageLauncher{ctx: ctx, run: r, profile: p, describesSteps: true}
	return l.withShape(func(shape *diagnosis.Shape) error {
		return diagnosis.Diagnose(p, shape, r.Network, l, r.summary)
	})
}

// stageLauncher runs stages for a diagnosis, within one call of the coordinator.
type stageLauncher struct {
	ctx     context.Context
	run     *run
	profile *profile.Profile
	// speedups apply to the tasks that are measured.
	speedups       []farm.Speedup
	describesSteps bool
}

// withShape recognises the run from its messages in scope. The shape can read them until use returns.
func (l *stageLauncher) withShape(use func(*diagnosis.Shape) error) error {
	edges := analysis.Edges
	if l.run.summary.LeavesOutSends() {
		if _, err := pipeline.Traffic.Run(l.ctx, l.run.Job, pipeline.None{}); err != nil {
			return err
		}
	}
	if l.run.Scope != analysis.WholeRun {
		edges = structure.ScopedEdges
	}
	return l.run.Central(l.ctx, &pipeline.Diagnose, func(s *analysis.Shard) error {
		shape, err := diagnosis.FindFarm(l.profile, func(visit func([]analysis.Edge)) {
			for shard := range s.Count {
				edges.EachBlock(s.In, int64(shard), visit)
			}
		}, l)
		if err != nil {
			return err
		}
		if l.describesSteps && (shape.MayHaveSteps() || l.run.request.Steps != nil) {
			if err := l.run.describeSteps(l.ctx, l.profile); err != nil {
				return err
			}
		}
		shape.Recognise(l.profile)
		shape.Structure.Description = l.run.summary.Say(shape.Structure.Description)
		return use(shape)
	})
}

func (l *stageLauncher) Replay(scenarios []replay.Scenario) ([]replay.Outcome, error) {
	return l.run.replay(l.ctx, l.profile, replay.Experiment{Scenarios: scenarios})
}

func (l *stageLauncher) Tasks(roles []farm.Role) (*farm.Farm, error) {
	shards, err := pipeline.Tasks.Run(l.ctx, l.run.Job, &farm.Setup{Roles: roles, Network: l.run.Network, Speedups: l.speedups})
	return farm.Merge(shards), err
}

func (l *stageLauncher) Schedule(q *farm.Question) (farm.Answer, error) {
	answers, err := pipeline.Schedule.Run(l.ctx, l.run.Job, q)
	if err != nil {
		return farm.Answer{}, err
	}
	return answers[0], nil
}

func (l *stageLauncher) Reorder(ranks []trace.Rank) ([]reorder.Saving, error) {
	shards, err := pipeline.Reorder.Run(l.ctx, l.run.Job, ranks)
	return slices.Concat(shards...), err
}
