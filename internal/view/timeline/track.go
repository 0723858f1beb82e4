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
	recipe
	// tree has the rank's own numbering of call paths.
	tree result.CallTree
	// threads holds the changes of the first thread, or of each.
	threads [][]block
	// ends holds the ends of all threads' messages.
	ends, launches []block
	last           trace.Ticks
}

// recipe is how a rank is read. Query describes the fields.
type recipe struct {
	shift                           trace.Shift
	teams, classic, windowsAndFiles bool
	allThreads, stuck               bool
	stuckUntil                      trace.Ticks
}

// serves reports whether the track has all that a recipe would give.
func (t *track) serves(wanted recipe) bool {
	wanted.allThreads = wanted.allThreads || t.allThreads
	return t.recipe == wanted
}

// block locates rows in the cache's file, and bounds their times.
type block struct {
	offset     int64
	size, rows int
	from, to   trace.Ticks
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

// change says that the thread is in Path from Time on. The last of a block only ends the one before.
type change struct {
	Time       trace.Ticks
	Path, Step int64
}

// The steps: what a change does to the calls that are open.
const (
	moves = iota
	enters
	leaves
)

// recorder builds one track after another. It finds call paths as the units under analysis/sync do.
type recorder struct {
	trace    trace.Trace
	reader   trace.Reader
	file     *blockFile
	batch    []trace.Event
	children flatmap.Map
	// hasTeams and hasThreads say whether the analysis follows forks, and the creation of POSIX threads.
	hasTeams, hasThreads bool

	rank    trace.Rank
	track   *track
	changes []change
	ends    numberer
	err     error
	// bases has, for each team, the call path from which each of its parallel regions was forked.
	bases map[uint64][]int64
	// creators has the call path from which each POSIX thread was created.
	creators flatmap.Map
	// submitted takes a launch's id to its place in submissions. launches holds those whose work has begun, until they fill a block.
	submitted   flatmap.Map
	submissions []submission
	launches    []Launch
	// hasMain and hasAny say whether thread 0, and any thread so far, has records.
	hasMain, hasAny bool

	// The rest is of the thread being read.
	thread int64
	// launched is set while a queue runs the last of launches.
	isQueue, launched bool
	stack             trace.Stack[frame]
	open              *openCall
	// begun counts its parallel regions by team, and nesting those that are open.
	begun   map[uint64]int
	nesting int
	// base is the depth of the stack below the POSIX thread that it runs.
	base int
	// leaving holds a stuck rank's latest Leave events, until it is known that they are not its last.
	leaving []trace.Event
}

type submission struct {
	time         trace.Ticks
	thread, path int64
}

type frame struct {
	// path is the one that callees go on from, and shown the one that the frame's own time belongs to.
	path, shown int64
	enter       trace.Ticks
	// continues marks a frame that is no call, and puts a thread under the call path of a fork, a creation or a launch.
	continues bool
	// nesting is set in that of a fork.
	nesting int
	// communicates is set from a communication call inwards, and talks is then when that was entered.
	communicates bool
	talks        trace.Ticks
	// kept is set once the call spans the end of a block.
	kept *openCall
}

func meetsThreads(r trace.Region) bool {
	return r.Construct.IsPOSIX() || r.Construct == trace.TaskCreate
}

func newRecorder(tr trace.Trace, file *blockFile, q *Query) *recorder {
	r := &recorder{trace: tr, reader: tr.NewReader(), file: file, batch: make([]trace.Event, 512)}
	if q.WindowsAndFiles {
		trace.WithWindows(trace.WithFiles(r.reader))
	}
	if q.Teams {
		regions := tr.Definitions().Regions
		r.hasTeams = slices.ContainsFunc(regions, func(r trace.Region) bool { return r.Construct == trace.Parallel })
		r.hasThreads = slices.ContainsFunc(regions, meetsThreads)
		trace.WithTeams(r.reader)
	}
	return r
}

func (r *recorder) record(ctx context.Context, rank trace.Rank, how recipe) (*track, error) {
	r.rank, r.track, r.err = rank, &track{recipe: how, tree: result.NewCallTree()}, nil
	r.bases, r.submissions, r.launches = map[uint64][]int64{}, r.submissions[:0], r.launches[:0]
	r.children.Clear()
	r.creators.Clear()
	r.submitted.Clear()
	r.hasMain, r.hasAny = false, false
	process := &r.trace.Definitions().Processes[rank]
	r.ends.start(process.Threads > 1, r.writeEnds)
	for thread := range max(1, process.Threads) {
		r.thread, r.isQueue, r.launched = int64(thread), process.Queue(thread) != nil, false
		if err := r.readThread(ctx); err != nil {
			return nil, err
		}
	}
	r.ends.finish()
	r.writeLaunches()
	return r.track, r.err
}

// readThread takes a thread's messages, and follows its calls if the track is to have them.
func (r *recorder) readThread(ctx context.Context) error {
	if err := r.reader.Open(r.rank, int(r.thread)); err != nil {
		return err
	}
	r.stack.Reset(frame{})
	r.changes, r.open, r.begun, r.nesting, r.base, r.leaving = r.changes[:0], nil, map[uint64]int{}, 0, 0, r.leaving[:0]
	followed, stuck := r.thread == 0 || r.track.allThreads, r.thread == 0 && r.track.stuck
	if followed {
		r.track.threads = append(r.track.threads, nil)
	}
	var last trace.Ticks
	for {
		events, err := r.read(ctx)
		if err != nil {
			return err
		} else if len(events) == 0 {
			break
		}
		if followed && len(r.changes) == 0 {
			r.change(events[0].Time, 0, moves)
		}
		last = events[len(events)-1].Time
		for i := range events {
			switch e := &events[i]; {
			case stuck && r.holdsBack(e):
			case e.Kind > trace.Leave && e.Kind <= trace.Cancel:
				r.ends.add(e, r.site(e.Time))
			case followed:
				r.follow(e)
			}
		}
		if len(r.track.tree) > analysis.MaxPaths {
			return errChanged
		}
	}
	if stuck {
		last = max(last, r.track.stuckUntil)
	}
	if len(r.changes) > 0 {
		r.closeTo(0, last)
		r.change(last, 0, moves)
		r.writeChanges()
	}
	return nil
}

// read returns the thread's next events, on the corrected clock.
func (r *recorder) read(ctx context.Context) ([]trace.Event, error) {
	n, err := r.reader.Read(r.batch)
	if err := cmp.Or(ctx.Err(), err); err != nil || n == 0 {
		return nil, err
	}
	if shift := r.track.shift; shift != (trace.Shift{}) {
		for i := range r.batch[:n] {
			r.batch[i].Time = shift.Apply(r.batch[i].Time)
		}
	}
	// The rank ends with its first thread, or if that has no records, with the last of the others.
	if last := r.batch[n-1].Time; r.thread == 0 || !r.hasMain && (!r.hasAny || last > r.track.last) {
		r.track.last, r.hasMain, r.hasAny = last, r.thread == 0, true
	}
	return r.batch[:n], nil
}

// holdsBack keeps a Leave until time goes on, as a recorder may have written it only to end the trace.
func (r *recorder) holdsBack(e *trace.Event) bool {
	if len(r.leaving) > 0 && (e.Kind == trace.Enter || e.Time > r.leaving[0].Time) {
		for i := range r.leaving {
			r.follow(&r.leaving[i])
		}
		r.leaving = r.leaving[:0]
	}
	if e.Kind == trace.Leave {
		r.leaving = append(r.leaving, *e)
	}
	return e.Kind == trace.Leave
}

// site is the communication call that the thread is in. A record outside any is one of its own.
func (r *recorder) site(now trace.Ticks) site {
	if top := r.stack.Top(); top.communicates {
		return site{r.thread, top.talks}
	}
	return site{r.thread, now}
}

// idOf makes a record's Request a key, which is not negative.
func idOf(e *trace.Event) int64 { return int64(e.Request << 1 >> 1) }

func (r *recorder) follow(e *trace.Event) {
	switch e.Kind {
	case trace.Enter:
		r.enter(e)
	case trace.Leave:
		r.closeTo(r.stack.Depth()-r.stack.Closes(e.Region), e.Time)
	case trace.TeamBegin, trace.TeamEnd:
		if r.hasTeams {
			r.followTeam(e)
		}
	case trace.ThreadCreate, trace.ThreadBegin, trace.ThreadEnd:
		if r.hasThreads {
			r.followThread(e)
		}
	case trace.Launch:
		r.submitted.Put(idOf(e), int64(len(r.submissions)))
		r.submissions = append(r.submissions, submission{e.Time, r.thread, r.launcher()})
	case trace.WorkBegin, trace.WorkEnd:
		if r.isQueue {
			r.followWork(e)
		}
	}
}

// launcher is the call path around the calls of a GPU's runtime that the thread is in.
func (r *recorder) launcher() int64 {
	path := r.stack.Top().path
	for r.track.tree[path].Paradigm == trace.GPU {
		path = int64(r.track.tree[path].Parent)
	}
	return path
}

func (r *recorder) enter(e *trace.Event) {
	caller := r.stack.Top()
	key := caller.path<<32 | int64(e.Region)
	path := r.children.Get(key)
	if path < 0 {
		path = int64(len(r.track.tree))
		r.children.Put(key, path)
		// Only what tells regions apart, and their kind, is kept and sent back.
		region := r.trace.Region(e.Region)
		id := region.Key()
		region = trace.Region{
			Name: id.Name, File: id.File, Line: id.Line, Code: trace.Code{CallSite: region.CallSite},
			Traits: region.Traits, Paradigm: region.Paradigm, Construct: region.Construct,
		}
		r.track.tree = append(r.track.tree, result.CallPath{Parent: int(caller.path), Region: &region})
	}
	call := frame{path: path, shown: path, enter: e.Time, communicates: caller.communicates, talks: caller.talks}
	if !call.communicates && r.track.tree[path].Traits.Has(trace.Communication) {
		call.communicates, call.talks = true, e.Time
	}
	r.change(e.Time, path, enters)
	r.stack.Enter(e.Region, call)
}

// goOn opens a frame whose callees go on from another thread's call path.
func (r *recorder) goOn(at trace.Ticks, f frame) {
	f.continues = true
	r.change(at, f.shown, moves)
	r.stack.Enter(trace.NoRegion, f)
}

// followTeam lets the first thread to come to a parallel region lead it, and the rest go on from the leader's call path.
// A worker does not run the function that forked it, so it has no time there.
func (r *recorder) followTeam(e *trace.Event) {
	if e.Kind == trace.TeamEnd {
		for depth := r.stack.Depth(); depth > 0 && r.nesting > 0; depth-- {
			if r.stack.At(depth).nesting == r.nesting {
				r.closeTo(depth-1, e.Time)
			}
		}
		r.nesting = max(0, r.nesting-1)
		return
	}
	if r.nesting++; e.Tag == 1 {
		return
	}
	if bases, k := r.bases[e.Request], r.begun[e.Request]; k == len(bases) {
		r.bases[e.Request] = append(bases, r.stack.Top().path)
	} else {
		r.goOn(e.Time, frame{path: bases[k], nesting: r.nesting})
	}
	r.begun[e.Request]++
}

// followThread lets a POSIX thread go on from the caller of the call that created it.
func (r *recorder) followThread(e *trace.Event) {
	switch {
	case e.Kind == trace.ThreadCreate:
		creator := r.stack.Top()
		if !creator.continues && !creator.communicates && r.track.tree[creator.path].Construct.IsPOSIX() {
			creator = r.stack.At(r.stack.Depth() - 1)
		}
		r.creators.Put(idOf(e), creator.path)
	case r.thread == 0:
	case e.Kind == trace.ThreadBegin:
		path := max(0, r.creators.Take(idOf(e)))
		r.base = r.stack.Depth()
		r.goOn(e.Time, frame{path: path, shown: path})
	default:
		r.closeTo(r.base, e.Time)
	}
}

// followWork lets each piece of a queue's work go on from the call path of its launch.
func (r *recorder) followWork(e *trace.Event) {
	if r.launched {
		r.launches[len(r.launches)-1].Ended, r.launched = e.Time, false
	}
	if r.closeTo(0, e.Time); e.Kind == trace.WorkEnd {
		return
	}
	var by submission
	if i := r.submitted.Get(idOf(e)); i >= 0 {
		if len(r.launches) == blockRows {
			r.writeLaunches()
		}
		by, r.launched = r.submissions[i], true
		r.launches = append(r.launches, Launch{r.rank, by.thread, r.thread, by.time, e.Time, e.Time})
	}
	r.goOn(e.Time, frame{path: by.path})
}

// closeTo leaves the frames beyond a depth.
func (r *recorder) closeTo(depth int, at trace.Ticks) {
	for r.stack.Depth() > depth {
		top, step := r.stack.Top(), int64(leaves)
		if top.continues {
			step = moves
		}
		if r.change(at, r.stack.At(r.stack.Depth()-1).shown, step); top.kept != nil {
			top.kept.leave = at
		}
		r.stack.Pop()
	}
}

// change adds a row. It is called before the stack changes.
func (r *recorder) change(at trace.Ticks, path, step int64) {
	if len(r.changes) == blockRows {
		r.writeChanges()
	}
	r.changes = append(r.changes, change{at, path, step})
}

// writeChanges ends a block. The next starts with a copy of its last row, so that no span lies between two.
func (r *recorder) writeChanges() {
	last := r.changes[len(r.changes)-1]
	b := block{from: r.changes[0].Time, to: last.Time, open: r.open}
	r.note(writeBlock(r.file, &b, r.changes))
	r.track.threads[r.thread] = append(r.track.threads[r.thread], b)
	r.changes, r.open = append(r.changes[:0], last), nil
	for depth := 1; depth <= r.stack.Depth(); depth++ {
		if f := r.stack.At(depth); !f.continues {
			if f.kept == nil {
				f.kept = &openCall{enter: f.enter, path: f.path, caller: r.open}
			}
			r.open = f.kept
		}
	}
}

func (r *recorder) writeEnds(ends []messageEnd) {
	b := block{from: trace.MaxTicks, to: -trace.MaxTicks}
	for i := range ends {
		e := &ends[i]
		b.from, b.to = min(b.from, e.Started.Enter, e.Completed.Enter), max(b.to, e.Time, e.Completed.Enter)
	}
	r.note(writeBlock(r.file, &b, ends))
	r.track.ends = append(r.track.ends, b)
}

func (r *recorder) writeLaunches() {
	if len(r.launches) == 0 {
		return
	}
	b := block{from: trace.MaxTicks, to: -trace.MaxTicks}
	for _, l := range r.launches {
		b.from, b.to = min(b.from, l.Launched, l.Began), max(b.to, l.Launched, l.Ended)
	}
	r.note(writeBlock(r.file, &b, r.launches))
	r.track.launches, r.launches = append(r.track.launches, b), r.launches[:0]
}

func (r *recorder) note(err error) {
	if r.err == nil {
		r.err = err
	}
}

// within returns the range of a thread's blocks that touch a window.
func within(changes []block, w *Window) (first, end int) {
	first, _ = slices.BinarySearchFunc(changes, w.From, func(b block, at trace.Ticks) int { return int(b.to - at) })
	for end = first; end < len(changes) && changes[end].from < w.To; {
		end++
	}
	return first, end
}
