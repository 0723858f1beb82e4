package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func outputs(r *sim.Rank, times int, bytes int64, d trace.Ticks) {
	r.Enter(output)
	for range times {
		r.Write(bytes, d)
	}
	r.Leave()
}

// afterWork is a program of 8 ranks that do something after the even work of each step.
func afterWork(then func(r *sim.Rank)) sim.Program {
	return reducing(8, 6, func(r *sim.Rank, i int) {
		work(r, relax, 10*ms, i)
		then(r)
	})
}

func writesTogether(d trace.Ticks) sim.Program {
	return afterWork(func(r *sim.Rank) {
		r.Enter(output)
		r.WriteAll(sim.World, 1<<20, d)
		r.Leave()
	})
}

var everyoneWrites = afterWork(func(r *sim.Rank) { outputs(r, 1, 1<<20, 2*ms) })

// withFiles has programs with a fault in their I/O, and each as it is once that is mended.
var withFiles = map[string]struct {
	program, fixed sim.Program
	want
	words string
}{
	"one writer": {afterWork(func(r *sim.Rank) { outputs(r, int(pick(r.ID() == 2, 1, 0)), 8<<20, 16*ms) }), everyoneWrites,
		want{"serial-io", "write", []int{2}}, "runs only on rank 2"},
	"writers in turn": {afterWork(func(r *sim.Rank) {
		if r.ID() > 0 {
			r.Recv(sim.Message{Peer: r.ID() - 1})
		}
		if outputs(r, 1, 1<<20, 2*ms); r.ID() < r.Size()-1 {
			r.Send(sim.Message{Peer: r.ID() + 1, Bytes: 4})
		}
	}), everyoneWrites, want{"serial-io", "write", []int{0, 1, 2, 3, 4, 5, 6, 7}}, "wait their turn"},
	"small writes": {afterWork(func(r *sim.Rank) { outputs(r, 100, 24, 50*us) }), afterWork(func(r *sim.Rank) { outputs(r, 1, 2400, 50*us) }),
		want{"small-io", "write", nil}, "many small writes on all ranks, of 24 B each"},
	"collective writes": {writesTogether(5 * ms), writesTogether(0), want{"io-on-path", "MPI_File_write_all", nil}, "MPI_File_write_all in output"},
}

func TestFaultsInIO(t *testing.T) {
	for name, c := range withFiles {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, c.program)
			expect(t, s, c.want)
			mentions(t, s.Findings[0].Title, c.words)
			gainsAs(t, s, c.fixed, job.WhatIf{})
		})
	}
}

func TestIOThatNobodyWaitsForIsNoFinding(t *testing.T) {
	s := analyse(t, reducing(8, 6, func(r *sim.Rank, i int) {
		if r.ID() == 0 {
			outputs(r, 1, 1<<20, 9*ms)
		} else {
			work(r, relax, 10*ms, i)
		}
	}))
	expect(t, s)
}

func TestLateWriterIsBlamedAndPredicted(t *testing.T) {
	p := steps(4, 6, func(r *sim.Rank, i int) {
		if work(r, relax, pick(r.ID() == 3, ms, 8*ms), i); r.ID() == 3 {
			work(r, refine, 20*ms, i)
		}
		r.WriteAll(sim.World, 1<<20, 2*ms)
	})
	truth, err := sim.Run(p, t.TempDir())
	must(t, err)
	s := run(t, job.Request{Trace: truth.Trace})
	expectFirst(t, s, want{"load-imbalance", "refine", []int{3}})
	near(t, "wait_file", s.Totals["wait_file"], truth.Totals["wait_file"], 1e-9)
	near(t, "io_time", s.Totals["io_time"], truth.Totals["wait_file"]+4*6*0.002, 1e-9)
	near(t, "io_bytes_written", s.Totals["io_bytes_written"], 4*6<<20, 0)
	near(t, "bytes_sent", s.Totals["bytes_sent"], 0, 0)
	for _, region := range []string{"refine", "MPI_File_write_all"} {
		change := job.WhatIf{Speedups: []job.Speedup{{Region: region, Factor: 4}}}
		near(t, "the run with a faster "+region, run(t, job.Request{Trace: truth.Trace, WhatIf: &change}).Predicted, runtimeOf(t, p, change), 1e-4)
	}
	classic := run(t, job.Request{Trace: truth.Trace, Waits: job.ClassicWaits})
	near(t, "the classic I/O", classic.Totals["wait_file"]+classic.Totals["io_time"]+classic.Totals["io_bytes_written"], 0, 0)
}

func TestBarrierThatMayGuardAFileStays(t *testing.T) {
	seesaw := func(use func(r *sim.Rank)) sim.Program {
		return steps(4, 8, func(r *sim.Rank, i int) {
			work(r, relax, pick((r.ID()+i)%2 == 0, 10*ms, 2*ms), i)
			use(r)
			r.Barrier(sim.World)
		})
	}
	expectNo(t, analyse(t, seesaw(func(r *sim.Rank) {
		if r.ID() == 0 {
			r.Write(64, us)
		} else {
			r.Read(64, us)
		}
	})), "needless-barrier")
	for name, harmless := range map[string]func(*sim.Rank){
		"all read":        func(r *sim.Rank) { r.Read(64, us) },
		"one keeps a log": func(r *sim.Rank) { outputs(r, int(pick(r.ID() == 0, 1, 0)), 64, us) },
	} {
		s := analyse(t, seesaw(harmless))
		var kinds string
		for _, f := range s.Findings {
			kinds += f.Kind
		}
		mentions(t, name+": "+kinds, "needless-barrier")
	}
}
