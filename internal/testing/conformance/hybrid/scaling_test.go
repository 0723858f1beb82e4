package hybrid

import (
	"math"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/view/scaling"
)

func TestScalingOverThreads(t *testing.T) {
	var jobs []scaling.Job
	for threads, executable := range map[int]string{1: "+solver.1 ", 4: "+solver.4 "} {
		p := balanced()
		p.threads, p.serial, p.work = threads, func(int) int { return 1000 }, uniform(4000/threads)
		scripts, _ := p.simulate()
		for rank := range scripts {
			scripts[rank][0] = executable + scripts[rank][0]
		}
		o := run(t, job.Request{Trace: write(t, scripts...)})
		jobs = append(jobs, scaling.Job{Summary: o.Summary, Tables: o.tables})
	}
	s, err := scaling.Compare(scaling.Strong, jobs)
	must(t, err)
	want := map[string]float64{scaling.GlobalEfficiency: 5.0 / 8, metric.HybridEfficiency: 5.0 / 8, metric.ThreadEfficiency: 5.0 / 8, metric.ThreadSerialEfficiency: 5.0 / 8}
	for _, f := range s.Factors {
		last, lower := want[f.Name]
		if !lower {
			last = 1
		}
		if delete(want, f.Name); math.Abs(f.Values[0]-1) > 1e-3 || math.Abs(f.Last()-last) > 1e-3 {
			t.Errorf("%s is %v, want 1 and %v", f.Name, f.Values, last)
		}
	}
	var paths []string
	for _, l := range s.CallPaths {
		paths = append(paths, strings.Join(l.CallPath, "/"))
	}
	if len(want) > 0 || s.Label(s.Largest()) != "3x4" || len(s.Notes) > 0 ||
		!slices.Equal(paths, []string{"solver.1/main/assemble", "solver.1/main/assemble/insert"}) {
		t.Errorf("%v are missing, the size is %s, the notes are %q, and %q stop scaling", want, s.Label(s.Largest()), s.Notes, paths)
	}
}
