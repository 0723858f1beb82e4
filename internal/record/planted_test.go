package record_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

// A plantedWait is a folder of testdata/waits with case.json and NAME.c. The program's work is
// sleep, so its times are known by arithmetic. It prints how many seconds its steps took.
type plantedWait struct {
	MPI     mpi
	CFlags  []string
	Ranks   int
	Launch  []string
	Culprit struct {
		Function string
		Ranks    []int
	}
	// FixedRuntime is with the culprit twice as fast.
	Runtime      float64
	FixedRuntime float64 `json:"fixed_runtime"`
}

func TestPlantedWaits(t *testing.T) {
	files, err := filepath.Glob("testdata/waits/*/case.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	// The programs sleep, so more of them can run at once than t.Parallel allows.
	var running errgroup.Group
	running.SetLimit(4)
	for _, file := range files {
		running.Go(func() error {
			t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) { testPlantedWait(t, file) })
			return nil
		})
	}
	check(t, running.Wait())
}

func testPlantedWait(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	check(t, err)
	var c plantedWait
	check(t, json.Unmarshal(text, &c))
	dir := filepath.Dir(file)
	program := c.MPI.compile(t, filepath.Join(dir, filepath.Base(dir)+".c"), c.CFlags...)
	for attempt := 1; ; attempt++ {
		took, disturbed, faults := c.try(t, program)
		if len(faults) == 0 {
			return
		}
		if !disturbed || attempt == 4 {
			t.Fatalf("in a run of %.3f s, planned as %.3f s:\n%s", took, c.Runtime, strings.Join(faults, "\n"))
		}
	}
}

// try calls a run disturbed if the machine may have held it up, so that it has other waits than the planted ones.
func (c *plantedWait) try(t *testing.T, program string) (took float64, disturbed bool, faults []string) {
	s := newSession(t)
	cmd := s.recorder(c.MPI, c.MPI.launch(t, c.Ranks, append(slices.Clone(c.Launch), program)...), "--no-analyze")
	cmd.Dir = s.home
	s.succeed(cmd)
	took, err := strconv.ParseFloat(strings.TrimSpace(s.stdout.String()), 64)
	check(t, err)

	findings := s.analyze(s.dir).Findings
	if len(findings) == 0 || !slices.Contains(findings[0].CallPath, c.Culprit.Function) || !slices.Equal(findings[0].Ranks, c.Culprit.Ranks) {
		faults = append(faults, fmt.Sprintf("%+v is not the first of the findings %+v", c.Culprit, findings))
	}

	s.succeed(s.command(testenv.Longpole(t), "whatif", "last", "--json", "--speedup", c.Culprit.Function+"=2"))
	var whatIf result.Summary
	check(t, json.Unmarshal(s.stdout.Bytes(), &whatIf))
	// What this run lost to the machine's load may stay in the prediction.
	predicted, lost := took-(whatIf.Runtime-whatIf.Predicted), max(0, took-c.Runtime)
	if predicted < 0.97*c.FixedRuntime || predicted > 1.03*c.FixedRuntime+lost {
		faults = append(faults, fmt.Sprintf("the prediction is %.3f s, want %.3f s", predicted, c.FixedRuntime))
	}
	// A rank with slack can be held up without lengthening the run. That shows only once the culprit is faster.
	return took, took > 1.02*c.Runtime || predicted > 1.02*c.FixedRuntime, faults
}
