package bus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"longpole/internal/cluster/scratch"
	"longpole/internal/job"

	"longpole/internal/cluster/machine"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func state(t *testing.T, b *Bus, name string) jetstream.StreamState {
	t.Helper()
	stream, err := b.js.Stream(t.Context(), name)
	must(t, err)
	return stream.CachedInfo().State
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

func TestOverlappingRunsEachGetTheirOwnOutcomesOnce(t *testing.T) {
	b := start(t)
	serve(t, b, 3, func(_ context.Context, task Task) ([]byte, error) {
		return fmt.Append(nil, task.Job, task.Stage, task.Index), nil
	})
	runs := [][]Task{stage("a", "scan", 4200), append(stage("a", "sweep", 2), stage("a", "replay", 3)...), stage("b", "scan", 7)}
	var waits []func() ([]Outcome, error)
	for _, tasks := range runs {
		waits = append(waits, runAside(t.Context(), b, tasks))
	}
	for i, tasks := range runs {
		outcomes, err := waits[i]()
		must(t, err)
		got := map[taskKey]string{}
		for _, o := range outcomes {
			got[taskKey{o.Stage, o.Index}] = string(o.Summary)
		}
		if len(outcomes) != len(tasks) {
			t.Fatalf("%d outcomes of %d tasks", len(outcomes), len(tasks))
		}
		for _, task := range tasks {
			if summary := got[taskKey{task.Stage, task.Index}]; summary != fmt.Sprint(task.Job, task.Stage, task.Index) {
				t.Fatalf("task %v has the summary %q", task, summary)
			}
		}
	}
	eventually(t, "the queue is empty", func() bool { return state(t, b, taskStream).Msgs == 0 })
	eventually(t, "the runs' consumers are gone", func() bool { return state(t, b, outcomeStream).Consumers == 0 })
}

func TestSummariesOfAnySize(t *testing.T) {
	b := start(t)
	sizes := []int{0, 1, maxPart - 1, maxPart, maxPart + 1, 2 * maxPart, 3 << 20, 9<<20 + 5}
	serve(t, b, 4, func(_ context.Context, task Task) ([]byte, error) { return noise(sizes[task.Index]), nil })
	outcomes, err := runAside(t.Context(), b, stage("j", "s", len(sizes)))()
	if err != nil || len(outcomes) != len(sizes) {
		t.Fatalf("%d outcomes, %v", len(outcomes), err)
	}
	for _, o := range outcomes {
		if !bytes.Equal(o.Summary, noise(sizes[o.Index])) {
			t.Errorf("a summary of %d bytes came back changed, as %d", sizes[o.Index], len(o.Summary))
		}
	}
}

// The message is a promise to workers of other releases.
func TestTaskOnTheWire(t *testing.T) {
	b := start(t)
	runAside(t.Context(), b, []Task{{Job: "j", Stage: "scan", Index: 3, Orders: scratch.Range{Blob: "o", Offset: 4, Length: 5}}})
	msg, err := b.workers.Next()
	must(t, err)
	const want = `{"version":4,"job":"j","stage":"scan","index":3,"orders":{"blob":"o","offset":4,"length":5},"run":"`
	if msg.Subject() != "longpole.v1.task.j.scan" || !strings.HasPrefix(string(msg.Data()), want) {
		t.Errorf("got %s on %s", msg.Data(), msg.Subject())
	}
}

func TestCosts(t *testing.T) {
	b := start(t)
	const work, rest = 5 * time.Millisecond, 200 * time.Millisecond
	serve(t, b, 1, func(ctx context.Context, task Task) ([]byte, error) {
		for began := machine.ThreadCPU(); machine.ThreadCPU()-began < work; {
			continue
		}
		time.Sleep(rest)
		_, err := b.PutPage(ctx, task.Job, noise(50_000))
		return noise(7000), err
	})
	outcomes, err := runAside(t.Context(), b, stage("j", "s", 1))()
	must(t, err)
	if o := outcomes[0]; o.CPU < work || o.CPU >= rest || o.NATSBytes <= 57_000 || o.NATSBytes > 57_200 {
		t.Errorf("got %v of CPU and %d bytes", o.CPU, o.NATSBytes)
	}
}

func TestFailures(t *testing.T) {
	b := start(t)
	core, logs := observer.New(zap.ErrorLevel)
	b.Log = zap.New(core)
	text := "cannot read \"<a>\xff\r\n.evt\": " + strings.Repeat("é", 1<<20)
	serve(t, b, 1, func(_ context.Context, task Task) ([]byte, error) {
		switch task.Stage {
		case "error":
			return nil, errors.New(text)
		case "panic":
			panic("out of range")
		}
		return nil, nil
	})

	err := b.Run(t.Context(), append(stage("j", "fine", 2), Task{Job: "j", Stage: "error", Index: 9}), ignore)
	if f, ok := errors.AsType[*Failure](err); !ok || err.Error() != text || f.Stage != "error" || f.Index != 9 {
		t.Errorf("a handler's error came back as %.80v", err)
	}
	wantError(t, b.Run(t.Context(), stage("j", "panic", 1), ignore), "out of range")
	if all := logs.All(); len(all) != 1 || !strings.Contains(fmt.Sprint(all[0].ContextMap()["stack"]), "TestFailures") {
		t.Errorf("the log lacks the handler's stack: %v", all)
	}
	refusal := errors.New("refused")
	if err := b.Run(t.Context(), stage("j", "fine", 2), func(Outcome) error { return refusal }); !errors.Is(err, refusal) {
		t.Errorf("done's error came back as %v", err)
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := start(t).Run(ctx, stage("j", "s", 1), ignore); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestNamesThatWouldChangeASubjectAreRefused(t *testing.T) {
	b := start(t)
	must(t, job.CheckID(NewJobID()))
	for _, name := range []string{"", "*", ">", "a.b", "a b", "a\n", "../a", strings.Repeat("a", 65)} {
		_, err := b.PutPage(t.Context(), name, nil)
		wantError(t, err, "not a job id")
		wantError(t, b.Forget(t.Context(), name), "not a job id")
		wantError(t, b.Run(t.Context(), stage(name, "s", 1), ignore), "not a job id")
		wantError(t, b.Run(t.Context(), stage("j", name, 1), ignore), "stage")
	}
	wantError(t, b.Run(t.Context(), append(stage("j", "s", 1), stage("j", "s", 1)...), ignore), "repeated")
	wantError(t, b.Run(t.Context(), append(stage("j", "s", 1), stage("k", "t", 1)...), ignore), "not of job j")
	if n := state(t, b, taskStream).Msgs; n != 0 {
		t.Errorf("%d tasks were queued", n)
	}
}

func TestPagesStayUntilTheirJobIsForgotten(t *testing.T) {
	b := start(t)
	stop := serve(t, b, 1, nothing)
	must(t, b.Run(t.Context(), stage("a", "s", 3), ignore))
	stop()
	seqs := map[int]uint64{}
	for i, size := range []int{0, 256 << 10, 100, 200 << 10, 70_000, 1} {
		seq, err := b.PutPage(t.Context(), []string{"a", "ab"}[i%2], noise(size))
		must(t, err)
		seqs[size] = seq
	}
	for size, seq := range seqs {
		if page, err := b.Page(t.Context(), seq); err != nil || !bytes.Equal(page, noise(size)) {
			t.Errorf("a page of %d bytes came back as %d: %v", size, len(page), err)
		}
	}
	_, err := b.PutPage(t.Context(), "a", noise(2<<20))
	wantError(t, err, "maximum payload")

	must(t, b.Forget(t.Context(), "a"))
	_, err = b.Page(t.Context(), seqs[100])
	wantError(t, err, "not found")
	for name, want := range map[string]uint64{taskStream: 0, outcomeStream: 0, pageStream: 3} {
		if got := state(t, b, name).Msgs; got != want {
			t.Errorf("%s has %d messages, want %d", name, got, want)
		}
	}
}

func TestFullStreamFailsTheTaskAndKeepsItsSettings(t *testing.T) {
	e := embed(t)
	b := join(t, e, DefaultAckWait)
	config := b.outcomes.CachedInfo().Config
	config.MaxBytes = 200_000
	_, err := b.js.UpdateStream(t.Context(), config)
	must(t, err)
	serve(t, join(t, e, DefaultAckWait), 1, func(context.Context, Task) ([]byte, error) { return noise(1 << 20), nil })
	wantError(t, b.Run(t.Context(), stage("j", "s", 1), ignore), "--scratch")
}

func TestEmbeddedOpensNoPort(t *testing.T) {
	if s := embed(t).server; s.Addr() != nil || s.MonitorAddr() != nil || s.ClusterAddr() != nil {
		t.Error("the server listens")
	}
}

func TestEmbeddedNamesAnUnusableDirectory(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	_, err := StartEmbedded(file, zap.NewNop())
	wantError(t, err, file)
}
