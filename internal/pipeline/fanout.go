package pipeline

import (
	"context"

	"longpole/internal/analysis"
	"longpole/internal/cluster/scratch"
	"longpole/internal/source"
)

// fan is what a FanOut comes to in one run of a stage.
type fan struct {
	tasks int
	// orders is what a task is told beside the plan and the parameters. If they are alike, all share the first task's.
	orders func(index int) orders
	alike  bool
	run    func(ctx context.Context, tasks []Assignment, done func(Outcome) error) error
}

//nolint:forcetypeassert // These two ways to fan out each have their own type of parameters.
func (j *Job) fanOut(stage *Row, parameters any) fan {
	in := j.inputsOf(stage.Reads)
	f := fan{tasks: 1, run: j.Workers.Run, orders: func(int) orders { return orders{Parts: in.partsFor(analysis.Central)} }}
	switch stage.FanOut {
	case Single, OnCoordinator:
	case PerShard:
		f.tasks, f.orders = j.Shards, func(shard int) orders { return j.shardOrders(in, shard) }
	case Together:
		return j.together(in)
	case PerPart:
		at := parameters.(source.Location)
		f.tasks = max(1, at.Unsplit())
	case PerGroup:
		mail := parameters.(relayed)
		f.tasks, f.orders = mail.Tasks, func(index int) orders { return orders{Relayed: mail.parts[index]} }
	}
	return f
}

func (j *Job) shardOrders(in inputs, shard int) orders {
	told := orders{Parts: in.partsFor(shard)}
	if j.paths != nil {
		if told.PathsAt = j.pathsAt[shard]; told.PathsAt == (scratch.Range{}) {
			told.Paths = j.paths[shard]
		}
	}
	return told
}
