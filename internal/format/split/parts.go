package split

import (
	"context"

	"longpole/internal/table"
)

// A Part is a piece of a trace that can be split without the others, and so by a task of its own.
//
// Its definitions have a Process for each rank that it knows of, with no threads unless it holds that rank's events.
// Parts number things as they please. They mean the same region, counter or node if the names
// are equal, and the same communicator if the names and the members are.
//
// Join keeps each distinct Caveat once, takes the first StepRegion, and sets Excerpt and OmitsMessages if any part does.
// A rank's Process comes whole from the part that holds it. All else in the definitions is the first part's.
type Part struct {
	// Path is the file that becomes Input.Text.
	Path string
	// Plan is whatever else the format has to tell the task.
	Plan []byte
}

// Alone runs work that uses a Writer without Parse or Collect.
func (j *Job) Alone(work func(context.Context) error) error {
	return table.Catch(func() error { return work(j.ctx) })
}

// SetOrigin says when the part's tick 0 was, in nanoseconds on a clock that all parts share, such as Unix time. Ticks must
// be nanoseconds. Join then moves the events and each Process.Recorded so that the earliest of all parts lies at 0, also
// if there is one part. So any origin will do that keeps the part's own times within trace.MaxTicks, negative ones included.
func (j *Job) SetOrigin(nanoseconds int64) { j.output.Origin, j.output.HasOrigin = nanoseconds, true }

// SetBase says how much of the origin is a base that parts nearly always share. One that has lost its own gets another's from Join.
func (j *Job) SetBase(nanoseconds int64, lost bool) {
	j.output.Base, j.output.LostBase = nanoseconds, lost
}
