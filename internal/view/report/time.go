package report

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

func waitTitle(name string) string {
	if id, ok := metric.ByName(name); ok && (id.IsWait() || id.IsThreadLoss()) {
		return id.Info().Title
	}
	return ""
}

func (w writer) total(id metric.ID) float64 { return w.Totals[id.Name()] }

func (w writer) waiting() {
	waiting := metric.Waiting(w.Totals)
	if waiting <= 0 {
		w.Heading(WaitingTitle, ": none found.")
		return
	}
	words := fmt.Sprintf(": %s, %s of the recorded time", w.summed(waiting, true), text.Percent(share(waiting, w.total(metric.Time))))
	if w.GPUs != nil && w.Teams == nil {
		words = ": " + w.summed(waiting, false) + ", of which kernels may hide some"
	}
	w.Heading(WaitingTitle, words)
	var kinds []metric.ID
	for id := range metric.Waits {
		if w.total(id) > 0 && w.total(id) >= w.least*waiting {
			kinds = append(kinds, id)
		}
	}
	slices.SortStableFunc(kinds, func(a, b metric.ID) int { return cmp.Compare(w.total(b), w.total(a)) })
	var rows [][]string
	for i, id := range kinds {
		// Kinds are few and basic, so they get one row more than other tables.
		if i > w.rows {
			break
		}
		rows = append(rows, []string{
			text.Seconds(w.total(id)), text.Percent(w.total(id) / waiting), id.Info().Title, w.Say(id.Info().Phrase),
		})
	}
	w.Table([]text.Column{text.Number, text.Number, text.Label, text.Prose}, nil, rows)
	if waits, _ := w.WaitsAndLosses(); len(waits) > 0 {
		w.Heading("Where it was lost", w.Say(": the calls that waited, summed over ranks"))
		w.measured(metric.Time, waits, waiting)
	}
}

// causes is left out of a brief report, where the findings tell the same story.
func (w writer) causes() {
	if w.full && len(w.Causes) > 0 {
		traced, title := metric.Traced(w.Totals), "What caused it"
		if traced < metric.Waiting(w.Totals) {
			title = "What caused the " + text.Seconds(traced) + w.Say(" of waiting between ranks")
		}
		w.Heading(title, w.Say(": the work that others waited for, with the waiting that it caused, summed over ranks"))
		w.measured(metric.DelayShortTerm, w.Causes, traced)
	}
}

func (w writer) files() {
	spent := w.total(metric.IOTime)
	if spent <= w.least*w.total(metric.Time) {
		return
	}
	words := fmt.Sprintf(": %s, %s of the recorded time", w.summed(spent, true), text.Percent(share(spent, w.total(metric.Time))))
	if calls := w.total(metric.IOOperations); calls > 0 {
		words += fmt.Sprintf("; %s read and %s written in %s",
			text.Bytes(w.total(metric.IOBytesRead)), text.Bytes(w.total(metric.IOBytesWritten)), text.Plural(int64(calls), "call"))
	}
	w.Heading(FilesTitle, words)
}

func (w writer) criticalPath() {
	if len(w.CriticalPath) == 0 {
		return
	}
	length, extent := w.total(metric.CriticalPath), ""
	if length > 1.005*w.Runtime {
		extent = " with start-up"
	}
	w.Heading("Critical path", fmt.Sprintf(": the chain of work that set the run time, %s%s%s", text.Seconds(length), extent, w.masterOnly()))
	w.Paragraph("  ", PathKinds(w.Summary))
	w.measured(metric.CriticalPath, w.CriticalPath, length)
}

func (w writer) gainCurves() {
	if len(w.NearCritical) == 0 {
		return
	}
	columns, header := []text.Column{text.Path}, []string{""}
	for _, point := range w.NearCritical[0].Points {
		removed := text.Percent(point.Removed)
		if point.Removed == 1 {
			removed = "all"
		}
		columns, header = append(columns, text.Number), append(header, removed+" cut")
	}
	columns, header = append(columns, text.Prose), append(header, "next bottleneck")
	var curves []result.GainCurve
	for i, curve := range w.NearCritical {
		if i == w.curves || (i > 0 && curve.OnPath < w.least*w.total(metric.CriticalPath)) {
			break
		}
		curves = append(curves, curve)
	}
	// A row must not pass for another call path of the table above either.
	among := append(result.PlacesOf(curves), result.PlacesOf(w.top(w.CriticalPath, w.total(metric.CriticalPath)))...)
	var rows [][]string
	for _, curve := range curves {
		row := make([]string, len(columns))
		row[0] = curve.ShortPathWithSite(among, 3)
		for n, point := range curve.Points[:min(len(curve.Points), len(columns)-2)] {
			row[1+n] = text.Percent(share(point.Gain, w.Runtime))
		}
		row[len(row)-1] = "none"
		if next := curve.TakesOver; next != nil {
			row[len(row)-1] = next.ShortestPath(among)
			if len(next.Ranks) > 0 {
				row[len(row)-1] += " on " + w.who(next.Ranks)
			}
		}
		rows = append(rows, row)
	}
	w.Heading("Run time saved", " by cutting the time of one call path"+w.fixedTasks())
	w.Table(columns, header, rows)
}

// fixedTasks says why the gains in a farm can differ from those of its findings, which hand the tasks out anew.
func (w writer) fixedTasks() string {
	if w.Structure.Farm == nil {
		return ""
	}
	return w.Say(", if each task stays with its worker")
}

// Waiters counts and names those whose waiting is summed: the recorded ranks, or their threads if they have several.
func Waiters(s *result.Summary) (count int, noun string) {
	switch threads := max(1, s.Threads-len(s.Unrecorded)); {
	case s.Threads <= s.Ranks:
		return max(1, s.Recorded()), s.Say("ranks")
	case s.GPUs != nil:
		return threads, "threads and streams"
	default:
		return threads, "threads"
	}
}
