package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/diagnosis"
	"longpole/internal/diagnosis/whatif"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// predictedPlaces is how many call paths of a predicted critical path a summary keeps.
const predictedPlaces = 10

// predict answers a what-if job.
func (r *run) predict(ctx context.Context, p *profile.Profile) error {
	if err := r.checkTimes(); err != nil {
		return err
	}
	whatIf := r.request.WhatIf
	paths := whatif.NewPaths(r.Tree, r.Defs.Path)
	scenario, err := paths.Scenario(whatIf, len(r.RankInfos))
	if err != nil {
		return err
	}
	e := replay.Experiment{Scenarios: []replay.Scenario{scenario}, Latency: r.ticks(whatIf.Latency)}
	if whatIf.Bandwidth < 0 {
		return fmt.Errorf("a bandwidth cannot be %g bytes a second", whatIf.Bandwidth)
	}
	if whatIf.Bandwidth > 0 {
		e.TicksPerByte = min(float64(r.Defs.TicksPerSecond)/whatIf.Bandwidth, float64(trace.MaxTicks))
		if r.Network.TicksPerByte == 0 && !whatIf.IdealNetwork {
			r.summary.Caveats = append(r.summary.Caveats,
				"The messages that were waited for do not tell latency from bandwidth, so transfers are only slowed to the new bandwidth, and none is sped up.")
		}
	}
	for _, m := range notReplayed {
		delete(r.summary.Totals, m.Name())
	}
	r.noteIdleChanges(p, scenario)
	l := &stageLauncher{ctx: ctx, run: r, profile: p}
	return l.withShape(func(shape *diagnosis.Shape) error {
		r.summary.Structure = shape.Structure
		if whatIf.Reschedules() {
			return l.reschedule(shape, scenario)
		}
		if shape.Farm != nil && len(whatIf.Speedups) > 0 {
			r.summary.Caveats = append(r.summary.Caveats, r.summary.Sayf(
				"Each task stays with the worker that ran it. If tasks go to whichever worker is free, --with-workers %d predicts better.", len(shape.Farm.Workers)))
		}
		if len(whatIf.AnyOrder) > 0 {
			return l.predictReordered(e)
		}
		return r.predictReplay(ctx, p, e)
	})
}

// predictReordered bounds what letting receives return at once would gain by the work that could fill their waits.
func (l *stageLauncher) predictReordered(e replay.Experiment) error {
	whatIf, changes := l.run.request.WhatIf, e.Scenarios[0].Changes
	if len(whatIf.Arguments()) > 2*len(whatIf.AnyOrder) {
		return errors.New("--any-order combines with no other change: ask about those in a what-if of their own")
	}
	var calls []int
	for _, change := range changes {
		calls = append(calls, change.Paths...)
	}
	slices.Sort(calls)
	saved, err := diagnosis.Reordered(l.profile, slices.Compact(calls), l)
	if err != nil {
		return err
	}
	if err := l.run.predictReplay(l.ctx, l.profile, e); err != nil {
		return err
	}
	if least := l.profile.Runtime() - saved; l.run.summary.Predicted < least {
		l.run.summary.Prediction = &result.Prediction{Predicted: least, PredictedPath: []result.Hotspot{}}
		l.run.summary.Caveats = append(l.run.summary.Caveats, l.run.summary.Sayf(
			"The gain is limited by the work that a rank could have done on messages that were there, which is %s.", text.Seconds(saved)))
	}
	return nil
}

// notReplayed are the metrics whose stages a what-if leaves out. Their totals would pass for zeros.
var notReplayed = []metric.ID{
	metric.CriticalPath, metric.CriticalPathImbalance, metric.DelayShortTerm, metric.DelayLongTerm, metric.DelayUnexplained,
	metric.WaitDirect, metric.WaitIndirect, metric.WaitPropagating, metric.WaitTerminal,
}

// noteIdleChanges tells a speed-up that changes nothing from one that gains nothing.
func (r *run) noteIdleChanges(p *profile.Profile, scenario replay.Scenario) {
	for i, speedup := range r.request.WhatIf.Speedups {
		var runners []int
		for rank, seconds := range p.ByRank(profile.Selection{Metrics: []metric.ID{metric.Time}, Paths: scenario.Changes[i].Paths, Busiest: true})[0] {
			if seconds > 0 {
				runners = append(runners, rank)
			}
		}
		named := func(rank int) bool {
			return slices.ContainsFunc(speedup.Ranks, func(span job.RankRange) bool { return span.First <= rank && rank <= span.Last })
		}
		why := "it runs only on " + r.summary.Say(text.NamedRanks(runners))
		if len(runners) == 0 {
			why = "it takes no time on a thread that others can wait for, in the part of the run that the job covers"
		} else if len(speedup.Ranks) == 0 || slices.ContainsFunc(runners, named) {
			continue
		}
		r.summary.Caveats = append(r.summary.Caveats, fmt.Sprintf("The speed-up of %s changes nothing: %s.", text.ShortName(speedup.Region), why))
	}
}

func (r *run) predictReplay(ctx context.Context, p *profile.Profile, e replay.Experiment) error {
	outcomes, err := r.replay(ctx, p, e)
	if err != nil {
		return err
	}
	prediction := &result.Prediction{Predicted: p.Runtime() - outcomes[0].Gains[0], PredictedPath: []result.Hotspot{}}
	communication := prediction.Predicted
	for i, share := range outcomes[0].Path {
		if communication -= share.Seconds; i < predictedPlaces {
			prediction.PredictedPath = append(prediction.PredictedPath, result.Hotspot{Place: p.OwnedPlace(share.Path, metric.Time), Seconds: share.Seconds, Ranks: share.Ranks})
		}
	}
	prediction.PredictedCommunication, r.summary.Prediction = max(0, communication), prediction
	return nil
}
