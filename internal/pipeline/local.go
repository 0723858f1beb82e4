package pipeline

import (
	"context"
	"math"
	"os"
	"sync"

	"longpole/internal/analysis"
	"longpole/internal/analysis/exchange"
	"longpole/internal/cluster/scratch"
	"longpole/internal/source"
	"longpole/internal/trace"
)

// NewLocalJob returns a job whose tasks run where they are handed out, with no bus and no files. That suits what is
// small: a window of a running program, or a test. Shards are contiguous, and a task's tables spill beyond memory bytes.
func NewLocalJob(tr trace.Trace, shards int, memory int64) *Job {
	env := TaskEnv{Scratch: scratch.NewMemory(math.MaxInt64, nil), TempDir: os.TempDir(), Memory: memory}
	workers := &localWorkers{}
	workers.runner = Runner{TaskEnv: env, PutPage: workers.putPage, Open: func(context.Context, source.Location) (trace.Trace, error) { return tr, nil }}
	j := &Job{TaskEnv: env, ID: "local", Workers: workers, Defs: tr.Definitions()}
	j.Settings = Settings{Shards: shards, ShardOf: make([]int32, len(j.Defs.Processes)), Scope: analysis.WholeRun}
	for rank := range j.ShardOf {
		j.ShardOf[rank] = int32(rank * shards / len(j.ShardOf))
	}
	return j
}

type localWorkers struct {
	runner Runner
	// mutex lets one task run at a time, as a small trace's reader need not allow more.
	mutex sync.Mutex
	pages [][]byte
}

func (w *localWorkers) Run(ctx context.Context, tasks []Assignment, done func(Outcome) error) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, t := range tasks {
		reply, err := w.runner.Run(ctx, t, exchange.Alone{})
		if err == nil {
			err = done(Outcome{Index: t.Index, Answer: reply})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *localWorkers) RunTogether(ctx context.Context, tasks []Assignment, _ exchange.Terms, done func(Outcome) error) error {
	return w.Run(ctx, tasks[:1], done)
}

func (w *localWorkers) putPage(_ context.Context, _ string, page []byte) (uint64, error) {
	w.pages = append(w.pages, page)
	return uint64(len(w.pages) - 1), nil
}

func (w *localWorkers) Page(_ context.Context, number uint64) ([]byte, error) {
	return w.pages[number], nil
}
