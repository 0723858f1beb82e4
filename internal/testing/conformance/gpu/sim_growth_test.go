package gpu

import (
	"syscall"
	"testing"
	"time"

	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
	"longpole/internal/trace"
)

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano())
}

// Each shape must cost about as much for an event as plain launches on one stream do. A quadratic step would cost a hundred times that.
func TestTimeIsLinear(t *testing.T) {
	const n, d = 8000, 100 * sim.Microsecond
	perEvent := func(streams []gpusim.Stream, unnamed bool, step func(h *gpusim.Host, i int)) float64 {
		tr := simulate(t, gpusim.Program{Ranks: 1, Streams: streams, Unnamed: unnamed, Main: func(h *gpusim.Host) {
			for i := range n {
				step(h, i)
			}
		}}).Trace()
		before := processorTime(t)
		o := analyseEvents(t, tr, 1, 256<<20)
		return float64(processorTime(t)-before) / float64(o.job.Events)
	}
	two, many, blocking := make([]gpusim.Stream, 2), make([]gpusim.Stream, n), make([]gpusim.Stream, n)
	for i := range blocking {
		blocking[i].Order = trace.BlockingStream
	}
	blocking[0].Order = trace.DefaultStream
	plain := perEvent(two, false, func(h *gpusim.Host, _ int) { h.Kernel(0, "kernel", d) })
	for name, shape := range map[string]struct {
		streams []gpusim.Stream
		unnamed bool
		step    func(*gpusim.Host, int)
	}{
		"a graph of many kernels": {many, false, func(h *gpusim.Host, i int) {
			if i == 0 {
				nodes := make([]gpusim.Node, 2*n)
				for i := range nodes {
					nodes[i] = gpusim.Node{Stream: i % n, Name: "kernel", Time: d}
				}
				h.Graph(nodes...)
			}
		}},
		"stream waits without launches": {two, false, func(h *gpusim.Host, _ int) {
			h.Kernel(0, "kernel", d)
			h.Record(0, 0)
			h.StreamWait(1, 0)
			h.SyncStream(1)
		}},
		"unnamed waits among many streams": {many, true, func(h *gpusim.Host, i int) {
			h.Join(i, max(0, i-1))
			h.Kernel(i, "kernel", d)
			if i%2 == 1 {
				h.SyncStream(i)
			}
		}},
		"device synchronisations of many streams": {many[:n/8], false, func(h *gpusim.Host, i int) {
			h.Kernel(i%(n/8), "kernel", d)
			h.SyncDevice()
		}},
		"many blocking streams": {blocking[:n/4], false, func(h *gpusim.Host, i int) { h.Kernel(i%2*(i/4), "kernel", d) }},
	} {
		got := perEvent(shape.streams, shape.unnamed, shape.step)
		if t.Logf("%s: %.0f ns an event, and %.0f for plain launches", name, got, plain); got > 10*max(plain, 500) {
			t.Errorf("%s are too slow", name)
		}
	}
}
