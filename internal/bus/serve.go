package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"golang.org/x/sync/errgroup"
	"longpole/internal/machine"
)

const (
	// maxDeliveries is how many workers may fall silent over one task before it fails.
	maxDeliveries = 5
	// maxPart is the most bytes of a summary in one message, and partRoom what is left for its header.
	maxPart   = 256 << 10
	partRoom  = 1 << 10
	pullPause = 250 * time.Millisecond
)

// Serve runs up to slots tasks at a time until ctx ends. Then it hands back
// those in progress, waits for their handlers, and returns nil. It returns an
// error if the connection is closed for good.
//
// What handle returns is the task's summary. An error or a panic fails the task.
func (b *Bus) Serve(ctx context.Context, slots int, handle func(context.Context, Task) ([]byte, error)) error {
	if slots < 1 {
		return fmt.Errorf("a worker cannot have %d slots", slots)
	}
	group, ctx := errgroup.WithContext(ctx)
	w := &worker{Bus: b, handle: handle}
	for range slots {
		group.Go(func() error { return w.serveSlot(ctx) })
	}
	return group.Wait()
}

// worker is one call of Serve.
type worker struct {
	*Bus
	handle func(context.Context, Task) ([]byte, error)
	// pulling is read-locked by each slot that is waiting for a task.
	pulling sync.RWMutex
}

// awaitPulls returns when no slot is waiting for a task.
func (w *worker) awaitPulls() {
	w.pulling.Lock()
	defer w.pulling.Unlock()
}

// beat is how often a worker and NATS show each other that they are alive.
func (w *worker) beat() time.Duration { return min(w.ackWait/6, requestTimeout) }

func (w *worker) pull(ctx context.Context) (jetstream.Msg, error) {
	w.pulling.RLock()
	defer w.pulling.RUnlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The client would refuse a deadline that is nearer than two beats.
	endless, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	return w.workers.Next(jetstream.FetchContext(endless), jetstream.FetchHeartbeat(w.beat()))
}

func (w *worker) serveSlot(ctx context.Context) error {
	for ctx.Err() == nil {
		msg, err := w.pull(ctx)
		switch {
		case err == nil:
			w.work(ctx, msg)
		case ctx.Err() != nil, errors.Is(err, nats.ErrTimeout):
		case w.js.Conn().IsClosed():
			return fmt.Errorf("waiting for a task: %w", nats.ErrConnectionClosed)
		default:
			w.Log.Info("no task from NATS; asking again", zap.Error(err))
			select {
			case <-ctx.Done():
			case <-time.After(pullPause):
			}
		}
	}
	return nil
}

// delivery is a task in a worker's hands.
type delivery struct {
	taskMessage
	worker *worker
	msg    jetstream.Msg
	meta   *jetstream.MsgMetadata
	log    *zap.Logger
}

func (w *worker) work(ctx context.Context, msg jetstream.Msg) {
	d := &delivery{worker: w, msg: msg}
	var err error
	d.meta, err = msg.Metadata()
	if err = errors.Join(err, json.Unmarshal(msg.Data(), &d.taskMessage), d.check()); err != nil {
		w.Log.Warn("dropping a malformed task", zap.String("subject", msg.Subject()), zap.Error(err))
		_ = msg.Term() // or else it comes again
		return
	}
	d.log = w.Log.With(zap.String("job", d.Job), zap.String("stage", d.Stage), zap.Int("index", d.Index))

	running, stop := context.WithCancel(ctx)
	finished := make(chan struct{})
	go func() { err = d.attempt(running); close(finished) }()
	defer stop()
	beat := time.NewTicker(w.beat())
	defer beat.Stop()
	for {
		select {
		case <-finished:
			if err != nil && ctx.Err() != nil {
				d.handBack(ctx)
			} else if err != nil && running.Err() == nil {
				d.log.Warn("cannot report on a task; it will be run again", zap.Error(err))
			}
			return
		case <-ctx.Done():
			d.handBack(ctx)
			<-finished
			return
		case <-beat.C:
			_ = msg.InProgress() // at worst the task runs twice
			if d.withdrawn(ctx) {
				stop()
			}
		}
	}
}

// attempt runs the task, publishes its outcome and takes it off the queue.
func (d *delivery) attempt(ctx context.Context) error {
	var pageBytes atomic.Int64
	runtime.LockOSThread()
	started := machine.ThreadCPU()
	body, failure := d.call(context.WithValue(ctx, pageBytesKey{}, &pageBytes))
	p := part{Version: version, Stage: d.Stage, Index: d.Index, CPU: machine.ThreadCPU() - started}
	runtime.UnlockOSThread()

	if d.withdrawn(ctx) || ctx.Err() != nil {
		return ctx.Err()
	}
	p.NATSBytes = int64(len(d.msg.Data())+len(body)) + pageBytes.Load()
	if failure == nil {
		// If the summary does not fit, the reason may.
		failure = d.report(ctx, p, body)
		if transient(failure) || ctx.Err() != nil {
			return errors.Join(failure, ctx.Err())
		}
	}
	if failure != nil {
		p.Failed = true
		if err := d.report(ctx, p, []byte(failure.Error())); err != nil {
			return err
		}
	}
	return d.msg.Ack()
}

func (d *delivery) call(ctx context.Context) (summary []byte, err error) {
	if d.Version != version {
		return nil, fmt.Errorf("a worker for tasks of version %d got one of version %d; run the same longpole everywhere", version, d.Version)
	}
	if d.meta.NumDelivered > maxDeliveries {
		return nil, fmt.Errorf("task %s %d was given up after its worker died or stopped answering %d times; it may need more --memory",
			d.Stage, d.Index, maxDeliveries)
	}
	defer func() {
		if cause := recover(); cause != nil {
			d.log.Error("a task panicked", zap.Any("panic", cause), zap.Stack("stack"))
			err = fmt.Errorf("internal error in task %s %d: %v", d.Stage, d.Index, cause)
		}
	}()
	return d.worker.handle(ctx, d.Task)
}

// report publishes an outcome in as many parts as it takes.
func (d *delivery) report(ctx context.Context, p part, body []byte) error {
	p.Attempt, p.Size = NewJobID(), len(body)
	step := max(partRoom, min(maxPart, int(d.worker.js.Conn().MaxPayload())-partRoom))
	for p.Offset = 0; p.Offset == 0 || p.Offset < len(body); p.Offset += step {
		msg, err := p.message(d.outcomeSubject(), body[p.Offset:min(len(body), p.Offset+step)])
		if err == nil {
			_, err = d.worker.publish(ctx, msg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withdrawn reports whether the task is known to have left the queue, because
// its job was forgotten or another worker finished it.
func (d *delivery) withdrawn(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, d.worker.beat())
	defer cancel()
	_, err := d.worker.tasks.GetMsg(ctx, d.meta.Sequence.Stream)
	return errors.Is(err, jetstream.ErrMsgNotFound)
}

// handBack queues the task anew. A Nak would count towards maxDeliveries, and
// a few orderly restarts would then fail a sound task.
func (d *delivery) handBack(ctx context.Context) {
	// While one of this worker's pulls is still open, the task could come straight back and be lost there.
	d.worker.awaitPulls()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	if d.withdrawn(ctx) {
		return
	}
	_, err := d.worker.js.Publish(ctx, d.msg.Subject(), d.msg.Data())
	if err == nil {
		err = d.msg.DoubleAck(ctx)
	}
	if err != nil {
		d.log.Info("cannot hand a task back; NATS will deliver it again", zap.Error(err))
	}
}
