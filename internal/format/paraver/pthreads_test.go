package paraver_test

import (
	"testing"

	"longpole/internal/metric"
)

// Thread 1 holds a mutex until 500 and signals at 800. Both threads then meet in a barrier, and thread 0 joins the other.
func TestPOSIXThreads(t *testing.T) {
	for name, events := range map[string]func(call, on int64) []int64{
		"new": func(call, on int64) []int64 { return []int64{61000000, call * on} },
		"old": func(call, on int64) []int64 { return []int64{61000000 + call, on} },
	} {
		p := &program{tasks: 1, threads: 2, now: []int64{2000}}
		for thread, calls := range [][][3]int64{
			{{2, 100, 110}, {8, 200, 510}, {12, 600, 820}, {13, 900, 1210}, {3, 1300, 1620}, {4, 1990, 2000}},
			{{8, 150, 160}, {9, 500, 505}, {10, 800, 805}, {13, 1200, 1210}, {1, 1590, 1600}},
		} {
			now := 120 * int64(thread)
			for _, call := range calls {
				p.state(0, thread, now, call[1], 1)
				p.event(0, thread, call[1], events(call[0], 1)...)
				p.state(0, thread, call[1], call[2], 5)
				p.event(0, thread, call[2], events(call[0], 0)...)
				now = call[2]
			}
		}
		totals := totalsOf(t, p.filtered(func(*record) bool { return true }))
		for m, want := range map[metric.ID]float64{metric.WaitMutex: 300, metric.WaitThreadBarrier: 300, metric.ThreadIdle: 220 + 320} {
			if got := totals[m]; got < want-1e-3 || got > want+1e-3 {
				t.Errorf("in the %s form %s is %v, want %v", name, m.Name(), got, want)
			}
		}
	}
}
