package text

import (
	"maps"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// PathSeparator stands between a caller and its callee.
const PathSeparator = " > "

// CallPath names the last depth regions of a call path, leaving out main and what lies around it.
func CallPath(names []string, depth int) string {
	if len(names) == 0 {
		return "(outside any region)"
	}
	return strings.Join(lastNames(names, depth), PathSeparator)
}

func lastNames(names []string, depth int) (short []string) {
	// A Fortran program's path starts with the executable, main and MAIN__.
	for i, name := range slices.Backward(names[:min(3, len(names)-1)]) {
		if short := ShortName(name); short == "main" || short == "MAIN__" {
			names = names[i+1:]
			break
		}
	}
	for _, name := range names[max(0, len(names)-depth):] {
		short = append(short, ShortName(name))
	}
	return short
}

// CallPathAmong is CallPath for one row of a table or list, which it keeps apart from the other rows. If one ends in the same
// two regions, it names the callers that tell them apart, as in "send > MPI_Wait in solve", where a narrow column keeps them.
// Overloads and instances of a template get their whole names.
func CallPathAmong(names []string, rows [][]string, depth int) string {
	// differs holds the words for the regions, counted from the end, at which another row first differs.
	differs := map[int]string{}
	for _, other := range rows {
		n := sharedEnd(names, other)
		if n == len(names) {
			continue
		}
		own := names[len(names)-1-n]
		if n < len(other) && ShortName(own) == ShortName(other[len(other)-1-n]) {
			differs[n] = Clip(Safe(demangle.Filter(own)), 2*nameWidth)
		} else if differs[n] == "" {
			differs[n] = ShortName(own)
		}
	}
	if len(differs) == 0 {
		return CallPath(names, depth)
	}
	positions := slices.Sorted(maps.Keys(differs))
	if shared := positions[len(positions)-1]; shared >= 2 {
		depth = min(shared, depth)
	}
	shown := lastNames(names, depth)
	var callers string
	for _, n := range positions {
		if n < len(shown) {
			shown[len(shown)-1-n] = differs[n]
		} else if n >= depth {
			callers += " in " + differs[n]
		}
	}
	return strings.Join(shown, PathSeparator) + callers
}

// SharedEnd is the most regions at the end of a call path, short of all, that another path ends in too.
func SharedEnd(names []string, others [][]string) (shared int) {
	for _, other := range others {
		if n := sharedEnd(names, other); n < len(names) {
			shared = max(shared, n)
		}
	}
	return shared
}

func sharedEnd(a, b []string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

// widthApart is the least width of a column of call paths at which each keeps the regions that tell it from the others.
func widthApart(cells []string) (width int) {
	paths := make([][]string, len(cells))
	for i, cell := range cells {
		paths[i] = strings.Split(cell, PathSeparator)
	}
	for _, regions := range paths {
		if shared := SharedEnd(regions, paths); shared > 0 {
			width = max(width, Width(strings.Join(regions[len(regions)-1-shared:], PathSeparator)))
		}
	}
	// Long names may differ only near their ends, which a narrow column cuts off.
	cells = slices.Compact(slices.Sorted(slices.Values(cells)))
	for width = max(width, leastFlexible); ; width++ {
		seen := map[string]bool{}
		for _, cell := range cells {
			seen[Path.squeeze(cell, width)[0]] = true
		}
		if len(seen) == len(cells) {
			return width
		}
	}
}
