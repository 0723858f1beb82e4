// Package replay predicts the run time under changed assumptions.
//
// Compile turns each lane into a short program: work for so long, contribute to a node, depend on one.
// Dependencies with slack are in it too, as a change may use the slack up. Run executes all the programs
// with one clock for each lane and variant, a variant being a scenario at some strength. It is an exchange, in
// which a node lives in the shard of the lane that names it. Retrace finds what a variant's critical path runs
// through. docs/whatif.md gives the model.
package replay

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/network"
	"longpole/internal/job"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// MaxScenarios is the most that one experiment can hold.
const MaxScenarios = 32

// tooLong bounds a factor, and what a step adds to a clock. A run that reaches it ends beyond trace.MaxTicks.
const tooLong = float64(4 * trace.MaxTicks)

// Experiment is a set of scenarios that are replayed together. Changes apply only in the job's scope.
type Experiment struct {
	Scenarios []Scenario
	Network   *network.Model
	// Latency is added to every message and collective, and TicksPerByte replaces the measured
	// bandwidth unless it is 0. Both hold in all scenarios.
	Latency      trace.Ticks
	TicksPerByte float64
	// Events and Length are the run's. They affect only the replay's speed.
	Events int64
	Length trace.Ticks
}

// Scenario is a set of changes that hold together. Scalings that overlap multiply, and a Balance
// evens out the work that they leave. No path may be in two Balance changes.
type Scenario struct {
	Changes []Change
	// IdealNetwork removes all time in communication calls but the waiting for other ranks.
	IdealNetwork bool
	// Strengths replays the scenario with each share of the changes in time. Empty means once, in full.
	Strengths []float64
	// Traced asks for the critical path at the last strength.
	Traced bool
}

func (s *Scenario) strengths() []float64 {
	if len(s.Strengths) == 0 {
		return []float64{1}
	}
	return s.Strengths
}

// Change is one alteration of some call paths on some ranks.
type Change struct {
	Kind Kind
	// Paths is ascending.
	Paths []int
	// Ranks is ascending, and empty for all.
	Ranks []job.RankRange
	// Keep is the share of the time that a scaling leaves.
	Keep float64
	// Survey says how to balance. The coordinator fills it in.
	Survey *Survey
}

// Kind is what a Change does.
type Kind uint8

// The kinds of change.
const (
	// ScaleWork scales the time in the paths, other than in communication calls. Of MPI's calls on files it leaves the waiting.
	ScaleWork Kind = iota
	// Instant gives an ideal network to the paths that are communication calls.
	Instant
	// Balance evens out the time outside communication calls over the ranks.
	Balance
	// CutReceives, CutSends and CutCollectives let calls at the paths return without waiting for others.
	CutReceives
	CutSends
	CutCollectives
	// CutSynchronisations lets the host's calls at the paths return without waiting for a GPU.
	CutSynchronisations
)

func (c *Change) covers(rank trace.Rank) bool {
	i, _ := slices.BinarySearchFunc(c.Ranks, int(rank), func(r job.RankRange, rank int) int { return r.Last - rank })
	return len(c.Ranks) == 0 || i < len(c.Ranks) && c.Ranks[i].First <= int(rank)
}

func (c *Change) marks(paths int) []bool {
	marked := make([]bool, paths)
	for _, path := range c.Paths {
		marked[path] = true
	}
	return marked
}

// Ranges packs ranks, in any order, for a Change.
func Ranges(ranks []int) []job.RankRange {
	var ranges []job.RankRange
	for _, rank := range slices.Sorted(slices.Values(ranks)) {
		if last := len(ranges) - 1; last >= 0 && rank <= ranges[last].Last+1 {
			ranges[last].Last = rank
		} else {
			ranges = append(ranges, job.RankRange{First: rank, Last: rank})
		}
	}
	return ranges
}

// Outcome is what a scenario would come to. Times are seconds.
type Outcome struct {
	// Gains has the cut in run time at each strength. A loss is negative.
	Gains []float64
	// Path is what a traced scenario's critical path runs through, largest first, without communication calls.
	Path []PathShare
}

// PathShare is a call path's time on a predicted critical path.
type PathShare struct {
	Path    int
	Seconds float64
	// Ranks bear nearly all of it.
	Ranks []int
}

const (
	ownRounds    table.Topic[ownRound]    = "rounds"            // by rank
	programs     table.Bytes              = "programs"          // by part
	programSizes table.Topic[programSize] = "sizes of programs" // by part
	segments     table.Topic[segment]     = "predicted segments"
)

// The topics that each stage reads and writes.
var (
	lanesReads    = table.Topics{analysis.Timelines, analysis.LocalPaths, analysis.LaneInfos}
	SurveyReads   = analysis.DependencyReads.With(lanesReads...)
	SurveyWrites  = table.Topics{ownRounds}
	CompileReads  = SurveyReads.With(ownRounds)
	CompileWrites = table.Topics{programs, programSizes}
	RunReads      = CompileWrites
	RunWrites     = table.Topics{segments}
	RetraceReads  = lanesReads.With(ownRounds, segments)
)

// ownRound is one rank's part in a round of a Balance change. Number is the balancer's.
type ownRound struct {
	Number int64
	Round
}

// segment is a measured span that lies on a traced scenario's critical path.
type segment struct {
	// Order sorts by lane, scenario and time.
	Order    analysis.RecordKey
	Scenario int64
	From, To trace.Ticks
}
