// Package metric is the table of what an analysis measures.
package metric

import "iter"

// ID names a metric that has cells.
type ID int64

// None stands for no metric.
const None ID = -1

// The efficiencies, which have a total and no cells.
const (
	LoadBalance             = "load_balance"
	CommunicationEfficiency = "communication_efficiency"
	ParallelEfficiency      = "parallel_efficiency"
	SerialisationEfficiency = "serialisation_efficiency"
	TransferEfficiency      = "transfer_efficiency"
)

// The efficiencies that only a run with teams of threads has.
const (
	HybridEfficiency         = "hybrid_parallel_efficiency"
	ThreadEfficiency         = "omp_parallel_efficiency"
	ThreadSerialEfficiency   = "omp_serial_efficiency"
	ThreadLoadBalance        = "omp_load_balance"
	ThreadOverheadEfficiency = "omp_overhead_efficiency"
)

// Unit is what a metric counts.
type Unit uint8

// The units.
const (
	Seconds Unit = iota
	Occurrences
	Bytes
)

// Class is a set of properties of a metric.
type Class uint16

// The properties.
const (
	// Measured is read straight from the events.
	Measured Class = 1 << iota
	// Fault counts what is wrong with the trace.
	Fault
	// Wait adds up to total waiting.
	Wait
	// Loss adds up to the time that teams of threads lose.
	Loss
	// Cost adds up to the waiting that was traced back to its causes.
	Cost
	// OnPath is time on the critical path.
	OnPath
	// Detail is time that other metrics count already.
	Detail
	// Pairwise marks a wait whose cause is one other call.
	Pairwise
	// Split marks a wait that is divided into direct and indirect, and into propagating and terminal.
	Split
	// TeamsOnly marks a metric that only a run with teams of threads has.
	TeamsOnly
	// GPUsOnly marks a metric that only a run with GPUs has.
	GPUsOnly
	// Optional marks a metric that a run's totals have only if it is above 0.
	Optional
)

// Call is a kind of communication call.
type Call uint8

// The kinds of call.
const (
	AnyCall Call = iota
	PointToPoint
	Barrier
	Collective
	StartOrEnd
	FileAccess
	OneSided
)

// Cube is a metric's name and title in a Cube file. They are Scalasca's where it has the same metric.
type Cube struct{ Name, Title string }

// Info is a row of the table.
type Info struct {
	ID ID
	// Name is the key in JSON and in the store.
	Name  string
	Class Class
	// Parent is the metric that includes this one in every cell, or None.
	Parent ID
	Unit   Unit
	// Call says in which calls a part of Time is spent.
	Call Call
	// Colour is a wait's class in the pages' palette. Waits that are alike share one.
	Colour string
	// Title and Phrase explain the metric to a newcomer.
	Title, Phrase string
	Cube          Cube
}

var byID = func() (rows [Count]Info) {
	for _, row := range table {
		rows[row.ID] = row
	}
	return rows
}()

// Info describes the metric.
func (id ID) Info() Info { return byID[id] }

// Name is the metric's key in JSON and in the store.
func (id ID) Name() string { return byID[id].Name }

// Is reports whether the metric has all the properties. None and unknown numbers have none.
func (id ID) Is(c Class) bool { return uint64(id) < Count && byID[id].Class&c == c }

// IsWait reports whether the metric is one of those that add up to total waiting.
func (id ID) IsWait() bool { return id.Is(Wait) }

// IsSplit reports whether a wait is split into direct and indirect, and into propagating and terminal.
func (id ID) IsSplit() bool { return id.Is(Split) }

// IsPairwise reports whether a wait's cause is one other call.
func (id ID) IsPairwise() bool { return id.Is(Pairwise) }

// IsThreadLoss reports whether the metric is one of those that add up to the time that teams of threads lose.
func (id ID) IsThreadLoss() bool { return id.Is(Loss) }

// Of yields the metrics that have all the properties, in the order in which they are shown.
func Of(c Class) iter.Seq[ID] { return where(func(id ID) bool { return id.Is(c) }) }

// In yields the metrics that a run with these totals has.
func In(totals map[string]float64) iter.Seq[ID] {
	return where(func(id ID) bool { return id.IsIn(totals) })
}

// IsIn reports whether a run with these totals has the metric.
func (id ID) IsIn(totals map[string]float64) bool {
	return (!id.Is(TeamsOnly) || HasTeams(totals)) && (!id.Is(GPUsOnly) || HasGPUs(totals)) && (!id.Is(Optional) || totals[id.Name()] > 0)
}

func where(keep func(ID) bool) iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for i := range table {
			if id := table[i].ID; keep(id) && !yield(id) {
				return
			}
		}
	}
}

// All yields every metric, Common those that every run has, and Waits those that add up to total waiting.
var (
	All    = Of(0)
	Common = In(nil)
	Waits  = Of(Wait)
)

// ByName finds a metric that has cells.
func ByName(name string) (ID, bool) {
	for id := range All {
		if id.Name() == name {
			return id, true
		}
	}
	return None, false
}

// Sum adds up the metrics that have all the properties. Here and below, totals is keyed by name.
func Sum(totals map[string]float64, c Class) (sum float64) {
	for id := range Of(c) {
		sum += totals[id.Name()]
	}
	return sum
}

// Waiting is total waiting.
func Waiting(totals map[string]float64) float64 { return Sum(totals, Wait) }

// ThreadLoss is the time that teams of threads lost.
func ThreadLoss(totals map[string]float64) float64 { return Sum(totals, Loss) }

// ThreadWaiting is what Waiting and ThreadLoss both include.
func ThreadWaiting(totals map[string]float64) float64 { return Sum(totals, Wait|Loss) }

// Traced is the waiting that the delay costs divide among causes. That is all of it, except in
// jobs stored by versions that did not trace ThreadWaiting back.
func Traced(totals map[string]float64) float64 {
	all, threads := Waiting(totals), ThreadWaiting(totals)
	if Sum(totals, Cost) < all-threads/2 {
		return all - threads
	}
	return all
}

// HasTeams reports whether the totals are those of a run with teams of threads.
func HasTeams(totals map[string]float64) bool {
	_, ok := totals[HybridEfficiency]
	return ok
}

// HasGPUs reports whether the totals are those of a run whose GPUs were recorded.
func HasGPUs(totals map[string]float64) bool {
	_, ok := totals[GPUCompute.Name()]
	return ok
}
