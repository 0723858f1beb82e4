package kineto

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

func TestWorkIsTiedToItsLaunch(t *testing.T) {
	tr := read(t, document("",
		work("late", 7, 28, 40, 2), work("early", 7, 20, 30, 2), work("cut off", 7, 1, 3, 1),
		call("cudaGraphLaunch", 12, 14, 2), call("cudaLaunchKernel", 15, 16, 3), op("aten::mm", 1, 10, 18), note("ProfilerStep#4", 1, 0, 90),
		call("cudaMemcpyAsync", 20, 50, 4), onGPU("gpu_memcpy", "Memcpy DtoH (Device -> Pageable)", 7, 41, 45, 4),
		call("cudaMemcpyAsync", 51, 52, 5), onGPU("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 9, 55, 56, 5),
		call("cudaStreamSynchronize", 60, 61, 6), call("cudaEventQuery", 62, 63, 7), call("cudaDeviceSynchronize", 95, 99, 8),
		x("gpu_user_annotation", "ProfilerStep#4", 7, 20, 45), `{"ph": "f", "cat": "ac2g", "id": 2, "pid": 0, "tid": 7, "ts": 20}`,
	))
	expect(t, tr, 0,
		"0 ProfilerStep{ 10 aten::mm{ 12 cudaGraphLaunch{ launch(2) 14 } 15 cudaLaunchKernel{ 16 } 18 } 20 cudaMemcpyAsync{ launch(4) sync(4) 50 } "+
			"51 cudaMemcpyAsync{ launch(5) 52 } 60 cudaStreamSynchronize{ sync(?) 61 } 62 cudaEventQuery{ 63 } 90 } 95 cudaDeviceSynchronize{ sync(device) 99 }",
		"1 <0 cut off{ 3 } > 20 <2 early{ 30 } > <2 late{ 40 } > 41 <4 Memcpy DtoH (Device -> Pageable){ 45 } >",
		"55 <5 Memcpy HtoD (Pinned -> Device){ 56 } >")
	d := tr.Definitions()
	if p := d.Processes[0]; !d.Excerpt || d.StepRegion != "ProfilerStep" || p.Recorded != (trace.Span{To: 90e3}) || p.Queues[1].Name != "GPU 0 stream 9" {
		t.Errorf("the definitions are %+v", *d)
	}
}

func TestSynchronisationRecordsNameStreamsAndEvents(t *testing.T) {
	awaits := func(record int) string {
		return fmt.Sprintf(`"wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": %d`, record)
	}
	records := []string{
		work("a", 7, 0, 1, 1), work("b", 9, 0, 1, 2), call("cudaEventRecord", 1, 2, 3), call("cudaStreamWaitEvent", 3, 4, 5),
		call("cudaEventSynchronize", 5, 6, 6), call("cudaStreamSynchronize", 7, 8, 7), call("cudaEventSynchronize", 9, 10, 8), call("cudaEventQuery", 11, 12, 9),
	}
	if caveats := read(t, document("", records...)).Definitions().Caveats; len(caveats) != 1 || !strings.Contains(caveats[0], "enable_cuda_sync_events") {
		t.Errorf("without the records, the caveats are %q", caveats)
	}
	tr := read(t, document("", append(records,
		onGPU("cuda_sync", "Stream Wait Event", 9, 3, 4, 5, awaits(3)), onGPU("cuda_sync", "Event Sync", -1, 5, 6, 6, awaits(3)),
		onGPU("cuda_sync", "Stream Sync", 9, 7, 8, 7), onGPU("cuda_sync", "Event Sync", -1, 9, 10, 8, awaits(4)),
		onGPU("cuda_sync", "Event Sync", -1, 11, 12, 9, awaits(3)))...))
	expect(t, tr, 0, "1 cudaEventRecord{ record(3 on 1) 2 } 3 cudaStreamWaitEvent{ wait(3 on 2) 4 } 5 cudaEventSynchronize{ sync(event 3) 6 } "+
		"7 cudaStreamSynchronize{ sync(stream 2) 8 } 9 cudaEventSynchronize{ sync(?) 10 } 11 cudaEventQuery{ 12 }", "0 <0 a{ 1 } >", "0 <0 b{ 1 } >")
	if caveats := tr.Definitions().Caveats; caveats != nil {
		t.Errorf("the caveats are %q", caveats)
	}
}

func TestFilesOf2021(t *testing.T) {
	tr := read(t, `{"traceEvents": [
		{"ph": "X", "cat": "Operator", "name": "ProfilerStep#5", "pid": 25, "tid": "25", "ts": 1623142623531000, "dur": 900},
		{"ph": "X", "cat": "Operator", "name": "mine", "pid": 25, "tid": "25", "ts": 1623142623531000, "dur": 100},
		{"ph": "X", "cat": "Operator", "name": "AddmmBackward", "pid": 25, "tid": "26", "ts": 1623142623531200, "dur": 100},
		{"ph": "X", "cat": "Runtime", "name": "cudaLaunchKernel", "pid": 25, "tid": "26", "ts": 1623142623531200, "dur": 5, "args": {"correlation": 8}},
		{"ph": "X", "cat": "Kernel", "name": "k", "pid": 0, "tid": "stream 7", "ts": 1623142623531210, "dur": 2, "args": {"correlation": 8}}]}`)
	expect(t, tr, 0, "0 ProfilerStep{ mine{ 100 } launch(#1) [waiting for the backward pass]{ sync(#1) 900 } }",
		"200 <#1 AddmmBackward{ cudaLaunchKernel{ launch(8) 205 } 300 } >", "210 <8 k{ 212 } >")
}

func TestEachBackwardPassIsOnePieceOfWork(t *testing.T) {
	const backward = "autograd::engine::evaluate_function: B"
	tr := read(t, document("", op("f", 1, 100, 200), op("f", 1, 500, 600), op("f", 1, 50000, 50100),
		op(backward, 2, 0, 50), op(backward, 2, 250, 300), op(backward, 2, 310, 450), op(backward, 2, 700, 800),
		x("cuda_runtime", "cudaEventQuery", -3, 0, 1)))
	expect(t, tr, 0,
		"100 f{ 200 } launch(#1) [waiting for the backward pass]{ sync(#1) 500 } f{ 600 } launch(#2) [waiting for the backward pass]{ sync(#2) 800 } 50000 f{ 50100 }",
		"0 cudaEventQuery{ 1 }",
		strings.ReplaceAll("0 <0 B{ 50 } > 250 <#1 B{ 300 } 310 B{ 450 } > 700 <#2 B{ 800 } >", "B", backward))
}

func TestFramesGiveWayToStepsAndAnnotations(t *testing.T) {
	tr := read(t, document("",
		frame("train.py(3): main", 0, 100), frame("torch/profiler/profiler.py(9): step", 1, 12), note("ProfilerStep#1", 1, 10, 80),
		frame("torch/autograd/profiler.py(5): __enter__", 20, 24), note("load", 1, 22, 40), frame("torch/autograd/profiler.py(7): __exit__", 38, 42),
		op("a", 1, 50, 61), op("b", 1, 60, 70), op("c", 1, 65, 71), frame("train.py(8): <listcomp>", 72, 73), frame("torch/profiler/profiler.py(9): step", 78, 100),
	))
	expect(t, tr, 0, "0 main{ 1 torch.profiler.profiler.step{ 10 } ProfilerStep{ 20 torch.autograd.profiler.__enter__{ 22 } load{ "+
		"38 torch.autograd.profiler.__exit__{ 40 } } 50 a{ 60 } b{ 65 c{ 70 } } 78 torch.profiler.profiler.step{ 80 } } 100 }")
	tr = read(t, document("", frame("torch/profiler/profiler.py(9): start", 0, 5), op("a", 1, 10, 20), frame("torch/profiler/profiler.py(9): stop", 21, 90)))
	if got := tr.Definitions().Processes[0].Recorded; got != (trace.Span{From: 10e3, To: 20e3}) {
		t.Errorf("without steps, %v is recorded", got)
	}
}

func TestNamesTellLibrariesFromTheProgram(t *testing.T) {
	for _, c := range []struct {
		category category
		name     string
		want     string
	}{
		{frames, "train.py(18): work", "work train.py:18 "},
		{frames, "src/model.py(7): forward", "model.forward model.py:7 "},
		{frames, "train.py(1): <module>", "train.py train.py:1 "},
		{frames, "torch/nn/modules/linear.py(125): forward", "torch.nn.modules.linear.forward linear.py:125 torch"},
		{frames, "/opt/lib/python3.11/site-packages/odd/__init__.py(2): f", "odd.f __init__.py:2 odd"},
		{frames, "<frozen os>(712): __getitem__", "os.__getitem__ <frozen os>:712 os"},
		{frames, "<built-in method append of list object at 0x7f837649ffc0>", "list.append  Python"},
		{frames, "<built-in function sleep>", "builtins.sleep  Python"},
		{frames, "nn.Module: Linear_0", "nn.Module: Linear_0  torch"},
		{operators, "aten::mm", "aten::mm  torch"},
		{annotations, "Optimizer.step#SGD.step", "Optimizer.step#SGD.step  torch"},
		{annotations, "nccl:all_reduce", "nccl:all_reduce  torch"},
		{annotations, "load_batch", "load_batch  "},
	} {
		if _, r := interpret(c.category, c.name); r.Name+" "+r.Source()+" "+r.Library != c.want {
			t.Errorf("%s is %+v, want %q", c.name, r, c.want)
		}
	}
}

func TestTimesAreExact(t *testing.T) {
	for text, want := range map[string]int64{
		"4458676416051.577": 4458676416051577, "1712867402348628": 1712867402348628000, "1712867402348628.123": 1712867402348628123,
		"22.51": 22510, "0.0005": 1, "1.0004999": 1000, "-3.5": -3500, "1e3": 1e6, "2.5E-2": 25, "1e-9": 0, `"7"`: 7000,
	} {
		if got, ok := value(text).scaled(3); got != want || !ok {
			t.Errorf("%s us is %d ns (%v), want %d", text, got, ok, want)
		}
	}
	for _, text := range []string{"", "null", `"x"`, "1e30", "1e999", "9223372036854775807", "1.2.3", "[1]", "-"} {
		if got, ok := value(text).scaled(3); ok {
			t.Errorf("%q is taken for %d", text, got)
		}
	}
}

func TestRanksShareOneClock(t *testing.T) {
	trailing := strings.TrimSuffix(document(member(2, 4), op("b", 1, 5, 6)), "}") + `, "baseTimeNanoseconds": 1700000000000001000}`
	first := document(member(0, 4)+`"baseTimeNanoseconds": 1700000000000000000, `, op("a", 1, 2.001, 3))
	tr := read(t, trailing, first)
	expect(t, tr, 0, "0 a{ 0.999 }")
	expect(t, tr, 1, "")
	expect(t, tr, 2, "3.999 b{ 4.999 }")
	if n := len(tr.Definitions().Processes); n != 4 {
		t.Errorf("there are %d ranks", n)
	}
	// A file that has lost its base takes another's.
	expect(t, read(t, trailing[:len(trailing)-9], first), 2, "2.999 b{ 3.999 }")
}

func TestMergedFilesHoldSeveralRanks(t *testing.T) {
	var records []string
	for rank := range 2 {
		of := fmt.Sprintf(`"rank": %d`, rank)
		records = append(records, x("cuda_runtime", "cudaLaunchKernel", 1, float64(rank), 2, of, `"correlation": 5`), work("ncclKernel_AllReduce", 9, 3, 4, 5, of))
	}
	merged := `{"traceEvents": [` + strings.Join(records, ",") + "]}"
	expect(t, read(t, merged), 1, "1 cudaLaunchKernel{ launch(5) 2 }", "3 <5 ncclKernel_AllReduce{ 4 meet([0 1] no. 0, 0/0B) } >")
}

func TestRefusals(t *testing.T) {
	one, nameless := document(member(1, 2), op("a", 1, 0, 1)), document("", op("a", 1, 0, 1))
	for want, texts := range map[string]map[string]string{
		"a and b both hold rank 1, as when":           {"a": one, "b": one},
		"a and b both hold rank 0: put":               {"a": nameless, "b": nameless},
		"b has the merged traces":                     {"a": one, "b": `{"traceEvents": [` + op("a", 1, 0, 1, `"rank": 0`) + "]}"},
		"a has no operators, calls or kernels":        {"a": document("")},
		"a is truncated before its first record":      {"a": one[:len(one)-20]},
		"a is of a run with more than 4194304 ranks":  {"a": document(member(0, 1<<30), op("a", 1, 0, 1))},
		"a is damaged: too many of its records are n": {"a": document("", slices.Repeat([]string{`{"ph": "X", "args": {"a": [{}`}, 2000)...)},
	} {
		if _, err := convert(t, split.Limits{}, texts); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	tr, err := convert(t, split.Limits{}, map[string]string{"rank0.json": nameless, "rank-2.json": nameless})
	must(t, err)
	expect(t, tr, 2, "0 a{ 1 }")
}

func TestTheOutcomeDoesNotDependOnMemory(t *testing.T) {
	var records []string
	for i := 6000; i > 0; i-- {
		at := float64(200 * i)
		records = append(records, op("aten::mm", 1, at, at+10), call("cudaLaunchKernel", at+1, at+2, i), work("k", 7+i%2, at+5, at+20, i),
			op("autograd::engine::evaluate_function: B", 2, at+50, at+90))
	}
	texts := map[string]string{"a": document("", records...)}
	tight, err := convert(t, split.Limits{Memory: 1 << 18, TempDir: t.TempDir()}, texts)
	must(t, err)
	if lanes := listing(t, tight, 0); !slices.Equal(lanes, listing(t, read(t, texts["a"]), 0)) || strings.Count(lanes[0], "launch(") != 2*6000-1 {
		t.Error("with little memory the events are other ones")
	}
}
