package profile

import "slices"

// Bearers lists the ranks that bear nearly all of a sum: the largest until they have nine tenths
// of it, and any other within a factor of three of the last of those, so that equals are not parted.
func Bearers(byRank []float64) []int {
	least, count := lastBearer(byRank), 0
	bears := func(value float64) bool { return value > 0 && 3*value >= least }
	for _, value := range byRank {
		if bears(value) {
			count++
		}
	}
	ranks := make([]int, 0, count)
	for rank, value := range byRank {
		if bears(value) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// lastBearer is the least of the largest values that have nine tenths of the sum. It sorts only those near the answer.
func lastBearer(byRank []float64) (least float64) {
	const fewToSort, mostRounds = 256, 64
	var sum, covered float64
	values := make([]float64, 0, len(byRank))
	for _, value := range byRank {
		if sum += value; value > 0 {
			values = append(values, value)
		}
	}
	for round := 0; len(values) > fewToSort && round < mostRounds; round++ {
		pivot := values[len(values)/2]
		var above, equal float64
		for _, value := range values {
			if value > pivot {
				above += value
			} else if value == pivot {
				equal += value
			}
		}
		switch {
		case covered+above >= 0.9*sum:
			values = slices.DeleteFunc(values, func(value float64) bool { return value <= pivot })
		case covered+above+equal >= 0.9*sum:
			return pivot
		default:
			least, covered = pivot, covered+above+equal
			values = slices.DeleteFunc(values, func(value float64) bool { return value >= pivot })
		}
	}
	slices.Sort(values)
	for _, value := range slices.Backward(values) {
		if least, covered = value, covered+value; covered >= 0.9*sum {
			break
		}
	}
	return least
}
