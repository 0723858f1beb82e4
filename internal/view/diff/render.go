package diff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

const (
	mostRows = 5
	// noticeable is the share of the run time below which a time, or a change in one, gets no row.
	noticeable = 0.005
)

// Render words the comparison.
func (d *Diff) Render(style text.Style) string {
	page := text.NewPage(style)
	page.Paragraph("A: ", d.A.line())
	page.Paragraph("B: ", d.B.line())
	for _, note := range d.Notes {
		page.Paragraph("Note: ", note)
	}
	page.Heading(d.Outcome(), "")
	d.overview(page)
	d.places(page, "Where waiting changed", ", as a mean per "+d.B.rankWord(), d.Waits)
	d.places(page, "Where the critical path changed", "", d.CriticalPath)
	d.findings(page)
	for i, caveat := range d.Caveats {
		if i == 0 {
			page.Gap()
		}
		page.Paragraph("Note: ", caveat)
	}
	return page.String()
}

// Outcome says in a sentence how the run time changed, and the time with start-up and shut-down if that tells another story.
// It gives no figure for run times that do not measure the same thing.
func (d *Diff) Outcome() string {
	if why := d.unlike(); why != nil {
		return "The run times cannot be compared: " + why.Error()
	}
	outcome := "B's run time is " + d.Runtime.against()
	if sizes := d.differing(size); sizes != "" {
		outcome += ", at another size " + sizes
	}
	differs := d.worthARow(d.whole.Change-d.Runtime.Change) || d.Runtime.WithinSpread()
	if differs && !d.whole.WithinSpread() {
		outcome += "; with start-up and shut-down it is " + d.whole.against()
	}
	return outcome
}

func (p Pair) against() string {
	direction := "longer"
	if p.Change < 0 {
		direction = "shorter"
	}
	amount := text.Seconds(math.Abs(p.Change))
	switch {
	case p.WithinSpread():
		return "not clearly different from A's: the change lies within the spread of the runs"
	case p.Change == 0:
		return "the same as A's"
	case p.A > 0:
		amount = fmt.Sprintf("%s (%s)", text.Percent(math.Abs(p.Change)/p.A), amount)
	}
	return fmt.Sprintf("%s %s than A's", amount, direction)
}

func size(s *result.Summary) string {
	if s.Teams != nil {
		return text.Plural(s.Ranks, s.Say("rank")) + " with " + text.Plural(s.Teams.Threads, "thread")
	}
	return text.Plural(s.Ranks, s.Say("rank"))
}

func (s Side) line() string {
	title, jobs := report.Title(s.runs[0]), "job "+s.Job
	if len(s.runs) > 1 {
		title = text.Plural(len(s.runs), "run") + " of " + cmp.Or(s.Name, strings.Join(s.distinct(report.TraceName), ", "))
		jobs = "jobs " + strings.Join(s.Jobs, " ")
	}
	line := fmt.Sprintf("%s, %s, %s", title, strings.Join(s.distinct(size), " or "), jobs)
	if scopes := s.distinct(scope); len(scopes) == 1 && scopes[0] != wholeRun {
		line += ", " + scopes[0]
	}
	return line
}

// Extent gives the size of the side's runs, and the part of them that its jobs cover.
func (s Side) Extent() string {
	covered := s.distinct(func(run *result.Summary) string {
		if _, short := report.CutShort(run); short {
			return strings.TrimPrefix(scope(run)+", cut short", wholeRun+", ")
		}
		return scope(run)
	})
	return strings.Join(s.distinct(size), " or ") + ", " + strings.Join(covered, " or ")
}

// RankWord is what the runs call a rank.
func (d *Diff) RankWord() string { return d.B.rankWord() }

// Losses lists the waiting of the mean rank, its larger kinds with their titles indented, and its unexplained time.
func (d *Diff) Losses() []Part {
	parts := []Part{{"waiting per " + d.RankWord(), d.Waiting}}
	for id := range metric.Waits {
		if p := d.WaitKinds[id.Name()]; d.worthARow(max(p.A, p.B)) {
			parts = append(parts, Part{"  " + id.Info().Title, p})
		}
	}
	if p := d.Unexplained; p != nil && d.worthARow(max(p.A, p.B)) {
		parts = append(parts, Part{"unexplained per " + d.RankWord(), *p})
	}
	return parts
}

func (d *Diff) worthARow(seconds float64) bool {
	return math.Abs(seconds) > noticeable*max(d.Runtime.A, d.Runtime.B)
}

const withinSpread = "within spread"

func (p Pair) times() []string {
	change := text.Seconds(p.Change)
	if p.Change > 0 {
		change = "+" + change
	}
	return []string{text.Seconds(p.A), text.Seconds(p.B), change}
}

func (d *Diff) overview(page *text.Page) {
	var rows [][]string
	add := func(title string, p Pair, cells []string, word func(float64) string) {
		if p.WithinSpread() {
			cells[2] = withinSpread
		}
		if s := p.Spread; s != nil {
			cells = append(cells, d.A.span(s.A, word), d.B.span(s.B, word))
		}
		rows = append(rows, append([]string{title}, cells...))
	}
	addTime := func(title string, p Pair) { add(title, p, p.times(), text.Seconds) }
	addTime("run time", d.Runtime)
	for _, part := range d.Outside() {
		if d.worthARow(max(part.A, part.B)) {
			addTime(part.Title, part.Pair)
		}
	}
	for _, f := range d.Factors {
		p := d.Efficiencies[f.Name]
		points := strings.NewReplacer("+0.0", "0.0", "-0.0", "0.0").Replace(fmt.Sprintf("%+.1f points", 100*p.Change))
		add(strings.Repeat("  ", f.Depth)+f.Title, p, []string{text.Percent(p.A), text.Percent(p.B), points}, text.Percent)
	}
	for _, part := range d.Losses() {
		addTime(part.Title, part.Pair)
	}
	header := []string{"", "A", "B", "change"}
	if d.Runtime.Spread != nil {
		header = []string{"median of runs", "A", "B", "change", "range of A", "range of B"}
	}
	page.Table(append([]text.Column{text.Label}, slices.Repeat([]text.Column{text.Number}, len(header)-1)...), header, rows)
}

func (s Side) span(ends [2]float64, word func(float64) string) string {
	if len(s.runs) == 1 {
		return "-"
	}
	return word(ends[0]) + " to " + word(ends[1])
}

func (d *Diff) places(page *text.Page, title, unit string, changes []Change) {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.WithinSpread() || !d.worthARow(c.Change) })
	changes = changes[:min(len(changes), mostRows)]
	if len(changes) == 0 {
		limit := text.Percent(noticeable) + " of the run time"
		if d.Runtime.Spread != nil {
			limit = "the spread of the runs and " + limit
		}
		page.Heading(title, ": nowhere by more than "+limit+".")
		return
	}
	var rows [][]string
	for _, c := range changes {
		kind := ""
		if id, ok := metric.ByName(c.Metric); ok {
			kind = id.Info().Title
		}
		rows = append(rows, append(c.times(), kind, c.ShortPath(result.PlacesOf(changes), 3), c.Source))
	}
	page.Heading(title, unit)
	page.Table([]text.Column{text.Number, text.Number, text.Number, text.Label, text.Path, text.Label},
		[]string{"A", "B", "change", "", "", ""}, rows)
}

func (d *Diff) findings(page *text.Page) {
	if len(d.Findings) == 0 {
		page.Heading("Findings", ": none on either side.")
		return
	}
	page.Heading("Findings", "")
	var rows [][]string
	for _, f := range d.Findings {
		rows = append(rows, []string{f.Status, d.Describe(f)})
	}
	page.Table([]text.Column{text.Label, text.Prose}, nil, rows)
}

// Describe words a finding with what has become of it.
func (d *Diff) Describe(f FindingChange) string {
	var words string
	switch {
	case f.B == nil:
		words = title(f.A) + " A fix would have saved " + gain(f.A, d.Runtime.A) + "."
	case f.Status == statusChanged:
		words = title(f.B) + " A fix would save " + gain(f.B, d.Runtime.B) + ", against " + gain(f.A, d.Runtime.A) + " in A" + d.formerly(f)
	default:
		words = title(f.B) + " A fix would save " + gain(f.B, d.Runtime.B) + "."
	}
	if d.Runtime.Spread != nil && (f.RunsA%len(d.A.runs) != 0 || f.RunsB%len(d.B.runs) != 0) {
		words += fmt.Sprintf(" Found in %d of A's %s and %d of B's %d.", f.RunsA, text.Plural(len(d.A.runs), "run"), f.RunsB, len(d.B.runs))
	}
	return words
}

// formerly ends a sentence with what else was different about a finding in A.
func (d *Diff) formerly(f FindingChange) string {
	function := func(f *result.Finding) string { return text.CallPath(f.CallPath, 1) }
	switch {
	case f.A.Title == f.B.Title && function(f.A) != function(f.B):
		return ", where it showed most in " + function(f.A) + "."
	case f.A.Kind != f.B.Kind || function(f.A) != function(f.B):
		return `, where it read "` + title(f.A) + `"`
	case !slices.Equal(f.A.Ranks, f.B.Ranks) && len(f.A.Ranks) > 0:
		return ", where it was on " + d.A.runs[0].Say(text.NamedRanks(f.A.Ranks)) + "."
	}
	return "."
}

func title(f *result.Finding) string { return strings.TrimSuffix(f.Title, ".") + "." }

func gain(f *result.Finding, runtime float64) string {
	words := text.Seconds(f.Gain)
	if runtime > 0 {
		words = fmt.Sprintf("%s (%s)", text.Percent(f.Gain/runtime), words)
	}
	if f.UpperBound {
		return "at most " + words
	}
	return words
}
