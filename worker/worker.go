// Package worker pulls tasks from the bus and runs the analyses on them. It keeps
// nothing between tasks but a cache of plans, so any worker can run any task, and again.
package worker

import (
	"context"
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/cluster/bus"
	"longpole/internal/source"
	"longpole/internal/stage"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Config is what a worker needs.
type Config struct {
	Bus   *bus.Bus
	Bench stage.Bench
	// Slots is how many tasks run at once.
	Slots int
	// Open and Unpack are the methods of a source.Opener.
	Open   source.OpenFunc
	Unpack source.UnpackFunc
}

// Run works until ctx ends, and then hands its tasks back.
func Run(ctx context.Context, config Config) error {
	w := &worker{Config: config, plans: newPlanCache()}
	return config.Bus.Serve(ctx, config.Slots, w.handle)
}

type worker struct {
	Config
	plans planCache
}

// task is what a stage's function can use.
type task struct {
	*analysis.Shard
	ctx   context.Context
	job   string
	bus   *bus.Bus
	trace trace.Trace
}

// handler runs one task of a stage and returns its encoded answer.
type handler func(context.Context, *worker, bus.Task) ([]byte, error)

func (w *worker) handle(ctx context.Context, t bus.Task) ([]byte, error) {
	run, known := handlers[t.Stage]
	if !known {
		return nil, fmt.Errorf("this worker knows no stage %q: run the same version of longpole everywhere", t.Stage)
	}
	return run(ctx, w, t)
}

var handlers = map[string]handler{}

func register[P, S any](s stage.Stage[P, S], run func(*task, P) (S, error)) {
	handlers[s.Name] = func(ctx context.Context, w *worker, t bus.Task) ([]byte, error) {
		var orders stage.Orders
		var parameters P
		if err := stage.Load(w.Bench.Scratch, t.Job, t.Orders, &orders); err != nil {
			return nil, err
		}
		if err := stage.Load(w.Bench.Scratch, t.Job, orders.Parameters, &parameters); err != nil {
			return nil, err
		}
		plan, err := w.plans.get(ctx, &w.Config, t.Job, orders.Plan)
		if err != nil {
			return nil, err
		}
		var answer stage.Answer[S]
		shard := plan.shard(t.Index, orders.Paths)
		answer.Output, err = w.Bench.Execute(ctx, t.Job, stage.BlobName(s.Name, t.Index), shard, orders.Parts, s.Reads, func(shard *analysis.Shard) (err error) {
			answer.Summary, err = run(&task{shard, ctx, t.Job, w.Bus, trace.Shifted(plan.trace, plan.Shifts)}, parameters)
			return err
		})
		if err != nil {
			return nil, err
		}
		return stage.Encode(&answer)
	}
}

// putPage sends rows to the coordinator over the bus.
func putPage[T any](t *task, rows []T) uint64 {
	sequence, err := t.bus.PutPage(t.ctx, t.job, table.Encode(nil, rows))
	table.Check(err)
	return sequence
}
