package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestSmallMessages(t *testing.T) {
	for call, exchange := range map[string]func(r *sim.Rank, bytes int64){
		"MPI_Send": func(r *sim.Rank, bytes int64) {
			r.Send(sim.Message{Peer: ring(r)[0], Bytes: bytes})
			r.Recv(sim.Message{Peer: ring(r)[1]})
		},
		"MPI_Isend":     func(r *sim.Rank, bytes int64) { swap(r, bytes, ring(r)...) },
		"MPI_Allreduce": func(r *sim.Rank, bytes int64) { r.Allreduce(sim.World, bytes) },
	} {
		t.Run(call, func(t *testing.T) {
			program := func(pieces int64) sim.Program {
				return steps(4, 5, func(r *sim.Rank, i int) {
					work(r, relax, ms, i)
					for range pieces {
						exchange(r, 3200/pieces)
					}
				})
			}
			s := analyse(t, program(400))
			expect(t, s, want{"small-messages", call, []int{0, 1, 2, 3}})
			gainsAs(t, s, program(1), job.WhatIf{})
			if !s.Findings[0].UpperBound {
				t.Error("the gain is not marked as a bound")
			}
		})
	}
}

func TestSmallMessagesThatCostLittle(t *testing.T) {
	expectAllClear(t, analyse(t, steps(4, 300, func(r *sim.Rank, i int) {
		work(r, relax, ms, i)
		swap(r, 8, ring(r)...)
	})))
}
