package pipeline

import (
	"bytes"
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"io"

	"longpole/internal/analysis"
	"longpole/internal/cluster/scratch"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Assignment names a task. Its orders lie in scratch, as they can outgrow a NATS message.
type Assignment struct {
	Job, Stage string
	Index      int
	Orders     scratch.Range
}

// Settings is what all tasks of a job share. It changes a few times in a job, and workers cache it.
type Settings struct {
	Trace   source.Location
	Shards  int
	ShardOf []int32
	Scope   analysis.Scope
	// Classic leaves out the other kinds of dependency.
	Classic bool
	// Shifts corrects the clocks, by rank. It is nil for none.
	Shifts []trace.Shift
	// Tree is nil until scan has run.
	Tree result.CallTree
}

// orders is all that one task is told.
type orders struct {
	// Plan holds the Settings, and Parameters the stage's P.
	Plan, Parameters scratch.Range
	// Parts locates the task's input.
	Parts []table.Part
	// PartsByShard stands in for Parts if the tasks run together.
	PartsByShard [][]table.Part
	// Paths is analysis.Shard.Paths.
	Paths []analysis.PathID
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

// encode is the wire form of orders and answers. It is gob, which keeps names that are not UTF-8.
func encode(value any) ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(value)
	return encoded.Bytes(), err
}

func decode(encoded []byte, into any) error {
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode(into)
}

// load decodes a value from a job's scratch.
func load(store scratch.Store, job string, at scratch.Range, into any) error {
	blob, err := store.Open(job, at.Blob)
	if err != nil {
		return err
	}
	defer blob.Close() //nolint:errcheck // It was only read.
	if err := gob.NewDecoder(io.NewSectionReader(blob, at.Offset, at.Length)).Decode(into); err != nil {
		return fmt.Errorf("reading scratch file %s: %w", at.Blob, err)
	}
	return nil
}

// blobName makes a name that no other attempt at the same task has, so that neither disturbs the other.
func blobName(stage string, index int) string {
	return fmt.Sprintf("%s-%d-%.8s", stage, index, rand.Text())
}
