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

// Limits that let a cell's coordinates fit one word.
const (
	MaxPaths   = 1 << 22
	MaxThreads = 1 << 14
)

// CellKey sorts cells by rank, thread, call path and metric. It needs all 64 bits, so
// ranks count from the most negative key.
type CellKey int64

const (
	pathShift   = 6
	threadShift = pathShift + 22
	rankShift   = threadShift + 14
	metricMask  = 1<<pathShift - 1
)

// CellAt builds the key of metric 0 at a place. Add a metric.ID with Of.
func CellAt(rank trace.Rank, thread int64, path PathID) CellKey {
	return CellKey(int64(rank-trace.MaxRanks/2)<<rankShift | thread<<threadShift | int64(path)<<pathShift)
}

// Of is the key of a metric at the same place.
func (k CellKey) Of(m metric.ID) CellKey { return k&^metricMask | CellKey(m) }

// Rank is the key's rank.
func (k CellKey) Rank() trace.Rank { return trace.Rank(k>>rankShift) + trace.MaxRanks/2 }

// Thread is the key's thread.
func (k CellKey) Thread() int64 { return int64(k>>threadShift) & (MaxThreads - 1) }

// Path is the key's call path.
func (k CellKey) Path() PathID { return PathID(k>>pathShift) & (MaxPaths - 1) }

// Metric is the key's metric.
func (k CellKey) Metric() metric.ID { return metric.ID(k & metricMask) }

// This fails to compile once the metrics outgrow their bits.
const _ = uint(1<<pathShift - metric.Count)

// Cell is a value in ticks, bytes or occurrences.
type Cell struct {
	Key CellKey
	Amount
}

// Ledger adds up charges and sends them to the shards of their ranks.
type Ledger struct {
	shard *Shard
	mail  *table.Mailer[Cell]
	index flatmap.Map
	cells []Cell
}

const ledgerCells = 1 << 15

// NewLedger returns a ledger for Charges or ScanCharges. Flush it at the end.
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
		*l.mail.Add(l.shard.Home(cell.Key.Rank())) = cell
	}
	l.cells = l.cells[:0]
	l.index.Clear()
}

// TallyReads is the topics that Tally reads.
var TallyReads = Charges.Set() | ScanCharges.Set()

// Tally adds up all the charges to the shard's ranks, and writes each rank's Cells.
func Tally(s *Shard) {
	charges := table.NewSorter[Cell](s.WS)
	Charges.Each(s.In, 0, func(c *Cell) { *charges.Add() = *c })
	ScanCharges.Each(s.In, 0, func(c *Cell) {
		key := CellAt(c.Key.Rank(), c.Key.Thread(), s.Paths[c.Key.Path()])
		if s.InPhase[key.Path()] {
			*charges.Add() = Cell{key.Of(c.Key.Metric()), c.Amount}
		}
	})
	out := Cells.Writer(s.Out, table.Address{Shard: Central})
	var last *Cell
	charges.Drain(func(c *Cell) {
		if last != nil && last.Key == c.Key {
			last.Add(c.Amount)
		} else {
			if last == nil || last.Key.Rank() != c.Key.Rank() {
				out.Start(int64(c.Key.Rank()))
			}
			last = out.Add()
			*last = *c
		}
	})
}
