package coordinator

import (
	"fmt"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// checkIdentity refuses a what-if on another trace than its analysis read, by what is known so far.
func (r *run) checkIdentity(path string, now job.Identity) error {
	if r.request.WhatIf == nil {
		return nil
	}
	return r.request.WhatIf.Check(path, now)
}

// checkTimes is checkIdentity for a what-if whose run has been measured again.
func (r *run) checkTimes() error {
	lastOf := make([]trace.Ticks, len(r.RankInfos))
	for rank := range r.RankInfos {
		lastOf[rank] = r.RankInfos[rank].Last
	}
	was, now := r.request.WhatIf, r.summary.Identity()
	now.End = result.RecordedEnd(lastOf, r.Shifts)
	if was.Runtime != 0 && !was.SameRuntime(now) {
		r.summary.Caveats = append(r.summary.Caveats, fmt.Sprintf(
			"Job %s measured this run differently, at %s. Analyse it again for figures that match this prediction.", was.Of, text.Seconds(was.Runtime)))
	}
	return r.checkIdentity(r.Defs.Path, now)
}
