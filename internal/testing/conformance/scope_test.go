package conformance

import (
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

func windowsAddUp(t *testing.T, path string, whole *outcome, cut float64) {
	t.Helper()
	before := run(t, options(t), job.Request{Trace: path, Shards: 2, Window: &job.Window{To: cut}})
	after := run(t, options(t), job.Request{Trace: path, Shards: 3, Window: &job.Window{From: cut}})
	if a, b := before.totals[metric.Time.Name()], after.totals[metric.Time.Name()]; a == 0 || b == 0 {
		t.Errorf("the windows on either side of %v s hold %v s and %v s", cut, a, b)
	}
	for _, name := range metricNames(func(id metric.ID) bool { return id != metric.CriticalPathImbalance }) {
		sum := before.sum(name)
		for at, value := range after.cells[name] {
			sum[at] += value
		}
		sameCells(t, name, sum, whole.cells[name], nearly)
	}
}

// middle is the time of the middle record of the busiest thread, where a cut meets the most edges.
func middle(t *testing.T, source trace.Trace) float64 {
	t.Helper()
	var busiest []trace.Event
	reader := source.NewReader()
	for rank := range source.Definitions().Processes {
		events, err := readStream(reader, rank, 0)
		must(t, err)
		if len(events) > len(busiest) {
			busiest = events
		}
	}
	must(t, reader.Close())
	if len(busiest) == 0 || busiest[0].Time == busiest[len(busiest)/2].Time || busiest[len(busiest)/2].Time == busiest[len(busiest)-1].Time {
		t.Skip("the run is too short to cut")
	}
	return source.Definitions().Seconds(busiest[len(busiest)/2].Time)
}

func TestAdjoiningWindowsAddUp(t *testing.T) {
	for _, name := range []string{"hidden-cause-8", "zoo-8", "eztrace-zoo-8", "npb-lu-16-skewed", "lulesh-omp-8x2"} {
		t.Run(name, func(t *testing.T) {
			dir := recorded(t, name)
			windowsAddUp(t, dir, wholeRun(t, dir, job.AllWaits), middle(t, open(t, dir)))
		})
	}
	eachProgram(t, *programs/4, func(t *testing.T, p *program, _ recipe) {
		whole, _ := referenceOf(t, p, job.AllWaits)
		windowsAddUp(t, p.write(t), whole, middle(t, p))
	})
}

func TestPhaseKeepsOnlyItsRegion(t *testing.T) {
	const region = "time_step"
	dir := recorded(t, "hidden-cause-8")
	whole := wholeRun(t, dir, job.AllWaits)
	phase := run(t, options(t), job.Request{Trace: dir, Shards: 3, Phase: region})
	for _, name := range slices.Concat(metricNames(metric.ID.IsWait), []string{metric.Time.Name()}) {
		inside := cells{}
		for at, value := range whole.cells[name] {
			if strings.Contains(at.path, spell(region)) {
				inside[at] = value
			}
		}
		sameCells(t, name, phase.cells[name], inside, nearly)
	}
	if metric.Waiting(phase.totals) == 0 || phase.totals[metric.Time.Name()] >= whole.totals[metric.Time.Name()] {
		t.Errorf("the phase should hold some waiting and not all the time: %v", phase.totals)
	}
}
