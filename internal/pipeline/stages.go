// Package pipeline is the contract between the coordinator and the workers: the table of stages,
// what a task is told and answers, and the order in which a job runs them.
package pipeline

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/analysis/dependency"
	"longpole/internal/analysis/exchange"
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/measure"
	"longpole/internal/analysis/overview"
	"longpole/internal/analysis/pack"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/replay"
	"longpole/internal/analysis/scan"
	"longpole/internal/analysis/steps"
	"longpole/internal/analysis/structure"
	"longpole/internal/analysis/sync/collective"
	"longpole/internal/analysis/sync/message"
	"longpole/internal/analysis/sync/window"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Row describes a stage. When one runs again, what it wrote before is no longer read.
type Row struct {
	Name   string
	FanOut FanOut
	// Share is roughly its part in the time of an analysis.
	Share         float64
	Reads, Writes table.Topics
}

// FanOut says how many tasks a stage has, and which tables they see.
type FanOut uint8

// The ways to fan out.
const (
	// PerShard has a task for each shard.
	PerShard FanOut = iota
	// Single has one task, which reads the central tables.
	Single
	// Together has tasks that run at the same time, as many as there are slots for. They share the shards out, and exchange mail.
	Together
	// PerPart has a task for each part of a trace that is still to be converted, or else one. It runs before there is a plan.
	PerPart
	// PerGroup has a task for each group of shards whose mail is relayed.
	PerGroup
	// OnCoordinator is the coordinator's own work, on the central tables.
	OnCoordinator
)

// Stage is a stage that workers run. Its tasks get parameters P and answer with a summary S.
type Stage[P, S any] struct {
	Row
	run func(*task, P) S
}

// None stands for no parameters or no summary.
type None struct{}

// The stages that read the trace and find its dependencies. Bound and Fit run only if the clocks disagree.
var (
	Ingest  = Stage[source.Location, source.Location]{Row{"ingest", PerPart, 0, nil, nil}, ingest}
	Split   = Stage[source.Location, source.Location]{Row{"split", PerPart, 0, nil, nil}, ingest}
	Plan    = Row{"plan", OnCoordinator, 0, nil, nil}
	Sample  = Stage[[]trace.Rank, []analysis.Edge]{Row{"sample", Single, 0, nil, nil}, sample}
	Scan    = Stage[scan.PathLimit, scan.Summary]{Row{"scan", PerShard, 0.36, nil, dependency.ScanWrites().With(analysis.RankInfos)}, scanShard}
	Gather  = Row{"gather", OnCoordinator, 0, table.Topics{analysis.RankInfos}, nil}
	Combine = Stage[None, clocks.Faults]{Row{"combine", PerShard, 0.04, collective.Reads, collective.Writes}, summarising(collective.Combine)}
	Epochs  = Stage[None, None]{Row{"epochs", PerShard, 0, window.PairReads, window.PairWrites}, plain(window.Pair)}
	Stalls  = Stage[None, None]{Row{"stalls", PerShard, 0, window.ProgressReads, window.ProgressWrites}, plain(window.Progress)}
	Resolve = Stage[trace.Ticks, message.Summary]{Row{"resolve", PerShard, 0.13, message.Reads, message.Writes}, answering(message.Resolve)}
	Bound   = Stage[clocks.Layout, clocks.Evidence]{Row{"bound", PerShard, 0, clocks.Reads, nil}, answering(clocks.Gather)}
	Fit     = Row{"fit", OnCoordinator, 0, nil, nil}
)

// The stages that find the critical path and the delay costs, and add up the cells.
var (
	Link      = Stage[None, []fragmentPage]{Row{"link", PerShard, 0.12, delay.LinkReads, delay.LinkWrites.With(critpath.BuilderWrites...)}, link}
	Stitch    = Row{"stitch", OnCoordinator, 0, critpath.StitchReads, critpath.StitchWrites}
	Weigh     = Stage[None, []trace.Lane]{Row{"weigh", PerShard, 0.06, delay.WeighReads, delay.WeighWrites}, summarising(delay.Weigh)}
	Sweep     = Stage[[]trace.Lane, None]{Row{"sweep", Together, 0.03, delay.SweepReads, delay.SweepWrites}, exchanging(sweep)}
	Overview  = Stage[result.Grid, None]{Row{"overview", PerShard, 0.01, overview.Reads, overview.Writes}, silent(overview.Draw)}
	Attribute = Stage[None, None]{Row{"attribute", PerShard, 0.03, critpath.ChargeReads.With(delay.ChargeReads...), critpath.ChargeWrites.With(analysis.Charges)}, plain(attribute)}
	Tally     = Stage[None, None]{Row{"tally", PerShard, 0, profile.TallyReads, profile.TallyWrites}, plain(profile.Tally)}
	Pack      = Stage[bool, []trace.CommID]{Row{"pack", PerShard, 0.01, pack.Reads, pack.Writes}, answering(pack.Run)}
	Summarise = Row{"summarise", OnCoordinator, 0, profile.Reads, nil}
)

// The stages that find the main loop, and measure its steps.
var (
	Loop      = Stage[[]trace.Rank, []steps.Marker]{Row{"loop", PerShard, 0, steps.FindReads, steps.FindWrites}, answering(steps.Find)}
	Cut       = Stage[*steps.Loop, steps.Cuts]{Row{"cut", PerShard, 0, steps.CutReads, steps.CutWrites}, answering(steps.Cut)}
	Steps     = Stage[steps.Totals, steps.Summary]{Row{"steps", Single, 0, steps.SumReads, steps.SumWrites}, answering(steps.Sum)}
	StepWaits = Stage[None, trace.Ticks]{Row{"step-waits", PerShard, 0, steps.WaitReads, steps.WaitWrites}, summarising(steps.Wait)}
)

// The stages of a diagnosis or a prediction. Each that Diagnose calls for runs only if cheaper evidence does.
var (
	Diagnose = Row{"diagnose", OnCoordinator, 0, table.Topics{analysis.Edges, structure.ScopedEdges}, nil}
	Traffic  = Stage[None, None]{Row{"traffic", PerShard, 0, structure.ScopedReads, structure.ScopedWrites}, plain(structure.CountInScope)}
	Tasks    = Stage[*farm.Setup, farm.Farm]{Row{"tasks", PerShard, 0, farm.Reads, farm.Writes}, answering(farm.Measure)}
	Schedule = Stage[*farm.Question, farm.Answer]{Row{"schedule", Single, 0, farm.Writes, nil}, answering(farm.Schedule)}
	Reorder  = Stage[[]trace.Rank, []reorder.Saving]{Row{"reorder", PerShard, 0, reorder.Reads, nil}, answering(reorder.Measure)}
	Survey   = Stage[[]replay.Scenario, []replay.Survey]{Row{"survey", PerShard, 0.02, replay.SurveyReads, replay.SurveyWrites}, answering(replay.SurveyShard)}
	Compile  = Stage[*replay.Experiment, None]{Row{"compile", PerShard, 0.1, replay.CompileReads, replay.CompileWrites}, silent(replay.Compile)}
	Replay   = Stage[*replay.Experiment, [][]float64]{Row{"replay", Together, 0.07, replay.RunReads, replay.RunWrites}, exchanging(replay.Run)}
	Retrace  = Stage[*replay.Experiment, None]{Row{"retrace", PerShard, 0.01, replay.RetraceReads, replay.RetraceWrites}, silent(replay.Retrace)}
	Shares   = Row{"shares", OnCoordinator, 0, replay.RetraceWrites, nil}
)

// The stages of a metrics file, and the last.
var (
	Measure  = Stage[measure.Orders, trace.Ticks]{Row{"measure", PerShard, 0, measure.Reads, measure.Writes}, measureShard}
	Evaluate = Stage[measure.Orders, []byte]{Row{"evaluate", Single, 0, measure.Writes, nil}, evaluate}
	Commit   = Row{"commit", OnCoordinator, 0.01, overview.StoreReads.With(analysis.StoredPages).With(steps.StoreReads...), nil}
)

// stages is the table, in the order in which a job first comes to each.
var stages = []interface{ row() *Row }{
	&Ingest, &Split, &Plan, &Sample, &Scan, &Gather, &Combine, &Epochs, &Stalls, &Resolve, &Bound, &Fit,
	&Link, &Stitch, &Weigh, &Sweep, &Overview, &Attribute, &Tally, &Pack, &Summarise,
	&Traffic, &Diagnose, &Tasks, &Loop, &Cut, &Steps, &StepWaits, &Schedule, &Reorder, &Survey, &Compile, &Replay, &Retrace, &Shares,
	&Measure, &Evaluate, &Commit,
}

func (r *Row) row() *Row { return r }

// The adapters below fit an analysis to a stage that has parameters and a summary, one of them, or neither.

func answering[P, S any](run func(*analysis.Shard, P) S) func(*task, P) S {
	return func(t *task, parameters P) S { return run(t.Shard, parameters) }
}

func silent[P any](run func(*analysis.Shard, P)) func(*task, P) None {
	return func(t *task, parameters P) None {
		run(t.Shard, parameters)
		return None{}
	}
}

func summarising[S any](run func(*analysis.Shard) S) func(*task, None) S {
	return func(t *task, _ None) S { return run(t.Shard) }
}

func plain(run func(*analysis.Shard)) func(*task, None) None {
	return silent(func(s *analysis.Shard, _ None) { run(s) })
}

// checked ends the task with an error, if there is one.
func checked[S any](summary S, err error) S {
	table.Check(err)
	return summary
}

func sample(t *task, ranks []trace.Rank) []analysis.Edge {
	return checked(scan.Sample(t.WS, t.trace, ranks))
}

func scanShard(t *task, limit scan.PathLimit) scan.Summary {
	summary := checked(scan.Run(t.Shard, t.trace, dependency.ForScan(t.plan.Classic), limit))
	analysis.RankInfos.Writer(t.Out, t.ToCentral()).Append(summary.RankInfos)
	summary.RankInfos = nil
	return summary
}

func sweep(s *analysis.Shard, x *exchange.Exchange, disordered []trace.Lane) None {
	delay.Sweep(s, x, disordered)
	return None{}
}

func attribute(s *analysis.Shard) {
	ledger := analysis.NewLedger(s, analysis.Charges)
	critpath.Charge(s, ledger)
	delay.Charge(s, ledger)
	ledger.Flush()
}

func measureShard(t *task, orders measure.Orders) trace.Ticks {
	return checked(measure.Shard(t.Shard, t.trace, orders))
}

func evaluate(t *task, orders measure.Orders) []byte {
	return checked(measure.Evaluate(t.Shard, orders))
}
