package report

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"longpole/internal/result"
	"longpole/internal/text"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGolden(t *testing.T) {
	for name, got := range map[string]string{
		"imbalanced":        Brief(imbalanced(), text.Style{}),
		"imbalanced-full":   Full(imbalanced(), text.Style{}),
		"imbalanced-narrow": Brief(imbalanced(), text.Style{Width: 60}),
		"healthy":           Brief(healthy(), text.Style{}),
		"farm":              Brief(farm(), text.Style{}),
		"crowded":           Brief(crowded(), text.Style{}),
		"predicted":         Brief(predicted(), text.Style{}),
		"jobs":              Jobs([]*result.Summary{predicted(), farm(), imbalanced()}, time.UTC),
	} {
		path := filepath.Join("testdata", name+".txt")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); -update rewrites it to:\n%s", path, err, got)
		}
	}
}

func TestBriefFitsTheScreen(t *testing.T) {
	for _, s := range []*result.Summary{imbalanced(), healthy(), farm(), crowded(), predicted(), {}} {
		if lines := strings.Count(Brief(s, text.Style{}), "\n"); lines > screenHeight {
			t.Errorf("%d lines:\n%s", lines, Brief(s, text.Style{}))
		}
		for width := 40; width <= 120; width += 5 {
			for line := range strings.Lines(Brief(s, text.Style{Width: width})) {
				if text.Width(line) > width && !strings.HasPrefix(line, "Next: ") || strings.Contains(line, "NaN") {
					t.Errorf("at %d columns: %q", width, line)
				}
			}
		}
	}
}

func TestFullLeavesNoFindingOut(t *testing.T) {
	s := crowded()
	if got := strings.Count(Full(s, text.Style{}), s.Findings[0].Advice); got != len(s.Findings) {
		t.Errorf("%d findings are explained, want %d", got, len(s.Findings))
	}
}

func TestScatteredRanksAreCountedUnlessFull(t *testing.T) {
	s := imbalanced()
	s.Ranks, s.Waits[0].Ranks = 64, []int{10, 12, 17, 30, 31, 44}
	if brief, full := Brief(s, text.Style{}), Full(s, text.Style{Width: 120}); !strings.Contains(brief, "6 of 64 ranks") || !strings.Contains(full, "ranks 10, 12, 17, 30-31, 44") {
		t.Errorf("brief:\n%s\nfull:\n%s", brief, full)
	}
}

func TestCallSitesAreToldApart(t *testing.T) {
	s := imbalanced()
	first, second := at("halo.c:413", "exchange", "MPI_Waitall"), at("halo.c:476", "exchange", "MPI_Waitall")
	s.Unexplained = &result.Unexplained{Seconds: 3, Share: 0.1, Calls: []result.UnexplainedCall{{Place: first, Seconds: 2}, {Place: second, Seconds: 1}}}
	if got, want := Unexplained(s), "2.00 s in exchange > MPI_Waitall (halo.c:413), 1.00 s in exchange > MPI_Waitall (halo.c:476)"; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestALongCommandKeepsBothEnds(t *testing.T) {
	s := imbalanced()
	s.Name, s.Command = "baseline", strings.Fields("mpirun -np 8 "+strings.Repeat("-x A=1 ", 30)+"./app large.in")
	head := strings.Split(Brief(s, text.Style{}), "\n")
	if !strings.HasPrefix(head[0], "baseline (") || !strings.HasPrefix(head[1], "Command: mpirun -np 8") || !strings.HasSuffix(head[1], "./app large.in") {
		t.Errorf("the report starts with %q", head[:2])
	}
	if got := strings.Count(Full(s, text.Style{}), "A=1"); got != 30 {
		t.Errorf("the full report has %d of 30 arguments", got)
	}
}

func TestNoTextActsOnTheTerminal(t *testing.T) {
	for _, s := range []*result.Summary{farm(), crowded(), predicted()} {
		s.Command = []string{"./app"}
		appendToStrings(reflect.ValueOf(s), "\x1b[2J\u202e\xff\r")
		all := Brief(s, text.Style{}) + Full(s, text.Style{Width: 40}) + Jobs([]*result.Summary{s}, time.UTC)
		for line := range strings.SplitSeq(all, "\n") {
			if text.Safe(line) != line {
				t.Errorf("unsafe line %q", line)
			}
		}
	}
}

func appendToStrings(v reflect.Value, suffix string) {
	switch v.Kind() {
	case reflect.Pointer:
		appendToStrings(v.Elem(), suffix)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				appendToStrings(value, suffix)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			appendToStrings(v.Index(i), suffix)
		}
	case reflect.String:
		v.SetString(v.String() + suffix)
	}
}

func TestNextStepCanBePasted(t *testing.T) {
	for region, want := range map[string]string{
		"it's $(late)":              `--speedup 'it'\''s $(late)=2'`,
		"Mesh::refine":              "--speedup Mesh::refine=2",
		"two\nlines":                "--finding 1",
		strings.Repeat("long", 100): "--finding 1",
	} {
		s := imbalanced()
		s.Findings[0].WhatIf = []string{"--speedup", region + "=2"}
		if got := Brief(s, text.Style{Width: 40}); !strings.HasSuffix(got, "Next: longpole whatif k3f9x2ab "+want+"\n") {
			t.Errorf("for %q, want %s in:\n%s", region, want, got)
		}
	}
}

func TestAHotSpotIsOnTheFirstScreenHoweverManyFaults(t *testing.T) {
	s := imbalanced()
	s.Findings = append(slices.Repeat(s.Findings, 12), result.Finding{Kind: result.HotSpot, Title: "smooth is a hot spot", Gain: 1})
	if got := Brief(s, text.Style{}); !strings.Contains(got, "-12. (") || !strings.Contains(got, "which --full shows.)\n  13. smooth is a hot spot") || strings.Count(got, "\n") > screenHeight {
		t.Errorf("got:\n%s", got)
	}
}

func TestNoNumberOfAFindingIsMissing(t *testing.T) {
	s := imbalanced()
	s.Findings = append(slices.Repeat(s.Findings, 3), result.Finding{Kind: result.HotSpot}, result.Finding{Kind: result.HotSpot})
	got := render(s, text.Style{}, briefer[len(briefer)-1]).String()
	for _, want := range []string{"\n  2. ", "\n  3. (1 more finding, which --full shows.)\n  4. ", "... and 1 more finding"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

func TestTheNextBottleneckInALibraryIsNamedAsItsRowIs(t *testing.T) {
	s, loader := imbalanced(), at("train.py:7", "step", "load_batch", "next", "enumerate")
	loader.Library, loader.OwnDepth = "torch", 4
	s.NearCritical[0].TakesOver.Place, s.NearCritical[1].Place = loader, loader
	if got := Full(s, text.Style{Width: 160}); strings.Count(got, "load_batch > torch > enumerate") != 2 {
		t.Errorf("got:\n%s", got)
	}
}

func TestCountersSayWhatTheyCover(t *testing.T) {
	s := imbalanced()
	s.UsefulCounts = &result.UsefulCounts{Cycles: result.Counted{Count: 2e9, Coverage: 0.5}, Instructions: result.Counted{Count: 3e9, Coverage: 1}}
	const want = "Counters: 3.00 G instructions in 2.00 G cycles of useful time, or 1.50 a cycle. The readings cover 50% of that time."
	if got := Full(s, text.Style{Width: 160}); !strings.Contains(got, want) {
		t.Errorf("got:\n%s", got)
	}
}
