package journal

import (
	"fmt"
	"slices"

	"longpole/internal/trace"
)

// teams finds the threads of each parallel region. A team's id stands for its threads, and those
// are known only once all have begun. So a rehearsal collects them, and the reading after it has the right ids.
type teams struct {
	// rehearsed is false for a run that is being followed. Each region is then a team of its own.
	rehearsed bool
	// members is indexed by id, and ids finds that by rank and members.
	members [][]int
	ids     map[string]int32
	// forming has the regions that some threads have yet to begin, and formed the id plus 1 of the rest.
	forming map[regionKey][]int
	formed  map[regionKey]*[regionsPerPage]int32
}

const regionsPerPage = 64

type regionKey struct {
	rank   trace.Rank
	leader int
	serial uint64
}

// find takes a thread's begin of a region, and returns the team's id and size.
func (ts *teams) find(region regionKey, thread, size int) (uint64, int) {
	if !ts.rehearsed {
		return region.serial*maxThreads + uint64(region.leader), size
	}
	if ts.ids == nil {
		ts.ids, ts.forming, ts.formed = map[string]int32{}, map[regionKey][]int{}, map[regionKey]*[regionsPerPage]int32{}
	}
	page := regionKey{region.rank, region.leader, region.serial / regionsPerPage}
	if ts.formed[page] == nil {
		ts.formed[page] = new([regionsPerPage]int32)
	}
	formed := &ts.formed[page][region.serial%regionsPerPage]
	if *formed == 0 {
		// A thread that comes again is in the second reading, so the recording lacks the rest.
		threads := ts.forming[region]
		if !slices.Contains(threads, thread) {
			if threads = append(threads, thread); len(threads) < size {
				ts.forming[region] = threads
				return 0, size
			}
		}
		delete(ts.forming, region)
		*formed = 1 + ts.id(region.rank, threads)
	}
	return uint64(*formed - 1), len(ts.members[*formed-1])
}

func (ts *teams) id(rank trace.Rank, threads []int) int32 {
	slices.Sort(threads)
	key := fmt.Sprint(rank, threads)
	if _, known := ts.ids[key]; !known {
		ts.ids[key], ts.members = int32(len(ts.members)), append(ts.members, threads)
	}
	return ts.ids[key]
}
