package conformance

import (
	"cmp"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// This file has one-sided communication, apart from fences with records, which are collectives.

var windowIDs = []metric.ID{metric.WaitFence, metric.LatePost, metric.EarlyWait, metric.WaitWindowLock, metric.WaitProgress}

// An epoch is one rank's exposure of a window to a peer, its access to the peer's, or its lock.
type epoch struct {
	// middle is in its longest long transfer or flush, or nil.
	open, middle, close *record
	flushed             bool
}

func (e *epoch) rank() int { return e.open.thread.rank }

// waiter is in the first of its calls that had not returned at a time, or nil.
func (e *epoch) waiter(at trace.Ticks) *record {
	for _, rec := range []*record{e.open, e.middle, e.close} {
		if rec != nil && rec.call.leave >= at {
			return rec
		}
	}
	return nil
}

// A need is a long call that may not have returned without a target.
type need struct {
	at     *record
	target int32
}

type windowUse struct {
	*reference
	long                       trace.Ticks
	exposures, accesses, locks []*epoch
	needs                      []need
	candidates                 map[*call][]*wait
	// explained has the targets on whose window a call waited for a post or an unlock.
	explained map[*call][]int32
}

func (r *reference) windowWaits(held heldWaits) {
	if r.classic || !r.defs.HasWindows {
		return
	}
	w := &windowUse{reference: r, long: trace.Ticks(r.defs.TicksPerSecond / 10000), candidates: map[*call][]*wait{}, explained: map[*call][]int32{}}
	for _, p := range r.ranks {
		w.findEpochs(p)
	}
	w.pairEpochs()
	for comm := range r.defs.Comms {
		w.passLocks(filter(w.locks, func(e *epoch) bool { return e.open.Comm == trace.CommID(comm) }))
	}
	w.awaitProgress()
	for c, waits := range w.candidates {
		if longest := longest(waits); longest != nil {
			held.byCall[c] = longest
		}
	}
}

func (w *windowUse) findEpochs(p *process) {
	type key struct {
		list   *[]*epoch
		window trace.CommID
		peer   int32
	}
	open := map[key]*epoch{}
	var transfers []*record
	var lastFlush *call
	needs := func(at *record, target int32) {
		if at.call.leave-at.call.enter >= w.long && target != int32(at.thread.rank) && target != int32(trace.NoRank) {
			w.needs = append(w.needs, need{at, target})
		}
	}
	reaches := func(at, transfer *record) {
		needs(at, transfer.Peer)
		e := cmp.Or(open[key{&w.accesses, transfer.Comm, transfer.Peer}], open[key{&w.locks, transfer.Comm, transfer.Peer}], open[key{&w.locks, transfer.Comm, int32(trace.NoRank)}])
		if length := at.call.leave - at.call.enter; e != nil && length >= w.long && (e.middle == nil || length > e.middle.call.leave-e.middle.call.enter) {
			e.middle = at
		}
	}
	for _, rec := range p.records {
		if rec.call == nil {
			continue
		}
		opens := func(list *[]*epoch) { open[key{list, rec.Comm, rec.Peer}] = &epoch{open: rec} }
		closes := func(list *[]*epoch) {
			if e := open[key{list, rec.Comm, rec.Peer}]; e != nil {
				e.close, e.flushed, *list = rec, lastFlush != nil && lastFlush.enter >= e.open.call.leave, append(*list, e)
				delete(open, key{list, rec.Comm, rec.Peer})
			}
		}
		switch part := rec.call.window; {
		case part == trace.WindowFlush && rec == rec.call.last:
			lastFlush = rec.call
			for _, transfer := range transfers {
				reaches(rec, transfer)
			}
		case rec.Kind == trace.WindowLock:
			opens(&w.locks)
			needs(rec, rec.Peer)
		case rec.Kind == trace.WindowUnlock:
			closes(&w.locks)
			needs(rec, rec.Peer)
			for _, transfer := range filter(transfers, func(t *record) bool { return rec.Peer == int32(trace.NoRank) && t.Comm == rec.Comm }) {
				needs(rec, transfer.Peer)
			}
		case !rec.Kind.OfWindows() || rec.Peer == int32(trace.NoRank):
		case rec.Kind == trace.WindowTransfer:
			if len(transfers) > 0 && lastFlush != nil && lastFlush.first.position > transfers[0].position {
				transfers = nil
			}
			if !slices.ContainsFunc(transfers, func(t *record) bool { return t.Comm == rec.Comm && t.Peer == rec.Peer }) {
				transfers = append(transfers, rec)
			}
			reaches(rec, rec)
		case part == trace.WindowPost:
			opens(&w.exposures)
		case part == trace.WindowWait:
			closes(&w.exposures)
		case part == trace.WindowStart:
			opens(&w.accesses)
		case part == trace.WindowComplete:
			closes(&w.accesses)
			needs(rec, rec.Peer)
		}
	}
}

// offer lets a call wait for the entry into another, which explains it as far as a target goes.
func (w *windowUse) offer(kind metric.ID, at, cause *record, target int32) {
	if at != nil && cause.call.enter > at.call.enter {
		w.candidates[at.call] = append(w.candidates[at.call], waitInCall(kind, at, cause, cause.call.enter))
		w.explained[at.call] = append(w.explained[at.call], target)
	}
}

// instant stands for a record as a cause that has no length.
func instant(rec *record) *record {
	alone := *rec
	alone.call = &call{thread: rec.thread, enter: rec.Time, leave: rec.Time, first: rec}
	return &alone
}

func (w *windowUse) pairEpochs() {
	exposures := slices.Clone(w.exposures)
	for _, access := range w.accesses {
		i := slices.IndexFunc(exposures, func(e *epoch) bool {
			return e.open.Comm == access.open.Comm && e.rank() == int(access.open.Peer) && int(e.open.Peer) == access.rank()
		})
		if i < 0 {
			continue
		}
		exposure := exposures[i]
		exposures = slices.Delete(exposures, i, i+1)
		w.offer(metric.LatePost, access.waiter(exposure.open.call.enter), exposure.open, access.open.Peer)

		complete := access.close.call
		switch until := min(complete.leave, exposure.close.call.leave); {
		case until < complete.enter:
		case complete.leave-complete.enter >= w.long && complete.leave-until <= (until-complete.enter)/4:
			c := exposure.close.call
			w.candidates[c] = append(w.candidates[c], waitInCall(metric.EarlyWait, exposure.close, instant(complete.last), until))
		default:
			w.offer(metric.EarlyWait, exposure.close, access.close, int32(trace.NoRank))
		}
	}
}

func excludes(a, b *epoch) bool {
	return (a.open.Tag == trace.Exclusive || b.open.Tag == trace.Exclusive) && (a.open.Peer == b.open.Peer || min(a.open.Peer, b.open.Peer) == int32(trace.NoRank))
}

func (w *windowUse) passLocks(epochs []*epoch) {
	sortBy := func(time func(*epoch) trace.Ticks) {
		slices.SortFunc(epochs, func(a, b *epoch) int {
			return cmp.Or(cmp.Compare(time(a), time(b)), a.rank()-b.rank(), a.open.position-b.open.position)
		})
	}
	sortBy(func(e *epoch) trace.Ticks { return e.open.call.leave })
	isLazy := false
	for i, e := range epochs {
		isLazy = isLazy || slices.ContainsFunc(epochs[:i], func(other *epoch) bool { return excludes(e, other) && other.close.call.enter > e.open.call.leave })
	}
	if isLazy {
		sortBy(func(e *epoch) trace.Ticks {
			if e.flushed {
				return e.close.call.enter
			}
			return e.close.call.leave
		})
	}
	var causes []*epoch
	for _, e := range epochs {
		var cause *epoch
		for _, other := range causes {
			if excludes(e, other) && (cause == nil || other.close.call.enter >= cause.close.call.enter) {
				cause = other
			}
		}
		var at *record
		if cause != nil {
			at = e.waiter(cause.close.call.enter)
			w.offer(metric.WaitWindowLock, at, cause.close, max(e.open.Peer, cause.open.Peer))
		}
		if at != e.close || at.call.enter >= cause.close.call.enter {
			causes = append(causes, e)
		}
	}
}

func (w *windowUse) awaitProgress() {
	type site struct {
		path           *callPath
		origin, target int32
	}
	siteOf := func(n need) site { return site{n.at.call.path, int32(n.at.thread.rank), n.target} }
	needs := filter(w.needs, func(n need) bool { return !slices.Contains(w.explained[n.at.call], n.target) })
	votes, causes := map[site]int{}, map[need]*record{}
	for _, n := range needs {
		c, target := n.at.call, w.ranks[n.target].main()
		var since, longest trace.Ticks
		for _, next := range target.calls {
			overlap := min(next.enter, c.leave) - max(since, c.enter)
			absent := next.enter-since >= w.long && 2*overlap >= c.leave-c.enter
			if since = next.leave; absent && next.enter > c.leave && causes[n] == nil {
				votes[siteOf(n)]--
			} else if absent && next.enter <= c.leave && overlap > longest && overlap >= 4*(c.leave-next.enter) {
				causes[n], longest = instant(next.first), overlap
			}
		}
		if causes[n] != nil {
			votes[siteOf(n)]++
		}
	}
	for _, n := range needs {
		if causes[n] != nil && votes[siteOf(n)] > 0 {
			w.offer(metric.WaitProgress, n.at, causes[n], n.target)
		}
	}
}

func fenceGroups(members []*member) []group {
	if !isSynchronised(members) {
		return nil
	}
	return []group{behindLatest(members, metric.WaitFence, metric.None)}
}
