package analysistest

import "longpole/internal/trace"

// Chain is the worked example of docs/metrics.md: rank 0 delays rank 1, which delays rank 2.
func Chain() *Trace {
	return New(3).
		Add(0, "work", 0, 50).Add(0, "Send", 50, 51, Message(trace.Send, 1, 0)).
		Add(1, "work", 0, 20).Add(1, "Recv", 20, 52, Message(trace.Receive, 0, 0)).
		Add(1, "pack", 52, 62).Add(1, "Send", 62, 63, Message(trace.Send, 2, 0)).
		Add(2, "work", 0, 20).Add(2, "io", 20, 41).Add(2, "Recv", 41, 64, Message(trace.Receive, 1, 0)).Add(2, "io", 64, 70)
}

// SlowWorker has a function that only rank 0's worker runs. It holds up its master, which holds up rank 1.
func SlowWorker() *Trace {
	t := New(2).Add(1, "setup", 0, 10).Add(1, "loop", 10, 30).Add(1, "Recv", 30, 60, Message(trace.Receive, 0, 0)).Add(1, "io", 60, 70)
	t.On(0, 0).In("setup", 0, 10).Begin(10).In("loop", 10, 30).In("barrier", 30, 60).End(60, 60).In("Send", 60, 60, Message(trace.Send, 1, 0))
	t.On(0, 1).Begin(10).In("loop", 10, 30).In("extra", 30, 60).In("barrier", 60, 60).End(60, 0)
	return t
}

// Lock has two threads that each hold a lock for 20, and want it at the same time.
func Lock() *Trace {
	t := New(1)
	hold := func(thread Thread, from trace.Ticks, number uint32) Thread {
		return thread.Begin(0).Enter(0, "critical").At(from, trace.Event{Kind: trace.Acquire, Tag: number}).In("update", from, from+20).
			At(from+20, trace.Event{Kind: trace.Release, Tag: number}).Leave(from+20, "critical")
	}
	hold(t.On(0, 0), 20, 2).End(40, 40).In("io", 40, 45)
	hold(t.On(0, 1), 0, 1).End(20, 0)
	return t
}
