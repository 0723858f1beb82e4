package usermetric

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Run names what events refer to. A trace.Trace is one. Its counters may grow in number, but not its ranks.
type Run interface {
	Definitions() *trace.Definitions
	Region(trace.RegionID) trace.Region
}

// Cell is a part of one source's value, for one step and rank. It is a row of a table.
// Cells of the same three must keep the order in which they were emitted.
type Cell struct {
	Step   int64
	Rank   trace.Rank
	Source int64
	Value  float64
}

// Regions is a set of the names in a file.
type Regions uint64

// inPhase is in the set of any place that the job's phase admits.
const inPhase Regions = 1 << maxNames

// A Gauge is a File fitted to a run. It and its meters are for one goroutine.
type Gauge struct {
	file  *File
	run   Run
	scope analysis.Scope
	emit  func(Cell)

	sensors [quantities][]sensor
	// byAxis lists each axis's sensors in the order of their slots.
	byAxis [maxAxes][]sensor
	cuts   []cutter

	regionIndex flatmap.Map
	regions     []regionInfo
	counters    []Regions
}

// A sensor is a source in a Meter's terms.
type sensor struct {
	*source
	// number is the source's in the file, and slot its place in a tab of the axis.
	number, axis, slot int
	// needs holds the regions that must be open, and mark the source's own name.
	needs, mark Regions
	window      analysis.Scope
}

// A cutter is an axis in a Meter's terms.
type cutter struct {
	cut
	mark  Regions
	width trace.Ticks
}

type regionInfo struct {
	// opens holds the names that mean the region, and marks those of them that mean no counter.
	opens, marks Regions
	traits       trace.Traits
}

// Gauge prepares to measure the part of a run that is in scope. All its meters pass their cells to emit.
func (f *File) Gauge(run Run, scope analysis.Scope, emit func(Cell)) *Gauge {
	g := &Gauge{file: f, run: run, scope: scope, emit: emit}
	for _, a := range f.axes {
		g.cuts = append(g.cuts, cutter{a.cut, g.named(a.name), max(1, g.ticks(a.slice))})
	}
	for number, n := range f.sources {
		s := sensor{source: n.source, number: number, axis: slices.Index(f.axes, n.axis), needs: inPhase, mark: g.named(n.source.name)}
		s.slot = len(g.byAxis[s.axis])
		s.window = analysis.Scope{From: max(scope.From, g.ticks(s.from)), To: min(scope.To, g.ticks(s.to))}
		for _, name := range s.inside {
			s.needs |= g.named(name)
		}
		g.sensors[s.quantity], g.byAxis[s.axis] = append(g.sensors[s.quantity], s), append(g.byAxis[s.axis], s)
	}
	return g
}

func (g *Gauge) ticks(seconds float64) trace.Ticks {
	const most = float64(2 * trace.MaxTicks)
	return trace.Ticks(min(max(math.Round(seconds*float64(g.run.Definitions().TicksPerSecond)), -most), most))
}

func (g *Gauge) named(name string) Regions {
	if i := slices.Index(g.file.names, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Outside is the set for the empty call path.
func (g *Gauge) Outside() Regions {
	if g.scope.Phase == "" {
		return inPhase
	}
	return 0
}

// Opens is what a region adds to the set of a call path.
func (g *Gauge) Opens(region string) (opens Regions) {
	for i, name := range g.file.names {
		if analysis.Names(name, region) {
			opens |= 1 << i
		}
	}
	if g.scope.Phase != "" && analysis.Names(g.scope.Phase, region) {
		opens |= inPhase
	}
	return opens
}

func (g *Gauge) region(id trace.RegionID) regionInfo {
	i := g.regionIndex.Get(int64(id))
	if i < 0 {
		region := g.run.Region(id)
		info := regionInfo{opens: g.Opens(region.Name), traits: region.Traits}
		info.marks = info.opens &^ inPhase
		for counter := range g.run.Definitions().Counters {
			info.marks &^= g.counter(trace.CounterID(counter))
		}
		i, g.regions = int64(len(g.regions)), append(g.regions, info)
		g.regionIndex.Put(int64(id), i)
	}
	return g.regions[i]
}

func (g *Gauge) counter(id trace.CounterID) Regions {
	for int(id) >= len(g.counters) {
		g.counters = append(g.counters, g.named(g.run.Definitions().Counters[len(g.counters)].Name))
	}
	return g.counters[id]
}

// plainValue evaluates a condition on partners.
func (g *Gauge) plainValue(n *node, rank, partner trace.Rank) float64 {
	switch {
	case n.kind == constantNode:
		return n.value
	case n.name == rankName:
		return float64(rank)
	case n.name == partnerName:
		return float64(partner)
	case n.name == sizeName:
		return float64(len(g.run.Definitions().Processes))
	}
	var args [3]float64
	for i, arg := range n.args {
		args[i] = g.plainValue(arg, rank, partner)
	}
	return operators[n.name].of(args[0], args[1], args[2])
}
