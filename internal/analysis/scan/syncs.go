package scan

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// arrival is a thread's visit to a barrier.
type arrival struct {
	// Key brings the visits to one barrier together. Those to a few others may have the same.
	Key           int64
	Fork, Barrier int64
	// Size is the number of threads in the team.
	Size int64
	// To is when the thread left, or if Interrupted is 1, when it first did something else, such as a task.
	From, To    trace.Ticks
	Interrupted int64
	// Work is what the thread did since the barrier before.
	Work   trace.Ticks
	Thread int64
	// Path goes on from the call path that forked the team, and OwnPath is where the thread's time is.
	Path, OwnPath analysis.LocalPath
}

// lockUse is a thread's asking for a lock From one time and getting it at another, or its releasing one.
type lockUse struct {
	// Key holds the lock, and under it the number of the acquisition.
	Key      int64
	From, To trace.Ticks
	Thread   int64
	Path     analysis.LocalPath
	Metric   metric.ID
}

// released is the Metric of a release.
const released = metric.None

var waitMetrics = [...]metric.ID{
	trace.ImplicitBarrier: metric.WaitImplicitBarrier, trace.ExplicitBarrier: metric.WaitExplicitBarrier,
	trace.Critical: metric.WaitCritical, trace.LockCall: metric.WaitLock,
}

// syncLog collects a rank's barriers and locks, and then finds the waiting in them.
type syncLog struct {
	*teamScanner
	arrivals *table.Sorter[arrival]
	locks    *table.Sorter[lockUse]
	sameKey  []arrival
}

func newSyncLog(ws *table.Workspace, s *teamScanner) *syncLog {
	return &syncLog{teamScanner: s, arrivals: table.NewSorter[arrival](ws), locks: table.NewSorter[lockUse](ws)}
}

func (l *syncLog) addArrival(a *arrival) {
	a.Key = a.Fork<<24 + a.Barrier
	*l.arrivals.Add() = *a
}

func (l *syncLog) addLockUse(e *trace.Event, use lockUse) {
	use.Key = int64(e.Request<<32 | uint64(e.Tag))
	*l.locks.Add() = use
}

// settle charges the waits, and as overhead the rest of the time in their constructs.
func (l *syncLog) settle() {
	l.arrivals.Drain(func(a *arrival) {
		if len(l.sameKey) > 0 && l.sameKey[0].Key != a.Key {
			l.settleSameKey()
		}
		l.sameKey = append(l.sameKey, *a)
	})
	l.settleSameKey()

	// A nested lock is released several times under one number, and the last counts.
	var previous, latest lockUse
	l.locks.Drain(func(use *lockUse) {
		if latest.Key != use.Key {
			previous, latest = latest, lockUse{Key: use.Key}
		}
		if use.Metric == released {
			latest = *use
			return
		}
		free := use.From
		if previous.Metric == released && previous.Key == use.Key-1 {
			free = min(max(free, previous.To), use.To)
		}
		l.charge(use.Thread, use.Path, use.Metric, l.thread.scope.Overlap(use.From, free))
		l.charge(use.Thread, use.Path, metric.ThreadOverhead, l.run.Overlap(free, use.To))
	})
}

func (l *syncLog) settleSameKey() {
	rest := l.sameKey
	slices.SortStableFunc(rest, func(a, b arrival) int { return cmp.Compare(a.Fork, b.Fork) })
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && rest[n].Fork == rest[0].Fork {
			n++
		}
		// With a member missing, nobody knows when the last came.
		if int64(n) == rest[0].Size {
			l.settleBarrier(rest[:n])
		}
		rest = rest[n:]
	}
	l.sameKey = l.sameKey[:0]
}

func (l *syncLog) settleBarrier(team []arrival) {
	last, busiest, interrupted := &team[0], &team[0], false
	for i := range team {
		if team[i].From > last.From {
			last = &team[i]
		}
		if team[i].Work > busiest.Work {
			busiest = &team[i]
		}
		interrupted = interrupted || team[i].Interrupted != 0
	}
	var waited, spared float64
	for i := range team {
		a := &team[i]
		stop := min(a.To, last.From)
		l.charge(a.Thread, a.Path, waitMetrics[l.regionAt(a.OwnPath).Construct], l.thread.scope.Overlap(a.From, stop))
		waited, spared = waited+float64(stop-a.From), spared+float64(busiest.Work-a.Work)
		// Where tasks are run, the rest of the barrier may be spent waiting for them.
		if !interrupted {
			l.charge(a.Thread, a.Path, metric.ThreadOverhead, l.run.Overlap(stop, a.To))
			stop = a.To
		}
		l.facts.Explained += l.recorded(a.OwnPath, a.From, stop)
	}
	imbalance := trace.Ticks(min(waited, spared) / float64(len(team)))
	l.charge(busiest.Thread, busiest.Path, metric.ThreadImbalance, l.run.Overlap(last.From-imbalance, last.From))
}
