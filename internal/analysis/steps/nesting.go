package steps

// relation is what a coarser rhythm is to a finer one.
type relation uint8

const (
	// accompanies: the finer rounds are the steps, and some of them do more, such as write output.
	accompanies relation = iota
	// encloses: the coarser rounds are the steps, and the finer ones a solver's iterations or calls that a step repeats.
	encloses
	unclear
)

// A step repeats a call up to mostRepeats times, and a solver that no call path shows takes up to longestUnseen iterations.
const mostRepeats, longestUnseen = 4, 64

// relate weighs the evidence. The calls alone cannot tell ten iterations in each step from output in every tenth, so it also
// goes by where they are made, and by the round numbers that people choose for what happens now and then.
func (q *sequence) relate(inner, outer *rhythm) relation {
	n := q.nest(inner, outer)
	caller, callee := q.caller(q.symbols[inner.symbol].path, q.symbols[outer.symbol].path)
	calledForIt := outer.length == 1 && !q.communicates[callee] && !q.node(callee).Sampled && q.visits[callee] == outer.skipped+outer.beats
	if outer.redundant || !n.covers || !n.fixed && !n.steady && !calledForIt || outer.length > 1 && !inner.mostly(inner.sameSymbols) {
		return accompanies
	}
	if outer.length > 1 {
		caller, _ = q.stepFunction(inner)
	}
	// Both come from a function that is the finer loop's body.
	if !q.communicates[caller] && 4*q.visits[caller] >= 3*inner.beats && q.isBody(caller, inner) {
		return accompanies
	}
	var nested, sideBySide bool
	if outer.length == 1 {
		calledAgain := 2*q.visits[caller] >= outer.beats && q.visits[caller] > 2
		sideBySide = !calledAgain && !q.communicates[callee] && 2*q.visits[callee] >= 3*outer.beats && 4*q.visits[callee] >= inner.beats
		nested = !sideBySide && (calledAgain || !q.communicates[callee])
	}
	var isStep bool
	switch {
	case outer.length > 1 && !n.fixed:
		// Each true outer round makes one inner round differ from the rest.
		isStep = inner.mostly(inner.sameCalls) && outer.beats >= fewRounds && inner.beats-inner.sameCalls >= outer.beats-1
	case !inner.mostly(inner.sameSymbols) && n.usual != 2 && (!sideBySide || !q.hasStepFunction(inner)):
		isStep = true
	case n.fixed && n.usual%5 == 0:
		isStep = nested && q.sendsOnceIn(outer)
	case outer.length > 1 && abs(inner.beats-n.usual*outer.beats) > n.usual/2:
		// The phrase misses some rounds, so it would miscount them.
		if n.usual <= longestUnseen {
			return unclear
		}
	case n.fixed:
		isStep = !sideBySide || n.usual <= mostRepeats && inner.beats == n.usual*outer.beats && !q.hasStepFunction(inner)
	case !sideBySide:
		isStep = nested || outer.beats >= fewRounds
	case outer.beats >= fewRounds && !q.replaces(inner, outer):
		return unclear
	}
	if isStep {
		return encloses
	}
	return accompanies
}

// nesting describes how many rounds of one rhythm lie in each of another.
type nesting struct {
	usual int64
	// fixed is set if most have the usual number, and steady if they vary less than they would between chance events.
	fixed, steady bool
	// covers is set if few lie outside.
	covers bool
}

func (q *sequence) nest(inner, outer *rhythm) nesting {
	var counts commonest
	var count, within, steady int64
	mean := float64(inner.beats) / float64(outer.beats)
	fine, coarse := beater{rhythm: inner}, beater{rhythm: outer}
	q.each(min(inner.first, outer.first), outer.last+1, func(first int64, calls []call) {
		for i := range calls {
			number := first + int64(i)
			if number >= outer.first && coarse.beat(&calls[i]) {
				if number > outer.first {
					counts.add(uint64(count))
					if within += count; count > 1 && 3*float64(count) >= mean && float64(count) <= 3*mean {
						steady++
					}
				}
				count = 0
			}
			if number >= inner.first && number <= inner.last && fine.beat(&calls[i]) {
				count++
			}
		}
	})
	usual, often := counts.top()
	return nesting{
		usual: int64(usual), fixed: usual > 1 && 3*often >= 2*counts.all, steady: 20*steady >= 17*counts.all,
		covers: float64(inner.beats-within) <= 2.5*mean+0.1*float64(inner.beats),
	}
}

// sendsOnceIn reports whether each round has a message of its own. Output and checks mostly make do with collectives.
func (q *sequence) sendsOnceIn(r *rhythm) bool {
	for id, s := range q.symbols {
		if s.sends && r.usual[id] && abs(s.count-r.beats) <= 1 {
			return true
		}
	}
	return false
}

// replaces reports whether the outer beats take the place of a usual call, as rebuilding neighbour lists takes that of an exchange.
func (q *sequence) replaces(inner, outer *rhythm) bool {
	for id, s := range q.symbols {
		if inner.usual[id] && abs(s.count+outer.beats+outer.skipped-inner.beats) <= 1 {
			return true
		}
	}
	return false
}
