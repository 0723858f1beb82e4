package record_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

const placesSource = "testdata/places.c"

// lineOf finds the line that ends in a comment.
func lineOf(t *testing.T, source, comment string) int {
	t.Helper()
	text, err := os.ReadFile(source)
	check(t, err)
	at := slices.IndexFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return strings.HasSuffix(line, "// "+comment) || strings.HasSuffix(line, "# "+comment)
	})
	if at < 0 {
		t.Fatalf("%s has no comment %q", source, comment)
	}
	return at + 1
}

func recordPlaces(t *testing.T, program, what string, flags ...string) *session {
	t.Helper()
	return recordRun(t, openMPI, openMPI.launch(t, 1, program, what), flags...)
}

// sites counts rank 0's calls of a function by their sources.
func (r run) sites(name string) map[string]int {
	sites := map[string]int{}
	for _, e := range r.Events[0][0] {
		if e.Kind == trace.Enter && r.Region(e.Region).Name == name {
			sites[r.Region(e.Region).Source()]++
		}
	}
	return sites
}

func expectBarrierLines(t *testing.T, r run) {
	t.Helper()
	want := map[string]int{fmt.Sprint("places.c:", lineOf(t, placesSource, "thrice")): 3, fmt.Sprint("places.c:", lineOf(t, placesSource, "five times")): 5}
	if got := r.sites("MPI_Barrier"); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the barriers are at %v, want %v", got, want)
	}
}

func TestLinesAreThoseOfCallsAndHotLoops(t *testing.T) {
	t.Parallel()
	r := recordPlaces(t, openMPI.compile(t, placesSource, "-O2"), "lines").load()
	expectBarrierLines(t, r)
	loops := r.region("two_loops")
	lines := loops.Lines.All()
	if hot := lineOf(t, placesSource, "hot"); len(lines) < 2 || loops.Line != hot || lines[0].Line != hot || math.Abs(lines[0].Share-0.75) > 0.12 ||
		lines[1].Line != lineOf(t, placesSource, "cool") || !loops.Sampled {
		t.Errorf("the function is %+v", loops)
	}
}

func TestInstrumentedFunctionsKeepTheLinesOfTheirCalls(t *testing.T) {
	t.Parallel()
	r := recordPlaces(t, openMPI.compile(t, placesSource, "-O2", "-finstrument-functions"), "lines").load()
	expectBarrierLines(t, r)
	if expectVisits(t, r.profile(t, 0), map[string]int{"main/exchange/MPI_Barrier": 8}); r.region("exchange").Sampled {
		t.Error("an instrumented function counts as sampled")
	}
}

// stripped returns a copy of a program without symbols, and its debugging file, which lies apart.
func stripped(t *testing.T, program string, link bool) (bare, debug string) {
	t.Helper()
	bare, debug = filepath.Join(t.TempDir(), "bare"), filepath.Join(t.TempDir(), "some name.dbg")
	commands := [][]string{{"--only-keep-debug", "--compress-debug-sections", program, debug}, {"--strip-all", program, bare}}
	if link {
		commands = append(commands, []string{"--add-gnu-debuglink", debug, bare})
	}
	for _, args := range commands {
		check(t, exec.Command(testenv.Program(t, "objcopy"), args...).Run())
	}
	return bare, debug
}

func TestAStrippedProgramKeepsItsFunctionsApart(t *testing.T) {
	t.Parallel()
	program := openMPI.compile(t, placesSource, "-O2", "-Wl,--build-id")
	bare, debug := stripped(t, program, false)
	s := recordPlaces(t, bare, "lines")
	symbols, err := exec.Command(testenv.Program(t, "nm"), program).Output()
	check(t, err)
	offset := func(name string) string {
		return "bare+0x" + string(regexp.MustCompile(`(?m)^0*(\w+) t ` + name + `$`).FindSubmatch(symbols)[1])
	}
	r := s.load()
	profile, under := r.profile(t, 0), "main/"+offset("exchange")+"/"
	if long, short := profile[under+offset("two_loops")].time, profile[under+offset("other_work")].time; short == 0 || long < 2*short || len(r.sites("MPI_Barrier")) < 2 {
		t.Errorf("the profile is %v", profile)
	}
	if caveats := fmt.Sprint(s.analyze(s.dir).Caveats); !strings.Contains(caveats, "bare is stripped") || !strings.Contains(caveats, "--debug-dir") {
		t.Errorf("the notes are %s", caveats)
	}

	// Another build's file is passed over, and the right one is found by its build id.
	_, other := stripped(t, openMPI.compile(t, placesSource, "-O1", "-Wl,--build-id"), false)
	wrong, right := t.TempDir(), t.TempDir()
	check(t, os.Rename(other, filepath.Join(wrong, "bare.debug")))
	s.succeed(s.command(testenv.Longpole(t), "analyze", "--debug-dir", wrong, s.dir))
	if !strings.Contains(s.stdout.String(), "is stripped") {
		t.Errorf("another build's names were used:\n%s", &s.stdout)
	}
	notes, err := exec.Command(testenv.Program(t, "readelf"), "-n", bare).Output()
	check(t, err)
	id := string(regexp.MustCompile(`Build ID: (\w+)`).FindSubmatch(notes)[1])
	check(t, os.MkdirAll(filepath.Join(right, ".build-id", id[:2]), 0o750))
	check(t, os.Rename(debug, filepath.Join(right, ".build-id", id[:2], id[2:]+".debug")))
	s.succeed(s.command(testenv.Longpole(t), "analyze", "--debug-dir", wrong, "--debug-dir", right, s.dir))
	if expectBarrierLines(t, s.load()); strings.Contains(s.stdout.String(), "is stripped") {
		t.Errorf("the note is still there:\n%s", &s.stdout)
	}
}

func TestADebugLinkIsFollowed(t *testing.T) {
	t.Parallel()
	bare, debug := stripped(t, openMPI.compile(t, placesSource, "-O2", "-Wl,--build-id=none"), true)
	expectBarrierLines(t, recordPlaces(t, bare, "lines", "--debug-dir", filepath.Dir(debug)).load())
}

func skipUnlessX86(t *testing.T) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("stacks are unwound from their words on x86-64 only")
	}
}

func TestBlockedTimeGoesToTheStackThatBlocked(t *testing.T) {
	t.Parallel()
	skipUnlessX86(t)
	s := recordPlaces(t, openMPI.compile(t, placesSource, "-O2"), "blocks")
	var blocked, all float64
	if _, err := fmt.Sscan(s.stdout.String(), &blocked, &all); err != nil {
		t.Fatalf("the program says %q", &s.stdout)
	}
	// Time without a core is shared out like the rest.
	profile, work := s.load().profile(t, 0), 0.15
	if got := float64(profile["main/alternate/listen_in_vain"].time) / 1e9; got < 0.9*blocked || got > 1.07*all*blocked/(blocked+work) {
		t.Errorf("it was blocked for %g s of %g s, and the profile is %v", blocked, all, profile)
	}
}

func TestCodeWithoutUnwindTablesKeepsItsCallers(t *testing.T) {
	t.Parallel()
	skipUnlessX86(t)
	profile := recordPlaces(t, openMPI.compile(t, placesSource, "-O2"), "bare").load().profile(t, 0)
	if profile["main/call_bare/bare_kernel"].time < 150e6 || profile["bare_kernel"].time > 0 {
		t.Errorf("the profile is %v", profile)
	}
}

func TestPeakMemoryOutlivesItsRelease(t *testing.T) {
	t.Parallel()
	s := recordPlaces(t, openMPI.compile(t, placesSource, "-O2"), "memory")
	if m := s.analyze(s.dir).PeakMemory; m == nil || m.Most < 300<<20 || m.Most > 400<<20 {
		t.Errorf("the peak is %+v", m)
	}
}

func TestCountersAreSharedAmongFunctions(t *testing.T) {
	t.Parallel()
	s := recordPlaces(t, openMPI.compile(t, placesSource, "-O2", "-DCLOCKS_FOR_COUNTERS", "-rdynamic"), "lines")
	if s.load(); strings.Contains(s.stdout.String(), "refused") {
		t.Skip("the kernel refuses perf_event_open")
	}
	s.analyze(s.dir)
	s.succeed(s.command(testenv.Longpole(t), "profile", "last", "--flat", "--json"))
	var profile struct {
		Functions []struct {
			Name                 string
			Cycles, Instructions float64
		}
	}
	check(t, json.Unmarshal(s.stdout.Bytes(), &profile))
	// Both count nanoseconds here.
	want := map[string]float64{"two_loops": 400e6, "other_work": 100e6}
	for _, f := range profile.Functions {
		if count := want[f.Name]; math.Abs(f.Cycles-count) < 0.25*count && math.Abs(f.Instructions-count) < 0.25*count {
			delete(want, f.Name)
		}
	}
	if len(want) > 0 {
		t.Errorf("%v are not in %+v", want, profile.Functions)
	}
}

// timeIn is the own time of a function that meet calls through a decorator, however deep it recurs.
func timeIn(profile map[string]usage, function string) (time trace.Ticks) {
	for path, u := range profile {
		if regexp.MustCompile(`^frames.py/[\w.]*wrapper/meet/[\w.]*wrapper/` + function + `$`).MatchString(path) {
			time += u.time
		}
	}
	return time
}

func TestPythonFrames(t *testing.T) {
	const source = "testdata/frames.py"
	// .ci/install-pythons gives these names.
	for _, python := range []string{"python-3.9", "python-3.10", "/usr/bin/python3", "python-3.12", "python-3.13", "python-3.14", "python-3.15"} {
		t.Run(filepath.Base(python), func(t *testing.T) {
			t.Parallel()
			s := recordRun(t, openMPI, openMPI.launch(t, 1, testenv.Program(t, python), source))
			r := s.load()
			want := map[string]int{fmt.Sprint("frames.py:", lineOf(t, source, "first")): 1, fmt.Sprint("frames.py:", lineOf(t, source, "second")): 2}
			if got := r.sites("MPI_Barrier"); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("the barriers are at %v, want %v\n%s", got, want, &s.stderr)
			}
			lines := map[string]string{"spin": "spins", "squeeze": "compresses"}
			if runtime.GOARCH == "amd64" {
				lines["größe"] = "blocks"
			}
			for name, comment := range lines {
				if got := r.region(name); got.Line != lineOf(t, source, comment) || got.Library != "" {
					t.Errorf("%s is %+v", name, got)
				}
			}
			if profile := r.profile(t, 0); timeIn(profile, "spin") < 150e6 {
				t.Errorf("the profile is %v", profile)
			}
			title := fmt.Sprintf("squeeze (frames.py:%d), in libz, is a hot spot", lineOf(t, source, "compresses"))
			if findings := s.analyze(s.dir).Findings; !slices.ContainsFunc(findings, func(f result.Finding) bool { return f.Title == title }) {
				t.Errorf("the findings are %+v", findings)
			}
		})
	}
}
