package analysis_test

import (
	"testing"

	"longpole/internal/analysis"
)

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
