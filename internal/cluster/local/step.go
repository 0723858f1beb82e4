package local

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/cluster/slurm"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// ErrHelped is no failure: the task has done its part, and the outcome is for task 0 to tell.
var ErrHelped = errors.New("task 0 has the result")

// lockRelease is enough for a killed process, whose connections have closed, to lose its locks too.
const lockRelease = 100 * time.Millisecond

func (o *Options) runInStep(ctx context.Context, request job.Request) (*result.Summary, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	p, work := &process{Options: o}, fmt.Sprintf("%x", sha256.Sum256(encoded))
	if o.Step.Leads() {
		return p.lead(ctx, work, request)
	}
	if err := p.follow(ctx, work); !errors.Is(err, slurm.ErrOtherWork) {
		return nil, err
	}
	return o.runAlone(ctx, request)
}

func (p *process) offer(work string) slurm.Offer {
	return slurm.Offer{Work: work, Slots: p.budget.Slots, TaskMemory: p.env.Memory}
}

func (p *process) lead(ctx context.Context, work string, request job.Request) (*result.Summary, error) {
	dir, err := scratch.NewWorkDir(p.scratchDir())
	if err != nil {
		return nil, err
	}
	defer p.remove(ctx, dir)
	id := bus.NewJobID()
	defer p.sweep(id)
	leader, err := p.Step.Lead(dir.Path(), p.Log)
	if err != nil {
		return nil, err
	}
	defer leader.Close()
	// Even a job that cannot start gathers the others, or they would wait for it in vain.
	failure := p.look(ctx, request)
	failure = errors.Join(failure, p.attach(ctx, leader.Conn(), dir.Path()))
	defer p.budget.Enforce()()
	all, absent, err := leader.Gather(ctx, p.offer(work))
	if err := errors.Join(failure, err); err != nil {
		return nil, err
	}
	if len(absent) > 0 && p.Notify != nil {
		p.Notify(fmt.Sprintf("going on without %d of %d tasks (%s), which did not join within %v: all tasks must run longpole, "+
			"be able to connect to %s, and see %s; use --scratch to name a directory that all nodes share",
			len(absent), p.Step.Tasks, text.Ranks(absent), p.Step.Patience, p.Step.Node, dir.Parent()))
	}
	return p.coordinate(ctx, id, request, all.Slots, all.TaskMemory)
}

func (p *process) follow(ctx context.Context, work string) error {
	p.share(unseenRanks, 0, math.MaxInt64)
	follower, err := p.Step.Follow(ctx, p.scratchDir(), p.offer(work))
	if err != nil {
		return err
	}
	defer p.budget.Enforce()()
	open := func(ctx context.Context, at source.Location) (trace.Trace, error) {
		tr, err := p.open(ctx, at)
		if err != nil {
			err = fmt.Errorf("every node must see the trace, but on %s: %w", p.Step.Node, err)
		}
		return tr, err
	}
	err = follower.Serve(ctx, func(ctx context.Context) error {
		if err := p.attach(ctx, follower.Conn, follower.Dir); err != nil {
			return err
		}
		return p.work(ctx, open)
	})
	if errors.Is(err, slurm.ErrLeaderLost) {
		time.Sleep(lockRelease)
		scratch.RemoveAbandoned(p.scratchDir())
	}
	if err != nil {
		return fmt.Errorf("task %d: %w", p.Step.Task, err)
	}
	return ErrHelped
}
