package window_test

import (
	"slices"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

type (
	cells = analysistest.Cells
	waits = map[metric.ID]cells
)

const shared, all = 0, int32(trace.NoRank)

type run struct{ *analysistest.Trace }

func newRun(ranks int) run {
	t := analysistest.New(ranks)
	t.Definitions().HasWindows = true
	for rank := range ranks {
		t.Add(rank, "start", 0, 0)
	}
	return run{t}
}

func (r run) sync(rank int, name string, enter, leave trace.Ticks, peers ...int32) {
	var events []trace.Event
	for _, peer := range peers {
		events = append(events, trace.Event{Kind: trace.WindowSync, Peer: peer})
	}
	r.Add(rank, "MPI_Win_"+name, enter, leave, events...)
}

func (r run) lock(rank int, enter, leave trace.Ticks, target int32, kind uint32) {
	r.Add(rank, "MPI_Win_lock", enter, leave, trace.Event{Kind: trace.WindowLock, Peer: target, Tag: kind})
}

func (r run) unlock(rank int, enter, leave trace.Ticks, target int32) {
	r.Add(rank, "MPI_Win_unlock", enter, leave, trace.Event{Kind: trace.WindowUnlock, Peer: target})
}

func (r run) get(rank int, enter, leave trace.Ticks, target int32) {
	r.Add(rank, "MPI_Get", enter, leave, trace.Event{Kind: trace.WindowTransfer, Peer: target})
}

// expectEnds checks when the run ends as it was, and with the function slow twice as fast.
func (r run) expectEnds(t *testing.T, measured, halved float64) {
	t.Helper()
	j := analysistest.Analyse(t, r.Trace, 2, 1<<20)
	slow := slices.IndexFunc(j.Tree, func(p result.CallPath) bool { return p.Name == "slow" })
	ends, _ := analysistest.Replay(t, j, replay.Scenario{}, replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: []int{slow}, Keep: 0.5}}})
	if ends[0][0] != measured || ends[1][0] != halved {
		t.Errorf("the run ends at %v, want %v and %v", ends, measured, halved)
	}
}

func TestFences(t *testing.T) {
	for _, recorded := range []bool{true, false} {
		r := newRun(2)
		var fence []trace.Event
		if r.Definitions().HasWindows = recorded; recorded {
			fence = []trace.Event{{Kind: trace.CollectiveEnd, Collective: trace.Fence}}
		}
		// The first returns at once.
		r.Add(0, "MPI_Win_fence", 0, 1, fence...).Add(0, "MPI_Win_fence", 10, 43, fence...).Add(0, "tail", 43, 50)
		r.Add(1, "MPI_Win_fence", 2, 2, fence...).Add(1, "slow", 2, 42).Add(1, "MPI_Win_fence", 42, 43, fence...)
		r.Expect(t, waits{metric.WaitFence: {"MPI_Win_fence@0": 32}})
		r.expectEnds(t, 50, 30)
	}
}

func TestLatePostHoldsUpAnyCallOfTheEpoch(t *testing.T) {
	for i, name := range []string{"MPI_Win_start", "MPI_Get", "MPI_Win_complete"} {
		at := []trace.Ticks{10, 10, 10, 10}
		for later := i + 1; later < len(at); later++ {
			at[later] = 41
		}
		r := newRun(2)
		r.sync(0, "start", at[0], at[1], 1)
		r.get(0, at[1], at[2], 1)
		r.sync(0, "complete", at[2], at[3], 1)
		r.Add(1, "slow", 0, 40)
		r.sync(1, "post", 40, 40, 0)
		r.sync(1, "wait", 40, 42, 0)
		r.Expect(t, waits{metric.LatePost: {name + "@0": 30}, metric.EarlyWait: {"MPI_Win_wait@1": 1}, metric.WaitProgress: {}})
		r.expectEnds(t, 42, 22)
	}
}

func TestTargetWaitsThroughAnOriginForAnotherTarget(t *testing.T) {
	r := newRun(3)
	r.sync(0, "post", 0, 0, 1)
	r.sync(0, "wait", 0, 41, 1)
	r.Add(0, "tail", 41, 50)
	r.sync(1, "start", 0, 0, 0, 2)
	r.sync(1, "complete", 0, 42, 0, 2)
	r.Add(2, "slow", 0, 40)
	r.sync(2, "post", 40, 40, 1)
	r.sync(2, "wait", 42, 42, 1)
	r.Expect(t, waits{
		metric.LatePost: {"MPI_Win_complete@1": 40}, metric.EarlyWait: {"MPI_Win_wait@0": 41},
		metric.CriticalPath: {"slow@2": 40, "MPI_Win_complete@1": 1, "tail@0": 9},
	})
	r.expectEnds(t, 50, 30)
}

func TestLocksPassInTurn(t *testing.T) {
	r := newRun(4)
	for turn, rank := range []int{2, 1, 3} {
		got := trace.Ticks(20 * turn)
		r.lock(rank, 0, got, 0, trace.Exclusive)
		r.Add(rank, "slow", got, got+20)
		r.unlock(rank, got+20, got+20, 0)
	}
	r.Expect(t, waits{
		metric.WaitWindowLock: {"MPI_Win_lock@1": 20, "MPI_Win_lock@3": 40},
		metric.CriticalPath:   {"slow@1": 20, "slow@2": 20, "slow@3": 20}, metric.DelayUnexplained: {},
	})
	r.expectEnds(t, 60, 30)
}

func TestWhichLocksConflict(t *testing.T) {
	type lock struct {
		target int32
		kind   uint32
	}
	for pair, conflict := range map[[2]lock]bool{
		{{0, shared}, {0, shared}}: false, {{0, shared}, {0, trace.Exclusive}}: true, {{0, trace.Exclusive}, {0, shared}}: true,
		{{all, shared}, {0, trace.Exclusive}}: true, {{0, trace.Exclusive}, {all, shared}}: true, {{all, shared}, {all, shared}}: false,
		{{0, trace.Exclusive}, {1, trace.Exclusive}}: false,
	} {
		r, want := newRun(3), cells{}
		r.lock(1, 0, 0, pair[0].target, pair[0].kind)
		r.unlock(1, 20, 20, pair[0].target)
		r.lock(2, 5, 50, pair[1].target, pair[1].kind)
		r.unlock(2, 50, 50, pair[1].target)
		if conflict {
			want["MPI_Win_lock@2"] = 15
		}
		r.Expect(t, waits{metric.WaitWindowLock: want})
	}
}

func TestLazyLocksWaitInFlushOrUnlock(t *testing.T) {
	r := newRun(5)
	for rank := 1; rank <= 4; rank++ {
		r.lock(rank, trace.Ticks(rank), trace.Ticks(rank), 0, trace.Exclusive)
		r.get(rank, trace.Ticks(rank), trace.Ticks(rank), 0)
	}
	r.Add(1, "MPI_Win_flush", 1, 1).Add(1, "slow", 1, 41)
	r.unlock(1, 41, 45, 0)
	r.unlock(2, 2, 42, 0)
	r.unlock(3, 3, 43, 0)
	r.Add(4, "MPI_Win_flush", 4, 44).Add(4, "tail", 44, 50)
	r.unlock(4, 50, 50, 0)
	// The target happens to enter MPI just before they go on.
	r.Add(0, "other", 0, 40).Add(0, "MPI_Win_sync", 40, 40)
	r.Expect(t, waits{metric.WaitWindowLock: {"MPI_Win_unlock@2": 39, "MPI_Win_unlock@3": 38, "MPI_Win_flush@4": 37}, metric.WaitProgress: {}})
	r.expectEnds(t, 50, 40)
}

func TestFlushNeedsItsTarget(t *testing.T) {
	build := func(freeFlushes trace.Ticks) run {
		r := newRun(2)
		r.lock(0, 0, 0, all, shared)
		r.get(0, 0, 0, 1)
		for i := range freeFlushes {
			r.Add(0, "MPI_Win_flush_all", 5*i, 5*i+5)
		}
		r.Add(0, "MPI_Win_flush_all", 10, 41).Add(0, "tail", 41, 50)
		r.Add(1, "slow", 0, 40).Add(1, "MPI_Iprobe", 40, 41)
		return r
	}
	build(0).Expect(t, waits{metric.WaitProgress: {"MPI_Win_flush_all@0": 30}})
	build(0).expectEnds(t, 50, 30)
	// Others ended while the target worked, so the last one's end is chance.
	build(2).Expect(t, waits{metric.WaitProgress: {}})
}
