package api

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

type rowPage[T any] struct {
	Rows []T    `json:"rows"`
	Next string `json:"next,omitempty"`
}

// position is a row: in which of a list of tables, in the page with which key, and how far into it.
type position struct{ table, first, page, row int }

// rowRange is the rows that a request asks for.
type rowRange struct {
	start position
	limit int
	// rank is negative for all.
	rank int
}

func parseRange(q *query) rowRange {
	want := rowRange{limit: q.limit(), rank: q.number("rank", -1, 0, math.MaxInt32)}
	want.start.first = max(want.rank, 0)
	q.cursor(&want.start.table, &want.start.first, &want.start.page, &want.start.row)
	return want
}

// replyRows sends one page of the rows of some tables. It reads no more than it sends, however far in that is.
func replyRows[Stored, Shown any](w http.ResponseWriter, tables result.PageReader, names []string, want rowRange, show func(Stored) Shown) error {
	out := rowPage[Shown]{Rows: []Shown{}}
	var rows []Stored
	for at := want.start; at.table < len(names) && out.Next == ""; at = (position{table: at.table + 1, first: max(want.rank, 0)}) {
		err := result.PagesFrom(tables, names[at.table], result.PageKey(int64(at.first), uint32(at.page)), func(key, page []byte) (err error) {
			if rows, err = result.DecodePage(rows, page); err != nil {
				return err
			}
			for ; at.row < len(rows); at.row++ {
				switch rank := table.Key(&rows[at.row]); {
				case want.rank >= 0 && rank > int64(want.rank):
					return result.ErrStop
				case rank < int64(want.rank):
				case len(out.Rows) == want.limit:
					first, number := result.SplitPageKey(key)
					out.Next = fmt.Sprintf("%d.%d.%d.%d", at.table, first, number, at.row)
					return result.ErrStop
				default:
					out.Rows = append(out.Rows, show(rows[at.row]))
				}
			}
			at.row = 0
			return nil
		})
		if err != nil {
			return err
		}
	}
	return reply(w, http.StatusOK, out)
}

func (h *handlers) metricTable(r *http.Request, q *query, name func(metric string) string) (result.PageReader, []string, error) {
	id, found := metric.ByName(r.PathValue("metric"))
	if !found {
		q.fail("%.80q is not a metric with values by call path", r.PathValue("metric"))
	}
	run, err := h.analysis(r, "job")
	if err := cmp.Or(q.err, err); err != nil {
		return nil, nil, err
	}
	return run.Tables, []string{name(id.Name())}, nil
}

type cellRow struct {
	Rank   int64   `json:"rank"`
	Thread int64   `json:"thread"`
	Path   int64   `json:"path"`
	Value  float64 `json:"value"`
}

func (h *handlers) cells(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "rank", "limit", "cursor")
	want := parseRange(q)
	tables, names, err := h.metricTable(r, q, result.CellTable)
	if err != nil {
		return err
	}
	return replyRows(w, tables, names, want, func(c result.Cell) cellRow { return cellRow(c) })
}

type totalRow struct {
	Path    int64   `json:"path"`
	Sum     float64 `json:"sum"`
	Max     float64 `json:"max"`
	MaxRank int64   `json:"max_rank"`
}

func (h *handlers) totals(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "limit", "cursor")
	want := parseRange(q)
	tables, names, err := h.metricTable(r, q, result.TotalTable)
	if err != nil {
		return err
	}
	return replyRows(w, tables, names, want, func(t result.Total) totalRow { return totalRow(t) })
}

type waitRow struct {
	Rank        trace.Rank `json:"rank"`
	Start       float64    `json:"start"`
	Seconds     float64    `json:"seconds"`
	Cause       trace.Rank `json:"cause"`
	Metric      string     `json:"metric"`
	Path        int64      `json:"path"`
	Thread      int64      `json:"thread"`
	CauseThread int64      `json:"cause_thread"`
}

func (h *handlers) waits(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "rank", "limit", "cursor")
	want := parseRange(q)
	run, err := h.analysis(r, "job")
	if err := cmp.Or(q.err, err); err != nil {
		return err
	}
	names := make([]string, run.Summary.Shards)
	for shard := range names {
		names[shard] = result.WaitTable(shard)
	}
	perSecond := float64(run.Summary.TicksPerSecond)
	return replyRows(w, run.Tables, names, want, func(wait result.Wait) waitRow {
		return waitRow{wait.Rank, float64(wait.Start) / perSecond, float64(wait.Length) / perSecond, wait.Cause, wait.Metric.Name(), wait.Path, wait.Thread, wait.CauseThread}
	})
}

type callPathRow struct {
	Path   int    `json:"path"`
	Parent int    `json:"parent"`
	Region string `json:"region"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
}

func (h *handlers) callPaths(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "limit", "cursor")
	limit, path := q.limit(), 0
	q.cursor(&path)
	run, err := h.analysis(r, "job")
	if err := cmp.Or(q.err, err); err != nil {
		return err
	}
	tree, err := result.ReadCallTree(run.Tables)
	if err != nil {
		return err
	}
	out := rowPage[callPathRow]{Rows: []callPathRow{}}
	for ; path < len(tree) && len(out.Rows) < limit; path++ {
		node := tree[path]
		out.Rows = append(out.Rows, callPathRow{path, node.Parent, node.Name, node.File, node.Line})
	}
	if path < len(tree) {
		out.Next = strconv.Itoa(path)
	}
	return reply(w, http.StatusOK, out)
}
