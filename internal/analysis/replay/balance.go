package replay

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// balancer gives one rank its share of a Balance change. It is asked about ascending times.
type balancer struct {
	// number counts the experiment's Balance changes before this one.
	number int64
	marked []bool
	// path stands for the region on ranks that did no work in it.
	path analysis.PathID
	all  *Survey
	own  Survey
	// round is the own round at the time last asked about, and taken counts the rounds that takeOn has passed.
	round, taken int
	// fillsWaits lets a rank do the work that it gains where it waited, instead of stretching its own. Its own may lie
	// between other messages than the excess does, and would then hold its partners up. waitRound is the round for that.
	fillsWaits bool
	waitRound  int
}

// start reads what the survey found of the rank.
func (b *balancer) start(rounds *table.Table[ownRound]) {
	b.own, b.round, b.taken, b.waitRound = Survey{Rounds: b.own.Rounds[:0]}, 0, 0, 0
	for i, end := rounds.Search(b.number-1), rounds.Search(b.number); i < end; i++ {
		round := rounds.At(i).Round
		b.own.Rounds, b.own.Work, b.own.Runners = append(b.own.Rounds, round), sum(b.own.Work, round.Work), 1
	}
}

// factor scales the rank's work in the region at a time.
func (b *balancer) factor(at trace.Ticks) float64 {
	all, own := b.all.Work, b.own.Work
	if b.all.inStep() && own > 0 {
		for b.round+1 < len(b.own.Rounds) && b.own.Rounds[b.round+1].Start <= at {
			b.round++
		}
		if all, own = b.all.Rounds[b.round].Work, b.own.Rounds[b.round].Work; b.filling(b.round) > 0 {
			return 1
		}
	}
	if own == 0 {
		return 1
	}
	return float64(all) / float64(b.all.sharers()) / float64(own)
}

// filling is the work that the rank does in a round for each tick that it waited, or 0 if its own work is scaled.
func (b *balancer) filling(round int) float64 {
	own := &b.own.Rounds[round]
	gained := float64(b.all.Rounds[round].Work)/float64(b.all.sharers()) - float64(own.Work)
	if !b.fillsWaits || own.Work == 0 || gained <= 0 || 2*float64(own.Waited) < gained {
		return 0
	}
	return gained / float64(own.Waited)
}

// fill returns the work that comes before a call in which the rank waited.
func (b *balancer) fill(call, waited trace.Ticks) float64 {
	if len(b.own.Rounds) == 0 || !b.all.inStep() {
		return 0
	}
	for b.waitRound+1 < len(b.own.Rounds) && b.own.Rounds[b.waitRound+1].Start <= call {
		b.waitRound++
	}
	return b.filling(b.waitRound) * float64(waited)
}

// mayTakeOn is false if takeOn would always return 0.
func (b *balancer) mayTakeOn() bool {
	return b.own.Work == 0 || b.all.inStep() && slices.ContainsFunc(b.own.Rounds, func(r Round) bool { return r.Work == 0 })
}

// takeOn returns the rank's share of the rounds before a time in which it has no work that factor could scale.
func (b *balancer) takeOn(until trace.Ticks) float64 {
	visits := b.own.Runners > 0 && b.all.inStep()
	if !visits && b.own.Work > 0 || b.own.Runners == 0 && b.all.sharers() == b.all.Runners {
		return 0
	}
	var work float64
	for ; b.taken < len(b.all.Rounds); b.taken++ {
		round := &b.all.Rounds[b.taken]
		// Ranks leave a collective at different times, so a round's very start could put it before the one that it follows.
		due := round.Start + round.Work/trace.Ticks(2*b.all.Runners)
		if visits {
			due = b.own.Rounds[b.taken].Start
		}
		if due >= until && until < trace.MaxTicks {
			break
		}
		if !visits || b.own.Rounds[b.taken].Work == 0 {
			work += float64(round.Work)
		}
	}
	return work / float64(b.all.sharers())
}
