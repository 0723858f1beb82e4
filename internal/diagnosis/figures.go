package diagnosis

import (
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

const (
	mostCurves = 4
	// curveShare is the share of the run time that a call path needs on the critical path to get a curve.
	curveShare = 0.03
)

var removedShares = []float64{0.1, 0.5, 1}

// gainCurves replays the top call paths of the critical path with more and more of their time removed.
func (s *study) gainCurves() (proposals []proposal) {
	for _, peak := range s.OwnedPeaks(metric.CriticalPath) {
		if len(proposals) == mostCurves || peak.Sum < curveShare*s.runtime || s.runtime == 0 {
			break
		}
		// No faster code shortens the forks and joins that count as a function's own time.
		if own := s.Owned(peak.Path); !s.isWork(peak.Path) || s.Over(own, metric.ThreadOverhead) > mostOf*s.Over(own, metric.Time) {
			continue
		}
		scenario := replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: s.Owned(peak.Path)}}, Strengths: removedShares, Traced: true}
		proposals = append(proposals, proposal{[]replay.Scenario{scenario}, func(outcomes []replay.Outcome) *finding {
			s.addCurve(peak.Path, peak.Sum, outcomes[0])
			return nil
		}})
	}
	return proposals
}

func (s *study) addCurve(path int, onPath float64, outcome replay.Outcome) {
	curve := result.GainCurve{Place: s.OwnedPlace(path, metric.CriticalPath), OnPath: onPath}
	for i, gain := range outcome.Gains {
		curve.Points = append(curve.Points, result.GainPoint{Removed: removedShares[i], Gain: max(0, gain)})
	}
	// What grows by less than this is noise taking another way.
	most := 0.05 * onPath
	gain := outcome.Gains[len(outcome.Gains)-1]
	rest := s.runtime - gain
	for _, share := range outcome.Path {
		if rest -= share.Seconds; share.Path == replay.OtherPaths {
			continue
		}
		if growth := share.Seconds - s.Over(s.Owned(share.Path), metric.CriticalPath); growth > most {
			most, curve.TakesOver = growth, &result.Hotspot{Place: s.Tree.Place(share.Path), Seconds: share.Seconds, Ranks: share.Ranks}
		}
	}
	if growth := rest - s.restOfPath(); min(growth, onPath-gain) > max(most, 0.2*onPath) {
		curve.TakesOver = &result.Hotspot{Place: s.summary.RestOfPath(), Seconds: rest, Ranks: []int{}}
	}
	// With no gain and nothing in its place, the time lies before the run starts.
	if curve.TakesOver != nil || gain > 0 {
		s.summary.NearCritical = append(s.summary.NearCritical, curve)
	}
}

// restOfPath is the measured critical path's time outside the program's own work in the phase.
func (s *study) restOfPath() float64 {
	work := s.where(func(path int) bool {
		c := s.Tree[path].Construct
		return s.isWork(path) && c != trace.LockCall && c != trace.RuntimeCall
	})
	// The path also has any work from before the run starts.
	return max(s.runtime-s.Over(work, metric.CriticalPath), s.Over(s.where(s.isExchange), metric.CriticalPath))
}

// idealNetwork splits communication efficiency into serialisation and transfer. A run that never communicates needs no replay.
func (s *study) idealNetwork() proposal {
	var scenarios []replay.Scenario
	if len(s.where(s.communicatesInRun)) > 0 || s.summary.Messages > 0 || s.waiting > s.Sum(metric.WaitFinalize) {
		scenarios = []replay.Scenario{{IdealNetwork: true}}
	}
	return proposal{scenarios, func(outcomes []replay.Outcome) *finding {
		if len(outcomes) > 0 {
			s.idealGain = outcomes[0].Gains[0]
		}
		ideal := s.runtime - s.idealGain
		_, useful := s.Useful()
		s.summary.Totals[metric.SerialisationEfficiency] = min(1, profile.Ratio(useful, ideal))
		s.summary.Totals[metric.TransferEfficiency] = profile.Ratio(ideal, s.runtime)
		return nil
	}}
}
