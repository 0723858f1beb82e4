package kineto

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

func kindsOfDamage(tr trace.Trace) (kinds string) {
	for _, damage := range tr.Definitions().Damage {
		kinds += damage.Kind
	}
	return kinds
}

func TestNamesThatAreNotJSONAreMended(t *testing.T) {
	for written, want := range map[string]string{
		`f("a", "b")`: `f("a", "b")`, "two\nlines\x01": "two\nlines\x01", "bad \xff": "bad \ufffd", `C:\new\x.py`: `C:\new\x.py`,
		`ends\`: `ends\`, `"`: `"`, `{"a": [1]`: `{"a": [1]`, `fine \"\u00e9\"`: `fine "é"`,
	} {
		odd := strings.Replace(note("NAME", 1, 2, 3), "NAME", written, 1)
		for _, records := range [][]string{{op("a", 1, 0, 1), odd}, {odd, op("a", 1, 0, 1)}} {
			tr := read(t, document("", records...))
			if expect(t, tr, 0, "0 a{ 1 } 2 "+want+"{ 3 }"); kindsOfDamage(tr) != "" {
				t.Errorf("%q counts as damage", written)
			}
		}
	}
}

func TestOddValuesCostNoRecord(t *testing.T) {
	long := strings.Repeat("x", 20*lookAhead)
	tr := read(t, "\xef\xbb\xbf"+document(`"mine": no JSON {, "long": "`+long+`", `+member(1, 2),
		op("a", 1, 0, 1, `"GB/s": inf`, `"desc": `, `"list": ["a"b", 1, nan,]`), op("b", 1, 2, 3, `"long": "`+long+`"`)))
	expect(t, tr, 1, "0 a{ 1 } 2 b{ 3 }")
	expect(t, read(t, "["+op("a", 1, 0, 1)+"]"), 0, "0 a{ 1 }")
}

func TestRecordsThatAreLostAreCounted(t *testing.T) {
	const now = 4e12
	tr := read(t, document("", op("a", 1, now, now+1), `{"ph": "X", "cat" "cpu_op"}`, op("at zero", 1, 0, 1),
		`{"ph": "X", "cat": "cpu_op", "name": "no time"}`, op("b", 1, now+2, now+3)))
	expect(t, tr, 0, "0 a{ 1 } 2 b{ 3 }")
	if got := fmt.Sprint(tr.Definitions().Damage); !strings.Contains(got, "a.json is not valid JSON in 1 record") || !strings.Contains(got, "time or rank in 2 records") {
		t.Errorf("the damage is %s", got)
	}
}

func TestAFileIsReadUpToAnyCut(t *testing.T) {
	first, second := op("a", 1, 0, 1), op("b", 1, 2, 3)
	whole := strings.TrimSuffix(document("", first, second), "}") + `, "baseTimeNanoseconds": 1234}`
	for cut := strings.Index(whole, first) + len(first); cut < len(whole); cut++ {
		tr, want := read(t, whole[:cut]), "0 a{ 1 }"
		if strings.Contains(whole[:cut], second) {
			want += " 2 b{ 3 }"
		}
		if expect(t, tr, 0, want); kindsOfDamage(tr) != "truncated-file" {
			t.Errorf("cut at %d, the damage is %v", cut, tr.Definitions().Damage)
		}
	}
}

func TestOneWholeFileGivesAllOthersTheirBase(t *testing.T) {
	const ranks = 5
	var texts []string
	for rank := range ranks {
		text := strings.TrimSuffix(document(member(rank, ranks), op("a", 1, 5, 6)), "}")
		if rank == 1 {
			text += `, "baseTimeNanoseconds": 1700000000000000000}`
		}
		texts = append(texts, text)
	}
	tr := read(t, texts...)
	for rank := range trace.Rank(ranks) {
		expect(t, tr, rank, "0 a{ 1 }")
	}
}

func TestNothingOfTheEnvironmentIsKept(t *testing.T) {
	const secret = "hunter2"
	text := document(`"env": {"TOKEN": "hunter2", "hunter2": 1}, "hunter2": hunter2, "distributedInfo": {"rank": 0, "key": "hunter2"}, `,
		op("a", 1, 0, 1, `"Concrete Inputs": ["hunter2"], "hunter2": "hunter2"`), `{"ph": "X", "hunter2" "hunter2"}`,
		`{"ph": "M", "name": "process_labels", "args": {"labels": "hunter2"}}`, op("c10d::send", 1, 2, 3, `"Concrete Inputs": ["", "", "hunter2"]`))
	for cut := range len(text) + 1 {
		var out strings.Builder
		_, _, err := split.Run(t.Context(), Split, split.Input{Path: "a", Text: strings.NewReader(text[:cut])}, split.Limits{}, &out)
		if strings.Contains(fmt.Sprint(err)+out.String(), secret) {
			t.Fatalf("cut at %d, the secret shows: %v", cut, err)
		}
		if cut == len(text) {
			must(t, err)
		}
	}
}

// manyRanks matches what makes a run so wide that the fuzzer would spend its time on that.
var manyRanks = regexp.MustCompile(`(?i)(?:rank|size)[^:]*":[^:]*(?:\d{4}|\de)`)

func FuzzSplit(f *testing.F) {
	f.Add(document(member(0, 4, "0=[0, 1, 2, 3]", "1=[0, 1]"), note("ProfilerStep#1", 1, 0, 900), op("c10d::broadcast_", 1, 1, 5, `"Concrete Inputs": ["", "", "1"]`),
		note("gloo:broadcast", 5, 7, 200), op("c10d::send", 1, 300, 350), note("gloo:send", 1, 345, 800), frame("a.py(1): f", 400, 500),
		op("autograd::engine::evaluate_function: B", 2, 600, 700), op("c10d::recv_", 2, 610, 620), note("gloo:recv", 2, 615, 750)))
	f.Add(document(member(0, 4), op("record_param_comms", 1, 0, 10, described("allreduce", `, "Seq": 1`)), call("cudaLaunchKernel", 4, 5, 2),
		work("ncclDevKernel_Generic", 9, 20, 30, 2), call("cudaEventRecord", 6, 7, 3), call("cudaStreamWaitEvent", 11, 12, 4),
		onGPU("cuda_sync", "Stream Wait Event", 9, 3, 4, 4, `"wait_on_stream": 9, "wait_on_cuda_event_record_corr_id": 3`)))
	f.Add(`[{"ph": "X", "cat": "kernel", "name": "a"b\", "pid": "", "ts": 1e2, "dur": -1, "args": {"rank": 1, "x": inf,}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		if manyRanks.MatchString(text) {
			t.Skip()
		}
		Confirms(strings.NewReader(text))
		if tr, err := convert(t, split.Limits{}, map[string]string{"a": text}); err == nil {
			for rank := range tr.Definitions().Processes {
				listing(t, tr, trace.Rank(rank))
			}
		}
	})
}
