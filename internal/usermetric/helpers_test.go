package usermetric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// A script is a run with hand-made events and spans. A tick is a second.
type script struct {
	defs   trace.Definitions
	events [][]trace.Event
	spans  [][]Span
}

func newScript(ranks int) *script {
	return &script{
		defs:   trace.Definitions{TicksPerSecond: 1, Processes: make([]trace.Process, ranks)},
		events: make([][]trace.Event, ranks), spans: make([][]Span, ranks),
	}
}

func (s *script) Definitions() *trace.Definitions       { return &s.defs }
func (s *script) Region(id trace.RegionID) trace.Region { return s.defs.Regions[id] }

func indexIn[T comparable](list *[]T, item T) int {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
	return slices.Index(*list, item)
}

// A pen writes one rank's events.
type pen struct {
	*script
	rank int
	now  trace.Ticks
}

func (p *pen) add(e trace.Event) {
	e.Time = p.now
	p.events[p.rank] = append(p.events[p.rank], e)
}

// in spends some time in a region, and then does what is inside it.
func (p *pen) in(name string, length int, inside ...func()) {
	region := trace.Region{Name: name, Traits: map[string]trace.Traits{"MPI_Init": trace.Init, "MPI_Finalize": trace.Finalize}[name]}
	if strings.HasPrefix(name, "MPI_") {
		region.Traits |= trace.Communication
	}
	id := trace.RegionID(indexIn(&p.defs.Regions, region))
	p.add(trace.Event{Kind: trace.Enter, Region: id})
	p.now += trace.Ticks(length)
	for _, do := range inside {
		do()
	}
	p.add(trace.Event{Kind: trace.Leave, Region: id})
}

func (p *pen) send(to, bytes int) {
	p.in("MPI_Send", 0, func() { p.add(trace.Event{Kind: trace.Send, Peer: int32(to), Bytes: int64(bytes)}) })
}

func (p *pen) probe(name string, value float64, step int64) {
	p.add(trace.NewSample(0, trace.CounterID(indexIn(&p.defs.Counters, trace.Counter{Name: name, Cumulative: name == "cycles"})), value, step))
}

// solver has six ranks. After 10 s of start-up, time step n, from 1 on, takes 10 s. Rank 2 works
// for 8 s in it, the others for 2n s but at most 8, and all then wait for rank 2 and meet for 2 s.
func solver(steps int) *script {
	s := newScript(6)
	for rank := range 6 {
		p := &pen{script: s, rank: rank}
		p.probe("cycles", 500, trace.NoStep)
		p.in("MPI_Init", 10)
		for n := 1; n <= steps; n++ {
			p.in("time_step", 0, func() { p.solverStep(n) })
		}
		p.in("MPI_Finalize", 5)
	}
	return s
}

func (p *pen) solverStep(n int) {
	work, name := min(2*n, 8), map[int]string{2: "refine_mesh", 5: "update_boundary"}[p.rank]
	if p.rank == 2 {
		work = 8
	}
	p.probe("iteration", 0, int64(100+n))
	p.in("solve", work, func() {
		p.send((p.rank+1)%6, 100*n)
		p.in("solve", 0, func() { p.send(0, 1) })
		p.probe("cycles", float64(500+1000*n), trace.NoStep)
		if p.rank == 2 {
			p.in(name, 0)
		}
	})
	p.send(0, 7)
	p.spans[p.rank] = append(p.spans[p.rank], Span{p.now, p.now + trace.Ticks(8-work), metric.WaitNxN, 2, 0})
	p.in("MPI_Allreduce", 10-work)
	if p.rank == 5 {
		p.in(name, 0)
	}
	p.probe("residual", 1/float64(n), int64(n-1))
}

// evaluate measures the ranks backwards, settling after every few events.
func (s *script) evaluate(f *File, scope analysis.Scope, batch int) result.UserMetrics {
	var cells []Cell
	g := f.Bind(s, scope, func(c Cell) { cells = append(cells, c) })
	for rank, events := range slices.Backward(s.events) {
		m := g.Meter(trace.Rank(rank))
		for _, span := range s.spans[rank] {
			m.Span(span)
		}
		for some := range slices.Chunk(events, batch) {
			m.Events(0, some)
			m.Settle(trace.MaxTicks)
		}
		m.Finish()
	}
	slices.SortStableFunc(cells, func(a, b Cell) int { return cmp.Compare(a.Step, b.Step) })
	return f.Evaluate(&s.defs, map[string]float64{Runtime: 30}, func(visit func(*Cell)) {
		for i := range cells {
			visit(&cells[i])
		}
	})
}

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// outline writes the last alert's cases, or else the last metric by step, by rank or as one value.
func outline(results result.UserMetrics) string {
	var words []string
	if n := len(results.Alerts); n > 0 {
		for _, c := range results.Alerts[n-1].Cases {
			words = append(words, fmt.Sprintf("%d!%.4g", *cmp.Or(c.Step, c.Rank, new(int64)), c.Value))
		}
		return fmt.Sprintf("%s of %d", strings.Join(words, " "), results.Alerts[n-1].Checked)
	}
	m := results.Metrics[len(results.Metrics)-1]
	points, format := m.Steps, "%d:%.4g"
	if m.Per == "" {
		points, format = m.Ranks, "r%d:%.4g"
	}
	for _, p := range points {
		words = append(words, fmt.Sprintf(format, p.First, p.Value))
	}
	if words == nil && m.Value != nil {
		words = []string{fmt.Sprintf("%.4g", *m.Value)}
	}
	return strings.TrimSpace(strings.Join(words, " ") + " " + m.Unit)
}
