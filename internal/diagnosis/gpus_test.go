package diagnosis_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
)

// trainer is what one rank does in each step, in microseconds. All its GPU's work is on one stream.
type trainer struct {
	load, prepare, copy, launch, kernel, extra, transfer float64
	kernels                                              int
	synchronises                                         bool
}

var steady = trainer{load: 100, prepare: 100, copy: 10, launch: 20, kernel: 1000, transfer: 100, kernels: 10}

// training writes the PyTorch profiler's files for four ranks, and returns their folder and the run time in seconds.
func training(t *testing.T, change func(rank int, tr *trainer)) (string, float64) {
	const ranks, steps, latency = 4, 6, 5
	var host, gpu [ranks]float64
	var records [ranks][]map[string]any
	add := func(rank int, category, name string, from, length float64, args map[string]any) {
		pid, tid := 100, 100
		if category == "kernel" || category == "gpu_memcpy" {
			pid, tid, args["device"], args["stream"] = 0, 7, 0, 7
		}
		records[rank] = append(records[rank], map[string]any{"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": from, "dur": length, "args": args})
	}
	spend := func(rank int, category, name string, length float64, args map[string]any) {
		add(rank, category, name, host[rank], length, args)
		host[rank] += length
	}
	submit := func(rank int, call string, length float64) (start float64, args map[string]any) {
		start, args = max(gpu[rank], host[rank]+latency), map[string]any{"correlation": len(records[rank]) + 1}
		spend(rank, "cuda_runtime", call, length, map[string]any{"correlation": args["correlation"]})
		return start, args
	}
	launch := func(rank int, category, name string, call, length float64) {
		start, args := submit(rank, map[string]string{"kernel": "cudaLaunchKernel", "gpu_memcpy": "cudaMemcpyAsync"}[category], call)
		add(rank, category, name, start, length, args)
		gpu[rank] = start + length
	}
	within := func(rank int, name string, body func()) {
		from := host[rank]
		body()
		host[rank]++
		add(rank, "user_annotation", name, from, host[rank]-from, nil)
	}
	for step := range steps {
		var trainers [ranks]trainer
		var begun, arrived [ranks]float64
		var args [ranks]map[string]any
		for rank := range ranks {
			tr := &trainers[rank]
			*tr, begun[rank] = steady, host[rank]
			change(rank, tr)
			spend(rank, "user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", tr.load, nil)
			spend(rank, "user_annotation", "augment", tr.prepare, nil)
			launch(rank, "gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 10, tr.copy)
			within(rank, "forward", func() {
				for i := range tr.kernels {
					launch(rank, "kernel", []string{"gemm", "relu"}[i%2], tr.launch, tr.kernel/float64(1+i%2))
				}
				if tr.extra > 0 {
					launch(rank, "kernel", "top_k", 0.5, tr.extra)
				}
			})
			arrived[rank], args[rank] = submit(rank, "cudaLaunchKernel", 10)
		}
		for rank, tr := range trainers {
			gpu[rank] = slices.Max(arrived[:]) + tr.transfer
			args[rank]["Collective name"], args[rank]["Process Group Name"], args[rank]["Process Group Ranks"], args[rank]["Group size"] = "allreduce", "0", "[0, 1, 2, 3]", ranks
			add(rank, "kernel", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", arrived[rank], gpu[rank]-arrived[rank], args[rank])
			if tr.synchronises {
				within(rank, "log_loss", func() {
					spend(rank, "cuda_runtime", "cudaStreamSynchronize", max(0, gpu[rank]-host[rank])+latency, nil)
				})
			}
			add(rank, "user_annotation", fmt.Sprint("ProfilerStep#", step), begun[rank], host[rank]+1-begun[rank], nil)
			host[rank]++
		}
	}
	folder := t.TempDir()
	for rank := range ranks {
		data, err := json.Marshal(map[string]any{"distributedInfo": map[string]any{"backend": "nccl", "rank": rank, "world_size": ranks}, "traceEvents": records[rank]})
		must(t, err)
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("rank%d.json", rank)), data, 0o600))
	}
	return folder, max(slices.Max(host[:]), slices.Max(gpu[:])) / 1e6
}

func onRank2(change func(*trainer)) func(int, *trainer) {
	return func(rank int, tr *trainer) {
		if rank == 2 {
			change(tr)
		}
	}
}

func onAll(change func(*trainer)) func(int, *trainer) { return func(_ int, tr *trainer) { change(tr) } }

var asItIs = onAll(func(*trainer) {})

// trainings has a planted cause for each kind, and the run that the finding's fix stands for.
var trainings = []struct {
	kind, culprit string
	ranks         []int
	slow, fixed   func(int, *trainer)
}{
	{"slow-gpu", "gemm", []int{2}, onRank2(func(tr *trainer) { tr.kernel = 1500 }), asItIs},
	{"load-imbalance", "top_k", []int{2}, onRank2(func(tr *trainer) { tr.extra = 800 }), asItIs},
	{"data-loader", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", []int{2}, onRank2(func(tr *trainer) { tr.load = 20000 }), asItIs},
	{"slow-host", "augment", []int{2}, onRank2(func(tr *trainer) { tr.prepare = 20000 }), asItIs},
	{"host-bound", "augment", []int{0, 1, 2, 3}, onAll(func(tr *trainer) { tr.prepare = 40000 }), onAll(func(tr *trainer) { tr.prepare = 20000 })},
	{
		"launch-bound", "forward", []int{0, 1, 2, 3}, onAll(func(tr *trainer) { tr.load, tr.kernels, tr.kernel = 10, 200, 4 }),
		onAll(func(tr *trainer) { tr.load, tr.kernels, tr.kernel, tr.launch = 10, 200, 4, 10 }),
	},
	{"needless-sync", "log_loss", []int{0, 1, 2, 3}, onAll(func(tr *trainer) { tr.load, tr.synchronises = 5000, true }), onAll(func(tr *trainer) { tr.load = 5000 })},
	{
		"exposed-communication", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", []int{0, 1, 2, 3}, onAll(func(tr *trainer) { tr.transfer = 6000 }),
		onAll(func(tr *trainer) { tr.transfer = 3000 }),
	},
	{"exposed-copy", "Memcpy HtoD (Pinned -> Device)", []int{0, 1, 2, 3}, onAll(func(tr *trainer) { tr.copy = 6000 }), onAll(func(tr *trainer) { tr.copy = 3000 })},
}

func TestFindingsOfGPUsGainWhatTheirFixesDo(t *testing.T) {
	for _, c := range trainings {
		t.Run(c.kind, func(t *testing.T) {
			trace, slow := training(t, c.slow)
			_, fixed := training(t, c.fixed)
			s := run(t, job.Request{Trace: trace})
			if near(t, "the run time", s.Runtime, slow, 1e-4); len(s.Faults()) != 1 {
				t.Fatalf("there are %d faults", len(s.Faults()))
			}
			f := s.Findings[0]
			if f.Kind != c.kind || !slices.Contains(f.CallPath, c.culprit) || !slices.Equal(f.Ranks, c.ranks) {
				t.Errorf("the finding is %s in %q on %v", f.Kind, f.CallPath, f.Ranks)
			}
			near(t, "the gain", f.Gain, slow-fixed, 0.01)
			// Waiting goes to the culprit alone, though all the other work lies between it and the collective too.
			if len(c.ranks) == 1 && c.kind != "slow-gpu" {
				near(t, "the culprit's cost", f.Cost, metric.Waiting(s.Totals), 0.1)
			}
		})
	}
}

func TestCulpritsOnSeveralRanksAreAllNamed(t *testing.T) {
	for _, c := range []struct {
		kind   string
		ranks  []int
		change func(tr *trainer, factor float64)
	}{
		{"slow-gpu", []int{0, 1, 3}, func(tr *trainer, factor float64) { tr.kernel = 1500 * factor }},
		{"load-imbalance", []int{0, 1, 3}, func(tr *trainer, factor float64) { tr.extra = 3000 * factor }},
		{"data-loader", []int{0, 1, 3}, func(tr *trainer, factor float64) { tr.load = 20000 * factor }},
		{"slow-host", []int{1, 3}, func(tr *trainer, factor float64) { tr.prepare = 20000 * factor }},
		{"host-bound", []int{0, 1, 2, 3}, func(tr *trainer, factor float64) { tr.prepare = 20000 * factor }},
	} {
		t.Run(c.kind, func(t *testing.T) {
			// Rank 3 is always last, by a little. Rank 2 is never slow.
			trace, slow := training(t, func(rank int, tr *trainer) {
				if rank != 2 && slices.Contains(c.ranks, rank) {
					c.change(tr, 1+0.002*float64(rank))
				}
			})
			_, fixed := training(t, asItIs)
			f := run(t, job.Request{Trace: trace}).Findings[0]
			if f.Kind != c.kind || !slices.Equal(f.Ranks, c.ranks) {
				t.Errorf("the finding is %s on %v", f.Kind, f.Ranks)
			}
			if c.kind != "host-bound" {
				near(t, "the gain", f.Gain, slow-fixed, 0.02)
			}
		})
	}
}

func TestTruncatedFilesMakeNoImbalance(t *testing.T) {
	for _, cut := range [][]int{{2}, {0, 3}} {
		trace, _ := training(t, asItIs)
		for _, rank := range cut {
			file := filepath.Join(trace, fmt.Sprintf("rank%d.json", rank))
			info, err := os.Stat(file)
			must(t, err)
			must(t, os.Truncate(file, info.Size()*3/4))
		}
		if s := run(t, job.Request{Trace: trace}); len(s.Faults()) > 0 {
			t.Errorf("with %v cut, the first finding is %q", cut, s.Findings[0].Title)
		}
	}
}

func TestASlowGPUIsNamedThoughARankIsMissing(t *testing.T) {
	trace, _ := training(t, onRank2(func(tr *trainer) { tr.kernel = 1500 }))
	must(t, os.Remove(filepath.Join(trace, "rank0.json")))
	mentions(t, strings.Join(run(t, job.Request{Trace: trace}).Caveats, " "), "on rank 2, 1.5 times")
}

func TestAHostIsNotSlowBecauseOthersRanAheadOfTheWindow(t *testing.T) {
	trace, _ := training(t, func(rank int, tr *trainer) {
		if tr.prepare = 1000; rank == 2 {
			tr.load = 20000
		}
	})
	faults := run(t, job.Request{Trace: trace, Window: &job.Window{From: 0.04, To: 0.11}}).Faults()
	if len(faults) != 1 || faults[0].Kind != "data-loader" {
		t.Errorf("the faults are %+v", faults)
	}
}

func TestAClockThatBreaksNoBoundIsCorrected(t *testing.T) {
	trace, slow := training(t, onRank2(func(tr *trainer) { tr.kernel = 1500 }))
	_, fixed := training(t, asItIs)
	for rank, base := range []int{2e6, 2e6, 0, 0} {
		file := filepath.Join(trace, fmt.Sprintf("rank%d.json", rank))
		data, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, fmt.Appendf(nil, `{"baseTimeNanoseconds": %d, %s`, base, data[1:]), 0o600))
	}
	near(t, "the gain", run(t, job.NewRequest(trace)).Findings[0].Gain, slow-fixed, 0.01)
	mentions(t, strings.Join(run(t, job.Request{Trace: trace}).Caveats, " "), "their clocks may disagree")
}

func TestTheLateHostOfARealRunIsNamed(t *testing.T) {
	s := run(t, job.NewRequest(testenv.Shared(t, "traces", "public", "gpu", "kineto", "ddp-amd-4")))
	if f := s.Findings[0]; f.Kind != "launch-bound" || !slices.Equal(f.Ranks, []int{3}) {
		t.Errorf("the finding is %s on %v", f.Kind, f.Ranks)
	}
}

func TestAPhaseLastsAsLongAsItsKernels(t *testing.T) {
	trace, _ := training(t, asItIs)
	s := run(t, job.Request{Trace: trace, Phase: "forward"})
	near(t, "the run time", s.Runtime, 6*(5*1000+5*500)/1e6, 1e-6)
}

func TestBusyGPUsHaveOnlyHotKernels(t *testing.T) {
	trace, _ := training(t, asItIs)
	s := run(t, job.Request{Trace: trace})
	if len(s.Faults()) > 0 || len(s.Findings) == 0 || s.Findings[0].CallPath[len(s.Findings[0].CallPath)-1] != "gemm" {
		t.Fatalf("the findings are %+v", s.Findings)
	}
	mentions(t, s.Verdict, "healthy")
}

// plantedCase is a case.json of the PyTorch traces.
type plantedCase struct {
	Runtime float64
	Speedup string
	Culprit *struct {
		Function string
		Ranks    []int
	}
	Truth *struct {
		Compute []float64          `json:"compute_by_rank_s"`
		Copy    []float64          `json:"copy_by_rank_s"`
		NCCL    []float64          `json:"nccl_by_rank_s"`
		Waiting []float64          `json:"waiting_by_rank_s"`
		Path    map[string]float64 `json:"path_by_kind_s"`
	}
}

func readCase(t *testing.T, folder string) (c plantedCase) {
	data, err := os.ReadFile(filepath.Join(folder, "case.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &c))
	return c
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func TestPlantedCausesInPyTorchRuns(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testenv.Shared(t, "traces", "pytorch"), "*", "case.json"))
	must(t, err)
	for _, file := range files {
		folder := filepath.Dir(file)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			c, store := readCase(t, folder), t.TempDir()
			s := command(t, store, "analyze", folder)
			if s == nil {
				t.Fatal("it is refused")
			}
			if near(t, "the run time", s.Runtime, c.Runtime, 0.002); c.Truth != nil {
				agreesWithTruth(t, s, &c)
				sumsAgree(t, store, &c)
			}
			if c.Culprit == nil {
				if !strings.HasSuffix(folder, "-fixed") && len(s.Faults()) > 0 {
					t.Errorf("a healthy run has the finding %q", s.Findings[0].Title)
				}
				return
			}
			if len(s.Findings) == 0 || !slices.Contains(s.Findings[0].CallPath, c.Culprit.Function) || !slices.Equal(s.Findings[0].Ranks, c.Culprit.Ranks) {
				t.Fatalf("the findings are %+v, and the culprit is %+v", s.Findings, *c.Culprit)
			}
			if _, err := os.Stat(folder + "-fixed"); err != nil {
				return
			}
			change := s.Findings[0].WhatIf
			if c.Speedup != "" {
				change = []string{"--speedup", c.Speedup}
			}
			p, twin := command(t, store, append([]string{"whatif", s.Job}, change...)...), readCase(t, folder+"-fixed").Runtime
			if p == nil {
				t.Fatalf("%q is refused", change)
			}
			t.Logf("%q predicts %s, and the twin takes %s: %+.2f%%", change, text.Seconds(p.Predicted), text.Seconds(twin), 100*(p.Predicted/twin-1))
			near(t, "the prediction", p.Predicted, twin, 0.05)
		})
	}
}

func sumsAgree(t *testing.T, store string, c *plantedCase) {
	output, err := exec.Command(testenv.Longpole(t), "export", "last", "--format", "csv", "--store", store).Output()
	must(t, err)
	rows, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
	must(t, err)
	region, value := slices.Index(rows[0], "region"), slices.Index(rows[0], "value")
	for prefix, want := range map[string][]float64{"Memcpy": c.Truth.Copy, "ncclDevKernel": c.Truth.NCCL} {
		var got float64
		for _, row := range rows {
			if row[0] == "time" && strings.HasPrefix(row[region], prefix) {
				seconds, err := strconv.ParseFloat(row[value], 64)
				must(t, err)
				got += seconds
			}
		}
		near(t, "the time in "+prefix, got, sum(want), 0.001)
	}
}

func agreesWithTruth(t *testing.T, s *result.Summary, c *plantedCase) {
	// These runs have one stream for all but communication, so its sums are unions.
	near(t, "the GPUs' computing", s.Totals["gpu_compute"], sum(c.Truth.Compute), 0.001)
	path, ranks := s.GPUs.Path, float64(s.Ranks)
	for what, pair := range map[string][2]float64{
		"waiting": {metric.Waiting(s.Totals) / ranks, sum(c.Truth.Waiting) / ranks},
		"compute": {path.Compute, c.Truth.Path["compute"]}, "copy": {path.Copy, c.Truth.Path["copy"]}, "host": {path.Host, c.Truth.Path["host"]},
		"transfer": {path.Transfer, c.Truth.Path["transfer"]}, "latency": {path.Latency, c.Truth.Path["latency"]},
	} {
		off := math.Abs(pair[0]-pair[1]) / c.Runtime
		if t.Logf("%s is off by %.2f%% of the run time", what, 100*off); off > 0.02 {
			t.Errorf("%s is %g s, want %g s", what, pair[0], pair[1])
		}
	}
}
