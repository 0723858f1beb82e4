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
	// MaxCalls and MaxMessages are how many are wanted at most. If there are more, none are given.
	MaxCalls, MaxMessages int
	// Profile asks for the time in each call path, over all the ranks.
	Profile bool
	// Thread is the thread of each rank to look at. One other than 0 gives only a Profile.
	Thread int64
	// Queues asks for the pixels and the calls of each rank's queues too.
	Queues bool
	// Teams reads the records of teams, so a worker's call paths continue those of its forks. A Job sets it.
	Teams bool
	// Shifts corrects the clock of each of Ranks, or is nil. A Job sets it.
	Shifts []trace.Shift
}

// Detail answers a Query. Its call paths are numbered by Tree, whose regions have only names.
type Detail struct {
	Tree result.CallTree
	// Pixels holds, row by row, the call path that fills most of each column, or NoPath. The rows of the Queues follow those of all ranks.
	Pixels   []int32
	Queues   []Lane
	Calls    []Call
	Messages []Message
	// AllCalls and AllMessages say that the lists are given.
	AllCalls, AllMessages bool
	// Profile is indexed by call path.
	Profile []trace.Ticks
	// Last has the time of each rank's last record.
	Last []trace.Ticks
}

// Lane is a thread of a rank.
type Lane struct {
	Rank   trace.Rank
	Thread int64
}

// NoPath stands for a time at which a rank was not recorded.
const NoPath = -1

// Call is one visit to a call path on a rank's first thread or on a queue. It is whole, even where it reaches beyond the window.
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

func (r *reading) answer() *Detail {
	d := &Detail{Tree: result.NewCallTree(), AllCalls: r.MaxCalls > 0}
	children, scale := map[child]int{}, newScale(r.From, r.To, r.Columns)
	var ofQueues []int32
	for row, t := range r.tracks {
		paths := make([]int, len(t.tree))
		for own := 1; own < len(t.tree); own++ {
			key := child{paths[t.tree[own].Parent], t.tree[own].Key()}
			if paths[own] = children[key]; paths[own] == 0 {
				paths[own], children[key] = len(d.Tree), len(d.Tree)
				d.Tree = append(d.Tree, result.CallPath{Parent: key.parent, Region: t.tree[own].Region})
			}
		}
		d.Last = append(d.Last, t.last)
		shown := []*track{t}
		if i := slices.IndexFunc(t.queues, func(queue *track) bool { return queue.thread == r.Thread }); i >= 0 {
			shown[0] = t.queues[i]
		} else if r.Queues {
			shown = append(shown, t.queues...)
		}
		if r.Profile {
			d.Profile = append(d.Profile, make([]trace.Ticks, len(d.Tree)-len(d.Profile))...)
			r.eachSpan(shown[0], func(path int64, from, to trace.Ticks) { d.Profile[paths[path]] += to - from })
		}
		for i, t := range shown {
			pixels := &d.Pixels
			if i > 0 {
				pixels, d.Queues = &ofQueues, append(d.Queues, Lane{r.Ranks[row], t.thread})
			}
			if r.Columns > 0 {
				*pixels = r.paint(*pixels, t, paths, scale, i > 0)
			}
			if d.AllCalls {
				d.Calls, d.AllCalls = r.calls(d.Calls, r.Ranks[row], t, paths)
			}
		}
	}
	d.Pixels = append(d.Pixels, ofQueues...)
	if r.MaxMessages > 0 {
		d.Messages, d.AllMessages = r.messages(r.MaxMessages)
	}
	return d
}

// eachSpan visits what a track holds in the window, cut off at its ends.
func (r *reading) eachSpan(t *track, visit func(path int64, from, to trace.Ticks)) {
	first, end := t.within(&r.Window)
	for b := first; b < end; b++ {
		r.changes = readBlock(r, &t.changes[b], r.changes)
		for i, next := range r.changes[1:] {
			if from, to := max(r.changes[i].Time, r.From), min(next.Time, r.To); from < to {
				visit(r.changes[i].Path, from, to)
			}
		}
	}
}

// paint appends a row of pixels. A queue has NoPath where it is mostly idle.
func (r *reading) paint(pixels []int32, t *track, paths []int, scale scale, isQueue bool) []int32 {
	pixels = append(pixels, slices.Repeat([]int32{NoPath}, r.Columns)...)
	row := pixels[len(pixels)-r.Columns:]
	// spent is each path's time in the column that it was last seen in.
	spent := make([]struct {
		column int
		time   trace.Ticks
	}, len(paths))
	column, most := 0, trace.Ticks(0)
	r.eachSpan(t, func(path int64, from, to trace.Ticks) {
		shown := int32(paths[path])
		if isQueue && path == 0 {
			shown = NoPath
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

// calls appends a rank's calls that overlap the window, callers first. It is false if that passes MaxCalls.
func (r *reading) calls(calls []Call, rank trace.Rank, t *track, paths []int) ([]Call, bool) {
	first, end := t.within(&r.Window)
	if first == end {
		return calls, true
	}
	// own ends with the calls that are open, which stack indexes.
	var own []Call
	var stack []int
	for open := t.changes[first].open; open != nil; open = open.caller {
		stack, own = append(stack, len(own)), append(own, Call{rank, open.enter, open.leave, int(open.path), t.thread})
	}
	slices.Reverse(own)
	for b := first; b < end; b++ {
		r.changes = readBlock(r, &t.changes[b], r.changes)
		for i, next := range r.changes[1:] {
			switch before := r.changes[i].Path; {
			case next.Path > before:
				stack, own = append(stack, len(own)), append(own, Call{rank, next.Time, next.Time, int(next.Path), t.thread})
			case next.Path < before:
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
	if end < len(t.changes) {
		for open := t.changes[end].open; open != nil; open = open.caller {
			own[stack[len(stack)-1]].Leave, stack = open.leave, stack[:len(stack)-1]
		}
	}
	for _, call := range own {
		if call.Path = paths[call.Path]; r.overlaps(call.Enter, call.Leave) {
			calls = append(calls, call)
		}
	}
	if len(calls) > r.MaxCalls {
		return nil, false
	}
	return calls, true
}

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
