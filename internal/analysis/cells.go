package analysis

import (
	"math"

	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Amount is a fixed-point number. Unlike floats, amounts add up to the same bits in any
// order, so even fractional costs do not depend on the split.
type Amount struct{ Whole, Fraction int64 }

const (
	fractionBits = 62
	fractionMask = 1<<fractionBits - 1
)

// AmountOf converts a float.
func AmountOf(x float64) Amount {
	whole := math.Floor(x)
	return Amount{int64(whole), int64((x - whole) * (1 << fractionBits))}
}

// Add adds b.
func (a *Amount) Add(b Amount) {
	sum := a.Fraction + b.Fraction
	a.Whole, a.Fraction = a.Whole+b.Whole+sum>>fractionBits, sum&fractionMask
}

// Negated is 0 less a.
func (a Amount) Negated() Amount {
	return Amount{-a.Whole + -a.Fraction>>fractionBits, -a.Fraction & fractionMask}
}

// Float converts back.
func (a Amount) Float() float64 { return float64(a.Whole) + float64(a.Fraction)/(1<<fractionBits) }

// Limits that let coordinates fit one word.
const (
	MaxPaths   = 1 << 22
	MaxThreads = 1 << 14
)

// CellKey sorts cells by lane, call path and metric.
type CellKey int64

const (
	pathShift  = 8
	laneShift  = pathShift + 22
	metricMask = 1<<pathShift - 1
)

// This fails to compile once the metrics outgrow their bits.
const _ = uint(metricMask - metric.Count)

// CellAt builds the key of metric 0 at a place. Add a metric.ID with Of.
func CellAt(lane trace.Lane, path PathID) CellKey {
	return CellKey(int64(lane)<<laneShift | int64(path)<<pathShift)
}

// Of is the key of a metric at the same place.
func (k CellKey) Of(m metric.ID) CellKey { return k&^metricMask | CellKey(m) }

// Lane is the key's lane.
func (k CellKey) Lane() trace.Lane { return trace.Lane(k >> laneShift) }

// Path is the key's call path.
func (k CellKey) Path() PathID { return PathID(k>>pathShift) & (MaxPaths - 1) }

// Metric is the key's metric.
func (k CellKey) Metric() metric.ID { return metric.ID(k & metricMask) }

// The tables of charges.
const (
	// ShardCharges has the numbering of call paths of each cell's own shard, and Charges the job's.
	// Cells drops those of the first that are outside the phase.
	ShardCharges table.Topic[Cell] = "shard charges"
	Charges      table.Topic[Cell] = "charges"
)

// Cell is a value in ticks, bytes or occurrences.
type Cell struct {
	Key CellKey
	Amount
}

// Ledger adds up charges and sends them to the shards of their lanes.
type Ledger struct {
	shard *Shard
	mail  *table.Mailer[Cell]
	index flatmap.Map
	cells []Cell
}

const ledgerCells = 1 << 15

// NewLedger returns a ledger for Charges or ShardCharges. Flush it at the end.
func NewLedger(s *Shard, topic table.Topic[Cell]) *Ledger {
	return &Ledger{shard: s, mail: topic.ShardMailer(s.Out, s.Index)}
}

// Add charges a whole number.
func (l *Ledger) Add(at CellKey, m metric.ID, value int64) {
	if value != 0 {
		l.cell(at.Of(m)).Whole += value
	}
}

// AddTicks charges a time.
func (l *Ledger) AddTicks(at CellKey, m metric.ID, value trace.Ticks) { l.Add(at, m, int64(value)) }

// AddFloat charges a value that need not be whole.
func (l *Ledger) AddFloat(at CellKey, m metric.ID, value float64) {
	if value > 0 {
		l.cell(at.Of(m)).Add(AmountOf(value))
	}
}

func (l *Ledger) cell(key CellKey) *Amount {
	i := l.index.Get(int64(key))
	if i < 0 {
		if len(l.cells) == ledgerCells {
			l.Flush()
		}
		i = int64(len(l.cells))
		l.index.Put(int64(key), i)
		l.cells = append(l.cells, Cell{Key: key})
	}
	return &l.cells[i].Amount
}

// Flush sends what has been charged.
func (l *Ledger) Flush() {
	for _, cell := range l.cells {
		*l.mail.Add(l.shard.Home(cell.Key.Lane())) = cell
	}
	l.cells = l.cells[:0]
	l.index.Clear()
}

// CellReads is the topics that Cells reads.
var CellReads = table.Topics{Charges, ShardCharges}

// Cells adds up all the charges to a shard's ranks.
type Cells struct {
	lanes   *trace.Lanes
	charges *table.Sorter[Cell]
}

// NewCells reads the charges.
func NewCells(s *Shard) Cells {
	charges := table.NewSorter[Cell](s.WS)
	Charges.Each(s.In, 0, func(c *Cell) { *charges.Add() = *c })
	ShardCharges.Each(s.In, 0, func(c *Cell) {
		key := CellAt(c.Key.Lane(), s.Paths[c.Key.Path()])
		if s.InPhase[key.Path()] {
			*charges.Add() = Cell{key.Of(c.Key.Metric()), c.Amount}
		}
	})
	charges.Sort()
	return Cells{s.Lanes, charges}
}

// Each visits a rank's cells in the order of their keys. Call it for each of the shard's ranks in turn.
func (c Cells) Each(rank trace.Rank, visit func(*Cell)) {
	var sum Cell
	for next := c.charges.Peek(); next != nil && c.lanes.Rank(next.Key.Lane()) == rank; visit(&sum) {
		for sum = (Cell{Key: next.Key}); next != nil && next.Key == sum.Key; next = c.charges.Peek() {
			sum.Add(next.Amount)
			c.charges.Next()
		}
	}
}
