// Package bus carries tasks, their outcomes and pages of fragments between a
// coordinator and its workers, over NATS JetStream.
package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"longpole/internal/cluster/streams"
	"longpole/internal/job"
)

// The subjects, each of which goes on with a job id.
const (
	taskSubjects    = "longpole.v1.task."
	expressSubjects = "longpole.v1.express."
	outcomeSubjects = "longpole.v1.outcome."
	pageSubjects    = "longpole.v1.page."
)

const (
	taskStream      = "LONGPOLE_V1_TASKS"
	outcomeStream   = "LONGPOLE_V1_OUTCOMES"
	pageStream      = "LONGPOLE_V1_PAGES"
	workersConsumer = "workers"
	expressConsumer = "express"

	// DefaultAckWait is how long a worker may be silent before its task goes to another.
	DefaultAckWait = 15 * time.Second
	// maxAge removes what a worker published after its job was forgotten.
	maxAge = 7 * 24 * time.Hour
	// maxSlots bounds the workers' free slots.
	maxSlots = 1 << 16
)

// Bus is one process's access to the streams. It is safe for concurrent use. Set its fields before using it.
type Bus struct {
	// Log receives the stacks of handlers that panic, and notes on trouble with NATS. It starts as zap's global logger.
	Log *zap.Logger
	// Observe, if set, is told of each task that Serve has run.
	Observe func(task Task, took time.Duration, err error)
	// Final lists the errors of a task that another try cannot fix.
	Final []error
	// Orphaned, if set, is called when a task has run on after its job ended, and so may have left blobs.
	Orphaned func(job string)
	// ServerDir is on the disk of the NATS server, if that runs in this process.
	ServerDir string

	js                     jetstream.JetStream
	tasks, outcomes, pages jetstream.Stream
	workers                jetstream.Consumer
	ackWait                time.Duration
	// shared is nil unless the bus is that of a service.
	shared *shared
	small  bool
}

// New creates the streams and the workers' consumer for a single job, unless they exist.
func New(ctx context.Context, nc *nats.Conn) (*Bus, error) {
	return newBus(ctx, nc, DefaultAckWait)
}

func newBus(ctx context.Context, nc *nats.Conn, ackWait time.Duration) (*Bus, error) {
	b, err := attach(ctx, nc, ensureStream)
	if err != nil {
		return nil, err
	}
	if b.workers, err = ensureConsumer(ctx, b.tasks, taskConsumer(workersConsumer, taskSubjects, ackWait)); err != nil {
		return nil, err
	}
	b.ackWait = b.workers.CachedInfo().Config.AckWait
	return b, nil
}

// A streamSource finds a stream, or makes it.
type streamSource func(context.Context, jetstream.JetStream, jetstream.StreamConfig) (jetstream.Stream, error)

func (source streamSource) open(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (stream jetstream.Stream, err error) {
	err = streams.Retry(ctx, func(ctx context.Context) (err error) {
		stream, err = source(ctx, js, config)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("opening the NATS stream %s: %w", config.Name, err)
	}
	return stream, nil
}

func attach(ctx context.Context, nc *nats.Conn, source streamSource) (*Bus, error) {
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	b := &Bus{Log: zap.L(), js: js}
	for stream, config := range map[*jetstream.Stream]jetstream.StreamConfig{
		&b.tasks:    {Name: taskStream, Subjects: []string{taskSubjects + ">", expressSubjects + ">"}, Retention: jetstream.WorkQueuePolicy},
		&b.outcomes: {Name: outcomeStream, Subjects: []string{outcomeSubjects + ">"}, MaxAge: maxAge},
		&b.pages:    {Name: pageStream, Subjects: []string{pageSubjects + ">"}, MaxAge: maxAge, AllowDirect: true},
	} {
		if *stream, err = source.open(ctx, js, config); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func taskConsumer(name, subjects string, ackWait time.Duration) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		Durable: name, FilterSubject: subjects + ">", AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
		MaxAckPending: -1, MaxWaiting: maxSlots,
	}
}

func ensureConsumer(ctx context.Context, stream jetstream.Stream, config jetstream.ConsumerConfig) (consumer jetstream.Consumer, err error) {
	err = streams.Retry(ctx, func(ctx context.Context) (err error) {
		if consumer, err = stream.Consumer(ctx, config.Durable); errors.Is(err, jetstream.ErrConsumerNotFound) {
			consumer, err = stream.CreateConsumer(ctx, config)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("creating the NATS consumer %s: %w", config.Durable, err)
	}
	return consumer, nil
}

// ensureStream finds a stream, or makes one with the smallest blocks. The server
// caches whole blocks, 8 MB each by default, and chooses their size from the
// limit that a stream starts with. So a stream starts tiny and then loses its
// limit, without which BenchmarkPages takes several times the memory.
func ensureStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Storage, config.Discard, config.MaxBytes = jetstream.FileStorage, jetstream.DiscardNew, streams.Tiny
	stream, err := js.CreateStream(ctx, config)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		stream, err = js.Stream(ctx, config.Name)
	}
	if err != nil || !streams.Unsized(stream) {
		return stream, err
	}
	return streams.Size(ctx, js, config)
}

// NewJobID returns twelve random lower-case letters and digits.
func NewJobID() string { return strings.ToLower(rand.Text()[:12]) }

// Withdraw removes a job's tasks. Workers drop those that they are running.
func (b *Bus) Withdraw(ctx context.Context, id string) error {
	if err := job.CheckID(id); err != nil {
		return err
	}
	return streams.Purge(ctx, b.tasks, "longpole.v1.*."+id+".>", b.ServerDir)
}

// Forget removes a job's tasks, outcomes and pages.
func (b *Bus) Forget(ctx context.Context, id string) error {
	if err := job.CheckID(id); err != nil {
		return err
	}
	err := errors.Join(
		b.Withdraw(ctx, id),
		streams.Purge(ctx, b.outcomes, outcomeSubjects+id+".>", b.ServerDir),
		streams.Purge(ctx, b.pages, pageSubjects+id, b.ServerDir))
	if err != nil {
		return fmt.Errorf("removing job %s from NATS: %w", id, err)
	}
	return nil
}

// publish returns once a stream has the message, which it may then have twice.
func (b *Bus) publish(ctx context.Context, msg *nats.Msg) (seq uint64, err error) {
	err = streams.Retry(ctx, func(ctx context.Context) error {
		ack, err := b.js.PublishMsg(ctx, msg)
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	if streams.Full(err) {
		err = fmt.Errorf("NATS cannot store more (%w); raise the limit that it names, or if its disk is full, use --scratch to name a directory with more room", err)
	}
	return seq, err
}

// each visits the messages on a subject from sequence *next on, and moves that past them. It asks the
// stream's leader for each, which, unlike a consumer, cannot lag and leaves nothing to clean up.
func each(ctx context.Context, stream jetstream.Stream, subject string, next *uint64, visit func(*jetstream.RawStreamMsg) error) error {
	for {
		var msg *jetstream.RawStreamMsg
		err := streams.Retry(ctx, func(ctx context.Context) (err error) {
			msg, err = stream.GetMsg(ctx, max(1, *next), jetstream.WithGetMsgSubject(subject))
			return err
		})
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err == nil {
			*next = msg.Sequence + 1
			err = visit(msg)
		}
		if err != nil {
			return err
		}
	}
}
