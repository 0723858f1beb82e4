package timeline_test

import (
	"slices"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

func TestStreamsHaveRowsOfTheirOwn(t *testing.T) {
	path := testenv.Shared(t, "traces", "pytorch", "sim-slow-gpu")
	j := open(t, path, 3)
	source := reopened(t, j, path)

	// Near the end of the first step, rank 5 still computes and rank 4 waits for it.
	v := timeline.View{From: 36 * ms, To: 37 * ms, First: 4, Last: 5, Rows: 2, Columns: 1, Open: []trace.Rank{4, 5}}
	f := must(j.Draw(t.Context(), source, v))
	var busy []string
	for i, lane := range f.Lanes {
		if at := f.Rows + i; f.Paths[at] != timeline.NoPath {
			names := j.Tree.Names(int(f.Paths[at]))
			if busy = append(busy, j.Queues.Name(lane.Rank, lane.Thread)); names[0] != "ProfilerStep" || (f.Waiting[at] == 100) != (lane.Rank == 4) {
				t.Errorf("%+v is in %v and waits %d%%", lane, names, f.Waiting[at])
			}
		}
	}
	onPath := j.Queues.Name(trace.Rank(f.Critical[0]), int64(f.CriticalThreads[0]))
	if len(f.Lanes) != 6 || len(busy) != 2 || busy[1] != "GPU 5 stream 7" || onPath != busy[1] || !slices.Equal(f.Waiting[:2], []uint8{0, 0}) {
		t.Errorf("of %v, %q are busy, with the path on %s and the waiting %v", f.Lanes, busy, onPath, f.Waiting)
	}

	v.Open = nil
	if f = must(j.Draw(t.Context(), source, v)); f.Lanes != nil || !slices.Equal(f.Waiting, []uint8{100, 0}) {
		t.Errorf("when closed, the lanes are %v and the waiting is %v", f.Lanes, f.Waiting)
	}

	chain := must(j.Follow(t.Context(), *must(j.WaitAt(4, 36*ms, 37*ms))))
	origin := must(j.Origin(t.Context(), source, chain))
	if origin == nil || j.Tree[origin.Path].Name != "ampere_sgemm_128x64_nn" || j.Queues.Name(5, origin.Thread) != "GPU 5 stream 7" {
		t.Errorf("the origin is %+v", origin)
	}
}

// OpenACC's data regions belong to the runtime, and have the program's functions inside them.
func TestWorkDoesNotGoOnFromAFunctionThatHasReturned(t *testing.T) {
	a := must(otf2write.Create(t.TempDir(), otf2write.Options{
		TicksPerSecond: 1e9, Processes: []trace.Process{{Threads: 2, Queues: []trace.Queue{{Order: trace.DefaultStream}}}},
	}))
	visit := func(thread int, region otf2write.Region, from, to trace.Ticks, inside ...func()) func() {
		return func() {
			s, id := a.Stream(0, thread), a.AddRegion(region)
			s.Write(&trace.Event{Time: from * ms, Kind: trace.Enter, Region: id})
			for _, callee := range inside {
				callee()
			}
			s.Write(&trace.Event{Time: to * ms, Kind: trace.Leave, Region: id})
		}
	}
	visit(0, otf2write.Region{Name: "main"}, 0, 12,
		visit(0, otf2write.RuntimeCall("acc_data"), 1, 11,
			visit(0, otf2write.Region{Name: "prepare"}, 2, 3),
			visit(0, otf2write.RuntimeCall("cuLaunchKernel"), 4, 5),
			visit(0, otf2write.RuntimeCall("cuCtxSynchronize"), 6, 10)))()
	visit(1, otf2write.Kernel("kernel"), 5, 10)()
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}

	j := open(t, a.Anchor(), 1)
	f := must(j.Draw(t.Context(), reader(t, a.Anchor()), timeline.View{From: 7 * ms, To: 8 * ms, Rows: 1, Columns: 1, Open: []trace.Rank{0}}))
	if names := j.Tree.Names(int(f.Paths[len(f.Paths)-1])); !slices.Equal(names, []string{"main", "kernel"}) {
		t.Errorf("the stream runs %q", names)
	}
}
