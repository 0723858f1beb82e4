package timeline

import (
	"cmp"
	"context"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// track is a rank, read once and cut into blocks that can each be read alone.
type track struct {
	// tree has the rank's own numbering of call paths.
	tree result.CallTree
	// changes holds one thread's changes. In thread 0's track, ends holds the ends of all threads' messages.
	changes, ends []block
	last          trace.Ticks
	shift         trace.Shift
	// queues is for thread 0's track. It has one for each of the rank's queues, which share its tree.
	queues []*track
	thread int64
}

// block locates rows in the cache's file, and bounds their times.
type block struct {
	offset   int64
	size     int
	from, to trace.Ticks
	// open is the innermost call that is open before the block's first change.
	open *openCall
}

// openCall is a call that spans the end of a block. Its leave is filled in when it returns.
type openCall struct {
	enter, leave trace.Ticks
	path         int64
	caller       *openCall
}

const blockRows = 4096

// recorder builds one track after another.
type recorder struct {
	trace    trace.Trace
	reader   trace.Reader
	file     *blockFile
	batch    []trace.Event
	children flatmap.Map

	track   *track
	changes []change
	open    *openCall
	ends    numberer
	err     error
	// bases has, for each team, the call path from which each of its parallel regions was forked.
	bases map[uint64][]int64
	// launches has the call path from which each was made.
	launches flatmap.Map
	// outside is indexed by call path: the nearest that is no call of a GPU's runtime.
	outside []int64

	// The rest is of the thread being read. shown is the track that it goes to, or nil.
	shown   *track
	isQueue bool
	stack   trace.Stack[frame]
	// begun counts its parallel regions by team, and nesting those that are open.
	begun   map[uint64]int
	nesting int
	// hasMain and hasAny say whether thread 0, and any thread so far, has records.
	hasMain, hasAny bool
}

// change says that the thread is in Path from Time on. The last of a block only ends the one before.
type change struct {
	Time trace.Ticks
	Path int64
}

type frame struct {
	path  int64
	enter trace.Ticks
	// nesting is set in the frame that puts a worker under the call path of its fork, or a queue under that of a launch.
	nesting int
	// kept is set once the call spans the end of a block.
	kept *openCall
}

func (r *recorder) record(ctx context.Context, id trackID, shift trace.Shift) (*track, error) {
	r.track, r.open, r.err = &track{tree: result.NewCallTree(), shift: shift, thread: id.thread}, nil, nil
	r.changes, r.bases = r.changes[:0], map[uint64][]int64{}
	r.children.Clear()
	r.launches.Clear()
	r.outside = append(r.outside[:0], 0)
	r.hasMain, r.hasAny = false, false
	threads := int64(r.trace.Definitions().Processes[id.rank].Threads)
	r.ends.start(threads > 1, r.writeEnds)
	for thread := range threads {
		if id.thread > 0 && thread > id.thread && r.hasMain {
			break
		}
		if err := r.readThread(ctx, id, thread); err != nil {
			return nil, err
		}
	}
	r.ends.finish()
	for _, queue := range r.track.queues {
		queue.tree = r.track.tree
	}
	return r.track, r.err
}

// readThread follows the calls of the track's thread, and of the lower ones, which may have forked it.
// Thread 0's track follows all threads of a rank with queues, as any may launch their work.
func (r *recorder) readThread(ctx context.Context, id trackID, thread int64) error {
	if err := r.reader.Open(id.rank, int(thread)); err != nil {
		return err
	}
	r.stack.Reset(frame{})
	process := &r.trace.Definitions().Processes[id.rank]
	withQueues := id.thread == 0 && len(process.Queues) > 0
	r.shown, r.isQueue, r.begun, r.nesting = nil, process.Queue(int(thread)) != nil, map[uint64]int{}, 0
	r.changes, r.open = r.changes[:0], nil
	if thread == id.thread {
		r.shown = r.track
	} else if withQueues && r.isQueue {
		r.shown = &track{thread: thread}
		r.track.queues = append(r.track.queues, r.shown)
	}
	followed := r.shown != nil || withQueues || id.teams && thread < id.thread
	var last trace.Ticks
	for {
		n, err := r.reader.Read(r.batch)
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		} else if n == 0 {
			break
		}
		if shift := r.track.shift; shift != (trace.Shift{}) {
			for i := range r.batch[:n] {
				r.batch[i].Time = shift.Apply(r.batch[i].Time)
			}
		}
		if len(r.changes) == 0 {
			r.change(r.batch[0].Time, 0)
		}
		// The rank ends with its first thread, or if that has no records, with the last of the others.
		if last = r.batch[n-1].Time; thread == 0 || !r.hasMain && (!r.hasAny || last > r.track.last) {
			r.track.last, r.hasMain, r.hasAny = last, thread == 0, true
		}
		for i := range r.batch[:n] {
			e := &r.batch[i]
			if e.Kind > trace.Leave && id.thread == 0 {
				r.ends.add(e, thread)
			}
			if followed && (e.Kind <= trace.Leave || id.thread > 0 || withQueues) {
				r.follow(e)
			}
		}
		if len(r.track.tree) > analysis.MaxPaths {
			return errChanged
		}
	}
	if r.shown != nil && len(r.changes) > 0 {
		r.close(r.stack.Depth(), last)
		r.change(last, 0)
		r.writeChanges()
	}
	return nil
}

func (r *recorder) follow(e *trace.Event) {
	switch e.Kind {
	case trace.Enter:
		r.enter(e)
	case trace.Leave:
		r.close(r.stack.Closes(e.Region), e.Time)
	case trace.TeamBegin:
		r.beginTeam(e)
	case trace.TeamEnd:
		for depth := r.stack.Depth(); depth > 0 && r.nesting > 0; depth-- {
			if r.stack.At(depth).nesting == r.nesting {
				r.close(r.stack.Depth()-depth+1, e.Time)
			}
		}
		r.nesting = max(0, r.nesting-1)
	case trace.Launch:
		r.launches.Put(int64(e.Request<<1>>1), r.outside[r.stack.Top().path])
	case trace.WorkBegin, trace.WorkEnd:
		if !r.isQueue {
			return
		}
		if r.close(r.stack.Depth(), e.Time); e.Kind == trace.WorkBegin {
			r.stack.Enter(trace.NoRegion, frame{path: max(0, r.launches.Get(int64(e.Request<<1>>1))), enter: e.Time, nesting: 1})
		}
	}
}

func (r *recorder) enter(e *trace.Event) {
	parent := r.stack.Top().path
	key := parent<<32 | int64(e.Region)
	path := r.children.Get(key)
	if path < 0 {
		path = int64(len(r.track.tree))
		r.children.Put(key, path)
		// Only what tells regions apart is sent back.
		region := r.trace.Region(e.Region)
		if r.outside = append(r.outside, path); region.Paradigm == trace.GPU {
			r.outside[path] = r.outside[parent]
		}
		id := region.Key()
		region = trace.Region{Name: id.Name, File: id.File, Line: id.Line, Code: trace.Code{CallSite: region.CallSite}}
		r.track.tree = append(r.track.tree, result.CallPath{Parent: int(parent), Region: &region})
	}
	r.change(e.Time, path)
	r.stack.Enter(e.Region, frame{path: path, enter: e.Time})
}

// beginTeam lets the first thread to come to a parallel region lead it, and the rest go on from the leader's call path.
func (r *recorder) beginTeam(e *trace.Event) {
	if r.nesting++; e.Tag == 1 {
		return
	}
	if bases, k := r.bases[e.Request], r.begun[e.Request]; k == len(bases) {
		r.bases[e.Request] = append(bases, r.stack.Top().path)
	} else {
		r.change(e.Time, 0)
		r.stack.Enter(trace.NoRegion, frame{path: bases[k], enter: e.Time, nesting: r.nesting})
	}
	r.begun[e.Request]++
}

// close leaves the innermost frames.
func (r *recorder) close(frames int, at trace.Ticks) {
	for range frames {
		// A worker does not run the function that forked it, so it has no time there.
		if caller := r.stack.At(r.stack.Depth() - 1); caller.nesting > 0 {
			r.change(at, 0)
		} else {
			r.change(at, caller.path)
		}
		if kept := r.stack.Top().kept; kept != nil {
			kept.leave = at
		}
		r.stack.Pop()
	}
}

// change adds a row. It is called before the stack changes.
func (r *recorder) change(at trace.Ticks, path int64) {
	if r.shown == nil {
		return
	}
	if len(r.changes) == blockRows {
		r.writeChanges()
	}
	r.changes = append(r.changes, change{at, path})
}

// writeChanges ends a block. The next starts with a copy of its last row, so that no span lies between two.
func (r *recorder) writeChanges() {
	last := r.changes[len(r.changes)-1]
	b := block{from: r.changes[0].Time, to: last.Time, open: r.open}
	r.note(writeBlock(r.file, &b, r.changes))
	r.shown.changes = append(r.shown.changes, b)
	r.changes = append(r.changes[:0], last)
	for depth := 1; depth <= r.stack.Depth(); depth++ {
		if f := r.stack.At(depth); f.kept == nil && f.nesting == 0 {
			f.kept = &openCall{enter: f.enter, path: f.path, caller: r.stack.At(depth - 1).kept}
		}
	}
	r.open = r.stack.Top().kept
}

func (r *recorder) writeEnds(ends []messageEnd) {
	b := block{from: trace.MaxTicks, to: -trace.MaxTicks}
	for i := range ends {
		b.from, b.to = min(b.from, ends[i].Time), max(b.to, ends[i].Time)
	}
	r.note(writeBlock(r.file, &b, ends))
	r.track.ends = append(r.track.ends, b)
}

func (r *recorder) note(err error) {
	if r.err == nil {
		r.err = err
	}
}

// within returns the range of the blocks of changes that touch a window.
func (t *track) within(w *Window) (first, end int) {
	first, _ = slices.BinarySearchFunc(t.changes, w.From, func(b block, at trace.Ticks) int { return int(b.to - at) })
	for end = first; end < len(t.changes) && t.changes[end].from < w.To; {
		end++
	}
	return first, end
}
