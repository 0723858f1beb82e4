package stage

import (
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/structure"
	"longpole/internal/trace"
)

// The stages that gather evidence for a diagnosis. Each runs only if cheaper evidence calls for it.
var (
	Traffic  = Stage[None, None]{Name: "traffic", Reads: structure.ScopedReads}
	Tasks    = Stage[*farm.Setup, farm.Farm]{Name: "tasks", Reads: farm.MeasureReads}
	Schedule = Stage[*farm.Question, farm.Answer]{Name: "schedule", Reads: farm.ScheduleReads, Serial: true}
	Reorder  = Stage[[]trace.Rank, []reorder.Saving]{Name: "reorder", Reads: reorder.Reads}
)
