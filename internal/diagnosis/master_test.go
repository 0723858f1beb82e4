package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestMasterBottleneck(t *testing.T) {
	for name, masters := range map[string][]int{"rank 0": {0}, "the last rank": {11}, "two masters": {2, 7}} {
		t.Run(name, func(t *testing.T) {
			f := farm{ranks: 12, tasks: 200, masters: masters, service: 350 * us, size: about(ms, 0.6)}
			s := analyse(t, f.program())
			expect(t, s, want{"master-bottleneck", "prepare", masters})
			if limit := s.Structure.Farm.Limit; limit != "master" {
				t.Errorf("the limit is %s", limit)
			}
			factor := 4 / float64(len(masters))
			gainsAs(t, s, f.program(), job.WhatIf{Speedups: []job.Speedup{{Region: "prepare", Factor: factor}}})
		})
	}
}

func TestMasterSwampedByMessages(t *testing.T) {
	p := farm{ranks: 33, tasks: 2000, size: about(20*us, 0.2)}.program()
	p.Network = &sim.Network{Overhead: 2 * us, Latency: us, EagerLimit: 1 << 16}
	s := analyse(t, p)
	expect(t, s, want{"master-bottleneck", "main", []int{0}})
	mentions(t, s.Findings[0].Advice, "tasks in each message")
}

func TestMasterSetUpIsNoBottleneck(t *testing.T) {
	expect(t, analyse(t, farm{ranks: 8, tasks: 700, setUp: 60 * ms, service: us, size: about(ms, 0.1)}.program()),
		want{"serialization", "output", []int{0}})
}
