package trace

import "math"

// CounterID names a counter or a probe. Those with the same name have the same id.
type CounterID int32

// Counter describes a series of values: a hardware counter, or a probe in the program.
type Counter struct {
	// Name and Unit are the recorder's bytes. Unit may be empty.
	Name, Unit string
	// Cumulative is set if a value is a total since the start, as a hardware counter's is.
	Cumulative bool
}

// NoStep is the step of a Sample that carries none.
const NoStep int64 = math.MinInt64

// NewSample returns an event of the kind Sample.
func NewSample(at Ticks, counter CounterID, value float64, step int64) Event {
	return Event{Time: at, Kind: Sample, Counter: counter, Request: math.Float64bits(value), Received: step}
}

// Value is what a Sample measured.
func (e *Event) Value() float64 { return math.Float64frombits(e.Request) }

// Step is the number that the program gave a Sample, or NoStep.
func (e *Event) Step() int64 { return e.Received }

// A Sampler is a Reader whose format has counters.
type Sampler interface {
	// YieldSamples makes the streams that are opened from now on yield Sample events too.
	// An auxiliary stream yields nothing else.
	YieldSamples()
}

// WithSamples asks a reader for Sample events, if it has any, and returns it.
func WithSamples(r Reader) Reader {
	if s, ok := r.(Sampler); ok {
		s.YieldSamples()
	}
	return r
}

func (r *shiftedReader) YieldSamples() { WithSamples(r.Reader) }

// The names of the counters of a thread's cycles and instructions, as PAPI has them, and of a process's most resident bytes.
const (
	CyclesCounter       = "PAPI_TOT_CYC"
	InstructionsCounter = "PAPI_TOT_INS"
	PeakMemoryCounter   = "ru_maxrss"
)

// NoCounter stands for one that a trace lacks.
const NoCounter CounterID = -1

// perfNames has the names under which Score-P records the same counters through perf.
var perfNames = map[string][]string{CyclesCounter: {"cycles", "cpu-cycles"}, InstructionsCounter: {"instructions"}}

// FindCounter takes one of the three names above. A probe that a program happens to call "cycles" is not taken for a counter.
func (d *Definitions) FindCounter(name string) CounterID {
	for _, alias := range append([]string{name}, perfNames[name]...) {
		for id, c := range d.Counters {
			if c.Name == alias && (c.Cumulative || name == PeakMemoryCounter) {
				return CounterID(id)
			}
		}
	}
	return NoCounter
}
