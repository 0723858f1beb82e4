package result

import (
	"cmp"
	"slices"

	"longpole/internal/job"
	"longpole/internal/metric"
)

// Teams describes the teams of threads in a hybrid run. Their metrics and efficiencies are among the totals.
type Teams struct {
	// Threads counts thread 0 of every recorded rank, and the threads that join its teams.
	Threads int `json:"threads"`
	// Losses lists the call paths at which threads lost the most time, largest first.
	Losses []Hotspot `json:"losses"`
}

// MastersOnly reports whether the run has threads that the job did not follow forks to.
func (s *Summary) MastersOnly() bool {
	return s.HostThreads() > s.Ranks && s.Request.Waits != job.AllWaits
}

// WaitsAndLosses lists where time was waited, and where threads lost time in other ways, largest first.
// The waiting of threads is in Teams.Losses, and in newer jobs in Waits too. Here it comes once, among the waits.
func (s *Summary) WaitsAndLosses() (waits, losses []Hotspot) {
	if s.Teams == nil {
		return s.Waits, nil
	}
	waits = slices.Clone(s.Waits)
	for _, loss := range s.Teams.Losses {
		same := func(h Hotspot) bool { return h.Metric == loss.Metric && h.Same(loss.Place) }
		if id, _ := metric.ByName(loss.Metric); !id.IsWait() {
			losses = append(losses, loss)
		} else if !slices.ContainsFunc(waits, same) {
			waits = append(waits, loss)
		}
	}
	slices.SortStableFunc(waits, func(a, b Hotspot) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return waits, losses
}
