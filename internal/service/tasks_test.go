package service_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/source"
	"longpole/internal/trace"
	"longpole/worker"
)

// workWithHook runs a worker with one slot, which calls hook in place of opening the given trace.
func workWithHook(ctx context.Context, conn *nats.Conn, special string, hook func(context.Context) error) error {
	settings := must(bus.ReadSettings(ctx, conn))
	blobs := scratch.Checked(must(scratch.NewDir(settings.Scratch)))
	opener := must(source.New(source.Config{Roots: settings.TraceRoots, Scratch: blobs}))
	return worker.Run(ctx, worker.Config{
		Bus: must(bus.Join(ctx, conn, settings)), Slots: 1, Env: pipeline.TaskEnv{Scratch: blobs, Memory: 32 << 20},
		Open: func(ctx context.Context, at source.Location) (trace.Trace, error) {
			if strings.HasPrefix(at.Ref, special) {
				return nil, hook(ctx)
			}
			return opener.Open(ctx, at)
		},
	})
}

func TestSmallJobIsNotStuckBehindLargeOnes(t *testing.T) {
	t.Parallel()
	s, large := newSite(t), largeTrace()
	a := s.admin(s.start("serve", "--workers", "0", "--jobs", "1", "--worker-timeout", "3s"))
	conn := s.connect()

	// The only worker takes for ever over the large trace.
	var busy atomic.Bool
	ctx, stop := context.WithCancel(s.ctx)
	var working sync.WaitGroup
	defer working.Wait()
	defer stop()
	working.Go(func() {
		err := workWithHook(ctx, conn, large, func(ctx context.Context) error {
			busy.Store(true)
			defer busy.Store(false)
			<-ctx.Done()
			return ctx.Err()
		})
		if err != nil {
			t.Error(err)
		}
	})

	first := a.submit(largeTrace(), 16)
	s.await("the large job to take the slot", busy.Load)
	second := a.submit(largeTrace(), 16)
	a.wantEnd(a.submit(smallTrace(), 0), job.Done)
	if a.state(first) != job.Running || a.state(second) != job.Queued {
		t.Errorf("the large jobs are %s and %s", a.state(first), a.state(second))
	}
	for _, id := range []string{second, first} {
		must(a.Cancel(s.ctx, id))
	}
	s.await("the cancelled job's task to be stopped", func() bool { return !busy.Load() })
	s.check(s.AwaitClean(s.ctx, conn, s.servedScratch()))
}

func TestTaskThatAlwaysFailsEndsOnlyItsJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.admin(s.start("serve", "--workers", "0"))
	worker := s.start("worker", "--trace-root", otherTrace())
	poison, sound := a.submit(smallTrace(), 1), a.submit(otherTrace(), 0)
	s.wantText(a.wantEnd(poison, job.Failed).Error, smallTrace(), "trace roots")
	a.wantEnd(sound, job.Done)
	if tries := must(worker.Metrics())[`longpole_tasks_total{outcome="failed",stage="scan"}`]; tries != 3 {
		t.Errorf("the task was tried %g times", tries)
	}
	s.wantText(worker.Log(), `"msg":"task failed","job":"`+poison+`","task":"`+poison)
	s.check(s.AwaitClean(s.ctx, s.connect(), s.servedScratch()))
}

// greedyVariable makes the test binary a worker that runs out of memory on the trace that it names.
const greedyVariable = "GREEDY_TRACE"

var hoard []byte

func workGreedily(special string) error {
	const limit = 2 << 30
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		return err
	}
	return workWithHook(context.Background(), must(nats.Connect(os.Getenv("LONGPOLE_NATS"))), special, func(context.Context) error {
		hoard = make([]byte, 2*limit)
		return fmt.Errorf("the limit has let %d bytes through", len(hoard))
	})
}

func TestTaskThatRunsWorkersOutOfMemoryEndsOnlyItsJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.admin(s.start("serve", "--workers", "0", "--worker-timeout", "2s"))
	worker := s.Add("worker", must(os.Executable()))
	worker.Env = []string{greedyVariable + "=" + smallTrace(), "LONGPOLE_NATS=" + s.NATS}
	greedy, sound := a.submit(smallTrace(), 1), a.submit(otherTrace(), 0)
	s.await("both jobs to end", func() bool {
		s.check(worker.Start())
		return a.state(greedy).Ended() && a.state(sound).Ended()
	})
	s.wantText(a.wantEnd(greedy, job.Failed).Error, "died", "--memory")
	a.wantEnd(sound, job.Done)
	if deaths := strings.Count(worker.Log(), "fatal error: runtime: out of memory"); deaths < 1 || deaths > 5 {
		t.Errorf("the worker has died %d times", deaths)
	}
	s.check(s.AwaitClean(s.ctx, s.connect(), s.servedScratch()))
}

func TestTerminatedWorkerHandsItsTaskBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// Redelivery cannot help within the test.
	a := s.admin(s.start("serve", "--workers", "0", "--worker-timeout", "1h"))
	conn := s.connect()
	consumer := must(must(jetstream.New(conn)).Consumer(s.ctx, "LONGPOLE_V1_TASKS", "workers"))
	worker := s.start("worker", "--workers", "1")
	id := a.submit(largeTrace(), 1)
	s.await("the worker to take a task", func() bool { return must(consumer.Info(s.ctx)).NumAckPending > 0 })
	s.check(worker.Stop(s.ctx))
	s.await("the task to be queued again", func() bool {
		info := must(consumer.Info(s.ctx))
		return info.NumAckPending == 0 && info.NumPending > 0
	})
	s.check(worker.Start())
	if status := a.wantEnd(id, job.Done); status.Attempts != 1 {
		t.Errorf("the job took %d attempts", status.Attempts)
	}
	s.check(s.AwaitClean(s.ctx, conn, s.servedScratch()))
}
