package kineto

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/trace"
)

func described(name, more string) string {
	return fmt.Sprintf(`"Collective name": %q, "dtype": "BFloat16", "In msg nelems": 8, "Out msg nelems": 16, "Group size": 2, `+
		`"Process Group Name": "3", "Process Group Ranks": "[0, 2]"%s`, name, more)
}

func TestNCCLKernelsTakeWhatEnclosesTheirLaunch(t *testing.T) {
	tr := read(t, document(member(0, 4),
		op("record_param_comms", 1, 0, 10, described("_allgather_base", `, "Concrete Inputs": ["", "66"]`)), call("cudaStreamWaitEvent", 1, 2, 1),
		note("nccl:_all_gather_base", 1, 3, 9), call("cudaLaunchKernelExC", 4, 5, 2), work("ncclDevKernel_Generic", 9, 20, 30, 2),
		op("record_param_comms", 1, 11, 14, `"Collective name": "wait"`), call("cudaStreamWaitEvent", 12, 13, 3), call("cudaStreamWaitEvent", 15, 16, 4),
		work("ncclDevKernel_Generic", 9, 31, 32, 5, described("allreduce", `, "Seq": 67`)),
		work("ncclDevKernel_SendRecv", 9, 33, 34, 6, described("send", `, "Dst Rank": 2`)),
		work("ncclDevKernel_SendRecv", 9, 35, 36, 7, described("recv", `, "Src Rank": 2`)), work("ncclDevKernel_SendRecv", 9, 37, 38, 8),
	), document(member(2, 4), work("ncclDevKernel_SendRecv", 9, 32, 34, 1, described("recv", `, "Src Rank": 0`)),
		work("ncclDevKernel_SendRecv", 9, 35, 36, 2, described("send", `, "Dst Rank": 0`))))
	expect(t, tr, 0,
		"0 record_param_comms{ 1 cudaStreamWaitEvent{ 2 } 3 nccl:_all_gather_base{ 4 cudaLaunchKernelExC{ launch(2) 5 } 9 } 10 } "+
			"11 record_param_comms{ 12 cudaStreamWaitEvent{ join 13 } 14 } 15 cudaStreamWaitEvent{ join 16 }",
		"20 <2 ncclDevKernel_Generic{ 30 meet([0 2] no. 66, 16/32B) } > 31 <0 ncclDevKernel_Generic{ 32 meet([0 2] no. 67, 16/32B) } > "+
			"33 <0 ncclDevKernel_SendRecv{ send(2 tag 0, 32B) 34 } > 35 <0 ncclDevKernel_SendRecv{ 36 receive(2 tag 0, 32B) } > 37 <0 ncclDevKernel_SendRecv{ 38 } >")
	if caveats := tr.Definitions().Caveats; !slices.ContainsFunc(caveats, func(c string) bool { return strings.Contains(c, "batch_isend_irecv") }) {
		t.Errorf("the caveats are %q", caveats)
	}
}

func TestNCCLOf2023GoesByStreamAndOrder(t *testing.T) {
	of := func(rank int) string {
		return document(member(rank, 2), call("cudaStreamWaitEvent", 0, 1, 1), note("nccl:all_to_all", 1, 2, 5), call("cudaLaunchKernel", 3, 4, 2),
			work("ncclKernel_SendRecv", 84+rank, 10, 200, 2), work("ncclKernel_AllReduce", 84+rank, 3000, 4000, 3))
	}
	tr := read(t, of(0), of(1))
	expect(t, tr, 1, "0 cudaStreamWaitEvent{ 1 } 2 nccl:all_to_all{ 3 cudaLaunchKernel{ launch(2) 4 } 5 }",
		"10 <2 ncclKernel_SendRecv{ 200 meet([0 1] no. 0, 0/0B) } > 3000 <0 ncclKernel_AllReduce{ 4000 meet([0 1] no. 1, 0/0B) } >")
	if comms := tr.Definitions().Comms; len(comms) != 1 || !comms[0].Numbered {
		t.Errorf("the communicators are %+v", comms)
	}
}

func TestListsOfMembersThatAreCutShort(t *testing.T) {
	for members, want := range map[string][]trace.Rank{
		"[1, 3, 5, ..., 9]": {1, 3, 5, 7, 9}, "[1, 3, 4, ..., 9]": nil, "[4, 2]": {4, 2}, "[1, x]": nil, "[]": nil,
	} {
		if got := (describedGroup{members: members, size: 5}).list(); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", members, got, want)
		}
	}
}

// onBoth reads two ranks with the same records.
func onBoth(t *testing.T, records ...string) trace.Trace {
	return read(t, document(member(0, 2, "0=[0, 1]"), records...), document(member(1, 2, "0=[0, 1]"), records...))
}

func TestTheCallerOfGlooWaitsInItsGap(t *testing.T) {
	tr := onBoth(t,
		op("c10d::allreduce_", 1, 0, 50), note("gloo:all_reduce", 5, 100, 9000),
		// This one wakes its caller before its annotation ends.
		op("c10d::barrier", 1, 9100, 9150), note("gloo:barrier", 6, 9200, 20500), op("aten::mm", 1, 20000, 21000),
		// The caller works, and waits only later.
		op("c10d::broadcast_", 1, 22000, 22050, `"Concrete Inputs": ["", "", "1"]`), op("aten::mm", 1, 22060, 30000), note("wait", 1, 30010, 40100),
		note("gloo:broadcast", 5, 22100, 40000, `"Concrete Inputs": [""], "Input Dims": [[2, 3]], "Input type": ["float"]`),
	)
	expect(t, tr, 0,
		"0 c10d::allreduce_{ launch(#1) 50 } [waiting for gloo]{ sync(#1) 9100 } c10d::barrier{ launch(#2) 9150 } [waiting for gloo]{ sync(#2) 20000 } "+
			"aten::mm{ 21000 } 22000 c10d::broadcast_{ launch(#3) 22050 } 22060 aten::mm{ 30000 } 30010 wait{ [waiting for gloo]{ sync(#3) 40100 } }",
		"100 <#1 gloo:all_reduce{ 9000 meet([0 1] no. 0, 0/0B) } > 22100 <#3 gloo:broadcast{ 40000 meet([0 1] no. 2, 0/24B) root(1) } >",
		"9200 <#2 gloo:barrier{ 20000 meet([0 1] no. 1, 0/0B) } >")
}

func TestBucketsThatEndEarlyAreAwaitedWithTheLast(t *testing.T) {
	tr := onBoth(t, op("c10d::allreduce_", 1, 0, 50), op("aten::mm", 1, 55, 9000), op("c10d::allreduce_", 1, 9005, 9050), op("c10d::reduce_scatter_", 1, 9055, 9100),
		op("aten::add", 1, 30100, 30200), note("gloo:all_reduce", 5, 100, 2000), note("gloo:all_reduce", 5, 9200, 15000),
		note("gloo:all_reduce", 6, 9300, 20000), note("gloo:all_reduce", 5, 15010, 30000))
	want := "0 c10d::allreduce_{ launch(#1) 50 } 55 aten::mm{ 9000 } 9005 c10d::allreduce_{ launch(#2) 9050 } 9055 c10d::reduce_scatter_{ launch(#3) launch(#4) 9100 } " +
		"W{ sync(#1) } W{ sync(#2) 15000 } W{ sync(#3) 20000 } W{ sync(#4) 30100 } aten::add{ 30200 }"
	if got := strings.ReplaceAll(listing(t, tr, 0)[0], "[waiting for gloo]", "W"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMessagesOfGloo(t *testing.T) {
	const shape = `"Concrete Inputs": [""], "Input Dims": [[6]], "Input type": ["float"]`
	to := func(peer, tag int) string { return fmt.Sprintf(`"Concrete Inputs": ["", "", "%d", "%d"]`, peer, tag) }
	tr := read(t, document(member(0, 2, "0=[0, 1]"),
		op("c10d::send", 1, 0, 50, to(1, 5)), note("gloo:send", 1, 45, 9000, shape), frame("<built-in method wait of PyCapsule object at 0x1>", 60, 9001),
		op("c10d::recv_", 1, 10000, 10050, to(1, 0)), note("gloo:recv", 1, 10045, 30000, shape),
		op("c10d::send", 1, 10100, 10150, to(1, 0)), note("gloo:send", 1, 10145, 30010, shape), note("overlap", 1, 10200, 25000),
	), document(member(1, 2, "0=[0, 1]"), op("c10d::recv_", 1, 8000, 8050, to(0, 5)), note("gloo:recv", 1, 8045, 9000, shape),
		op("c10d::recv_", 1, 29000, 29050, to(0, 0)), note("gloo:recv", 1, 29045, 29500, shape),
		op("c10d::send", 1, 29600, 29650, to(0, 0)), note("gloo:send", 1, 29645, 30000, shape)))
	expect(t, tr, 0, "0 gloo:send{ send(1 tag 5, 24B) 9000 } 10000 gloo:irecv{ post(#1) 10050 } 10100 gloo:isend{ start(1 tag 0, 24B) 10150 } "+
		"10200 overlap{ 25000 } [waiting for gloo]{ 30000 received(1 tag 0, 24B) } [waiting for gloo]{ 30010 sent(#2) }")

	tr = read(t, document(member(0, 2), op("c10d::send", 1, 0, 50), note("gloo:send", 1, 45, 9000)),
		document(member(1, 2), op("c10d::recv_", 1, 8000, 8050), note("gloo:recv", 1, 8045, 9100)))
	expect(t, tr, 1, "8000 gloo:recv{ 9100 receive(0 tag 0, 0B) }")
}

func TestOtherRanksShowWhichGroupAWorkerServes(t *testing.T) {
	of := func(rank int, pair string, end float64) string {
		return document(member(rank, 4, "0=[0, 1, 2, 3]", pair), note("ProfilerStep#1", 1, 0, 1e6), note("gloo:all_reduce", 5, end-1000, end))
	}
	for want, later := range map[string]float64{"[0 1]": 90000, "[0 1 2 3]": 20000} {
		tr := read(t, of(0, "1=[0, 1]", 20000), of(1, "1=[0, 1]", 20000), of(2, "2=[2, 3]", later), of(3, "2=[2, 3]", later))
		if got := listing(t, tr, 1)[1]; !strings.Contains(got, "meet("+want) {
			t.Errorf("got %s, want the group %s", got, want)
		}
		if caveats := tr.Definitions().Caveats; (len(caveats) > 0) != (later == 20000) {
			t.Errorf("for the group %s, the caveats are %q", want, caveats)
		}
	}
}
