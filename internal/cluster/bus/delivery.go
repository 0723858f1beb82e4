package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/streams"
)

// delivery is a task in a worker's hands.
type delivery struct {
	taskMessage
	worker *worker
	msg    jetstream.Msg
	meta   *jetstream.MsgMetadata
	log    *zap.Logger
	// acked is set once the outcome has been stored.
	acked bool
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
	d.log = w.Log.With(d.LogFields()...)
	defer d.tidy(ctx)

	running, stop := context.WithCancel(ctx)
	finished := make(chan struct{})
	go func() { err = d.attempt(running); close(finished) }()
	defer stop()
	beat := time.NewTicker(w.Beat())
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

// tidy sees to what a task may have written after its job's blobs were removed.
func (d *delivery) tidy(ctx context.Context) {
	if w := d.worker; !d.acked && w.Orphaned != nil && w.Over(context.WithoutCancel(ctx), d.Job) {
		w.Orphaned(d.Job)
	}
}

// strike counts, before it happens, one more start of a task that is under suspicion.
func (d *delivery) strike(ctx context.Context) (strikes int, err error) {
	subject := fmt.Sprintf("%s-%s-%d", d.outcomeSubject(), d.Stage, d.Index)
	err = each(ctx, d.worker.outcomes, subject, new(uint64), func(msg *jetstream.RawStreamMsg) (err error) {
		strikes, err = strconv.Atoi(string(msg.Data))
		return err
	})
	if strikes++; err == nil {
		_, err = d.worker.publish(ctx, &nats.Msg{Subject: subject, Data: []byte(strconv.Itoa(strikes))})
	}
	return strikes, err
}

// attempt runs the task, publishes its outcome and takes it off the queue.
func (d *delivery) attempt(ctx context.Context) (err error) {
	share, suspect := int64(1), d.meta.NumDelivered > sharedDeliveries
	if suspect {
		share = maxSlots
	}
	if err := d.worker.running.Acquire(ctx, share); err != nil {
		return err
	}
	defer d.worker.running.Release(share)
	var strikes int
	if suspect {
		d.log.Warn("running a task alone, as it has lost its worker before", zap.Uint64("deliveries", d.meta.NumDelivered))
		if strikes, err = d.strike(ctx); err != nil {
			return err
		}
	}

	var sentBytes atomic.Int64
	runtime.LockOSThread()
	began, started := time.Now(), machine.ThreadCPU()
	body, failure := d.call(context.WithValue(ctx, sentBytesKey{}, &sentBytes), strikes)
	p := part{Version: version, Stage: d.Stage, Index: d.Index, Try: d.Try, CPU: machine.ThreadCPU() - started}
	runtime.UnlockOSThread()

	if d.withdrawn(ctx) || ctx.Err() != nil {
		return ctx.Err()
	}
	if d.worker.Observe != nil {
		d.worker.Observe(d.Task, time.Since(began), failure)
	}
	p.NATSBytes = int64(len(d.msg.Data())+len(body)) + sentBytes.Load()
	if failure == nil {
		// If the summary does not fit, the reason may.
		failure = d.report(ctx, p, body)
		if streams.Transient(failure) || ctx.Err() != nil {
			return errors.Join(failure, ctx.Err())
		}
	}
	if failure != nil {
		p.Failed, p.Tries = true, usualTries
		if strikes > maxStrikes || isAny(failure, d.worker.Final...) {
			p.Tries = 1
		} else if Transient(failure) {
			p.Tries = patientTries
		}
		if err := d.report(ctx, p, []byte(failure.Error())); err != nil {
			return err
		}
	}
	d.acked = true
	return d.msg.Ack()
}

func (d *delivery) call(ctx context.Context, strikes int) (summary []byte, err error) {
	if d.Version != version {
		return nil, fmt.Errorf("a worker for tasks of version %d got one of version %d; run the same longpole everywhere", version, d.Version)
	}
	if strikes > maxStrikes {
		return nil, fmt.Errorf("task %s %d was given up after its worker died or stopped answering %d times; it may need more --memory",
			d.Stage, d.Index, sharedDeliveries+maxStrikes)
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
	step := d.worker.partSize()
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
	ctx, cancel := context.WithTimeout(ctx, d.worker.Beat())
	defer cancel()
	_, err := d.worker.tasks.GetMsg(ctx, d.meta.Sequence.Stream)
	return errors.Is(err, jetstream.ErrMsgNotFound)
}

// handBack queues the task anew. A Nak would count as a lost worker, and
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
