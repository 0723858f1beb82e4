package worker

import (
	"longpole/internal/analysis/measure"
	"longpole/internal/stage"
)

func init() {
	register(stage.Measure, func(t *task, orders measure.Orders) (stage.None, error) {
		return stage.None{}, measure.Shard(t.Shard, t.trace, orders)
	})
	register(stage.Evaluate, func(t *task, orders measure.Orders) ([]byte, error) { return measure.Evaluate(t.Shard, orders) })
}
