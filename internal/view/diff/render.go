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

var efficiencies = []struct{ name, title string }{
	{metric.ParallelEfficiency, "efficiency"},
	{metric.LoadBalance, "  load balance"},
	{metric.CommunicationEfficiency, "  communication"},
	{metric.SerialisationEfficiency, "    serialisation"},
	{metric.TransferEfficiency, "    transfer"},
}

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

// Outcome says in a sentence how the run time changed.
func (d *Diff) Outcome() string {
	direction := "longer"
	if d.Runtime.Change < 0 {
		direction = "shorter"
	}
	amount := text.Seconds(math.Abs(d.Runtime.Change))
	switch {
	case d.Runtime.Change == 0:
		return "B's run time is the same as A's"
	case d.Runtime.A > 0:
		amount = fmt.Sprintf("%s (%s)", text.Percent(math.Abs(d.Runtime.Change)/d.Runtime.A), amount)
	}
	return fmt.Sprintf("B's run time is %s %s than A's", amount, direction)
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
	for _, e := range efficiencies {
		if p, ok := d.Efficiencies[e.name]; ok {
			points := strings.NewReplacer("+0.0", "0.0", "-0.0", "0.0").Replace(fmt.Sprintf("%+.1f points", 100*p.Change))
			rows = append(rows, []string{e.title, text.Percent(p.A), text.Percent(p.B), points})
		}
	}
	rows = append(rows, append([]string{"waiting per " + d.B.rankWord}, d.Waiting.times()...))
	for id := range metric.Waits {
		if p := d.WaitKinds[id.Name()]; d.worthARow(max(p.A, p.B)) {
			rows = append(rows, append([]string{"  " + id.Info().Title}, p.times()...))
		}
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
