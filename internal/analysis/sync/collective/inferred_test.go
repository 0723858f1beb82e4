package collective_test

import (
	"slices"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Each rank works until it begins, and for 100 after it ends if it is the watched one. Rank 3 is the slow one.
func TestOtherCollectives(t *testing.T) {
	recorded := func(op trace.Collective, roots ...int32) func(int) []trace.Event {
		return func(rank int) []trace.Event {
			return []trace.Event{{Kind: trace.CollectiveEnd, Collective: op, Peer: roots[rank%len(roots)], Bytes: 8, Received: 8}}
		}
	}
	unrecorded := func(int) []trace.Event { return nil }
	type times = [4]trace.Ticks
	for name, c := range map[string]struct {
		call         string
		records      func(rank int) []trace.Event
		firstGroup   int
		begins, ends times
		watched      int
		want         want
		// halved is when the watched rank ends if the slow one works twice as fast.
		halved float64
	}{
		"reduction": {"Collective", recorded(trace.Reduce, 0), 0, times{10, 20, 30, 80}, times{83, 21, 82, 81}, 2,
			want{metric.EarlyReduce: {"Collective@0": 70}, metric.WaitTree: {"Collective@2": 50}}, 142},
		"reduction of much data": {"Collective", recorded(trace.Reduce, 0), 0, times{10, 20, 70, 80}, times{99, 40, 82, 95}, 2,
			want{metric.WaitTree: nil}, 182},
		"broadcast": {"Collective", recorded(trace.Broadcast, 0), 0, times{50, 20, 30, 80}, times{51, 52, 82, 81}, 2,
			want{metric.LateBroadcast: {"Collective@1": 30}, metric.WaitTree: {"Collective@2": 50}}, 152},
		"creation": {"Split", recorded(trace.OtherCollective, -1), 0, times{10, 60, 30, 80}, times{81, 81, 81, 81}, 0,
			want{metric.WaitHandle: {"Split@0": 70, "Split@1": 20, "Split@2": 50}}, 161},
		"creation without records": {"Split", unrecorded, 0, times{10, 60, 30, 80}, times{81, 81, 81, 81}, 0,
			want{metric.WaitHandle: {"Split@0": 70, "Split@1": 20, "Split@2": 50}}, 161},
		"creation in halves": {"Split", unrecorded, 0, times{10, 60, 30, 80}, times{61, 61, 81, 81}, 2,
			want{metric.WaitHandle: {"Split@0": 50, "Split@2": 50}}, 141},
		"slow opens that overlap": {"Split", unrecorded, 0, times{70, 75, 72, 80}, times{90, 95, 92, 99}, 0, want{metric.WaitHandle: nil}, 190},
		"neighbours without records": {"Neighbours", unrecorded, 0, times{60, 20, 30, 80}, times{61, 61, 81, 81}, 2,
			want{metric.WaitNeighbour: {"Neighbours@1": 40, "Neighbours@2": 50}}, 141},
		"groups that need only each other": {"Collective", recorded(trace.AllToAll, -1), 2, times{10, 60, 30, 80}, times{81, 81, 61, 81}, 0,
			want{metric.WaitNxN: {"Collective@0": 70, "Collective@1": 20, "Collective@2": 30}}, 141},
		"broadcast to the other group": {"Collective", recorded(trace.Broadcast, 3, 3, -1, -1), 2, times{10, 60, 30, 80}, times{81, 81, 31, 81}, 0,
			want{metric.LateBroadcast: {"Collective@0": 70, "Collective@1": 20}, metric.IncompleteCollectives: nil}, 141},
	} {
		t.Run(name, func(t *testing.T) {
			run := analysistest.New(4)
			if c.firstGroup > 0 {
				run.Divide(c.firstGroup)
			}
			for rank, work := range []string{"work", "work", "work", "slow"} {
				run.Add(rank, work, 0, c.begins[rank]).Add(rank, c.call, c.begins[rank], c.ends[rank], c.records(rank)...)
			}
			run.Add(c.watched, "work", c.ends[c.watched], c.ends[c.watched]+100).Expect(t, c.want)

			j := analysistest.Analyse(t, run, 2, 1<<20)
			slow := slices.IndexFunc(j.Tree, func(p result.CallPath) bool { return p.Name == "slow" })
			ends, _ := analysistest.Replay(t, j, replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: []int{slow}, Keep: 0.5}}})
			if ends[0][0] != c.halved {
				t.Errorf("with the slow rank's work halved the run ends at %v, want %v", ends[0][0], c.halved)
			}
		})
	}
}
