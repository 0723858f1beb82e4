package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/trace"
)

// Size says how large a pattern's run is.
type Size struct {
	Ranks int `json:"ranks"`
	// Events is approximate: a run has whole steps, and at least one.
	Events int64  `json:"events"`
	Seed   uint64 `json:"seed"`
}

// Pattern is a common way for ranks to communicate, with noise and a planted delay.
type Pattern struct {
	Name, Description string
	build             func(*Program, Size)
}

// Patterns lists them all.
var Patterns = []Pattern{
	{"halo", "3-D halo exchange with reductions", halo},
	{"wavefront", "wavefront sweeps over a 2-D grid", wavefront},
	{"alltoall", "all-to-all within rows, then within columns", alltoall},
	{"master-worker", "a master hands out tasks, with wildcard receives", masterWorker},
	{"graph", "exchange over an irregular graph whose ranks are numbered at random", graph},
	{"ensemble", "exchange within sub-communicators of interleaved ranks", ensemble},
	{"hybrid", "ring exchange between teams of three OpenMP threads", hybrid},
	{"halo-only", "3-D halo exchange without collectives", haloOnly},
}

// Build returns the program of the named pattern.
func Build(pattern string, size Size) (Program, error) {
	if size.Ranks < 2 || size.Ranks > trace.MaxRanks {
		return Program{}, fmt.Errorf("a pattern has 2 to %d ranks, not %d", trace.MaxRanks, size.Ranks)
	}
	var names []string
	for _, candidate := range Patterns {
		if candidate.Name == pattern {
			p := Program{Ranks: size.Ranks, Seed: size.Seed, RanksPerNode: 32, Instrumentation: 20}
			candidate.build(&p, size)
			return p, nil
		}
		names = append(names, candidate.Name)
	}
	return Program{}, fmt.Errorf("there is no pattern %q: choose from %s", pattern, strings.Join(names, ", "))
}

// noise is the share by which work varies from rank to rank and step to step.
const noise = 0.03

// steps is how many steps of so many events per rank make up the size.
func (s Size) steps(eventsPerStep float64) int {
	return max(1, int(math.Round(float64(s.Events)/float64(s.Ranks)/eventsPerStep)))
}

func (s Size) shuffledRanks() []int { return rand.New(rand.NewPCG(s.Seed, 0)).Perm(s.Ranks) }

// grid factors the number of ranks into sizes that are nearly equal, smallest first.
func (s Size) grid(dimensions int) []int {
	var sizes []int
	for rest := s.Ranks; dimensions > 0; dimensions-- {
		size := int(math.Round(math.Pow(float64(rest), 1/float64(dimensions))))
		for rest%size != 0 {
			size--
		}
		sizes, rest = append(sizes, size), rest/size
	}
	slices.Sort(sizes)
	return sizes
}

// imbalance is a function that always takes longer on some ranks.
type imbalance struct {
	function     *Func
	usual, extra trace.Ticks
	// slow ascends.
	slow []int
}

// plant makes the imbalance the program's culprit, as called from main through the callers.
func (im imbalance) plant(p *Program, callers ...*Func) {
	p.Culprit = &Culprit{
		Kinds:    []string{"load-imbalance"},
		CallPath: names(slices.Concat([]*Func{mainFunction}, callers, []*Func{im.function})...),
		Ranks:    im.slow,
		Fix:      job.WhatIf{Balance: []string{im.function.Name()}},
	}
}

func names(functions ...*Func) (all []string) {
	for _, f := range functions {
		all = append(all, f.Name())
	}
	return all
}

func (im imbalance) work(r *Rank, step int) {
	d := im.usual
	if _, isSlow := slices.BinarySearch(im.slow, r.ID()); isSlow {
		d += im.extra
	}
	r.Work(im.function, r.Jitter(d, noise, step, im.function.region.Line))
}

// every lists the numbers from first up to limit, a stride apart.
func every(first, stride, limit int) []int {
	var numbers []int
	for n := first; n < limit; n += stride {
		numbers = append(numbers, n)
	}
	return numbers
}
