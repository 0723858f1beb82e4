package record_test

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

type message struct {
	from, to int
	comm     trace.CommID
	tag      uint32
	bytes    int64
}

// expectSound checks that the trace has as many messages as the program has printed, that each has
// both its ends and the size that its tag tells, and that each request which starts also ends.
func expectSound(t *testing.T, s *session) run {
	t.Helper()
	r := s.load()
	open, sent := map[message]int{}, 0
	for rank, threads := range r.Events {
		events := slices.Concat(threads...)
		slices.SortStableFunc(events, func(a, b trace.Event) int { return cmp.Compare(a.Time, b.Time) })
		pending := map[uint64]trace.Event{}
		for _, e := range events {
			switch e.Kind {
			case trace.SendStart, trace.ReceivePost, trace.CollectiveStart:
				pending[e.Request] = e
			case trace.SendDone, trace.ReceiveDone, trace.CollectiveDone, trace.Cancel:
				start, known := pending[e.Request]
				if delete(pending, e.Request); !known {
					t.Errorf("rank %d ends a request that it never started: %+v", rank, e)
				} else if e.Kind == trace.Cancel && start.Kind == trace.SendStart {
					open[message{rank, int(start.Peer), start.Comm, start.Tag, start.Bytes}]--
					sent--
				}
			}
			switch e.Kind {
			case trace.Send, trace.SendStart:
				open[message{rank, int(e.Peer), e.Comm, e.Tag, e.Bytes}]++
				sent++
			case trace.Receive, trace.ReceiveDone:
				open[message{int(e.Peer), rank, e.Comm, e.Tag, e.Bytes}]--
				if e.Tag > 0 && e.Bytes != 4*int64(e.Tag) {
					t.Errorf("rank %d receives %d bytes with tag %d", rank, e.Bytes, e.Tag)
				}
			}
		}
		if len(pending) > 0 {
			t.Errorf("rank %d never ends %+v", rank, pending)
		}
	}
	for m, excess := range open {
		if excess != 0 {
			t.Errorf("%+v is sent %d times more than it is received", m, excess)
		}
	}
	s.printed(fmt.Sprintln(sent, "messages"))
	return r
}

// expectCollectives checks that all members tell the same story, and that bytes are received as they are sent.
func expectCollectives(t *testing.T, r run) {
	type call struct {
		kind trace.Kind
		op   trace.Collective
		root int32
	}
	stories, balance, seen := map[trace.CommID]map[trace.Rank][]call{}, map[call]int64{}, map[call]bool{}
	for rank, threads := range r.Events {
		for _, e := range threads[0] {
			if e.Kind != trace.CollectiveEnd && e.Kind != trace.CollectiveDone {
				continue
			}
			c := call{e.Kind, e.Collective, e.Peer}
			if stories[e.Comm] == nil {
				stories[e.Comm] = map[trace.Rank][]call{}
			}
			stories[e.Comm][trace.Rank(rank)] = append(stories[e.Comm][trace.Rank(rank)], c)
			balance[c] += e.Bytes - e.Received
			if e.Bytes > 0 || e.Collective == trace.Barrier {
				seen[call{kind: e.Kind, op: e.Collective}] = true
			}
			if rooted := e.Collective >= trace.Broadcast && e.Collective <= trace.Reduce; rooted != (e.Peer >= 0) {
				t.Errorf("the root of %+v is wrong", e)
			}
		}
	}
	for c, excess := range balance {
		if excess != 0 {
			t.Errorf("%+v sends %d bytes more than it receives", c, excess)
		}
	}
	if len(seen) != 2*int(trace.ExScan) {
		t.Errorf("only these collectives move data: %v", seen)
	}
	for comm, byRank := range stories {
		if group := r.Definitions.Comms[comm].Group; group != trace.NoGroup {
			members := r.Definitions.Groups[group].Members
			for _, member := range members {
				if len(byRank) != len(members) || !slices.Equal(byRank[member], byRank[members[0]]) {
					t.Errorf("the members %v of %s disagree: %v", members, r.Definitions.Comms[comm].Name, byRank)
				}
			}
		}
	}
}

func eachMPI(t *testing.T, test func(*testing.T, mpi)) {
	t.Parallel()
	for _, m := range []mpi{openMPI, mpich, openMPI5, mpich5} {
		t.Run(string(m), func(t *testing.T) { test(t, m) })
	}
}

func TestEveryFormOfCommunication(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		s := recordRun(t, m, m.launch(t, 4, m.compile(t, "testdata/forms.c")))
		r := expectSound(t, s)
		expectCollectives(t, r)
		expectVisits(t, r.profile(t, 0), map[string]int{
			"main/MPI_Init": 1, "main/blocking/MPI_Ssend": 1, "main/persistent/MPI_Start": 8, "main/probes/MPI_Mprobe": 1,
			"main/communicators/use/MPI_Comm_free": 15, "main/MPI_Finalize": 1,
		})
		if m != openMPI {
			expectVisits(t, r.profile(t, 0), map[string]int{"main/since_mpi_4/MPI_Allreduce_init": 1, "main/since_mpi_4/MPI_Isendrecv": 1})
		}
		// World and self; 13 made once, and 2 made in halves.
		if d := r.Definitions; len(d.Comms) != 2+13+2*2 || len(d.Grids) != 1 {
			t.Errorf("the communicators are %v, and the grids %v", d.Comms, d.Grids)
		}
		if warnings := s.analyze(s.dir).Warnings; len(warnings) > 0 {
			t.Errorf("the analysis warns: %v", warnings)
		}
		s.succeed(s.command(testenv.Longpole(t), "watch", s.dir, "--json", "--every", "100ms"))
		s.expectPostMortemWaiting(t, s.stdout.String())
	})
}

func TestFortranBindings(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		for i, binding := range []string{"mpif.h", "use mpi", "use mpi_f08"} {
			if m == mpich5 && i > 0 {
				break // Debian's gfortran cannot read modules that a newer one has built.
			}
			t.Run(binding, func(t *testing.T) {
				program := m.compile(t, "testdata/swap.F90", fmt.Sprint("-DBINDING=", i+1), "-fallow-argument-mismatch")
				r := expectSound(t, recordRun(t, m, m.launch(t, 2, program)))
				expectVisits(t, r.profile(t, 1), map[string]int{
					"main/pair/MPI_Init": 1, "main/pair/MPI_Comm_split": 1, "main/pair/swap/MPI_Irecv": 1, "main/pair/swap/MPI_Waitall": 1,
					"main/pair/swap/MPI_Allreduce": 1, "main/pair/MPI_Barrier": 1, "main/pair/MPI_Finalize": 1,
				})
				if source := r.region("swap").Source(); source != "swap.F90:19" {
					t.Errorf("swap is at %q", source)
				}
			})
		}
	})
}

func TestThreadsAndTheHeaderInCPlusPlus(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		program := m.compile(t, "testdata/threads.cpp", "-O1", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", "-Wall", "-Wextra", "-Werror")
		s := recordRun(t, m, m.launch(t, 2, program))
		r := expectSound(t, s)
		if threads := len(r.Events[0]); threads < 2 || threads > 4 {
			t.Errorf("at most 4 threads were alive at once, but there are %d streams", threads)
		}
		sends, regions := 0, 0
		for path, use := range r.profile(t, 0) {
			if strings.HasSuffix(path, "/mesh::Halo::swap/swapping") {
				regions += use.visits
			} else if strings.HasSuffix(path, "/mesh::Halo::swap/swapping/MPI_Send") {
				sends += use.visits
			}
		}
		if sends != 60 || regions != 12 {
			t.Errorf("%d sends in %d regions: %v", sends, regions, r.profile(t, 0))
		}
		if got, want := probes(t, s.dir), "wave@-1=-0 wave@0=-0.5 wave@1=-1 wave@2=-1.5"; got != want {
			t.Errorf("the probes are %q, want %q", got, want)
		}
	})
}

func probes(t *testing.T, dir string) string {
	tr, err := format.Open(dir)
	check(t, err)
	reader := trace.WithSamples(tr.NewReader())
	check(t, reader.Open(0, 0))
	batch := make([]trace.Event, 4096)
	n, err := reader.Read(batch)
	check(t, err)
	var found []string
	for _, e := range batch[:n] {
		if e.Kind == trace.Sample {
			found = append(found, fmt.Sprintf("%s@%d=%g", tr.Definitions().Counters[e.Counter].Name, e.Step(), e.Value()))
		}
	}
	check(t, reader.Close())
	return strings.Join(found, " ")
}

func TestPython(t *testing.T) {
	t.Parallel()
	for _, m := range []mpi{openMPI, mpich5} {
		t.Run(string(m), func(t *testing.T) {
			python := "/usr/bin/python3"
			if m == mpich5 {
				python = m.tool(t, "python3")
			} else if exec.Command(python, "-c", "import mpi4py").Run() != nil {
				testenv.Missing(t, "Debian's python3-mpi4py")
			}
			r := expectSound(t, recordRun(t, m, m.launch(t, 2, python, "testdata/swap.py")))
			expectVisits(t, r.profile(t, 0), map[string]int{
				"swap.py/MPI_Init_thread": 1, "swap.py/swap/MPI_Sendrecv_replace": 1, "swap.py/MPI_Mrecv": 1, "swap.py/MPI_Allgatherv": 1, "MPI_Finalize": 1,
			})
		})
	}
}
