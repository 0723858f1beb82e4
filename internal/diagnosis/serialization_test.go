package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestSerialSection(t *testing.T) {
	program := func(serial func(r *sim.Rank, i int)) sim.Program {
		return reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, relax, 4*ms, i)
			r.Reduce(sim.World, 3, 4096)
			serial(r, i)
			r.Bcast(sim.World, 3, 4096)
		})
	}
	s := analyse(t, program(func(r *sim.Rank, i int) { work(r, output, pick(r.ID() == 3, 4*ms, 0), i) }))
	expect(t, s, want{"serialization", "output", []int{3}})
	gainsAs(t, s, program(func(r *sim.Rank, i int) { work(r, output, 500*us, i) }), job.WhatIf{})
}

func TestRanksThatTakeTurns(t *testing.T) {
	for name, turn := range map[string]func(r *sim.Rank, i int){
		"by a token": func(r *sim.Rank, i int) {
			if r.ID() > 0 {
				r.Recv(sim.Message{Peer: r.ID() - 1})
			}
			work(r, output, ms, i)
			if r.ID() < r.Size()-1 {
				r.Send(sim.Message{Peer: r.ID() + 1, Bytes: 8})
			}
		},
		"by barriers": func(r *sim.Rank, i int) {
			for rank := range r.Size() {
				if rank == r.ID() {
					work(r, output, ms, i)
				}
				r.Barrier(sim.World)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, reducing(6, 8, func(r *sim.Rank, i int) {
				work(r, relax, 4*ms, i)
				turn(r, i)
			}))
			expect(t, s, want{"serialization", "output", []int{0, 1, 2, 3, 4, 5}})
			gainsAs(t, s, reducing(6, 8, func(r *sim.Rank, i int) { work(r, relax, 5*ms, i) }), job.WhatIf{})
		})
	}
}

func TestLoneWorkBesideOtherWorkIsNotSerial(t *testing.T) {
	p := reducing(8, 10, func(r *sim.Rank, i int) {
		if r.ID() == 0 {
			work(r, output, 8*ms, i)
		} else {
			work(r, relax, 5*ms, i)
		}
	})
	s := analyse(t, p)
	expect(t, s, want{"load-imbalance", "output", []int{0}})
	gainsAs(t, s, p, job.WhatIf{Speedups: []job.Speedup{{Region: "output", Factor: 2}}})
	mentions(t, s.Findings[0].Evidence, "then relax on")
}
