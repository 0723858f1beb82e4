package analysis

import (
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Change is a row of a timeline: from Time on, the thread is in Path. The last row only ends the one before.
type Change struct {
	Time trace.Ticks
	Path LocalPath
}

// EachSpan visits what a timeline holds between two times, cut off at both.
func EachSpan(timeline *table.Table[Change], from, to trace.Ticks, visit func(path LocalPath, from, to trace.Ticks)) {
	next := max(1, timeline.Search(int64(from)))
	if next >= timeline.Len() {
		return
	}
	previous := *timeline.At(next - 1)
	previous.Time = max(previous.Time, from)
	for next < timeline.Len() {
		rows := timeline.From(next)
		for _, row := range rows {
			if previous.Time >= to {
				return
			}
			visit(previous.Path, previous.Time, min(row.Time, to))
			previous = row
		}
		next += int64(len(rows))
	}
}
