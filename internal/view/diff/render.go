package diff

import (
	"fmt"
	"math"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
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
	if d.A.scope != d.B.scope {
		page.Paragraph("Note: ", "the two jobs cover different parts of their runs.")
	}
	page.Heading(d.Outcome(), "")
	page.Table([]text.Column{text.Label, text.Number, text.Number, text.Number}, []string{"", "A", "B", "change"}, d.overview())
	d.places(page, "Where waiting changed", ", per "+d.B.rankWord, d.Waits)
	d.places(page, "Where the critical path changed", "", d.CriticalPath)
	d.findings(page)
	return page.String()
}

// Outcome says in a sentence how the run time changed, and the time with start-up and shut-down if that tells another story.
func (d *Diff) Outcome() string {
	outcome := "B's run time is " + d.Runtime.against()
	if whole := d.whole(); d.worthARow(whole.Change - d.Runtime.Change) {
		outcome += "; with start-up and shut-down it is " + whole.against()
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
	case p.Change == 0:
		return "the same as A's"
	case p.A > 0:
		amount = fmt.Sprintf("%s (%s)", text.Percent(math.Abs(p.Change)/p.A), amount)
	}
	return fmt.Sprintf("%s %s than A's", amount, direction)
}

func (r Run) line() string {
	line := fmt.Sprintf("%s, %s, job %s", r.name, text.Plural(r.Ranks, r.rankWord), r.Job)
	if r.scope != "" {
		line += ", " + r.scope
	}
	return line
}

func (d *Diff) worthARow(seconds float64) bool {
	return math.Abs(seconds) > noticeable*max(d.Runtime.A, d.Runtime.B)
}

func (p Pair) times() []string {
	change := text.Seconds(p.Change)
	if p.Change > 0 {
		change = "+" + change
	}
	return []string{text.Seconds(p.A), text.Seconds(p.B), change}
}

func (d *Diff) overview() [][]string {
	rows := [][]string{append([]string{"run time"}, d.Runtime.times()...)}
	for _, part := range d.Outside() {
		if d.worthARow(max(part.A, part.B)) {
			rows = append(rows, append([]string{part.Title}, part.times()...))
		}
	}
	for _, f := range d.Factors {
		p := d.Efficiencies[f.Name]
		points := strings.NewReplacer("+0.0", "0.0", "-0.0", "0.0").Replace(fmt.Sprintf("%+.1f points", 100*p.Change))
		rows = append(rows, []string{strings.Repeat("  ", f.Depth) + f.Title, text.Percent(p.A), text.Percent(p.B), points})
	}
	rows = append(rows, append([]string{"waiting per " + d.B.rankWord}, d.Waiting.times()...))
	for id := range metric.Waits {
		if p := d.WaitKinds[id.Name()]; d.worthARow(max(p.A, p.B)) {
			rows = append(rows, append([]string{"  " + id.Info().Title}, p.times()...))
		}
	}
	if p := d.Unexplained; p != nil && d.worthARow(max(p.A, p.B)) {
		rows = append(rows, append([]string{"unexplained per " + d.B.rankWord}, p.times()...))
	}
	return rows
}

func (d *Diff) places(page *text.Page, title, unit string, changes []Change) {
	var rows [][]string
	var paths [][]string
	for _, c := range changes[:min(len(changes), mostRows)] {
		if d.worthARow(c.Change) {
			paths = append(paths, c.CallPath)
		}
	}
	for _, c := range changes[:len(paths)] {
		kind := ""
		if id, ok := metric.ByName(c.Metric); ok {
			kind = id.Info().Title
		}
		rows = append(rows, append(c.times(), kind, text.CallPathAmong(c.CallPath, paths, 3), c.Source))
	}
	if len(rows) == 0 {
		page.Heading(title, ": nowhere by more than "+text.Percent(noticeable)+" of the run time.")
		return
	}
	page.Heading(title, unit)
	page.Table([]text.Column{text.Number, text.Number, text.Number, text.Label, text.Path, text.Label},
		[]string{"A", "B", "change", "", "", ""}, rows)
}

func (d *Diff) findings(page *text.Page) {
	if len(d.Findings) == 0 {
		page.Heading("Findings", ": none in either run.")
		return
	}
	page.Heading("Findings", "")
	var rows [][]string
	for _, f := range d.Findings {
		var words string
		switch f.Status {
		case statusGone:
			words = title(f.A) + " A fix was worth " + gain(f.A, d.Runtime.A) + "."
		case statusChanged:
			words = title(f.B) + " A fix is worth " + gain(f.B, d.Runtime.B) + ", and was worth " + gain(f.A, d.Runtime.A)
			if was := text.NamedRanks(f.A.Ranks); was != text.NamedRanks(f.B.Ranks) {
				words += " on " + strings.Replace(was, "rank", d.A.rankWord, 1)
			}
			words += "."
		default:
			words = title(f.B) + " A fix is worth " + gain(f.B, d.Runtime.B) + "."
		}
		rows = append(rows, []string{f.Status, words})
	}
	page.Table([]text.Column{text.Label, text.Prose}, nil, rows)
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
