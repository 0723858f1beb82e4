package gpu

import (
	"testing"

	"longpole/internal/trace"
)

func TestCallsAreKnownInEverySpelling(t *testing.T) {
	for name, want := range map[string]Call{
		"cudaDeviceSynchronize": SynchronisesDevice, "cuCtxSynchronize": SynchronisesDevice, "hipStreamSynchronize": SynchronisesStream,
		"cudaStreamSynchronize_ptsz_v7000": SynchronisesStream, "cudaEventSynchronize": SynchronisesEvent, "cudaEventQuery": OtherCall,
		"cudaEventRecordWithFlags": RecordsEvent, "hipStreamWaitEvent": WaitsForEvent, "cuMemcpyDtoH_v2": Copies,
		"hipMemcpyWithStream": Copies, "cuMemcpyDtoHAsync_v2": CopiesAsync, "cudaLaunchKernel": OtherCall, "memcpy": OtherCall,
	} {
		if got := CallOf(name); got != want {
			t.Errorf("%s is call %d, want %d", name, got, want)
		}
	}
}

func TestOnlySomeCopiesBlock(t *testing.T) {
	if !CopyBlocks(CopiesAsync, ToHost, true) || !CopyBlocks(Copies, ToHost, false) || !CopyBlocks(Copies, ToDevice, false) {
		t.Error("a blocking copy is taken not to block")
	}
	if CopyBlocks(CopiesAsync, ToHost, false) || CopyBlocks(Copies, ToDevice, true) || CopyBlocks(Copies, WithinDevices, false) {
		t.Error("a copy that may return early is taken to block")
	}
}

func TestCollectivesAreKnownInEverySpelling(t *testing.T) {
	for name, want := range map[string]trace.Collective{
		"ncclAllReduce": trace.AllReduce, "nccl:_all_gather_base": trace.AllGather, "_reduce_scatter_base": trace.ReduceScatter,
		"ncclDevKernel_Broadcast_RING_LL(ncclDevComm*)": trace.Broadcast, "gloo:reduce": trace.Reduce, "all_to_allv": trace.AllToAllV,
		"ncclDevKernel_SendRecv(reduce*)": trace.OtherCollective, "ncclDevKernel_Generic": trace.OtherCollective,
	} {
		if got, ok := CollectiveOf(name); got != want || ok != (want != trace.OtherCollective) {
			t.Errorf("%s is collective %d (%v), want %d", name, got, ok, want)
		}
	}
}
