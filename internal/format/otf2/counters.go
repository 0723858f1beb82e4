package otf2

import (
	"math"

	"longpole/internal/trace"
)

const (
	defMetricMember   = 19
	defMetricClass    = 20
	defMetricInstance = 21

	typeInt64  = 8
	typeDouble = 10

	// modeAccumulatedStart is the mode of a member whose values are totals since the start.
	modeAccumulatedStart = 0
)

// stepSuffix marks a step number: in a class with the members "P" and "P.step", P is a probe.
const stepSuffix = ".step"

// metricDefs holds the definitions behind Metric records, with the archive's own ids.
type metricDefs struct {
	members   table[memberDef]
	classes   table[[]uint32]
	instances table[uint32]
}

type memberDef struct {
	name, unit uint32
	cumulative bool
	scale      float64
}

func (m *metricDefs) define(kind byte, c *cursor) {
	id := uint64(c.c32())
	switch kind {
	case defMetricMember:
		name, _, _, mode, _, base := c.c32(), c.c32(), c.u8(), c.u8(), c.u8(), 2.0
		if c.u8() != 0 {
			base = 10
		}
		exponent, unit := float64(int64(c.c64())), c.c32()
		m.members.define(c, id, memberDef{name, unit, mode == modeAccumulatedStart, math.Pow(base, exponent)})
	case defMetricClass:
		m.classes.define(c, id, appendIDs(nil, c, c.u8()))
	case defMetricInstance:
		m.instances.define(c, id, c.c32())
	}
}

func (m *metricDefs) seal() {
	m.members.seal()
	m.classes.seal()
	m.instances.seal()
}

// counters says what each value of a Metric record means.
type counters struct {
	list      []trace.Counter
	classes   table[[]column]
	instances table[uint32]
}

// A column is one member of a class.
type column struct {
	// counter is -1 for a step number, and for a member that is not defined.
	counter trace.CounterID
	// step is the column of the step number, or -1.
	step  int
	scale float64
}

func newCounters(g *globals) *counters {
	cs := &counters{instances: g.metrics.instances}
	ids := map[string]trace.CounterID{}
	for _, class := range g.metrics.classes {
		names, position := make([]string, len(class.value)), map[string]int{}
		columns := make([]column, len(class.value))
		for i, id := range class.value {
			columns[i] = column{counter: -1, step: -1}
			if member, ok := g.metrics.members.get(id); ok {
				names[i] = g.texts.get(member.name)
				position[names[i]] = i
			}
		}
		for i, name := range names {
			if step, ok := position[name+stepSuffix]; ok && name != "" {
				columns[i].step, names[step] = step, ""
			}
		}
		for i, name := range names {
			if name == "" {
				continue
			}
			member, _ := g.metrics.members.get(class.value[i])
			if _, ok := ids[name]; !ok {
				ids[name] = trace.CounterID(len(cs.list))
				// A probe's value is its own, whatever mode its writer chose.
				cumulative := member.cumulative && columns[i].step < 0
				cs.list = append(cs.list, trace.Counter{Name: name, Unit: g.texts.get(member.unit), Cumulative: cumulative})
			}
			columns[i].counter, columns[i].scale = ids[name], member.scale
		}
		cs.classes = append(cs.classes, row[[]column]{class.id, columns})
	}
	return cs
}

// columns describes a class or an instance of one. It is empty if neither is defined.
func (cs *counters) columns(metric uint32) []column {
	if class, ok := cs.instances.get(metric); ok {
		metric = class
	}
	columns, _ := cs.classes.get(metric)
	return columns
}

// YieldSamples makes the reader a trace.Sampler.
func (r *reader) YieldSamples() { r.yieldsSamples = true }

// queueSamples decodes a Metric record, which can hold more values than a batch has room for.
func (r *reader) queueSamples(out []trace.Event) (int, error) {
	c := &r.fields
	columns, n := r.archive.counters.columns(r.locals.global(mapMetric, c.c32())), int(c.u8())
	r.values = r.values[:0]
	for range n {
		r.values = append(r.values, metricValue{c.u8(), c.c64()})
	}
	if c.bad {
		return 0, r.file.malformed(eventMetric)
	}
	r.file.events++
	r.samples, r.nextSample = r.samples[:0], 0
	for i, col := range columns[:min(n, len(columns))] {
		if col.counter < 0 {
			continue
		}
		step := trace.NoStep
		if col.step >= 0 && col.step < n {
			step = r.values[col.step].integer()
		}
		r.samples = append(r.samples, trace.NewSample(r.now, col.counter, r.values[i].number()*col.scale, step))
	}
	if r.now > r.flush.start {
		return r.endFlush(out, r.now), nil
	}
	return 0, nil
}

// takeSamples passes on as many of the queued samples as fit.
func (r *reader) takeSamples(out []trace.Event) int {
	n := copy(out, r.samples[r.nextSample:])
	r.nextSample += n
	return n
}

type metricValue struct {
	kind uint8
	bits uint64
}

func (v metricValue) number() float64 {
	switch v.kind {
	case typeDouble:
		return math.Float64frombits(v.bits)
	case typeInt64:
		return float64(int64(v.bits))
	}
	return float64(v.bits)
}

func (v metricValue) integer() int64 {
	if v.kind == typeDouble {
		return int64(v.number())
	}
	return int64(v.bits)
}
