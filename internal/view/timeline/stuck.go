package timeline

import (
	"cmp"
	"context"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Stuck stands in for the metric of a call that had not returned when the trace ended. The analysis counts no wait
// there, since nothing shows its cause. The timeline shows one that lasts to its End.
const Stuck metric.ID = 255

func (j *Job) checkStuck() error {
	for i, s := range j.Layout.Stuck {
		if !j.hasRank(s.Rank) || i > 0 && s.Rank <= j.Layout.Stuck[i-1].Rank || s.Path < 0 || s.Path >= len(j.Tree) || s.Since > j.Layout.Last {
			return j.damaged("list of stuck ranks")
		}
	}
	return nil
}

// stuck gives a rank's stuck call as a wait without a cause, or nil.
func (j *Job) stuck(rank trace.Rank) *result.Wait {
	at, found := slices.BinarySearchFunc(j.Layout.Stuck, rank, func(s result.Stuck, rank trace.Rank) int { return cmp.Compare(s.Rank, rank) })
	if !found {
		return nil
	}
	s := j.Layout.Stuck[at]
	return &result.Wait{Rank: rank, Start: s.Since, Length: j.End() - s.Since, Cause: trace.NoRank, Metric: Stuck, Path: int64(s.Path)}
}

// eachShownWait is eachWait, followed by the stuck calls.
func (j *Job) eachShownWait(w Window, thread int64, visit func(row int, wait *result.Wait)) error {
	err := j.eachWait(w, thread, visit)
	for row, rank := range w.Ranks {
		if call := j.stuck(rank); call != nil && thread <= 0 && w.overlaps(call.Start, call.Stop()) {
			visit(row, call)
		}
	}
	return err
}

// StuckByBin is the time that all ranks are stuck in each bin of the layout, or nil if none is.
func (j *Job) StuckByBin() []trace.Ticks { return stuckByBin(j.Layout.Grid, j.Layout.Stuck) }

// StuckInScope is StuckByBin for the grid of WaitingInScope, with the sum up to the end of the job's scope.
func (j *Job) StuckInScope(grid result.Grid) (byBin []trace.Ticks, sum trace.Ticks) {
	if len(j.Layout.Stuck) == 0 {
		return nil, 0
	}
	var calls []result.Stuck
	from, to := j.scope()
	inPhase := analysis.Under(j.Tree, j.Summary.Request.Phase)
	for _, call := range j.Layout.Stuck {
		if call.Since = max(call.Since, from); call.Since < to && inPhase[call.Path] {
			calls, sum = append(calls, call), sum+to-call.Since
		}
	}
	return stuckByBin(grid, calls), sum
}

func stuckByBin(grid result.Grid, calls []result.Stuck) []trace.Ticks {
	if len(calls) == 0 {
		return nil
	}
	times, entered := make([]trace.Ticks, grid.Bins), make([]trace.Ticks, grid.Bins)
	for _, s := range calls {
		bin := grid.Bin(s.Since)
		times[bin] += grid.Start(bin+1) - s.Since
		entered[bin]++
	}
	var ranks trace.Ticks
	for bin := range times {
		times[bin] += ranks * grid.Width
		ranks += entered[bin]
	}
	return times
}

// drawStuck adds the stuck calls to the stored overview. A row shows one only once none of its ranks can go on.
func (j *Job) drawStuck(pixels []pixel) {
	l, drawn := j.Layout, -1
	for _, first := range l.Stuck {
		row := int(first.Rank) / l.Group
		if row == drawn {
			continue
		}
		drawn = row
		free, freeUntil := first.Rank, first.Since
		for rank := trace.Rank(row * l.Group); int(rank)/l.Group == row && j.hasRank(rank); rank++ {
			until := l.LastOf[rank]
			if call := j.stuck(rank); call != nil {
				until = call.Start
			}
			if until > freeUntil {
				free, freeUntil = rank, until
			}
		}
		for bin := range l.Bins {
			p, middle := &pixels[row*l.Bins+bin], l.Start(bin)+l.Width/2
			if middle >= freeUntil {
				*p = pixel{int32(first.Rank), int32(first.Path), 100, uint8(Stuck)}
			} else if call := j.stuck(trace.Rank(p.rank)); call != nil && middle >= call.Start {
				*p = pixel{rank: int32(free), path: NoPath} // Only the trace says what that rank does.
			}
		}
	}
}

// FollowStuck goes from a stuck call to the rank that never received its message, which becomes its Cause, and on
// from there while that rank is stuck too. A trace does not say what an unfinished receive or collective waits for.
func (j *Job) FollowStuck(ctx context.Context, source Source, call result.Wait) ([]result.Wait, error) {
	calls := []result.Wait{call}
	for {
		last := &calls[len(calls)-1]
		d, err := j.readAround(ctx, source, Query{Window: Window{last.Start, last.Stop(), []trace.Rank{last.Rank}}, MaxMessages: shownMessages})
		if err != nil {
			return calls, err
		}
		lost := slices.IndexFunc(d.Messages, func(m Message) bool { return m.From == last.Rank && m.FromThread == 0 && m.Unmatched && m.NoReceive })
		if lost < 0 {
			return calls, nil
		}
		last.Cause = d.Messages[lost].To
		next := j.stuck(last.Cause)
		if next == nil || len(calls) == 2*shownLinks || slices.ContainsFunc(calls, func(w result.Wait) bool { return w.Rank == next.Rank }) {
			return calls, nil
		}
		calls = append(calls, *next)
	}
}
