package pipeline

import (
	"testing"
	"time"

	"longpole/internal/analysis/exchange"
)

func TestLongestIsAsIfEachPartHadATask(t *testing.T) {
	for want, cost := range map[time.Duration]exchangeCost{
		1000:         {},
		50 + 15 + 90: {Chain: exchange.Chain{CPU: 90}, Inside: 800, Common: 50, Parts: 10},
		200 + 790:    {Chain: exchange.Chain{CPU: 790}, Inside: 800, Common: 50, Parts: 1},
	} {
		if got := cost.longest(1000); got != want {
			t.Errorf("%+v gives %d, want %d", cost, got, want)
		}
	}
}
