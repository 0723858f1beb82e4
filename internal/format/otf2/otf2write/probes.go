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
	a.probes = append(a.probes, name)
	return trace.CounterID(len(a.probes) - 1)
}

// WriteProbe appends an event of the kind Sample, whose counter AddProbe has returned.
func (s *Stream) WriteProbe(e *trace.Event) {
	if uint(e.Counter) >= uint(len(s.archive.probes)) {
		s.failf("probe %d is not defined", e.Counter)
	}
	s.begin(e.Time, recordMetric)
	s.byte(0)
	start := len(s.buf)
	s.compressed32(uint32(e.Counter))
	s.bytes(2, typeDouble)
	s.compressed64(math.Float64bits(e.Value()))
	s.byte(typeInt64)
	s.compressed64(uint64(e.Step()))
	s.buf[start-1] = byte(len(s.buf) - start)
}

func (a *Archive) defineProbes(f *definitionFile) {
	const user, absolutePoint, decimal, asynchronous, onCPU byte = 3, 17, 1, 2, 2
	for id, name := range a.probes {
		value, step, empty := 2*id, 2*id+1, f.name("")
		f.define(definitionMetricMember, value, f.name(name), empty, user, absolutePoint, typeDouble, decimal, uint64(0), empty)
		f.define(definitionMetricMember, step, f.name(name+".step"), empty, user, absolutePoint, typeInt64, decimal, uint64(0), empty)
		f.define(definitionMetricClass, id, byte(2), value, step, asynchronous, onCPU)
	}
}
