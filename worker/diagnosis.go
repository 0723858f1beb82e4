package worker

import (
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/structure"
	"longpole/internal/stage"
)

func init() {
	register(stage.Traffic, plain(structure.CountInScope))
	register(stage.Tasks, answering(farm.Measure))
	register(stage.Schedule, answering(farm.Schedule))
	register(stage.Reorder, answering(reorder.Measure))
}
