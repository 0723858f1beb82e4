// Package bus carries tasks, their outcomes and pages of fragments between a
// coordinator and its workers, over NATS JetStream.
package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"longpole/internal/job"
)

// The subjects, each of which goes on with a job id.
const (
	taskSubjects    = "longpole.v1.task."
	outcomeSubjects = "longpole.v1.outcome."
	pageSubjects    = "longpole.v1.page."
)

const (
	taskStream      = "LONGPOLE_V1_TASKS"
	outcomeStream   = "LONGPOLE_V1_OUTCOMES"
	pageStream      = "LONGPOLE_V1_PAGES"
	workersConsumer = "workers"

	// defaultAckWait is how long a worker may be silent before its task goes to another.
	defaultAckWait = 15 * time.Second
	// maxAge removes what a worker published after its job was forgotten.
	maxAge = 7 * 24 * time.Hour
	// maxClients bounds both the workers' free slots and the Runs in progress.
	maxClients = 1 << 16

	requestTimeout = 5 * time.Second
	// farewellTimeout keeps an absent server from delaying an exit.
	farewellTimeout = 500 * time.Millisecond
	// patience is how long a request is repeated while NATS is away or overloaded.
	patience = 2 * time.Minute
)

// Bus is one process's access to the streams. It is safe for concurrent use.
type Bus struct {
	// Log receives the stacks of handlers that panic, and notes on trouble with
	// NATS. It starts as zap's global logger; change it before using the Bus.
	Log *zap.Logger

	js                     jetstream.JetStream
	tasks, outcomes, pages jetstream.Stream
	workers                jetstream.Consumer
	ackWait                time.Duration
}

// New creates the streams and the workers' consumer, unless they exist: an operator's settings are kept.
func New(ctx context.Context, nc *nats.Conn) (*Bus, error) {
	return newBus(ctx, nc, defaultAckWait)
}

func newBus(ctx context.Context, nc *nats.Conn, ackWait time.Duration) (*Bus, error) {
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	b := &Bus{Log: zap.L(), js: js}
	for stream, config := range map[*jetstream.Stream]jetstream.StreamConfig{
		&b.tasks:    {Name: taskStream, Subjects: []string{taskSubjects + ">"}, Retention: jetstream.WorkQueuePolicy},
		&b.outcomes: {Name: outcomeStream, Subjects: []string{outcomeSubjects + ">"}, MaxAge: maxAge, MaxConsumers: maxClients},
		&b.pages:    {Name: pageStream, Subjects: []string{pageSubjects + ">"}, MaxAge: maxAge, AllowDirect: true},
	} {
		err := retry(ctx, func(ctx context.Context) (err error) {
			*stream, err = ensureStream(ctx, js, config)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("creating the NATS stream %s: %w", config.Name, err)
		}
	}
	err = retry(ctx, func(ctx context.Context) (err error) {
		if b.workers, err = b.tasks.Consumer(ctx, workersConsumer); errors.Is(err, jetstream.ErrConsumerNotFound) {
			b.workers, err = b.tasks.CreateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: workersConsumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
				MaxAckPending: -1, MaxWaiting: maxClients,
			})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("creating the workers' NATS consumer: %w", err)
	}
	b.ackWait = b.workers.CachedInfo().Config.AckWait
	return b, nil
}

// ensureStream finds a stream, or makes one with the smallest blocks. The server
// caches whole blocks, 8 MB each by default, and chooses their size from the
// limit that a stream starts with. So a stream starts tiny and then loses its
// limit, without which BenchmarkPages takes several times the memory.
func ensureStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	const tiny = 100_000
	config.Storage, config.Discard, config.MaxBytes = jetstream.FileStorage, jetstream.DiscardNew, tiny
	stream, err := js.CreateStream(ctx, config)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		stream, err = js.Stream(ctx, config.Name)
	}
	if err != nil || stream.CachedInfo().Config.MaxBytes != tiny {
		return stream, err
	}
	config.MaxBytes = -1
	return js.UpdateStream(ctx, config)
}

// NewJobID returns twelve random lower-case letters and digits.
func NewJobID() string { return strings.ToLower(rand.Text()[:12]) }

// Forget removes a job's tasks, outcomes and pages. Workers drop those of its tasks that they are running.
func (b *Bus) Forget(ctx context.Context, id string) error {
	if err := job.CheckID(id); err != nil {
		return err
	}
	purge := func(stream jetstream.Stream, subject string) error {
		return retry(ctx, func(ctx context.Context) error { return stream.Purge(ctx, jetstream.WithPurgeSubject(subject)) })
	}
	err := errors.Join(purge(b.tasks, taskSubjects+id+".>"), purge(b.outcomes, outcomeSubjects+id+".>"), purge(b.pages, pageSubjects+id))
	if err != nil {
		return fmt.Errorf("removing job %s from NATS: %w", id, err)
	}
	return nil
}

// publish returns once a stream has the message, which it may then have twice.
func (b *Bus) publish(ctx context.Context, msg *nats.Msg) (seq uint64, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		ack, err := b.js.PublishMsg(ctx, msg)
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	if hasCode(err, codeNoResources, codeStoreFailed) {
		err = fmt.Errorf("NATS cannot store more (%w); if its disk is full, use --scratch to name a directory with more room", err)
	}
	return seq, err
}

// retry repeats a request, with growing pauses, while its failure may pass.
func retry(ctx context.Context, request func(context.Context) error) error {
	var waited time.Duration
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		started := time.Now()
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := request(attempt)
		cancel()
		// Time for which the process was suspended does not count.
		waited += min(time.Since(started), requestTimeout) + pause
		if err == nil || !transient(err) || waited > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// JetStream's error codes that the client has no names for.
const (
	codeUnavailable     jetstream.ErrorCode = 10008
	codeNoResources     jetstream.ErrorCode = 10023
	codeStoreFailed     jetstream.ErrorCode = 10077
	codeTooManyRequests jetstream.ErrorCode = 10167
)

func transient(err error) bool {
	for _, passing := range []error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, jetstream.ErrNoStreamResponse,
	} {
		if errors.Is(err, passing) {
			return true
		}
	}
	return hasCode(err, codeUnavailable, codeTooManyRequests)
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}
