package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestMovingImbalance(t *testing.T) {
	for name, c := range map[string]struct {
		ranks, steps int
		slow         func(i int) int
		want         []int
	}{
		"in turn":                {6, 12, func(i int) int { return i % 6 }, []int{0, 1, 2, 3, 4, 5}},
		"fewer steps than ranks": {64, 5, func(i int) int { return 9 * i }, []int{0, 9, 18, 27, 36}},
		"at random":              {8, 40, func(i int) int { return int(8 * sim.Uniform(3, i)) }, nil},
		"between two ranks":      {2, 10, func(i int) int { return i % 2 }, []int{0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			p := reducing(c.ranks, c.steps, func(r *sim.Rank, i int) {
				work(r, relax, 2*ms, i)
				work(r, refine, pick(r.ID() == c.slow(i), 4*ms, ms), i)
			})
			s := analyse(t, p)
			expect(t, s, want{"moving-imbalance", "refine", c.want})
			gainsAs(t, s, p, job.WhatIf{Balance: []string{"refine"}})
		})
	}
}

func TestMovingImbalanceInTheNumberOfCalls(t *testing.T) {
	p := reducing(4, 8, func(r *sim.Rank, i int) {
		r.Enter(relax)
		for range pick(r.ID() == i%4, 30, 10) {
			work(r, refine, 100*us, i)
		}
		r.Leave()
	})
	s := analyse(t, p)
	expect(t, s, want{"moving-imbalance", "refine", []int{0, 1, 2, 3}})
	gainsAs(t, s, p, job.WhatIf{Balance: []string{"relax"}})
}

func TestMovingAndFixedImbalanceTogether(t *testing.T) {
	expect(t, analyse(t, reducing(8, 16, func(r *sim.Rank, i int) {
		work(r, refine, pick(r.ID() == i%8, 5*ms, ms), i)
		r.Allreduce(sim.World, 8)
		work(r, smooth, pick(r.ID() == 3, 2*ms, ms), i)
	})), want{"moving-imbalance", "refine", nil}, want{"load-imbalance", "smooth", []int{3}})
}

func TestMovingLoadWithoutSynchronisationEvensOut(t *testing.T) {
	expectAllClear(t, analyse(t, steps(8, 16, func(r *sim.Rank, i int) {
		work(r, refine, pick(r.ID() == i%8, 5*ms, ms), i)
	})))
}
