package usermetric

import (
	"math"

	"longpole/internal/metric"
)

// A node is an operation on tables of numbers. A table has one value, or one for each rank,
// step or both. NaN stands for a value that is missing.
type node struct {
	kind nodeKind
	// name is the operator, the aggregate, or the variable.
	name   string
	value  float64
	source *source
	args   []*node

	byRank bool
	// axis is that of the whole run for a node that is not by step, and for that axis's sources.
	axis    axis
	byStep  bool
	unit    unit
	isTruth bool
	// level is the number of passes over the cells that must come before the node can be evaluated.
	level int
	// weight is the node's size as a tree, up to maxNodes.
	weight int
	// measures lists the sources whose steps are the node's steps.
	measures []*node
	// hasProbeNumbers is set if any source below is on the axis probeNumbers.
	hasProbeNumbers bool

	// key is the same for nodes that compute the same, in any file.
	key string
	// index is the node's place in File.nodes.
	index int
}

type nodeKind uint8

const (
	constantNode nodeKind = iota
	// variableNode is rank, step, size, partner, or one of the run's totals.
	variableNode
	sourceNode
	operatorNode
	// pickNode is its first argument on the rank that the second gives.
	pickNode
	overRanksNode
	// overStepsNode pools the ranks too, unless it is by rank.
	overStepsNode
)

// A source is something that a Meter measures.
type source struct {
	quantity quantity
	// metric goes with spanTime and runTotal, and name with the quantities of a named region or probe.
	metric metric.ID
	name   string
	axis   axis
	filter
}

// A filter admits a part of what a rank does.
type filter struct {
	// inside is sorted, and all of its regions must be open.
	inside   []string
	from, to float64
	// partners is a condition on the variables rank and partner, or nil.
	partners *node
}

var everything = filter{from: math.Inf(-1), to: math.Inf(1)}

func (f *filter) limitsTime() bool { return f.from != everything.from || f.to != everything.to }

type quantity uint8

const (
	allTime quantity = iota
	mpiTime
	computeTime
	visits
	bytesSent
	bytesReceived
	messagesSent
	messagesReceived
	waitTime
	spanTime
	runTotal
	regionCalls
	counterGain
	// The quantities from here on are not sums, and a step without them has no value.
	probeValue
	probeStart
	probeEnd
	quantities
)

func (q quantity) isSum() bool { return q < probeValue }

func (q quantity) hasPartner() bool { return q >= bytesSent && q <= spanTime }

// merge adds a later value to what is known.
func (q quantity) merge(known, later float64) float64 {
	switch {
	case math.IsNaN(known) || q == probeValue || q == probeEnd:
		return later
	case q == probeStart:
		return known
	}
	return known + later
}

// A unit is a product of powers of seconds and bytes.
type unit struct{ seconds, bytes int }

var inSeconds, inBytes = unit{seconds: 1}, unit{bytes: 1}

func (u unit) String() string {
	return map[unit]string{inSeconds: "s", inBytes: "B", {seconds: -1, bytes: 1}: "B/s"}[u]
}

var missing = math.NaN()

// finite makes the likes of a division by zero a missing value. Its bound leaves room to sum values up.
func finite(x float64) float64 {
	if math.Abs(x) <= 1e250 {
		return x
	}
	return missing
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func isTrue(x float64) bool { return x != 0 && !math.IsNaN(x) }

// An operator works on one value from each of up to three tables.
type operator struct {
	apply func(a, b, c float64) float64
	// unit gives the result's from the first two arguments', and is nil for none.
	unit func(a, b unit) unit
	// lenient operators see missing values. The others yield one for one.
	isTruth, lenient bool
}

func (op *operator) of(a, b, c float64) float64 {
	if !op.lenient && math.IsNaN(a+b+c) {
		return missing
	}
	return finite(op.apply(a, b, c))
}

func eitherUnit(a, b unit) unit {
	if a == (unit{}) {
		return b
	}
	return a
}

func firstUnit(a, _ unit) unit { return a }

func binary(f func(a, b float64) float64, u func(a, b unit) unit) *operator {
	return &operator{apply: func(a, b, _ float64) float64 { return f(a, b) }, unit: u}
}

func unary(f func(float64) float64, u func(a, b unit) unit) *operator {
	return &operator{apply: func(a, _, _ float64) float64 { return f(a) }, unit: u}
}

func test(f func(a, b, c float64) bool) *operator {
	return &operator{apply: func(a, b, c float64) float64 { return truth(f(a, b, c)) }, isTruth: true}
}

// decidedBy is "and" or "or". One side can decide it although the other is missing.
func decidedBy(outcome float64) *operator {
	return &operator{isTruth: true, lenient: true, apply: func(a, b, _ float64) float64 {
		decides := func(x float64) bool { return !math.IsNaN(x) && truth(x != 0) == outcome }
		switch {
		case decides(a) || decides(b):
			return outcome
		case math.IsNaN(a + b):
			return missing
		}
		return 1 - outcome
	}}
}

func choose(yes, no, condition float64) float64 {
	switch {
	case math.IsNaN(condition):
		return missing
	case condition != 0:
		return yes
	}
	return no
}

var operators = map[string]*operator{
	"+":  binary(func(a, b float64) float64 { return a + b }, eitherUnit),
	"-":  binary(func(a, b float64) float64 { return a - b }, eitherUnit),
	"*":  binary(func(a, b float64) float64 { return a * b }, func(a, b unit) unit { return unit{a.seconds + b.seconds, a.bytes + b.bytes} }),
	"/":  binary(func(a, b float64) float64 { return a / b }, func(a, b unit) unit { return unit{a.seconds - b.seconds, a.bytes - b.bytes} }),
	"%":  binary(math.Mod, firstUnit),
	"**": binary(math.Pow, nil),

	"min": binary(math.Min, eitherUnit), "max": binary(math.Max, eitherUnit),
	"abs": unary(math.Abs, firstUnit), "floor": unary(math.Floor, firstUnit), "ceil": unary(math.Ceil, firstUnit),
	"round": unary(math.Round, firstUnit), "sqrt": unary(math.Sqrt, nil), "log10": unary(math.Log10, nil),

	"==": test(func(a, b, _ float64) bool { return a == b }), "!=": test(func(a, b, _ float64) bool { return a != b }),
	"<": test(func(a, b, _ float64) bool { return a < b }), "<=": test(func(a, b, _ float64) bool { return a <= b }),
	">": test(func(a, b, _ float64) bool { return a > b }), ">=": test(func(a, b, _ float64) bool { return a >= b }),
	"..":  test(func(x, low, high float64) bool { return low <= x && x <= high }),
	"not": test(func(a, _, _ float64) bool { return a == 0 }),
	"and": decidedBy(0), "or": decidedBy(1),

	"?":     {lenient: true, unit: eitherUnit, apply: choose},
	"??":    {lenient: true, unit: eitherUnit, apply: func(a, b, _ float64) float64 { return choose(b, a, truth(math.IsNaN(a))) }},
	"where": {lenient: true, unit: firstUnit, apply: func(x, condition, _ float64) float64 { return choose(x, missing, condition) }},
}

// moments sums up values.
type moments struct{ count, sum, least, most, spread float64 }

func (t *moments) add(x float64) {
	switch {
	case math.IsNaN(x):
	case t.count == 0:
		*t = moments{1, x, x, x, 0}
	default:
		// Welford's update. The conversion keeps machines that fuse operations from differing.
		before := x - t.sum/t.count
		t.count, t.sum, t.least, t.most = t.count+1, t.sum+x, min(t.least, x), max(t.most, x)
		t.spread += float64(before * (x - t.sum/t.count))
	}
}

var aggregates = map[string]func(*moments) float64{
	"sum":    func(t *moments) float64 { return t.sum },
	"mean":   func(t *moments) float64 { return t.sum / t.count },
	"min":    func(t *moments) float64 { return t.least },
	"max":    func(t *moments) float64 { return t.most },
	"stddev": func(t *moments) float64 { return math.Sqrt(max(t.spread, 0) / t.count) },
	"count":  func(t *moments) float64 { return t.count },
}

func (t *moments) result(aggregate string) float64 {
	if t.count == 0 && aggregate != "count" {
		return missing
	}
	return finite(aggregates[aggregate](t))
}
