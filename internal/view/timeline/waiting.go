package timeline

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// WaitingInScope gives the waiting that the job counts, by bin and then by metric. The caller must not change it.
// The overview has that of the whole trace, so for a window or a phase the stored waits are summed anew, in bins of the Extent.
func (j *Job) WaitingInScope() (result.Grid, []result.BinWaiting, error) {
	if !j.Summary.IsScoped() {
		rows, err := j.Waiting()
		return j.Layout.Grid, rows, err
	}
	from, to := j.Extent()
	grid := result.Grid{From: from, Width: (to - from + result.MaxBins - 1) / result.MaxBins, Group: 1}
	grid.Bins = int((to - from + grid.Width - 1) / grid.Width)
	from, to = j.scope()
	inPhase, sums := analysis.Under(j.Tree, j.Summary.Request.Phase), make([][metric.Count]trace.Ticks, grid.Bins)
	zones := slices.DeleteFunc(slices.Clone(j.waitZones), func(z result.Zone) bool { return z.From >= to || z.To <= from })
	err := j.eachWaitPage(zones, func(waits []result.Wait) {
		for i := range waits {
			w := &waits[i]
			for at, stop := max(w.Start, from), min(w.Stop(), to); at < stop && inPhase[w.Path]; {
				bin := grid.Bin(at)
				next := min(stop, grid.Start(bin+1))
				sums[bin][w.Metric] += next - at
				at = next
			}
		}
	})
	var rows []result.BinWaiting
	for bin := range sums {
		for m, sum := range sums[bin][:] {
			if sum > 0 {
				rows = append(rows, result.BinWaiting{Bin: int64(bin), Metric: metric.ID(m), Time: sum})
			}
		}
	}
	return grid, rows, err
}

// scope is the Extent, but empty for a window that misses the run.
func (j *Job) scope() (from, to trace.Ticks) {
	from, to = j.Extent()
	if w := j.Summary.Window(); w != nil {
		if from = max(from, j.Ticks(w.From)); w.To > 0 {
			to = min(to, j.Ticks(w.To))
		}
	}
	return from, to
}
