package analysis

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Counters lists the processor's counters that become cells.
var Counters = [...]struct {
	Name   string
	Metric metric.ID
}{{trace.CyclesCounter, metric.Cycles}, {trace.InstructionsCounter, metric.Instructions}}

// Counted is what one of them counted in a rank's useful time during the run.
type Counted struct {
	Count int64
	// Covered is the part of Useful that lies between two readings.
	Useful, Covered trace.Ticks
}

// Add includes another lane.
func (c *Counted) Add(other Counted) {
	c.Count, c.Useful, c.Covered = c.Count+other.Count, c.Useful+other.Useful, c.Covered+other.Covered
}
