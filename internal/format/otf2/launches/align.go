package launches

import (
	"cmp"
	"math"
	"slices"

	"longpole/internal/trace"
)

// What an alignment pays, on the scale of surprise.
const (
	// skipCost is for passing over calls, whose work must then have been lost.
	skipCost = 0.25
	// paradoxCost is for times that only the clock's error explains.
	paradoxCost = 1
	// Their surprise counts for more once the clock has been corrected.
	inRecordedClock, inCorrectedClock = 1, 3
	// unpairedCost exceeds that of any one pair.
	unpairedCost = 20
	// A guess is dropped once it costs margin more than the best.
	margin = 10 * unpairedCost
)

const (
	// beam is the most guesses that are followed at once.
	beam = 16
	// A guess tries its next few calls that fit, and those that lie nearby in time, on either side.
	few, nearby = 3, 8
)

// A guess is an alignment of the work so far. It has used the calls before next.
type guess struct {
	next int
	cost float64
	// turns lists where it does not just take the next call, the latest first.
	turns *turn
	// turned is set if its last step is a turn that is not listed yet, to call.
	turned bool
	call   int
}

// A turn gives a piece of work a later call than the next, or None.
type turn struct {
	piece, call int
	earlier     *turn
}

// An aligner pairs the pieces of one stream with calls, in order. Both are lists of indexes.
type aligner struct {
	*Rank
	work          []Work
	pieces, calls []int32
	// The calls before expired were done before the current piece, and those before begun began before it.
	expired, begun int
	guesses, next  []guess
}

// align pairs a stream's work with the calls for that stream. If counting does not give pairs that all fit, it looks for the
// alignment that leaves the least work without a call, and the least idle time without a reason. So on an idle stream work
// goes to the call just before it, and in a long queue the loss is put where the stream has a hole.
//
// It is dynamic programming over the pieces, which keeps only the guesses that are cheaper than all that have used fewer calls.
func (r *Rank) align(work []Work, calls []int32) {
	a, called := aligner{Rank: r, work: work, calls: calls, guesses: []guess{{}}}, map[kind]bool{}
	for _, call := range calls {
		called[r.Calls[call].kind()] = true
	}
	for i := range work {
		if called[work[i].kind()] || called[work[i].looseKind()] {
			a.pieces = append(a.pieces, int32(i))
		}
	}
	if !slices.EqualFunc(calls, a.pieces, func(call, piece int32) bool { return r.fits(&r.Calls[call], &work[piece]) }) {
		for piece := range a.pieces {
			a.extend(piece)
			a.prune(piece)
		}
	}
	a.follow(a.guesses[len(a.guesses)-1].turns)
}

func (a *aligner) call(i int) *Call { return &a.Calls[a.calls[i]] }

// extend fills next with the ways in which the guesses can take one more piece.
func (a *aligner) extend(piece int) {
	w := &a.work[a.pieces[piece]]
	for a.expired < len(a.calls) && w.End-a.call(a.expired).Done > a.skew(w) {
		a.expired++
	}
	for a.begun < len(a.calls) && a.call(a.begun).Begin <= w.Start {
		a.begun++
	}
	a.next = a.next[:0]
	for _, g := range a.guesses {
		from, tried, plausible := max(g.next, a.expired), 0, false
		for i := from; i < min(from+reach, len(a.calls)) && tried < few; i++ {
			if a.try(g, piece, i) {
				tried, plausible = tried+1, plausible || i < a.begun && w.End <= a.call(i).Done
			}
		}
		if !plausible {
			a.next = append(a.next, guess{next: g.next, cost: g.cost + unpairedCost, turns: g.turns, turned: true, call: None})
		}
	}
	cheapest := -1
	for i := max(a.begun-nearby, 0); i < min(a.begun+nearby, len(a.calls)); i++ {
		for cheapest+1 < len(a.guesses) && a.guesses[cheapest+1].next < i {
			cheapest++
		}
		if cheapest >= 0 {
			a.try(a.guesses[cheapest], piece, i)
		}
	}
}

// try adds the guess that follows from giving a piece to a call, if they fit.
func (a *aligner) try(g guess, piece, call int) bool {
	at := a.pieces[piece]
	c, w := a.call(call), &a.work[at]
	if !a.fits(c, w) {
		return false
	}
	idle := w.Start - c.End - a.ticks(promptly)
	if at > 0 {
		idle = min(idle, w.Start-a.work[at-1].End-a.ticks(seamlessly))
	}
	cost, skips := a.surprise(idle), call > g.next
	if skips {
		cost = skipCost + cost/2 // The lost work may have filled the time.
	}
	if paradox := max(c.Begin-w.Start, w.End-c.Done); paradox > 0 {
		cost += paradoxCost + a.trust*a.surprise(paradox)
	}
	a.next = append(a.next, guess{next: call + 1, cost: g.cost + min(cost, unpairedCost-1), turns: g.turns, turned: skips, call: call})
	return true
}

// surprise is the cost of a time that nothing explains. It grows slowly, since a stream may have waited for another.
func (r *Rank) surprise(t trace.Ticks) float64 {
	const unit = 2e-6
	if t <= 0 {
		return 0
	}
	return min(math.Log1p(float64(t)/float64(r.TicksPerSecond)/unit), unpairedCost/2)
}

// prune makes the guesses from next, in order of rising use of calls and falling cost.
func (a *aligner) prune(piece int) {
	slices.SortStableFunc(a.next, func(g, h guess) int { return cmp.Or(g.next-h.next, cmp.Compare(g.cost, h.cost)) })
	kept := a.guesses[:0]
	for _, g := range a.next {
		if len(kept) == 0 || g.cost < kept[len(kept)-1].cost {
			kept = append(kept, g)
		}
	}
	limit := kept[len(kept)-1].cost + margin
	kept = slices.DeleteFunc(kept, func(g guess) bool { return g.cost > limit })
	if len(kept) > beam {
		// The cheapest may have spent calls that later work needs, so the thriftiest stay too.
		kept = slices.Delete(kept, beam/2, len(kept)-beam/2)
	}
	for i := range kept {
		if g := &kept[i]; g.turned {
			g.turns = &turn{piece, g.call, g.turns}
		}
	}
	a.guesses = kept
}

// follow pairs the work as a list of turns says.
func (a *aligner) follow(last *turn) {
	var turns []*turn
	for ; last != nil; last = last.earlier {
		turns = append(turns, last)
	}
	next := 0
	for piece, at := range a.pieces {
		call := next
		if n := len(turns) - 1; n >= 0 && turns[n].piece == piece {
			call, turns = turns[n].call, turns[:n]
		}
		if call != None {
			a.work[at].Call, next = a.calls[call], call+1
		}
	}
}
