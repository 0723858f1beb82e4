package coordinator

import (
	"context"
	"encoding/json"
	"maps"

	"longpole/internal/analysis/measure"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/usermetric"
)

// checkMetrics tests the job's metrics file, if it has one, against what is known of the trace so far.
func (r *run) checkMetrics() error {
	if r.request.Metrics == "" || r.request.WhatIf != nil {
		return nil
	}
	file, err := usermetric.Parse(r.request.Metrics)
	if err != nil {
		return err
	}
	if err := file.Check(r.Defs, r.regions()); err != nil {
		return err
	}
	first, last := trace.MaxTicks, -trace.MaxTicks
	for _, f := range r.RankInfos {
		if f.Present() {
			first, last = min(first, f.First), max(last, f.Last)
		}
	}
	return file.CheckSlices(r.Defs.Seconds(last-first), len(r.Defs.Processes))
}

// regions is empty until they are known.
func (r *run) regions() []trace.Region {
	regions := r.Defs.Regions
	if len(regions) == 0 && r.Tree != nil {
		for _, path := range r.Tree[1:] {
			regions = append(regions, *path.Region)
		}
	}
	return regions
}

// measure adds the results of the job's metrics file to the summary.
func (r *run) measure(ctx context.Context) error {
	if r.request.Metrics == "" {
		return nil
	}
	orders := measure.Orders{Text: r.request.Metrics, Totals: maps.Clone(r.summary.Totals), Steps: r.request.Steps}
	orders.Totals[usermetric.Runtime] = r.summary.Runtime
	file, err := usermetric.Parse(r.request.Metrics)
	if err != nil {
		return err
	}
	if orders.Loop, err = file.NeedsLoop(r.Defs, r.regions(), r.loop != nil); err != nil {
		return err
	}
	seen, err := pipeline.Measure.Run(ctx, r.Job, orders)
	if err != nil {
		return err
	}
	r.warnOfUnmeasuredWaits(seen)
	encoded, err := pipeline.Evaluate.Run(ctx, r.Job, orders)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded[0], &r.summary.UserMetrics)
}

func (r *run) warnOfUnmeasuredWaits(byShard []trace.Ticks) {
	var seen trace.Ticks
	for _, ticks := range byShard {
		seen += ticks
	}
	const rounding = 1e-9
	all := metric.Waiting(r.summary.Totals)
	if unseen := all - metric.ThreadWaiting(r.summary.Totals) - r.Defs.Seconds(seen); unseen > rounding*all {
		r.warn("waits-not-measured", 1, "Your metrics leave out %s of waiting on threads other than the main ones.", text.Seconds(unseen))
	}
}
