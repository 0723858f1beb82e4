// Package queue is the unit of GPUs' streams and other queues of work, as docs/gpu.md defines it.
//
// The lanes come one after another, the host's first. Each leaves sites, at which dependencies may start or end.
// Once all are read, the host's calls are played in the order of time to find what each site needs.
package queue

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// The times, in seconds, that the rules go by.
const (
	// latency is the most that work takes to start, or a call to return, once it can.
	latency = 30e-6
	// longCall is the length from which any call of a GPU's runtime may have blocked.
	longCall = 100e-6
)

// Kind is what the scan does with queues. A trace without any is spared the cost.
var Kind = scan.Kind{Writes: table.Topics{analysis.Chains, analysis.ChainThreads, analysis.Overlapped}, New: func(e *scan.Env) scan.Unit {
	s := e.Shard
	if !slices.ContainsFunc(s.Defs.Processes, func(p trace.Process) bool { return len(p.Queues) > 0 }) {
		return nil
	}
	ticks := func(seconds float64) trace.Ticks { return trace.Ticks(seconds * float64(s.Defs.TicksPerSecond)) }
	return &unit{
		Env: e, latency: ticks(latency), longCall: ticks(longCall), chain: newChain(s),
		sites: table.NewSpill[site](s.WS), works: table.NewSpill[work](s.WS), calls: table.NewSpill[call](s.WS),
		edges: table.NewSpill[edge](s.WS), byTime: table.NewSorter[timed](s.WS), changes: table.NewSorter[change](s.WS),
		marks: table.NewSpill[int64](s.WS), ends: table.NewSpill[timed](s.WS), byEnd: table.NewSorter[timed](s.WS),
	}
}}

type unit struct {
	*scan.Env
	latency, longCall trace.Ticks

	sites *table.Spill[site]
	// works holds each queue's in order, one queue after another.
	works *table.Spill[work]
	calls *table.Spill[call]
	edges *table.Spill[edge]
	// marks holds the works that each record of an event marks, followed by none.
	marks *table.Spill[int64]
	// ends has the works of all streams by their ends, which byEnd sorts.
	ends  *table.Spill[timed]
	byEnd *table.Sorter[timed]
	// launches takes a launch's id to its place in calls.
	launches flatmap.Map
	// queues is indexed by thread, and has an entry for the host's threads too.
	queues  []queue
	byTime  *table.Sorter[timed]
	changes *table.Sorter[change]
	chain   chain
	laneState
	submissions
}

// laneState is the part of a unit that starts afresh with each lane.
type laneState struct {
	watched bool
	// path is the lane's before the event at hand.
	path analysis.LocalPath
	open openCall
	// running is the work in progress, or none. base is the depth of the stack below it, and idle when the last ended.
	running int64
	base    int
	idle    trace.Ticks
	// talks is when the lane entered the communication call that it is in.
	talks trace.Ticks
}

// none stands for a site, a work or a call that is absent.
const none = -1

// site is a place on a lane that others may need, or that may need others. Its call lasts for as long as the lane may have waited.
type site struct {
	analysis.Call
	Thread int64
	Path   analysis.LocalPath
	// Signal is when it lets its Readers go on. Needs counts the sites that it reads, and Cause is the last of those to signal.
	Signal                trace.Ticks
	Readers, Needs, Cause int64
	// Key is that of its first operation, and Keyed counts them. Kept is 1 if it has one even without a dependency.
	Key         analysis.RecordKey
	Keyed, Kept int64
	// Queued is 1 at the start of a collective that follows an overlapped one.
	Queued int64
}

// activity is what a GPU does, in the order in which one hides another.
type activity int64

const (
	computing activity = iota
	communicating
	copying
	// hostCommunicating is the main lane's time in a library of communication.
	hostCommunicating
	activities
)

// work is a kernel, a copy or another piece of a queue's work.
type work struct {
	Start, Stop trace.Ticks
	Thread      int64
	Activity    activity
	Path        analysis.LocalPath
	// Begin and End are its sites. Launch is its place in calls, and Sibling the next work of that.
	Begin, End, Launch, Sibling int64
	// Comm is that of a collective, or none. Overlapped is 1 for one of analysis.Overlapped.
	Comm, Overlapped int64
}

// call is an event of the host's that concerns the queues. One of the kind Leave is a call that has returned after a long time.
type call struct {
	Time, Returns trace.Ticks
	Kind          trace.Kind
	Cover         trace.Cover
	Stream        int32
	Request       uint64
	// Site is a launch's own, and Waits that of the call in which the host may have blocked.
	Site, Waits int64
	// Path is the one that a launch's work goes on from. First and Last are the ends of its list of works.
	Path        analysis.LocalPath
	First, Last int64
}

// openCall is the call of the runtime that the lane is in. It is absent while depth is 0.
type openCall struct {
	depth int
	enter trace.Ticks
	row   int64
	path  analysis.LocalPath
	// first is the length that calls had at its start.
	first        int64
	synchronises bool
}

func (u *unit) addSite(at trace.Ticks, c analysis.Call, path analysis.LocalPath) int64 {
	number := u.sites.Len()
	*u.sites.Add() = site{Call: c, Thread: u.Thread, Path: path, Signal: c.Enter, Cause: none}
	u.AddOperation(trace.Mark, at, c, path).Request = uint64(number)
	return number
}

func (u *unit) addCall(e *trace.Event) *call {
	*u.byTime.Add() = timed{e.Time, u.calls.Len()}
	c := u.calls.Add()
	*c = call{Time: e.Time, Returns: e.Time, Kind: e.Kind, Cover: e.Tag, Stream: e.Peer, Request: e.Request, Site: none, Waits: none, First: none, Last: none}
	return c
}

// timed is a place in a list, for sorting by time.
type timed struct {
	Time  trace.Ticks
	Index int64
}

func (u *unit) Before(e *trace.Event) {
	if u.Taken == 0 {
		u.startLane()
	}
	if !u.watched {
		return
	}
	switch e.Kind {
	case trace.Launch:
		u.launch(e)
	case trace.Synchronise:
		if u.open.depth == 0 {
			u.enterCall(e.Time)
		}
		u.open.synchronises = true
		u.addCall(e)
	case trace.RecordEvent, trace.StreamWait, trace.JoinCommunication:
		u.addCall(e)
	case trace.WorkBegin:
		u.beginWork(e)
	case trace.WorkEnd:
		u.endWork(e.Time)
	case trace.CollectiveEnd:
		if u.running != none {
			u.works.Edit(u.running).Comm = int64(e.Comm)
		}
	default:
	}
}

func (u *unit) startLane() {
	process := &u.Shard.Defs.Processes[u.Rank]
	u.laneState = laneState{watched: len(process.Queues) > 0, running: none, idle: u.Began}
	if !u.watched {
		return
	}
	for len(u.queues) < process.Threads {
		u.queues = append(u.queues, queue{Queue: process.Queue(len(u.queues)), submitted: none, joined: none})
	}
	q := &u.queues[u.Thread]
	q.first, q.end = u.works.Len(), u.works.Len()
	u.chain.startLane(u.Thread, u.Began)
}

func (u *unit) launch(e *trace.Event) {
	if u.open.depth > 0 {
		u.open.enter = e.Time
	}
	u.launches.Put(int64(e.Request<<1>>1), u.calls.Len())
	at := u.addSite(e.Time, analysis.Call{Enter: e.Time, Row: u.Row()}, u.Path)
	c := u.addCall(e)
	// The work goes on from the call path around the runtime's calls.
	c.Site, c.Path = at, u.Path
	for u.Paths.Region(c.Path).Paradigm == trace.GPU {
		c.Path = u.Paths.Parent(c.Path)
	}
}

// beginWork has the lane idle until now, and then go on from the call path that launched the work.
func (u *unit) beginWork(e *trace.Event) {
	if u.queues[u.Thread].Queue == nil {
		return
	}
	u.endWork(e.Time)
	w := work{Start: e.Time, Thread: u.Thread, Launch: none, Sibling: none, Comm: none}
	u.running, u.base = u.works.Len(), u.Depth()
	if e.Request != 0 {
		w.Launch = u.launches.Get(int64(e.Request << 1 >> 1))
	}
	w.Begin = u.addSite(e.Time, analysis.Call{Enter: u.idle, Length: e.Time - u.idle, Row: u.Row()}, u.Path)
	if w.Launch >= 0 {
		launch := u.calls.Edit(w.Launch)
		if launch.First == none {
			launch.First = u.running
		} else {
			u.works.Edit(launch.Last).Sibling = u.running
		}
		launch.Last, w.Path = u.running, launch.Path
	}
	*u.works.Add() = w
	u.Continue(e.Time, w.Path)
}

func (u *unit) endWork(at trace.Ticks) {
	if u.running == none {
		return
	}
	u.leaveCall(at)
	u.CloseTo(u.base, at)
	end := u.addSite(at, analysis.Call{Enter: at, Row: u.Row()}, u.Path)
	w := u.works.Edit(u.running)
	w.Stop, w.End = at, end
	u.running, u.idle, u.queues[u.Thread].end = none, at, u.works.Len()
}

func (u *unit) After(e *trace.Event) {
	if !u.watched || u.Path == u.path {
		return
	}
	region, from := u.Paths.Region(u.Path), u.path
	u.path = u.Path
	u.chain.follow(e.Time, u.Path)
	if u.Depth() < u.open.depth {
		u.leaveCall(e.Time)
	}
	if e.Kind == trace.Enter && region.Paradigm == trace.GPU && !u.open.synchronises {
		u.enterCall(e.Time)
	}
	if e.Kind == trace.Enter && u.running != none && u.Depth() == u.base+2 && u.queues[u.Thread].isStream() {
		w := u.works.Edit(u.running)
		w.Path, w.Activity = u.Path, activityOf(region)
	}
	if talks := u.Paths.Communicates(u.Path); talks != u.Paths.Communicates(from) {
		u.communicate(e.Time, talks)
	}
}

func activityOf(region *trace.Region) activity {
	switch {
	case region.Traits.Has(trace.Communication):
		return communicating
	case region.Paradigm == trace.Copy:
		return copying
	}
	return computing
}

// communicate follows the lane into a communication call, or out of one.
func (u *unit) communicate(at trace.Ticks, enters bool) {
	switch {
	case enters && (u.Thread == 0 || u.queues[u.Thread].Queue != nil && !u.queues[u.Thread].isStream()):
		u.talks = at
		u.chain.restart(at, u.Thread)
	case !enters && u.Thread == 0 && at > u.talks:
		u.addActivity(u.talks, at, &work{Activity: hostCommunicating})
	}
}

func (u *unit) enterCall(at trace.Ticks) {
	u.open = openCall{depth: u.Depth(), enter: at, row: u.Row(), path: u.Path, first: u.calls.Len()}
}

func (u *unit) leaveCall(at trace.Ticks) {
	open, waits := u.open, int64(none)
	if u.open = (openCall{}); open.depth == 0 {
		return
	}
	if long := at-open.enter > u.longCall && !u.Paths.Region(open.path).Construct.NeverBlocks(); long || open.synchronises {
		if waits = u.addSite(at, analysis.Call{Enter: open.enter, Length: at - open.enter, Row: open.row}, open.path); long {
			u.addCall(&trace.Event{Time: open.enter, Kind: trace.Leave})
		}
	}
	for i := open.first; i < u.calls.Len(); i++ {
		c := u.calls.Edit(i)
		c.Returns, c.Waits = at, waits
	}
}

func (u *unit) EndLane() {
	if u.watched {
		u.leaveCall(u.Latest())
		u.endWork(u.Latest())
		u.chain.endLane(u.Thread)
	}
}

// EndLanes finds all that the rank's operations depend on.
func (u *unit) EndLanes() {
	if len(u.queues) == 0 {
		return
	}
	u.endRun()
	u.play()
	u.explainStalls()
	u.findWaits()
	u.restartAtKernels()
	u.chain.write(u.Rank, u.Info.First, u.Info.End)
	u.account()
}

// Copies gives a site an operation for each site that it needs, or else one for all that need it.
func (u *unit) Copies(r *scan.Record) int64 {
	s := u.sites.At(int64(r.Request))
	return max(s.Needs, min(1, s.Readers), s.Kept)
}

func (u *unit) Operation(r *scan.Record, key analysis.RecordKey) {
	s := u.sites.Edit(int64(r.Request))
	if s.Keyed++; s.Keyed == 1 {
		s.Key = key
	}
}

func (u *unit) EndRank() {
	u.record()
	u.sites.Reset()
	u.works.Reset()
	u.calls.Reset()
	u.edges.Reset()
	u.marks.Reset()
	u.ends.Reset()
	u.launches.Clear()
	u.queues = u.queues[:0]
}
