package nsight_test

import (
	"fmt"
	"reflect"
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/trace"
)

func TestNamesStepsAndDoubledCalls(t *testing.T) {
	x := newExport(1)
	p := x.process(7)
	p.nvtx(100, 150, "ProfilerStep#3")
	p.nvtx(101, 120, "aten::mm, seq = 4, op_id = 9, sizes = [[2, 2]]")
	p.host("CUBLAS_EVENTS", 102, 119, "cublasSgemm_v2")
	p.call(104, 109, "cudaLaunchKernel_v7000", 1)
	p.call(103, 110, "cudaLaunchKernel", 1)
	p.call(105, 108, "cuLaunchKernel", 1)
	p.work("KERNEL", 112, 130, 7, 1, x.intern("gemm"))
	p.nvtx(150, 190, "ProfilerStep#4, op_id = 10")
	p.nvtx(151, 160, "gemm")
	p.call(152, 153, "cudaGraphLaunch_v10000", 2)
	p.work("GRAPH_TRACE", 128, 170, 7, 2)
	p.work("KERNEL", 100, 111, 7, 99, x.intern("early"))
	x.insert("NVTX_EVENTS", 195, nil, p.globalTid(), 59, "ProfilerStep#5", nil, nil)
	tr := x.read(t)
	expectLanes(t, tr,
		`0 ProfilerStep{ 1 aten::mm{ 2 cublasSgemm_v2{ 3 cudaLaunchKernel{ launch:1 5 cuLaunchKernel{ }8 }10 }19 }20 }50
		50 ProfilerStep{ 51 gemm (range){ 52 cudaGraphLaunch{ launch:2 }53 }60 }90`,
		"work:0 0 early{ }11 work:1 12 gemm{ }30 work:2 30 CUDA graph{ }70")
	d := tr.Definitions()
	if !d.Excerpt || d.StepRegion != "ProfilerStep" || d.Processes[0].Recorded != (trace.Span{To: 90}) {
		t.Errorf("the definitions are %+v", d)
	}
	expectCaveat(t, d.Caveats, "--cuda-graph-trace=node")
}

func TestRangesThatDoNotNest(t *testing.T) {
	x := newExport(1)
	p := x.process(7)
	x.insert("NVTX_EVENTS", 0, nil, p.globalTid(), 59, nil, x.intern("open"), nil)
	p.nvtx(1, 10, "short")
	p.call(5, 12, "cudaMalloc", 1)
	p.nvtx(20, 30, "outer")
	x.insert("NVTX_EVENTS", 25, 40, p.globalTid(), 60, "free", nil, p.globalTid())
	x.insert("NVTX_EVENTS", 41, 42, p.globalTid(), 60, "ends elsewhere", nil, p.globalTid()+1)
	x.insert("NVTX_EVENTS", 43, nil, p.globalTid(), 34, "mark", nil, nil)
	p.call(50, 45, "cudaFree", 2)
	tr := x.read(t)
	expectLanes(t, tr, "0 open{ 1 short{ 5 cudaMalloc{ }12 }12 20 outer{ 25 free{ }30 }30 }40")
	if damage := tr.Definitions().Damage; len(damage) != 1 {
		t.Errorf("a call that ends before it starts gives %v", damage)
	}
}

func TestWhichCopiesBlock(t *testing.T) {
	const pageable, pinned, device = 0, 1, 2
	for _, c := range []struct {
		call           string
		kind, from, to int
		name, sync     string
	}{
		{"cudaMemcpy", 2, device, pinned, "DtoH (Device -> Pinned)", "sync:launch"},
		{"cudaMemcpyAsync", 2, device, pageable, "DtoH (Device -> Pageable)", "sync:launch"},
		{"cudaMemcpy", 1, pinned, device, "HtoD (Pinned -> Device)", "sync:launch"},
		{"cudaMemcpyAsync", 2, device, pinned, "DtoH (Device -> Pinned)", ""},
		{"cudaMemcpy", 1, pageable, device, "HtoD (Pageable -> Device)", ""},
		{"cudaMemcpy", 8, device, device, "DtoD (Device -> Device)", ""},
	} {
		x := newExport(1)
		x.process(7).call(0, 9, c.call+"_v3020", 1)
		x.process(7).work("MEMCPY", 2, 8, 7, 1, c.kind, c.from, c.to)
		x.process(7).work("MEMCPY", 3, 4, 0, 0, 11, pageable, device)
		expectLanes(t, x.read(t), fmt.Sprintf("0 %s{ launch:1 %s }9", c.call, c.sync), "work:1 2 Memcpy "+c.name+"{ }8")
	}
}

func TestSynchronisationAndEvents(t *testing.T) {
	x := newExport(1)
	p := x.process(7)
	x.insert("TARGET_INFO_CUDA_CONTEXT_INFO", 7, 7)
	x.insert("TARGET_INFO_CUDA_STREAM", 7, 9, 1)
	p.launch(0, "a", 2, 20, 7)
	p.detailed(2, 3, "cudaEventRecord", "CUDA_EVENT", 7, 40, 1)
	p.detailed(4, 5, "cudaStreamWaitEvent", "SYNCHRONIZATION", 9, 40, 1)
	p.launch(6, "b", 21, 30, 9)
	p.detailed(8, 9, "cudaEventQuery", "SYNCHRONIZATION", noID, 40, 1)
	p.detailed(10, 21, "cudaEventSynchronize", "SYNCHRONIZATION", noID, 40, 1)
	p.detailed(22, 31, "cudaStreamSynchronize", "SYNCHRONIZATION", 9, noID, noID)
	p.detailed(32, 33, "cudaEventSynchronize", "SYNCHRONIZATION", noID, 41, 2)
	p.detailed(34, 35, "cudaDeviceSynchronize", "SYNCHRONIZATION", noID, noID, noID)
	tr := x.read(t)
	expectLanes(t, tr, `0 cudaLaunchKernel{ launch:1 }1 2 cudaEventRecord{ record:lane1 }3 4 cudaStreamWaitEvent{ wait:lane2 }5
		6 cudaLaunchKernel{ launch:7 }7 8 cudaEventQuery{ }9 10 cudaEventSynchronize{ sync:event }21 22 cudaStreamSynchronize{ sync:lane2 }31
		32 cudaEventSynchronize{ sync:unnamed }33 34 cudaDeviceSynchronize{ sync:device }35`, "work:1 2 a{ }20", "work:7 21 b{ }30")
	want := []trace.Queue{{Name: "GPU 0 stream 7", Order: trace.DefaultStream}, {Name: "GPU 0 stream 9", Order: trace.BlockingStream}}
	if got := tr.Definitions().Processes[0].Queues; !reflect.DeepEqual(got, want) {
		t.Errorf("the streams are %v, want %v", got, want)
	}
}

func TestOnlyTheComputeStreamJoinsCommunication(t *testing.T) {
	x := newExport(1)
	p := x.process(7)
	p.launch(0, "a", 2, 20, 7)
	p.detailed(2, 3, "cudaStreamWaitEvent", "SYNCHRONIZATION", 9, 40, 1)
	p.nvtx(4, 9, "ncclAllReduce")
	p.launch(5, "ncclDevKernel_AllReduce", 21, 30, 9)
	p.detailed(7, 8, "cudaStreamWaitEvent", "SYNCHRONIZATION", 7, 41, 2)
	p.detailed(10, 11, "cudaStreamWaitEvent", "SYNCHRONIZATION", 7, 42, 3)
	tr := x.read(t)
	expectLanes(t, tr, `0 cudaLaunchKernel{ launch:1 }1 2 cudaStreamWaitEvent{ }3 4 ncclAllReduce{ 5 cudaLaunchKernel{ launch:6 }6
		7 cudaStreamWaitEvent{ }8 }9 10 cudaStreamWaitEvent{ join }11`, "work:1 2 a{ }20", "work:6 21 ncclDevKernel_AllReduce{ }30")
	expectCaveat(t, tr.Definitions().Caveats, "the exports of all ranks")
}

func TestTheAutogradThreadIsAQueue(t *testing.T) {
	x := newExport(1)
	main, autograd := x.process(7), thread{x, 7, 8}
	x.insert("ThreadNames", x.intern("pt_autograd_0"), autograd.globalTid())
	main.nvtx(0, 40, "ProfilerStep#1")
	main.nvtx(40, 80, "ProfilerStep#2")
	autograd.nvtx(10, 15, "A")
	autograd.nvtx(20, 30, "B")
	autograd.nvtx(50, 70, "A")
	expectLanes(t, x.read(t),
		`0 ProfilerStep{ 10 [waiting for the backward pass]{ launch:1 sync:launch }30 }40 40 ProfilerStep{ 50 [waiting for the backward pass]{ launch:2 sync:launch }70 }80`,
		"work:1 10 A{ }15 20 B{ }30 work:2 50 A{ }70")
}

func TestHelpersAreNoRanks(t *testing.T) {
	x := newExport(1)
	x.process(5).nvtx(0, 9, "loader")
	x.process(6).launch(1, "a", 2, 3, 7)
	x.process(7).launch(1, "b", 4, 5, 7)
	tr := x.read(t)
	if first, second := lane(t, tr, 0, 1), lane(t, tr, 1, 1); first != "work:2 1 a{ }2" || second != "work:2 3 b{ }4" {
		t.Errorf("the ranks' streams are %q and %q", first, second)
	}
	expectCaveat(t, tr.Definitions().Caveats, "left out: 1 of 3")
}

// trains gives a process three steps, whose all-reduce ends at some time after a kernel of a given length.
func trains(p thread, computes, ends int) {
	for step := range 3 {
		at := 2000 * step
		p.launch(at, "compute", at+10, at+10+computes, 7)
		p.launch(at+2, "ncclDevKernel_AllReduce_Sum_f32_RING_LL(args)", at+10+computes, at+ends, 7)
		p.detailed(at+4, at+ends+5, "cudaStreamSynchronize", "SYNCHRONIZATION", 7, noID, noID)
	}
}

func TestWaitingInNCCL(t *testing.T) {
	x := newExport(us)
	trains(x.process(7), 400, 1100)
	trains(x.process(8), 1000, 1100)
	s := Analyse(t, job.Request{Trace: x.file(t)})
	Near(t, "wait_nxn", s.Totals["wait_nxn"], 3*600e-6, 1e-12)
	Near(t, "gpu_compute", s.Totals["gpu_compute"], 3*1400e-6, 1e-12)
}

// Two pairs of ranks have a group each. One pair ends long before the other starts, which no all-reduce of all four could.
func TestGroupsOfNCCLAreNotMistakenForOne(t *testing.T) {
	x := newExport(us)
	trains(x.process(7), 100, 300)
	trains(x.process(8), 100, 300)
	trains(x.process(9), 1000, 1100)
	trains(x.process(10), 1000, 1100)
	Near(t, "wait_nxn", Analyse(t, job.Request{Trace: x.file(t)}).Totals["wait_nxn"], 0, 0)
}

func TestSendsAndReceivesOfNCCL(t *testing.T) {
	for calls, want := range map[int]float64{1: 0, 2: 300e-6} {
		x := newExport(us)
		for pid, start := range map[int]int{7: 100, 8: 400} {
			p := x.process(pid)
			for i := range calls {
				p.nvtx(4*i, 4*i+1, "ncclSend")
				p.nvtx(4*i+2, 4*i+3, "ncclRecv")
			}
			p.nvtx(start-11, start-8, "ncclGroupEnd")
			p.launch(start-10, "ncclDevKernel_SendRecv(args)", start, 500, 7)
			p.call(start-5, 505, "cudaDeviceSynchronize", 1)
		}
		Near(t, fmt.Sprint("wait_nxn with ", calls, " of each"), Analyse(t, job.Request{Trace: x.file(t)}).Totals["wait_nxn"], want, 1e-12)
	}
}
