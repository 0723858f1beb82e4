package usermetric

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/job"
	"longpole/internal/table/flatmap"
	"longpole/internal/text"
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

// A Binding is a File fitted to a run. It and its meters are for one goroutine.
type Binding struct {
	file  *File
	run   Run
	scope analysis.Scope
	emit  func(Cell)

	bound [quantities][]boundSource
	// byAxis lists each axis's bound in the order of their slots.
	byAxis [maxAxes][]boundSource
	cuts   []boundAxis
	// wanted is nil for all steps of the main loop.
	wanted *job.StepRange

	regionIndex flatmap.Map
	regions     []regionInfo
	counters    []Regions
	// names is the file's, with parts of regions' names completed.
	names []string
}

// A boundSource is a source in a Meter's terms.
type boundSource struct {
	*source
	// number is the source's in the file, and slot its place among the values of a step of the axis.
	number, axis, slot int
	// needs holds the regions that must be open, and mark the source's own name.
	needs, mark Regions
	window      analysis.Scope
}

// A boundAxis is an axis in a Meter's terms.
type boundAxis struct {
	cut
	mark  Regions
	width trace.Ticks
}

type regionInfo struct {
	// opens holds the names that mean the region, and marks those of them that mean no counter.
	opens, marks Regions
	traits       trace.Traits
	parallel     bool
	// sampled is set if entries into the region are no calls.
	sampled bool
}

// Bind prepares to measure the part of a run that is in scope. All its meters pass their cells to emit.
func (f *File) Bind(run Run, scope analysis.Scope, emit func(Cell)) *Binding {
	b := &Binding{file: f, run: run, scope: scope, emit: emit}
	defs := run.Definitions()
	for _, name := range f.names {
		// Check has refused one that is ambiguous.
		if whole, err := text.Complete(name, defs.RegionNames()); err == nil && !slices.ContainsFunc(defs.Counters, func(c trace.Counter) bool { return c.Name == name }) {
			name = whole
		}
		b.names = append(b.names, name)
	}
	for _, a := range f.axes {
		b.cuts = append(b.cuts, boundAxis{a.cut, b.named(a.name), max(1, b.ticks(a.slice))})
	}
	for number, n := range f.sources {
		s := boundSource{source: n.source, number: number, axis: slices.Index(f.axes, n.axis), needs: inPhase, mark: b.named(n.source.name)}
		s.slot = len(b.byAxis[s.axis])
		s.window = analysis.Scope{From: max(scope.From, b.ticks(s.from)), To: min(scope.To, b.ticks(s.to))}
		for _, name := range s.inside {
			s.needs |= b.named(name)
		}
		b.bound[s.quantity], b.byAxis[s.axis] = append(b.bound[s.quantity], s), append(b.byAxis[s.axis], s)
	}
	return b
}

func (b *Binding) ticks(seconds float64) trace.Ticks {
	const most = float64(2 * trace.MaxTicks)
	return trace.Ticks(min(max(math.Round(seconds*float64(b.run.Definitions().TicksPerSecond)), -most), most))
}

func (b *Binding) named(name string) Regions {
	if i := slices.Index(b.file.names, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Outside is the set for the empty call path.
func (b *Binding) Outside() Regions {
	if b.scope.Phase == "" {
		return inPhase
	}
	return 0
}

// Opens is what a region adds to the set of a call path.
func (b *Binding) Opens(region string) (opens Regions) {
	for i, name := range b.names {
		if text.Means(name, region) {
			opens |= 1 << i
		}
	}
	if b.scope.Phase != "" && text.Means(b.scope.Phase, region) {
		opens |= inPhase
	}
	return opens
}

func (b *Binding) region(id trace.RegionID) regionInfo {
	i := b.regionIndex.Get(int64(id))
	if i < 0 {
		region := b.run.Region(id)
		info := regionInfo{opens: b.Opens(region.Name), traits: region.Traits, parallel: region.Construct == trace.Parallel, sampled: region.Sampled}
		info.marks = info.opens &^ inPhase
		for counter := range b.run.Definitions().Counters {
			info.marks &^= b.counter(trace.CounterID(counter))
		}
		i, b.regions = int64(len(b.regions)), append(b.regions, info)
		b.regionIndex.Put(int64(id), i)
	}
	return b.regions[i]
}

func (b *Binding) counter(id trace.CounterID) Regions {
	for int(id) >= len(b.counters) {
		b.counters = append(b.counters, b.named(b.run.Definitions().Counters[len(b.counters)].Name))
	}
	return b.counters[id]
}

// plainValue evaluates a condition on partners.
func (b *Binding) plainValue(n *node, rank, partner trace.Rank) float64 {
	switch {
	case n.kind == constantNode:
		return n.value
	case n.name == rankName:
		return float64(rank)
	case n.name == partnerName:
		return float64(partner)
	case n.name == sizeName:
		return float64(len(b.run.Definitions().Processes))
	}
	var args [3]float64
	for i, arg := range n.args {
		args[i] = b.plainValue(arg, rank, partner)
	}
	return operators[n.name].of(args[0], args[1], args[2])
}
