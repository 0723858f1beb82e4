package delay_test

import (
	"testing"

	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/metric"
	"longpole/internal/trace"
)

type want = map[metric.ID]Cells

func TestAChainOfWaitsLeadsBackToItsCause(t *testing.T) {
	Chain().Expect(t, want{
		metric.DelayShortTerm: {"work@0": 30, "pack@1": 5, "Recv@1": 1}, metric.DelayLongTerm: {"work@0": 15}, metric.DelayUnexplained: nil,
		metric.WaitIndirect: {"Recv@2": 15}, metric.WaitPropagating: {"Recv@1": 15},
	})
}

func TestCostsPassThroughABarrierToAWorker(t *testing.T) {
	SlowWorker().Expect(t, want{metric.DelayShortTerm: {"extra@0.1": 30}, metric.DelayLongTerm: {"extra@0.1": 30}, metric.DelayUnexplained: nil})
}

func TestTheHolderOfALockIsToBlame(t *testing.T) {
	Lock().Expect(t, want{metric.WaitCritical: {"critical@0": 20}, metric.DelayShortTerm: {"update@0.1": 20}})
}

// Both ranks read for 40 and then fork a worker, but rank 0 checks for 15 in between. The workers exchange a message.
func TestAWorkerInheritsWhatItsMasterDidBeforeTheFork(t *testing.T) {
	run := New(2)
	run.On(0, 0).In("read", 0, 40).In("check", 40, 55).Begin(55).End(55, 66)
	run.On(0, 1).Begin(55).In("pack", 55, 65).In("Send", 65, 66, Message(trace.Send, 1, 0)).End(66, 0)
	run.On(1, 0).In("read", 0, 40).Begin(40).End(40, 66)
	run.On(1, 1).Begin(40).In("pack", 40, 50).In("Recv", 50, 66, Message(trace.Receive, 0, 0)).End(66, 0)
	run.Expect(t, want{metric.LateSender: {"Recv@1.1": 15}, metric.DelayShortTerm: {"check@0": 15}, metric.DelayUnexplained: nil})
}

func TestWhatNoWorkExplainsStaysUnexplained(t *testing.T) {
	New(2).Add(0, "work", 90, 100).Add(0, "Send", 100, 100, Message(trace.Send, 1, 0)).Add(1, "Recv", 0, 100, Message(trace.Receive, 0, 0)).
		Expect(t, want{metric.DelayShortTerm: {"work@0": 10}, metric.DelayUnexplained: {"Recv@1": 90}})
}

// Rank 0's message is passed along three ranks, whose waits all stop on one tick.
func TestCostsPassThroughWaitsThatTie(t *testing.T) {
	run := New(4).Add(0, "work", 0, 30)
	for rank := range int32(3) {
		run.Add(int(rank), "Send", 30, 30, Message(trace.Send, rank+1, 0)).Add(int(rank+1), "Recv", 0, 30, Message(trace.Receive, rank, 0))
	}
	run.Expect(t, want{metric.DelayShortTerm: {"work@0": 30}, metric.DelayLongTerm: {"work@0": 60}, metric.DelayUnexplained: nil})
}

// Each rank of a ring receives before it sends, all on one tick.
func TestWaitsInACycleExplainNothing(t *testing.T) {
	const ranks = 3
	run := New(ranks)
	for rank := range int32(ranks) {
		run.Add(int(rank), "Recv", 0, 30, Message(trace.Receive, (rank+ranks-1)%ranks, 0)).Add(int(rank), "Send", 30, 30, Message(trace.Send, (rank+1)%ranks, 0))
	}
	run.Expect(t, want{metric.DelayShortTerm: nil, metric.DelayLongTerm: nil, metric.DelayUnexplained: {"Recv@0": 30, "Recv@1": 30, "Recv@2": 30}})
}
