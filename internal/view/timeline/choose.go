package timeline

import (
	"longpole/internal/result"
	"longpole/internal/trace"
)

// chooseRanks picks the rank that stands for each row of a frame: the one that is longest
// on the critical path, or if none is on it, the one that works while the others wait.
func (j *Job) chooseRanks(f *Frame, onPath map[trace.Rank]trace.Ticks) ([]trace.Rank, error) {
	chosen := make([]trace.Rank, f.Rows)
	for row := range chosen {
		chosen[row] = f.First + trace.Rank(row*f.Group)
	}
	var err error
	switch {
	case f.Group == 1:
		return chosen, nil
	case f.Group < j.Layout.Group || j.overviewMisleads(f):
		err = j.chooseByWaits(f, chosen)
	default:
		err = j.chooseByOverview(f, chosen)
	}
	for rank, time := range onPath {
		if row := int(rank-f.First) / f.Group; rank >= f.First && row < f.Rows && j.hasRank(rank) {
			if most := onPath[chosen[row]]; time > most || time == most && rank < chosen[row] {
				chosen[row] = rank
			}
		}
	}
	return chosen, err
}

func (j *Job) chooseByWaits(f *Frame, chosen []trace.Rank) error {
	w := Window{From: f.From, To: f.To}
	var idle []trace.Ticks
	for rank := f.First; j.hasRank(rank) && len(idle) < f.Rows*f.Group; rank++ {
		ends := j.Layout.LastOf[rank]
		if call := j.stuck(rank); call != nil {
			ends = max(call.Start, f.From) + 1 // It is then shown in place of a rank that has ended.
		}
		w.Ranks, idle = append(w.Ranks, rank), append(idle, f.To-min(max(ends, f.From), f.To))
	}
	err := j.eachWait(w, MainAndQueues, func(i int, wait *result.Wait) { idle[i] += min(wait.Stop(), f.To) - max(wait.Start, f.From) })
	for i, rank := range w.Ranks {
		if best := &chosen[i/f.Group]; idle[i] < idle[*best-f.First] {
			*best = rank
		}
	}
	return err
}

// chooseByOverview lets each bin vote for the rank that it shows, with the weight of all the waiting in it.
func (j *Job) chooseByOverview(f *Frame, chosen []trace.Rank) error {
	stored, err := j.overview()
	if err != nil {
		return err
	}
	waiting, err := j.Waiting()
	if err != nil {
		return err
	}
	weights := make([]trace.Ticks, j.Layout.Bins)
	for _, w := range waiting {
		weights[w.Bin] += w.Time
	}
	first, end := j.Layout.Bin(f.From), j.Layout.Bin(f.To-1)+1
	var merged []pixel
	votes := map[trace.Rank]trace.Ticks{}
	for row := range chosen {
		clear(votes)
		merged = j.mergeRow(merged, stored, f, row, first, end)
		for i, p := range merged {
			if rank := trace.Rank(p.rank); p.waiting != result.Unrecorded {
				if votes[rank] += 1 + weights[first+i]; votes[rank] > votes[chosen[row]] {
					chosen[row] = rank
				}
			}
		}
	}
	return nil
}
