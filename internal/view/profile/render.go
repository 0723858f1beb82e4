package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/text"
	"longpole/internal/view/report"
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
			w.sites(w.mpiTable(), 20, true)
		case IO:
			w.sites(w.ioTable(), 20, true)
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

func (w writer) title() {
	w.Heading(report.Title(w.summary), fmt.Sprintf(": %s, run time %s", text.Plural(w.Ranks, w.say("rank")), text.Seconds(w.Runtime)))
	if w.Scope != "" {
		w.Paragraph("", "All figures cover only the time "+w.Scope+".")
	}
	for _, words := range w.Basis() {
		w.Paragraph("", words)
	}
}

func (w writer) overview() {
	if w.functions(12); len(w.MPI) > 0 {
		w.sites(w.mpiTable(), 8, false)
	}
	if len(w.IO) > 0 {
		w.sites(w.ioTable(), 5, false)
	}
	if w.Memory != nil {
		w.Heading("Peak memory", ": "+report.PeakMemory(w.summary))
	}
}

// shown is how many of some rows are listed: as many as were asked for, or else the usual number.
func (w writer) shown(rows, usual int) int { return min(rows, cmp.Or(w.Rows, usual)) }

func (w writer) more(left int) {
	if left > 0 {
		w.Paragraph("  ", fmt.Sprintf("... and %s more, which --full shows.", text.Count(left)))
	}
}

// list prints the start of a table.
func (w writer) list(t *Table, usual int) {
	shown := w.shown(t.Rows, usual)
	w.Heading(t.Title, t.About)
	w.table(&t.Table, shown)
	w.more(t.Rows - shown)
	if t.Note != "" {
		w.Paragraph("  ", t.Note)
	}
}

// table prints each row's figures, then its name and remark. Unlike text.Page's, it keeps the numbers in columns
// however long the names are. On a terminal, a remark that does not fit goes under its name.
func (w writer) table(t *report.Table, shown int) {
	const narrowest = 24
	header, rows := t.Header(), make([][]string, shown)
	for i := range rows {
		rows[i] = t.Cells(i)
	}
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
	for i, row := range rows {
		name, remark := t.Name(i)
		line, remark := numbers(row)+"  ", text.Safe(remark)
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

func (w writer) functions(usual int) {
	w.list(w.functionTable(w.Inclusive), usual)
	for _, t := range []*Table{w.libraryTable(), w.counterTable()} {
		if t.Rows > 0 {
			w.list(t, usual/2)
		}
	}
}

// tree shows the call paths with the most inclusive time. Their callers have as much, and come first among equals.
func (w writer) tree() {
	const deepest, slight = 16, 0.005
	order := make([]int, len(w.Tree))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(w.Tree[b].Inclusive.Mean, w.Tree[a].Inclusive.Mean) })
	order = slices.DeleteFunc(order[:w.shown(len(order), 60)], func(i int) bool { return w.Rows == 0 && w.Tree[i].Inclusive.Mean < slight*w.Time })
	slices.Sort(order)
	w.Heading("Call tree", ": inclusive time, with callees")
	node := func(row int) *Node { return &w.Tree[order[row]] }
	w.table(&report.Table{
		Columns: append(w.spreadColumns(func(i int) *Spread { return &node(i).Inclusive }),
			figure("waiting", seconds, func(i int) float64 { return node(i).InclusiveWaiting }),
			figure("own", seconds, func(i int) float64 { return node(i).Own.Mean }),
			callsColumn(func(i int) *int64 { return node(i).Calls })),
		Name: func(i int) (string, string) {
			n := node(i)
			if n.Depth > deepest {
				return fmt.Sprintf("%*s[%d] %s", deepest, "", n.Depth, nameOf(n.Name)), n.where()
			}
			return strings.Repeat(" ", n.Depth) + nameOf(n.Name), n.where()
		},
	}, len(order))
	w.more(len(w.Tree) - len(order))
}

func (w writer) lines() {
	if t := w.lineTable(); t.Rows > 0 {
		w.list(t, 30)
	} else {
		w.Heading(t.Title, ": none are known. longpole record finds them in a program that was compiled with -g.")
	}
}

func (w writer) memoryByRank() {
	t := w.memoryTable()
	if w.Memory == nil {
		w.Heading(t.Title, ": not known. longpole record measures it, as Score-P does with SCOREP_METRIC_RUSAGE=ru_maxrss.")
		return
	}
	w.Heading(t.Title, t.About)
	rows := make([][]string, w.shown(t.Rows, 32))
	for i := range rows {
		rows[i] = append(t.Cells(i), bar(int64(t.Columns[1].Value(i)), w.Memory.Most))
	}
	w.Table([]text.Column{text.Number, text.Number, text.Label}, append(t.Header(), ""), rows)
	w.more(t.Rows - len(rows))
}

// sites lists call sites, and may add the communicators and the histogram of each.
func (w writer) sites(t *Table, usual int, withSizes bool) {
	if t.Rows == 0 {
		w.Heading(t.Title, ": the job has no such calls.")
		return
	}
	w.list(t, usual)
	for i := 0; withSizes && i < w.shown(t.Rows, usual); i++ {
		w.sizes(&t.Sites[i])
	}
}

func (w writer) sizes(s *Site) {
	if len(s.Sizes) == 0 && len(s.Communicators) == 0 {
		return
	}
	about := ""
	if s.Caller != "" {
		about = " in " + text.ShortName(s.Caller)
	}
	if s.Exact && s.File != "" {
		about += " at " + s.Source()
	} else if s.File != "" {
		about += " (" + s.Source() + ")"
	}
	if len(s.Communicators) > 0 {
		about += ", on " + w.Communicators(s)
	}
	w.Heading(s.name(), about)
	var rows [][]string
	for _, b := range s.Sizes {
		rows = append(rows, []string{b.Transfer, b.Range(), text.Count(b.Count), bar(b.Count, s.TallestBar())})
	}
	w.Table([]text.Column{text.Label, text.Number, text.Number, text.Label}, nil, rows)
}

func bar(value, most int64) string {
	const longest = 30
	return strings.Repeat("#", max(1, min(longest, int(longest*float64(value)/float64(max(1, most))+0.5))))
}
