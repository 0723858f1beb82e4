package message_test

import (
	"slices"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

type want = map[metric.ID]analysistest.Cells

var message = analysistest.Message

func TestLateSender(t *testing.T) {
	analysistest.New(2).
		Add(0, "Send", 30, 31, message(trace.Send, 1, 0)).
		Add(1, "Recv", 10, 35, message(trace.Receive, 0, 0)).
		Expect(t, want{metric.LateSender: {"Recv@1": 20}, metric.LateReceiver: nil})
}

func TestLateReceiverOnlyWhileTheSendLasts(t *testing.T) {
	analysistest.New(2).
		Add(0, "Send", 10, 35, message(trace.Send, 1, 0)).Add(0, "Send", 40, 41, message(trace.Send, 1, 0)).
		Add(1, "Recv", 30, 36, message(trace.Receive, 0, 0)).Add(1, "Recv", 50, 51, message(trace.Receive, 0, 0)).
		Expect(t, want{metric.LateReceiver: {"Send@0": 20}, metric.LateSender: nil})
}

func TestACallHoldsOneWait(t *testing.T) {
	analysistest.New(4).
		Add(0, "Irecv", 1, 2, message(trace.ReceivePost, 1, 1), message(trace.ReceivePost, 2, 2)).
		Add(0, "Isend", 2, 3, message(trace.SendStart, 3, 3)).
		Add(0, "Wait", 10, 50, message(trace.ReceiveDone, 1, 1), message(trace.ReceiveDone, 2, 2), message(trace.SendDone, 3, 3)).
		Add(1, "Send", 25, 26, message(trace.Send, 0, 1)).
		Add(2, "Send", 40, 41, message(trace.Send, 0, 2)).
		Add(3, "Recv", 45, 49, message(trace.Receive, 0, 3)).
		Expect(t, want{metric.LateSender: {"Wait@0": 30}, metric.LateReceiver: nil})
}

func TestASinglePollIsNotWaiting(t *testing.T) {
	analysistest.New(2).
		Add(0, "Send", 30, 31, message(trace.Send, 1, 0)).
		Add(1, "Irecv", 1, 2, message(trace.ReceivePost, 0, 0)).Add(1, "Test", 10, 35, message(trace.ReceiveDone, 0, 0)).
		Expect(t, want{metric.LateSender: nil, metric.UnmatchedSends: nil})
}

func TestProbeWaitsForTheNextReceivesMessage(t *testing.T) {
	analysistest.New(2).
		Add(0, "Send", 30, 31, message(trace.Send, 1, 0)).
		Add(1, "Probe", 10, 32).Add(1, "Recv", 33, 34, message(trace.Receive, 0, 0)).
		Expect(t, want{metric.WaitProbe: {"Probe@1": 20}, metric.LateSender: nil})
}

func TestWrongOrder(t *testing.T) {
	analysistest.New(2).
		Add(0, "Send", 5, 6, message(trace.Send, 1, 1)).Add(0, "Send", 30, 31, message(trace.Send, 1, 2)).
		Add(1, "Recv", 10, 32, message(trace.Receive, 0, 2)).Add(1, "Recv", 33, 34, message(trace.Receive, 0, 1)).
		Expect(t, want{metric.LateSender: {"Recv@1": 20}, metric.LateSenderWrongOrder: {"Recv@1": 20}})
}

func TestUnmatchedAndBackwardMessages(t *testing.T) {
	analysistest.New(2).
		Add(0, "Send", 5, 6, message(trace.Send, 1, 1)).Add(0, "Send", 30, 31, message(trace.Send, 1, 2)).
		Add(1, "Recv", 10, 20, message(trace.Receive, 0, 2)).Add(1, "Recv", 33, 34, message(trace.Receive, 0, 3)).
		Expect(t, want{
			metric.UnmatchedSends: {"Send@0": 1}, metric.UnmatchedReceives: {"Recv@1": 1},
			metric.ClockViolations: {"Recv@1": 1}, metric.LateSender: {"Recv@1": 10},
		})
}

func TestNonBlockingCollectiveWaitsWhereItCompletes(t *testing.T) {
	start, done := trace.Event{Kind: trace.CollectiveStart}, trace.Event{Kind: trace.CollectiveDone, Collective: trace.Barrier}
	analysistest.New(2).
		Add(0, "Collective", 1, 2, start).Add(0, "Wait", 10, 32, done).
		Add(1, "Collective", 30, 31, start).Add(1, "Wait", 31, 32, done).
		Expect(t, want{metric.WaitNonblockingCollective: {"Wait@0": 20}, metric.WaitBarrier: nil})
}

func TestALoopOnAMatchingProbeWaitsAndDepends(t *testing.T) {
	run := analysistest.New(2).
		Add(0, "work", 0, 30).Add(0, "Send", 30, 31, message(trace.Send, 1, 0)).
		Add(1, "Improbe", 10, 20).Add(1, "Improbe", 20, 32, message(trace.ReceivePost, 0, 0)).Add(1, "Recv", 32, 33, message(trace.ReceiveDone, 0, 0))
	run.Expect(t, want{metric.WaitProbe: {"Improbe@1": 20}, metric.Visits: {"work@0": 1, "Send@0": 1, "Improbe@1": 2, "Recv@1": 1}})

	j := analysistest.Analyse(t, run, 1, 1<<20)
	work := slices.IndexFunc(j.Tree, func(p result.CallPath) bool { return p.Name == "work" })
	ends, _ := analysistest.Replay(t, j, replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: []int{work}, Keep: 0.5}}})
	if ends[0][0] != 18 {
		t.Errorf("with half the work the run ends at %v, want 18", ends[0][0])
	}
}
