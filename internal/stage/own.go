package stage

import "longpole/internal/analysis/measure"

// The stages of a job with a metrics file. They can run at any time after Tally.
var (
	Measure  = Stage[measure.Orders, None]{Name: "measure", Reads: measure.ShardReads}
	Evaluate = Stage[measure.Orders, []byte]{Name: "evaluate", Reads: measure.EvaluateReads, Serial: true}
)
