package main

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"

	"longpole/internal/format"
	"longpole/internal/format/split/splittest"
	"longpole/internal/job"
	"longpole/internal/result"
	traces "longpole/internal/source"
	"longpole/internal/testing/sim"
)

func execute(args ...string) ([]byte, error) {
	var out bytes.Buffer
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.Execute()
	return out.Bytes(), err
}

func TestGenerateWritesContainers(t *testing.T) {
	var ids []job.Identity
	for ranksEach, wantFiles := range map[string]int{"0": 12, "4": 4} {
		dir := t.TempDir()
		if _, err := execute("generate", "graph", dir, "--ranks", "6", "--events", "3000", "--sion", ranksEach); err != nil {
			t.Fatal(err)
		}
		if entries, err := os.ReadDir(dir + "/traces"); err != nil || len(entries) != wantFiles {
			t.Errorf("--sion %s writes %v (%v)", ranksEach, entries, err)
		}
		tr, err := format.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		id, err := traces.ReadIdentity(tr)
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, id)
	}
	if ids[0] != ids[1] || ids[0].Events == 0 {
		t.Errorf("files and containers hold %+v", ids)
	}
}

func TestGeneratePrintsTheTruthThatItSaves(t *testing.T) {
	dir := t.TempDir()
	out, err := execute("generate", "graph", dir, "--ranks", "6", "--events", "3000")
	if err != nil {
		t.Fatal(err)
	}
	var printed sim.Truth
	if err := json.Unmarshal(out, &printed); err != nil {
		t.Fatal(err)
	}
	saved, err := loadTruth(dir)
	if err != nil || !reflect.DeepEqual(saved, printed) || saved.Ranks != 6 || saved.Totals["late_sender"] == 0 {
		t.Errorf("printed %+v, saved %+v (%v)", printed, saved, err)
	}
	if _, err := execute("generate", "halo", dir); err == nil {
		t.Error("a second trace overwrote the first")
	}
}

func TestRefusals(t *testing.T) {
	for want, args := range map[string][]string{
		"choose from halo": {"generate", "hallo", t.TempDir()},
		"not 1":            {"generate", "halo", t.TempDir(), "--ranks", "1"},
		"free":             {"generate", "halo", t.TempDir(), "--events", "1000000000000000000"},
		`no row "fast"`:    {"bench", "--rows", "fast"},
	} {
		if _, err := execute(args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", args, err, want)
		}
	}
}

func TestDisagreements(t *testing.T) {
	truth := sim.Truth{
		Ranks: 2, Events: 10, Messages: 1, Runtime: 3, Totals: map[string]float64{"late_sender": 2, "wait_nxn": 0},
		Culprit: &sim.Culprit{Kinds: []string{"load-imbalance"}, CallPath: []string{"main", "f"}, Ranks: []int{1}},
	}
	for want, spoil := range map[string]func(*result.Summary){
		"":                  func(*result.Summary) {},
		"events is 11":      func(s *result.Summary) { s.Events++ },
		"messages is 0":     func(s *result.Summary) { s.Messages-- },
		"runtime is":        func(s *result.Summary) { s.Runtime += 1e-7 },
		"late_sender is 0":  func(s *result.Summary) { s.Totals = nil },
		"wait_nxn is 1e-09": func(s *result.Summary) { s.Totals["wait_nxn"] = 1e-9 },
		"warns of x":        func(s *result.Summary) { s.Warnings = []result.Warning{{Kind: "x"}} },
		"no finding":        func(s *result.Summary) { s.Findings = nil },
		"is slow-node":      func(s *result.Summary) { s.Findings[0].Kind = "slow-node" },
		"in main on":        func(s *result.Summary) { s.Findings[0].CallPath = []string{"main"} },
		"on rank 0":         func(s *result.Summary) { s.Findings[0].Ranks = []int{0} },
	} {
		s := result.Summary{
			Ranks: 2, Events: 10, Messages: 1, Runtime: 3, Totals: map[string]float64{"late_sender": 2},
			Findings: []result.Finding{{Kind: "load-imbalance", Place: result.Place{CallPath: []string{"main", "f"}}, Ranks: []int{1}}},
		}
		spoil(&s)
		if got := strings.Join(disagreements(&s, truth), "; "); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestModelRecoversLinearCosts(t *testing.T) {
	scan := func(events, ranks float64) float64 { return 1e-7*events + 1e-4*ranks }
	sample := func(events int64, ranks int) *analysis {
		a, cpu := &analysis{input: input{Truth: sim.Truth{Events: events, Ranks: ranks}}}, scan(float64(events), float64(ranks))
		a.summary.Shards, a.summary.Stages = 16, []result.StageCost{
			{Stage: "scan", Tasks: 16, Rounds: 1, CPU: cpu, Longest: cpu / 8},
			{Stage: "replay", Tasks: 2, Rounds: int(events) / ranks / 100, CPU: 1, Longest: 1},
			{Stage: "commit", Tasks: 1, CPU: 1e-9 * float64(events), Longest: 1e-9 * float64(events)},
		}
		return a
	}
	stages, want := samples{base: sample(1e6, 100), moreEvents: sample(5e6, 100), moreRanks: sample(9e5, 400)}.stages(), scan(1e11, 1e6)
	if math.Abs(stages[0].CPU-want) > 1e-3 || math.Abs(stages[0].Longest-want/512) > 1e-3 || stages[1].Rounds != 1000 || math.Abs(stages[2].Longest-100) > 1e-3 {
		t.Errorf("got %+v", stages)
	}
}

func TestModelLiesBetweenAllTheWorkAndTheLongest(t *testing.T) {
	stages := []result.StageCost{{Rounds: 10, CPU: 9, Longest: 2, NATSBytes: 300}, {CPU: 5, Longest: 5}}
	for workers, want := range map[int]float64{1: 18, 3: 8, 4: 6, 8: 4, 99: 4} {
		if got := (cluster{workers, 0.5, natsSpeed{trip: 0.5, rate: 100}}).predict(stages, 8); got != (parts{want, 5, 5, 3}) {
			t.Errorf("%d workers take %+v, want %g for themselves", workers, got, want)
		}
	}
}

func TestRepeatKeepsTheMedianTimeAndTheWorstMemory(t *testing.T) {
	runs := []usage{{wall: 2, memory: 9}, {wall: 3, cpu: 1, memory: 5}, {wall: 30}, {wall: 1}}
	got, err := repeat(4, func() (u usage, _ error) {
		u, runs = runs[0], runs[1:]
		return u, nil
	})
	if err != nil || !reflect.DeepEqual(got, usage{wall: 3, cpu: 1, memory: 9, walls: series{2, 3, 30}}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if each := ratios(got, usage{walls: series{1, 2, 6}}).String(); each != "2 (1.5 to 5)" {
		t.Errorf("the ratios are %s", each)
	}
}

func TestTheParaverTraceHasItsTruth(t *testing.T) {
	truth, err := generate(paraverRing{ranks: 5, bytes: 300_000}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if wrong := disagreements(splittest.Analyse(t, job.Request{Trace: truth.Trace}), truth); wrong != nil {
		t.Error(wrong)
	}
}

func TestThePyTorchTraceHasItsTruth(t *testing.T) {
	truth, err := generate(training{sim.Size{Ranks: 40, Events: 50_000, Seed: 1}}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if wrong := disagreements(splittest.Analyse(t, job.Request{Trace: truth.Trace}), truth); wrong != nil || truth.Events != 2*40*662 {
		t.Error(truth.Events, wrong)
	}
}
