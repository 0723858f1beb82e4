package trace

// Unknown stands for a duration that was not measured.
const Unknown Ticks = -1

// Usage is what the operating system knew of a rank.
type Usage struct {
	// StartUp is the life of its process before the library's Init call, and ShutDown that after Finalize. Each may be Unknown.
	StartUp, ShutDown Ticks
	// PeakMemory is the most bytes that it had resident, or 0 if that is unknown.
	PeakMemory int64
	// Threads has those that were measured.
	Threads []ThreadUsage
}

// ThreadUsage says how a thread got its cores during the run.
type ThreadUsage struct {
	Thread int
	// Ran is its CPU time, and Queued the time for which it was ready to run and had no core.
	Ran, Queued Ticks
	// Switches counts the times that it lost its core while it could have gone on.
	Switches int64
	// CPUs are those that it was bound to, as Linux lists them: "0-3,8".
	CPUs string
}

// NewUsage is that of ranks of which nothing is known yet.
func NewUsage(ranks int) []Usage {
	usage := make([]Usage, ranks)
	for i := range usage {
		usage[i] = Usage{StartUp: Unknown, ShutDown: Unknown}
	}
	return usage
}
