package pipeline

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"sync"

	"longpole/internal/cluster/scratch"
	"longpole/internal/table"
)

// Checkpoints lets one coordinator go on with the job of another. A nil one records nothing.
//
// Each finished run of a stage leaves its tasks' outcomes in scratch. The next coordinator goes through the
// same steps from the start and does its own stages again, but takes those outcomes in place of running tasks.
//
// A checkpoint is named by a hash of all that its run depended on: the stage, its parameters, the settings, and the
// outcomes of the runs whose tables it read, which name their blobs. So it is found only where it applies,
// and whichever coordinator wrote it, it is right. One that has lost its lease can add nothing wrong.
type Checkpoints struct {
	// Resume is set if an earlier coordinator may have left some. The trace, request and release must be the same.
	Resume bool
	// Taken is told of each run that was not repeated. It may be called twice at once.
	Taken func(stage string)

	mutex            sync.Mutex
	pinned, settings uint64
	// runs holds the last of each stage.
	runs map[string]finishedRun
}

type finishedRun struct {
	// number counts the stage's runs, and outcomes is a hash.
	number, outcomes uint64
	writes           table.Topics
}

// checkpointEntry is an outcome or, as the last entry, the hash of them all.
type checkpointEntry struct {
	Outcome *Outcome
	Sum     uint64
}

func (c *Checkpoints) noteSettings(settings *Settings) {
	if c != nil {
		c.settings = hashOf(settings)
	}
}

// Pin fails if an earlier coordinator of the job found another value. No stage may be running.
func (j *Job) Pin(name string, value any) error {
	c := j.Checkpoints
	if c == nil {
		return nil
	}
	sum := hashOf(value)
	c.pinned = hashOf(c.pinned, sum)
	found, err := j.readCheckpoint("pinned-"+name, func(earlier checkpointEntry) error {
		if earlier.Sum != sum {
			return fmt.Errorf("the trace's %s have changed since the job began", name)
		}
		return nil
	})
	if found || err != nil {
		return err
	}
	return j.writeCheckpoint("pinned-"+name, func(func(checkpointEntry) error) (uint64, error) { return sum, nil })
}

// once gives done the outcomes of a stage's tasks: those of its checkpoint, or else those of run, which it records.
func (j *Job) once(stage *Row, tasks int, parameters any, done func(Outcome) error, run func(done func(Outcome) error) error) error {
	c := j.Checkpoints
	if c == nil {
		return run(done)
	}
	name, sum := c.name(stage, tasks, parameters), uint64(0)
	take := func(outcome Outcome) error {
		sum = hashOf(sum, outcome.Index, outcome.Answer)
		return done(outcome)
	}
	found, err := j.readCheckpoint(name, func(entry checkpointEntry) error {
		if entry.Outcome != nil {
			return take(*entry.Outcome)
		} else if entry.Sum != sum {
			return scratch.ErrDamaged
		}
		return nil
	})
	if !found && err == nil {
		err = j.writeCheckpoint(name, func(put func(checkpointEntry) error) (uint64, error) {
			err := run(func(outcome Outcome) error { return cmp.Or(take(outcome), put(checkpointEntry{Outcome: &outcome})) })
			return sum, err
		})
	}
	if err != nil {
		return err
	}
	if c.finish(stage, sum); found {
		c.Taken(stage.Name)
	}
	return nil
}

func (c *Checkpoints) name(stage *Row, tasks int, parameters any) string {
	read := stage.Reads
	if len(read) == 0 {
		read = stage.Writes // It may pass on what another stage wrote.
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	inputs := map[string]uint64{}
	for name, run := range c.runs {
		for _, topic := range read {
			if slices.Contains(run.writes, topic) {
				inputs[name] = run.outcomes
			}
		}
	}
	return fmt.Sprintf("%s-done-%016x", stage.Name, hashOf(c.pinned, c.settings, c.runs[stage.Name].number, tasks, parameters, inputs))
}

func (c *Checkpoints) finish(stage *Row, outcomes uint64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.runs == nil {
		c.runs = map[string]finishedRun{}
	}
	c.runs[stage.Name] = finishedRun{c.runs[stage.Name].number + 1, outcomes, stage.Writes}
}

func (j *Job) readCheckpoint(name string, visit func(checkpointEntry) error) (found bool, err error) {
	if !j.Checkpoints.Resume {
		return false, nil
	}
	blob, err := j.Scratch.Open(j.ID, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer blob.Close() //nolint:errcheck // It was only read.
	decoder := gob.NewDecoder(io.NewSectionReader(blob, 0, math.MaxInt64))
	for {
		var entry checkpointEntry
		if err = decoder.Decode(&entry); err == nil {
			err = visit(entry)
		}
		if err != nil {
			return true, fmt.Errorf("going on from scratch file %s: %w", name, err)
		} else if entry.Outcome == nil {
			return true, nil
		}
	}
}

// writeCheckpoint stores the entries that write puts, and then its sum, whole or not at all.
func (j *Job) writeCheckpoint(name string, write func(put func(checkpointEntry) error) (sum uint64, err error)) error {
	blob := &lazyBlob{create: func() (scratch.Writer, error) { return j.Scratch.Create(j.ID, name) }}
	defer blob.abort()
	buffered := bufio.NewWriterSize(blob, 64<<10)
	encoder := gob.NewEncoder(buffered)
	sum, err := write(func(entry checkpointEntry) error { return encoder.Encode(entry) })
	if err != nil {
		return err
	}
	if err := cmp.Or(encoder.Encode(checkpointEntry{Sum: sum}), buffered.Flush()); err != nil {
		return err
	}
	return blob.writer.Commit()
}
