package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/replay"
	"longpole/internal/diagnosis"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// reschedule answers a what-if that hands a farm's tasks out anew.
func (l *stageLauncher) reschedule(shape *diagnosis.Shape, scenario replay.Scenario) (err error) {
	whatIf, path := l.run.request.WhatIf, l.run.Defs.Path
	if len(whatIf.Balance) > 0 || whatIf.IdealNetwork || whatIf.Latency != 0 || whatIf.Bandwidth != 0 || whatIf.ChangesCalls() {
		return errors.New("a change to a farm, such as --with-workers, schedules its tasks anew and combines only with --speedup: ask about balance or the network in a what-if of its own")
	}
	if shape.Farm == nil {
		return fmt.Errorf("a change to a farm, such as --with-workers, needs a master/worker run, but the structure of %s is: %s", path, shape.Structure.Description)
	}
	if masters := len(shape.Farm.Pools()); whatIf.Workers > 0 && whatIf.Workers < masters {
		return fmt.Errorf("%s has %d masters that hand out tasks, so it needs at least as many workers", path, masters)
	}
	if l.speedups, err = farmSpeedups(scenario.Changes, shape.Roles); err != nil {
		return err
	}
	if shape.Farm.Rounds() > 0 && whatIf.Workers > 0 && whatIf.Workers != len(shape.Farm.Workers) {
		l.run.summary.Caveats = append(l.run.summary.Caveats, l.run.summary.Sayf(
			"The master is taken to hand out the same tasks in rounds of %d, one to each worker. If a round needs the results of the one before, its work must be divided anew to gain from more workers.", whatIf.Workers))
	}
	return l.predictFarm(shape, whatIf)
}

func farmSpeedups(changes []replay.Change, roles []farm.Role) (speedups []farm.Speedup, err error) {
	for _, change := range changes {
		speedup := farm.Speedup{Paths: change.Paths, Keep: change.Keep}
		for _, span := range change.Ranks {
			for rank := span.First; rank <= span.Last; rank++ {
				if roles[rank] != farm.IsMaster {
					return nil, fmt.Errorf("with --with-workers a task may run on any worker, so a speed-up can name only masters, and rank %d is none", rank)
				}
				speedup.Masters = append(speedup.Masters, trace.Rank(rank))
			}
		}
		speedups = append(speedups, speedup)
	}
	return speedups, nil
}

// modelTolerance is how far the schedule of the measured run may be from that run before predictions are scaled to it.
const modelTolerance = 0.02

func (l *stageLauncher) predictFarm(shape *diagnosis.Shape, whatIf *job.WhatIf) error {
	measured, defs := shape.Farm, l.run.Defs
	asMeasured, asked := farm.Variant{Workers: len(measured.Workers)}, farm.Variant{Workers: cmp.Or(whatIf.Workers, len(measured.Workers)), Even: whatIf.EvenTasks, Faster: whatIf.FasterMaster}
	// The useful number is that for the tasks and the master as they are.
	asIs := !whatIf.EvenTasks && whatIf.FasterMaster == 0
	answer, err := l.Schedule(&farm.Question{Pools: measured.Pools(), Variants: []farm.Variant{asMeasured, asked}, Useful: asIs && len(l.speedups) == 0})
	if err != nil {
		return err
	}
	modelled, span := defs.Seconds(answer.Spans[0]), defs.Seconds(answer.Spans[1])
	var saved trace.Ticks
	if len(l.speedups) > 0 {
		faster, err := l.Tasks(shape.Roles)
		if err != nil {
			return err
		}
		if answer, err = l.Schedule(&farm.Question{Pools: measured.Pools(), Variants: []farm.Variant{asked}, Useful: asIs}); err != nil {
			return err
		}
		span, saved = defs.Seconds(answer.Spans[0]), faster.Busiest().Saved
	}
	begin, end := measured.Span()
	took := min(defs.Seconds(end-begin), l.profile.Runtime())
	switch {
	case whatIf.FirstFree:
	case !asIs:
		// What the master's order of asking costs stays.
		span += max(0, took-modelled)
	case modelled > 0 && math.Abs(modelled-took) > modelTolerance*took:
		span *= took / modelled
		l.run.summary.Caveats = append(l.run.summary.Caveats, l.run.summary.Sayf(
			"Giving each task to the first free worker would take %s with the measured workers, but the program took %s. The prediction is scaled to match, and is rough.",
			text.Seconds(modelled), text.Seconds(took)))
	}
	outside := max(0, l.profile.Runtime()-took-defs.Seconds(saved))
	l.run.summary.Prediction = &result.Prediction{Predicted: outside + span, PredictedPath: []result.Hotspot{}, UsefulWorkers: answer.Useful}
	return nil
}
