package worker

import (
	"longpole/internal/analysis/overview"
	"longpole/internal/stage"
	"longpole/internal/timeline"
)

func init() {
	register(stage.Overview, silent(overview.Draw))
	answerers[timeline.Question] = new(timeline.Answerer).Answer
}
