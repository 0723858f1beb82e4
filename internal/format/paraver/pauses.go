package paraver

import (
	"fmt"
	"slices"
	"sort"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// pause is a time in which some task has tracing off, and each of the others has too or is in a
// collective. Nothing is known of the work then, so the run is analysed with its pauses taken out.
type pause struct {
	from, to trace.Ticks
	// before is the length of the earlier pauses.
	before trace.Ticks
}

// edge changes the number of tasks that are not seen to work, and of those among them with tracing off.
type edge struct {
	time       trace.Ticks
	quiet, off int64
}

func postSpan(edges *split.Poster[edge], from, to trace.Ticks, off int64) {
	if from < to {
		edges.Post(0, edge{from, 1, off})
		edges.Post(0, edge{to, -1, -off})
	}
}

type pauseFinder struct{ *run }

func (pauseFinder) Finish() {}

func (f pauseFinder) Collect(_ split.Stream, _ int64, edges *table.Sorter[edge]) {
	// A task that has ended does not work either.
	var ends []trace.Ticks
	for i := range f.tasks {
		if t := &f.tasks[i]; t.recorded && t.has&hasOffStates != 0 {
			ends = append(ends, t.live)
		} else if t.recorded {
			ends = append(ends, t.end)
		}
	}
	slices.Sort(ends)
	var now edge
	var total trace.Ticks
	for next := edges.Peek(); next != nil; next = edges.Peek() {
		ended, _ := slices.BinarySearch(ends, now.time+1)
		if to := min(next.time, f.horizon); to > now.time && now.off > 0 && int(now.quiet)+ended >= len(ends) {
			if last := len(f.pauses) - 1; last >= 0 && f.pauses[last].to == now.time {
				f.pauses[last].to = to
			} else {
				f.pauses = append(f.pauses, pause{now.time, to, total})
			}
			total += to - now.time
		}
		now = edge{next.time, now.quiet + next.quiet, now.off + next.off}
		edges.Next()
	}
}

// findPauses sets retime. The longest stretch between pauses keeps its times, and the others move up to it.
func (r *run) findPauses(defs *trace.Definitions) error {
	err := r.edges.Collect(func(*table.Workspace) split.Collector[edge] { return pauseFinder{r} })
	if err != nil || len(r.pauses) == 0 {
		return err
	}
	var kept, longest, from trace.Ticks
	for _, p := range append(r.pauses, pause{from: min(r.last, r.horizon)}) {
		if p.from-from > longest {
			kept, longest = from, p.from-from
		}
		from = p.to
	}
	shift := r.pausedBefore(kept)
	r.retime = func(t trace.Ticks) trace.Ticks { return t - r.pausedBefore(t) + shift }
	defs.Caveats = append(defs.Caveats, fmt.Sprintf("Tracing was off for %s, which the run time and all other figures leave out.",
		text.Seconds(defs.Seconds(r.pausedBefore(trace.MaxTicks)))))
	return nil
}

func (r *run) pausedBefore(t trace.Ticks) trace.Ticks {
	begun := sort.Search(len(r.pauses), func(i int) bool { return r.pauses[i].from >= t })
	if begun == 0 {
		return 0
	}
	p := &r.pauses[begun-1]
	return p.before + min(t, p.to) - p.from
}
