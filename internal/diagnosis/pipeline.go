package diagnosis

import (
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
)

// pipelineStage looks for the stage that sets a pipeline's pace, and brings it down to the next slowest.
func pipelineStage(s *study) []proposal {
	if s.pipeline == nil {
		return nil
	}
	inLoop := s.repeated(float64(s.pipeline.Items) / 2)
	paths := s.where(func(path int) bool { return inLoop[path] && s.isWork(path) })
	byRank, loads := s.byRank(paths, metric.Time), make([]float64, len(s.pipeline.Stages))
	for i, stage := range s.pipeline.Stages {
		loads[i] = meanOver(byRank, stage)
	}
	const asSlow = 0.95
	most, next := slices.Max(loads), 0.0
	var slow []int
	slowStages := 0
	for i, load := range loads {
		if load >= asSlow*most {
			slow, slowStages = append(slow, s.pipeline.Stages[i]...), slowStages+1
		} else {
			next = max(next, load)
		}
	}
	slices.Sort(slow)
	var culprits []*function
	for _, f := range s.functions {
		// What remains for other rules is set-up, and the filling of a pipeline that has no slow stage.
		if inLoop[f.path] && (f.onFewRanks || next > 0) {
			s.claim(f.paths)
			culprits = append(culprits, f)
		}
	}
	// If most stages are as slow, it is the others that have too little to do.
	if 2*slowStages > len(loads) || next == 0 || most-next < s.minGain || len(culprits) == 0 {
		return nil
	}
	others := filter(s.Structure.Stages, func(rank int) bool { return !has(slow, rank) })
	culprit := greatest(culprits, func(f *function) float64 { return meanOver(f.time, slow) - meanOver(f.time, others) })
	return s.propose(func(gain float64) *finding {
		found := s.newFinding("pipeline-stage", slowStage, culprit.path, slow)
		found.Gain, found.Cost, found.excess = gain, s.cost(culprit.paths, most-next), most-next
		s.wordStage(found, culprit.path, slices.Index(loads, most), most, next)
		return found
	}, replay.Change{Kind: replay.ScaleWork, Paths: paths, Ranks: replay.Ranges(slow), Keep: next / most})
}

func (s *study) wordStage(found *finding, path, stage int, most, next float64) {
	which := s.sayf("Stage %d of %d is", stage+1, len(s.pipeline.Stages))
	if len(found.Ranks) > len(s.pipeline.Stages[stage]) {
		which = "These stages are"
	}
	found.despiteStalls, found.Fix = true, "Making it as fast as the next slowest stage"
	found.Title = s.sayf("%s on %s is the slow stage of the pipeline", s.opening(path), s.on(found.Ranks))
	found.Evidence = sentences(s.sayf("%s busy for %s, %s the next slowest, and no item passes any faster.", which, text.Seconds(most), times(most/next)),
		s.causedWaiting(found.Cost, nil))
	found.Advice = sentences(s.sayf("Give the stage %.0f times as many ranks, which take items in turn, or move part of its work to its neighbours. Speeding up other stages gains next to nothing.",
		max(2, most/next)), s.finer(path))
}

// filling is how long a stage of an even pipeline has nothing to do, before the first item and after the last.
func (s *study) filling() float64 {
	others := float64(len(s.pipeline.Stages) - 1)
	return s.runtime * others / (others + float64(s.pipeline.Items))
}
