package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/result"
	"longpole/internal/text"
)

// This file has the rows on how far a job scales out.

const (
	manyShards  = 256
	wideEvents  = 100_000_000
	wideRanks   = 4096
	ranksInFile = 4096
)

// wideHalo is halo.c with 65,536 ranks and 100 million events.
func wideHalo(scale float64) officialHalo {
	if scale < 1 {
		return officialHalo{32, 32, max(2, int(2000*scale))}
	}
	return officialHalo{256, 256, int(30 * scale)}
}

// parallelism is the most that more workers could gain, and the stage that limits it most.
func parallelism(stages []result.StageCost) (ratio float64, longest result.StageCost) {
	var all result.StageCost
	for _, stage := range stages {
		all.Add(stage)
	}
	return all.CPU / all.Longest, slices.MaxFunc(stages, func(a, b result.StageCost) int { return cmp.Compare(a.Longest, b.Longest) })
}

func (b *bench) parallel(s settings, least float64) error {
	a, err := b.analyze(s)
	if err == nil {
		ratio, longest := parallelism(a.summary.Stages)
		b.verdict(a.label, fmt.Sprintf("parallelism with %d shards at least %g", a.summary.Shards, least),
			fmt.Sprintf("%.3g; %s has the longest part, %s", ratio, longest.Stage, text.Seconds(longest.Longest)), ratio >= least)
		b.more = append(b.more, stageTable("Stages: "+a.label, a.summary.Stages))
	}
	return err
}

func (b *bench) wide() error {
	if err := b.parallel(settings{source: wideHalo(b.scale), shards: manyShards}, 30); err != nil {
		return err
	}
	return b.shardsCost(wideHalo(b.scale), 16, manyShards, 1.3)
}

func (b *bench) parallelPatterns() (err error) {
	for _, name := range []string{"wavefront", "alltoall", "graph", "ensemble", "halo-only", "master-worker"} {
		least := 20.0
		if name == "master-worker" {
			least = 4
		}
		err = errors.Join(err, b.parallel(settings{source: contained{b.pattern(name, wideRanks, wideEvents), 256}, shards: manyShards}, least))
	}
	return err
}

func (b *bench) millionRun() settings {
	return settings{source: contained{b.pattern("halo", 1<<20, 500_000_000), ranksInFile}, memoryMiB: 2048}
}

func (b *bench) million() error {
	a, err := b.withinBudget(b.millionRun())
	if err != nil {
		return err
	}
	b.more = append(b.more, stageTable("Stages: "+a.label, a.summary.Stages))
	return b.quickReport(a)
}
