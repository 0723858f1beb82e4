package groundtruth

import (
	"reflect"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

// exact allows for the simulator's rounding of each piece of work to a nanosecond.
const exact = 1e-5

type simulatedCase struct {
	name    string
	changes job.WhatIf
	// tolerance is exact unless the trace lacks something that the prediction would need.
	tolerance float64
}

func equalsSecondSimulation(t *testing.T, p sim.Program, cases ...simulatedCase) {
	t.Helper()
	measured, err := sim.Run(p, t.TempDir())
	must(t, err)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			changed, err := sim.RunChanged(p, c.changes, "")
			must(t, err)
			if change := changed.Runtime/measured.Runtime - 1; change*change < 100*c.tolerance*c.tolerance {
				t.Errorf("the run time changes by only %.2g, so the case proves nothing", change)
			}
			near(t, "the prediction", predict(t, measured.Trace, c.changes).Predicted, changed.Runtime, c.tolerance)
		})
	}
}

func TestPatternsEqualSecondSimulation(t *testing.T) {
	for _, c := range []struct {
		pattern, common string
		// bandwidth is the tolerance for a lower one. Messages of one size do not tell latency from bandwidth.
		bandwidth float64
	}{
		{"halo", "stencil", 1e-3}, {"wavefront", "solve_plane", 1e-3}, {"alltoall", "fft_y", 1e-3},
		{"graph", "assemble", exact}, {"ensemble", "dynamics", 1e-3}, {"hybrid", "pair_forces", 1e-3},
	} {
		t.Run(c.pattern, func(t *testing.T) {
			p, err := sim.Build(c.pattern, sim.Size{Ranks: 12, Events: 12_000, Seed: 1})
			must(t, err)
			outer, culprit := p.Culprit.CallPath[1], p.Culprit.CallPath[len(p.Culprit.CallPath)-1]
			equalsSecondSimulation(t, p,
				simulatedCase{"culprit faster", speedups(faster(culprit, 8)), exact},
				simulatedCase{"nested, repeated and slower", speedups(faster(outer, 1.5), faster(c.common, 0.25, 1, 2, 7, 7), faster(c.common, 1.25, 2, 9)), exact},
				simulatedCase{"balanced", p.Culprit.Fix, exact},
				simulatedCase{"ideal network", job.WhatIf{IdealNetwork: true}, exact},
				simulatedCase{"latency", job.WhatIf{Latency: 700e-6}, exact},
				simulatedCase{"bandwidth", job.WhatIf{Bandwidth: 20e6}, c.bandwidth},
			)
		})
	}
}

var (
	step    = sim.Function("step", "main.c", 10)
	produce = sim.Function("produce", "main.c", 20)
	consume = sim.Function("consume", "main.c", 30)
)

// mixed uses every kind of call that the simulator has, with work that makes either side late in turn.
func mixed(r *sim.Rank) {
	left, right := (r.ID()+r.Size()-1)%r.Size(), (r.ID()+1)%r.Size()
	for i := range 12 {
		work := func(f *sim.Func, key int) { r.Work(f, r.Jitter(400*sim.Microsecond, 0.9, i, key)) }
		r.Enter(step)
		for key, send := range []func(){
			func() { r.Send(sim.Message{Peer: right, Bytes: 1 << 20}) },
			func() { r.Ssend(sim.Message{Peer: right, Bytes: 64}) },
			func() { r.Send(sim.Message{Peer: right, Bytes: 4 << 10}) },
			func() { r.Send(sim.Message{Peer: right, Bytes: 0}) },
		} {
			if r.ID()%2 == key%2 {
				work(produce, key)
				send()
			} else {
				work(consume, key)
				r.Recv(sim.Message{Peer: left})
			}
		}
		r.Bcast(sim.World, i%r.Size(), 32<<10)
		r.Irecv(sim.Message{Peer: right, Tag: 1})
		work(produce, 4)
		r.Isend(sim.Message{Peer: left, Tag: 1, Bytes: 512 << 10})
		work(consume, 4)
		r.Waitall()
		r.Reduce(sim.World, 0, 2<<10)
		r.Leave()
	}
}

func TestEveryKindOfCallEqualsSecondSimulation(t *testing.T) {
	equalsSecondSimulation(t, sim.Program{Ranks: 6, Main: mixed, Seed: 3},
		simulatedCase{"senders faster", speedups(faster("produce", 10)), exact},
		simulatedCase{"receivers slower", speedups(faster("consume", 0.3, 1, 3)), exact},
		simulatedCase{"balanced", balance("produce", "consume"), exact},
		simulatedCase{"balanced twice", balance("consume", "consume"), exact},
		simulatedCase{"faster, then balanced", job.WhatIf{Speedups: []job.Speedup{faster("produce", 4, 0, 2)}, Balance: []string{"produce"}}, exact},
		simulatedCase{"ideal network", job.WhatIf{IdealNetwork: true}, exact},
		simulatedCase{"ideal network but for latency", job.WhatIf{IdealNetwork: true, Latency: 1e-4}, exact},
		simulatedCase{"more latency", job.WhatIf{Latency: 1e-3}, exact},
		simulatedCase{"less latency", job.WhatIf{Latency: -1e-6}, exact},
		simulatedCase{"more bandwidth", job.WhatIf{Bandwidth: 100e9}, exact},
		simulatedCase{"less bandwidth", job.WhatIf{Bandwidth: 1e9}, exact},
	)
}

// Every call here holds a whole transfer, which must not be taken for the overhead of a call.
func TestRendezvousAloneEqualsSecondSimulation(t *testing.T) {
	pipeline := func(r *sim.Rank) {
		for i := range 20 {
			bytes := int64(1+3*(i%2)) << 20
			if r.ID() > 0 {
				r.Recv(sim.Message{Peer: r.ID() - 1})
			}
			r.Work(produce, r.Jitter(sim.Millisecond, 0.8, i))
			if r.ID() < r.Size()-1 {
				r.Send(sim.Message{Peer: r.ID() + 1, Bytes: bytes})
			}
		}
	}
	equalsSecondSimulation(t, sim.Program{Ranks: 4, Main: pipeline},
		simulatedCase{"last stage slower", speedups(faster("produce", 0.5, 3, 3)), exact},
		simulatedCase{"more bandwidth", job.WhatIf{Bandwidth: 1e12}, exact},
	)
}

// The sender gets thousands of messages ahead, which a replay holds back without changing the outcome.
func TestRunningAheadEqualsSecondSimulation(t *testing.T) {
	stream := func(r *sim.Rank) {
		for i := range 3000 {
			if r.ID() == 0 {
				r.Work(produce, r.Jitter(10*sim.Microsecond, 0.5, i))
				r.Send(sim.Message{Peer: 1 + i%2, Bytes: 8})
			} else if r.ID() == 1+i%2 {
				r.Recv(sim.Message{})
				r.Work(consume, r.Jitter(100*sim.Microsecond, 0.5, i))
			}
		}
	}
	equalsSecondSimulation(t, sim.Program{Ranks: 3, Main: stream}, simulatedCase{"consumers faster", speedups(faster("consume", 5)), exact})
}

func TestPredictionDoesNotDependOnTheSplit(t *testing.T) {
	truth, err := sim.Run(sim.Program{Ranks: 6, Main: mixed}, t.TempDir())
	must(t, err)
	for path, changes := range map[string]job.WhatIf{
		truth.Trace:          {Speedups: []job.Speedup{faster("step", 3, 1, 4)}, Balance: []string{"consume"}, Latency: 3e-6, Bandwidth: 3e9},
		recorded(t, "zoo-8"): {Speedups: []job.Speedup{faster("lag", 1.7, 2, 6)}, Balance: []string{"lag"}, Bandwidth: 1e8},
	} {
		whole := run(t, job.Request{Trace: path, Shards: 1, WhatIf: &changes})
		for _, shards := range []int{3, whole.Ranks} {
			if split := run(t, job.Request{Trace: path, Shards: shards, WhatIf: &changes}); !reflect.DeepEqual(split.Prediction, whole.Prediction) {
				t.Errorf("%s in %d shards gives %+v, and in one %+v", path, shards, split.Prediction, whole.Prediction)
			}
		}
	}
}
