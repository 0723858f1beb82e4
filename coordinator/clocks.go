package coordinator

import (
	"context"

	"longpole/internal/analysis/clocks"
	"longpole/internal/result"
	"longpole/internal/stage"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// correctClocks fits the clocks to what match has found, and matches again with them.
func (r *run) correctClocks(ctx context.Context) error {
	layout, evidence, err := r.boundClocks(ctx, nil)
	if err == nil && len(evidence.Torn) > 0 {
		apart := map[int]bool{}
		for rank, clock := range layout.Of {
			apart[r.defs.Processes[rank].Node] = evidence.Torn[clock]
		}
		layout, evidence, err = r.boundClocks(ctx, apart)
	}
	if err != nil {
		return err
	}
	var fit clocks.Correction
	err = r.timed("fit", func() error {
		fit = clocks.Fit(evidence, layout, r.facts)
		return nil
	})
	report := &result.ClockCorrection{Clocks: layout.Count, ViolationsBefore: r.violations.Count}
	r.summary.Clocks = &result.Clocks{Correction: report}
	if err != nil || fit.Largest == 0 {
		return err
	}
	if err := r.matchAgain(ctx, fit.Shifts); err != nil {
		return err
	}
	if !fit.Consistent && report.ViolationsBefore > 0 && r.violations.Count > report.ViolationsBefore {
		r.warn("clocks-not-corrected", 1, "the clocks were left as they are: no offset and drift explain the messages, and the best fit made matters worse")
		return r.matchAgain(ctx, nil)
	}
	report.LargestShift = r.defs.Seconds(fit.Largest)
	return nil
}

// boundClocks gathers the evidence on one clock for each node, or for each rank of the nodes in apart.
func (r *run) boundClocks(ctx context.Context, apart map[int]bool) (clocks.Layout, *clocks.Evidence, error) {
	layout, all := clocks.NewLayout(r.defs.Processes, apart), &clocks.Evidence{}
	shards, err := runStage(ctx, r, stage.Bound, layout)
	for i := range shards {
		all.Merge(&shards[i], layout)
		shards[i] = clocks.Evidence{}
	}
	return layout, all, err
}

// matchAgain forgets all that has been read of the trace, and reads it with other shifts.
func (r *run) matchAgain(ctx context.Context, shifts []trace.Shift) error {
	r.discard(^table.Topics(0))
	r.plan.Shifts, r.plan.Tree, r.paths = shifts, nil, nil
	if err := r.publishPlan(); err != nil {
		return err
	}
	return r.match(ctx)
}
