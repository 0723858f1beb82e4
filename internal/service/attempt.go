package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"

	"longpole/coordinator"
	"longpole/internal/cluster/machine"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/source"
)

// checkpoint says where a job's finished stages lie, and what must stay the same to go on from them.
type checkpoint struct {
	// Attempt names the job's blobs and messages. It is empty while there are none.
	Attempt string `json:"attempt"`
	Release string `json:"release"`
	// Digest is the trace's, and is empty for an upload, which cannot change.
	Digest string `json:"digest,omitempty"`
	// Slots and Memory are what the job was cut for.
	Slots  int   `json:"slots"`
	Memory int64 `json:"memory"`
}

// attempt goes on from a job's checkpoint if it can, and else starts afresh. It returns a summary if and only if it has committed it.
func (t *term) attempt(ctx context.Context, e *entry) (*result.Summary, error) {
	summary, err := t.coordinate(ctx, e)
	switch {
	case summary != nil:
		return summary, nil
	case t.ctx.Err() != nil || !t.lease.Held():
		return nil, ErrNotLeader // What is there is the next leader's.
	case errors.Is(err, errLarge):
		return nil, err
	}
	if inherited := t.dropCheckpoint(e); !inherited || ctx.Err() != nil {
		return nil, err
	}
	// Damage to scratch can show as any error, and one that is the job's own will come again.
	t.log.Warn("job cannot be resumed; it starts afresh", zap.String("job", e.ID), zap.Error(err))
	return t.attempt(ctx, e)
}

// dropCheckpoint removes a job's intermediate data, and reports whether an earlier term had left it.
func (t *term) dropCheckpoint(e *entry) (inherited bool) {
	t.mutex.Lock()
	id, inherited := e.Checkpoint.Attempt, e.inherited
	e.Checkpoint, e.inherited = checkpoint{}, false
	t.mutex.Unlock()
	if id != "" {
		t.forget(id)
	}
	return inherited
}

func (t *term) coordinate(ctx context.Context, e *entry) (committed *result.Summary, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.log.Error("a job panicked", zap.String("job", e.ID), zap.Any("panic", cause), zap.Stack("stack"))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	t.mutex.Lock()
	r := e.record
	t.mutex.Unlock()
	if r.Lost > maxLost {
		return nil, fmt.Errorf("the job was given up after its coordinator died %d times while running it; the coordinator may need more --memory", maxLost)
	}
	r.State, r.Started, r.Attempts, r.Progress = job.Running, time.Now().UTC(), r.Attempts+1, job.Progress{Stage: "plan"}
	// Opening the trace may be what kills coordinators, so the job must count as lost before.
	if err := t.save(ctx, r); err != nil {
		return nil, err
	}
	config, err := t.prepare(ctx, e, &r)
	if err != nil {
		return nil, err
	}
	t.log.Info("job started", zap.String("job", r.ID), zap.String("attempt", r.Checkpoint.Attempt))
	t.change(e, func() { e.State, e.Ticket, e.Progress = r.State, r.Ticket, r.Progress })
	var told time.Time
	config.Progress = func(p job.Progress) {
		if time.Since(told) >= progressInterval {
			told = time.Now()
			t.change(e, func() { e.Progress = p })
		}
	}
	config.Commit = func(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error {
		r.Name = cmp.Or(r.Name, summary.Name)
		summary.Job, summary.Name, summary.Ticket = r.ID, r.Name, &r.Ticket
		err := t.store.Commit(ctx, summary, func(pages result.PageWriter) error {
			defer func() { r.Finished = time.Now().UTC() }()
			return fill(pages)
		})
		if err == nil {
			committed = summary
		}
		return err
	}
	_, err = coordinator.Run(ctx, config, r.Checkpoint.Attempt, r.Request)
	return committed, err
}

// prepare plans a job, and gives it a checkpoint. It fails if the job has one that no longer holds.
func (t *term) prepare(ctx context.Context, e *entry, r *record) (coordinator.Config, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began, was := machine.ThreadCPU(), r.Checkpoint
	now := checkpoint{Attempt: cmp.Or(was.Attempt, job.Attempt(r.ID)), Release: t.config.Release}
	config, err := t.plan(ctx, e, source.Location{Job: now.Attempt, Ref: r.Request.Trace})
	if err == nil && !source.IsUpload(r.Request.Trace) {
		now.Digest, err = t.opener.Digest(ctx, r.Request.Trace)
	}
	switch {
	case err != nil:
	case was.Attempt == "":
		now.Slots, now.Memory = config.Slots, config.Env.Memory
		r.Checkpoint = now
		t.mutex.Lock()
		e.Checkpoint = now
		t.mutex.Unlock()
		err = t.save(ctx, *r)
	case was.Release != now.Release:
		err = fmt.Errorf("longpole %s began it, and this is %s", was.Release, now.Release)
	case was.Digest != now.Digest:
		err = fmt.Errorf("%s has changed", r.Request.Trace)
	case was.Memory > t.config.TaskMemory:
		err = errors.New("this coordinator has less --memory than the job was cut for")
	default:
		config.Slots, config.Env.Memory = was.Slots, was.Memory
	}
	if err != nil {
		return config, err
	}
	var first sync.Once
	config.Checkpoints = &pipeline.Checkpoints{Resume: was.Attempt != "", Taken: func(stage string) {
		first.Do(func() { t.log.Info("job resumed", zap.String("job", r.ID)) })
		t.log.Debug("stage taken from its checkpoint", zap.String("job", r.ID), zap.String("stage", stage))
	}}
	config.Spent = machine.ThreadCPU() - began
	return config, t.bus.Begin(ctx, now.Attempt)
}
