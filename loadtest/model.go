package main

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// The run that the model describes, and what it assumes of a cluster.
const (
	modelRanks, modelEvents = 1e6, 1e11
	modelShards             = 1024
	natsRate                = 100e6
	fileSystemRate          = 50e9
)

// samples are a base run, and runs that differ from it in one thing each.
type samples struct{ base, moreEvents, moreRanks, someShards, manyShards *analysis }

func (b *bench) model() error {
	const ranks, events, shards = 4096, 20_000_000, 16
	var s samples
	base := b.pattern("halo", ranks, events)
	wider := base
	wider.Ranks *= 4
	for _, run := range []struct {
		into **analysis
		settings
	}{
		{&s.base, settings{source: base, shards: shards}},
		{&s.moreEvents, settings{source: b.pattern("halo", ranks, 5*events), shards: shards}},
		{&s.moreRanks, settings{source: wider, shards: shards}},
		{&s.someShards, settings{source: base, shards: 128}},
		{&s.manyShards, settings{source: base, shards: modelShards}},
	} {
		a, err := b.analyze(run.settings)
		if err != nil {
			return err
		}
		*run.into = a.withRest()
	}
	b.more = append(b.more, s.measured(), s.extrapolated(), s.expected())
	return nil
}

// withRest adds, as one more stage on all workers, the process's CPU time that no stage reported.
func (a analysis) withRest() *analysis {
	rest := result.StageCost{Stage: "outside all stages", Tasks: a.summary.Shards, CPU: a.cpu}
	for _, c := range a.summary.Stages {
		rest.CPU = max(0, rest.CPU-c.CPU)
	}
	a.summary.Stages = append(slices.Clone(a.summary.Stages), rest)
	return &a
}

func (s samples) stages() (names []string) {
	for _, stage := range slices.Concat(s.base.summary.Stages, s.manyShards.summary.Stages) {
		if !slices.Contains(names, stage.Stage) {
			names = append(names, stage.Stage)
		}
	}
	return names
}

// stage adds up all that a run reports under a name.
func (a *analysis) stage(name string) (sum result.StageCost) {
	for _, c := range a.summary.Stages {
		if c.Stage == name {
			sum.Tasks = max(sum.Tasks, c.Tasks)
			sum.CPU += c.CPU
			sum.NATSBytes += c.NATSBytes
			sum.ScratchBytes += c.ScratchBytes
		}
	}
	return sum
}

func (s samples) measured() *table {
	t := &table{title: "Cost of each stage", note: "CPU time and bytes over NATS, on the 3-D halo pattern.", header: []string{"stage"}}
	runs := []*analysis{s.base, s.moreEvents, s.moreRanks, s.someShards, s.manyShards}
	for _, a := range runs {
		t.header = append(t.header, fmt.Sprintf("%s, %s shards", strings.TrimPrefix(a.label, "halo, "), text.Count(a.summary.Shards)))
	}
	for _, name := range s.stages() {
		cells := []string{name}
		for _, a := range runs {
			cells = append(cells, text.Seconds(a.stage(name).CPU)+", "+text.Bytes(a.stage(name).NATSBytes))
		}
		t.add(cells...)
	}
	return t
}

// extrapolate carries a cost to the model's size. It is linear in events and in
// ranks, adds what the most shards were measured to add, and lets none of these lower it.
func (s samples) extrapolate(cost func(*analysis) float64) float64 {
	base := cost(s.base)
	perEvent := max(0, (cost(s.moreEvents)-base)/float64(s.moreEvents.Events-s.base.Events))
	// Traces have whole steps, so the run with more ranks has not quite the same number of events.
	fromEvents := perEvent * float64(s.moreRanks.Events-s.base.Events)
	perRank := max(0, (cost(s.moreRanks)-base-fromEvents)/float64(s.moreRanks.Ranks-s.base.Ranks))
	return base + perEvent*(modelEvents-float64(s.base.Events)) + perRank*(modelRanks-float64(s.base.Ranks)) +
		max(0, cost(s.manyShards)-base)
}

// stageModel is a stage at the model's size.
type stageModel struct {
	name               string
	serial             bool
	cpu, nats, scratch float64
}

func (s samples) stageModels() (models []stageModel) {
	for _, name := range s.stages() {
		models = append(models, stageModel{
			name:    name,
			serial:  max(s.base.stage(name).Tasks, s.manyShards.stage(name).Tasks) <= 1,
			cpu:     s.extrapolate(func(a *analysis) float64 { return a.stage(name).CPU }),
			nats:    s.extrapolate(func(a *analysis) float64 { return float64(a.stage(name).NATSBytes) }),
			scratch: s.extrapolate(func(a *analysis) float64 { return float64(a.stage(name).ScratchBytes) }),
		})
	}
	return models
}

func (s samples) extrapolated() *table {
	t := &table{
		title: "Model: stages at 1,000,000 ranks and 10^11 events",
		note: "A model, not a measurement. Each cost above is extended linearly in events and in ranks,\n" +
			fmt.Sprintf("and what %s shards were measured to add is added.", text.Count(s.manyShards.summary.Shards)),
		header: []string{"stage", "runs", "CPU", "NATS", "scratch"},
	}
	for _, m := range s.stageModels() {
		runs := "on all workers"
		if m.serial {
			runs = "serially"
		}
		t.add(m.name, runs, text.Seconds(m.cpu), text.Bytes(m.nats), text.Bytes(m.scratch))
	}
	return t
}

func (s samples) expected() *table {
	var parallel, serial, nats float64
	var longest stageModel
	files := float64(s.base.bytes) / float64(s.base.Events) * modelEvents
	for _, m := range s.stageModels() {
		nats += m.nats / natsRate
		files += 2 * m.scratch
		if !m.serial {
			parallel += m.cpu
			continue
		}
		if serial += m.cpu; m.cpu >= longest.cpu {
			longest = m
		}
	}
	files /= fileSystemRate
	t := &table{
		title: "Model: time for 1,000,000 ranks and 10^11 events",
		note: fmt.Sprintf("A model, not a measurement. It assumes workers of one core, an even load, no overlap between the\n"+
			"four parts, %.0f MB/s through NATS, and %.0f GB/s from a file system that serves the trace once and\n"+
			"writes and reads scratch once. The serial stages take as long as the parallel ones at %.0f workers.",
			natsRate/1e6, fileSystemRate/1e9, parallel/serial),
		header: []string{"workers", "parallel stages", "serial stages", "NATS", "file system", "expected", "largest part"},
	}
	for workers := 16; workers <= modelShards; workers *= 4 {
		parts := []float64{parallel / float64(workers), serial, nats, files}
		names := []string{"the workers' cores", "the serial stages, most of all " + longest.name, "NATS", "the file system"}
		cells, sum := []string{text.Count(workers)}, 0.0
		for _, part := range parts {
			cells, sum = append(cells, text.Seconds(part)), sum+part
		}
		t.add(append(cells, text.Seconds(sum), names[slices.Index(parts, slices.Max(parts))])...)
	}
	return t
}
