// Package livetest plays a finished run to package live as if it were in progress.
package livetest

import (
	"slices"
	"sort"
	"testing"
	"time"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/record/journal"
	"longpole/internal/record/live"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Replay is a live.Source. Its first event is at time 0.
type Replay struct {
	otf2write.Whole
	left     [][][]trace.Event
	ends     []trace.Ticks
	complete trace.Ticks
}

// New copies a run's events.
func New(run otf2write.Whole) *Replay {
	r, origin := &Replay{Whole: run}, trace.MaxTicks
	for _, events := range slices.Concat(run.Events...) {
		if len(events) > 0 {
			origin = min(origin, events[0].Time)
		}
	}
	for _, threads := range run.Events {
		var copies [][]trace.Event
		var end trace.Ticks
		starts := map[uint64]*trace.Event{}
		var all []*trace.Event
		for _, events := range threads {
			events = slices.Clone(events)
			for i := range events {
				events[i].Time -= origin
				end, all = max(end, events[i].Time), append(all, &events[i])
			}
			copies = append(copies, events)
		}
		// A journal says at its start what a non-blocking collective is, and OTF2 only at its end.
		sort.SliceStable(all, func(a, b int) bool { return all[a].Time < all[b].Time })
		for _, e := range all {
			if e.Kind == trace.CollectiveStart {
				starts[e.Request], e.Comm = e, trace.NoComm
			} else if start := starts[e.Request]; e.Kind == trace.CollectiveDone && start != nil {
				start.Comm, start.Collective = e.Comm, e.Collective
			}
		}
		r.left, r.ends = append(r.left, copies), append(r.ends, end)
	}
	return r
}

// Watch returns all the updates.
func (r *Replay) Watch(tb testing.TB, o live.Options) (updates []*result.Update) {
	tb.Helper()
	if err := live.Watch(tb.Context(), r, o, func(u *result.Update) error {
		updates = append(updates, u)
		return nil
	}); err != nil {
		tb.Fatal(err)
	}
	return updates
}

// Length is the time from the first event to the last.
func (r *Replay) Length() time.Duration {
	return time.Duration(r.Whole.Definitions.Seconds(slices.Max(r.ends)) * float64(time.Second))
}

// Definitions implements live.Source.
func (r *Replay) Definitions() *trace.Definitions { return r.Whole.Definitions }

// Region implements live.Source.
func (r *Replay) Region(id trace.RegionID) trace.Region { return r.Whole.Region(id) }

// Poll implements live.Source.
func (r *Replay) Poll(upTo trace.Ticks, emit journal.Emit) (bool, error) {
	for rank, threads := range r.left {
		for thread, events := range threads {
			n := sort.Search(len(events), func(i int) bool { return events[i].Time >= upTo })
			emit(trace.Rank(rank), thread, events[:n])
			threads[thread] = events[n:]
		}
	}
	r.complete = upTo
	return false, nil
}

// Horizon implements live.Source.
func (r *Replay) Horizon() (trace.Ticks, bool) {
	end := slices.Max(r.ends) + 1
	return min(r.complete, end), r.complete >= end
}

// Ranks implements live.Source, without the open calls.
func (r *Replay) Ranks() []journal.Rank {
	ranks := make([]journal.Rank, len(r.ends))
	for rank, end := range r.ends {
		if ranks[rank].Complete = min(end, r.complete); end < r.complete {
			ranks[rank].Ending = journal.Finished
		}
	}
	return ranks
}

// Reach implements live.Source for communicators with one group.
func (r *Replay) Reach(comm trace.CommID, _ trace.Rank) []trace.Rank {
	return r.Whole.Definitions.Groups[r.Whole.Definitions.Comms[comm].Group].Members
}

// Warnings implements live.Source.
func (r *Replay) Warnings() []string { return nil }
