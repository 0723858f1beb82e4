package conformance

import (
	"math"
	"path/filepath"
	"testing"

	"longpole/internal/metric"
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
		ours, theirs := wholeRun(t, dir), readStored(t, dir, scalascaFile)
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
