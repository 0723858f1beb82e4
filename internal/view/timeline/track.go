package timeline

import (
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
	// changes holds thread 0's analysis.Change rows, and ends the ends of all threads' messages.
	changes, ends []block
	last          trace.Ticks
	shift         trace.Shift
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
	path         analysis.LocalPath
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
	changes []analysis.Change
	stack   []frame
	open    *openCall
	ends    numberer
	err     error
}

type frame struct {
	path   analysis.LocalPath
	region trace.RegionID
	enter  trace.Ticks
	// kept is set once the call spans the end of a block.
	kept *openCall
}

func (r *recorder) record(ctx context.Context, rank trace.Rank, shift trace.Shift) (*track, error) {
	r.track, r.open, r.err = &track{tree: result.CallTree{{}}, shift: shift}, nil, nil
	r.changes, r.stack = r.changes[:0], append(r.stack[:0], frame{region: -1})
	r.children.Clear()
	threads := r.trace.Definitions().Processes[rank].Threads
	r.ends.start(threads > 1, r.writeEnds)
	for thread := range threads {
		if err := r.readThread(ctx, rank, thread); err != nil {
			return nil, err
		}
	}
	if len(r.changes) > 0 {
		for len(r.stack) > 1 {
			r.pop(r.track.last)
		}
		r.change(r.track.last, 0)
		r.writeChanges()
	}
	r.ends.finish()
	return r.track, r.err
}

func (r *recorder) readThread(ctx context.Context, rank trace.Rank, thread int) error {
	if err := r.reader.Open(rank, thread); err != nil {
		return err
	}
	for ctx.Err() == nil {
		n, err := r.reader.Read(r.batch)
		if n == 0 || err != nil {
			return err
		}
		if shift := r.track.shift; shift != (trace.Shift{}) {
			for i := range r.batch[:n] {
				r.batch[i].Time = shift.Apply(r.batch[i].Time)
			}
		}
		if thread == 0 {
			if len(r.changes) == 0 {
				r.change(r.batch[0].Time, 0)
			}
			r.track.last = r.batch[n-1].Time
		}
		for i := range r.batch[:n] {
			switch e := &r.batch[i]; {
			case e.Kind > trace.Leave:
				r.ends.add(e)
			case thread > 0:
			case e.Kind == trace.Enter:
				r.enter(e)
			default:
				r.leave(e)
			}
		}
		if len(r.track.tree) > analysis.MaxPaths {
			return errChanged
		}
	}
	return ctx.Err()
}

func (r *recorder) enter(e *trace.Event) {
	parent := r.stack[len(r.stack)-1].path
	key := int64(parent)<<32 | int64(e.Region)
	path := r.children.Get(key)
	if path < 0 {
		path = int64(len(r.track.tree))
		r.children.Put(key, path)
		r.track.tree = append(r.track.tree, result.CallPath{Parent: int(parent), Region: trace.Region{Name: r.trace.Region(e.Region).Name}})
	}
	r.change(e.Time, analysis.LocalPath(path))
	r.stack = append(r.stack, frame{path: analysis.LocalPath(path), region: e.Region, enter: e.Time})
}

func (r *recorder) leave(e *trace.Event) {
	depth := len(r.stack) - 1
	for depth > 0 && r.stack[depth].region != e.Region {
		depth--
	}
	for depth > 0 && len(r.stack) > depth {
		r.pop(e.Time)
	}
}

func (r *recorder) pop(at trace.Ticks) {
	top := len(r.stack) - 1
	r.change(at, r.stack[top-1].path)
	if kept := r.stack[top].kept; kept != nil {
		kept.leave = at
	}
	r.stack = r.stack[:top]
}

// change adds a row. It is called before the stack changes.
func (r *recorder) change(at trace.Ticks, path analysis.LocalPath) {
	if len(r.changes) == blockRows {
		r.writeChanges()
	}
	r.changes = append(r.changes, analysis.Change{Time: at, Path: path})
}

// writeChanges ends a block. The next starts with a copy of its last row, so that no span lies between two.
func (r *recorder) writeChanges() {
	last := r.changes[len(r.changes)-1]
	b := block{from: r.changes[0].Time, to: last.Time, open: r.open}
	r.note(writeBlock(r.file, &b, r.changes))
	r.track.changes = append(r.track.changes, b)
	r.changes = append(r.changes[:0], last)
	for depth := 1; depth < len(r.stack); depth++ {
		if f := &r.stack[depth]; f.kept == nil {
			f.kept = &openCall{enter: f.enter, path: f.path, caller: r.stack[depth-1].kept}
		}
	}
	r.open = r.stack[len(r.stack)-1].kept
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
