package record_test

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"longpole/internal/record/journal"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

func sizeOf(t *testing.T, dir string) (total int64) {
	check(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	}))
	return total
}

func TestRecordAnalysesAndKeepsTheExitStatus(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	if status := s.run(s.recorder(openMPI, cases(t, "swap", "7"))); status != 7 {
		t.Errorf("the status is %d\n%s", status, &s.stderr)
	}
	if output := s.stdout.String(); !strings.Contains(output, "2 ranks") || !strings.Contains(output, "6 messages") {
		t.Errorf("the output is %s", output)
	}
	if status := s.run(s.recorder(openMPI, cases(t, "swap"))); status != 1 {
		t.Errorf("recording into the same directory gives %d", status)
	}
	s.said("is not empty")
}

func TestRunsThatDieKeepTheirStatusAndTheirLastCalls(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]int{"abort": 9, "crash": 128 + int(syscall.SIGSEGV), "die-in-finalize": 128 + int(syscall.SIGKILL)} {
		s := newSession(t)
		if status := s.run(s.recorder(openMPI, cases(t, name), "--no-analyze")); status != want {
			t.Errorf("%s gives status %d, want %d\n%s", name, status, want, &s.stderr)
		}
		expectVisits(t, s.load().profile(t, 1), map[string]int{"main/swap/MPI_Sendrecv": 3})
	}
}

func TestProgramIsUndisturbed(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, alone(t, optimised, "undisturbed"))
	s.printed("finished\n")
	expectVisits(t, s.load().profile(t, 0), map[string]int{"main/MPI_Finalize": 1})
	s.succeed(s.command(cases(t, "pauses")...))
	s.printed("finished\n")
}

func TestPcontrol(t *testing.T) {
	t.Parallel()
	expectVisits(t, recordRun(t, openMPI, cases(t, "pauses")).load().profile(t, 0), map[string]int{
		"main/pauses/outer": 1, "main/pauses/outer/swap/MPI_Sendrecv": 2, "main/pauses/outer/MEASUREMENT OFF": 1,
		"main/pauses/swap/MPI_Sendrecv": 3, "main/pauses/MEASUREMENT OFF": 1, "main/MPI_Finalize": 1,
	})
}

func TestPollingLoopIsFewCalls(t *testing.T) {
	t.Parallel()
	polls := recordRun(t, openMPI, []string{mpich.compile(t, "testdata/cases.c", "-O2"), "polls"}, "--cc", mpich.tool(t, "mpicc"))
	if use := polls.load().profile(t, 0)["main/polls/MPI_Iprobe"]; use.visits == 0 || use.visits > 20_000 {
		t.Errorf("200,000 polls make %d calls", use.visits)
	}
}

func TestSizeCap(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, cases(t, "chatter"), "--max-size", "1MiB")
	s.printed("finished\n")
	s.said("the size cap was reached")
	if size := sizeOf(t, s.dir); size > 1<<20 || size < 1<<18 {
		t.Errorf("the recording takes %d bytes", size)
	}
	s.load()
}

func TestBuffersAreReused(t *testing.T) {
	t.Parallel()
	s := recordRun(t, openMPI, alone(t, optimised, "chatter"))
	expectVisits(t, s.load().profile(t, 0), map[string]int{"main/talk_to_self/MPI_Sendrecv": 200_000})
}

// recordInVain records a command that succeeds, but whose trace cannot be written whole.
func recordInVain(t *testing.T, m mpi, command []string) *session {
	t.Helper()
	s := newSession(t)
	if status := s.run(s.recorder(m, command, "--no-analyze")); status != 1 {
		t.Errorf("the status is %d\n%s", status, &s.stderr)
	}
	return s
}

func TestFailingWritesStopOnlyTheRecording(t *testing.T) {
	t.Parallel()
	s := recordInVain(t, openMPI, cases(t, "fill-disk"))
	s.printed("finished\n")
	s.said("rank 1 runs on unrecorded")
	s.said("the recording breaks off")
	if swaps := s.load().profile(t, 1)["main/fill_disk/swap/MPI_Sendrecv"]; swaps.visits != 3 {
		t.Errorf("%d calls from before the failure are left", swaps.visits)
	}
}

func TestProgramOfAnotherMPIRunsUnrecorded(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		other := map[mpi]mpi{openMPI: mpich, mpich: openMPI, openMPI5: mpich5, mpich5: openMPI5}[m]
		s := recordInVain(t, other, m.launch(t, 2, m.compile(t, "testdata/cases.c", "-O2"), "swap"))
		s.printed("finished\n")
		s.said("name the program's MPI compiler with --cc")
		s.said("nothing was recorded")
		if _, err := os.Stat(s.dir); err == nil {
			t.Error("an empty recording is left")
		}
	})
}

func TestRankWithoutTheRecorderHangsNothing(t *testing.T) {
	t.Parallel()
	program := openMPI.compile(t, "testdata/cases.c", "-O2")
	s := recordRun(t, openMPI, openMPI.launch(t, 1, program, "swap", ":", "-n", "1", "env", "-u", "LD_PRELOAD", program, "swap"))
	s.printed("finished\n")
	s.said("nothing was recorded of rank 1")
	s.load()
	watcher := newSession(t)
	watcher.succeed(watcher.command(testenv.Longpole(t), "watch", s.dir, "--json", "--every", "1m"))
	last, want := decode(t, watcher.stdout.Bytes()), s.analyze(s.dir).Runtime
	if math.Abs(last.SoFar.Runtime-want) > 1e-9 || !strings.Contains(fmt.Sprint(last.Warnings), "nothing is recorded of rank") {
		t.Errorf("watch says %s, and the run time is %v", &watcher.stdout, want)
	}
}

// A second daemon with an environment of its own stands for another node.
func TestSettingsReachAnotherNode(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	agent := filepath.Join(s.home, "agent")
	check(t, os.WriteFile(agent, []byte("#!/bin/sh\nshift\nexec env -i PATH=\"$PATH\" sh -c \"$*\"\n"), 0o700))
	command := openMPI.launch(t, 2, "--mca", "plm_rsh_agent", agent, "--host", "localhost,127.0.0.2", "--mca", "btl", "self,tcp",
		"--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo", openMPI.compile(t, "testdata/cases.c", "-O2"), "swap")
	s.succeed(s.recorder(openMPI, command, "--no-analyze"))
	expectVisits(t, s.load().profile(t, 1), map[string]int{"main/swap/MPI_Sendrecv": 3})
}

func TestClockOfAnotherNodeIsCorrected(t *testing.T) {
	t.Parallel()
	shifted := []string{testenv.Program(t, "unshare"), "--time", "--monotonic", "5000", "--fork"}
	if exec.Command(shifted[0], append(shifted[1:], "true")...).Run() != nil {
		t.Skip("this user may not make a time namespace")
	}
	program := openMPI.compile(t, "testdata/cases.c", "-O2")
	s := recordRun(t, openMPI, slices.Concat(openMPI.launch(t, 1, program, "swap", ":", "-n", "1"), shifted, []string{program, "swap"}))
	r := s.load()
	received := func(rank int) trace.Ticks {
		return r.Events[rank][0][slices.IndexFunc(r.Events[rank][0], func(e trace.Event) bool { return e.Kind == trace.Receive })].Time
	}
	if apart := time.Duration(received(1) - received(0)).Abs(); apart > 10*time.Second {
		t.Errorf("the two ends of a swap are %v apart", apart)
	}
	offsets, err := exec.Command("otf2-print", "--show-clock-offsets", "--silent", filepath.Join(s.dir, "traces.otf2")).Output()
	if check(t, err); strings.Count(string(offsets), "CLOCK_OFFSET") != 2 {
		t.Errorf("want offsets from the start and the end:\n%s", offsets)
	}
}

// awaitDeadlock follows the recording until both ranks have been in their last call for a while.
func awaitDeadlock(t *testing.T, dir string) (*journal.Follower, []journal.Rank) {
	var f *journal.Follower
	promised := make([]trace.Ticks, 2)
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if f == nil {
			f, _ = journal.Follow(dir) // It fails until record has made the directory.
			continue
		}
		_, err := f.Poll(trace.MaxTicks, func(rank trace.Rank, _ int, events []trace.Event) {
			if events[0].Time < promised[rank] {
				t.Errorf("rank %d was complete until %d, but has an event at %d", rank, promised[rank], events[0].Time)
			}
		})
		check(t, err)
		ranks, stuck := f.Ranks(), 0
		for i, r := range ranks {
			if promised[i] = r.Complete; len(r.Calls) == 0 || !r.Calls[0].Open {
				continue
			}
			if c := r.Calls[0]; f.Region(c.Region).Name == []string{"MPI_Ssend", "MPI_Wait"}[i] && r.Complete > c.Entered+400e6 {
				stuck++
			}
		}
		if stuck == 2 {
			return f, ranks
		}
	}
	t.Fatal("the deadlock never showed")
	return nil, nil
}

func TestDeadlockIsSeenLiveAndAnalysedAfterASignal(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	cmd := s.recorder(openMPI, cases(t, "deadlock"))
	check(t, cmd.Start())
	f, ranks := awaitDeadlock(t, s.dir)
	for rank, want := range []journal.Await{{Kind: trace.Send, Peer: 1, Tag: 7}, {Kind: trace.Receive, Peer: 0, Tag: 8, Request: 1}} {
		if got := ranks[rank].Calls[0].Awaits; !reflect.DeepEqual(got, []journal.Await{want}) {
			t.Errorf("rank %d awaits %+v, want %+v", rank, got, want)
		}
	}
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	if cmd.Wait() == nil || !strings.Contains(s.stdout.String(), "The run hung: its trace ends with ranks 0-1 stuck") {
		t.Errorf("want a failure and a report:\n%s%s", &s.stdout, &s.stderr)
	}
	_, err := f.Poll(trace.MaxTicks, func(trace.Rank, int, []trace.Event) {})
	check(t, err)
	if _, ended := f.Horizon(); !ended {
		t.Error("the follower does not see the end")
	}
}

func TestRecordingIsAnalysedAfterEverythingWasKilled(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	pids := filepath.Join(s.home, "pids")
	program := openMPI.compile(t, "testdata/cases.c", "-O2")
	cmd := s.recorder(openMPI, openMPI.launch(t, 2, "sh", "-c", `echo $PPID $$ >>"$0"; exec "$1" deadlock`, pids, program))
	check(t, cmd.Start())
	awaitDeadlock(t, s.dir)
	check(t, cmd.Process.Kill())
	_ = exec.Command("sh", "-c", `kill -KILL $(cat "$0")`, pids).Run() // The launcher is named twice.
	if cmd.Wait() == nil {
		t.Error("record was not killed")
	}
	// An archive cannot be written to, so tasks split its journals. That must give what the trace written in place does.
	archive := filepath.Join(s.home, "killed.tgz")
	s.succeed(s.command(testenv.Program(t, "tar"), "czf", archive, "-C", s.dir, "."))
	packed := s.analyze(archive)
	s.said("the recording breaks off")
	summary := s.analyze(s.dir)
	s.said("the recording breaks off")
	if summary.Messages < 6 || packed.Events != summary.Events || !reflect.DeepEqual(packed.Totals, summary.Totals) || !reflect.DeepEqual(packed.CriticalPath, summary.CriticalPath) {
		t.Errorf("in place: %+v\npacked: %+v", summary, packed)
	}
	if !slices.ContainsFunc(packed.Stages, func(c result.StageCost) bool { return c.Stage == "split" && c.Tasks == 2 }) {
		t.Errorf("the stages are %+v, without a task for each journal", packed.Stages)
	}
	if stuck := s.load().profile(t, 0)["main/deadlock/MPI_Ssend"]; stuck.time < 200e6 {
		t.Errorf("the call that hung has %+v", stuck)
	}
}

func TestRecordInsideTheLauncherIsRefused(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.run(s.command(mpich.launch(t, 2, testenv.Longpole(t), "record", "-o", s.dir, "true")...))
	s.said("record must run once, outside the launcher")
}

func TestHeaderCompilesStrictly(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.succeed(s.command(testenv.Longpole(t), "header"))
	source := s.stdout.String() + `int main(void) { longpole_begin("a"); longpole_probe("p", 1, 2); longpole_end("a"); return 0; }` + "\n"
	for _, flags := range [][]string{{"-xc", "-std=c99"}, {"-xc++", "-std=c++98"}, {"-xc", "-DLONGPOLE_DISABLE"}} {
		program := filepath.Join(s.home, "program")
		cc := s.command(slices.Concat([]string{testenv.Program(t, "g++"), "-Wall", "-Wextra", "-pedantic", "-Werror", "-o", program}, flags, []string{"-"})...)
		cc.Stdin = strings.NewReader(source)
		s.succeed(cc)
		s.succeed(s.command(program))
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for message, args := range map[string][]string{
		"COMMAND is missing":             {},
		"executable file not found":      {"no-such-launcher"},
		"no-such-cc was not found":       {"--cc", "no-such-cc", "true"},
		"does not compile MPI programs":  {"--cc", "false", "true"},
		"want a function's name":         {"--exclude", "[", "true"},
		"want at least 64KiB":            {"--max-size", "1KiB", "true"},
		"which has a space or a colon":   {"--cc", openMPI.tool(t, "mpicc"), "--cache", "a b", "true"},
		"want a time such as 10ms, or 0": {"--sample-period", "fast", "true"},
	} {
		s := newSession(t)
		if s.run(s.command(append([]string{testenv.Longpole(t), "record", "-o", s.dir}, args...)...)) == 0 {
			t.Errorf("%v succeeds", args)
		}
		s.said(message)
	}
}
