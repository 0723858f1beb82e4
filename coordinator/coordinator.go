// Package coordinator takes a job through its stages. It cuts the shards, hands out
// tasks, stitches the critical path and commits the result, and never sees an event.
package coordinator

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/analysis/network"
	"longpole/internal/analysis/profile"
	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/stage"
	"longpole/internal/trace"
)

// Config is what a coordinator needs.
type Config struct {
	Bus *bus.Bus
	// Bench.Memory is also taken as the workers' budget for a task, by which shards are sized.
	Bench stage.Bench
	// Slots is how many tasks the workers can run at once.
	Slots int
	// Open is the method of a source.Opener.
	Open source.OpenFunc
	// Commit stores a result, whole or not at all. fill may still add to the summary.
	Commit func(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error
	Log    *zap.Logger
	// Progress may be nil. It is not called twice at once.
	Progress func(job.Progress)
}

// Run does one job and commits its result. However it ends, it leaves nothing on the bus or in scratch.
func Run(ctx context.Context, config Config, id string, request job.Request) (*result.Summary, error) {
	config.Log = config.Log.With(zap.String("job", id))
	r := &run{Config: config, id: id, request: request}
	r.summary = &result.Summary{Job: id, Created: time.Now().UTC(), Request: request, Warnings: []result.Warning{}}
	defer r.cleanUp(ctx)
	if err := r.do(ctx); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, err
	}
	return r.summary, nil
}

// run is one job in progress.
type run struct {
	Config
	id      string
	request job.Request
	summary *result.Summary

	defs *trace.Definitions
	plan stage.Plan
	// planAt is where the workers find plan.
	planAt scratch.Range
	// paths takes each shard's numbering of call paths to the plan's.
	paths      [][]analysis.PathID
	facts      []analysis.Facts
	damage     []trace.Damage
	network    *network.Model
	violations clocks.Violations
	faults     clocks.Faults

	// mutex guards what follows and summary.Stages, as stages can overlap.
	mutex    sync.Mutex
	mail     mail
	progress progress
}

func (r *run) do(ctx context.Context) error {
	if err := r.makePlan(ctx); err != nil {
		return err
	}
	if err := r.match(ctx); err != nil {
		return err
	}
	if r.request.CorrectClocks && r.faults.Skewed() {
		if err := r.correctClocks(ctx); err != nil {
			return err
		}
	}
	if r.request.WhatIf == nil {
		if err := r.explain(ctx); err != nil {
			return err
		}
	}
	if _, err := runStage(ctx, r, stage.Tally, stage.None{}); err != nil {
		return err
	}
	return r.conclude(ctx)
}

// match runs the stages that read the trace and find the waits.
func (r *run) match(ctx context.Context) error {
	if err := r.scan(ctx); err != nil {
		return err
	}
	collectives, err := runStage(ctx, r, stage.Combine, stage.None{})
	if err != nil {
		return err
	}
	shards, err := runStage(ctx, r, stage.Resolve, stage.None{})
	var evidence network.Evidence
	r.violations, r.faults = clocks.Violations{}, clocks.Faults{}
	for i := range shards {
		evidence.Merge(&shards[i].Network)
		r.violations.Merge(shards[i].Violations)
		r.faults.Merge(shards[i].Faults)
		r.faults.Merge(collectives[i])
	}
	r.network = evidence.Fit()
	return err
}

// explain finds the critical path and the delay costs, side by side.
func (r *run) explain(ctx context.Context) error {
	pages, err := runStage(ctx, r, stage.Link, stage.None{})
	if err != nil {
		return err
	}
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return r.stitch(both, pages) })
	group.Go(func() error {
		shards, err := runStage(both, r, stage.Weigh, stage.None{})
		if err != nil {
			return err
		}
		var disordered []trace.Rank
		for _, ranks := range shards {
			disordered = append(disordered, ranks...)
		}
		// The sweep is one task, which leaves the other slots free to draw.
		group.Go(func() error { return r.draw(both) })
		_, err = runStage(both, r, stage.Sweep, disordered)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = runStage(ctx, r, stage.Attribute, stage.None{})
	return err
}

// conclude turns the cells into the summary, and commits both.
func (r *run) conclude(ctx context.Context) error {
	return r.central(ctx, conclusionReads, func(s *analysis.Shard) error {
		var p *profile.Profile
		err := r.timed("summarise", func() error {
			p = profile.New(r.defs, r.plan.Tree, r.facts, r.plan.Scope, func(visit func(*analysis.Cell)) {
				for rank := range r.facts {
					analysis.Cells.Each(s.In, int64(rank), visit)
				}
			})
			r.summarise(p)
			return nil
		})
		if err != nil {
			return err
		}
		if r.request.WhatIf != nil {
			if err := r.predict(ctx, s, p); err != nil {
				return err
			}
			r.summary.Reword()
			return r.Commit(ctx, r.summary, func(result.PageWriter) error { return nil })
		}
		if err := r.diagnose(ctx, s, p); err != nil {
			return err
		}
		if err := r.measure(ctx); err != nil {
			return err
		}
		return r.commit(ctx, s, p)
	})
}

// cleanUpTime is short, since Ctrl-C waits for it.
const cleanUpTime = 500 * time.Millisecond

func (r *run) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	if err := errors.Join(r.Bus.Forget(ctx, r.id), r.Bench.Scratch.Remove(r.id)); err != nil {
		r.Log.Info("intermediate data may be left", zap.Error(err))
	}
}
