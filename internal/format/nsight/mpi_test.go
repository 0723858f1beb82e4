package nsight_test

import (
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/result"
)

func expectWaits(t *testing.T, s *result.Summary, microseconds map[string]float64) {
	t.Helper()
	for _, name := range []string{"late_sender", "late_receiver", "wait_nxn", "wait_barrier", "late_broadcast", "wait_nonblocking_collective"} {
		Near(t, name, s.Totals[name], microseconds[name]*1e-6, 1e-12)
	}
	if len(s.Warnings) > 0 {
		t.Errorf("there are warnings: %v", s.Warnings)
	}
}

func TestMessagesAndCollectives(t *testing.T) {
	x := newExport(us)
	// Each process has a handle of its own for the one communicator, and the higher process is rank 0.
	a, b := x.process(8).mpi(0, 1000), x.process(7).mpi(1, 1000)
	a.message(50, 51, "MPI_Send", 111, 1, nil)
	b.message(20, 52, "MPI_Recv", 222, 0, nil)

	a.message(100, 101, "MPI_Irecv", 111, 1, 1)
	a.message(102, 103, "MPI_Isend", 111, 1, 2)
	a.wait(110, 152, "MPI_Waitall", 1, 2)
	b.message(100, 101, "MPI_Irecv", 222, 0, 1)
	b.message(150, 151, "MPI_Isend", 222, 0, 2)
	b.wait(152, 153, "MPI_Waitall", 1, 2)

	for range 2 {
		a.message(200, 208, "MPI_Sendrecv", 111, 1, nil)
		b.message(207, 208, "MPI_Sendrecv", 222, 0, nil)
	}

	a.collective(300, 321, "MPI_Allreduce", 111, nil, nil)
	b.collective(320, 321, "MPI_Allreduce", 222, nil, nil)
	a.collective(400, 412, "MPI_Bcast", 111, 1, nil)
	b.collective(411, 412, "MPI_Bcast", 222, 1, nil)
	a.collective(500, 501, "MPI_Ibarrier", 111, nil, 3)
	a.wait(502, 516, "MPI_Wait", 3)
	b.collective(515, 516, "MPI_Ibarrier", 222, nil, 3)
	b.wait(516, 517, "MPI_Wait", 3)

	if d := x.read(t).Definitions(); d.Excerpt || d.OmitsMessages {
		t.Errorf("the definitions are %+v", d)
	}
	s := Analyse(t, job.Request{Trace: x.file(t)})
	expectWaits(t, s, map[string]float64{"late_sender": 30 + 40 + 7, "wait_nxn": 20, "late_broadcast": 11, "wait_nonblocking_collective": 13})
	Near(t, "the run time", s.Runtime, 990e-6, 1e-12)
}

// Ranks 2 and 0, in that order, share a communicator. Its handle then goes to one of ranks 0 and 1.
func TestCommunicatorsAreAsDescribed(t *testing.T) {
	x := newExport(us)
	ranks := []thread{x.process(7).mpi(0, 1000), x.process(8).mpi(1, 1000), x.process(9).mpi(2, 1000)}
	x.insert("MPI_COMMUNICATORS", 2, 15*us, 77, 0, 2, 2, 1)
	x.insert("MPI_COMMUNICATORS", 0, 15*us, 55, 1, 2, 2, 1)
	ranks[0].message(20, 61, "MPI_Recv", 55, 0, nil)
	ranks[2].message(60, 61, "MPI_Send", 77, 1, nil)
	x.insert("MPI_COMMUNICATORS", 0, 100*us, 55, 0, 2, 0, 1)
	x.insert("MPI_COMMUNICATORS", 1, 100*us, 77, 1, 2, 0, 1)
	ranks[0].collective(200, 226, "MPI_Barrier", 55, nil, nil)
	ranks[1].collective(225, 226, "MPI_Barrier", 77, nil, nil)
	expectWaits(t, Analyse(t, job.Request{Trace: x.file(t)}), map[string]float64{"late_sender": 40, "wait_barrier": 25})
}

func TestUndescribedCommunicatorsAreNotGuessed(t *testing.T) {
	x := newExport(us)
	for rank := range 4 {
		p := x.process(7+rank).mpi(rank, 1000)
		p.collective(100+rank, 110, "MPI_Barrier", 0x44000000, nil, nil)
		p.collective(200+100*rank, 600, "MPI_Allreduce", 0x84000000, nil, nil)
	}
	expectWaits(t, Analyse(t, job.Request{Trace: x.file(t)}), map[string]float64{"wait_barrier": 3 + 2 + 1})
	d := x.read(t).Definitions()
	if expectCaveat(t, d.Caveats, "no certain partners"); !d.OmitsMessages {
		t.Error("the trace is taken to have all messages")
	}
}

func TestRequests(t *testing.T) {
	x := newExport(1)
	p := x.process(7).mpi(0, 90)
	x.process(8).mpi(1, 90)
	p.message(10, 11, "MPI_Recv_init", 1, 1, 4)
	p.message(12, 13, "MPI_Isend", 1, 1, 5)
	p.wait(14, 15, "MPI_Start", 4)
	p.wait(16, 17, "MPI_Waitany", 4, 5)
	p.wait(18, 19, "MPI_Test", 4)
	p.wait(20, 21, "MPI_Wait", 4)
	p.wait(22, 23, "MPI_Start", 4)
	p.wait(24, 25, "MPI_Start", 4)
	p.message(26, 27, "MPI_Irecv", 1, noID, 6)
	p.wait(28, 29, "MPI_Waitall", 4, 6)
	expectLanes(t, x.read(t), `0 MPI_Init{ }10 10 MPI_Recv_init{ }11 12 MPI_Isend{ start:1 }13 14 MPI_Start{ post:2 }15 16 MPI_Waitany{ sent:1 }17
		18 MPI_Test{ }19 20 MPI_Wait{ received:2 }21 22 MPI_Start{ post:3 }23 24 MPI_Start{ received:3 post:4 }25 26 MPI_Irecv{ }27
		28 MPI_Waitall{ received:4 }29 90 MPI_Finalize{ }91`)
}

func TestMissingRanks(t *testing.T) {
	x := newExport(us)
	a, b := x.process(7).mpi(1, 1000), x.process(8).mpi(3, 1000)
	a.message(20, 52, "MPI_Recv", 1, 3, nil)
	b.message(50, 51, "MPI_Send", 1, 1, nil)
	a.message(60, 90, "MPI_Recv", 1, 0, nil)
	a.collective(100, 130, "MPI_Bcast", 1, 0, nil)
	b.collective(120, 130, "MPI_Bcast", 1, 0, nil)
	expectWaits(t, Analyse(t, job.Request{Trace: x.file(t)}), map[string]float64{"late_sender": 30})
	expectCaveat(t, x.read(t).Definitions().Caveats, "Only 2 of at least 4 MPI ranks")
}
