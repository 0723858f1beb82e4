package record_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"longpole/internal/format"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/record"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// common holds what all tests share: the built recorders and programs.
var common string

func TestMain(m *testing.M) {
	var err error
	if common, err = os.MkdirTemp("", "record-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(common) //nolint:errcheck // It is temporary.
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An mpi is the suffix of an implementation's programs in Debian, or as .ci/install-mpi names them.
type mpi string

const openMPI, mpich, openMPI5, mpich5 mpi = "openmpi", "mpich", "openmpi5", "mpich5"

func (m mpi) tool(t testing.TB, name string) string { return testenv.Program(t, name+"."+string(m)) }

func (m mpi) launch(t testing.TB, ranks int, program ...string) []string {
	return append([]string{m.tool(t, "mpiexec"), "-n", fmt.Sprint(ranks)}, program...)
}

var made sync.Map

// once makes something for all the tests that ask for it.
func once(t testing.TB, key string, build func() (string, error)) string {
	t.Helper()
	get, _ := made.LoadOrStore(key, sync.OnceValues(build))
	path, err := get.(func() (string, error))()
	check(t, err)
	return path
}

func (m mpi) compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	compiler := m.tool(t, map[string]string{".c": "mpicc", ".cpp": "mpicxx", ".F90": "mpif90"}[filepath.Ext(source)])
	return once(t, fmt.Sprint(m, source, flags), func() (string, error) {
		dir, err := os.MkdirTemp(common, "")
		if err != nil {
			return "", err
		}
		program := filepath.Join(dir, "program")
		args := append([]string{"-g", "-I.", "-o", program, source, "-x", "c", "testdata/idle.c", "-x", "none"}, flags...)
		if filepath.Ext(source) == ".F90" {
			args = append(args, "-J"+dir)
		}
		if output, err := exec.Command(compiler, args...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
		return program, nil
	})
}

func cases(t testing.TB, args ...string) []string {
	return openMPI.launch(t, 2, append([]string{openMPI.compile(t, "testdata/cases.c", "-O2")}, args...)...)
}

// A session runs commands with a store and a recording's directory of its own.
type session struct {
	t              testing.TB
	home, dir      string
	stdout, stderr bytes.Buffer
}

func newSession(t testing.TB) *session {
	home := t.TempDir()
	return &session{t: t, home: home, dir: filepath.Join(home, "a run")}
}

func (s *session) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "LONGPOLE_STORE="+filepath.Join(s.home, "store"), "LONGPOLE_CACHE="+common,
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_rmaps_base_oversubscribe=1",
		"OMPI_MCA_hwloc_base_binding_policy=none", "OMPI_MCA_mpi_yield_when_idle=1", "OMPI_MCA_odls_base_sigkill_timeout=0",
		// Looking for fabrics costs more than most of these programs.
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_mtl=^ofi,psm,psm2", "OMPI_MCA_osc=sm", "UCX_TLS=self,posix",
		"HWLOC_PLUGINS_PATH="+s.home, "OMPI_MCA_orte_tmpdir_base="+s.home,
		"PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", "PRTE_MCA_hwloc_default_binding_policy=none", "PRTE_MCA_prte_tmpdir_base="+s.home)
	s.stdout.Reset()
	s.stderr.Reset()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &s.stdout, &s.stderr, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func (s *session) run(cmd *exec.Cmd) int {
	s.t.Helper()
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode()
}

func (s *session) succeed(cmd *exec.Cmd) {
	s.t.Helper()
	if status := s.run(cmd); status != 0 {
		s.t.Fatalf("%v: status %d\n%s%s", cmd.Args, status, &s.stdout, &s.stderr)
	}
}

// shim builds the recorder, and returns the library that is preloaded.
func (m mpi) shim(t testing.TB) string {
	cc := m.tool(t, "mpicc")
	return once(t, cc, func() (string, error) { return record.Build(context.Background(), cc, common, func(string) {}) })
}

func (s *session) recorder(m mpi, command []string, flags ...string) *exec.Cmd {
	cc := m.tool(s.t, "mpicc")
	m.shim(s.t)
	return s.command(slices.Concat([]string{testenv.Longpole(s.t), "record", "--cc", cc, "-o", s.dir}, flags, []string{"--"}, command)...)
}

// recordRun records a command that must succeed.
func recordRun(t testing.TB, m mpi, command []string, flags ...string) *session {
	t.Helper()
	s := newSession(t)
	s.succeed(s.recorder(m, command, append(flags, "--no-analyze")...))
	return s
}

func (s *session) said(part string) {
	s.t.Helper()
	if !strings.Contains(s.stderr.String(), part) {
		s.t.Errorf("%q is not in:\n%s", part, &s.stderr)
	}
}

func (s *session) printed(want string) {
	s.t.Helper()
	if s.stdout.String() != want {
		s.t.Errorf("the output is %q, want %q\n%s", &s.stdout, want, &s.stderr)
	}
}

func (s *session) analyze(path string) (summary result.Summary) {
	s.t.Helper()
	s.succeed(s.command(testenv.Longpole(s.t), "analyze", "--json", path))
	check(s.t, json.Unmarshal(s.stdout.Bytes(), &summary))
	return summary
}

// load reads the trace, which OTF2's own tool must accept.
func (s *session) load() run {
	s.t.Helper()
	output, err := exec.Command(testenv.Program(s.t, "otf2-print"), "--silent", "-Werror", filepath.Join(s.dir, "traces.otf2")).CombinedOutput()
	if err != nil || bytes.Contains(output, []byte("warning")) {
		s.t.Fatalf("otf2-print: %v\n%s\n%s", err, output, &s.stderr)
	}
	tr, err := format.Open(s.dir)
	check(s.t, err)
	whole, err := otf2write.Load(tr)
	check(s.t, err)
	return run{whole}
}

type run struct{ otf2write.Whole }

type usage struct {
	visits int
	// time leaves out the callees.
	time trace.Ticks
}

// profile is keyed by paths such as "main/swap/MPI_Send". Regions must be left as they were entered.
func (r run) profile(t testing.TB, rank int) map[string]usage {
	t.Helper()
	profile := map[string]usage{}
	for thread, events := range r.Events[rank] {
		var stack []string
		var since trace.Ticks
		for _, e := range events {
			if e.Kind > trace.Leave {
				continue
			}
			path, name := strings.Join(stack, "/"), r.Region(e.Region).Name
			if len(stack) > 0 {
				profile[path] = usage{profile[path].visits, profile[path].time + e.Time - since}
			}
			if since = e.Time; e.Kind == trace.Enter {
				stack = append(stack, name)
				path = strings.Join(stack, "/")
				profile[path] = usage{profile[path].visits + 1, profile[path].time}
			} else if len(stack) == 0 || stack[len(stack)-1] != name {
				t.Fatalf("rank %d, thread %d leaves %s in %s", rank, thread, name, path)
			} else {
				stack = stack[:len(stack)-1]
			}
		}
		if len(stack) > 0 {
			t.Errorf("rank %d, thread %d never leaves %v", rank, thread, stack)
		}
	}
	return profile
}

func expectVisits(t testing.TB, profile map[string]usage, want map[string]int) {
	t.Helper()
	for path, visits := range want {
		if profile[path].visits != visits {
			t.Errorf("%s has %d visits, want %d, in %v", path, profile[path].visits, visits, profile)
		}
	}
}

func (r run) region(name string) trace.Region {
	for _, e := range slices.Concat(r.Events[0]...) {
		if e.Kind == trace.Enter && r.Region(e.Region).Name == name {
			return r.Region(e.Region)
		}
	}
	return trace.Region{}
}
