package pipeline

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"

	"longpole/internal/analysis"
	"longpole/internal/cluster/scratch"
	"longpole/internal/source"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Assignment names a task. Its orders lie in scratch, as they can outgrow a NATS message.
type Assignment struct {
	Job, Stage string
	Index      int
	Orders     scratch.Range
	// Inline stands in for the blob of a stage's orders and parameters, if that is short.
	Inline []byte
}

// mostInline weighs the cost of a file against that of repeating its content in each of a stage's tasks.
const mostInline = 16 << 10

// load decodes the task's orders or its parameters.
func (a *Assignment) load(store scratch.Store, at scratch.Range, into any) error {
	if a.Inline == nil {
		return load(store, a.Job, at, into)
	}
	return loadFrom(bytes.NewReader(a.Inline), at, into)
}

// Settings is what all tasks of a job share. It changes a few times in a job, and workers cache it.
type Settings struct {
	Trace   source.Location
	Shards  int
	ShardOf []int32
	Scope   analysis.Scope
	// Classic leaves out the other kinds of dependency.
	Classic bool
	// OnePart gives the exchanges one part for all shards, which spares a single task the mail between them.
	OnePart bool
	// Shifts corrects the clocks, by rank. It is nil for none.
	Shifts []trace.Shift
	// PackedTree is empty until scan has run.
	PackedTree analysis.PackedTree
}

// orders is all that one task is told.
type orders struct {
	// Plan holds the Settings, and Parameters the stage's P.
	Plan, Parameters scratch.Range
	// Parts locates the task's input, and Relayed what it is to forward.
	Parts, Relayed []table.Part
	// PartsByShard stands in for Parts if the tasks run together.
	PartsByShard [][]table.Part
	// Paths is analysis.Shard.Paths, unless that is so long that it lies at PathsAt.
	Paths   []analysis.PathID
	PathsAt scratch.Range
}

// output is where a task's tables are.
type output struct {
	Blob     string
	Size     int64
	Sections []table.Section
}

// answer is what a task sends back.
type answer[S any] struct {
	Output   output
	Summary  S
	Exchange exchangeCost
}

// load decodes a value from a job's scratch.
func load(store scratch.Store, job string, at scratch.Range, into any) error {
	blob, err := store.Open(job, at.Blob)
	if err != nil {
		return err
	}
	defer blob.Close() //nolint:errcheck // It was only read.
	return loadFrom(blob, at, into)
}

func loadFrom(blob io.ReaderAt, at scratch.Range, into any) error {
	encoded := make([]byte, at.Length)
	n, err := blob.ReadAt(encoded, at.Offset)
	if n == len(encoded) {
		err = decode(encoded, into)
	}
	if err != nil {
		return fmt.Errorf("reading scratch file %s: %w", at.Blob, err)
	}
	return nil
}

// blobName makes a name that no other attempt at the same task has, so that neither disturbs the other.
func blobName(stage string, index int) string {
	return fmt.Sprintf("%s-%d-%.8s", stage, index, rand.Text())
}
