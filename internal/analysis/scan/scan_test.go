package scan_test

import (
	"slices"
	"testing"

	"longpole/internal/analysis"
	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/analysis/scan"
	"longpole/internal/metric"
	"longpole/internal/result"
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
	node := func(parent int, name string) result.CallPath {
		return result.CallPath{Parent: parent, Region: trace.Region{Name: name}}
	}
	a, b := result.CallTree{{}, node(0, "main"), node(1, "z")}, result.CallTree{{}, node(0, "main"), node(1, "b"), node(1, "z")}
	one, moved := scan.MergeTrees([]result.CallTree{a, b})
	other, _ := scan.MergeTrees([]result.CallTree{b, a})
	if !slices.Equal(one, b) || !slices.Equal(other, b) || !slices.Equal(moved[0], []analysis.PathID{0, 1, 3}) {
		t.Errorf("the trees are %v and %v, and the first went to %v", one, other, moved[0])
	}
}
