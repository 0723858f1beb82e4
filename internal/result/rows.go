package result

import (
	"slices"
	"strconv"

	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The fields of a stored row are the columns of its pages, and the number of columns tells its versions apart.
// To change a row, give it a number that it has never had, and teach DecodePage the old one. Times are ticks.

// Wait is a time for which a thread waited for another, its cause. Its metric is one of metric.Waits.
type Wait struct {
	Rank                trace.Rank
	Start, Length       trace.Ticks
	Cause               trace.Rank
	Metric              metric.ID
	Path                int64
	Thread, CauseThread int64
}

// Stop is when the wait ended.
func (w Wait) Stop() trace.Ticks { return w.Start + w.Length }

// Segment is a time for which the critical path runs on a thread.
type Segment struct {
	Rank     trace.Rank
	From, To trace.Ticks
	Thread   int64
}

// Edge sums up the messages that one rank sent to another, over the whole run.
type Edge struct {
	From, To        trace.Rank
	Messages, Bytes int64
}

// WaitTable names a shard's table of Wait, which is ordered by rank, thread and time.
func WaitTable(shard int) string { return "waits/" + strconv.Itoa(shard) }

// SegmentTable names a shard's table of Segment, which is ordered by rank, thread and time.
func SegmentTable(shard int) string { return "path/" + strconv.Itoa(shard) }

// EdgeTable names a shard's table of Edge, which is ordered by sender.
func EdgeTable(shard int) string { return "edges/" + strconv.Itoa(shard) }

// DecodePage returns the rows of a stored page of any version, reusing the space of rows.
func DecodePage[T any](rows []T, page []byte) (_ []T, err error) {
	// The rows of version 1 have no threads, as all were on thread 0.
	switch to, columns := any(&rows), table.Columns(page); {
	case is[Wait](to) && columns == 7:
		err = upgrade(to, page, func(c [7]int64) Wait {
			return Wait{Rank: trace.Rank(c[0]), Start: trace.Ticks(c[1]), Length: trace.Ticks(c[2]), Cause: trace.Rank(c[3]), Metric: metric.ID(c[4]), Path: c[5]}
		})
	case is[Segment](to) && columns == 3:
		err = upgrade(to, page, func(c [3]int64) Segment {
			return Segment{Rank: trace.Rank(c[0]), From: trace.Ticks(c[1]), To: trace.Ticks(c[2])}
		})
	case is[Stint](to) && columns == 5:
		err = upgrade(to, page, func(c [5]int64) Stint {
			return Stint{Rank: trace.Rank(c[0]), From: trace.Ticks(c[1]), Entered: c[2], Left: c[3], InScope: c[4]}
		})
	case is[Zone](to) && columns == 7:
		err = upgrade(to, page, func(c [7]int64) Zone {
			return Zone{
				Shard: c[0], Page: c[1], FirstRank: trace.Rank(c[2]), LastRank: trace.Rank(c[3]),
				From: trace.Ticks(c[4]), To: trace.Ticks(c[5]), Longest: trace.Ticks(c[6]),
			}
		})
	default:
		return table.Decode(rows, page)
	}
	return rows, err
}

func is[T any](rows any) bool {
	_, ok := rows.(*[]T)
	return ok
}

func upgrade[Old, T any](to any, page []byte, convert func(Old) T) error {
	old, err := table.Decode[Old](nil, page)
	rows := to.(*[]T)
	*rows = slices.Grow((*rows)[:0], len(old))
	for _, row := range old {
		*rows = append(*rows, convert(row))
	}
	return err
}

// Zone bounds the rows of one page of a shard's waits or segments, so that a reader can pass it by.
type Zone struct {
	Shard, Page         int64
	FirstRank, LastRank trace.Rank
	From, To, Longest   trace.Ticks
	// FirstThread is that of the first row, and LastThread that of the last.
	FirstThread, LastThread int64
}

// Key is the key of the zone's page.
func (z *Zone) Key() []byte { return PageKey(int64(z.FirstRank), uint32(z.Page)) }

// Spanning is a row that covers some time on a thread.
type Spanning interface{ span() Segment }

func (w Wait) span() Segment    { return Segment{w.Rank, w.Start, w.Stop(), w.Thread} }
func (s Segment) span() Segment { return s }

// NewZonedWriter starts a shard's table, and adds a zone for each of its pages to zones.
func NewZonedWriter[T Spanning](to PageWriter, name string, shard int, zones *RowWriter[Zone]) *RowWriter[T] {
	return &RowWriter[T]{to: to, name: name, written: func(number uint32, rows []T) {
		first, last := rows[0].span(), rows[len(rows)-1].span()
		z := Zone{int64(shard), int64(number), first.Rank, last.Rank, first.From, first.To, 0, first.Thread, last.Thread}
		for _, row := range rows {
			s := row.span()
			z.From, z.To, z.Longest = min(z.From, s.From), max(z.To, s.To), max(z.Longest, s.To-s.From)
		}
		zones.Add(z)
	}}
}
