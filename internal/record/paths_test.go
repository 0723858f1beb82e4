package record_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"longpole/internal/testing/testenv"
)

func alone(t *testing.T, flags []string, args ...string) []string {
	return openMPI.launch(t, 1, append([]string{openMPI.compile(t, "testdata/cases.c", flags...)}, args...)...)
}

var optimised, instrumented = []string{"-O2"}, []string{"-O2", "-finstrument-functions"}

func TestStacksTellCallersApart(t *testing.T) {
	t.Parallel()
	r := recordRun(t, openMPI, alone(t, optimised, "twins")).load()
	expectVisits(t, r.profile(t, 0), map[string]int{
		"main/twins/by_left/meet/MPI_Barrier": 5, "main/twins/by_right/meet/MPI_Barrier": 10, "main/twins/descend/meet/MPI_Barrier": 200,
	})
	if twins := r.region("twins"); !strings.HasSuffix(twins.File, "testdata/cases.c") || twins.Line < 62 || twins.Line > 70 {
		t.Errorf("the inlined function is %+v", twins)
	}
}

func TestSamplesShareOutStepsThatAreShorterThanATick(t *testing.T) {
	t.Parallel()
	profile := recordRun(t, openMPI, alone(t, optimised, "steps")).load().profile(t, 0)
	long, short, rest := profile["main/steps/long_kernel"], profile["main/steps/short_kernel"], profile["main/steps"]
	// The true ratio is 3, and at most one step in five has a sample.
	if long.visits < 600 || short.time == 0 || long.time < short.time || long.time < rest.time {
		t.Errorf("the profile is %v", profile)
	}
}

func TestInstrumentedFunctionsAndTheFilter(t *testing.T) {
	t.Parallel()
	all := recordRun(t, openMPI, alone(t, instrumented, "steps"))
	expectVisits(t, all.load().profile(t, 0), map[string]int{
		"main": 1, "main/MPI_Init": 1, "main/steps": 1, "main/steps/tiny": 1000, "main/steps/short_kernel": 1000, "main/steps/MPI_Barrier": 1000,
	})
	few := recordRun(t, openMPI, alone(t, instrumented, "steps"), "--exclude", "*_kernel", "--exclude", "st?ps")
	expectVisits(t, few.load().profile(t, 0), map[string]int{"main/tiny": 1000, "main/MPI_Barrier": 1000, "main/short_kernel": 0, "main/steps": 0})
	if full, filtered := sizeOf(t, all.dir+"/journal"), sizeOf(t, few.dir+"/journal"); filtered > full-20_000 {
		t.Errorf("the filter only takes the journal from %d to %d bytes", full, filtered)
	}
}

func TestFilterAppliesToStacks(t *testing.T) {
	t.Parallel()
	r := recordRun(t, openMPI, alone(t, optimised, "twins"), "--exclude", "by_*").load()
	expectVisits(t, r.profile(t, 0), map[string]int{"main/twins/meet/MPI_Barrier": 15})
}

func TestWithoutCallPaths(t *testing.T) {
	t.Parallel()
	profile := recordRun(t, openMPI, alone(t, instrumented, "twins"), "--no-call-paths").load().profile(t, 0)
	if expectVisits(t, profile, map[string]int{"MPI_Barrier": 215}); len(profile) != 3 {
		t.Errorf("the profile is %v", profile)
	}
}

// isJustBelow compares a function's hot line with its first, which is what Score-P gives.
func isJustBelow(source, first string) bool {
	file, line, _ := strings.Cut(source, ":")
	firstFile, firstLine, _ := strings.Cut(first, ":")
	got, _ := strconv.Atoi(line)
	want, _ := strconv.Atoi(firstLine)
	return file == firstFile && got >= want && got <= want+8
}

func TestPlantedProgramsGiveScorePsFirstFinding(t *testing.T) {
	planted := []struct {
		name, trace string
		ranks       int
	}{
		{"late-sender", "late-sender-2", 2}, {"hidden-cause", "hidden-cause-8", 8}, {"moving-imbalance", "moving-imbalance-8", 8},
		{"pipeline", "pipeline-8", 8}, {"master-bottleneck", "master-bottleneck-8", 8}, {"master-tail", "master-tail-8", 8},
		{"balanced", "balanced-8", 8},
	}
	// The programs sleep, so they can all run at once.
	var running errgroup.Group
	var sessions []*session
	for _, p := range planted {
		s, program := newSession(t), openMPI.compile(t, testenv.Shared(t, "programs", p.name+".c"))
		sessions = append(sessions, s)
		running.Go(s.recorder(openMPI, openMPI.launch(t, p.ranks, program), "--no-analyze").Run)
	}
	check(t, running.Wait())
	for i, p := range planted {
		s := sessions[i]
		got, want := s.analyze(s.dir).Findings, s.analyze(testenv.Shared(t, "traces", "recorded", p.trace)).Findings
		if len(got) == 0 && len(want) == 0 {
			continue
		}
		// Which worker draws the longest task is chance.
		if len(got) == 0 || len(want) == 0 || got[0].Kind != want[0].Kind || !slices.Equal(got[0].CallPath, want[0].CallPath[1:]) ||
			!isJustBelow(got[0].Source, want[0].Source) || p.name != "master-tail" && !slices.Equal(got[0].Ranks, want[0].Ranks) {
			t.Errorf("%s gives\n%+v\nbut Score-P's trace gives\n%+v", p.name, got, want)
		}
	}
}
