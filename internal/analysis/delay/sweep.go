package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// SweepReads is the topics that Sweep reads.
var SweepReads = analysis.Debts.Set()

type sweeper struct {
	shard    *analysis.Shard
	estates  []estate
	legacies *table.Mailer[analysis.Legacy]
}

// Sweep takes all shards' debts from the last stop to the first, so that each wait comes after
// those that pass cost to it, and tells each wait's shard what it inherited. It holds only
// the spans of inner waits that it has not yet passed.
func Sweep(s *analysis.Shard, disordered []trace.Rank) {
	sw := &sweeper{shard: s, estates: make([]estate, len(s.ShardOf)), legacies: analysis.Legacies.TrayMailer(s.Out, 0)}
	for _, rank := range disordered {
		sw.estates[rank].passed = &table.Heap[analysis.Amount]{}
	}
	sources := make([]table.Source[analysis.Debt], s.Count)
	for shard := range sources {
		sources[shard] = analysis.Debts.Source(s.In, int64(shard))
	}
	debts := table.NewMerger(sources)
	var batch []analysis.Debt
	for d := debts.Peek(); d != nil; {
		batch = batch[:0]
		tied := false
		for order := d.Order; d != nil && d.Order == order; d = debts.Peek() {
			batch, tied = append(batch, *d), tied || d.Tied != 0
			debts.Next()
		}
		if tied {
			sw.settleTied(batch)
			continue
		}
		for i := range batch {
			sw.pass(&batch[i], sw.inherited(&batch[i]), 0)
		}
	}
}

func (sw *sweeper) inherited(d *analysis.Debt) float64 {
	return sw.estates[d.Rank].rateAt(d.Number).Float() * float64(d.Length)
}

// pass hands a wait's cost on to its inner waits, and reports on the wait.
func (sw *sweeper) pass(d *analysis.Debt, inherited float64, cycleTime trace.Ticks) {
	if d.Inner.Count > 0 {
		sw.estates[d.Cause].bequeath(d.Inner, analysis.AmountOf(d.Share+inherited/float64(d.Sum)))
	}
	if inherited > 0 || cycleTime > 0 {
		*sw.legacies.Add(sw.shard.Tray(d.Rank)) = analysis.Legacy{Wait: analysis.KeyOf(d.Rank, d.Number), Inherited: inherited, CycleTime: cycleTime}
	}
}

// estate is what a rank's waits stand to inherit for each tick of their length: a step function of
// the wait's number, which is read at descending numbers.
type estate struct {
	// rate is the function's value at the number read last, which is at, once started.
	rate    analysis.Amount
	at      int64
	started bool
	// steps holds the changes below at, under the negated number from which each holds on the way down.
	steps table.Heap[analysis.Amount]
	// passed holds the other changes, under their number. Only a rank that is read out of order has it.
	passed *table.Heap[analysis.Amount]
}

func (e *estate) bequeath(span analysis.Span, rate analysis.Amount) {
	e.step(span.First+span.Count-1, rate)
	if span.First > 0 {
		e.step(span.First-1, rate.Negated())
	}
}

func (e *estate) step(number int64, change analysis.Amount) {
	if !e.started || number < e.at {
		e.steps.Push(-number, 0, change)
		return
	}
	e.apply(number, change)
}

func (e *estate) apply(number int64, change analysis.Amount) {
	e.rate.Add(change)
	if e.passed != nil {
		e.passed.Push(number, 0, change)
	}
}

func (e *estate) rateAt(number int64) analysis.Amount {
	for len(e.steps) > 0 && -e.steps[0].Key >= number {
		step := e.steps.Pop()
		e.apply(-step.Key, step.Value)
	}
	for e.passed != nil && len(*e.passed) > 0 && (*e.passed)[0].Key < number {
		step := e.passed.Pop()
		e.rate.Add(step.Value.Negated())
		e.steps.Push(-step.Key, 0, step.Value)
	}
	e.at, e.started = number, true
	return e.rate
}
