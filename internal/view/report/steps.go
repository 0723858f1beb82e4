package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

func stepScope(s *job.StepRange) string {
	switch s.Last {
	case 0:
		return fmt.Sprintf("from step %d on", s.First)
	case s.First:
		return fmt.Sprintf("in step %d", s.First)
	}
	return fmt.Sprintf("in steps %d to %d", s.First, s.Last)
}

func (w writer) steps() {
	s := w.Steps
	if s == nil || w.Request.Phase != "" {
		return
	}
	count := text.Count(s.Count)
	if s.Count < s.Total {
		count += " of " + text.Count(s.Total)
	}
	times := fmt.Sprintf(": %s in %s", count, text.Seconds(s.Time))
	if w.Window() == nil && s.StartUp+s.ShutDown > 0 {
		times += fmt.Sprintf(". The run time also has %s of start-up and %s of shut-down", text.Seconds(s.StartUp), text.Seconds(s.ShutDown))
	}
	w.Heading(StepsTitle, times+".")
	words := w.stepChanges()
	if w.rows > 2 {
		words = append([]string{w.stepTimes()}, words...)
	}
	w.Paragraph("  ", strings.Join(words, " "))
}

func (w writer) stepTimes() string {
	s := w.Steps
	marker := text.CallPath(s.Marker.CallPath, 2)
	if w.full && s.Marker.Source != "" {
		marker += " (" + s.Marker.Source + ")"
	}
	if s.Count == 1 {
		return fmt.Sprintf("It is marked by %s.", marker)
	}
	return fmt.Sprintf("Each is marked by %s. A typical one takes %s, and the longest (step %d) %s.", marker, text.Seconds(s.Typical), s.Slowest.Step, text.Seconds(s.Slowest.Time))
}

func (w writer) stepChanges() (words []string) {
	s := w.Steps
	switch t := s.Trend; {
	case t == nil:
	case t.Kind == result.NoTrend:
		words = append(words, "They get neither slower nor faster.")
	default:
		words = append(words, fmt.Sprintf("They get %s: from %s in the first third to %s in the last.", t.Kind, text.Seconds(t.Early), text.Seconds(t.Late)))
	}
	b := s.Imbalance
	uneven := text.Plural(b.Steps, "uneven step")
	switch {
	case w.Recorded() < 2:
	case b.Kind == result.Even:
		words = append(words, w.Say("No rank has much more work than the others."))
	case b.RankSteps == s.Count:
		words = append(words, w.Sayf("Rank %d has the most work in every step.", b.Rank))
	case b.RankSteps == b.Steps:
		words = append(words, w.Sayf("Rank %d has the most work in the %s.", b.Rank, uneven))
	case b.Kind == result.SameRank:
		words = append(words, w.Sayf("Rank %d has the most work in %s of the %s.", b.Rank, text.Count(b.RankSteps), uneven))
	case b.Kind == result.SameRanks:
		words = append(words, w.Sayf("The same ranks are busiest throughout; rank %d has the most work in %s of the %s.", b.Rank, text.Count(b.RankSteps), uneven))
	default:
		words = append(words, w.Sayf("The busiest rank changes: none has the most work in more than %s of the %s.", text.Count(b.RankSteps), uneven))
	}
	return words
}

// StepRow is a result.Step in seconds.
type StepRow struct {
	Step        int64   `json:"step"`
	From        float64 `json:"from"`
	Time        float64 `json:"time"`
	Waiting     float64 `json:"waiting"`
	SlowestRank int     `json:"slowest_rank"`
	MostWork    float64 `json:"most_work"`
	MeanWork    float64 `json:"mean_work"`
}

// ReadSteps loads a job's table of steps. wanted may be nil for all.
func ReadSteps(s *result.Summary, tables result.PageReader, wanted *job.StepRange) (rows []StepRow, err error) {
	if s.Steps == nil {
		return nil, fmt.Errorf("job %s has no steps: its run has no certain main loop, it covers a phase or no whole step, or an earlier release made it", s.Job)
	}
	wanted = cmp.Or(wanted, &job.StepRange{First: 1})
	seconds := func(t trace.Ticks) float64 { return float64(t) / float64(s.TicksPerSecond) }
	err = result.ReadRowsFrom(tables, result.StepTable, wanted.First, func(step result.Step) error {
		if !wanted.Holds(step.Number) {
			return result.ErrStop
		}
		rows = append(rows, StepRow{step.Number, seconds(step.From), seconds(step.To - step.From), seconds(step.Waiting), int(step.Slowest), seconds(step.MostWork), seconds(step.MeanWork)})
		return nil
	})
	if err == nil && rows == nil {
		err = fmt.Errorf("job %s has only steps %d to %d", s.Job, s.Steps.First, s.Steps.First+s.Steps.Count-1)
	}
	return rows, err
}

// TabulateSteps has a row for each step.
func TabulateSteps(s *result.Summary, steps []StepRow) *Table {
	seconds := func(key, title string, of func(*StepRow) float64) Column {
		return Column{Key: key, Title: title, Word: text.Seconds, Value: func(i int) float64 { return of(&steps[i]) }}
	}
	begin := seconds("from", "begins at", func(r *StepRow) float64 { return r.From })
	begin.Ascends = true
	return &Table{Title: StepsTitle, Rows: len(steps), Order: "step", Columns: []Column{
		Numbering("step", "step", func(i int) int { return int(steps[i].Step) }),
		begin,
		seconds("time", "time", func(r *StepRow) float64 { return r.Time }),
		seconds("waiting", "mean waiting", func(r *StepRow) float64 { return s.PerRank(r.Waiting) }),
		seconds("mean_work", "mean work", func(r *StepRow) float64 { return r.MeanWork }),
		seconds("most_work", "most work", func(r *StepRow) float64 { return r.MostWork }),
		Numbering("slowest_rank", s.Say("on rank"), func(i int) int { return steps[i].SlowestRank }),
	}}
}

// StepTable lists steps under what the report says of them all.
func StepTable(s *result.Summary, steps []StepRow, style text.Style) string {
	page, table := text.NewPage(style), TabulateSteps(s, steps)
	LaySteps(s, page)
	page.Gap()
	rows := make([][]string, table.Rows)
	for i := range rows {
		rows[i] = table.Cells(i)
	}
	page.Table(slices.Repeat([]text.Column{text.Number}, len(table.Columns)), table.Header(), rows)
	return page.String()
}
