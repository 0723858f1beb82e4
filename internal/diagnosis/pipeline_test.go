package diagnosis_test

import (
	"slices"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// pipelineOf passes items along ranks. Stages take 1 ms in relax, or the given time in refine.
func pipelineOf(order []int, items int, bytes int64, slow map[int]trace.Ticks) sim.Program {
	return steps(len(order), items, func(r *sim.Rank, i int) {
		at := slices.Index(order, r.ID())
		if at > 0 {
			r.Recv(sim.Message{Peer: order[at-1]})
		}
		if d, ok := slow[r.ID()]; ok {
			work(r, refine, d, i)
		} else {
			work(r, relax, ms, i)
		}
		if at < len(order)-1 {
			r.Send(sim.Message{Peer: order[at+1], Bytes: bytes})
		}
	})
}

func TestPipelineStage(t *testing.T) {
	order := []int{3, 0, 5, 1, 4, 2}
	for name, c := range map[string]struct {
		bytes       int64
		slow, fixed map[int]trace.Ticks
		ranks       []int
	}{
		"eager":             {512, map[int]trace.Ticks{1: 3 * ms}, nil, []int{1}},
		"rendezvous":        {1 << 17, map[int]trace.Ticks{1: 3 * ms}, nil, []int{1}},
		"the first stage":   {512, map[int]trace.Ticks{3: 2 * ms}, nil, []int{3}},
		"the last stage":    {1 << 17, map[int]trace.Ticks{2: 2 * ms}, nil, []int{2}},
		"two as slow":       {512, map[int]trace.Ticks{0: 3 * ms, 4: 3 * ms}, nil, []int{0, 4}},
		"a second slow one": {512, map[int]trace.Ticks{0: 3 * ms, 4: 4 * ms}, map[int]trace.Ticks{0: 3 * ms, 4: 3 * ms}, []int{4}},
	} {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, pipelineOf(order, 40, c.bytes, c.slow))
			if s.Structure.Kind != result.Pipeline || !slices.Equal(s.Structure.Stages, order) {
				t.Errorf("the structure is %+v", s.Structure)
			}
			expect(t, s, want{"pipeline-stage", "refine", c.ranks})
			gainsAs(t, s, pipelineOf(order, 40, c.bytes, c.fixed), job.WhatIf{})
		})
	}
}

func TestEvenPipeline(t *testing.T) {
	expectAllClear(t, analyse(t, pipelineOf([]int{0, 1, 2, 3}, 300, 2048, nil)))

	short := analyse(t, pipelineOf([]int{0, 1, 2, 3, 4, 5, 6, 7}, 4, 512, nil))
	expect(t, short, want{"serialization", "relax", nil})
	mentions(t, short.Findings[0].Advice, "filling and draining")
}
