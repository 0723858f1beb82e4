package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"longpole/internal/analysis"
	"longpole/internal/analysis/exchange"
	"longpole/internal/analysis/scan"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Workers runs a job's tasks somewhere.
type Workers interface {
	// Run returns once each task has answered, and reports its first answer. It calls done on the caller's goroutine.
	Run(ctx context.Context, tasks []Assignment, done func(Outcome) error) error
	// RunTogether is Run for as many of the tasks as can run at once. They are all alike, and their outcomes are numbered from 0.
	RunTogether(ctx context.Context, tasks []Assignment, terms exchange.Terms, done func(Outcome) error) error
	// Page fetches what a task has given to Runner.PutPage.
	Page(ctx context.Context, number uint64) ([]byte, error)
}

// Outcome is a task's encoded answer, and what it cost.
type Outcome struct {
	Index     int
	Answer    []byte
	CPU       time.Duration
	NATSBytes int64
}

// Job is the coordinator's side of one job: it hands out tasks, and routes their tables.
type Job struct {
	TaskEnv
	ID      string
	Workers Workers
	// Checkpoints is nil unless another coordinator may have to finish the job.
	Checkpoints *Checkpoints
	// Progress and StageDone may be nil. Neither is called twice at once.
	Progress  func(job.Progress)
	StageDone func(result.StageCost)

	// Stores is set if the job will commit its tables.
	Stores bool

	Defs *trace.Definitions
	// Settings reaches the tasks through Publish.
	Settings
	Layout    *analysis.Layout
	PathLimit scan.PathLimit
	// Tree is nil until scan has run.
	Tree result.CallTree
	Found
	// FewestTogether is how many tasks must share an exchange for its lanes to fit their memory.
	FewestTogether int

	settingsAt scratch.Range
	// paths takes each shard's numbering of call paths to the job's.
	paths [][]analysis.PathID
	// pathsAt locates those that are too long to repeat in every task's orders.
	pathsAt []scratch.Range

	// mutex guards what follows, as stages can overlap.
	mutex  sync.Mutex
	routes map[string]*route
	costs  []result.StageCost
	// meters is keyed by thread.
	meters map[int]*meter
	done   float64
}

// Publish lets the tasks from now on see the settings as they stand.
func (j *Job) Publish() error {
	if j.Layout == nil || j.Layout.Count != j.Shards {
		j.Layout = analysis.NewLayout(j.Defs.Processes, j.ShardOf, j.Shards)
	}
	j.Checkpoints.noteSettings(&j.Settings)
	_, err := j.writeValues("plan", 0, func(put func(any) (scratch.Range, error)) (err error) {
		j.settingsAt, err = put(&j.Settings)
		return err
	})
	return err
}

// Run runs all the stage's tasks, and returns their summaries in the order of the shards.
func (s *Stage[P, S]) Run(ctx context.Context, j *Job, parameters P) ([]S, error) {
	summaries, err := s.runOwn(ctx, j, parameters)
	if err != nil {
		return nil, err
	}
	return summaries, j.relay(ctx, &s.Row)
}

// runOwn is Run without the relay.
func (s *Stage[P, S]) runOwn(ctx context.Context, j *Job, parameters P) ([]S, error) {
	fan := j.fanOut(&s.Row, parameters)
	cost, leave := j.enter(&s.Row, fan.tasks)
	defer leave()
	tasks, err := j.writeOrders(&s.Row, fan, parameters)
	if err != nil {
		return nil, err
	}
	summaries, outputs := make([]S, fan.tasks), make([]output, fan.tasks)
	var longest time.Duration
	var hops int64
	cost.Tasks = 0
	take := func(outcome Outcome) error {
		var reply answer[S]
		if err := decode(outcome.Answer, &reply); err != nil {
			return fmt.Errorf("reading the answer of task %s %d: %w", s.Name, outcome.Index, err)
		}
		summaries[outcome.Index], outputs[outcome.Index] = reply.Summary, reply.Output
		cost.Add(result.StageCost{CPU: outcome.CPU.Seconds(), NATSBytes: outcome.NATSBytes, ScratchBytes: reply.Output.Size})
		longest, hops, cost.Tasks = max(longest, reply.Exchange.longest(outcome.CPU)), reply.Exchange.Hops, cost.Tasks+1
		j.advance(&s.Row, 1/float64(fan.tasks))
		return nil
	}
	err = j.once(&s.Row, fan.tasks, parameters, take, func(done func(Outcome) error) error { return fan.run(ctx, tasks, done) })
	if err != nil {
		return nil, err
	}
	j.deliver(&s.Row, outputs[:cost.Tasks])
	j.advance(&s.Row, 1-float64(cost.Tasks)/float64(fan.tasks))
	// Two hops make a round trip.
	cost.Add(result.StageCost{Longest: longest.Seconds(), Rounds: 1 + int(hops/2)})
	return summaries[:cost.Tasks], nil
}

// publishPaths writes the long ones among the shards' numberings, and only once where neighbours share one.
func (j *Job) publishPaths() error {
	const long = 1 << 12
	if j.pathsAt = make([]scratch.Range, len(j.paths)); len(j.Tree) < long {
		return nil
	}
	_, err := j.writeValues("paths", 0, func(put func(any) (scratch.Range, error)) (err error) {
		for shard := 0; shard < len(j.paths) && err == nil; shard++ {
			switch paths := j.paths[shard]; {
			case len(paths) < long:
			case shard > 0 && &paths[0] == &j.paths[shard-1][0]:
				j.pathsAt[shard] = j.pathsAt[shard-1]
			default:
				j.pathsAt[shard], err = put(&paths)
			}
		}
		return err
	})
	return err
}

// writeOrders puts a stage's parameters and all its tasks' orders in one blob.
func (j *Job) writeOrders(stage *Row, fan fan, parameters any) ([]Assignment, error) {
	tasks := make([]Assignment, fan.tasks)
	inline, err := j.writeValues(stage.Name+"-orders", mostInline/fan.tasks, func(put func(any) (scratch.Range, error)) error {
		parametersAt, err := put(parameters)
		var at scratch.Range
		for index := 0; index < len(tasks) && err == nil; index++ {
			if index == 0 || !fan.alike {
				told := fan.orders(index)
				told.Plan, told.Parameters = j.settingsAt, parametersAt
				at, err = put(&told)
			}
			tasks[index] = Assignment{Job: j.ID, Stage: stage.Name, Index: index, Orders: at}
		}
		return err
	})
	for i := range tasks {
		tasks[i].Inline = inline
	}
	return tasks, err
}

// writeValues returns the blob's content in place of storing it, if that has at most so many bytes.
func (j *Job) writeValues(name string, inline int, write func(put func(any) (scratch.Range, error)) error) ([]byte, error) {
	const flushAt = 32 << 10
	at := scratch.Range{Blob: blobName(name, 0)}
	blob := &lazyBlob{create: func() (scratch.Writer, error) { return j.Scratch.Create(j.ID, at.Blob) }}
	defer blob.abort()
	var unwritten bytes.Buffer
	err := write(func(value any) (scratch.Range, error) {
		encoded, err := encode(value)
		if unwritten.Write(encoded); err == nil && unwritten.Len() >= flushAt {
			_, err = unwritten.WriteTo(blob)
		}
		at.Offset, at.Length = at.Offset+at.Length, int64(len(encoded))
		return at, err
	})
	if err != nil || at.Offset+at.Length <= int64(inline) {
		return unwritten.Bytes(), err
	}
	if _, err := unwritten.WriteTo(blob); err != nil {
		return nil, err
	}
	return nil, blob.writer.Commit()
}

// Central gives work the central tables that a stage of the coordinator's own reads, and delivers what it writes.
func (j *Job) Central(ctx context.Context, stage *Row, work func(*analysis.Shard) error) error {
	shard := analysis.Shard{Layout: j.Layout, Defs: j.Defs, Scope: j.Scope, Tree: j.Tree, InPhase: analysis.Under(j.Tree, j.Scope.Phase)}
	out, err := j.execute(ctx, j.ID, stage, shard, j.partsFor(analysis.Central, stage.Reads), work)
	j.deliver(stage, []output{out})
	return err
}

// advance notes that a further share of a stage is done.
func (j *Job) advance(stage *Row, share float64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.done = min(1, j.done+share*stage.Share); j.Progress != nil {
		j.Progress(job.Progress{Stage: stage.Name, Fraction: j.done})
	}
}
