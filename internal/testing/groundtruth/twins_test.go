package groundtruth

import (
	"math"
	"slices"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
)

func TestPredictsTwins(t *testing.T) {
	for _, c := range []struct {
		name, region, next string
		rank               int
	}{
		{"hidden-cause-8", "refine_mesh", "write_snapshot", 0},
		{"pipeline-8", "denoise_frame", "denoise_frame", 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := predict(t, recorded(t, c.name), speedups(faster(c.region, 2)))
			near(t, "the prediction", got.Predicted, predict(t, recorded(t, c.name+"-fixed"), job.WhatIf{}).Runtime, 0.05)
			if top := got.PredictedPath[0]; top.CallPath[len(top.CallPath)-1] != c.next || !slices.Equal(top.Ranks, []int{c.rank}) {
				t.Errorf("the path would run through %v, want %s on rank %d", top, c.next, c.rank)
			}
		})
	}
}

func TestBalancesEachStep(t *testing.T) {
	got := predict(t, recorded(t, "moving-imbalance-8"), balance("push_particles"))
	near(t, "the prediction", got.Predicted, 2.4, 0.03)
}

func TestRefusesWhatCannotBe(t *testing.T) {
	for want, changes := range map[string]job.WhatIf{
		"the nearest names are refine_mesh": speedups(faster("refine_mash", 2)),
		"nearest names are write_snapshot":  balance("write_snapshots"),
		"has ranks 0 to 7":                  speedups(faster("refine_mesh", 2, 6, 8)),
		"3 to 1 is not a range":             speedups(faster("refine_mesh", 2, 3, 1)),
		"is a communication call":           speedups(faster("MPI_Allreduce", 2)),
		"must be above 0":                   speedups(faster("refine_mesh", 0)),
		"can count":                         speedups(faster("refine_mesh", 1e-300), faster("main", 1e-300)),
		"ask for a smaller change":          {Speedups: []job.Speedup{faster("main", math.SmallestNonzeroFloat64)}, Balance: []string{"main"}},
		"would last longer":                 {Bandwidth: 1e-300},
	} {
		_, err := local.Run(t.Context(), options(t), job.Request{Trace: recorded(t, "hidden-cause-8"), WhatIf: &changes})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got the error %v, want one with %q", changes, err, want)
		}
	}
}
