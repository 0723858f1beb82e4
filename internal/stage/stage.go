// Package stage is the contract between the coordinator and the workers: the
// stages, what each is told and answers, and how a task sees its blobs.
package stage

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/analysis/collective"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/analysis/scan"
	"longpole/internal/analysis/waits"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Stage is a step of a job, whose tasks get parameters P and answer with a summary S.
type Stage[P, S any] struct {
	Name  string
	Reads table.Topics
	// Serial stages have one task, which reads the central tables. The others have one for each shard.
	Serial bool
	// Tasks, if set, gives a serial stage so many tasks instead.
	Tasks func(P) int
}

// None stands for no parameters or no summary.
type None struct{}

// The stages that workers run, in order.
var (
	Sample    = Stage[[]trace.Rank, []analysis.Edge]{Name: "sample", Serial: true}
	Scan      = Stage[None, scan.Summary]{Name: "scan"}
	Combine   = Stage[None, clocks.Faults]{Name: "combine", Reads: collective.Reads}
	Resolve   = Stage[None, waits.Summary]{Name: "resolve", Reads: waits.Reads}
	Link      = Stage[None, []FragmentPage]{Name: "link", Reads: delay.LinkReads}
	Weigh     = Stage[None, []trace.Rank]{Name: "weigh", Reads: delay.WeighReads}
	Sweep     = Stage[[]trace.Rank, None]{Name: "sweep", Reads: delay.SweepReads, Serial: true}
	Attribute = Stage[None, None]{Name: "attribute", Reads: critpath.ChargeReads | delay.ChargeReads}
	Tally     = Stage[None, None]{Name: "tally", Reads: analysis.TallyReads}
)

// FragmentPage finds a page of critical-path fragments on the bus. A shard's pages are in the order of their entries.
type FragmentPage struct {
	First    critpath.Spot
	Sequence uint64
}
