package record_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

func decode(t *testing.T, encoded []byte) (u result.Update) {
	t.Helper()
	check(t, json.Unmarshal(encoded, &u))
	return u
}

// expectPostMortemWaiting takes what watch --json has printed.
func (s *session) expectPostMortemWaiting(t *testing.T, printed string) {
	t.Helper()
	sums := map[string]float64{}
	for line := range strings.Lines(printed) {
		for name, value := range decode(t, []byte(line)).Window.Totals {
			sums[name] += value
		}
	}
	want := s.analyze(s.dir).Totals
	for m := range metric.Common {
		if m.IsWait() && math.Abs(sums[m.Name()]-want[m.Name()]) > 1e-10 || metric.Waiting(want) == 0 {
			t.Errorf("the windows have %v s of %s, and the trace %v s", sums[m.Name()], m.Name(), want[m.Name()])
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw ", what)
		}
	}
}

func TestWatchingARunAddsUpToItsTrace(t *testing.T) {
	t.Parallel()
	s, watcher := newSession(t), newSession(t)
	cmd := s.recorder(openMPI, openMPI.launch(t, 8, openMPI.compile(t, filepath.Join(testenv.Root(t), "examples", "hidden-cause-8", "hidden-cause.c"))), "--no-analyze")
	check(t, cmd.Start())
	eventually(t, "the recording", func() bool { _, err := os.Stat(filepath.Join(s.dir, "journal", "exclude")); return err == nil })
	watcher.succeed(watcher.command(testenv.Longpole(t), "watch", s.dir, "--json", "--every", "700ms"))
	check(t, cmd.Wait())
	s.expectPostMortemWaiting(t, watcher.stdout.String())
	if !strings.Contains(watcher.stdout.String(), `"cause":{"callpath":["main","time_step","refine_mesh"`) {
		t.Errorf("no window names the cause:\n%s", &watcher.stdout)
	}
}

// logged starts a command whose standard error can be read while it runs.
func (s *session) logged(t *testing.T, args ...string) (process *os.Process, wait func() error, said func() string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	check(t, log.Close())
	return cmd.Process, cmd.Wait, func() string {
		text, err := os.ReadFile(log.Name())
		check(t, err)
		return string(text)
	}
}

// browse logs in at the address that a command prints, and returns a way to ask for its pages.
func browse(t *testing.T, said func() string) func(method, path string) string {
	address := regexp.MustCompile(`(http://[^/]+)(\S+)\n`)
	eventually(t, "an address", func() bool { return address.MatchString(said()) })
	login := address.FindStringSubmatch(said())
	jar, err := cookiejar.New(nil)
	check(t, err)
	ask := func(method, path string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, login[1]+path, nil)
		check(t, err)
		response, err := (&http.Client{Jar: jar}).Do(request)
		check(t, err)
		page, err := io.ReadAll(response.Body)
		check(t, err)
		check(t, response.Body.Close())
		return string(page)
	}
	ask(http.MethodGet, login[2])
	return ask
}

func TestTheLivePageLeadsToTheJob(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`id="open-job"[^>]* href="([^"]+)"`)
	follow := func(ask func(method, path string) string) string {
		eventually(t, "the link", func() bool { return link.MatchString(ask(http.MethodGet, "/live")) })
		overview := link.FindStringSubmatch(ask(http.MethodGet, "/live"))[1]
		if page := ask(http.MethodGet, overview); !strings.Contains(page, "MPI_Ssend") {
			t.Errorf("the link leads to\n%s", page)
		}
		return overview
	}
	s := newSession(t)
	process, wait, said := s.logged(t, s.recorder(openMPI, cases(t, "deadlock"), "--web", "--every", "300ms").Args...)
	ask := browse(t, said)
	eventually(t, "the deadlock", func() bool { return strings.Contains(ask(http.MethodGet, "/live"), "Deadlock") })
	check(t, process.Signal(syscall.SIGTERM))
	recorded := follow(ask)
	if check(t, process.Signal(syscall.SIGTERM)); wait() == nil {
		t.Errorf("the program's status is lost:\n%s", said())
	}

	// One watcher's store has the job, and the other's does not.
	for _, watcher := range []*session{s, newSession(t)} {
		process, wait, said := watcher.logged(t, testenv.Longpole(t), "watch", s.dir, "--web")
		ask := browse(t, said)
		eventually(t, "the offer", func() bool { return strings.Contains(ask(http.MethodGet, "/live"), `id="analyse"`) })
		ask(http.MethodPost, "/live")
		if watched := follow(ask); (watched == recorded) != (watcher == s) {
			t.Errorf("record leads to %s, and watch to %s", recorded, watched)
		}
		check(t, process.Signal(syscall.SIGTERM))
		check(t, wait())
	}
}

func TestADeadlockShowsInTheTerminalOnThePageAndOnNATS(t *testing.T) {
	t.Parallel()
	host, err := bus.StartService(t.TempDir(), bus.Access{
		Address:  &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)},
		Identify: func(secret string) (job.Principal, bool) { return job.Principal{Name: "ada"}, secret == "secret" },
	}, zap.NewNop())
	check(t, err)
	defer host.Close()
	url := fmt.Sprint("nats://127.0.0.1:", host.Port())
	conn, err := nats.Connect(url, nats.Token("secret"))
	check(t, err)
	defer conn.Close()
	heard, err := conn.SubscribeSync("longpole.v1.live.ada.a_run.deadlock")
	check(t, err)
	check(t, conn.Flush())

	s := newSession(t)
	process, wait, said := s.logged(t, s.recorder(openMPI, cases(t, "deadlock"),
		"--no-analyze", "--web", "--every", "300ms", "--nats", url, "--nats-token", "secret", "--owner", "ada").Args...)
	const cycle = "Deadlock: rank 0 waits in MPI_Ssend for rank 1; rank 1 waits in MPI_Wait for rank 0."
	eventually(t, cycle, func() bool { return strings.Contains(said(), cycle) })

	message, err := heard.NextMsg(time.Minute)
	check(t, err)
	if stall := decode(t, message.Data).Stall; len(stall.Cycle) != 2 || stall.Cycle[1].Source != "cases.c:36" {
		t.Errorf("NATS says %s", message.Data)
	}
	if page := browse(t, said)(http.MethodGet, "/live"); !strings.Contains(page, cycle) {
		t.Errorf("the page is\n%s", page)
	}
	check(t, process.Signal(syscall.SIGTERM))
	if wait() == nil || strings.Count(said(), cycle) != 1 || !strings.Contains(said(), "in all") {
		t.Errorf("want a failure, the cycle once, and the totals:\n%s", said())
	}
}

func TestADeadlockOfPollingLoopsShows(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	process, wait, said := s.logged(t, s.recorder(openMPI, cases(t, "poll-for-ever"), "--no-analyze", "--every", "300ms").Args...)
	const cycle = "gives up: rank 0 waits in MPI_Test for rank 1; rank 1 waits in MPI_Test for rank 0."
	eventually(t, cycle, func() bool { return strings.Contains(said(), cycle) })
	if check(t, process.Signal(syscall.SIGTERM)); wait() == nil {
		t.Errorf("want a failure:\n%s", said())
	}
}

func TestRecordOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	gone, log, err := os.Pipe()
	check(t, err)
	check(t, gone.Close())
	cmd := s.recorder(openMPI, cases(t, "swap"), "--no-analyze", "--live")
	cmd.Stderr = log
	check(t, cmd.Run())
	check(t, log.Close())
	_, err = os.Stat(filepath.Join(s.dir, "traces.otf2"))
	check(t, err)
}

func TestTheAnalysisTakesTheEditedMetricsFile(t *testing.T) {
	t.Parallel()
	s, file := newSession(t), filepath.Join(t.TempDir(), "my.metrics")
	check(t, os.WriteFile(file, []byte("first = sum(time, ranks)\n"), 0o600))
	editing := append([]string{"sh", "-c", `echo 'second = sum(bytes_sent, ranks)' > "$0" && exec "$@"`, file}, cases(t, "swap")...)
	s.succeed(s.recorder(openMPI, editing, "--live", "--metrics", file))
	if report := s.stdout.String(); !strings.Contains(report, "  second  24 B") {
		t.Errorf("the report is\n%s", report)
	}
}

func TestMetricsFromAPipeLast(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, cases(t, "swap"))
	cmd := s.command(testenv.Longpole(t), "watch", s.dir, "--metrics", "/dev/stdin")
	cmd.Stdin = strings.NewReader("sent = sum(bytes_sent, ranks)\n")
	if s.succeed(cmd); !strings.Contains(s.stdout.String(), "; sent 24 B") {
		t.Errorf("watch says\n%s", &s.stdout)
	}
}

func TestWatchSaysThatTheProgramHasYetToStart(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	check(t, os.MkdirAll(filepath.Join(s.dir, "journal"), 0o750))
	check(t, os.WriteFile(filepath.Join(s.dir, "journal", "exclude"), nil, 0o600))
	process, wait, said := s.logged(t, testenv.Longpole(t), "watch", s.dir)
	eventually(t, "a notice", func() bool { return strings.Contains(said(), "waiting for the program to get through MPI_Init") })
	check(t, process.Signal(os.Interrupt))
	check(t, wait())
}

func TestWatchSaysWhenRanksFallSilent(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, cases(t, "swap"))
	// That is how the journals look after everything was killed.
	check(t, os.Remove(filepath.Join(s.dir, "journal", "exited")))
	journal := filepath.Join(s.dir, "journal", "1-of-2")
	info, err := os.Stat(journal)
	check(t, err)
	check(t, os.Truncate(journal, info.Size()/2))
	process, wait, said := s.logged(t, testenv.Longpole(t), "watch", s.dir, "--every", "100ms")
	eventually(t, "word of rank 1", func() bool { return strings.Contains(said(), "Nothing new comes from rank 1:") })
	check(t, process.Signal(os.Interrupt))
	check(t, wait())
}

func TestWatchRefusesWhatIsNoRecording(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	if status := s.run(s.command(testenv.Longpole(t), "watch", s.home)); status != 1 {
		t.Errorf("the status is %d", status)
	}
	s.said(s.home + " is not a directory that 'longpole record' has made")
}
