package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"longpole/coordinator"
	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/trace"
)

const (
	// A job is small if its events have at most smallTrace bytes. An archive counts for packing times its size.
	smallTrace, smallRanks, packing = 16 << 20, 4096, 4
	// smallShard is how many bytes of a small job are worth a task of their own.
	smallShard = 4 << 20
	// minSlots is what a large job is cut for at the least, as more workers may be on their way.
	minSlots = 4

	// Jobs that have lost suspectAfter coordinators run one at a time, so that one that kills them
	// does not take others along. A job fails once it has lost maxLost.
	suspectAfter, maxLost = 3, 10
	// maxRestarts is how often a job starts again after an error that may pass.
	maxRestarts = 8

	progressInterval = 100 * time.Millisecond
	maxError         = 4000
	farewellTime     = 500 * time.Millisecond
)

// schedule starts jobs while there are places. The caller holds the mutex.
//
// There are Config.Jobs places for large jobs and as many for the others. A job's size is found in
// one of the latter. The next job is the oldest of the owner who has the fewest running.
func (t *term) schedule() {
	for t.ctx.Err() == nil && len(t.queue) > 0 && t.obstacle() == nil {
		owners, taken, suspect := map[string]int{}, map[bool]int{}, false
		for _, e := range t.running {
			owners[e.Owner]++
			taken[e.large]++
			suspect = suspect || e.Lost > suspectAfter
		}
		next := -1
		for i, e := range t.queue {
			fits := taken[e.large] < t.config.Jobs && (!suspect || e.Lost < suspectAfter)
			if fits && (next < 0 || owners[e.Owner] < owners[t.queue[next].Owner]) {
				next = i
			}
		}
		if next < 0 {
			return
		}
		e := t.queue[next]
		t.queue, t.running = slices.Delete(t.queue, next, next+1), append(t.running, e)
		ctx, stop := context.WithCancelCause(t.ctx)
		e.stop = stop
		e.Lost++
		t.callers.Go(func() { defer stop(nil); t.run(ctx, e) })
	}
}

// obstacle returns why no job can run just now, or nil.
func (t *term) obstacle() error {
	err := t.config.CheckDisk()
	if failure := t.streamFailure.Load(); err == nil && failure != nil {
		return *failure
	}
	return err
}

// watchObstacles starts the jobs that an obstacle has held up, until the term ends.
func (t *term) watchObstacles() {
	for blocked := false; bus.Sleep(t.ctx, t.bus.Beat()) == nil; {
		t.streamFailure.Store(new(t.bus.CheckStreams(t.ctx)))
		err := t.obstacle()
		if err != nil {
			t.trimUploads(roomStep)
		}
		if err != nil && !blocked {
			t.log.Warn("no job can run", zap.Error(err))
		} else if err == nil && blocked {
			t.log.Info("jobs can run again")
		}
		blocked = err != nil
		t.mutex.Lock()
		t.schedule()
		t.mutex.Unlock()
	}
}

// errLarge sends a job back to wait for a place among the large ones.
var errLarge = errors.New("the job is large")

// run has a job's place until the job ends, is found to be large, or the term ends.
func (t *term) run(ctx context.Context, e *entry) {
	summary, err := t.attemptWithRoom(ctx, e)
	// A failed job's data is gone by now, so a disk that is still full was not filled by that job.
	mayPass := func() bool { return bus.Transient(err) || (!errors.Is(err, errLarge) && t.obstacle() != nil) }
	for restarts := 0; summary == nil && ctx.Err() == nil && restarts < maxRestarts && mayPass(); restarts++ {
		t.log.Warn("job interrupted; it will start again", zap.String("job", e.ID), zap.Error(err))
		for pause := t.bus.Backoff(restarts); bus.Sleep(ctx, pause) == nil && t.obstacle() != nil; {
			pause = t.bus.Beat()
		}
		if ctx.Err() == nil {
			summary, err = t.attemptWithRoom(ctx, e)
		}
	}
	if t.ctx.Err() != nil || errors.Is(err, ErrNotLeader) {
		t.putBack(e)
		return
	}
	if errors.Is(err, errLarge) && t.requeue(ctx, e) {
		return
	}
	t.finish(e, summary, cmp.Or(context.Cause(ctx), err))
}

// vacate gives up a job's place. The caller holds the mutex.
func (t *term) vacate(e *entry) {
	e.stop = nil
	t.running = slices.DeleteFunc(t.running, func(other *entry) bool { return other == e })
	t.schedule()
}

// requeue fails only for a job that has been cancelled.
func (t *term) requeue(ctx context.Context, e *entry) bool {
	_ = t.save(ctx, t.unstarted(e)) // or else it counts as lost once, should this leader die
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if ctx.Err() != nil {
		return false
	}
	at, _ := slices.BinarySearchFunc(t.queue, e, func(a, b *entry) int { return byAge(&a.Status, &b.Status) })
	e.Lost--
	e.large, t.queue = true, slices.Insert(t.queue, at, e)
	t.vacate(e)
	return true
}

func (t *term) unstarted(e *entry) record {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	r := e.record
	r.State, r.Lost = job.Queued, r.Lost-1
	return r
}

// putBack leaves a job to the next term, and notes that it was not the job that ended this one.
func (t *term) putBack(e *entry) {
	r := t.unstarted(e)
	t.interrupted.Store(r.ID, r.Lost)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), farewellTime)
	defer cancel()
	_ = t.save(ctx, r) // or else it counts as lost once
}

// plan looks at a job's trace, and gives the job what suits its size.
func (t *term) plan(ctx context.Context, e *entry, at source.Location) (coordinator.Config, error) {
	capacity, own := t.bus.Capacity(), t.config.TaskMemory
	budget := t.config.Budget.Lesser(capacity.Budget)
	config := coordinator.Config{
		Bus: t.bus, Slots: max(minSlots, capacity.Slots), Open: t.opener.Open, Log: t.log,
		Budget: budget, Processes: capacity.Slots / max(1, budget.Slots),
		Env: pipeline.TaskEnv{Scratch: t.blobs, TempDir: t.config.TempDir, Memory: min(own, cmp.Or(capacity.TaskMemory, own))},
	}
	if e.large {
		return config, nil
	}
	var size int64
	switch tr, err := t.opener.Open(ctx, at); {
	case source.IsPacked(err):
		size = packing * t.opener.FileSize(ctx, at.Ref)
	case err != nil:
		return config, err
	default:
		size = weigh(tr)
		config.Open = func(context.Context, source.Location) (trace.Trace, error) { return tr, nil }
	}
	if size > smallTrace {
		return config, errLarge
	}
	config.Bus, config.Slots = t.bus.ForSmallJob(), int(1+size/smallShard)
	return config, nil
}

// weigh returns the size of a trace's events, or else any size that is not small.
func weigh(tr trace.Trace) (size int64) {
	ranks := len(tr.Definitions().Processes)
	if ranks > smallRanks {
		return smallTrace + 1
	}
	for rank := 0; rank < ranks && size <= smallTrace; rank++ {
		size += tr.Size(trace.Rank(rank))
	}
	return size
}

// finish ends a job: it makes the end durable, then cleans up, and only then lets anyone know.
func (t *term) finish(e *entry, summary *result.Summary, cause error) {
	t.mutex.Lock()
	r := record{Status: e.Status}
	t.mutex.Unlock()
	var size int64
	settle := func() error { return t.save(t.ctx, r) }
	switch r.Finished = time.Now().UTC(); {
	case summary != nil:
		r.Status, size = statusOf(summary), t.sizeOf(r.ID)
		settle = func() error { return t.bus.DropJob(t.ctx, r.ID) }
	case errors.Is(cause, errCancelled):
		r.State = job.Cancelled
	default:
		r.State, r.Error = job.Failed, strings.ToValidUTF8(fmt.Sprintf("%.*s", maxError, cause), "?")
	}
	log := t.log.With(zap.String("job", r.ID))
	for err := settle(); err != nil; err = settle() {
		log.Warn("cannot record the end of a job", zap.Error(err))
		if bus.Sleep(t.ctx, t.bus.Beat()) != nil {
			return
		}
	}
	t.dropCheckpoint(e)
	t.settleUpload(&r.Status, false)
	t.metrics.observe(r.Status)
	if r.Error != "" {
		log = log.With(zap.String("error", r.Error))
	}
	log.Info("job ended", zap.String("state", string(r.State)), zap.String("owner", r.Owner))
	t.change(e, func() {
		e.State, e.Ticket, e.Progress, e.Error, e.Result, e.size = r.State, r.Ticket, r.Progress, r.Error, r.Result, size
		t.vacate(e)
	})
	t.wakeJanitor()
}
