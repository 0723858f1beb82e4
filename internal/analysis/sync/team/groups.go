package team

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// arrival is a lane's operation in a group, or at a lock. Its call lasts for as long as the lane may have waited.
type arrival struct {
	// Group holds the parallel region and under it the group, or the lock and under it the number of the acquisition.
	Group  int64
	Record analysis.RecordKey
	Kind   int64
	analysis.Call
	Path       analysis.LocalPath
	Team, Size int64
	// Work is what the lane did since the barrier before.
	Work trace.Ticks
}

func (a *arrival) is(kind trace.Kind) bool { return a.Kind == int64(kind) }

var waitMetrics = [...]metric.ID{
	trace.ImplicitBarrier: metric.WaitImplicitBarrier, trace.ExplicitBarrier: metric.WaitExplicitBarrier,
	trace.Critical: metric.WaitCritical, trace.LockCall: metric.WaitLock,
}

func (u *unit) Operation(r *scan.Record, key analysis.RecordKey) {
	sorter := u.arrivals
	if r.Kind == trace.Acquire || r.Kind == trace.Release {
		sorter = u.locks
	}
	*sorter.Add() = arrival{int64(r.Request), key, int64(r.Kind), r.Call, analysis.LocalPath(r.Path), int64(r.Peer), r.Bytes, trace.Ticks(r.Received)}
}

// settle finds the rank's dependencies and waits.
func (u *unit) settle() {
	u.arrivals.Drain(func(a *arrival) {
		if len(u.group) > 0 && u.group[0].Group != a.Group {
			u.settleGroup()
		}
		u.group = append(u.group, *a)
	})
	u.settleGroup()

	// A nested lock is released several times under one number, and the last counts.
	var before, release arrival
	u.locks.Drain(func(a *arrival) {
		if release.Group != a.Group {
			before, release = release, arrival{Group: a.Group}
		}
		if a.is(trace.Release) {
			release = *a
			return
		}
		free := a.Enter
		if before.is(trace.Release) && before.Group == a.Group-1 && before.Record.Lane() != a.Record.Lane() {
			free = u.handOver(&before, a)
		}
		before = arrival{}
		u.charge(a.Record.Lane(), a.Path, metric.ThreadOverhead, u.run.Overlap(free, a.Leave()))
	})
}

func (u *unit) settleGroup() {
	group := u.group
	if u.group = u.group[:0]; len(group) < 2 {
		return
	}
	switch group[0].Group & (1<<32 - 1) {
	case forkGroup:
		u.settleFork(group)
	case joinGroup:
		u.settleJoin(group)
	default:
		// With a member missing, nobody knows when the last came.
		if int64(len(group)) == group[0].Size {
			u.settleBarrier(group)
		}
	}
}

// latest is the last to come among the arrivals of a kind, and of those the one on the lowest lane.
func latest(group []arrival, kind trace.Kind) (last *arrival) {
	for i := range group {
		if a := &group[i]; a.is(kind) && (last == nil || a.Enter > last.Enter || a.Enter == last.Enter && a.Record < last.Record) {
			last = a
		}
	}
	return last
}

// depend gives an arrival its part in the node that is named after the cause.
func (u *unit) depend(a, cause *arrival, contributors, readers int) {
	u.Depend(a.Record, cause.Record, analysis.Role(0).With(contributors, readers)).Ready = cause.Enter - a.Enter
}

// meet has an arrival wait for a cause, and returns when it could go on.
func (u *unit) meet(a, cause *arrival, m metric.ID, party analysis.Party, flags analysis.PointFlags) trace.Ticks {
	stop := max(a.Enter, min(cause.Enter, a.Leave()))
	u.Meet(&analysis.Meeting{
		Own:   analysis.Site{Record: a.Record, Row: a.Row, Enter: a.Enter, Skip: stop - a.Enter},
		Cause: analysis.Site{Record: cause.Record, Row: cause.Row, Enter: cause.Enter},
		Start: a.Enter, Stop: stop, Metric: m, Path: u.Paths.ID(a.Path), Party: party, Flags: flags,
	})
	return stop
}

func (u *unit) settleFork(group []arrival) {
	leader := latest(group, trace.Fork)
	for i := 0; i < len(group) && leader != nil; i++ {
		if a := &group[i]; a == leader {
			u.depend(a, leader, 1, 0)
			u.meet(a, leader, metric.None, partyOf(a.Team), analysis.Forks)
		} else {
			u.depend(a, leader, 0, len(group)-1)
			u.meet(a, leader, metric.None, partyOf(a.Team), analysis.Begins|analysis.Inherits)
		}
	}
}

func (u *unit) settleJoin(group []arrival) {
	last := latest(group, trace.TeamEnd)
	for i := range group {
		if a := &group[i]; a.is(trace.Join) {
			u.depend(a, last, 0, 1)
			u.meet(a, last, metric.None, partyOf(a.Team), analysis.Joins)
		} else {
			u.depend(a, last, len(group)-1, 0)
			u.meet(a, a, metric.None, partyOf(a.Team), 0)
		}
	}
}

// settleBarrier also charges the time after the last arrival as overhead, and finds what equal work would save.
func (u *unit) settleBarrier(group []arrival) {
	last, busiest := latest(group, trace.Leave), &group[0]
	for i := range group {
		if a := &group[i]; a.Work > busiest.Work || a.Work == busiest.Work && a.Record < busiest.Record {
			busiest = a
		}
	}
	var waited, spared float64
	for i := range group {
		a := &group[i]
		u.depend(a, last, len(group), len(group))
		stop := u.meet(a, last, waitMetrics[u.Paths.Region(a.Path).Construct], partyOf(a.Team), 0)
		waited, spared = waited+float64(stop-a.Enter), spared+float64(busiest.Work-a.Work)
		u.charge(a.Record.Lane(), a.Path, metric.ThreadOverhead, u.run.Overlap(stop, a.Leave()))
		u.infos.Explained += u.recorded(a.Path, a.Enter, a.Leave())
	}
	imbalance := trace.Ticks(min(waited, spared) / float64(len(group)))
	u.charge(busiest.Record.Lane(), busiest.Path, metric.ThreadImbalance, u.run.Overlap(last.Enter-imbalance, last.Enter))
}

// handOver passes a lock from one lane to another, and returns when that could go on.
func (u *unit) handOver(release, acquire *arrival) trace.Ticks {
	u.depend(release, release, 1, 0)
	u.depend(acquire, release, 0, 1)
	if min(release.Enter, acquire.Leave()) <= acquire.Enter {
		return acquire.Enter
	}
	return u.meet(acquire, release, waitMetrics[u.Paths.Region(acquire.Path).Construct], analysis.Pair, 0)
}
