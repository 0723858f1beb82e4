package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Excerpt is all that happened in a window. Its call paths are those of Job.Tree, which
// gives each call's stack. Whatever overlaps the window is given whole.
type Excerpt struct {
	// Calls is ordered by rank, thread and Enter, with callers before their callees.
	Calls []Call
	// Messages holds those among the window's ranks that have an end in it, by the time of sending.
	Messages []Message
	// Waits is ordered by rank, thread and time.
	Waits []result.Wait
	// CriticalPath is ordered by time, and runs on any rank of the job.
	CriticalPath []result.Segment
}

// ErrTooMuch is the error for an excerpt beyond its limit.
var ErrTooMuch = errors.New("the window holds too many calls or messages")

// Excerpt reads a window of up to MaxRanks ranks, if it has at most limit calls and as many messages.
func (j *Job) Excerpt(ctx context.Context, source Source, w Window, limit int) (*Excerpt, error) {
	detail, err := j.read(ctx, source, Query{Window: w, MaxCalls: limit, MaxMessages: limit, Queues: true})
	if err != nil {
		return nil, err
	}
	if !detail.AllCalls || !detail.AllMessages {
		return nil, ErrTooMuch
	}
	e := &Excerpt{Calls: detail.Calls, Messages: detail.Messages}
	err = errors.Join(
		j.eachWait(w, anyThread, func(_ int, wait *result.Wait) { e.Waits = append(e.Waits, *wait) }),
		j.eachSegment(w.From, w.To, func(s result.Segment) { e.CriticalPath = append(e.CriticalPath, s) }))
	slices.SortStableFunc(e.Waits, func(a, b result.Wait) int { return cmp.Compare(a.Rank, b.Rank) })
	slices.SortFunc(e.CriticalPath, inTime)
	return e, err
}

// TraceError says why a job's trace cannot be read. What the job stores can still be shown.
type TraceError struct {
	Trace string
	Cause error
}

func (e *TraceError) Error() string {
	return fmt.Sprintf("cannot read the trace %s: %v", e.Trace, e.Cause)
}
func (e *TraceError) Unwrap() error { return e.Cause }

// read asks the source, checks that its trace is still the job's, and renumbers the call paths as the job does.
func (j *Job) read(ctx context.Context, source Source, q Query) (*Detail, error) {
	for i, rank := range q.Ranks {
		if !j.hasRank(rank) || i > 0 && rank <= q.Ranks[i-1] {
			return nil, fmt.Errorf("rank %d is out of order, or not among the job's %d", rank, j.Summary.Ranks)
		}
		if j.shifts != nil {
			q.Shifts = append(q.Shifts, j.shifts[rank])
		}
	}
	q.Teams = j.followsForks()
	d, err := source(ctx, q)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err == nil {
		err = j.adopt(d, q.Ranks)
	}
	if err != nil {
		return nil, &TraceError{j.Summary.Trace, err}
	}
	return d, nil
}

// followsForks reports whether the job read the records of teams. Its summary tells only of those that thread 0 leads.
func (j *Job) followsForks() bool {
	isParallel := func(p result.CallPath) bool { return p.Construct == trace.Parallel }
	return j.Summary.Request.Waits == job.AllWaits && (j.Summary.Teams != nil || slices.ContainsFunc(j.Tree, isParallel))
}

func (j *Job) adopt(d *Detail, ranks []trace.Rank) error {
	if !slices.EqualFunc(ranks, d.Last, func(rank trace.Rank, last trace.Ticks) bool { return j.Layout.LastOf[rank] == last }) {
		return errChanged
	}
	paths, unknown := make([]int, len(d.Tree)), make([]bool, len(d.Tree))
	for own := 1; own < len(d.Tree); own++ {
		caller := paths[d.Tree[own].Parent]
		if paths[own] = j.children[child{caller, d.Tree[own].Key()}]; paths[own] != 0 {
			continue
		}
		if j.Summary.Fingerprint != "" {
			return errChanged
		}
		// The times show that this is the job's trace, in which the first release named some work differently.
		paths[own], unknown[own] = caller, true
	}
	d.Calls = slices.DeleteFunc(d.Calls, func(c Call) bool { return unknown[c.Path] })
	for i, path := range d.Pixels {
		if path != NoPath {
			d.Pixels[i] = int32(paths[path])
		}
	}
	for i := range d.Calls {
		d.Calls[i].Path = paths[d.Calls[i].Path]
	}
	if d.Profile != nil {
		profile := make([]trace.Ticks, len(j.Tree))
		for own, time := range d.Profile {
			profile[paths[own]] += time
		}
		d.Profile = profile
	}
	d.Tree = j.Tree
	return nil
}
