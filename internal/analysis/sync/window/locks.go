package window

import (
	"cmp"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// release is an unlock of one target's part of a window, or of all.
type release struct {
	site
	target trace.Rank
	// turn is the epoch's place in the order in which the locks passed.
	turn int
}

// releases keeps the latest unlock of each class on each target.
type releases struct {
	byClass map[releaseClass]release
	turns   int
}

type releaseClass struct {
	// target is a rank, trace.NoRank for locks on all, or anyTarget.
	target trace.Rank
	role   role
}

const anyTarget trace.Rank = -2

func (rs *releases) add(e *epoch) {
	if rs.turns++; rs.byClass == nil {
		rs.byClass = map[releaseClass]release{}
	}
	for _, class := range []releaseClass{{e.Peer, e.Role}, {anyTarget, e.Role}} {
		if last, known := rs.byClass[class]; !known || e.Done.Enter >= last.Enter {
			rs.byClass[class] = release{e.Done, e.Peer, rs.turns}
		}
	}
}

// latest is the last unlock of those that keep an epoch out.
func (rs *releases) latest(e *epoch) (last release, found bool) {
	for _, class := range conflicts(e) {
		if r, known := rs.byClass[class]; known && (!found || cmp.Or(cmp.Compare(r.Enter, last.Enter), r.turn-last.turn) > 0) {
			last, found = r, true
		}
	}
	return last, found
}

// conflicts lists the classes of the locks that keep an epoch out.
func conflicts(e *epoch) []releaseClass {
	switch {
	case e.Role == exclusiveLock:
		return []releaseClass{{e.Peer, exclusiveLock}, {e.Peer, sharedLock}, {trace.NoRank, sharedLock}}
	case e.Peer == trace.NoRank:
		return []releaseClass{{anyTarget, exclusiveLock}}
	}
	return []releaseClass{{e.Peer, exclusiveLock}}
}

func granted(e *epoch) int64 { return int64(e.Open.Leave()) }

// held is a time at which an epoch had its lock, however late the library takes locks.
func held(e *epoch) int64 {
	if e.Flushed != 0 {
		return int64(e.Close.Enter)
	}
	return int64(e.Close.Leave())
}

// isLazy reports whether a call to lock has returned while another rank kept it out. MPI allows that, and the wait then comes later.
func (p *pairer) isLazy() (lazy bool) {
	earlier := releases{}
	p.inOrder(granted, func(e *epoch) {
		if last, found := earlier.latest(e); found && last.Enter > e.Open.Leave() {
			lazy = true
		}
		earlier.add(e)
	})
	return lazy
}

// pairLocks takes a window's epochs in the order in which they got their locks. Each waited for the latest
// conflicting unlock, if that began during one of its calls. One that did not wait depends on nothing, as it could have come first.
func (p *pairer) pairLocks() {
	p.sortByRank()
	order, earlier := granted, releases{}
	if p.isLazy() {
		order = held
	}
	p.inOrder(order, func(e *epoch) {
		var reader *site
		if cause, found := earlier.latest(e); found {
			if waiter := e.waiter(cause.Enter); waiter != nil && waiter.Enter < cause.Enter {
				reader = waiter
				p.waits(reader, &cause.site, metric.WaitWindowLock, max(e.Peer, cause.target))
			}
		}
		// One that got its lock only in unlocking passed it on at once, so the next waited for the same cause.
		if reader != &e.Close {
			earlier.add(e)
		}
	})
}
