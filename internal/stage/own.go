package stage

import (
	"longpole/internal/analysis/measure"
	"longpole/internal/trace"
)

// The stages of a job with a metrics file. They can run at any time after Tally.
var (
	Measure  = Stage[measure.Orders, trace.Ticks]{Name: "measure", Reads: measure.ShardReads}
	Evaluate = Stage[measure.Orders, []byte]{Name: "evaluate", Reads: measure.EvaluateReads, Serial: true}
)
