package result

import "testing"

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
