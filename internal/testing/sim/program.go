// Package sim simulates MPI and OpenMP programs and writes their traces as OTF2. It knows
// the true waits of a run without analysing its trace, and can run a program
// again with a change made, so it is an oracle for analyses and predictions.
//
// A program is a Go function that every rank runs:
//
//	solve := sim.Function("solve", "solver.c", 88)
//	truth, err := sim.Run(sim.Program{Ranks: 8, Main: func(r *sim.Rank) {
//		for step := range 100 {
//			r.Work(solve, r.Jitter(sim.Millisecond, 0.05, step))
//			r.Allreduce(sim.World, 8)
//		}
//	}}, dir)
//
// Every call path starts with "main", in which MPI_Init and MPI_Finalize surround that function.
package sim

import (
	"math"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/trace"
)

// Units of simulated time. A tick is a nanosecond.
const (
	Microsecond trace.Ticks = 1000
	Millisecond             = 1000 * Microsecond
	Second                  = 1000 * Millisecond
)

// Program is an MPI program and the machine that it runs on.
type Program struct {
	Ranks int
	// Threads is how many each rank has, or 0 for one.
	Threads int
	// ThreadOverhead is what it takes to start a team or a thread, to pass a barrier, to get a lock and to join.
	ThreadOverhead trace.Ticks
	// Main runs once per rank, and perhaps again for the same rank, so it must
	// keep its state in local variables.
	Main func(*Rank)
	Seed uint64
	// Network is DefaultNetwork if nil.
	Network *Network
	// RanksPerNode is 0 to put all ranks on one node.
	RanksPerNode int
	// RanksPerContainer, unless it is 0, has the trace written in SION containers.
	RanksPerContainer int
	// Grid, if set, holds the sizes of a Cartesian topology of all ranks, the last varying fastest.
	Grid []int
	// Masters counts the ranks, from 0 on, that stay when the number of workers is changed.
	Masters int
	// Instrumentation is the work that each function entered and left adds, as measuring does.
	Instrumentation trace.Ticks
	// Culprit is the delay planted in the program, if any.
	Culprit *Culprit
	comms   []namedRanks
}

type namedRanks struct {
	name    string
	members []trace.Rank
	// first is the size of an inter-communicator's first group.
	first int
}

// Comm names a communicator.
type Comm int32

// World holds all ranks.
const World Comm = 0

// AddComm defines a communicator of the given ranks, in that order.
func (p *Program) AddComm(name string, members []int) Comm {
	ranks := make([]trace.Rank, len(members))
	for i, m := range members {
		ranks[i] = trace.Rank(m)
	}
	p.comms = append(p.comms, namedRanks{name: name, members: ranks})
	return Comm(len(p.comms))
}

// Func is a function of a simulated program.
type Func struct{ region otf2write.Region }

// Function declares a function. Programs may share it.
func Function(name, file string, line int) *Func { return &Func{otf2write.Function(name, file, line)} }

// Name is the function's name in the trace.
func (f *Func) Name() string { return f.region.Name }

// Network is the cost of communication.
//
// Every call lasts at least Overhead. A message leaves Overhead after its send
// was entered, and arrives Latency + size/Bandwidth later. Up to EagerLimit bytes,
// its send is complete once it has left. A larger or synchronous message leaves
// Overhead after both its send and its receive were entered, and its send is
// complete when it has arrived. Messages do not slow each other.
//
// A member leaves a collective Overhead + Latency + size/Bandwidth after the last
// of those that it needs has entered, where size is its own.
type Network struct {
	Overhead, Latency trace.Ticks
	// Bandwidth is in bytes a second, or 0 for no limit.
	Bandwidth  float64
	EagerLimit int64
}

// DefaultNetwork is like a cluster's.
var DefaultNetwork = Network{Overhead: 200, Latency: 1500, Bandwidth: 10e9, EagerLimit: 64 << 10}

// delivery is the time from the last call that a transfer needs to its end.
func (n *Network) delivery(bytes int64) trace.Ticks {
	t := n.Overhead + n.Latency
	if n.Bandwidth > 0 {
		t += trace.Ticks(math.Round(float64(bytes) * float64(Second) / n.Bandwidth))
	}
	return t
}

// Culprit is what a diagnosis should find first.
type Culprit struct {
	// Kinds lists the kinds of finding that describe it truly.
	Kinds    []string `json:"kinds"`
	CallPath []string `json:"callpath"`
	Ranks    []int    `json:"ranks"`
	// Fix is a change that removes it.
	Fix job.WhatIf `json:"fix"`
}

// Truth is what happened in a simulation. Times are seconds.
type Truth struct {
	// Trace is the anchor file, if one was written.
	Trace    string `json:"trace,omitempty"`
	Ranks    int    `json:"ranks"`
	Events   int64  `json:"events"`
	Messages int64  `json:"messages"`
	// Runtime runs from the end of MPI_Init to the last entry into MPI_Finalize.
	Runtime float64 `json:"runtime"`
	// Totals holds every metric that adds to total waiting, and three efficiencies, by name.
	Totals map[string]float64 `json:"totals"`
	// BlockCrossing gives, for 2, 4, ... 1,024 equal blocks of consecutive ranks, the
	// share of messages whose ends lie in different blocks.
	BlockCrossing map[int]float64 `json:"block_crossing"`
	Culprit       *Culprit        `json:"culprit,omitempty"`
	// Warning is the kind of the one that the trace deserves, if any.
	Warning string `json:"warning,omitempty"`
}

// Run simulates a program and writes its trace into dir, or nowhere if dir is empty.
func Run(p Program, dir string) (Truth, error) { return RunChanged(p, job.WhatIf{}, dir) }

// RunChanged is Run with changes made, under the same noise.
//
// Speedups scale the work inside a function, and in the teams that it forks. Balance gives each rank's
// k-th visit of a function the mean work of all ranks' k-th visits, where a rank's work is
// the mean of its threads that take part. IdealNetwork leaves calls
// nothing but their waiting. Workers sets the number of ranks to that many beside the Masters.
func RunChanged(p Program, changes job.WhatIf, dir string) (Truth, error) {
	p, err := changed(p, changes)
	if err != nil {
		return Truth{}, err
	}
	balances := map[string]*balance{}
	for _, name := range changes.Balance {
		balances[name] = &balance{work: make([][]visitWork, p.Ranks), visits: map[*Rank]int{}}
	}
	if len(balances) > 0 {
		if _, err := simulate(p, changes.Speedups, balances, ""); err != nil {
			return Truth{}, err
		}
		for _, b := range balances {
			b.average()
		}
	}
	return simulate(p, changes.Speedups, balances, dir)
}
