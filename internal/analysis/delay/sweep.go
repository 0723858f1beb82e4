package delay

import (
	"math"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/analysis/exchange"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The sweep takes each lane's waits from the last stop to the first, and each after all later ones that pass cost to its lane.
// It is an exchange, which goes back through the run in batches of time that fit in memory. For each batch:
//
//  1. Each shard loads its waits, and proposes the time up to which it has them all.
//  2. Each wait that gives cost announces that to the lane of its inner waits.
//  3. A lane takes its next wait once the gifts announced for later stops have come. So lanes wait only for their own givers.
//
// Rates are amounts, which add up alike in any order.

// The proposals, and the phases that they begin.
const (
	passing = iota
	announcing
	loading
)

// The messages, by their first word. The words that follow are in brackets.
const (
	announcement    = iota // [order, lane, count]
	tieAnnouncement        // [order, range]
	gift                   // [order, range, count, rate]
	oneMoreTied            // [order]
	tiedWait               // [record, rate]
)

const none = -1

// sweeper is what the parts of one task share.
type sweeper struct {
	shard    *analysis.Shard
	exchange *exchange.Exchange
	places   *analysis.Places
	lanes    []sweptLane
	costs    *table.Mailer[inheritedCost]
	bundles
}

// sweptLane has the turns of the batch from next up to end still to take.
type sweptLane struct {
	rateSteps
	next, end int32
}

// sweepPart sweeps one shard.
type sweepPart struct {
	*sweeper
	index  int
	phase  int64
	source table.Source[sweepRecord]
	// loaded has up to about most records, in order. The batch is those before the limit, and has a turn for each.
	loaded    []sweepRecord
	most      int
	exhausted bool
	limit     trace.Ticks
	arranged  bool
	turns     []turn
	// left counts the turns not yet taken, and ready holds the lanes that may be able to take one.
	left  int
	ready []int32
	early []earlyGift
	// ties holds, by order, the groups that this shard settles.
	ties map[trace.Ticks]*tie
}

// turn is a wait's place among those of its lane.
type turn struct {
	order trace.Ticks
	// awaited counts the gifts still to come that belong between the last turn and this one. early is the first that belongs right after it.
	record, awaited, early int32
	tied                   bool
}

// earlyGift has come while its lane still had later waits to take, which must not inherit it.
type earlyGift struct {
	inner waitRange
	rate  analysis.Amount
	next  int32
}

// Sweep passes costs back along chains of waits, and tells each wait's shard what it inherited.
func Sweep(s *analysis.Shard, x *exchange.Exchange, disordered []trace.Lane) {
	const bytesPerRecord, recordsPerLane, enough = 400, 8, 1 << 13
	sw := &sweeper{shard: s, exchange: x, places: s.Places(x.First, x.End), costs: inheritedCosts.BucketMailer(s.Out, x.First)}
	sw.lanes = make([]sweptLane, len(sw.places.Lanes))
	for _, lane := range disordered {
		if home := s.PartOf(lane); x.First <= home && home < x.End {
			sw.lanes[sw.places.Of[lane]].passed = &table.Heap[analysis.Amount]{}
		}
	}
	var parts []exchange.Part
	for index := x.First; index < x.End; index++ {
		first, end := sw.places.In(index)
		parts = append(parts, &sweepPart{
			sweeper: sw, index: index, phase: loading, source: recordsOf(s, index), ties: map[trace.Ticks]*tie{},
			most: min(int(s.WS.Memory()/bytesPerRecord)/(x.End-x.First), max(enough, recordsPerLane*int(end-first))),
		})
	}
	x.Run(parts)
}

// recordsOf merges those of a part's shards.
func recordsOf(s *analysis.Shard, part int) table.Source[sweepRecord] {
	var sources []table.Source[sweepRecord]
	for shard, end := s.ShardsOf(part); shard < end; shard++ {
		sources = append(sources, sweepRecords.Source(s.In, int64(shard)))
	}
	if len(sources) == 1 {
		return sources[0]
	}
	merger, rows := table.NewMerger(sources), make([]sweepRecord, 0, 256)
	return func() []sweepRecord {
		for rows = rows[:0]; len(rows) < cap(rows) && merger.Peek() != nil; merger.Next() {
			rows = append(rows, *merger.Peek())
		}
		return rows
	}
}

// Propose implements exchange.Part.
func (p *sweepPart) Propose() exchange.Proposal {
	switch {
	case p.phase == announcing:
		return exchange.Proposal{passing}
	case len(p.loaded) == 0:
		return exchange.Done
	case p.exhausted:
		return exchange.Proposal{announcing, math.MaxInt64}
	}
	return exchange.Proposal{announcing, int64(p.loaded[len(p.loaded)-1].Order)}
}

// Adopt implements exchange.Part.
func (p *sweepPart) Adopt(proposal exchange.Proposal) bool {
	if p.phase == passing {
		panic("the sweep stands still before all waits have had their gifts")
	}
	if p.phase = proposal[0]; p.phase == announcing {
		p.limit, p.arranged = trace.Ticks(proposal[1]), false
	}
	return true
}

// Run implements exchange.Part.
func (p *sweepPart) Run() bool {
	p.deliverBundles()
	defer p.deliverBundles()
	if p.arrange(); p.phase == announcing {
		return false
	}
	for len(p.ready) > 0 {
		lane := &p.lanes[p.ready[len(p.ready)-1]]
		p.ready = p.ready[:len(p.ready)-1]
		p.takeTurns(lane)
	}
	if p.left == 0 {
		p.load()
	}
	return false
}

func (p *sweepPart) load() {
	if len(p.turns) > 0 {
		p.loaded = p.loaded[:copy(p.loaded, p.loaded[len(p.turns):])]
	}
	p.phase, p.turns, p.early = loading, p.turns[:0], p.early[:0]
	// The next batch must hold something, and waits with one stop cannot be parted.
	for !p.exhausted && (len(p.loaded) <= p.most || p.loaded[0].Order == p.loaded[len(p.loaded)-1].Order) {
		rows := p.source()
		p.loaded, p.exhausted = append(p.loaded, rows...), len(rows) == 0
	}
}

// arrange sorts a new batch by lane, and announces its gifts.
func (p *sweepPart) arrange() {
	if p.arranged || p.phase != announcing {
		return
	}
	batch := p.loaded[:sort.Search(len(p.loaded), func(i int) bool { return p.loaded[i].Order >= p.limit })]
	p.arranged, p.left, p.turns = true, len(batch), append(p.turns, make([]turn, len(batch))...)
	first, end := p.places.In(p.index)
	for place := first; place < end; place++ {
		p.lanes[place].next, p.lanes[place].end = 0, 0
	}
	for i := range batch {
		p.laneOf(batch[i].Wait.Lane()).end++
	}
	for place, at := first, int32(0); place < end; place++ {
		lane := &p.lanes[place]
		if lane.end > 0 {
			p.ready = append(p.ready, place)
		}
		lane.next, lane.end, at = at, at, at+lane.end
	}
	for i := range batch {
		lane := p.laneOf(batch[i].Wait.Lane())
		p.turns[lane.end] = turn{order: batch[i].Order, record: int32(i), early: none}
		lane.end++
	}
	for i := range batch {
		p.announce(&batch[i])
	}
}

func (sw *sweeper) laneOf(lane trace.Lane) *sweptLane { return &sw.lanes[sw.places.Of[lane]] }

// after finds the lane's first turn with an earlier stop than an order's, which is its end if there is none.
func (p *sweepPart) after(lane *sweptLane, order trace.Ticks) int32 {
	low, high := lane.next, lane.end
	for low < high {
		if middle := (low + high) / 2; p.turns[middle].order > order {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func (p *sweepPart) announce(d *sweepRecord) {
	if d.Flags&tied != 0 {
		p.announceTie(d)
	}
	for i := range d.Inner {
		switch inner := &d.Inner[i]; {
		case inner.Count == 0:
		case p.shard.PartOf(inner.Lane) == p.index:
			p.expect(inner.Lane, d.Order, 1)
		default:
			p.bundle(bundle{order: d.Order, inner: waitRange{Lane: inner.Lane}, count: 1})
		}
	}
}

func (p *sweepPart) expect(heir trace.Lane, order trace.Ticks, gifts int32) {
	lane := p.laneOf(heir)
	if at := p.after(lane, order); at < lane.end {
		p.turns[at].awaited += gifts
	}
}

func (p *sweepPart) takeTurns(lane *sweptLane) {
	for lane.next < lane.end && p.turns[lane.next].awaited == 0 {
		t := &p.turns[lane.next]
		d := &p.loaded[t.record]
		rate := lane.rateAt(d.Wait.Number())

		lane.next, p.left = lane.next+1, p.left-1
		for at := t.early; at != none; at = p.early[at].next {
			lane.addRate(&p.early[at].inner, p.early[at].rate)
		}
		if t.tied {
			p.sendTied(d, rate)
		} else {
			p.pass(d, rate.Float()*float64(d.Length), 0)
		}
	}
}

// rate is what a wait passes on for each tick of its inner waits.
func (d *sweepRecord) rate(inherited float64) analysis.Amount {
	return analysis.AmountOf(d.Share + inherited/float64(d.Sum))
}

// pass hands a wait's cost on to its inner waits, and reports on the wait.
func (p *sweepPart) pass(d *sweepRecord, inherited float64, cycleTime trace.Ticks) {
	for i := range d.Inner {
		switch inner := &d.Inner[i]; {
		case inner.Count == 0:
		case p.shard.PartOf(inner.Lane) == p.index:
			p.receiveGifts(d.Order, *inner, 1, d.rate(inherited))
		default:
			p.bundle(bundle{d.Order, *inner, 1, d.rate(inherited)})
		}
	}
	if inherited > 0 || cycleTime > 0 {
		*p.costs.Add(p.shard.Bucket(d.Wait.Lane())) = inheritedCost{d.Wait, inherited, cycleTime}
	}
}

func (p *sweepPart) receiveGifts(order trace.Ticks, inner waitRange, count int32, rate analysis.Amount) {
	lane := p.laneOf(inner.Lane)
	at := p.after(lane, order)
	if at == lane.next {
		lane.addRate(&inner, rate)
	} else {
		last := &p.turns[at-1]
		p.early = append(p.early, earlyGift{inner, rate, last.early})
		last.early = int32(len(p.early) - 1)
	}
	if at < lane.end {
		if p.turns[at].awaited -= count; at == lane.next && p.turns[at].awaited == 0 {
			p.ready = append(p.ready, p.places.Of[inner.Lane])
		}
	}
}

// Receive implements exchange.Part.
func (p *sweepPart) Receive(w []int64) {
	for p.arrange(); len(w) > 0; {
		switch order := trace.Ticks(w[1]); w[0] {
		case announcement:
			p.expect(trace.Lane(w[2]), order, int32(w[3]))
			w = w[4:]
		case tieAnnouncement:
			p.markTied(order, unpackRange(w[2:]))
			w = w[5:]
		case gift:
			p.bundle(bundle{order, unpackRange(w[2:]), w[5], analysis.Amount{Whole: w[6], Fraction: w[7]}})
			w = w[8:]
		case oneMoreTied:
			p.tieAt(order).size++
			w = w[2:]
		case tiedWait:
			w = p.receiveTied(w)
		}
	}
}

func (r *waitRange) pack(w []int64) { w[0], w[1], w[2] = int64(r.Lane), r.First, r.Count }

func unpackRange(w []int64) waitRange { return waitRange{trace.Lane(w[0]), w[1], w[2]} }
