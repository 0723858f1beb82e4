package diff

import (
	"cmp"
	"math"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// The values of FindingChange.Status.
const (
	statusNew       = "new"
	statusGone      = "gone"
	statusChanged   = "changed"
	statusUnchanged = "unchanged"
	// statusIntermittent is for a finding that only some runs have, and that has not clearly changed.
	statusIntermittent = "intermittent"
)

// sameGain is the share of the run time by which a finding's gain may move and count as unchanged.
const sameGain = 0.01

// FindingChange is one cause of lost time, on either side or both.
type FindingChange struct {
	Status string `json:"status"`
	// A and B are the findings with the median gain, among the runs that have one. RunsA and RunsB count those runs.
	A     *result.Finding `json:"a"`
	B     *result.Finding `json:"b"`
	RunsA int             `json:"runs_a"`
	RunsB int             `json:"runs_b"`
}

// families joins the kinds of finding under which one cause may appear, as a run falls on either side of a rule's threshold.
// Any other kind is a family of its own.
var families = map[string]string{
	"load-imbalance": "uneven work", "moving-imbalance": "uneven work", "serialization": "uneven work", "slow-node": "uneven work",
	"pipeline-stage": "uneven work", "uneven-tasks": "uneven work", "master-bottleneck": "uneven work",
	"thread-imbalance": "uneven work", "serial-section": "uneven work",
	"serial-io": "files", "small-io": "files", "io-on-path": "files",
	"time-in-mpi": "cost of calls", "small-messages": "cost of calls",
}

// ofWholeRun lists the kinds that a run has at most once, and whose call path is only where they show most.
var ofWholeRun = []string{"time-in-mpi", "hang", "master-bottleneck", "uneven-tasks"}

// sighting is a finding of one run, with its call path in the united tree, or -1.
type sighting struct {
	*result.Finding
	run, path int
}

// A cause has at most one finding of each run.
type cause []sighting

// How surely two findings have one cause, least first.
const (
	unrelated = iota
	elsewhere
	nearby
	inSameFunction
	atSamePath
)

func (c *comparison) closeness(f, g sighting) int {
	if cmp.Or(families[f.Kind], f.Kind) != cmp.Or(families[g.Kind], g.Kind) {
		return unrelated
	}
	if f.path >= 0 && g.path >= 0 {
		x, y, ranks := c.Tree[f.path], c.Tree[g.path], c.ranksAlike(f, g)
		switch {
		case f.path == g.path:
			return atSamePath
		// One barrier is not another, but one function is the same under any caller.
		case x.Name == y.Name && !x.Traits.Has(trace.Communication) && !x.CallSite:
			return inSameFunction
		// Inlining and sampling move time between a function and its callers.
		case ranks && (c.callsClosely(f.path, g.path) || c.callsClosely(g.path, f.path)):
			return nearby
		// Of two functions that are slow in both runs, either may get the blame.
		case ranks && x.Parent == y.Parent && c.stays(f, g.run) && c.stays(g, f.run):
			return nearby
		// The function has a new name, or the recorder is another.
		case ranks && f.Kind == g.Kind && !slices.Contains(c.Paths[g.run], f.path) && !slices.Contains(c.Paths[f.run], g.path):
			return elsewhere
		}
	}
	if f.Kind == g.Kind && (f.Title == g.Title || slices.Contains(ofWholeRun, f.Kind) || f.Kind == "slow-node" && c.ranksAlike(f, g)) {
		return elsewhere
	}
	return unrelated
}

// callsClosely reports whether a call path is the caller of another, or its caller's.
func (c *comparison) callsClosely(caller, callee int) bool {
	parent := c.Tree[callee].Parent
	return parent == caller || c.Tree[parent].Parent == caller
}

// stays reports whether another run has at least half as much of its critical path at a finding's call path.
func (c *comparison) stays(f sighting, other int) bool {
	onPath := c.seconds[cell{metric.CriticalPath, f.path}]
	return onPath != nil && onPath[f.run] > 0 && 2*onPath[other] >= onPath[f.run] && !c.Tree[f.path].Traits.Has(trace.Communication)
}

func (c *comparison) onAllRanks(f sighting) bool { return len(f.Ranks) == c.runs[f.run].Summary.Ranks }

// ranksAlike reports whether two findings share at least half of their ranks.
func (c *comparison) ranksAlike(f, g sighting) bool {
	shared := 0
	for _, rank := range f.Ranks {
		if _, found := slices.BinarySearch(g.Ranks, rank); found {
			shared++
		}
	}
	return 2*shared >= max(len(f.Ranks), len(g.Ranks)) || c.onAllRanks(f) && c.onAllRanks(g)
}

// merge joins causes of different runs, the closest first, until no two that are left apart could be one.
func (c *comparison) merge(known, more []cause) []cause {
	type link struct{ known, more, closeness, ties int }
	var links []link
	for i, x := range known {
		for j, y := range more {
			l := link{known: i, more: j}
			for _, f := range x {
				for _, g := range y {
					l.closeness = max(l.closeness, c.closeness(f, g))
				}
			}
			for _, alike := range []bool{x[0].Kind == y[0].Kind, c.ranksAlike(x[0], y[0])} {
				if alike {
					l.ties++
				}
			}
			links = append(links, l)
		}
	}
	slices.SortStableFunc(links, func(a, b link) int { return cmp.Or(b.closeness-a.closeness, b.ties-a.ties) })
	taken := make([]bool, len(known))
	for _, l := range links {
		if l.closeness > unrelated && !taken[l.known] && more[l.more] != nil {
			known[l.known], taken[l.known], more[l.more] = append(known[l.known], more[l.more]...), true, nil
		}
	}
	return append(known, slices.DeleteFunc(more, func(x cause) bool { return x == nil })...)
}

// causes gathers the findings of the runs from first up to end.
func (c *comparison) causes(first, end int) (all []cause) {
	for run := first; run < end; run++ {
		var own []cause
		for _, f := range c.runs[run].Summary.Findings {
			s := sighting{&f, run, -1}
			if path, found := c.runs[run].Tree.Find(f.Place); found && path < len(c.Paths[run]) {
				s.path = c.Paths[run][path]
			}
			own = append(own, cause{s})
		}
		all = c.merge(all, own)
	}
	return all
}

// findings lists B's in their order, then those that only A has.
func (c *comparison) findings(runtime Pair) []FindingChange {
	changes := []FindingChange{}
	for _, x := range c.merge(c.causes(c.firstB, len(c.runs)), c.causes(0, c.firstB)) {
		var a, b cause
		gains := make([]float64, len(c.runs))
		for _, f := range x {
			if gains[f.run] = f.Gain; f.run < c.firstB {
				a = append(a, f)
			} else {
				b = append(b, f)
			}
		}
		if a == nil && c.hiddenIn(b, 0, c.firstB) || b == nil && c.hiddenIn(a, c.firstB, len(c.runs)) {
			continue
		}
		change, gain := FindingChange{statusUnchanged, a.typical(), b.typical(), len(a), len(b)}, c.pair(gains)
		switch {
		case a == nil && len(b) == len(c.runs)-c.firstB:
			change.Status = statusNew
		case b == nil && len(a) == c.firstB:
			change.Status = statusGone
		case a == nil || b == nil:
			change.Status = statusIntermittent
		case !gain.WithinSpread() && math.Abs(gain.Change) > sameGain*max(runtime.A, runtime.B), recast(a, b):
			change.Status = statusChanged
		case len(x) < len(c.runs):
			change.Status = statusIntermittent
		}
		changes = append(changes, change)
	}
	return changes
}

// hiddenIn reports whether a cause is a hot spot that one of the runs from first up to end would not list, as it has
// another finding in that function. To fix that finding does not make the hot spot new.
func (c *comparison) hiddenIn(x cause, first, end int) bool {
	if x[0].Kind != result.HotSpot || x[0].path < 0 {
		return false
	}
	return slices.ContainsFunc(slices.Concat(c.causes(first, end)...), func(f sighting) bool {
		return f.Kind != result.HotSpot && f.path >= 0 && c.Tree[f.path].Name == c.Tree[x[0].path].Name
	})
}

// typical is the finding with the median gain, or nil.
func (x cause) typical() *result.Finding {
	if x == nil {
		return nil
	}
	return slices.SortedStableFunc(slices.Values(x), func(f, g sighting) int { return cmp.Compare(f.Gain, g.Gain) })[len(x)/2].Finding
}

// recast reports whether each side's runs agree on a cause's kind, call path or ranks, and the sides do not.
func recast(a, b cause) bool {
	for _, same := range []func(f, g sighting) bool{
		func(f, g sighting) bool { return f.Kind == g.Kind },
		func(f, g sighting) bool { return f.path == g.path },
		func(f, g sighting) bool { return slices.Equal(f.Ranks, g.Ranks) },
	} {
		agree := func(x cause) bool { return !slices.ContainsFunc(x, func(f sighting) bool { return !same(f, x[0]) }) }
		if agree(a) && agree(b) && !same(a[0], b[0]) {
			return true
		}
	}
	return false
}
