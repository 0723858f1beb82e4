package export

import (
	"bufio"
	"context"
	_ "embed"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"sync"

	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

//go:embed report.html
var reportSource string

// Parsed on first use, so that no other command pays for it.
var reportTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("report").Parse(reportSource)) })

func traceTitle(s *result.Summary) string {
	if scope := report.Scope(s); scope != "" {
		return report.Title(s) + ", " + scope
	}
	return report.Title(s)
}

// block is one element of the page. Kind names its template.
type block struct {
	Kind        string
	Label, Text string
	// Indented text continues the numbered item before it.
	Indented, Bold bool
	Header         []tableCell
	Rows           [][]tableCell
	Chart          *chart
}

type tableCell struct {
	Text, Class string
	// Bar is the percentage that Text gives, if it gives one.
	Bar    float64
	HasBar bool
}

// htmlPage is a report.Layout, so the page says just what the terminal's report says.
type htmlPage struct {
	Title  string
	Blocks []block
}

func (p *htmlPage) Heading(title, rest string) {
	kind := "heading"
	if len(p.Blocks) == 0 {
		kind = "title"
	}
	p.Blocks = append(p.Blocks, block{Kind: kind, Label: text.Safe(title), Text: text.Safe(strings.TrimLeft(rest, ":, "))})
}

func (p *htmlPage) paragraph(label, words string, bold bool) {
	if words != "" {
		const itemIndent = len("  1. ")
		indented := len(label) >= itemIndent && strings.HasPrefix(label, " ") && !strings.HasSuffix(label, ": ")
		p.Blocks = append(p.Blocks, block{Kind: "paragraph", Label: strings.TrimSpace(label), Text: text.Safe(words), Indented: indented, Bold: bold})
	}
}

func (p *htmlPage) Paragraph(label, words string) { p.paragraph(label, words, false) }
func (p *htmlPage) Strong(label, words string)    { p.paragraph(label, words, true) }
func (p *htmlPage) Gap()                          { p.Blocks = append(p.Blocks, block{Kind: "rule"}) }

// Verbatim drops the suggested command, which needs a store that the page's reader may not have.
func (p *htmlPage) Verbatim(string) {}

var columnClasses = map[text.Column]string{text.Label: "label", text.Number: "number", text.Prose: "prose", text.Path: "path"}

func (p *htmlPage) Table(columns []text.Column, header []string, rows [][]string) {
	cells := func(row []string) (cells []tableCell) {
		for i, s := range row {
			cell := tableCell{Text: text.Safe(s), Class: columnClasses[columns[i]]}
			if digits, found := strings.CutSuffix(s, "%"); found && columns[i] == text.Number {
				percent, _ := strconv.ParseFloat(strings.TrimLeft(digits, "<>"), 64) // or else no bar
				cell.Bar, cell.HasBar = min(max(percent, 0), 100), true
			}
			cells = append(cells, cell)
		}
		return cells
	}
	table := block{Kind: "table", Header: cells(header)}
	for _, row := range rows {
		table.Rows = append(table.Rows, cells(row))
	}
	p.Blocks = append(p.Blocks, table)
}

func writeHTML(_ context.Context, w *bufio.Writer, job Job, o Options) error {
	p, err := newProfile(job, o)
	if err != nil {
		return err
	}
	byRank, err := p.chartOfRanks()
	if err != nil {
		return err
	}
	overTime, err := p.chartOfWaiting()
	if err != nil {
		return err
	}
	charts := map[report.Section]*chart{report.AfterEfficiency: byRank, report.AfterWaiting: overTime}
	page := &htmlPage{Title: text.Safe(traceTitle(job.Summary))}
	report.Lay(job.Summary, page, func(section report.Section) {
		if c := charts[section]; c != nil {
			page.Blocks = append(page.Blocks, block{Kind: "chart", Chart: c})
		}
	})
	var warnings []block
	for _, c := range report.Warnings(job.Summary) {
		warnings = append(warnings, block{Kind: "warning", Label: c.Label + ":", Text: text.Safe(c.Text)})
	}
	page.Blocks = slices.Insert(page.Blocks, 1, warnings...) // under the title
	return reportTemplate().Execute(w, page)
}
