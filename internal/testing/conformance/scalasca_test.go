package conformance

import (
	"math"
	"path/filepath"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// scalascaNames gives the metrics of Scalasca 2.6 that add up to each of ours.
var scalascaNames = map[metric.ID][]string{
	metric.Time:                 {"time"},
	metric.Visits:               {"visits"},
	metric.BytesSent:            {"bytes_sent", "bytes_cout"},
	metric.BytesReceived:        {"bytes_rcvd", "bytes_cin"},
	metric.LateSender:           {"mpi_latesender"},
	metric.LateSenderWrongOrder: {"mpi_latesender_wo"},
	metric.LateReceiver:         {"mpi_latereceiver"},
	metric.WaitBarrier:          {"mpi_barrier_wait"},
	metric.BarrierCompletion:    {"mpi_barrier_completion"},
	metric.WaitNxN:              {"mpi_wait_nxn"},
	metric.NxNCompletion:        {"mpi_nxn_completion"},
	metric.LateBroadcast:        {"mpi_latebroadcast"},
	metric.EarlyReduce:          {"mpi_earlyreduce"},
	metric.EarlyScan:            {"mpi_earlyscan"},
	metric.InitCompletion:       {"mpi_init_completion"},
	metric.WaitFinalize:         {"mpi_finalize_wait"},
	metric.CriticalPath:         {"critical_path"},
	metric.WaitIndirect:         {"mpi_wait_indirect_latesender", "mpi_wait_indirect_latereceiver"},
	metric.WaitPropagating:      {"mpi_wait_propagating_ls", "mpi_wait_propagating_lr"},
	metric.DelayShortTerm:       {"delay_latesender", "delay_latereceiver", "delay_barrier", "delay_n2n", "delay_12n", "delay_n21"},
	metric.DelayLongTerm: {
		"delay_latesender_longterm", "delay_latereceiver_longterm", "delay_barrier_longterm",
		"delay_n2n_longterm", "delay_12n_longterm", "delay_n21_longterm",
	},
}

// leeway bounds the sum of the cells' absolute differences, in percent of our total.
// A metric that is not listed must agree in every cell.
type leeway map[metric.ID]float64

const incomparable = -1

// lateReceivers is the effect of Scalasca's skip for them.
var lateReceivers = leeway{metric.DelayShortTerm: 5.5, metric.DelayLongTerm: 9, metric.WaitIndirect: 5.5, metric.WaitPropagating: 5.5}

// knownDifferences is the table in docs/metrics.md, which gives the reasons.
var knownDifferences = map[string][]leeway{
	"comd-8":           {{metric.DelayLongTerm: 0.1}},
	"lulesh-27":        {lateReceivers},
	"npb-bt-9":         {lateReceivers},
	"npb-cg-16":        {lateReceivers},
	"npb-lu-16":        {lateReceivers},
	"npb-lu-16-skewed": {lateReceivers, {metric.CriticalPath: 0.002}},
	"npb-mg-64":        {lateReceivers},
	"pipeline-8":       {lateReceivers},
	"pipeline-8-fixed": {lateReceivers},
	"zoo-8": {{
		metric.LateSender: 4.5, metric.LateSenderWrongOrder: 58, metric.CriticalPath: 23,
		metric.DelayShortTerm: 21, metric.DelayLongTerm: 35, metric.WaitIndirect: 3, metric.WaitPropagating: 18,
	}},
	"lulesh-omp-8x2": {{
		metric.Time: incomparable, metric.Visits: incomparable, metric.CriticalPath: incomparable,
		metric.DelayShortTerm: incomparable, metric.DelayLongTerm: incomparable,
		metric.WaitIndirect: incomparable, metric.WaitPropagating: incomparable,
	}},
}

func TestPipelineMatchesScalasca(t *testing.T) {
	eachTrace(t, scalascaFile, func(t *testing.T, dir string) {
		ours, theirs := wholeRun(t, dir, job.ClassicWaits), readStored(t, dir, scalascaFile)
		for id, names := range scalascaNames {
			var allowed float64
			for _, l := range knownDifferences[filepath.Base(dir)] {
				allowed += l[id]
			}
			got, want := ours.cells[id.Name()], theirs.sum(names...)
			if allowed == 0 {
				sameCells(t, id.Name(), got, want, within(2e-11))
			} else if percent := 100 * distance(got, want) / got.total(); allowed != incomparable && percent > allowed {
				t.Errorf("%s differs by %.3g%%, want at most %v%%", id.Name(), percent, allowed)
			}
		}
	})
}

// asScalascaSeesIt rewrites a trace of teams that do not nest so that our rules act as Scalasca's:
// a parallel region lasts from its fork to its join, and a join waits for nobody.
func asScalascaSeesIt(t *testing.T, dir string, wholeRegions, noJoins bool) string {
	t.Helper()
	whole, err := otf2write.Load(open(t, dir))
	must(t, err)
	for _, threads := range whole.Events {
		forks := filter(threads[0], func(e trace.Event) bool { return e.Kind == trace.Fork })
		for thread, events := range threads {
			begun := 0
			for i, e := range events {
				switch {
				case wholeRegions && e.Kind == trace.TeamBegin:
					events[i].Time, events[i+1].Time = forks[begun].Time, forks[begun].Time
					begun++
				case wholeRegions && e.Kind == trace.Join:
					events[i-2].Time, events[i-1].Time = e.Time, e.Time
				}
			}
			threads[thread] = filter(events, func(e trace.Event) bool { return e.Kind != trace.Join || !noJoins })
		}
	}
	anchor, err := whole.Write(t.TempDir())
	must(t, err)
	return anchor
}

// docs/metrics.md explains the two rules, and quotes these figures.
func TestPathThroughThreadsMatchesScalasca(t *testing.T) {
	dir, name := recorded(t, "lulesh-omp-8x2"), metric.CriticalPath.Name()
	stored := readStored(t, dir, scalascaFile)
	theirs, ours := stored.cells[name], wholeRun(t, dir, job.AllWaits)
	sameCells(t, "visits", ours.cells[metric.Visits.Name()], stored.cells["visits"], identical)
	if length := ours.totals[name]; !nearly(length, theirs.total()) {
		t.Errorf("the path is %v s long, and Scalasca's %v s", length, theirs.total())
	}
	pathOf := func(wholeRegions, noJoins bool) cells {
		return wholeRun(t, asScalascaSeesIt(t, dir, wholeRegions, noJoins), job.AllWaits).cells[name]
	}
	both, noJoins := pathOf(true, true), pathOf(false, true)
	sameCells(t, "with both of Scalasca's rules", both, theirs, within(2e-11))
	for what, c := range map[string]struct {
		a, b    cells
		percent float64
	}{
		"both rules":             {ours.cells[name], theirs, 30.8},
		"not following joins":    {ours.cells[name], noJoins, 9.1},
		"widening regions, then": {noJoins, both, 26.6},
	} {
		// What leaves one cell enters another.
		if moved := 100 * distance(c.a, c.b) / 2 / theirs.total(); math.Abs(moved-c.percent) > 0.05 {
			t.Errorf("%s moves %.2f%% of the path, want %v%%", what, moved, c.percent)
		}
	}
}

func distance(a, b cells) float64 {
	var sum float64
	for at, value := range a {
		sum += math.Abs(value - b[at])
	}
	for at, value := range b {
		if _, counted := a[at]; !counted {
			sum += value
		}
	}
	return sum
}
