package pipeline

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"longpole/internal/analysis"
	"longpole/internal/analysis/exchange"
	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/format/split"
	"longpole/internal/source"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// TaskEnv is where a process does its part of a job.
type TaskEnv struct {
	Scratch scratch.Store
	// TempDir is a local directory for tables that outgrow Memory, which is one task's budget in bytes.
	TempDir string
	Memory  int64
}

// Runner runs the tasks of any job. It keeps nothing between them but a cache of plans, so any can run any task, and again.
type Runner struct {
	TaskEnv
	// Slots is how many tasks run at once.
	Slots int
	// Open and Unpack are the methods of a source.Opener.
	Open   source.OpenFunc
	Unpack source.UnpackFunc
	// PutPage sends a page to the coordinator, which finds it by the number returned.
	PutPage func(ctx context.Context, job string, page []byte) (uint64, error)
	plans   planCache
}

// task is what a stage's function can use. Before there is a plan, it has no shard and no trace.
type task struct {
	*analysis.Shard
	Assignment
	ctx    context.Context
	runner *Runner
	plan   *loadedPlan
	trace  trace.Trace
	// relayed is what the task of a relay forwards.
	relayed []table.Part
	// written is what it has put into scratch, other than through its shard.
	written   int64
	link      exchange.Link
	exchanged exchangeCost
}

type runnable interface {
	execute(*task) ([]byte, error)
}

// Run runs a task and returns its encoded answer. It is safe for concurrent use.
func (r *Runner) Run(ctx context.Context, a Assignment, link exchange.Link) ([]byte, error) {
	t := &task{Assignment: a, ctx: ctx, runner: r, link: link}
	name, relays := strings.CutSuffix(a.Stage, relaySuffix)
	for _, stage := range stages {
		switch s, runs := stage.(runnable); {
		case stage.row().Name != name:
		case relays:
			return relayOf(stage.row()).execute(t)
		case runs:
			return s.execute(t)
		}
	}
	return nil, fmt.Errorf("this worker knows no stage %q: run the same version of longpole everywhere", a.Stage)
}

func (s *Stage[P, S]) execute(t *task) (_ []byte, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := machine.ThreadCPU()
	var told orders
	var parameters P
	var reply answer[S]
	if err := t.load(t.runner.Scratch, t.Orders, &told); err != nil {
		return nil, err
	}
	if err := t.load(t.runner.Scratch, told.Parameters, &parameters); err != nil {
		return nil, err
	}
	var shard analysis.Shard
	if s.FanOut != PerPart {
		if t.plan, err = t.runner.plans.get(t.ctx, t.runner, t.Job, told.Plan); err != nil {
			return nil, err
		}
		if told.PathsAt != (scratch.Range{}) {
			if told.Paths, err = t.plan.loadPaths(t.runner.Scratch, t.Job, told.PathsAt); err != nil {
				return nil, err
			}
		}
		shard, t.trace = t.plan.shard(t.Assignment.Index, told.Paths), trace.Shifted(t.plan.trace, t.plan.Shifts)
	}
	if s.FanOut == Together {
		told.Parts, t.exchanged.Common = ownParts(t.link, told.PartsByShard), machine.ThreadCPU()-began
	}
	reply.Output, err = t.runner.execute(t.ctx, t.Job, &s.Row, shard, told.Parts, func(shard *analysis.Shard) error {
		t.Shard, t.relayed = shard, told.Relayed
		reply.Summary = s.run(t, parameters)
		return nil
	})
	if err != nil {
		return nil, err
	}
	reply.Output.Size, reply.Exchange = reply.Output.Size+t.written, t.exchanged
	return encode(&reply)
}

// ingest unpacks an archive or converts a trace into scratch, or one part of it, and answers with where that is then.
func ingest(t *task, packed source.Location) source.Location {
	r := t.runner
	unpacked := checked(r.Unpack(t.ctx, packed, t.Assignment.Index, split.Limits{TempDir: r.TempDir, Memory: r.Memory, Workers: r.Slots}))
	if packed.Name == "" {
		t.written = unpacked.Archive.Offset + unpacked.Archive.Length
	}
	for _, part := range unpacked.Parts {
		t.written += part.Index.Offset + part.Index.Length
	}
	return unpacked
}

// execute gives work a shard whose inbox holds the parts, and commits its outbox as a blob.
func (e *TaskEnv) execute(ctx context.Context, job string, stage *Row, shard analysis.Shard, parts []table.Part, work func(*analysis.Shard) error) (output, error) {
	out := output{Blob: blobName(stage.Name, shard.Index)}
	blob := &lazyBlob{create: func() (scratch.Writer, error) { return e.Scratch.Create(job, out.Blob) }}
	defer blob.abort()
	open, done := e.opener(job, parts)
	defer done()
	err := table.Run(ctx, e.TempDir, e.Memory, func(ws *table.Workspace) error {
		shard.WS, shard.In, shard.Out = ws, table.NewInbox(ws, open, parts, stage.Reads), table.NewOutbox(ws, blob, stage.Writes)
		if shard.Layout != nil {
			shard.Out.Among(shard.Index, shard.Count)
		}
		if err := work(&shard); err != nil {
			return err
		}
		out.Sections, out.Size = shard.Out.Finish()
		return nil
	})
	if err == nil && blob.writer != nil {
		err = blob.writer.Commit()
	}
	return out, err
}

// opener opens blobs for an inbox that goes through the parts.
func (e *TaskEnv) opener(job string, parts []table.Part) (open func(name string) (table.Blob, error), done func()) {
	ranges := make([]scratch.Range, len(parts))
	for i, part := range parts {
		ranges[i] = scratch.Range{Blob: part.Blob, Offset: part.Offset, Length: part.Length}
	}
	blobs := scratch.NewLookahead(e.Scratch, job, ranges)
	return func(name string) (table.Blob, error) { return blobs.Open(name) }, blobs.Close
}

// lazyBlob makes no file for a task that writes nothing.
type lazyBlob struct {
	create func() (scratch.Writer, error)
	writer scratch.Writer
}

func (l *lazyBlob) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	if l.writer == nil {
		writer, err := l.create()
		if err != nil {
			return 0, err
		}
		l.writer = writer
	}
	return l.writer.Write(data)
}

func (l *lazyBlob) abort() {
	if l.writer != nil {
		l.writer.Abort()
	}
}
