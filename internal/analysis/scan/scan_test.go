package scan_test

import (
	"fmt"
	"slices"
	"testing"

	"longpole/internal/analysis"
	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/analysis/scan"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

type want = map[metric.ID]Cells

func TestALeaveClosesAllInsideItsRegion(t *testing.T) {
	run := New(1)
	run.On(0, 0).Enter(0, "main").Enter(2, "f").Leave(3, "stray").Enter(5, "g").Leave(9, "f").In("f", 10, 11).Enter(12, "open").At(20, trace.Event{Kind: trace.Mark})
	run.Expect(t, want{metric.Time: {"main@0": 4, "f@0": 4, "g@0": 4, "open@0": 8}, metric.Visits: {"main@0": 1, "f@0": 2, "g@0": 1, "open@0": 1}})
}

func TestOnlyRequestsThatHappenAreMatched(t *testing.T) {
	New(2).
		Add(0, "Isend", 0, 1, Message(trace.SendStart, 1, 1)).Add(0, "Wait", 1, 2, Message(trace.Cancel, 1, 1)).Add(0, "Isend", 2, 3, Message(trace.SendStart, 1, 2)).
		Add(1, "Irecv", 0, 1, Message(trace.ReceivePost, 0, 3)).Add(1, "Wait", 1, 9, Message(trace.ReceiveDone, 0, 1)).
		Expect(t, want{metric.UnmatchedSends: {"Isend@0": 1}, metric.UnmatchedReceives: {"Wait@1": 1}, metric.BytesSent: {"Isend@0": 2}})
}

func TestAWorkerContinuesTheCallPathOfItsFork(t *testing.T) {
	run := New(1)
	run.On(0, 0).Enter(0, "solve").Begin(5).End(6, 9).Leave(9, "solve")
	run.On(0, 1).Begin(7).In("loop", 7, 9).End(9, 0)
	run.Expect(t, want{metric.Time: {"solve@0": 9, "solve@0.1": 2, "loop@0.1": 2}})
	if tree := Analyse(t, run, 1, 1<<20).Tree; !slices.Equal(tree.Names(len(tree)-1), []string{"solve", "loop"}) {
		t.Errorf("the call tree is %v", tree)
	}
}

func TestTreesMergeAlikeInAnyOrder(t *testing.T) {
	defs := &trace.Definitions{Regions: []trace.Region{{Name: "main"}, {Name: "m"}}}
	a := analysis.PackedTree{Paths: []analysis.PackedPath{{}, {Region: 1}, {Parent: 1, Region: -1, Operates: true}}, Others: []trace.Region{{Name: "z"}}}
	b := analysis.PackedTree{
		Paths:  []analysis.PackedPath{{}, {Region: 1}, {Parent: 1, Region: -2}, {Parent: 1, Region: 2}, {Parent: 1, Region: -1}},
		Others: []trace.Region{{Name: "b"}, {Name: "z"}},
	}
	for _, trees := range [][]analysis.PackedTree{{a, b}, {b, a}, {b, b, a, a}} {
		merged, moved := scan.MergeTrees(defs, trees)
		var got []string
		tree := merged.Unpack(defs)
		for path := range tree {
			got = append(got, fmt.Sprint(tree.Names(path), tree[path].Operates))
		}
		if !slices.Equal(got, []string{"[] false", "[main] false", "[main b] false", "[main m] false", "[main z] true"}) {
			t.Errorf("the tree is %q", got)
		}
		for i := range trees {
			if want := map[int][]analysis.PathID{3: {0, 1, 4}, 5: {0, 1, 4, 3, 2}}[len(trees[i].Paths)]; !slices.Equal(moved[i], want) {
				t.Errorf("tree %d went to %v, want %v", i, moved[i], want)
			}
		}
	}
}
