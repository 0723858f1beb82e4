// Package worker pulls tasks from the bus and runs them, and answers questions about traces.
package worker

import (
	"context"

	"longpole/internal/analysis/exchange"
	"longpole/internal/cluster/bus"
	"longpole/internal/pipeline"
	"longpole/internal/source"
)

// Config is what a worker needs.
type Config struct {
	Bus *bus.Bus
	Env pipeline.TaskEnv
	// Slots is how many tasks run at once.
	Slots int
	// Open and Unpack are the methods of a source.Opener.
	Open   source.OpenFunc
	Unpack source.UnpackFunc
}

// Run works until ctx ends, and then hands its tasks back.
func Run(ctx context.Context, config Config) error {
	runner := &pipeline.Runner{TaskEnv: config.Env, Slots: config.Slots, Open: config.Open, Unpack: config.Unpack, PutPage: config.Bus.PutPage}
	return config.Bus.Serve(ctx, config.Slots, func(ctx context.Context, t bus.Task) ([]byte, error) {
		return config.Bus.Together(ctx, t, func(ctx context.Context, link exchange.Link) ([]byte, error) {
			return runner.Run(ctx, pipeline.Assignment{Job: t.Job, Stage: t.Stage, Index: t.Index, Orders: t.Orders, Inline: t.Inline}, link)
		})
	})
}
