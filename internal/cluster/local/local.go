// Package local runs one job with NATS, a coordinator, workers and the store all inside
// this process. Under srun, the step's other tasks join as workers.
package local

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/coordinator"
	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/cluster/slurm"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/trace"
	"longpole/storage"
	"longpole/worker"
)

// Options says where a job runs and with what. All but Store have defaults.
type Options struct {
	Store string
	// Name is the job's, in place of any that the trace has.
	Name string
	// Scratch is as for scratch.Open.
	Scratch string
	Workers int
	// Memory is the process's peak resident size in bytes.
	Memory int64
	// TaskMemory overrides the part of Memory that each task's tables get.
	TaskMemory int64
	// Step is set if the process is one of several that srun has started.
	Step     *slurm.Step
	Log      *zap.Logger
	Progress func(job.Progress)
	// Notify hears at once of trouble that the job can go on with.
	Notify func(message string)
}

// unseenRanks is what the budget allows for when the trace cannot be opened beforehand.
const unseenRanks = 1 << 16

// Run does a job and stores its result. If only the storing fails, it still returns
// the summary, with no job id and with a warning that says why. In a task of
// a Step that has only helped, it returns ErrHelped.
func Run(ctx context.Context, o Options, request job.Request) (*result.Summary, error) {
	o.Log = cmp.Or(o.Log, zap.NewNop())
	if o.Step != nil {
		return o.runInStep(ctx, request)
	}
	return o.runAlone(ctx, request)
}

func (o *Options) runAlone(ctx context.Context, request job.Request) (*result.Summary, error) {
	p := &process{Options: o}
	if err := p.look(ctx, request); err != nil {
		return nil, err
	}
	defer p.budget.Enforce()()
	dir, err := scratch.NewWorkDir(o.scratchDir())
	if err != nil {
		return nil, err
	}
	defer o.remove(ctx, dir)
	server, err := bus.StartEmbedded(filepath.Join(dir.Path(), "nats"), o.Log)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	if err := p.attach(ctx, server.Conn(), dir.Path()); err != nil {
		return nil, err
	}
	if !scratch.IsRemote(o.Scratch) {
		p.env.Scratch = scratch.NewMemory(p.budget.Scratch, scratch.Unswept{Store: p.env.Scratch})
	}
	id := bus.NewJobID()
	defer p.sweep(id)
	return p.coordinate(ctx, id, request, p.budget.Slots, p.env.Memory)
}

// scratchDir is where the run's own directory goes. It is empty for the temporary directory.
func (o *Options) scratchDir() string {
	switch {
	case o.Scratch != "" && !scratch.IsRemote(o.Scratch):
		return o.Scratch
	case o.Step != nil:
		return o.Step.DefaultScratch()
	}
	return ""
}

func (o *Options) remove(ctx context.Context, dir *scratch.WorkDir) {
	if err := dir.CloseOrHandOver(ctx); err != nil {
		o.Log.Warn("scratch files are left", zap.Error(err))
	}
}

// process is this process's part in a job.
type process struct {
	*Options
	budget machine.Budget
	bus    *bus.Bus
	env    pipeline.TaskEnv
	opener *source.Opener
	// looking is the processor time that look took.
	looking time.Duration

	// The coordinator and the workers share one opened trace, as its definitions can be large.
	mutex sync.Mutex
	trace trace.Trace
}

// look opens the trace, unless it is an archive, and shares out the memory.
func (p *process) look(ctx context.Context, request job.Request) (err error) {
	began := machine.ProcessCPU()
	defer func() { p.looking = machine.ProcessCPU() - began }()
	p.share(unseenRanks, 0, math.MaxInt64)
	if p.opener, err = source.New(source.Config{Anywhere: true, Store: p.Store}); err != nil {
		return err
	}
	switch tr, err := p.open(ctx, source.Location{Ref: request.Trace}); {
	case err == nil:
		p.share(len(tr.Definitions().Processes), len(tr.Definitions().Regions), p.sizeIfSmall(tr))
	case source.IsPacked(err):
	case request.WhatIf != nil:
		return source.Advise(err)
	default:
		return err
	}
	return nil
}

// sizeIfSmall is the size of a trace whose tables might stay in this process's memory, and else math.MaxInt64.
func (p *process) sizeIfSmall(tr trace.Trace) (size int64) {
	const fewRanks = 4096 // Asking for a rank's size may touch the disk.
	ranks := len(tr.Definitions().Processes)
	if ranks > fewRanks || p.Step != nil || scratch.IsRemote(p.Scratch) {
		return math.MaxInt64
	}
	for rank := range ranks {
		size += tr.Size(trace.Rank(rank))
	}
	return size
}

func (p *process) share(ranks, regions int, size int64) {
	memory, cores := machine.DefaultMemory, machine.Cores
	if p.Step != nil {
		memory, cores = p.Step.Memory, p.Step.Cores
	}
	p.budget = machine.ShareWithScratch(cmp.Or(p.Memory, memory()), cmp.Or(p.Workers, cores()), ranks, regions, size)
	p.env.Memory = cmp.Or(p.TaskMemory, p.budget.Task)
}

func (p *process) open(ctx context.Context, at source.Location) (_ trace.Trace, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.trace == nil {
		p.trace, err = p.opener.Open(ctx, at)
	}
	return p.trace, err
}

// attach reaches the job's bus and scratch. dir is the run's own directory.
func (p *process) attach(ctx context.Context, nc *nats.Conn, dir string) (err error) {
	if p.bus, err = bus.New(ctx, nc); err != nil {
		return err
	}
	p.bus.Log, p.bus.ServerDir, p.env.TempDir = p.Log, dir, dir
	spec := scratch.BlobsIn(dir)
	if scratch.IsRemote(p.Scratch) {
		spec = p.Scratch
	}
	if p.env.Scratch, err = scratch.Open(ctx, spec, nc, scratch.WithServerDir(dir)); err != nil {
		return err
	}
	p.opener, err = source.New(source.Config{Anywhere: true, Store: p.Store, Scratch: p.env.Scratch})
	return err
}

func (p *process) work(ctx context.Context, open source.OpenFunc) error {
	return worker.Run(ctx, worker.Config{Bus: p.bus, Env: p.env, Slots: p.budget.Slots, Open: open, Unpack: p.opener.Unpack})
}

// coordinate runs the job on so many slots, this process's among them.
func (p *process) coordinate(ctx context.Context, id string, request job.Request, slots int, taskMemory int64) (*result.Summary, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	workers.Go(func() { stop(p.work(ctx, p.open)) })
	defer workers.Wait()
	defer stop(nil)
	config := coordinator.Config{Bus: p.bus, Env: p.env, Slots: slots, Open: p.open, Spent: p.looking, Commit: p.commit, Log: p.Log, Progress: p.Progress}
	config.Env.Memory, config.Budget, config.Processes = taskMemory, p.budget, slots/p.budget.Slots
	return coordinator.Run(ctx, config, id, request)
}

// sweep removes what tasks wrote to a bucket while a failed job was being stopped. Other scratch goes with the directory.
func (p *process) sweep(id string) {
	if p.env.Scratch != nil && scratch.IsRemote(p.Scratch) && p.Scratch != scratch.JetStream {
		if err := p.env.Scratch.Remove(id); err != nil {
			p.Log.Warn("scratch data is left", zap.Error(err))
		}
	}
}

// commit holds the store only while it writes, so that other commands can use it meanwhile.
func (o *Options) commit(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error {
	summary.Name = cmp.Or(o.Name, summary.Name)
	store, err := storage.Open(ctx, o.Store, o.Log)
	if err == nil {
		_ = TrimUploads(store, o.Store, 0) // The result may fit all the same.
		err = errors.Join(store.Commit(ctx, summary, fill), store.Close())
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	summary.Job = ""
	summary.Warnings = append(summary.Warnings, result.Warning{Kind: "not-stored", Count: 1, Message: "the result was not stored: " + err.Error()})
	return nil
}
