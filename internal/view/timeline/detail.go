package timeline

import (
	"context"
	"slices"

	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Query asks for what only the trace has.
type Query struct {
	Window
	// Columns is the width of the picture, or 0 for none. It is at most the window's length in ticks.
	Columns int
	// Lanes ascends, and asks for the pixels and the calls of these threads of the ranks, beside their first.
	Lanes []Lane
	// These are how many are wanted at most. If there are more, none are given. Launches are those of the ranks that have Lanes.
	MaxCalls, MaxMessages, MaxLaunches int
	// Around is nil to ask for only the messages among Ranks that have both ends, and one in the window.
	Around *Around
	// Transfers asks for those of the calls.
	Transfers bool
	// Profile asks for the time in each call path on one Thread, over all the ranks.
	Profile bool
	Thread  int64
	// Longest asks for the longest stretch in each call path. Unless Within is empty, only that time counts. It is ordered by time.
	Longest bool
	Within  []result.Segment

	// A Job sets the rest, so that the trace is read as it was for the analysis. Teams reads the records of threads,
	// so a worker's call paths continue those of its forks, and Classic reads what trace.Classic leaves.
	Teams, Classic bool
	// WindowsAndFiles reads the records of those too, as one may be a rank's last.
	WindowsAndFiles bool
	// Shifts corrects the clock of each of Ranks, or is nil.
	Shifts []trace.Shift
	// Stuck ascends. The last calls of these ranks go on to StuckUntil.
	Stuck      []trace.Rank
	StuckUntil trace.Ticks
}

// Around asks for each message of the ranks from First to Last that is under way in the window, wherever its other end is.
type Around struct {
	First, Last trace.Rank
	// Passing asks for those from a lower to a higher rank, or back, too. They are left out if they make too many.
	Passing bool
}

// Detail answers a Query. Its call paths are numbered by Tree, whose regions have only names and kinds.
type Detail struct {
	Tree result.CallTree
	// Pixels holds, row by row, the call path that fills most of each column, or NoPath. The rows of the Lanes follow those of all ranks.
	Pixels []int32
	Lists
	// Peers is for Around: the ranks that were not read and may have a message in the window, the likeliest first.
	Peers []trace.Rank
	// Profile is indexed by call path.
	Profile []trace.Ticks
	// Longest has one stretch for each call path and lane, which is no whole call.
	Longest []Call
	// Last has the time of each rank's last record.
	Last []trace.Ticks
}

// Lists is what a window holds, one by one.
type Lists struct {
	Calls     []Call
	Transfers []Transfer
	Messages  []Message
	Launches  []Launch
	// These say that the lists are given.
	AllCalls, AllMessages, AllLaunches bool
}

// Launch is a piece of a queue's work, with the thread that submitted it.
type Launch struct {
	Rank                   trace.Rank
	Thread, Queue          int64
	Launched, Began, Ended trace.Ticks
}

// Lane is a thread of a rank.
type Lane struct {
	Rank   trace.Rank
	Thread int64
}

// NoPath stands for a time at which a rank was not recorded.
const NoPath = -1

// Call is one visit to a call path on a thread. It is whole, even where it reaches beyond the window.
type Call struct {
	Rank         trace.Rank
	Enter, Leave trace.Ticks
	Path         int
	Thread       int64
}

// A Source answers queries about the trace of one job.
type Source func(context.Context, Query) (*Detail, error)

// reading is one query in progress. A failure unwinds to table.Catch.
type reading struct {
	Query
	ctx    context.Context
	file   *blockFile
	tracks []*track

	encoded []byte
	changes []change
	ends    []messageEnd
	// peers has, for each rank that is not read, how near to the window an end names it.
	peers map[trace.Rank]trace.Ticks
}

func readBlock[T any](r *reading, b *block, rows []T) []T {
	table.Check(r.ctx.Err())
	r.encoded = slices.Grow(r.encoded[:0], b.size)[:b.size]
	_, err := r.file.ReadAt(r.encoded, b.offset)
	table.Check(err)
	rows, err = table.Decode(rows, r.encoded)
	table.Check(err)
	return rows
}

// laneReading is one thread in a query.
type laneReading struct {
	Lane
	changes []block
	// number takes a call path of the thread's rank to the answer's.
	number func(path int64) int
	tree   result.CallTree
}

func (r *reading) answer() *Detail {
	d := &Detail{Tree: result.NewCallTree(), Lists: Lists{AllCalls: r.MaxCalls > 0, AllLaunches: r.MaxLaunches > 0}}
	children, scale, lanes := map[child]int{}, newScale(r.From, r.To, r.Columns), r.Lanes
	var ofLanes []int32
	for row, t := range r.tracks {
		rank, number, first := r.Ranks[row], d.numbering(t.tree, children), len(d.Calls)
		lane := func(thread int64) *laneReading {
			return &laneReading{Lane{rank, thread}, t.threads[thread], number, t.tree}
		}
		d.Last = append(d.Last, t.last)
		if r.Profile {
			r.profile(d, lane(r.Thread))
		}
		d.Pixels = r.readLane(d, d.Pixels, lane(0), scale)
		if len(lanes) > 0 && lanes[0].Rank == rank && d.AllLaunches {
			d.Launches, d.AllLaunches = r.launches(d.Launches, t)
		}
		for ; len(lanes) > 0 && lanes[0].Rank == rank; lanes = lanes[1:] {
			ofLanes = r.readLane(d, ofLanes, lane(lanes[0].Thread), scale)
		}
		if r.Transfers && d.AllCalls {
			d.Transfers = r.transfers(d.Transfers, t, d.Calls[first:], d.Tree)
		}
	}
	if !d.AllCalls || len(d.Transfers) > transfersPerCall*r.MaxCalls {
		d.Transfers = nil
	}
	d.Pixels = append(d.Pixels, ofLanes...)
	if r.MaxMessages > 0 {
		r.findMessages(d)
	}
	return d
}

// numbering adds a rank's call paths to the tree when they are first used.
func (d *Detail) numbering(tree result.CallTree, children map[child]int) func(int64) int {
	paths := make([]int, len(tree))
	var number func(int64) int
	number = func(own int64) int {
		if own > 0 && paths[own] == 0 {
			key := child{number(int64(tree[own].Parent)), tree[own].Key()}
			if paths[own] = children[key]; paths[own] == 0 {
				paths[own], children[key] = len(d.Tree), len(d.Tree)
				d.Tree = append(d.Tree, result.CallPath{Parent: key.parent, Region: tree[own].Region})
			}
		}
		return paths[own]
	}
	return number
}

// readLane adds what is asked of every lane, and appends its pixels.
func (r *reading) readLane(d *Detail, pixels []int32, l *laneReading, scale scale) []int32 {
	if d.AllCalls {
		d.Calls, d.AllCalls = r.calls(d.Calls, l)
	}
	if r.Longest {
		d.Longest = r.longest(d.Longest, l)
	}
	if r.Columns == 0 {
		return pixels
	}
	return r.paint(pixels, l, scale)
}

// eachSpan visits what a lane holds in the window, cut off at its ends.
func (r *reading) eachSpan(l *laneReading, visit func(path int64, from, to trace.Ticks)) {
	first, end := within(l.changes, &r.Window)
	for b := first; b < end; b++ {
		r.changes = readBlock(r, &l.changes[b], r.changes)
		for i, next := range r.changes[1:] {
			if from, to := max(r.changes[i].Time, r.From), min(next.Time, r.To); from < to {
				visit(r.changes[i].Path, from, to)
			}
		}
	}
}

func (r *reading) profile(d *Detail, l *laneReading) {
	times := make([]trace.Ticks, len(l.tree))
	r.eachSpan(l, func(path int64, from, to trace.Ticks) { times[path] += to - from })
	for own, time := range times {
		if time > 0 || own == 0 {
			path := l.number(int64(own))
			d.Profile = append(d.Profile, make([]trace.Ticks, len(d.Tree)-len(d.Profile))...)
			d.Profile[path] += time
		}
	}
}

// longest appends a lane's longest stretch in each call path.
func (r *reading) longest(all []Call, l *laneReading) []Call {
	counted := []result.Segment{{From: r.From, To: r.To}}
	if len(r.Within) > 0 {
		counted = slices.DeleteFunc(slices.Clone(r.Within), func(s result.Segment) bool { return s.Rank != l.Rank || s.Thread != l.Thread })
	}
	if len(counted) == 0 {
		return all
	}
	best := make([]trace.Span, len(l.tree))
	r.eachSpan(l, func(path int64, from, to trace.Ticks) {
		for len(counted) > 0 && counted[0].To <= from {
			counted = counted[1:]
		}
		for i := 0; i < len(counted) && counted[i].From < to; i++ {
			if part := (trace.Span{From: max(from, counted[i].From), To: min(to, counted[i].To)}); part.To-part.From > best[path].To-best[path].From {
				best[path] = part
			}
		}
	})
	for path, part := range best {
		if part.To > part.From && (path > 0 || l.Thread == 0) {
			all = append(all, Call{l.Rank, part.From, part.To, l.number(int64(path)), l.Thread})
		}
	}
	return all
}

// paint appends a row of pixels. Any thread but the first has NoPath where it is mostly idle.
func (r *reading) paint(pixels []int32, l *laneReading, scale scale) []int32 {
	pixels = append(pixels, slices.Repeat([]int32{NoPath}, r.Columns)...)
	row := pixels[len(pixels)-r.Columns:]
	// spent is each path's time in the column that it was last seen in.
	spent := make([]struct {
		column int
		time   trace.Ticks
	}, len(l.tree))
	column, most := 0, trace.Ticks(0)
	r.eachSpan(l, func(path int64, from, to trace.Ticks) {
		shown := int32(NoPath)
		if l.Thread == 0 || path > 0 {
			shown = int32(l.number(path))
		}
		for s := &spent[path]; from < to; {
			for from >= scale[column+1] {
				column, most = column+1, 0
			}
			if s.column != column {
				s.column, s.time = column, 0
			}
			until := min(to, scale[column+1])
			if s.time += until - from; s.time > most {
				row[column], most = shown, s.time
			}
			from = until
		}
	})
	return pixels
}

// calls appends a lane's calls that overlap the window, callers first. It is false if that passes MaxCalls.
func (r *reading) calls(calls []Call, l *laneReading) ([]Call, bool) {
	first, end := within(l.changes, &r.Window)
	if first == end {
		return calls, true
	}
	// own ends with the calls that are open, which stack indexes.
	var own []Call
	var stack []int
	for open := l.changes[first].open; open != nil; open = open.caller {
		stack, own = append(stack, len(own)), append(own, Call{l.Rank, open.enter, open.leave, int(open.path), l.Thread})
	}
	slices.Reverse(own)
	for b := first; b < end; b++ {
		r.changes = readBlock(r, &l.changes[b], r.changes)
		for _, next := range r.changes[1:] {
			switch next.Step {
			case enters:
				stack, own = append(stack, len(own)), append(own, Call{l.Rank, next.Time, next.Time, int(next.Path), l.Thread})
			case leaves:
				top := stack[len(stack)-1]
				stack, own[top].Leave = stack[:len(stack)-1], next.Time
				if top == len(own)-1 && !r.overlaps(own[top].Enter, next.Time) {
					own = own[:top]
				}
			}
		}
		if len(calls)+len(own)-len(stack) > r.MaxCalls {
			return nil, false
		}
	}
	if end < len(l.changes) {
		for open := l.changes[end].open; open != nil; open = open.caller {
			own[stack[len(stack)-1]].Leave, stack = open.leave, stack[:len(stack)-1]
		}
	}
	for _, call := range own {
		if r.overlaps(call.Enter, call.Leave) {
			call.Path = l.number(int64(call.Path))
			calls = append(calls, call)
		}
	}
	if len(calls) > r.MaxCalls {
		return nil, false
	}
	return calls, true
}

// launches appends those of a rank that overlap the window. It is false if that passes MaxLaunches.
func (r *reading) launches(launches []Launch, t *track) ([]Launch, bool) {
	var rows []Launch
	for i := range t.launches {
		if !r.touches(&t.launches[i]) {
			continue
		}
		rows = readBlock(r, &t.launches[i], rows)
		for _, l := range rows {
			if min(l.Launched, l.Began) < r.To && max(l.Launched, l.Ended) >= r.From {
				launches = append(launches, l)
			}
		}
		if len(launches) > r.MaxLaunches {
			return nil, false
		}
	}
	return launches, true
}

func (w *Window) touches(b *block) bool { return b.from < w.To && b.to >= w.From }

// scale holds the time at which each column starts, and then that at which the last one ends.
type scale []trace.Ticks

func newScale(from, to trace.Ticks, columns int) scale {
	s := make(scale, columns+1)
	for c := range trace.Ticks(columns) {
		whole, rest := (to-from)/trace.Ticks(columns), (to-from)%trace.Ticks(columns)
		s[c] = from + whole*c + rest*c/trace.Ticks(columns)
	}
	s[columns] = to
	return s
}

// column finds the column that holds a time, or the nearest.
func (s scale) column(t trace.Ticks) int {
	after, _ := slices.BinarySearch(s, t+1)
	return min(max(after-1, 0), len(s)-2)
}
