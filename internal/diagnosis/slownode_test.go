package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestSlowNode(t *testing.T) {
	program := func(slowRelax, slowRefine func(rank int) bool) sim.Program {
		p := reducing(16, 10, func(r *sim.Rank, i int) {
			work(r, relax, pick(slowRelax(r.ID()), 5600*us, 4*ms), i)
			swap(r, 4096, ring(r)...)
			work(r, refine, pick(slowRefine(r.ID()), 2800*us, 2*ms), i)
		})
		p.RanksPerNode = 4
		return p
	}
	nowhere, thirdNode := func(int) bool { return false }, func(rank int) bool { return rank/4 == 2 }
	twoHalves := func(rank int) bool { return rank >= 6 && rank < 10 }

	s := analyse(t, program(thirdNode, thirdNode))
	expect(t, s, want{"slow-node", "relax", []int{8, 9, 10, 11}})
	gainsAs(t, s, program(nowhere, nowhere), job.WhatIf{})

	expect(t, analyse(t, program(nowhere, thirdNode)), want{"load-imbalance", "refine", []int{8, 9, 10, 11}})
	expect(t, analyse(t, program(twoHalves, twoHalves)), want{"load-imbalance", "relax", []int{6, 7, 8, 9}})
}
