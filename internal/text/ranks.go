package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// rankRuns is how many ranges, strides or single ranks are spelt out.
	rankRuns = 5
	// shortestStride is the fewest ranks for which "0, 2, ..., 8" is shorter than the list.
	shortestStride = 5
)

// Ranks lists ranks briefly: "0-3, 8", "0, 4, ..., 60" or "1, 7, 9, 12, 20 and 31 more".
func Ranks(ranks []int) string {
	// Most lists ascend already, and copying a million ranks would take most of a report's time.
	for i := 1; i < len(ranks); i++ {
		if ranks[i] <= ranks[i-1] {
			return Ranks(slices.Compact(slices.Sorted(slices.Values(ranks))))
		}
	}
	var runs []string
	for len(ranks) > 0 {
		// "and 1 more" would be longer than the rank itself.
		if len(runs) == rankRuns && len(ranks) > 1 {
			return fmt.Sprintf("%s and %s more", strings.Join(runs, ", "), Count(len(ranks)))
		}
		run, length := firstRun(ranks)
		runs, ranks = append(runs, run), ranks[length:]
	}
	return strings.Join(runs, ", ")
}

// NamedRanks is Ranks with its noun: "rank 5", "ranks 0-3" or "no rank".
func NamedRanks(ranks []int) string {
	switch len(ranks) {
	case 0:
		return "no rank"
	case 1:
		return "rank " + Ranks(ranks)
	}
	return "ranks " + Ranks(ranks)
}

func firstRun(ranks []int) (run string, length int) {
	length = 1
	for length < len(ranks) && ranks[length]-ranks[length-1] == ranks[1]-ranks[0] {
		length++
	}
	switch {
	case length > 1 && ranks[1] == ranks[0]+1:
		return fmt.Sprintf("%d-%d", ranks[0], ranks[length-1]), length
	case length >= shortestStride:
		return fmt.Sprintf("%d, %d, ..., %d", ranks[0], ranks[1], ranks[length-1]), length
	}
	return strconv.Itoa(ranks[0]), 1
}
