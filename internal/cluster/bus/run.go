package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	// publishBatch is how many tasks are published before their acknowledgements are checked.
	publishBatch = 256
	// maxUnread is how many bytes of outcomes may wait in memory for one Run. The rest wait in their stream.
	maxUnread = 16 << 20
)

// Run queues tasks of one job and returns when each has an outcome. It calls
// done once for each task, in the order that they finish, on the caller's
// goroutine. It stops at the first error from done or the first *Failure; the
// other tasks then stay queued until Forget.
//
// Outcomes are heard as workers publish them. Whenever nothing has been heard
// for a beat, Run reads from the stream what it may have missed.
func (b *Bus) Run(ctx context.Context, tasks []Task, done func(Outcome) error) error {
	if len(tasks) == 0 {
		return nil
	}
	r, err := b.newRun(tasks, done)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	heard := make(chan *nats.Msg)
	sub, err := b.js.Conn().Subscribe(r.subject, forwardTo(ctx, heard))
	if err != nil {
		return fmt.Errorf("awaiting tasks: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	if err := sub.SetPendingLimits(-1, maxUnread); err != nil {
		return err
	}
	if b.shared != nil {
		defer r.chooseQueue()()
	}
	for len(r.open) > 0 && err == nil {
		if err := r.send(ctx); err != nil {
			return fmt.Errorf("queueing tasks: %w", err)
		}
		select {
		case msg := <-heard:
			err = r.add(msg.Header, msg.Data)
		case <-time.After(r.quiet()):
			err = r.catchUp(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// run is one call of Run.
type run struct {
	*Bus
	done func(Outcome) error
	// subject carries the outcomes of job, and its tasks' subjects start with queue.
	job, subject, queue string
	// open holds the tasks without an outcome. Those that are neither unsent nor resting are with NATS.
	open            map[taskKey]*openTask
	unsent, resting []*openTask
	// next is the sequence of the outcomes' stream up to which catchUp has read.
	next uint64
}

type taskKey struct {
	stage string
	index int
}

type openTask struct {
	taskMessage
	// parts is what has come from each attempt.
	parts map[string][]byte
	// due is when a task that has failed is tried again.
	due time.Time
}

func (b *Bus) newRun(tasks []Task, done func(Outcome) error) (*run, error) {
	name := NewJobID()
	r := &run{Bus: b, done: done, job: tasks[0].Job, queue: taskSubjects, open: make(map[taskKey]*openTask, len(tasks))}
	for _, task := range tasks {
		task.Version = version
		t, key := &openTask{taskMessage: taskMessage{Task: task, Run: name}, parts: map[string][]byte{}}, taskKey{task.Stage, task.Index}
		if err := t.check(); err != nil {
			return nil, err
		}
		if r.open[key] != nil || task.Job != r.job {
			return nil, fmt.Errorf("task %s %d of job %s is repeated, or not of job %s", task.Stage, task.Index, task.Job, r.job)
		}
		r.open[key], r.unsent, r.subject = t, append(r.unsent, t), t.outcomeSubject()
	}
	return r, nil
}

// chooseQueue lets a small job's tasks overtake while a large job has some queued.
func (r *run) chooseQueue() (leave func()) {
	if !r.small {
		r.shared.largeRuns.Add(1)
		return func() { r.shared.largeRuns.Add(-1) }
	}
	if r.shared.largeRuns.Load() > 0 {
		r.queue = expressSubjects
	}
	return func() {}
}

// quiet is how long to listen before looking around.
func (r *run) quiet() time.Duration {
	wait := r.Beat()
	for _, t := range r.resting {
		wait = min(wait, time.Until(t.due))
	}
	return wait
}

// send queues as many tasks as the job may have out.
func (r *run) send(ctx context.Context) error {
	r.resting = slices.DeleteFunc(r.resting, func(t *openTask) bool {
		due := !t.due.After(time.Now())
		if due {
			r.unsent = append(r.unsent, t)
		}
		return due
	})
	count := len(r.unsent)
	if r.shared != nil {
		out := len(r.open) - len(r.unsent) - len(r.resting)
		count = max(0, min(count, r.shared.window()-out))
	}
	for batch := range slices.Chunk(r.unsent[:count], publishBatch) {
		if err := r.enqueue(ctx, batch); err != nil {
			return err
		}
	}
	r.unsent = r.unsent[count:]
	return nil
}

// enqueue sends tasks without a round trip each, then repeats those that were not acknowledged.
func (r *run) enqueue(ctx context.Context, tasks []*openTask) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	messages, futures := make([]*nats.Msg, len(tasks)), make([]jetstream.PubAckFuture, len(tasks))
	for i, t := range tasks {
		data, err := json.Marshal(t.taskMessage)
		if err != nil {
			return err
		}
		messages[i] = &nats.Msg{Subject: r.queue + t.Job + "." + t.Stage, Data: data}
		futures[i], _ = r.js.PublishAsync(messages[i].Subject, data) // nil after an error
	}
	for i, future := range futures {
		if future != nil {
			select {
			case <-future.Ok():
				continue
			case err := <-future.Err():
				r.Log.Debug("queueing a task again", zap.Error(err))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if _, err := r.publish(ctx, messages[i]); err != nil {
			return err
		}
	}
	return nil
}

// catchUp reads the stored outcomes. A task leaves the queue only after its outcome
// is stored, so one that has neither was lost by NATS, and a service sends it again.
func (r *run) catchUp(ctx context.Context) error {
	drained := false
	if r.shared != nil && len(r.resting) == 0 {
		_, err := r.tasks.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(r.queue+r.job+".>"))
		drained = errors.Is(err, jetstream.ErrMsgNotFound)
	}
	err := each(ctx, r.outcomes, r.subject, &r.next, func(msg *jetstream.RawStreamMsg) error { return r.add(msg.Header, msg.Data) })
	if err != nil || !drained {
		return err
	}
	for _, t := range r.open {
		if !slices.Contains(r.unsent, t) && !slices.Contains(r.resting, t) {
			r.Log.Warn("queueing a task that NATS has lost", t.LogFields()...)
			r.resting = append(r.resting, t)
		}
	}
	return nil
}

// add takes one part of an outcome. The first attempt to be complete decides a task.
func (r *run) add(header nats.Header, data []byte) error {
	p, err := parsePart(header)
	if err != nil {
		return err
	}
	key := taskKey{p.Stage, p.Index}
	t := r.open[key]
	if t == nil || p.Offset != len(t.parts[p.Attempt]) || (p.Failed && p.Try != t.Try) {
		return nil // a duplicate
	}
	body := append(t.parts[p.Attempt], data...) //nolint:gocritic // It is stored below.
	if t.parts[p.Attempt] = body; len(body) < p.Size {
		return nil
	}
	if t.Try > 0 || len(r.resting) > 0 {
		same := func(other *openTask) bool { return other == t }
		r.unsent, r.resting = slices.DeleteFunc(r.unsent, same), slices.DeleteFunc(r.resting, same)
	}
	switch {
	case !p.Failed:
		delete(r.open, key)
		return r.done(Outcome{Stage: p.Stage, Index: p.Index, Summary: body, CPU: p.CPU, NATSBytes: p.NATSBytes})
	case r.shared == nil || t.Try+1 >= p.Tries:
		return &Failure{Stage: p.Stage, Index: p.Index, Message: string(body)}
	}
	r.Log.Warn("a task failed and will be tried again", append(t.LogFields(), zap.ByteString("error", body))...)
	t.due, t.Try = time.Now().Add(r.Backoff(t.Try)), t.Try+1
	r.resting = append(r.resting, t)
	return nil
}

// Backoff is the pause after so many earlier failures: by default from a quarter of a second to 32 seconds.
func (b *Bus) Backoff(failures int) time.Duration { return b.ackWait / 60 << min(failures, 7) }
