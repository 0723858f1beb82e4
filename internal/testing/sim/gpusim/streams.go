package gpusim

import (
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Names in a trace.
const (
	stepRegion  = "ProfilerStep"
	awaitRegion = "wait for the host queue"
	// CopyName is that of a copy which does not block, and BlockingCopyName that of one which does.
	CopyName         = "Memcpy HtoD (Pinned -> Device)"
	BlockingCopyName = "Memcpy DtoH (Device -> Pageable)"
)

func (h *Host) enterCall(name string) trace.RegionID {
	h.requests++
	return h.enterAs(trace.Region{Name: name, Paradigm: trace.GPU}, step{request: h.requests})
}

// call makes one of the runtime's that does not block.
func (h *Host) call(name string, body func()) {
	region := h.enterCall(name)
	body()
	h.pass(h.brief())
	h.leave(region)
}

func (h *Host) launch() point { return h.add(step{kind: trace.Launch, request: h.requests}) }

// submit adds to a stream a work of the latest launch, whose regions body adds.
func (h *Host) submit(stream int, launch point, body func(gpu *Host)) {
	gpu := &Host{process: h.process, thread: int32(firstStream + stream), scale: h.scale}
	needs := h.needing([]point{launch}, h.awaited[stream], h.keptInOrder(stream))
	gpu.add(step{kind: trace.WorkBegin, request: h.requests, delay: h.brief(), gate: needs})
	body(gpu)
	h.last[stream], h.awaited[stream] = []point{gpu.add(step{kind: trace.WorkEnd})}, nil
}

// keptInOrder is the work on other streams that a stream follows unasked.
func (h *Host) keptInOrder(stream int) (ends []point) {
	own := h.r.program.Streams[stream]
	for i := 0; i < len(h.last) && own.Order != trace.Independent; i++ {
		if other := h.r.program.Streams[i]; other.Device == own.Device && other.Order != own.Order && other.Order != trace.Independent {
			ends = append(ends, h.last[i]...)
		}
	}
	return ends
}

func (h *Host) compute(stream int, launch point, region trace.Region, d trace.Ticks) {
	h.current[h.r.program.Streams[stream].Device] = stream
	h.submit(stream, launch, func(gpu *Host) { gpu.within(region, step{}, func() { gpu.pass(d) }) })
}

// Kernel launches one.
func (h *Host) Kernel(stream int, name string, d trace.Ticks) {
	h.call("cudaLaunchKernel", func() { h.compute(stream, h.launch(), trace.Region{Name: name, Paradigm: trace.Kernel}, d) })
}

// Node is a kernel of a graph. Nothing orders those on different streams.
type Node struct {
	Stream int
	Name   string
	Time   trace.Ticks
}

// Graph launches several kernels in one call.
func (h *Host) Graph(nodes ...Node) {
	h.call("cudaGraphLaunch", func() {
		launch := h.launch()
		for _, n := range slices.SortedStableFunc(slices.Values(nodes), func(a, b Node) int { return a.Stream - b.Stream }) {
			h.compute(n.Stream, launch, trace.Region{Name: n.Name, Paradigm: trace.Kernel}, n.Time)
		}
	})
}

// Copy launches one that does not block.
func (h *Host) Copy(stream int, d trace.Ticks) {
	h.call("cudaMemcpyAsync", func() { h.compute(stream, h.launch(), trace.Region{Name: CopyName, Paradigm: trace.Copy}, d) })
}

// BlockingCopy returns once its copy is done.
func (h *Host) BlockingCopy(stream int, d trace.Ticks) {
	region := h.enterCall("cudaMemcpy")
	h.compute(stream, h.launch(), trace.Region{Name: BlockingCopyName, Paradigm: trace.Copy}, d)
	h.block(region, step{cover: uint8(trace.CoversLaunch), request: h.requests}, h.last[stream])
}

// block ends a synchronising call.
func (h *Host) block(region trace.RegionID, s step, needs ...[]point) {
	s.kind = trace.Synchronise
	h.add(s)
	h.add(step{kind: trace.Leave, region: region, delay: h.brief(), gate: h.needing(needs...), wait: int8(metric.GPUSynchronisation)})
}

// submitted is all that a stream has to finish or wait for before it is empty, with no more than a point for each stream.
func (h *Host) submitted(stream int) []point { return latestOfEach(h.last[stream], h.awaited[stream]) }

func latestOfEach(lists ...[]point) []point {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b point) int {
		if a.thread != b.thread {
			return int(a.thread - b.thread)
		}
		return int(b.step - a.step)
	})
	return slices.CompactFunc(all, func(a, b point) bool { return a.thread == b.thread })
}

// Record makes an event mark what has been submitted to a stream.
func (h *Host) Record(event, stream int) {
	h.call("cudaEventRecord", func() {
		h.events[event] = eventRecord{h.requests, stream, h.submitted(stream)}
		if !h.r.program.Unnamed {
			h.add(step{kind: trace.RecordEvent, request: uint32(event), peer: int32(firstStream + stream)})
		}
	})
}

// marks is what the call at hand waits for through an event.
func (h *Host) marks(event int) []point {
	record, recorded := h.events[event]
	if recorded && !h.r.program.Unnamed {
		h.r.awaits[callOf{h.rank, h.requests}] = record
	}
	return record.marks
}

// StreamWait makes a stream's later work wait for what an event marks.
func (h *Host) StreamWait(stream, event int) { h.streamWait(stream, event, false) }

func (h *Host) streamWait(stream, event int, joins bool) {
	h.call("cudaStreamWaitEvent", func() {
		h.awaited[stream] = latestOfEach(h.awaited[stream], h.marks(event))
		if !h.r.program.Unnamed {
			h.add(step{kind: trace.StreamWait, request: uint32(event), peer: int32(firstStream + stream)})
		} else if joins {
			h.add(step{kind: trace.JoinCommunication})
		}
	})
}

// SyncDevice blocks until all streams are empty.
func (h *Host) SyncDevice() {
	h.block(h.enterCall("cudaDeviceSynchronize"), step{cover: uint8(trace.CoversDevice)}, h.last...)
}

// SyncStream blocks until one is. The default stream waits for the blocking ones too.
func (h *Host) SyncStream(stream int) {
	needs := h.submitted(stream)
	if h.r.program.Streams[stream].Order == trace.DefaultStream {
		needs = append(needs, h.keptInOrder(stream)...)
	}
	h.block(h.enterCall("cudaStreamSynchronize"), h.named(step{cover: uint8(trace.CoversStream), peer: int32(firstStream + stream)}), needs)
}

// SyncEvent blocks until what an event marks is done.
func (h *Host) SyncEvent(event int) {
	h.block(h.enterCall("cudaEventSynchronize"), h.named(step{cover: uint8(trace.CoversEvent), request: uint32(event)}), h.marks(event))
}

func (h *Host) named(s step) step {
	if h.r.program.Unnamed {
		return step{cover: uint8(trace.CoversUnnamed), peer: int32(trace.NoRank)}
	}
	return s
}
