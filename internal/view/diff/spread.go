package diff

import (
	"math"
	"slices"
)

// deviations is how many times the sides' median deviations a change must exceed. Ranges alone
// would not do: those of three runs a side lie apart by chance one time in ten.
const deviations = 3

// Pair is a figure on both sides, each the median of its runs. Change is B less A.
type Pair struct {
	A      float64 `json:"a"`
	B      float64 `json:"b"`
	Change float64 `json:"change"`
	// Spread is nil if each side has one run.
	Spread *Spread `json:"spread,omitempty"`
}

// Spread is the least and the greatest of each side's runs.
type Spread struct {
	A [2]float64 `json:"a"`
	B [2]float64 `json:"b"`
	// Exceeded is set if the change lies beyond the spread.
	Exceeded bool `json:"exceeded"`
}

// WithinSpread reports whether the runs are known to vary too much for the change to mean anything.
func (p Pair) WithinSpread() bool { return p.Spread != nil && !p.Spread.Exceeded }

// pair takes a figure of each run of A and of B.
func pair(a, b []float64) Pair {
	p := Pair{A: median(a), B: median(b)}
	if p.Change = p.B - p.A; len(a) == 1 && len(b) == 1 {
		return p
	}
	s := &Spread{A: [2]float64{slices.Min(a), slices.Max(a)}, B: [2]float64{slices.Min(b), slices.Max(b)}}
	noise := deviation(a) + deviation(b)
	if len(a) == 1 || len(b) == 1 {
		noise *= 2 // The single run is taken to vary as the others do.
	}
	s.Exceeded = (s.A[1] < s.B[0] || s.B[1] < s.A[0]) && math.Abs(p.Change) > deviations*noise
	p.Spread = s
	return p
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// deviation is the median distance from the median, which one disturbed run does not move.
func deviation(values []float64) float64 {
	middle, distances := median(values), make([]float64, len(values))
	for i, v := range values {
		distances[i] = math.Abs(v - middle)
	}
	return median(distances)
}
