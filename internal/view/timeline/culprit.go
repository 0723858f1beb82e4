package timeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// A showing is the way in which a kind of finding shows in a timeline.
type showing uint8

const (
	// holdsUp is work that other ranks wait for, if there are any others. It is for the kinds that showings lacks.
	holdsUp showing = iota
	// holdsUpOnHost is the same, but for no kernel or copy.
	holdsUpOnHost
	// holdsUpInTurn is work that the finding's own ranks wait for, and holdsUpThreads work that their threads do.
	holdsUpInTurn
	holdsUpThreads
	// waitsItself is a call in which the finding's ranks wait.
	waitsItself
	// takesLong is time on the critical path, whoever waits for it. callsTakeLong is that of the communication calls in a function.
	takesLong
	callsTakeLong
	hangs
)

var showings = map[string]showing{
	"host-bound": holdsUpOnHost, "launch-bound": holdsUpOnHost, "slow-host": holdsUpOnHost, "data-loader": holdsUpOnHost,
	"moving-imbalance": holdsUpInTurn, "serialization": holdsUpInTurn, "serial-io": holdsUpInTurn,
	"thread-imbalance": holdsUpThreads, "lock-contention": holdsUpThreads,
	"late-receiver": waitsItself, "message-order": waitsItself, "needless-barrier": waitsItself,
	result.HotSpot: takesLong, "serial-section": takesLong, "small-messages": takesLong, "slow-polling": takesLong, "small-io": takesLong,
	"needless-sync": takesLong, "exposed-communication": takesLong, "exposed-copy": takesLong,
	"time-in-mpi": callsTakeLong, "hang": hangs,
}

// culprit is what a finding blames.
type culprit struct {
	showing
	// ranks ascends, or is empty for all.
	ranks []int
	// paths is indexed by call path.
	paths []bool
}

func (c *culprit) has(rank trace.Rank) bool {
	_, found := slices.BinarySearch(c.ranks, int(rank))
	return found || len(c.ranks) == 0
}

// culpritOf blames a finding's function wherever it is called, with the libraries that it uses. Its callees
// count only if its own time is too little for the gain, and they have no finding of their own.
func (j *Job) culpritOf(f *result.Finding) (*culprit, error) {
	c := &culprit{showings[f.Kind], f.Ranks, make([]bool, len(j.Tree))}
	top, _ := j.Path(f.Place)
	owners, communicates := j.Tree.Owners(), j.Tree.InCommunication()
	isNamed := func(path int) bool {
		return path == top || min(path, top) > 0 && j.Tree[path].Key() == j.Tree[top].Key()
	}
	under := make([]bool, len(j.Tree))
	for path, node := range j.Tree {
		under[path] = isNamed(path) || path > 0 && under[node.Parent]
		switch c.showing {
		case callsTakeLong:
			c.paths[path] = communicates[path] && (node.Parent == top || c.paths[node.Parent]) && !node.Traits.Has(trace.Init|trace.Finalize)
		case waitsItself:
			c.paths[path] = j.isUnder(path, top)
		default:
			c.paths[path] = isNamed(path) || isNamed(owners[path])
		}
	}
	var own float64
	err := result.ReadRows(j.pages, result.TotalTable(metric.Time.Name()), func(t result.Total) error {
		if uint64(t.Path) < uint64(len(c.paths)) && c.paths[t.Path] {
			own += t.Max
		}
		return nil
	})
	if own < f.Gain && c.showing != callsTakeLong && c.showing != waitsItself {
		taken := make([]bool, len(j.Tree))
		for _, other := range j.Summary.Faults() {
			if path, found := j.Path(other.Place); found && path != top && under[path] {
				taken[path] = true
			}
		}
		for path, node := range j.Tree {
			taken[path] = taken[path] || taken[node.Parent]
			onGPU := node.Paradigm == trace.Kernel || node.Paradigm == trace.Copy
			c.paths[path] = c.paths[path] || under[path] && !taken[path] && !communicates[path] && (!onGPU || c.showing != holdsUpOnHost)
		}
	}
	return c, err
}

// isWaitedFor reports whether a chain of waits can show the culprit.
func (j *Job) isWaitedFor(c *culprit) bool {
	switch c.showing {
	case holdsUp, holdsUpOnHost:
		return len(c.ranks) > 0 && len(c.ranks) < j.Summary.Recorded()
	case holdsUpInTurn, holdsUpThreads, waitsItself:
		return true
	default:
		return false
	}
}

const (
	// triedWaits is how many waits are followed in search of one that leads to a culprit.
	triedWaits = 32
	// relevance is how many times its length a wait counts when the overview shows its cause in a culprit's call path.
	relevance = 4
)

type scoredWait struct {
	result.Wait
	score trace.Ticks
}

func bestFirst(a, b scoredWait) int {
	return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.Start, b.Start), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Thread, b.Thread))
}

// concerns reports whether a wait may show a culprit.
func (c *culprit) concerns(w *result.Wait) bool {
	if c.showing == waitsItself {
		return c.has(w.Rank) && c.paths[w.Path]
	}
	return c.has(w.Cause) && (w.Rank == w.Cause) == (c.showing == holdsUpThreads)
}

// likelyWaits lists the longest waits that may show a culprit. Of those that end together by one cause, it takes one.
func (j *Job) likelyWaits(ctx context.Context, c *culprit) ([]scoredWait, error) {
	stored, err := j.overview()
	if err != nil {
		return nil, err
	}
	from, to := j.Extent()
	zones := slices.SortedStableFunc(slices.Values(j.waitZones), func(a, b result.Zone) int { return cmp.Compare(b.Longest, a.Longest) })
	var best []scoredWait
	least := trace.Ticks(1)
	for ; len(zones) > 0 && relevance*zones[0].Longest >= least && ctx.Err() == nil && err == nil; zones = zones[1:] {
		err = j.eachWaitPage(zones[:1], func(waits []result.Wait) {
			for i := range waits {
				w := scoredWait{waits[i], min(waits[i].Stop(), to) - max(waits[i].Start, from)}
				if relevance*w.score < least || !c.concerns(&w.Wait) {
					continue
				}
				if c.showing == waitsItself || j.wasIn(stored, &w.Wait, c.paths) {
					w.score *= relevance
				}
				if w.score < least {
					continue
				}
				if best = keepBest(best, w); len(best) == triedWaits {
					least = best[triedWaits-1].score
				}
			}
		})
	}
	return best, cmp.Or(err, ctx.Err())
}

func keepBest(best []scoredWait, w scoredWait) []scoredWait {
	if twin := slices.IndexFunc(best, func(other scoredWait) bool { return other.Cause == w.Cause && other.Stop() == w.Stop() }); twin >= 0 {
		if bestFirst(best[twin], w) <= 0 {
			return best
		}
		best = slices.Delete(best, twin, twin+1)
	}
	at, _ := slices.BinarySearchFunc(best, w, bestFirst)
	return slices.Insert(best, at, w)[:min(len(best)+1, triedWaits)]
}

// wasIn reports whether the overview shows a wait's cause in one of some call paths, halfway through the wait.
func (j *Job) wasIn(stored []pixel, w *result.Wait, paths []bool) bool {
	p := stored[int(w.Cause)/j.Layout.Group*j.Layout.Bins+j.Layout.Bin(w.Start+w.Length/2)]
	return trace.Rank(p.rank) == w.Cause && w.CauseThread == 0 && p.path != NoPath && paths[p.path]
}

// chainTo finds a chain that shows a culprit, or nil.
func (j *Job) chainTo(ctx context.Context, source Source, c *culprit) (*Chain, error) {
	waits, err := j.likelyWaits(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, w := range waits {
		chain, err := j.Follow(ctx, w.Wait)
		if err != nil || c.showing == waitsItself {
			return chain, err
		}
		if shows, err := j.endsIn(ctx, source, chain, c); err != nil || shows {
			return chain, err
		}
	}
	return nil, nil
}

// endsIn reports whether a chain began with a culprit. Without the trace, a chain names only a rank.
func (j *Job) endsIn(ctx context.Context, source Source, chain *Chain, c *culprit) (bool, error) {
	if chain.Cut || !c.has(chain.Waits[len(chain.Waits)-1].Cause) {
		return false, nil
	}
	work, err := j.Origin(ctx, source, chain)
	if _, gone := errors.AsType[*TraceError](err); gone {
		return true, nil
	}
	return work != nil && c.paths[work.Path], err
}

const (
	// searchedRanks and searchedSegments bound the search for a culprit's longest stretch.
	searchedRanks    = 8
	searchedSegments = 4096
)

// stretchOf finds a culprit's longest stretch on the critical path, or else anywhere, on the ranks that are longest on that path. It may be nil.
func (j *Job) stretchOf(ctx context.Context, source Source, c *culprit) (*Call, error) {
	q, onPath := Query{Longest: true}, map[trace.Rank]trace.Ticks{}
	q.From, q.To = j.Extent()
	for _, rank := range c.ranks[:min(len(c.ranks), searchedRanks)] {
		onPath[trace.Rank(rank)] = 0
	}
	var segments []result.Segment
	if err := j.eachSegment(q.From, q.To, func(s result.Segment) {
		if c.has(s.Rank) {
			segments, onPath[s.Rank] = append(segments, s), onPath[s.Rank]+s.To-s.From
		}
	}); err != nil {
		return nil, err
	}
	q.Ranks = slices.SortedFunc(maps.Keys(onPath), func(a, b trace.Rank) int { return cmp.Or(cmp.Compare(onPath[b], onPath[a]), cmp.Compare(a, b)) })
	q.Ranks = slices.DeleteFunc(q.Ranks[:min(len(q.Ranks), j.affordable(searchedRanks))], func(rank trace.Rank) bool { return !j.hasRank(rank) })
	slices.Sort(q.Ranks)
	q.Lanes = j.lanesOf(q.Ranks)
	segments = slices.DeleteFunc(segments, func(s result.Segment) bool { return !slices.Contains(q.Ranks, s.Rank) })
	slices.SortFunc(segments, func(a, b result.Segment) int { return cmp.Or(cmp.Compare(b.To-b.From, a.To-a.From), inTime(a, b)) })
	segments = segments[:min(len(segments), searchedSegments)]
	slices.SortFunc(segments, inTime)
	for _, q.Within = range [][]result.Segment{segments, nil} {
		d, err := j.read(ctx, source, q)
		if _, gone := errors.AsType[*TraceError](err); gone {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if own := slices.DeleteFunc(d.Longest, func(call Call) bool { return !c.paths[call.Path] }); len(own) > 0 {
			return new(slices.MaxFunc(own, func(a, b Call) int { return cmp.Compare(a.Leave-a.Enter, b.Leave-b.Enter) })), nil
		}
	}
	return nil, nil
}
