package conformance

import (
	"slices"
	"testing"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// A workedExample is a run small enough to analyse on paper, with a tick of one second.
type workedExample struct {
	name  string
	ranks func(p *program) [][]trace.Event
	want  map[metric.ID]cells
}

func cellAt(rank int, names ...string) cell { return cell{spell(names...), rank, 0} }

var workedExamples = []workedExample{
	{
		name: "the chain in the manual",
		ranks: func(p *program) [][]trace.Event {
			return [][]trace.Event{
				slices.Concat(p.span("work", 0, 50), p.send(1, 50, 51)),
				slices.Concat(p.span("work", 0, 20), p.receive(0, 20, 52), p.span("pack", 52, 62), p.send(2, 62, 63)),
				slices.Concat(p.span("work", 0, 20), p.span("io", 20, 41), p.receive(1, 41, 64), p.span("io", 64, 70)),
			}
		},
		want: map[metric.ID]cells{
			metric.LateSender:      {cellAt(1, "MPI_Recv"): 30, cellAt(2, "MPI_Recv"): 21},
			metric.CriticalPath:    {cellAt(0, "work"): 50, cellAt(1, "pack"): 10, cellAt(2, "io"): 6, cellAt(1, "MPI_Recv"): 2, cellAt(2, "MPI_Recv"): 2},
			metric.DelayShortTerm:  {cellAt(0, "work"): 30, cellAt(1, "pack"): 5, cellAt(1, "MPI_Recv"): 1},
			metric.DelayLongTerm:   {cellAt(0, "work"): 15},
			metric.WaitIndirect:    {cellAt(2, "MPI_Recv"): 15},
			metric.WaitPropagating: {cellAt(1, "MPI_Recv"): 15},
		},
	},
	{
		// Random programs cannot do this: each of three ranks seems to wait for the next.
		name: "a ring of waits that stop at one tick",
		ranks: func(p *program) [][]trace.Event {
			link := func(from, to int32) []trace.Event {
				return slices.Concat(p.span("work", 0, 10), p.receive(from, 10, 50), p.send(to, 50, 50))
			}
			return [][]trace.Event{
				slices.Concat(link(1, 2), p.send(3, 50, 50)), link(2, 0), link(0, 1),
				slices.Concat(p.span("work", 0, 20), p.receive(0, 20, 51)),
			}
		},
		want: map[metric.ID]cells{
			metric.CriticalPath:     {cellAt(0, "work"): 10, cellAt(0, "MPI_Recv"): 40, cellAt(3, "MPI_Recv"): 1},
			metric.DelayUnexplained: {cellAt(0, "MPI_Recv"): 40 + 30, cellAt(1, "MPI_Recv"): 40, cellAt(2, "MPI_Recv"): 40},
			metric.DelayShortTerm:   {},
			metric.DelayLongTerm:    {},
		},
	},
	{
		name: "nested waits that start at one tick",
		ranks: func(p *program) [][]trace.Event {
			inner := append(p.receive(1, 10, 30), trace.Event{Kind: trace.Receive, Time: 40, Peer: 2})
			return [][]trace.Event{
				slices.Concat(p.span("work", 0, 10), p.span("MPI_Sendrecv", 10, 40, inner...)),
				slices.Concat(p.span("work", 0, 25), p.send(0, 25, 26)),
				slices.Concat(p.span("work", 0, 35), p.send(0, 35, 36)),
			}
		},
		want: map[metric.ID]cells{
			metric.LateSender:   {cellAt(0, "MPI_Sendrecv"): 25, cellAt(0, "MPI_Sendrecv", "MPI_Recv"): 15},
			metric.CriticalPath: {cellAt(1, "work"): 25, cellAt(0, "MPI_Sendrecv", "MPI_Recv"): 5, cellAt(0, "MPI_Sendrecv"): 10},
		},
	},
}

func (p *program) span(name string, from, to trace.Ticks, inside ...trace.Event) []trace.Event {
	id := p.regionID(name)
	return slices.Concat([]trace.Event{{Kind: trace.Enter, Time: from, Region: id}}, inside, []trace.Event{{Kind: trace.Leave, Time: to, Region: id}})
}

func (p *program) send(peer int32, from, to trace.Ticks) []trace.Event {
	return p.span("MPI_Send", from, to, trace.Event{Kind: trace.Send, Time: from, Peer: peer})
}

func (p *program) receive(peer int32, from, to trace.Ticks) []trace.Event {
	return p.span("MPI_Recv", from, to, trace.Event{Kind: trace.Receive, Time: to, Peer: peer})
}

// checkWorkedExamples holds an analysis to the answers found on paper.
func checkWorkedExamples(t *testing.T, analysis func(*testing.T, *program) *outcome) {
	for _, example := range workedExamples {
		t.Run(example.name, func(t *testing.T) {
			p := &program{defs: trace.Definitions{TicksPerSecond: 1, Comms: []trace.Comm{{Name: "world"}}}}
			var everyone []trace.Rank
			for rank, events := range example.ranks(p) {
				p.events = append(p.events, [][]trace.Event{events})
				p.defs.Processes = append(p.defs.Processes, trace.Process{Threads: 1})
				everyone = append(everyone, trace.Rank(rank))
			}
			p.defs.Groups = []trace.Group{trace.NewGroup(everyone)}
			got := analysis(t, p)
			for id, want := range example.want {
				sameCells(t, id.Name(), got.cells[id.Name()], want, nearly)
			}
		})
	}
}

func TestReferenceSolvesWorkedExamples(t *testing.T) {
	checkWorkedExamples(t, func(t *testing.T, p *program) *outcome {
		result, _ := referenceOf(t, open(t, p.write(t)))
		return result
	})
}
