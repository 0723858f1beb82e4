package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

type efficiency struct {
	metric.Factor
	Value float64
}

func efficienciesOf(s *result.Summary) (found []efficiency) {
	for _, f := range metric.Factors(s.Totals) {
		value, _ := metric.Value(s.Totals, f.Name)
		f.Phrase = s.Say(f.Phrase)
		found = append(found, efficiency{f, value})
	}
	return found
}

// place is a call path with its links, which are empty where there is nothing to show.
type place struct{ Label, Source, Calls, Lines string }

// place labels p apart from the others of its list.
func (r *request) place(of *run, p result.Place, m metric.ID, among ...result.Place) place {
	linked := place{Label: p.ShortPath(among, 3), Source: text.Safe(p.Source)}
	if of.Tree == nil {
		return linked
	}
	if path, found := of.Path(p); found {
		// The tree has the names as they were, with any bytes that the summary's JSON has replaced.
		if exact := of.Tree.Place(path); !slices.Equal(exact.CallPath, p.CallPath) {
			linked.Label = exact.ShortPath(slices.DeleteFunc(slices.Clone(among), p.Same), 3)
		}
		linked.Calls = fmt.Sprintf("%s?metric=%s&path=%d", of.URL("calls"), m.Name(), path)
		linked.Lines = r.sourceURL(of, path)
	}
	return linked
}

type finding struct {
	result.Finding
	Where  place
	Moment string
}

type hotspot struct {
	Where             place
	Kind, Colour, Who string
	Seconds, Share    float64
}

const listedHotspots = 8

// hotspots lists the largest of some call paths' parts in a total, down to a hundredth of it.
func (r *request) hotspots(of *run, all []result.Hotspot, m metric.ID, total float64) (rows []hotspot) {
	shown := min(len(all), 1)
	for shown < min(len(all), listedHotspots) && all[shown].Seconds >= total/100 {
		shown++
	}
	for _, h := range all[:shown] {
		row := hotspot{Colour: "accent", Who: text.NamedRanks(h.Ranks), Seconds: h.Seconds, Share: share(h.Seconds, total)}
		if len(h.Ranks) == of.Summary.Ranks && len(h.Ranks) > 1 {
			row.Who = "all ranks"
		}
		row.Who = of.Summary.Say(row.Who)
		if kind, ok := metric.ByName(h.Metric); ok && (kind.IsWait() || kind.IsThreadLoss()) {
			m, row.Kind, row.Colour = kind, kind.Info().Title, waitColour(kind)
		}
		row.Where = r.place(of, h.Place, m, result.PlacesOf(all[:shown])...)
		rows = append(rows, row)
	}
	return rows
}

// slice is a part of a bar that is stacked from shares.
type slice struct {
	Title, Colour        string
	Start, Share, Amount float64
}

// stackParts lays out the parts that are not 0, as shares of their sum.
func stackParts(parts ...slice) []slice {
	parts = slices.DeleteFunc(parts, func(s slice) bool { return s.Amount <= 0 })
	var all, start float64
	for _, part := range parts {
		all += part.Amount
	}
	for i := range parts {
		parts[i].Start, parts[i].Share = start, share(parts[i].Amount, all)
		start += parts[i].Share
	}
	return parts
}

// gpuBars divides the mean GPU's time, and the critical path.
func gpuBars(s *result.Summary) (time, path []slice) {
	part := func(title, colour string, m metric.ID) slice {
		return slice{Title: title, Colour: colour, Amount: s.Totals[m.Name()] / float64(max(1, s.GPUs.Count))}
	}
	p := s.GPUs.Path
	return stackParts(part("computing", "other", metric.GPUCompute), part("only communicating", "mpi", metric.GPUExposedCommunication),
			part("only copying", "io", metric.GPUExposedCopy), part("idle", "idle", metric.GPUIdle)),
		stackParts(slice{Title: "kernels", Colour: "other", Amount: p.Compute}, slice{Title: "communication", Colour: "mpi", Amount: p.Transfer},
			slice{Title: "copies", Colour: "io", Amount: p.Copy}, slice{Title: "host code", Colour: "ends", Amount: p.Host},
			slice{Title: "launch latency", Colour: "idle", Amount: p.Latency})
}

// spending divides the time of all threads by what it went to.
func (r *run) spending() ([]slice, error) {
	const computing, communicating, ends, io, runtimes, unexplained = 0, 1, 2, 3, 4, 5
	parts := []slice{
		{Title: "computing", Colour: "other"}, {Title: "communicating", Colour: "mpi"}, {Title: "starting and ending", Colour: "ends"},
		{Title: "I/O", Colour: "io"}, {Title: "idle, or overhead of threads or recording", Colour: "idle"}, {Title: "unexplained", Colour: "unexplained"},
	}
	partOf, uses := make([]int, len(r.Tree)), make([]analysis.Use, len(r.Tree))
	for path := 1; path < len(r.Tree); path++ {
		node := &r.Tree[path]
		switch uses[path] = analysis.UseOf(&node.Region, uses[node.Parent]); {
		case partOf[node.Parent] == ends || node.Traits.Has(trace.Init|trace.Finalize):
			partOf[path] = ends
		case uses[path] == analysis.InIO:
			partOf[path] = io
		case r.colours[path] == "mpi":
			partOf[path] = communicating
		case uses[path] != analysis.Work:
			partOf[path] = runtimes
		}
	}
	for id := range metric.In(r.Summary.Totals) {
		if id != metric.Time && !id.IsWait() {
			continue
		}
		totals, err := r.totals(id)
		if err != nil {
			return nil, err
		}
		for path, t := range totals {
			if id.IsWait() {
				t.Sum = -t.Sum
			}
			parts[partOf[path]].Amount += t.Sum
		}
	}
	if u := r.Summary.Unexplained; u != nil {
		parts[unexplained].Amount = u.Seconds
		parts[communicating].Amount -= u.InCommunication
		parts[runtimes].Amount -= u.Seconds - u.InCommunication
		// The rest was in constructs that also hold the program's code.
		parts[computing].Amount += min(0, parts[runtimes].Amount)
	}
	all := r.Summary.Totals[metric.Time.Name()]
	const rounding = 1e-9
	parts = append(parts[:ends:ends], slices.DeleteFunc(parts[ends:], func(s slice) bool { return s.Amount <= rounding*all })...)
	for _, k := range slices.SortedStableFunc(slices.Values(r.Kinds()), func(a, b kind) int { return cmp.Compare(b.Seconds, a.Seconds) }) {
		parts = append(parts, slice{Title: "waiting: " + k.Title, Colour: k.Colour, Amount: k.Seconds})
	}
	start := 0.0
	for i := range parts {
		parts[i].Amount = max(0, parts[i].Amount)
		parts[i].Start, parts[i].Share = start, share(parts[i].Amount, all)
		start += parts[i].Share
	}
	return parts, nil
}

func (r *request) overview(of *run) (err error) {
	s := of.Summary
	body := struct {
		Scope                      string
		Waiting, LongerPath        float64
		Findings                   []finding
		Efficiencies               []efficiency
		Spending, GPUTime, GPUPath []slice
		Waits, Causes, Critical    []hotspot
		Threads                    []hotspot
		Report                     []block
	}{Scope: report.Scope(s), Waiting: metric.Waiting(s.Totals), Efficiencies: efficienciesOf(s), Report: blocksOf(s)}
	// A host and its GPU work side by side, so the sum of their times would say little.
	if s.GPUs != nil {
		body.GPUTime, body.GPUPath = gpuBars(s)
	} else if body.Spending, err = of.spending(); err != nil {
		return err
	}
	for i, f := range s.Findings {
		body.Findings = append(body.Findings, finding{f, r.place(of, f.Place, metric.Time, result.PlacesOf(s.Findings)...), of.URL(fmt.Sprint("findings/", i+1))})
	}
	waits, losses := s.WaitsAndLosses()
	body.Waits = r.hotspots(of, waits, metric.Time, body.Waiting)
	body.Causes = r.hotspots(of, s.Causes, metric.DelayShortTerm, metric.Traced(s.Totals))
	body.Threads = r.hotspots(of, losses, metric.Time, metric.ThreadLoss(s.Totals))
	body.Critical = r.hotspots(of, s.CriticalPath, metric.CriticalPath, s.Totals[metric.CriticalPath.Name()])
	if whole := s.Totals[metric.CriticalPath.Name()]; whole > 1.01*s.Runtime {
		body.LongerPath = whole
	}
	return r.render(http.StatusOK, page{Template: "overview", Title: "Overview", Run: of, Body: body})
}

// block is a heading, a paragraph or a table of the text report.
type block struct {
	Heading, Text string
	Columns       []text.Column
	Header        []string
	Rows          [][]string
}

// IsNumber reports whether a column of a table holds numbers.
func (b block) IsNumber(column int) bool {
	return column < len(b.Columns) && b.Columns[column] == text.Number
}

// blocks is a report.Layout.
type blocks []block

func blocksOf(s *result.Summary) []block {
	var all blocks
	report.Lay(s, &all, func(report.Section) {})
	return all
}

func (b *blocks) Heading(title, rest string) { *b = append(*b, block{Heading: title, Text: rest}) }
func (b *blocks) Strong(label, words string) { b.Paragraph(label, words) }
func (b *blocks) Verbatim(line string)       { b.Paragraph("", line) }
func (b *blocks) Gap()                       {}

func (b *blocks) Paragraph(label, words string) {
	if words != "" {
		*b = append(*b, block{Text: strings.TrimSpace(label + words)})
	}
}

func (b *blocks) Table(columns []text.Column, header []string, rows [][]string) {
	*b = append(*b, block{Columns: columns, Header: header, Rows: rows})
}
