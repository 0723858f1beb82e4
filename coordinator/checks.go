package coordinator

import (
	"fmt"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/diagnosis/whatif"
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
	if !slices.Contains(analysis.Under(r.Tree, r.Scope.Phase), true) {
		var entered []string
		for _, path := range r.Tree[1:] {
			entered = append(entered, path.Name)
		}
		return whatif.Unknown(r.Scope.Phase, entered, r.Defs.Path)
	}
	last := -2 * analysis.WholeRun.To
	for rank := range r.RankInfos {
		last = max(last, r.RankInfos[rank].Last)
	}
	if r.request.Window != nil && r.Scope.From >= last {
		return fmt.Errorf("the window starts at %s, but %s ends at %s", text.Seconds(r.request.Window.From), r.Defs.Path, text.Seconds(r.Defs.Seconds(last)))
	}
	return r.checkMetrics()
}

// completePhase puts the name of a region in the place of a part of it.
func (r *run) completePhase() (err error) {
	if r.request.Phase != "" {
		r.request.Phase, err = text.Complete(r.request.Phase, r.Defs.RegionNames())
		r.summary.Request.Phase = r.request.Phase
	}
	return err
}
