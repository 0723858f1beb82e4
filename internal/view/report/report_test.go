package report

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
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

func TestNoTextActsOnTheTerminal(t *testing.T) {
	for _, s := range []*result.Summary{farm(), crowded(), predicted()} {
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
		"it's $(late)":           `--speedup 'it'\''s $(late)=2'`,
		"void Mesh::refine(int)": "--speedup Mesh::refine=2",
		"MPI_Barrier":            "--speedup refine=2",
		"two\nlines":             "--speedup refine=2",
	} {
		s := imbalanced()
		s.Findings[0].Place = at("", region)
		if got := Brief(s, text.Style{Width: 40}); !strings.HasSuffix(got, "Next: longpole whatif k3f9x2ab "+want+"\n") {
			t.Errorf("for %q, want %s in:\n%s", region, want, got)
		}
	}
}

func TestAStarvedFarmIsScheduledAnewNext(t *testing.T) {
	s := farm()
	s.Structure.Farm.Limit, s.Findings[0].Kind = "master", "master-bottleneck"
	if got := Brief(s, text.Style{}); !strings.HasSuffix(got, "--speedup refine=2 --with-workers 7\n") {
		t.Errorf("got:\n%s", got)
	}
}
