package collective_test

import (
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

type want = map[metric.ID]analysistest.Cells

// Three ranks begin at 10, 40 and 20, and rank 2 is the root.
func TestPatterns(t *testing.T) {
	together, rankZeroEarly := [3]trace.Ticks{50, 52, 55}, [3]trace.Ticks{25, 52, 55}
	cases := map[string]struct {
		operation trace.Collective
		ends      [3]trace.Ticks
		bytes     int64
		want      want
	}{
		"barrier": {trace.Barrier, together, 0, want{
			metric.WaitBarrier: {"Collective@0": 30, "Collective@2": 20}, metric.BarrierCompletion: {"Collective@1": 2, "Collective@2": 5},
		}},
		"allreduce":                 {trace.AllReduce, together, 8, want{metric.WaitNxN: {"Collective@0": 30, "Collective@2": 20}}},
		"allreduce, one left early": {trace.AllReduce, rankZeroEarly, 8, want{metric.WaitNxN: {"Collective@0": 15, "Collective@2": 20}}},
		"allreduce of nothing":      {trace.AllReduce, together, 0, want{metric.WaitNxN: nil}},
		"alltoallv":                 {trace.AllToAllV, together, 8, want{metric.WaitAllToAllV: {"Collective@0": 30, "Collective@2": 20}}},
		"alltoallv, one left early": {trace.AllToAllV, rankZeroEarly, 8, want{metric.WaitAllToAllV: nil}},
		"broadcast":                 {trace.Broadcast, together, 8, want{metric.LateBroadcast: {"Collective@0": 10}}},
		"reduce":                    {trace.Reduce, together, 8, want{metric.EarlyReduce: {"Collective@2": 20}}},
		"scan":                      {trace.Scan, together, 8, want{metric.EarlyScan: {"Collective@2": 20}}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			run := analysistest.New(3)
			for rank, begin := range []trace.Ticks{10, 40, 20} {
				end := trace.Event{Kind: trace.CollectiveEnd, Collective: c.operation, Peer: 2, Bytes: c.bytes, Received: c.bytes}
				run.Add(rank, "Collective", begin, c.ends[rank], end)
			}
			run.Expect(t, c.want)
		})
	}
}

func TestAnInstanceWithoutAllMembersIsSkipped(t *testing.T) {
	barrier := trace.Event{Kind: trace.CollectiveEnd, Collective: trace.Barrier}
	analysistest.New(3).Add(0, "work", 0, 9).Add(1, "Collective", 1, 9, barrier).Add(2, "Collective", 5, 9, barrier).
		Expect(t, want{metric.IncompleteCollectives: {"Collective@1": 1}, metric.WaitBarrier: nil})
}
