package partners

import (
	"math"
	"slices"
	"sort"

	"longpole/internal/trace"
)

const (
	// MaxSkew is the most by which two hosts' clocks are taken to differ.
	MaxSkew = 50 * millisecond
	// slack is the error of a single time, and a clock may drift by one part in driftPart.
	slack     = 20 * microsecond
	driftPart = 10_000
	// steady is a jitter that is as good as none.
	steady = 2 * microsecond
	// An offset is judged by its first sampled pairs. One that does not fit throughout needs convincing pairs in a row.
	sampled, convincing = 128, 16
	// reach is how many places to each side of the nearest in time are tried, and restarts how often a broken alignment is taken up again.
	reach, restarts = 128, 64
)

// A Run says that a member's collectives From up to, but not including, To are the reference's with Offset added to their numbers.
type Run struct{ From, To, Offset int64 }

// Open ends of a Run, which reach beyond what the two sequences have in common.
const (
	Start int64 = math.MinInt64
	End   int64 = math.MaxInt64
)

// Align finds which of a reference's collectives are those of another member. Both are sorted by Number, and the runs come in order.
//
// An offset fits as long as kinds and sizes agree and one difference between the clocks makes all pairs overlap that must. In a
// regular program several fit, and choose tells them apart. Where a record is lost, the fit breaks and a new run starts.
func Align(reference, member []Collective) (runs []Run) {
	for attempt := 0; attempt < restarts && len(reference) > 0 && len(member) > 0; attempt++ {
		offset, found := choose(reference, member, attempt == 0)
		if !found {
			member = member[min(convincing, len(member)):]
			continue
		}
		f := try(reference, member, offset, math.MaxInt)
		run := Run{From: f.first, To: End, Offset: offset}
		if attempt == 0 {
			run.From = Start
		}
		if !f.broken {
			return append(runs, run)
		}
		// The record may have been lost just before the fit broke.
		run.To = f.next - 2
		runs, reference, member = append(runs, run), from(reference, f.next+offset), from(member, f.next)
		if len(reference) > 0 && len(member) > 0 {
			reference, member = reference[1:], member[1:]
		}
	}
	return runs
}

func from(list []Collective, number int64) []Collective {
	return list[sort.Search(len(list), func(i int) bool { return list[i].Number >= number }):]
}

// A fit is what comes of pairing two sequences at an offset.
type fit struct {
	offset int64
	pairs  int
	// first and next are the member's numbers of the first pair and of the one that broke the fit.
	first, next int64
	broken      bool
	// The member's clock is behind by least to most.
	least, most trace.Ticks
	// lags has, for the sampled pairs, by how much the reference ends later.
	lags []trace.Ticks
	// distance is the size of the median lag, and jitter the median change from one lag to the next.
	distance, jitter trace.Ticks
}

func try(reference, member []Collective, offset int64, limit int) fit {
	f := fit{offset: offset, least: -MaxSkew, most: MaxSkew}
	member = from(member, reference[0].Number-offset)
	if len(member) > 0 {
		reference = from(reference, member[0].Number+offset)
	}
	var last trace.Ticks
	for len(reference) > 0 && len(member) > 0 && f.pairs < limit {
		a, b := &reference[0], &member[0]
		if a.Number < b.Number+offset {
			reference = reference[1:]
			continue
		}
		if member = member[1:]; a.Number > b.Number+offset {
			continue
		}
		if f.pairs == 0 {
			f.first, last = b.Number, a.To
		}
		drift := max(0, a.To-last) / driftPart
		least, most := max(f.least-drift, -MaxSkew), min(f.most+drift, MaxSkew)
		if synchronises(a.Kind) {
			least, most = max(least, a.From-b.To-slack), min(most, a.To-b.From+slack)
		}
		if least > most || !alike(a, b) {
			f.broken, f.next = true, b.Number
			break
		}
		if f.least, f.most, last, f.pairs = least, most, a.To, f.pairs+1; f.pairs <= sampled {
			f.lags = append(f.lags, a.To-b.To)
		}
	}
	return f
}

// synchronises reports whether no member can end before all have begun.
func synchronises(kind int64) bool {
	switch trace.Collective(kind) {
	case trace.Barrier, trace.AllReduce, trace.AllGather, trace.AllToAll, trace.ReduceScatter, trace.ReduceScatterBlock:
		return true
	}
	return false
}

func alike(a, b *Collective) bool {
	switch trace.Collective(a.Kind) {
	case trace.AllReduce, trace.AllGather, trace.Broadcast, trace.Reduce, trace.ReduceScatterBlock:
		return a.Kind == b.Kind && sizesAgree(a.Size, b.Size)
	}
	return a.Kind == b.Kind
}

func sizesAgree(a, b int64) bool { return a == b || a == 0 || b == 0 }

func (f *fit) measure() {
	changes := make([]trace.Ticks, len(f.lags)-1)
	for i := range changes {
		changes[i] = abs(f.lags[i+1] - f.lags[i])
	}
	f.jitter, f.distance = median(changes), abs(median(f.lags))
}

// coincides reports whether the pairs end together by the clocks as they are.
func (f *fit) coincides() bool { return f.least <= 0 && f.most >= 0 && f.distance <= 4*f.jitter+slack }

// choose returns the offset that fits, if the evidence singles one out. whole says that the sequences have not been shortened.
func choose(reference, member []Collective, whole bool) (offset int64, found bool) {
	var fits []fit
	for _, offset := range candidates(reference, member) {
		f := try(reference, member, offset, sampled)
		// A few pairs at the very ends fit by chance, the more so if the clocks are free to differ.
		shorter := min(len(reference), len(member))
		plausible := whole && !f.broken && (2*f.pairs > shorter || 3*f.pairs >= shorter && f.least <= 0 && f.most >= 0)
		if f.pairs == 0 || f.pairs < convincing && !plausible {
			continue
		}
		if f.measure(); f.pairs >= convincing && !f.broken && f.jitter <= steady && f.distance <= slack {
			return offset, true // No other could be preferred.
		}
		fits = append(fits, f)
	}
	// Partners end together, while the gaps between a program's collectives vary. It takes a few pairs to see that.
	const few = 4
	fits = prefer(fits, func(f *fit) bool { return f.pairs >= few })
	if len(fits) > 0 && fits[0].pairs >= few {
		steadiest := lowest(fits, func(f *fit) trace.Ticks { return f.jitter })
		fits = prefer(fits, func(f *fit) bool { return f.jitter <= 4*steadiest+steady })
	}
	fits = prefer(fits, (*fit).coincides)
	fits = prefer(fits, func(f *fit) bool { return !f.broken })
	fits = prefer(fits, func(f *fit) bool {
		return whole && len(reference) == len(member) && f.offset == reference[0].Number-member[0].Number
	})
	nearest := lowest(fits, func(f *fit) trace.Ticks { return f.distance })
	if fits = prefer(fits, func(f *fit) bool { return f.distance <= 3*nearest+slack }); len(fits) != 1 {
		return 0, false
	}
	return fits[0].offset, true
}

// candidates lists the offsets that pair the member's first, middle or last collective within the reference's
// time with one that is near it. The first is that of the nearest to the middle one.
func candidates(reference, member []Collective) (offsets []int64) {
	first := min(firstEnding(member, reference[0].From), len(member)-1)
	last := max(first, firstEnding(member, reference[len(reference)-1].To+1)-1)
	seen := map[int64]bool{}
	for _, probe := range []Collective{member[(first+last)/2], member[first], member[last]} {
		nearest := min(firstEnding(reference, probe.To-slack), len(reference)-1)
		for step := range 2 * reach {
			i := nearest + (step+1)/2*(1-step%2*2)
			if i < 0 || i >= len(reference) || reference[i].From > probe.To+MaxSkew || reference[i].To < probe.From-MaxSkew {
				continue
			}
			if offset := reference[i].Number - probe.Number; alike(&reference[i], &probe) && !seen[offset] {
				offsets, seen[offset] = append(offsets, offset), true
			}
		}
	}
	return offsets
}

// firstEnding finds about the first that ends at a time or later. Ends are out of order only where collectives run at once.
func firstEnding(list []Collective, at trace.Ticks) int {
	return sort.Search(len(list), func(i int) bool { return list[i].To >= at })
}

// prefer keeps the fits that are good, if there are any.
func prefer(fits []fit, good func(*fit) bool) []fit {
	var kept []fit
	for i := range fits {
		if good(&fits[i]) {
			kept = append(kept, fits[i])
		}
	}
	if kept == nil {
		return fits
	}
	return kept
}

func lowest(fits []fit, value func(*fit) trace.Ticks) trace.Ticks {
	low := trace.MaxTicks
	for i := range fits {
		low = min(low, value(&fits[i]))
	}
	return low
}

func median(values []trace.Ticks) trace.Ticks {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func abs(t trace.Ticks) trace.Ticks { return max(t, -t) }
