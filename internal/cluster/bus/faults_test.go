package bus

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

// blocked is a handler that says when it starts, and then runs until it is stopped.
func blocked(started chan<- struct{}) func(context.Context, Task) ([]byte, error) {
	return func(ctx context.Context, _ Task) ([]byte, error) {
		started <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}
}

func answer(context.Context, Task) ([]byte, error) { return []byte("answer"), nil }

func wantAnswer(t *testing.T, wait func() ([]Outcome, error)) {
	t.Helper()
	if outcomes, err := wait(); err != nil || len(outcomes) != 1 || string(outcomes[0].Summary) != "answer" {
		t.Fatalf("got %v, %v", outcomes, err)
	}
}

// fatalDeaths is how many workers a task may lose before it is given up.
const fatalDeaths = sharedDeliveries + maxStrikes

func TestLongTaskRunsOnce(t *testing.T) {
	const ackWait = 3 * shortAckWait
	b := join(t, embed(t), ackWait)
	var calls atomic.Int32
	serve(t, b, 2, func(ctx context.Context, task Task) ([]byte, error) {
		calls.Add(1)
		time.Sleep(2 * ackWait)
		return answer(ctx, task)
	})
	wantAnswer(t, runAside(t.Context(), b, stage("j", "s", 1)))
	if calls.Load() != 1 {
		t.Errorf("the task ran %d times", calls.Load())
	}
}

func TestStoppedWorkersHandTheirTasksBack(t *testing.T) {
	// Redelivery cannot help within the test.
	b := join(t, embed(t), time.Hour)
	wait := runAside(t.Context(), b, stage("j", "s", 1))
	for range 10 * fatalDeaths {
		started := make(chan struct{})
		stop := serve(t, b, 3, blocked(started))
		<-started
		stop()
	}
	serve(t, b, 1, answer)
	wantAnswer(t, wait)
}

func TestTaskOnItsWayToAStoppingWorkerIsHandedBack(t *testing.T) {
	e := embed(t)
	b, leaving := join(t, e, time.Hour), join(t, e, time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	wait := runAside(ctx, b, stage("j", "s", 1))
	for pause := range 200 {
		stop := serve(t, leaving, 1, blocked(make(chan struct{}, 1)))
		time.Sleep(time.Duration(pause) * 2 * time.Microsecond)
		stop()
	}
	serve(t, b, 1, answer)
	wantAnswer(t, wait)
}

func TestTaskIsHandedBackBeforeItsHandlerReturns(t *testing.T) {
	b := join(t, embed(t), time.Hour)
	wait := runAside(t.Context(), b, stage("j", "s", 1))
	started, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	stop := serve(t, b, 1, func(context.Context, Task) ([]byte, error) { close(started); <-release; return nil, nil })
	<-started
	go stop()
	serve(t, b, 1, answer)
	wantAnswer(t, wait)
}

func TestWorkersThatDie(t *testing.T) {
	for _, deaths := range []int{fatalDeaths - 1, fatalDeaths} {
		e := embed(t)
		b := join(t, e, shortAckWait)
		wait := runAside(t.Context(), b, stage("j", "s", 1))
		for range deaths {
			doomed := join(t, e, shortAckWait)
			wantError(t, doomed.Serve(t.Context(), 1, func(context.Context, Task) ([]byte, error) {
				doomed.js.Conn().Close()
				return nil, nil
			}), "closed")
		}
		serve(t, b, 1, answer)
		if deaths < fatalDeaths {
			wantAnswer(t, wait)
		} else {
			_, err := wait()
			wantError(t, err, "worker died")
		}
	}
}

func TestRepeatedAndInterleavedPartsGiveOneOutcome(t *testing.T) {
	b := start(t)
	wait := runAside(t.Context(), b, stage("j", "s", 2))
	msg, err := b.workers.Next()
	must(t, err)
	var task taskMessage
	must(t, json.Unmarshal(msg.Data(), &task))
	for _, p := range []struct {
		index   int
		attempt string
		offset  int
		body    string
	}{{0, "x", 0, "XX"}, {0, "y", 0, "ab"}, {0, "y", 0, "ab"}, {0, "y", 2, "cd"}, {0, "x", 2, "XX"}, {0, "z", 0, "ZZZZ"}, {1, "w", 0, "efgh"}} {
		out, err := part{Version: version, Stage: "s", Index: p.index, Attempt: p.attempt, Offset: p.offset, Size: 4}.
			message(task.outcomeSubject(), []byte(p.body))
		must(t, err)
		_, err = b.publish(t.Context(), out)
		must(t, err)
	}
	outcomes, err := wait()
	if err != nil || len(outcomes) != 2 || string(outcomes[0].Summary) != "abcd" || string(outcomes[1].Summary) != "efgh" {
		t.Errorf("got %v, %v", outcomes, err)
	}
}

func TestForgetStopsRunningTasksAndLeavesNothing(t *testing.T) {
	b := join(t, embed(t), 3*shortAckWait)
	started := make(chan struct{})
	serve(t, b, 1, func(ctx context.Context, task Task) ([]byte, error) {
		if task.Job == "next" {
			return answer(ctx, task)
		}
		return blocked(started)(ctx, task)
	})
	runAside(t.Context(), b, stage("j", "s", 5))
	<-started
	eventually(t, "all tasks are queued", func() bool { return state(t, b, taskStream).Msgs == 5 })
	must(t, b.Forget(t.Context(), "j"))
	wantAnswer(t, runAside(t.Context(), b, stage("next", "s", 1)))
	// An outcome is heard before it is stored.
	eventually(t, "an outcome is stored", func() bool { return state(t, b, outcomeStream).Msgs > 0 })
	if n := state(t, b, outcomeStream).Msgs; n != 1 {
		t.Errorf("%d outcomes are stored, want only the next job's", n)
	}
}

func TestForeignTasksBlockNothing(t *testing.T) {
	b := start(t)
	for _, data := range []string{"", "{", `{"version":4,"job":">","stage":"s","run":"r"}`, `{"version":99,"job":"j","stage":"s","run":"r"}`} {
		_, err := b.js.Publish(t.Context(), taskSubjects+"j.s", []byte(data))
		must(t, err)
	}
	serve(t, b, 1, answer)
	wantAnswer(t, runAside(t.Context(), b, stage("j", "s", 1)))
	eventually(t, "the queue is empty", func() bool { return state(t, b, taskStream).Msgs == 0 })
	refusal, err := b.outcomes.GetLastMsgForSubject(t.Context(), outcomeSubjects+"j.r")
	must(t, err)
	wantError(t, errors.New(string(refusal.Data)), "version 99")
}

func TestServeEndsWhenItsConnectionDoes(t *testing.T) {
	b := join(t, embed(t), shortAckWait)
	time.AfterFunc(20*time.Millisecond, b.js.Conn().Close)
	if err := b.Serve(t.Context(), 2, answer); !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("got %v", err)
	}
}

// currentServer connects to whichever server is running now.
type currentServer struct{ atomic.Pointer[Embedded] }

func (c *currentServer) InProcessConn() (net.Conn, error) { return c.Load().server.InProcessConn() }

func TestRunOutlivesARestartOfNATS(t *testing.T) {
	dir := t.TempDir()
	var current currentServer
	boot := func() {
		e, err := StartEmbedded(dir, zap.NewNop())
		must(t, err)
		t.Cleanup(e.Close)
		current.Store(e)
	}
	boot()
	nc, err := nats.Connect("", nats.InProcessServer(&current),
		nats.MaxReconnects(-1), nats.ReconnectWait(5*time.Millisecond), nats.ReconnectJitter(0, 0))
	must(t, err)
	t.Cleanup(nc.Close)
	b, err := newBus(t.Context(), nc, 3*shortAckWait)
	must(t, err)
	stop := serve(t, b, 2, func(context.Context, Task) ([]byte, error) { time.Sleep(2 * time.Millisecond); return nil, nil })
	defer stop()

	const tasks = 100
	done := map[int]int{}
	must(t, b.Run(t.Context(), stage("j", "s", tasks), func(o Outcome) error {
		if done[o.Index]++; len(done) == 10 {
			current.Load().conn.Close()
			current.Load().Close()
			boot()
		}
		return nil
	}))
	for i := range tasks {
		if done[i] != 1 {
			t.Errorf("task %d had %d outcomes", i, done[i])
		}
	}
}

func TestLeaderReplacesALostConsumer(t *testing.T) {
	b, err := Lead(t.Context(), embed(t).Conn(), 1, Settings{AckWait: 3 * shortAckWait}, zap.NewNop())
	must(t, err)
	must(t, b.tasks.DeleteConsumer(t.Context(), workersConsumer))
	serve(t, b, 1, answer)
	wantAnswer(t, runAside(t.Context(), b, stage("j", "s", 1)))
}
