package worker

import (
	"longpole/internal/analysis/overview"
	"longpole/internal/stage"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

var timelines = timeline.NewAnswerer()

// Forget frees what Answer has kept of a trace.
func Forget(tr trace.Trace) { timelines.Forget(tr) }

func init() {
	register(stage.Overview, silent(overview.Draw))
	answerers[timeline.Question] = timelines.Answer
}
