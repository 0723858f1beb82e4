package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func TestMessageOrderFromOneSender(t *testing.T) {
	const parts = 4
	program := func(tag func(part int) int) sim.Program {
		return reducing(2, 10, func(r *sim.Rank, i int) {
			for part := range parts {
				if r.ID() == 0 {
					work(r, prepare, ms, i)
					r.Send(sim.Message{Peer: 1, Tag: part, Bytes: 2048})
				} else {
					r.Recv(sim.Message{Tag: tag(part)})
					work(r, process, ms, i)
				}
			}
		})
	}
	inOrder := program(func(part int) int { return part })
	s := analyse(t, program(func(part int) int { return parts - 1 - part }))
	expectFirst(t, s, want{"message-order", "MPI_Recv", []int{1}})
	gainsAs(t, s, inOrder, job.WhatIf{})
	expectNo(t, analyse(t, inOrder), "message-order")
}

func TestMessageOrderFromManySenders(t *testing.T) {
	program := func(from func(peer int) int) sim.Program {
		return reducing(8, 6, func(r *sim.Rank, i int) {
			if r.ID() > 0 {
				work(r, relax, trace.Ticks(8-r.ID())*ms, i)
				r.Send(sim.Message{Bytes: 2048})
			}
			for peer := 1; peer < r.Size() && r.ID() == 0; peer++ {
				r.Recv(sim.Message{Peer: from(peer)})
				work(r, process, ms, i)
			}
		})
	}
	s := analyse(t, program(func(peer int) int { return peer }))
	expectFirst(t, s, want{"message-order", "MPI_Recv", []int{0}})
	gainsAs(t, s, program(func(int) int { return sim.Any }), job.WhatIf{})
}

func TestMasterThatAsksInTurn(t *testing.T) {
	f := farm{ranks: 7, tasks: 600, size: about(ms, 0.9), inOrder: true}
	s := analyse(t, f.program())
	expect(t, s, want{"message-order", "MPI_Recv", []int{0}})
	f.inOrder = false
	gainsAs(t, s, f.program(), job.WhatIf{})
}

func TestWorkThatNeedsBothMessagesIsInOrder(t *testing.T) {
	expectNo(t, analyse(t, steps(3, 40, func(r *sim.Rank, i int) {
		if r.ID() == 0 {
			r.Recv(sim.Message{Peer: 1})
			r.Recv(sim.Message{Peer: 2})
		}
		work(r, relax, pick(r.ID() == 1, 3*ms, ms), i)
		if r.ID() > 0 {
			r.Send(sim.Message{Bytes: 8})
		}
		if i%10 == 9 {
			r.Allreduce(sim.World, 8)
		}
	})), "message-order")
}
