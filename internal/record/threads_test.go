package record_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"longpole/internal/metric"
	"longpole/internal/testing/testenv"
)

// buildWith compiles with Open MPI's wrapper around another compiler.
func buildWith(t *testing.T, compiler, output string, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), output)
	cmd := exec.Command(openMPI.tool(t, "mpicc"), append([]string{"-g", "-O2", "-fopenmp", "-o", path}, args...)...)
	cmd.Env = append(cmd.Environ(), "OMPI_CC="+testenv.Program(t, compiler))
	if printed, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	return path
}

var placeOfDirective = regexp.MustCompile(` @[^/]*`)

// visitsOf adds up the call paths that end in a text, whatever the places of their directives.
func visitsOf(profile map[string]usage, end string) (visits int) {
	for path, u := range profile {
		if strings.HasSuffix(placeOfDirective.ReplaceAllString(path, ""), end) {
			visits += u.visits
		}
	}
	return visits
}

func TestOpenMPRuntimes(t *testing.T) {
	t.Parallel()
	for name, program := range map[string]func(*testing.T) []string{
		"GCC":  func(t *testing.T) []string { return []string{buildWith(t, "gcc", "teams", "testdata/teams.c")} },
		"LLVM": func(t *testing.T) []string { return []string{buildWith(t, "clang", "teams", "testdata/teams.c")} },
		"loaded by handle": func(t *testing.T) []string {
			return []string{openMPI.compile(t, "testdata/plugin.c"), buildWith(t, "gcc", "teams.so", "-shared", "-fPIC", "testdata/teams.c")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := recordRun(t, openMPI, openMPI.launch(t, 1, append([]string{"-x", "OMP_WAIT_POLICY=passive"}, program(t)...)...))
			s.printed("3 2540088\n")
			r := s.load()
			profile := r.profile(t, 0)
			// Eight regions have three threads. Three have two, each of which leads two more. One has only one.
			if got := visitsOf(profile, "!$omp parallel"); got != 8*3+3*(2+2*2) || len(r.Events[0]) > 5 {
				t.Errorf("%d threads enter %d parallel regions: %v", len(r.Events[0]), got, profile)
			}
			if visitsOf(profile, "!$omp parallel/nap") < 2*3 || visitsOf(profile, "!$omp parallel/spin") == 0 {
				t.Errorf("the workers' functions are missing from %v", profile)
			}
			summary := s.analyze(s.dir)
			if summary.Totals[metric.WaitCritical.Name()] == 0 || summary.Totals[metric.WaitLock.Name()] == 0 || len(summary.Warnings) > 0 {
				t.Errorf("the totals are %v, and the warnings %v", summary.Totals, summary.Warnings)
			}
		})
	}
}

func TestOpenMPInFortran(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, openMPI.launch(t, 1, "-x", "OMP_WAIT_POLICY=passive", openMPI.compile(t, "testdata/teams.F90", "-fopenmp")))
	s.printed("40400\n")
	if profile := s.load().profile(t, 0); visitsOf(profile, "!$omp parallel/!$omp implicit barrier") != 2*3 {
		t.Errorf("three threads do not pass two barriers in %v", profile)
	}
}

func TestPOSIXThreadsAreUndisturbed(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, openMPI.launch(t, 1, openMPI.compile(t, "testdata/pthreads.c")))
	s.printed("40000\n")
	// No two of its threads overlap, and those of the MPI library and the recorder are not the program's.
	r := s.load()
	if profile := r.profile(t, 0); len(r.Events[0]) != 2 || visitsOf(profile, "pthread_create") != 4 || visitsOf(profile, "pthread_join") != 6 {
		t.Errorf("%d threads have the profile %v", len(r.Events[0]), profile)
	}
}

func TestAnIdleThreadHidesNoDeadlock(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	hanging := openMPI.launch(t, 2, openMPI.compile(t, "testdata/pthreads.c"), "hang")
	process, wait, said := s.logged(t, s.recorder(openMPI, hanging, "--no-analyze", "--every", "300ms").Args...)
	const cycle = "Deadlock: rank 0 waits in MPI_Recv for rank 1; rank 1 waits in MPI_Recv for rank 0."
	eventually(t, cycle, func() bool { return strings.Contains(said(), cycle) })
	if check(t, process.Signal(syscall.SIGTERM)); wait() == nil {
		t.Errorf("want a failure:\n%s", said())
	}
}

func TestWatchingFollowsAWorker(t *testing.T) {
	t.Parallel()
	program := openMPI.compile(t, "testdata/waits/omp-worker/omp-worker.c", "-g", "-O2", "-fopenmp")
	s := recordRun(t, openMPI, openMPI.launch(t, 3, "-x", "OMP_WAIT_POLICY=passive", program))
	s.succeed(s.command(testenv.Longpole(t), "watch", s.dir, "--json", "--every", "1s"))
	if printed := s.stdout.String(); !regexp.MustCompile(`"cause":{"callpath":\["main","time_step",[^]]*"solve_chemistry"`).MatchString(printed) {
		t.Errorf("no window names the cause:\n%s", printed)
	}
}
