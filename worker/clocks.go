package worker

import (
	"longpole/internal/analysis/clocks"
	"longpole/internal/stage"
)

func init() { register(stage.Bound, answering(clocks.Gather)) }
