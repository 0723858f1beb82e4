package job

import (
	"fmt"
	"math"

	"longpole/internal/text"
)

// TraceAdvice ends the error for a job's trace that cannot be read again.
const TraceAdvice = "give a copy of the job's trace with --trace PATH, or analyse the run again"

// Identity tells the trace that a job analysed from any other. A zero field is not known.
type Identity struct {
	// Fingerprint is a hash of the trace's content. The jobs of the first release have none.
	Fingerprint string `json:"fingerprint,omitempty"`
	Ranks       int    `json:"ranks,omitempty"`
	Events      int64  `json:"events,omitempty"`
	// End is the time of the last record in ticks, by the recorded clocks.
	End     int64   `json:"end,omitempty"`
	Runtime float64 `json:"runtime,omitempty"`
}

// Check fails if what is known of the trace at path shows that it is not the one that was analysed.
func (was Identity) Check(path string, now Identity) error {
	var why string
	switch {
	case differ(was.Ranks, now.Ranks):
		why = fmt.Sprintf("that had %s, and this has %s", text.Plural(was.Ranks, "rank"), text.Count(now.Ranks))
	case differ(was.Events, now.Events):
		why = fmt.Sprintf("that had %s, and this has %s", text.Plural(was.Events, "event"), text.Count(now.Events))
	case differ(was.Fingerprint, now.Fingerprint):
		why = "its content differs"
	case was.Fingerprint == "" && was.timesDiffer(now):
		why = "its times differ"
	default:
		return nil
	}
	if was.Fingerprint == "" || was.Fingerprint == now.Fingerprint {
		why += ", unless this version of longpole only reads it differently"
	}
	return fmt.Errorf("%s is no longer the trace that was analysed: %s; %s", path, why, TraceAdvice)
}

func differ[T comparable](a, b T) bool {
	var unknown T
	return a != b && a != unknown && b != unknown
}

// timesDiffer lets either time vouch for the trace. A better reader or fit of the clocks may
// move one of them, but another recording matches neither to the tick.
func (was Identity) timesDiffer(now Identity) bool {
	const rounding = 2 // ticks, from undoing a correction of the clocks
	sameEnd := was.End != 0 && now.End != 0 && max(was.End-now.End, now.End-was.End) <= rounding
	return (differ(was.End, now.End) || differ(was.Runtime, now.Runtime)) && !sameEnd && !was.SameRuntime(now)
}

// SameRuntime reports whether both run times are known, and equal.
func (was Identity) SameRuntime(now Identity) bool {
	return was.Runtime != 0 && math.Abs(was.Runtime-now.Runtime) <= 1e-12*was.Runtime
}
