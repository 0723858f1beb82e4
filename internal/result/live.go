package result

// Update is what is known of a running program after one more window of it. Times are seconds.
type Update struct {
	Version int `json:"version"`
	// Run names the recording.
	Run   string `json:"run"`
	Ranks int    `json:"ranks"`
	// From and To bound the window, on the trace's clock. They are equal if only the stall is news.
	From float64 `json:"from"`
	To   float64 `json:"to"`
	// Last is set once the recording has ended.
	Last   bool    `json:"last"`
	Window Stretch `json:"window"`
	// SoFar covers all windows.
	SoFar Stretch `json:"so_far"`
	// Waits and CriticalPath are as in a Summary, for the window.
	Waits        []Hotspot `json:"waits"`
	CriticalPath []Hotspot `json:"critical_path"`
	// Cause is the program's own call path whose time on the critical path most exceeds the mean rank's.
	Cause *Hotspot `json:"cause,omitempty"`
	Stall *Stall   `json:"stall,omitempty"`
	UserMetrics
	Warnings []string `json:"warnings"`
}

// Stretch sums up a part of a run.
type Stretch struct {
	// Runtime leaves out start-up and shutdown.
	Runtime float64 `json:"runtime"`
	// Totals has the time, the critical path, each kind of wait and three efficiencies, by name.
	Totals map[string]float64 `json:"totals"`
	// StillWaiting is the time in calls that still wait for other ranks at the end. Totals has a wait only once it is over.
	StillWaiting float64 `json:"still_waiting,omitempty"`
}

// Stall describes ranks that have made no progress for a while.
type Stall struct {
	// Blocked lists the largest groups of ranks that are in the same call for the same ranks, and Unlisted counts the ranks of the others.
	Blocked  []Blocked `json:"blocked"`
	Unlisted int       `json:"unlisted,omitempty"`
	// Deadlocked lists the ranks that wait only for each other, or for ranks that have finished.
	Deadlocked []int `json:"deadlocked,omitempty"`
	// Cycle is a ring of those, one rank in each entry, in which each waits for the next.
	Cycle []Blocked `json:"cycle,omitempty"`
	// Finished lists the awaited ranks that have ended, and Silent those whose journals have stopped growing.
	Finished []int `json:"finished,omitempty"`
	Silent   []int `json:"silent,omitempty"`
}

// Blocked is ranks in a call that has not returned.
type Blocked struct {
	Place
	Ranks []int `json:"ranks"`
	// For is empty if all that the call needs has begun, or is not known.
	For []int `json:"waits_for"`
	// Any is set if the call has a receive from any source.
	Any bool `json:"any,omitempty"`
	// Seconds is the shortest time for which one of the ranks has been in the call.
	Seconds float64 `json:"seconds"`
}
