package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/analysis"
	"longpole/internal/job"
	"longpole/internal/text"
)

// checkScanned refuses a job that has turned out to have nothing to analyse.
func (r *run) checkScanned() error {
	if !slices.ContainsFunc(r.RankInfos, func(f analysis.RankInfo) bool { return f.Present() }) {
		if len(r.Damage) > 0 {
			return fmt.Errorf("%s has no events that can be read: %s", r.Defs.Path, damageWarnings(r.Damage)[0].Message)
		}
		return fmt.Errorf("%s has no events on any rank: was the measurement switched off, or everything filtered out?", r.Defs.Path)
	}
	if err := r.checkIdentity(r.Defs.Path, job.Identity{Events: r.Events}); err != nil {
		return err
	}
	if r.request.Phase != "" {
		if _, err := r.under(r.request.Phase); err != nil {
			return err
		}
	}
	last := -2 * analysis.WholeRun.To
	for _, f := range r.RankInfos {
		last = max(last, f.Last)
	}
	if r.request.Window != nil && r.Scope.From >= last {
		return fmt.Errorf("the window starts at %s, but %s ends at %s", text.Seconds(r.request.Window.From), r.Defs.Path, text.Seconds(r.Defs.Seconds(last)))
	}
	return r.checkMetrics()
}

// under lists the call paths that pass through a region which the user named.
func (r *run) under(region string) ([]int, error) {
	var paths []int
	for path, marked := range analysis.Under(r.Tree, region) {
		if marked {
			paths = append(paths, path)
		}
	}
	if len(paths) > 0 {
		return paths, nil
	}
	var names []string
	for _, path := range r.Tree[1:] {
		names = append(names, text.ShortName(path.Name))
	}
	slices.Sort(names)
	message := fmt.Sprintf("no rank of %s enters a region named %q", r.Defs.Path, region)
	if nearest := text.Nearest(region, slices.Compact(names)); len(nearest) > 0 {
		message += "; the nearest names are " + strings.Join(nearest, ", ")
	}
	return nil, errors.New(message)
}
