// Package window is the unit of one-sided communication, as docs/metrics.md defines it. Fences are collectives.
//
// The scan boils each epoch down to one row. Pair matches those of origins and targets, and finds who held a lock
// that another wanted. Of the long calls that this leaves unexplained, Progress finds those that needed their target in MPI.
package window

import (
	"cmp"

	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Kind is what the scan does with one-sided calls.
var Kind = scan.Kind{
	Writes: table.Topics{activeEpochs, lockEpochs, stalls, gaps},
	New: func(e *scan.Env) scan.Unit {
		trace.WithWindows(e.Reader)
		const longSeconds = 100e-6
		s := e.Shard
		return &unit{
			Env: e, long: max(1, trace.Ticks(longSeconds*float64(s.Defs.TicksPerSecond))),
			active: activeEpochs.BucketMailer(s.Out, s.Index), locks: lockEpochs.BucketMailer(s.Out, s.Index),
			stalls: stalls.BucketMailer(s.Out, s.Index), gaps: gaps.Writer(s.Out, s.ToSelf()),
			open: map[epochID]*epoch{}, counts: map[epochID]int64{}, reached: map[place]bool{}, lastFlush: -trace.MaxTicks,
		}
	},
}

// The tables of the kind.
const (
	// activeEpochs and stalls are mailed to the target's shard, and lockEpochs to one shard for each window.
	activeEpochs table.Topic[epoch] = "active epochs"
	lockEpochs   table.Topic[epoch] = "lock epochs"
	stalls       table.Topic[stall] = "stalls"
	// gaps is by rank, in the order of their ends.
	gaps table.Topic[gap] = "gaps"
)

// site is an operation with its call. It is absent while Record is analysis.NoNode.
type site struct {
	Record analysis.RecordKey
	analysis.Call
}

var absent = site{Record: analysis.NoNode}

// epoch is the time for which one rank has, or grants, access to another's window.
type epoch struct {
	// Key is the window, and for an active epoch also the target.
	Key  int64
	Role role
	// Peer is the other rank, or trace.NoRank for a lock on all. Number counts the active epochs with it.
	Peer   trace.Rank
	Number int64
	// Open, Middle and Close may wait. Middle is the longest of the long transfers and flushes, and Done is Close as a cause.
	// Returned is the end of a long Close that completes an access.
	Open, Middle, Close, Done, Returned site
	// Flushed is 1 if a flush lies in the epoch.
	Flushed int64
}

// waiter is the first call of an epoch that had not returned at a time, or nil.
func (e *epoch) waiter(at trace.Ticks) *site {
	for _, s := range []*site{&e.Open, &e.Middle, &e.Close} {
		if s.Record != analysis.NoNode && s.Leave() >= at {
			return s
		}
	}
	return nil
}

type role int64

const (
	exposure role = iota
	access
	sharedLock
	exclusiveLock
)

// place is a rank's part of a window.
type place struct {
	window trace.CommID
	rank   trace.Rank
}

// epochID has sharedLock for any lock.
type epochID struct {
	place
	role role
}

// A step is what an operation is to its epoch.
type step int64

const (
	opens step = iota
	continues
	closes
	ends
	returns
	mayStall
	endsGap
)

type unit struct {
	*scan.Env
	// long is the least time in a transfer or a flush, or outside MPI, that is looked at.
	long          trace.Ticks
	active, locks *table.Mailer[epoch]
	stalls        *table.Mailer[stall]
	gaps          *table.Writer[gap]

	// recent lists the targets of the latest run of transfers that no flush interrupts, and reached is the same as a set.
	recent  []place
	reached map[place]bool
	// flushed is set if a flush has followed them, and lastFlush is when the latest began.
	flushed   bool
	lastFlush trace.Ticks
	// completed lists the targets of the long call that has just completed an access.
	completed []place

	open    map[epochID]*epoch
	counts  map[epochID]int64
	hasGaps bool
}

func (u *unit) LongGap() trace.Ticks {
	if !u.Shard.Defs.HasWindows {
		return trace.MaxTicks
	}
	return u.long
}

func (u *unit) Resumes(since, at trace.Ticks) {
	r := u.AddOperation(trace.Mark, at, analysis.Call{Enter: at, Row: u.Row()}, u.Path)
	r.Bytes, r.OtherEnd = int64(endsGap), since
}

func (u *unit) add(call analysis.Call, what step, at place, as role) {
	r := u.AddToCall(call.Leave())
	r.Bytes, r.Received, r.Peer, r.Channel = int64(what), int64(as), int32(at.rank), analysis.ChannelOf(at.window, 0)
	r.OtherEnd = u.lastFlush
}

// needs notes a call that may not return without its target.
func (u *unit) needs(call analysis.Call, target place) {
	if call.Length >= u.long && target.rank != u.Rank && target.rank != trace.NoRank {
		u.add(call, mayStall, target, 0)
	}
}

// reaches does so for a transfer or a flush, in which an epoch may also wait to begin. That comes first, and so wins a tie.
func (u *unit) reaches(call analysis.Call, targets ...place) {
	if call.Length < u.long {
		return
	}
	for _, target := range targets {
		u.add(call, continues, target, 0)
	}
	for _, target := range targets {
		u.needs(call, target)
	}
}

func (u *unit) Returns(call analysis.Call, part trace.WindowCall, events []trace.Event) {
	switch {
	case part == trace.WindowFence && !u.Shard.Defs.HasWindows:
		u.AddFence(call.Leave())
	case part == trace.WindowFlush:
		u.flushed, u.lastFlush = true, call.Enter
		u.reaches(call, u.recent...)
	}
	for i := range events {
		switch e, at := &events[i], (place{events[i].Comm, trace.Rank(events[i].Peer)}); {
		case e.Comm == trace.NoComm:
		case e.Kind == trace.WindowLock:
			u.add(call, opens, at, sharedLock+role(min(e.Tag, trace.Exclusive)))
			u.needs(call, at)
		case e.Kind == trace.WindowUnlock:
			u.unlock(call, at)
		case at.rank == trace.NoRank:
		case e.Kind == trace.WindowTransfer:
			u.transfer(call, at)
		default:
			u.synchronise(call, part, at)
		}
	}
}

func (u *unit) transfer(call analysis.Call, target place) {
	if u.flushed {
		u.forget()
	}
	if !u.reached[target] {
		u.reached[target], u.recent = true, append(u.recent, target)
	}
	u.reaches(call, target)
}

func (u *unit) forget() {
	for _, target := range u.recent {
		delete(u.reached, target)
	}
	u.recent, u.flushed = u.recent[:0], false
}

func (u *unit) unlock(call analysis.Call, at place) {
	u.add(call, closes, at, sharedLock)
	u.needs(call, at)
	for i := 0; i < len(u.recent) && at.rank == trace.NoRank; i++ {
		if u.recent[i].window == at.window {
			u.needs(call, u.recent[i])
		}
	}
}

func (u *unit) synchronise(call analysis.Call, part trace.WindowCall, peer place) {
	switch part {
	case trace.WindowPost:
		u.add(call, opens, peer, exposure)
	case trace.WindowWait:
		u.add(call, closes, peer, exposure)
	case trace.WindowStart:
		u.add(call, opens, peer, access)
	case trace.WindowComplete:
		u.add(call, ends, peer, access)
		u.add(call, closes, peer, access)
		if u.needs(call, peer); call.Length >= u.long {
			u.completed = append(u.completed, peer)
		}
	default:
	}
}

func (u *unit) Returned(at trace.Ticks) {
	for _, peer := range u.completed {
		r := u.AddOperation(trace.Mark, at, analysis.Call{Enter: at, Row: u.Row()}, u.Path)
		r.Bytes, r.Received, r.Peer, r.Channel = int64(returns), int64(access), int32(peer.rank), analysis.ChannelOf(peer.window, 0)
	}
	u.completed = u.completed[:0]
}

func (u *unit) Operation(r *scan.Record, key analysis.RecordKey) {
	at, as := site{key, r.Call}, role(r.Received)
	id := epochID{place{r.Channel.Comm(), trace.Rank(r.Peer)}, min(as, sharedLock)}
	switch what := step(r.Bytes); what {
	case endsGap:
		if !u.hasGaps {
			u.hasGaps = true
			u.gaps.Start(int64(u.Rank))
		}
		*u.gaps.Add() = gap{at.Enter, r.OtherEnd, key, at.Row}
	case mayStall:
		*u.stalls.Add(u.Shard.Bucket(u.Shard.Lanes.Main(id.rank))) = stall{id.rank, at, u.Paths.ID(analysis.LocalPath(r.Path))}
	case opens:
		u.open[id] = &epoch{Role: as, Peer: id.rank, Open: at, Middle: absent, Done: absent, Returned: absent}
	case continues:
		if e := cmp.Or(u.open[epochID{id.place, access}], u.open[epochID{id.place, sharedLock}], u.open[epochID{place{id.window, trace.NoRank}, sharedLock}]); e != nil && at.Length > e.Middle.Length {
			e.Middle = at
		}
	default:
		if e := u.open[id]; e != nil && u.end(e, what, at, r.OtherEnd) {
			delete(u.open, id)
			u.mail(id, e)
		}
	}
}

// end takes a step of an epoch's last call, and reports whether that was the last.
func (u *unit) end(e *epoch, what step, at site, lastFlush trace.Ticks) bool {
	switch what {
	case ends:
		e.Done = at
		return false
	case returns:
		e.Returned = at
		return true
	}
	if e.Close = at; lastFlush >= e.Open.Leave() {
		e.Flushed = 1
	}
	return e.Role != access || at.Length < u.long
}

func (u *unit) mail(id epochID, e *epoch) {
	if id.role == sharedLock {
		e.Key, e.Done = int64(id.window), e.Close
		*u.locks.Add(analysis.FirstInstance(id.window, false, trace.Fence).Bucket(u.Shard.Layout)) = *e
		return
	}
	target := id.rank
	if id.role == exposure {
		target = u.Rank
	}
	e.Key, e.Number = int64(id.window)*trace.MaxRanks+int64(target), u.counts[id]
	u.counts[id]++
	*u.active.Add(u.Shard.Bucket(u.Shard.Lanes.Main(target))) = *e
}

func (u *unit) EndRank() {
	u.forget()
	clear(u.open)
	clear(u.counts)
	u.hasGaps, u.lastFlush = false, -trace.MaxTicks
}
