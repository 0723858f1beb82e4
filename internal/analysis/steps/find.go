package steps

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// mostOffers bounds the markers of one witness.
const mostOffers = 4

// Find looks for the main loop on those of the witnesses that are in the shard, whatever the job's scope.
func Find(s *analysis.Shard, witnesses []trace.Rank) (found []Marker) {
	out := marks.Writer(s.Out, table.Address{Shard: analysis.Everyone})
	for _, rank := range s.Ranks {
		if !slices.Contains(witnesses, rank) {
			continue
		}
		if s.Defs.StepRegion != "" {
			if m := findNamed(s, rank, out); m.Steps > 0 {
				found = append(found, m)
				continue
			}
		}
		q := readSequence(s, rank)
		for i, r := range q.mainLoop() {
			m := Marker{Rank: rank, Steps: r.beats, Collective: q.symbols[r.symbol].meets, Table: int64(rank)*mostOffers + int64(i)}
			path, isFunction := q.stepFunction(r)
			m.Path, m.Visits = q.ids[path], q.visits[path]
			out.Start(m.Table)
			q.eachBeat(r, func(_ int64, c *call) {
				visit := c.Visit
				if isFunction {
					visit = r.skipped + out.Len()
				}
				*out.Add() = mark{visit, c.Time}
			})
			found = append(found, m)
		}
		q.calls.Reset()
	}
	return found
}

// isBody reports whether a function has four fifths of a loop's work.
func (q *sequence) isBody(function analysis.LocalPath, r *rhythm) bool {
	_, work := r.work.between(0, len(r.work))
	return work > 0 && float64(q.inside[function])/float64(r.beats) >= 0.8*float64(work)/float64(r.beats-1)
}

// stepFunction finds the outermost function that is called once for each beat, communicates and has most of the work.
// Failing that, it gives the beat's call.
func (q *sequence) stepFunction(r *rhythm) (path analysis.LocalPath, found bool) {
	for _, s := range q.symbols {
		for caller := q.parent[s.path]; caller > 0; caller = q.parent[caller] {
			if (!found || caller < path) && !q.node(caller).Sampled && q.visits[caller] == r.skipped+r.beats && q.isBody(caller, r) {
				path, found = caller, true
			}
		}
	}
	if !found || !q.calledForEach(path, r) {
		return q.symbols[r.symbol].path, false
	}
	return path, true
}

func (q *sequence) hasStepFunction(r *rhythm) bool {
	_, found := q.stepFunction(r)
	return found
}

// calledForEach reports whether a function is entered once between each beat and the one before.
func (q *sequence) calledForEach(function analysis.LocalPath, r *rhythm) bool {
	timeline := analysis.Timelines.Cursor(q.shard.In, int64(q.main))
	var path analysis.LocalPath
	visits, beats, each := int64(0), r.skipped, true
	q.eachBeat(r, func(_ int64, c *call) {
		for next := timeline.Peek(); next != nil && next.Time <= c.Time; next = timeline.Peek() {
			if next.Path == function && q.enters(path, function) {
				visits++
			}
			path = next.Path
			timeline.Next()
		}
		beats++
		each = each && visits == beats
	})
	return each
}

// mainLoop returns the rhythm of the steps, perhaps a plainer one with as many beats, and then those of the loops around them.
// It returns none if it is not sure.
func (q *sequence) mainLoop() []*rhythm {
	levels := q.levels(q.longest(q.rhythms()))
	if len(levels) == 0 {
		return nil
	}
	chosen := 0
	for i := 1; i < len(levels); i++ {
		switch q.relate(levels[chosen].best, levels[i].witness) {
		case encloses:
			chosen = i
		case unclear:
			return nil
		case accompanies:
		}
	}
	if !levels[chosen].certain(levels[0].best) && !q.hasStepFunction(levels[chosen].best) {
		return nil
	}
	offers := []*rhythm{q.joinRepeats(levels[chosen].best)}
	if l := levels[chosen]; l.witness != l.best && offers[0] == l.best {
		offers = append(offers, l.witness)
	}
	for _, l := range levels[chosen+1:] {
		offers = append(offers, l.best)
	}
	return offers[:min(len(offers), mostOffers)]
}

// joinRepeats makes one round of the few that lie in each call of a function, if that has most of the work and none is called for each round.
func (q *sequence) joinRepeats(r *rhythm) *rhythm {
	for caller := q.parent[q.symbols[r.symbol].path]; caller > 0 && r.pause == 0 && r.skipped == 0; caller = q.parent[caller] {
		visits := q.visits[caller]
		if q.node(caller).Sampled || !q.isBody(caller, r) {
			continue
		}
		if visits < fewestSteps || visits >= r.beats || r.beats%visits != 0 || r.beats > mostRepeats*visits {
			break
		}
		joined := *r
		joined.stride = max(1, r.stride) * r.beats / visits
		if q.measure(&joined); q.calledForEach(caller, &joined) {
			return &joined
		}
	}
	return r
}

// leastSpan is the share of the run below which no loop is the main one.
const leastSpan = 0.05

// occurrences says how often a phrase comes, and between which calls.
type occurrences struct {
	phrase
	count, first, last int64
}

// phrases lists those that recur over some of the run: single symbols first, and then by when they first come.
func (q *sequence) phrases() []occurrences {
	const mostPhrases = 1 << 13
	var all []occurrences
	index := map[phrase]int{}
	note := func(o occurrences) int {
		i, known := index[o.phrase]
		switch {
		case known:
			all[i].count, all[i].first, all[i].last = all[i].count+o.count, min(all[i].first, o.first), max(all[i].last, o.last)
		case len(all) < mostPhrases || o.length < lookAhead:
			i, index[o.phrase], all = len(all), len(all), append(all, o)
		}
		return i
	}
	// A symbol mostly begins the phrase that it began last time, which saves looking it up.
	latest := make([]int, len(q.symbols))
	q.each(0, q.calls.Len(), func(first int64, calls []call) {
		for i := range calls {
			c, number := &calls[i], first+int64(i)
			if at := latest[c.Symbol]; at < len(all) && all[at].begins(c) {
				all[at].count, all[at].last = all[at].count+1, number
			} else {
				latest[c.Symbol] = note(occurrences{phraseAt(c, lookAhead), 1, number, number})
			}
		}
	})
	for _, o := range slices.Clone(all) {
		for length := int64(2); length < lookAhead; length *= 2 {
			note(occurrences{phraseAt(&call{Symbol: o.symbol, Ahead: o.ahead}, length), o.count, o.first, o.last})
		}
	}
	for id, s := range q.symbols {
		all = append(all, occurrences{phrase{int64(id), 1, uint64(byte(id))}, s.count, s.first, s.last})
	}
	all = slices.DeleteFunc(all, func(o occurrences) bool {
		from := q.calls.At(o.first).Time
		return o.count < fewestSteps || float64(q.calls.At(o.last).Time-from) < leastSpan*float64(q.run.End-q.run.Start)
	})
	slices.SortFunc(all, func(a, b occurrences) int {
		return cmp.Or(cmp.Compare(min(a.length, 2), min(b.length, 2)), cmp.Compare(a.first, b.first), cmp.Compare(a.length, b.length))
	})
	return all
}

// rhythms tries the phrases. Those that come as often as each other are mostly of one loop, so the earliest stands for the rest.
func (q *sequence) rhythms() (found []*rhythm) {
	const triesOfACount, mostTries = 3, 96
	tries, total := map[int64]int{}, 0
	var settled []occurrences
	for _, o := range q.phrases() {
		known := slices.ContainsFunc(settled, func(s occurrences) bool { return s.count == o.count && s.first <= o.first && o.first < s.last })
		known = known || o.length > 1 && slices.ContainsFunc(found, func(r *rhythm) bool {
			return r.length == 1 && r.pause == 0 && r.first <= o.first && o.count <= r.beats && o.count >= r.beats-r.beats/100
		})
		if known || tries[o.count] == triesOfACount || total == mostTries {
			continue
		}
		r := &rhythm{phrase: o.phrase, first: o.first, last: o.last}
		q.each(o.first, o.first+o.length, func(_ int64, calls []call) {
			r.redundant = r.redundant || o.length > 1 && slices.ContainsFunc(calls, func(c call) bool { return 2*q.symbols[c.Symbol].count < 3*o.count })
		})
		// All that a redundant phrase can add is an earlier place in the step.
		if r.redundant && !slices.ContainsFunc(settled, func(s occurrences) bool { return s.count == o.count }) {
			continue
		}
		if tries[o.count], total = tries[o.count]+1, total+1; q.settle(r) {
			found, settled = append(found, r), append(settled, o)
		}
	}
	return found
}

// longest keeps the rhythms of the loop that lasts longest, unless the run is as much about something else.
func (q *sequence) longest(rhythms []*rhythm) []*rhythm {
	if len(rhythms) == 0 {
		return nil
	}
	main := slices.MaxFunc(rhythms, func(a, b *rhythm) int { return cmp.Compare(a.span(), b.span()) })
	rival := slices.ContainsFunc(rhythms, func(r *rhythm) bool { return (r.last < main.first || r.first > main.last) && 2*r.span() > main.span() })
	// A short loop is the main one only if the rest of the run hardly communicates, as in a long start-up.
	share := main.span() / float64(q.run.End-q.run.Start)
	if rival || share < leastSpan || share < 0.5 && 3*(main.last-main.first) < 2*q.calls.Len() {
		return nil
	}
	return slices.DeleteFunc(rhythms, func(r *rhythm) bool { return r.span() < 0.7*main.span() })
}

// A level is the rhythms with about as many beats. best marks its rounds, and witness shows how it differs from finer ones.
type level struct {
	best, witness *rhythm
	// spread is by how much their counts differ.
	spread int64
}

// certain reports whether the count can be trusted. Rounds that differ must begin with a call of their
// own, or else consist of rounds that do not, as any phrase recurs now and then in a varied sequence.
func (l *level) certain(finest *rhythm) bool {
	r := l.witness
	return r.mostly(r.sameCalls) ||
		r.length == 1 && r.pause == 0 && (r != finest || r.mostly(r.sameSymbols) || 5*r.usualCalls >= 4*(r.last-r.first)) ||
		finest.mostly(finest.sameCalls) && l.spread <= 1
}

// levels goes from the finest to the coarsest.
func (q *sequence) levels(rhythms []*rhythm) (levels []level) {
	slices.SortStableFunc(rhythms, func(a, b *rhythm) int { return cmp.Compare(b.beats, a.beats) })
	// Some calls are left out of some steps, and others added. The right count is the one that most symbols share, or that makes all rounds alike.
	votes := func(r *rhythm) (n int) {
		for id, s := range q.symbols {
			if r.usual[id] && (s.count%r.beats == 0 || s.count%(r.skipped+r.beats) == 0) {
				n++
			}
		}
		return n
	}
	for len(rhythms) > 0 {
		end := 1
		for end < len(rhythms) && 3*rhythms[end].beats > 2*rhythms[0].beats {
			end++
		}
		best := slices.MaxFunc(rhythms[:end], func(a, b *rhythm) int {
			return cmp.Or(votes(a)-votes(b), cmp.Compare(min(1, b.beats-1-b.sameSymbols), min(1, a.beats-1-a.sameSymbols)), cmp.Compare(a.beats, b.beats), cmp.Compare(b.first, a.first))
		})
		for _, r := range rhythms[:end] {
			if q.fillsGaps(r, best) {
				best = r
			}
		}
		witness := best
		for _, r := range rhythms[:end] {
			if r.beats == best.beats && r.length < witness.length {
				witness = r
			}
		}
		levels, rhythms = append(levels, level{best, witness, rhythms[0].beats - rhythms[end-1].beats}), rhythms[end:]
	}
	return levels
}

// fillsGaps reports whether a call of another function also comes in steps that lack a rhythm's beat, and not just twice in some.
func (q *sequence) fillsGaps(r, gapped *rhythm) bool {
	more := r.beats - gapped.beats
	empty, _ := r.work.between(0, r.work.median()-3)
	return more > 2 && 2*empty < more && r.length == 1 && r.pause == 0 &&
		(gapped.length > 1 && gapped.redundant || q.parent[q.symbols[r.symbol].path] != q.parent[q.symbols[gapped.symbol].path])
}
