package coordinator

import (
	"context"

	"longpole/internal/analysis/exchange"
	"longpole/internal/cluster/bus"
	"longpole/internal/pipeline"
)

// workers runs tasks over the bus, on so many slots.
type workers struct {
	*bus.Bus
	slots int
}

func (w workers) Run(ctx context.Context, assignments []pipeline.Assignment, done func(pipeline.Outcome) error) error {
	return w.Bus.Run(ctx, tasksOf(assignments), reportTo(done))
}

func (w workers) RunTogether(ctx context.Context, assignments []pipeline.Assignment, terms exchange.Terms, done func(pipeline.Outcome) error) error {
	return w.Bus.RunTogether(ctx, tasksOf(assignments[:min(len(assignments), max(1, w.slots))]), terms, reportTo(done))
}

func tasksOf(assignments []pipeline.Assignment) []bus.Task {
	tasks := make([]bus.Task, len(assignments))
	for i, a := range assignments {
		tasks[i] = bus.Task{Job: a.Job, Stage: a.Stage, Index: a.Index, Orders: a.Orders, Inline: a.Inline}
	}
	return tasks
}

func reportTo(done func(pipeline.Outcome) error) func(bus.Outcome) error {
	return func(o bus.Outcome) error {
		return done(pipeline.Outcome{Index: o.Index, Answer: o.Summary, CPU: o.CPU, NATSBytes: o.NATSBytes})
	}
}
