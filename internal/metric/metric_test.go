package metric

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryRowIsComplete(t *testing.T) {
	docs := read(t, "../../docs/metrics.md") + read(t, "../../docs/openmp.md") + read(t, "../../docs/gpu.md")
	palette := read(t, "../view/web/static/palette.css")
	seen := map[any]bool{}
	for _, m := range table {
		for fault, found := range map[string]bool{
			"shares its id or a name":          seen[m.ID] || seen[m.Name] || seen[Cube{Name: m.Cube.Name}],
			"is not described":                 m.Name == "" || m.Title == "" || m.Phrase == "",
			"has no class":                     m.Class&^(Pairwise|Split|TeamsOnly|GPUsOnly|Optional) == 0,
			"has no name in Cube":              m.Cube.Name == "" || m.Cube.Title == "",
			"is not in the docs":               !strings.Contains(docs, "`"+m.Name+"`"),
			"is a wait with no colour":         m.ID.IsWait() && m.Colour == "",
			"has a colour that is not defined": m.Colour != "" && !strings.Contains(palette, "."+m.Colour+" ") && !strings.Contains(palette, "."+m.Colour+","),
			"is a wait in no kind of call":     m.ID.IsWait() && m.Call == AnyCall && !m.ID.IsThreadLoss(),
			"is split but not pairwise":        m.ID.IsSplit() && !m.ID.IsPairwise(),
			"has a parent that does not fit":   m.Parent != None && (!seen[m.Parent] && m.Parent != Time || m.Parent == m.ID || m.Parent.Info().Unit != m.Unit),
			"has a call or Time, but not both": (m.Call != AnyCall) != (m.Parent == Time),
		} {
			if found {
				t.Errorf("metric %d, %q, %s", m.ID, m.Name, fault)
			}
		}
		seen[m.ID], seen[m.Name], seen[Cube{Name: m.Cube.Name}] = true, true, true
	}
}

func TestStoredNumbersStay(t *testing.T) {
	const stored = `time visits bytes_sent bytes_received unmatched_sends unmatched_receives incomplete_collectives clock_violations
		late_sender late_receiver wait_probe wait_barrier wait_nxn wait_alltoallv late_broadcast early_reduce early_scan
		wait_nonblocking_collective wait_finalize late_sender_wrong_order barrier_completion nxn_completion init_completion
		critical_path critical_path_imbalance delay_short_term delay_long_term delay_unexplained
		wait_direct wait_indirect wait_propagating wait_terminal omp_wait_implicit_barrier omp_wait_explicit_barrier
		omp_wait_critical omp_wait_lock omp_idle_threads omp_limited_parallelism omp_overhead omp_imbalance
		pthread_wait_mutex pthread_wait_barrier pthread_idle omp_wait_tasks`
	for number, name := range strings.Fields(stored) {
		if id, _ := ByName(name); id != ID(number) {
			t.Errorf("%s has the number %d, and stored jobs have %d", name, id, number)
		}
	}
}

func TestOnlyRunsWithTeamsHaveTheirMetrics(t *testing.T) {
	for id := range All {
		isIn := func(totals map[string]float64) bool { return slices.Contains(slices.Collect(In(totals)), id) }
		rare := id.Is(Optional) || strings.HasPrefix(id.Name(), "gpu_")
		if isIn(nil) == (strings.HasPrefix(id.Name(), "omp_") || rare) ||
			isIn(map[string]float64{HybridEfficiency: 1}) == rare || !isIn(map[string]float64{HybridEfficiency: 1, id.Name(): 1, GPUCompute.Name(): 1}) {
			t.Errorf("%s is in the wrong runs", id.Name())
		}
	}
}

func TestTracedIsWhatTheCostsCover(t *testing.T) {
	totals := map[string]float64{"late_sender": 3, "omp_wait_lock": 2, "delay_short_term": 2, "delay_unexplained": 1}
	if got := Traced(totals); got != 3 {
		t.Errorf("with costs of 3, %v is traced", got)
	}
	if totals["delay_long_term"] = 2; Traced(totals) != Waiting(totals) {
		t.Errorf("with costs for all waiting, %v is traced", Traced(totals))
	}
}
