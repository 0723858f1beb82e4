package analysis

import "longpole/internal/trace"

// RankInfo is what the coordinator learns of a rank's thread 0.
type RankInfo struct {
	// Recorded is false for a thread without records. The times are then all 0, unless WorkersOnly is set:
	// then they span the rank's other threads, and Useful is that of the busiest.
	Recorded, WorkersOnly bool
	// First and Last are the times of the first and the last record.
	First, Last trace.Ticks
	// InitEnter and Start are the Enter and Leave of the Init call, or else First.
	InitEnter, Start trace.Ticks
	// End is the Enter of the Finalize call, or else when the last step, or thread 0, and the work that it launched are done.
	End                    trace.Ticks
	Initialises, Finalizes bool
	// LastThread is the thread on which the run ends. It is 0 unless WorkersOnly is set, or a queue works for longest.
	LastThread int64
	// Active is the time in scope from Start to End, and Useful its part outside communication calls.
	Active, Useful trace.Ticks
	// Finalized is the Leave of the Finalize call.
	Finalized trace.Ticks
	// Working counts the threads that share the rank's work, and Spent is their time in scope during the run.
	Working int
	Spent   Spent
	// Stuck is the length of the communication call with which the records end, or else 0.
	Stuck trace.Ticks
	// Unreturned is the communication call that had not returned when whole records ended, or nil.
	Unreturned *UnreturnedCall
	// Linked is set if a dependency may touch another lane than the main one.
	Linked bool
	Teams  TeamInfo
	GPUs   GPUInfo
	// Counted follows Counters. PeakMemory is in bytes, or 0 if no counter gives it.
	Counted    [len(Counters)]Counted
	PeakMemory int64
}

// UnreturnedCall has the shard's number for its call path until the shards' trees are merged, and then the job's.
type UnreturnedCall struct {
	Enter trace.Ticks
	Path  PathID
}

// Present reports whether any thread of the rank has records. A rank without any is unknown, not idle.
func (f *RankInfo) Present() bool { return f.Recorded || f.WorkersOnly }

// TeamInfo is what the coordinator needs of a rank's threads beside their cells. It is zero without teams.
type TeamInfo struct {
	// Workers counts the threads other than thread 0 that join its teams, or teams within those.
	Workers int
	// Spent is the time in scope that the workers and thread 0 spend during the run, without the losses of teams.
	Spent Spent
	// Explained is the time in scope in the threading runtime's regions whose waiting is known.
	Explained trace.Ticks
}

// GPUInfo adds up the time in scope of a rank's GPUs during the run. A rank with any is Useful unless they only communicate.
type GPUInfo struct {
	Count int
	// Communication is the GPUs' or the main lane's while no kernel computes. Copy is what neither hides.
	Compute, Communication, Copy trace.Ticks
}
