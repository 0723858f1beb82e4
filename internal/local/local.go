// Package local runs one job with NATS, a coordinator, workers and the store all inside this process.
package local

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"longpole/coordinator"
	"longpole/internal/bus"
	"longpole/internal/formats"
	"longpole/internal/job"
	"longpole/internal/machine"
	"longpole/internal/result"
	"longpole/internal/scratch"
	"longpole/internal/source"
	"longpole/internal/stage"
	"longpole/internal/trace"
	"longpole/storage"
	"longpole/worker"
)

// Options says where a job runs and with what. All but Store have defaults.
type Options struct {
	Store, Scratch string
	Workers        int
	// Memory is the process's peak resident size in bytes.
	Memory int64
	// TaskMemory overrides the part of Memory that each task's tables get.
	TaskMemory int64
	Log        *zap.Logger
	Progress   func(job.Progress)
}

// Run does a job and stores its result. If only the storing fails, it still returns
// the summary, with no job id and with a warning that says why.
func Run(ctx context.Context, o Options, request job.Request) (*result.Summary, error) {
	o.Log = cmp.Or(o.Log, zap.NewNop())
	tr, err := formats.Open(request.Trace)
	if err != nil {
		return nil, err
	}
	open := func(context.Context, source.Location) (trace.Trace, error) { return tr, nil }
	budget := machine.Share(cmp.Or(o.Memory, machine.DefaultMemory()), cmp.Or(o.Workers, machine.Cores()), len(tr.Definitions().Processes))
	defer budget.Enforce()()

	dir, err := scratch.NewWorkDir(o.Scratch)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err := dir.Close(); err != nil {
			o.Log.Warn("scratch files are left", zap.Error(err))
		}
	}()
	blobs, err := scratch.NewDir(filepath.Join(dir.Path(), "blobs"))
	if err != nil {
		return nil, err
	}
	server, err := bus.StartEmbedded(filepath.Join(dir.Path(), "nats"), o.Log)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	tasks, err := bus.New(ctx, server.Conn())
	if err != nil {
		return nil, err
	}
	tasks.Log = o.Log
	bench := stage.Bench{Scratch: blobs, TempDir: dir.Path(), Memory: cmp.Or(o.TaskMemory, budget.Task)}

	ctx, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	workers.Go(func() {
		stop(worker.Run(ctx, worker.Config{Bus: tasks, Bench: bench, Slots: budget.Slots, Open: open}))
	})
	defer workers.Wait()
	defer stop(nil)
	return coordinator.Run(ctx, coordinator.Config{
		Bus: tasks, Bench: bench, Slots: budget.Slots, Open: open, Commit: o.commit, Log: o.Log, Progress: o.Progress,
	}, bus.NewJobID(), request)
}

// commit holds the store only while it writes, so that other commands can use it meanwhile.
func (o *Options) commit(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error {
	store, err := storage.Open(ctx, o.Store, o.Log)
	if err == nil {
		err = errors.Join(store.Commit(ctx, summary, fill), store.Close())
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	summary.Job = ""
	summary.Warnings = append(summary.Warnings, result.Warning{Kind: "not-stored", Count: 1, Message: "the result was not stored: " + err.Error()})
	return nil
}
