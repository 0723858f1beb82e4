package stage

import (
	"context"

	"longpole/internal/analysis"
	"longpole/internal/cluster/scratch"
	"longpole/internal/table"
)

// Bench is where a process does its part of a job.
type Bench struct {
	Scratch scratch.Store
	// TempDir is a local directory for tables that outgrow Memory, which is one task's budget in bytes.
	TempDir string
	Memory  int64
}

// Execute gives work a shard whose inbox holds the parts, and commits its outbox as a blob of the given name.
func (b *Bench) Execute(ctx context.Context, job, name string, shard analysis.Shard, parts []table.Part, reads table.Topics, work func(*analysis.Shard) error) (Output, error) {
	out, blob := Output{Blob: name}, &lazyBlob{create: func() (scratch.Writer, error) { return b.Scratch.Create(job, name) }}
	defer blob.abort()
	err := table.Run(ctx, b.TempDir, b.Memory, func(ws *table.Workspace) error {
		open := func(name string) (table.Blob, error) { return b.Scratch.Open(job, name) }
		shard.WS, shard.In, shard.Out = ws, table.NewInbox(ws, open, parts, reads), table.NewOutbox(ws, blob)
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
