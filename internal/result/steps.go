package result

import (
	"longpole/internal/job"
	"longpole/internal/trace"
)

// Steps describes the passes of a run's main loop that lie wholly in the part which a job covers.
type Steps struct {
	// Count of the run's Total steps are covered, from number First on. The run's first is 1.
	Count int64 `json:"count"`
	First int64 `json:"first"`
	Total int64 `json:"total"`
	// Marker is a call that each step makes, or the function that is the step.
	Marker Place `json:"marker"`
	// From and To count from the start of the trace.
	From float64 `json:"from"`
	To   float64 `json:"to"`
	// StartUp, Time and ShutDown add up to the run time: that before these steps, in them, and after them.
	StartUp  float64 `json:"start_up"`
	Time     float64 `json:"time"`
	ShutDown float64 `json:"shut_down"`
	// Waiting is summed over ranks.
	Waiting float64 `json:"waiting"`
	// Typical is the median step's time.
	Typical   float64       `json:"typical"`
	Slowest   SlowestStep   `json:"slowest"`
	Imbalance StepImbalance `json:"imbalance"`
	// Trend is set if there are enough steps to tell.
	Trend *StepTrend `json:"trend,omitempty"`
}

// SlowestStep is the number and the time of the longest.
type SlowestStep struct {
	Step int64   `json:"step"`
	Time float64 `json:"time"`
}

// The kinds of StepImbalance. With SameRanks the slowest varies, but among ranks that are slow throughout.
const (
	Even      = "even"
	SameRank  = "same-rank"
	SameRanks = "same-ranks"
	Moving    = "moving"
)

// StepImbalance says whether the slow rank is the same in each step.
type StepImbalance struct {
	Kind string `json:"kind"`
	// Steps counts the uneven ones. Rank is the slowest in RankSteps of those, and no other in more.
	Steps     int64 `json:"steps"`
	Rank      int   `json:"rank"`
	RankSteps int64 `json:"rank_steps"`
}

// The kinds of StepTrend.
const (
	NoTrend = "none"
	Slower  = "slower"
	Faster  = "faster"
)

// StepTrend compares the median times of the first and the last third of the steps.
type StepTrend struct {
	Kind  string  `json:"kind"`
	Early float64 `json:"early"`
	Late  float64 `json:"late"`
}

// StepTable names the table of Step, which is ordered by number.
const StepTable = "steps"

// Step runs from when the last rank begins it to when the last rank ends it.
type Step struct {
	Number   int64
	From, To trace.Ticks
	// Waiting is summed over ranks.
	Waiting trace.Ticks
	// Slowest is the rank with the most time outside communication, which is MostWork.
	Slowest            trace.Rank
	MostWork, MeanWork trace.Ticks
}

// Window is the time that an analysis covers, whether it was asked for by times or by steps. It is nil for the whole run.
func (s *Summary) Window() *job.Window {
	if s.Request.Steps != nil && s.Steps != nil {
		return &job.Window{From: s.Steps.From, To: s.Steps.To}
	}
	return s.Request.Window
}

// FillsWindow reports whether the run time is merely the length of the window that was asked for.
func (s *Summary) FillsWindow() bool {
	const rounding = 1e-6
	w := s.Request.Window
	return w != nil && w.To > 0 && s.Request.Phase == "" && s.Runtime >= (1-rounding)*(w.To-w.From)
}
