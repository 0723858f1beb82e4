package nsight

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// longestRun leaves room below a time for sorting by a spanKind too. It is over two years.
	longestRun = 1 << 56
	// clockSlack is the most by which hosts' clocks are taken to differ.
	clockSlack = 10e9
)

// A plan is what a file's task must know of the whole run.
type plan struct {
	Ranks int
	// Numbers has MPI's own number for each rank, if some ranks are missing.
	Numbers []int64
	Excerpt bool
	// NCCL lists the ranks that are taken to share all of NCCL's collectives.
	NCCL []trace.Rank

	// The rest is for this file alone. Origin is the start of the run, in its times.
	Origin  int64
	RankOf  map[int64]trace.Rank
	Comms   map[commKey]*communicator
	Caveats []string
}

// A member is a process that is a rank.
type member struct {
	*facts
	file int
}

// makePlans returns one for each file.
func makePlans(paths []string, stocks []stock) ([]plan, error) {
	members, caveats, err := chooseRanks(paths, stocks)
	if err != nil {
		return nil, err
	}
	origins, err := findOrigins(paths, stocks, members)
	if err != nil {
		return nil, err
	}
	whole := plan{Ranks: len(members), Caveats: caveats}
	for _, m := range members {
		whole.Excerpt = whole.Excerpt || !m.Inits || !m.Finalizes
	}
	var obstacle string
	if whole.NCCL, obstacle = groupOfNCCL(members, stocks, origins); obstacle != "" {
		whole.Caveats = append(whole.Caveats, "Waiting in NCCL's kernels cannot be told from transfer. "+obstacle)
	}
	if size := worldSize(members); size > int64(len(members)) {
		for _, m := range members {
			whole.Numbers = append(whole.Numbers, m.Rank)
		}
		whole.Caveats = append(whole.Caveats, fmt.Sprintf("Only %d of at least %d MPI ranks are in the trace, so waiting for the others is not seen. "+
			"Put the exports of all ranks into one directory, and give that.", len(members), size))
	}
	comms := findCommunicators(members, whole.Excerpt)
	plans := make([]plan, len(paths))
	for file := range plans {
		plans[file], whole.Caveats = whole, nil
		plans[file].Origin, plans[file].RankOf, plans[file].Comms = origins[file], map[int64]trace.Rank{}, map[commKey]*communicator{}
	}
	for rank, m := range members {
		plans[m.file].RankOf[m.ID] = trace.Rank(rank)
		for key := range m.Comms {
			if comm := comms[key]; comm != nil {
				plans[m.file].Comms[key] = comm
			}
		}
	}
	return plans, nil
}

// chooseRanks leaves out launchers, data loaders and other helpers, and puts the rest in order.
func chooseRanks(paths []string, stocks []stock) (members []member, caveats []string, err error) {
	seen := map[[3]int64]int{}
	for file, s := range stocks {
		for _, f := range s.Processes {
			if f.hasRecords() {
				identity := [3]int64{s.Epoch, f.ID, f.Last}
				if other, twice := seen[identity]; twice && s.Epoch != 0 && stocks[other].Host == s.Host {
					return nil, nil, fmt.Errorf("%s and %s are exports of the same process: remove one", paths[other], paths[file])
				}
				seen[identity] = file
				members = append(members, member{f, file})
			}
		}
	}
	all := len(members)
	if all == 0 {
		return nil, nil, fmt.Errorf("%s has no records of CUDA, NVTX or MPI: record again with nsys profile --trace=cuda,nvtx,mpi", paths[0])
	}
	keep := func(is func(member) bool, lacks string) bool {
		if !slices.ContainsFunc(members, is) {
			return false
		}
		if members = slices.DeleteFunc(members, func(m member) bool { return !is(m) }); len(members) < all {
			caveats = append(caveats, fmt.Sprintf("Processes without %s are left out: %d of %d.", lacks, all-len(members), all))
		}
		return true
	}
	if keep(func(m member) bool { return m.Rank != none }, "an MPI rank") {
		slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.Rank, b.Rank) })
		for i, m := range members[1:] {
			if before := members[i]; before.Rank == m.Rank && before.file == m.file {
				return nil, nil, fmt.Errorf("%s has two processes with MPI rank %d: record one run at a time", paths[m.file], m.Rank)
			} else if before.Rank == m.Rank {
				return nil, nil, fmt.Errorf("%s and %s both hold rank %d: keep each run in a directory of its own", paths[before.file], paths[m.file], m.Rank)
			}
		}
		return members, caveats, nil
	}
	keep(func(m member) bool { return m.usesGPU() || m.Inits }, "work on a GPU")
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(a.file-b.file, cmp.Compare(a.Device, b.Device), cmp.Compare(a.ID, b.ID))
	})
	if len(members) > 1 && len(paths) > 1 {
		caveats = append(caveats, "Without MPI, Nsight Systems records no ranks. They are numbered by the files' names, and then by GPU.")
	} else if len(members) > 1 {
		caveats = append(caveats, "Without MPI, Nsight Systems records no ranks. They are numbered by GPU.")
	}
	return members, caveats, nil
}

// findOrigins puts the files on one clock, and refuses those that were not recorded together.
func findOrigins(paths []string, stocks []stock, members []member) ([]int64, error) {
	spans := make([]*facts, len(stocks))
	for _, m := range members {
		if spans[m.file] == nil {
			spans[m.file] = &facts{First: m.First, Last: m.Last}
		}
		spans[m.file].cover(m.First, m.Last)
	}
	// offsets take a file's times to Unix time. With --ts-normalize, they are that already.
	offsets, dated := make([]int64, len(stocks)), true
	for file, s := range spans {
		if s != nil && s.First < longestRun {
			offsets[file] = min(stocks[file].Epoch, maxTime)
			dated = dated && offsets[file] > 0
		}
	}
	if !dated {
		clear(offsets)
	}
	firstToStart, lastToStart, firstToEnd := members[0].file, members[0].file, members[0].file
	start := func(file int) int64 { return spans[file].First + offsets[file] }
	end := func(file int) int64 { return spans[file].Last + offsets[file] }
	for file, s := range spans {
		if s == nil {
			continue
		}
		if s.Last-s.First > longestRun/2 {
			return nil, fmt.Errorf("%s is damaged (its times lie years apart): %s", paths[file], exportAgain)
		}
		if start(file) < start(firstToStart) {
			firstToStart = file
		}
		if start(file) > start(lastToStart) {
			lastToStart = file
		}
		if end(file) < end(firstToEnd) {
			firstToEnd = file
		}
	}
	if start(lastToStart)-clockSlack > end(firstToEnd) {
		return nil, fmt.Errorf("%s starts %s after %s ends, so they are not of one run: give one of them, or keep each run in a directory of its own",
			paths[lastToStart], text.Seconds((float64(start(lastToStart))-float64(end(firstToEnd)))/1e9), paths[firstToEnd])
	}
	origins := make([]int64, len(stocks))
	for file := range origins {
		origins[file] = start(firstToStart) - offsets[file]
	}
	return origins, nil
}

// compareNames puts "rank2" before "rank10".
func compareNames(a, b string) int {
	const digits = "0123456789"
	for restA, restB := a, b; restA != "" && restB != ""; {
		afterA, afterB := strings.TrimLeft(restA, digits), strings.TrimLeft(restB, digits)
		numberA, errA := strconv.ParseUint(restA[:len(restA)-len(afterA)], 10, 64)
		numberB, errB := strconv.ParseUint(restB[:len(restB)-len(afterB)], 10, 64)
		if errA != nil || errB != nil {
			numberA, numberB, afterA, afterB = uint64(restA[0]), uint64(restB[0]), restA[1:], restB[1:]
		}
		if numberA != numberB {
			return cmp.Compare(numberA, numberB)
		}
		restA, restB = afterA, afterB
	}
	return strings.Compare(a, b)
}
