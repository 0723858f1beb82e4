package thread

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// queue infers the dependencies with slack at one object. A consumer whose producer is ahead does not wait,
// but would if it were faster. So a lane that has once waited for another there is taken to need it from then on:
// it may lead that lane, counted in unlocks or posts, by no more than it ever did.
//
// Keeping the measured order instead would chain a consumer to items that it takes only much later.
type queue struct {
	// given counts each lane's unlocks or posts.
	given     map[trace.Lane]int64
	consumers map[trace.Lane]*consumer
	// items gets each lane's unlocks or posts by their number, and at the end the takes that need them.
	items *table.Sorter[item]
	takes *table.Spill[item]
}

type consumer struct {
	producer trace.Lane
	// taken counts its takes, and stock is the least by which the producer's count has exceeded that.
	taken, stock int64
}

type item struct {
	// Number has the producer, and below it the count.
	Number, Record analysis.RecordKey
	At             trace.Ticks
}

func newQueue(ws *table.Workspace) queue {
	return queue{map[trace.Lane]int64{}, map[trace.Lane]*consumer{}, table.NewSorter[item](ws), table.NewSpill[item](ws)}
}

func (q *queue) link(call, cause *step) {
	if call.isKnown() && q.consumers[call.lane()] == nil {
		q.consumers[call.lane()] = &consumer{producer: cause.lane(), stock: math.MaxInt64}
	}
}

func (q *queue) give(s *step) {
	if !s.isKnown() {
		return
	}
	q.given[s.lane()]++
	*q.items.Add() = item{analysis.KeyOf(s.lane(), q.given[s.lane()]), s.Record, s.Enter}
}

func (q *queue) take(s *step) {
	if c := q.consumers[s.lane()]; c != nil {
		c.taken++
		c.stock = min(c.stock, q.given[c.producer]-c.taken)
		*q.takes.Add() = item{analysis.KeyOf(c.producer, c.taken), s.Record, s.Enter}
	}
}

// end adds the dependencies, and forgets the object.
func (q *queue) end(edges *table.Sorter[edge]) {
	for i := range q.takes.Len() {
		take := *q.takes.At(i)
		if number := take.Number.Number() + q.consumers[take.Record.Lane()].stock; number > 0 {
			take.Number = analysis.KeyOf(take.Number.Lane(), number)
			*q.items.Add() = take
		}
	}
	var given item
	q.items.Drain(func(next *item) {
		if next.Record.Lane() == next.Number.Lane() {
			given = *next
		} else {
			*edges.Add() = edge{given.Record, next.Record, given.At - next.At}
		}
	})
	q.takes.Reset()
	clear(q.given)
	clear(q.consumers)
}
