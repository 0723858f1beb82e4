// Package job says what a user asks for, and how far the work has come.
package job

import "fmt"

// MaxShards is the most shards that a job can have.
const MaxShards = 4096

// MaxMetrics is the size in bytes of the largest metrics file.
const MaxMetrics = 16 << 10

// Request is everything that decides a job's result, and how it is split. Times are seconds.
type Request struct {
	// Trace is an absolute path.
	Trace string `json:"trace"`
	// Shards is 0 to let the plan choose. A job never has more shards than ranks.
	Shards int `json:"shards,omitempty"`
	// Phase restricts the result to the time inside the region of this name.
	Phase string `json:"phase,omitempty"`
	// Window restricts the result to the time between two instants.
	Window *Window `json:"window,omitempty"`
	// Steps restricts the result to the time of some steps of the main loop.
	Steps *StepRange `json:"steps,omitempty"`
	// CorrectClocks corrects the clocks if they disagree. It is true in a new request that does not say, and
	// false in a stored one that does not, so it is always written.
	CorrectClocks bool `json:"correct_clocks"`
	// Waits says which kinds of wait the job knows. It is empty for AllWaits in a new request, and for ClassicWaits in a stored one.
	Waits string `json:"waits,omitempty"`
	// Metrics is the text of a metrics file. A what-if job ignores it.
	Metrics string `json:"metrics,omitempty"`
	// WhatIf makes the job a prediction instead of an analysis.
	WhatIf *WhatIf `json:"whatif,omitempty"`
}

// The values of Request.Waits. The classic kinds are MPI's messages and collectives.
const (
	AllWaits     = "all"
	ClassicWaits = "classic"
)

// ParseWaits checks a value of Request.Waits.
func ParseWaits(text string) (string, error) {
	if text != AllWaits && text != ClassicWaits {
		return "", fmt.Errorf("%.40q names no kinds of wait: give %s or %s", text, AllWaits, ClassicWaits)
	}
	return text, nil
}

// NewRequest asks for the analysis of a trace with the default settings.
func NewRequest(trace string) Request { return Request{Trace: trace, CorrectClocks: true} }

// Window is a span of time since the start of the trace.
type Window struct {
	From float64 `json:"from"`
	// To is 0 for the end of the trace.
	To float64 `json:"to,omitempty"`
}

// WhatIf is a set of changes to assume together.
type WhatIf struct {
	// Of is the job whose trace is replayed.
	Of string `json:"of"`
	// Trace says where that job's trace is now, if it has moved.
	Trace string `json:"trace,omitempty"`
	// Identity is that of the job's trace, whatever a submission says.
	Identity
	Speedups []Speedup `json:"speedups,omitempty"`
	// Balance names regions whose work is to be spread evenly over the ranks, or over those after an @.
	Balance []string `json:"balance,omitempty"`
	// These name communication calls. Instant ones take no time but their waiting, and removed ones not even that.
	Remove  []string `json:"remove,omitempty"`
	Instant []string `json:"instant,omitempty"`
	// The sends of Eager calls do not wait for their receives, and AnyOrder calls take messages as they arrive.
	Eager    []string `json:"eager,omitempty"`
	AnyOrder []string `json:"any_order,omitempty"`
	// NoSync calls return without waiting for the GPU.
	NoSync       []string `json:"no_sync,omitempty"`
	IdealNetwork bool     `json:"ideal_network,omitempty"`
	// Latency is added to every message and collective. It may be negative.
	Latency float64 `json:"latency,omitempty"`
	// Bandwidth is in bytes a second, or 0 to keep the measured one.
	Bandwidth float64 `json:"bandwidth,omitempty"`
	// Workers is the number of workers of a master/worker run, or 0 to keep it.
	Workers int `json:"workers,omitempty"`
	// FirstFree gives each task to the first free worker, EvenTasks makes all the same size, and FasterMaster divides the master's time.
	FirstFree    bool `json:"first_free,omitempty"`
	EvenTasks    bool `json:"even_tasks,omitempty"`
	FasterMaster int  `json:"faster_master,omitempty"`
}

// Speedup makes a region and all that it calls, communication aside, Factor times as fast.
type Speedup struct {
	Region string  `json:"region"`
	Factor float64 `json:"factor"`
	// Ranks is empty for all ranks.
	Ranks []RankRange `json:"ranks,omitempty"`
}

// RankRange holds the ranks from First to Last, both included.
type RankRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Progress is a running job's state.
type Progress struct {
	Stage string `json:"stage"`
	// Fraction estimates the share of the whole job that is done. It never falls.
	Fraction float64 `json:"fraction"`
}
