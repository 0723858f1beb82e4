package scaling_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/scaling"
	"longpole/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func analyse(t *testing.T, traces ...string) (jobs []scaling.Job) {
	t.Helper()
	options := local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
	for _, path := range traces {
		summary, err := local.Run(t.Context(), options, job.Request{Trace: path})
		must(t, err)
		jobs = append(jobs, scaling.Job{Summary: summary})
	}
	store, err := storage.Open(t.Context(), options.Store, zap.NewNop())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	for i := range jobs {
		jobs[i].Tables = store.Tables(jobs[i].Summary.Job)
	}
	return jobs
}

func simulate(t *testing.T, main func(r *sim.Rank, ranks int), sizes ...int) []scaling.Job {
	t.Helper()
	var traces []string
	for _, ranks := range sizes {
		truth, err := sim.Run(sim.Program{Ranks: ranks, Main: func(r *sim.Rank) { main(r, ranks) }}, t.TempDir())
		must(t, err)
		traces = append(traces, truth.Trace)
	}
	return analyse(t, traces...)
}

func compare(t *testing.T, mode scaling.Mode, jobs []scaling.Job) *scaling.Study {
	t.Helper()
	s, err := scaling.Compare(mode, jobs)
	must(t, err)
	return s
}

func factor(t *testing.T, s *scaling.Study, name string) []float64 {
	t.Helper()
	at := slices.IndexFunc(s.Factors, func(f scaling.Factor) bool { return f.Name == name })
	if at < 0 {
		t.Fatalf("the study has no %s", name)
	}
	return s.Factors[at].Values
}

func expectNear(t *testing.T, what string, got, want []float64, within float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= within }) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func speedups(s *scaling.Study) (all []float64) {
	for _, r := range s.Runs {
		all = append(all, r.Speedup)
	}
	return all
}

// listing words laggards as "name+excess from size".
func listing(laggards []scaling.Laggard) string {
	var words []string
	for _, l := range laggards {
		words = append(words, fmt.Sprintf("%s+%.2f from %d", l.CallPath[len(l.CallPath)-1], l.Excess, l.From))
	}
	return strings.Join(words, ", ")
}

var (
	solve  = sim.Function("solve", "solver.c", 10)
	setup  = sim.Function("=setup", "solver.c", 50)
	output = sim.Function("output", "io.c", 5)
)

// amdahl has work that divides, work that every rank repeats, and work for rank 0 alone.
func amdahl(r *sim.Rank, ranks int) {
	r.Work(setup, sim.Second)
	r.Work(solve, 16*sim.Second/trace.Ticks(ranks))
	if r.ID() == 0 {
		r.Work(output, 2*sim.Second)
	}
	r.Barrier(sim.World)
}

func TestStrongScaling(t *testing.T) {
	jobs := simulate(t, amdahl, 8, 2, 4)
	s := compare(t, scaling.Strong, jobs)
	expectNear(t, "speed-up", speedups(s), []float64{1, 11.0 / 7, 11.0 / 5}, 1e-4)
	expectNear(t, "computation", factor(t, s, scaling.ComputationScalability), []float64{1, 20.0 / 22, 20.0 / 26}, 1e-4)
	expectNear(t, "global", factor(t, s, scaling.GlobalEfficiency), []float64{20.0 / 22, 20.0 / 28, 20.0 / 40}, 1e-4)
	if got, want := listing(s.CallPaths), "MPI_Barrier+1.50 from 4, =setup+0.75 from 4"; got != want {
		t.Errorf("the call paths are %s, want %s", got, want)
	}
	if got, want := listing(s.CriticalPath), "output+1.50 from 4, =setup+0.75 from 4"; got != want {
		t.Errorf("the critical path has %s, want %s", got, want)
	}
	page := strings.Join(strings.Fields(s.Render(text.Style{})), " ")
	for _, words := range []string{"lowest factor is load balance, at 65%", "computation scalability 100.0% 90.9% 76.9%", "output 2.00 s 2.00 s 2.00 s 1.50 s 30% 4 io.c:5"} {
		if !strings.Contains(page, words) || len(s.Notes) > 0 {
			t.Errorf("the page lacks %q, or has notes: %s", words, page)
		}
	}
	rows, err := csv.NewReader(strings.NewReader(s.CSV())).ReadAll()
	must(t, err)
	if got := strings.Join(slices.Concat(rows[0], rows[len(rows)-1][2:]), "|"); got != "table|name|source|2|4|8|solver.c:50|1|1|1" {
		t.Errorf("the CSV starts and ends with %s", got)
	}
	if notes := compare(t, scaling.Weak, jobs).Notes; len(notes) != 1 || !strings.Contains(notes[0], "this is strong scaling") {
		t.Errorf("as weak scaling, the notes are %q", notes)
	}
	other := *jobs[0].Summary
	other.Job = "other"
	for words, series := range map[string][]scaling.Job{
		"at least two": jobs[:1], "given twice": {jobs[0], jobs[1], jobs[0]}, "all have 8 ranks": {jobs[0], {Summary: &other}},
	} {
		if _, err := scaling.Compare(scaling.Strong, series); !errors.Is(err, scaling.ErrSeries) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func TestWeakScaling(t *testing.T) {
	jobs := simulate(t, func(r *sim.Rank, ranks int) {
		r.Work(solve, 4*sim.Second)
		r.Work(setup, trace.Ticks(max(4, ranks))*sim.Second/4)
	}, 2, 4, 16)
	s := compare(t, scaling.Weak, jobs)
	expectNear(t, "speed-up", speedups(s), []float64{1, 2, 5}, 1e-4)
	expectNear(t, "computation", factor(t, s, scaling.ComputationScalability), []float64{1, 1, 5.0 / 8}, 1e-4)
	if got, want := listing(s.CallPaths), "=setup+3.00 from 16"; got != want || len(s.Notes) > 0 {
		t.Errorf("the call paths are %s, want %s; the notes are %q", got, want, s.Notes)
	}
	if notes := compare(t, scaling.Strong, jobs).Notes; len(notes) != 1 || !strings.Contains(notes[0], "this is weak scaling") {
		t.Errorf("as strong scaling, the notes are %q", notes)
	}
}

func TestEPOCHAgreesWithPublishedFactors(t *testing.T) {
	dir := testenv.Shared(t, "traces", "public", "paraver", "epoch")
	var traces []string
	for ranks := 1; ranks <= 16; ranks *= 2 {
		traces = append(traces, fmt.Sprintf("%s/epoch_%dproc.prv.gz", dir, ranks))
	}
	s := compare(t, scaling.Strong, analyse(t, traces...))
	file, err := os.ReadFile(dir + "/modelfactors.csv")
	must(t, err)
	published := map[string][]float64{}
	for line := range strings.Lines(string(file)) {
		fields := strings.Split(strings.TrimSpace(line), ";")
		for _, field := range fields[1:] {
			value, err := strconv.ParseFloat(field, 64)
			must(t, err)
			published[fields[0]] = append(published[fields[0]], value)
		}
	}
	expectNear(t, "speed-up", speedups(s), published["Speedup"], 1e-5)
	for name, theirs := range map[string]struct {
		row    string
		points float64
	}{
		scaling.GlobalEfficiency: {"Global efficiency", 0.001}, scaling.ComputationScalability: {"Computation scalability", 0.001},
		metric.ParallelEfficiency: {"Parallel efficiency", 0.001}, metric.LoadBalance: {"Load balance", 0.001},
		metric.CommunicationEfficiency: {"Communication efficiency", 0.001},
		metric.SerialisationEfficiency: {"Serialization efficiency", 1}, metric.TransferEfficiency: {"Transfer efficiency", 1},
		scaling.InstructionScalability: {"Instruction scalability", 0.1}, scaling.IPCScalability: {"IPC scalability", 0.1},
		scaling.FrequencyScalability: {"Frequency scalability", 0.1},
	} {
		var percent []float64
		for _, share := range factor(t, s, name) {
			percent = append(percent, 100*share)
		}
		expectNear(t, name, percent, published[theirs.row], theirs.points)
	}
	for i, r := range s.Runs {
		expectNear(t, "IPC and GHz", []float64{r.IPC, r.Frequency / 1e9}, []float64{published["Average IPC"][i], published["Average frequency (GHz)"][i]}, 0.003)
		expectNear(t, "the share of the published instructions", []float64{r.Instructions / published["#Useful instructions (total)"][i]}, []float64{1}, 0.001)
	}
}

func TestComputationIsSplitOnlyIfAllRunsCounted(t *testing.T) {
	jobs := simulate(t, func(r *sim.Rank, ranks int) { r.Work(solve, trace.Ticks(ranks)*sim.Second) }, 2, 4)
	count := func(job int, cycles, instructions, coverage float64) {
		jobs[job].Summary.UsefulCounts = &result.UsefulCounts{
			Cycles: result.Counted{Count: cycles * coverage, Coverage: coverage}, Instructions: result.Counted{Count: instructions, Coverage: 1},
		}
	}
	count(0, 8e9, 16e9, 1)
	count(1, 24e9, 40e9, 0.5)
	if s := compare(t, scaling.Weak, jobs); s.Counted() || !strings.Contains(strings.Join(s.Notes, " "), "1 job: "+jobs[1].Summary.Job) {
		t.Errorf("half the cycles gave a split, or the notes are %q", s.Notes)
	}
	// The runs work for 4 and 16 s in all, at 2 and 1.5 GHz.
	count(1, 24e9, 40e9, 0.95)
	s := compare(t, scaling.Weak, jobs)
	for name, want := range map[string]float64{
		scaling.ComputationScalability: 0.5, scaling.InstructionScalability: 0.8, scaling.IPCScalability: 5.0 / 6, scaling.FrequencyScalability: 0.75,
	} {
		expectNear(t, name, factor(t, s, name), []float64{1, want}, 1e-4)
	}
	if !strings.Contains(s.Outcome(), "lowest factor is frequency, at 75%") {
		t.Errorf("the outcome is %s", s.Outcome())
	}
}
