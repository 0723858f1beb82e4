package gpusim

import (
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// Training is a data-parallel run in which all ranks do the same, but for what is planted. The backward
// pass runs on the host queue, and hides the all-reduce of each four layers' gradients behind the next.
type Training struct {
	Ranks, Steps, Layers int
	// Tensor, if above 1, is how many consecutive ranks share each layer, and add up its results. Then
	// gradients are added up only among the ranks that have the same part of the model.
	Tensor int
	// Plant, if set, runs at the start of each step.
	Plant func(*Host)
	// SlowRank's matrix kernels take Slowdown times as long, unless that is 0.
	SlowRank int
	Slowdown trace.Ticks
}

// The streams of a Training, and its matrix kernel.
const (
	ComputeStream = iota
	gradientStream
	tensorStream

	MatrixKernel = "ampere_sgemm_128x64_nn"
)

// Program has the profiler's default settings.
func (t Training) Program(seed uint64) Program {
	p := Program{Ranks: t.Ranks, Streams: make([]Stream, 3), Seed: seed, Unnamed: true}
	if t.Tensor > 1 {
		p.Groups = make([][]int, t.Tensor+t.Ranks/t.Tensor)
		for rank := range t.Ranks {
			data, tensor := t.groups(rank)
			p.Groups[data-1], p.Groups[tensor-1] = append(p.Groups[data-1], rank), append(p.Groups[tensor-1], rank)
		}
	}
	p.Main = func(h *Host) {
		for range t.Steps {
			h.Step(func() { t.step(h) })
		}
	}
	return p
}

func (t Training) groups(rank int) (data, tensor int) {
	if t.Tensor <= 1 {
		return World, World
	}
	return 1 + rank%t.Tensor, 1 + t.Tensor + rank/t.Tensor
}

func (t Training) step(h *Host) {
	const transfer = 150 * sim.Microsecond
	data, tensor := t.groups(h.rank)
	if t.Plant != nil {
		t.Plant(h)
	}
	h.In("aten::copy_", func() { h.Copy(ComputeStream, h.Jitter(20*sim.Microsecond, 0.02)) })
	h.In("forward", func() {
		for range t.Layers {
			if t.layer(h, "aten::addmm", "aten::gelu", 200*sim.Microsecond); t.Tensor > 1 {
				h.AllReduce(tensorStream, tensor, transfer)
				h.Join(ComputeStream, tensorStream)
			}
		}
	})
	h.Await(h.Offload("autograd::engine::evaluate_function: AddmmBackward0", func(h *Host) {
		for layer := range t.Layers {
			if t.layer(h, "aten::mm", "aten::gelu_backward", 400*sim.Microsecond); layer%4 == 3 || layer == t.Layers-1 {
				h.AllReduce(gradientStream, data, transfer)
			}
		}
		h.Join(ComputeStream, gradientStream)
	}))
	h.In("Optimizer.step#SGD.step", func() { h.Kernel(ComputeStream, "multi_tensor_apply_kernel", h.Jitter(100*sim.Microsecond, 0.02)) })
	h.In("aten::item", func() { h.BlockingCopy(ComputeStream, 2*sim.Microsecond) })
}

func (t Training) layer(h *Host, product, activation string, d trace.Ticks) {
	if d = h.Jitter(d, 0.02); h.rank == t.SlowRank && t.Slowdown > 0 {
		d *= t.Slowdown
	}
	h.In(product, func() { h.Kernel(ComputeStream, MatrixKernel, d) })
	h.In(activation, func() { h.Kernel(ComputeStream, "vectorized_elementwise_kernel", h.Jitter(60*sim.Microsecond, 0.02)) })
}
