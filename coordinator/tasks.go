package coordinator

import (
	"context"
	"fmt"
	"time"

	"longpole/internal/analysis"
	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/result"
	"longpole/internal/stage"
	"longpole/internal/table"
)

// runStage runs all tasks of a stage on the workers, and returns their summaries in the order of the shards.
func runStage[P, S any](ctx context.Context, r *run, s stage.Stage[P, S], parameters P) ([]S, error) {
	began := time.Now()
	count := r.plan.Shards
	if s.Tasks != nil {
		count = s.Tasks(parameters)
	} else if s.Serial {
		count = 1
	}
	tasks, err := r.writeOrders(s.Name, count, parameters, func(index int) stage.Orders {
		if s.Serial {
			return stage.Orders{Plan: r.planAt, Parts: r.partsFor(analysis.Central, s.Reads)}
		}
		orders := stage.Orders{Plan: r.planAt, Parts: r.partsFor(index, s.Reads)}
		if r.paths != nil {
			orders.Paths = r.paths[index]
		}
		return orders
	})
	if err != nil {
		return nil, err
	}
	summaries, outputs := make([]S, count), make([]stage.Output, count)
	cost := result.StageCost{Stage: s.Name, Tasks: count}
	r.advance(s.Name, 0)
	err = r.Bus.Run(ctx, tasks, func(outcome bus.Outcome) error {
		var answer stage.Answer[S]
		if err := stage.Decode(outcome.Summary, &answer); err != nil {
			return fmt.Errorf("reading the answer of task %s %d: %w", s.Name, outcome.Index, err)
		}
		summaries[outcome.Index], outputs[outcome.Index] = answer.Summary, answer.Output
		cost.CPU += outcome.CPU.Seconds()
		cost.NATSBytes += outcome.NATSBytes
		cost.ScratchBytes += answer.Size
		r.advance(s.Name, 1/float64(count))
		return nil
	})
	if err != nil {
		return nil, err
	}
	for index, output := range outputs {
		r.deliver(index, output)
	}
	cost.Wall = time.Since(began).Seconds()
	r.account(cost)
	return summaries, nil
}

// writeOrders puts a stage's parameters and all its tasks' orders in one blob.
func (r *run) writeOrders(name string, count int, parameters any, orders func(index int) stage.Orders) ([]bus.Task, error) {
	tasks := make([]bus.Task, count)
	return tasks, r.writeValues(name+"-orders", func(put func(any) (scratch.Range, error)) error {
		parametersAt, err := put(parameters)
		for index := 0; index < count && err == nil; index++ {
			own := orders(index)
			own.Parameters = parametersAt
			tasks[index] = bus.Task{Job: r.id, Stage: name, Index: index}
			tasks[index].Orders, err = put(&own)
		}
		return err
	})
}

// publishPlan lets the tasks from now on see the plan as it stands.
func (r *run) publishPlan() error {
	return r.writeValues("plan", func(put func(any) (scratch.Range, error)) (err error) {
		r.planAt, err = put(&r.plan)
		return err
	})
}

func (r *run) writeValues(name string, write func(put func(any) (scratch.Range, error)) error) error {
	at := scratch.Range{Blob: stage.BlobName(name, 0)}
	blob, err := r.Bench.Scratch.Create(r.id, at.Blob)
	if err != nil {
		return err
	}
	defer blob.Abort()
	err = write(func(value any) (scratch.Range, error) {
		encoded, err := stage.Encode(value)
		if err == nil {
			_, err = blob.Write(encoded)
		}
		at.Offset, at.Length = at.Offset+at.Length, int64(len(encoded))
		return at, err
	})
	if err != nil {
		return err
	}
	return blob.Commit()
}

// central does the coordinator's own work on the central tables, and delivers what that writes.
func (r *run) central(ctx context.Context, reads table.Topics, work func(*analysis.Shard) error) error {
	shard := analysis.Shard{
		Count: r.plan.Shards, ShardOf: r.plan.ShardOf, Defs: r.defs,
		Scope: r.plan.Scope, Tree: r.plan.Tree, InPhase: analysis.Under(r.plan.Tree, r.plan.Scope.Phase),
	}
	output, err := r.Bench.Execute(ctx, r.id, stage.BlobName("central", 0), shard, r.partsFor(analysis.Central, reads), reads, work)
	r.deliver(0, output)
	return err
}
