package delay

import (
	"math"

	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// tie is the waits that stop on one tick and are inner waits of each other. One shard, chosen by the tick, settles them all.
type tie struct {
	size  int
	waits []sweepRecord
	// rates has what each stands to inherit: at first from later waits alone.
	rates []analysis.Amount
}

func (p *sweepPart) settlerOf(order trace.Ticks) int {
	return int(flatmap.Scatter(uint64(order)) >> 32 % uint64(p.shard.Parts()))
}

func (p *sweepPart) tieAt(order trace.Ticks) *tie {
	if p.ties[order] == nil {
		p.ties[order] = &tie{}
	}
	return p.ties[order]
}

func (p *sweepPart) announceTie(d *sweepRecord) {
	p.markTied(d.Order, waitRange{d.Wait.Lane(), d.Wait.Number(), 1})
	for i := range d.Inner {
		if inner := &d.Inner[i]; inner.Count > 0 {
			w := p.exchange.Send(p.shard.PartOf(inner.Lane), 5)
			w[0], w[1] = tieAnnouncement, int64(d.Order)
			inner.pack(w[2:])
		}
	}
}

func (r *waitRange) holds(wait analysis.RecordKey) bool {
	return wait.Lane() == r.Lane && r.First <= wait.Number() && wait.Number() < r.First+r.Count
}

// markTied adds those of some waits that stop on a tick to its tie.
func (p *sweepPart) markTied(order trace.Ticks, waits waitRange) {
	lane := p.laneOf(waits.Lane)
	for at := p.after(lane, order-1); at < lane.end && p.turns[at].order == order; at++ {
		if t := &p.turns[at]; !t.tied && waits.holds(p.loaded[t.record].Wait) {
			w := p.exchange.Send(p.settlerOf(order), 2)
			w[0], w[1], t.tied = oneMoreTied, int64(order), true
		}
	}
}

const tiedWords = 14

func (p *sweepPart) sendTied(d *sweepRecord, rate analysis.Amount) {
	w := p.exchange.Send(p.settlerOf(d.Order), tiedWords)
	w[0], w[1], w[2], w[3], w[4], w[5] = tiedWait, int64(d.Order), int64(d.Wait), int64(d.Length), int64(math.Float64bits(d.Share)), int64(d.Sum)
	w[6], w[7] = rate.Whole, rate.Fraction
	d.Inner[0].pack(w[8:])
	d.Inner[1].pack(w[11:])
}

// receiveTied returns the words after the message.
func (p *sweepPart) receiveTied(w []int64) []int64 {
	d := sweepRecord{
		Order: trace.Ticks(w[1]), Wait: analysis.RecordKey(w[2]), Length: trace.Ticks(w[3]), Share: math.Float64frombits(uint64(w[4])), Sum: trace.Ticks(w[5]),
		Inner: [2]waitRange{unpackRange(w[8:]), unpackRange(w[11:])},
	}
	t := p.tieAt(d.Order)
	if t.waits, t.rates = append(t.waits, d), append(t.rates, analysis.Amount{Whole: w[6], Fraction: w[7]}); len(t.waits) == t.size {
		delete(p.ties, d.Order)
		p.settle(t)
	}
	return w[tiedWords:]
}

// settle lets givers go first. Waits that lead back to each other give each other nothing.
func (p *sweepPart) settle(t *tie) {
	byLane := map[trace.Lane][]int{}
	gives := simple.NewDirectedGraph()
	for i := range t.waits {
		byLane[t.waits[i].Wait.Lane()] = append(byLane[t.waits[i].Wait.Lane()], i)
		gives.AddNode(simple.Node(i))
	}
	heirs := func(giver *sweepRecord, visit func(heir int)) {
		for _, inner := range giver.Inner {
			for _, i := range byLane[inner.Lane] {
				if inner.holds(t.waits[i].Wait) {
					visit(i)
				}
			}
		}
	}
	for i := range t.waits {
		heirs(&t.waits[i], func(heir int) {
			if heir != i {
				gives.SetEdge(simple.Edge{F: simple.Node(i), T: simple.Node(heir)})
			}
		})
	}
	cycleOf := make([]int, len(t.waits))
	// The components come heirs first.
	cycles := topo.TarjanSCC(gives)
	for c := len(cycles) - 1; c >= 0; c-- {
		for _, node := range cycles[c] {
			cycleOf[node.ID()] = c + 1
		}
		for _, node := range cycles[c] {
			var cycleTime trace.Ticks
			d := &t.waits[node.ID()]
			inherited := t.rates[node.ID()].Float() * float64(d.Length)
			heirs(d, func(heir int) {
				if cycleOf[heir] == c+1 {
					cycleTime += t.waits[heir].Length
				} else {
					t.rates[heir].Add(d.rate(inherited))
				}
			})
			p.pass(d, inherited, cycleTime)
		}
	}
}
