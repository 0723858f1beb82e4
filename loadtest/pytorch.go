package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// training is a data-parallel run with one slow rank, as PyTorch's profiler writes it. Its events are the files' records.
type training struct{ sim.Size }

const (
	trainingName        = "pytorch"
	trainingDescription = "data-parallel training on GPUs, one with a slow kernel; a profiler's file for each rank"
)

func (t training) label() string  { return "PyTorch" }
func (t training) size() sim.Size { return t.Size }
func (t training) name() string {
	return fmt.Sprintf("%s-%d-%d-%d", trainingName, t.Ranks, t.Events, t.Seed)
}

func (t training) write(dir string) (truth sim.Truth, err error) {
	const layers, recordsPerStep = 48, 662
	if t.Ranks < 3 || t.Ranks > trace.MaxRanks {
		return truth, fmt.Errorf("%s takes 3 to %d ranks, not %d", trainingName, trace.MaxRanks, t.Ranks)
	}
	p := gpusim.Training{
		Ranks: t.Ranks, Layers: layers, Steps: 1 + int((t.Events-1)/int64(t.Ranks*recordsPerStep)),
		SlowRank: int(sim.Uniform(t.Seed) * float64(t.Ranks)), Slowdown: 2,
	}
	// The heap is mostly the run's events, which need no headroom.
	defer debug.SetGCPercent(debug.SetGCPercent(15))
	defer debug.FreeOSMemory()
	run, err := gpusim.Simulate(p.Program(t.Seed))
	if err != nil {
		return truth, err
	}
	seconds := func(t trace.Ticks) float64 { return float64(t) / float64(sim.Second) }
	truth = sim.Truth{Trace: filepath.Join(dir, "ranks"), Ranks: t.Ranks, Runtime: seconds(run.Runtime), Totals: map[string]float64{}}
	for m, byRank := range run.Waits {
		for _, waited := range byRank {
			truth.Totals[m.Name()] += seconds(waited)
		}
	}
	truth.Culprit = &sim.Culprit{
		Kinds: []string{"load-imbalance"}, Ranks: []int{p.SlowRank},
		CallPath: []string{"ProfilerStep", "autograd::engine::evaluate_function: AddmmBackward0", "aten::mm", gpusim.MatrixKernel},
	}
	if err := os.Mkdir(truth.Trace, 0o750); err != nil {
		return truth, err
	}
	truth.Events, err = run.WritePyTorch(truth.Trace)
	return truth, err
}

func (b *bench) training() error {
	_, err := b.withinBudget(settings{source: training{b.pattern(trainingName, 1024, 10_000_000).Size}, memoryMiB: 1024})
	return err
}

// besideJQ analyses a real profile, of which no truth is known, in turns with parsing it.
func (b *bench) besideJQ() error {
	// mostCPU is a fifth of the seconds that HTA takes to load many-nccl-1-of-2 and find one step's path.
	const peerName, target, mostCPU = "gzip -dc FILE | jq empty", "time / that of `gzip -dc FILE | jq empty` at most 2", 1.38
	if b.profile == "" {
		b.targets.add("a real PyTorch profile", target, "needs `--profile`", "not measured")
		return nil
	}
	in, store := input{label: filepath.Base(b.profile)}, filepath.Join(b.work, "store-profile")
	var peers []usage
	ours, err := repeat(b.runs, func() (usage, error) {
		peer, err := measure(command{args: []string{"sh", "-ec", `gzip -dc "$0" | jq empty`, b.profile}}, b.work)
		if peers = append(peers, peer); err != nil {
			return peer, err
		}
		if err := os.RemoveAll(store); err != nil {
			return usage{}, err
		}
		return measure(command{fewFiles, []string{b.longpole, "analyze", b.profile, "--json", "--store", store, "--scratch", b.work}, io.Discard}, b.work)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", in.label, err)
	}
	peer := medianRun(peers)
	b.note(in, "longpole analyze", ours, "", "")
	b.note(in, peerName, peer, "", "")
	each := ratios(ours, peer)
	b.verdict(in.label, target, fmt.Sprintf("%s; %.2f by CPU time", each, ours.cpu/peer.cpu), each.median() <= 2)
	b.verdict(in.label, "CPU time at most "+text.Seconds(mostCPU), text.Seconds(ours.cpu), ours.cpu <= mostCPU)
	return nil
}
