package otf2write

import (
	"math"

	"longpole/internal/trace"
)

const (
	recordMetric           = 31
	definitionMetricMember = 19
	definitionMetricClass  = 20

	typeInt64, typeDouble byte = 8, 10
)

// AddProbe defines a probe: a metric class whose members are NAME, the value, and NAME.step. Ids count from 0.
func (a *Archive) AddProbe(name string) trace.CounterID {
	return a.addSeries(trace.Counter{Name: name})
}

// AddCounter defines a counter whose values are whole totals since its thread began. It takes the next id among probes and counters.
func (a *Archive) AddCounter(name string) trace.CounterID {
	return a.addSeries(trace.Counter{Name: name, Cumulative: true})
}

func (a *Archive) addSeries(c trace.Counter) trace.CounterID {
	a.series = append(a.series, c)
	return trace.CounterID(len(a.series) - 1)
}

// WriteProbe is Write for an event of the kind Sample, of a probe or a counter.
func (s *Stream) WriteProbe(e *trace.Event) {
	if uint(e.Counter) >= uint(len(s.archive.series)) {
		s.failf("counter %d is not defined", e.Counter)
		return
	}
	s.begin(e.Time, recordMetric)
	s.byte(0)
	start := len(s.buf)
	s.compressed32(uint32(e.Counter))
	if s.archive.series[e.Counter].Cumulative {
		s.bytes(1, typeUint64)
		s.compressed64(uint64(max(0, e.Value())))
	} else {
		s.bytes(2, typeDouble)
		s.compressed64(math.Float64bits(e.Value()))
		s.byte(typeInt64)
		s.compressed64(uint64(e.Step()))
	}
	s.buf[start-1] = byte(len(s.buf) - start)
}

func (a *Archive) defineSeries(f *definitionFile) {
	const other, user, accumulatedStart, absolutePoint, decimal, asynchronous, onCPU byte = 0, 3, 0, 17, 1, 2, 2
	members := 0
	member := func(name string, source, mode, kind byte, unit string) int {
		f.define(definitionMetricMember, members, f.name(name), f.name(""), source, mode, kind, decimal, uint64(0), f.name(unit))
		members++
		return members - 1
	}
	for id, c := range a.series {
		if c.Cumulative {
			f.define(definitionMetricClass, id, byte(1), member(c.Name, other, accumulatedStart, typeUint64, "#"), asynchronous, onCPU)
			continue
		}
		value, step := member(c.Name, user, absolutePoint, typeDouble, ""), member(c.Name+".step", user, absolutePoint, typeInt64, "")
		f.define(definitionMetricClass, id, byte(2), value, step, asynchronous, onCPU)
	}
}
