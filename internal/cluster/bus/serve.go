package bus

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// A task that has lost sharedDeliveries workers may be what kills them, or may have run beside that. From
	// then on it has a worker to itself, and fails when it has lost maxStrikes more.
	sharedDeliveries, maxStrikes = 2, 3
	// A service tries a task that returns an error so many times, and more often if the cause may pass.
	usualTries, patientTries = 3, 10
	// maxPart is the most bytes of a summary in one message, and partRoom what is left for its header.
	maxPart   = 256 << 10
	partRoom  = 1 << 10
	pullPause = 250 * time.Millisecond
	// leastPullBeat is the least that the client takes. pullBuffer has room for a task behind the heartbeats that a stalled worker has missed.
	leastPullBeat, pullBuffer = 500 * time.Millisecond, 64
)

// Serve runs up to slots tasks at a time until ctx ends. Then it hands back
// those in progress, waits for their handlers, and returns nil. It returns an
// error if the connection is closed for good.
//
// What handle returns is the task's summary. An error or a panic fails the task.
// A service's worker has one more slot, which takes only express tasks.
func (b *Bus) Serve(ctx context.Context, slots int, handle func(context.Context, Task) ([]byte, error)) error {
	if slots < 1 {
		return fmt.Errorf("a worker cannot have %d slots", slots)
	}
	group, ctx := errgroup.WithContext(ctx)
	w := &worker{Bus: b, handle: handle, running: semaphore.NewWeighted(maxSlots)}
	for range slots {
		group.Go(func() error { return w.serveSlot(ctx, b.workers) })
	}
	if b.shared != nil {
		group.Go(func() error { return w.serveSlot(ctx, b.shared.express) })
	}
	return group.Wait()
}

// worker is one call of Serve.
type worker struct {
	*Bus
	handle func(context.Context, Task) ([]byte, error)
	// pulling is read-locked by each slot that is waiting for a task.
	pulling sync.RWMutex
	// running is shared by the tasks in progress, or held whole by one under suspicion.
	running *semaphore.Weighted
}

// awaitPulls returns when no slot is waiting for a task.
func (w *worker) awaitPulls() {
	w.pulling.Lock()
	defer w.pulling.Unlock()
}

// Beat is how often a worker and NATS show each other that they are alive.
func (b *Bus) Beat() time.Duration { return min(b.ackWait/6, requestTimeout) }

func (w *worker) pull(ctx context.Context, from jetstream.Consumer) (jetstream.Msg, error) {
	w.pulling.RLock()
	defer w.pulling.RUnlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	messages, err := from.Messages(jetstream.PullMaxMessages(pullBuffer), jetstream.StopAfter(1), jetstream.PullHeartbeat(max(w.Beat(), leastPullBeat)))
	if err != nil {
		return nil, err
	}
	defer messages.Stop()
	waiting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	reconnecting := w.js.Conn().StatusChanged(nats.RECONNECTING)
	defer w.js.Conn().RemoveStatusListener(reconnecting)
	go func() {
		select {
		case <-ctx.Done():
			// A task that is on its way has to arrive, or nobody would hand it back.
			messages.Drain()
			_ = Sleep(waiting, farewellTimeout)
		case <-reconnecting:
			// The client would ask again beside its first request, and might get two tasks.
		case <-waiting.Done():
		}
		cancel()
	}()
	return messages.Next(jetstream.NextContext(waiting))
}

func (w *worker) serveSlot(ctx context.Context, from jetstream.Consumer) error {
	for ctx.Err() == nil {
		msg, err := w.pull(ctx, from)
		switch {
		case err == nil:
			w.work(ctx, msg)
		case ctx.Err() != nil:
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
