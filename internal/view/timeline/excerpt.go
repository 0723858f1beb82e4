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
	q := Query{Window: w, MaxCalls: limit, MaxMessages: limit}
	for _, rank := range w.Ranks {
		q.Lanes = append(q.Lanes, j.queuesOf(rank)...)
	}
	detail, err := j.read(ctx, source, q)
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
		if j.stuck(rank) != nil {
			q.Stuck, q.StuckUntil = append(q.Stuck, rank), j.End()
		}
	}
	q.Teams, q.Classic = j.followsForks(), j.Summary.Request.Waits == job.ClassicWaits
	q.WindowsAndFiles = !q.Classic && j.Summary.Fingerprint != "" // The first release did not read them.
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

// cheapEvents is how many events are read about as quickly as an overview.
const cheapEvents = 2_000_000

// affordable is how many ranks can be read in passing: at most so many, and at least two.
func (j *Job) affordable(most int) int {
	return int(min(int64(most), max(2, cheapEvents*int64(j.Summary.Ranks)/max(1, j.Summary.Events))))
}

// shownPeers is the most ranks that are read only for the far ends of messages.
const shownPeers = 128

// readAround is read for consecutive ranks, with their messages to and from others. It asks again with those
// others, the nearest in time first. In a small trace it takes all, for the messages that only pass over the ranks.
func (j *Job) readAround(ctx context.Context, source Source, q Query) (*Detail, error) {
	q.Around = &Around{First: q.Ranks[0], Last: q.Ranks[len(q.Ranks)-1]}
	d, err := j.read(ctx, source, q)
	if err != nil || !d.AllMessages {
		return d, err
	}
	room := j.affordable(min(shownPeers, MaxRanks-len(q.Ranks)))
	wider := Query{Window: q.Window, MaxMessages: q.MaxMessages, Around: new(*q.Around)}
	if wider.Around.Passing = j.Summary.Ranks-len(q.Ranks) <= room; wider.Around.Passing {
		wider.Ranks = make([]trace.Rank, j.Summary.Ranks)
		for i := range wider.Ranks {
			wider.Ranks[i] = trace.Rank(i)
		}
	} else {
		wider.Ranks = slices.Concat(q.Ranks, d.Peers[:min(room, len(d.Peers))])
		slices.Sort(wider.Ranks)
	}
	if len(wider.Ranks) == len(q.Ranks) {
		return d, nil
	}
	more, err := j.read(ctx, source, wider)
	if err == nil && more.AllMessages {
		d.Messages = more.Messages
	}
	return d, err
}

// followsForks reports whether the job read the records of threads. Its summary tells only of the teams that thread 0 leads.
func (j *Job) followsForks() bool {
	ofThreads := func(p result.CallPath) bool { return p.Construct == trace.Parallel || meetsThreads(p.Region) }
	return j.Summary.Request.Waits == job.AllWaits && (j.Summary.Teams != nil || slices.ContainsFunc(j.Tree, ofThreads))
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
	for i := range d.Longest {
		d.Longest[i].Path = paths[d.Longest[i].Path]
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
