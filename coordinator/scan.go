package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/analysis"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/scan"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/stage"
	"longpole/internal/text"
)

// scan has the trace read, and merges what the shards found into the plan.
func (r *run) scan(ctx context.Context) error {
	shards, err := runStage(ctx, r, stage.Scan, stage.None{})
	if err != nil {
		return err
	}
	r.facts, r.damage = make([]analysis.Facts, len(r.plan.ShardOf)), slices.Clone(r.defs.Damage)
	for rank, shard := range r.plan.ShardOf {
		r.facts[rank], shards[shard].Facts = shards[shard].Facts[0], shards[shard].Facts[1:]
	}
	var events, messages, crossing int64
	trees := make([]result.CallTree, len(shards))
	for i, s := range shards {
		events, messages, crossing = events+s.Events, messages+s.Messages, crossing+s.Crossing
		trees[i], r.damage = s.Tree, append(r.damage, s.Damage...)
	}
	r.summary.Events, r.summary.Messages, r.summary.CrossShard = events, messages, profile.Ratio(float64(crossing), float64(messages))
	if r.plan.Tree, r.paths = scan.MergeTrees(trees); len(r.plan.Tree) > analysis.MaxPaths {
		return scan.TooManyPaths(r.defs)
	}
	if err := r.checkScanned(); err != nil {
		return err
	}
	return r.publishPlan()
}

// checkScanned refuses a job that has turned out to have nothing to analyse.
func (r *run) checkScanned() error {
	if !slices.ContainsFunc(r.facts, func(f analysis.Facts) bool { return f.Present() }) {
		if len(r.damage) > 0 {
			return fmt.Errorf("%s has no events that can be read: %s", r.defs.Path, damageWarnings(r.damage)[0].Message)
		}
		return fmt.Errorf("%s has no events on any rank: was the measurement switched off, or everything filtered out?", r.defs.Path)
	}
	if err := r.checkIdentity(r.defs.Path, job.Identity{Events: r.summary.Events}); err != nil {
		return err
	}
	if r.request.Phase != "" {
		if _, err := r.under(r.request.Phase); err != nil {
			return err
		}
	}
	last := -2 * analysis.WholeRun.To
	for _, f := range r.facts {
		last = max(last, f.Last)
	}
	if r.plan.Scope.From >= last {
		return fmt.Errorf("the window starts at %s, but %s ends at %s", text.Seconds(r.request.Window.From), r.defs.Path, text.Seconds(r.defs.Seconds(last)))
	}
	return r.checkMetrics()
}

// under lists the call paths that pass through a region which the user named.
func (r *run) under(region string) ([]int, error) {
	var paths []int
	for path, marked := range analysis.Under(r.plan.Tree, region) {
		if marked {
			paths = append(paths, path)
		}
	}
	if len(paths) > 0 {
		return paths, nil
	}
	var names []string
	for _, path := range r.plan.Tree[1:] {
		names = append(names, text.ShortName(path.Name))
	}
	slices.Sort(names)
	message := fmt.Sprintf("no rank of %s enters a region named %q", r.defs.Path, region)
	if nearest := text.Nearest(region, slices.Compact(names)); len(nearest) > 0 {
		message += "; the nearest names are " + strings.Join(nearest, ", ")
	}
	return nil, errors.New(message)
}
