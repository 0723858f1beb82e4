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
	"longpole/internal/stage"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// diagnose adds the structure, the findings and all else that takes a replay to the summary.
func (r *run) diagnose(ctx context.Context, s *analysis.Shard, p *profile.Profile) error {
	l := &lab{ctx: ctx, run: r, profile: p}
	return l.withShape(s, func(shape *diagnosis.Shape) error {
		return diagnosis.Diagnose(p, shape, r.network, l, r.summary)
	})
}

// lab runs stages for a diagnosis, within one call of the coordinator.
type lab struct {
	ctx     context.Context
	run     *run
	profile *profile.Profile
	// speedups apply to the tasks that are measured.
	speedups []farm.Speedup
}

// withShape recognises the run from its messages in scope. The shape can read them until use returns.
func (l *lab) withShape(s *analysis.Shard, use func(*diagnosis.Shape) error) error {
	recognise := func(s *analysis.Shard, topic table.Topic[analysis.Edge]) error {
		shape, err := diagnosis.Recognise(l.profile, func(visit func(*analysis.Edge)) {
			for shard := range s.Count {
				topic.Each(s.In, int64(shard), visit)
			}
		}, l)
		if err != nil {
			return err
		}
		return use(shape)
	}
	if l.run.plan.Scope == analysis.WholeRun {
		return recognise(s, analysis.Edges)
	}
	if _, err := runStage(l.ctx, l.run, stage.Traffic, stage.None{}); err != nil {
		return err
	}
	return l.run.central(l.ctx, structure.ScopedEdges.Set(), func(s *analysis.Shard) error { return recognise(s, structure.ScopedEdges) })
}

func (l *lab) Replay(scenarios []replay.Scenario) ([]replay.Outcome, error) {
	return l.run.replay(l.ctx, l.profile, replay.Experiment{Scenarios: scenarios})
}

func (l *lab) Tasks(roles []farm.Role) (*farm.Farm, error) {
	l.run.discard(farm.Writes)
	shards, err := runStage(l.ctx, l.run, stage.Tasks, &farm.Setup{Roles: roles, Network: l.run.network, Speedups: l.speedups})
	return farm.Merge(shards), err
}

func (l *lab) Schedule(q *farm.Question) (farm.Answer, error) {
	answers, err := runStage(l.ctx, l.run, stage.Schedule, q)
	if err != nil {
		return farm.Answer{}, err
	}
	return answers[0], nil
}

func (l *lab) Reorder(ranks []trace.Rank) ([]reorder.Saving, error) {
	shards, err := runStage(l.ctx, l.run, stage.Reorder, ranks)
	return slices.Concat(shards...), err
}
