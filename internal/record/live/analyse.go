package live

import (
	"context"
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/trace"
)

const (
	taskMemory = 256 << 20
	// leastCause is the share of a window by which a cause must lengthen it, as for a finding.
	leastCause = 0.02
)

// analyse runs the stages on a window. Time is cut at its edges, and waits are not.
func (w *watcher) analyse(ctx context.Context, x *excerpt, to trace.Ticks, update *result.Update) error {
	if w.finalizing == len(w.ranks)-len(w.pairing.absent) {
		to = min(to, w.lastFinalize)
	}
	scope := analysis.Scope{From: min(max(w.from, w.started), to), To: to}
	job := pipeline.NewLocalJob(x, 1, taskMemory)
	within := func(scope analysis.Scope) error {
		job.Scope = scope
		return job.Publish()
	}
	job.Scope = scope
	for _, step := range []func() error{
		func() error { return job.ReadTrace(ctx) },
		func() error { return within(analysis.WholeRun) },
		func() error { return job.FindDependencies(ctx) },
		func() error { return within(scope) },
		func() error { return job.Explain(ctx, w.pathEnd(job.RankInfos)) },
		func() error { return w.metrics.takeSpans(ctx, job) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return job.WithProfile(ctx, func(p *profile.Profile) error {
		w.describe(p, update)
		return nil
	})
}

// pathEnd leaves only the rank on which the critical path is taken to run at the window's end. That is
// the one to have been outside communication latest, and of several the one that has worked most.
func (w *watcher) pathEnd(infos []analysis.RankInfo) []analysis.RankInfo {
	best, latest := -1, trace.Ticks(0)
	for id, f := range infos {
		if !f.Recorded {
			continue
		}
		working := f.Last
		if t := w.ranks[id].threads[0]; t.finalized {
			working = t.finalizedAt
		} else if t.open != nil {
			working = t.open.enter
		}
		if best < 0 || working > latest || working == latest && f.Useful > infos[best].Useful {
			best, latest = id, working
		}
	}
	only := slices.Clone(infos)
	for id := range only {
		only[id].Recorded, only[id].WorkersOnly, only[id].Finalizes = id == best, false, false
	}
	return only
}

func (w *watcher) describe(p *profile.Profile, update *result.Update) {
	var window totals
	window.add(p)
	w.totals.add(p)
	update.Window, update.SoFar = window.stretch(), w.totals.stretch()
	update.Waits, _, update.CriticalPath = p.Hotspots()
	communicates := analysis.InCommunication(p.Tree)
	for _, peak := range p.OwnedPeaks(metric.CriticalPathImbalance) {
		// A wait for another thread whose cause lies in another window stays on the path.
		waits := analysis.UseOf(&p.Tree[peak.Path].Region, analysis.Work) == analysis.InThreads
		if peak.Sum >= leastCause*update.Window.Runtime && !waits && !communicates[peak.Path] {
			onPath := p.ByRank(profile.Selection{Metrics: []metric.ID{metric.CriticalPath}, Paths: p.Owned(peak.Path)})[0]
			update.Cause = &result.Hotspot{
				Place: p.OwnedPlace(peak.Path, metric.CriticalPath), Seconds: p.Over(p.Owned(peak.Path), metric.CriticalPath),
				Imbalance: peak.Sum, Ranks: profile.Bearers(onPath),
			}
			break
		}
	}
}

// totals adds up windows, in seconds.
type totals struct {
	runtime float64
	sums    [metric.Count]float64
	// useful has an entry for each rank that has had records.
	useful map[int]float64
	work   profile.Work
	// stillWaiting is as of the latest window.
	stillWaiting float64
}

func (t *totals) add(p *profile.Profile) {
	t.runtime += p.Defs.Seconds(p.Scope.To - p.Scope.From)
	for m := range metric.All {
		t.sums[m] += p.Sum(m)
	}
	t.work.Add(p)
	if t.useful == nil {
		t.useful = map[int]float64{}
	}
	for id, f := range p.RankInfos {
		if f.Present() {
			t.useful[id] += p.Defs.Seconds(f.Useful)
		}
	}
}

func (t *totals) stretch() result.Stretch {
	var mean, greatest float64
	for _, id := range slices.Sorted(maps.Keys(t.useful)) {
		useful := t.useful[id]
		mean, greatest = mean+useful/float64(len(t.useful)), max(greatest, useful)
	}
	s := result.Stretch{Runtime: t.runtime, Totals: profile.Efficiencies(mean, greatest, t.runtime), StillWaiting: t.stillWaiting}
	t.work.AddTo(s.Totals)
	for m := range metric.All {
		if m.IsWait() && (t.sums[m] > 0 || m.IsIn(nil)) || m == metric.Time || m == metric.CriticalPath {
			s.Totals[m.Name()] = t.sums[m]
		}
	}
	return s
}
