package coordinator

import (
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/cluster/machine"
	"longpole/internal/text"
)

// checkBudget refuses a job whose definitions do not fit the memory, and limits its call paths to what is left.
func (r *run) checkBudget() error {
	budget := r.config.Budget
	if budget == (machine.Budget{}) {
		return nil
	}
	load := machine.Load{Ranks: len(r.Defs.Processes), Lanes: r.Defs.LaneCount(), Regions: len(r.Defs.Regions), Processes: r.config.Processes}
	if r.request.Shards > 0 {
		load.Processes = min(load.Processes, r.request.Shards)
	}
	needed := func(paths int) string {
		load.Paths = paths
		return mebibytes(budget.Needed(load))
	}
	const fewestPaths = 10_000
	most := budget.MostPaths(load)
	if most < fewestPaths {
		// Most regions that a trace defines are call paths too.
		return fmt.Errorf("%s has %s, %s and %s, which do not fit the memory budget of %s: use --memory %s or more", r.Defs.Path,
			text.Plural(load.Ranks, "rank"), text.Plural(load.Lanes, "thread"), text.Plural(load.Regions, "region"),
			mebibytes(budget.Memory()), needed(fewestPaths+load.Regions))
	}
	fewest := load
	for fewest.Processes = 1; budget.MostPaths(fewest) < fewestPaths; {
		fewest.Processes++
	}
	// Fewer tasks than this might all run in too few processes.
	r.FewestTogether = (fewest.Processes-1)*budget.Slots + 1
	if most < analysis.MaxPaths {
		more := min(max(2*most, fewestPaths+load.Regions), analysis.MaxPaths)
		r.PathLimit = scan.PathLimit{Most: most, Refusal: fmt.Sprintf(
			"%s has more call paths than the %s that fit the memory budget of %s: use --memory %s for up to %s, or %s for any number up to the limit",
			r.Defs.Path, text.Count(most), mebibytes(budget.Memory()), needed(more), text.Count(more), needed(analysis.MaxPaths))}
	}
	return nil
}

// mebibytes writes a size as --memory takes it.
func mebibytes(bytes int64) string { return fmt.Sprintf("%dMiB", bytes>>20) }
