package bus

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

// shortAckWait lets tests see a silent worker's task go to another.
const shortAckWait = 200 * time.Millisecond

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func embed(t testing.TB) *Embedded {
	t.Helper()
	e, err := StartEmbedded(t.TempDir(), zap.NewNop())
	must(t, err)
	t.Cleanup(e.Close)
	return e
}

// join makes a Bus with a connection of its own.
func join(t testing.TB, e *Embedded, ackWait time.Duration) *Bus {
	t.Helper()
	nc, err := nats.Connect("", nats.InProcessServer(e.server))
	must(t, err)
	t.Cleanup(nc.Close)
	b, err := newBus(t.Context(), nc, ackWait)
	must(t, err)
	return b
}

func start(t testing.TB) *Bus {
	t.Helper()
	b, err := New(t.Context(), embed(t).Conn())
	must(t, err)
	return b
}

// serve runs a worker until stop is called or the test ends.
func serve(t testing.TB, b *Bus, slots int, handle func(context.Context, Task) ([]byte, error)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := b.Serve(ctx, slots, handle); err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func stage(job, name string, n int) []Task {
	tasks := make([]Task, n)
	for i := range tasks {
		tasks[i] = Task{Job: job, Stage: name, Index: i}
	}
	return tasks
}

func ignore(Outcome) error { return nil }

// runAside starts a Run, and returns a function that waits for it.
func runAside(ctx context.Context, b *Bus, tasks []Task) (wait func() ([]Outcome, error)) {
	var outcomes []Outcome
	ended := make(chan error, 1)
	go func() {
		ended <- b.Run(ctx, tasks, func(o Outcome) error { outcomes = append(outcomes, o); return nil })
	}()
	return func() ([]Outcome, error) { err := <-ended; return outcomes, err }
}
