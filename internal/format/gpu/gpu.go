// Package gpu says what the names in any GPU trace mean: which calls of CUDA and HIP block, and what NCCL's operations are.
package gpu

import (
	"regexp"
	"strings"

	"longpole/internal/trace"
)

// These name the main thread's waiting for PyTorch's threads for autograd and for gloo, which nothing records.
const (
	WaitingForBackward = "[waiting for the backward pass]"
	WaitingForGloo     = "[waiting for gloo]"
)

// InBackwardPass reports whether a range is one in which PyTorch's autograd engine runs an operator.
func InBackwardPass(name string) bool {
	return strings.HasPrefix(name, "autograd::engine::evaluate_function")
}

// Call is what a call of a GPU's runtime does to the order of work.
type Call uint8

// The calls.
const (
	// OtherCall may launch work. Queries are among these.
	OtherCall Call = iota
	SynchronisesDevice
	SynchronisesStream
	SynchronisesEvent
	RecordsEvent
	WaitsForEvent
	// Copies is a copy without "Async" in its name. See CopyBlocks.
	Copies
	CopiesAsync
)

var (
	callName = regexp.MustCompile(`^(?:cuda|cu|hip)([A-Za-z0-9]+)`)
	calls    = map[string]Call{
		"DeviceSynchronize": SynchronisesDevice, "ThreadSynchronize": SynchronisesDevice, "CtxSynchronize": SynchronisesDevice,
		"StreamSynchronize": SynchronisesStream, "EventSynchronize": SynchronisesEvent,
		"EventRecord": RecordsEvent, "EventRecordWithFlags": RecordsEvent, "StreamWaitEvent": WaitsForEvent,
	}
)

// CallOf takes a name of CUDA's runtime or driver, or of HIP, with or without a suffix such as "_v2" or "_ptsz".
func CallOf(name string) Call {
	match := callName.FindStringSubmatch(name)
	switch {
	case match == nil:
		return OtherCall
	case !strings.HasPrefix(match[1], "Memcpy"):
		return calls[match[1]]
	case strings.Contains(match[1], "Async"):
		return CopiesAsync
	}
	return Copies
}

// Direction is where a copy goes.
type Direction uint8

// The directions.
const (
	// WithinDevices is also for a copy of which the trace does not say.
	WithinDevices Direction = iota
	ToDevice
	ToHost
)

// CopyBlocks reports whether a call is known not to return before its copy has ended. pageable is about the host's buffer.
func CopyBlocks(call Call, direction Direction, pageable bool) bool {
	switch direction {
	case ToHost:
		return call == Copies || call == CopiesAsync && pageable
	case ToDevice:
		return call == Copies && !pageable
	}
	return false
}

// IsCommunication reports whether a kernel is NCCL's or RCCL's.
func IsCommunication(kernel string) bool {
	kernel = strings.TrimPrefix(kernel, "void ")
	return strings.HasPrefix(kernel, "nccl") || strings.HasPrefix(kernel, "rccl") || strings.HasPrefix(kernel, "mscclKernel")
}

// Kernel is the region of a kernel or a memset.
func Kernel(name string) trace.Region {
	region := trace.Region{Name: name, Paradigm: trace.Kernel}
	if IsCommunication(name) {
		region.Traits = trace.Communication | trace.AwaitsReceiver
	}
	return region
}

// collectives is in the order in which to try them, as some names hold others.
var collectives = []struct {
	word string
	is   trace.Collective
}{
	{"allreduce", trace.AllReduce}, {"reducescatter", trace.ReduceScatter}, {"allgather", trace.AllGather},
	{"alltoallv", trace.AllToAllV}, {"alltoall", trace.AllToAll}, {"broadcast", trace.Broadcast}, {"bcast", trace.Broadcast},
	{"barrier", trace.Barrier}, {"reduce", trace.Reduce}, {"gather", trace.Gather}, {"scatter", trace.Scatter},
}

// CollectiveOf finds the operation in the name of a call, a range or a kernel, such as "ncclAllReduce",
// "nccl:_all_gather_base" or "ncclDevKernel_Broadcast_RING_LL(...)". Sends and receives are none.
func CollectiveOf(name string) (trace.Collective, bool) {
	name, _, _ = strings.Cut(name, "(")
	name = strings.ToLower(strings.ReplaceAll(name, "_", ""))
	for _, c := range collectives {
		if strings.Contains(name, c.word) {
			return c.is, true
		}
	}
	return trace.OtherCollective, false
}
