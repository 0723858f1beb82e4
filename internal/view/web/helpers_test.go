package web_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, what, got string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %q:\n%.3000s", what, part, got)
		}
	}
}

var (
	refine = sim.Function("refine", "/build/src/solver.c", 3)
	update = sim.Function("update", "/build/src/solver.c", 7)
)

// relay simulates four steps on six ranks. In each, rank 2 refines for a while, and then ranks 3 and 4 update in turn.
func relay(t testing.TB, refining trace.Ticks) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "relay")
	_, err := sim.Run(sim.Program{Ranks: 6, Main: func(r *sim.Rank) {
		for range 4 {
			if r.ID() == 2 {
				r.Work(refine, refining*sim.Millisecond)
				r.Send(sim.Message{Peer: 3, Tag: 7, Bytes: 512})
			}
			if r.ID() == 3 || r.ID() == 4 {
				r.Recv(sim.Message{Peer: r.ID() - 1, Tag: 7})
				r.Work(update, 10*sim.Millisecond)
			}
			if r.ID() == 3 {
				r.Send(sim.Message{Peer: 4, Tag: 7, Bytes: 512})
			}
			r.Allreduce(sim.World, 8)
		}
	}}, dir)
	check(t, err)
	return dir
}

// store runs commands on a store of its own.
type store struct {
	testing.TB
	program, dir string
}

func newStore(t testing.TB) store {
	return store{t, testenv.Longpole(t), filepath.Join(t.TempDir(), "store")}
}

func (s store) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, args...)
	cmd.Env = append(os.Environ(), "LONGPOLE_STORE="+s.dir)
	return cmd
}

func (s store) run(args ...string) string {
	s.Helper()
	cmd, errors := s.command(args...), new(strings.Builder)
	cmd.Stderr = errors
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("longpole %q: %v\n%s", args, err, errors)
	}
	return string(out)
}

// analyze returns the path of the job's overview.
func (s store) analyze(path string, flags ...string) string {
	s.Helper()
	var summary struct{ Job string }
	check(s, json.Unmarshal([]byte(s.run(append([]string{"analyze", path, "--json"}, flags...)...)), &summary))
	return "/jobs/" + summary.Job
}

// server is a running command that has printed its address.
type server struct {
	testing.TB
	// login is that address, and base its scheme and host.
	login, base string
	client      *http.Client
	// stop interrupts it, and checks that it ends well.
	stop func()
	pid  int
}

func (s store) start(args ...string) *server {
	s.Helper()
	login, process := s.launch(args...)
	served := reach(s, login)
	served.stop, served.pid = process.stop, process.pid
	return served
}

// launch is start without logging in. Of the server it sets only stop and pid.
func (s store) launch(args ...string) (login string, _ server) {
	s.Helper()
	cmd, errors := s.command(args...), new(strings.Builder)
	cmd.Stderr = errors
	out, err := cmd.StdoutPipe()
	check(s, err)
	check(s, cmd.Start())
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Signal(os.Interrupt) // Wait tells if it had ended.
		if err := cmd.Wait(); err != nil {
			s.Errorf("longpole %q: %v\n%s", args, err, errors)
		}
	})
	s.Cleanup(stop)
	line, err := bufio.NewReader(out).ReadString('\n')
	check(s, err)
	return strings.TrimSpace(strings.TrimPrefix(line, "HTTP")), server{stop: stop, pid: cmd.Process.Pid}
}

// reach logs in at an address.
func reach(t testing.TB, login string) *server {
	t.Helper()
	u, err := url.Parse(login)
	check(t, err)
	jar, err := cookiejar.New(nil)
	check(t, err)
	s := &server{TB: t, login: login, base: "http://" + u.Host, client: &http.Client{Jar: jar}}
	s.ask("GET", "/static/icon.svg?"+u.RawQuery, nil)
	return s
}

type answer struct {
	status int
	header http.Header
	url    *url.URL
	body   string
}

func (s *server) ask(method, path string, form url.Values) answer {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, s.base+path, strings.NewReader(form.Encode()))
	check(s, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := s.client.Do(request)
	check(s, err)
	body, err := io.ReadAll(response.Body)
	check(s, err)
	check(s, response.Body.Close())
	return answer{response.StatusCode, response.Header, response.Request.URL, string(body)}
}

func (s *server) get(path string) string {
	s.Helper()
	a := s.ask("GET", path, nil)
	if a.status != http.StatusOK {
		s.Errorf("GET %s: status %d\n%s", path, a.status, a.body)
	}
	return a.body
}
