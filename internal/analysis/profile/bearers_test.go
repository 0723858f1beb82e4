package profile

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBearers(t *testing.T) {
	for _, c := range []struct {
		byRank []float64
		want   []int
	}{
		{[]float64{0, 0}, []int{}},
		{[]float64{1, 95, 0, 4}, []int{1}},
		{[]float64{60, 31, 11, 1}, []int{0, 1, 2}},
	} {
		if got := Bearers(c.byRank); got == nil || !slices.Equal(got, c.want) {
			t.Errorf("the bearers of %v are %v, want %v", c.byRank, got, c.want)
		}
	}
}

func TestLastBearerOfManyIsThatOfASort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Whole numbers add up alike in any order.
	for name, draw := range map[string]func(rank int) int{
		"equal":     func(int) int { return 7 },
		"few kinds": func(int) int { return random.IntN(4) },
		"even":      func(int) int { return random.IntN(1e6) },
		"skewed":    func(int) int { return 1 << random.IntN(30) },
		"ascending": func(rank int) int { return rank },
		"valley":    func(rank int) int { return 1 + max(rank-2500, 2500-rank) },
	} {
		values := make([]float64, 5000)
		var sum, covered, want float64
		for rank := range values {
			values[rank] = float64(draw(rank))
			sum += values[rank]
		}
		for _, value := range slices.Backward(slices.Sorted(slices.Values(values))) {
			if covered < 0.9*sum {
				want, covered = value, covered+value
			}
		}
		if got := lastBearer(values); got != want {
			t.Errorf("%s: got %g, want %g", name, got, want)
		}
	}
}
