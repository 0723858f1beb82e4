package machine

import (
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

// Budget divides a process's memory among its tasks.
type Budget struct {
	// Slots is how many tasks may run at once, and Task the bytes for each one's tables.
	Slots int
	Task  int64
	// Scratch is the bytes for the tables between stages, if they can stay in memory.
	Scratch int64
	// heap is what the Go runtime may hold.
	heap int64
}

const (
	// outsideHeap is the resident part of the executable and of the store's mapped files.
	outsideHeap = 56 << 20
	// embedded is the heap of NATS and Badger.
	embedded = 32 << 20
	// perRank is the definitions, the plan and the coordinator's vectors.
	perRank = 600
	// Tables get half of the rest. The other half lets the collector run seldom.
	tableShare = 2
	// More than maxTask only pushes tables out of the processor's cache.
	minTask, maxTask = 24 << 20, 256 << 20
	// With fewRanks, a shard's tables outgrow any share, and holding more of them gains no time.
	fewRanks, fewRanksTask = 16, 64 << 20
)

// Share divides memory among up to the given number of workers, for a run of so many ranks.
func Share(memory int64, workers, ranks int) Budget {
	heap := memory - outsideHeap
	tables := max(minTask, (heap-embedded-perRank*int64(ranks))/tableShare)
	slots := min(int64(workers), tables/minTask)
	task := min(tables/slots, maxTask)
	if 0 < ranks && ranks <= fewRanks {
		task = min(task, fewRanksTask)
	}
	return Budget{Slots: int(slots), Task: task, heap: heap}
}

// ShareWithScratch is Share for a process that runs a whole job, on a trace of so many bytes. The tables between
// the stages are seldom smaller than the trace, so they get a part of the memory only if that could hold it.
func ShareWithScratch(memory int64, workers, ranks int, trace int64) Budget {
	whole, scratch := Share(memory, workers, ranks), (memory-outsideHeap-embedded)*2/5
	b := Share(memory-scratch, workers, ranks)
	if trace > scratch || b.Slots < whole.Slots {
		return whole
	}
	b.Scratch, b.heap = scratch, whole.heap
	return b
}

// Enforce makes the runtime keep the budget, until the function that it returns is called.
func (b Budget) Enforce() (restore func()) {
	limit := debug.SetMemoryLimit(b.heap)
	threads := runtime.GOMAXPROCS(b.Slots)
	return func() {
		debug.SetMemoryLimit(limit)
		runtime.GOMAXPROCS(threads)
	}
}

// ThreadCPU is the processor time that the calling thread has used. Lock the goroutine to it first.
func ThreadCPU() time.Duration { return readClock(unix.CLOCK_THREAD_CPUTIME_ID) }

// ProcessCPU is the processor time that all threads have used.
func ProcessCPU() time.Duration { return readClock(unix.CLOCK_PROCESS_CPUTIME_ID) }

func readClock(clock int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}
