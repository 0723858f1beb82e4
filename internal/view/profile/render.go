package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// View is one way to look at a profile.
type View string

// The views.
const (
	Flat       View = "flat"
	Tree       View = "tree"
	Lines      View = "lines"
	MPI        View = "mpi"
	IO         View = "io"
	PeakMemory View = "peak-memory"
)

// Options says what Render shows.
type Options struct {
	// Views is empty for an overview.
	Views []View
	// Rows is the most that a table has, or 0 for the view's own choice.
	Rows int
	// Inclusive orders the functions by inclusive time, and gives the spread of that.
	Inclusive bool
}

type writer struct {
	*Profile
	*text.Page
	Options
	// width is the terminal's, or 0.
	width int
}

// Render is the profile as text.
func (p *Profile) Render(style text.Style, o Options) string {
	w := writer{p, text.NewPage(style), o, style.Width}
	w.title()
	if len(o.Views) == 0 {
		w.overview()
	}
	for _, view := range o.Views {
		switch view {
		case Flat:
			w.functions(30)
		case Tree:
			w.tree()
		case Lines:
			w.lines()
		case MPI:
			w.sizes(w.mpi(20))
		case IO:
			w.sizes(w.io(20))
		case PeakMemory:
			w.memoryByRank()
		}
	}
	w.Gap()
	for _, note := range p.Notes {
		w.Paragraph("Note: ", note)
	}
	if len(o.Views) == 0 {
		w.Paragraph("More: ", "--flat, --tree, --lines, --peak-memory; --mpi and --io give communicators and sizes")
	}
	return strings.TrimRight(w.String(), "\n") + "\n"
}

func (w writer) say(phrase string) string { return w.summary.Say(phrase) }

func (w writer) title() {
	w.Heading(report.Title(w.summary), fmt.Sprintf(": %s, run time %s", text.Plural(w.Ranks, w.say("rank")), text.Seconds(w.Runtime)))
	if w.Scope != "" {
		w.Paragraph("", "All figures cover only the time "+w.Scope+".")
	}
	threads := ""
	switch s := w.summary; {
	case s.GPUs != nil && s.HostThreads() > s.Ranks:
		threads = " with all its threads and its GPU's streams, which run side by side"
	case s.GPUs != nil:
		threads = " with its GPU's streams, which run beside the host"
	case s.Threads > s.Ranks:
		threads = " with all its threads"
	}
	w.Paragraph("", w.summary.Sayf("Times are one rank's%s, and shares are of the %s that the mean rank recorded. Calls, bytes and counters are sums over all ranks.",
		threads, text.Seconds(w.Time)))
	if blocked := w.summary.Totals[metric.GPUSynchronisation.Name()]; blocked > 0 {
		w.Paragraph("", fmt.Sprintf("A kernel counts under the call that launched it. Hosts also stood still for %s until their GPUs were done, which is not shown as waiting.",
			text.Seconds(w.summary.PerRank(blocked))))
	}
}

func (w writer) overview() {
	if w.functions(12); len(w.MPI) > 0 {
		w.mpi(8)
	}
	if len(w.IO) > 0 {
		w.io(5)
	}
	if w.Memory != nil {
		w.Heading("Peak memory", ": "+report.PeakMemory(w.summary))
	}
}

// first is the start of a list: as many as were asked for, or else the usual number.
func first[T any](w writer, all []T, usual int) []T {
	return all[:min(len(all), cmp.Or(w.Rows, usual))]
}

func (w writer) more(left int) {
	if left > 0 {
		w.Paragraph("  ", fmt.Sprintf("... and %s more, which --full shows.", text.Count(left)))
	}
}

// table has a column of numbers for each heading, then a name and a remark. Unlike text.Page's, it keeps the numbers in columns
// however long the names are. On a terminal, a remark that does not fit goes under its name.
func (w writer) table(header []string, rows [][]string) {
	const narrowest = 24
	widths := make([]int, len(header))
	for i := range header {
		for _, row := range rows {
			widths[i] = max(widths[i], len(row[i]))
		}
		if widths[i] > 0 {
			widths[i] = max(widths[i], len(header[i]))
		}
	}
	numbers := func(row []string) (line string) {
		for i, width := range widths {
			if width > 0 {
				line += fmt.Sprintf("  %*s", width, row[i])
			}
		}
		return line
	}
	if len(rows) > 0 {
		w.Verbatim(numbers(header))
	}
	for _, row := range rows {
		line, name, remark := numbers(row)+"  ", row[len(header)], text.Safe(row[len(header)+1])
		room := max(narrowest, w.width-len(line))
		if w.width == 0 || text.Width(name)+len("  ")+text.Width(remark) <= room {
			w.Verbatim(strings.TrimRight(line+name+"  "+remark, " "))
			continue
		}
		if w.Verbatim(line + text.Clip(name, room)); remark != "" {
			indent := min(len(name)-len(strings.TrimLeft(name, " "))+2, room/2)
			w.Verbatim(strings.Repeat(" ", len(line)+indent) + text.ClipLeft(remark, room-indent))
		}
	}
}

func (w writer) share(seconds float64) string {
	if w.Time <= 0 {
		return ""
	}
	return text.Percent(seconds / w.Time)
}

func (w writer) spreadHeader(rest ...string) []string {
	if w.Ranks == 1 {
		return append([]string{"", "time"}, rest...)
	}
	return append([]string{"", "mean", "least", "most", w.say("rank")}, rest...)
}

func (w writer) spreadRow(s Spread, rest ...string) []string {
	if w.Ranks == 1 {
		return append([]string{w.share(s.Mean), text.Seconds(s.Mean)}, rest...)
	}
	return append([]string{w.share(s.Mean), text.Seconds(s.Mean), text.Seconds(s.Least), text.Seconds(s.Most), strconv.Itoa(s.MostRank)}, rest...)
}

// unlessZero leaves a cell empty, so that those with something to say stand out.
func unlessZero[N int64 | float64](n N, word func(N) string) string {
	if n == 0 {
		return ""
	}
	return word(n)
}

func calls(count *int64) string {
	if count == nil {
		return ""
	}
	return text.Count(*count)
}

// nameOf takes the empty name for the time outside every region.
func nameOf(name string) string {
	if name == "" {
		return text.CallPath(nil, 0)
	}
	return text.ShortName(name)
}

// where is a library's name rather than a file of it, which the user does not have.
// The name of an OpenMP construct has its source already.
func (c *Code) where() string {
	if c.Library != "" || strings.HasSuffix(c.Name, "@"+c.Source()) {
		return c.Library
	}
	return c.Source()
}

func (w writer) functions(usual int) {
	all, kind, other := w.Functions, "own time, without callees", "inclusive"
	if w.Inclusive {
		kind, other = "inclusive time, with callees", "own"
		all = slices.SortedStableFunc(slices.Values(all), func(a, b Function) int { return cmp.Compare(b.Inclusive.Mean, a.Inclusive.Mean) })
	}
	if w.Ranks > 1 {
		kind += w.say(", and the rank with the most")
	}
	w.Heading("Functions", ": "+kind)
	shown, sampled := first(w, all, usual), false
	var rows [][]string
	for _, f := range shown {
		spread, beside, waiting := f.Own, f.Inclusive, f.Waiting
		if sampled = sampled || f.Sampled; w.Inclusive {
			spread, beside, waiting = f.Inclusive, f.Own, f.InclusiveWaiting
		}
		rows = append(rows, w.spreadRow(spread, unlessZero(waiting, text.Seconds), text.Seconds(beside.Mean), calls(f.Calls), nameOf(f.Name), f.where()))
	}
	w.table(w.spreadHeader("waiting", other, "calls"), rows)
	if w.more(len(all) - len(shown)); sampled {
		w.Paragraph("  ", "Functions that are known only from samples of the stack have no count of calls.")
	}
	w.libraries(usual / 2)
	w.counters(usual / 2)
}

func (w writer) libraries(usual int) {
	const named = 2
	all := slices.DeleteFunc(slices.Clone(w.Functions), func(f Function) bool { return f.WithLibraries == nil })
	if len(all) == 0 {
		return
	}
	slices.SortStableFunc(all, func(a, b Function) int { return cmp.Compare(b.WithLibraries.Mean, a.WithLibraries.Mean) })
	w.Heading("Functions with their libraries", ": own time and that of the library code under it")
	var rows [][]string
	for _, f := range first(w, all, usual) {
		var parts []string
		for _, l := range f.Libraries[:min(len(f.Libraries), named)] {
			parts = append(parts, text.Percent(l.Seconds/f.WithLibraries.Mean)+" in "+l.Library)
		}
		rows = append(rows, w.spreadRow(*f.WithLibraries, nameOf(f.Name), strings.TrimSpace(f.Source()+" ("+strings.Join(parts, ", ")+")")))
	}
	w.table(w.spreadHeader(), rows)
	w.more(len(all) - len(rows))
}

func (w writer) counters(usual int) {
	all := slices.DeleteFunc(slices.Clone(w.Functions), func(f Function) bool { return f.Cycles == 0 && f.Instructions == 0 })
	if len(all) == 0 {
		return
	}
	slices.SortStableFunc(all, func(a, b Function) int {
		return cmp.Or(cmp.Compare(b.Cycles, a.Cycles), cmp.Compare(b.Instructions, a.Instructions))
	})
	w.Heading("Counters", ": without callees; IPC is instructions per cycle")
	large := func(n int64) string {
		if n < 1000 {
			return text.Count(n)
		}
		value, prefix := humanize.ComputeSI(float64(n))
		return strconv.FormatFloat(value, 'f', 2, 64) + " " + prefix
	}
	ratio := func(r float64) string { return strconv.FormatFloat(r, 'f', 2, 64) }
	var rows [][]string
	for _, f := range first(w, all, usual) {
		rows = append(rows, []string{unlessZero(f.Cycles, large), unlessZero(f.Instructions, large), unlessZero(f.IPC, ratio), nameOf(f.Name), f.where()})
	}
	w.table([]string{"cycles", "instructions", "IPC"}, rows)
	w.more(len(all) - len(rows))
}

// tree shows the call paths with the most inclusive time. Their callers have as much, and come first among equals.
func (w writer) tree() {
	const deepest, slight = 16, 0.005
	order := make([]int, len(w.Tree))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(w.Tree[b].Inclusive.Mean, w.Tree[a].Inclusive.Mean) })
	order = slices.DeleteFunc(first(w, order, 60), func(i int) bool { return w.Rows == 0 && w.Tree[i].Inclusive.Mean < slight*w.Time })
	slices.Sort(order)
	w.Heading("Call tree", ": inclusive time, with callees")
	var rows [][]string
	for _, i := range order {
		n := &w.Tree[i]
		name := strings.Repeat(" ", min(n.Depth, deepest)) + nameOf(n.Name)
		if n.Depth > deepest {
			name = fmt.Sprintf("%*s[%d] %s", deepest, "", n.Depth, nameOf(n.Name))
		}
		rows = append(rows, w.spreadRow(n.Inclusive, unlessZero(n.InclusiveWaiting, text.Seconds), unlessZero(n.Own.Mean, text.Seconds), calls(n.Calls), name, n.where()))
	}
	w.table(w.spreadHeader("waiting", "own", "calls"), rows)
	w.more(len(w.Tree) - len(rows))
}

// hotLine is a Line with its function.
type hotLine struct {
	Line
	of *Function
}

func (p *Profile) hotLines() (all []hotLine) {
	for i := range p.Functions {
		for _, l := range p.Functions[i].Lines {
			all = append(all, hotLine{l, &p.Functions[i]})
		}
	}
	slices.SortStableFunc(all, func(a, b hotLine) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return all
}

func (w writer) lines() {
	all := w.hotLines()
	if len(all) == 0 {
		w.Heading("Hot lines", ": none are known. longpole record finds them in a program that was compiled with -g.")
		return
	}
	w.Heading("Hot lines", ": each with the library code that it calls")
	var rows [][]string
	for _, l := range first(w, all, 30) {
		source := Code{File: l.of.File, Line: l.Line.Line}
		rows = append(rows, []string{w.share(l.Seconds), text.Seconds(l.Seconds), text.Percent(l.Share), nameOf(l.of.Name), source.Source()})
	}
	w.table([]string{"", "mean", "of function"}, rows)
	w.more(len(all) - len(rows))
}

func (w writer) memoryByRank() {
	if w.Memory == nil {
		w.Heading("Peak memory", ": not known. longpole record measures it, as Score-P does with SCOREP_METRIC_RUSAGE=ru_maxrss.")
		return
	}
	w.Heading("Peak memory", ": "+report.PeakMemory(w.summary))
	all := slices.SortedStableFunc(slices.Values(w.Memory.ByRank), func(a, b RankMemory) int { return cmp.Compare(b.Bytes, a.Bytes) })
	var rows [][]string
	for _, r := range first(w, all, 32) {
		rows = append(rows, []string{strconv.Itoa(r.Rank), text.Bytes(r.Bytes), bar(r.Bytes, w.Memory.Most)})
	}
	w.Table([]text.Column{text.Number, text.Number, text.Label}, []string{w.say("rank"), "peak", ""}, rows)
	w.more(len(all) - len(rows))
}

func bar(value, most int64) string {
	const longest = 30
	return strings.Repeat("#", max(1, min(longest, int(longest*float64(value)/float64(max(1, most))+0.5))))
}
