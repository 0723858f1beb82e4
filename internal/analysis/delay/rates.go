package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
)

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
