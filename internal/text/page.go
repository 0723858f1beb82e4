package text

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// PageWidth is the width of a page that no terminal narrows.
	PageWidth = 100
	narrowest = 30
	indent    = "  "
	gutter    = "  "
	// leastFlexible is the width below which a column of prose or call paths is not squeezed.
	leastFlexible = 14
)

// Style is what the output device can show.
type Style struct {
	// Width is in columns, or 0 for PageWidth.
	Width int
	Bold  bool
}

// Page lays out headings, paragraphs and tables. All that it is given is made Safe.
type Page struct {
	style Style
	lines []string
}

// NewPage starts an empty page.
func NewPage(style Style) *Page {
	style.Width = max(cmp.Or(style.Width, PageWidth), narrowest)
	return &Page{style: style}
}

// Height is the number of lines so far.
func (p *Page) Height() int { return len(p.lines) }

// String is the finished text.
func (p *Page) String() string { return strings.Join(p.lines, "\n") + "\n" }

// Gap ends a section with an empty line.
func (p *Page) Gap() {
	if len(p.lines) > 0 && p.lines[len(p.lines)-1] != "" {
		p.lines = append(p.lines, "")
	}
}

// Heading starts a section with a title that stands out, and the rest of its sentence.
func (p *Page) Heading(title, rest string) {
	p.Gap()
	first := len(p.lines)
	p.Paragraph("", title+rest)
	if rest, ok := strings.CutPrefix(p.lines[first], Safe(title)); ok {
		p.lines[first] = p.bold(Safe(title)) + rest
	}
}

// Paragraph wraps text after a label, under which its further lines are indented.
func (p *Page) Paragraph(label, text string) {
	for _, line := range Wrap(Safe(text), p.style.Width-Width(label)) {
		p.lines = append(p.lines, label+line)
		label = strings.Repeat(" ", Width(label))
	}
}

// Strong is a Paragraph that stands out.
func (p *Page) Strong(label, text string) {
	first := len(p.lines)
	p.Paragraph(label, text)
	for i := first; i < len(p.lines); i++ {
		p.lines[i] = p.bold(p.lines[i])
	}
}

// Verbatim adds a line that must stay whole to be copied, however wide.
func (p *Page) Verbatim(line string) { p.lines = append(p.lines, Safe(line)) }

func (p *Page) bold(s string) string {
	if !p.style.Bold {
		return s
	}
	return "\x1b[1m" + s + "\x1b[0m"
}

// Column says how a table's column is aligned, and how it gives way on a narrow page.
type Column uint8

// The kinds of column.
const (
	// Label and Number keep their width, aligned left and right.
	Label Column = iota
	Number
	// Prose wraps.
	Prose
	// Path holds the result of CallPath, and loses those callers that tell no rows apart.
	Path
)

// Table adds indented rows under an optional header. If its columns cannot be squeezed into the
// page, the unheaded columns after a call path go under it, and failing that each row becomes a paragraph.
func (p *Page) Table(columns []Column, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	all := rows
	if header != nil {
		all = append([][]string{header}, rows...)
	}
	widths, fits := fitColumns(columns, all, p.style.Width-len(indent))
	if !fits && p.foldedTable(columns, header, all) {
		return
	}
	if !fits {
		for _, row := range rows {
			p.Paragraph(indent+"- ", runOn(header, row))
		}
		return
	}
	for _, row := range all {
		p.lines = append(p.lines, layOutRow(columns, widths, row)...)
	}
}

// foldedTable reports whether the columns up to the call path, or to the last with a heading, fit.
// It then adds the rows, of which the header is the first.
func (p *Page) foldedTable(columns []Column, header []string, rows [][]string) bool {
	path := slices.Index(columns, Path)
	if path < 0 {
		return false
	}
	kept := path + 1
	for i, heading := range header {
		if heading != "" {
			kept = max(kept, i+1)
		}
	}
	upper := columns[:kept]
	widths, fits := fitColumns(upper, rows, p.style.Width-len(indent))
	if !fits {
		return false
	}
	under := indent + indent
	for _, width := range widths[:path] {
		if width > 0 {
			under += strings.Repeat(" ", width) + gutter
		}
	}
	if p.style.Width-len(under) < 2*leastFlexible {
		return false
	}
	for _, row := range rows {
		p.lines = append(p.lines, layOutRow(upper, widths, row)...)
		p.Paragraph(under, runOn(nil, row[kept:]))
	}
	return true
}

func runOn(header, row []string) string {
	var cells []string
	for i, cell := range row {
		if cell != "" && header != nil && header[i] != "" {
			cell = header[i] + ": " + cell
		}
		if cell != "" {
			cells = append(cells, cell)
		}
	}
	return strings.Join(cells, ", ")
}

// fitColumns takes width from whichever column has most to spare until the table fits.
func fitColumns(columns []Column, rows [][]string, room int) (widths []int, fits bool) {
	widths = make([]int, len(columns))
	spare := make([]int, len(columns))
	excess := -room - len(gutter)
	for i, column := range columns {
		least, cells := leastFlexible, make([]string, len(rows))
		for n, row := range rows {
			cell := Safe(row[i])
			cells[n] = cell
			widths[i] = max(widths[i], Width(cell))
			least = max(least, column.unbreakable(cell, room))
		}
		if column == Path {
			least = max(least, widthApart(cells))
		}
		spare[i] = max(0, widths[i]-least)
		if widths[i] > 0 {
			excess += widths[i] + len(gutter)
		}
	}
	for ; excess > 0; excess-- {
		i := slices.Index(spare, slices.Max(spare))
		if spare[i] == 0 {
			return nil, false
		}
		spare[i]--
		widths[i]--
	}
	return widths, true
}

// unbreakable is the width that a cell cannot do without.
func (c Column) unbreakable(cell string, room int) int {
	switch c {
	case Prose:
		widest := 0
		for _, word := range Wrap(cell, 0) {
			widest = max(widest, Width(word))
		}
		return widest
	case Path:
		regions := strings.Split(cell, PathSeparator)
		return min(Width(regions[len(regions)-1]), 2*room/5)
	}
	return Width(cell)
}

func (c Column) squeeze(cell string, width int) []string {
	if Width(cell) <= width {
		return []string{cell}
	}
	if c == Prose {
		return Wrap(cell, width)
	}
	if _, callees, ok := strings.Cut(cell, PathSeparator); ok {
		return c.squeeze(callees, width)
	}
	return []string{Clip(cell, width)}
}

func layOutRow(columns []Column, widths []int, row []string) []string {
	cells := make([][]string, len(columns))
	height := 0
	for i, column := range columns {
		cells[i] = column.squeeze(Safe(row[i]), widths[i])
		height = max(height, len(cells[i]))
	}
	lines := make([]string, height)
	for n := range lines {
		var parts []string
		for i, column := range columns {
			part := ""
			if n < len(cells[i]) {
				part = cells[i][n]
			}
			padding := strings.Repeat(" ", max(0, widths[i]-Width(part)))
			switch {
			case widths[i] == 0:
			case column == Number:
				parts = append(parts, padding+part)
			default:
				parts = append(parts, part+padding)
			}
		}
		lines[n] = strings.TrimRight(indent+strings.Join(parts, gutter), " ")
	}
	return lines
}
