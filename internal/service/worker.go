package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/format/split"
	"longpole/internal/pipeline"
	"longpole/internal/source"
	"longpole/internal/source/s3"
	"longpole/worker"
)

// joinPause is how often a worker looks for a coordinator's settings while there are none.
const joinPause = 250 * time.Millisecond

// Worker runs the tasks of a service. Only Conn is needed. Do not change it once it runs.
type Worker struct {
	Conn *nats.Conn
	// Scratch and TraceRoots replace what the coordinator has published.
	Scratch    string
	TraceRoots []string
	S3         s3.Settings
	// TempDir is a local directory for tables that outgrow TaskMemory.
	TempDir    string
	TaskMemory int64
	// Memory is the whole process's budget, by which a job may be refused. It may be 0.
	Memory int64
	// Slots is how many tasks run at once, besides one of a small job.
	Slots    int
	Registry prometheus.Registerer
	Log      *zap.Logger

	joined  atomic.Bool
	tasks   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

// Ready returns nil while the worker can take tasks.
func (w *Worker) Ready() error {
	if !w.Conn.IsConnected() {
		return errors.New("NATS cannot be reached")
	}
	if !w.joined.Load() {
		return errors.New("the worker has not joined a coordinator")
	}
	return nil
}

// Run works until ctx ends, and then hands its tasks back. It waits for NATS and for a
// coordinator to have set that up, and starts afresh when the coordinator's settings change.
func (w *Worker) Run(ctx context.Context) error {
	w.Log, w.Slots, w.TaskMemory = cmp.Or(w.Log, zap.NewNop()), cmp.Or(w.Slots, 1), cmp.Or(w.TaskMemory, defaultTaskMemory)
	in := promauto.With(w.Registry)
	w.tasks = in.NewCounterVec(prometheus.CounterOpts{Name: "longpole_tasks_total", Help: "Tasks that this worker has run."}, []string{"stage", "outcome"})
	w.seconds = in.NewHistogramVec(prometheus.HistogramOpts{Name: "longpole_task_seconds", Help: "Time that they took.", Buckets: secondsBuckets}, []string{"stage"})
	in.NewGauge(prometheus.GaugeOpts{Name: "longpole_worker_slots", Help: "Tasks that this worker can run at once."}).Set(float64(w.Slots))
	return persist(ctx, w.Conn, w.Log, joinPause, func() error {
		settings, err := readSettings(ctx, w.Conn)
		if err != nil {
			return err
		}
		return w.work(ctx, settings)
	})
}

func readSettings(ctx context.Context, nc *nats.Conn) (bus.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return bus.ReadSettings(ctx, nc)
}

func (w *Worker) work(ctx context.Context, settings bus.Settings) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	place := cmp.Or(w.Scratch, settings.Scratch)
	// The coordinator has made the directory. One that this worker made would not be the same.
	if _, err := os.Stat(place); err != nil && !scratch.IsRemote(place) {
		return fatal{fmt.Errorf("this worker cannot reach the coordinator's scratch directory (%w); mount it, or give the coordinator --scratch jetstream", err)}
	}
	blobs, err := openScratch(ctx, place, w.Conn, scratch.WithS3(w.S3), scratch.WithCacheDir(w.TempDir), scratch.WithReplicas(1))
	if err != nil {
		return err
	}
	traces := source.Config{Roots: settings.TraceRoots, S3: w.S3, Scratch: blobs, Limits: source.Limits{UnpackedBytes: settings.MaxUnpacked}}
	if len(w.TraceRoots) > 0 {
		traces.Roots = w.TraceRoots
	}
	opener, err := source.New(traces)
	if err != nil {
		return fatal{err}
	}
	defer opener.Close()
	tasks, err := bus.Join(ctx, w.Conn, settings)
	if err != nil {
		return err
	}
	tasks.Log, tasks.Observe, tasks.Final = w.Log, w.observe, []error{source.ErrTooLarge}
	tasks.Orphaned = func(id string) { _ = blobs.Remove(id) } // or else the coordinator's sweep does

	traces.Limits.UnpackedBytes = min(opener.Limits().UnpackedBytes, keptUnpacked)
	questions := newAnswers(ctx, split.Limits{TempDir: w.TempDir, Memory: w.TaskMemory, Workers: 1})
	if questions.opener, err = source.New(traces); err != nil {
		return fatal{err}
	}
	defer questions.opener.Close()
	if err := tasks.Answer(ctx, questions.answer); err != nil {
		return err
	}
	group.Go(func() error { return tasks.Announce(ctx, w.Slots, w.TaskMemory, w.Memory) })
	group.Go(func() error { return w.follow(ctx, settings) })
	group.Go(func() error {
		env := pipeline.TaskEnv{Scratch: blobs, TempDir: w.TempDir, Memory: w.TaskMemory}
		return worker.Run(ctx, worker.Config{Bus: tasks, Env: env, Slots: w.Slots, Open: opener.Open, Unpack: opener.Unpack})
	})
	w.Log.Info("working", zap.Int("slots", w.Slots), zap.String("scratch", place))
	w.joined.Store(true)
	defer w.joined.Store(false)
	return group.Wait()
}

// follow returns an error when the settings have changed.
func (w *Worker) follow(ctx context.Context, settings bus.Settings) error {
	for bus.Sleep(ctx, settings.AckWait/6) == nil {
		if latest, err := readSettings(ctx, w.Conn); err == nil && !reflect.DeepEqual(latest, settings) {
			return errors.New("the coordinator's settings have changed")
		}
	}
	return nil
}

func (w *Worker) observe(task bus.Task, took time.Duration, err error) {
	outcome := "done"
	if err != nil {
		outcome = "failed"
	}
	w.tasks.WithLabelValues(task.Stage, outcome).Inc()
	w.seconds.WithLabelValues(task.Stage).Observe(took.Seconds())
	w.Log.Info("task "+outcome, append(task.LogFields(), zap.Float64("seconds", took.Seconds()), zap.Error(err))...)
}

func openScratch(ctx context.Context, place string, nc *nats.Conn, with ...scratch.Option) (scratch.Store, error) {
	blobs, err := scratch.Open(ctx, place, nc, with...)
	// JetStream refuses a stream while a cluster is short of servers.
	if err != nil && !bus.Transient(err) && !errors.As(err, new(*jetstream.APIError)) {
		return nil, fatal{err}
	}
	return scratch.Checked(blobs), err
}
