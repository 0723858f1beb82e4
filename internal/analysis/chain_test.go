package analysis_test

import (
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/analysis/analysistest"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// This is the worked example of docs/metrics.md: rank 0 delays rank 1, which delays rank 2.
func TestAChainOfWaitsLeadsBackToItsCause(t *testing.T) {
	message := analysistest.Message
	analysistest.New(3).
		Add(0, "work", 0, 50).Add(0, "Send", 50, 51, message(trace.Send, 1, 0)).
		Add(1, "work", 0, 20).Add(1, "Recv", 20, 52, message(trace.Receive, 0, 0)).
		Add(1, "pack", 52, 62).Add(1, "Send", 62, 63, message(trace.Send, 2, 0)).
		Add(2, "work", 0, 20).Add(2, "io", 20, 41).Add(2, "Recv", 41, 64, message(trace.Receive, 1, 0)).Add(2, "io", 64, 70).
		Expect(t, map[metric.ID]analysistest.Cells{
			metric.CriticalPath:     {"work@0": 50, "Recv@1": 2, "pack@1": 10, "Recv@2": 2, "io@2": 6},
			metric.DelayShortTerm:   {"work@0": 30, "pack@1": 5, "Recv@1": 1},
			metric.DelayLongTerm:    {"work@0": 15},
			metric.DelayUnexplained: nil,
			metric.WaitIndirect:     {"Recv@2": 15},
			metric.WaitPropagating:  {"Recv@1": 15},
		})
}

func TestAmountsAddUpAlikeInAnyOrder(t *testing.T) {
	values := []float64{1e15, 0.1, 1.0 / 3, 2.75, 1e-9}
	var forward, backward analysis.Amount
	for i := range values {
		forward.Add(analysis.AmountOf(values[i]))
		backward.Add(analysis.AmountOf(values[len(values)-1-i]))
	}
	if forward != backward {
		t.Errorf("%v and %v differ", forward, backward)
	}
	for _, value := range values[:len(values)-1] {
		forward.Add(analysis.AmountOf(value).Negated())
	}
	if forward != analysis.AmountOf(1e-9) {
		t.Errorf("taking the large values out again leaves %v", forward.Float())
	}
}
