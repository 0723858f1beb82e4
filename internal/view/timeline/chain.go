package timeline

import (
	"cmp"
	"context"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Chain is a wait and those behind it.
type Chain struct {
	// Each of Waits held up the cause of the one before.
	Waits []analysis.Wait
	// Cut is set if the chain goes on beyond maxLinks.
	Cut bool
	// Since is when the last wait's two ranks had last been in step. What its cause did from then on started the chain.
	Since trace.Ticks
}

const (
	maxLinks = 128
	// lookBack is how many pages of a rank's earlier waits are searched.
	lookBack = 3
)

// WaitAt finds the wait that fills most of a span of a rank's time, or nil.
func (j *Job) WaitAt(rank trace.Rank, from, to trace.Ticks) (*analysis.Wait, error) {
	if !j.hasRank(rank) {
		return nil, nil
	}
	var found *analysis.Wait
	var most trace.Ticks
	to = max(to, from+1)
	err := j.eachWait(Window{from, to, []trace.Rank{rank}}, func(_ int, w *analysis.Wait) {
		if part := min(w.Stop(), to) - max(w.Start, from); part > most {
			found, most = new(*w), part
		}
	})
	return found, err
}

// Follow goes from a wait to the rank that caused it, and on from there for as long as that
// rank's own waiting, since the two were last in step, explains half of the wait or more.
func (j *Job) Follow(ctx context.Context, wait analysis.Wait) (*Chain, error) {
	chain := &Chain{}
	for ctx.Err() == nil {
		chain.Waits = append(chain.Waits, wait)
		own, err := j.waitsUntil(wait.Rank, wait.Start)
		if err != nil {
			return nil, err
		}
		causes, err := j.waitsUntil(wait.Cause, wait.Stop())
		if err != nil {
			return nil, err
		}
		chain.Since = max(j.Layout.From, lastMeeting(&wait, own, causes))
		var longest analysis.Wait
		var sum trace.Ticks
		for _, inner := range slices.Backward(causes) {
			if inner.Stop() <= chain.Since || sum >= wait.Length {
				break
			}
			if sum += inner.Length; inner.Length > longest.Length {
				longest = inner
			}
		}
		// Skewed clocks can make waits look like a cycle.
		if 2*sum < wait.Length || sum == 0 || slices.Contains(chain.Waits, longest) {
			return chain, nil
		}
		if chain.Cut = len(chain.Waits) == maxLinks; chain.Cut {
			return chain, nil
		}
		wait = longest
	}
	return nil, ctx.Err()
}

// waitsUntil returns a rank's latest waits that had ended by some time, in the order of their ends.
func (j *Job) waitsUntil(rank trace.Rank, until trace.Ticks) ([]analysis.Wait, error) {
	zones := j.zonesOf(Window{-trace.MaxTicks, until, []trace.Rank{rank}})
	var waits []analysis.Wait
	err := j.eachWaitPage(zones[max(0, len(zones)-lookBack):], func(page []analysis.Wait) {
		for _, w := range page {
			if w.Rank == rank && w.Stop() <= until {
				waits = append(waits, w)
			}
		}
	})
	slices.SortStableFunc(waits, func(a, b analysis.Wait) int { return cmp.Compare(a.Stop(), b.Stop()) })
	return waits, err
}

// lastMeeting is when one of a wait's two ranks last waited for the other, or both for a third in one collective.
func lastMeeting(wait *analysis.Wait, own, causes []analysis.Wait) trace.Ticks {
	type release struct {
		by     trace.Rank
		at     trace.Ticks
		metric metric.ID
	}
	met, shared := -trace.MaxTicks, map[release]bool{}
	for _, w := range own {
		if w.Cause == wait.Cause {
			met = max(met, w.Stop())
		} else if !analysis.IsMessage(w.Metric) {
			shared[release{w.Cause, w.Stop(), w.Metric}] = true
		}
	}
	for _, w := range causes {
		if w.Cause == wait.Rank || shared[release{w.Cause, w.Stop(), w.Metric}] {
			met = max(met, w.Stop())
		}
	}
	return met
}

// Work is a call path's time on the two ranks of a wait.
type Work struct {
	Path          int
	Cause, Waiter trace.Ticks
}

// Origin finds the computation that started a chain: the call path in which the last cause spent most
// time beyond its waiter's. It is communication only if no computation comes near, and nil if nothing took longer.
func (j *Job) Origin(ctx context.Context, source Source, chain *Chain) (*Work, error) {
	last := chain.Waits[len(chain.Waits)-1]
	profile := func(rank trace.Rank, until trace.Ticks) (*Detail, error) {
		return j.read(ctx, source, Query{Window: Window{min(chain.Since, until), until, []trace.Rank{rank}}, Profile: true})
	}
	cause, err := profile(last.Cause, last.Stop())
	if err != nil {
		return nil, err
	}
	waiter, err := profile(last.Rank, last.Start)
	if err != nil {
		return nil, err
	}
	var origin *Work
	var most trace.Ticks
	for path, communicates := range analysis.InCommunication(j.Tree) {
		excess := cause.Profile[path] - waiter.Profile[path]
		if communicates {
			excess /= 4
		}
		if excess > most {
			origin, most = &Work{path, cause.Profile[path], waiter.Profile[path]}, excess
		}
	}
	return origin, nil
}

// Path finds a call path by its names.
func (j *Job) Path(names []string) (path int, found bool) {
	for _, name := range names {
		if path, found = j.children[child{path, name}]; !found {
			return 0, false
		}
	}
	return path, found
}

// relevance is how many times its length a wait counts when it is seen to concern a finding's call path.
const relevance = 4

// Moment finds the wait that shows a finding best, or nil: the longest that its ranks caused,
// where one that concerns its call path counts for more.
func (j *Job) Moment(ctx context.Context, f *result.Finding) (*analysis.Wait, error) {
	stored, err := j.overview()
	if err != nil {
		return nil, err
	}
	under := make([]bool, len(j.Tree))
	if top, found := j.Path(f.CallPath); found {
		for path := top; path < len(under); path++ {
			under[path] = path == top || under[j.Tree[path].Parent]
		}
	}
	from, to := j.Extent()
	zones := slices.SortedStableFunc(slices.Values(j.waitZones), func(a, b result.Zone) int { return cmp.Compare(b.Longest, a.Longest) })
	var best *analysis.Wait
	var most trace.Ticks
	for ; len(zones) > 0 && relevance*zones[0].Longest >= most && ctx.Err() == nil && err == nil; zones = zones[1:] {
		err = j.eachWaitPage(zones[:1], func(waits []analysis.Wait) {
			for i := range waits {
				w := &waits[i]
				score := min(w.Stop(), to) - max(w.Start, from)
				if score <= 0 || relevance*score < most {
					continue
				}
				if _, caused := slices.BinarySearch(f.Ranks, int(w.Cause)); !caused && len(f.Ranks) > 0 && !under[w.Path] {
					continue
				}
				if under[w.Path] || j.wasUnder(stored, w, under) {
					score *= relevance
				}
				if score > most || score == most && cmp.Or(cmp.Compare(w.Start, best.Start), cmp.Compare(w.Rank, best.Rank)) < 0 {
					best, most = new(*w), score
				}
			}
		})
	}
	return best, cmp.Or(err, ctx.Err())
}

// wasUnder reports whether the overview shows a wait's cause in one of the marked call paths, halfway through the wait.
func (j *Job) wasUnder(stored []pixel, w *analysis.Wait, under []bool) bool {
	p := stored[int(w.Cause)/j.Layout.Group*j.Layout.Bins+j.Layout.Bin(w.Start+w.Length/2)]
	return trace.Rank(p.rank) == w.Cause && under[p.path]
}

// Extent is the time that the job is about: its window, or else the run without its start-up and shut-down.
func (j *Job) Extent() (from, to trace.Ticks) {
	from, to = j.Layout.Began, j.Layout.Ended
	if w := j.Summary.Request.Window; w != nil {
		if from = max(from, j.Ticks(w.From)); w.To > 0 {
			to = min(to, j.Ticks(w.To))
		}
	}
	if from >= to {
		return j.Layout.From, max(j.Layout.Last, j.Layout.From+1)
	}
	return from, to
}
