package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/storage"
)

// term is one stretch of leading. It starts from what the store and NATS hold.
//
// The store says which jobs are done: a result's marker is what ends its job. NATS has a record of every other job,
// which leads to its finished stages in scratch.
type term struct {
	*Service
	ctx    context.Context
	lease  *bus.Lease
	log    *zap.Logger
	bus    *bus.Bus
	store  *storage.Store
	blobs  scratch.Store
	opener *source.Opener
	// callers counts the calls and the jobs that are using the store.
	callers sync.WaitGroup
	// ended wakes the janitor.
	ended chan struct{}

	// streamFailure holds the latest result of bus.CheckStreams.
	streamFailure atomic.Pointer[error]

	// removing is held while a job leaves the store and the index, which must not be seen half done.
	removing sync.Mutex
	// trimming is held while uploads are chosen and removed, as the choice depends on the free space.
	trimming sync.Mutex

	mutex sync.Mutex
	jobs  map[string]*entry
	// queue holds the waiting jobs, oldest first, and running those that have a place.
	queue, running []*entry
	// arriving holds the jobs that are being accepted. The channel is closed when that is settled.
	arriving map[string]chan struct{}
	// uploads counts those that are arriving. kept holds those of finished analyses, oldest first.
	uploads int
	kept    []string
}

// record is what NATS keeps of a job that is not done.
type record struct {
	job.Status
	// Lost counts the attempts that did not come to an orderly end, and so includes a running one.
	Lost       int        `json:"lost,omitempty"`
	Checkpoint checkpoint `json:"checkpoint,omitzero"`
}

// entry is a job in the term's index. The term's mutex guards it.
type entry struct {
	record
	// changed is nil while nobody watches.
	changed chan struct{}
	// large is set once the trace is known to be.
	large bool
	// inherited is set while the checkpoint is one that an earlier term has left.
	inherited bool
	// stop is nil unless the job has a place.
	stop context.CancelCauseFunc
	// size is that of the result, in bytes.
	size int64
}

// fatal marks an error that waiting will not mend.
type fatal struct{ error }

// persist calls try until ctx ends or an error is fatal, and logs each new reason to try again.
func persist(ctx context.Context, nc *nats.Conn, log *zap.Logger, pause time.Duration, try func() error) error {
	for last := ""; ctx.Err() == nil; {
		err := errors.New("NATS cannot be reached")
		if nc.IsClosed() {
			return fmt.Errorf("the connection to NATS has ended for good: %w", errors.Join(nc.LastError(), nats.ErrConnectionClosed))
		} else if nc.IsConnected() {
			err = try()
		}
		if cause, ok := errors.AsType[fatal](err); ok && ctx.Err() == nil {
			return cause.error
		}
		if err != nil && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			log.Info("waiting", zap.Error(err))
		}
		_ = bus.Sleep(ctx, pause)
	}
	return nil
}

// Run waits for the lease and leads, until ctx ends. If it loses the lease it stops its jobs, closes
// the store and waits again. It returns an error only for what waiting cannot mend. It runs no tasks: see Worker.
func (s *Service) Run(ctx context.Context) error {
	c := &s.config
	return persist(ctx, c.Conn, c.Log, min(c.Lease/10, time.Second/2), func() error {
		lease, err := bus.TakeLease(ctx, c.Conn, c.Holder, c.Lease, c.Replicas)
		if err != nil {
			return err
		}
		leading, resign := context.WithCancelCause(ctx)
		defer resign(nil)
		// The lease is given up only once the jobs have stopped and the store is closed.
		keeping, release := context.WithCancel(context.WithoutCancel(ctx))
		var keeper sync.WaitGroup
		defer keeper.Wait()
		defer release()
		keeper.Go(func() {
			if err := lease.Keep(keeping); err != nil {
				c.Log.Warn("lost the lease", zap.Error(err))
				resign(err)
			}
		})
		if err := s.lead(leading, lease); leading.Err() == nil {
			return err
		}
		return context.Cause(leading)
	})
}

func (s *Service) lead(ctx context.Context, lease *bus.Lease) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	c := &s.config
	t := &term{
		Service: s, ctx: ctx, lease: lease, log: c.Log, ended: make(chan struct{}, 1),
		jobs: map[string]*entry{}, arriving: map[string]chan struct{}{},
	}
	if err := t.openStore(); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return err
	} else if err != nil {
		return fatal{err}
	}
	defer func() { err = errors.Join(err, t.store.Close()) }()
	t.blobs, err = openScratch(ctx, c.Scratch, c.Conn,
		scratch.WithS3(c.S3), scratch.WithCacheDir(c.TempDir), scratch.WithReplicas(c.Replicas), scratch.WithServerDir(c.QueueDir))
	if err != nil {
		return err
	}
	if t.opener, err = source.New(source.Config{Roots: c.TraceRoots, S3: c.S3, Scratch: t.blobs}); err != nil {
		return fatal{err}
	}
	defer t.opener.Close()
	settings := bus.Settings{Scratch: c.Scratch, TraceRoots: c.TraceRoots, MaxUnpacked: c.MaxUnpacked, AckWait: c.AckWait}
	if t.bus, err = bus.Lead(ctx, c.Conn, c.Replicas, settings, t.log); err != nil {
		return err
	}
	t.bus.ServerDir = c.QueueDir
	if err := t.recover(); err != nil {
		return err
	}
	if err := t.findUploads(); err != nil {
		return err
	}
	t.sweep()

	defer t.callers.Wait()
	defer s.setTerm(nil)
	group.Go(func() error { return t.serveNATS(t.begin) })
	group.Go(func() error { t.tend(); return nil })
	group.Go(func() error { t.watchObstacles(); return nil })
	return group.Wait()
}

// begin opens the term to callers and starts the jobs.
func (t *term) begin() {
	t.setTerm(t)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.log.Info("leading", zap.Int("jobs", len(t.jobs)), zap.Int("queued", len(t.queue)))
	t.schedule()
}

func (s *Service) setTerm(t *term) {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.current = t
}

// openStore waits for a former leader that still has the store.
func (t *term) openStore() (err error) {
	for told := false; ; told = true {
		t.store, err = storage.Open(t.ctx, t.config.Store, t.log)
		if !errors.As(err, new(*storage.ServedError)) {
			break
		}
		if !told {
			t.log.Warn("waiting for another service to close the store", zap.String("store", t.config.Store))
		}
		if err := bus.Sleep(t.ctx, t.config.Lease/20); err != nil {
			return err
		}
	}
	if err == nil && t.announce != nil {
		if err = t.announce(t.store); err != nil {
			return errors.Join(err, t.store.Close())
		}
	}
	return err
}

// recover builds the index, and queues what earlier leaders left unfinished.
func (t *term) recover() error {
	if err := t.indexStore(); err != nil {
		return fatal{err}
	}
	err := t.bus.EachJob(t.ctx, func(state []byte) error {
		e := new(entry)
		if err := json.Unmarshal(state, &e.record); err != nil || e.Version != job.Version || job.CheckID(e.ID) != nil {
			return fatal{fmt.Errorf("NATS holds the state of a job that this longpole cannot read, perhaps from a newer one: %.100q", state)}
		}
		if done := t.jobs[e.ID]; done != nil {
			// The last leader stopped between committing the job and saying so.
			err := t.bus.DropJob(t.ctx, e.ID)
			if err == nil {
				t.publish(done.Status)
			}
			return err
		}
		if t.jobs[e.ID] = e; !e.State.Ended() {
			e.State, e.Progress = job.Queued, job.Progress{}
			if lost, found := t.interrupted.LoadAndDelete(e.ID); found {
				e.Lost = min(e.Lost, lost.(int))
			}
			if e.inherited = e.Checkpoint.Attempt != ""; e.inherited {
				_ = t.bus.Withdraw(t.ctx, e.Checkpoint.Attempt) // or else workers run tasks that nobody awaits
			}
			t.queue = append(t.queue, e)
		}
		return nil
	})
	slices.SortFunc(t.queue, func(a, b *entry) int { return byAge(&a.Status, &b.Status) })
	return err
}

// indexStore adds the results that the index lacks.
func (t *term) indexStore() error {
	t.removing.Lock()
	defer t.removing.Unlock()
	summaries, err := t.store.Jobs()
	for _, summary := range summaries {
		t.mutex.Lock()
		if t.jobs[summary.Job] == nil {
			t.jobs[summary.Job] = &entry{record: record{Status: statusOf(summary)}, size: t.sizeOf(summary.Job)}
		}
		t.mutex.Unlock()
	}
	return err
}

func (t *term) sizeOf(id string) int64 {
	size, _ := t.store.Size(id) // A damaged job counts for what is left of it.
	return size
}

// statusOf describes a stored job.
func statusOf(s *result.Summary) job.Status {
	status := job.Status{
		Version: job.Version, ID: s.Job, State: job.Done, Request: s.Request,
		Ticket:   job.Ticket{Submitted: s.Created, Started: s.Created, Finished: s.Created},
		Progress: job.Progress{Stage: "commit", Fraction: 1},
		Result:   &job.Headline{Ranks: s.Ranks, Events: s.Events, Runtime: s.Runtime, Fingerprint: s.Fingerprint, Command: s.Command},
	}
	if s.Ticket != nil {
		status.Ticket = *s.Ticket
	}
	status.Name = s.GivenName()
	if s.Prediction != nil {
		status.Result.Predicted = new(s.Predicted)
	}
	status.Result.Finding = s.Headline()
	return status
}

// save writes a job's record, unless another coordinator may be leading.
func (t *term) save(ctx context.Context, r record) error {
	if !t.lease.Held() {
		return ErrNotLeader
	}
	return t.bus.SaveJob(ctx, r.ID, r)
}

// change alters a job's status and tells those who follow it.
func (t *term) change(e *entry, alter func()) {
	t.mutex.Lock()
	alter()
	e.wake()
	status := e.Status
	t.mutex.Unlock()
	t.publish(status)
}

func (e *entry) wake() {
	if e.changed != nil {
		close(e.changed)
		e.changed = nil
	}
}
