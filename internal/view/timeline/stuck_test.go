package timeline_test

import (
	"slices"
	"testing"

	"longpole/internal/format/otf2"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

func TestStuckCallsLastToTheEnd(t *testing.T) {
	path := testenv.Shared(t, "traces", "awkward", "killed-run")
	j, source := open(t, path, 3), reader(t, path)
	for _, source := range []timeline.Source{nil, source} {
		f := must(j.Draw(t.Context(), source, timeline.View{To: j.End(), Last: 3, Rows: 4, Columns: 500}))
		for rank, call := range []string{"MPI_Recv", "MPI_Ssend", "MPI_Barrier", "MPI_Barrier"} {
			if at := (rank+1)*f.Columns - 5; j.Tree[f.Paths[at]].Name != call || f.Waiting[at] != 100 || f.Metrics[at] != uint8(timeline.Stuck) {
				t.Errorf("rank %d ends in %s, and waits %d%%", rank, j.Tree[f.Paths[at]].Name, f.Waiting[at])
			}
		}
	}
	var sum, want trace.Ticks
	for _, time := range j.StuckByBin() {
		sum += time
	}
	for _, s := range j.Layout.Stuck {
		want += j.End() - s.Since
	}
	calls := must(j.FollowStuck(t.Context(), source, *must(j.WaitAt(1, j.Layout.Last, j.Layout.Last))))
	if sum != want || len(calls) != 2 || calls[0].Cause != 2 || calls[1].Rank != 2 || calls[1].Cause != trace.NoRank {
		t.Errorf("the strip has %d of %d ticks, and the chain is %+v", sum, want, calls)
	}
}

func TestADamagedFileIsNoHang(t *testing.T) {
	if j := open(t, testenv.Shared(t, "traces", "awkward", "truncated-event-file"), 1); j.Layout.Stuck != nil {
		t.Errorf("these are stuck: %+v", j.Layout.Stuck)
	}
}

// A recorder that is stopped closes all calls at once.
func TestOneRankThatWorksShowsAmongStuckOnes(t *testing.T) {
	const ranks, working = 1100, 701
	regions := []trace.Region{{Name: "main"}, otf2.DescribeCall("MPI_Init"), otf2.DescribeCall("MPI_Recv"), {Name: "spin"}, otf2.DescribeCall("MPI_Finalize")}
	run := otf2write.Whole{
		Definitions: &trace.Definitions{TicksPerSecond: 1000, Processes: slices.Repeat([]trace.Process{{Threads: 1}}, ranks)},
		Region:      func(id trace.RegionID) trace.Region { return regions[id] },
	}
	for rank := range ranks {
		last := max(2, map[int]trace.RegionID{working: 3, 5: 4}[rank])
		run.Events = append(run.Events, [][]trace.Event{{
			{Kind: trace.Enter}, {Kind: trace.Enter, Region: 1}, {Time: 10, Kind: trace.Leave, Region: 1},
			{Time: 100, Kind: trace.Enter, Region: last}, {Time: 5000, Kind: trace.Leave, Region: last}, {Time: 5000, Kind: trace.Leave},
		}})
	}
	path := must(run.Write(t.TempDir()))
	j := open(t, path, 3)
	if len(j.Layout.Stuck) != ranks-1 {
		t.Errorf("%d ranks are stuck", len(j.Layout.Stuck))
	}
	for _, source := range []timeline.Source{nil, reader(t, path)} {
		f := must(j.Draw(t.Context(), source, timeline.View{To: j.End(), Last: ranks - 1, Rows: 100, Columns: 200}))
		for row := range f.Rows {
			if waits := f.Waiting[row*f.Columns+f.Columns/2] == 100; waits == (row == working/f.Group) {
				t.Errorf("row %d waits: %v", row, waits)
			}
		}
	}
}
