package profile

import (
	"slices"

	"longpole/internal/metric"
	"longpole/internal/table"
)

// totalTable has a total for each metric and call path. Most metrics occur at few paths, so it keeps only the stretches of paths that have any.
type totalTable struct {
	rows  *table.Spill[total]
	paths int
	// starts is indexed by metric and stretch, and has the first of its rows or else -1. A metric without cells has none.
	starts [metric.Count][]int64
}

const stretchPaths = 1 << 10

// has reports whether any of the metrics has cells.
func (t *totalTable) has(metrics ...metric.ID) bool {
	return slices.ContainsFunc(metrics, func(m metric.ID) bool { return t.starts[m] != nil })
}

// at returns a total that is valid until the next call, or nil for one that is zero.
func (t *totalTable) at(m metric.ID, path int) *total {
	starts := t.starts[m]
	if starts == nil || starts[path/stretchPaths] < 0 {
		return nil
	}
	return t.rows.At(starts[path/stretchPaths] + int64(path%stretchPaths))
}

func (t *totalTable) merge(m metric.ID, path int, part *total) {
	if t.starts[m] == nil {
		t.starts[m] = slices.Repeat([]int64{-1}, t.paths/stretchPaths+1)
	}
	start := &t.starts[m][path/stretchPaths]
	if *start < 0 {
		*start = t.rows.Len()
		for range min(t.paths, stretchPaths) {
			*t.rows.Add() = total{}
		}
	}
	t.rows.Edit(*start + int64(path%stretchPaths)).merge(part)
}
