package timeline

import (
	"context"
	"slices"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// View is what someone looks at, and how many pixels there are to show it.
type View struct {
	From, To trace.Ticks
	// First and Last are both included.
	First, Last   trace.Rank
	Columns, Rows int
	// Open ascends. These ranks get a row for each of their threads and queues, if each rank has a row.
	Open []trace.Rank
	// Messages and Launches ask for the arrows.
	Messages, Launches bool
}

// Frame is a picture that covers a view, and may reach a little beyond it.
type Frame struct {
	From, To trace.Ticks
	// Row 0 starts at the rank First, and each row stands for Group ranks.
	First                trace.Rank
	Group, Rows, Columns int
	// Lanes has the threads of the open ranks but for their first, and at most MaxLanes. Each has a further row, after the Rows.
	Lanes []Lane
	// The next three hold a value for each pixel, row by row, as in result.Pixel. Paths may be NoPath.
	Paths            []int32
	Waiting, Metrics []uint8
	// Ranks says which rank is shown: in each row if the frame is Exact or Group is 1, and else in each pixel.
	Ranks []int32
	// Critical is the rank that the critical path runs on in each column, on any of its threads, or -1.
	Critical []int32
	// CriticalThreads has the thread.
	CriticalThreads []int32
	// Exact is set if the frame was read from the trace. It then has the lists too, if they are short.
	Exact bool
	Lists
}

const (
	// More of these could not be told apart on a screen.
	shownCalls    = 6000
	shownMessages = 1500
	shownLaunches = 600
	// fewBins is where a row of several ranks gives up showing another of them in each bin, to be sharp instead.
	fewBins = 192
)

// fit brings a view within the run and the limits.
func (j *Job) fit(v View) View {
	begin, end := j.Layout.From, j.End()
	v.From = min(max(v.From, begin), end-1)
	v.To = min(max(v.To, v.From+1), end)
	v.First = min(max(v.First, 0), trace.Rank(j.Summary.Ranks-1))
	v.Last = min(max(v.Last, v.First), trace.Rank(j.Summary.Ranks-1))
	v.Columns, v.Rows = min(max(v.Columns, 1), MaxColumns), min(max(v.Rows, 1), MaxRanks)
	return v
}

// newFrame cuts the ranks into rows that start at multiples of a power of two, so that panning does not change them.
func newFrame(v View, leastGroup int) *Frame {
	for group := trace.Rank(leastGroup); ; group *= 2 {
		if rows := int(v.Last/group-v.First/group) + 1; rows <= v.Rows {
			return &Frame{From: v.From, To: v.To, First: v.First / group * group, Group: int(group), Rows: rows}
		}
	}
}

// Draw draws a view: from the trace if that shows more than the overview and source is not nil.
func (j *Job) Draw(ctx context.Context, source Source, v View) (*Frame, error) {
	v = j.fit(v)
	f := newFrame(v, 1)
	bins := j.Layout.Bin(v.To-1) - j.Layout.Bin(v.From) + 1
	finer := f.Group < j.Layout.Group || bins < fewBins || f.Group == 1 && (2*bins < v.Columns || j.Summary.Events <= cheapEvents)
	if f.Group == 1 {
		f.Lanes = j.lanesOf(slices.DeleteFunc(slices.Clone(v.Open), func(rank trace.Rank) bool { return rank < v.First || rank > v.Last }))
	}
	if source == nil || !finer && f.Lanes == nil && !j.overviewMisleads(f) {
		return j.drawOverview(v)
	}
	f.Columns, f.Exact = int(min(trace.Ticks(v.Columns), v.To-v.From)), true
	onPath, err := j.drawCritical(f)
	if err != nil {
		return nil, err
	}
	w := Window{From: f.From, To: f.To}
	if w.Ranks, err = j.chooseRanks(f, onPath); err != nil {
		return nil, err
	}
	q, read := Query{Window: w, Columns: f.Columns, MaxCalls: shownCalls, Transfers: true, Lanes: f.Lanes}, j.read
	if f.Group == 1 && v.Messages {
		q.MaxMessages, read = shownMessages, j.readAround
	}
	if v.Launches {
		q.MaxLaunches = shownLaunches
	}
	waited := make(chan error, 1)
	go func() { waited <- j.drawWaits(f, w) }()
	d, err := read(ctx, source, q)
	if waitErr := <-waited; err == nil {
		err = waitErr
	}
	if err != nil {
		return nil, err
	}
	f.Paths, f.Lists = d.Pixels, d.Lists
	for _, rank := range w.Ranks {
		f.Ranks = append(f.Ranks, int32(rank))
	}
	return f, nil
}

// overviewMisleads reports whether only the trace can show a frame well. The overview knows only first threads, which in
// a run with queues do little of the work and the waiting. In a row of several ranks it may have taken a stuck one for working.
func (j *Job) overviewMisleads(f *Frame) bool {
	return j.Queues != nil || f.Group > 1 && slices.ContainsFunc(j.Layout.Stuck, func(s result.Stuck) bool { return s.Since < f.To })
}

// lanesOf lists the threads of some ranks but for their first, up to MaxLanes.
func (j *Job) lanesOf(ranks []trace.Rank) (all []Lane) {
	for _, rank := range ranks {
		for thread := int64(1); thread < int64(j.threads[rank]) && len(all) < MaxLanes; thread++ {
			all = append(all, Lane{rank, thread})
		}
	}
	return all
}

func (j *Job) queuesOf(rank trace.Rank) (all []Lane) {
	queues, first := j.Queues.Of(rank)
	for i := range queues {
		all = append(all, Lane{rank, first + int64(i)})
	}
	return all
}

// LaneRows gives the row of each of the frame's Lanes.
func (f *Frame) LaneRows() map[Lane]int {
	rows := map[Lane]int{}
	for i, lane := range f.Lanes {
		rows[lane] = f.Rows + i
	}
	return rows
}

func (j *Job) drawOverview(v View) (*Frame, error) {
	stored, err := j.overview()
	if err != nil {
		return nil, err
	}
	f := newFrame(v, j.Layout.Group)
	first, end := j.Layout.Bin(v.From), j.Layout.Bin(v.To-1)+1
	f.From, f.To, f.Columns = j.Layout.Start(first), j.Layout.Start(end), end-first
	var merged []pixel
	for row := range f.Rows {
		merged = j.mergeRow(merged, stored, f, row, first, end)
		for _, p := range merged {
			if p.waiting == result.Unrecorded {
				p.path, p.waiting = NoPath, 0
			}
			f.Paths, f.Waiting, f.Metrics = append(f.Paths, p.path), append(f.Waiting, p.waiting), append(f.Metrics, p.metric)
			if f.Group > 1 {
				f.Ranks = append(f.Ranks, p.rank)
			}
		}
		if f.Group == 1 {
			f.Ranks = append(f.Ranks, merged[0].rank)
		}
	}
	_, err = j.drawCritical(f)
	return f, err
}

// mergeRow merges some bins of the stored rows that make up a row of a frame, by the rule that made them.
func (j *Job) mergeRow(merged, stored []pixel, f *Frame, row, first, end int) []pixel {
	bins := j.Layout.Bins
	top := (int(f.First) + row*f.Group) / j.Layout.Group
	merged = append(merged[:0], stored[top*bins:][first:end]...)
	for next := top + 1; next < min(top+f.Group/j.Layout.Group, len(stored)/bins); next++ {
		for i, p := range stored[next*bins:][first:end] {
			if p.waiting < merged[i].waiting {
				merged[i] = p
			}
		}
	}
	return merged
}

// drawCritical gives each column to the segment that fills most of it. It returns each rank's time on the path.
func (j *Job) drawCritical(f *Frame) (map[trace.Rank]trace.Ticks, error) {
	f.Critical, f.CriticalThreads = slices.Repeat([]int32{-1}, f.Columns), make([]int32, f.Columns)
	scale, longest := newScale(f.From, f.To, f.Columns), make([]trace.Ticks, f.Columns)
	onPath := map[trace.Rank]trace.Ticks{}
	return onPath, j.eachSegment(f.From, f.To, func(s result.Segment) {
		scale.each(s.From, s.To, func(column int, part trace.Ticks) {
			onPath[s.Rank] += part
			if part > longest[column] || part == longest[column] && int32(s.Rank) < f.Critical[column] {
				longest[column], f.Critical[column], f.CriticalThreads[column] = part, int32(s.Rank), int32(s.Thread)
			}
		})
	})
}

func (j *Job) drawWaits(f *Frame, w Window) error {
	pixels, laneRows, threads := (f.Rows+len(f.Lanes))*f.Columns, f.LaneRows(), int64(MainAndQueues)
	if len(f.Lanes) > 0 {
		threads = anyThread
	}
	f.Waiting, f.Metrics = make([]uint8, pixels), make([]uint8, pixels)
	scale := newScale(f.From, f.To, f.Columns)
	// A rank's waits and a lane's come together, so one row of sums is enough.
	sums, current := make([]struct{ all, longest trace.Ticks }, f.Columns), -1
	return j.eachShownWait(w, threads, func(row int, wait *result.Wait) {
		if wait.Thread > 0 {
			if own, open := laneRows[Lane{wait.Rank, wait.Thread}]; open {
				row = own
			} else if !j.isAmong(wait.Rank, wait.Thread, MainAndQueues) {
				return
			}
		}
		if row != current {
			clear(sums)
			current = row
		}
		scale.each(wait.Start, wait.Stop(), func(column int, part trace.Ticks) {
			sum, at := &sums[column], row*f.Columns+column
			sum.all += part
			f.Waiting[at] = uint8(min(100, 100*float64(sum.all)/float64(scale[column+1]-scale[column])+0.5))
			if part > sum.longest {
				sum.longest, f.Metrics[at] = part, uint8(wait.Metric)
			}
		})
	})
}

// each visits the columns that a span overlaps, with the length of its part in each.
func (s scale) each(from, to trace.Ticks, visit func(column int, part trace.Ticks)) {
	from, to = max(from, s[0]), min(to, s[len(s)-1])
	for column := s.column(from); from < to; column++ {
		until := min(to, s[column+1])
		visit(column, until-from)
		from = until
	}
}
