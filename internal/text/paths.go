package text

import (
	"slices"
	"strings"
)

// PathSeparator stands between a caller and its callee.
const PathSeparator = " > "

// CallPath names the last depth regions of a call path, leaving out main and what lies around it.
func CallPath(names []string, depth int) string {
	if len(names) == 0 {
		return "(outside any region)"
	}
	// A Fortran program's path starts with the executable, main and MAIN__.
	for i, name := range slices.Backward(names[:min(3, len(names)-1)]) {
		if short := ShortName(name); short == "main" || short == "MAIN__" {
			names = names[i+1:]
			break
		}
	}
	var short []string
	for _, name := range names[max(0, len(names)-depth):] {
		short = append(short, ShortName(name))
	}
	return strings.Join(short, PathSeparator)
}

// CallPathAmong is CallPath for one row of a table. If another row ends in the same two regions,
// it names the caller that tells them apart, as in "send > MPI_Wait in solve", where a narrow column keeps it.
func CallPathAmong(names []string, rows [][]string, depth int) string {
	shared := SharedEnd(names, rows)
	if shared < 2 {
		return CallPath(names, depth)
	}
	return CallPath(names, min(shared, depth)) + " in " + ShortName(names[len(names)-1-shared])
}

// SharedEnd is the most regions at the end of a call path, short of all, that another path ends in too.
func SharedEnd(names []string, others [][]string) (shared int) {
	for _, other := range others {
		n := 0
		for n < min(len(names), len(other)) && names[len(names)-1-n] == other[len(other)-1-n] {
			n++
		}
		if n < len(names) {
			shared = max(shared, n)
		}
	}
	return shared
}
