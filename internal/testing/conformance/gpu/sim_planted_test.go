package gpu

import (
	"fmt"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
)

// pipelineOf passes each microbatch through all ranks and back, with a stream for each direction and neighbour.
func pipelineOf(ranks int, plant func(*gpusim.Host)) gpusim.Program {
	const microbatches, transfer = 4, 50 * sim.Microsecond
	pass := func(h *gpusim.Host, name string, direction int) {
		from, to, stream := h.Rank()-direction, h.Rank()+direction, 2+direction
		if from >= 0 && from < ranks {
			h.Receive(stream, from, transfer)
			h.Join(gpusim.ComputeStream, stream)
		}
		h.In(name, func() {
			if direction > 0 {
				plant(h)
			}
			h.Kernel(gpusim.ComputeStream, gpusim.MatrixKernel, h.Jitter(300*sim.Microsecond, 0.02))
		})
		if to >= 0 && to < ranks {
			h.Send(stream+1, to, transfer)
		}
	}
	return gpusim.Program{Ranks: ranks, Streams: make([]gpusim.Stream, 5), Seed: 1, Main: func(h *gpusim.Host) {
		for range 5 {
			h.Step(func() {
				for range microbatches {
					pass(h, "forward", 1)
				}
				for range microbatches {
					pass(h, "backward", -1)
				}
				h.SyncDevice()
			})
		}
	}}
}

// stencilOf computes on the GPU, and exchanges halos round a ring with MPI.
func stencilOf(ranks int, plant func(*gpusim.Host)) gpusim.Program {
	return gpusim.Program{Ranks: ranks, Streams: make([]gpusim.Stream, 1), Seed: 1, MPI: true, Main: func(h *gpusim.Host) {
		for range 10 {
			plant(h)
			h.Kernel(0, gpusim.MatrixKernel, h.Jitter(500*sim.Microsecond, 0.02))
			h.BlockingCopy(0, 20*sim.Microsecond)
			for turn := range 2 {
				if turn == h.Rank()%2 {
					h.HostSend((h.Rank()+1)%ranks, 10*sim.Microsecond)
				} else {
					h.HostReceive((h.Rank()+ranks-1)%ranks, 10*sim.Microsecond)
				}
			}
			h.HostAllReduce(gpusim.World, 10*sim.Microsecond)
		}
	}}
}

const plantedRank = 3

// eachPlanted gives one rank of an even run an extra kernel, or extra work on the host, named "planted".
func eachPlanted(t *testing.T, test func(*testing.T, gpusim.Program)) {
	const extra = 10 * sim.Millisecond
	for place, work := range map[string]func(*gpusim.Host){
		"kernel": func(h *gpusim.Host) { h.Kernel(gpusim.ComputeStream, "planted", extra) },
		"host":   func(h *gpusim.Host) { h.Work("planted", extra) },
	} {
		plant := func(h *gpusim.Host) {
			if h.Rank() == plantedRank {
				work(h)
			}
		}
		for name, p := range map[string]gpusim.Program{
			"data-parallel": gpusim.Training{Ranks: 4, Steps: 5, Layers: 40, Plant: plant}.Program(1),
			"two-groups":    gpusim.Training{Ranks: 6, Tensor: 2, Steps: 5, Layers: 8, Plant: plant}.Program(1),
			"pipeline":      pipelineOf(6, plant),
			"stencil":       stencilOf(6, plant),
		} {
			for _, p.Unnamed = range []bool{false, true} {
				t.Run(fmt.Sprintf("%s-%s-unnamed-%v", name, place, p.Unnamed), func(t *testing.T) { test(t, p) })
			}
		}
	}
}

func TestAPlantedDelayGetsTheDelayCosts(t *testing.T) {
	eachPlanted(t, func(t *testing.T, p gpusim.Program) {
		o := analyseEvents(t, simulate(t, p).Trace(), 2, enoughMemory)
		o.expectInvariants(t)
		var planted float64
		for _, m := range []metric.ID{metric.DelayShortTerm, metric.DelayLongTerm} {
			for at, cost := range o.cells[m] {
				if at.rank == plantedRank && strings.HasSuffix(at.path, "planted") {
					planted += cost
				}
			}
		}
		// A pipeline has some waiting anyway.
		added, even := o.sumOf(simWaits...), simulate(t, p, job.Speedup{Region: "planted", Factor: 1e9})
		for _, m := range simWaits {
			for _, waited := range even.Waits[m] {
				added -= float64(waited)
			}
		}
		if planted < 0.95*added || planted > 1.1*added {
			t.Errorf("it costs %.0f ns, and has added %.0f to the waiting; %.0f are unexplained", planted, added, o.sumOf(metric.DelayUnexplained))
		}
	})
}

// Without names, the edges that PyTorch implies must make up for those that nothing stalled on.
func TestPlantedRunsArePredicted(t *testing.T) {
	eachPlanted(t, func(t *testing.T, p gpusim.Program) {
		tolerance := 0.0
		if p.Unnamed {
			tolerance = 0.01
		}
		analyseEvents(t, simulate(t, p).Trace(), 2, enoughMemory).expectPredictions(t, p, tolerance,
			job.Speedup{Region: "planted", Factor: 2}, job.Speedup{Region: "planted", Factor: 1000}, job.Speedup{Region: gpusim.MatrixKernel, Factor: 2},
			job.Speedup{Region: gpusim.MatrixKernel, Factor: 0.125, Ranks: []job.RankRange{{}}}, job.Speedup{Region: gpusim.AllReduceKernel, Factor: 0.125})
	})
}
