package result

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Grid cuts a run into the rows and bins of its overview.
type Grid struct {
	// Bins bins of Width ticks each start at From, and cover every record of the trace.
	From, Width trace.Ticks
	Bins        int
	// Group is the number of consecutive ranks in a row. It is a power of two.
	Group int
}

// Start is when a bin begins.
func (g *Grid) Start(bin int) trace.Ticks { return g.From + trace.Ticks(bin)*g.Width }

// Bin finds the bin that holds a time, or the nearest.
func (g *Grid) Bin(t trace.Ticks) int {
	return int(min(max((t-g.From)/g.Width, 0), trace.Ticks(g.Bins-1)))
}

// Layout says how a job's overview and its tables by shard are arranged.
type Layout struct {
	Grid
	// Last is the time of the last record. Began and Ended bound the run without its start-up and shut-down.
	Last, Began, Ended trace.Ticks
	// ShardOf and LastOf are indexed by rank. The time of a rank's last record tells this run's trace from a later one in its place.
	ShardOf []int32
	LastOf  []trace.Ticks
	// Stuck is ordered by rank. If it has any, the bins reach a little beyond Last, so that even the latest can be seen.
	Stuck []Stuck
}

// Stuck is a rank's communication call that had not returned when the trace ended.
type Stuck struct {
	Rank  trace.Rank
	Since trace.Ticks
	Path  int
}

// Pixel is one bin of one row. It shows the rank that waited least then, the lowest if
// several did: where one rank works and the others wait for it, it is that one.
type Pixel struct {
	// Waiting is the percentage of the bin that the rank waited, or Unrecorded.
	Waiting int64
	Rank    trace.Rank
	// Path is the call path that it was mostly in, and Metric the kind of its longest wait.
	Path   int64
	Metric metric.ID
}

// Unrecorded is the Waiting of a rank that had not begun or had ended.
const Unrecorded = 101

// Beats reports whether p is to be shown in place of other.
func (p *Pixel) Beats(other *Pixel) bool {
	return p.Waiting < other.Waiting || p.Waiting == other.Waiting && p.Rank < other.Rank
}

// BinWaiting is one kind of waiting within one bin, summed over all ranks.
type BinWaiting struct {
	Bin    int64
	Metric metric.ID
	Time   trace.Ticks
}

// The tables of the overview.
const (
	// PictureTable has a page of Pixel for each row, whose key is PageKey(row, 0).
	PictureTable = "overview/picture"
	// WaitingTable holds BinWaiting, by bin and then by metric.
	WaitingTable = "overview/waiting"
	// WaitZoneTable and SegmentZoneTable hold Zone, by shard and then by page.
	WaitZoneTable    = "zones/waits"
	SegmentZoneTable = "zones/path"

	layoutTable = "overview/layout"
)

// WriteLayout stores the layout.
func WriteLayout(w PageWriter, layout *Layout) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(layout); err != nil {
		return err
	}
	const pageBytes = 256 << 10
	for number := uint32(0); encoded.Len() > 0; number++ {
		if err := w.PutPage(layoutTable, PageKey(0, number), encoded.Next(pageBytes)); err != nil {
			return err
		}
	}
	return nil
}

// ErrNoOverview is the error for a job that has no timeline.
var ErrNoOverview = errors.New("the job has no timeline")

// ReadLayout loads the layout.
func ReadLayout(r PageReader) (*Layout, error) {
	var encoded bytes.Buffer
	err := r.Pages(layoutTable, func(_, page []byte) error {
		encoded.Write(page)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if encoded.Len() == 0 {
		return nil, ErrNoOverview
	}
	layout := new(Layout)
	if err := gob.NewDecoder(&encoded).Decode(layout); err != nil {
		return nil, fmt.Errorf("reading the timeline's layout: %w", err)
	}
	if layout.Width < 1 || layout.Bins < 1 || layout.Bins > MaxBins || layout.Group < 1 || len(layout.LastOf) != len(layout.ShardOf) {
		return nil, errors.New("the timeline's layout is damaged")
	}
	return layout, nil
}

// MaxBins and MaxRows bound an overview.
const (
	MaxBins = 1024
	MaxRows = 1024
)
