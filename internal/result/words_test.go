package result

import (
	"testing"

	"longpole/internal/job"
)

func TestSayfLeavesItsArgumentsAlone(t *testing.T) {
	for want, s := range map[string]*Summary{
		"Tasks wait in PVM for the busiest task's job, rank (MPI task). Try MPI_Isend.":  {RankWord: "task", Library: "PVM"},
		"Ranks wait in MPI for the busiest rank's task, rank (MPI task). Try MPI_Isend.": {},
	} {
		if got := s.Sayf("Ranks wait in MPI for the busiest rank's task, %s. Try MPI_Isend.", "rank (MPI task)"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRestOfPathSaysWhatItHolds(t *testing.T) {
	for want, s := range map[string]*Summary{
		"(all communication)":                            {Ranks: 2, Threads: 2},
		"(all communication and synchronisation)":        {Ranks: 2, Threads: 4},
		"(all communication, and all outside the phase)": {Ranks: 2, Threads: 4, Request: job.Request{Phase: "solve"}},
	} {
		if got := s.RestOfPath().CallPath[0]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
