package groundtruth

import (
	"math"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T) local.Options {
	return local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
}

func run(t *testing.T, request job.Request) *result.Summary {
	t.Helper()
	summary, err := local.Run(t.Context(), options(t), request)
	must(t, err)
	return summary
}

func predict(t *testing.T, path string, changes job.WhatIf) *result.Summary {
	t.Helper()
	return run(t, job.Request{Trace: path, Shards: 2, WhatIf: &changes})
}

func recorded(t *testing.T, name string) string { return testenv.Shared(t, "traces", "recorded", name) }

// near demands that a value is within a share of the true one.
func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	report := t.Logf
	if math.IsNaN(got) || math.Abs(got-want) > share*want {
		report = t.Errorf
	}
	report("%s is %.9g, against %.9g: off by %.2g, and may be by %g", what, got, want, got/want-1, share)
}

// faster speeds up a region, on the ranks from first to last if those are given.
func faster(region string, factor float64, firstAndLast ...int) job.Speedup {
	s := job.Speedup{Region: region, Factor: factor}
	for i := 0; i < len(firstAndLast); i += 2 {
		s.Ranks = append(s.Ranks, job.RankRange{First: firstAndLast[i], Last: firstAndLast[i+1]})
	}
	return s
}

func speedups(all ...job.Speedup) job.WhatIf { return job.WhatIf{Speedups: all} }

func balance(regions ...string) job.WhatIf { return job.WhatIf{Balance: regions} }
