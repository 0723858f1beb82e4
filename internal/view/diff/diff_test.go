package diff

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// profile builds a run from seconds by call path, written "a/b". MPI calls wait, and the rest is on the critical path.
func profile(ranks int, seconds map[string]float64, findings ...result.Finding) *Profile {
	p := &Profile{
		Summary: &result.Summary{Job: "job", Trace: "/runs/heat/traces.otf2", Ranks: ranks, Totals: map[string]float64{}, Findings: findings},
		Tree:    result.NewCallTree(),
		Totals:  map[metric.ID][]result.Total{},
	}
	for _, path := range slices.Sorted(maps.Keys(seconds)) {
		node := 0
		for name := range strings.SplitSeq(path, "/") {
			callee := result.CallPath{Parent: node, Region: &trace.Region{Name: name}}
			same := func(c result.CallPath) bool { return c.Parent == callee.Parent && c.Name == name }
			if node = slices.IndexFunc(p.Tree, same); node < 0 {
				node, p.Tree = len(p.Tree), append(p.Tree, callee)
			}
		}
		id := metric.CriticalPath
		if strings.Contains(path, "MPI_") {
			id = metric.LateSender
		}
		p.Totals[id] = append(p.Totals[id], result.Total{Path: int64(node), Sum: seconds[path]})
		p.Summary.Totals[id.Name()] += seconds[path]
	}
	p.Summary.Runtime = p.Summary.Totals[metric.CriticalPath.Name()]
	return p
}

// compare gives each run a job of its own. The first half are A's.
func compare(t *testing.T, runs ...*Profile) *Diff {
	t.Helper()
	for i, run := range runs {
		run.Summary.Job = fmt.Sprint("job", i)
	}
	d, err := Compare(runs[:(len(runs)+1)/2], runs[(len(runs)+1)/2:])
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func finding(kind, path string, gain float64, ranks ...int) result.Finding {
	names := strings.Split(path, "/")
	return result.Finding{Kind: kind, Title: kind + " in " + names[len(names)-1], Place: result.Place{CallPath: names}, Gain: gain, Ranks: ranks}
}

func TestCallPathsMatchWhateverTheExecutable(t *testing.T) {
	for _, roots := range [][2]string{
		{"v1/main/", "v1/main/"}, {"v1/main/", "v2/main/"}, {"v1/main/", "main/"}, {"main/", "v2/main/"}, {"", ""}, {"v1/", ""},
	} {
		a := profile(4, map[string]float64{roots[0] + "solve": 4, roots[0] + "io": 1}, finding("k", roots[0]+"solve", 1))
		b := profile(4, map[string]float64{roots[1] + "solve": 1, roots[1] + "io": 2}, finding("k", roots[1]+"solve", 1))
		d := compare(t, a, b)
		if len(d.CriticalPath) != 2 || d.CriticalPath[0].Pair != (Pair{A: 4, B: 1, Change: -3}) || d.CriticalPath[1].Pair != (Pair{A: 1, B: 2, Change: 1}) {
			t.Errorf("under %q the path changed by %+v", roots, d.CriticalPath)
		}
		if len(d.Findings) != 1 || d.Findings[0].Status != statusUnchanged {
			t.Errorf("under %q the findings changed by %+v", roots, d.Findings)
		}
	}
}

func TestTheSameRegionUnderAnotherCallerIsAnotherPath(t *testing.T) {
	d := compare(t, profile(1, map[string]float64{"main/a/pack": 1}), profile(1, map[string]float64{"main/b/pack": 1}))
	if len(d.CriticalPath) != 2 {
		t.Errorf("got %+v, want one path gone and one new", d.CriticalPath)
	}
}

func TestWaitingIsPerRecordedRank(t *testing.T) {
	whole, partial := profile(2, map[string]float64{"work": 1, "MPI_Recv": 4}), profile(4, map[string]float64{"work": 1, "MPI_Recv": 4})
	partial.Summary.Unrecorded = []int{1, 3}
	if got := compare(t, whole, partial).Waiting; got.A != 2 || got.B != 2 {
		t.Errorf("the waiting per rank is %+v", got)
	}
}

func TestRender(t *testing.T) {
	a := profile(4, map[string]float64{"v1/main/solve": 8, "v1/main/io": 2, "v1/main/MPI_Recv": 8},
		finding("load-imbalance", "v1/main/solve", 4, 2), finding("serialization", "v1/main/io", 1, 0), finding("needless-barrier", "v1/main", 0.5))
	b := profile(16, map[string]float64{"v2/main/solve": 3, "v2/main/io": 2, "v2/main/MPI_Recv": 16},
		finding("serialization", "v2/main/io", 1.05, 0), finding("load-imbalance", "v2/main/solve", 0.5, 9), finding("small-messages", "v2/main", 0.2))
	a.Summary.Totals[metric.ParallelEfficiency], b.Summary.Totals[metric.ParallelEfficiency] = 0.8, 0.75
	b.Summary.Request.Phase, b.Summary.Findings[2].UpperBound = "solve", true
	const want = `A: heat, 4 ranks, job job0
B: heat, 16 ranks, job job1, inside solve
Note: The jobs cover different parts of their runs (A: the whole run; B: inside solve), so their
      times may not be comparable.
Note: The runs differ in size (A: 4 ranks; B: 16 ranks). Waiting is compared per rank.
Note: With one run a side, the spread from run to run is unknown, and a small change may be chance.
      Compare several runs a side to tell.

The run times cannot be compared: the jobs cover different parts of their runs (A: the whole run; B:
inside solve)
                         A       B       change
  run time          10.0 s  5.00 s      -5.00 s
  efficiency           80%     75%  -5.0 points
  waiting per rank  2.00 s  1.00 s      -1.00 s
    late sender     2.00 s  1.00 s      -1.00 s

Where waiting changed, as a mean per rank
       A       B   change
  2.00 s  1.00 s  -1.00 s  late sender  MPI_Recv

Where the critical path changed
       A       B   change
  8.00 s  3.00 s  -5.00 s  solve

Findings
  unchanged  serialization in io. A fix would save 21% (1.05 s).
  changed    load-imbalance in solve. A fix would save 10% (500 ms), against 40% (4.00 s) in A,
             where it was on rank 2.
  new        small-messages in main. A fix would save at most 4.0% (200 ms).
  gone       needless-barrier in main. A fix would have saved 5.0% (500 ms).
`
	if got := compare(t, a, b).Render(text.Style{}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestSlowerByMoreThan(t *testing.T) {
	for _, c := range []struct {
		a, b, limit float64
		want        bool
	}{{1, 1.05, 0.05, false}, {1, 1.0501, 0.05, true}, {2, 1, 0.05, false}, {1, 1, 0, false}, {0, 1, 0.05, true}, {0, 0, 0, false}} {
		if got := (&Diff{Runtime: pair([]float64{c.a}, []float64{c.b})}).SlowerByMoreThan(c.limit); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestTheGateCountsStartUpThatBothJobsHave(t *testing.T) {
	run := func(seconds float64, startUp, shutDown *float64) *Profile {
		p := profile(1, map[string]float64{"main": seconds})
		p.Summary.StartUp, p.Summary.ShutDown = startUp, shutDown
		return p
	}
	none, long := new(0.0), new(3.0)
	for name, c := range map[string]struct {
		a, b  *Profile
		fails bool
	}{
		"start-up grows":            {run(1, none, none), run(1, long, none), true},
		"shut-down grows":           {run(1, nil, none), run(1, long, long), true},
		"only B has them":           {run(1, nil, nil), run(1, long, long), false},
		"they stay":                 {run(1, long, long), run(1, long, long), false},
		"the run grows behind them": {run(1, long, long), run(2, long, long), true},
	} {
		if d := compare(t, c.a, c.b); d.SlowerByMoreThan(0.5) != c.fails {
			t.Errorf("%s: %s", name, d.Outcome())
		}
	}
}
