package worker

import (
	"longpole/internal/analysis/measure"
	"longpole/internal/stage"
	"longpole/internal/trace"
)

func init() {
	register(stage.Measure, func(t *task, orders measure.Orders) (trace.Ticks, error) {
		return measure.Shard(t.Shard, t.trace, orders)
	})
	register(stage.Evaluate, func(t *task, orders measure.Orders) ([]byte, error) { return measure.Evaluate(t.Shard, orders) })
}
