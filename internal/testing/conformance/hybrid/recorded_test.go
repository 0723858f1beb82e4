package hybrid

import (
	"compress/gzip"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/testenv"
)

func TestBarrierWaitsMatchScalasca(t *testing.T) {
	dir := testenv.Shared(t, "traces", "recorded", "lulesh-omp-8x2")
	file, err := os.Open(filepath.Join(dir, "scalasca.json.gz"))
	must(t, err)
	defer func() { must(t, file.Close()) }()
	unzipped, err := gzip.NewReader(file)
	must(t, err)
	var theirs struct {
		CallPaths [][]string
		Metrics   map[string]struct{ Cells [][4]float64 }
	}
	must(t, json.NewDecoder(unzipped).Decode(&theirs))
	ours := run(t, job.Request{Trace: dir, Shards: 1})
	for id, name := range map[metric.ID]string{
		metric.WaitImplicitBarrier: "omp_ibarrier_wait", metric.WaitExplicitBarrier: "omp_ebarrier_wait",
		metric.WaitCritical: "omp_lock_contention_critical", metric.WaitLock: "omp_lock_contention_api",
	} {
		want := cells{}
		for _, c := range theirs.Metrics[name].Cells {
			want[key(theirs.CallPaths[int(c[0])], int64(c[1]), int64(c[2]))] = c[3]
		}
		if !maps.EqualFunc(ours.cells[id], want, near) {
			t.Errorf("%s has %d cells that differ from Scalasca's %d", id.Name(), len(ours.cells[id]), len(want))
		}
	}
	if n := len(ours.cells[metric.WaitImplicitBarrier]); n != 480 || len(ours.NotAnalysed) > 0 {
		t.Errorf("%d cells were compared, and %v is not analysed", n, ours.NotAnalysed)
	}
	if split := run(t, job.Request{Trace: dir, Shards: 5}); !reflect.DeepEqual(split.cells, ours.cells) || !maps.Equal(split.Totals, ours.Totals) {
		t.Error("five shards give another result")
	}
}

// The trace is that of testdata/sleeps.c, whose threads sleep for known times.
func TestEZTrace(t *testing.T) {
	o := run(t, job.Request{Trace: "testdata/eztrace"})
	for id, planted := range map[metric.ID]float64{
		metric.WaitImplicitBarrier: 3 * (2*0.09 + 0.02 + 0.01), metric.WaitExplicitBarrier: 3 * (0.02 + 0.01), metric.IdleThreads: 3 * 2 * 0.05,
	} {
		if got := o.Totals[id.Name()]; math.Abs(got-planted) > 0.1*planted {
			t.Errorf("%s is %v, want about %v", id.Name(), got, planted)
		}
	}
	// Its critical sections have no records of their locks.
	if planted := 3 * (0.01 + 0.02 + 0.03); math.Abs(o.blind()-planted) > 0.1*planted {
		t.Errorf("%v s are not analysed, want about %v", o.blind(), planted)
	}
	if len(o.Findings) != 2 || o.Findings[0].Kind != "thread-imbalance" || o.Findings[1].Kind != "serial-section" {
		t.Errorf("the findings are %+v", o.Findings)
	}
}

func TestPublicTraces(t *testing.T) {
	for name, want := range map[string]struct {
		threads int
		locks   bool
	}{
		"casita-cuda-simple":    {threads: 4, locks: true},
		"casita-jacobi-hybrid":  {threads: 8, locks: true},
		"casita-xeonphi-jacobi": {threads: 2},
	} {
		t.Run(name, func(t *testing.T) {
			o := run(t, job.Request{Trace: testenv.Shared(t, "traces", "public", "otf2", name)})
			if o.Teams.Threads != want.threads || (o.Totals[metric.WaitCritical.Name()] > 0) != want.locks || o.blind() > 0 {
				t.Errorf("%d threads waited %v s for locks, and %v s are not analysed", o.Teams.Threads, o.Totals[metric.WaitCritical.Name()], o.blind())
			}
			for _, factor := range []string{metric.HybridEfficiency, metric.ThreadEfficiency, metric.ThreadSerialEfficiency, metric.ThreadLoadBalance, metric.ThreadOverheadEfficiency} {
				if value := o.Totals[factor]; value < 0.5 || value > 1 {
					t.Errorf("%s is %v", factor, value)
				}
			}
		})
	}
}
