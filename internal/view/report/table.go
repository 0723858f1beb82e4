package report

import "strconv"

// Table is figures that a command prints and a page sorts. A row is worded only when it is shown.
type Table struct {
	// Title and About are the two parts of a heading, and Note goes below the rows.
	Title, About, Note string
	Columns            []Column
	Rows               int
	// Order is the key of the column by which the rows come.
	Order string
	// Name says what a row is about, and Subject what all are. They are unset if the first column does.
	Name    func(row int) (name, remark string)
	Subject string
}

// Column is one figure of each row.
type Column struct {
	// Key names it in an address. A share of the figure beside it has no key, and no title.
	Key, Title string
	Value      func(row int) float64
	// Word may give nothing, so that the cells with something to say stand out.
	Word func(float64) string
	// Ascends is set if the least value naturally comes first.
	Ascends bool
}

// Numbering is a column of numbers that name something, such as ranks.
func Numbering(key, title string, number func(row int) int) Column {
	return Column{
		Key: key, Title: title, Ascends: true,
		Value: func(row int) float64 { return float64(number(row)) },
		Word:  func(n float64) string { return strconv.Itoa(int(n)) },
	}
}

// Cell words a row's figure.
func (c *Column) Cell(row int) string { return c.Word(c.Value(row)) }

// Header lists the columns' titles.
func (t *Table) Header() (titles []string) {
	for i := range t.Columns {
		titles = append(titles, t.Columns[i].Title)
	}
	return titles
}

// Cells words all of a row's figures.
func (t *Table) Cells(row int) (cells []string) {
	for i := range t.Columns {
		cells = append(cells, t.Columns[i].Cell(row))
	}
	return cells
}
