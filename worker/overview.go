package worker

import (
	"longpole/internal/analysis/overview"
	"longpole/internal/stage"
)

func init() { register(stage.Overview, silent(overview.Draw)) }
