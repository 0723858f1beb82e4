package gpusim

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// The names of NCCL's kernels.
const (
	AllReduceKernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
	SendRecvKernel  = "ncclDevKernel_SendRecv"
)

// Each group has a communicator for its kernels, one for MPI and one for the host queue.
const (
	onGPU = iota
	inMPI
	inHostQueue
	commsPerGroup
)

const (
	messageBytes = 4 << 20
	// libraryEvent is the one that NCCL uses.
	libraryEvent = 1 << 20
)

// meet adds the latest step to the rank's next collective or message of a series, and returns that one's gate.
func (h *Host) meet(m meeting, members int) int32 {
	h.counts[m]++
	m.number = h.counts[m]
	if h.r.meetings[m] == 0 {
		h.r.meetings[m] = h.needing()
	}
	g := &h.r.gates[h.r.meetings[m]]
	g.points, g.expected = append(g.points, h.latest()), members
	return h.r.meetings[m]
}

// transfer adds a communication call, which ends a time after its last member has begun. So a send needs its receive.
func (h *Host) transfer(region trace.Region, s step, d trace.Ticks) {
	id, own := h.enterAs(region, s), int32(h.rank)
	s.kind, s.does = s.does, 0
	end := s
	switch s.kind {
	case trace.Send:
		h.add(s)
		h.r.Messages++
		end = step{kind: trace.Leave, region: id, gate: h.meet(meeting{comm: s.comm, from: own, to: s.peer}, 2), wait: int8(metric.LateReceiver)}
	case trace.Receive:
		end.gate, end.wait = h.meet(meeting{comm: s.comm, from: s.peer, to: own}, 2), int8(metric.LateSender)
	default:
		h.add(step{kind: trace.CollectiveBegin})
		end.gate, end.wait = h.meet(meeting{comm: s.comm}, len(h.r.defs.Groups[s.comm/commsPerGroup].Members)), int8(metric.WaitNxN)
		end.request = uint32(h.counts[meeting{comm: s.comm}])
	}
	h.scale = h.factor(region.Name)
	h.pass(d)
	if h.add(end); end.kind != trace.Leave {
		h.leave(id)
	}
}

func communication(does trace.Kind, group, use, peer int) step {
	return step{does: does, comm: int32(group*commsPerGroup + use), peer: int32(peer)}
}

// communicate launches a kernel as PyTorch does, so that it waits for the stream that last computed.
func (h *Host) communicate(stream int, annotation, kernel string, s step, d trace.Ticks) {
	h.within(trace.Region{Name: "record_param_comms"}, s, func() {
		if from, ok := h.current[h.r.program.Streams[stream].Device]; ok {
			h.Record(libraryEvent, from)
			h.StreamWait(stream, libraryEvent)
		}
		h.In(annotation, func() {
			h.call("cudaLaunchKernelExC", func() {
				region := trace.Region{Name: kernel, Paradigm: trace.Kernel, Traits: trace.Communication | trace.AwaitsReceiver}
				h.submit(stream, h.launch(), func(gpu *Host) { gpu.transfer(region, s, d) })
			})
		})
	})
}

// AllReduce launches a kernel whose transfer takes a time.
func (h *Host) AllReduce(stream, group int, d trace.Ticks) {
	h.communicate(stream, "nccl:all_reduce", AllReduceKernel, communication(trace.CollectiveEnd, group, onGPU, int(trace.Unstated)), d)
}

// Send launches a kernel that sends to a rank. The messages from one rank to another must keep to one stream on each.
func (h *Host) Send(stream, to int, d trace.Ticks) {
	h.communicate(stream, "nccl:send", SendRecvKernel, communication(trace.Send, World, onGPU, to), d)
}

// Receive launches the kernel at the other end.
func (h *Host) Receive(stream, from int, d trace.Ticks) {
	h.communicate(stream, "nccl:recv", SendRecvKernel, communication(trace.Receive, World, onGPU, from), d)
}

// Join makes a stream wait for the communication on another, as PyTorch's wait does.
func (h *Host) Join(stream, communicating int) {
	h.Record(libraryEvent, communicating)
	h.streamWait(stream, libraryEvent, true)
}

func (h *Host) transferOnHost(region trace.Region, s step, d trace.Ticks) {
	outside := h.scale
	h.transfer(region, s, d)
	h.scale = outside
	h.pass(h.brief())
}

// HostAllReduce blocks. It is MPI's on the main thread, and gloo's on the host queue.
func (h *Host) HostAllReduce(group int, d trace.Ticks) {
	region, use := mpi.Region("MPI_Allreduce"), inMPI
	if h.thread == hostQueue {
		region, use = trace.Region{Name: "gloo:all_reduce", Traits: trace.Communication}, inHostQueue
	}
	h.transferOnHost(region, communication(trace.CollectiveEnd, group, use, int(trace.Unstated)), d)
}

// HostSend is MPI_Ssend.
func (h *Host) HostSend(to int, d trace.Ticks) {
	h.transferOnHost(mpi.Region("MPI_Ssend"), communication(trace.Send, World, inMPI, to), d)
}

// HostReceive is MPI_Recv.
func (h *Host) HostReceive(from int, d trace.Ticks) {
	h.transferOnHost(mpi.Region("MPI_Recv"), communication(trace.Receive, World, inMPI, from), d)
}
