package record_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// library is the path of the shared object that has the calls.
func (m mpi) library(t *testing.T) string {
	needed, err := exec.Command("ldd", filepath.Join(filepath.Dir(m.shim(t)), "liblongpole-recorder.so")).Output()
	check(t, err)
	found := regexp.MustCompile(`/\S*/libmpi(ch)?\.so\S*`).Find(needed)
	if found == nil {
		t.Fatalf("no MPI library is among\n%s", needed)
	}
	return string(found)
}

func TestCallsFoundByHandle(t *testing.T) {
	t.Parallel()
	program := openMPI.compile(t, "testdata/handle.c", "-Wl,--as-needed")
	r := expectSound(t, recordRun(t, openMPI, openMPI.launch(t, 2, program, openMPI.library(t))))
	expectVisits(t, r.profile(t, 1), map[string]int{"main/MPI_Init": 1, "main/MPI_Recv": 1, "main/MPI_Finalize": 1})
}

func TestSessions(t *testing.T) {
	t.Parallel()
	for _, m := range []mpi{mpich, openMPI5, mpich5} {
		for _, args := range [][]string{nil, {"world"}} {
			t.Run(strings.Join(append([]string{string(m)}, args...), " "), func(t *testing.T) {
				s := recordRun(t, m, append(m.launch(t, 2, m.compile(t, "testdata/sessions.c")), args...))
				if warned := strings.Contains(s.stderr.String(), "only MPI sessions"); warned != (args == nil) {
					t.Errorf("record says:\n%s", &s.stderr)
				}
				expectVisits(t, expectSound(t, s).profile(t, 0), map[string]int{
					"main/join/MPI_Session_init": 2, "main/join/MPI_Comm_create_from_group": 2, "main/swap/MPI_Sendrecv_replace": 3,
					"main/MPI_Init": len(args), "main/MPI_Finalize": len(args),
				})
				if summary := s.analyze(s.dir); summary.Totals["late_sender"] == 0 || len(summary.Warnings) > 0 {
					t.Errorf("the totals are %v, and the warnings %v", summary.Totals, summary.Warnings)
				}
			})
		}
	}
}
