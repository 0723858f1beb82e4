package service_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"longpole/internal/job"
	"longpole/internal/service/api"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

// traceRoot holds the traces that all tests share.
var traceRoot string

func TestMain(m *testing.M) {
	if special := os.Getenv(greedyVariable); special != "" {
		panic(workGreedily(special))
	}
	traceRoot = must(os.MkdirTemp("", "longpole-service"))
	defer func() { _ = os.RemoveAll(traceRoot) }()
	m.Run()
}

// must is for what fails only if the test itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func simulated(name string, size sim.Size) func() string {
	return sync.OnceValue(func() string {
		dir := filepath.Join(traceRoot, name)
		must(sim.Run(must(sim.Build("halo", size)), dir))
		return dir
	})
}

var (
	smallTrace = simulated("small", sim.Size{Ranks: 8, Events: 5000, Seed: 1})
	otherTrace = simulated("other", sim.Size{Ranks: 4, Events: 1000, Seed: 2})
	largeTrace = simulated("large", sim.Size{Ranks: 64, Events: 2_000_000, Seed: 3})
)

// site is one test's processes.
type site struct {
	*testing.T
	*rig.Rig
	ctx context.Context
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{T: t, Rig: rig.New(t.TempDir(), testenv.Longpole(t))}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	s.ctx = ctx
	t.Cleanup(func() {
		cancel()
		s.Close()
		for _, p := range s.Processes() {
			if t.Failed() {
				t.Logf("%s said:\n%s", p.Name, p.LastWords())
			}
		}
	})
	return s
}

func (s *site) check(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

func (s *site) wantText(got string, wants ...string) {
	s.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			s.Errorf("no %q in %q", want, got)
		}
	}
}

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	s.check(rig.Await(s.ctx, what, holds))
}

// oldestNATS is Debian's server.
func oldestNATS(t *testing.T) string { return testenv.Program(t, "nats-server") }

var buildNATS sync.Once

// newestNATS is the server in go.mod, as a program.
func newestNATS(t *testing.T) string {
	path := filepath.Join(testenv.Root(t), "build", "nats-server")
	buildNATS.Do(func() {
		must(exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "github.com/nats-io/nats-server/v2").Output())
	})
	return path
}

func (s *site) startNATS(program string, count int, config string) []*rig.Process {
	s.Helper()
	servers, err := s.StartNATS(s.ctx, program, count, config)
	s.check(err)
	return servers
}

// start waits until the process is ready. Unless it is a worker, it may read the shared traces.
func (s *site) start(command string, flags ...string) *rig.Process {
	s.Helper()
	if command != "worker" {
		flags = append(flags, "--trace-root", traceRoot)
	}
	p, err := s.Start(s.ctx, command, flags...)
	s.check(err)
	return p
}

func (s *site) connect(options ...nats.Option) *nats.Conn {
	s.Helper()
	conn, err := s.Connect(options...)
	s.check(err)
	s.Cleanup(conn.Close)
	return conn
}

// run runs a command to its end, and returns its standard output and error, and its exit status.
func (s *site) run(program string, args ...string) (output, complaints string, status int) {
	s.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Env, cmd.Stderr = append(rig.Environment(), "HOME="+s.Dir, "XDG_CONFIG_HOME="+s.Dir, "XDG_DATA_HOME="+s.Dir), &stderr
	stdout, err := cmd.Output()
	if !errors.As(err, new(*exec.ExitError)) {
		s.check(err)
	}
	return string(stdout), stderr.String(), cmd.ProcessState.ExitCode()
}

func (s *site) succeed(program string, args ...string) string {
	s.Helper()
	output, complaints, status := s.run(program, args...)
	if status != 0 {
		s.Fatalf("%q ended with %d: %s", args, status, complaints)
	}
	return output
}

func (s *site) longpole(args ...string) string {
	s.Helper()
	return s.succeed(testenv.Longpole(s), args...)
}

// refused wants longpole to fail, and returns why it did.
func (s *site) refused(args ...string) string {
	s.Helper()
	_, complaints, status := s.run(testenv.Longpole(s), args...)
	if status == 0 {
		s.Errorf("%q succeeded", args)
	}
	return complaints
}

func (s *site) write(name, content string) string {
	s.Helper()
	path := filepath.Join(s.Dir, name)
	s.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// admin is the administrator at one coordinator's HTTP API.
type admin struct {
	*site
	*api.Client
}

func (s *site) admin(p *rig.Process) admin { return admin{s, must(p.Client())} }

func (a admin) submit(trace string, shards int) string {
	a.Helper()
	status, err := a.Submit(a.ctx, job.Submission{Request: job.Request{Trace: trace, Shards: shards}})
	a.check(err)
	return status.ID
}

// upload sends a trace as a tar file.
func (a admin) upload(trace string) string {
	a.Helper()
	archive := a.succeed("tar", "-cf", "-", "-C", trace, ".")
	status, err := a.Upload(a.ctx, job.Submission{Request: job.Request{Trace: "run.tar"}}, func() (io.ReadCloser, int64, error) {
		return io.NopCloser(strings.NewReader(archive)), int64(len(archive)), nil
	})
	a.check(err)
	return status.ID
}

func (a admin) wantEnd(id string, want job.State) job.Status {
	a.Helper()
	status, err := a.Wait(a.ctx, id, func(job.Status) {})
	if a.check(err); status.State != want {
		a.Fatalf("job %s is %s, not %s: %s", id, status.State, want, status.Error)
	}
	return status
}

func (a admin) state(id string) job.State { return must(a.Status(a.ctx, id)).State }

func (a admin) count() int { return len(must(a.List(a.ctx))) }

// servedScratch is where serve keeps intermediate data.
func (s *site) servedScratch() string { return filepath.Join(s.Store(), "longpole.queue", "scratch") }

func decode[T any](data string) (value T) {
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		panic(fmt.Errorf("%w in %q", err, data))
	}
	return value
}
