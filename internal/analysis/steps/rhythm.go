package steps

import (
	"math"
	"math/bits"
	"sync"

	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// A phrase is a symbol, and perhaps those that must follow it. Without call paths, only a longer one may come once a step.
type phrase struct {
	symbol, length int64
	ahead          uint64
}

func phraseAt(c *call, length int64) phrase {
	return phrase{c.Symbol, length, c.Ahead >> (64 - 8*length)}
}

func (p *phrase) begins(c *call) bool {
	return c.Symbol == p.symbol && c.Ahead>>(64-8*p.length) == p.ahead
}

// A rhythm cuts a sequence into rounds, at the calls that begin a phrase. Those are its beats.
type rhythm struct {
	phrase
	// In calls that come in bursts, only every stride-th is a beat, or else each that follows a pause of so much work.
	stride int64
	pause  trace.Ticks
	// first and last are the numbers of the calls with the first and the last beat. skipped counts the beats before those.
	first, last, skipped int64
	// redundant marks a longer phrase that holds a symbol as rare as itself, and so shows no loop that this does not.
	redundant bool
	rounds
}

// rounds describes what lies between the beats.
type rounds struct {
	beats             int64
	from, to          trace.Ticks
	calls, time, work histogram
	// sameSymbols counts about the most rounds that hold one set of symbols, and sameCalls those that are as long too.
	sameSymbols, sameCalls int64
	// usual marks the symbols that most rounds have, and usualCalls counts their calls.
	usual      []bool
	usualCalls int64
}

// span is how long the rounds last, with one after the last beat.
func (r *rounds) span() float64 { return float64(r.to-r.from) * float64(r.beats) / float64(r.beats-1) }

// mostly reports whether so many are most of the rounds.
func (r *rounds) mostly(count int64) bool { return 5*count >= 3*(r.beats-1) }

// beater tells which of a sequence's calls are beats. It must see them in order, from the first beat on.
type beater struct {
	*rhythm
	seen int64
	work trace.Ticks
}

func (b *beater) beat(c *call) bool {
	if !b.begins(c) {
		return false
	}
	beat := b.seen == 0 || (b.stride == 0 || b.seen%b.stride == 0) && c.Work-b.work >= b.pause
	b.seen, b.work = b.seen+1, c.Work
	return beat
}

func (q *sequence) eachBeat(r *rhythm, visit func(number int64, c *call)) {
	b := beater{rhythm: r}
	q.each(r.first, r.last+1, func(first int64, calls []call) {
		for i := range calls {
			if b.beat(&calls[i]) {
				visit(first+int64(i), &calls[i])
			}
		}
	})
}

// measure fills in a rhythm's rounds.
func (q *sequence) measure(r *rhythm) {
	r.rounds = rounds{usual: make([]bool, len(q.symbols))}
	type tally struct{ latest, rounds, calls int64 }
	tallies, b := make([]tally, len(q.symbols)), beater{rhythm: r}
	var sets, contents commonest
	var set uint64
	var before call
	last := r.first
	q.each(r.first, r.last+1, func(first int64, calls []call) {
		for i := range calls {
			c, number := &calls[i], first+int64(i)
			if c.Symbol == r.symbol && b.beat(c) {
				if r.beats++; r.beats == 1 {
					r.from = c.Time
				} else {
					r.calls.add(number - last)
					r.work.add(int64(c.Work - before.Work))
					r.time.add(int64(c.Time - before.Time))
					sets.add(set)
					contents.add(set + uint64(number-last))
				}
				before, last, set = *c, number, 0
			}
			t := &tallies[c.Symbol]
			if t.calls++; t.latest != r.beats {
				t.latest, t.rounds, set = r.beats, t.rounds+1, set+scramble(c.Symbol)
			}
		}
	})
	r.last, r.to = last, before.Time
	_, r.sameSymbols = sets.top()
	_, r.sameCalls = contents.top()
	for id, t := range tallies {
		if r.usual[id] = 3*t.rounds >= 2*(r.beats-1); r.usual[id] {
			r.usualCalls += t.calls
		}
	}
}

func scramble(symbol int64) uint64 {
	x := flatmap.Scatter(uint64(symbol + 1))
	return (x ^ x>>29) * 0xbf58476d1ce4e5b9
}

const (
	fewestSteps = 3
	// fewRounds could be alike by chance, so they must all have the same symbols.
	fewRounds = 5
)

// settle measures a rhythm, joins its bursts and trims its ends. It reports whether the rounds are then alike enough to be steps.
func (q *sequence) settle(r *rhythm) bool {
	q.measure(r)
	if pause, bursts := q.bursts(r); bursts {
		if !q.joinBursts(r, pause) {
			return false
		}
		q.measure(r)
	}
	if r.beats >= fewestSteps && q.trim(r) {
		q.measure(r)
	}
	if _, bursts := q.bursts(r); bursts || r.beats < fewestSteps {
		return false
	}
	count, calls, median := r.beats-1, r.last-r.first, r.calls.median()
	alike, _ := r.calls.between(median-2, median+2)
	// A very long round now and then means that this loop is one of several inside another.
	_, inLong := r.calls.between(median+4, len(r.calls))
	short, inShort := r.time.between(0, r.time.median()+3)
	matters := 20*inShort >= int64(r.to-r.from) || q.substantial(short, inShort)
	return 10*alike >= 7*count && 3*inLong <= calls && matters && 5*r.usualCalls >= 2*calls && (r.beats >= fewRounds || r.sameSymbols == count)
}

// substantial reports whether some rounds last too long to be mere gaps between calls, however little of the run they are.
func (q *sequence) substantial(rounds, ticks int64) bool {
	const seconds = 0.001
	return q.shard.Defs.Seconds(trace.Ticks(ticks)) >= seconds*float64(rounds)
}

// bursts reports whether calls follow each other with next to no work, between pauses of at least so much.
// Quick rounds that are nearly all and have some of the work are steps, of which a few also write output.
func (q *sequence) bursts(r *rhythm) (pause trace.Ticks, found bool) {
	const leastOctaves = 3
	split, octaves := r.work.split()
	quick, work := r.work.between(0, split-1)
	_, all := r.work.between(0, len(r.work))
	share := float64(work) / float64(max(1, all))
	if octaves < leastOctaves || 3*quick < r.beats-1 || share >= 0.12 || (share >= 0.03 || q.substantial(quick, work)) && 9*quick >= 7*(r.beats-1) {
		return 0, false
	}
	return 1 << (split - 1), true
}

// joinBursts goes by their length if that is fixed, as a rank that loses its core makes a pause too.
// It reports false if their length varies, and pauses cannot be told from the gaps within them.
func (q *sequence) joinBursts(r *rhythm, pause trace.Ticks) bool {
	var lengths commonest
	var length uint64
	var work trace.Ticks
	q.eachBeat(r, func(_ int64, c *call) {
		if length > 0 && c.Work-work >= pause {
			lengths.add(length)
			length = 0
		}
		length, work = length+1, c.Work
	})
	if usual, count := lengths.top(); usual > 1 && 5*count >= 4*lengths.all && r.beats%int64(usual) == 0 {
		r.stride = int64(usual)
		return true
	}
	r.pause = pause
	octave := bits.Len64(uint64(pause))
	near, _ := r.work.between(octave-1, octave)
	return r.length == 1 && 20*near <= lengths.all
}

// trim takes off the beats of start-up and shut-down, such as a first exchange or a step to warm up, and reports whether there were any.
func (q *sequence) trim(r *rhythm) bool {
	const looked = 8
	var head, tail []int64
	q.eachBeat(r, func(number int64, _ *call) {
		if tail = append(tail, number); len(head) <= looked {
			head = append(head, number)
		}
		if len(tail) > 64*looked {
			tail = append(tail[:0], tail[len(tail)-looked:]...)
		}
	})
	surely := head[min(len(head)-1, int(r.beats+1)/3)]
	beyond := r.last + 1
	ofLoop := sync.OnceValue(func() []bool { return q.ofLoop(surely, beyond) })
	// Among rounds that differ anyway, one that lacks some calls is nothing special.
	first, last, alike := r.first, r.last, 2*r.sameSymbols >= r.beats-2
	for i, passed := 0, 0; head[i] < surely && passed < 2; i++ {
		// One round that looks like a step may be the one to warm up.
		if balance, foreign := q.examine(r, head[i], head[i+1], ofLoop); balance <= 0 && passed == 0 && alike || foreign {
			r.first, r.skipped, passed = head[i+1], int64(i+1), 0
		} else {
			passed++
		}
	}
	end := r.last + 2*(r.last-first)/(r.beats-1) + 1
	for i := len(tail) - 1; i > 0 && tail[i] > surely && len(tail)-i < looked; i-- {
		// A beat that comes late in its step has no whole round after it, but one before it.
		after, _ := q.examine(r, tail[i], end, nil)
		if before, _ := q.examine(r, tail[i-1], tail[i], nil); !alike || after > 0 || before >= 0 && !q.beginsRound(r) {
			break
		}
		r.last, end = tail[i-1], tail[i]
	}
	return r.first != first || r.last != last
}

// ofLoop marks the symbols of some calls, and those in the functions that their loop calls, where a first step may do more than the rest.
func (q *sequence) ofLoop(first, end int64) []bool {
	marked, used := make([]bool, len(q.symbols)), make([]bool, len(q.ids))
	q.each(first, end, func(_ int64, calls []call) {
		for i := range calls {
			marked[calls[i].Symbol] = true
		}
	})
	loop := q.symbols[q.calls.At(first).Symbol].path
	for id, s := range q.symbols {
		if marked[id] {
			loop, _ = q.caller(loop, s.path)
			for path := s.path; path > 0; path = q.parent[path] {
				used[path] = true
			}
		}
	}
	for id, s := range q.symbols {
		path := q.parent[s.path]
		for path > loop && !used[path] {
			path = q.parent[path]
		}
		marked[id] = marked[id] || path > loop
	}
	return marked
}

// beginsRound reports whether no other usual symbol comes just before the first beat.
func (q *sequence) beginsRound(r *rhythm) bool {
	before := q.calls.At(max(0, r.first-1)).Symbol
	return before == r.symbol || !r.usual[before]
}

// examine counts how many more of a rhythm's usual symbols some calls have than they lack, and reports whether they have any others that are not known, if asked.
func (q *sequence) examine(r *rhythm, first, end int64, known func() []bool) (balance int, foreign bool) {
	seen := make([]bool, len(q.symbols))
	q.each(first, end, func(_ int64, calls []call) {
		for i := range calls {
			seen[calls[i].Symbol], foreign = true, foreign || known != nil && !r.usual[calls[i].Symbol] && !known()[calls[i].Symbol]
		}
	})
	for id, usual := range r.usual {
		if usual && seen[id] {
			balance++
		} else if usual {
			balance--
		}
	}
	return balance, foreign
}

// histogram counts and adds up values by their number of bits, which is their octave.
type histogram [64]struct{ count, sum int64 }

func (h *histogram) add(value int64) {
	bin := &h[bits.Len64(uint64(max(0, value)))]
	bin.count, bin.sum = bin.count+1, bin.sum+value
}

func (h *histogram) between(first, last int) (count, sum int64) {
	for octave := max(0, first); octave <= min(last, len(h)-1); octave++ {
		count, sum = count+h[octave].count, sum+h[octave].sum
	}
	return count, sum
}

func (h *histogram) median() (octave int) {
	all, _ := h.between(0, len(h))
	for below := h[0].count; 2*below < all; below += h[octave].count {
		octave++
	}
	return octave
}

// split divides the values in two by Otsu's method. It gives the lowest octave of the upper part, and how many lie between the parts' means.
func (h *histogram) split() (at int, apart float64) {
	var all, sum, below, sumBelow, best float64
	for octave, bin := range h {
		all, sum = all+float64(bin.count), sum+float64(octave)*float64(bin.count)
	}
	for octave, bin := range h {
		if below, sumBelow = below+float64(bin.count), sumBelow+float64(octave)*float64(bin.count); below == 0 || below == all {
			continue
		}
		low, high := sumBelow/below, (sum-sumBelow)/(all-below)
		if score := below * (all - below) * (high - low) * (high - low); score > best {
			best, at, apart = score, int(math.Ceil((low+high)/2)), high-low
		}
	}
	return at, apart
}

// commonest finds the most frequent of some values, by the method of Misra and Gries. Its count is exact among few different ones, and else low.
type commonest struct {
	values [16]uint64
	counts [16]int64
	all    int64
}

func (c *commonest) add(value uint64) {
	c.all++
	free := -1
	for i, count := range &c.counts {
		if count > 0 && c.values[i] == value {
			c.counts[i]++
			return
		} else if count == 0 && free < 0 {
			free = i
		}
	}
	if free >= 0 {
		c.values[free], c.counts[free] = value, 1
		return
	}
	for i := range c.counts {
		c.counts[i]--
	}
}

func (c *commonest) top() (value uint64, count int64) {
	for i := range c.counts {
		if c.counts[i] > count {
			value, count = c.values[i], c.counts[i]
		}
	}
	return value, count
}
