// Package result is the model of a finished job: a summary that holds all that
// a report shows, and tables that are read page by page.
package result

import (
	"slices"
	"strings"
	"time"

	"longpole/internal/job"
)

// Summary is what `report --json` prints. Times are seconds, and shares run from 0 to 1.
type Summary struct {
	Job     string      `json:"job"`
	Created time.Time   `json:"created"`
	Request job.Request `json:"request"`
	// Name is the user's name for the job, and Command the one that `longpole record` ran, less its secrets. Either may be empty.
	Name    string   `json:"name,omitempty"`
	Command []string `json:"command,omitempty"`
	// Ticket is set if a service ran the job.
	Ticket *job.Ticket `json:"ticket,omitempty"`
	// Trace is the file that was read, and Format what it turned out to be.
	Trace  string `json:"trace"`
	Format string `json:"format"`
	// Fingerprint is a hash of the trace's content. The jobs of the first release have none.
	Fingerprint string `json:"fingerprint,omitempty"`
	// RankWord is what the run's library calls a rank, such as "task", and Library its name, or "communication" if it has no single one. Both are empty for MPI.
	RankWord string `json:"rank_word,omitempty"`
	Library  string `json:"library,omitempty"`
	// RankNames has the library's own name for each rank, unless that is its number.
	RankNames []string `json:"rank_names,omitempty"`
	// Spawned counts the ranks that another started during the run.
	Spawned int `json:"spawned,omitempty"`
	// TicksPerSecond is the resolution of the trace, and of the stored tables that count in ticks.
	TicksPerSecond int64 `json:"ticks_per_second"`
	Ranks          int   `json:"ranks"`
	// Unrecorded ascends, and lists the ranks without any record. They count in no mean.
	Unrecorded []int `json:"unrecorded_ranks,omitempty"`
	// Threads counts the threads of all ranks.
	Threads  int   `json:"threads"`
	Events   int64 `json:"events"`
	Messages int64 `json:"messages"`
	Shards   int   `json:"shards"`
	// CrossShard is the share of messages whose ends lie in different shards.
	CrossShard float64 `json:"cross_shard_share"`
	Runtime    float64 `json:"runtime"`
	// Outside has its fields beside Runtime in JSON.
	Outside
	// Totals has every metric and efficiency, by name.
	Totals   map[string]float64 `json:"totals"`
	Warnings []Warning          `json:"warnings"`
	// NotAnalysed lists time that may hide waiting, longest first.
	NotAnalysed []UnanalysedTime `json:"not_analysed"`
	Unexplained *Unexplained     `json:"unexplained,omitempty"`
	// Cores is set if the recorder measured their use.
	Cores *Cores `json:"cores,omitempty"`
	// PeakMemory and UsefulCounts are set likewise.
	PeakMemory   *PeakMemory   `json:"peak_memory,omitempty"`
	UsefulCounts *UsefulCounts `json:"useful_counts,omitempty"`
	// Waits, Causes and CriticalPath list the call paths with the most waiting,
	// delay cost and time on the critical path, largest first.
	Waits        []Hotspot   `json:"waits"`
	Causes       []Hotspot   `json:"causes"`
	CriticalPath []Hotspot   `json:"critical_path"`
	NearCritical []GainCurve `json:"near_critical"`
	// GPUs is set for a run whose GPUs were recorded.
	GPUs *GPUs `json:"gpus,omitempty"`
	// Teams is set for a run with teams of threads.
	Teams     *Teams    `json:"teams,omitempty"`
	Structure Structure `json:"structure"`
	// Steps is set if the run has a certain main loop.
	Steps    *Steps    `json:"steps,omitempty"`
	Findings []Finding `json:"findings"`
	// Verdict is a sentence that stands in for the findings when there are none, or only hot spots.
	Verdict string `json:"verdict,omitempty"`
	// Caveats are sentences on how far the findings can be trusted.
	Caveats []string `json:"caveats,omitempty"`
	Clocks  *Clocks  `json:"clocks,omitempty"`
	// UserMetrics is set for a job with a metrics file. Its fields appear beside Runtime in JSON.
	UserMetrics
	// Prediction is set for a what-if job. Its fields appear beside Runtime in JSON.
	*Prediction
	Stages []StageCost `json:"stages"`
}

// Recorded counts the ranks that have records.
func (s *Summary) Recorded() int { return s.Ranks - len(s.Unrecorded) }

// PerRank is the mean of a sum over the recorded ranks.
func (s *Summary) PerRank(sum float64) float64 { return sum / float64(max(1, s.Recorded())) }

// Warning says what was missing or wrong in the trace.
type Warning struct {
	Kind    string `json:"kind"`
	Count   int64  `json:"count"`
	Message string `json:"message"`
}

// UnanalysedTime is time of one kind that was not analysed.
type UnanalysedTime struct {
	// Kind is a trace.Paradigm's name.
	Kind    string  `json:"kind"`
	Seconds float64 `json:"seconds"`
	// Share is of the time of all threads.
	Share float64 `json:"share"`
}

// Place is a call path and where it is in the source.
type Place struct {
	// CallPath is empty for time outside every region.
	CallPath []string `json:"callpath"`
	// Source is "file:line" of the innermost region of the path that has one, or empty. The program's own code comes first.
	Source string `json:"source,omitempty"`
	// Library is the one that the place lies in, or that takes most of its time. Unless 0, OwnDepth counts the regions before a library's.
	Library  string `json:"library,omitempty"`
	OwnDepth int    `json:"own_depth,omitempty"`
}

// Hotspot is a call path's part in a metric.
type Hotspot struct {
	Place
	// Metric is the kind of waiting, in a list of waits.
	Metric  string  `json:"metric,omitempty"`
	Seconds float64 `json:"seconds"`
	// Ranks ascends, and holds the ranks that bear nearly all of it.
	Ranks []int `json:"ranks"`
	// Imbalance is the part of a critical-path entry beyond the mean rank's time.
	Imbalance float64 `json:"imbalance,omitempty"`
}

// GainCurve says what taking time out of a call path would gain.
type GainCurve struct {
	Place
	// OnPath is the call path's time on the critical path.
	OnPath float64     `json:"on_path"`
	Points []GainPoint `json:"points"`
	// TakesOver is the call path that grows most on the critical path once all the time is removed, if any does.
	TakesOver *Hotspot `json:"takes_over,omitempty"`
}

// GainPoint is the cut in run time from removing a share of a call path's time.
type GainPoint struct {
	Removed float64 `json:"removed"`
	Gain    float64 `json:"gain"`
}

// Finding is one cause of lost time, with what to do about it.
type Finding struct {
	Kind string `json:"kind"`
	// Title says what is wrong in one sentence, Evidence how that shows, and Advice what to do.
	Title    string `json:"title"`
	Evidence string `json:"evidence"`
	Advice   string `json:"advice"`
	Place
	Ranks []int `json:"ranks"`
	// Cost is waiting time summed over ranks, and Gain the predicted cut in run time.
	Cost float64 `json:"cost"`
	Gain float64 `json:"gain"`
	// Fix names the change that was replayed, as the subject of a sentence: "Balancing it".
	Fix string `json:"fix"`
	// WhatIf has the arguments of `longpole whatif` that predict Gain. The jobs of the first release have none.
	WhatIf []string `json:"whatif,omitempty"`
	// UpperBound is set if no replay models the fix, so that Gain is that of removing the waits altogether.
	UpperBound bool `json:"upper_bound,omitempty"`
	// OneOff is set for a cost that does not grow with the number of steps.
	OneOff bool `json:"one_off,omitempty"`
}

// HotSpot is the kind of a finding about code that is only slow, and no fault of the program's parallelism.
const HotSpot = "hot-spot"

// Faults is the findings before the hot spots.
func (s *Summary) Faults() []Finding {
	if at := slices.IndexFunc(s.Findings, func(f Finding) bool { return f.Kind == HotSpot }); at >= 0 {
		return s.Findings[:at]
	}
	return s.Findings
}

// MayHaveHung begins the verdict on a trace that ends with all ranks in calls that never returned.
const MayHaveHung = "The run may have hung"

// Headline is the title of the best finding, if there is one. A hang comes before the hot spots.
func (s *Summary) Headline() string {
	switch {
	case strings.HasPrefix(s.Verdict, MayHaveHung):
		return MayHaveHung
	case len(s.Findings) > 0:
		return s.Findings[0].Title
	}
	return ""
}

// Clocks describes what shows that the clocks disagree, after any correction.
type Clocks struct {
	// Violations counts the messages that arrived before they were sent, and Worst and Sum measure by how much.
	Violations int64   `json:"violations"`
	Worst      float64 `json:"worst"`
	Sum        float64 `json:"sum"`
	// EarlyCalls counts the collectives and synchronous sends of the whole trace that ended before a call which
	// they need had begun, and EarlyWorst and EarlySum measure by how much.
	EarlyCalls int64   `json:"early_calls,omitempty"`
	EarlyWorst float64 `json:"early_worst,omitempty"`
	EarlySum   float64 `json:"early_sum,omitempty"`
	// Correction is set if the clocks were corrected.
	Correction *ClockCorrection `json:"correction,omitempty"`
}

// Corrected reports whether any timestamp was moved. c may be nil.
func (c *Clocks) Corrected() bool {
	return c != nil && c.Correction != nil && c.Correction.LargestShift > 0
}

// ClockCorrection describes a fit of the clocks.
type ClockCorrection struct {
	Clocks int `json:"clocks"`
	// ViolationsBefore and EarlyCallsBefore count in the whole trace as recorded.
	ViolationsBefore int64 `json:"violations_before"`
	EarlyCallsBefore int64 `json:"early_calls_before,omitempty"`
	// LargestShift is the furthest that any timestamp moved.
	LargestShift float64 `json:"largest_shift"`
}

// Prediction is the outcome of a what-if job.
type Prediction struct {
	Predicted float64 `json:"predicted"`
	// PredictedPath lists the call paths that the critical path would run through, largest
	// first. Communication calls are not among them: PredictedCommunication is their sum, with all else that RestOfPath names.
	PredictedPath          []Hotspot `json:"predicted_path"`
	PredictedCommunication float64   `json:"predicted_communication"`
	// UsefulWorkers is the count past which more workers do not help, if their number was changed.
	UsefulWorkers int `json:"useful_workers,omitempty"`
}

// StageCost is what one stage of the job took, over all its tasks.
type StageCost struct {
	Stage string `json:"stage"`
	Tasks int    `json:"tasks"`
	// Wall is the time from the stage's start to its end, and CPU the processor time of its tasks and of the coordinator.
	Wall float64 `json:"wall"`
	CPU  float64 `json:"cpu"`
	// Longest is the part of CPU that no number of workers would shorten, and Rounds counts the round trips that
	// the stage waited for, one after the other. The jobs of earlier releases have neither.
	Longest      float64 `json:"longest,omitempty"`
	Rounds       int     `json:"rounds,omitempty"`
	NATSBytes    int64   `json:"nats_bytes"`
	ScratchBytes int64   `json:"scratch_bytes"`
}

// Add counts in what came after, such as another run of the stage.
func (c *StageCost) Add(more StageCost) {
	c.Tasks, c.Rounds = max(c.Tasks, more.Tasks), c.Rounds+more.Rounds
	c.Wall, c.CPU, c.Longest = c.Wall+more.Wall, c.CPU+more.CPU, c.Longest+more.Longest
	c.NATSBytes, c.ScratchBytes = c.NATSBytes+more.NATSBytes, c.ScratchBytes+more.ScratchBytes
}
