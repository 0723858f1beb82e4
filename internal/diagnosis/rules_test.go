package diagnosis_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"longpole/internal/diagnosis"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/findings.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Kinds\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([^|]+)` \\|").FindAllStringSubmatch(section, -1) {
		documented = append(documented, strings.Split(row[1], "`, `")...)
	}
	if slices.Sort(documented); !slices.Equal(documented, diagnosis.Kinds()) {
		t.Errorf("the docs have %v, and the rules %v", documented, diagnosis.Kinds())
	}
}

// onPaper writes a trace whose ticks are seconds.
func onPaper(t *testing.T, ranks, threads int, write func(a *otf2write.Archive)) string {
	t.Helper()
	a, err := otf2write.Create(t.TempDir(), otf2write.Options{TicksPerSecond: 1, Processes: slices.Repeat([]trace.Process{{Threads: threads}}, ranks)})
	must(t, err)
	a.AddWorld()
	write(a)
	must(t, a.Close())
	return a.Anchor()
}

func visit(out *otf2write.Stream, region trace.RegionID, from, to trace.Ticks) {
	out.Write(&trace.Event{Time: from, Kind: trace.Enter, Region: region})
	out.Write(&trace.Event{Time: to, Kind: trace.Leave, Region: region})
}

// hung ends with both ranks in a receive.
func hung(a *otf2write.Archive) {
	start, receive := a.AddRegion(otf2write.Call("MPI_Init")), a.AddRegion(otf2write.Call("MPI_Recv"))
	for rank := range trace.Rank(2) {
		out := a.Stream(rank, 0)
		visit(out, start, 0, 1)
		out.Write(&trace.Event{Time: 2, Kind: trace.Enter, Region: receive})
		out.Write(&trace.Event{Time: 100, Kind: trace.Enter, Region: receive})
	}
}

// unevenTeam has a serial section, and then gives one of two threads more work.
func unevenTeam(a *otf2write.Archive) {
	construct := func(name string, role otf2write.Role) trace.RegionID {
		region := otf2write.Function(name, "team.c", 1)
		region.Paradigm, region.Role = otf2write.OpenMP, role
		return a.AddRegion(region)
	}
	parallel, barrier, team := construct("parallel", otf2write.RoleParallel), construct("barrier", otf2write.RoleImplicitBarrier), a.AddTeam(0, 0, 1)
	for thread, done := range []trace.Ticks{200, 120} {
		out := a.Stream(0, thread)
		if thread == 0 {
			visit(out, a.AddRegion(otf2write.Function("assemble", "team.c", 9)), 0, 100)
			out.Write(&trace.Event{Time: 100, Kind: trace.Fork})
		}
		out.Write(&trace.Event{Time: 100, Kind: trace.TeamBegin, Request: team})
		out.Write(&trace.Event{Time: 100, Kind: trace.Enter, Region: parallel})
		visit(out, barrier, done, 200)
		out.Write(&trace.Event{Time: 200, Kind: trace.Leave, Region: parallel})
		out.Write(&trace.Event{Time: 200, Kind: trace.TeamEnd, Request: team})
		if thread == 0 {
			out.Write(&trace.Event{Time: 200, Kind: trace.Join})
		}
	}
}

// examples has a trace for every kind of finding, and those in which rules compete.
func examples(t *testing.T) map[string]string {
	traces := map[string]string{"hung": onPaper(t, 2, 1, hung), "team": onPaper(t, 1, 2, unevenTeam)}
	recordings, err := filepath.Glob("testdata/recordings/*.tar.zst")
	must(t, err)
	for _, path := range recordings {
		traces[filepath.Base(path)] = path
	}
	for name, c := range lookalikes {
		traces[name] = record(t, c.program)
	}
	for name, c := range withFiles {
		traces[name] = record(t, c.program)
	}
	for _, pattern := range sim.Patterns {
		p, err := sim.Build(pattern.Name, sim.Size{Ranks: 8, Events: 4000, Seed: 1})
		must(t, err)
		traces[pattern.Name] = record(t, p)
	}
	traces["lock"] = record(t, inTeams(func(r *sim.Rank, i int) { r.Critical(critical, func() { work(r, smooth, 4*ms, i) }) }))
	slowNode := reducing(8, 5, func(r *sim.Rank, i int) { work(r, relax, pick(r.ID() < 2, 6*ms, 4*ms), i) })
	slowNode.RanksPerNode = 2
	traces["slow node"] = record(t, slowNode)
	traces["transfers"] = record(t, steps(4, 5, func(r *sim.Rank, _ int) { swap(r, 8<<20, ring(r)...) }))
	traces["slow polling"] = onPaper(t, 2, 1, oversleeps)
	for _, c := range trainings {
		traces["GPUs, "+c.kind], _ = training(t, c.slow)
	}
	traces["groups"] = record(t, twoModels(8, 4))
	return traces
}

func TestEveryKindIsFoundInAnyOrderOfTheRules(t *testing.T) {
	found, seed := map[string]bool{}, uint64(0)
	traces := examples(t)
	for _, name := range slices.Sorted(maps.Keys(traces)) {
		diagnose := func(t *testing.T) []any {
			s := run(t, job.Request{Trace: traces[name], Shards: 1})
			for _, f := range s.Findings {
				found[f.Kind] = true
			}
			return []any{s.Findings, s.Verdict, s.Caveats, s.NearCritical, s.Totals}
		}
		want := diagnose(t)
		seed++
		for _, seed := range []uint64{0, seed}[:1+seed%2] {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				if diagnosis.Shuffle(t, seed); seed == 0 {
					diagnosis.CheckRules(t)
				}
				if got := diagnose(t); !reflect.DeepEqual(got, want) {
					t.Errorf("got %+v, want %+v", got, want)
				}
			})
		}
	}
	if kinds := slices.Sorted(maps.Keys(found)); !slices.Equal(kinds, diagnosis.Kinds()) {
		t.Errorf("the examples give %v, and the rules have %v", kinds, diagnosis.Kinds())
	}
}

func TestAnyNumberOfScenariosButNoneThatCannotGain(t *testing.T) {
	// A hundred shares, of which the last two remove under 2%, and the first again.
	keeps := make([]float64, 101)
	for i := range 100 {
		keeps[i] = (float64(i) + 0.5) / 100
	}
	keeps[100] = keeps[0]
	gains := diagnosis.ProposeScalings(t, keeps)
	analyse(t, reducing(2, 10, func(r *sim.Rank, _ int) { r.Work(relax, 10*ms) }))
	for i, keep := range keeps {
		if gain, replayed := gains[i]; replayed != (keep < 0.98) {
			t.Errorf("keeping %g was replayed: %v", keep, replayed)
		} else if replayed {
			near(t, fmt.Sprint("the gain of keeping ", keep), gain, 0.1*(1-keep), 0.005)
		}
	}
}

func TestARunWithNothingToReplaySkipsThoseStages(t *testing.T) {
	s := analyse(t, steps(2, 1, func(r *sim.Rank, _ int) {
		for i := range 50 {
			r.Work(flat[i], ms)
		}
	}))
	if slices.ContainsFunc(s.Stages, func(c result.StageCost) bool {
		return slices.Contains([]string{"survey", "compile", "replay"}, c.Stage)
	}) {
		t.Errorf("the stages are %v", s.Stages)
	}
	near(t, "transfer efficiency", s.Totals["transfer_efficiency"], 1, 0)
}

var flat = func() (functions []*sim.Func) {
	for i := range 50 {
		functions = append(functions, sim.Function(fmt.Sprint("part", i), "flat.c", 1))
	}
	return functions
}()

// A PVM run has tasks for ranks and jobs for tasks, so no phrase with such a word may bypass say and sayf.
func TestPhrasesAreSaidInTheRunsWords(t *testing.T) {
	files, err := filepath.Glob("*.go")
	must(t, err)
	word := regexp.MustCompile(`(?i)[" ](ranks?|tasks?|MPI)[" .,:']`)
	for _, name := range files {
		// The names of rules are never shown, and the coordinator words the shape.
		if strings.HasSuffix(name, "_test.go") || name == "rules.go" || name == "shape.go" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		must(t, err)
		said := map[ast.Node]bool{}
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.CallExpr:
				if f, ok := n.Fun.(*ast.SelectorExpr); ok && (f.Sel.Name == "say" || f.Sel.Name == "sayf") {
					said[n.Args[0]] = true
				}
			case *ast.BasicLit:
				if word.MatchString(n.Value) && !said[n] {
					t.Errorf("%s has %s", name, n.Value)
				}
			}
			return true
		})
	}
}
