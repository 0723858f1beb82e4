// Package service runs jobs from a queue for many users. Of the Services that
// share a NATS, the one that holds the lease leads: it alone opens the store,
// takes submissions and hands out tasks.
package service

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/source"
	"longpole/internal/source/s3"
	"longpole/storage"
)

// Service is one coordinator. It is safe for concurrent use. While it does not lead, its methods return ErrNotLeader.
//
// A method that takes a Principal finds only the jobs that this principal sees.
// A ref is a job's id, the start of only one id, or "last" for the newest job.
type Service struct {
	config  Config
	metrics *metrics

	announce func(*storage.Store) error
	// interrupted holds record.Lost, by id, for the jobs that were stopped when a term ended. Without the lease they could not be saved.
	interrupted sync.Map

	gate sync.Mutex
	// current is nil unless the service leads.
	current *term
}

// Config is what a service needs. All but Conn, Store and Scratch may be left out.
type Config struct {
	Conn *nats.Conn
	// Store is the directory of the results.
	Store string
	// CheckDisk returns an error while no job can succeed for lack of disk space. Jobs then wait.
	CheckDisk func() error
	// Scratch is the place of intermediate data, as scratch.Open takes it. Workers learn it from the cluster.
	Scratch string
	// TraceRoots are the directories and buckets whose traces a job may name.
	TraceRoots []string
	S3         s3.Settings
	// MaxUnpacked is the most bytes that an archive may hold.
	MaxUnpacked int64
	// TempDir is a local directory for the coordinator's own tables, and TaskMemory their budget for each job.
	TempDir    string
	TaskMemory int64

	// Jobs is how many large jobs run at once, beside as many small ones, and MaxQueue how many may wait.
	Jobs, MaxQueue int
	// MaxAge and MaxSize remove the jobs that ended longest ago. 0 keeps them.
	MaxAge  time.Duration
	MaxSize int64
	// KeepUploads is how many bytes of uploads stay with their finished jobs. They also count in MaxSize, and go before any job.
	KeepUploads int64
	// QueueDir is the directory of the NATS server, if that runs in this process.
	QueueDir string

	// Replicas is how many NATS servers keep each stream.
	Replicas int
	// AckWait is how long a worker may be silent, and Lease how long a leader may.
	AckWait, Lease time.Duration
	// Holder names this service in the lease. It lets a restarted one lead at once, so no two may ever share it.
	Holder string
	// Release tells this program from others. Only the release that began a job goes on from its finished stages.
	Release string
	Log     *zap.Logger
}

// The defaults of Config.
const (
	DefaultJobs     = 4
	DefaultMaxQueue = 10_000
	DefaultLease    = 15 * time.Second

	defaultTaskMemory = 64 << 20
)

// New makes a service, which does nothing until Run.
func New(config Config) *Service {
	config.Jobs, config.MaxQueue = cmp.Or(config.Jobs, DefaultJobs), cmp.Or(config.MaxQueue, DefaultMaxQueue)
	config.Lease, config.Replicas = cmp.Or(config.Lease, DefaultLease), cmp.Or(config.Replicas, 1)
	config.TaskMemory, config.Log = cmp.Or(config.TaskMemory, defaultTaskMemory), cmp.Or(config.Log, zap.NewNop())
	config.AckWait, config.Holder = cmp.Or(config.AckWait, bus.DefaultAckWait), cmp.Or(config.Holder, bus.NewJobID())
	config.KeepUploads = cmp.Or(config.KeepUploads, source.DefaultKeptUploads)
	if config.CheckDisk == nil {
		config.CheckDisk = func() error { return nil }
	}
	s := &Service{config: config}
	s.metrics = newMetrics(s)
	return s
}

// Announce has the store, whenever this service holds it, point its owner's commands to the HTTP API. Call it before Run.
func (s *Service) Announce(url, token string) {
	s.announce = func(store *storage.Store) error { return store.Announce(url, token) }
}

// Registry holds the service's Prometheus metrics and those of the process. More may be added.
func (s *Service) Registry() *prometheus.Registry { return s.metrics.registry }

// Ready returns nil if the service leads and can run jobs.
func (s *Service) Ready() error {
	t, err := s.enter()
	if err != nil {
		return err
	}
	defer t.leave()
	if err := t.obstacle(); err != nil {
		return refusal{ErrUnavailable, err}
	}
	if !s.config.Conn.IsConnected() {
		return refuse(ErrUnavailable, "NATS cannot be reached")
	}
	return nil
}

// AwaitLeading returns once the service takes requests, or ctx has ended.
func (s *Service) AwaitLeading(ctx context.Context) error {
	for errors.Is(s.Ready(), ErrNotLeader) {
		if err := bus.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// WithStore lends the whole store to an administrator, as for a backup, and then takes in the jobs that were added.
// The context that use gets also ends with the lease.
func (s *Service) WithStore(ctx context.Context, who job.Principal, use func(context.Context, *storage.Store) error) error {
	if !who.Admin {
		return ErrForbidden
	}
	t, err := s.enter()
	if err != nil {
		return err
	}
	defer t.leave()
	ctx, cancel := t.bound(ctx)
	defer cancel()
	err = use(ctx, t.store)
	return errors.Join(err, t.indexStore())
}

// enter keeps the term's store open until leave.
func (s *Service) enter() (*term, error) {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.current == nil || s.current.ctx.Err() != nil {
		return nil, ErrNotLeader
	}
	s.current.callers.Add(1)
	return s.current, nil
}

func (t *term) leave() { t.callers.Done() }

// bound makes a context that also ends with the term.
func (t *term) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.ctx, func() { cancel(ErrNotLeader) })
	return ctx, func() { stop(); cancel(nil) }
}
