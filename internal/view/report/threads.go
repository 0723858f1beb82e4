package report

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Threads counts the hosts' threads that have records, or is 0 if no rank has several.
func Threads(s *result.Summary) int {
	if s.HostThreads() <= s.Ranks {
		return 0
	}
	return s.HostThreads() - len(s.Unrecorded)
}

// threadLosses lists the kinds of time that teams lost other than by waiting, largest first.
func (w writer) threadLosses() (kinds []metric.ID) {
	for id := range metric.Of(metric.Loss) {
		if !id.IsWait() && w.total(id) > 0 {
			kinds = append(kinds, id)
		}
	}
	slices.SortStableFunc(kinds, func(a, b metric.ID) int { return cmp.Compare(w.total(b), w.total(a)) })
	return kinds
}

// threads lists where teams lost time. A full report sums that up by kind first.
func (w writer) threads() {
	lost := metric.ThreadLoss(w.Totals)
	if w.Teams == nil || lost <= 0 {
		return
	}
	rest := ": " + w.summed(lost, true)
	if waiting := metric.ThreadWaiting(w.Totals); waiting > 0 {
		rest += fmt.Sprintf(", of which %s is among the waiting above", text.Seconds(waiting))
	}
	w.Heading("Time lost by threads", rest)
	_, losses := w.WaitsAndLosses()
	if len(losses) == 0 {
		return
	}
	if w.full {
		var rows [][]string
		for _, id := range w.threadLosses() {
			rows = append(rows, []string{text.Seconds(w.total(id)), text.Percent(w.total(id) / lost), id.Info().Title, id.Info().Phrase})
		}
		w.Table([]text.Column{text.Number, text.Number, text.Label, text.Prose}, nil, rows)
		w.Heading("Where threads lost it", ", summed over threads")
	}
	w.measured(metric.Time, losses, lost)
}

// masterOnly ends the heading of the critical path of a job that did not follow forks.
func (w writer) masterOnly() string {
	if w.MastersOnly() {
		return "; master threads only"
	}
	return ""
}
