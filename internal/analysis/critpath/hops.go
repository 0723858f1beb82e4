// Package critpath finds the critical path.
//
// Walking backwards, the path stays on a rank until it meets a wait, and then jumps to the rank
// that caused it. It can come into a shard only where the shard caused a wait elsewhere. For each
// such entry, Builder works out where the path would leave the shard again: a fragment. Stitch
// follows fragments from the end of the run, and Charge books the time of those it chose.
package critpath

import (
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Spot is a rank at a time.
type Spot struct {
	Rank trace.Rank
	At   trace.Ticks
}

// Before orders spots by rank and then by time.
func (s Spot) Before(other Spot) bool {
	return s.Rank < other.Rank || s.Rank == other.Rank && s.At < other.At
}

// Fragment says that a path which comes in at Entry leaves for Exit. All the waits between the
// two had stopped before the path reached them, so none can have been followed before.
type Fragment struct{ Entry, Exit Spot }

// hopRows is a shard's analysis.Hops, as it is being built or read back.
type hopRows interface {
	Len() int64
	At(int64) *analysis.Hop
}

// hops searches a shard's waits.
type hops struct {
	rows hopRows
	// spans caches each rank's rows.
	spans map[trace.Rank]analysis.Span
}

func newHops(rows hopRows) *hops { return &hops{rows: rows, spans: map[trace.Rank]analysis.Span{}} }

func (h *hops) search(from, count int64, reached func(*analysis.Hop) bool) int64 {
	return from + int64(sort.Search(int(count), func(i int) bool { return reached(h.rows.At(from + int64(i))) }))
}

// before returns the rows of the waits that start before a spot, latest first.
func (h *hops) before(spot Spot) (first, end int64) {
	span, known := h.spans[spot.Rank]
	if !known {
		span.First = h.search(0, h.rows.Len(), func(hop *analysis.Hop) bool { return hop.Rank >= spot.Rank })
		span.Count = h.search(0, h.rows.Len(), func(hop *analysis.Hop) bool { return hop.Rank > spot.Rank }) - span.First
		h.spans[spot.Rank] = span
	}
	return h.search(span.First, span.Count, func(hop *analysis.Hop) bool { return hop.Start < spot.At }), span.First + span.Count
}

// clean returns the row of the wait that the path follows from a spot, if that does not depend on where it has been.
func (h *hops) clean(spot Spot) (row int64, ok bool) {
	row, end := h.before(spot)
	return row, row < end && h.rows.At(row).Stop < spot.At
}

// walk retraces a fragment that leaves at a time, and reports each wait with the spot from which the path reached it.
func (h *hops) walk(spot Spot, exit trace.Ticks, visit func(from Spot, row int64, hop analysis.Hop)) {
	for spot.At > exit {
		row, _ := h.before(spot)
		hop := *h.rows.At(row)
		visit(spot, row, hop)
		spot = Spot{hop.Cause, hop.Stop}
	}
}
