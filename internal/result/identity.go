package result

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"longpole/internal/job"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Identity is what the summary knows of the job's trace.
func (s *Summary) Identity() job.Identity {
	id := job.Identity{Fingerprint: s.Fingerprint, Ranks: s.Ranks, Events: s.Events}
	// Inside a closed window, all runs take as long.
	if w := s.Request.Window; w == nil || w.To == 0 {
		id.Runtime = s.Runtime
	}
	return id
}

// ReadIdentity adds what the tables know of the trace, if the job has no fingerprint.
func ReadIdentity(s *Summary, tables PageReader) (job.Identity, error) {
	id := s.Identity()
	if id.Fingerprint != "" {
		return id, nil
	}
	layout, err := ReadLayout(tables)
	if errors.Is(err, ErrNoOverview) {
		return id, nil
	} else if err != nil {
		return id, err
	}
	shifts, err := ReadShifts(tables)
	id.End = RecordedEnd(layout.LastOf, shifts)
	return id, err
}

// RecordedEnd is job.Identity.End, given the time of each rank's last record after the shifts, of which there may be none.
func RecordedEnd(lastOf []trace.Ticks, shifts []trace.Shift) (end int64) {
	for rank, last := range lastOf {
		if rank < len(shifts) {
			last = trace.Ticks(math.Round((float64(last) - shifts[rank].Offset) / (1 + shifts[rank].Drift)))
		}
		end = max(end, int64(last))
	}
	return end
}

// WhatIfRequest asks for a replay of an analysis with changes, on its own trace and with its own settings.
func WhatIfRequest(analysis *Summary, tables PageReader, changes job.WhatIf) (request job.Request, err error) {
	changes.Of = analysis.Job
	changes.Identity, err = ReadIdentity(analysis, tables)
	request = analysis.Request
	request.Waits = cmp.Or(request.Waits, job.ClassicWaits)
	request.Trace, request.Shards, request.Metrics, request.WhatIf = cmp.Or(changes.Trace, request.Trace), 0, "", &changes
	return request, err
}

// AddFinding adds the changes of one of the findings, which count from 1.
func (s *Summary) AddFinding(changes *job.WhatIf, finding int) error {
	if finding > len(s.Findings) {
		return fmt.Errorf("job %s has %s", s.Job, text.Plural(len(s.Findings), "finding"))
	}
	arguments := s.Findings[finding-1].WhatIf
	if len(arguments) == 0 {
		return fmt.Errorf("job %s does not have its findings' changes: analyse %s again", s.Job, s.Trace)
	}
	return job.EachChange(arguments, func(c job.Change, value string) error { return c.Add(changes, value) })
}
