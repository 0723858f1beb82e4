// Package coordinator takes a job through its stages. It cuts the shards, hands out
// tasks, stitches the critical path and commits the result, and never sees an event.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"longpole/internal/analysis/profile"
	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/machine"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/source"
)

// Config is what a coordinator needs.
type Config struct {
	Bus *bus.Bus
	// Env.Memory is also taken as the workers' budget for a task, by which shards are sized.
	Env pipeline.TaskEnv
	// Slots is how many tasks the workers can run at once.
	Slots int
	// Budget is taken for that of this process and of each of the Processes that work on the job. If it is zero, no job is too large.
	Budget    machine.Budget
	Processes int
	// Open is the method of a source.Opener.
	Open source.OpenFunc
	// Spent is the processor time that the caller has taken to open the trace. It counts for the plan.
	Spent time.Duration
	// Commit stores a result, whole or not at all. fill may still add to the summary.
	Commit func(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error
	Log    *zap.Logger
	// Checkpoints may be nil. With it, the caller removes what the job has left on the bus and in scratch.
	Checkpoints *pipeline.Checkpoints
	// Progress may be nil. It is not called twice at once.
	Progress func(job.Progress)
}

// Run does one job and commits its result. Without checkpoints, it leaves nothing on the bus or in scratch, however it ends.
func Run(ctx context.Context, config Config, id string, request job.Request) (*result.Summary, error) {
	config.Log = config.Log.With(zap.String("job", id))
	request.Waits = cmp.Or(request.Waits, job.AllWaits)
	r := &run{config: config, request: request}
	r.Job = &pipeline.Job{TaskEnv: config.Env, ID: id, Workers: workers{config.Bus, config.Slots}, Progress: config.Progress, StageDone: func(cost result.StageCost) {
		config.Log.Debug("stage done", zap.String("stage", cost.Stage), zap.Int("tasks", cost.Tasks), zap.Float64("seconds", cost.Wall))
	}}
	r.summary = &result.Summary{Job: id, Created: time.Now().UTC(), Request: request, Warnings: []result.Warning{}}
	if r.Checkpoints = config.Checkpoints; r.Checkpoints == nil {
		defer r.cleanUp(ctx)
	}
	r.Charge(pipeline.Plan.Name, config.Spent)
	if err := r.Metered(func() error { return r.do(ctx) })(); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, err
	}
	return r.summary, nil
}

// run is one job in progress.
type run struct {
	*pipeline.Job
	config  Config
	request job.Request
	summary *result.Summary
	// loop is nil unless the run has steps.
	loop *mainLoop
}

func (r *run) do(ctx context.Context) error {
	if err := r.request.CheckSteps(); err != nil {
		return err
	}
	if err := r.makePlan(ctx); err != nil {
		return err
	}
	if err := r.match(ctx); err != nil {
		return err
	}
	if r.request.CorrectClocks && (r.Faults.Skewed() || r.Faults.LeaveApart()) {
		if err := r.correctClocks(ctx); err != nil {
			return err
		}
	}
	if err := r.keepToSteps(ctx); err != nil {
		return err
	}
	if r.Stores = r.request.WhatIf == nil; r.Stores {
		if err := r.Explain(ctx, r.RankInfos); err != nil {
			return err
		}
	}
	return r.WithProfile(ctx, func(p *profile.Profile) error { return r.conclude(ctx, p) })
}

// match reads the trace and finds its dependencies and waits.
func (r *run) match(ctx context.Context) error {
	if err := r.ReadTrace(ctx); err != nil {
		return err
	}
	if err := r.checkScanned(); err != nil {
		return err
	}
	return r.FindDependencies(ctx)
}

// conclude turns the cells into the summary, and commits both.
func (r *run) conclude(ctx context.Context, p *profile.Profile) error {
	err := r.Timed(&pipeline.Summarise, func() error {
		r.summarise(p)
		return nil
	})
	if err != nil {
		return err
	}
	if r.request.WhatIf != nil {
		if err := r.Timed(&pipeline.Diagnose, func() error { return r.predict(ctx, p) }); err != nil {
			return err
		}
		if err := r.listHotspots(p); err != nil {
			return err
		}
		r.summary.Stages = r.Costs()
		return r.config.Commit(ctx, r.summary, func(result.PageWriter) error { return nil })
	}
	if err := r.Timed(&pipeline.Diagnose, func() error { return r.diagnose(ctx, p) }); err != nil {
		return err
	}
	if err := r.listHotspots(p); err != nil {
		return err
	}
	if err := r.measure(ctx); err != nil {
		return err
	}
	return r.commit(ctx, p)
}

// cleanUpTime is short, since Ctrl-C waits for it.
const cleanUpTime = 500 * time.Millisecond

func (r *run) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	if err := errors.Join(r.config.Bus.Forget(ctx, r.ID), r.Scratch.Remove(r.ID)); err != nil {
		r.config.Log.Info("intermediate data may be left", zap.Error(err))
	}
}
