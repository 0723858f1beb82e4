package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

type sweeper struct {
	shard *analysis.Shard
	rates []rateSteps
	costs *table.Mailer[inheritedCost]
}

// Sweep takes all shards' waits from the last stop to the first, so that each wait comes after
// those that pass cost to it, and tells each wait's shard what it inherited. It holds only
// the ranges of inner waits that it has not yet passed.
func Sweep(s *analysis.Shard, disordered []trace.Lane) {
	sw := &sweeper{shard: s, rates: make([]rateSteps, s.Lanes.Count()), costs: inheritedCosts.BucketMailer(s.Out, 0)}
	for _, lane := range disordered {
		sw.rates[lane].passed = &table.Heap[analysis.Amount]{}
	}
	sources := make([]table.Source[sweepRecord], s.Count)
	for shard := range sources {
		sources[shard] = sweepRecords.Source(s.In, int64(shard))
	}
	records := table.NewMerger(sources)
	var batch []sweepRecord
	for d := records.Peek(); d != nil; {
		batch = batch[:0]
		ties := false
		for order := d.Order; d != nil && d.Order == order; d = records.Peek() {
			batch, ties = append(batch, *d), ties || d.Flags&tied != 0
			records.Next()
		}
		if ties {
			sw.settleTied(batch)
			continue
		}
		for i := range batch {
			sw.pass(&batch[i], sw.inherited(&batch[i]), 0)
		}
	}
}

func (sw *sweeper) inherited(d *sweepRecord) float64 {
	return sw.rates[d.Wait.Lane()].rateAt(d.Wait.Number()).Float() * float64(d.Length)
}

// pass hands a wait's cost on to its inner waits, and reports on the wait.
func (sw *sweeper) pass(d *sweepRecord, inherited float64, cycleTime trace.Ticks) {
	for i := range d.Inner {
		if inner := &d.Inner[i]; inner.Count > 0 {
			sw.rates[inner.Lane].addRate(inner, analysis.AmountOf(d.Share+inherited/float64(d.Sum)))
		}
	}
	if inherited > 0 || cycleTime > 0 {
		*sw.costs.Add(sw.shard.Bucket(d.Wait.Lane())) = inheritedCost{d.Wait, inherited, cycleTime}
	}
}

// rateSteps is what a lane's waits stand to inherit for each tick of their length: a step function of
// the wait's number, which is read at descending numbers.
type rateSteps struct {
	// rate is the function's value at the number read last, which is at, once started.
	rate    analysis.Amount
	at      int64
	started bool
	// steps holds the changes below at, under the negated number from which each holds on the way down.
	steps table.Heap[analysis.Amount]
	// passed holds the other changes, under their number. Only a lane that is read out of order has it.
	passed *table.Heap[analysis.Amount]
}

func (e *rateSteps) addRate(inner *waitRange, rate analysis.Amount) {
	e.step(inner.First+inner.Count-1, rate)
	if inner.First > 0 {
		e.step(inner.First-1, rate.Negated())
	}
}

func (e *rateSteps) step(number int64, change analysis.Amount) {
	if !e.started || number < e.at {
		e.steps.Push(-number, 0, change)
		return
	}
	e.apply(number, change)
}

func (e *rateSteps) apply(number int64, change analysis.Amount) {
	e.rate.Add(change)
	if e.passed != nil {
		e.passed.Push(number, 0, change)
	}
}

func (e *rateSteps) rateAt(number int64) analysis.Amount {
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
