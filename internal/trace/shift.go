package trace

import "math"

// Shift moves a rank's clock: a time t becomes t + Offset + Drift × t. Drift is above -1, so order is kept.
type Shift struct{ Offset, Drift float64 }

// Apply moves a time.
func (s Shift) Apply(t Ticks) Ticks {
	return min(max(t+Ticks(math.RoundToEven(s.Offset+s.Drift*float64(t))), -MaxTicks), MaxTicks)
}

// Shifted is a trace with each rank's clock moved. Without shifts it is the trace itself.
func Shifted(tr Trace, byRank []Shift) Trace {
	if len(byRank) == 0 {
		return tr
	}
	return &shiftedTrace{tr, byRank}
}

type shiftedTrace struct {
	Trace
	byRank []Shift
}

func (t *shiftedTrace) NewReader() Reader {
	return &shiftedReader{Reader: t.Trace.NewReader(), byRank: t.byRank}
}

type shiftedReader struct {
	Reader
	byRank []Shift
	shift  Shift
}

func (r *shiftedReader) Open(rank Rank, stream int) error {
	r.shift = r.byRank[rank]
	return r.Reader.Open(rank, stream)
}

func (r *shiftedReader) Read(batch []Event) (int, error) {
	n, err := r.Reader.Read(batch)
	for i := range batch[:n] {
		batch[i].Time = r.shift.Apply(batch[i].Time)
	}
	return n, err
}
