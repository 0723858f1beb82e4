package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	// publishBatch is how many tasks are published before their acknowledgements are checked.
	publishBatch = 256
	// outcomeWindow is how many parts of outcomes may be on their way to one Run.
	outcomeWindow = 16
	// maxResets makes a Run wait for an absent NATS for some minutes. The client pauses up to 10 s between tries.
	maxResets = 15
)

// Run queues tasks of one job and returns when each has an outcome. It calls
// done once for each task, in the order that they finish, on the caller's
// goroutine. It stops at the first error from done or the first *Failure; the
// other tasks then stay queued until Forget.
func (b *Bus) Run(ctx context.Context, tasks []Task, done func(Outcome) error) error {
	if len(tasks) == 0 {
		return nil
	}
	run := NewJobID()
	open := make(collector, len(tasks))
	messages := make([]*nats.Msg, len(tasks))
	for i, task := range tasks {
		task.Version = version
		m, key := taskMessage{task, run}, taskKey{task.Stage, task.Index}
		if err := m.check(); err != nil {
			return err
		}
		if _, twice := open[key]; twice || task.Job != tasks[0].Job {
			return fmt.Errorf("task %s %d of job %s is repeated, or not of job %s", task.Stage, task.Index, task.Job, tasks[0].Job)
		}
		data, err := json.Marshal(m)
		if err != nil {
			return err
		}
		open[key], messages[i] = map[string][]byte{}, &nats.Msg{Subject: m.subject(), Data: data}
	}
	for batch := range slices.Chunk(messages, publishBatch) {
		if err := b.enqueue(ctx, batch); err != nil {
			return fmt.Errorf("queueing tasks: %w", err)
		}
	}
	return b.collect(ctx, taskMessage{tasks[0], run}.outcomeSubject(), open, done)
}

// enqueue sends messages without a round trip each, then repeats those that were not acknowledged.
func (b *Bus) enqueue(ctx context.Context, messages []*nats.Msg) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	futures := make([]jetstream.PubAckFuture, len(messages))
	for i, msg := range messages {
		futures[i], _ = b.js.PublishAsync(msg.Subject, msg.Data) // nil after an error
	}
	for i, future := range futures {
		if future != nil {
			select {
			case <-future.Ok():
				continue
			case err := <-future.Err():
				b.Log.Debug("queueing a task again", zap.Error(err))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if _, err := b.publish(ctx, messages[i]); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bus) collect(ctx context.Context, subject string, open collector, done func(Outcome) error) error {
	var consumer jetstream.Consumer
	err := retry(ctx, func(ctx context.Context) (err error) {
		consumer, err = b.outcomes.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
			FilterSubjects: []string{subject}, MaxResetAttempts: maxResets,
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("awaiting tasks: %w", err)
	}
	parts, err := consumer.Messages(jetstream.PullMaxMessages(outcomeWindow), jetstream.PullHeartbeat(requestTimeout))
	if err != nil {
		return fmt.Errorf("awaiting tasks: %w", err)
	}
	defer b.dismiss(ctx, consumer, parts)
	defer context.AfterFunc(ctx, parts.Stop)() // Next ignores ctx while it reconnects
	for len(open) > 0 {
		msg, err := parts.Next(jetstream.NextContext(ctx))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("awaiting tasks: %w", err)
		}
		if err := open.add(msg, done); err != nil {
			return err
		}
	}
	return nil
}

// dismiss deletes a consumer, which NATS would otherwise keep for some minutes.
func (b *Bus) dismiss(ctx context.Context, consumer jetstream.Consumer, parts jetstream.MessagesContext) {
	parts.Stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil {
		_ = b.outcomes.DeleteConsumer(ctx, info.Name)
	}
}

type taskKey struct {
	stage string
	index int
}

// collector holds, for each task that has no outcome yet, what has come from each attempt.
type collector map[taskKey]map[string][]byte

// add takes one part. The first attempt to be complete decides a task.
func (c collector) add(msg jetstream.Msg, done func(Outcome) error) error {
	p, err := parsePart(msg.Headers())
	if err != nil {
		return err
	}
	key := taskKey{p.Stage, p.Index}
	attempts, open := c[key]
	if !open || p.Offset != len(attempts[p.Attempt]) {
		return nil // a duplicate
	}
	attempts[p.Attempt] = append(attempts[p.Attempt], msg.Data()...)
	body := attempts[p.Attempt]
	if len(body) < p.Size {
		return nil
	}
	delete(c, key)
	if p.Failed {
		return &Failure{Stage: p.Stage, Index: p.Index, Message: string(body)}
	}
	return done(Outcome{Stage: p.Stage, Index: p.Index, Summary: body, CPU: p.CPU, NATSBytes: p.NATSBytes})
}
