package machine

import (
	"cmp"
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
	// workers is how many slots were asked for.
	workers int
}

// perLane is the bytes that a replay holds for each lane whatever the budget. The processes of a job share the lanes.
const perLane = 700

const (
	// outsideHeap is the resident part of the executable and of the store's mapped files.
	outsideHeap = 56 << 20
	// embedded is the heap of NATS and Badger.
	embedded = 32 << 20
	// perRank is the definitions, the plan and the coordinator's vectors.
	perRank = 600
	// perRegion is the definitions.
	perRegion = 160
	// perPath is the call trees and the coordinator's vectors, and perPathAndSlot those of a task.
	perPath, perPathAndSlot = 60, 70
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
	return Budget{Slots: int(slots), Task: task, heap: heap, workers: workers}
}

// ShareWithScratch is Share for a process that runs a whole job, on a trace of so many bytes. The tables between
// the stages are seldom smaller than the trace, so they get a part of the memory only if that could hold it.
func ShareWithScratch(memory int64, workers, ranks, regions int, trace int64) Budget {
	// Most regions that a trace defines are call paths too.
	left := memory - (perRegion+perPath+perPathAndSlot)*int64(regions)
	b, scratch := Share(left, workers, ranks), (left-outsideHeap-embedded)*2/5
	if less := Share(left-scratch, workers, ranks); trace <= scratch && less.Slots == b.Slots {
		b = less
		b.Scratch = scratch
	}
	b.heap = memory - outsideHeap
	return b
}

// Load is what a job keeps outside its tables, where it cannot spill.
type Load struct {
	Ranks, Lanes, Regions, Paths int
	// Processes is how many work on the job.
	Processes int
}

// Memory is the whole that was divided.
func (b Budget) Memory() int64 { return b.heap + outsideHeap }

// Lesser is the one of two budgets with less memory, or else with more tasks to share it. A zero one has no limit.
func (b Budget) Lesser(other Budget) Budget {
	if b == (Budget{}) || other != (Budget{}) && cmp.Or(cmp.Compare(other.heap, b.heap), b.Slots-other.Slots, b.workers-other.workers) < 0 {
		return other
	}
	return b
}

// MostPaths is how many call paths fit beside the rest of a load. It is negative if that does not fit itself.
func (b Budget) MostPaths(l Load) int {
	lanes := int64(l.Lanes / max(1, l.Processes))
	left := b.heap - embedded - minTask - perRank*int64(l.Ranks) - perLane*lanes - perRegion*int64(l.Regions)
	if left < 0 {
		return -1
	}
	return int(left / (perPath + perPathAndSlot*int64(b.Slots)))
}

// Needed is a round budget that holds a load, with as many of the workers as it may allow.
func (b Budget) Needed(l Load) int64 {
	const step = 64 << 20
	memory := b.Memory() / step * step
	for Share(memory, b.workers, 0).MostPaths(l) < l.Paths {
		memory += step
	}
	return memory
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
