package coordinator

import (
	"cmp"
	"context"

	"longpole/internal/analysis/clocks"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// correctClocks fits the clocks to what match has found, and matches again with them. It undoes a fit that is no improvement.
func (r *run) correctClocks(ctx context.Context) error {
	layout, evidence, err := r.boundClocks(ctx, nil)
	if err == nil && len(evidence.Torn) > 0 {
		apart := map[int]bool{}
		for rank, clock := range layout.Of {
			apart[r.Defs.Processes[rank].Node] = evidence.Torn[clock]
		}
		layout, evidence, err = r.boundClocks(ctx, apart)
	}
	if err != nil {
		return err
	}
	var fit clocks.Correction
	err = r.Timed(&pipeline.Fit, func() error {
		fit = clocks.Fit(evidence, layout, r.RankInfos)
		return nil
	})
	if err != nil {
		return err
	}
	before := r.Faults
	if fit.Largest > 0 {
		if err := r.matchAgain(ctx, fit.Shifts); err != nil {
			return err
		}
		was, is := before.All(), r.Faults.All()
		if is.Sum < was.Sum && (is.Count <= was.Count || !r.Faults.Skewed()) || is.Sum <= was.Sum && 2*r.Faults.Apart.Sum < before.Apart.Sum {
			r.Faults.Init = 0 // The fit does not hold the clocks to Init and Finalize, so what is left there is no fault.
			r.summary.Clocks = &result.Clocks{Correction: &result.ClockCorrection{
				Clocks: layout.Count, LargestShift: r.Defs.Seconds(fit.Largest),
				ViolationsBefore: before.Messages.Count, EarlyCallsBefore: before.EarlyCalls().Count,
			}}
			return nil
		}
		err = r.matchAgain(ctx, nil)
	}
	if !before.Skewed() {
		return err // The collectives do end apart.
	}
	r.warn("clocks-not-corrected", 1, "the clocks were left as they are: no offset and drift explain the messages and collectives better")
	return err
}

// warnClocks reports the faults of the clocks as the analysis used them.
func (r *run) warnClocks() {
	messages, calls := r.Violations, r.Faults.EarlyCalls()
	advice := "the ranks' clocks disagree, which --correct-clocks can mend"
	switch {
	case !r.Faults.Skewed():
		advice, calls = "that is within the timer's resolution", clocks.Violations{}
	case r.summary.Clocks != nil:
		advice = "the clocks still disagree after correction"
	case r.request.CorrectClocks:
		advice = "the ranks' clocks disagree"
	}
	if count := messages.Count + calls.Count; count > 0 {
		c := cmp.Or(r.summary.Clocks, &result.Clocks{})
		c.Violations, c.Worst, c.Sum = messages.Count, r.Defs.Seconds(messages.Worst), r.Defs.Seconds(messages.Sum)
		c.EarlyCalls, c.EarlyWorst, c.EarlySum = calls.Count, r.Defs.Seconds(calls.Worst), r.Defs.Seconds(calls.Sum)
		r.summary.Clocks = c
		r.warn("clock-violations", count, "%s, by up to %s: %s", text.ClockFaults(messages.Count, calls.Count), text.Seconds(max(c.Worst, c.EarlyWorst)), r.summary.Say(advice))
	}
}

// boundClocks gathers the evidence on one clock for each node, or for each rank of the nodes in apart.
func (r *run) boundClocks(ctx context.Context, apart map[int]bool) (clocks.Layout, *clocks.Evidence, error) {
	layout, all := clocks.NewLayout(r.Defs.Processes, apart), &clocks.Evidence{}
	shards, err := pipeline.Bound.Run(ctx, r.Job, layout)
	for i := range shards {
		all.Merge(&shards[i], layout)
		shards[i] = clocks.Evidence{}
	}
	return layout, all, err
}

// matchAgain forgets all that has been read of the trace, and reads it with other shifts.
func (r *run) matchAgain(ctx context.Context, shifts []trace.Shift) error {
	r.Shifts = shifts
	return r.match(ctx)
}
