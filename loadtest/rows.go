package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// A row is a group of measurements and the targets that they are held to.
type row struct {
	name, description string
	run               func(*bench) error
}

var rows = []row{
	{"accepted", "Scalasca analyses a small trace of each pattern", (*bench).accepted},
	{"scalasca-2", "2 ranks, 20 million events, beside Scalasca", (*bench).twoRanks},
	{"halo", "64 ranks, 20 million events, beside otf2-print", (*bench).halo},
	{"scalasca-64", "the same beside Scalasca (minutes)", (*bench).scalasca64},
	{"patterns", "each pattern at 64 ranks and 20 million events, beside otf2-print", (*bench).patterns},
	{"memory", "64 ranks, 20 million events in 400 MiB", (*bench).budget},
	{"growth", "the same with ten times the events", (*bench).growth},
	{"shapes", "many regions, call paths, open requests, tags and peers, and ten times as many, in 256 MiB", (*bench).shapes},
	{"master", "a master whose events alone exceed a budget of 256 MiB", (*bench).master},
	{"partition", "messages that cross shards, beside contiguous blocks", (*bench).partition},
	{"shards", "1,024 shards beside 16 where all ranks send to all (minutes)", (*bench).shards},
	{"paraver", "a Paraver trace of 1 GB in 1 GiB, beside awk", (*bench).paraver},
	{"pytorch", "PyTorch's files of 1,024 ranks, 10 million events in 1 GiB", (*bench).training},
	{"profile", "the real PyTorch profile that --profile names, beside gzip and jq", (*bench).besideJQ},
	{"large", "65,536 ranks, 100 million events in 1 GiB", eachLargePattern((*bench).large)},
	{"stored", "report and export at 65,536 ranks", eachLargePattern((*bench).stored)},
	{"billion", "65,536 ranks, 1 billion events in 2 GiB (minutes, and 14 GB of disk)", eachLargePattern((*bench).billion)},
	{"wide", "halo.c, 65,536 ranks, 100 million events: parallelism, and 256 shards against 16", (*bench).wide},
	{"parallel", "the parallelism of each other pattern at 4,096 ranks and 100 million events", (*bench).parallelPatterns},
	{"million", "1,048,576 ranks, 500 million events in 2 GiB (minutes, and 25 GB of disk)", (*bench).million},
	{"model", "from large, billion and million, a model of 1,000,000 ranks and 10^11 events", (*bench).model},
}

const (
	mib            = 1 << 20
	standardEvents = 20_000_000
	manyRanks      = 65536
)

func eachLargePattern(run func(*bench, string) error) func(*bench) error {
	return func(b *bench) (err error) {
		for _, name := range b.largePatterns {
			err = errors.Join(err, run(b, name))
		}
		return err
	}
}

func (b *bench) halo64(times int) source { return officialHalo{8, 8, b.scaled(6000 * times)} }

// hasScalasca notes a target that cannot be judged without it.
func (b *bench) hasScalasca(trace, target string) bool {
	if b.scout == "" {
		b.targets.add(trace, target, "needs `--scout`", "not measured")
	}
	return b.scout != ""
}

// runScalasca measures Scalasca, and makes sure that it wrote a result.
func (b *bench) runScalasca(in input) (usage, error) {
	written := filepath.Join(filepath.Dir(in.Trace), "scout.cubex")
	if err := os.RemoveAll(written); err != nil {
		return usage{}, err
	}
	u, err := measure(scalasca(b.scout, in.Trace, in.Ranks, runtime.NumCPU()), b.work)
	if err != nil {
		return u, fmt.Errorf("%s: %w", in.label, err)
	}
	return u, os.Remove(written)
}

func (b *bench) accepted() error {
	const target = "Scalasca analyses it"
	if !b.hasScalasca("each pattern", target) {
		return nil
	}
	for _, p := range sim.Patterns {
		in, err := b.input(pattern{p.Name, sim.Size{Ranks: 12, Events: 20_000, Seed: 1}})
		if err != nil {
			return err
		}
		outcome := "wrote its report"
		if _, err = b.runScalasca(in); err != nil {
			outcome = text.Clip(err.Error(), 200)
		}
		b.verdict(in.label, target, outcome, err == nil)
	}
	return nil
}

// beside lets longpole and a peer take turns, so that a slow spell of the machine hits both.
func (b *bench) beside(s source, name string, once func(input) (usage, error)) (*analysis, usage, error) {
	var runs []usage
	a, err := b.analyzeInTurns(settings{source: s}, func(in input) error {
		u, err := once(in)
		runs = append(runs, u)
		return err
	})
	if err != nil {
		return nil, usage{}, err
	}
	peer := medianRun(runs)
	b.note(a.input, name, peer, "", "")
	return a, peer, nil
}

func (b *bench) twoRanks() error {
	const target = "at least 20 times as fast as Scalasca"
	if !b.hasScalasca("halo.c, 2 ranks", target) {
		return nil
	}
	two := officialHalo{2, 1, b.scaled(190_000)}
	a, peer, err := b.beside(two, "scout.mpi", b.runScalasca)
	if err != nil {
		return err
	}
	b.verdict(a.label, target, speedups(a.usage, peer), ratios(peer, a.usage).median() >= 20)
	// With more memory than this, tables stay in it for speed.
	if a, err = b.analyze(settings{source: two, memoryMiB: 300}); err == nil {
		b.atMost(a.label, "memory under `--memory 300MiB` / Scalasca's", a.memory/peer.memory, 0.25)
	}
	return err
}

func (b *bench) scalasca64() error {
	const target = "faster than Scalasca"
	if !b.hasScalasca("halo.c, 64 ranks", target) {
		return nil
	}
	a, peer, err := b.beside(b.halo64(1), "scout.mpi", b.runScalasca)
	if err == nil {
		b.verdict(a.label, target, speedups(a.usage, peer), a.wall < peer.wall)
	}
	return err
}

func speedups(ours, peer usage) string {
	return fmt.Sprintf("%s times; %.1f by CPU time", ratios(peer, ours), peer.cpu/ours.cpu)
}

func (b *bench) besidePrint(s source, limit float64) error {
	a, peer, err := b.beside(s, "otf2-print --silent", func(in input) (usage, error) {
		return measure(command{args: []string{"otf2-print", "--silent", in.Trace}}, b.work)
	})
	if err == nil {
		each := ratios(a.usage, peer)
		b.verdict(a.label, fmt.Sprintf("time / `otf2-print --silent`'s at most %g", limit), each.String(), each.median() <= limit)
	}
	return err
}

func (b *bench) halo() error { return b.besidePrint(b.halo64(1), 1) }

func (b *bench) patterns() (err error) {
	for _, p := range sim.Patterns {
		err = errors.Join(err, b.besidePrint(b.pattern(p.Name, 64, standardEvents), 1.5))
	}
	return err
}

// withinBudget analyses with --memory, and judges the peak against it.
func (b *bench) withinBudget(s settings) (*analysis, error) {
	a, err := b.analyze(s)
	if err == nil {
		b.atMost(a.label, fmt.Sprintf("memory / budget of %d MiB", s.memoryMiB), a.memory/float64(s.memoryMiB*mib), 1)
	}
	return a, err
}

func (b *bench) budget() error {
	_, err := b.withinBudget(settings{source: b.halo64(1), memoryMiB: 400})
	return err
}

// scalesFrom judges the time per event of a larger run against that of a smaller one.
func (b *bench) scalesFrom(smaller, larger settings, that string, limit float64) error {
	small, err := b.analyze(smaller)
	if err != nil {
		return err
	}
	large, err := b.withinBudget(larger)
	if err == nil {
		b.atMost(large.label, "time per event / that "+that, large.perEvent()/small.perEvent(), limit)
	}
	return err
}

func (b *bench) growth() error {
	return b.scalesFrom(settings{source: b.halo64(1), memoryMiB: 400}, settings{source: b.halo64(10), memoryMiB: 400},
		"of a tenth the events", 1.3)
}

func (b *bench) master() error {
	const budget = 256
	a, err := b.withinBudget(settings{source: b.pattern("master-worker", 64, 60_000_000), memoryMiB: budget})
	if err == nil {
		b.verdict(a.label, "one rank's events exceed the budget", text.Bytes(a.largestFile), a.largestFile > budget*mib)
	}
	return err
}

func (b *bench) partition() error {
	for _, s := range []settings{
		{source: b.pattern("ensemble", 64, standardEvents), shards: 4},
		{source: b.pattern("ensemble", 4096, standardEvents), shards: 8},
	} {
		a, err := b.analyze(s)
		if err != nil {
			return err
		}
		ours, blocks := a.summary.CrossShard, a.BlockCrossing[s.shards]
		b.verdict(a.label, fmt.Sprintf("messages that cross %d shards / those with contiguous blocks at most 0.25", s.shards),
			fmt.Sprintf("%.3g (%s / %s)", ours/blocks, text.Percent(ours), text.Percent(blocks)),
			ours <= blocks/4 && a.summary.Shards == s.shards)
	}
	return nil
}

func (b *bench) largeRun(name string) settings {
	return settings{source: b.pattern(name, manyRanks, 100_000_000), memoryMiB: 1024}
}

func (b *bench) large(name string) error {
	return b.scalesFrom(settings{source: b.pattern(name, 64, standardEvents)}, b.largeRun(name), "at 64 ranks", 3)
}

func (b *bench) billionRun(name string) settings {
	return settings{source: contained{b.pattern(name, manyRanks, 1_000_000_000), ranksInFile}, memoryMiB: 2048, shards: 512}
}

func (b *bench) billion(name string) error {
	if err := b.scalesFrom(b.largeRun(name), b.billionRun(name), "of a tenth the events", 1.3); err != nil {
		return err
	}
	return b.parallel(b.billionRun(name), 100)
}

// byteCounter discards what it counts.
type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func (b *bench) quickReport(a *analysis) error {
	report, err := b.other(a.input, "longpole report",
		command{launcher: fewFiles, args: []string{b.longpole, "report", "last", "--store", a.store}})
	if err == nil {
		b.verdict(a.label, "`report` takes under a second", text.Seconds(report.wall), report.wall < 1)
	}
	return err
}

func (b *bench) stored(name string) error {
	a, err := b.analyze(b.largeRun(name))
	if err != nil {
		return err
	}
	if err := b.quickReport(a); err != nil {
		return err
	}
	var written byteCounter
	export, err := repeat(b.runs, func() (usage, error) {
		written = 0
		return measure(command{fewFiles, []string{b.longpole, "export", "last", "--format", "json", "--store", a.store}, &written}, b.work)
	})
	if err != nil {
		return err
	}
	b.note(a.input, "longpole export --format json", export, "", "")
	b.verdict(a.label, "`export` streams within 256 MiB, the least budget",
		fmt.Sprintf("%s for %s of JSON", text.Bytes(export.memory), text.Bytes(int64(written))), export.memory <= 256*mib)
	return nil
}
