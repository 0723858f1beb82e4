package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/split/splittest"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
)

// analyseProfile runs a whole job on the files that PyTorch's profiler would write.
func analyseProfile(t *testing.T, run *gpusim.Run, shards int) *result.Summary {
	t.Helper()
	dir := t.TempDir()
	records, err := run.WritePyTorch(dir)
	splittest.Must(t, err)
	s := splittest.Analyse(t, job.Request{Trace: dir, Shards: shards})
	if s.Events != records || len(s.Warnings) > 0 {
		t.Errorf("%d of %d records were read, with the warnings %v", s.Events, records, s.Warnings)
	}
	if !sameTicks(s.Runtime*float64(sim.Second), float64(run.Runtime)) {
		t.Errorf("the run takes %v s, want %d ns", s.Runtime, run.Runtime)
	}
	return s
}

func TestRandomProfilesMatchTheReference(t *testing.T) {
	for seed := range uint64(*simPrograms / 6) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			p := gpusim.Random(seed, gpusim.Features{})
			main := p.Main
			p.Main, p.Unnamed = func(h *gpusim.Host) { h.Step(func() { main(h) }) }, seed%2 == 1
			run := simulate(t, p)
			got, want := analyseProfile(t, run, 2), referenceOf(run.Trace())
			for _, m := range slices.Concat(simWaits, gpuTimes, []metric.ID{metric.GPUSynchronisation, metric.CriticalPath}) {
				if total := got.Totals[m.Name()] * float64(sim.Second); !sameTicks(total, want.cells[m].sum()) {
					t.Errorf("%s is %.0f ns, want %.0f", m.Name(), total, want.cells[m].sum())
				}
			}
		})
	}
}

func TestAPlantedDelayIsTheFirstFinding(t *testing.T) {
	eachPlanted(t, func(t *testing.T, p gpusim.Program) {
		if p.MPI {
			return
		}
		s := analyseProfile(t, simulate(t, p), 0)
		if len(s.Findings) == 0 {
			t.Fatal("there is no finding")
		}
		if f := s.Findings[0]; !slices.Contains(f.CallPath, "planted") || !slices.Equal(f.Ranks, []int{plantedRank}) {
			t.Errorf("the first finding is %s in %s on %v", f.Kind, strings.Join(f.CallPath, "/"), f.Ranks)
		}
	})
}
