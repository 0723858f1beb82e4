package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/diagnosis"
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
	scenario, err := r.scenario(whatIf)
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
		if whatIf.Workers > 0 {
			return l.reschedule(shape, scenario)
		}
		if shape.Farm != nil && len(whatIf.Speedups) > 0 {
			r.summary.Caveats = append(r.summary.Caveats, r.summary.Sayf(
				"Each task stays with the worker that ran it. If tasks go to whichever worker is free, --with-workers %d predicts better.", len(shape.Farm.Workers)))
		}
		return r.predictReplay(ctx, p, e)
	})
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
		find, files := r.work, r.isFileCall(speedup.Region)
		if files {
			find = r.under
		}
		paths, err := find(speedup.Region)
		if err != nil {
			return scenario, err
		}
		ranks, err := r.tidyRanks(speedup.Ranks)
		if err != nil {
			return scenario, err
		}
		scenario.Changes = append(scenario.Changes, replay.Change{Kind: replay.ScaleWork, Paths: paths, Keep: 1 / speedup.Factor, Ranks: ranks, Files: files})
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
	owners := make([]int, len(r.Tree))
	for path := 1; path < len(owners); path++ {
		node := &r.Tree[path]
		if owners[path] = owners[node.Parent]; owners[path] == 0 {
			owners[path] = 1 + slices.IndexFunc(regions, func(region string) bool { return analysis.Names(region, node.Name) })
		}
		if owner := owners[path] - 1; owner >= 0 {
			changes[owner].Paths = append(changes[owner].Paths, path)
		}
	}
	return slices.DeleteFunc(changes, func(c replay.Change) bool { return len(c.Paths) == 0 }), nil
}

func (r *run) isFileCall(region string) bool {
	return slices.ContainsFunc(r.Tree, func(node result.CallPath) bool { return node.Paradigm == trace.IO && analysis.Names(region, node.Name) })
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
	communicates := analysis.InCommunication(r.Tree)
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
		if last := len(r.RankInfos) - 1; span.Last > last {
			return nil, fmt.Errorf("there is no rank %d: %s has ranks 0 to %d", span.Last, r.Defs.Path, last)
		}
		for rank := span.First; rank <= span.Last; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return replay.Ranges(ranks), nil
}
