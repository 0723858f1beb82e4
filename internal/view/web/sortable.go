package web

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/text"
	"longpole/internal/view/report"
)

// The server sorts, searches and cuts a table, so that a page is as quick with 100,000 rows as with 100.

const rowsPerPage = 100

// byName is the key of the column of names.
const byName = "name"

// sortable is one page of a table, for the template of that name.
type sortable struct {
	// Subject heads the rows' names, if they have any.
	Subject *columnHead
	Columns []columnHead
	Rows    []tableRow
	Find    string
	// Rows First to Last of the Found are shown, counted from 1.
	First, Last, Found, Page, Pages int
	Previous, Next                  string
	// Query has all that the address says but the page.
	Query url.Values
}

// columnHead has a URL unless the column cannot be sorted. Sorted is a value of aria-sort, or empty.
type columnHead struct{ Title, URL, Sorted string }

type tableRow struct {
	// index is the row's in the whole table.
	index        int
	Name, Remark string
	Cells        []string
	// URL is that of the name, or else of the first cell, and RemarkURL that of the remark.
	URL, RemarkURL string
	// Sizes is set for a call site.
	Sizes *histogram
}

// sortable reads sort, order, find and page. query has the page's other parameters.
func (r *request) sortable(t *report.Table, query url.Values) (*sortable, error) {
	s, p := &sortable{Query: query, Find: strings.TrimSpace(r.FormValue("find"))}, parameters{request: r}
	columns := slices.DeleteFunc(slices.Clone(t.Columns), func(c report.Column) bool { return isBlank(&c, t.Rows) })
	key := cmp.Or(r.FormValue("sort"), t.Order)
	// It stays nil for the names.
	var column *report.Column
	if i := slices.IndexFunc(t.Columns, func(c report.Column) bool { return c.Key == key }); i >= 0 {
		column = &t.Columns[i]
	} else if key != byName || t.Name == nil {
		p.complain("sort names no column of this table: %.40q", key)
	}
	order := cmp.Or(r.FormValue("order"), firstOrder(column))
	if order != "ascending" && order != "descending" {
		p.complain("order must be ascending or descending, not %.40q", order)
	}
	if p.err != nil {
		return nil, p.err
	}
	if query.Set("sort", key); s.Find != "" {
		query.Set("find", s.Find)
	}
	query.Set("order", order)

	rows := sortedRows(t, s.Find, column, order == "descending")
	s.Found, s.Pages = len(rows), max(1, (len(rows)+rowsPerPage-1)/rowsPerPage)
	if s.Page = max(1, p.whole("page", 1, s.Pages+1)); s.Page > 1 {
		s.Previous = s.link("page", strconv.Itoa(s.Page-1))
	}
	if s.Page < s.Pages {
		s.Next = s.link("page", strconv.Itoa(s.Page+1))
	}
	s.First, s.Last = (s.Page-1)*rowsPerPage+1, min(len(rows), s.Page*rowsPerPage)
	for _, i := range rows[s.First-1 : s.Last] {
		s.Rows = append(s.Rows, newRow(t, columns, i))
	}
	if t.Name != nil {
		s.Subject = new(s.head(t.Subject, byName, firstOrder(nil)))
	}
	for _, c := range columns {
		s.Columns = append(s.Columns, s.head(cmp.Or(c.Title, "share"), c.Key, firstOrder(&c)))
	}
	return s, p.err
}

func isBlank(c *report.Column, rows int) bool {
	for i := range rows {
		if c.Cell(i) != "" {
			return false
		}
	}
	return true
}

// firstOrder is the one that a column gets when it is chosen.
func firstOrder(c *report.Column) string {
	if c == nil || c.Ascends {
		return "ascending"
	}
	return "descending"
}

// sortedRows lists those whose name or remark holds some words, by a column or else by name. Equals keep the table's order.
func sortedRows(t *report.Table, find string, column *report.Column, descending bool) []int {
	type key struct {
		value float64
		name  string
		row   int
	}
	keys, find := make([]key, 0, t.Rows), strings.ToLower(find)
	for i := range t.Rows {
		k := key{row: i}
		if t.Name != nil && (find != "" || column == nil) {
			name, remark := t.Name(i)
			if k.name = strings.ToLower(name + " " + remark); !strings.Contains(k.name, find) {
				continue
			}
		}
		if column != nil {
			k.value, k.name = column.Value(i), ""
		}
		keys = append(keys, k)
	}
	slices.SortFunc(keys, func(a, b key) int {
		order := cmp.Or(cmp.Compare(a.value, b.value), strings.Compare(a.name, b.name))
		if descending {
			order = -order
		}
		return cmp.Or(order, a.row-b.row)
	})
	rows := make([]int, len(keys))
	for i, k := range keys {
		rows[i] = k.row
	}
	return rows
}

func newRow(t *report.Table, columns []report.Column, i int) tableRow {
	row := tableRow{index: i}
	if t.Name != nil {
		name, remark := t.Name(i)
		row.Name, row.Remark = name, text.Safe(remark)
	}
	for _, c := range columns {
		row.Cells = append(row.Cells, c.Cell(i))
	}
	return row
}

// head links to a column's first order, or to the reverse of the one that it has.
func (s *sortable) head(title, key, order string) columnHead {
	h := columnHead{Title: title}
	if key == s.Query.Get("sort") {
		h.Sorted = s.Query.Get("order")
		order = map[string]string{"ascending": "descending", "descending": "ascending"}[h.Sorted]
	}
	if key != "" {
		h.URL = s.link("sort", key, "order", order)
	}
	return h
}

// link changes some parameters, given as names and values in turn. It leads to the sorted column, which may lie off the screen.
func (s *sortable) link(changes ...string) string {
	query := maps.Clone(s.Query)
	for pair := range slices.Chunk(changes, 2) {
		query.Set(pair[0], pair[1])
	}
	return "?" + query.Encode() + "#sorted"
}
