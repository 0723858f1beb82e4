package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/metric"
)

// An outcome is an analysis in the one shape in which all are compared.
type outcome struct {
	ranks   int
	events  int64
	runtime float64
	totals  map[string]float64
	cells   map[string]cells
}

// cells holds one metric. A missing cell is 0.
type cells map[cell]float64

type cell struct {
	// path is the call path as spell writes it.
	path         string
	rank, thread int
}

var efficiencies = []string{metric.LoadBalance, metric.CommunicationEfficiency, metric.ParallelEfficiency}

func newOutcome() *outcome {
	return &outcome{totals: map[string]float64{}, cells: map[string]cells{}}
}

func (o *outcome) add(name string, at cell, value float64) {
	if o.cells[name] == nil {
		o.cells[name] = cells{}
	}
	o.cells[name][at] += value
}

// sum adds up metrics cell by cell.
func (o *outcome) sum(names ...string) cells {
	sum := cells{}
	for _, name := range names {
		for at, value := range o.cells[name] {
			sum[at] += value
		}
	}
	return sum
}

func (c cells) total() float64 {
	var total float64
	for _, value := range c {
		total += value
	}
	return total
}

// spell writes a call path so that a path's text starts with that of each of its callers.
func spell(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		text.WriteString("/" + strconv.Quote(name))
	}
	return text.String()
}

// allIDs lists the metrics with cells that the reference computes: those of every run, and the waits in teams and other collectives.
var allIDs = slices.AppendSeq(slices.Concat(slices.Collect(metric.Common), groupIDs, fileIDs, windowIDs), metric.Of(metric.Wait|metric.Loss))

// metricNames lists those that keep accepts.
func metricNames(keep func(metric.ID) bool) []string {
	var names []string
	for _, id := range allIDs {
		if keep(id) {
			names = append(names, id.Name())
		}
	}
	return names
}

var allMetrics = metricNames(func(metric.ID) bool { return true })

// An agreement says whether two values count as equal.
type agreement func(got, want float64) bool

// within accepts a relative error of 1e-9, or the given absolute one.
func within(absolute float64) agreement {
	return func(got, want float64) bool {
		return math.Abs(got-want) <= max(absolute, 1e-9*max(math.Abs(got), math.Abs(want)))
	}
}

// nearly is the precision of the stored results.
var nearly = within(1e-12)

// sameCells reports the first few cells that differ.
func sameCells(t *testing.T, what string, got, want cells, agree agreement) {
	t.Helper()
	differing := map[cell]bool{}
	for _, side := range []cells{got, want} {
		for at := range side {
			if !agree(got[at], want[at]) {
				differing[at] = true
			}
		}
	}
	if len(differing) == 0 {
		return
	}
	sorted := slices.SortedFunc(maps.Keys(differing), func(a, b cell) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.thread, b.thread), cmp.Compare(a.path, b.path))
	})
	var lines string
	for _, at := range sorted[:min(3, len(sorted))] {
		lines += fmt.Sprintf("\n  rank %d thread %d %s: got %v, want %v", at.rank, at.thread, at.path, got[at], want[at])
	}
	t.Errorf("%s: %d cells differ%s", what, len(sorted), lines)
}

// sameOutcome compares the counts, every cell and total, and the efficiencies.
func sameOutcome(t *testing.T, got, want *outcome, agree agreement) {
	t.Helper()
	if got.ranks != want.ranks || got.events != want.events {
		t.Errorf("got %d ranks and %d events, want %d and %d", got.ranks, got.events, want.ranks, want.events)
	}
	for _, name := range allMetrics {
		sameCells(t, name, got.cells[name], want.cells[name], agree)
	}
	for _, name := range slices.Concat(allMetrics, efficiencies) {
		if !agree(got.totals[name], want.totals[name]) {
			t.Errorf("total of %s: got %v, want %v", name, got.totals[name], want.totals[name])
		}
	}
}
