package align

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// A group holds the callees that are one call path, in the order of their runs.
type group = []callee

func lastSite(g group) site { return g[len(g)-1].site }

// match groups the callees of one call path. They come in the order of their runs.
func match(callees []callee) (groups []group) {
	byName := map[string][]callee{}
	for _, c := range callees {
		byName[c.name] = append(byName[c.name], c)
	}
	// Calls with one site in each run show how far the lines around them have moved.
	var anchors []group
	var ambiguous [][][]group
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		runs := bySite(byName[name])
		siteless := slices.ContainsFunc(runs, func(sites []group) bool { return len(sites) == 1 && lastSite(sites[0]) == site{} })
		switch {
		case siteless:
			groups = append(groups, byName[name])
		case !slices.ContainsFunc(runs, func(sites []group) bool { return len(sites) > 1 }):
			groups, anchors = append(groups, byName[name]), append(anchors, byName[name])
		default:
			ambiguous = append(ambiguous, runs)
		}
	}
	for _, runs := range ambiguous {
		known := runs[0]
		for _, sites := range runs[1:] {
			known = extend(known, sites, anchors)
		}
		groups = append(groups, known...)
	}
	return groups
}

func inSourceOrder(a, b group) int {
	return cmp.Or(cmp.Compare(lastSite(a).file, lastSite(b).file), cmp.Compare(lastSite(a).at, lastSite(b).at))
}

// bySite divides callees by run, and then by site, in the order of the source.
func bySite(callees []callee) (runs [][]group) {
	var index map[site]int
	for i, c := range callees {
		if i == 0 || c.run != callees[i-1].run {
			runs, index = append(runs, nil), map[site]int{}
		}
		sites := &runs[len(runs)-1]
		if _, known := index[c.site]; !known {
			index[c.site], *sites = len(*sites), append(*sites, nil)
		}
		(*sites)[index[c.site]] = append((*sites)[index[c.site]], c)
	}
	for _, sites := range runs {
		slices.SortFunc(sites, inSourceOrder)
	}
	return runs
}

// extend adds one run's sites of a call to those of the earlier runs.
func extend(known, sites, anchors []group) (all []group) {
	inFile := func(groups []group) map[string]bool {
		files := map[string]bool{}
		for _, g := range groups {
			files[lastSite(g).file] = true
		}
		return files
	}
	// The files that only one side has may have been renamed, so they count as one.
	before, after, byFile := inFile(known), inFile(sites), map[string][2][]group{}
	for side, groups := range [2][]group{known, sites} {
		for _, g := range groups {
			file := lastSite(g).file
			if !before[file] || !after[file] {
				file = "/"
			}
			sides := byFile[file]
			sides[side] = append(sides[side], g)
			byFile[file] = sides
		}
	}
	for _, sides := range byFile {
		all = append(all, join(sides[0], sides[1], anchors)...)
	}
	slices.SortStableFunc(all, inSourceOrder)
	return all
}

// join pairs as many of the earlier sites as it can with later ones, and keeps their order.
func join(earlier, later, anchors []group) []group {
	if len(earlier) == 0 || len(later) == 0 {
		return slices.Concat(earlier, later)
	}
	shift, anchored := shiftNear(earlier[0][len(earlier[0])-1], later[0][0].run, anchors)
	if len(earlier) <= len(later) {
		for i, j := range choose(earlier, later, shift, anchored) {
			later[j] = slices.Concat(earlier[i], later[j])
		}
		return later
	}
	for j, i := range choose(later, earlier, -shift, anchored) {
		earlier[i] = append(earlier[i], later[j]...)
	}
	return earlier
}

// shiftNear says how far the anchor that is nearest to a call has moved in a later run.
func shiftNear(c callee, run int, anchors []group) (shift float64, found bool) {
	nearest := math.Inf(1)
	for _, anchor := range anchors {
		from := slices.IndexFunc(anchor, func(a callee) bool { return a.run == c.run && a.site.file == c.site.file })
		to := slices.IndexFunc(anchor, func(a callee) bool { return a.run == run && a.site.file == c.site.file })
		if from < 0 || to < 0 {
			continue
		}
		if distance := math.Abs(float64(anchor[from].site.at - c.site.at)); distance < nearest {
			nearest, shift, found = distance, float64(anchor[to].site.at-anchor[from].site.at), true
		}
	}
	return shift, found
}

// maxSpare bounds the time that choose takes: it passes over at most so many sites.
const maxSpare = 256

// choose gives each of few a partner among many, in order. An edit moves all the lines after it
// alike, so the best choice is the one in which the shift changes least from site to site.
func choose(few, many []group, shift float64, anchored bool) []int {
	// Without an anchor, the size of the first shift only breaks ties.
	weight := 1e-3
	if anchored {
		weight = 1
	}
	choices := min(len(many)-len(few), maxSpare) + 1
	moved := func(i, skipped int) float64 { return float64(lastSite(many[i+skipped]).at - lastSite(few[i]).at) }
	// cost and from are indexed by the number of sites passed over so far.
	cost, from := make([]float64, choices), make([][]int, len(few))
	for skipped := range cost {
		cost[skipped] = weight * math.Abs(moved(0, skipped)-shift)
	}
	for i := 1; i < len(few); i++ {
		next := slices.Repeat([]float64{math.Inf(1)}, choices)
		from[i] = make([]int, choices)
		for skipped := range next {
			for was := range skipped + 1 {
				if c := cost[was] + math.Abs(moved(i, skipped)-moved(i-1, was)); c < next[skipped] {
					next[skipped], from[i][skipped] = c, was
				}
			}
		}
		cost = next
	}
	partners, skipped := make([]int, len(few)), slices.Index(cost, slices.Min(cost))
	for i := len(few) - 1; i >= 0; i-- {
		if partners[i] = i + skipped; i > 0 {
			skipped = from[i][skipped]
		}
	}
	return partners
}
