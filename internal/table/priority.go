package table

import (
	"cmp"
	"slices"
)

// RowsInShare is how many rows one large table of a task may keep in memory.
func RowsInShare[T any](ws *Workspace) int { return ws.sharePages() * rowsPerPage[T]() }

// PriorityQueue gives back rows by their first column, the least first, while more are still being added.
// Equal ones come in any order. What outgrows half a share of memory goes to a temporary file, in sorted runs.
type PriorityQueue[T any] struct {
	// recent orders the rows that are in memory, by their places in rows. free lists the other places.
	recent Heap[int]
	rows   []T
	free   []int
	limit  int
	// runs orders the runs in spilled by their next rows.
	runs    Heap[*sortedRun[T]]
	spilled *Spill[T]
}

// sortedRun has copied its next rows, and the rest lies from at to end.
type sortedRun[T any] struct {
	space, rows []T
	at, end     int64
}

// NewPriorityQueue returns an empty queue.
func NewPriorityQueue[T any](ws *Workspace) *PriorityQueue[T] {
	q := &PriorityQueue[T]{spilled: NewSpill[T](ws), limit: RowsInShare[T](ws) / 2 * columns[T]() / (columns[T]() + 4)}
	q.spilled.limit = minPages
	return q
}

// Push adds a copy of a row.
func (q *PriorityQueue[T]) Push(row *T) {
	if len(q.recent) == q.limit {
		q.spill()
	}
	at := len(q.rows)
	if last := len(q.free) - 1; last >= 0 {
		at, q.free = q.free[last], q.free[:last]
		q.rows[at] = *row
	} else {
		q.rows = append(q.rows, *row)
	}
	q.recent.Push(Key(row), 0, at)
}

// Peek returns the least row, or nil. It is valid until the next Push or Pop.
func (q *PriorityQueue[T]) Peek() *T {
	switch {
	case q.leastIsSpilled():
		return &q.runs[0].Value.rows[0]
	case len(q.recent) > 0:
		return &q.rows[q.recent[0].Value]
	}
	return nil
}

// Pop removes the row that Peek returned.
func (q *PriorityQueue[T]) Pop() {
	if !q.leastIsSpilled() {
		q.free = append(q.free, q.recent.Pop().Value)
		return
	}
	run := q.runs[0].Value
	if run.rows = run.rows[1:]; len(run.rows) > 0 || q.refill(run) {
		q.runs[0].Key = Key(&run.rows[0])
		q.runs.sink()
	} else if q.runs.Pop(); len(q.runs) == 0 {
		q.spilled.Reset()
	}
}

func (q *PriorityQueue[T]) leastIsSpilled() bool {
	return len(q.runs) > 0 && (len(q.recent) == 0 || q.runs[0].Key < q.recent[0].Key)
}

func (q *PriorityQueue[T]) spill() {
	slices.SortFunc(q.recent, func(a, b Entry[int]) int { return cmp.Compare(a.Key, b.Key) })
	run := &sortedRun[T]{at: q.spilled.Len()}
	for _, entry := range q.recent {
		*q.spilled.Add() = q.rows[entry.Value]
	}
	run.end, q.recent, q.rows, q.free = q.spilled.Len(), q.recent[:0], q.rows[:0], q.free[:0]
	q.refill(run)
	q.runs.Push(Key(&run.rows[0]), 0, run)
}

// refill reports whether the run has more rows.
func (q *PriorityQueue[T]) refill(run *sortedRun[T]) bool {
	if run.at == run.end {
		return false
	}
	rows := q.spilled.From(run.at)
	run.space = append(run.space[:0], rows[:min(int64(len(rows)), run.end-run.at)]...)
	run.rows, run.at = run.space, run.at+int64(len(run.space))
	return true
}
