// Package critpath finds the critical path.
//
// Walking backwards, the path stays on a lane until it meets a wait, and then jumps to the lane
// that caused it. It can come into a shard only where the shard caused a wait elsewhere. For each
// such entry, Builder works out where the path would leave the shard again: a fragment. Stitch
// follows fragments from the end of the run, and Charge books the time of those it chose.
package critpath

import (
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// hop is a wait as the critical path sees it.
type hop struct {
	Lane        trace.Lane
	Start, Stop trace.Ticks
	Cause       trace.Lane
}

// leg is a piece of the critical path within one shard. Walking backwards, it begins on Lane at To and ends at From.
type leg struct {
	Lane     trace.Lane
	From, To trace.Ticks
	// Hops is 0 if the leg stays on Lane, and 1 if it is a fragment, which follows waits.
	Hops int64
}

const (
	hopTable table.Topic[hop] = "hops" // central, by shard: by lane and then latest first
	legs     table.Topic[leg] = "legs" // in the order of the walk
)

// The topics that each part reads and writes.
var (
	BuilderWrites = table.Topics{hopTable}
	StitchReads   = BuilderWrites
	StitchWrites  = table.Topics{legs}
	ChargeReads   = table.Topics{legs, hopTable, analysis.Timelines, analysis.LocalPaths, analysis.LaneInfos}
	ChargeWrites  = table.Topics{analysis.Segments, Stints, Passages}
)

type rowRange struct{ First, Count int64 }

// Spot is a lane at a time.
type Spot struct {
	Lane trace.Lane
	At   trace.Ticks
}

// Before orders spots by lane and then by time.
func (s Spot) Before(other Spot) bool {
	return s.Lane < other.Lane || s.Lane == other.Lane && s.At < other.At
}

// Fragment says that a path which comes in at Entry leaves for Exit. All the waits between the
// two had stopped before the path reached them, so none can have been followed before.
type Fragment struct{ Entry, Exit Spot }

// hopRows is a shard's hopTable, as it is being built or read back.
type hopRows interface {
	Len() int64
	At(int64) *hop
}

// hops searches a shard's waits.
type hops struct {
	rows hopRows
	// spans caches each lane's rows.
	spans map[trace.Lane]rowRange
}

func newHops(rows hopRows) *hops { return &hops{rows: rows, spans: map[trace.Lane]rowRange{}} }

func (hs *hops) search(from, count int64, reached func(*hop) bool) int64 {
	return from + int64(sort.Search(int(count), func(i int) bool { return reached(hs.rows.At(from + int64(i))) }))
}

// before returns the rows of the waits that start before a spot, latest first.
func (hs *hops) before(spot Spot) (first, end int64) {
	span, known := hs.spans[spot.Lane]
	if !known {
		span.First = hs.search(0, hs.rows.Len(), func(h *hop) bool { return h.Lane >= spot.Lane })
		span.Count = hs.search(0, hs.rows.Len(), func(h *hop) bool { return h.Lane > spot.Lane }) - span.First
		hs.spans[spot.Lane] = span
	}
	return hs.search(span.First, span.Count, func(h *hop) bool { return h.Start < spot.At }), span.First + span.Count
}

// clean returns the row of the wait that the path follows from a spot, if that does not depend on where it has been.
func (hs *hops) clean(spot Spot) (row int64, ok bool) {
	row, end := hs.before(spot)
	return row, row < end && hs.rows.At(row).Stop < spot.At
}

// walk retraces a fragment that leaves at a time, and reports each wait with the spot from which the path reached it.
func (hs *hops) walk(spot Spot, exit trace.Ticks, visit func(from Spot, row int64, h hop)) {
	for spot.At > exit {
		row, _ := hs.before(spot)
		h := *hs.rows.At(row)
		visit(spot, row, h)
		spot = Spot{h.Cause, h.Stop}
	}
}
