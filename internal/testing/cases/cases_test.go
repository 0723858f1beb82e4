package cases

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

// expectation is a case.json. What it leaves out is not checked.
type expectation struct {
	What string
	// Args are run in the case's folder. Build is a shell command that comes first, and then both run in a copy.
	Build string
	Args  []string
	// Outcome is ok, warning or error. The warnings or the error have each of Mentions.
	Outcome  string
	Mentions []string
	// These are as in the JSON report, within Tolerance or else a millionth.
	Ranks        int
	Runtime      float64
	Totals       map[string]float64
	Tolerance    float64
	FirstFinding *struct {
		// Function is on its call path.
		Kind, Function string
		Ranks          []int
	} `json:"first_finding"`
}

func TestOwnCases(t *testing.T) { runAll(t, "testdata") }

func TestPublicParaverTraces(t *testing.T) {
	runAll(t, testenv.Shared(t, "traces", "public", "paraver"))
}

func runAll(t *testing.T, parent string) {
	files, err := filepath.Glob(filepath.Join(parent, "*", "case.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("%s has no cases: %v", parent, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			content, err := os.ReadFile(file)
			must(t, err)
			var want expectation
			decoder := json.NewDecoder(bytes.NewReader(content))
			decoder.DisallowUnknownFields()
			must(t, decoder.Decode(&want))
			t.Log(want.What)
			want.run(t, filepath.Dir(file))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (want *expectation) run(t *testing.T, dir string) {
	if want.Build != "" {
		build := exec.Command("sh", "-c", want.Build)
		build.Dir = t.TempDir()
		must(t, os.CopyFS(build.Dir, os.DirFS(dir)))
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", want.Build, err, output)
		}
		dir = build.Dir
	}
	var stdout, stderr bytes.Buffer
	command := exec.Command(testenv.Longpole(t), slices.Insert(want.Args, 1, "--json", "--store", t.TempDir())...)
	command.Dir, command.Stdout, command.Stderr = dir, &stdout, &stderr
	var got result.Summary
	outcome, said := "ok", ""
	if err := command.Run(); err != nil {
		outcome, said = "error", stderr.String()
	} else {
		must(t, json.Unmarshal(stdout.Bytes(), &got))
	}
	for _, warning := range got.Warnings {
		outcome, said = "warning", said+warning.Message+"\n"
	}
	if outcome != want.Outcome {
		t.Fatalf("the outcome is %s, want %s: %s", outcome, want.Outcome, said)
	}
	for _, word := range want.Mentions {
		if !strings.Contains(said, word) {
			t.Errorf("%q does not mention %q", said, word)
		}
	}
	want.check(t, &got)
}

func (want *expectation) check(t *testing.T, got *result.Summary) {
	near := func(name string, got, value float64) {
		if !(math.Abs(got-value) <= cmp.Or(want.Tolerance, 1e-6)) {
			t.Errorf("%s is %.9g, want %.9g", name, got, value)
		}
	}
	near("ranks", float64(got.Ranks), float64(cmp.Or(want.Ranks, got.Ranks)))
	near("runtime", got.Runtime, cmp.Or(want.Runtime, got.Runtime))
	for name, value := range want.Totals {
		near(name, got.Totals[name], value)
	}
	first := want.FirstFinding
	if first == nil {
		return
	}
	if len(got.Findings) == 0 {
		t.Fatalf("there is no finding: %s", got.Verdict)
	}
	f := got.Findings[0]
	if f.Kind != first.Kind || first.Function != "" && !slices.Contains(f.CallPath, first.Function) || first.Ranks != nil && !slices.Equal(f.Ranks, first.Ranks) {
		t.Errorf("the first finding is %s in %q on ranks %v, want %+v", f.Kind, f.CallPath, f.Ranks, *first)
	}
}
