package critpath_test

import (
	"testing"

	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/metric"
	"longpole/internal/trace"
)

func TestThePathFollowsWaitsToTheirCauses(t *testing.T) {
	withoutBarrier := New(1)
	withoutBarrier.On(0, 0).In("setup", 0, 10).Begin(10).In("loop", 10, 20).End(20, 52).In("io", 52, 60)
	withoutBarrier.On(0, 1).Begin(13).In("loop", 13, 50).End(50, 0)

	helper := New(2).Add(0, "work", 0, 40).Add(1, "Recv", 0, 31, Message(trace.Receive, 0, 0)).Add(1, "io", 31, 50)
	helper.On(0, 1).In("pack", 10, 30).In("Send", 30, 30, Message(trace.Send, 1, 0))

	skewed := New(2).Add(0, "work", 0, 50).Add(0, "Send", 50, 50, Message(trace.Send, 1, 0)).Add(1, "Recv", 0, 40, Message(trace.Receive, 0, 0)).Add(1, "io", 40, 60)

	for name, c := range map[string]struct {
		run  *Trace
		want Cells
	}{
		"messages":            {Chain(), Cells{"work@0": 50, "Recv@1": 2, "pack@1": 10, "Recv@2": 2, "io@2": 6}},
		"a barrier":           {SlowWorker(), Cells{"setup@0": 10, "loop@0.1": 20, "extra@0.1": 30, "io@1": 10}},
		"a lock":              {Lock(), Cells{"update@0.1": 20, "update@0": 20, "io@0": 5}},
		"a fork and a join":   {withoutBarrier, Cells{"setup@0": 10, "@0.1": 3, "loop@0.1": 37, "@0": 2, "io@0": 8}},
		"a thread of no team": {helper, Cells{"work@0": 10, "pack@0.1": 20, "Recv@1": 1, "io@1": 19}},
		"skewed clocks":       {skewed, Cells{"work@0": 40, "io@1": 20}},
	} {
		t.Run(name, func(t *testing.T) { c.run.Expect(t, map[metric.ID]Cells{metric.CriticalPath: c.want}) })
	}
}
