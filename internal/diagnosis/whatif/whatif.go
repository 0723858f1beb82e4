// Package whatif translates between the changes that a user names and those that a replay makes.
// It goes both ways, so that each finding can give the arguments that reproduce its gain.
package whatif

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"longpole/internal/analysis/replay"
	"longpole/internal/job"
	"longpole/internal/trace"
)

// callChanges are the changes to communication calls. The first row whose kinds a scenario has for the same calls expresses them.
var callChanges = []struct {
	flag  string
	of    func(*job.WhatIf) *[]string
	kinds []replay.Kind
}{
	{"--remove", func(w *job.WhatIf) *[]string { return &w.Remove }, []replay.Kind{replay.Instant, replay.CutReceives, replay.CutCollectives}},
	{"--instant", func(w *job.WhatIf) *[]string { return &w.Instant }, []replay.Kind{replay.Instant}},
	{"--eager", func(w *job.WhatIf) *[]string { return &w.Eager }, []replay.Kind{replay.CutSends}},
	{"--any-order", func(w *job.WhatIf) *[]string { return &w.AnyOrder }, []replay.Kind{replay.CutReceives}},
	{"--no-sync", func(w *job.WhatIf) *[]string { return &w.NoSync }, []replay.Kind{replay.CutSynchronisations}},
}

// Removing is the changes of --remove.
func Removing(calls []int) (changes []replay.Change) {
	for _, kind := range callChanges[0].kinds {
		changes = append(changes, replay.Change{Kind: kind, Paths: calls})
	}
	return changes
}

// Scenario finds what a what-if names, in a run of so many ranks. Its first changes are the speed-ups, in their order.
func (p *Paths) Scenario(w *job.WhatIf, ranks int) (replay.Scenario, error) {
	scenario := replay.Scenario{IdealNetwork: w.IdealNetwork, Traced: true}
	for _, speedup := range w.Speedups {
		if speedup.Factor <= 0 {
			return scenario, fmt.Errorf("%q cannot run %g times as fast: the factor must be above 0", speedup.Region, speedup.Factor)
		}
		change, err := p.workChange(replay.ScaleWork, speedup.Region, speedup.Ranks, ranks)
		if err != nil {
			return scenario, err
		}
		change.Keep = 1 / speedup.Factor
		scenario.Changes = append(scenario.Changes, change)
	}
	balances, err := p.balances(w.Balance, ranks)
	if err != nil {
		return scenario, err
	}
	scenario.Changes = append(scenario.Changes, balances...)
	for _, row := range callChanges {
		for _, selector := range *row.of(w) {
			calls, err := p.callsFor(row.kinds[0], selector)
			if err != nil {
				return scenario, fmt.Errorf("%s: %w", row.flag, err)
			}
			for _, kind := range row.kinds {
				scenario.Changes = append(scenario.Changes, replay.Change{Kind: kind, Paths: calls})
			}
		}
	}
	return scenario, nil
}

// Calls lists the communication calls that a selector means, or that lie under what it means.
func (p *Paths) Calls(selector string) ([]int, error) {
	paths, err := p.Select(selector)
	if paths = slices.DeleteFunc(paths, func(path int) bool { return !p.communicates[path] }); err == nil && len(paths) == 0 {
		err = fmt.Errorf("%q is no communication call, and makes none", selector)
	}
	return paths, err
}

func (p *Paths) callsFor(kind replay.Kind, selector string) ([]int, error) {
	if kind != replay.CutSynchronisations {
		return p.Calls(selector)
	}
	paths, err := p.Select(selector)
	if paths = slices.DeleteFunc(paths, func(path int) bool { return !p.synchronises(path) }); err == nil && len(paths) == 0 {
		err = fmt.Errorf("%q is no call that waits for a GPU, and makes none", selector)
	}
	return paths, err
}

func (p *Paths) synchronises(path int) bool {
	return p.tree[path].Paradigm == trace.GPU && p.tree[path].Operates
}

// scales reports whether a speed-up of some call paths changes the time of one. A communication kernel must be named itself.
func (p *Paths) scales(paths []int, path int) bool {
	return !p.communicates[path] || p.isOnFile(path) || p.tree[path].Paradigm == trace.Kernel && !has(paths, p.tree[path].Parent)
}

// workChange refuses a region that the change would leave as it is.
func (p *Paths) workChange(kind replay.Kind, selector string, named []job.RankRange, ranks int) (change replay.Change, err error) {
	change.Kind = kind
	if change.Paths, err = p.Select(selector); err != nil {
		return change, err
	}
	if !slices.ContainsFunc(change.Paths, func(path int) bool {
		return !p.communicates[path] || kind == replay.ScaleWork && p.scales(change.Paths, path)
	}) {
		return change, fmt.Errorf("%q is a communication call, and only the program's own work can be sped up or balanced: try --instant, --ideal-network, --latency or --bandwidth", selector)
	}
	var listed []int
	for _, span := range named {
		if span.First < 0 || span.First > span.Last {
			return change, fmt.Errorf("%d to %d is not a range of ranks", span.First, span.Last)
		}
		if span.Last >= ranks {
			return change, fmt.Errorf("there is no rank %d: %s has ranks 0 to %d", span.Last, p.trace, ranks-1)
		}
		for rank := span.First; rank <= span.Last; rank++ {
			listed = append(listed, rank)
		}
	}
	change.Ranks = replay.Ranges(listed)
	return change, nil
}

// balances gives each call path to the outermost of the regions on it, as work can be evened out only once.
func (p *Paths) balances(regions []string, ranks int) (changes []replay.Change, err error) {
	for _, region := range regions {
		var among []job.RankRange
		if at := strings.LastIndexByte(region, '@'); at > 0 && !p.isName(region) {
			if among, err = job.ParseRanks(region[at+1:]); err == nil {
				region = region[:at]
			}
		}
		change, err := p.workChange(replay.Balance, region, among, ranks)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	owners := make([]int, len(p.tree))
	for path := 0; path < len(owners) && len(changes) > 1; path++ {
		if owners[path] = owners[p.tree[path].Parent]; owners[path] < 0 || !has(changes[owners[path]].Paths, path) {
			owners[path] = slices.IndexFunc(changes, func(c replay.Change) bool { return has(c.Paths, path) })
		}
	}
	for i := range changes {
		changes[i].Paths = slices.DeleteFunc(changes[i].Paths, func(path int) bool { return owners[path] != i })
	}
	return slices.DeleteFunc(changes, func(c replay.Change) bool { return len(c.Paths) == 0 }), nil
}

// mostFactor stands for removing all the time.
const mostFactor = 1e6

// factorOf keeps three digits of the factor's distance from 1, or of the factor itself if those are fewer.
func factorOf(keep float64) float64 {
	factor := min(1/keep, mostFactor)
	if factor == 1 {
		return 1
	}
	unit := math.Pow(10, 2-math.Floor(math.Log10(min(factor, math.Abs(factor-1)))))
	return math.Round(factor*max(1, unit)) / max(1, unit)
}

// Round returns the nearest share of time to keep whose speed-up is a short number.
func Round(keep float64) float64 { return 1 / factorOf(keep) }

// Express is the reverse of Scenario, for changes whose Keep is rounded. takesTime says where a speed-up has any effect.
func (p *Paths) Express(scenario replay.Scenario, takesTime func(path int) bool) job.WhatIf {
	w, changes := job.WhatIf{IdealNetwork: scenario.IdealNetwork}, slices.Clone(scenario.Changes)
	for len(changes) > 0 {
		c := changes[0]
		switch c.Kind {
		case replay.ScaleWork:
			scaled := func(path int) bool { return takesTime(path) && p.scales(c.Paths, path) }
			if slices.ContainsFunc(c.Paths, scaled) {
				w.Speedups = append(w.Speedups, job.Speedup{Region: p.Selector(c.Paths, scaled), Factor: factorOf(c.Keep), Ranks: c.Ranks})
			}
			changes = changes[1:]
		case replay.Balance:
			// A call without work matters here, as it may end a visit.
			region := p.Selector(c.Paths, func(int) bool { return true })
			if len(c.Ranks) > 0 {
				region += "@" + job.FormatRanks(c.Ranks)
			}
			w.Balance, changes = append(w.Balance, region), changes[1:]
		default:
			changes = p.expressCalls(&w, changes)
		}
	}
	return w
}

// expressCalls takes the first of some changes, with those that go with it, and returns the rest.
func (p *Paths) expressCalls(w *job.WhatIf, changes []replay.Change) []replay.Change {
	for _, row := range callChanges {
		if len(changes) >= len(row.kinds) && slices.EqualFunc(row.kinds, changes[:len(row.kinds)], func(kind replay.Kind, c replay.Change) bool {
			return c.Kind == kind && slices.Equal(c.Paths, changes[0].Paths)
		}) {
			matters := func(path int) bool { return p.communicates[path] }
			if row.kinds[0] == replay.CutSynchronisations {
				matters = p.synchronises
			}
			*row.of(w) = append(*row.of(w), p.Selector(changes[0].Paths, matters))
			return changes[len(row.kinds):]
		}
	}
	panic("no what-if makes this change")
}
