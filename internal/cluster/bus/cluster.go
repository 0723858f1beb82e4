package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/streams"
)

const (
	settingsSubject = "longpole.v1.settings"
	workerSubject   = "longpole.v1.worker"
	rollCallSubject = "longpole.v1.rollcall"
	// unusedSubject is in no stream.
	unusedSubject = "longpole.v1.unused"
	// liveToken ends the subject of the outcome that says that a job has not been forgotten.
	liveToken = ".live"

	minWindow = 4
	// missedBeats is how long a silent worker is still counted on.
	missedBeats = 6
	// missedChecks is how often in a row a stream must fail to answer before it counts as stuck.
	missedChecks = 3
)

// shared is what a bus has only in a service, where many jobs share workers that come and go.
type shared struct {
	jobs    jetstream.Stream
	express jetstream.Consumer
	// largeRuns counts the Runs in progress of jobs that are not small.
	largeRuns atomic.Int64
	// unanswered counts the calls of CheckStreams in a row that have timed out.
	unanswered atomic.Int64

	mutex   sync.Mutex
	present map[string]Presence
	silence time.Duration
}

// Settings is what workers learn from the cluster.
type Settings struct {
	Scratch     string        `json:"scratch"`
	TraceRoots  []string      `json:"trace_roots"`
	MaxUnpacked int64         `json:"max_unpacked"`
	AckWait     time.Duration `json:"ack_wait_ns"`
}

// Lead sets up the streams of a service, and publishes its settings. Only the holder of the lease may call it.
// It keeps the limits that an operator gave a stream, and never lowers its replicas. It counts workers and tends the streams until ctx ends.
func Lead(ctx context.Context, nc *nats.Conn, replicas int, settings Settings, log *zap.Logger) (*Bus, error) {
	b, err := attachShared(ctx, nc, replicated(replicas), settings.AckWait)
	if err != nil {
		return nil, err
	}
	b.Log = log
	for _, consumer := range []jetstream.Consumer{b.workers, b.shared.express} {
		if config := consumer.CachedInfo().Config; config.AckWait != settings.AckWait {
			config.AckWait = settings.AckWait
			if _, err := b.tasks.UpdateConsumer(ctx, config); err != nil {
				return nil, fmt.Errorf("changing the NATS consumer %s: %w", config.Durable, err)
			}
		}
	}
	if err := b.store(ctx, settingsSubject, settings); err != nil {
		return nil, err
	}
	if err := subscribe(ctx, nc, workerSubject, "", b.shared.note); err != nil {
		return nil, err
	}
	go b.repairConsumer(ctx, b.tasks, taskConsumer(workersConsumer, taskSubjects, settings.AckWait))
	go b.repairConsumer(ctx, b.tasks, taskConsumer(expressConsumer, expressSubjects, settings.AckWait))
	go b.tendJobs(ctx)
	return b, nc.Publish(rollCallSubject, nil)
}

// Join attaches a worker to a service that has the given settings. It creates nothing.
func Join(ctx context.Context, nc *nats.Conn, settings Settings) (*Bus, error) {
	return attachShared(ctx, nc, func(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
		return js.Stream(ctx, config.Name)
	}, settings.AckWait)
}

// ReadSettings returns what the latest leader has published.
func ReadSettings(ctx context.Context, nc *nats.Conn) (settings Settings, err error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return settings, err
	}
	stream, err := js.Stream(ctx, jobStream)
	var msg *jetstream.RawStreamMsg
	if err == nil {
		msg, err = stream.GetLastMsgForSubject(ctx, settingsSubject)
	}
	if isAny(err, jetstream.ErrStreamNotFound, jetstream.ErrMsgNotFound) {
		return settings, errors.New("no coordinator has set up this NATS yet")
	} else if err != nil {
		return settings, err
	}
	return settings, json.Unmarshal(msg.Data, &settings)
}

func replicated(replicas int) streamSource {
	return func(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
		// A direct read may come from a replica that lags.
		config.Replicas, config.AllowDirect = replicas, config.AllowDirect && replicas == 1
		stream, err := js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) || (err == nil && streams.Unsized(stream)) {
			return ensureStream(ctx, js, config)
		}
		if err != nil || stream.CachedInfo().Config.Replicas >= replicas {
			return stream, err
		}
		config = stream.CachedInfo().Config
		config.Replicas, config.AllowDirect = replicas, false
		return js.UpdateStream(ctx, config)
	}
}

func attachShared(ctx context.Context, nc *nats.Conn, source streamSource, ackWait time.Duration) (*Bus, error) {
	b, err := attach(ctx, nc, source)
	if err != nil {
		return nil, err
	}
	b.ackWait = ackWait
	b.shared = &shared{present: map[string]Presence{}, silence: missedBeats * b.Beat()}
	jobs := jetstream.StreamConfig{Name: jobStream, Subjects: []string{jobSubjects + ">", settingsSubject}, MaxMsgsPerSubject: 1}
	if b.shared.jobs, err = source.open(ctx, b.js, jobs); err != nil {
		return nil, err
	}
	if b.workers, err = ensureConsumer(ctx, b.tasks, taskConsumer(workersConsumer, taskSubjects, ackWait)); err != nil {
		return nil, err
	}
	b.shared.express, err = ensureConsumer(ctx, b.tasks, taskConsumer(expressConsumer, expressSubjects, ackWait))
	return b, err
}

// subscribe handles messages, one at a time, until ctx ends.
func subscribe(ctx context.Context, nc *nats.Conn, subject, queue string, handle nats.MsgHandler) error {
	sub, err := nc.QueueSubscribe(subject, queue, handle)
	if err != nil {
		return fmt.Errorf("listening on %s: %w", subject, err)
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	return nil
}

// ForSmallJob returns a bus whose tasks need not wait for those of large jobs.
func (b *Bus) ForSmallJob() *Bus {
	small := *b
	small.small = true
	return &small
}

// Presence is what a worker says of itself at every beat.
type Presence struct {
	ID string `json:"id"`
	// Slots is 0 when it leaves.
	Slots      int   `json:"slots"`
	TaskMemory int64 `json:"task_memory"`
	// Memory is the worker's whole budget, or 0 if it has none.
	Memory int64 `json:"memory,omitempty"`
	heard  time.Time
}

// Announce tells the leader of a worker until ctx ends.
func (b *Bus) Announce(ctx context.Context, slots int, taskMemory, memory int64) error {
	nc, id := b.js.Conn(), NewJobID()
	say := func(slots int) {
		data, _ := json.Marshal(Presence{ID: id, Slots: slots, TaskMemory: taskMemory, Memory: memory}) // It has only plain fields.
		_ = nc.Publish(workerSubject, data)                                                             // The next beat makes up for it.
	}
	if err := subscribe(ctx, nc, rollCallSubject, "", func(*nats.Msg) { say(slots) }); err != nil {
		return err
	}
	for say(slots); Sleep(ctx, b.Beat()) == nil; {
		say(slots)
	}
	say(0)
	return nil
}

func (s *shared) note(msg *nats.Msg) {
	p := Presence{heard: time.Now()}
	if json.Unmarshal(msg.Data, &p) == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.present[p.ID] = p
	}
}

// Capacity sums up the workers that are present. TaskMemory is the least that any has, or 0 without workers.
type Capacity struct {
	Workers, Slots int
	TaskMemory     int64
	// Budget is the least that any has, or zero if none has one.
	Budget machine.Budget
}

// Capacity counts the workers that the leader has lately heard from.
func (b *Bus) Capacity() Capacity { return b.shared.capacity() }

func (s *shared) capacity() (capacity Capacity) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.DeleteFunc(s.present, func(_ string, p Presence) bool { return p.Slots <= 0 || time.Since(p.heard) > s.silence })
	for _, p := range s.present {
		if capacity.Workers == 0 || p.TaskMemory < capacity.TaskMemory {
			capacity.TaskMemory = p.TaskMemory
		}
		if p.Memory > 0 {
			capacity.Budget = capacity.Budget.Lesser(machine.Share(p.Memory, p.Slots, 0))
		}
		capacity.Workers, capacity.Slots = capacity.Workers+1, capacity.Slots+p.Slots
	}
	return capacity
}

// window is how many tasks a Run may have out. Another job's task then waits for at most two rounds
// of them, while an autoscaler that sees twice the work that there are slots keeps adding workers.
func (s *shared) window() int { return max(minWindow, 2*s.capacity().Slots) }

// Begin marks a job as alive until it is forgotten.
func (b *Bus) Begin(ctx context.Context, id string) error {
	_, err := b.publish(ctx, &nats.Msg{Subject: outcomeSubjects + id + liveToken})
	return err
}

// Over reports whether a service's job is known to have been forgotten.
func (b *Bus) Over(ctx context.Context, id string) bool {
	if b.shared == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	_, err := b.outcomes.GetLastMsgForSubject(ctx, outcomeSubjects+id+liveToken)
	return errors.Is(err, jetstream.ErrMsgNotFound)
}

// Remembered returns the jobs that have tasks, outcomes or pages.
func (b *Bus) Remembered(ctx context.Context) (map[string]bool, error) {
	jobs := map[string]bool{}
	for _, name := range []string{taskStream, outcomeStream, pageStream} {
		stream, err := b.js.Stream(ctx, name) // Info would write to a handle that others are reading.
		if err != nil {
			return nil, err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
		if err != nil {
			return nil, err
		}
		for subject := range info.State.Subjects {
			jobs[strings.Split(subject, ".")[3]] = true
		}
	}
	return jobs, nil
}

func (b *Bus) store(ctx context.Context, subject string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = b.publish(ctx, &nats.Msg{Subject: subject, Data: data})
	}
	return err
}

// errStreamFailed matches what NATS answers with when a stream's store returns an error.
var errStreamFailed = &jetstream.APIError{ErrorCode: 10051}

// CheckStreams returns an error if a stream takes no more messages or is stuck, as after its disk has been full.
// NATS gives no answer to a message that it cannot store, but does to a purge, even of nothing.
func (b *Bus) CheckStreams(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, stream := range []jetstream.Stream{b.shared.jobs, b.tasks, b.outcomes, b.pages} {
		config := stream.CachedInfo().Config
		if config.Replicas > 1 {
			continue // Another server takes over.
		}
		switch err := stream.Purge(ctx, jetstream.WithPurgeSubject(unusedSubject)); {
		case errors.Is(err, errStreamFailed):
			return fmt.Errorf("NATS cannot write its stream %s until it is restarted: %w", config.Name, err)
		case errors.Is(err, context.DeadlineExceeded) && b.js.Conn().IsConnected():
			if b.shared.unanswered.Add(1) < missedChecks {
				return nil
			}
			return fmt.Errorf("NATS does not answer for its stream %s, and may need a restart", config.Name)
		}
	}
	b.shared.unanswered.Store(0)
	return nil
}
