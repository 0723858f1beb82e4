package worker

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/collective"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/analysis/replay"
	"longpole/internal/analysis/scan"
	"longpole/internal/analysis/waits"
	"longpole/internal/stage"
	"longpole/internal/trace"
)

func init() {
	register(stage.Sample, func(t *task, ranks []trace.Rank) ([]analysis.Edge, error) { return scan.Sample(t.WS, t.trace, ranks) })
	register(stage.Scan, func(t *task, _ stage.None) (scan.Summary, error) { return scan.Run(t.Shard, t.trace) })
	register(stage.Combine, summarising(collective.Run))
	register(stage.Resolve, summarising(waits.Run))
	register(stage.Link, link)
	register(stage.Weigh, summarising(delay.Weigh))
	register(stage.Sweep, silent(delay.Sweep))
	register(stage.Attribute, plain(attribute))
	register(stage.Tally, plain(analysis.Tally))
	register(stage.Survey, answering(replay.SurveyShard))
	register(stage.Compile, silent(replay.Compile))
	register(stage.Replay, answering(replay.Run))
	register(stage.Retrace, answering(replay.Retrace))
}

// The adapters below fit an analysis to a stage that has parameters and a summary, one of them, or neither.

func answering[P, S any](run func(*analysis.Shard, P) S) func(*task, P) (S, error) {
	return func(t *task, parameters P) (S, error) { return run(t.Shard, parameters), nil }
}

func silent[P any](run func(*analysis.Shard, P)) func(*task, P) (stage.None, error) {
	return func(t *task, parameters P) (stage.None, error) {
		run(t.Shard, parameters)
		return stage.None{}, nil
	}
}

func summarising[S any](run func(*analysis.Shard) S) func(*task, stage.None) (S, error) {
	return func(t *task, _ stage.None) (S, error) { return run(t.Shard), nil }
}

func plain(run func(*analysis.Shard)) func(*task, stage.None) (stage.None, error) {
	return silent(func(s *analysis.Shard, _ stage.None) { run(s) })
}

// fragmentsPerPage weighs the cost of a message against that of fragments which the path never needs.
const fragmentsPerPage = 2048

func link(t *task, _ stage.None) ([]stage.FragmentPage, error) {
	builder := critpath.NewBuilder(t.Shard)
	delay.Link(t.Shard, builder)
	var pages []stage.FragmentPage
	var fragments []critpath.Fragment
	send := func() {
		pages = append(pages, stage.FragmentPage{First: fragments[0].Entry, Sequence: putPage(t, fragments)})
		fragments = fragments[:0]
	}
	builder.Finish(func(f critpath.Fragment) {
		if fragments = append(fragments, f); len(fragments) == fragmentsPerPage {
			send()
		}
	})
	if len(fragments) > 0 {
		send()
	}
	return pages, nil
}

func attribute(s *analysis.Shard) {
	ledger := analysis.NewLedger(s, analysis.Charges)
	critpath.Charge(s, ledger)
	delay.Charge(s, ledger)
	ledger.Flush()
}
