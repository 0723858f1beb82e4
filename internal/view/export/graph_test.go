package export

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
)

// checkGraph makes sure that the graph has all the path's time, and that the path leaves each node as often as it comes.
func checkGraph(t *testing.T, j Job, o Options) *drawing {
	t.Helper()
	g, err := newGraph(t.Context(), j, o)
	check(t, err)
	d := g.draw(o.NearCritical)
	var sum float64
	balance := make([]int64, len(d.nodes))
	for _, e := range d.edges {
		sum += e.seconds
		balance[e.from] -= e.count
		balance[e.to] += e.count
	}
	whole := j.Summary.Request.Window == nil && j.Summary.Request.Phase == ""
	for _, n := range d.nodes {
		if sum += n.seconds; n.first {
			balance[n.id]++
		}
		if n.last {
			balance[n.id]--
		}
		if whole && balance[n.id] != 0 {
			t.Errorf("%q is entered %d times more than left", n.lines, balance[n.id])
		}
	}
	if want := j.Summary.Totals["critical_path"]; !near(sum, want, 0) {
		t.Errorf("the graph holds %v s, want %v", sum, want)
	}
	return d
}

// relay passes a token from rank 0 to the last, and then has all meet.
func relay(ranks, rounds int) sim.Program {
	work := sim.Function("work", "relay.c", 7)
	return sim.Program{Ranks: ranks, Main: func(r *sim.Rank) {
		for range rounds {
			if r.ID() > 0 {
				r.Recv(sim.Message{Peer: r.ID() - 1})
			}
			r.Work(work, sim.Millisecond)
			if r.ID() < ranks-1 {
				r.Send(sim.Message{Peer: r.ID() + 1, Bytes: 8})
			}
			r.Barrier(sim.World)
		}
	}}
}

type loadedEdge struct {
	From, To, Kind, Metric, CallPath, Location string
	Count                                      int
	Seconds, Waited, Gain                      float64
}

func loadInNetworkX(t *testing.T, path string) (edges []loadedEdge) {
	t.Helper()
	check(t, json.Unmarshal(runPython(t, "networkx", `
import json, sys, networkx
g = networkx.read_gml(sys.argv[1])
name = lambda n: "%s@%d" % (g.nodes[n]["callpath"].split(" > ")[-1], g.nodes[n]["rank"])
json.dump([dict(e, From=name(a), To=name(b)) for a, b, e in g.edges(data=True)], sys.stdout)`, path), &edges))
	return edges
}

func TestLoopIsFoldedInNetworkX(t *testing.T) {
	j := analysed(t, job.Request{Trace: simulate(t, relay(3, 10)), Shards: 3})
	edges := loadInNetworkX(t, saved(t, j, "gml"))
	for _, want := range []loadedEdge{
		{From: "MPI_Barrier@0", To: "MPI_Send@0", Kind: "computation", CallPath: "main > work", Location: "relay.c:7", Count: 9, Seconds: 0.009},
		{From: "MPI_Send@0", To: "MPI_Recv@1", Kind: "message", Metric: "late_sender", Count: 10, Waited: 0.01},
		{From: "MPI_Recv@1", To: "MPI_Send@1", Kind: "computation", CallPath: "main > work", Location: "relay.c:7", Count: 10, Seconds: 0.01},
		{From: "MPI_Send@1", To: "MPI_Recv@2", Kind: "message", Metric: "late_sender", Count: 10, Waited: 0.02},
		{From: "MPI_Barrier@2", To: "MPI_Barrier@0", Kind: "collective", Metric: "wait_barrier", Count: 10, Waited: 0.02},
	} {
		// The network's few microseconds come on top.
		if !slices.ContainsFunc(edges, func(e loadedEdge) bool {
			timed := near(e.Seconds, want.Seconds, 2e-4) && near(e.Waited, want.Waited, 2e-4)
			e.Seconds, e.Waited = want.Seconds, want.Waited
			return timed && e == want
		}) {
			t.Errorf("no edge %+v among %+v", want, edges)
		}
	}
}

func TestOddNamesInGraphs(t *testing.T) {
	const name = `a\N "b" &amp; <c> 计\`
	odd := sim.Function(name+"\n\xff", `"x".c`, 1)
	j := analysed(t, job.Request{Trace: simulate(t, sim.Program{Ranks: 2, Main: func(r *sim.Rank) { r.Work(odd, sim.Millisecond) }})})
	want := text.Safe(name + "\n\xff")
	if edges := loadInNetworkX(t, saved(t, j, "gml")); !slices.ContainsFunc(edges, func(e loadedEdge) bool { return e.CallPath == "main > "+want }) {
		t.Errorf("networkx read %+v", edges)
	}
	if drawn := drawnByGraphviz(t, j, "dot"); !strings.Contains(drawn, want+` 1.00 ms, "x".c:1`) {
		t.Errorf("Graphviz drew %s", drawn)
	}
	shared := analysed(t, job.Request{Trace: oddNames(t)})
	if drawn := drawnByGraphviz(t, shared, "dot"); !strings.Contains(drawn, "<script>alert('advect')</script>") {
		t.Errorf("Graphviz drew %s", drawn)
	}
	loadInNetworkX(t, saved(t, shared, "gml"))
}

func drawnByGraphviz(t *testing.T, j Job, request string) string {
	t.Helper()
	svg, warnings := runTool(t, "dot", "-Tsvg", saved(t, j, request))
	if warnings != "" {
		t.Errorf("Graphviz warns: %s", warnings)
	}
	var words strings.Builder
	decoder := xml.NewDecoder(bytes.NewReader(svg))
	for token, err := decoder.Token(); token != nil; token, err = decoder.Token() {
		check(t, err)
		if characters, ok := token.(xml.CharData); ok {
			words.Write(characters)
		}
	}
	return strings.ReplaceAll(words.String(), "\u00a0", " ")
}

func TestFoldingKeepsAllTime(t *testing.T) {
	dir := simulate(t, relay(200, 2))
	j := analysed(t, job.Request{Trace: dir, Shards: 7})
	for nodes, least := range map[int]int{2: 2, 3: 3, 40: 4, 1000: 400} {
		if d := checkGraph(t, j, Options{Nodes: nodes}); len(d.nodes) > nodes || len(d.nodes) < least {
			t.Errorf("%d nodes, want %d to %d", len(d.nodes), least, nodes)
		}
	}
	if one := analysed(t, job.Request{Trace: dir, Shards: 1}); !bytes.Equal(written(t, one, "gml?nodes=1000"), written(t, j, "gml?nodes=1000")) {
		t.Error("the graph depends on the shards")
	}
}

func TestGraphsOfRecordedRuns(t *testing.T) {
	for _, name := range []string{"zoo-8", "npb-lu-16-skewed", "lulesh-27"} {
		j := analysed(t, job.Request{Trace: testenv.Shared(t, "traces", "recorded", name)})
		checkGraph(t, j, Options{})
		checkGraph(t, j, Options{Nodes: maxNodes})
	}
	checkGraph(t, analysed(t, job.Request{Trace: example(t), Phase: "relay_boundary"}), Options{})
	checkGraph(t, analysed(t, job.Request{Trace: example(t), Window: &job.Window{From: 1, To: 2.5}}), Options{})
}

func TestNearCriticalEdgesOnRequest(t *testing.T) {
	j := analysed(t, job.Request{Trace: example(t)})
	place := func(last string) result.Place {
		return result.Place{CallPath: []string{"hidden-cause", "main", "time_step", last}}
	}
	j.Summary.NearCritical = []result.GainCurve{{
		Place: place("refine_mesh"), Points: []result.GainPoint{{Removed: 0.5, Gain: 1}, {Removed: 1, Gain: 1.25}},
		TakesOver: &result.Hotspot{Place: place("compute_interior"), Ranks: []int{0}},
	}}
	if strings.Contains(drawnByGraphviz(t, j, "dot"), "takes over") {
		t.Error("a near-critical edge was not asked for")
	}
	edges := checkGraph(t, j, Options{NearCritical: true}).edges
	rival := edges[len(edges)-1]
	beside := func(e drawnEdge) bool { return e.from == rival.from && e.to == rival.to && e.seconds > 4 }
	if rival.gain != 1.25 || !slices.ContainsFunc(edges, beside) {
		t.Errorf("got %+v", rival)
	}
	if drawn := drawnByGraphviz(t, j, "dot?near-critical=true"); !strings.Contains(drawn, "compute_interior takes over on rank 0") {
		t.Errorf("Graphviz drew %s", drawn)
	}
}
