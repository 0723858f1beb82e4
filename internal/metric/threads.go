package metric

// The metrics that only a run with teams of threads has. docs/openmp.md defines them.
// They are no part of total waiting, which the delay costs explain.
const (
	WaitImplicitBarrier = Count + iota
	WaitExplicitBarrier
	WaitCritical
	WaitLock
	IdleThreads
	LimitedParallelism
	ThreadOverhead
	ThreadImbalance
	// CountWithThreads is the number of all metrics that have cells.
	CountWithThreads
)

// The efficiencies of such a run.
const (
	HybridEfficiency         = "hybrid_parallel_efficiency"
	ThreadEfficiency         = "omp_parallel_efficiency"
	ThreadSerialEfficiency   = "omp_serial_efficiency"
	ThreadLoadBalance        = "omp_load_balance"
	ThreadOverheadEfficiency = "omp_overhead_efficiency"
)

// IsThreadLoss reports whether the metric is one of those that add up to the time that teams of threads lose.
func (id ID) IsThreadLoss() bool { return id >= WaitImplicitBarrier && id <= ThreadOverhead }

// ThreadLoss adds up those metrics among totals, which is keyed by name.
func ThreadLoss(totals map[string]float64) (sum float64) {
	for id := WaitImplicitBarrier; id.IsThreadLoss(); id++ {
		sum += totals[id.Name()]
	}
	return sum
}

// HasTeams reports whether totals, which is keyed by name, is that of a run with teams of threads.
func HasTeams(totals map[string]float64) bool {
	_, ok := totals[HybridEfficiency]
	return ok
}

// CountIn is the number of metrics with cells that a run with these totals has.
func CountIn(totals map[string]float64) ID {
	if HasTeams(totals) {
		return CountWithThreads
	}
	return Count
}
