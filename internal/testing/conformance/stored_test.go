package conformance

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"longpole/internal/format"
	"longpole/internal/job"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

const (
	expectedFile = "expected.json.gz"
	scalascaFile = "scalasca.json.gz"
	anchorFile   = "traces.otf2"
)

// eachDirectory runs a subtest on each directory that has the given file, in a set of testdata and in sets of the shared traces.
func eachDirectory(t *testing.T, file string, test func(t *testing.T, dir string), own string, shared ...string) {
	done := map[string]bool{}
	each := func(t *testing.T, sets ...string) {
		var found []string
		for _, set := range sets {
			files, err := filepath.Glob(filepath.Join(set, "*", file))
			must(t, err)
			found = append(found, files...)
		}
		if len(found) == 0 {
			t.Fatalf("nothing in %v has %s", sets, file)
		}
		for _, path := range found {
			if name := filepath.Base(filepath.Dir(path)); !done[name] {
				done[name] = true
				t.Run(name, func(t *testing.T) { test(t, filepath.Dir(path)) })
			}
		}
	}
	testdata, err := filepath.Abs("testdata")
	must(t, err)
	t.Run("own", func(t *testing.T) { each(t, filepath.Join(testdata, own)) })
	t.Run("shared", func(t *testing.T) {
		var sets []string
		for _, set := range shared {
			sets = append(sets, testenv.Shared(t, "traces", set))
		}
		each(t, sets...)
	})
}

// eachTrace runs a subtest on the directory of each recorded or public trace that has the given file.
func eachTrace(t *testing.T, file string, test func(t *testing.T, dir string)) {
	eachDirectory(t, file, test, "recorded", "recorded", "public/otf2")
}

func open(t *testing.T, path string) trace.Trace {
	t.Helper()
	source, err := format.Open(path)
	must(t, err)
	return source
}

// readStored loads a result in the format of `longpole export`.
func readStored(t *testing.T, dir, name string) *outcome {
	t.Helper()
	file, err := os.Open(filepath.Join(dir, name))
	must(t, err)
	defer func() { must(t, file.Close()) }()
	text, err := gzip.NewReader(file)
	must(t, err)
	var stored struct {
		Ranks     int
		Events    int64
		CallPaths [][]string
		Metrics   map[string]struct {
			Total float64
			Cells [][4]float64
		}
	}
	must(t, json.NewDecoder(text).Decode(&stored))
	var paths []string
	for _, names := range stored.CallPaths {
		paths = append(paths, spell(names...))
	}
	o := newOutcome()
	o.ranks, o.events = stored.Ranks, stored.Events
	for name, m := range stored.Metrics {
		o.totals[name] = m.Total
		for _, c := range m.Cells {
			o.add(name, cell{paths[int(c[0])], int(c[1]), int(c[2])}, c[3])
		}
	}
	return o
}

func TestReferenceMatchesExpected(t *testing.T) {
	eachTrace(t, expectedFile, func(t *testing.T, dir string) {
		got, _ := referenceOf(t, open(t, dir), job.ClassicWaits)
		sameOutcome(t, got, readStored(t, dir, expectedFile), nearly)
	})
}

// An awkwardCase is the case.json beside an unusual or damaged archive.
type awkwardCase struct {
	About, Anchor, Outcome string
	Mentions               []string
	Ranks                  int
	Totals                 map[string]float64
}

// eachAwkwardCase runs a subtest on each case, with its Anchor made absolute.
func eachAwkwardCase(t *testing.T, test func(*testing.T, awkwardCase)) {
	const file = "case.json"
	eachDirectory(t, file, func(t *testing.T, dir string) {
		text, err := os.ReadFile(filepath.Join(dir, file))
		must(t, err)
		var c awkwardCase
		must(t, json.Unmarshal(text, &c))
		c.Anchor = filepath.Join(dir, c.Anchor)
		t.Log(c.About)
		test(t, c)
	}, "awkward", "awkward")
}

func (c awkwardCase) check(t *testing.T, ranks int, totals map[string]float64) {
	t.Helper()
	if ranks != c.Ranks {
		t.Errorf("got %d ranks, want %d", ranks, c.Ranks)
	}
	for name, want := range c.Totals {
		if got, ok := totals[name]; !ok || !within(0)(got, want) {
			t.Errorf("%s: got %v (present: %v), want %v", name, got, ok, want)
		}
	}
}

func TestReferenceFindsPlantedWaits(t *testing.T) {
	eachAwkwardCase(t, func(t *testing.T, c awkwardCase) {
		if c.Outcome != "error" {
			got, _ := referenceOf(t, open(t, c.Anchor), job.ClassicWaits)
			c.check(t, got.ranks, got.totals)
		} else if _, err := format.Open(c.Anchor); err == nil {
			t.Error("the archive was opened")
		}
	})
}

func TestRandomProgramsSurviveOTF2(t *testing.T) {
	eachProgram(t, *programs, func(t *testing.T, p *program, _ recipe) {
		want, _ := referenceOf(t, p, job.AllWaits)
		got, _ := referenceOf(t, open(t, p.write(t)), job.AllWaits)
		sameOutcome(t, got, want, nearly)
	})
}
