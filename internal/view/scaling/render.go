package scaling

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// listed is how many call paths of each list a page shows.
const listed = 8

// efficient is the least global efficiency that calls for no explanation.
const efficient = 0.9

// Title names the study.
func (s *Study) Title() string {
	return fmt.Sprintf("%s scaling from %s to %s", map[Mode]string{Strong: "Strong", Weak: "Weak"}[s.Mode],
		text.Count(s.Runs[0].Cores), text.Plural(s.Largest().Cores, s.Unit()))
}

// Outcome says how the largest run does, and why.
func (s *Study) Outcome() string {
	if s.unlike != "" {
		return "The run times cannot show how the program scales: " + s.unlike + "."
	}
	last, global := s.Largest(), s.Factors[0].Last()
	outcome := fmt.Sprintf("On %s the speed-up is %s, where %s would be ideal, and global efficiency is %s.",
		text.Plural(last.Cores, s.Unit()), Times(last.Speedup), Times(last.IdealSpeedup), text.Percent(global))
	causes := slices.DeleteFunc(slices.Clone(s.Factors), func(f Factor) bool { return !f.IsCause() })
	if worst := slices.MinFunc(causes, func(a, b Factor) int { return cmp.Compare(a.Last(), b.Last()) }); global < efficient {
		outcome += fmt.Sprintf(" The lowest factor is %s, at %s: %s.", worst.Title, text.Percent(worst.Last()), s.say(worst.meaning))
	}
	return outcome
}

// Times words a speed-up.
func Times(factor float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(factor, 'f', 2, 64), "0"), ".")
}

// Percent words a factor, with the one decimal that POP's tables have.
func Percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 1, 64) + "%" }

// Label is a run's size, as in "8", or with threads "8x4".
func (s *Study) Label(r Run) string {
	switch {
	case !s.Hybrid():
		return strconv.Itoa(r.Ranks)
	case r.Cores%r.Ranks == 0:
		return fmt.Sprintf("%dx%d", r.Ranks, r.Cores/r.Ranks)
	}
	return fmt.Sprintf("%dx%.1f", r.Ranks, float64(r.Cores)/float64(r.Ranks))
}

// Heading says what the labels are.
func (s *Study) Heading() string {
	if s.Hybrid() {
		return "ranks x threads"
	}
	return s.say("ranks")
}

// List is the worst of one kind of laggard, as a page shows them.
type List struct {
	Title, Phrase string
	Rows          []NamedLaggard
	// More counts the rest.
	More int
}

// NamedLaggard has a short name that tells it from the others of its list.
type NamedLaggard struct {
	Laggard
	// Name goes beside the source, and NameAlone where that is not shown.
	Name, NameAlone string
}

// Lists words both kinds of laggard.
func (s *Study) Lists() []List {
	return []List{
		newList("Call paths that stop scaling", s.say("the average rank's time in each run"), s.CallPaths),
		newList("On the critical path", "the time that sets the run time, in each run", s.CriticalPath),
	}
}

// Legend explains the last columns of the lists, or is empty if they have no rows.
func (s *Study) Legend() string {
	if len(s.CallPaths)+len(s.CriticalPath) == 0 {
		return ""
	}
	return fmt.Sprintf(`"excess" is the time on %s beyond what perfect scaling would give, and "of run" its share of that run time. `+
		`"from" is the number of %ss at which the call path begins to lag.`, text.Plural(s.Largest().Cores, s.Unit()), s.Unit())
}

func newList(title, what string, all []Laggard) List {
	if len(all) == 0 {
		return List{Title: title, Phrase: "none falls short of perfect scaling by 1% of the run time"}
	}
	shown := all[:min(len(all), listed)]
	list := List{Title: title, Phrase: what, More: len(all) - len(shown)}
	among := result.PlacesOf(shown)
	for _, l := range shown {
		list.Rows = append(list.Rows, NamedLaggard{l, l.ShortPath(among, 2), l.ShortPathWithSite(among, 2)})
	}
	return list
}

func row[T any](label string, items []T, word func(T) string) []string {
	cells := []string{label}
	for _, item := range items {
		cells = append(cells, word(item))
	}
	return cells
}

// CounterRows has the table's last rows, each with its title first, if the runs have counters.
func (s *Study) CounterRows() [][]string {
	if !s.Counted() {
		return nil
	}
	return [][]string{
		row("instructions per cycle", s.Runs, func(r Run) string { return strconv.FormatFloat(r.IPC, 'f', 2, 64) }),
		row("frequency, GHz", s.Runs, func(r Run) string { return strconv.FormatFloat(r.Frequency/1e9, 'f', 2, 64) }),
	}
}

// Render is the study as text.
func (s *Study) Render(style text.Style) string {
	page := text.NewPage(style)
	page.Heading(s.Title(), "")
	page.Paragraph("", s.Outcome())
	page.Gap()
	rows := [][]string{
		row("run time", s.Runs, func(r Run) string { return text.Seconds(r.Runtime) }),
		row("speed-up", s.Runs, func(r Run) string { return strconv.FormatFloat(r.Speedup, 'f', 2, 64) }),
	}
	for _, f := range s.Factors {
		rows = append(rows, row(strings.Repeat("  ", f.Depth)+f.Title, f.Values, Percent))
	}
	rows = append(rows, s.CounterRows()...)
	numbers := slices.Repeat([]text.Column{text.Number}, len(s.Runs))
	page.Table(append([]text.Column{text.Label}, numbers...), row(s.Heading(), s.Runs, s.Label), rows)
	for _, list := range s.Lists() {
		s.renderList(page, list)
	}
	if page.Gap(); s.Legend() != "" {
		page.Paragraph("", s.Legend())
	}
	for _, note := range slices.Concat(s.Notes, s.Caveats) {
		page.Paragraph("Note: ", note)
	}
	page.Paragraph("Jobs: ", strings.Join(row("", s.Runs, Run.called)[1:], " "))
	return page.String()
}

func (r Run) called() string {
	if r.Name == "" {
		return r.Job
	}
	return r.Job + " (" + r.Name + ")"
}

// renderList leaves out the runs in the middle of a long series, where the names need the room.
func (s *Study) renderList(page *text.Page, list List) {
	const mostColumns = 5
	if page.Heading(list.Title, ": "+list.Phrase); len(list.Rows) == 0 {
		return
	}
	skipped := max(0, len(s.Runs)-mostColumns)
	thin := func(cells []string) []string { return slices.Delete(cells, 2, 2+skipped) }
	var rows [][]string
	for _, l := range list.Rows {
		rows = append(rows, append(thin(row(l.Name, l.Seconds, text.Seconds)), text.Seconds(l.Excess), text.Percent(l.Share), text.Count(l.From), l.Source))
	}
	header := append(thin(row("", s.Runs, s.Label)), "excess", "of run", "from", "")
	page.Table(slices.Concat([]text.Column{text.Path}, slices.Repeat([]text.Column{text.Number}, len(header)-2), []text.Column{text.Label}), header, rows)
	if list.More > 0 {
		page.Paragraph("  ", fmt.Sprintf("... and %s, which --json and --format csv list.", text.Plural(list.More, "smaller one")))
	}
}

// CSV has a column for each run.
func (s *Study) CSV() string {
	var out strings.Builder
	line := func(table, name, source string, cells []string) {
		fmt.Fprintf(&out, "%s,%s,%s%s\n", table, name, source, strings.Join(cells, ","))
	}
	number := func(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }
	line("table", "name", "source", row("", s.Runs, s.Label))
	for _, figure := range []struct {
		name string
		of   func(Run) float64
	}{
		{"ranks", func(r Run) float64 { return float64(r.Ranks) }}, {"cores", func(r Run) float64 { return float64(r.Cores) }},
		{"runtime", func(r Run) float64 { return r.Runtime }}, {"useful", func(r Run) float64 { return r.Useful }},
		{"speedup", func(r Run) float64 { return r.Speedup }}, {"ideal_speedup", func(r Run) float64 { return r.IdealSpeedup }},
		{"cycles", func(r Run) float64 { return r.Cycles }}, {"instructions", func(r Run) float64 { return r.Instructions }},
		{"ipc", func(r Run) float64 { return r.IPC }}, {"frequency", func(r Run) float64 { return r.Frequency }},
	} {
		if figure.of(s.Runs[0]) > 0 {
			line("run", figure.name, "", row("", s.Runs, func(r Run) string { return number(figure.of(r)) }))
		}
	}
	for _, f := range s.Factors {
		line("factor", f.Name, "", row("", f.Values, number))
	}
	laggards := func(table string, all []Laggard) {
		for _, l := range all {
			name := cmp.Or(strings.Join(l.CallPath, text.PathSeparator), text.CallPath(nil, 0))
			line(table, text.CSVField(name), text.CSVField(l.Source), row("", l.Seconds, number))
		}
	}
	laggards("callpath", s.CallPaths)
	laggards("critical_path", s.CriticalPath)
	return out.String()
}
