package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

// handOver has even ranks send and then work, and odd ranks work and then receive.
func handOver(send func(*sim.Rank, sim.Message), bytes int64, receiverWork *sim.Func) sim.Program {
	return reducing(4, 10, func(r *sim.Rank, i int) {
		if r.ID()%2 == 0 {
			send(r, sim.Message{Peer: r.ID() + 1, Bytes: bytes})
			work(r, relax, 3*ms, i)
		} else {
			work(r, receiverWork, 3*ms, i)
			r.Recv(sim.Message{Peer: r.ID() - 1})
		}
		r.Waitall()
	})
}

func TestLateReceiver(t *testing.T) {
	isend := func(r *sim.Rank, m sim.Message) { r.Isend(m) }
	for name, c := range map[string]struct {
		program      sim.Program
		call, reason string
	}{
		"synchronous":              {handOver((*sim.Rank).Ssend, 8, relax), "MPI_Ssend", "synchronous"},
		"rendezvous":               {handOver((*sim.Rank).Send, 1<<17, relax), "MPI_Send", "128 KiB"},
		"with different functions": {handOver((*sim.Rank).Ssend, 8, smooth), "MPI_Ssend", "synchronous"},
	} {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, c.program)
			expect(t, s, want{"late-receiver", c.call, []int{0, 2}})
			mentions(t, s.Findings[0].Evidence, c.reason)
			gainsAs(t, s, handOver(isend, 1<<17, relax), job.WhatIf{})
		})
	}
}

func TestEagerSendsDoNotBlock(t *testing.T) {
	expectAllClear(t, analyse(t, handOver((*sim.Rank).Send, 8, relax)))
}

func TestBlockedSendsToABusyReceiverAreASymptom(t *testing.T) {
	expect(t, analyse(t, reducing(4, 10, func(r *sim.Rank, i int) {
		work(r, relax, pick(r.ID() == 1, 5*ms, 2*ms), i)
		if r.ID()%2 == 0 {
			r.Ssend(sim.Message{Peer: r.ID() + 1, Bytes: 8})
		} else {
			r.Recv(sim.Message{Peer: r.ID() - 1})
		}
	})), want{"load-imbalance", "relax", []int{1}})
}
