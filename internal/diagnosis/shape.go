package diagnosis

import (
	"fmt"
	"slices"

	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/structure"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Shape is how a run communicates. Recognise describes it in MPI's words, and with no name from the trace.
type Shape struct {
	Structure result.Structure
	// Farm and Roles are set for a master/worker run.
	Farm  *farm.Farm
	Roles []farm.Role

	pipeline *structure.Pipeline
	graph    *structure.Graph
}

// FindFarm begins a run's shape, for Recognise to complete. It measures tasks only if the messages form a star.
func FindFarm(p *profile.Profile, edges structure.Edges, stages Stages) (*Shape, error) {
	shape := &Shape{graph: structure.New(p.Defs, edges)}
	if masters, workers := shape.graph.Star(); masters != nil {
		roles := make([]farm.Role, len(p.RankInfos))
		for _, rank := range masters {
			roles[rank] = farm.IsMaster
		}
		for _, rank := range workers {
			roles[rank] = farm.IsWorker
		}
		f, err := stages.Tasks(roles)
		if err != nil {
			return nil, err
		}
		if f.Genuine() {
			shape.Farm, shape.Roles = f, roles
			shape.Structure = result.Structure{Kind: result.MasterWorker, Masters: masters, Description: fmt.Sprintf(
				"master/worker, with %s handing out tasks", text.NamedRanks(masters))}
			if rounds := f.Rounds(); rounds > 0 {
				shape.Structure.Description += fmt.Sprintf(", one to each worker in each of %s", text.Plural(rounds, "round"))
			}
		}
	}
	return shape, nil
}

// MayHaveSteps is false if a loop would be only each worker's own, over the tasks that it happens to get.
func (shape *Shape) MayHaveSteps() bool { return shape.Farm == nil || shape.Farm.Rounds() > 0 }

// Recognise finds the structure of a run that is no farm. The profile must know what lies outside any steps.
func (shape *Shape) Recognise(p *profile.Profile) {
	if shape.Farm != nil {
		return
	}
	collectives := mostCollectives(p)
	if shape.pipeline = shape.graph.Pipeline(collectives, p.Defs.StepRegion != ""); shape.pipeline != nil {
		shape.Structure = describePipeline(shape.pipeline)
		return
	}
	if shape.Structure = shape.graph.SPMD(collectives > 0, p.Sum(metric.BytesSent) > 0); shape.Structure.Kind != result.SPMD {
		return
	}
	// Hosts that run ahead of their GPUs by different times look as if they had different jobs.
	if groups := structure.Groups(p); groups != nil && (!p.HasGPUs() || !p.Defs.Excerpt) {
		shape.Structure = result.Structure{Kind: result.Groups, Groups: groups, Description: fmt.Sprintf("%d groups of ranks with different jobs", len(groups))}
	}
}

var collectiveMetrics = []metric.ID{
	metric.WaitBarrier, metric.BarrierCompletion, metric.WaitNxN, metric.NxNCompletion, metric.WaitAllToAllV,
	metric.LateBroadcast, metric.EarlyReduce, metric.EarlyScan, metric.WaitNonblockingCollective, metric.WaitHandle, metric.WaitTree, metric.WaitFile,
}

// mostCollectives is how often one rank makes the most frequent collective call. Such a call shows by its kind of waiting.
func mostCollectives(p *profile.Profile) int64 {
	var most float64
	for path := range p.Tree {
		if slices.ContainsFunc(collectiveMetrics, func(m metric.ID) bool { return p.At(m, path).Sum > 0 }) {
			most = max(most, 1, p.At(metric.Visits, path).Max)
		}
	}
	return int64(most)
}

func describePipeline(p *structure.Pipeline) result.Structure {
	const listed = 10
	order := ""
	for i, stage := range p.Stages {
		switch {
		case i == 0:
			order = text.Ranks(stage)
		case len(p.Stages) <= listed || i < 3 || i == len(p.Stages)-1:
			order += text.PathSeparator + text.Ranks(stage)
		case i == 3:
			order += text.PathSeparator + "..."
		}
	}
	return result.Structure{
		Kind: result.Pipeline, Stages: slices.Concat(p.Stages...),
		Description: fmt.Sprintf("a pipeline of %s, on ranks %s", text.Plural(len(p.Stages), "stage"), order),
	}
}

// describe completes the structure with a farm's figures.
func (s *study) describe() result.Structure {
	described := s.Structure
	if s.summary.IsScoped() && described.Description == structure.NoCommunication {
		described.Description += " in this part of the run"
	}
	if s.Farm == nil {
		return described
	}
	all, workers := s.Farm.Total(), len(s.Farm.Workers)
	described.Farm = &result.Farm{
		Workers: workers, Tasks: all.Tasks, Rounds: s.Farm.Rounds(), Limit: "workers",
		ShortestTask: s.Defs.Seconds(all.Shortest), MeanTask: s.meanTask(), LongestTask: s.Defs.Seconds(all.Longest),
		MasterUtilisation: min(1, profile.Ratio(s.Defs.Seconds(s.Farm.Busiest().Busy), s.runtime)),
		WorkerIdle:        s.workerIdle(),
	}
	switch {
	case s.masterLoad() >= saturated:
		described.Farm.Limit = "master"
	case s.rescheduled.evenGain >= 0.1*s.farmTime():
		described.Farm.Limit = "longest-task"
	}
	return described
}

func (s *study) meanTask() float64 {
	all := s.Farm.Total()
	return s.Defs.Seconds(all.Work) / float64(all.Tasks)
}

func (s *study) farmTime() float64 {
	begin, end := s.Farm.Span()
	return s.Defs.Seconds(end - begin)
}

// masterLoad is the share of the farm's time for which the busiest master is busy.
func (s *study) masterLoad() float64 {
	return min(1, profile.Ratio(s.Defs.Seconds(s.Farm.Busiest().Busy), s.farmTime()))
}

// workerIdle is the share of the run for which the mean worker does no work.
func (s *study) workerIdle() float64 {
	var useful, lives float64
	for _, w := range s.Farm.Workers {
		life := s.runtime
		if s.Defs.ComeAndGo {
			life = s.Defs.Seconds(s.RankInfos[w.Rank].Active)
		}
		useful, lives = useful+s.Defs.Seconds(s.RankInfos[w.Rank].Useful), lives+life
	}
	return max(0, 1-profile.Ratio(useful, lives))
}
