package main

import (
	"fmt"
	"math"
	"slices"

	"longpole/internal/result"
	"longpole/internal/text"
)

// The run that the model describes, and what it assumes of a cluster.
const (
	modelRanks, modelEvents = 1e6, 1e11
	modelShards             = 1024
	// wireTrip is added to a round trip over loopback, and wireRate is that of a NATS server's link.
	wireTrip, wireRate = 100e-6, 25e9 / 8
	fileSystemRate     = 50e9
	modelTarget        = 180
)

// cluster is what a job runs on.
type cluster struct {
	workers int
	// speed is a worker's share of a core.
	speed float64
	nats  natsSpeed
}

// parts is a job's time in seconds, by what takes it.
type parts struct{ workers, coordinator, trips, transfer float64 }

func (p parts) sum() float64 { return p.workers + p.coordinator + p.trips + p.transfer }

// predict lets the stages of a job with so many shards take their turns. A stage takes its longest task, and then
// as many more of the others as fall to one worker. One that waits for no round trip is the coordinator's own.
func (c cluster) predict(stages []result.StageCost, shards int) (p parts) {
	further := math.Ceil(float64(shards)/float64(c.workers)) - 1
	for _, s := range stages {
		if s.Rounds == 0 {
			p.coordinator += s.CPU
			continue
		}
		p.workers += (s.Longest + further*(s.CPU-s.Longest)/float64(max(1, shards-1))) / c.speed
		p.trips += float64(s.Rounds) * c.nats.trip
		p.transfer += float64(s.NATSBytes) / c.nats.rate
	}
	return p
}

// samples are a base run, and runs that differ from it mostly in one thing each.
type samples struct{ base, moreEvents, moreRanks *analysis }

func (b *bench) model() (err error) {
	var s samples
	for into, run := range map[**analysis]settings{&s.base: b.largeRun("halo"), &s.moreEvents: b.billionRun("halo"), &s.moreRanks: b.millionRun()} {
		if *into, err = b.analyze(run); err != nil {
			return err
		}
	}
	speed, err := measureNATS()
	if err != nil {
		return err
	}
	if s.moreEvents.Events == s.base.Events || s.moreRanks.Ranks == s.base.Ranks {
		return fmt.Errorf("at --scale %g, the model's runs do not differ", b.scale)
	}
	stages, moreMail := s.stages(), s.mailFactor()
	t, seconds := s.expected(stages, moreMail, natsSpeed{speed.trip + wireTrip, min(speed.rate, wireRate)})
	b.verdict("the model", "1,024 workers take at most 3 minutes", text.Seconds(seconds), seconds <= modelTarget)
	b.more = append(b.more, stageTable("Model: stages at 1,000,000 ranks and 10^11 events", stages), t)
	return nil
}

// stage is what a run reports under a name.
func (a *analysis) stage(name string) result.StageCost {
	if i := slices.IndexFunc(a.summary.Stages, func(c result.StageCost) bool { return c.Stage == name }); i >= 0 {
		return a.summary.Stages[i]
	}
	return result.StageCost{}
}

// extrapolate carries a cost to the model's size. It is linear in events and in ranks, and neither lowers it.
func (s samples) extrapolate(cost func(*analysis) float64) float64 {
	base := cost(s.base)
	perEvent := max(0, (cost(s.moreEvents)-base)/float64(s.moreEvents.Events-s.base.Events))
	fromEvents := perEvent * float64(s.moreRanks.Events-s.base.Events)
	perRank := max(0, (cost(s.moreRanks)-base-fromEvents)/float64(s.moreRanks.Ranks-s.base.Ranks))
	return base + perEvent*(modelEvents-float64(s.base.Events)) + perRank*max(0, modelRanks-float64(s.base.Ranks))
}

// stages is the costs at the model's size. The run with most events has the longest tasks, and so shows best how uneven they are.
func (s samples) stages() (stages []result.StageCost) {
	long := s.moreEvents
	steps := modelEvents / modelRanks / (float64(long.Events) / float64(long.Ranks))
	var accounted float64
	for _, c := range long.summary.Stages {
		at := result.StageCost{
			Stage: c.Stage, Tasks: c.Tasks, Rounds: c.Rounds,
			CPU:          s.extrapolate(func(a *analysis) float64 { return a.stage(c.Stage).CPU }),
			NATSBytes:    int64(s.extrapolate(func(a *analysis) float64 { return float64(a.stage(c.Stage).NATSBytes) })),
			ScratchBytes: int64(s.extrapolate(func(a *analysis) float64 { return float64(a.stage(c.Stage).ScratchBytes) })),
		}
		if at.Longest = at.CPU; c.Tasks > 1 {
			at.Tasks, at.Longest = modelShards, at.CPU*c.Longest/c.CPU*float64(long.summary.Shards)/modelShards
		}
		if exchanges(c) {
			at.Rounds = int(float64(c.Rounds) * steps)
		}
		stages, accounted = append(stages, at), accounted+c.CPU
	}
	// The collector and NATS run on threads of their own.
	rest := max(0, long.cpu-accounted) / float64(long.Events) * modelEvents
	return append(stages, result.StageCost{Stage: "outside all tasks", Tasks: modelShards, Rounds: 1, CPU: rest, Longest: rest / modelShards})
}

func exchanges(c result.StageCost) bool { return c.Stage == "replay" || c.Stage == "sweep" }

// mailFactor is how many times more mail would cross NATS if each shard had a worker of its own. It compares
// the surfaces of blocks of the halo's periodic grid: those of the model's shards with those of the measured tasks.
func (s samples) mailFactor() float64 {
	long := s.moreEvents
	side, tasks := math.Cbrt(float64(long.Ranks)), float64(max(2, long.stage("replay").Tasks))
	// The tasks hold slabs, which have two faces, and a shard's cube has six.
	return 6 / math.Cbrt(modelRanks/modelShards) / (2 * tasks / side)
}

func stageTable(title string, stages []result.StageCost) *table {
	t := &table{title: title, header: []string{"stage", "tasks", "CPU", "longest", "rounds", "NATS", "scratch"}}
	for _, c := range stages {
		t.add(c.Stage, text.Count(c.Tasks), text.Seconds(c.CPU), text.Seconds(c.Longest), text.Count(c.Rounds), text.Bytes(c.NATSBytes), text.Bytes(c.ScratchBytes))
	}
	return t
}

// expected also returns the time on the most workers.
func (s samples) expected(stages []result.StageCost, moreMail float64, speed natsSpeed) (t *table, seconds float64) {
	files := float64(s.base.bytes) / float64(s.base.Events) * modelEvents
	for _, c := range stages {
		files += 2 * float64(c.ScratchBytes)
	}
	files /= fileSystemRate
	t = &table{
		title: "Model: time for 1,000,000 ranks and 10^11 events",
		note: fmt.Sprintf("A model, not a measurement. It assumes workers of one core, %s for a round trip and %s a second through NATS,\n"+
			"and %.0f GB/s from a file system that serves the trace once and writes and reads scratch once. Nothing overlaps.",
			text.Seconds(speed.trip), text.Bytes(speed.rate), fileSystemRate/1e9),
		header: []string{"workers", "workers' cores", "coordinator", "round trips", "through NATS", "file system", "expected"},
	}
	for workers := 16; workers <= modelShards; workers *= 4 {
		sized := slices.Clone(stages)
		for i := range sized {
			if exchanges(sized[i]) {
				sized[i].NATSBytes = int64(float64(sized[i].NATSBytes) * moreMail * math.Cbrt(float64(workers)/modelShards))
			}
		}
		p := cluster{workers, 1, speed}.predict(sized, modelShards)
		seconds = p.sum() + files
		cells := []string{text.Count(workers)}
		for _, part := range []float64{p.workers, p.coordinator, p.trips, p.transfer, files, seconds} {
			cells = append(cells, text.Seconds(part))
		}
		t.add(cells...)
	}
	return t, seconds
}
