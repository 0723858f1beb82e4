package whatif

import (
	"slices"
	"strconv"
	"strings"

	"longpole/internal/analysis/replay"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// mostTerms bounds a selector that is made of names. One that would need more gives the call paths' numbers.
const mostTerms = 8

// Selector returns one that means some call paths, which ascend. It may take in or leave out those that do not matter.
func (p *Paths) Selector(paths []int, matters func(path int) bool) string {
	best := p.selectorOn("", paths, matters)
	if !slices.ContainsFunc(p.tree, func(node result.CallPath) bool { return node.Paradigm == trace.Kernel }) {
		return best
	}
	for _, side := range []string{hostPrefix, gpuPrefix} {
		if slices.ContainsFunc(paths, func(path int) bool { return matters(path) && p.side(path) != side }) {
			continue
		}
		if other := p.selectorOn(side, paths, matters); strings.HasPrefix(other, side) && (len(other) < len(best) || strings.HasPrefix(best, idsPrefix)) {
			best = other
		}
	}
	return best
}

// selectorOn gives each term the prefix of a side, which may be empty.
func (p *Paths) selectorOn(side string, paths []int, mattersAnywhere func(path int) bool) string {
	matters := func(path int) bool { return mattersAnywhere(path) && (side == "" || p.side(path) == side) }
	fits := func(chosen []int) bool {
		return !slices.ContainsFunc(chosen, func(path int) bool { return matters(path) && !has(paths, path) })
	}
	covered := make([]bool, len(p.tree))
	var terms []string
	for _, path := range paths {
		if covered[path] || !matters(path) {
			continue
		}
		term, chosen := p.termFor(p.widest(path, matters, fits), path, fits)
		if terms = append(terms, side+term); chosen == nil || len(terms) > mostTerms {
			return p.numbers(paths)
		}
		for _, path := range chosen {
			covered[path] = true
		}
	}
	selector := strings.Join(terms, union)
	if chosen, err := p.Select(selector); err != nil || !fits(chosen) || slices.ContainsFunc(paths, func(path int) bool { return matters(path) && !has(chosen, path) }) {
		return p.numbers(paths) // A name has been taken for a part of the syntax.
	}
	return selector
}

// widest goes out from a call path, to the innermost caller that covers as much as any can.
func (p *Paths) widest(path int, matters func(path int) bool, fits func([]int) bool) int {
	widest := path
	if owned := p.appendUnder(nil, p.owners[path], true); fits(owned) {
		widest = p.owners[path]
	}
	for caller := widest; caller > 0; {
		caller = p.tree[caller].Parent
		under := p.appendUnder(nil, caller, false)
		if !fits(under) || !has(under, path) {
			break
		}
		if slices.ContainsFunc(under, func(other int) bool { return matters(other) && (other < widest || other >= p.end[widest]) }) {
			widest = caller
		}
	}
	return widest
}

// termFor returns the shortest term that ends in head, means path, and fits. It means nothing if there is none.
func (p *Paths) termFor(head, path int, fits func([]int) bool) (term string, chosen []int) {
	var candidates []string
	if head == 0 {
		candidates = []string{everything, outside}
	}
	last := []string{text.ShortName(p.tree[head].Name)}
	if p.tree[head].CallSite {
		last = append(last, last[0]+siteInfix+text.Safe(p.tree[head].Source()))
	}
	for callers, at := "", head; at > 0; {
		for _, step := range last {
			candidates = append(candidates, callers+step, selfPrefix+callers+step)
		}
		at = p.tree[at].Parent
		callers = text.ShortName(p.tree[at].Name) + text.PathSeparator + callers
	}
	for _, term := range candidates {
		if chosen, err := p.Select(term); err == nil && has(chosen, path) && fits(chosen) {
			return term, chosen
		}
	}
	return "", nil
}

// numbers repeats one for as long as a region has that very name.
func (p *Paths) numbers(paths []int) string {
	selector := idsPrefix + job.FormatRanks(replay.Ranges(paths))
	for p.isName(selector) {
		selector += "," + strconv.Itoa(paths[0])
	}
	return selector
}
